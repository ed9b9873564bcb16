import numpy as np
import pandas as pd
import pytest

from unmask.workflows.evaluation.evaluation import open_evaluation
from unmask.workflows.slices.search import find_segments


def table(size, rng):
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, size),
            "income": np.where(rng.random(size) < 0.05, np.nan, rng.lognormal(10, 1, size)),
            "region": rng.choice(list("ABCDEF"), size),
            "member": rng.random(size) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, size), "D"),
        }
    )


def segments(inputs, values, metadata=None, seed=0):
    rng = np.random.default_rng(seed)
    with open_evaluation(lambda batch: np.full(len(batch), 3.0), inputs, None, rng) as evaluation:
        return find_segments(evaluation, values, rng, metadata)


@pytest.mark.parametrize(
    ("query", "description"),
    [
        ("age >= 68 and region == 'C'", "age is at least 68 and region is “C”"),
        ("income != income and member", "income is missing and member is True"),
        ("30 <= age <= 31", "age is 30 to 31"),
    ],
)
def test_a_planted_segment_is_found_once_and_described(query, description):
    rng = np.random.default_rng(0)
    rows = table(6000, rng)
    planted = rows.eval(query).to_numpy()
    errors = rng.random(len(rows)) < np.where(planted, 0.8, 0.08)
    (found,) = segments(rows, errors)
    assert found.description == description
    assert found.rows.tolist() == np.flatnonzero(planted).tolist()
    assert (found.mean, found.rest) == pytest.approx((errors[planted].mean(), errors[~planted].mean()))
    assert found.held_out.low < 0.8 < found.held_out.high


@pytest.mark.parametrize("scale", [1e-7, 1, 1e9])
def test_the_stated_bound_selects_exactly_the_rows(scale):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": scale * rng.normal(5, 1, 3000), "y": rng.random(3000)})
    found = segments(rows, rng.exponential(np.where(rows.x > 6.5 * scale, 5, 1)))[0]
    bound = float(found.description.removeprefix("x is over ").replace(",", ""))
    assert found.rows.tolist() == np.flatnonzero(rows.x > bound).tolist()
    assert bound == pytest.approx(6.5 * scale, rel=0.03)


def test_words_lengths_and_metadata_are_searched():
    rng = np.random.default_rng(2)
    texts = [" ".join(f"w{i}" for i in rng.integers(0, 300, rng.integers(3, 20))) for _ in range(3000)]
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 30, 3000), "D")
    rates = np.select(
        [["w7" in text.split() for text in texts], days == "2024-01-09", [text.count(" ") == 2 for text in texts]],
        [0.95, 0.7, 0.45],
        0.05,
    )
    assert [found.description for found in segments(texts, rng.random(3000) < rates, {"day": days})] == [
        "“w7” occurs",
        "day is 2024-01-09",
        "the length in words is 3",
    ]


def test_numbers_with_none_among_them_are_cut_into_ranges():
    rng = np.random.default_rng(5)
    delay = rng.integers(0, 50, 1000)
    (found,) = segments(table(1000, rng), delay >= 45, {"delay": [None if d == 3 else d for d in delay.tolist()]})
    assert found.description == "delay is at least 45"


def test_spellings_of_one_group_in_the_metadata_are_joined():
    sites = np.tile(["Leeds", "Leeds", " leeds", "York", "Hull", "Bath", "Ely", None], 50)
    (found,) = segments(table(400, np.random.default_rng(7)), np.arange(400) % 8 < 3, {"site": sites})
    assert (found.description, len(found.rows)) == ("site is “Leeds”", 150)


def test_a_segment_that_is_high_only_through_a_worse_one_is_left_out():
    rng = np.random.default_rng(6)
    rows = table(6000, rng).assign(senior=lambda rows: rows.age + rng.integers(-9, 9, 6000) > 60)
    found = segments(rows, rng.random(6000) < np.where(rows.age > 65, 0.6, 0.05))
    assert [segment.description for segment in found] == ["age is at least 66"]


def test_random_values_give_no_segment():
    rng = np.random.default_rng(3)
    rows = table(600, rng)
    draws = [rng.random(600) < 0.1 if seed % 2 else rng.lognormal(0, 2, 600) for seed in range(40)]
    assert sum(bool(segments(rows, values, seed=seed)) for seed, values in enumerate(draws)) <= 2


def test_constant_values_and_constant_columns_give_none():
    assert segments(table(100, np.random.default_rng(4)), np.zeros(100)) == ()
    assert segments(pd.DataFrame({"x": np.ones(100), "y": np.nan}), np.arange(100)) == ()
