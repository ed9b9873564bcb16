"""Shallow trees and many rows: tabulate the summed values of a subtree's leaves for each byte, then look them up."""

from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.leaf import against_background, against_covers
from unmask.numerics.trees.nodes import Nodes, cover_share, inlined, kernel
from unmask.numerics.trees.outcomes import BUNDLE_SIZE, BinEdges, Block, find_bins, find_outcomes
from unmask.numerics.trees.subtrees import BIT, BITS, NODE, SLOT, Subtrees


class Tables(NamedTuple):
    """A table for each slot of each subtree. They lie in the order of use: by the subtree's bundle, then by player."""

    values: np.ndarray  # all tables, end to end
    entries: np.ndarray  # (tables, 3): the subtree, the start in `values`, and the player
    starts: np.ndarray  # (subtrees, BITS)
    sizes: np.ndarray  # by subtree

    @classmethod
    def allocate(cls, subtrees: Subtrees) -> "Tables":
        subtree, slot = np.nonzero(subtrees.players >= 0)
        order = np.lexsort((subtrees.players[subtree, slot], subtree // BUNDLE_SIZE))
        subtree, slot = subtree[order], slot[order]
        sizes, starts = 2 << subtrees.tests[:, :, BIT].max(axis=1), np.zeros(subtrees.players.shape, int)
        starts[subtree, slot] = np.cumsum(sizes[subtree]) - sizes[subtree]
        entries = np.column_stack([subtree, starts[subtree, slot], subtrees.players[subtree, slot]])
        return cls(np.zeros(sizes[subtree].sum()), entries, starts, sizes)


@kernel
def count_outcomes(nodes: Nodes, subtrees: Subtrees, bin_edges: BinEdges, block: Block, counts: np.ndarray) -> None:
    """Add to (subtrees, 256) `counts` how often each byte occurs."""
    find_bins(bin_edges, block)
    for subtree in range(len(subtrees.node)):
        find_outcomes(nodes, subtrees, bin_edges, subtree, block)
        for row in range(block.cells.shape[1]):
            counts[subtree, block.outcomes[subtree % BUNDLE_SIZE, row]] += 1


@inlined
def _entry(tables: Tables, at: int, block: Block) -> tuple[np.ndarray, np.ndarray]:
    return tables.values[tables.entries[at, 1] :], block.outcome_words[tables.entries[at, 0] % BUNDLE_SIZE]


@inlined
def _byte(word: np.uint64, place: int) -> np.uint8:
    return np.uint8(word >> np.uint64(8 * place))


@kernel
def look_up(
    nodes: Nodes, subtrees: Subtrees, bin_edges: BinEdges, tables: Tables, block: Block, out: np.ndarray
) -> None:
    """Add each row's values to `out`, which is (players, rows in whole words).

    Reading memory is what takes the time, so bytes are read by the word, and a pass adds four tables where it can.
    """
    find_bins(bin_edges, block)
    entries, at = tables.entries, 0
    for start in range(0, len(subtrees.node), BUNDLE_SIZE):
        stop = min(start + BUNDLE_SIZE, len(subtrees.node))
        for subtree in range(start, stop):
            find_outcomes(nodes, subtrees, bin_edges, subtree, block)
        while at < len(entries) and entries[at, 0] < stop:
            values = out[entries[at, 2]]
            a, words_a = _entry(tables, at, block)
            if at + 3 < len(entries) and entries[at + 3, 0] < stop and entries[at + 3, 2] == entries[at, 2]:
                b, words_b = _entry(tables, at + 1, block)
                c, words_c = _entry(tables, at + 2, block)
                d, words_d = _entry(tables, at + 3, block)
                for word in range(len(words_a)):
                    p, q, r, s = words_a[word], words_b[word], words_c[word], words_d[word]
                    for i in range(8):
                        values[np.uint64(8 * word + i)] += (
                            a[_byte(p, i)] + b[_byte(q, i)] + c[_byte(r, i)] + d[_byte(s, i)]
                        )
                at += 4
            else:
                for word in range(len(words_a)):
                    p = words_a[word]
                    for i in range(8):
                        values[np.uint64(8 * word + i)] += a[_byte(p, i)]
                at += 1


class Workspace(NamedTuple):
    """Buffers for computing one leaf's table."""

    all_patterns: np.ndarray
    others: np.ndarray  # the patterns that the background has
    weights: np.ndarray
    scratch: np.ndarray
    patterns: np.ndarray  # the leaf's pattern for each of the subtree's bytes
    table: np.ndarray
    shares: np.ndarray
    derivatives: np.ndarray
    subtree_slots: np.ndarray  # the leaf's slots, as slots of the subtree

    @classmethod
    def allocate(cls) -> "Workspace":
        all_patterns, others = np.tile(np.arange(2**BITS, dtype=np.uint64), (2, 1, 1))
        scratch, patterns = np.empty((3, 2**BITS), np.int64), np.empty(2**BITS, np.uint8)
        table, shares, derivatives = np.empty((2**BITS, BITS)), np.empty(BITS), np.empty(BITS)
        return cls(
            all_patterns,
            others,
            np.empty(2**BITS),
            scratch,
            patterns,
            table,
            shares,
            derivatives,
            np.empty(BITS, np.int32),
        )


@inlined
def _trace_to_root(nodes: Nodes, subtrees: Subtrees, subtree: int, leaf: int, size: int, work: Workspace) -> int:
    """Climb from a leaf to the root. Fill its slots, their shares and its patterns, and count the slots."""
    slots, below = 0, leaf
    for byte in range(size):
        work.patterns[byte] = 0
    for test in range(subtrees.length[subtree] - 1, -1, -1):
        node = subtrees.tests[subtree, test, NODE]
        side = int(nodes.children[node, 1] == below)
        if nodes.children[node, side] != below:
            continue
        slot = 0
        while slot < slots and work.subtree_slots[slot] != subtrees.tests[subtree, test, SLOT]:
            slot += 1
        if slot == slots:
            work.subtree_slots[slot], work.shares[slot], slots = subtrees.tests[subtree, test, SLOT], 1.0, slots + 1
        work.shares[slot] *= cover_share(nodes.cover, below, nodes.children[node, 1 - side])
        bit, flip, below = subtrees.tests[subtree, test, BIT], side * (test >= subtrees.above[subtree]), node
        for byte in range(size):
            work.patterns[byte] |= ((byte >> bit & 1) ^ flip) << slot
    return slots


@inlined
def _count_patterns(counts: np.ndarray, subtree: int, size: int, slots: int, work: Workspace) -> int:
    """List the leaf's patterns that occur in the background, with their weights, and return how many there are."""
    weights, count = work.weights, 0
    for pattern in range(1 << slots):
        weights[pattern] = 0
    for byte in range(size):
        weights[work.patterns[byte]] += counts[subtree, byte]
    for pattern in range(1 << slots):
        work.others[0, count], weights[count] = pattern, weights[pattern]
        count += weights[pattern] > 0
    return count


@kernel
def tabulate(
    nodes: Nodes,
    subtrees: Subtrees,
    chosen: np.ndarray,
    leaves: np.ndarray,
    counts: np.ndarray | None,
    integrals: np.ndarray,
    work: Workspace,
    tables: Tables,
) -> None:
    """Fill the tables of the chosen subtrees, against the background's `counts` or, without them, the covers."""
    all_patterns, others, weights, scratch, patterns, table, shares, derivatives, subtree_slots = work
    for subtree in chosen:
        above, length, size = subtrees.above[subtree], subtrees.length[subtree], tables.sizes[subtree]
        for place in range(2 * above - 1, 2 * length):  # the subtree's own node, then the children of its tests
            leaf = (
                subtrees.node[subtree]
                if place < 2 * above
                else nodes.children[subtrees.tests[subtree, place >> 1, NODE], place & 1]
            )
            if nodes.children[leaf, 0] >= 0:
                continue
            slots, count = _trace_to_root(nodes, subtrees, subtree, leaf, size, work), 0
            if counts is not None:
                count = _count_patterns(counts, subtree, size, slots, work)
            for pattern in range(1 << slots):
                if counts is None:
                    reached = against_covers(all_patterns, pattern, shares, slots, integrals, None, derivatives, table)
                else:
                    reached = against_background(
                        all_patterns, pattern, others, weights, count, 1, slots, integrals, None, scratch, table
                    )
                for slot in range(slots):
                    table[pattern, slot] = leaves[leaf] * table[pattern, slot] if reached else 0.0
            for slot in range(slots):
                values = tables.values[tables.starts[subtree, subtree_slots[slot]] :]
                for byte in range(size):
                    values[byte] += table[patterns[byte], slot]
