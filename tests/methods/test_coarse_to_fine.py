"""Long inputs: planted parts are found in few calls, and nothing else is named."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.linear_model import LinearRegression

import unmask
from unmask.methods.walk import Walk
from unmask.workflows.questions import open_question

PLANTED = {"refund": 700, "broken": 701, "late": 4100}


def long_text(planted, length=5000):
    words = [f"w{number}" for number in np.random.default_rng(0).integers(900, size=length)]
    for word, place in planted.items():
        words[place] = word
    return " ".join(words)


def counting(rule):
    def predict(texts):
        return np.array([rule(*map(Counter(text.split()).__getitem__, PLANTED)) for text in texts], dtype=float)

    return unmask.wrap(predict, output="raw")


def game(function, size, **options):
    return unmask.explain(unmask.wrap(function, output="raw"), np.ones(size), **options)


@pytest.mark.parametrize(
    ("rule", "truth"),
    [
        (lambda a, b, c: 3 * a + 2 * b + c, [3, 2, 1]),
        (max, [1 / 3] * 3),
        (min, [1 / 3] * 3),
        (lambda a, b, c: a - b, [1, -1, 0]),
    ],
    ids=["sum", "or", "and", "neighbours that cancel"],
)
def test_planted_words_get_their_shapley_values_and_no_filler_is_named(rule, truth):
    e = unmask.explain(counting(rule), long_text(PLANTED))
    expected = np.zeros(5000)
    expected[list(PLANTED.values())] = truth
    assert e.method == "coarse_to_fine" and e.values == pytest.approx(expected, abs=1e-9)
    assert e.calls + e.check.calls < 700 and e.check.verdict == "faithful"
    assert "“refund”" in e.summary() and "“w" not in e.summary()


def test_every_occurrence_of_a_keyword_shares_the_credit():
    planted = np.arange(12) * 301
    e = game(lambda z: z[:, planted].max(axis=1), 4000, budget=1000, check=False)
    assert set(np.argsort(-e.values)[:12]) == set(planted) and e.values[planted] == pytest.approx(1 / 12, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_redundant_parts_stand_out_from_many_slight_ones(seed):
    weights, planted = np.random.default_rng(seed).normal(0, 0.002, 3000), [5, 1500, 2900]
    e = game(lambda z: z[:, planted].max(axis=1) + z @ weights, 3000, budget=1700, check=False, seed=seed)
    assert sorted(np.argsort(-e.values)[:3]) == planted
    assert (np.abs(e.values[planted] - 1 / 3) < 3 * e.errors[planted]).all()


def test_the_errors_of_unopened_groups_cover_their_parts():
    weights = np.random.default_rng(0).normal(size=5000)
    e = game(lambda z: z @ weights, 5000, budget=600, check=False)
    assert e.method == "coarse_to_fine" and np.mean(np.abs(e.values - weights) < 1.96 * e.errors) > 0.8
    clear = np.abs(e.values) > 3 * e.errors
    assert (np.sign(e.values[clear]) == np.sign(weights[clear])).all()


def test_a_dense_model_is_sampled_where_the_calls_allow():
    weights = np.random.default_rng(0).normal(size=300)
    e = game(lambda z: z @ weights, 300, budget=1000, check=False)
    assert e.method == "coarse_to_fine" and e.values == pytest.approx(weights)


@settings(max_examples=30, deadline=None)
@given(st.integers(1, 900), st.integers(1, 5), st.integers(170, 500), st.floats(0, 1), st.integers(0, 99))
def test_values_add_up_within_the_budget(size, rows, budget, density, seed):
    rng = np.random.default_rng(seed)
    weights, background = (
        rng.normal(size=size) * (rng.random(size) < density**4),
        rng.integers(0, 2, (rows, size)) * 1.0,
    )
    options = {"background": background, "method": "coarse_to_fine", "budget": budget, "check": False}
    e = game(lambda z: np.tanh(z @ weights), size, **options)
    assert e.base + e.values.sum() == pytest.approx(np.tanh(weights.sum()), abs=1e-9) and e.calls <= budget


def test_a_wide_table_is_compared_with_its_whole_background():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(61, 600))).add_prefix("c")
    row, background = table.iloc[0], table[1:]

    def predict(rows):
        return rows.c7 * 2 + (rows.c300 > 1) * 5.0 - rows.c599**2

    e = unmask.explain(predict, row, background, budget=2000)
    expected = np.zeros(600)
    terms = np.column_stack([table.c7 * 2, (table.c300 > 1) * 5.0, -(table.c599**2)])
    expected[[7, 300, 599]] = terms[0] - terms[1:].mean(axis=0)
    assert e.method == "coarse_to_fine" and e.values == pytest.approx(expected, abs=1e-9)
    linear = LinearRegression().fit(table, predict(table))
    assert unmask.explain(linear, row, background, check=False).exact


def test_many_regions_of_an_image():
    pixels = np.full((48, 48, 3), 200, np.uint8)

    def predict(images):
        return np.array([min(np.asarray(image)[4, 6, 0], np.asarray(image)[40, 30, 0]) for image in images], float)

    e = unmask.explain(predict, Image.fromarray(pixels), "black", parts=(24, 24), budget=400, check=False)
    assert e.method == "coarse_to_fine" and np.flatnonzero(e.values).tolist() == [2 * 24 + 3, 20 * 24 + 15]


def first_groups(x, splits):
    with open_question(
        unmask.wrap(lambda batch: np.zeros(len(batch)), output="raw"), x, None, None, "auto", None, None
    ) as question:
        everything = np.ones(question.size, dtype=bool)
        walk = Walk(question, ~everything, everything)
        for _ in range(splits):
            walk.split(np.arange(len(walk.sizes)))
        return [walk.members(group).tolist() for group in range(len(walk.sizes))]


def test_a_text_is_cut_at_paragraphs_and_then_sentences():
    groups = first_groups("a b c. d e f g.\n\nh i j k l m n. o p q r s t.", 2)
    assert list(map(len, groups)) == [4, 5, 8, 7]


def test_a_grid_is_cut_into_blocks():
    assert [sorted(group) for group in first_groups(np.ones((4, 4)), 2)][:2] == [[0, 1, 4, 5], [2, 3, 6, 7]]


def test_prefix_occlusion_searches_all_background_rows_in_shared_batches():
    rng, batches = np.random.default_rng(0), []
    rows, weights = rng.normal(size=(31, 12)), rng.normal(size=12)

    def predict(batch):
        batches.append(len(batch))
        return np.sin(np.asarray(batch) @ weights)

    def values(background):
        return unmask.explain(predict, rows[0], background, method="prefix_occlusion", check=False).values

    together = values(rows[1:])
    assert len(batches) < 30 < sum(batches) / 10
    np.testing.assert_allclose(together, np.mean([values(row[None]) for row in rows[1:]], axis=0), atol=1e-12)


def test_the_search_ends_once_most_parts_are_found():
    weights, batches = np.arange(1.0, 21), []
    background = np.random.default_rng(0).normal(size=(50, 20))

    def predict(rows):
        batches.append(len(rows))
        return rows @ weights

    e = unmask.explain(
        unmask.wrap(predict, output="raw"), np.ones(20), background, method="coarse_to_fine", check=False
    )
    assert e.values == pytest.approx(weights * (1 - background.mean(axis=0)))
    assert len(batches) < 60
