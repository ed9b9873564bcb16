"""The labels of the user's rows, as a result keeps, shows and saves them."""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any
from uuid import UUID

import numpy as np

from unmask.report.words import label

if TYPE_CHECKING:
    import pandas as pd

#: Labels that JSON has no type for, each with the function that reads its `str` back.
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "time": datetime.time.fromisoformat,
    "Decimal": Decimal,
    "UUID": UUID,
}


class RowIndex:
    """A pandas index as a field of a result: `index: RowIndex | None = None`, where None stands for 0, 1, 2, ..."""

    def __init__(self, index: "pd.Index") -> None:
        self._index = index.copy()  # the user may rename theirs

    @classmethod
    def of(cls, inputs: Any) -> "RowIndex | None":
        """The index of a DataFrame or Series. None if the inputs have none, or it only counts them from 0."""
        index: Any = getattr(inputs, "index", None)
        if not hasattr(index, "nlevels"):
            return None
        counts = getattr(index, "start", None) == 0 and index.step == 1 and index.name is None
        return None if counts else cls(index)

    @classmethod
    def convert(cls, value: Any) -> "RowIndex":
        """A RowIndex as it is, or from what `to_saved` gave."""
        if isinstance(value, RowIndex):
            return value
        if not isinstance(value, Mapping):
            raise TypeError(f"expected an index, got {type(value).__name__}.")
        return cls(_decode(value))

    def __len__(self) -> int:
        return len(self._index)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RowIndex) and self._index.identical(other._index)

    def to_pandas(self) -> "pd.Index":
        return self._index.copy()

    def to_saved(self) -> dict[str, Any]:
        """JSON values. A label of a class that is not known here is saved as its text."""
        return _encode(self._index)


def frame_index(index: RowIndex | None, size: int) -> "pd.Index":
    """The index for a frame with a row for each of `size` inputs."""
    import pandas as pd

    return pd.RangeIndex(size) if index is None else index.to_pandas()


def row_name(index: RowIndex | None, row: int) -> str:
    """The row at this position as a page names it: by its label, or else by the position."""
    if index is None:
        return str(row)
    labels = index.to_pandas()[[row]]
    levels = (labels.get_level_values(level)[0] for level in range(labels.nlevels))
    return label(", ".join(str(item).removesuffix(" 00:00:00") for item in levels))


def _encode(index: Any) -> dict[str, Any]:
    import pandas as pd

    if isinstance(index, pd.MultiIndex):
        return {"levels": [_encode(index.get_level_values(level)) for level in range(index.nlevels)]}
    saved: dict[str, Any] = {"name": _encode_label(index.name)}
    if isinstance(index, pd.RangeIndex):
        return saved | {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.CategoricalIndex):
        return saved | {"codes": index.codes.tolist(), "of": _encode(index.categories), "ordered": index.ordered}
    if isinstance(index, pd.IntervalIndex):
        return saved | {"left": _encode(index.left), "right": _encode(index.right), "closed": index.closed}
    if isinstance(index, pd.PeriodIndex):
        return saved | {"ordinals": index.asi8.tolist(), "dtype": str(index.dtype)}
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        freq = index.freqstr if index.freq and index.freq == pd.tseries.frequencies.to_offset(index.freqstr) else None
        zone = getattr(index, "tz", None)
        dtype = f"{index.dtype.kind}8[{index.unit}]"
        return saved | {"ticks": index.asi8.tolist(), "dtype": dtype, "zone": zone and str(zone), "freq": freq}
    dtype = f"string[{index.dtype.storage}]" if str(index.dtype) == "string" else str(index.dtype)
    return saved | {"labels": list(map(_encode_label, index)), "dtype": dtype}


def _decode(saved: Mapping[str, Any]) -> Any:
    import pandas as pd

    index: Any
    if "levels" in saved:
        return pd.MultiIndex.from_arrays([_decode(level) for level in saved["levels"]])
    if "range" in saved:
        index = pd.RangeIndex(*saved["range"])
    elif "codes" in saved:
        index = pd.Index(pd.Categorical.from_codes(saved["codes"], _decode(saved["of"]), saved["ordered"]))
    elif "left" in saved:
        index = pd.IntervalIndex.from_arrays(_decode(saved["left"]), _decode(saved["right"]), saved["closed"])
    elif "ordinals" in saved:
        index = pd.Index(pd.arrays.PeriodArray(np.array(saved["ordinals"], np.int64), dtype=saved["dtype"]))
    elif "ticks" in saved:
        index = _decode_times(saved)
    else:
        labels = list(map(_decode_label, saved["labels"]))
        try:
            index = pd.Index(labels, saved["dtype"], tupleize_cols=False)
        except (TypeError, ValueError, ImportError, NotImplementedError):  # a dtype of a library that is not here
            index = pd.Index(labels, tupleize_cols=False)
    return index.rename(_decode_label(saved["name"]))


def _decode_times(saved: Mapping[str, Any]) -> Any:
    import pandas as pd

    index: Any = pd.Index(np.array(saved["ticks"], np.int64).view(saved["dtype"]))
    if saved["zone"]:
        index = index.tz_localize("UTC")
        try:
            index = index.tz_convert(saved["zone"])
        except (LookupError, ValueError):  # a zone without a standard name: the same moments, in UTC
            return index
    return type(index)(index, freq=saved["freq"]) if saved["freq"] else index


def _encode_label(item: Any) -> Any:
    item = item.item() if isinstance(item, np.number | np.bool_) else item
    if item is None or isinstance(item, str | int | float):
        return item
    if isinstance(item, tuple):
        return list(map(_encode_label, item))
    return {"type": type(item).__name__, "text": item.decode("latin-1") if isinstance(item, bytes) else str(item)}


def _decode_label(saved: Any) -> Any:
    if isinstance(saved, list):
        return tuple(map(_decode_label, saved))
    if not isinstance(saved, dict):
        return saved
    import pandas as pd

    readers = _FROM_TEXT | dict.fromkeys(("Timestamp", "NaTType"), pd.Timestamp)
    readers |= {"Timedelta": pd.Timedelta, "NAType": lambda _: pd.NA, "bytes": lambda text: bytes(text, "latin-1")}
    return readers.get(saved["type"], str)(saved["text"])
