"""Swap each part's values on real rows and on an explainer's samples, and measure how the model responds."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from unmask.core.errors import ModelError
from unmask.core.model import Label, Model
from unmask.core.predictor import Predictor
from unmask.workflows.fooling.evidence import (
    Share,
    SwapEffect,
    bootstrap_weights,
    fit_surrogate,
    nudged,
    remaining_effect,
    swapped,
    switches,
)
from unmask.workflows.fooling.result import HIDDEN
from unmask.workflows.fooling.samples import NumericTable

_PROBES = 1000  # samples of each kind
_TESTED, _MATTERS = 8, 0.02  # the most columns to test, and the least share of the answers' variance that each has
_FITS = 3
_SURVEY = 4000  # samples of each kind, shared among the columns, to see which ones move the model
_DECOYS = 0.75  # of the response to samples, from columns that do not matter on real rows
_RESPONDS = 0.2  # on real rows, the model must show this share of the effect that the surrogate expects
_SELDOM = 0.08  # of swaps change a column's value
_NUDGE = 3e-7  # relative: just enough to change a float32


class RowScorer:
    """Maps encoded rows to the target's score: a probability, where the model has any.

    The default target is the second of two classes, or else the output that varies most over `rows`.
    """

    def __init__(self, model: Model, encoded: NumericTable, rows: np.ndarray, target: Label | None) -> None:
        self.predictor = Predictor(model)
        self._encoded = encoded
        first, scale = encoded.frame(rows[:1]), "auto"
        answer = self.predictor.answer(first, target, scale)
        if answer.probabilities and answer.readout.scale not in ("probability", "raw"):
            scale = "probability"
            answer = self.predictor.answer(first, target, scale)
        self.answer = answer
        outputs = self._outputs(rows)
        if target is None and answer.labels:
            spreads = [replace(answer.readout, index=i)(outputs).std() for i in range(len(answer.labels))]
            index = 1 if len(spreads) == 2 and answer.prediction is not None else int(np.argmax(spreads))
            self.answer = self.predictor.answer(first, answer.labels[index], scale)
        self.real_scores = self.answer.readout(outputs)

    def _outputs(self, values: np.ndarray) -> np.ndarray:
        outputs = self.predictor.outputs(self._encoded.frame(values), len(values), self.answer)
        if not np.isfinite(outputs).all():
            raise ModelError(
                f"{self.predictor.model.name} returned NaN or infinity. Check the rows for values that it cannot take."
            )
        return outputs

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.answer.readout(self._outputs(values))


class SwapTest:
    """The surrogate is fitted to some of the real rows. The others, repeated if few, are `rows`, and test it."""

    def __init__(
        self,
        scorer: RowScorer,
        rows: np.ndarray,
        numeric: np.ndarray,
        column_parts: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        held_out = min(2 * len(rows) // 5, _PROBES)
        sources = np.arange(_PROBES) % held_out
        self._score, self._column_parts = scorer, column_parts
        self._all_rows, self._rng = rows, rng
        self.rows, answers = rows[sources], scorer.real_scores[sources]
        self._donors = rows[rng.integers(len(rows), size=_PROBES)]
        self._weights = bootstrap_weights(sources, rng)
        self._bounded = bool(scorer.real_scores.min() >= 0 and scorer.real_scores.max() <= 1)
        used = np.isfinite(rows[held_out:]).any(axis=0)
        for _ in range(_FITS):
            self._surrogate = fit_surrogate(rows[held_out:], scorer.real_scores[held_out:], numeric, used)
            self.fit, self.reliance = self._permutation_importance(answers)
            leading = np.argsort(-self.reliance, kind="stable")[:_TESTED].tolist()
            real = {part: self._swap_real(self.rows, part) for part in leading if self.reliance[part] >= _MATTERS}
            self._real = {part: swap for part, swap in real.items() if swap.slopes(self._weights[0]) >= _RESPONDS}
            # A column that the model ignores may have taken the credit of one that it resembles.
            proxies = np.isin(column_parts, list(real.keys() - self._real.keys()))
            used = used & ~proxies
            if not proxies.any() or not used.any():
                break

    def _permutation_importance(self, answers: np.ndarray) -> tuple[float, np.ndarray]:
        """The surrogate's R², and half of what it loses when each part is swapped."""
        parts = self._column_parts.max() + 1
        if np.ptp(answers) <= 1e-9 * np.abs(answers).max():
            return 0.0, np.zeros(parts)
        error = np.mean((self._surrogate(self.rows) - answers) ** 2)
        errors = np.array([np.mean((self._surrogate(self._swap(self.rows, i)) - answers) ** 2) for i in range(parts)])
        return float(max(1 - error / answers.var(), 0)), np.maximum(errors - error, 0) / (2 * answers.var())

    def _swap(self, samples: np.ndarray, part: int) -> np.ndarray:
        return swapped(samples, self._column_parts == part, self._donors[: len(samples)])

    def _swap_real(self, samples: np.ndarray, part: int) -> SwapEffect:
        return self._swap_effect(samples, part, self.rows, self._donors)

    def _swap_effect(self, samples: np.ndarray, part: int, first: np.ndarray, second: np.ndarray) -> SwapEffect:
        pairs = np.vstack([swapped(samples, self._column_parts == part, donors) for donors in (first, second)])
        before, after = self._score(pairs).reshape(2, -1)
        return SwapEffect(before, after, np.diff(self._surrogate(pairs).reshape(2, -1), axis=0)[0])

    def sensitivities(self, samples: np.ndarray) -> np.ndarray:
        """How much swapping each part moves the model on these samples, as shares of their total."""
        parts = self._column_parts.max() + 1
        subset = samples[: int(np.clip(_SURVEY // parts, 30, 300))]
        before, donors = self._score(subset), samples[-len(subset) :]
        moves = []
        for chunk in np.array_split(np.arange(parts), 1 + parts * len(subset) // (2 * _SURVEY)):
            batch = np.vstack([swapped(subset, self._column_parts == part, donors) for part in chunk])
            after = self._score(batch).reshape(len(chunk), -1)
            moves += np.mean((after - before) ** 2, axis=1).tolist()
        return np.array(moves) / (sum(moves) or 1)

    def remaining_effects(self, samples: np.ndarray, responses: np.ndarray) -> dict[int, tuple[Share, bool]]:
        """For each tested part, the share of its effect on real rows that is left on these, and if lookups explain it.

        A real value may make a sample look real again, so the samples' own values are swapped too. A model that looks
        up a code also ignores those, so they are evidence only if they switch the model to decoys.
        """
        shares, previous = {}, np.roll(samples, 1, axis=0)
        follows_decoys = responses[self.reliance < _MATTERS].sum() > _DECOYS
        for part, real in self._real.items():
            probed = self._swap_real(samples, part)
            if (share := self._share(part, probed)) and share.lost:
                shares[part] = share, self._lookup_explains(share, samples, part, own_values=False)
                continue
            own = self._swap_effect(samples, part, samples, previous) if follows_decoys else None
            if own and (own_share := self._share(part, own)) and own_share.lost:
                scales = self._on_each_scale(real, probed, self._swap_real(previous, part), own)
                switched = all(switches(*swaps) for swaps in scales)
                lookup = not switched or self._lookup_explains(own_share, samples, part, own_values=True)
                shares[part] = own_share, lookup
            elif share:
                shares[part] = share, False
        return shares

    def _share(self, part: int, probed: SwapEffect) -> Share | None:
        estimates = [remaining_effect(a, b, self._weights) for a, b in self._on_each_scale(self._real[part], probed)]
        return max(filter(None, estimates)) if estimates[0] else None

    def _lookup_explains(self, lost: Share, samples: np.ndarray, part: int, own_values: bool) -> bool:
        """Whether an honest comparison, such as `sex == 0` or `rooms >= 3`, could leave so little of the part's effect.

        It could if real values in the other columns that matter bring back half of the effect, or if real rows lose it
        too when the columns in use are nudged. A trained detector accepts a nudged row.
        """

        def effect(rows: np.ndarray, donors: np.ndarray) -> float:
            probed = self._swap_effect(rows, part, rows, donors) if own_values else self._swap_real(rows, part)
            share = self._share(part, probed)
            return share.left if share else 0

        # A column that seldom varies can be a rule's condition, and yet account for little of the variance.
        matter = (self.reliance >= _MATTERS)[self._column_parts] | ((self.rows != self._donors).mean(axis=0) < _SELDOM)
        repaired = swapped(samples, matter & (self._column_parts != part), self.rows)
        if effect(repaired, np.roll(repaired, 1, axis=0)) >= HIDDEN:
            return True
        columns = zip(samples.T, self._all_rows.T, strict=True)
        unseen = np.array([not np.isin(values[~np.isnan(values)], real).all() for values, real in columns])
        steps = _NUDGE * (unseen & (np.abs(np.modf(samples)[0]) > 0).any(axis=0) & self._used)
        needed = max(lost.left, 0) + HIDDEN
        fails = (effect(nudged(self.rows, way), nudged(self._donors, way)) < needed for way in (steps, -steps))
        # A threshold fails one way only, and cannot switch the model to what no real value makes it do.
        return all(fails) if own_values else any(fails)

    @cached_property
    def _used(self) -> np.ndarray:
        """Whether each column's real values change the answers. Rare values are tried as often as common ones."""
        donors = np.empty_like(self.rows)
        for part in range(self._column_parts.max() + 1):
            columns = self._column_parts == part
            donors[:, columns] = self._rng.choice(np.unique(self._all_rows[:, columns], axis=0), len(donors))
        return self.sensitivities(np.vstack([self.rows, donors]))[self._column_parts] > 0

    def _on_each_scale(self, *swaps: SwapEffect) -> list[tuple[SwapEffect, ...]]:
        """A probability near 0 or 1 cannot move far, so the log-odds count too."""
        if not self._bounded:
            return [swaps]
        seen = np.concatenate([(swap.before, swap.after) for swap in swaps])
        margins = np.minimum(seen, 1 - seen)
        floor = max(margins[margins > 0].min(initial=0.01), 1e-15)
        return [swaps, tuple(swap.as_log_odds(floor) for swap in swaps)]
