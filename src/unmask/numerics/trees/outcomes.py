"""Each row's byte in each twig, worked out for a block of rows at once.

A number is first replaced with its bin among the thresholds of its column, so that one instruction compares many. Bytes
are then handled eight at a time, in words: the compiler cannot be relied on to keep arithmetic on single bytes narrow.
"""

from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.nodes import Nodes, category_goes_right, inlined, kernel
from unmask.numerics.trees.twigs import BIT, NODE, SIDE, Twigs

BUNDLE = 128  # twigs whose bytes are held at once
_MISSING = 2**16 - 1  # the bin of NaN; the twigs that are handled together have far fewer tests than this
_EACH_BYTE = 0x0101010101010101


class Cuts(NamedTuple):
    """The thresholds of some twigs. A number's bin is how many of its column's are less than it."""

    edges: np.ndarray  # in order for each column, and filled up with infinity to 2^steps places
    starts: np.ndarray
    steps: np.ndarray  # of a column's binary search
    ranks: np.ndarray  # by node: the highest bin that goes left

    @classmethod
    def of(cls, nodes: Nodes, twigs: Twigs) -> "Cuts":
        tested = np.unique(twigs.tests[np.arange(twigs.tests.shape[1]) < twigs.length[:, None], NODE])
        tested = tested[np.lexsort((nodes.threshold[tested], nodes.column[tested]))]
        column, ranks = nodes.column[tested], np.zeros(len(nodes.column), np.uint16)
        steps = np.frexp(np.bincount(column))[1].astype(int)
        starts, edges = np.cumsum(2**steps) - 2**steps, np.full(np.sum(2**steps), np.inf)
        ranks[tested] = np.arange(len(tested)) - np.searchsorted(column, column)
        edges[starts[column] + ranks[tested]] = nodes.threshold[tested]
        return cls(edges, starts, steps, ranks)


class Block(NamedTuple):
    """Some rows, with room for the outcomes of the tests in `held`, which neighbouring twigs share, and the bytes."""

    cells: np.ndarray
    bins: np.ndarray
    held: np.ndarray
    rights: np.ndarray  # 0 or 1
    right_words: np.ndarray  # the same memory
    found: np.ndarray
    found_words: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, twigs: Twigs) -> "Block":
        most, rows = twigs.tests.shape[1], -(-cells.shape[1] // 8) * 8
        rights, found = np.zeros((most, rows), np.uint8), np.empty((BUNDLE, rows), np.uint8)
        room = np.full(most, -1), rights, rights.view(np.uint64), found, found.view(np.uint64)
        return cls(np.ascontiguousarray(cells), np.empty(cells.shape, np.uint16), *room)


@kernel
def find_bins(cuts: Cuts, block: Block) -> None:
    for column in range(len(cuts.steps)):
        cells, bins = block.cells[column], block.bins[column]
        for row in range(len(bins)):
            bins[row] = 0
        for step in range(cuts.steps[column] - 1, -1, -1):
            ahead = cuts.edges[cuts.starts[column] + (1 << step) - 1 :]
            for row in range(len(bins)):
                bins[row] += np.int64(ahead[bins[row]] < cells[row]) << step  # a product would become a branch
        for row in range(len(bins)):
            bins[row] = bins[row] if cells[row] == cells[row] else _MISSING


@inlined
def find_bytes(nodes: Nodes, twigs: Twigs, cuts: Cuts, twig: int, block: Block) -> None:
    """Fill the twig's place in `found`, once the block has its bins."""
    found = block.found_words[twig % BUNDLE]
    for word in range(len(found)):
        found[word] = 0
    for test in range(twigs.length[twig]):
        node = twigs.tests[twig, test, NODE]
        if block.held[test] != node:
            block.held[test] = node
            start, stop, missing_left = nodes.categories[node, 0], nodes.categories[node, 1], nodes.missing_left[node]
            cells, bins, rights = block.cells[nodes.column[node]], block.bins[nodes.column[node]], block.rights[test]
            if start == stop:
                rank, also_left = cuts.ranks[node], np.uint16(_MISSING * missing_left)
                for row in range(len(bins)):
                    rights[row] = (bins[row] > rank) & (bins[row] != also_left)
            else:
                for row in range(len(cells)):
                    rights[row] = category_goes_right(cells[row], nodes.goes_left, start, stop, missing_left)
        flip, bit = np.uint64(_EACH_BYTE * twigs.tests[twig, test, SIDE]), np.uint64(twigs.tests[twig, test, BIT])
        words = block.right_words[test]
        for word in range(len(found)):
            found[word] |= (words[word] ^ flip) << bit
