"""One output of a tree ensemble."""

from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256

import numpy as np

from unmask.numerics.additive import fixed_point, from_fixed_point
from unmask.numerics.trees.mixtures import TreeMixtures
from unmask.numerics.trees.nodes import Nodes, mean_leaf, sum_leaves
from unmask.numerics.trees.permuted import permuted_sums
from unmask.numerics.trees.prepared import MANY_ROWS, PreparedTrees
from unmask.numerics.trees.sweep import distinct_splits, sweep
from unmask.numerics.trees.threads import Tick, thread_map
from unmask.numerics.trees.walk import add_values

_SMALL = 2**17  # nodes of an ensemble that always goes through tables, which are kept for the next call


@dataclass(frozen=True)
class Ensemble:
    """The sum of a leaf from each tree. Rows come as (columns, rows) arrays of float64."""

    nodes: Nodes
    roots: np.ndarray
    leaves: np.ndarray  # a value for each node
    depth: int
    _prepared: dict[bytes, PreparedTrees] = field(default_factory=dict)

    def predict(self, cells: np.ndarray) -> np.ndarray:
        totals = np.zeros(cells.shape[1])
        sum_leaves(self.nodes, self.roots, self.leaves, np.ascontiguousarray(cells), totals)
        return totals

    def sweep(self, cells: np.ndarray, varied: np.ndarray, grid: np.ndarray) -> np.ndarray:
        return sweep(self.nodes, self.roots, self.leaves, self.depth, self._splits, cells, varied, grid)

    @cached_property
    def _splits(self) -> np.ndarray:
        return distinct_splits(self.nodes)

    def size(self) -> int:
        return len(self.leaves) // 2

    def mean(self) -> float:
        return mean_leaf(self.nodes, self.roots, self.leaves)

    def prepare(self, owners: np.ndarray, players: int, background: np.ndarray | None) -> PreparedTrees:
        prepared = PreparedTrees(self.nodes, self.roots, self.leaves, self.depth, owners, players, background)
        prepared.keep_tables(1)
        return prepared

    def mixtures(self, owners: np.ndarray, row: np.ndarray, background: np.ndarray) -> TreeMixtures:
        return TreeMixtures(self.nodes, self.roots, self.leaves, owners, row, background)

    def permuted(
        self, owners: np.ndarray, players: int, cells: np.ndarray, donors: np.ndarray, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        leaves, unit = fixed_point(np.where(self.nodes.children[:, 0] < 0, self.leaves, 0), len(self.roots))
        by_row = np.ascontiguousarray(donors.T, np.uint32)
        sums, changes = permuted_sums(self.nodes, self.roots, leaves, owners, players, cells, by_row, threads)
        changes += sums[:, None]
        return from_fixed_point(sums, unit), from_fixed_point(changes.swapaxes(1, 2), unit)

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
        trees, rows = (self.nodes, self.roots, self.leaves, self.depth), inputs.shape[1]
        if len(self.leaves) > _SMALL:
            worth_tables = rows + (0 if background is None else background.shape[1] // 8) >= MANY_ROWS
            return PreparedTrees(*trees, owners, players, background, worth_tables)(inputs, threads, tick)
        key = np.r_[players, owners].tobytes() + (b"" if background is None else sha256(background.tobytes()).digest())
        if known := self._prepared.get(key):
            known.keep_tables(threads)  # a background that comes twice will come again
            return known(inputs, threads, tick)
        self._prepared.clear()
        self._prepared[key] = prepared = PreparedTrees(*trees, owners, players, background)
        if rows >= MANY_ROWS:
            prepared.keep_tables(threads)
        return prepared(inputs, threads, tick)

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
        with thread_map(threads) as run:
            add_values(self.nodes, self.roots, self.leaves, self.depth, owners, inputs, background, cells, run, tick)
        diagonal = np.arange(players)
        for matrix in np.array_split(cells, 1 + cells.size // 2**22):
            values = matrix[:, diagonal, diagonal]
            matrix += matrix.transpose(0, 2, 1)
            matrix /= 2
            matrix[:, diagonal, diagonal] += values - matrix.sum(axis=2)
        return cells
