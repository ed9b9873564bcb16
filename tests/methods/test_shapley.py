import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import Counted, against, brute_shapley, bumpy, play

import unmask


@given(st.integers(1, 7), st.integers(1, 4), st.integers(0, 1000))
def test_enumeration_equals_the_definition(size, references, seed):
    rng, model = np.random.default_rng(seed), bumpy(size, seed)
    x, *background = rng.integers(0, 3, (references + 1, size)).astype(float)  # with cells that tie
    e = unmask.explain(model, x, np.array(background), method="shapley", check=False)
    assert e.exact and not e.errors.any()
    assert e.values == pytest.approx(brute_shapley(against(model, x, np.array(background)), size), abs=1e-12)


@given(st.integers(8, 40), st.sampled_from([1, 3, 40]), st.integers(0, 1000))
def test_sampled_values_add_up(size, references, seed):
    x, *background = np.random.default_rng(seed).normal(size=(references + 1, size))
    model = bumpy(size, seed)
    e = unmask.explain(model, x, np.array(background), method="shapley", budget=8 * size + 60, check=False)
    assert e.base + e.values.sum() == pytest.approx(model(x[None])[0])


def test_no_hidden_feature_selection_on_a_wide_linear_model():
    weights = np.linspace(-1, 2, 40) + 0.01
    e = play(lambda rows: rows @ weights, 40, method="shapley", budget=300)
    assert not e.exact
    assert e.values == pytest.approx(weights)


def test_pairwise_interactions_are_found_without_error():
    pairs = np.random.default_rng(0).normal(size=(30, 30))
    e = play(lambda rows: np.sum(rows @ pairs * rows, axis=1), 30, method="shapley", budget=200)
    assert e.values == pytest.approx((pairs + pairs.T).sum(axis=1) / 2)


def test_every_background_row_counts():
    background = np.zeros((300, 3))
    background[-1] = 300
    e = unmask.explain(lambda rows: rows.sum(axis=1), np.full(3, 5.0), background, method="shapley")
    assert e.values == pytest.approx([4, 4, 4])


def test_a_sampled_background_is_declared():
    background = np.random.default_rng(0).normal(size=(20_000, 10))
    e = unmask.explain(bumpy(10), np.ones(10), background, method="shapley", budget=2000)
    assert e.calls <= 2000 and e.errors.all() and not e.exact
    assert "of the 20,000 background rows" in e.summary()


@pytest.mark.parametrize(("references", "budget"), [(1, 150), (3, 600), (30, 500), (30, 3000)])
def test_error_bars_cover(references, budget):
    hits = []
    for seed in range(6):
        model = bumpy(11, seed)
        x, *background = np.random.default_rng(seed).uniform(-0.5, 1, (references + 1, 11))
        exact = brute_shapley(against(model, x, np.array(background)), 11)
        for again in range(6):
            e = unmask.explain(model, x, np.array(background), method="shapley", budget=budget, seed=again, check=False)
            hits += list(np.abs(e.values - exact) <= 1.96 * e.errors)
    assert 0.88 <= np.mean(hits) <= 0.995


def test_more_calls_give_less_error():
    model = bumpy(12)
    exact = brute_shapley(model, 12)
    few, many = (np.sum((play(model, 12, method="shapley", budget=b).values - exact) ** 2) for b in (60, 600))
    assert many < few / 20


def test_no_input_is_passed_twice():
    model = Counted(bumpy(9))
    e = play(model, 9, method="shapley", budget=400, check=False)
    assert len(set(model.rows)) == len(model.rows) == e.calls


def test_redundant_evidence_shares_the_credit():
    e = play(lambda rows: np.maximum(rows[:, 0], rows[:, 1]), 5, method="shapley")
    assert e.values == pytest.approx([0.5, 0.5, 0, 0, 0])


def test_a_long_input_has_small_errors_that_cover():
    rng, size = np.random.default_rng(0), 300
    weights, triples, gains = rng.normal(size=size), rng.permutation(size)[:12].reshape(4, 3), np.array([9, -6, 12, 3])
    exact = weights.copy()
    exact[triples] += gains[:, None] / 3
    e = play(
        lambda z: z @ weights + z[:, triples].prod(axis=2) @ gains, size, method="shapley", budget=1500, check=False
    )
    assert np.sum((e.values - exact) ** 2) < 0.02 * exact @ exact
    assert np.mean(np.abs(e.values - exact) <= 1.96 * e.errors) > 0.9


@pytest.mark.parametrize(("size", "usual", "subsets"), [(10, 40, 81), (20, 40, 129), (40, 40, 170), (10, 32, 50)])
def test_a_costly_model_gets_eight_subsets_a_part_unless_it_is_slow(size, usual, subsets, monkeypatch):
    monkeypatch.setattr("unmask.core.budget._MOST", usual)
    assert play(bumpy(size), size, check=False).settings["subsets"] == subsets
