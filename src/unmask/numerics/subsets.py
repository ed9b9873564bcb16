"""Random and complete sets of masks."""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np

_CANDIDATES = 32  # for each mask of a balanced sample
_MOST_BALANCED = 128  # parts; with more, so few candidates gain little


def all_subsets(size: int, start: int = 0, stop: int | None = None) -> np.ndarray:
    """Row i keeps the parts at the set bits of i."""
    numbers = np.arange(start, 2**size if stop is None else min(stop, 2**size))
    return (numbers[:, None] >> np.arange(size) & 1).astype(bool)


def random_subsets(size: int, kept: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Row i keeps kept[i] parts, chosen at random."""
    return rng.permuted(np.arange(size) < kept[:, None], axis=1)


def distinct_subsets(size: int, kept: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` different masks that keep `kept` parts, in random order."""
    if _at_most(size, kept, 2 * count):
        fewer = min(kept, size - kept)
        chosen = np.array(list(combinations(range(size), fewer)), dtype=int)
        masks = np.zeros((len(chosen), size), dtype=bool)
        np.put_along_axis(masks, chosen, True, axis=1)
        return rng.permutation(masks if fewer == kept else ~masks)[:count]
    distinct: dict[bytes, np.ndarray] = {}
    while len(distinct) < count:
        distinct.update(
            (mask.tobytes(), mask) for mask in random_subsets(size, np.full(count - len(distinct), kept), rng)
        )
    return np.array(list(distinct.values()), dtype=bool).reshape(count, size)


def _at_most(size: int, kept: int, limit: int) -> bool:
    """comb(size, kept) <= limit, without the huge integers."""
    return comb(size, min(kept, size - kept, 40)) <= limit


@dataclass(frozen=True)
class PairSample:
    """Masks that each stand for themselves and their complement."""

    masks: np.ndarray  # (pairs, parts)
    #: Shapley-kernel weight over the chance of being drawn.
    weights: np.ndarray
    #: The share of pairs of the same size that were not drawn: the finite-population correction.
    undrawn: np.ndarray


def leverage_pairs(size: int, count: int, rng: np.random.Generator) -> PairSample:
    """Draw complementary pairs as Leverage SHAP does: every subset size alike, without replacement.

    A size that runs out of subsets is taken whole, and the other sizes share what it leaves. Each mask is the best
    of several for a balanced design, which treats all parts alike and so favours none.
    """
    sizes = np.arange(1, size // 2 + 1)
    share = np.where(2 * sizes == size, 0.5, 1.0)  # the middle size is its own complement
    available = share * [min(comb(size, min(kept, 40)), 2**53) for kept in sizes.tolist()]
    expected = np.zeros(len(sizes))
    for i in range(len(sizes)):  # the scarcest sizes come first
        expected[i] = min(available[i], (count - expected[:i].sum()) * share[i] / share[i:].sum())
    counts = np.diff(np.floor(np.round(np.cumsum([0, *expected]), 9) + rng.random())).astype(int)
    each = _CANDIDATES if size <= _MOST_BALANCED else 1
    pools = [
        distinct_subsets(size, kept, each * drawn, rng)
        if 2 * kept < size
        else np.pad(distinct_subsets(size - 1, kept, each * drawn, rng), ((0, 0), (0, 1)))
        for kept, drawn in zip(sizes.tolist(), counts.tolist(), strict=True)
    ]
    masks = _balanced(pools, counts) if each > 1 else np.vstack(pools)
    weights = share / (expected * sizes * (size - sizes))
    return PairSample(masks, np.repeat(weights, counts), np.repeat(1 - expected / available, counts))


def _balanced(pools: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
    """`counts[i]` masks from `pools[i]`. Each is, of its share of the pool, the least correlated with those before it.

    Random masks keep some parts together by chance, and a regression then confuses those parts' effects.
    """
    size = pools[0].shape[1]
    gram, chosen = np.zeros((size, size)), []
    for pool, count in zip(pools, counts.tolist(), strict=True):
        if not count:
            continue
        share = pool[0].mean()
        standardised = (pool - share) / np.sqrt(share * (1 - share))
        for start in range(count):
            candidates = standardised[start::count]
            # Rounded, so that ties fall the same way on every machine.
            best = np.einsum("ij,ij->i", candidates @ gram, candidates).round(4).argmin()
            gram += candidates[best, :, None] * candidates[best]
            chosen.append(pool[start + best * count])
    return np.array(chosen).reshape(-1, size)
