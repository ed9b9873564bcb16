"""Both kernels against enumeration, on random trees with every kind of split."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import brute_shapley

from unmask.numerics.trees.ensemble import Ensemble
from unmask.numerics.trees.nodes import Nodes, levels

COLUMNS = 12


def quiet(share):
    assert 0 <= share <= 1


def random_trees(rng, depth, count=3):
    children, roots = [], []

    def grow(left):
        pair = [-1, -1]
        children.append(pair)
        node = len(children) - 1
        if left and rng.random() < 0.85:
            pair[:] = grow(left - 1), grow(left - 1)
        return node

    roots = np.array([grow(depth) for _ in range(count)], np.int32)
    size = len(children)
    starts = 4 * np.arange(size)
    nodes = Nodes(
        np.array(children, np.int32),
        rng.integers(0, COLUMNS, size, np.int32),
        rng.integers(0, 4, size).astype(float),
        rng.random(size) < 0.5,
        np.column_stack([starts, starts + 4 * (rng.random(size) < 0.3)]),
        rng.random(4 * size) < 0.5,
        rng.integers(0, 5, size).astype(float),
    )
    return Ensemble(nodes, roots, rng.normal(size=size), len(levels(nodes, roots)) - 1)


def random_rows(rng, count):
    return np.where(rng.random((COLUMNS, count)) < 0.1, np.nan, rng.integers(-1, 6, (COLUMNS, count)))


def payoff(trees, owners, x, background):
    nodes = trees.nodes

    def expected(node, masks):
        left, right = nodes.children[node]
        if left < 0:
            return np.full(len(masks), trees.leaves[node])
        cell, (start, stop) = x[nodes.column[node]], nodes.categories[node]
        if np.isnan(cell):
            goes_left = nodes.missing_left[node]
        else:
            goes_left = (
                cell <= nodes.threshold[node] if start == stop else cell in np.flatnonzero(nodes.goes_left[start:stop])
            )
        total = nodes.cover[left] + nodes.cover[right]
        share = np.where(masks[:, owners[nodes.column[node]]], goes_left, nodes.cover[left] / total if total else 0.5)
        return share * expected(left, masks) + (1 - share) * expected(right, masks)

    if background is None:
        return lambda masks: sum(expected(root, masks) for root in trees.roots)
    return lambda masks: np.mean([trees.predict(np.where(masks[:, owners], x, z).T) for z in background.T], axis=0)


@given(
    st.integers(0, 10**6),
    st.integers(0, 9),
    st.integers(1, 10),
    st.sampled_from([None, 1, 7]),
    st.sampled_from([2, 300]),
)
def test_values_equal_enumeration(seed, depth, players, references, rows):
    rng = np.random.default_rng(seed)
    trees, owners, inputs = random_trees(rng, depth), rng.integers(0, players, COLUMNS), random_rows(rng, rows)
    background = references and random_rows(rng, references)
    values = trees.shapley(owners, players, inputs, background, 2, quiet)
    for row in (0, -1):
        assert values[row] == pytest.approx(
            brute_shapley(payoff(trees, owners, inputs[:, row], background), players), abs=1e-12
        )
    base = trees.mean() if background is None else trees.predict(background).mean()
    assert base + values.sum(axis=1) == pytest.approx(trees.predict(inputs), abs=1e-12)


@given(st.integers(0, 10**6), st.sampled_from([None, 5]))
def test_interactions_equal_the_definition(seed, references):
    rng = np.random.default_rng(seed)
    trees, owners, inputs = random_trees(rng, 5), rng.integers(0, 5, COLUMNS), random_rows(rng, 3)
    background = references and random_rows(rng, references)
    pairs, game = (
        trees.interactions(owners, 5, inputs, background, 1, quiet)[1],
        payoff(trees, owners, inputs[:, 1], background),
    )
    assert pairs.sum(axis=1) == pytest.approx(brute_shapley(game, 5), abs=1e-12)
    for i, j in combinations(range(5), 2):

        def gain(masks, i=i):
            return game(np.insert(masks, i, True, axis=1)) - game(np.insert(masks, i, False, axis=1))

        assert pairs[i, j] == pairs[j, i] == pytest.approx(brute_shapley(gain, 4)[j - 1] / 2, abs=1e-12)


def test_threads_change_no_digit():
    rng = np.random.default_rng(0)
    trees, inputs, background = random_trees(rng, 10, 20), random_rows(rng, 5000), random_rows(rng, 20)
    one, three = (trees.shapley(np.arange(COLUMNS), COLUMNS, inputs, background, n, quiet) for n in (1, 3))
    assert (one == three).all()


@pytest.mark.parametrize("count", [3, 600])
def test_many_thresholds_on_a_column_and_a_long_background(count):
    """The larger ensemble has its tables made in several lots. Cells lie on thresholds and on both sides of them."""
    rng = np.random.default_rng(count)
    trees, edges = random_trees(rng, 6, count), np.r_[-np.inf, rng.normal(size=2000), np.inf]
    trees.nodes.threshold[:] = rng.choice(edges, len(trees.leaves))
    cells = np.r_[edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), [np.nan, np.inf, -np.inf] * 200]
    inputs, background = rng.choice(cells, (COLUMNS, 203)), rng.choice(cells, (COLUMNS, 5500))
    values = trees.shapley(np.arange(COLUMNS), COLUMNS, inputs, background, 2, quiet)
    assert values.sum(axis=1) == pytest.approx(trees.predict(inputs) - trees.predict(background).mean(), abs=1e-10)
    walked = trees.interactions(np.arange(COLUMNS), COLUMNS, inputs[:, -2:], background, 2, quiet)
    assert values[-2:] == pytest.approx(walked.sum(axis=2), abs=1e-10)


@pytest.mark.parametrize("background", [None, np.zeros((200, 1))])
def test_a_path_of_200_columns_keeps_its_precision(background):
    """The tree is an AND of all columns, so each gets the same share of the distance from the base."""
    inner = np.arange(200)
    children = np.r_[np.column_stack([201 + inner, inner + 1]), np.full((201, 2), -1)].astype(np.int32)
    column, no_sets = (np.arange(401) % 200).astype(np.int32), (np.zeros((401, 2), np.int64), np.zeros(0, bool))
    cover = np.r_[0.9 ** np.arange(201), 0.1 * 0.9**inner]
    nodes = Nodes(children, column, np.full(401, 0.5), np.zeros(401, bool), *no_sets, cover)
    trees = Ensemble(nodes, np.zeros(1, np.int32), 1.0 * (np.arange(401) == 200), 200)
    base = 0.9**200 if background is None else 0
    values = trees.shapley(inner, 200, np.ones((200, 1)), background, 1, quiet)[0]
    assert values == pytest.approx(np.full(200, (1 - base) / 200), rel=1e-9)


@pytest.mark.parametrize("depth", [0, 6, 10])
@pytest.mark.parametrize("references", [None, 9])
def test_prepared_trees_pickle_and_are_shared_by_threads(depth, references):
    rng = np.random.default_rng(depth)
    trees, owners, inputs = random_trees(rng, depth, 8), rng.integers(0, 10, COLUMNS), random_rows(rng, 250)
    background = references and random_rows(rng, references)
    prepared = pickle.loads(pickle.dumps(trees.prepare(owners, 10, background)))
    with ThreadPoolExecutor(4) as pool:
        alone = np.vstack(list(pool.map(prepared, np.hsplit(inputs, 250))))
    assert alone[7] == pytest.approx(brute_shapley(payoff(trees, owners, inputs[:, 7], background), 10), abs=1e-12)
    assert alone == pytest.approx(prepared(inputs, 2), abs=1e-13)
    assert prepared(inputs[:, :0]).shape == (0, 10)


@pytest.mark.parametrize("references", [None, 50])
def test_a_row_has_the_same_digits_at_first_from_kept_tables_and_in_a_block(references):
    rng = np.random.default_rng(0)
    trees, inputs = random_trees(rng, 6, 400), random_rows(rng, 300)
    background = references and random_rows(rng, references)
    first, again, block = (
        trees.shapley(np.arange(COLUMNS), COLUMNS, inputs[:, :rows], background, 1, quiet)[0] for rows in (1, 1, 300)
    )
    assert (first == again).all() and (first == block).all()


@pytest.mark.parametrize("rows", [3, 300])
def test_tables_too_large_are_not_kept(monkeypatch, rows):
    rng = np.random.default_rng(0)
    trees, inputs, background = random_trees(rng, 6, 40), random_rows(rng, rows), random_rows(rng, 5)
    kept = trees.prepare(np.arange(COLUMNS), COLUMNS, background)
    monkeypatch.setattr("unmask.numerics.trees.prepared._KEPT_BYTES", 1000)
    bounded = trees.prepare(np.arange(COLUMNS), COLUMNS, background)
    assert bounded(inputs) == pytest.approx(kept(inputs), abs=1e-12)
    assert len(pickle.dumps(bounded)) < len(pickle.dumps(kept)) / 4
