"""The result of explaining many inputs that have the same parts."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.errors import InputError, require
from unmask.core.index import RowIndex, frame_index
from unmask.core.quantity import Quantity
from unmask.core.result import Result
from unmask.report.words import count, label
from unmask.workflows.check.result import Check
from unmask.workflows.explain.result import Explanation, Label, explanation_repr, warn_of_shap_plots
from unmask.workflows.explain_many.interactions import strongest_pairs
from unmask.workflows.explain_many.partial_dependence import PartialDependence

if TYPE_CHECKING:
    import pandas as pd

_SHARED = ("parts", "scale", "method", "exact", "seed", "additive", "unit", "removal", "model", "multi_label")
_OUTPUTS = ("base", "output", "raw_output", "targets", "predictions")
_BY_INPUT = (*_OUTPUTS, "values", "errors", "probabilities", "data", "interactions")
_BLOCK = 2**17  # numbers at a time, which fit a cache


@dataclass(frozen=True, eq=False, repr=False)
class Explanations(Result):
    """A row of values for each input. Fields that an Explanation has too mean the same here."""

    parts: tuple[str, ...]
    values: np.ndarray  # (inputs, parts)
    #: (inputs, parts) standard errors; None where the values are exact, or the method has none.
    errors: np.ndarray | None
    base: np.ndarray  # (inputs,)
    output: np.ndarray  # (inputs,)
    #: The model's classes or outputs; empty for a single output without a name.
    labels: tuple[Label, ...]
    #: For each input, the position in `labels` of what is explained; None without labels.
    targets: np.ndarray | None
    scale: str
    method: str
    exact: bool
    calls: int
    seed: int
    additive: bool
    unit: str
    removal: str
    model: str
    #: For a classifier, the position in `labels` of the class that it chose for each input; -1 for no label.
    predictions: np.ndarray | None = None
    #: (inputs, 2): the probability of the target, and of the chosen class.
    probabilities: np.ndarray | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    #: (inputs, parts): what each input holds, as a number or a position in the part's categories; NaN where missing.
    data: np.ndarray | None = None
    #: For each part, its categories, or None if it holds numbers.
    categories: tuple[tuple[Label, ...] | None, ...] | None = None
    shape: tuple[int, ...] | None = None
    #: (inputs, parts, parts), where asked for.
    interactions: np.ndarray | None = None
    #: The strongest interactions, strongest first: the positions of two parts, and the mean size of their whole
    #: interaction over `pair_rows` of the inputs. With no such rows, they were not measured.
    pairs: tuple[tuple[int, int, float], ...] = ()
    pair_rows: int = 0
    #: The inputs that were checked, a check for each, and a typical one of those with the verdict on all of them.
    checked: tuple[int, ...] = ()
    checks: tuple[Check, ...] = ()
    check: Check | None = None
    #: For the leading parts, the model's outputs when that part alone is changed.
    dependence: tuple[PartialDependence, ...] = ()
    multi_label: bool = False
    cutoff: Cutoff | None = None
    quantity: Quantity | None = None
    #: The class or output that the target is set against.
    foil: Label | None = None
    #: The inputs' pandas index; None if they had none, or it counted from 0.
    index: RowIndex | None = None
    raw_output: np.ndarray | None = None
    #: As in an Explanation.
    axes: tuple[tuple[str, tuple[str, ...]], ...] | None = None
    inputs: tuple[tuple[str, int], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.values.ndim == 2 and self.values.size, "values must hold a row an input, and at least one")
        inputs, size = len(self), len(self.parts)
        shapes = (
            dict.fromkeys(("values", "errors", "data"), (inputs, size))
            | dict.fromkeys(_OUTPUTS, (inputs,))
            | {"probabilities": (inputs, 2), "interactions": (inputs, size, size)}
        )
        for name, shape in shapes.items():
            if (array := getattr(self, name)) is not None:
                self._require(array.shape == shape, f"{name} must have the shape {shape}")
                self._require(name in ("data", "errors") or _finite(array), f"{name} must be finite")
        self._require(self.index is None or len(self.index) == inputs, "index must hold one label an input")
        self._require(self.errors is None or not (self.errors < 0).any(), "errors cannot be negative")
        for name, lowest in (("targets", 0), ("predictions", -1 if self.multi_label else 0)):
            if (positions := getattr(self, name)) is not None:
                fits = positions.dtype.kind == "i" and _within(positions, len(self.labels), lowest)
                self._require(fits, f"{name} must be positions in labels")
        if self.categories is not None:
            self._require(len(self.categories) == size, "categories must hold one item a part")
            for part, known in enumerate(self.categories):
                fits = known is None or self.data is None or _within(self.data[:, part], len(known))
                self._require(fits, "data must hold positions in categories")
        if self.shape is not None:
            fits = math.prod(self.shape) == size and min(self.shape, default=1) > 0
            self._require(fits, "shape must have one place a part")
        self._require(
            all(0 <= i < j < size and strength >= 0 for i, j, strength in self.pairs), "pairs must name two parts"
        )
        self._require(len(self.checked) == len(self.checks), "each checked input needs one check")
        self._require(all(0 <= row < inputs for row in self.checked), "checked must name inputs")
        for curve in self.dependence:
            fits = curve.outputs.shape[1:] == curve.grid.shape and min(curve.outputs.shape) > 1 and curve.grid.ndim == 1
            self._require(fits and 0 <= curve.part < size and _finite(curve.outputs), "dependence must hold curves")
            known = self.categories[curve.part] if self.categories else None
            self._require(known is None or _within(curve.grid, len(known)), "a curve must hold positions in categories")

    @property
    def target(self) -> Label | None:
        """What every input's values are about; None if that differs, or has no name."""
        return None if self.targets is None or np.ptp(self.targets) else self.labels[self.targets[0]]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Explanation]:
        return (self[row] for row in range(len(self)))

    @overload
    def __getitem__(self, key: int) -> Explanation: ...

    @overload
    def __getitem__(self, key: "slice | list[int] | np.ndarray | pd.Series") -> "Explanations": ...

    def __getitem__(self, key: Any) -> "Explanation | Explanations":
        """One input by its position, or some by a slice, a list of positions or a mask."""
        if isinstance(key, slice) or np.ndim(key):
            return self._take(np.arange(len(self))[key if isinstance(key, slice) else self._positions(key)])
        row = range(len(self))[operator.index(key)]
        target, prediction = (
            None if positions is None or positions[row] < 0 else self.labels[positions[row]]
            for positions in (self.targets, self.predictions)
        )
        shares = () if self.probabilities is None else self.probabilities[row]
        chances = {name: share for name, share in zip((target, prediction), shares, strict=False) if name is not None}
        return Explanation(
            values=self.values[row],
            errors=self.errors[row] if self.errors is not None else np.zeros(len(self.parts)) if self.exact else None,
            base=self.base[row],
            output=self.output[row],
            raw_output=None if self.raw_output is None else self.raw_output[row],
            target=target,
            calls=-(-self.calls // len(self)),
            prediction=prediction,
            probabilities=tuple(sorted(chances.items(), key=lambda pair: -pair[1])),
            data=None if self.data is None else tuple(map(self._cell, range(len(self.parts)), self.data[row])),
            interactions=None if self.interactions is None else self.interactions[row],
            check=self.checks[self.checked.index(row)] if row in self.checked else None,
            foil=self.foil,
            **{
                name: getattr(self, name)
                for name in (*_SHARED, "settings", "notes", "shape", "axes", "inputs", "cutoff", "quantity")
            },
        )

    def _positions(self, key: Any) -> np.ndarray:
        positions, labels = np.asarray(key), RowIndex.of(key)
        is_mask = positions.dtype == bool
        if positions.ndim != 1 or not (is_mask or positions.dtype.kind in "iu" or not positions.size):
            raise InputError("Select inputs by their positions, or by a mask. For labels, use to_frame().loc.")
        if is_mask and labels is not None and not labels.to_pandas().equals(frame_index(self.index, len(self))):
            raise InputError("The mask has another index than the inputs. To go by position, pass mask.to_numpy().")
        return positions if is_mask else positions.astype(int)

    def _take(self, rows: np.ndarray) -> "Explanations":
        """Trends and pairs were measured over all the inputs, and need not hold for these, so they are dropped."""
        if not len(rows):
            raise InputError("That selects none of the inputs.")
        arrays = {name: array[rows] for name in _BY_INPUT if (array := getattr(self, name)) is not None}
        checked = np.flatnonzero(np.isin(rows, self.checked))
        note = "These inputs were selected from a larger set. The verdict and the notes are about that whole set."
        return replace(
            self,
            index=RowIndex(frame_index(self.index, len(self))[rows]),
            calls=-(-self.calls * len(rows) // len(self)),
            checked=tuple(checked),
            checks=tuple(self.checks[self.checked.index(row)] for row in rows[checked]),
            notes=tuple(dict.fromkeys((*self.notes, note))),
            **arrays
            | ({"pairs": (), "pair_rows": 0} if self.interactions is None else strongest_pairs(arrays["interactions"])),
            dependence=(),
        )

    def _cell(self, part: int, number: float) -> Label | None:
        known = self.categories[part] if self.categories else None
        return None if np.isnan(number) else float(number) if known is None else known[int(number)]

    def mean_sizes(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Each part's mean absolute value over some inputs or all, in the order of `parts`."""
        inputs, step = len(self if rows is None else rows), max(1, _BLOCK // len(self.parts))
        blocks = (slice(start, start + step) for start in range(0, inputs, step))
        return np.asarray(sum(np.abs(self.values[b if rows is None else rows[b]]).sum(axis=0) for b in blocks)) / inputs

    def importance(self) -> "pd.Series":
        """Each part's mean absolute value, largest first."""
        import pandas as pd

        sizes = pd.Series(self.mean_sizes(), pd.Index(self.parts, dtype=object), name="importance")
        return sizes.sort_values(ascending=False, kind="stable")

    def to_frame(self) -> "pd.DataFrame":
        """The values: a row an input, with the inputs' index, and a column a part."""
        import pandas as pd

        return pd.DataFrame(
            self.values, frame_index(self.index, len(self)), pd.Index(self.parts, dtype=object), copy=True
        )

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for shap's own plots. The errors become its `error_std`."""
        shap = require("shap")
        warn_of_shap_plots(self.method, self.additive, self.targets is not None and self.target is None)
        named = {part: known for part, known in enumerate(self.categories or ()) if known is not None}
        data = None
        if self.data is not None:
            data = self.data.astype(object if named else float)
            for part, known in named.items():  # as text, or shap would colour them from low to high
                codes = np.nan_to_num(self.data[:, part], nan=-1).astype(int)
                data[:, part] = np.array([*map(str, known), "missing"], dtype=object)[codes]
        return shap.Explanation(
            values=self.values.astype(float),
            base_values=self.base.astype(float),
            data=data,
            feature_names=list(self.parts),
            error_std=None if self.errors is None else self.errors.astype(float),
        )

    def __repr__(self) -> str:
        return explanation_repr(self, f"{count(len(self), 'input')}, {count(len(self.parts), label(self.unit))}")


def _finite(array: np.ndarray) -> bool:
    """A finite sum proves it in one pass, with no temporary array; only an overflow needs the full test."""
    return bool(np.isfinite(np.einsum("i->", array.ravel("K"))) or np.isfinite(array).all())


def _within(positions: np.ndarray, size: int, lowest: int = 0) -> bool:
    """NaN, for what is missing, passes."""
    return not ((positions < lowest) | (positions > size - 1)).any()
