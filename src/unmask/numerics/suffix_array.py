"""Searches in a suffix array over units of several bytes.

`data` holds UTF-8 letters, or words that each end in a space, and `END` after every document. `order` lists where the
units start, sorted by all that follows them. Numba compiles these on first use and keeps them.
"""

import numpy as np

from unmask.numerics.jit import jit

END, SPACE = 0xFF, 0x20  # no UTF-8 text holds the first


@jit(inline="always")
def _ends_unit(data: np.ndarray, at: int, words: bool) -> bool:
    """Whether this byte is the last of its unit."""
    return data[at] == SPACE if words else data[at + 1] & 0xC0 != 0x80


@jit()
def _common_prefix(data: np.ndarray, first: int, second: int, most: int, words: bool) -> int:
    """How many units, up to `most`, agree from two places on. None lies past a document's end."""
    units = 0
    while units < most and data[first] == data[second] and data[first] != END:
        units += _ends_unit(data, first, words)
        first, second = first + 1, second + 1
    return units


@jit()
def branches(data: np.ndarray, order: np.ndarray, depth: int, words: bool) -> np.ndarray:
    """Group suffixes that share `depth` bytes by their next unit. Returns the groups' edges."""
    edges = [0]
    while edges[-1] < len(order):
        low, at = edges[-1], order[edges[-1]] + depth
        high = len(order)
        while data[at] != END and high - low > 1:  # the ends of documents sort last
            middle = (low + high) // 2
            if _common_prefix(data, at, order[middle] + depth, 1, words):
                low = middle
            else:
                high = middle
        edges.append(high)
    return np.array(edges)


@jit()
def _longest_match(data: np.ndarray, order: np.ndarray, query: np.ndarray) -> int:
    """The length in bytes of the longest prefix of `query` that occurs: a neighbour of its place has it."""
    low, high, below, above = -1, len(order), 0, 0
    while high - low > 1:
        middle, size = (low + high) // 2, min(below, above)
        at = order[middle]
        while size < len(query) and data[at + size] == query[size]:
            size += 1
        if size == len(query):
            return size
        if data[at + size] < query[size]:
            low, below = middle, size
        else:
            high, above = middle, size
    return max(below, above)


@jit()
def match_lengths(data: np.ndarray, order: np.ndarray, query: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each unit of a query, the most units from there on that occur. `edges` are the units' places in bytes.

    Inside a match, every later start reaches at least as far. So only the first start that reaches farther is sought,
    in doubling steps, and a long copy costs little more than reading it.
    """
    size = len(edges) - 1
    lengths, start = np.zeros(size, np.int64), 0
    while start < size:
        reach = edges[start] + _longest_match(data, order, query[edges[start] :])
        end = np.searchsorted(edges, reach, "right") - 1
        low, high, step = start, min(end + 1, size), 1
        while end < size and high - low > 1:
            middle = min(low + step, (low + high) // 2)
            wanted = query[edges[middle] : edges[end + 1]]
            if _longest_match(data, order, wanted) == len(wanted):
                high = middle
            else:
                low, step = middle, 2 * step
        for inside in range(start, high):
            lengths[inside] = end - inside
        start = high
    return lengths


@jit()
def count_ngrams(data: np.ndarray, order: np.ndarray, most: int, words: bool) -> np.ndarray:
    """(3, most): for n from 1, how many n-grams there are, how many also occur elsewhere, and how many differ."""
    counts, before = np.zeros((3, most + 1), np.int64), 0
    for rank in range(len(order)):
        at = order[rank]
        after = _common_prefix(data, at, order[rank + 1], most, words) if rank + 1 < len(order) else 0
        counts[0, _common_prefix(data, at, at, most, words)] += 1
        counts[1, max(before, after)] += 1
        counts[2, before] += 1
        before = after
    for n in range(most, 0, -1):
        for row in range(3):
            counts[row, n - 1] += counts[row, n]
    for n in range(most + 1):
        counts[2, n] = counts[0, n] - counts[2, n]
    return counts[:, 1:]
