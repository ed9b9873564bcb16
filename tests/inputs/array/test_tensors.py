import numpy as np
import pytest

import unmask


def linear(shape):
    """A function that insists on batches of this shape, its weights, an input and a background."""
    weights, x, *background = np.random.default_rng(0).normal(size=(5, *shape))

    def function(batch):
        assert batch.shape[1:] == shape
        return (batch * weights).reshape(len(batch), -1).sum(axis=1)

    return function, weights, x, np.array(background)


@pytest.mark.parametrize("shape", [(1,), (4,), (3, 2), (1, 4), (2, 1, 3), (1, 2, 2, 2)])
@pytest.mark.parametrize("batch_axis", [False, True])
def test_any_rank_is_explained_by_element_with_or_without_a_batch_axis(shape, batch_axis):
    function, weights, x, rows = linear(shape)
    for background, mean in ((None, 0), (0.5, 0.5), (rows[0], rows[0]), (rows, rows.mean(axis=0))):
        e = unmask.explain(function, x[None] if batch_axis else x, background, check=False)
        assert e.shape == shape
        np.testing.assert_allclose(e.values.reshape(e.shape), weights * (x - mean), atol=1e-12)


@pytest.mark.parametrize(
    ("parts", "summed", "last"), [(0, (1, 2), "x[1, :, :]"), (-1, (0, 1), "x[:, :, 3]"), ((1, 0), 2, "x[1, 2, :]")]
)
def test_slices_along_axes(parts, summed, last):
    function, weights, x, _ = linear((2, 3, 4))
    e = unmask.explain(function, x, parts=parts, check=False)
    assert e.parts[-1] == last
    np.testing.assert_allclose(e.values.reshape(e.shape), (weights * x).sum(axis=summed))


def test_a_segmentation_may_use_any_numbers():
    function, weights, x, _ = linear((2, 3))
    segments = np.array([[7, 7, -1], [2, 7, -1]])
    e = unmask.explain(function, x, parts=segments, check=False)
    assert e.parts == ("segment -1", "segment 2", "segment 7")
    np.testing.assert_allclose(e.values, [(weights * x)[segments == number].sum() for number in (-1, 2, 7)])


@pytest.mark.parametrize("background", [None, b"      ", 256])
def test_the_bytes_of_a_planted_signature_share_the_credit(background):
    def signature(batch):
        assert batch.dtype.kind in "iu"
        return (batch[:, 2] == ord("M")) & (batch[:, 3] == ord("Z"))

    e = unmask.explain(signature, b"\xff\x00MZab", background, check=False)
    np.testing.assert_allclose(e.values, [0, 0, 0.5, 0.5, 0, 0], atol=1e-12)
    assert e.data[0] == 255


@pytest.mark.parametrize("background", [127.5, np.zeros((2, 2)), -1])
def test_a_background_may_not_change_the_answer_by_widening_the_inputs_type(background):
    def brightness(batch):
        return (batch / 255 if batch.dtype == np.uint8 else batch).sum(axis=(1, 2))

    x = np.array([[255, 0], [51, 0]], np.uint8)
    with pytest.raises(unmask.ModelError, match="not uint8"):
        unmask.explain(brightness, x, background)
    assert unmask.explain(lambda batch: batch.sum(axis=(1, 2)), x, background).output == x.sum()


def test_a_missing_value_is_a_value():
    e = unmask.explain(lambda batch: np.isnan(batch) @ [1, 2, 4], [np.nan, np.nan, 0], [np.nan, 0, np.nan])
    assert (e.values.tolist(), e.data) == ([0, 2, -4], (None, None, 0))


@pytest.mark.parametrize(
    ("x", "options", "cause"),
    [
        ([[1, 2], [3]], {}, "differ in length"),
        ([], {}, "with numbers in it"),
        (np.ones(3), {"background": np.ones((5, 4))}, r"shape \(5, 4\)"),
        (np.ones((2, 2)), {"parts": 2}, "parts is an axis"),
        (np.ones(3), {"parts": np.ones(3) / 2}, "whole number"),
    ],
)
def test_bad_arrays_are_refused_with_their_cause(x, options, cause):
    with pytest.raises(unmask.InputError, match=cause):
        unmask.explain(lambda batch: batch.reshape(len(batch), -1).sum(axis=1), x, **options)
