"""One output of a tree ensemble, and its exact Shapley values: the choice of kernel, and the sharing of work."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from hashlib import sha256
from math import ceil
from operator import iadd
from typing import Any

import numpy as np

from unmask.numerics.trees.leaf import beta_table, quadrature_table
from unmask.numerics.trees.nodes import Nodes, mean_leaf, sum_leaves
from unmask.numerics.trees.outcomes import BinEdges, Block
from unmask.numerics.trees.subtrees import BITS, Subtrees, find_subtrees
from unmask.numerics.trees.tables import Tables, Workspace, count_outcomes, look_up, tabulate
from unmask.numerics.trees.walk import RowSet, WalkState, walk

_MANY_ROWS = 200  # from here on, tables save more time than they take
_SMALL = 2**15  # nodes of an ensemble whose tables are always made, and kept for the next call
_BLOCK = 5376  # the most rows that go through the tables together
_SUBTREES = 2048  # whose tables are held at once: at most 32 MB
_CHUNKS = 8  # pieces of a walk or of the tables; fixed, so that the sums do not depend on the number of threads
_WALK_BYTES = 2**27

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
#: Called with the share of the work that is done, on the caller's thread, while any others work on.
Tick = Callable[[float], None]
_Tables = tuple[Subtrees, BinEdges, Tables]


@dataclass(frozen=True)
class Ensemble:
    """The sum of a leaf from each tree. Rows come as (columns, rows) arrays of float64."""

    nodes: Nodes
    roots: np.ndarray
    leaves: np.ndarray  # a value for each node
    depth: int
    _table_cache: dict[bytes, tuple[_Tables, np.ndarray]] = field(default_factory=dict)

    def predict(self, cells: np.ndarray) -> np.ndarray:
        totals = np.zeros(cells.shape[1])
        sum_leaves(self.nodes, self.roots, self.leaves, np.ascontiguousarray(cells), totals)
        return totals

    def size(self) -> int:
        return len(self.leaves) // 2

    def mean(self) -> float:
        return mean_leaf(self.nodes, self.roots, self.leaves)

    def shapley(
        self,
        owners: np.ndarray,
        players: int,
        inputs: np.ndarray,
        background: np.ndarray | None,
        threads: int,
        tick: Tick,
    ) -> np.ndarray:
        """(rows, players), where `owners` gives each column's player. Path-dependent without a background."""
        values, deep = np.zeros((inputs.shape[1], players)), self.roots
        rows = inputs.shape[1] + (0 if background is None else background.shape[1] // 8)
        with _thread_map(threads) as run:
            if self.depth and len(self.leaves) <= _SMALL:
                tables, deep = self._cached_tables(owners, background, run)
                for share in self._look_up(tables, inputs, values, run, threads):
                    tick(0 if len(deep) else share)
            elif self.depth and rows >= _MANY_ROWS:
                subtrees, deep = find_subtrees(self.nodes, self.roots, owners)
                for done, batch in enumerate(batches := _slices(len(subtrees.node), _SUBTREES)):
                    tables = self._tables(subtrees.pick(batch), background, run)
                    for share in self._look_up(tables, inputs, values, run, threads):
                        tick(0 if len(deep) else (done + share) / len(batches))
            self._walk(deep, owners, inputs, background, None, values[:, :, None], run, tick)
        return values

    def interactions(
        self,
        owners: np.ndarray,
        players: int,
        inputs: np.ndarray,
        background: np.ndarray | None,
        threads: int,
        tick: Tick,
    ) -> np.ndarray:
        """(rows, players, players): half of each pair's interaction, and on the diagonal the rest of the value."""
        cells = np.zeros((inputs.shape[1], players, players))
        with _thread_map(threads) as run:
            self._walk(self.roots, owners, inputs, background, True, cells, run, tick)
        diagonal = np.arange(players)
        for matrix in np.array_split(cells, 1 + cells.size // 2**22):
            values = matrix[:, diagonal, diagonal]
            matrix += matrix.transpose(0, 2, 1)
            matrix /= 2
            matrix[:, diagonal, diagonal] += values - matrix.sum(axis=2)
        return cells

    def _cached_tables(self, owners: np.ndarray, background: np.ndarray | None, run: Map) -> tuple[_Tables, np.ndarray]:
        key = owners.tobytes() + (b"" if background is None else sha256(background.tobytes()).digest())
        if (cached := self._table_cache.get(key)) is None:
            self._table_cache.clear()
            subtrees, deep = find_subtrees(self.nodes, self.roots, owners)
            self._table_cache[key] = cached = self._tables(subtrees, background, run), deep
        return cached

    def _tables(self, subtrees: Subtrees, background: np.ndarray | None, run: Map) -> _Tables:
        bin_edges, tables = BinEdges.of(self.nodes, subtrees), Tables.allocate(subtrees)

        def count(cells: np.ndarray) -> np.ndarray:
            counts = np.zeros((len(subtrees.node), 2**BITS), np.int32)
            count_outcomes(self.nodes, subtrees, bin_edges, Block.of(cells, subtrees), counts)
            return counts

        def fill(chosen: np.ndarray) -> None:
            tabulate(
                self.nodes,
                subtrees,
                chosen,
                self.leaves,
                counts,
                _integrals(BITS, background),
                Workspace.allocate(),
                tables,
            )

        counts = None if background is None else reduce(iadd, run(count, _blocks(background, _BLOCK)))
        list(run(fill, np.array_split(np.arange(len(subtrees.node)), _CHUNKS)))
        return subtrees, bin_edges, tables

    def _look_up(
        self, prepared: _Tables, inputs: np.ndarray, values: np.ndarray, run: Map, threads: int
    ) -> Iterator[float]:
        """Add to `values`, and yield the share that is done after each block."""
        subtrees, bin_edges, tables = prepared

        def add(rows: slice) -> None:
            block, totals = Block.of(inputs[:, rows], subtrees), values[rows]
            out = np.zeros((totals.shape[1], block.outcomes.shape[1]))
            look_up(self.nodes, subtrees, bin_edges, tables, block, out)
            totals += out.T[: len(totals)]

        blocks = threads * ceil(
            len(values) / threads / _BLOCK
        )  # as many for each thread; the split does not change a row's sum
        pieces = _slices(len(values), max(_MANY_ROWS, ceil(len(values) / max(blocks, 1))))
        for done, _ in enumerate(run(add, pieces), 1):
            yield done / len(pieces)

    def _walk(
        self,
        roots: np.ndarray,
        owners: np.ndarray,
        inputs: np.ndarray,
        background: np.ndarray | None,
        pairs: bool | None,
        out: np.ndarray,
        run: Map,
        tick: Tick,
    ) -> None:
        if not len(roots) or not self.depth:
            return
        slots = max(1, min(self.depth, out.shape[1]))
        words = -(-slots // 64)
        integrals = _integrals(slots, background)
        carried = (self.depth + 1) * (8 * words + 4)
        step = int(np.clip(_WALK_BYTES // (carried + 8 * out[0].size + 8 * slots ** (2 if pairs else 1)), 1, 2**14))
        others = [None] if background is None else _blocks(background, max(1, _WALK_BYTES // carried))
        groups = np.array_split(roots, min(len(roots), _CHUNKS))

        def work(rows: slice, group: np.ndarray) -> np.ndarray:
            explained, part = RowSet.of(inputs[:, rows], self.depth, words), np.zeros(out[rows].shape)
            for cells in others:
                references = None if cells is None else RowSet.of(cells, self.depth, words)
                state = WalkState.allocate(
                    self.depth, out.shape[1], len(part), len(references.places) if references else 0, bool(pairs)
                )
                wide = words if words > 1 else None
                walk(self.nodes, group, self.leaves, owners, explained, references, state, integrals, wide, pairs, part)
            return part

        for rows in _slices(len(out), step):
            for done, part in enumerate(run(partial(work, rows), groups), 1):
                out[rows] += part
                tick((rows.start + len(part) * done / len(groups)) / len(out))


@contextmanager
def _thread_map(threads: int) -> Iterator[Map]:
    pool = ThreadPoolExecutor(threads)  # it starts no thread until it is given work
    try:
        yield lambda work, pieces: (pool.map if min(threads, len(pieces)) > 1 else map)(work, pieces)
    finally:
        pool.shutdown(cancel_futures=True)  # on Ctrl-C, only the running pieces finish


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _blocks(cells: np.ndarray, step: int) -> list[np.ndarray]:
    return [cells[:, rows] for rows in _slices(cells.shape[1], step)]


def _integrals(slots: int, background: np.ndarray | None) -> np.ndarray:
    """Scaled, so that the kernels' sums over a background are means."""
    return quadrature_table(slots) if background is None else beta_table(slots) / background.shape[1]
