"""A model as a sum of tree leaves or of linear terms, from which exact Shapley values are computed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

#: Called with the share of the work that is done, on the caller's thread, while any others work on.
Tick = Callable[[float], None]
#: Some rows' encoded columns, by the `encode` of each Sum that gave them.
Encoded = Mapping[Callable[[pd.DataFrame], np.ndarray], np.ndarray]
#: From masks of players and, for each mask, the background row that fills the others, to the terms' sums.
Mixtures = Callable[[np.ndarray, np.ndarray], np.ndarray]
_LINK_ROUNDING = 30  # times that of the sums: the logit of a float32 probability near 1 has few digits
_MISMATCH = "its compiled trees or terms do not give its own predictions"


class StructureError(Exception):
    """The structure of a model of a known family cannot be extracted. The message says why, in a clause."""


class PreparedTerms(Protocol):
    """Picklable, and safe to share among threads."""

    def __call__(self, inputs: np.ndarray, threads: int = 1) -> np.ndarray:
        """(rows, players) exact values. A row's total is the terms' own value, less their mean over the background."""


class Terms(Protocol):
    """Rows come as (columns, rows) arrays of float64, and `owners` gives each column's player."""

    def predict(self, cells: np.ndarray) -> np.ndarray: ...

    def sweep(self, cells: np.ndarray, varied: np.ndarray, grid: np.ndarray) -> np.ndarray:
        """(points, rows) sums, with the columns that `varied` marks taken from `grid`, which is (columns, points)."""

    def mean(self) -> float | None:
        """The mean over the training rows, where the terms remember those."""

    def size(self) -> int:
        """How many terms there are."""

    def prepare(self, owners: np.ndarray, players: int, background: np.ndarray | None) -> PreparedTerms:
        """Do once all the work of `shapley` that does not depend on the inputs."""

    def mixtures(self, owners: np.ndarray, row: np.ndarray, background: np.ndarray) -> Mixtures: ...

    def permuted(
        self, owners: np.ndarray, players: int, cells: np.ndarray, donors: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' sums, and (players, repeats, rows) sums with that player's columns from the rows in `donors`.

        An owner of `players` is no player. Rows that get the same terms tie exactly.
        """

    def shapley(
        self,
        owners: np.ndarray,
        players: int,
        inputs: np.ndarray,
        background: np.ndarray | None,
        threads: int,
        tick: Tick,
    ) -> np.ndarray: ...

    def interactions(
        self,
        owners: np.ndarray,
        players: int,
        inputs: np.ndarray,
        background: np.ndarray | None,
        threads: int,
        tick: Tick,
    ) -> np.ndarray: ...


@dataclass(frozen=True)
class Sum:
    """One score of a model: intercept + terms(encode(rows))."""

    name: str
    terms: Terms
    intercept: float
    encode: Callable[[pd.DataFrame], np.ndarray]
    #: For each encoded column, the columns of the table that it is made from.
    sources: list[frozenset[int]]
    #: The relative rounding error of the model's own arithmetic.
    precision: float

    def owners(self, column_owners: np.ndarray) -> np.ndarray:
        """The player of each encoded column, given that of each column of the table."""
        owner = column_owners.tolist()
        players = [{owner[column] for column in source} or {0} for source in self.sources]
        if any(len(candidates) > 1 for candidates in players):
            raise StructureError("a step before it mixes several columns into one")
        return np.array([min(candidates) for candidates in players], dtype=np.int64)


#: From a weight for each of a model's outputs to their weighted sum. The outputs are its margins, if it has any.
Structure = Callable[[np.ndarray], Sum]


@dataclass(frozen=True)
class Compiled:
    """A model as a cheap function of a few sums. Callers must verify it against the model's own predictions.

    The terms of each sum are one Ensemble or one Additive. All the sums of trees share one `encode` and its `sources`.
    """

    sums: tuple[Sum, ...]
    #: From the sums' values, intercepts included, as (rows, sums), to the (rows, outputs) of the model's `predict`.
    predict: Callable[[np.ndarray], np.ndarray]
    #: The same for the model's `margins`, if it has any.
    margins: Callable[[np.ndarray], np.ndarray] | None = None

    def values(self, rows: pd.DataFrame) -> np.ndarray:
        """(rows, sums)"""
        cells = {encode: encode(rows) for encode in dict.fromkeys(total.encode for total in self.sums)}
        return np.column_stack([total.intercept + total.terms.predict(cells[total.encode]) for total in self.sums])


def require_match(
    sums: tuple[Sum, ...], values: np.ndarray, link: Callable[[np.ndarray], np.ndarray], expected: np.ndarray
) -> None:
    """Raise a StructureError unless `link` of the sums' values, as (rows, sums), is what the model itself gave.

    The tolerance is what the rounding of each sum does to the result, which a steep calibration magnifies.
    """
    precision = np.array([total.precision for total in sums])
    computed = link(values)
    if computed.shape != expected.shape:
        raise StructureError(_MISMATCH)
    tolerance = np.full(computed.shape, max(_LINK_ROUNDING * precision.max(), 1e-7) * np.abs(expected).max())
    if (np.abs(computed - expected) <= tolerance).all():
        return
    if not (np.abs(computed - expected) <= tolerance + rounding_spread(sums, values, link)).all():
        raise StructureError(_MISMATCH)


def rounding_spread(sums: tuple[Sum, ...], values: np.ndarray, link: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """How far the rounding of all the sums together could move `link` of their values."""
    sizes = np.maximum(np.abs(values).max(axis=0), [abs(total.intercept) for total in sums])
    steps = np.diag([total.precision for total in sums] * sizes)
    moved = link(np.vstack([values + step for step in (0, *steps, *-steps)]))
    moved = moved.reshape(-1, len(values), *moved.shape[1:])
    return np.asarray(np.abs(moved[1:] - moved[0]).sum(axis=0))


#: A function, and its second argument if it takes one.
Operation = tuple[np.ufunc, float | None]


@dataclass(frozen=True)
class Formula:
    """What the transformers before a model do to the numbers of one of the table's columns."""

    column: int
    #: None if it is no plain arithmetic.
    operations: tuple[Operation, ...] | None = ()
    #: Inputs that a transformer reads as missing, or turns into zero.
    special: tuple[float, ...] = ()
    #: The result that the model reads as missing.
    missing: float = np.nan

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            for function, operand in self.operations or ():
                numbers = function(numbers) if operand is None else function(numbers, operand)
        return numbers


@dataclass(frozen=True)
class Extracted:
    """What was read from a model. It has a `structure` only if its outputs, or its margins, are sums themselves."""

    structure: Structure | None
    compile: Callable[[], Compiled]
    #: One for each column that its trees or terms get; None if a step mixes columns.
    formulas: Callable[[], list[Formula] | None] = lambda: None
