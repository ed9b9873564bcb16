"""Images: with regions painted out, or replaced by an upload."""

import base64
import binascii
import io
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageOps, UnidentifiedImageError

from unmask.core.errors import InputError
from unmask.inputs.image.loading import FORMATS, converter, open_image, read_image
from unmask.workbench.cases.base import Cases, Edit, field
from unmask.workflows.counterfactuals.result import Counterfactuals, Option

MOST_DABS, MOST_PIXELS = 5000, 50_000_000
_GREY = 128


def paint(image: Any, dabs: Any) -> Any:
    """A copy with discs painted out: grey in a picture or its file, and the lowest value in an array.

    A dab is (x, y, radius), each as a share of the picture's width, as the picture is shown.
    """
    if isinstance(image, Image.Image | PathLike):
        photo, shown = read_image(image)[0], open_image(image)[0]
        shown.paste((_GREY,) * len(shown.getbands()), mask=_discs(shown.size, dabs))
        return converter(ImageOps.exif_transpose(photo))(shown)
    painted = image.clone() if hasattr(image, "clone") else image.copy()
    planes = painted.swapaxes(0, 2).swapaxes(1, 2) if _channels_last(painted.shape) else painted
    planes[..., np.array(_discs((planes.shape[-1], planes.shape[-2]), dabs)) > 0] = painted.min()
    return painted


def _channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] <= 4 < shape[0]


def _discs(size: tuple[int, int], dabs: Any) -> Image.Image:
    mask = Image.new("L", size)
    for x, y, radius in np.reshape(dabs, (-1, 3)) * size[0]:
        ImageDraw.Draw(mask).circle((x, y), radius, 255)
    return mask


class ImageCases(Cases):
    """An edit has "dabs" for `paint`, and may have an "upload", in base64, in place of the case."""

    kind = "image"

    def __init__(self, images: Any, background: Any) -> None:
        self._images, self.background = images, background
        self._arrays = hasattr(images[0], "shape")
        names = [Path(image).name if isinstance(image, str | PathLike) else "" for image in images]
        self.listing = pd.DataFrame({"file": names} if any(names) else {}, range(len(names)))

    def content(self, case: int) -> dict[str, bool]:
        return {"uploads": not self._arrays}

    def build(self, case: int, edit: Edit) -> Any:
        image = self._images[case]
        image = (
            _upload(field(edit, "upload", str))
            if "upload" in edit
            else Path(image)
            if isinstance(image, str)
            else image
        )
        return paint(image, dabs) if (dabs := _dabs(edit)) else image

    def code(self, case: int, edit: Edit) -> str:
        source = f"list(inputs)[{case}]"
        source = f"Path({source})" if isinstance(self._images[case], str) else source
        lines = ['x = Path("upload.png")  # the picture that was uploaded' if "upload" in edit else f"x = {source}"]
        if dabs := _dabs(edit):
            lines = ["from unmask.workbench.cases.image import paint", *lines, f"x = paint(x, {dabs})"]
        return "\n".join(["from pathlib import Path", *lines] if "Path(" in "".join(lines) else lines)

    def picture(self, image: Any, most: int) -> bytes:
        """A PNG for the browser, at most this many pixels a side."""
        if isinstance(image, Image.Image | PathLike):
            shown = open_image(image)[0]
        else:
            pixels = np.asarray(image.detach().cpu() if hasattr(image, "detach") else image, float)
            pixels = pixels if pixels.ndim == 2 or _channels_last(pixels.shape) else np.moveaxis(pixels, 0, 2)
            pixels = (pixels - pixels.min()) * 255 / (np.ptp(pixels) or 1)
            shown = Image.fromarray(pixels.squeeze().round().astype(np.uint8))
        shown.thumbnail((most, most))
        shown.save(file := io.BytesIO(), "png", compress_level=1)
        return file.getvalue()

    def apply(self, found: Counterfactuals, option: Option) -> Edit | None:
        if self._arrays or option.picture is None:
            return None
        Image.fromarray(option.picture).save(file := io.BytesIO(), "png")
        return {"upload": base64.b64encode(file.getvalue()).decode(), "dabs": []}


def _dabs(edit: Edit) -> list[list[float]]:
    dabs = field(edit, "dabs", list, [])
    if len(dabs) > MOST_DABS:
        raise InputError(
            f"That is more than {MOST_DABS:,} dabs of the brush, the limit. Undo some, or use a larger brush."
        )
    for dab in dabs:
        if not (
            isinstance(dab, list) and len(dab) == 3 and all(isinstance(n, int | float) and 0 <= n <= 50 for n in dab)
        ):
            raise InputError("A dab is x, y and a radius, as shares of the picture's width.")
    return dabs


def _upload(encoded: str) -> Image.Image:
    """Upright, as its file would be read."""
    try:
        image = Image.open(io.BytesIO(base64.b64decode(encoded)), formats=FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        return ImageOps.exif_transpose(image)
    except Image.DecompressionBombError:
        raise InputError(f"The picture has more than {MOST_PIXELS // 10**6} million pixels, the limit.") from None
    except (UnidentifiedImageError, binascii.Error, OSError, ValueError, SyntaxError):
        raise InputError("That file is damaged, or is not a picture. Upload a JPEG, PNG or WebP.") from None
