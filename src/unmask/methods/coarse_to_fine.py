"""Shapley values for an input of many parts: bisect groups to find the parts that matter, then measure those."""

from dataclasses import dataclass

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.methods.background import sample_note
from unmask.methods.pairs import free_pairs
from unmask.methods.shapley import Shapley, fewest_calls, sample
from unmask.methods.shapley.enumeration import enumerate_subsets, enumeration_calls
from unmask.methods.walk import Walk
from unmask.numerics.sampling_error import widen

_USUAL_CALLS = 1500
_BISECTING = 0.7  # of the calls
_NEGLIGIBLE = 0.005  # of the largest gain
_QUIET_PROBES = 24  # in a row, to conclude that no other part matters
_MOST_PLAYERS = 256
_FEWEST_SAMPLES, _MOST_SAMPLES = 32, 256  # of each leading part's effect
_MEDIAN_SQUARE = 0.455  # of a standard normal variable


@dataclass(frozen=True)
class CoarseToFine:
    """Open only the groups of parts that move the output: paragraphs, then their sentences, then their words.

    A part that matters takes about log2(parts) calls to find. The values estimate Shapley values, and add up to the
    output. The parts of a group that was not opened share its value, with errors that allow one of them to hold it
    all. Where most parts matter and the budget allows, this gives way to `Shapley`.
    """

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        budget, least, sampler = question.budget, 16 * question.size.bit_length(), fewest_calls(question)
        spare = budget.left - sampler  # calls that `Shapley` could do without
        if 0 <= spare < least:
            return Shapley(black_box=True)(question, rng)
        budget.need(least)
        calls = budget.left
        if budget.effort:
            calls = min(calls - calls // 8, budget.effort * max(_USUAL_CALLS, budget.usual, 2 * question.size))
        question.predictor.expect(calls)
        search, start, end = _Search(question, rng), budget.spent, budget.spent + calls

        if spare > 0:
            closed = search.bisect(start + min(spare // 2, max(least // 2, sampler // 6)))
            sparse = closed and search.probe(start + min(spare, calls // 2), most=question.size // 2)
        else:
            every_part = question.size + 2 if calls > question.size + least // 4 else 0
            closed = search.bisect(start + max(int(_BISECTING * calls), every_part))
            quiet = search.probe(end - (end - budget.spent) // (4 if search.flat else 2), most=question.size)
            sparse = closed and (quiet or search.flat)
        if sparse and (attribution := _as_small_game(question, search, end - budget.spent, rng)):
            return attribution
        if spare > 0:
            return Shapley(black_box=True)(question, rng)
        return _with_leaders_sampled(question, search, end - budget.spent, rng)


class _Search:
    """A first value for every part, and the single parts that were seen to move the output."""

    def __init__(self, question: Question, rng: np.random.Generator) -> None:
        self._question, self._rng = question, rng
        self.values, self.variances = np.zeros(question.size), np.zeros(question.size)
        #: Each part that was found, and the gain that it was seen with.
        self.found: dict[int, float] = {}
        #: Whether `bisect` saw no gain at all but those of the parts that it found.
        self.flat = False
        self._rounding = self._floor = 1e-9 * abs(question.output)

    def _walk(self, start: np.ndarray, arriving: np.ndarray) -> Walk:
        return Walk(self._question, start, arriving, int(self._rng.integers(self._question.references)), self._rng)

    def bisect(self, end: int) -> bool:
        """Split groups until `end` calls are spent. True if none that matters is left.

        A random half of the parts arrives in the presence of the other, and then the other way round. So no gain is
        measured on a nearly empty input, which is unlike the rest, and neighbours that cancel are often apart.
        """
        budget, half = self._question.budget, self._rng.random(self._question.size) < 0.5
        walks = self._walk(half, ~half), self._walk(~half, half)
        while True:
            gains, sizes = (np.concatenate(pair) for pair in zip(*((w.gains, w.sizes) for w in walks), strict=True))
            self._floor = max(self._rounding, _NEGLIGIBLE * np.abs(gains).max(initial=0))
            densities = gains**2 / sizes
            # Where most groups matter, a large one with a small gain holds parts that cancel.
            squares = gains**2 + (np.median(densities) if len(gains) else 0) * (sizes - 1)
            unopened = np.flatnonzero((sizes > 1) & (squares > self._floor**2))
            if not len(unopened) or budget.spent >= end:
                break
            # The largest gains, for breadth, and the most concentrated ones, so that single parts are reached.
            ranked = [unopened[np.argsort(-key[unopened])[: 1 + len(gains) // 32]] for key in (squares, densities)]
            chosen, first = np.union1d(*ranked)[: end - budget.spent], len(walks[0].gains)
            walks[0].split(chosen[chosen < first])
            walks[1].split(chosen[chosen >= first] - first)

        for walk in walks:
            self.values += walk.spread(walk.gains)
            self.variances += walk.spread(walk.gains**2 * (1 - 1 / walk.sizes))
            singles = walk.order[walk.bounds[:-1][(walk.sizes == 1) & (np.abs(walk.gains) > self._floor)]]
            self.found.update(zip(singles.tolist(), self.values[singles], strict=True))
        self.flat = np.count_nonzero(np.abs(gains) > self._rounding) == len(self.found)
        return not len(unopened)

    def probe(self, end: int, most: int) -> bool:
        """Look for parts that `bisect` missed, until `end` calls are spent. True if the rest do as their values say.

        The parts found so far are held absent, which uncovers an OR; present, which uncovers an AND; or at random.
        A random half of the rest arrives, before or after the other. A gain that is not foreseen is traced to a part.
        It gives up once more than `most` parts are found.
        """
        question, rng, size = self._question, self._rng, self._question.size
        quiet, turn, misses = 0, 0, list[float]()
        # With few parts the probes may all be cached, so their number is bounded too.
        while quiet < _QUIET_PROBES and question.budget.spent + 2 <= end and len(misses) < end:
            if len(self.found) > most:
                break
            found = np.isin(np.arange(size), list(self.found))
            held, half = rng.random(size) < (0, 1, rng.random())[turn % 3], rng.random(size) < 0.5
            walk = self._walk(np.where(found, held, ~half & bool(turn % 2)), half & ~found)
            miss = walk.gains.sum() - self.values[walk.order].sum()
            misses.append(miss**2 / max(len(walk.order), 1))
            quiet = quiet + 1 if abs(miss) <= self._floor else 0
            if not quiet:
                self._trace(walk, end)
            turn += bool(quiet) or not self.flat  # in a flat game, what uncovered one part will uncover the next
        self.variances += np.median(misses) / _MEDIAN_SQUARE if misses else 0
        return quiet == _QUIET_PROBES

    def _trace(self, walk: Walk, end: int) -> None:
        group = 0
        while walk.sizes[group] > 1 and self._question.budget.spent < end:
            walk.split(np.array([group]))
            misses = [abs(walk.gains[half] - self.values[walk.members(half)].sum()) for half in (group, group + 1)]
            group += int(np.argmax(misses))
        if walk.sizes[group] == 1 and abs(walk.gains[group]) > self._floor:
            self.found[int(walk.members(group)[0])] = walk.gains[group]
            self._floor = max(self._floor, _NEGLIGIBLE * abs(walk.gains[group]))


def _as_small_game(question: Question, search: _Search, calls: int, rng: np.random.Generator) -> Attribution | None:
    """Shapley values of the parts that were found, with all the rest as one more player. None if they are too many."""
    found = np.array(sorted(search.found), dtype=int)
    rest = ~np.isin(np.arange(question.size), found)
    owners = np.full(question.size, len(found))
    owners[found] = np.arange(len(found))
    small = question.grouped(owners)
    if small.size > _MOST_PLAYERS or calls < fewest_calls(small):
        return None
    calls = min(calls, question.references * max(512, 8 * small.size))
    small.predictor.expect(int(min(needed := enumeration_calls(small), calls)))
    game = enumerate_subsets(small, False) if needed <= calls else sample(small, calls, rng)
    assert game.errors is not None
    values, errors = game.values[owners], game.errors[owners]
    if rest.any():
        unforeseen = game.values[-1] - search.values[rest].sum()
        values[rest] = search.values[rest] + unforeseen / rest.sum()
        errors[found] = np.hypot(errors[found], unforeseen)  # parts that were not found may share their credit
        errors[rest] = np.sqrt(search.variances[rest] + (unforeseen**2 + game.errors[-1] ** 2) / rest.sum())
    settings = {"estimator": f"bisection, then {game.settings['estimator']}", "parts found": len(found)}
    pairs = [
        (int(found[i]), int(found[j]), value) for i, j, value in free_pairs(small, game, rng) or () if j < len(found)
    ]
    return Attribution(
        values, errors, game.base, additive=True, settings=settings, notes=game.notes, noise_gain=1, pairs=tuple(pairs)
    )


def _with_leaders_sampled(question: Question, search: _Search, calls: int, rng: np.random.Generator) -> Attribution:
    """The search's values, with those of the leading parts measured again on random subsets of every size."""
    size, values, variances = question.size, search.values, search.variances
    references = question.draw_references(calls // 4, rng)
    base = float(question.scores(np.zeros((1, size), dtype=bool), references)[0])
    calls -= len(references)
    strongest = sorted(search.found, key=lambda part: -abs(search.found[part]))
    bisected = [part for part in strongest if search.found[part] == values[part]]
    leaders = np.array(list(dict.fromkeys(bisected[:2] + strongest))[: max(calls // _FEWEST_SAMPLES, 6)], dtype=int)
    if len(leaders) and (count := min(calls // (len(leaders) + 1), _MOST_SAMPLES)) > 1:
        effects = np.array([_effects(question, leaders, (i + rng.random()) / count, rng) for i in range(count)])
        means = effects.mean(axis=0)
        if (again := np.isin(leaders, bisected)).any():  # the other single measurements are as far off as these were
            before = values[leaders[again]]
            variances += values**2 * np.sum((means[again] - before) ** 2) / np.sum(before**2)
        values[leaders] = means
        # The sizes are stratified, so the spread is that between neighbours.
        variances[leaders] = widen(np.sqrt(np.mean(np.diff(effects, axis=0) ** 2, axis=0) / 2), count - 1) ** 2 / count
    missing = question.output - base - values.sum()
    variances += missing**2 / size
    values += missing * variances / (variances.sum() or 1)
    settings = {"estimator": "bisection, then random subsets", "parts found": len(search.found)}
    notes = sample_note(question, references)
    return Attribution(values, np.sqrt(variances), base, additive=True, settings=settings, notes=notes, noise_gain=1)


def _effects(question: Question, parts: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """What each of these parts adds to one random subset that keeps this share of the others."""
    masks = np.tile(rng.random(question.size) < share, (len(parts) + 1, 1))
    masks[np.arange(len(parts)), parts] ^= True
    scores = question.paired_scores(masks, np.full(len(masks), rng.integers(question.references)))
    return (scores[-1] - scores[:-1]) * np.where(masks[-1, parts], 1, -1)
