"""An example as a reader would know it: a row, a text or a picture."""

from collections.abc import Mapping
from math import isqrt
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from unmask.core.fields import Raster
from unmask.core.model import Model
from unmask.inputs.array.conversion import as_numpy
from unmask.inputs.image.loading import as_image, open_image
from unmask.inputs.table.parts import json_cell
from unmask.report.words import cell_text, label
from unmask.workflows.influence.batches import is_image_source

_SIDE, _COLUMNS, _CHARACTERS = 112, 24, 400


class Content(NamedTuple):
    text: str = ""
    picture: Raster | None = None
    cells: tuple[tuple[str, str], ...] = ()


def preview(model: Model, inputs: Any) -> Content:
    """The text, picture or cells of a batch of one."""
    if isinstance(inputs, Mapping):
        inputs = inputs.get("input_ids", inputs.get("pixel_values", next(iter(inputs.values()))))
    if isinstance(inputs, pd.DataFrame):
        cells = [(f"x{name}" if isinstance(name, int) else name, column.iloc[0]) for name, column in inputs.items()]
        return Content(cells=_cells(cells))
    if hasattr(inputs, "tocoo"):  # sparse rows share no columns, so they are shown as text
        filled = _cells([(f"x{column}", value) for column, value in zip(inputs.indices, inputs.data, strict=True)])
        return Content(", ".join(map(" = ".join, filled)))
    item = inputs[0]
    if is_image_source(model, item):
        photo = open_image(item := as_image(item))[0]
        name = "" if isinstance(item, Image.Image) else label("/".join(Path(item).parts[-2:]))
        return Content(name, _thumbnail(photo))
    if isinstance(item, str):
        return Content(label(item, _CHARACTERS))
    array = as_numpy(item)
    if (tokenizer := getattr(model, "tokenizer", None)) and array.dtype.kind in "iu":
        return Content(label(tokenizer.decode(array.tolist(), skip_special_tokens=True), _CHARACTERS))
    if (pixels := _pixels(array)) is not None:
        pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
        return Content(picture=_thumbnail(Image.fromarray(np.rint(255 * pixels).astype(np.uint8))))
    return Content(cells=_cells([(f"x{i}", value) for i, value in enumerate(array.ravel()[: _COLUMNS + 1])]))


def _cells(cells: list[tuple[Any, Any]]) -> tuple[tuple[str, str], ...]:
    first = tuple((label(name, 30), cell_text(json_cell(value), 80, column=name)) for name, value in cells[:_COLUMNS])
    return (*first, ("More columns", "…")) if len(cells) > _COLUMNS else first


def _pixels(array: np.ndarray) -> np.ndarray | None:
    """(height, width), or with three colours. A flat array counts if it folds into a square whose rows are alike."""
    if array.dtype.kind not in "biuf":
        return None
    array = array.astype(float)
    if array.ndim == 1 and (side := isqrt(array.size)) >= 16 and side**2 == array.size:
        square = array.reshape(side, side)
        return square if np.diff(square, axis=0).var() < square.var() else None
    if array.ndim == 3:
        array = np.moveaxis(array, 0, -1) if array.shape[0] <= 4 < array.shape[2] else array
        array = array[..., :3] if array.shape[2] in (3, 4) else array[..., 0] if array.shape[2] <= 2 else array.ravel()
    return array if array.ndim in (2, 3) and min(array.shape[:2]) >= 6 else None


def _thumbnail(photo: Image.Image) -> Raster:
    scale = _SIDE / max(photo.size)
    size = (max(1, round(photo.width * scale)), max(1, round(photo.height * scale)))
    resampling = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS
    return Raster(np.array(photo.convert("RGB").resize(size, resampling)))
