"""Trees of any depth: carry the inputs and the background down together, and add each leaf's values on reaching it.

A row is dropped as soon as it fails a slot that every row on the other side fails too. So one input visits only the
nodes that its mixtures reach. At a leaf, rows with the same pattern are computed once, so that time grows with the
number of inputs plus the size of the background, and not with their product.
"""

from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.leaf import ZERO, against_background, against_covers
from unmask.numerics.trees.nodes import Nodes, category_goes_right, cover_share, inlined, kernel, number_goes_right

_MEMO_BITS = 14
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class RowSet(NamedTuple):
    """The inputs, or the background rows, that are left at each level of the descent."""

    cells: np.ndarray
    # For each level: how many rows are left, which, their patterns, and the slots that all of them fail.
    counts: np.ndarray
    rows: np.ndarray
    patterns: np.ndarray
    common: np.ndarray
    # At a leaf: the distinct patterns, how often each occurs, and each row's place among them.
    distinct: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    memo: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, depth: int, words: int) -> "RowSet":
        size = cells.shape[1]
        rows, patterns = np.empty((depth + 1, size), np.uint32), np.empty((depth + 1, words, size), np.uint64)
        rows[0], patterns[0] = np.arange(size), 0
        by_level = np.full(depth + 1, size), rows, patterns, np.zeros((depth + 1, words), np.uint64)
        at_leaf = np.zeros((words, size), np.uint64), np.empty(size), np.empty(size, np.uint32)
        return cls(np.ascontiguousarray(cells), *by_level, *at_leaf, np.zeros(2**_MEMO_BITS, np.uint32))


class WalkState(NamedTuple):
    """The stack of a depth-first walk."""

    # For each level: its node, how many of its children are done, the slots in use above it, and its slot's old share.
    path: np.ndarray
    done: np.ndarray
    used: np.ndarray
    before: np.ndarray
    # Each player's slot or -1; each slot's player and share of the training rows.
    slot_of: np.ndarray
    players: np.ndarray
    shares: np.ndarray
    # Buffers for a leaf.
    derivatives: np.ndarray
    scratch: np.ndarray
    table: np.ndarray
    reached: np.ndarray

    @classmethod
    def allocate(cls, depth: int, players: int, inputs: int, others: int, pairs: bool) -> "WalkState":
        slots = min(depth, players)
        path, done, used = np.zeros((3, depth + 1), np.int64)
        by_slot = np.zeros(slots, np.uint32), np.ones(slots), np.empty(slots)
        at_leaf = np.empty((3, max(inputs, others, slots)), np.int64), np.empty((inputs, slots ** (1 + pairs)))
        return cls(path, done, used, np.ones(depth), np.full(players, -1), *by_slot, *at_leaf, np.empty(inputs, bool))


@inlined
def _descend(
    nodes: Nodes,
    node: int,
    right: bool,
    slot: int,
    row_set: RowSet,
    level: int,
    words: int,
    barred: np.ndarray,
    at: int,
) -> None:
    """Copy the rows to the next level, without the rows that fail a slot in barred[at]."""
    cells, rows, patterns = row_set.cells, row_set.rows, row_set.patterns
    column, threshold, missing_left = nodes.column[node], nodes.threshold[node], nodes.missing_left[node]
    start, stop, goes_left = nodes.categories[node, 0], nodes.categories[node, 1], nodes.goes_left
    word, shift, kept = slot >> 6, np.uint64(slot & 63), 0
    for i in range(row_set.counts[level]):
        row = rows[level, i]
        if start == stop:
            goes_right = number_goes_right(cells[column, row], threshold, missing_left)
        else:
            goes_right = category_goes_right(cells[column, row], goes_left, start, stop, missing_left)
        shared = ZERO
        for w in range(words):
            pattern = patterns[level, w, i] | np.uint64((goes_right != right) & (w == word)) << shift
            patterns[level + 1, w, np.uint64(kept)] = pattern
            shared |= pattern & barred[at, w]
        rows[level + 1, np.uint64(kept)] = row
        kept += shared == ZERO
    row_set.counts[level + 1] = kept
    for w in range(words):
        failed = ~ZERO
        for i in range(kept):
            failed &= patterns[level + 1, w, i]
        row_set.common[level + 1, w] = failed


