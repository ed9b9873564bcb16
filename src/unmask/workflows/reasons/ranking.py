"""From Shapley values to each row's principal reasons."""

from dataclasses import dataclass

import numpy as np

NONE = -1
# Shares of a row's total absolute value: what is a tie, what is rounding, and what could not be a principal reason.
_TIE, _ROUNDING, _MINOR = 1e-9, 1e-6, 0.01
# Standard errors by which a sampled value must exceed zero, and the next value.
_ABOVE_ZERO, _APART = 3.0, 2.0


@dataclass(frozen=True)
class Ranking:
    places: np.ndarray  # (rows, count): positions of parts, or NONE
    sizes: np.ndarray  # (rows, count); zero for NONE
    #: (rows, parts): the barred parts that would have had a place.
    withheld: np.ndarray
    #: (rows,): whether sampling error could change the reasons or their order.
    uncertain: np.ndarray


def rank(values: np.ndarray, errors: np.ndarray, barred: np.ndarray, count: int) -> Ranking:
    """Up to `count` parts a row that are not barred and push toward the decision. The earlier part wins a tie."""
    total = np.abs(values).sum(axis=1, keepdims=True)
    pushes = values > np.maximum(_ROUNDING * total, _ABOVE_ZERO * errors)
    steps = np.round(values / np.where(total > 0, _TIE * total, 1))

    places = _top(steps, pushes & ~barred, count + 1)
    sizes, spread = (np.where(places == NONE, 0, np.take_along_axis(a, places, axis=1)) for a in (values, errors))
    margins = _APART * np.hypot(spread[:, :-1], spread[:, 1:])
    close = (places[:, 1:] != NONE) & (margins > 0) & (sizes[:, :-1] - sizes[:, 1:] < margins)
    last = np.maximum(sizes[:, [count - 1]], _MINOR * total)
    doubtful = ~pushes & ~barred & (values + _APART * errors > last)

    withheld = np.zeros((len(values), len(barred) + 1), dtype=bool)  # NONE lands in the spare column
    if barred.any():
        np.put_along_axis(withheld, _top(steps, pushes, count), True, axis=1)
    return Ranking(
        places[:, :count],
        np.minimum.accumulate(sizes[:, :count], axis=1),
        withheld[:, :-1] & barred,
        close.any(axis=1) | doubtful.any(axis=1),
    )


def _top(scores: np.ndarray, eligible: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(np.where(eligible, -scores, np.inf), axis=1, kind="stable")[:, :count]
    places = np.where(np.take_along_axis(eligible, order, axis=1), order, NONE)
    return np.pad(places, ((0, 0), (0, count - places.shape[1])), constant_values=NONE)
