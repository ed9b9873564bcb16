"""Tell whether the preprocessing of a pair takes one photo, where the user's photos are arrays."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from unmask.core.calls import call, same_outputs, try_outputs
from unmask.core.errors import ModelError
from unmask.core.model import Model, Pixels
from unmask.inputs.image.loading import as_image, is_photo_array
from unmask.models.function import Preprocessed


def for_photo_arrays(model: Model, inputs: Any, many: bool) -> Model:
    """The handle as a model of images, if the inputs are photos and its preprocessing takes no batch of them.

    The preprocessing gets an array, as in the user's own call, or a PIL image if it fails on that.
    """
    if type(model) is not Preprocessed or model.input_kind or model.schema:
        return model
    stacked = many and isinstance(inputs, np.ndarray) and inputs.ndim > 2
    photo = inputs[0] if (stacked or isinstance(inputs, list | tuple)) and len(inputs) else inputs
    if not isinstance(photo, np.ndarray) or photo.ndim < 2 or min(photo.shape[:2]) < 2 or (many and photo is inputs):
        return model
    if not is_photo_array(photo):
        _refuse_scrambled_batches(model, photo)
        return model
    pair = np.stack([photo, photo // 2])
    with model.session():
        takes_pair = try_outputs(model, pair.copy()) is not None
        for preprocess in (partial(_on_array, model.preprocess, photo.shape[2:] == (1,)), model.preprocess):
            reader = copy(model)
            reader.preprocess, reader.input_kind = preprocess, "image"
            if (pixels := _accepted_pixels(reader, photo)) is not None:
                return model if takes_pair and _is_batch_function(model, pair, pixels) else reader
    # Neither form works. A colour photo gets the error of an image; other bytes may be any array.
    return model if takes_pair or photo.shape[2:] in ((), (1,)) else reader


def _on_array(preprocess: Callable[[Any], Any], channel_axis: bool, image: Any) -> Any:
    return preprocess(np.atleast_3d(np.array(image)) if channel_axis else np.array(image))


def _accepted_pixels(reader: Preprocessed, photo: np.ndarray) -> np.ndarray | None:
    """The preprocessed photo, or None unless the model answers it."""
    with suppress(ModelError):
        pixels = call(reader, reader.preprocess_image, as_image(photo))
        batches = (batch.view(Pixels) for batch in (pixels[None], pixels) if batch.ndim in (3, 4) and len(batch) == 1)
        if any(try_outputs(reader, batch) is not None for batch in batches):
            return pixels
    return None


def _is_batch_function(model: Preprocessed, pair: np.ndarray, pixels: np.ndarray) -> bool:
    """Whether a preprocessing that runs both on one photo, giving `pixels`, and on a batch is meant for batches.

    One that is meant for one photo, such as torchvision's ToTensor, takes the batch axis for the height.
    """
    try:
        alone, together = (call(model, copy(model).preprocess_image, pair[:size].copy()).ravel() for size in (1, 2))
    except ModelError:
        return False
    if not same_outputs(together[: len(together) // 2], alone):
        return False
    if not same_outputs(alone, pixels.ravel()):
        raise ModelError(
            f"The preprocessing of {model.name} runs both on one photo and on a batch of them, with different "
            "results. If it is for one photo, pass Image.fromarray(photo), and let it start with np.asarray. If it is "
            "for a batch, pass one function that preprocesses the batch and calls the model."
        )
    return True


def _refuse_scrambled_batches(model: Preprocessed, x: np.ndarray) -> None:
    """Refuse a preprocessing that moves the batch axis into the input, as ToTensor does with grey arrays of floats."""
    if x.dtype.kind not in "iuf":
        return
    pair = np.stack([x, x[::-1]])
    with model.session():
        try:
            shape = call(model, copy(model).preprocess_image, pair.copy()).shape
        except ModelError:
            return
        if 2 not in shape[1:] or shape[0] == 2:
            return
        together, alone, again = (try_outputs(model, pair[:size].copy()) for size in (2, 1, 1))
    if together is None or alone is None or not same_outputs(again, alone):
        return
    if not np.allclose(together[:1], alone, rtol=0, atol=0.01 * np.abs(alone).max()):
        raise ModelError(
            f"The preprocessing of {model.name} turns a batch of shape {pair.shape} into {shape}, which mixes its "
            "inputs up. Arrays reach it in batches. If it is for one image, pass a PIL image or an array of uint8."
        )
