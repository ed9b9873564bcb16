"""Choose answers that differ from one another, and take out of each all that it does not need."""

import numpy as np

from unmask.workflows.counterfactuals.space import Oracle, Space, fractions

_CONSIDERED, _ALIKE = 3000, 0.6
_SPRAWL = 300  # more columns than a better answer has; trimming such a row would use up the budget
_REUSE = 0.25  # an answer made only of parts that were already proposed counts as this much further away


def leaders(space: Space, hits: np.ndarray, count: int, first: np.ndarray | None = None) -> np.ndarray:
    """The best-ranked hits, none of which repeats the idea of another, with or without additions."""
    ranks = space.rank(hits)
    order = np.argsort(ranks, kind="stable")[:_CONSIDERED]
    hits, ranks = hits[order], ranks[order]
    ways = np.ascontiguousarray(space.ways(hits).T)
    changed, sizes = ways != 0, np.count_nonzero(ways, axis=0)
    chosen: list[np.ndarray] = []
    open_, used, twins = np.ones(len(hits), bool), np.zeros(len(space.rest), bool), np.zeros(len(hits))
    while len(chosen) < count and (open_.any() or first is not None):
        reuse = changed[used].sum(axis=0) / np.maximum(sizes, 1)
        scores = np.where(open_, ranks * (1 + _REUSE * reuse + twins), np.inf)
        row, first = hits[scores.argmin()] if first is None else first, None
        own = np.flatnonzero(row != space.rest)
        shared = changed[own].sum(axis=0)
        open_ &= (ways[own] != space.ways(row)[own, None]).any(axis=0)
        if len(own) > 4:  # nor are two long lists that mostly agree
            open_ &= shared <= _ALIKE * (sizes + len(own) - shared)
        if space.toll:
            open_ &= sizes <= len(own) + _SPRAWL
        twins += 2 * shared == sizes + len(own)  # another category in the same column is hardly another idea
        used[own] = True
        chosen.append(row)
    return np.array(chosen, np.int32).reshape(-1, len(space.rest))


def trim(oracle: Oracle, rows: np.ndarray, steps: int, rounds: int = 100, most: int | None = None) -> np.ndarray:
    """Undo or shorten changes for as long as the goal stays met. `steps` are the amounts tried for each number."""
    space, rows, stop = oracle.space, rows.copy(), oracle.spent + (oracle.left if most is None else most)
    active = list(range(len(rows)))
    for turn in range(rounds):
        if not active or oracle.spent >= stop:
            break
        own_steps = max(steps, 6) if turn else steps  # a row that gave way once may have far to go
        retreats = [_retreats(space, rows[i], own_steps) for i in active]
        trials = [space.moved(rows[i], *own) for i, own in zip(active, retreats, strict=True)]
        cuts = np.cumsum([len(own) for own in trials])[:-1]
        margins, reached = (np.split(own, cuts) for own in oracle(np.concatenate(trials), stop - oracle.spent))
        piles = {}
        for i, (parts, levels), tried, margin, met in zip(active, retreats, trials, margins, reached, strict=True):
            if met.any():  # each part's best retreat, piled up with the most harmless first
                order = np.flatnonzero(met)[np.argsort(space.rank(tried[met]), kind="stable")]
                best = order[np.unique(parts[order], return_index=True)[1]]
                best = best[np.argsort(-margin[best], kind="stable")]
                piles[i] = np.vstack([tried[order[:1]], space.stacked(rows[i], parts[best], levels[best], 12)])
        if active := list(piles):
            tried, owners = np.concatenate(list(piles.values())), np.repeat(active, list(map(len, piles.values())))
            ranks = np.where(oracle(tried, max(0, stop - oracle.spent))[1], space.rank(tried), np.inf)
            rows[active] = tried[np.lexsort((ranks, owners))[np.searchsorted(owners, active)]]
    return rows


def _retreats(space: Space, row: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Moves that undo a change, then those that shorten one by even and by doubling amounts."""
    changed, shares = np.flatnonzero(row != space.rest), fractions(steps)
    parts, levels = [changed], [space.rest[changed]]
    for part in changed[space.ordered[changed]]:
        if span := space.domains[part].pivot - int(row[part]):
            amounts = np.append(1 + (abs(span) - 1) * shares, abs(span) ** shares).round().astype(int)
            levels.append(row[part] + np.sign(span) * np.unique(amounts))
            parts.append(np.full(len(levels[-1]), part))
    return np.concatenate(parts), np.concatenate(levels)


def around(space: Space, row: np.ndarray) -> np.ndarray:
    """The row, the same with every number one level further, and all that two-step trimming would try on either."""
    further = np.clip(row + np.sign(row - space.rest) * space.ordered, 0, space.sizes - 1).astype(np.int32)
    return np.vstack([row, further, *(space.moved(own, *_retreats(space, own, 2)) for own in (row, further))])


def undone(space: Space, row: np.ndarray) -> np.ndarray:
    """The row with each of its changes undone in turn."""
    changed = np.flatnonzero(row != space.rest)
    return space.moved(row, changed, space.rest[changed])


def polish(oracle: Oracle, count: int, first: np.ndarray | None = None, steps: int = 24) -> np.ndarray:
    """The answers to show. Trimming can make two of them alike, so choose again until the choice stands."""
    space, steps = oracle.space, min(steps, max(2, oracle.left // (40 * count)))
    chosen = leaders(space, oracle.hits, count, first)
    for _ in range(8):
        trimmed = trim(oracle, chosen, steps)
        if np.array_equal(trimmed, chosen):
            break
        first = None if first is None else trimmed[0]
        chosen = leaders(space, oracle.hits, count, first)
    else:
        chosen = trim(oracle, chosen, steps)
    ideas = space.ways(chosen).tolist()
    return chosen[[place for place, idea in enumerate(ideas) if idea not in ideas[:place]]]


def nearer(space: Space, bound: float, most: int) -> np.ndarray | None:
    """Every candidate at a distance below `bound`; None if there are more than `most`."""
    rows = space.rest[None]
    rows = rows[space.distance(rows) < bound]
    slack, changes = bound - space.distance(rows), np.zeros(len(rows), int)
    for part, domain in enumerate(space.domains):
        extra = domain.costs - domain.costs[domain.rest]
        levels = np.flatnonzero((extra < slack.max(initial=0)) & (np.arange(len(extra)) != domain.rest))
        levels = levels[np.argsort(extra[levels], kind="stable")]
        counts = np.searchsorted(extra[levels], slack) * (changes < space.most)
        if len(rows) + counts.sum() > most:
            return None
        if counts.any():
            parents = np.repeat(np.arange(len(rows)), counts)
            own = levels[np.arange(len(parents)) - np.repeat(np.cumsum(counts) - counts, counts)]
            rows = np.concatenate([rows, space.moved(rows[parents], np.full(len(own), part), own)])
            slack, changes = np.r_[slack, slack[parents] - extra[own]], np.r_[changes, changes[parents] + 1]
    return rows
