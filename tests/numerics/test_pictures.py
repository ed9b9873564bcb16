"""Filling holes, cutting regions and warping."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from unmask.numerics.image_parameterization import random_warp
from unmask.numerics.inpainting import inpaint
from unmask.numerics.superpixels import patches, superpixels


def solved(plane, kept):
    """ROAD's system, solved directly."""
    down, across = (sparse.eye(n, k=1) + sparse.eye(n, k=-1) for n in kept.shape)
    sides = sparse.kron(down, sparse.eye(kept.shape[1])) + sparse.kron(sparse.eye(kept.shape[0]), across)
    weights = (sides / 6 + sparse.kron(down, across) / 12).tocsr()
    system, holes = (sparse.diags(np.ravel(weights.sum(axis=1))) - weights).tocsr(), ~kept.ravel()
    result = plane.flatten()
    result[holes] = spsolve(system[holes][:, holes].tocsc(), -system[holes][:, ~holes] @ result[~holes])
    return result.reshape(plane.shape)


@pytest.mark.parametrize("shape", [(64, 64), (45, 71), (130, 9), (2, 33)])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
@pytest.mark.parametrize("cells", [7, 64])
def test_filling_matches_the_sparse_solve(shape, share, cells):
    rng = np.random.default_rng(0)
    planes = (rng.random((2, *shape)) + np.linspace(0, 1, shape[1])) / 2
    regions = np.unique(patches(shape, cells, cells), return_inverse=True)[1].reshape(shape)
    kept = (rng.permutation(regions.max() + 1) < share * regions.max())[regions]
    filled = inpaint(planes, kept)
    np.testing.assert_array_equal(filled[:, kept], planes[:, kept].astype(np.float32))
    errors = np.abs(filled - [solved(plane, kept) for plane in planes])[:, ~kept]
    assert errors.mean() < 1 / 255
    assert errors.max() < 4 / 255


def test_a_ramp_is_restored_whatever_the_hole_held():
    ramp = np.tensordot([0.3, 0.7], np.indices((80, 80)), 1)[None] / 80
    kept = np.ones((80, 80), bool)
    kept[11:52, 7:61] = False
    np.testing.assert_allclose(inpaint(np.where(kept, ramp, 99), kept), ramp, atol=1 / 255)


def test_with_nothing_kept_the_mean_colour_is_left():
    planes = np.random.default_rng(0).random((3, 5, 7))
    filled = inpaint(planes, np.zeros((5, 7), bool))
    np.testing.assert_allclose(filled, planes.mean(axis=(1, 2), keepdims=True) + 0 * planes, rtol=1e-6)


@given(st.integers(1, 50), st.integers(1, 50), st.integers(1, 80))
def test_each_superpixel_is_in_one_piece(height, width, count):
    regions = superpixels(np.random.default_rng(count).integers(0, 256, (height, width, 3)), count)
    assert regions.shape == (height, width)
    assert all(ndimage.label(regions == number)[1] == 1 for number in np.unique(regions))


@pytest.mark.parametrize("side", [96, 600])
def test_superpixels_follow_an_edge(side):
    disc = np.hypot(*(np.indices((side, side)) - 0.43 * side)) < 0.3 * side
    regions = superpixels(np.where(disc[..., None], (200, 60, 40), (40, 90, 160)), 50)
    inside, areas = np.bincount(regions.ravel(), disc.ravel()), np.bincount(regions.ravel())
    assert np.minimum(inside, areas - inside).sum() < 0.01 * disc.size
    assert 40 <= np.count_nonzero(areas) <= 60


def test_a_warp_only_averages_pixels():
    warp = random_warp(20, 31, np.random.default_rng(0))
    np.testing.assert_allclose(warp.sum(axis=1), 1)
    assert warp.min() >= 0
    assert warp.diagonal().mean() < 0.5
