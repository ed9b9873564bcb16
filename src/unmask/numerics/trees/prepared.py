"""Exact Shapley values of an ensemble against one background: tables for shallow trees, and a walk for the rest."""

import numpy as np

from unmask.numerics.trees.nodes import Nodes
from unmask.numerics.trees.subtrees import BITS, Subtrees, find_subtrees
from unmask.numerics.trees.tables import Tables
from unmask.numerics.trees.threads import Map, Tick, slices, thread_map
from unmask.numerics.trees.walk import add_values

MANY_ROWS = 200  # from here on, whole tables and blocks of rows save more time than they take
_BATCH = 2048  # subtrees whose tables are made together: at most 32 MB
_KEPT_BYTES = 2**28


class PreparedTrees:
    """Maps (columns, rows) to (rows, players). Picklable, and safe to share among threads.

    Until `keep_tables`, and for tables too large to keep, a call makes the entries that it needs. Without `split`, it
    walks every tree.
    """

    def __init__(
        self,
        nodes: Nodes,
        roots: np.ndarray,
        leaves: np.ndarray,
        depth: int,
        owners: np.ndarray,
        players: int,
        background: np.ndarray | None,
        split: bool = True,
    ) -> None:
        self._nodes, self._roots, self._leaves, self._depth = nodes, roots, leaves, depth
        self._owners, self._players = owners, players
        self._background = None if background is None else background.copy()
        self._deep, self._kept = roots, list[Tables]()
        self._batches: list[Subtrees] = []
        if split and depth and len(roots):
            subtrees, self._deep = find_subtrees(nodes, roots, owners)
            self._batches = [subtrees.pick(batch) for batch in slices(len(subtrees.node), _BATCH)]
        self._fits = 8 * BITS * sum(batch.sizes().sum() for batch in self._batches) <= _KEPT_BYTES

    def keep_tables(self, threads: int) -> None:
        if self._fits and self._batches and not self._kept:
            with thread_map(threads) as run:
                self._kept = [self._tables(batch, None, run) for batch in self._batches]

    def _tables(self, batch: Subtrees, only: np.ndarray | None, run: Map) -> Tables:
        return Tables(self._nodes, self._leaves, batch, self._background, only, run)

    def __call__(self, inputs: np.ndarray, threads: int = 1, tick: Tick = lambda _: None) -> np.ndarray:
        out, kept = np.zeros((inputs.shape[1], self._players)), self._kept
        rows = np.array(inputs.T, float, order="C") if len(out) < MANY_ROWS else None
        if rows is not None and kept and not len(self._deep):
            for tables in kept:
                tables.add_by_row(rows, out)
            return out
        if not len(out):
            return out
        batches, deep, background = self._batches, self._deep, self._background
        if not self._fits and len(out) + (0 if background is None else background.shape[1] // 8) < MANY_ROWS:
            batches, deep = [], self._roots
        with thread_map(threads) as run:
            for done, batch in enumerate(batches):
                tables = kept[done] if kept else self._tables(batch, None if rows is None else inputs, run)
                if rows is not None:
                    tables.add_by_row(rows, out)
                    continue
                for share in tables.add_by_block(inputs, out, run, threads):
                    tick(0 if len(deep) else (done + share) / len(batches))
            trees = self._nodes, deep, self._leaves, self._depth
            add_values(*trees, self._owners, inputs, background, out[:, :, None], run, tick)
        return out
