"""PIL images and image files."""

from typing import Any

import numpy as np
from PIL import Image

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.inputs.base import NOISE_SCALE, InputKind, Perturbed, keep_most
from unmask.inputs.dataset import Dataset
from unmask.inputs.edits import Edits
from unmask.inputs.image.edits import ImageEdits
from unmask.inputs.image.loading import as_image, is_image, open_image
from unmask.inputs.image.parts import ImageParts
from unmask.inputs.sequences import join_with_training


class ImageKind(InputKind):
    name, precedence = "image", 30
    reveals_gradients = True  # of a pair (model, preprocess)
    traceable = False

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        return is_image(x) or model.input_kind == "image"

    def split(self, model: Model, x: Any, background: Any, unit: Any) -> ImageParts:
        if not is_image(x := as_image(x)):
            raise InputError(
                f"{model.name} reads images. Pass one PIL image, its Path or a (height, width, 3) array of uint8, "
                f"not this {type(x).__name__}."
            )
        if model.input_kind == "text" or model.schema:
            expected = "text" if model.input_kind == "text" else "rows of a table"
            raise InputError(f"{model.name} reads {expected}, not an image or a file. Read the input, and pass that.")
        return ImageParts(model, x, background, unit)

    def make_dataset(self, model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
        from unmask.inputs.image.dataset import image_dataset  # only an audit pays for its imports

        sources, size = join_with_training(model, inputs, train)
        if model.input_kind == "text":
            raise InputError(f"{model.name} reads text, not images or files. Read the texts, and pass those.")
        sources = [as_image(source) for source in sources]
        if not is_image(sources[0]):
            raise InputError(f"{model.name} reads images. Pass PIL images or their paths.")
        return image_dataset(model, sources, size, rng)

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        return ImageEdits(self.split(model, x, data if fill is None else fill, unit), swaps)

    def perturb(
        self, model: Model, x: Any, parts: Parts, background: Any, unit: Any, rng: np.random.Generator
    ) -> Perturbed:
        """Add noise to the pixels, and keep the regions."""
        assert isinstance(parts, ImageParts)
        size = len(keep_most(len(parts.labels), rng))  # without this draw, seeded results would change
        photo = parts.view.photo
        if photo.mode not in ("L", "LA", "RGB", "RGBA", "CMYK"):
            photo = photo.copy()
            photo.info.clear()  # so that its EXIF orientation is not applied
            photo = open_image(photo)[0]
        pixels = np.asarray(photo, dtype=float)
        noisy = pixels + NOISE_SCALE * pixels.std() * rng.standard_normal(pixels.shape, dtype=np.float32)
        image = Image.frombytes(photo.mode, photo.size, noisy.round().clip(0, 255).astype(np.uint8).tobytes())
        image = parts.view.convert(image)
        return Perturbed(image, self.make_parts(model, image, background, parts.describe()["regions"]), np.arange(size))


KIND = ImageKind()
