"""A search that needs only predictions, in a few large batches: single moves, a beam, real rows, then exchanges."""

import numpy as np

from unmask.workflows.counterfactuals.candidates import Space
from unmask.workflows.counterfactuals.oracle import Oracle
from unmask.workflows.counterfactuals.pruning import diverse_best, prune

_BEAM_DEPTH = 8  # moves that the beam adds; stacking and real rows reach further
_PATIENCE = 4  # penalties for each move: answers that rank worse than this do not stop the beam
_EXCHANGES = 3
_FEW = 5  # removals; where more are needed, single ones say little about which


class Search:
    def __init__(self, oracle: Oracle, count: int, rng: np.random.Generator) -> None:
        self.oracle, self.space, self.count, self.rng = oracle, oracle.space, count, rng
        #: Each stage may spend a few of these.
        self._unit = max(4, oracle.left // 16)
        self.parts, self.levels = _moves(self.space, 4 * self._unit)
        self.gains = np.zeros(len(self.parts))
        self._samples: list[tuple[np.ndarray, np.ndarray]] = []

    def run(self) -> None:
        oracle, space = self.oracle, self.space
        (self._origin_margin,), (done,) = oracle(space.origin[None])
        if done or not len(self.parts):
            return
        self._origin_margin = self._origin_margin if np.isfinite(self._origin_margin) else oracle.goal.gap
        rows, margins, reached = self._single_moves()
        self._stack()
        if space.penalty or not len(oracle.hits) or space.changes(oracle.hits).min() <= 2 * _FEW:
            self._beam(rows[~reached], margins[~reached])
        if not space.penalty and space.changes(oracle.hits).min(initial=_FEW + 1) > _FEW:
            self._regress()
        ranks = space.rank(space.examples)
        bound = self._bound(diverse_best(space, oracle.hits, self.count + 1))
        near = np.sum(ranks / 2 < bound)  # pruning may halve them
        oracle(space.examples[np.argsort(ranks, kind="stable")[:near]], self._unit // 2)
        while not len(oracle.hits) and oracle.left > 3 * self._unit and self._random_search():
            pass
        pool = 2 * self.count + 2 if self._unit > 200 else self.count
        prune(oracle, diverse_best(space, oracle.hits, pool), 6, rounds=3, most=2 * self._unit)
        for _ in range(_EXCHANGES):
            best = diverse_best(space, oracle.hits, pool)
            if not len(best) or oracle.left <= 3 * self._unit + 2 * space.changes(best[: self.count]).sum():
                return
            self._exchange(best)
            exchanged = diverse_best(space, oracle.hits, pool)
            if space.penalty and np.array_equal(exchanged[: self.count], best[: self.count]):
                return
            prune(oracle, exchanged, 6, rounds=1, most=self._unit // 2)

    def _single_moves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Try each move alone. Where they are too many, try them in blocks, and then those of the best blocks."""
        space, chosen, limit = self.space, np.arange(len(self.parts)), 5 * self._unit
        if len(chosen) > limit:
            blocks = np.array_split(chosen, limit // 2)
            rows = np.tile(space.origin, (len(blocks), 1))
            for row, block in zip(rows, blocks, strict=True):
                row[self.parts[block]] = self.levels[block]
            for block, margin in zip(blocks, self.oracle(rows)[0], strict=True):
                self.gains[block] = (margin - self._origin_margin) / len(block) if np.isfinite(margin) else 0
            chosen = np.argsort(-self.gains, kind="stable")[: limit // 2]
        rows = space.moved(space.origin, self.parts[chosen], self.levels[chosen])
        margins, reached = self.oracle(rows)
        self.gains[chosen] = np.where(np.isfinite(margins), margins - self._origin_margin, 0)
        return rows, margins, reached

    def _stack(self) -> None:
        """Stack each part's best move: by gain for its cost, and by gain alone."""
        stacks = []
        for gains in (self._gain_per_cost(), self.gains):
            order = np.argsort(-gains, kind="stable")
            order = order[np.sort(np.unique(self.parts[order], return_index=True)[1])][: self.space.max_changes]
            stacks.append(self.space.stacked(self.space.origin, self.parts[order], self.levels[order], self._unit // 2))
        self.oracle(np.concatenate(stacks), self._unit)

    def _regress(self) -> None:
        """Parts that stand in for one another hide from single removals. Remove many at once, and regress."""
        space, size = self.space, len(self.space.origin)
        for _ in range(2):
            samples = min(3 * self._unit, self.oracle.left // 4, 1000)
            if samples < 8 or space.max_changes < size:
                return
            best = diverse_best(space, self.oracle.hits, 1)
            odds = 0.15 + 0.55 * (best[0] != space.origin) if len(best) else np.full(size, 0.6)
            removed = self.rng.random((samples, size)) < odds * self.rng.uniform(0.5, 1.2, (samples, 1))
            self._samples.append((removed, self.oracle(removed.astype(np.int32))[0]))
            removed, margins = (np.concatenate(pieces) for pieces in zip(*self._samples, strict=True))
            if (known := np.isfinite(margins)).sum() < 2:
                return
            centred = removed[known] - removed[known].mean(axis=0)
            gram = centred @ centred.T + 3 * np.eye(len(centred))
            effects = centred.T @ np.linalg.solve(gram, margins[known] - margins[known].mean())
            self.gains = np.where(self.levels == 1, effects[self.parts], np.minimum(self.gains, effects[self.parts]))
            self._stack()

    def _gain_per_cost(self) -> np.ndarray:
        return self.gains / (self.space.cost(self.parts, self.levels) + self.space.penalty + 1e-9)

    def _bound(self, best: np.ndarray) -> float:
        """No candidate that ranks worse than this will be shown, even once it is pruned a little."""
        return 1.15 * float(self.space.rank(best).max()) if len(best) > self.count else np.inf

    def _is_promising(self, rows: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Whether each row is within the bound, and is not just a better answer with additions."""
        ranks, directions = self.space.rank(rows), self.space.directions(rows)
        promising = ranks < self._bound(best)
        for rank, better in zip(self.space.rank(best), self.space.directions(best), strict=True):
            promising &= (ranks < rank) | (directions[:, better != 0] != better[better != 0]).any(axis=1)
        return promising

    def _beam(self, rows: np.ndarray, margins: np.ndarray) -> None:
        space, gains = self.space, self._gain_per_cost()
        width = int(np.clip(2 * self._unit // len(gains), 3, 16))
        promising = np.argsort(-gains, kind="stable")[: max(64, 4 * self._unit // width)]
        bound = np.inf
        for depth in range(1, min(_BEAM_DEPTH + 1, space.max_changes)):
            best = diverse_best(space, self.oracle.hits, self.count + 1)
            before, bound = bound, self._bound(best)
            if space.penalty and before <= bound < _PATIENCE * depth * space.penalty:  # one more move did not pay
                return
            usable = np.isfinite(margins) & (space.rank(rows) + space.penalty < bound)
            rows, margins = rows[usable], margins[usable]
            if not len(rows) or self.oracle.left < 7 * self._unit:
                return
            efficiency = (margins - self._origin_margin) / (space.rank(rows) + 1e-9)
            orders = np.argsort(-efficiency, kind="stable"), np.lexsort((space.rank(rows), -margins))
            beam = _diverse(space, rows[np.column_stack(orders).ravel()[: 40 * width]], width)
            moves = np.repeat(promising, len(beam))
            rows = space.moved(np.tile(beam, (len(promising), 1)), self.parts[moves], self.levels[moves])
            rows = rows[self._is_promising(rows, best)]
            rows = rows[~self.oracle.knows(rows)][: self._unit]
            margins, reached = self.oracle(rows)
            rows, margins = rows[~reached], margins[~reached]

    def _random_search(self) -> bool:
        """Random changes of every size, half of them to the nearest miss. False once nothing new turns up."""
        space, rng, before = self.space, self.rng, self.oracle.spent
        shape = self._unit, len(space.origin)
        sizes = np.ceil(space.max_changes ** rng.random((shape[0], 1)))
        levels = rng.integers(space.sizes, size=shape)
        levels = np.where(rng.random(shape) < 0.3, rng.integers(2, size=shape) * (space.sizes - 1), levels)
        turns = np.argsort(np.argsort(rng.random(shape) + (space.sizes == 1), axis=1), axis=1)
        starts = np.where(rng.random((shape[0], 1)) < 0.5, space.origin, self.oracle.miss)
        self.oracle(np.where(turns < sizes, levels, starts).clip(space.low, space.high).astype(np.int32))
        return self.oracle.spent > before

    def _exchange(self, answers: np.ndarray) -> None:
        """Give up some of one change for another move, wherever that would rank better."""
        space, rng, tries = self.space, self.rng, 4 * self._unit
        parents = answers[rng.integers(len(answers), size=tries)]
        given = (rng.random(parents.shape, np.float32) * (parents != space.origin)).argmax(axis=1)
        kept = rng.random(tries) * (rng.random(tries) < 0.5) * space.ordered[given]
        span = parents[np.arange(tries), given] - space.origin[given]
        rows = space.moved(parents, given, space.origin[given] + (kept * span).astype(int))
        odds = 1 / (5 + np.argsort(np.argsort(-self._gain_per_cost(), kind="stable")))
        moves = rng.choice(len(odds), tries, p=odds / odds.sum())
        rows = space.moved(rows, self.parts[moves], self.levels[moves])
        self.oracle(rows[space.rank(rows) < space.rank(parents)], self._unit // 2)


def _moves(space: Space, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Every part's first probe, then every part's second, and so on while there is room."""
    probes = [space.within(part, domain.probes) for part, domain in enumerate(space.domains)]
    parts = np.repeat(np.arange(len(probes)), list(map(len, probes)))
    turns = np.concatenate([np.arange(len(levels)) for levels in probes])
    order = np.argsort(turns, kind="stable")[: max(limit, int((turns < 2).sum()))]
    return parts[order], np.concatenate(probes).astype(int)[order]


def _diverse(space: Space, rows: np.ndarray, most: int) -> np.ndarray:
    """The first rows, with at most two for any set of parts."""
    seen: dict[bytes, list[bytes]] = {}
    kept: list[np.ndarray] = []
    for row in rows:
        if len(kept) == most:
            break
        if len(like := seen.setdefault((row != space.origin).tobytes(), [])) < 2 and row.tobytes() not in like:
            like.append(row.tobytes())
            kept.append(row)
    return np.array(kept)
