"""Each row's outcome byte in each subtree, worked out for a block of rows at once.

A number is first replaced with its bin among the thresholds of its column, so that one instruction compares many. Bytes
are then handled eight at a time, in words: the compiler cannot be relied on to keep arithmetic on single bytes narrow.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.nodes import Nodes, category_goes_right, inlined, kernel
from unmask.numerics.trees.subtrees import BIT, NODE, SIDE, Subtrees

BUNDLE_SIZE = 128  # subtrees whose bytes are held at once
_MISSING = 2**16 - 1  # the bin of NaN; the subtrees that are handled together have far fewer tests than this
_EACH_BYTE = 0x0101010101010101
_NO_COUNTS = np.zeros((0, 0), np.int32)


class Splits(NamedTuple):
    """The nodes that some subtrees test, by column. A number's bin is how many of its column's edges are less."""

    column: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    categories: np.ndarray
    goes_left: np.ndarray
    ranks: np.ndarray  # the highest bin that goes left
    edges: np.ndarray  # the thresholds in order for each column, filled up with infinity to 2^steps places
    steps: np.ndarray  # of a column's binary search
    #: (subtrees, most, 3): each test's split, as NODE, its SIDE and its BIT. Padding names the split past the last.
    tests: np.ndarray

    @classmethod
    def of(cls, nodes: Nodes, subtrees: Subtrees) -> "Splits":
        tests = subtrees.tests[:, : subtrees.length.max(), :3].astype(np.uint16)
        real = np.arange(tests.shape[1]) < subtrees.length[:, None]
        tested, places = np.unique(subtrees.tests[:, : tests.shape[1], NODE][real], return_inverse=True)
        tests[:, :, NODE] = len(tested)
        order = np.lexsort((nodes.threshold[tested], nodes.column[tested]))
        tests[:, :, NODE][real], tested = np.argsort(order)[places], tested[order]
        column, threshold = nodes.column[tested], nodes.threshold[tested]
        ranks = (np.arange(len(tested)) - np.searchsorted(column, column)).astype(np.uint16)
        steps = np.frexp(np.bincount(column))[1].astype(int)
        edges = np.full(np.sum(2**steps), np.inf)
        edges[(np.cumsum(2**steps) - 2**steps)[column] + ranks] = threshold
        rules = nodes.missing_left[tested], nodes.categories[tested], nodes.goes_left
        return cls(column.astype(np.uint32), threshold, *rules, ranks, edges, steps, tests)


def outcomes_by_bundle(splits: Splits, cells: np.ndarray, counts: np.ndarray = _NO_COUNTS) -> Iterator[np.ndarray]:
    """Refill one (subtrees, words) array for each bundle. Add to (subtrees, 256) `counts` how often a byte occurs."""
    most, rows = splits.tests.shape[1], -(-cells.shape[1] // 8) * 8
    cells, bins, held = np.require(cells, requirements=["C", "W"]), np.zeros(cells.shape, np.uint16), np.full(most, -1)
    rights, outcomes = np.zeros((most, rows), np.uint8), np.empty((BUNDLE_SIZE, rows), np.uint8)
    words = outcomes.view(np.uint64)
    for first in range(0, len(splits.tests), BUNDLE_SIZE):
        bundle = outcomes[: len(splits.tests) - first], words
        _find_outcomes(splits, first, cells, bins, held, rights, rights.view(np.uint64), *bundle, counts)
        yield words


@inlined
def _find_bins(splits: Splits, cells: np.ndarray, bins: np.ndarray) -> None:
    start = 0
    for column in range(len(splits.steps)):
        own_cells, own_bins, step = cells[column], bins[column], splits.steps[column]
        while step:
            step -= 1
            ahead = splits.edges[start + (1 << step) - 1 :]
            for row in range(len(own_bins)):
                own_bins[row] += np.int64(ahead[own_bins[row]] < own_cells[row]) << step  # a product would branch
        for row in range(len(own_bins)):
            own_bins[row] |= _MISSING * (own_cells[row] != own_cells[row])
        start += 1 << splits.steps[column]


@partial(kernel, vectorize=True)
def _find_outcomes(
    splits: Splits,
    first: int,
    cells: np.ndarray,
    bins: np.ndarray,
    held: np.ndarray,
    rights: np.ndarray,
    right_words: np.ndarray,
    outcomes: np.ndarray,
    outcome_words: np.ndarray,
    counts: np.ndarray,
) -> None:
    """`held` lists the splits whose results, 0 or 1, are in `rights`. Words share the memory of their bytes."""
    if first == 0:
        _find_bins(splits, cells, bins)
    tests, rows, words = splits.tests, cells.shape[1], outcome_words.shape[1]
    for at in range(len(outcomes)):
        subtree = first + at
        for word in range(words):
            outcome_words[at, word] = 0
        for test in range(tests.shape[1]):
            split = tests[subtree, test, NODE]
            if split == len(splits.column):
                break
            if held[test] != split:
                held[test], column, missing_left = split, splits.column[split], splits.missing_left[split]
                start, stop = splits.categories[split, 0], splits.categories[split, 1]
                if start == stop:
                    rank, also_left = splits.ranks[split], np.uint16(_MISSING * missing_left)
                    for row in range(rows):
                        rights[test, row] = (bins[column, row] > rank) & (bins[column, row] != also_left)
                else:
                    for row in range(rows):
                        cell = cells[column, row]
                        rights[test, row] = category_goes_right(cell, splits.goes_left, start, stop, missing_left)
            flip, bit = np.uint64(_EACH_BYTE * tests[subtree, test, SIDE]), np.uint64(tests[subtree, test, BIT])
            for word in range(words):
                outcome_words[at, word] |= (right_words[test, word] ^ flip) << bit
        for row in range(rows if len(counts) else 0):
            counts[subtree, outcomes[at, row]] += 1
