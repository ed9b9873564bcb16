"""Decision trees as flat arrays, and the one test that sends a row down a branch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from unmask.numerics.jit import jit


def kernel(function: Any, vectorize: bool = False) -> Any:
    """Compile once, keep the result on disk, and let threads run it side by side.

    Kernels allocate nothing and use plain loops: array expressions would take ten times as long to compile.
    """
    return jit(vectorize, nogil=True, error_model="numpy", _nrt=False)(function)


def inlined(function: Any) -> Any:
    """Compile a helper that is inlined into the kernels that call it."""
    return njit(forceinline=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)(
        function
    )


class Nodes(NamedTuple):
    """Every node of an ensemble. Kernels read rows as a (columns, rows) array of float64."""

    children: np.ndarray  # (nodes, 2) int32, left then right; -1 at a leaf
    column: np.ndarray  # int32
    threshold: np.ndarray  # a number goes left if it is no greater
    missing_left: np.ndarray  # bool
    #: (nodes, 2) int64: a categorical split's range in `goes_left`. It is empty for a split on a number.
    categories: np.ndarray
    goes_left: np.ndarray  # bool, by category code; a code outside the range goes right
    cover: np.ndarray  # the weight of the training rows that reached the node


@inlined
def number_goes_right(cell: float, threshold: float, missing_left: bool) -> bool:
    return (cell > threshold) | ((cell != cell) & (not missing_left))


@inlined
def category_goes_right(cell: float, goes_left: np.ndarray, start: int, stop: int, missing_left: bool) -> bool:
    if cell != cell:
        return not missing_left
    return not (0 <= cell < stop - start and goes_left[start + np.int64(cell)])


@kernel
def sum_leaves(nodes: Nodes, roots: np.ndarray, leaves: np.ndarray, cells: np.ndarray, totals: np.ndarray) -> None:
    """Add the ensemble's own prediction for each row to `totals`."""
    children, column, threshold, missing_left, categories, goes_left, _ = nodes
    for tree in range(len(roots)):
        for row in range(len(totals)):
            node = np.uint32(roots[tree])  # unsigned, so that no index is tested for being negative
            while children[node, 0] >= 0:
                cell, start, stop = cells[np.uint32(column[node]), row], categories[node, 0], categories[node, 1]
                if start == stop and cell <= threshold[node]:  # as a jump, the processor can run ahead on a guess
                    node = np.uint32(children[node, 0])
                    continue
                if start == stop:
                    right = number_goes_right(cell, threshold[node], missing_left[node])
                else:
                    right = category_goes_right(cell, goes_left, start, stop, missing_left[node])
                node = np.uint32(children[node, np.uint8(right)])
            totals[row] += leaves[node]


@inlined
def cover_share(cover: np.ndarray, child: int, sibling: int) -> float:
    """Of a node's training rows, the share that went to one child."""
    total = cover[child] + cover[sibling]
    return cover[child] / total if total > 0 else 0.5


def levels(nodes: Nodes, roots: np.ndarray) -> list[np.ndarray]:
    """The nodes at each depth."""
    by_depth = [roots]
    while len(below := nodes.children[by_depth[-1]].ravel()) and (below >= 0).any():
        by_depth.append(below[below >= 0])
    return by_depth


def joined(parts: Sequence[Nodes], places: Sequence[np.ndarray]) -> tuple[Nodes, np.ndarray]:
    """Several ensembles' nodes as one, and where each one's start. `places` gives each one's columns new numbers."""
    starts = np.cumsum([0, *(len(nodes.column) for nodes in parts[:-1])]).astype(np.int32)
    flags = np.cumsum([0, *(len(nodes.goes_left) for nodes in parts[:-1])])
    if len(parts) == 1 and np.array_equal(places[0], np.arange(len(places[0]))):
        return parts[0], starts
    moved = [
        nodes._replace(
            children=np.where(nodes.children >= 0, nodes.children + start, np.int32(-1)),
            column=np.r_[place, 0].astype(np.int32)[nodes.column],  # a lone leaf names a column that is not read
            categories=nodes.categories + flag,
        )
        for nodes, place, start, flag in zip(parts, places, starts, flags, strict=True)
    ]
    return Nodes(*map(np.concatenate, zip(*moved, strict=True))), starts


def mean_leaf(nodes: Nodes, roots: np.ndarray, leaves: np.ndarray) -> float:
    """The ensemble's mean prediction over the rows that it was trained on."""
    reach, total = np.ones(len(roots)), 0.0
    for level in levels(nodes, roots):
        inner = nodes.children[level, 0] >= 0
        total += reach[~inner] @ leaves[level[~inner]]
        covers = nodes.cover[nodes.children[level[inner]]]
        covers[covers.sum(axis=1) <= 0] = 1
        reach = (reach[inner, None] * covers / covers.sum(axis=1, keepdims=True)).ravel()
    return float(total)
