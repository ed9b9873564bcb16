"""Tell whether the preprocessing of a pair takes one photo, where the user's photos are arrays."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from unmask.core.calls import call, try_outputs
from unmask.core.errors import ModelError
from unmask.core.model import Model, Pixels
from unmask.inputs.image.loading import is_photo_array
from unmask.models.function import Preprocessed


def for_photo_arrays(model: Model, inputs: Any) -> Model:
    """The handle as a model of images, if the inputs are colour photos and it takes no batch of them.

    The preprocessing gets an array, as in the user's own call, or a PIL image if it fails on that.
    """
    if type(model) is not Preprocessed or model.input_kind or model.schema:
        return model
    many = isinstance(inputs, list | tuple) or (isinstance(inputs, np.ndarray) and inputs.ndim == 4)
    photo = inputs[0] if many and len(inputs) else inputs
    if not (is_photo_array(photo) and photo.shape[2:] in ((3,), (4,))):
        return model
    with model.session():
        if try_outputs(model, np.stack([photo, photo])) is not None:
            return model
        for preprocess in (partial(_on_array, model.preprocess), model.preprocess):
            reader = copy(model)
            reader.preprocess, reader.input_kind = preprocess, "image"
            with suppress(ModelError):
                pixels = call(reader, reader.preprocess_image, Image.fromarray(photo))
                batch = (pixels if pixels.ndim == 4 else pixels[None]).view(Pixels)
                if batch.ndim > 2 and try_outputs(reader, batch) is not None:
                    break
    return reader


def _on_array(preprocess: Callable[[Any], Any], image: Image.Image) -> Any:
    return preprocess(np.array(image))
