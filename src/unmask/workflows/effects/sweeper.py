"""The model's outputs for rows whose chosen columns are set to the points of a grid."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from unmask.core import progress
from unmask.core.answer import Answer
from unmask.core.calls import call
from unmask.core.errors import ModelError, listing
from unmask.core.protocols import compiled_of
from unmask.core.structure import Compiled, StructureError, require_match
from unmask.core.threads import thread_count
from unmask.inputs.table.derived.followers import Followers
from unmask.numerics.trees.threads import slices, thread_map
from unmask.workflows.effects.grids import Grid
from unmask.workflows.evaluation.evaluation import Evaluation
from unmask.workflows.evaluation.mixing import table_of

_VERIFIED = 256  # inputs
_WORTH_COMPILING = 8 * _VERIFIED
_MOST_CELLS = 2**27  # of the encoded inputs
_PIECE = 2**16  # sums that are worked out at once, so that they stay in the processor's cache


class Setting:
    """Every combination of the points of one or two grids. The last grid's points run fastest."""

    def __init__(self, sweeper: "Sweeper", grids: Sequence[Grid], followers: Followers | None = None) -> None:
        """`followers` are those of a single grid's part."""
        self._sweeper, self._table, self._grids = sweeper, sweeper.table, grids
        self.followers = followers if followers and followers.names else None
        self._shape = tuple(map(len, grids))
        self.size = int(np.prod(self._shape))

    def build(self, rows: np.ndarray, points: np.ndarray) -> pd.DataFrame:
        items = self._table.take(rows)
        for grid, own in zip(self._grids, np.unravel_index(points, self._shape), strict=True):
            for place, (_, column) in zip(self._table.members[grid.part], grid.frame.items(), strict=True):
                items.isetitem(place, cast(Any, column.take(own).set_axis(items.index)))
        return self.followers.follow(items, self._grids[0].examples[points]) if self.followers else items

    def ask(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(rows, targets): the model's own scores, each row at its own point."""
        pieces = slices(len(rows), self._table.batch_size)
        return np.vstack([self._sweeper.read(self._outputs(self.build(rows[p], points[p]))) for p in pieces])

    def _outputs(self, items: pd.DataFrame) -> np.ndarray:
        batch = next(self._table.batches(items))[1]
        outputs = self._sweeper.predictor.outputs(batch, len(items), self._sweeper.answer)
        if not np.isfinite(outputs).all():
            names = listing(grid.name for grid in self._grids)
            raise ModelError(
                f"{self._sweeper.model.name} returned NaN or infinity when {names} was changed. Pass a grid of values "
                "that it can take in every row."
            )
        return outputs

    def curves(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """(points, rows, targets) scores, for a block of the rows at a time."""
        if len(rows) * self.size >= _WORTH_COMPILING and self._compiled:
            yield from self._compiled_curves(rows, self._compiled)
            return
        for block in slices(len(rows), max(1, self._table.batch_size // self.size)):
            count = len(rows[block])
            scores = self.ask(np.tile(rows[block], self.size), np.arange(self.size).repeat(count))
            yield scores.reshape(self.size, count, -1)

    def at(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(few, rows, targets) scores at each row's own (few, rows) points."""
        if points.size < _WORTH_COMPILING or not self._compiled:
            return self.ask(np.tile(rows, len(points)), points.ravel()).reshape(*points.shape, -1)
        found, start = [], 0
        for block in self._compiled_curves(rows, self._compiled):
            found.append(np.take_along_axis(block, points[:, start : start + block.shape[1], None], axis=0))
            start += block.shape[1]
        return np.hstack(found)

    @property
    def cost(self) -> float:
        """Of one row's curve, in model calls."""
        return 1 + self.size / 16 if self._compiled else self.size

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], np.ndarray] | None:
        with suppress(StructureError):
            return None if self.followers else self._compile()
        return None

    def _compile(self) -> Callable[[np.ndarray], np.ndarray]:
        """From rows to their curves. It is first compared with the model, at every point of the grid."""
        sweeper, table = self._sweeper, self._table
        compiled, link = sweeper.compiled()
        changed = np.zeros(table.frame.shape[1], int)
        changed[[place for grid in self._grids for place in table.members[grid.part]]] = 1
        varied = [total.owners(changed) == 1 for total in compiled.sums]
        count = max(_VERIFIED, self.size)
        rows = np.random.default_rng(0).integers(table.size, size=_VERIFIED)
        tried, points = np.arange(count) % _VERIFIED, np.arange(count) % self.size
        items = self.build(rows[tried], points)
        grids = [cells[:, : self.size] for cells in sweeper.encode(items)]
        inputs = sweeper.inputs

        def sums(chosen: np.ndarray) -> np.ndarray:
            """(points, rows, sums)"""
            taken = {key: cells.take(chosen, axis=1) for key, cells in {id(c): c for c in inputs}.items()}
            each = zip(compiled.sums, inputs, varied, grids, strict=True)
            return np.stack([s.intercept + s.terms.sweep(taken[id(c)], marks, grid) for s, c, marks, grid in each], 2)

        def curves(chosen: np.ndarray) -> np.ndarray:
            values = sums(chosen).reshape(-1, len(compiled.sums))
            return sweeper.read(link(values)).reshape(self.size, len(chosen), -1)

        require_match(compiled.sums, sums(rows)[points, tried], link, self._outputs(items))
        return curves

    def _compiled_curves(self, rows: np.ndarray, curves: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        names = dict.fromkeys(total.name for total in self._sweeper.compiled()[0].sums)
        self._sweeper.estimator = f"compiled {' and '.join(names)}"
        step = 64 * int(np.clip(_PIECE // (64 * self.size), 1, 32))
        with thread_map(thread_count()) as run:
            for block in slices(len(rows), 32 * step):
                progress.report("Varying a column", block.start, len(rows))
                yield from run(curves, [rows[block][piece] for piece in slices(len(rows[block]), step)])


class Sweeper:
    """Reads the classes at the positions `targets`, on the scale of `answer`. It uses the model's trees if it can.

    One row's curve for one column is `next(sweeper.setting(grid).curves(np.array([row])))`.
    """

    def __init__(self, evaluation: Evaluation, answer: Answer, targets: Sequence[int]) -> None:
        self.table, self.model, self.predictor = table_of(evaluation), evaluation.model, evaluation.predictor
        self.answer, self._readouts = answer, [replace(answer.readout, index=target) for target in targets]
        self.estimator = "predictions"

    def setting(self, *grids: Grid, followers: Followers | None = None) -> Setting:
        return Setting(self, grids, followers)

    def read(self, outputs: np.ndarray) -> np.ndarray:
        return np.column_stack([readout(outputs) for readout in self._readouts])

    def compiled(self) -> tuple[Compiled, Callable[[np.ndarray], np.ndarray]]:
        """The model's sums, and the way from their values to its outputs."""
        compiled = compiled_of(self.model)
        if not isinstance(compiled, Compiled) or self.table.reads_index:
            raise StructureError("it is not a function of sums of its columns")
        link = compiled.margins if self.answer.predict is self.model.margins else compiled.predict
        widths = {id(total.encode): len(total.sources) for total in compiled.sums}
        if link is None or self.table.size * sum(widths.values()) > _MOST_CELLS:
            raise StructureError("it has no compiled form on this scale, or for so many rows")
        return compiled, lambda sums: np.reshape(link(sums), (len(sums), -1))

    def encode(self, items: pd.DataFrame) -> list[np.ndarray]:
        """(columns, rows) for each sum."""
        sums = self.compiled()[0].sums
        cells = {encode: call(self.model, encode, items) for encode in dict.fromkeys(total.encode for total in sums)}
        return [cells[total.encode] for total in sums]

    @cached_property
    def inputs(self) -> list[np.ndarray]:
        return self.encode(self.table.take(np.arange(self.table.size)))
