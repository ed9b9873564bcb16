"""Shallow trees: tabulate the summed values of a subtree's leaves for each outcome, then look them up.

Both kernels add a player's entries in the order of the subtrees, so a row gets the same digits alone and in a block.
"""

from collections import deque
from collections.abc import Iterator
from functools import reduce
from math import ceil
from operator import iadd
from typing import Any

import numpy as np

from unmask.numerics.trees.nodes import Nodes, category_goes_right, kernel, number_goes_right
from unmask.numerics.trees.outcomes import BUNDLE_SIZE, Splits, outcomes_by_bundle
from unmask.numerics.trees.subtrees import BIT, BITS, NODE, SIDE, Subtrees, as_trees
from unmask.numerics.trees.threads import CHUNKS, Map, slices
from unmask.numerics.trees.walk import walk

_BLOCK = 10_000  # the most rows that go through the tables together
_BYTES = np.arange(2**BITS)
#: Every outcome as a row of the trees that `as_trees` makes: once as an input, and once in the background.
_EVERY_OUTCOME = np.tile(_BYTES >> np.arange(BITS).repeat(BITS)[:, None] & 1, 2).astype(float)
_SLOTS = np.tile(np.arange(BITS), BITS)


class Tables:
    """With `only`, they hold just the entries that those rows need."""

    def __init__(
        self,
        nodes: Nodes,
        leaves: np.ndarray,
        subtrees: Subtrees,
        background: np.ndarray | None,
        only: np.ndarray | None,
        run: Map,
    ) -> None:
        sizes, self._splits = subtrees.sizes(), Splits.of(nodes, subtrees)
        self._starts, self._values = np.cumsum(sizes) - sizes, _aligned_zeros(sizes.sum())  # by outcome, then slot
        self._used = subtrees.players >= 0
        # A slot that is not used adds zero. To one player each time, each sum would wait for the last.
        spread = np.arange(self._used.size).reshape(-1, BITS) % (1 + subtrees.players.max().clip(0))
        self._players = np.where(self._used, subtrees.players, spread).astype(np.uint32)

        counts = np.zeros((len(sizes), 2, 2**BITS), np.int32)
        counts[:, 0] = sizes[:, None] > _BYTES if only is None else self._count(only, run)
        if background is not None:
            counts[:, 1] = self._count(background, run)
        small, roots, values = as_trees(nodes, leaves, subtrees)
        references, depth = 0 if background is None else background.shape[1], max(BITS, subtrees.length.max())

        def fill(chosen: slice) -> None:
            rows = _EVERY_OUTCOME, counts.reshape(len(sizes), -1)[chosen], 2**BITS, references
            walk(small, roots[chosen], values, depth, _SLOTS, *rows, self._values[:, :, None], self._starts[chosen])

        deque(run(fill, slices(len(sizes), ceil(len(sizes) / CHUNKS))), 0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _values=_aligned_zeros(len(state["_values"])))
        self._values[:] = state["_values"]

    def _count(self, cells: np.ndarray, run: Map) -> np.ndarray:
        """(subtrees, 256): how many of the rows have each outcome."""

        def count(rows: slice) -> np.ndarray:
            counts = np.zeros((len(self._starts), 2**BITS), np.int32)
            deque(outcomes_by_bundle(self._splits, cells[:, rows], counts), 0)
            return counts

        return reduce(iadd, run(count, slices(cells.shape[1], _BLOCK)))

    def add_by_row(self, rows: np.ndarray, out: np.ndarray) -> None:
        """Add the values of a few (rows, columns) to `out`."""
        rights, entries = np.zeros(len(self._splits.column) + 1, np.uint8), np.empty(len(self._starts), np.uint32)
        _look_up_rows(
            self._splits, self._starts, self._players, self._values, rows, rights, entries, np.empty(len(entries)), out
        )

    def add_by_block(self, inputs: np.ndarray, out: np.ndarray, run: Map, threads: int) -> Iterator[float]:
        """Add the values of many (columns, rows) to `out`, and yield the share that is done after each block."""
        subtree, slot = np.nonzero(self._used)
        values = np.ascontiguousarray(self._values.T).ravel()
        tables = [subtree % BUNDLE_SIZE, slot * len(self._values) + self._starts[subtree], self._players[subtree, slot]]
        entries = np.column_stack(tables).astype(np.uint32)[np.lexsort((tables[2], subtree // BUNDLE_SIZE))]
        bundles = np.split(entries, np.searchsorted(subtree, np.arange(BUNDLE_SIZE, len(self._starts), BUNDLE_SIZE)))

        def add(rows: slice) -> None:
            totals = out[rows]
            by_player = np.zeros((totals.shape[1], -(-len(totals) // 8) * 8))
            by_player[:, : len(totals)] = totals.T
            for bundle, outcomes in zip(bundles, outcomes_by_bundle(self._splits, inputs[:, rows]), strict=True):
                _look_up_block(values, bundle, outcomes, by_player)
            totals[:] = by_player.T[: len(totals)]

        blocks = threads * ceil(len(out) / threads / _BLOCK)  # as many for each thread
        pieces = slices(len(out), max(256, ceil(len(out) / blocks)))
        for done, _ in enumerate(run(add, pieces), 1):
            yield done / len(pieces)


def _aligned_zeros(entries: int) -> np.ndarray:
    """(entries, BITS), each in one cache line."""
    memory = np.zeros((entries + 1) * BITS)
    return memory[-memory.ctypes.data // 8 % BITS :][: entries * BITS].reshape(entries, BITS)


@kernel
def _look_up_rows(
    splits: Splits,
    starts: np.ndarray,
    players: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    rights: np.ndarray,
    entries: np.ndarray,
    found: np.ndarray,
    out: np.ndarray,
) -> None:
    """The first value of each entry is copied to `found`, in a loop so short that many cache misses overlap."""
    column, threshold, missing_left, categories, goes_left, _, _, _, tests = splits
    for row in range(len(rows)):
        for split in range(len(column)):
            rights[split] = number_goes_right(rows[row, column[split]], threshold[split], missing_left[split])
        for split in range(len(column) if len(goes_left) else 0):
            start, stop = categories[split, 0], categories[split, 1]
            if start != stop:
                rights[split] = category_goes_right(
                    rows[row, column[split]], goes_left, start, stop, missing_left[split]
                )
        for subtree in range(len(tests)):
            outcome = 0
            for test in range(tests.shape[1]):
                fails = rights[tests[subtree, test, NODE]] ^ tests[subtree, test, SIDE]
                outcome |= np.int64(fails) << tests[subtree, test, BIT]
            entries[subtree] = starts[subtree] + outcome
        for subtree in range(len(tests)):
            found[subtree] = values[entries[subtree], 0]
        for subtree in range(len(tests)):
            entry = entries[subtree]
            out[row, players[subtree, 0]] += found[subtree]
            for slot in range(1, BITS):
                out[row, players[subtree, slot]] += values[entry, slot]


@kernel
def _look_up_block(values: np.ndarray, entries: np.ndarray, outcomes: np.ndarray, out: np.ndarray) -> None:
    """Add to (players, rows) `out`. Each of the `entries` is a row of `outcomes`, a start in `values`, and a player.

    Reading memory is what takes the time, so bytes are read by the word, and a pass adds four tables where it can.
    """
    at, byte = 0, np.uint64(255)
    while at < len(entries):
        totals, a, words_a = out[entries[at, 2]], values[entries[at, 1] :], outcomes[entries[at, 0]]
        if at + 3 < len(entries) and entries[at + 3, 2] == entries[at, 2]:
            b, words_b = values[entries[at + 1, 1] :], outcomes[entries[at + 1, 0]]
            c, words_c = values[entries[at + 2, 1] :], outcomes[entries[at + 2, 0]]
            d, words_d = values[entries[at + 3, 1] :], outcomes[entries[at + 3, 0]]
            for word in range(len(words_a)):
                p, q, r, s = words_a[word], words_b[word], words_c[word], words_d[word]
                for i in range(8):
                    row, shift = np.uint64(8 * word + i), np.uint64(8 * i)
                    total = totals[row] + a[p >> shift & byte] + b[q >> shift & byte]
                    totals[row] = total + c[r >> shift & byte] + d[s >> shift & byte]
            at += 4
        else:
            for word in range(len(words_a)):
                p = words_a[word]
                for i in range(8):
                    totals[np.uint64(8 * word + i)] += a[p >> np.uint64(8 * i) & byte]
            at += 1
