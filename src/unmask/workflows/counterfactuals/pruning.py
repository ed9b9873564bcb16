"""Choose diverse answers, and prune from each the changes that it does not need."""

from collections.abc import Hashable

import numpy as np

from unmask.workflows.counterfactuals.candidates import Space, fractions
from unmask.workflows.counterfactuals.oracle import Oracle

_CONSIDERED, _ALIKE = 3000, 0.6
_MOST_EXTRA_CHANGES = 300  # more columns than a better answer has; pruning such a row would use up the budget
_REUSE = 0.25  # an answer made only of parts that were already proposed counts as this much further away


def diverse_best(space: Space, hits: np.ndarray, count: int, first: np.ndarray | None = None) -> np.ndarray:
    """The best-ranked hits, none of which repeats the changes of another, with or without additions."""
    ranks = space.rank(hits)
    order = np.argsort(ranks, kind="stable")[:_CONSIDERED]
    hits, ranks = hits[order], ranks[order]
    directions = np.ascontiguousarray(space.directions(hits).T)
    changed, sizes = directions != 0, np.count_nonzero(directions, axis=0)
    chosen: dict[Hashable, np.ndarray] = {}
    eligible, used, same_parts = np.ones(len(hits), bool), np.zeros(len(space.origin), bool), np.zeros(len(hits))
    while len(chosen) < count and (eligible.any() or first is not None):
        reuse = changed[used].sum(axis=0) / np.maximum(sizes, 1)
        scores = np.where(eligible, ranks * (1 + _REUSE * reuse + same_parts), np.inf)
        row, first = hits[scores.argmin()] if first is None else first, None
        parts = np.flatnonzero(row != space.origin)
        shared = changed[parts].sum(axis=0)
        eligible &= (directions[parts] != space.directions(row)[parts, None]).any(axis=0)
        if len(parts) > 4:  # nor are two long lists that mostly agree
            eligible &= shared <= _ALIKE * (sizes + len(parts) - shared)
        if space.penalty:
            eligible &= sizes <= len(parts) + _MOST_EXTRA_CHANGES
        same_parts += 2 * shared == sizes + len(parts)  # another category in the same column hardly differs
        used[parts] = True
        chosen.setdefault(space.key(row), row)
    return np.array(list(chosen.values()), np.int32).reshape(-1, len(space.origin))


def prune(oracle: Oracle, rows: np.ndarray, steps: int, rounds: int = 100, most: int | None = None) -> np.ndarray:
    """Undo or shorten changes for as long as the goal stays met. `steps` are the amounts tried for each number."""
    space, rows, stop = oracle.space, rows.copy(), oracle.spent + (oracle.left if most is None else most)
    active = list(range(len(rows)))
    for turn in range(rounds):
        if not active or oracle.spent >= stop:
            break
        amounts = max(steps, 6) if turn else steps  # a row that shrank once may have far to go
        reductions = [_reductions(space, rows[i], amounts) for i in active]
        trials = [space.moved(rows[i], *moves) for i, moves in zip(active, reductions, strict=True)]
        cuts = np.cumsum([len(trial) for trial in trials])[:-1]
        margins, reached = (np.split(values, cuts) for values in oracle(np.concatenate(trials), stop - oracle.spent))
        stacks = {}
        for i, (parts, levels), tried, margin, met in zip(active, reductions, trials, margins, reached, strict=True):
            if met.any():  # each part's best reduction, stacked with the most harmless first
                order = np.flatnonzero(met)[np.argsort(space.rank(tried[met]), kind="stable")]
                best = order[np.unique(parts[order], return_index=True)[1]]
                best = best[np.argsort(-margin[best], kind="stable")]
                stacks[i] = np.vstack([tried[order[:1]], space.stacked(rows[i], parts[best], levels[best], 12)])
        if active := list(stacks):
            tried, owners = np.concatenate(list(stacks.values())), np.repeat(active, list(map(len, stacks.values())))
            ranks = np.where(oracle(tried, max(0, stop - oracle.spent))[1], space.rank(tried), np.inf)
            rows[active] = tried[np.lexsort((ranks, owners))[np.searchsorted(owners, active)]]
    return rows


