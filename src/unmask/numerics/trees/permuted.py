"""A tree ensemble's sum when one player's columns come from other rows. Only what reads those columns is redone.

Leaves are whole numbers here, so that two rows which end in the same leaves tie exactly, however they got there.
"""

from functools import partial

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from unmask.numerics.trees.nodes import Nodes, category_goes_right, inlined, kernel, levels, number_goes_right
from unmask.numerics.trees.threads import thread_map

_BITS = 64
_ZERO = np.uint64(0)


def permuted_sums(
    nodes: Nodes,
    roots: np.ndarray,
    leaves: np.ndarray,
    owners: np.ndarray,
    players: int,
    cells: np.ndarray,
    donors: np.ndarray,
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows' own sums, and (players, rows, repeats) changes in them. `leaves` is int64.

    `donors` is (rows, repeats), of uint32. Columns whose owner is `players` are never permuted.
    """
    trees, counts, firsts = _leaf_ranges(nodes, roots)
    small = counts[roots] <= _BITS
    listed = np.flatnonzero(trees >= 0)
    listed = listed[np.argsort(trees[listed], kind="stable")]
    starts = np.searchsorted(trees[listed], np.arange(len(roots) + 1))
    beneath = (~_ZERO >> (_BITS - counts.clip(1, _BITS)).astype(np.uint64)) << (firsts % _BITS).astype(np.uint64)
    cells, rows = np.ascontiguousarray(cells), cells.shape[1]

    def work(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums, changes = np.zeros(rows, np.int64), np.zeros((players, *donors.shape), np.int64)
        if small[chosen].any():
            masks = np.empty((min(players + 1, _BITS) + 2, rows), np.uint64)
            scratch = masks, np.empty(players + 1, np.int64), np.empty(_BITS, np.int64)
            layout = chosen[small[chosen]], listed, starts, beneath
            _by_masks(nodes, leaves, owners, cells, donors, sums, changes, *layout, *scratch)
        if not small[chosen].all():
            path, turned = np.empty(counts.max(), np.int64), np.zeros((players, donors.shape[1]), np.int64)
            walks, by_row = np.empty((turned.size + 1, 4), np.uint32), np.ascontiguousarray(cells.T)
            large = roots[chosen[~small[chosen]]]
            _by_walking(nodes, leaves, owners, by_row, donors, sums, changes, large, path, turned, walks)
        return sums, changes

    with thread_map(threads) as run:
        (sums, changes), *others = run(work, np.array_split(np.arange(len(roots)), threads))
    for more_sums, more_changes in others:
        sums += more_sums
        changes += more_changes
    return sums, changes


def _leaf_ranges(nodes: Nodes, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each node: its tree or -1, how many leaves lie beneath it, and the first one's place in its tree."""
    size = len(nodes.column)
    trees, counts, firsts = np.full(size, -1), np.ones(size, np.int64), np.zeros(size, np.int64)
    trees[roots] = np.arange(len(roots))
    splits = [level[nodes.children[level, 0] >= 0] for level in levels(nodes, roots)]
    for level in reversed(splits):
        counts[level] = counts[nodes.children[level]].sum(axis=1)
    for level in splits:
        left, right = nodes.children[level].T
        trees[left] = trees[right] = trees[level]
        firsts[left], firsts[right] = firsts[level], firsts[level] + counts[left]
    return trees, counts, firsts


@partial(kernel, vectorize=True)
def _by_masks(  # noqa: C901 (plain loops)
    nodes: Nodes,
    leaves: np.ndarray,
    owners: np.ndarray,
    cells: np.ndarray,
    donors: np.ndarray,
    sums: np.ndarray,
    changes: np.ndarray,
    trees: np.ndarray,
    listed: np.ndarray,
    starts: np.ndarray,
    beneath: np.ndarray,
    masks: np.ndarray,
    slots: np.ndarray,
    values: np.ndarray,
) -> None:
    """For trees of up to 64 leaves. Each player rules out some leaves for a row, one bit each, and one leaf is left."""
    children, column, threshold, missing_left, categories, goes_left, _ = nodes
    rows, once, twice = len(sums), masks[-1], masks[-2]
    for tree in trees:
        used = 0
        for player in range(len(slots)):
            slots[player] = -1
        for place in range(starts[tree], starts[tree + 1]):
            node = listed[place]
            if children[node, 0] < 0:
                values[trailing_zeros(beneath[node])] = leaves[node]
                continue
            player, line = owners[column[node]], cells[column[node]]
            kept = ~_ZERO if slots[player] >= 0 else _ZERO
            if slots[player] < 0:
                slots[player], used = used, used + 1
            mask, left, right = masks[slots[player]], beneath[children[node, 0]], beneath[children[node, 1]]
            start, stop, limit, missing = categories[node, 0], categories[node, 1], threshold[node], missing_left[node]
            if start == stop:
                for row in range(rows):
                    mask[row] = mask[row] & kept | (left if number_goes_right(line[row], limit, missing) else right)
            else:
                for row in range(rows):
                    goes_right = category_goes_right(line[row], goes_left, start, stop, missing)
                    mask[row] = mask[row] & kept | (right ^ (left ^ right) * np.uint64(goes_right))
        for row in range(rows):
            once[row] = twice[row] = _ZERO
        for slot in range(used):
            mask = masks[slot]
            for row in range(rows):
                twice[row] |= once[row] & mask[row]
                once[row] |= mask[row]
        for row in range(rows):
            sums[row] += values[trailing_zeros(~once[row])]
        for player in range(len(changes)):
            if slots[player] < 0:
                continue
            mask = masks[slots[player]]
            for row in range(rows):
                others, own = twice[row] | once[row] & ~mask[row], values[trailing_zeros(~once[row])]
                for repeat in range(donors.shape[1]):
                    changes[player, row, repeat] += values[trailing_zeros(~(others | mask[donors[row, repeat]]))] - own


@inlined
def _goes_right(nodes: Nodes, node: int, cell: float) -> bool:
    if len(nodes.goes_left) and nodes.categories[node, 0] != nodes.categories[node, 1]:
        start, stop = nodes.categories[node, 0], nodes.categories[node, 1]
        return category_goes_right(cell, nodes.goes_left, start, stop, nodes.missing_left[node])
    return number_goes_right(cell, nodes.threshold[node], nodes.missing_left[node])


@kernel
def _by_walking(
    nodes: Nodes,
    leaves: np.ndarray,
    owners: np.ndarray,
    cells: np.ndarray,
    donors: np.ndarray,
    sums: np.ndarray,
    changes: np.ndarray,
    roots: np.ndarray,
    path: np.ndarray,
    turned: np.ndarray,
    walks: np.ndarray,
) -> None:
    """For larger trees: walk on from the first node of a row's path at which its donor turns the other way.

    `cells` is (rows, columns).
    """
    children, column, visit = nodes.children, nodes.column, 0
    for root in roots:
        for row in range(len(sums)):
            node, depth, visit = np.uint32(root), 0, visit + 1
            while children[node, 0] >= 0:
                path[depth], depth = node, depth + 1
                node = np.uint32(
                    children[node, np.uint8(_goes_right(nodes, node, cells[row, np.uint32(column[node])]))]
                )
            path[depth], own = node, leaves[node]
            sums[row] += own
            count = 0
            for step in range(depth):
                fork = np.uint32(path[step])
                player = owners[column[fork]]
                for repeat in range(donors.shape[1] if player < len(changes) else 0):
                    donor = donors[row, repeat]
                    child = children[fork, np.uint8(_goes_right(nodes, fork, cells[donor, np.uint32(column[fork])]))]
                    turns = (child != path[step + 1]) & (turned[player, repeat] != visit)
                    turned[player, repeat] = visit if turns else turned[player, repeat]
                    walks[count, 0], walks[count, 1], walks[count, 2], walks[count, 3] = child, player, repeat, donor
                    count += turns
            while count:  # a step of each walk in turn, so that their loads overlap
                going = np.uint32(0)
                for walk in range(count):
                    at, owner, run, giver = walks[walk, 0], walks[walk, 1], walks[walk, 2], walks[walk, 3]
                    if children[at, 0] < 0:
                        changes[owner, row, run] += leaves[at] - own
                        continue
                    place = np.uint32(column[at])
                    cell = cells[giver if owners[place] == owner else np.uint32(row), place]
                    child = children[at, np.uint8(_goes_right(nodes, at, cell))]
                    walks[going, 0], walks[going, 1], walks[going, 2], walks[going, 3] = child, owner, run, giver
                    going += np.uint32(1)
                count = int(going)
