from math import comb

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from unmask.numerics.subsets import distinct_subsets, leverage_pairs


@given(st.integers(2, 70), st.integers(1, 300), st.integers(0, 99))
def test_pairs_are_drawn_without_replacement(size, count, seed):
    count = min(count, 2 ** (size - 1) - 1)
    masks = leverage_pairs(size, count, np.random.default_rng(seed)).masks
    both = np.vstack([masks, ~masks])
    assert len(np.unique(both, axis=0)) == 2 * count
    assert both.any(axis=1).all()


def test_every_size_is_drawn_alike():
    masks = leverage_pairs(41, 400, np.random.default_rng(0)).masks
    assert np.bincount(np.vstack([masks, ~masks]).sum(axis=1)).tolist() == [0] + [20] * 40


@given(st.integers(2, 30), st.data())
def test_distinct_subsets(size, data):
    kept, count = data.draw(st.integers(1, size - 1)), data.draw(st.integers(1, 100))
    masks = distinct_subsets(size, kept, count, np.random.default_rng(0))
    assert len(np.unique(masks, axis=0)) == len(masks) == min(count, comb(size, kept))
    assert (masks.sum(axis=1) == kept).all()


def test_the_design_is_balanced_and_favours_no_part():
    samples = [leverage_pairs(16, 45, np.random.default_rng(seed)).masks for seed in range(200)]

    def confusion(masks):
        """The summed variance of a regression's coefficients."""
        standardised = (masks - masks.mean(axis=1, keepdims=True)) / masks.std(axis=1, keepdims=True)
        return np.sum(1 / np.linalg.eigvalsh(standardised.T @ standardised)[1:])

    orthogonal = 15 / (45 * 16 / 15)
    assert np.mean(list(map(confusion, samples))) < 1.1 * orthogonal  # random masks give 1.4
    masks = np.vstack(samples)
    assert np.ptp(masks[masks.sum(axis=1) < 8].mean(axis=0)) < 0.02