def _reductions(space: Space, row: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Moves that undo a change, then those that shorten one by even and by doubling amounts."""
    changed, shares = np.flatnonzero(row != space.origin), fractions(steps)
    parts, levels = [changed], [space.origin[changed]]
    for part in changed[space.ordered[changed]]:
        if span := space.domains[part].pivot - int(row[part]):
            amounts = np.append(1 + (abs(span) - 1) * shares, abs(span) ** shares).round().astype(int)
            levels.append(row[part] + np.sign(span) * np.unique(amounts))
            parts.append(np.full(len(levels[-1]), part))
    return np.concatenate(parts), np.concatenate(levels)


def neighbours(space: Space, row: np.ndarray) -> np.ndarray:
    """The row, the same with every number one level further, and all that two-step pruning would try on either."""
    further = np.clip(row + np.sign(row - space.origin) * space.ordered, 0, space.sizes - 1).astype(np.int32)
    return np.vstack([row, further, *(space.moved(start, *_reductions(space, start, 2)) for start in (row, further))])


def each_change_undone(space: Space, row: np.ndarray) -> np.ndarray:
    """The row with each of its changes undone in turn."""
    changed = np.flatnonzero(row != space.origin)
    return space.moved(row, changed, space.origin[changed])


def needs_every_change(oracle: Oracle, row: np.ndarray, most: int | None = None) -> bool:
    """Whether undoing any one change is shown to lose the hit, asking about at most `most` candidates."""
    fewer = each_change_undone(oracle.space, row)
    return bool(not oracle(fewer, most)[1].any() and oracle.knows(fewer).all())


def select(oracle: Oracle, count: int, first: np.ndarray | None = None) -> np.ndarray:
    """The answers to show. Pruning can make two of them alike, so choose again until the choice stands."""
    steps = 4 if oracle.stable else 24  # there, each amount that works is tried with its small changes too
    space, steps = oracle.space, min(steps, max(2, oracle.left // (40 * count)))
    chosen = diverse_best(space, oracle.hits, count, first)
    for _ in range(8):
        pruned = prune(oracle, chosen, steps)
        if np.array_equal(pruned, chosen):
            break
        first = None if first is None else pruned[0]
        chosen = diverse_best(space, oracle.hits, count, first)
    else:
        chosen = prune(oracle, chosen, steps)
    keys = list(map(space.key, chosen))
    return chosen[[i for i, key in enumerate(keys) if key not in keys[:i]]]


def all_nearer(space: Space, bound: float, most: int) -> np.ndarray | None:
    """Every candidate at a distance below `bound`; None if there are more than `most`."""
    rows = space.origin[None]
    rows = rows[space.distance(rows) < bound]
    slack, changes = bound - space.distance(rows), np.zeros(len(rows), int)
    for part, domain in enumerate(space.domains):
        extra = domain.costs - domain.costs[domain.origin]
        levels = np.flatnonzero((extra < slack.max(initial=0)) & (np.arange(len(extra)) != domain.origin))
        levels = space.within(part, levels)
        levels = levels[np.argsort(extra[levels], kind="stable")]
        counts = np.where(changes < space.max_changes, np.searchsorted(extra[levels], slack), 0)
        if len(rows) + counts.sum() > most:
            return None
        if counts.any():
            parents = np.repeat(np.arange(len(rows)), counts)
            moves = levels[np.arange(len(parents)) - np.repeat(np.cumsum(counts) - counts, counts)]
            rows = np.concatenate([rows, space.moved(rows[parents], np.full(len(moves), part), moves)])
            slack, changes = np.r_[slack, slack[parents] - extra[moves]], np.r_[changes, changes[parents] + 1]
    return rows