@inlined
def _deduplicate(row_set: RowSet, level: int, words: int) -> int:
    """List the distinct patterns, and count them. One that the memo has lost is listed again, which costs only time."""
    patterns, distinct, weights, memo, count = row_set.patterns, row_set.distinct, row_set.weights, row_set.memo, 0
    for i in range(row_set.counts[level]):
        key, end = ZERO, np.uint32(count)
        for w in range(words):
            key = (key ^ patterns[level, w, i]) * _GOLDEN
            distinct[w, end] = patterns[level, w, i]
        key >>= np.uint64(64 - _MEMO_BITS)
        place = memo[key] if memo[key] < end else end
        for w in range(words):
            place = place if distinct[w, place] == patterns[level, w, i] else end
        weights[end] = 0.0
        weights[place] += 1.0
        memo[key] = row_set.places[i] = place
        count += place == end
    return count


@inlined
def _add_leaf(
    value: float,
    inputs: RowSet,
    background: RowSet | None,
    state: WalkState,
    level: int,
    words: int,
    integrals: np.ndarray,
    pairs: bool | None,
    out: np.ndarray,
) -> None:
    """Add a leaf's Shapley values, or interactions, to `out` for each input that reached it."""
    slots, players, table, scratch = state.used[level], state.players, state.table, state.scratch
    distinct = _deduplicate(inputs, level, words)
    if background is not None:
        others, weights, count = background.distinct, background.weights, _deduplicate(background, level, words)
        for i in range(distinct):
            state.reached[i] = against_background(
                inputs.distinct, i, others, weights, count, words, slots, integrals, pairs, scratch, table
            )
    else:
        shares, derivatives = state.shares, state.derivatives
        for i in range(distinct):
            state.reached[i] = against_covers(inputs.distinct, i, shares, slots, integrals, pairs, derivatives, table)
    hits = 0
    for i in range(inputs.counts[level]):
        scratch[2, hits] = i
        hits += state.reached[inputs.places[i]]
    for hit in range(hits):
        row, place = inputs.rows[level, scratch[2, hit]], inputs.places[scratch[2, hit]]
        for slot in range(slots):
            if pairs is None:
                out[row, players[slot], 0] += value * table[place, slot]
            else:
                for second in range(slot, slots):
                    out[row, players[slot], players[second]] += value * table[place, slot * slots + second]


@kernel
def walk(
    nodes: Nodes,
    roots: np.ndarray,
    leaves: np.ndarray,
    owners: np.ndarray,
    inputs: RowSet,
    background: RowSet | None,
    state: WalkState,
    integrals: np.ndarray,
    wide: int | None,
    pairs: bool | None,
    out: np.ndarray,
) -> None:
    """Add to `out` the values, summed over the background: (rows, players, 1), or for pairs (rows, players, players).

    `integrals` is the table of Beta functions or, without a background, of Gauss rules. `wide` is the number of words
    in a pattern, or None for one; like the other arguments that may be None, it picks a compiled version.
    """
    words = 1 if wide is None else wide
    path, done, used, before, slot_of, players, shares = state[:7]
    for tree in range(len(roots)):
        level, path[0], done[0] = 0, roots[tree], 0
        while level >= 0:
            node, slots, side = path[level], used[level], done[level]
            if nodes.children[node, 0] < 0:
                _add_leaf(leaves[node], inputs, background, state, level, words, integrals, pairs, out)
                level -= 1
                continue
            player = owners[nodes.column[node]]
            if side == 0:
                used[level + 1] = slots
                if slot_of[player] < 0:
                    slot_of[player], players[slots], used[level + 1] = slots, player, slots + 1
                before[level] = shares[slot_of[player]]
            slot = slot_of[player]
            if side == 2:
                shares[slot] = before[level]
                if slot == slots:
                    slot_of[player] = -1
                level -= 1
                continue
            done[level] += 1
            child = nodes.children[node, side]
            if nodes.children[child, 0] < 0 and leaves[child] == 0:
                continue
            if background is not None:
                _descend(nodes, node, side == 1, slot, inputs, level, words, background.common, level)
                _descend(nodes, node, side == 1, slot, background, level, words, inputs.common, level + 1)
                if inputs.counts[level + 1] == 0 or background.counts[level + 1] == 0:
                    continue
            else:
                _descend(nodes, node, side == 1, slot, inputs, level, words, inputs.common, 0)
                shares[slot] = before[level] * cover_share(nodes.cover, child, nodes.children[node, 1 - side])
            level += 1
            path[level], done[level] = child, 0
