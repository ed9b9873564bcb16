"""A tree ensemble's sum for many rows, as some of their columns run through a grid of values.

A tree is walked once for 64 rows and 63 grid points together, each held as one bit. A split on a varied column
divides the points, and any other divides the rows. A leaf then adds to a row only where a run of points starts or ends.
"""

from functools import partial

import numpy as np
import pandas as pd
from numba.cpython.unsafe.numbers import trailing_zeros

from unmask.numerics.trees.nodes import Nodes, category_goes_right, inlined, kernel, number_goes_right
from unmask.numerics.trees.threads import slices

_ROWS, _POINTS = 64, 63
_ZERO, _ONE = np.uint64(0), np.uint64(1)


def distinct_splits(nodes: Nodes) -> np.ndarray:
    """A number for each node, which the nodes that put the same test to a number share."""
    tests = (2.0 * nodes.column + nodes.missing_left).astype(complex)
    tests.imag = nodes.threshold
    return pd.factorize(tests, use_na_sentinel=False)[0].astype(np.uint32)


def sweep(
    nodes: Nodes,
    roots: np.ndarray,
    leaves: np.ndarray,
    depth: int,
    splits: np.ndarray,
    cells: np.ndarray,
    varied: np.ndarray,
    grid: np.ndarray,
) -> np.ndarray:
    """(points, rows) sums. The columns that `varied` marks come from `grid`, which is (columns, points)."""
    totals, cells = np.empty((grid.shape[1], cells.shape[1])), np.ascontiguousarray(cells)
    stack, steps = np.empty((depth + 1, 3), np.uint64), np.zeros((_POINTS, _ROWS))
    for points in slices(len(totals), _POINTS):
        memo, by_node = np.zeros((splits.max() + 1, 2), np.uint64), np.zeros((len(leaves), 2), np.uint64)
        values = np.ascontiguousarray(grid[:, points])
        _sweep(nodes, roots, leaves, splits, cells, varied, values, memo, by_node, stack, steps, totals[points])
    return totals


@inlined
def _going_right(nodes: Nodes, node: int, line: np.ndarray, among: np.uint64) -> np.uint64:
    """Of the cells in `line` whose bits are in `among`, those that go right."""
    start, stop, missing_left = nodes.categories[node, 0], nodes.categories[node, 1], nodes.missing_left[node]
    right = _ZERO
    while among:
        bit = trailing_zeros(among)
        if start == stop:
            right |= np.uint64(number_goes_right(line[bit], nodes.threshold[node], missing_left)) << bit
        else:
            right |= np.uint64(category_goes_right(line[bit], nodes.goes_left, start, stop, missing_left)) << bit
        among &= among - _ONE
    return right


@inlined
def _rows_going_right(
    nodes: Nodes, node: int, line: np.ndarray, rows: np.uint64, memo: np.ndarray, stamp: np.uint64
) -> np.uint64:
    """As `_going_right`. Unless few rows ask, a number's test is put to all, once for the nodes that share it."""
    others = rows & rows - _ONE
    if nodes.categories[node, 0] != nodes.categories[node, 1] or not others & others - _ONE:
        return _going_right(nodes, node, line, rows)
    if memo[0] != stamp:
        right, threshold, missing_left = _ZERO, nodes.threshold[node], nodes.missing_left[node]
        for bit in range(np.uint64(len(line))):
            right |= np.uint64(number_goes_right(line[bit], threshold, missing_left)) << np.uint64(bit)
        memo[0], memo[1] = stamp, right
    return rows & memo[1]


@inlined
def _add_leaf(steps: np.ndarray, rows: np.uint64, edges: np.uint64, value: float) -> None:
    """`edges` marks the points at which runs start and end, in turn."""
    while edges:
        line, rest = steps[trailing_zeros(edges)], rows
        while rest:
            line[trailing_zeros(rest)] += value
            rest &= rest - _ONE
        edges, value = edges & edges - _ONE, -value


@partial(kernel, vectorize=True)
def _sweep(
    nodes: Nodes,
    roots: np.ndarray,
    leaves: np.ndarray,
    splits: np.ndarray,
    cells: np.ndarray,
    varied: np.ndarray,
    grid: np.ndarray,
    memo: np.ndarray,
    by_node: np.ndarray,
    stack: np.ndarray,
    steps: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`memo` holds each distinct split's answer for the current rows, and `by_node` each node's for the points."""
    children, column = nodes.children, nodes.column
    all_points = (_ONE << np.uint64(len(totals))) - _ONE
    for first in range(0, cells.shape[1], _ROWS):
        count, stamp = min(_ROWS, cells.shape[1] - first), np.uint64(first + 1)
        for root in roots:
            node, rows, points, height = np.uint64(root), ~_ZERO >> np.uint64(_ROWS - count), all_points, 0
            while True:
                if children[node, 0] < 0:
                    _add_leaf(steps, rows, (points ^ points << _ONE) & all_points, leaves[node])
                    if not height:
                        break
                    height -= 1
                    node, rows, points = stack[height, 0], stack[height, 1], stack[height, 2]
                    continue
                place, right_rows, right_points = np.uint32(column[node]), rows, points
                if varied[place]:
                    if not by_node[node, 0]:
                        by_node[node, 0], by_node[node, 1] = _ONE, _going_right(nodes, node, grid[place], all_points)
                    right_points &= by_node[node, 1]
                    left_rows, left_points = rows, points ^ right_points
                else:
                    line = cells[place, first : first + count]
                    right_rows = _rows_going_right(nodes, node, line, rows, memo[splits[node]], stamp)
                    left_rows, left_points = rows ^ right_rows, points
                goes_left = (left_rows != _ZERO) & (left_points != _ZERO)
                stack[height, 0], stack[height, 1], stack[height, 2] = children[node, 1], right_rows, right_points
                height += goes_left & (right_rows != _ZERO) & (right_points != _ZERO)
                node = np.uint64(children[node, np.uint8(not goes_left)])
                rows, points = left_rows if goes_left else right_rows, left_points if goes_left else right_points
        for point in range(len(totals)):
            for row in range(count):
                totals[point, first + row] = steps[point, row] + (totals[point - 1, first + row] if point else 0.0)
                steps[point, row] = 0.0
