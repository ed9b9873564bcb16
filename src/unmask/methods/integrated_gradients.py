"""Integrated gradients (Sundararajan et al. 2017), with steps added where the integral does not close."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.gradients import Gradients
from unmask.core.question import Question
from unmask.methods.background import plan_references, sample_note
from unmask.methods.settings import at_least
from unmask.methods.softplus import GradientMethod
from unmask.numerics.sampling_error import error_of_mean

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_SPLIT = 2 * len(_NODES) + 1  # steps to halve a stretch
_FIRST = 2 + len(_NODES)
_OPEN = 24  # stretches that can still be halved; the rest are summed, which bounds the memory

#: A graph costs little beside the call, so its path starts in several stretches. Degrees change fastest near zero.
_GRAPH_CUTS = (np.linspace(0, 1, 7) ** 1.5).tolist()


@dataclass(frozen=True)
class _Stretch:
    """A piece of the path: its ends, the mean score at each, and its integral for each baseline and part."""

    ends: tuple[float, float]
    scores: tuple[float, float]
    values: np.ndarray
    #: The integral for each element, as a mean over the baselines.
    elements: np.ndarray

    @property
    def gap(self) -> float:
        return float(self.values.sum(axis=1).mean() - (self.scores[1] - self.scores[0]))


@dataclass(frozen=True)
class IntegratedGradients(GradientMethod):
    """Integrate the gradient along the straight path from each baseline to the input.

    Each stretch of the path must add up to the change in the output along it. The stretch that misses by most
    is halved until the total closes.
    """

    #: The accepted gap in the total, as a share of how far the output moves along the path.
    tolerance: float = 0.005
    max_steps: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, tolerance=0, max_steps=_FIRST)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        budget = question.budget
        usual_steps = int(np.clip(budget.left // min(question.references, 2), _FIRST, 64))
        references = plan_references(question, usual_steps, rng)
        slopes = self.gradients(question)
        path = _Path(slopes, slopes.baselines(references))
        most = min(self.max_steps, budget.left // len(references))

        on_graph, cuts = question.model.input_kind == "graph", [0.0, 1.0]
        if on_graph and most > len(_NODES) * (len(_GRAPH_CUTS) - 1) + len(_GRAPH_CUTS):
            path.foresee(cuts := _GRAPH_CUTS, cuts)
        seen = [path.score(cut) for cut in cuts]
        stretches = [path.stretch(*own) for own in zip(pairwise(cuts), pairwise(seen), strict=True)]
        base, top, steps = seen[0], seen[-1], len(cuts) + len(_NODES) * len(stretches)
        settled, settled_gap, elements = np.zeros_like(stretches[0].values), 0.0, np.zeros_like(slopes.point)
        while True:
            gaps = np.array([stretch.gap for stretch in stretches])
            gap, allowed = (settled_gap + gaps.sum(), self.tolerance * (abs(top - base) * 0.9 + np.ptp(seen) * 0.1))
            allowed += 1e-6 * np.abs(seen).max()  # rounding
            if on_graph:  # edges pull both ways, and the output may end near where it began
                allowed = max(allowed, self.tolerance * np.abs(settled + sum(own.values for own in stretches)).sum())
            # Gaps of opposite signs can cancel by luck, so each must be small too.
            closed = max(abs(gap), np.abs(gaps).max() / (1 + 2 * on_graph)) <= allowed
            if (closed and len(stretches) >= 4) or steps + _SPLIT > most:
                break
            widths = [stretch.ends[1] - stretch.ends[0] for stretch in stretches]
            worst = stretches.pop(int(np.argmax(widths if closed else np.abs(gaps))))
            middle = sum(worst.ends) / 2
            if on_graph:
                path.foresee([worst.ends[0], middle, worst.ends[1]], [middle])
            seen.append(path.score(middle))
            stretches.append(path.stretch((worst.ends[0], middle), (worst.scores[0], seen[-1])))
            stretches.append(path.stretch((middle, worst.ends[1]), (seen[-1], worst.scores[1])))
            steps += _SPLIT
            if len(stretches) > _OPEN:
                best = stretches.pop(int(np.argmin([abs(stretch.gap) for stretch in stretches])))
                settled, settled_gap = settled + best.values, settled_gap + best.gap
                elements += best.elements

        slopes.refuse_unreachable()
        values = settled + sum(stretch.values for stretch in stretches)
        notes = sample_note(question, references) + self.notes(slopes)
        if slopes.baseline_name:
            notes += (f"The path starts from {slopes.baseline_name}.",)
        if on_graph and budget.left and self.softplus is None:
            empty = float(question.scores(np.zeros((1, question.size), dtype=bool))[0])
            if abs(empty - base) > max(allowed, 0.02 * np.ptp(seen)):
                notes += (f"The base is that of the path. With every part really removed, the output is {empty:.4g}.",)
        if abs(gap) > allowed:
            notes += (f"The integral has not converged: after {steps} steps its total is off by {gap:.3g}.",)
        errors = error_of_mean(values, question.references) if len(references) < question.references else None
        settings = {"steps": steps, "gap": float(gap), "converged": bool(abs(gap) <= allowed)}
        finer = None if slopes.embedded else elements + sum(stretch.elements for stretch in stretches)
        real = self.softplus is None  # otherwise the values add up to the smoothed network's output, not the model's
        start = base if real else None
        return Attribution(values.mean(axis=0), errors, start, False, real, settings, notes, elements=finer)


def _inside(ends: tuple[float, float]) -> np.ndarray:
    return ends[0] + (ends[1] - ends[0]) / 2 * (_NODES + 1)


@dataclass(frozen=True)
class _Path:
    slopes: Gradients
    baselines: np.ndarray
    #: The score and the gradient at positions that were visited ahead of their turn, from a single baseline.
    known: dict[float, tuple[float, np.ndarray]] = field(default_factory=dict)

    def foresee(self, cuts: list[float], scored: list[float]) -> None:
        """Visit in one batch what the stretches between these cuts, and the scores of these positions, will need."""
        positions = np.concatenate([scored, *(_inside(ends) for ends in pairwise(cuts))])
        if len(positions) <= self.slopes.batch:
            start, point = self.baselines[0], self.slopes.point
            found = self.slopes.at(start + np.multiply.outer(positions.astype(point.dtype), point - start))
            self.known.update(zip(positions.tolist(), zip(*found, strict=True), strict=True))

    def score(self, position: float) -> float:
        return float(self._visit(np.array([position]), np.zeros(1))[0].mean())

    def stretch(self, ends: tuple[float, float], scores: tuple[float, float]) -> _Stretch:
        half = (ends[1] - ends[0]) / 2
        return _Stretch(ends, scores, *self._visit(_inside(ends), half * _WEIGHTS)[1:])

    def _visit(self, positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores at each position for each baseline, and weighted sums of the slopes, as a stretch holds them."""
        slopes, count = self.slopes, len(self.baselines)
        scores, pooled, elements = [], [], np.zeros_like(slopes.point)
        for start in range(0, len(positions) * count, slopes.batch):
            node, row = np.divmod(np.arange(start, min(start + slopes.batch, len(positions) * count)), count)
            direction = slopes.point - self.baselines[row]
            along = positions[node].astype(direction.dtype).reshape(-1, *[1] * slopes.point.ndim)
            if positions[node[0]] in self.known:
                score, gradient = map(np.array, zip(*map(self.known.pop, positions[node]), strict=True))
            else:
                score, gradient = slopes.at(self.baselines[row] + along * direction)
            scores.append(score)
            pooled.append(slopes.pool(gradient := gradient * direction) * weights[node, None])
            elements += np.tensordot(weights[node] / count, gradient, 1)
        return np.concatenate(scores), np.vstack(pooled).reshape(len(positions), count, -1).sum(axis=0), elements
