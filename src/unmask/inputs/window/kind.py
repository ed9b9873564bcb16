"""`Window`: one input of time steps by columns."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.schema import match_names
from unmask.inputs.array.conversion import as_array
from unmask.inputs.array.kind import ArrayEdits
from unmask.inputs.array.parts import TensorParts
from unmask.inputs.base import InputKind, Perturbed
from unmask.inputs.edits import Edits

_AXES = {"step": 0, "column": 1}
_MOST_WINDOWS = 100  # that are cut from a history


@dataclass(frozen=True, eq=False)
class Window:
    """A DataFrame with a row a time step, as one input. The model gets arrays of (batch, steps, columns)."""

    frame: Any = field(repr=False)

    def __post_init__(self) -> None:
        frame: Any = self.frame.to_frame() if isinstance(self.frame, pd.Series) else self.frame
        frame = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
        if not isinstance(frame, pd.DataFrame) or frame.empty:
            raise InputError("A Window takes a DataFrame with a row for each time step.")
        if wrong := [name for name, column in frame.items() if column.dtype.kind not in "biuf"]:
            raise InputError(f"A Window holds numbers, and {listing(wrong)} does not. Put dates in the index.")
        object.__setattr__(self, "frame", frame.copy())


def _numbers(frame: pd.DataFrame) -> np.ndarray:
    return frame.to_numpy(np.float32 if (frame.dtypes == np.float32).all() else float, na_value=np.nan)


def _windows(background: Any, like: pd.DataFrame) -> np.ndarray:
    """(windows, steps, columns), with the columns matched by name. A longer frame is a history to cut windows from."""
    background = background.frame if isinstance(background, Window) else background
    if isinstance(background, list | tuple) and background and isinstance(background[0], Window | pd.DataFrame):
        return np.concatenate([_windows(item, like) for item in background])
    if not isinstance(background, pd.DataFrame | pd.Series):
        return as_array(background, "The background")
    frame = pd.DataFrame(background)
    frame = Window(frame.iloc[:, match_names(list(like.columns), list(frame.columns), "The background")]).frame
    if len(frame) < len(like):
        raise InputError(f"The background has {len(frame):,} steps, fewer than the window's {len(like):,}.")
    windows = sliding_window_view(_numbers(frame), len(like), axis=0).swapaxes(1, 2)
    return windows[np.sort(np.random.default_rng(0).permutation(len(windows))[:_MOST_WINDOWS])]


class WindowParts(TensorParts):
    """`parts` is "step", "column", or both, which is the default."""

    def __init__(self, frame: pd.DataFrame, background: Any, parts: Any) -> None:
        wanted = list(_AXES) if parts is None or parts == "both" else [parts] if isinstance(parts, str) else list(parts)
        if not wanted or not all(isinstance(name, str) and name in _AXES for name in wanted):
            raise InputError(f'A Window\'s parts are "step", "column" or both, as ("step", "column"), not {parts!r}.')
        kept = [name for name in _AXES if name in wanted]
        rows = None if background is None else _windows(background, frame)
        super().__init__(_numbers(frame), rows, tuple(_AXES[name] for name in kept))
        steps = frame.index.to_flat_index().astype(str).tolist()
        names = {
            "step": [f"step {s}" for s in steps] if frame.index.dtype.kind in "iu" else steps,
            "column": list(map(str, frame)),
        }
        self._axes = tuple((name, tuple(names[name])) for name in kept)
        self.labels = tuple(" at ".join(cell[::-1]) for cell in product(*(names[name] for name in kept)))
        self.unit, self.ordered = "value" if len(kept) == 2 else kept[0], kept == ["step"]

    def place(self, values: np.ndarray, elements: np.ndarray | None) -> dict[str, Any]:
        return {"axes": self._axes}


class WindowKind(InputKind):
    name = "time series"

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        return isinstance(x, Window)

    def split(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        if model.schema or model.input_kind:
            raise InputError(
                f"{model.name} does not take arrays of (batch, steps, columns). Wrap it in a function that does."
            )
        return WindowParts(x.frame, background, unit)

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        return ArrayEdits(self.make_parts(model, x, data if fill is None else fill, unit), swaps)

    def perturb(self, model: Model, x: Any, parts: Parts, *_: Any) -> Perturbed | None:
        return None


KIND = WindowKind()
