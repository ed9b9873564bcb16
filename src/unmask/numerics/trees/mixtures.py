"""A tree ensemble's sum for mixtures of one row with background rows.

Against one background row, a leaf is reached when some players are kept and some others removed. Leaves of all trees
with the same condition are merged into one term, so a mixture costs a few hundred bit tests and no walk of the trees.
"""

from typing import NamedTuple

import numpy as np

from unmask.numerics.jit import jit
from unmask.numerics.trees.nodes import Nodes, category_goes_right, kernel, number_goes_right, sum_leaves

_MOST_PLAYERS = 64  # bits in a condition
_WORTH_EXPANDING = 4  # mixtures with one background row
_MOST_TERMS = 2**22
_MEMO_BITS = 13
_CELLS = 2**20  # of mixtures that are laid out at once
_ZERO, _ONE, _GOLDEN = np.uint64(0), np.uint64(1), np.uint64(0x9E3779B97F4A7C15)


class _Terms(NamedTuple):
    """A term counts where, of the players in `tested`, just those in `kept` are kept."""

    tested: np.ndarray
    kept: np.ndarray
    values: np.ndarray
    #: (background rows, 2): each row's range of terms, which is empty until the row is expanded.
    ranges: np.ndarray


class TreeMixtures:
    """`row` is (columns,) and `background` is (columns, rows). Not safe to share among threads."""

    def __init__(
        self,
        nodes: Nodes,
        roots: np.ndarray,
        leaves: np.ndarray,
        owners: np.ndarray,
        row: np.ndarray,
        background: np.ndarray,
    ) -> None:
        self._trees, self._owners = (nodes, roots, leaves), owners
        self._row, self._background = np.ascontiguousarray(row), np.ascontiguousarray(background)
        self._players, slots = np.unique(owners, return_inverse=True)
        self._bits = _ONE << slots.astype(np.uint64)
        most = min(_MOST_TERMS, background.shape[1] * len(leaves))
        ranges = np.zeros((background.shape[1], 2), np.int64)
        self._terms = _Terms(np.empty(most, np.uint64), np.empty(most, np.uint64), np.empty(most), ranges)

    def __call__(self, masks: np.ndarray, references: np.ndarray) -> np.ndarray:
        """The sum for masks[i], whose removed players come from row references[i] of the background."""
        totals, ranges = np.zeros(len(masks)), self._terms.ranges
        if len(self._players) <= _MOST_PLAYERS:
            wanted = np.bincount(references, minlength=len(ranges)) >= _WORTH_EXPANDING
            if len(new := np.flatnonzero(wanted & (ranges[:, 1] == 0))):
                queue, memo = np.empty((len(self._trees[2]) + 2, 3), np.uint64), np.zeros(2**_MEMO_BITS, np.int64)
                _expand(
                    *self._trees, self._bits, self._row, self._background, new, queue, memo, self._terms, ranges.max()
                )
            packed = np.zeros((len(masks), _MOST_PLAYERS), bool)
            packed[:, : len(self._players)] = masks[:, self._players]
            words = np.packbits(packed.ravel(), bitorder="little").view("<u8")
            _evaluate(self._terms, words, np.ascontiguousarray(references, np.int64), totals)
        rest, step = np.flatnonzero(ranges[references, 1] == 0), max(1, _CELLS // max(len(self._row), 1))
        for start in range(0, len(rest), step):
            rows = rest[start : start + step]
            cells = np.where(masks[rows].T[self._owners], self._row[:, None], self._background[:, references[rows]])
            sum_leaves(*self._trees, np.ascontiguousarray(cells), walked := np.zeros(len(rows)))
            totals[rows] = walked
        return totals


@kernel
def _expand(
    nodes: Nodes,
    roots: np.ndarray,
    leaves: np.ndarray,
    bits: np.ndarray,
    row: np.ndarray,
    background: np.ndarray,
    references: np.ndarray,
    queue: np.ndarray,
    memo: np.ndarray,
    terms: _Terms,
    count: int,
) -> None:
    """Append the terms of each reference, while there is room. The walk is breadth first, so that its loads overlap."""
    children, column, threshold, missing_left, categories, goes_left, _ = nodes
    for reference in references:
        if count + len(leaves) > len(terms.values):
            return
        first, head, tail = count, 0, len(roots)
        for tree in range(tail):
            queue[tree, 0], queue[tree, 1], queue[tree, 2] = roots[tree], _ZERO, _ZERO
        while head < tail:
            node, tested, kept = queue[head, 0], queue[head, 1], queue[head, 2]
            head += 1
            if children[node, 0] < 0:
                key = (tested * _GOLDEN + kept) * _GOLDEN >> np.uint64(64 - _MEMO_BITS)
                terms.tested[count], terms.kept[count], terms.values[count] = tested, kept, 0.0
                at = memo[key]  # a term that the memo has lost is listed again, which costs only time
                at = at if (at >= first) & (terms.tested[at] == tested) & (terms.kept[at] == kept) else count
                terms.values[at] += leaves[node]
                memo[key] = at
                count += at == count
                continue
            place = column[node]
            own, other, bit = row[place], background[place, reference], bits[place]
            if len(goes_left) and categories[node, 0] != categories[node, 1]:
                start, stop = categories[node, 0], categories[node, 1]
                if_kept = category_goes_right(own, goes_left, start, stop, missing_left[node])
                if_removed = category_goes_right(other, goes_left, start, stop, missing_left[node])
            else:
                if_kept = number_goes_right(own, threshold[node], missing_left[node])
                if_removed = number_goes_right(other, threshold[node], missing_left[node])
            forks = (if_kept != if_removed) & (tested & bit == _ZERO)
            right = if_kept if kept & bit != _ZERO else if_removed
            tested |= bit * np.uint64(forks)
            queue[tail, 0], queue[tail, 1], queue[tail, 2] = children[node, int(right)], tested, kept
            queue[tail + 1, 0], queue[tail + 1, 1], queue[tail + 1, 2] = (
                children[node, int(if_kept)],
                tested,
                kept | bit,
            )
            tail += 1 + forks
        terms.ranges[reference, 0], terms.ranges[reference, 1] = first, count


@jit(nogil=True, _nrt=False, fastmath={"reassoc"})
def _evaluate(terms: _Terms, masks: np.ndarray, references: np.ndarray, totals: np.ndarray) -> None:
    tested, kept, values, ranges = terms
    for i in range(len(masks)):
        mask, total = masks[i], 0.0
        for term in range(np.uint64(ranges[references[i], 0]), np.uint64(ranges[references[i], 1])):
            value = values[term]
            total += value if mask & tested[term] == kept[term] else 0.0
        totals[i] = total
