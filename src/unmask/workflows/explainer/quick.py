"""The quick path: compiled encoders and prepared tables, compared with the model at the start and on a sample."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import call
from unmask.core.errors import UnmaskError
from unmask.core.protocols import Structured, capability
from unmask.core.schema import match_names
from unmask.core.structure import Encoded, Extracted, StructureError
from unmask.methods.shapley.compiled import CompiledSolver
from unmask.methods.shapley.structural import Solver
from unmask.workflows.explainer.columns import Known, Numbering, know
from unmask.workflows.explainer.encoder import Encoder
from unmask.workflows.explainer.prepared import CHECK_EVERY, Prepared
from unmask.workflows.explainer.rows import has_narrow_floats, read_columns

_MOST_LAYOUTS = 256


def quick_path(prepared: Prepared) -> "QuickPath | None":
    """None unless the model is made of sums whose encoders compile. Call this inside the model's session."""
    if not (solvers := list(prepared.solvers.values())) or prepared.model.runs_user_code:
        return None
    with suppress(StructureError):
        for columns in _with_missing_values(_known_columns(prepared), prepared.sample):
            with suppress(UnmaskError, StructureError):
                return QuickPath(prepared, solvers, columns)
    return None


def _known_columns(prepared: Prepared) -> list[Known]:
    extracted, schema = capability(prepared.model, Structured).extracted, prepared.model.schema
    if not (schema and isinstance(extracted, Extracted)) or (formulas := extracted.formulas()) is None:
        raise StructureError("a step before it mixes several columns into one")
    by_column: list[list[Any]] = [[] for _ in schema.columns]
    for formula in formulas:
        if formula.column >= 0:
            by_column[formula.column].append(formula)
    described = zip(prepared.sample.items(), schema.columns, by_column, strict=True)
    return [know(values, column, own) for (_, values), column, own in described]


def _with_missing_values(columns: list[Known], sample: pd.DataFrame) -> Iterator[list[Known]]:
    """The columns with NaN listed in all of them, and then in fewer and fewer, as a model may not take it."""
    numbers, seen = np.array([bool(column.formulas) for column in columns]), sample.isna().any().to_numpy()
    possible = np.array([dtype.kind != "b" for dtype in sample.dtypes])
    for chosen in dict.fromkeys(tuple(flags & possible) for flags in (True, numbers | seen, ~numbers | seen, seen)):
        yield [column.with_missing() if flag else column for column, flag in zip(columns, chosen, strict=True)]


def _real_cells(prepared: Prepared, solvers: list[Solver | CompiledSolver], frame: pd.DataFrame) -> Encoded:
    """What each `encode` gives. Raises StructureError unless the model's own scores and choices follow from that."""
    targets, scores = prepared.scores(frame)
    encodes = {total.encode for solver in solvers for total in solver.sums}
    cells = {encode: call(prepared.model, encode, frame) for encode in encodes}
    for solver, own in zip(solvers, scores, strict=True):
        solver.require_prediction(cells, own)
    if len(solvers) > 1 and (scores[targets, np.arange(len(frame))] < scores.max(axis=0) - 1e-5).any():
        raise StructureError("it does not choose the class with the highest score")
    return cells


