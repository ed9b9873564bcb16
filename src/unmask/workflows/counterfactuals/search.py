"""A search that needs only predictions, in a few large batches: single moves, a beam, real rows, then trades."""

import numpy as np

from unmask.workflows.counterfactuals.pruning import leaders, trim
from unmask.workflows.counterfactuals.space import Oracle, Space

_DEEPEST = 8  # moves that the beam adds; stacking and real rows reach further
_TRADES = 3
_FEW = 5  # removals; where more are needed, single ones say little about which


class Search:
    def __init__(self, oracle: Oracle, count: int, rng: np.random.Generator) -> None:
        self.oracle, self.space, self.count, self.rng = oracle, oracle.space, count, rng
        self._share = max(4, oracle.left // 16)
        self.parts, self.levels = _moves(self.space, 4 * self._share)
        self.gains = np.zeros(len(self.parts))
        self._surveyed: list[tuple[np.ndarray, np.ndarray]] = []

    def run(self) -> None:
        oracle, space = self.oracle, self.space
        (self._base,), (done,) = oracle(space.rest[None])
        if done or not len(self.parts):
            return
        self._base = self._base if np.isfinite(self._base) else oracle.goal.gap
        rows, margins, reached = self._sweep()
        self._stack()
        if space.toll or not len(oracle.hits) or space.changes(oracle.hits).min() <= 2 * _FEW:
            self._beam(rows[~reached], margins[~reached])
        if not space.toll and space.changes(oracle.hits).min(initial=_FEW + 1) > _FEW:
            self._survey()
        ranks = space.rank(space.examples)
        near = np.sum(ranks / 2 < self._bound(leaders(space, oracle.hits, self.count + 1)))  # trimming may halve them
        oracle(space.examples[np.argsort(ranks, kind="stable")[:near]], self._share // 2)
        while not len(oracle.hits) and oracle.left > 3 * self._share and self._scatter():
            pass
        pool = 2 * self.count + 2 if self._share > 200 else self.count
        trim(oracle, leaders(space, oracle.hits, pool), 6, rounds=3, most=2 * self._share)
        for _ in range(_TRADES):
            best = leaders(space, oracle.hits, pool)
            if not len(best) or oracle.left <= 3 * self._share + 2 * space.changes(best[: self.count]).sum():
                return
            self._trade(best)
            traded = leaders(space, oracle.hits, pool)
            if space.toll and np.array_equal(traded[: self.count], best[: self.count]):
                return
            trim(oracle, traded, 6, rounds=1, most=self._share // 2)

    def _sweep(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Try each move alone. Where they are too many, try them in blocks, and then those of the best blocks."""
        space, chosen, room = self.space, np.arange(len(self.parts)), 5 * self._share
        if len(chosen) > room:
            blocks = np.array_split(chosen, room // 2)
            rows = np.tile(space.rest, (len(blocks), 1))
            for row, block in zip(rows, blocks, strict=True):
                row[self.parts[block]] = self.levels[block]
            for block, margin in zip(blocks, self.oracle(rows)[0], strict=True):
                self.gains[block] = (margin - self._base) / len(block) if np.isfinite(margin) else 0
            chosen = np.argsort(-self.gains, kind="stable")[: room // 2]
        rows = space.moved(space.rest, self.parts[chosen], self.levels[chosen])
        margins, reached = self.oracle(rows)
        self.gains[chosen] = np.where(np.isfinite(margins), margins - self._base, 0)
        return rows, margins, reached

    def _stack(self) -> None:
        """Pile up each part's best move: by gain for the price, and by gain alone."""
        piles = []
        for worth in (self._worth(), self.gains):
            order = np.argsort(-worth, kind="stable")
            order = order[np.sort(np.unique(self.parts[order], return_index=True)[1])][: self.space.most]
            piles.append(self.space.stacked(self.space.rest, self.parts[order], self.levels[order], self._share // 2))
        self.oracle(np.concatenate(piles), self._share)

    def _survey(self) -> None:
        """Parts that stand in for one another hide from single removals. Remove many at once, and regress."""
        space, size = self.space, len(self.space.rest)
        for _ in range(2):
            samples = min(3 * self._share, self.oracle.left // 4, 1000)
            if samples < 8 or space.most < size:
                return
            found = leaders(space, self.oracle.hits, 1)
            odds = 0.15 + 0.55 * (found[0] != space.rest) if len(found) else np.full(size, 0.6)
            removed = self.rng.random((samples, size)) < odds * self.rng.uniform(0.5, 1.2, (samples, 1))
            self._surveyed.append((removed, self.oracle(removed.astype(np.int32))[0]))
            removed, margins = (np.concatenate(own) for own in zip(*self._surveyed, strict=True))
            if (known := np.isfinite(margins)).sum() < 2:
                return
            centred = removed[known] - removed[known].mean(axis=0)
            gram = centred @ centred.T + 3 * np.eye(len(centred))
            effects = centred.T @ np.linalg.solve(gram, margins[known] - margins[known].mean())
            self.gains = np.where(self.levels == 1, effects[self.parts], np.minimum(self.gains, effects[self.parts]))
            self._stack()

    def _worth(self) -> np.ndarray:
        return self.gains / (self.space.price(self.parts, self.levels) + self.space.toll + 1e-9)

    def _bound(self, best: np.ndarray) -> float:
        """No candidate that ranks worse than this will be shown, even once it is trimmed a little."""
        return 1.15 * float(self.space.rank(best).max()) if len(best) > self.count else np.inf

    def _open(self, rows: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Whether each row is within the bound, and is not just a better answer with additions."""
        ranks, ways = self.space.rank(rows), self.space.ways(rows)
        open_ = ranks < self._bound(best)
        for rank, own in zip(self.space.rank(best), self.space.ways(best), strict=True):
            open_ &= (ranks < rank) | (ways[:, own != 0] != own[own != 0]).any(axis=1)
        return open_

    def _beam(self, rows: np.ndarray, margins: np.ndarray) -> None:
        space, worth = self.space, self._worth()
        width = int(np.clip(2 * self._share // len(worth), 3, 16))
        promising = np.argsort(-worth, kind="stable")[: max(64, 4 * self._share // width)]
        bound = np.inf
        for _ in range(min(_DEEPEST, space.most - 1)):
            best = leaders(space, self.oracle.hits, self.count + 1)
            before, bound = bound, self._bound(best)
            if space.toll and before <= bound < np.inf:  # one more move did not pay its toll
                return
            usable = np.isfinite(margins) & (space.rank(rows) + space.toll < bound)
            rows, margins = rows[usable], margins[usable]
            if not len(rows) or self.oracle.left < 7 * self._share:
                return
            thrift = (margins - self._base) / (space.rank(rows) + 1e-9)
            orders = np.argsort(-thrift, kind="stable"), np.lexsort((space.rank(rows), -margins))
            beam = _unlike(space, rows[np.column_stack(orders).ravel()[: 40 * width]], width)
            moves = np.repeat(promising, len(beam))
            rows = space.moved(np.tile(beam, (len(promising), 1)), self.parts[moves], self.levels[moves])
            rows = rows[self._open(rows, best)]
            rows = rows[~self.oracle.knows(rows)][: self._share]
            margins, reached = self.oracle(rows)
            rows, margins = rows[~reached], margins[~reached]

    def _scatter(self) -> bool:
        """Random changes of every size, half of them to the nearest miss. False once nothing new turns up."""
        space, rng, before = self.space, self.rng, self.oracle.spent
        shape = self._share, len(space.rest)
        sizes = np.ceil(space.most ** rng.random((shape[0], 1)))
        levels = rng.integers(space.sizes, size=shape)
        levels = np.where(rng.random(shape) < 0.3, rng.integers(2, size=shape) * (space.sizes - 1), levels)
        turns = np.argsort(np.argsort(rng.random(shape) + (space.sizes == 1), axis=1), axis=1)
        starts = np.where(rng.random((shape[0], 1)) < 0.5, space.rest, self.oracle.miss)
        self.oracle(np.where(turns < sizes, levels, starts).astype(np.int32))
        return self.oracle.spent > before

    def _trade(self, answers: np.ndarray) -> None:
        """Give up some of one change for another move, wherever that would rank better."""
        space, rng, tries = self.space, self.rng, 4 * self._share
        parents = answers[rng.integers(len(answers), size=tries)]
        given = (rng.random(parents.shape, np.float32) * (parents != space.rest)).argmax(axis=1)
        kept = rng.random(tries) * (rng.random(tries) < 0.5) * space.ordered[given]
        span = parents[np.arange(tries), given] - space.rest[given]
        rows = space.moved(parents, given, space.rest[given] + (kept * span).astype(int))
        odds = 1 / (5 + np.argsort(np.argsort(-self._worth(), kind="stable")))
        moves = rng.choice(len(odds), tries, p=odds / odds.sum())
        rows = space.moved(rows, self.parts[moves], self.levels[moves])
        self.oracle(rows[space.rank(rows) < space.rank(parents)], self._share // 2)


def _moves(space: Space, room: int) -> tuple[np.ndarray, np.ndarray]:
    """Every part's first probe, then every part's second, and so on while there is room."""
    parts = np.concatenate([np.full(len(own.probes), part) for part, own in enumerate(space.domains)])
    turns = np.concatenate([np.arange(len(own.probes)) for own in space.domains])
    order = np.argsort(turns, kind="stable")[: max(room, int((turns < 2).sum()))]
    return parts[order], np.concatenate([own.probes for own in space.domains]).astype(int)[order]


def _unlike(space: Space, rows: np.ndarray, most: int) -> np.ndarray:
    """The first rows, with at most two for any set of parts."""
    seen: dict[bytes, list[bytes]] = {}
    kept: list[np.ndarray] = []
    for row in rows:
        if len(kept) == most:
            break
        if len(like := seen.setdefault((row != space.rest).tobytes(), [])) < 2 and row.tobytes() not in like:
            like.append(row.tobytes())
            kept.append(row)
    return np.array(kept)
