"""The result of explaining many inputs that have the same parts."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from unmask.report.blocks import Page
from unmask.results.base import Result
from unmask.results.check import Check
from unmask.results.explanation import Explanation, Label

if TYPE_CHECKING:
    import pandas as pd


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
    #: For a classifier, the position in `labels` of the class that it chose for each input.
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

    @property
    def target(self) -> Label | None:
        """What every input's values are about; None if that differs, or has no name."""
        return None if self.targets is None or np.ptp(self.targets) else self.labels[self.targets[0]]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Explanation]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index: int) -> Explanation:
        row = range(len(self))[operator.index(index)]
        target, prediction = (
            None if own is None else self.labels[own[row]] for own in (self.targets, self.predictions)
        )
        chances = (
            {} if self.probabilities is None else dict(zip((target, prediction), self.probabilities[row], strict=True))
        )
        shared = (
            "parts",
            "scale",
            "method",
            "exact",
            "seed",
            "additive",
            "unit",
            "removal",
            "model",
            "settings",
            "notes",
            "shape",
        )
        return Explanation(
            values=self.values[row],
            errors=self.errors[row] if self.errors is not None else np.zeros(len(self.parts)) if self.exact else None,
            base=self.base[row],
            output=self.output[row],
            target=target,
            calls=-(-self.calls // len(self)),
            prediction=prediction,
            probabilities=tuple(sorted(chances.items(), key=lambda pair: -pair[1])),  # type: ignore[arg-type]
            data=None if self.data is None else tuple(map(self._cell, range(len(self.parts)), self.data[row])),
            interactions=None if self.interactions is None else self.interactions[row],
            check=self.checks[self.checked.index(row)] if row in self.checked else None,
            **{name: getattr(self, name) for name in shared},
        )

    def _cell(self, part: int, number: float) -> Label | None:
        known = self.categories[part] if self.categories else None
        return None if np.isnan(number) else float(number) if known is None else known[int(number)]

    def importance(self) -> "pd.Series":
        """Each part's mean absolute value, largest first."""
        import pandas as pd

        sizes = pd.Series(np.abs(self.values).mean(axis=0), pd.Index(self.parts, dtype=object), name="importance")
        return sizes.sort_values(ascending=False, kind="stable")

    def page(self) -> Page:
        return Page(f"{len(self):,} inputs", ())