class QuickPath:
    """Takes only rows that need no matching. Anything else, and so every error, is left to the general path."""

    def __init__(self, prepared: Prepared, solvers: list[Solver | CompiledSolver], columns: list[Known]) -> None:
        assert prepared.model.schema
        self._schema, self._names = prepared.model.schema, [column.name for column in columns]
        self._solvers, self._numbering = solvers, Numbering(columns)
        size = max(len(column.listed) + len(column.ordinary) for column in columns)
        probes = pd.DataFrame({column.name: column.probes(size) for column in columns})
        matched = prepared.match(probes, prepared.model).frame
        cells = _real_cells(prepared, solvers, matched)
        #: By `encode`, which the trees of all classes share.
        sums = {total.encode: total for solver in solvers for total in solver.sums}
        self._precision = max(total.precision for total in sums.values())
        self._encoders = {encode: Encoder(total, columns, cells[encode]) for encode, total in sums.items()}
        self._verify(matched, cells)
        self._verify(prepared.sample, _real_cells(prepared, solvers, prepared.sample))
        self._kernels = [solver.prepare() for solver in solvers]
        #: For each container and its columns, where the model's columns are.
        self._layouts: dict[tuple[type, Any], list[int]] = {}
        self._prepared, self._calls = prepared, count(1)
        self.trusted = True

    def _verify(self, frame: pd.DataFrame, cells: Encoded) -> None:
        """Require the compiled encoders to give the real ones' cells, for each of the rows that they take."""
        if self._numbering.computes and has_narrow_floats(frame):
            raise StructureError("its transformers compute in float32")
        positions = list(range(frame.shape[1]))
        for row, values in enumerate(frame.to_numpy(object).tolist()):
            if (numbers := self._numbering(list(zip(values)), positions)) is None:
                continue
            if not all(encoder.agrees(numbers, cells[encode][:, [row]]) for encode, encoder in self._encoders.items()):
                raise StructureError("its compiled encoders differ from its own")

    def values(self, rows: Any, verified: Callable[[Any], np.ndarray]) -> np.ndarray:
        """`verified` is the general path, which asks the model. It also answers the first rows of each layout."""
        if not self.trusted or (table := read_columns(rows)) is None:
            return verified(rows)
        names, columns = table
        layout = type(rows), names
        if (positions := self._layouts.get(layout)) and next(self._calls) % CHECK_EVERY:
            found = self._solve(rows, columns, positions)
            return verified(rows) if found is None else found
        expected = verified(rows)
        if len(self._layouts) >= _MOST_LAYOUTS:
            self._layouts.clear()
        positions = self._positions(names, isinstance(rows, dict))
        if not positions or (found := self._solve(rows, columns, positions)) is None:
            return expected
        tolerance = max(solver.rounding for solver in self._solvers) * np.abs(expected).max() + 1e-12
        if found.shape != expected.shape or np.abs(found - expected).max() > tolerance:
            self.trusted = False
            with self._prepared.model.session():
                self._prepared.require_same(self._prepared.model)
            return expected
        self._layouts[layout] = positions
        return found

    def _positions(self, names: tuple[Hashable, ...] | int, unordered: bool) -> list[int] | None:
        """Where the model's columns are, in rows that the general path has accepted."""
        schema = self._schema
        if isinstance(names, int) or names == tuple(range(len(names))):
            order = schema.trained_on if (names if isinstance(names, int) else len(names)) > len(self._names) else ()
            return [order.index(name) for name in schema.names] if order else list(range(len(self._names)))
        if schema.named:
            return match_names(schema.spelt_as(names).names, names, "The row")
        if self._names == schema.names and not any(isinstance(name, int) for name in names):  # no names are known
            return list(range(len(names)))
        by_name = unordered and set(names) == set(self._names) and not isinstance(names[0], int)
        return [names.index(name) for name in self._names] if by_name or list(names) == self._names else None

    def _solve(self, rows: Any, columns: Any, positions: list[int]) -> np.ndarray | None:
        if (self._numbering.computes and has_narrow_floats(rows)) or (
            numbers := self._numbering(columns, positions)
        ) is None:
            return None
        cells = {}
        for encode, encoder in self._encoders.items():
            if (found := encoder(numbers)) is None:
                return None
            cells[encode] = found
        return self._kernels[0](cells) if len(self._kernels) == 1 else self._of_predicted_classes(cells)

    def _of_predicted_classes(self, cells: Encoded) -> np.ndarray | None:
        """None where two classes are so close that the model's own rounding decides."""
        scores = np.array([solver.scores(cells) for solver in self._solvers])
        ranked = np.sort(scores, axis=0)
        if (ranked[-1] - ranked[-2]).min() <= 10 * self._precision * max(np.abs(scores).max(), 1):
            return None
        targets = scores.argmax(axis=0)
        if len(classes := set(targets.tolist())) == 1:
            return self._kernels[targets[0]](cells)
        pieces = []
        for index in sorted(classes):
            piece = self._kernels[index]({key: own.compress(targets == index, axis=1) for key, own in cells.items()})
            if piece is None:
                return None
            pieces.append(piece)
        return np.concatenate(pieces)[np.argsort(np.argsort(targets, kind="stable"))]
