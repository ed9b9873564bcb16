"""Shallow trees and many rows: tabulate the summed values of a twig's leaves for each byte, then look them up.

Bytes are worked out for many rows at once, in vector registers.
"""

from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.leaf import against_background, against_covers
from unmask.numerics.trees.nodes import Nodes, category_goes_right, inlined, kernel, number_goes_right, share
from unmask.numerics.trees.twigs import BIT, BITS, NODE, SIDE, SLOT, Twigs

BUNDLE = 128  # twigs whose bytes are held at once


class Outcomes(NamedTuple):
    """Room for a block of rows: the outcomes of the tests in `held`, which neighbouring twigs share, and the bytes."""

    held: np.ndarray
    rights: np.ndarray
    found: np.ndarray

    @classmethod
    def room(cls, twigs: Twigs, rows: int) -> "Outcomes":
        most = twigs.tests.shape[1]
        return cls(np.full(most, -1), np.empty((most, rows), np.uint8), np.empty((BUNDLE, rows), np.uint8))


@inlined
def _find_bytes(nodes: Nodes, twigs: Twigs, twig: int, cells: np.ndarray, room: Outcomes) -> None:
    held, rights, found = room.held, room.rights, room.found[twig % BUNDLE]
    for row in range(len(found)):
        found[row] = 0
    for test in range(twigs.length[twig]):
        node = twigs.tests[twig, test, NODE]
        if held[test] != node:
            held[test] = node
            start, stop, missing_left = nodes.categories[node, 0], nodes.categories[node, 1], nodes.missing_left[node]
            column, threshold, goes_left = nodes.column[node], nodes.threshold[node], nodes.goes_left
            if start == stop:
                for row in range(len(found)):
                    rights[test, row] = 255 * number_goes_right(cells[column, row], threshold, missing_left)
            else:
                for row in range(len(found)):
                    right = category_goes_right(cells[column, row], goes_left, start, stop, missing_left)
                    rights[test, row] = 255 * right
        flip, mask = np.uint8(255 * twigs.tests[twig, test, SIDE]), np.uint8(1 << twigs.tests[twig, test, BIT])
        for row in range(len(found)):
            found[row] |= (rights[test, row] ^ flip) & mask


@kernel
def tally(nodes: Nodes, twigs: Twigs, cells: np.ndarray, room: Outcomes, counts: np.ndarray) -> None:
    """Add to (twigs, 256) `counts` how often each byte occurs."""
    for twig in range(len(twigs.node)):
        _find_bytes(nodes, twigs, twig, cells, room)
        for byte in room.found[twig % BUNDLE]:
            counts[twig, byte] += 1


def by_player(twigs: Twigs) -> np.ndarray:
    """(entries, 3): the twig, slot and player of each table, ordered by the twig's bundle, then by player."""
    twig, slot = np.nonzero(twigs.players >= 0)
    entries = np.column_stack([twig, slot, twigs.players[twig, slot]])
    return entries[np.lexsort((entries[:, 2], twig // BUNDLE))]


@kernel
def look_up(
    nodes: Nodes,
    twigs: Twigs,
    entries: np.ndarray,
    cells: np.ndarray,
    room: Outcomes,
    tables: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each row's values to (players, rows) `out`. Where it can, one pass adds four of a player's tables."""
    found, at = room.found, 0
    for start in range(0, len(twigs.node), BUNDLE):
        stop = min(start + BUNDLE, len(twigs.node))
        for twig in range(start, stop):
            _find_bytes(nodes, twigs, twig, cells, room)
        while at < len(entries) and entries[at, 0] < stop:
            values = out[entries[at, 2]]
            a, bytes_a = tables[entries[at, 0], entries[at, 1]], found[entries[at, 0] - start]
            if at + 3 < len(entries) and entries[at + 3, 0] < stop and entries[at + 3, 2] == entries[at, 2]:
                b, bytes_b = tables[entries[at + 1, 0], entries[at + 1, 1]], found[entries[at + 1, 0] - start]
                c, bytes_c = tables[entries[at + 2, 0], entries[at + 2, 1]], found[entries[at + 2, 0] - start]
                d, bytes_d = tables[entries[at + 3, 0], entries[at + 3, 1]], found[entries[at + 3, 0] - start]
                for row in range(len(values)):
                    values[row] += (a[bytes_a[row]] + b[bytes_b[row]]) + (c[bytes_c[row]] + d[bytes_d[row]])
                at += 4
            else:
                for row in range(len(values)):
                    values[row] += a[bytes_a[row]]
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
    leaves: np.ndarray,
    counts: np.ndarray | None,
    integrals: np.ndarray,
    room: Bench,
    tables: np.ndarray,
) -> None:
    """Add to (twigs, BITS, 256) `tables`, against the background's `counts` or, without them, the covers."""
    every, others, weights, scratch, patterns, table, shares, slopes, own = room
    for twig in range(len(twigs.node)):
        above, length, size = twigs.above[twig], twigs.length[twig], 1
        for test in range(length):
            size = max(size, 2 << twigs.tests[twig, test, BIT])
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
                for byte in range(size):
                    tables[twig, own[slot], byte] += table[patterns[byte], slot]
