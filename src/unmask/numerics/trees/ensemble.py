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
from unmask.numerics.trees.outcomes import Block, Cuts
from unmask.numerics.trees.tables import Bench, Tables, look_up, tabulate, tally
from unmask.numerics.trees.twigs import BITS, Twigs, find_twigs
from unmask.numerics.trees.walk import Party, Trail, walk

_MANY_ROWS = 200  # from here on, tables repay their making
_SMALL = 2**15  # nodes of an ensemble whose tables are always made, and kept for the next call
_BLOCK = 5376  # the most rows that go through the tables together
_TWIGS = 2048  # whose tables are held at once: at most 32 MB
_SHARES = 8  # pieces of a walk or of the tables; fixed, so that the sums do not depend on the number of threads
_WALK_BYTES = 2**27

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
#: Called with the share of the work that is done, on the caller's thread, while any others work on.
Tick = Callable[[float], None]
_Tables = tuple[Twigs, Cuts, Tables]


@dataclass(frozen=True)
class Ensemble:
    """The sum of a leaf from each tree. Rows come as (columns, rows) arrays of float64."""

    nodes: Nodes
    roots: np.ndarray
    leaves: np.ndarray  # a value for each node
    depth: int
    _kept: dict[bytes, tuple[_Tables, np.ndarray]] = field(default_factory=dict)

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
        with _mapping(threads) as run:
            if self.depth and len(self.leaves) <= _SMALL:
                tables, deep = self._kept_tables(owners, background, run)
                for share in self._look_up(tables, inputs, values, run, threads):
                    tick(0 if len(deep) else share)
            elif self.depth and rows >= _MANY_ROWS:
                twigs, deep = find_twigs(self.nodes, self.roots, owners)
                for done, lot in enumerate(lots := _slices(len(twigs.node), _TWIGS)):
                    tables = self._tables(twigs.pick(lot), background, run)
                    for share in self._look_up(tables, inputs, values, run, threads):
                        tick(0 if len(deep) else (done + share) / len(lots))
            self._by_walking(deep, owners, inputs, background, None, values[:, :, None], run, tick)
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
        with _mapping(threads) as run:
            self._by_walking(self.roots, owners, inputs, background, True, cells, run, tick)
        diagonal = np.arange(players)
        for matrix in np.array_split(cells, 1 + cells.size // 2**22):
            values = matrix[:, diagonal, diagonal]
            matrix += matrix.transpose(0, 2, 1)
            matrix /= 2
            matrix[:, diagonal, diagonal] += values - matrix.sum(axis=2)
        return cells

    def _kept_tables(self, owners: np.ndarray, background: np.ndarray | None, run: Map) -> tuple[_Tables, np.ndarray]:
        key = owners.tobytes() + (b"" if background is None else sha256(background.tobytes()).digest())
        if (kept := self._kept.get(key)) is None:
            self._kept.clear()
            twigs, deep = find_twigs(self.nodes, self.roots, owners)
            self._kept[key] = kept = self._tables(twigs, background, run), deep
        return kept

    def _tables(self, twigs: Twigs, background: np.ndarray | None, run: Map) -> _Tables:
        cuts, tables = Cuts.of(self.nodes, twigs), Tables.room(twigs)

        def count(cells: np.ndarray) -> np.ndarray:
            counts = np.zeros((len(twigs.node), 2**BITS), np.int32)
            tally(self.nodes, twigs, cuts, Block.of(cells, twigs), counts)
            return counts

        def fill(chosen: np.ndarray) -> None:
            tabulate(self.nodes, twigs, chosen, self.leaves, counts, _integrals(BITS, background), Bench.room(), tables)

        counts = None if background is None else reduce(iadd, run(count, _blocks(background, _BLOCK)))
        list(run(fill, np.array_split(np.arange(len(twigs.node)), _SHARES)))
        return twigs, cuts, tables

    def _look_up(
        self, made: _Tables, inputs: np.ndarray, values: np.ndarray, run: Map, threads: int
    ) -> Iterator[float]:
        """Add to `values`, and yield the share that is done after each block."""
        twigs, cuts, tables = made

        def add(rows: slice) -> None:
            block, own = Block.of(inputs[:, rows], twigs), values[rows]
            out = np.zeros((own.shape[1], block.found.shape[1]))
            look_up(self.nodes, twigs, cuts, tables, block, out)
            own += out.T[: len(own)]

        blocks = threads * ceil(len(values) / threads / _BLOCK)  # as many for each thread; a row's sum is its own
        pieces = _slices(len(values), max(_MANY_ROWS, ceil(len(values) / max(blocks, 1))))
        for done, _ in enumerate(run(add, pieces), 1):
            yield done / len(pieces)

    def _by_walking(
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
        groups = np.array_split(roots, min(len(roots), _SHARES))

        def work(rows: slice, group: np.ndarray) -> np.ndarray:
            own, part = Party.of(inputs[:, rows], self.depth, words), np.zeros(out[rows].shape)
            for cells in others:
                other = None if cells is None else Party.of(cells, self.depth, words)
                trail = Trail.room(self.depth, out.shape[1], len(part), len(other.places) if other else 0, bool(pairs))
                wide = words if words > 1 else None
                walk(self.nodes, group, self.leaves, owners, own, other, trail, integrals, wide, pairs, part)
            return part

        for rows in _slices(len(out), step):
            for done, part in enumerate(run(partial(work, rows), groups), 1):
                out[rows] += part
                tick((rows.start + len(part) * done / len(groups)) / len(out))


@contextmanager
def _mapping(threads: int) -> Iterator[Map]:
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
