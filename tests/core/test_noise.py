"""Models that do not answer one input the same way twice."""

import numpy as np
import pytest

import unmask

TEXT = "the plot was quite good all in all"
ROWS = np.random.default_rng(0).normal(size=(8, 5))


def mostly_right(seed):
    rng = np.random.default_rng(seed)
    return lambda texts: np.array([("good" in text) != (rng.random() < 0.1) for text in texts], dtype=float)


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("method", ["auto", "occlusion"])
def test_a_random_model_is_never_exact_and_its_errors_cover_the_filler(method, check):
    runs = [unmask.explain(mostly_right(seed), TEXT, method=method, check=check) for seed in range(60)]
    assert not any(e.exact for e in runs)
    filler = np.array(runs[0].parts) != "good"
    assert np.mean([np.abs(e.values[filler]) < 2 * e.errors[filler] for e in runs]) > 0.85
    assert all(e.check is None or e.check.verdict == "inconclusive" for e in runs)


def test_the_errors_of_enumeration_are_those_of_the_noise():
    rng = np.random.default_rng(0)
    runs = [
        unmask.explain(lambda rows: rows.sum(axis=1) + rng.normal(0, 0.01, len(rows)), ROWS[0], ROWS[1:3])
        for _ in range(30)
    ]
    misses = np.array([e.values - (ROWS[0] - ROWS[1:3].mean(axis=0)) for e in runs])
    assert np.mean([e.errors for e in runs]) == pytest.approx(np.sqrt(np.mean(misses**2)), rel=0.3)
    assert {e.check.verdict for e in runs} == {"faithful"}


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: (rows / np.abs(rows).max(axis=0).clip(1e-9)).sum(axis=1),
        lambda rows: rows.sum(axis=1) / rows.sum(axis=1).max(),
        lambda rows: np.minimum(rows, np.median(rows, axis=0) + 2).sum(axis=1),
        lambda rows: np.maximum.accumulate(rows.sum(axis=1)),
    ],
)
def test_a_function_of_its_whole_batch_does_not_pass(function):
    e = unmask.explain(function, np.full(5, 4.0), ROWS)
    assert (e.exact, e.check.verdict) == (False, "inconclusive")
    assert "other inputs in its batch" in e.check.reason


def test_an_offset_hides_no_noise():
    rng = np.random.default_rng(0)
    e = unmask.explain(lambda rows: 1e6 + 20 * rows[:, 0] + rng.normal(0, 10, len(rows)), ROWS[0], ROWS[1:3])
    assert not e.exact and (np.abs(e.values[1:]) < 3 * e.errors[1:]).all()


def test_rounding_is_no_noise():
    weights = np.random.default_rng(1).normal(size=5).astype("float32")
    e = unmask.explain(lambda rows: rows.astype("float32") @ weights, ROWS[0], ROWS[1:])
    assert e.exact and not e.errors.any()
