"""The inner loop of subgroup discovery: score every run of bins as one more condition on a set of rows."""

import numpy as np

from unmask.numerics.jit import jit

_TINY = 1e-6


@jit(vectorize=False, error_model="numpy")
def _divergence(size: float, found: float, expected: float) -> float:
    """The size times the Kullback-Leibler divergence of the found rate from the expected one."""
    size = max(size, 1.0)
    p, q = min(max(found / size, 0.0), 1.0), min(max(expected / size, _TINY), 1 - _TINY)
    return size * ((p * np.log(p / q) if p > 0 else 0.0) + ((1 - p) * np.log((1 - p) / (1 - q)) if p < 1 else 0.0))


@jit(vectorize=False)
def log_likelihood_ratio(size: float, found: float, expected: float, totals: np.ndarray) -> float:
    """Of a set's own rate and the rest's, against the expected ones. It is negative for a set with less than expected.

    `totals` holds the size, the found sum and the expected sum of all the rows.
    """
    rest = _divergence(totals[0] - size, totals[1] - found, totals[2] - expected)
    return np.sign(found - expected) * (_divergence(size, found, expected) + rest)


@jit(vectorize=False, nogil=True)
def best_conditions(
    indptr: np.ndarray,
    indices: np.ndarray,
    rows: np.ndarray,
    terms: np.ndarray,
    totals: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    negated: np.ndarray,
    attributes: np.ndarray,
    costs: np.ndarray,
    bins: int,
    least: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each attribute's best condition within `rows`, and its log likelihood ratio less its cost, or -inf for none.

    `indptr` and `indices` give each row's bins, as in a CSR matrix. `terms` is (3, rows): ones, the values and what is
    expected of them. Conditions are sorted by attribute, and must keep at least `least` of the rows, but not all.
    """
    running, within = np.zeros((bins + 1, 3)), np.zeros(3)
    for row in rows:
        for term in range(3):
            within[term] += terms[term, row]
        for at in range(indptr[row], indptr[row + 1]):
            for term in range(3):
                running[indices[at] + 1, term] += terms[term, row]
    for at in range(bins):
        for term in range(3):
            running[at + 1, term] += running[at, term]

    count = attributes[-1] + 1 if len(attributes) else 0
    best, worths = np.zeros(count, np.int64), np.full(count, -np.inf)
    for i in range(len(attributes)):
        size = running[stops[i], 0] - running[starts[i], 0]
        found = running[stops[i], 1] - running[starts[i], 1]
        expected = running[stops[i], 2] - running[starts[i], 2]
        if negated[i]:
            size, found, expected = within[0] - size, within[1] - found, within[2] - expected
        if least <= size < len(rows) and found > expected:
            worth = log_likelihood_ratio(size, found, expected, totals) - costs[i]
            if worth > worths[attributes[i]]:
                best[attributes[i]], worths[attributes[i]] = i, worth
    return best, worths
