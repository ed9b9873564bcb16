"""The Shapley values of a single leaf.

The distinct players on a leaf's path each have a slot. A row is a pattern: a bit for each slot in which it fails a
test on the path. Patterns are (words, rows) arrays of uint64.

Take an input that fails the slots B and a background row that fails the slots A. If they share a slot, no mixture of
the two reaches the leaf. Otherwise a mixture reaches it when all of A is kept and all of B removed, a game whose
multilinear form is t^|A| (1 - t)^|B|. Shapley values and interaction values are integrals of its first and second
derivatives, and so Beta functions.

A table has a row for each pattern: a value for each slot, or, for pairs, slots by slots cells. Their diagonal holds the
values, and a pair's interaction is the sum of its two cells.
"""

from functools import lru_cache

import numpy as np
from scipy.special import beta, roots_sh_legendre

from unmask.numerics.trees.nodes import inlined

ZERO, ONE = np.uint64(0), np.uint64(1)


@lru_cache(8)
def beta_table(slots: int) -> np.ndarray:
    """[m + 2, n + 2] is the integral of t^m (1 - t)^n over [0, 1]; zero for a negative power."""
    powers = np.arange(slots + 1)
    return np.pad(beta(powers[:, None] + 1, powers + 1), (2, 0))


@lru_cache(8)
def quadrature_table(slots: int) -> np.ndarray:
    """Rows 2n and 2n + 1 hold the points and weights of the n-point Gauss rule on [0, 1], exact up to degree 2n - 1."""
    rules = np.zeros((slots // 2 + 2, 2, slots // 2 + 1))
    for count in range(1, len(rules)):
        rules[count, :, :count] = roots_sh_legendre(count)
    return rules.reshape(2 * len(rules), -1)


@inlined
def _lowest_bit(word: np.uint64) -> int:
    count, below = 0, ~word & (word - ONE)
    while below:  # the compiler makes one instruction of this
        below &= below - ONE
        count += 1
    return count


@inlined
def _list_slots(patterns: np.ndarray, row: np.uint64, words: int, out: np.ndarray, at: np.uint64) -> int:
    """Write a pattern's slots to out[at], and count them."""
    count = 0
    for w in range(words):
        word = patterns[w, row]
        while word:
            out[at, count] = 64 * w + _lowest_bit(word)
            word &= word - ONE
            count += 1
    return count


@inlined
def against_background(
    patterns: np.ndarray,
    row: np.uint64,
    weights: np.ndarray,
    first: np.uint64,
    end: np.uint64,
    words: int,
    slots: int,
    betas: np.ndarray,
    pairs: bool,
    scratch: np.ndarray,
    table: np.ndarray,
) -> bool:
    """Fill table[row] for a leaf of value 1, against the weighted patterns from `first` to `end`.

    False if no mixture reaches the leaf. `scratch` is (3, at least `end` and `slots`) integers.
    """
    hits = ZERO
    for other in range(first, end):
        shared = ZERO
        for w in range(words):
            shared |= patterns[w, row] & patterns[w, other]
        scratch[2, hits] = other
        hits += np.uint64(shared == ZERO)
    if hits == ZERO:
        return False
    stride = slots + 1 if pairs else 1
    for cell in range(slots * slots if pairs else slots):
        table[row, cell] = 0.0
    b = _list_slots(patterns, row, words, scratch, ONE)  # B is scratch[1, :b], and A is scratch[0, :a]
    lost, both_lost = 0.0, 0.0
    for hit in range(hits):
        met = np.uint64(scratch[2, hit])
        a, weight = _list_slots(patterns, met, words, scratch, ZERO), weights[met]
        gained = weight * betas[a + 1, b + 2]
        lost += weight * betas[a + 2, b + 1]
        both_lost += weight * betas[a + 2, b]
        for i in range(a):
            slot = scratch[0, i]
            table[row, slot * stride] += gained
            if pairs:
                for j in range(i + 1, a):
                    table[row, slot * slots + scratch[0, j]] += weight * betas[a, b + 2]
                for j in range(b):
                    table[row, slot * slots + scratch[1, j]] -= weight * betas[a + 1, b + 1]
    for i in range(b):
        table[row, scratch[1, i] * stride] = -lost
        for j in range(i + 1, b * pairs):
            table[row, scratch[1, i] * slots + scratch[1, j]] = both_lost
    return True


@inlined
def against_covers(
    patterns: np.ndarray,
    row: np.uint64,
    shares: np.ndarray,
    slots: int,
    rules: np.ndarray,
    pairs: bool,
    derivatives: np.ndarray,
    table: np.ndarray,
) -> bool:
    """The path-dependent form: a removed player passes its slot with the chance `shares`, independently of the rest.

    The multilinear form is then a product with a factor for each slot. `derivatives` is scratch space.
    """
    stride, points = slots + 1 if pairs else 1, (slots + 1) // 2
    for cell in range(slots * slots if pairs else slots):
        table[row, cell] = 0.0
    for point in range(points):
        t, product = rules[2 * points, point], rules[2 * points + 1, point]
        for slot in range(slots):
            passes = 1.0 - float(patterns[slot >> 6, row] >> np.uint64(slot & 63) & ONE)
            factor = shares[slot] + t * (passes - shares[slot])
            if factor == 0:
                return False
            product *= factor
            derivatives[slot] = (passes - shares[slot]) / factor
        for slot in range(slots):
            table[row, slot * stride] += product * derivatives[slot]
            if pairs:
                for second in range(slot + 1, slots):
                    table[row, slot * slots + second] += product * derivatives[slot] * derivatives[second]
    return True
