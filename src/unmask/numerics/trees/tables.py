"""Shallow trees and many rows: tabulate the summed values of a twig's leaves for each byte, then look them up."""

from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.leaf import against_background, against_covers
from unmask.numerics.trees.nodes import Nodes, inlined, kernel, share
from unmask.numerics.trees.outcomes import BUNDLE, Block, Cuts, find_bins, find_bytes
from unmask.numerics.trees.twigs import BIT, BITS, NODE, SLOT, Twigs


class Tables(NamedTuple):
    """A table for each slot of each twig. They lie in the order of use: by the twig's bundle, then by player."""

    values: np.ndarray  # all tables, end to end
    entries: np.ndarray  # (tables, 3): the twig, the start in `values`, and the player
    starts: np.ndarray  # (twigs, BITS)
    sizes: np.ndarray  # by twig

    @classmethod
    def room(cls, twigs: Twigs) -> "Tables":
        twig, slot = np.nonzero(twigs.players >= 0)
        order = np.lexsort((twigs.players[twig, slot], twig // BUNDLE))
        twig, slot = twig[order], slot[order]
        sizes, starts = 2 << twigs.tests[:, :, BIT].max(axis=1), np.zeros(twigs.players.shape, int)
        starts[twig, slot] = np.cumsum(sizes[twig]) - sizes[twig]
        entries = np.column_stack([twig, starts[twig, slot], twigs.players[twig, slot]])
        return cls(np.zeros(sizes[twig].sum()), entries, starts, sizes)


@kernel
def tally(nodes: Nodes, twigs: Twigs, cuts: Cuts, block: Block, counts: np.ndarray) -> None:
    """Add to (twigs, 256) `counts` how often each byte occurs."""
    find_bins(cuts, block)
    for twig in range(len(twigs.node)):
        find_bytes(nodes, twigs, cuts, twig, block)
        for row in range(block.cells.shape[1]):
            counts[twig, block.found[twig % BUNDLE, row]] += 1


@inlined
def _entry(tables: Tables, at: int, block: Block) -> tuple[np.ndarray, np.ndarray]:
    return tables.values[tables.entries[at, 1] :], block.found_words[tables.entries[at, 0] % BUNDLE]


@inlined
def _byte(word: np.uint64, place: int) -> np.uint8:
    return np.uint8(word >> np.uint64(8 * place))


@kernel
def look_up(nodes: Nodes, twigs: Twigs, cuts: Cuts, tables: Tables, block: Block, out: np.ndarray) -> None:
    """Add each row's values to `out`, which is (players, rows in whole words).

    Reading memory is what takes the time, so bytes are read by the word, and a pass adds four tables where it can.
    """
    find_bins(cuts, block)
    entries, at = tables.entries, 0
    for start in range(0, len(twigs.node), BUNDLE):
        stop = min(start + BUNDLE, len(twigs.node))
        for twig in range(start, stop):
            find_bytes(nodes, twigs, cuts, twig, block)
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


class Bench(NamedTuple):
    """Room for the making of one table."""

    every: np.ndarray  # all patterns
    others: np.ndarray  # those that the background has
    weights: np.ndarray
    scratch: np.ndarray
    patterns: np.ndarray  # the leaf's pattern for each of the twig's bytes
    table: np.ndarray
    shares: np.ndarray
    slopes: np.ndarray
    own: np.ndarray  # the leaf's slots, as slots of the twig

    @classmethod
    def room(cls) -> "Bench":
        every, others = np.tile(np.arange(2**BITS, dtype=np.uint64), (2, 1, 1))
        scratch, patterns = np.empty((3, 2**BITS), np.int64), np.empty(2**BITS, np.uint8)
        table, shares, slopes = np.empty((2**BITS, BITS)), np.empty(BITS), np.empty(BITS)
        return cls(every, others, np.empty(2**BITS), scratch, patterns, table, shares, slopes, np.empty(BITS, np.int32))


@inlined
def _trace(nodes: Nodes, twigs: Twigs, twig: int, leaf: int, size: int, room: Bench) -> int:
    """Climb from a leaf to the root. Fill its slots, their shares and its patterns, and count the slots."""
    slots, below = 0, leaf
    for byte in range(size):
        room.patterns[byte] = 0
    for test in range(twigs.length[twig] - 1, -1, -1):
        node = twigs.tests[twig, test, NODE]
        side = int(nodes.children[node, 1] == below)
        if nodes.children[node, side] != below:
            continue
        slot = 0
        while slot < slots and room.own[slot] != twigs.tests[twig, test, SLOT]:
            slot += 1
        if slot == slots:
            room.own[slot], room.shares[slot], slots = twigs.tests[twig, test, SLOT], 1.0, slots + 1
        room.shares[slot] *= share(nodes.cover, below, nodes.children[node, 1 - side])
        bit, flip, below = twigs.tests[twig, test, BIT], side * (test >= twigs.above[twig]), node
        for byte in range(size):
            room.patterns[byte] |= ((byte >> bit & 1) ^ flip) << slot
    return slots


@kernel
def tabulate(
    nodes: Nodes,
    twigs: Twigs,
    chosen: np.ndarray,
    leaves: np.ndarray,
    counts: np.ndarray | None,
    integrals: np.ndarray,
    room: Bench,
    tables: Tables,
) -> None:
    """Fill the tables of the chosen twigs, against the background's `counts` or, without them, the covers."""
    every, others, weights, scratch, patterns, table, shares, slopes, own = room
    for twig in chosen:
        above, length, size = twigs.above[twig], twigs.length[twig], tables.sizes[twig]
        for place in range(2 * above - 1, 2 * length):  # the twig's own node, then the children of its tests
            leaf = (
                twigs.node[twig]
                if place < 2 * above
                else nodes.children[twigs.tests[twig, place >> 1, NODE], place & 1]
            )
            if nodes.children[leaf, 0] >= 0:
                continue
            slots, count = _trace(nodes, twigs, twig, leaf, size, room), 0
            if counts is not None:
                for pattern in range(1 << slots):
                    weights[pattern] = 0
                for byte in range(size):
                    weights[patterns[byte]] += counts[twig, byte]
                for pattern in range(1 << slots):
                    others[0, count], weights[count] = pattern, weights[pattern]
                    count += weights[pattern] > 0
            for pattern in range(1 << slots):
                if counts is None:
                    reached = against_covers(every, pattern, shares, slots, integrals, None, slopes, table)
                else:
                    reached = against_background(
                        every, pattern, others, weights, count, 1, slots, integrals, None, scratch, table
                    )
                for slot in range(slots):
                    table[pattern, slot] = leaves[leaf] * table[pattern, slot] if reached else 0.0
            for slot in range(slots):
                values = tables.values[tables.starts[twig, own[slot]] :]
                for byte in range(size):
                    values[byte] += table[patterns[byte], slot]
