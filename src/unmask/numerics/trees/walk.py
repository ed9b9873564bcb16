"""Trees of any depth: carry the inputs and the background down together, and add each leaf's values on reaching it.

A row is dropped as soon as it fails a slot that every row on the other side fails too. So one input visits only the
nodes that its mixtures reach. At a leaf, rows with the same pattern are computed once, so that time grows with the
number of inputs plus the size of the background, and not with their product.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.leaf import ONE, ZERO, against_background, against_covers, beta_table, quadrature_table
from unmask.numerics.trees.nodes import Nodes, category_goes_right, cover_share, inlined, kernel, number_goes_right
from unmask.numerics.trees.threads import CHUNKS, Map, Tick, slices

_MEMO_BITS = 14
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_WALK_BYTES = 2**27


class _Rows(NamedTuple):
    """The rows that are left at each level of the descent. Side 0 is the inputs, and side 1 the background."""

    cells: np.ndarray
    firsts: np.ndarray  # where each side starts, in all of these arrays, and where the last ends
    # For each level: where each side ends, which rows are left, their patterns, and the slots that a whole side fails.
    ends: np.ndarray
    rows: np.ndarray
    patterns: np.ndarray
    common: np.ndarray
    # At a leaf: the distinct patterns, how often each occurs, and each row's place among them.
    distinct: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    memo: np.ndarray


class _Stack(NamedTuple):
    """The state of a depth-first walk."""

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


def add_values(
    nodes: Nodes,
    roots: np.ndarray,
    leaves: np.ndarray,
    depth: int,
    owners: np.ndarray,
    inputs: np.ndarray,
    background: np.ndarray | None,
    out: np.ndarray,
    run: Map,
    tick: Tick,
) -> None:
    """Add values to a (rows, players, 1) `out`, or interactions to a (rows, players, players) one."""
    if not len(roots) or not depth:
        return
    slots, references = min(depth, out.shape[1]), 0 if background is None else background.shape[1]
    carried = (depth + 1) * (8 * -(-slots // 64) + 4) + 8 * len(inputs)
    step = int(np.clip(_WALK_BYTES // (carried + 8 * out[0].size + 8 * slots * min(slots, out.shape[2])), 1, 2**14))
    others = slices(references or 1, max(1, _WALK_BYTES // carried))
    groups = np.array_split(roots, min(len(roots), CHUNKS))

    def work(cells: np.ndarray, count: int, group: np.ndarray) -> np.ndarray:
        part, once = np.zeros((count, *out.shape[1:])), np.ones((1, cells.shape[1]), np.int32)
        walk(nodes, group, leaves, depth, owners, cells, once, count, references, part, np.zeros(len(group), int))
        return part

    for rows in slices(len(out), step):
        for block, chosen in enumerate(others):
            cells = np.hstack([inputs[:, rows], *([] if background is None else [background[:, chosen]])])
            parts = run(partial(work, np.ascontiguousarray(cells), len(out[rows])), groups)
            for done, part in enumerate(parts, 1):
                out[rows] += part
                tick((rows.start + len(part) * (block + done / len(groups)) / len(others)) / len(out))


def walk(
    nodes: Nodes,
    roots: np.ndarray,
    leaves: np.ndarray,
    depth: int,
    owners: np.ndarray,
    cells: np.ndarray,
    counts: np.ndarray,
    inputs: int,
    references: int,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Add each tree's values to `out`, from its row in `starts` on. Path-dependent if there are no `references`.

    `cells` holds the inputs, then some of the background. `counts` has how often each occurs: by tree, or for all.
    """
    size, players, pairs = cells.shape[1], out.shape[1], out.shape[2] > 1
    slots = min(depth, players)
    words, firsts = -(-slots // 64), np.array([0, inputs, size], np.uint64)
    left = np.empty((depth + 1, 2), np.uint64), np.empty((depth + 1, size), np.uint32)
    failed = np.empty((depth + 1, words, size), np.uint64), np.zeros((depth + 1, words, 2), np.uint64)
    failed[0][0] = 0
    at_leaf = np.zeros((words, size), np.uint64), np.empty(size), np.empty(size, np.uint32)
    rows = _Rows(cells, firsts, *left, *failed, *at_leaf, np.zeros(2**_MEMO_BITS, np.uint32))
    path, done, used = np.zeros((3, depth + 1), np.int64)
    by_slot = np.zeros(slots, np.uint32), np.ones(slots), np.empty(slots)
    buffers = np.empty((3, max(size, slots)), np.uint32), np.empty((inputs, slots ** (1 + pairs)))
    stack = _Stack(path, done, used, np.ones(depth), np.full(players, -1), *by_slot, *buffers, np.empty(inputs, bool))
    integrals = (beta_table(slots) / references, None) if references else (None, quadrature_table(slots))
    _walk(nodes, roots, leaves, owners, rows, counts, stack, *integrals, words if words > 1 else None, out, starts)


@inlined
def _descend(nodes: Nodes, node: int, right: bool, slot: int, left: _Rows, level: int, side: int, words: int) -> bool:
    """Copy a side's rows to the next level, without those that no mixture brings there. False if none is left."""
    cells, rows, patterns = left.cells, left.rows, left.patterns
    column, threshold, missing_left = np.uint64(nodes.column[node]), nodes.threshold[node], nodes.missing_left[node]
    start, stop, goes_left = nodes.categories[node, 0], nodes.categories[node, 1], nodes.goes_left
    word, shift, first = slot >> 6, np.uint64(slot & 63), left.firsts[side]
    here, below, kept = np.uint64(level), np.uint64(level + 1), first
    for i in range(first, left.ends[here, side]):
        row = rows[here, i]
        if start == stop:
            goes_right = number_goes_right(cells[column, row], threshold, missing_left)
        else:
            goes_right = category_goes_right(cells[column, row], goes_left, start, stop, missing_left)
        shared = ZERO
        for w in range(words):
            pattern = patterns[here, w, i] | np.uint64((goes_right != right) & (w == word)) << shift
            patterns[below, w, kept] = pattern
            shared |= pattern & left.common[level + side, w, 1 - side]
        rows[below, kept] = row
        kept += np.uint64(shared == ZERO)
    left.ends[below, side] = kept
    for w in range(words):
        failed, i = ~ZERO, first
        while failed and i < kept:
            failed &= patterns[below, w, i]
            i += ONE
        left.common[below, w, side] = failed
    return kept > first


@inlined
def _deduplicate(
    left: _Rows, counts: np.ndarray, tree: np.uint64, level: np.uint64, side: int, words: int
) -> np.uint64:
    """List the distinct patterns, and return their end. One that the memo has lost is listed again, at no harm."""
    patterns, distinct, weights, memo = left.patterns, left.distinct, left.weights, left.memo
    first = end = left.firsts[side]
    for i in range(first, left.ends[level, side]):
        key = ZERO
        for w in range(words):
            key = (key ^ patterns[level, w, i]) * _GOLDEN
            distinct[w, end] = patterns[level, w, i]
        key >>= np.uint64(64 - _MEMO_BITS)
        place = np.uint64(memo[key])
        place = place if place - first < end - first else end
        for w in range(words):
            place = place if distinct[w, place] == patterns[level, w, i] else end
        weights[end] = 0.0
        weights[place] += counts[tree, left.rows[level, i]]
        memo[key] = left.places[i] = place
        end += np.uint64(place == end)
    return end


@inlined
def _add_leaf(value: float, left: _Rows, stack: _Stack, level: int, pairs: bool, out: np.ndarray, start: int) -> None:
    """Add the leaf's table to `out`, for each input that reached it."""
    slots, players, table, scratch, hits = stack.used[level], stack.players, stack.table, stack.scratch, ZERO
    for i in range(left.ends[level, 0]):
        scratch[2, hits] = i
        hits += np.uint64(stack.reached[left.places[i]])
    for hit in range(hits):
        row, place = np.uint64(start + left.rows[level, scratch[2, hit]]), left.places[scratch[2, hit]]
        for slot in range(slots):
            if pairs:
                for second in range(slots):
                    out[row, players[slot], players[second]] += value * table[place, slot * slots + second]
            else:
                out[row, players[slot], 0] += value * table[place, slot]


@kernel
def _walk(  # noqa: C901
    nodes: Nodes,
    roots: np.ndarray,
    leaves: np.ndarray,
    owners: np.ndarray,
    left: _Rows,
    counts: np.ndarray,
    stack: _Stack,
    betas: np.ndarray | None,
    rules: np.ndarray | None,
    wide: int | None,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    """`wide` is the words in a pattern, or None for one. The arguments that are None pick a compiled version."""
    words, sides, pairs = 1 if wide is None else wide, 1 if betas is None else 2, out.shape[2] > 1
    path, done, used, before, slot_of, players, shares, derivatives, scratch, table, reached = stack
    for tree in range(len(roots)):
        counted = np.uint64(tree % len(counts))
        for side in range(sides):
            end = left.firsts[side]
            for row in range(end, left.firsts[side + 1]):
                left.rows[0, end] = row
                end += np.uint64(counts[counted, row] > 0)
            left.ends[0, side] = end
        level, path[0], done[0] = np.int64(0), roots[tree], 0  # for a literal 0, helpers would compile twice
        while level >= 0:
            node, slots, branch = path[level], used[level], done[level]
            if nodes.children[node, 0] < 0:
                inputs = end = ZERO
                for side in range(sides):
                    end = _deduplicate(left, counts, counted, np.uint64(level), side, words)
                    inputs = inputs if side else end
                distinct, first = left.distinct, left.firsts[1]
                for i in range(inputs):
                    if betas is not None:
                        reached[i] = against_background(
                            distinct, i, left.weights, first, end, words, slots, betas, pairs, scratch, table
                        )
                    if rules is not None:
                        reached[i] = against_covers(distinct, i, shares, slots, rules, pairs, derivatives, table)
                _add_leaf(leaves[node], left, stack, level, pairs, out, starts[tree])
                level -= 1
                continue
            player = owners[nodes.column[node]]
            if branch == 0:
                used[level + 1] = slots
                if slot_of[player] < 0:
                    slot_of[player], players[slots], used[level + 1] = slots, player, slots + 1
                before[level] = shares[slot_of[player]]
            slot = slot_of[player]
            if branch == 2:
                shares[slot] = before[level]
                if slot == slots:
                    slot_of[player] = -1
                level -= 1
                continue
            done[level] += 1
            child = nodes.children[node, branch]
            goes_on = (nodes.children[child, 0] >= 0) | (leaves[child] != 0)
            for side in range(sides):
                if goes_on:
                    goes_on = _descend(nodes, node, branch == 1, slot, left, level, side, words)
            if goes_on:
                if rules is not None:
                    shares[slot] = before[level] * cover_share(nodes.cover, child, nodes.children[node, 1 - branch])
                level += 1
                path[level], done[level] = child, 0
