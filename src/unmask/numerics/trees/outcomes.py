"""Each row's outcome byte in each subtree, worked out for a block of rows at once.

A number is first replaced with its bin among the thresholds of its column, so that one instruction compares many. Bytes
are then handled eight at a time, in words: the compiler cannot be relied on to keep arithmetic on single bytes narrow.
"""

from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.nodes import Nodes, category_goes_right, inlined, kernel
from unmask.numerics.trees.subtrees import BIT, NODE, SIDE, Subtrees

BUNDLE_SIZE = 128  # subtrees whose bytes are held at once
_MISSING = 2**16 - 1  # the bin of NaN; the subtrees that are handled together have far fewer tests than this
_EACH_BYTE = 0x0101010101010101


class BinEdges(NamedTuple):
    """The thresholds of some subtrees. A number's bin is how many of its column's are less than it."""

    edges: np.ndarray  # in order for each column, and filled up with infinity to 2^steps places
    starts: np.ndarray
    steps: np.ndarray  # of a column's binary search
    ranks: np.ndarray  # by node: the highest bin that goes left

    @classmethod
    def of(cls, nodes: Nodes, subtrees: Subtrees) -> "BinEdges":
        tested = np.unique(subtrees.tests[np.arange(subtrees.tests.shape[1]) < subtrees.length[:, None], NODE])
        tested = tested[np.lexsort((nodes.threshold[tested], nodes.column[tested]))]
        column, ranks = nodes.column[tested], np.zeros(len(nodes.column), np.uint16)
        steps = np.frexp(np.bincount(column))[1].astype(int)
        starts, edges = np.cumsum(2**steps) - 2**steps, np.full(np.sum(2**steps), np.inf)
        ranks[tested] = np.arange(len(tested)) - np.searchsorted(column, column)
        edges[starts[column] + ranks[tested]] = nodes.threshold[tested]
        return cls(edges, starts, steps, ranks)


class Block(NamedTuple):
    """A block of rows, with buffers for their outcomes. `held` lists the tests whose results are in `rights`."""

    cells: np.ndarray
    bins: np.ndarray
    held: np.ndarray
    rights: np.ndarray  # 0 or 1
    right_words: np.ndarray  # the same memory
    outcomes: np.ndarray
    outcome_words: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, subtrees: Subtrees) -> "Block":
        most, rows = subtrees.tests.shape[1], -(-cells.shape[1] // 8) * 8
        rights = np.zeros((most, rows), np.uint8)
        outcomes = np.empty((BUNDLE_SIZE, rows), np.uint8)
        buffers = np.full(most, -1), rights, rights.view(np.uint64), outcomes, outcomes.view(np.uint64)
        return cls(np.ascontiguousarray(cells), np.empty(cells.shape, np.uint16), *buffers)


@kernel
def find_bins(bin_edges: BinEdges, block: Block) -> None:
    for column in range(len(bin_edges.steps)):
        cells, bins = block.cells[column], block.bins[column]
        for row in range(len(bins)):
            bins[row] = 0
        for step in range(bin_edges.steps[column] - 1, -1, -1):
            ahead = bin_edges.edges[bin_edges.starts[column] + (1 << step) - 1 :]
            for row in range(len(bins)):
                bins[row] += np.int64(ahead[bins[row]] < cells[row]) << step  # a product would become a branch
        for row in range(len(bins)):
            bins[row] = bins[row] if cells[row] == cells[row] else _MISSING


@inlined
def find_outcomes(nodes: Nodes, subtrees: Subtrees, bin_edges: BinEdges, subtree: int, block: Block) -> None:
    """Fill the subtree's row of `block.outcomes`, once the block has its bins."""
    outcomes = block.outcome_words[subtree % BUNDLE_SIZE]
    for word in range(len(outcomes)):
        outcomes[word] = 0
    for test in range(subtrees.length[subtree]):
        node = subtrees.tests[subtree, test, NODE]
        if block.held[test] != node:
            block.held[test] = node
            start, stop, missing_left = nodes.categories[node, 0], nodes.categories[node, 1], nodes.missing_left[node]
            cells, bins, rights = block.cells[nodes.column[node]], block.bins[nodes.column[node]], block.rights[test]
            if start == stop:
                rank, also_left = bin_edges.ranks[node], np.uint16(_MISSING * missing_left)
                for row in range(len(bins)):
                    rights[row] = (bins[row] > rank) & (bins[row] != also_left)
            else:
                for row in range(len(cells)):
                    rights[row] = category_goes_right(cells[row], nodes.goes_left, start, stop, missing_left)
        flip, bit = (
            np.uint64(_EACH_BYTE * subtrees.tests[subtree, test, SIDE]),
            np.uint64(subtrees.tests[subtree, test, BIT]),
        )
        words = block.right_words[test]
        for word in range(len(outcomes)):
            outcomes[word] |= (words[word] ^ flip) << bit
