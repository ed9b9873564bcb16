"""A slightly changed input, of any kind, whose parts still match the original's."""

from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from unmask.core.parts import Parts
from unmask.inputs.array.parts import as_array
from unmask.inputs.code.as_text import CodeTextParts
from unmask.inputs.collection import InputCollection
from unmask.inputs.graph.parts import GraphParts
from unmask.inputs.image.loading import open_image
from unmask.inputs.image.parts import ImageParts

_NOISE = 0.05  # of a standard deviation
_DROPPED = 0.05  # of the parts, where there are no numbers to move


def nudged(
    given: InputCollection, index: int, parts: Parts, rng: np.random.Generator
) -> tuple[Any, Parts, np.ndarray] | None:
    """The changed input, its parts, and which of the original's parts those are. None if they no longer match."""
    x, size = given[index], len(parts.labels)
    if isinstance(parts, GraphParts | CodeTextParts):
        return parts.thinned(rng)
    kept = rng.permutation(size) >= max(1, round(_DROPPED * size))
    if isinstance(parts, ImageParts):
        if (photo := parts.view.photo).mode not in ("L", "LA", "RGB", "RGBA", "CMYK"):
            photo = photo.copy()
            photo.info.clear()  # so that it is not turned
            photo = open_image(photo)[0]
        pixels = np.asarray(photo, dtype=float)
        noisy = pixels + _NOISE * pixels.std() * rng.standard_normal(pixels.shape, dtype=np.float32)
        x = Image.frombytes(photo.mode, photo.size, noisy.round().clip(0, 255).astype(np.uint8).tobytes())
        x = parts.view.convert(x)
        return x, given.make_parts(x, parts=parts.describe()["regions"]), np.arange(size)
    if "text" in parts.describe():
        if size < 3 or not isinstance(texts := parts.build(kept[None], np.zeros(1, int)), list):
            return None
        shorter = given.make_parts(x := texts[0])
        same = shorter.labels == tuple(np.array(parts.labels, dtype=object)[kept])
        return (x, shorter, np.flatnonzero(kept)) if same else None
    moved = _moved_row(x, given.background, rng) if given.rows is not None else _moved_array(x, given.background, rng)
    if moved is None:
        moved = parts.build(kept[None], rng.integers(parts.references, size=1))
        moved = moved if given.rows is not None else moved[0]
    other = given.make_parts(moved, parts=given.groups)
    return (moved, other, np.arange(size)) if other.labels == parts.labels else None


def _moved_row(row: pd.DataFrame, background: Any, rng: np.random.Generator) -> pd.DataFrame | None:
    """Whole numbers stay whole, and columns with few values, which may be codes, stay as they are."""
    others, moved = pd.DataFrame(background), row.copy()
    for name in row.select_dtypes("number").columns.intersection(others.select_dtypes("number").columns):
        if (known := others[name].dropna()).nunique() > 10 and pd.notna(own := row[name].iloc[0]):
            new = np.clip(own + _NOISE * known.std() * rng.standard_normal(), *np.sort([own, *known])[[0, -1]])
            moved[name] = pd.array([round(new) if (known % 1 == 0).all() else new]).astype(row[name].dtype)
    return None if moved.equals(row) else moved


def _moved_array(x: Any, background: Any, rng: np.random.Generator) -> Any:
    if (array := as_array(x, "The input")).dtype.kind != "f":
        return None
    others = None if background is None else as_array(background, "The background")
    spread = others.std(axis=0) if others is not None and others.shape[1:] == array.shape and len(others) > 1 else None
    spread = (array.std() or np.abs(array).max()) if spread is None else spread
    moved = (array + _NOISE * spread * rng.standard_normal(array.shape)).astype(array.dtype)
    return x.new_tensor(moved) if hasattr(x, "new_tensor") else moved
