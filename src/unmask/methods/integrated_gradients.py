"""Integrated gradients (Sundararajan et al. 2017), with steps added where the integral does not close."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.gradients import Gradients
from unmask.core.question import Question
from unmask.methods.background import plan_references, sample_note
from unmask.methods.settings import at_least
from unmask.methods.softplus import GradientMethod
from unmask.numerics.sampling_error import error_of_mean
from unmask.report.words import number

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_SPLIT_STEPS = 2 * len(_NODES) + 1  # steps to halve a segment
_MIN_STEPS = 2 + len(_NODES)
_MAX_OPEN = 24  # segments that can still be halved; the rest are summed, which bounds the memory

#: A graph costs little beside the call, so its path starts in several segments. Degrees change fastest near zero.
_GRAPH_CUTS = (np.linspace(0, 1, 7) ** 1.5).tolist()


@dataclass(frozen=True)
class _Segment:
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

    Each segment of the path must add up to the change in the output along it. The segment that misses by most
    is halved until the total closes.
    """

    #: The accepted gap in the total, as a share of how far the output moves along the path.
    tolerance: float = 0.005
    max_steps: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, tolerance=0, max_steps=_MIN_STEPS)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        budget = question.budget
        usual_steps = int(np.clip(budget.left // min(question.references, 2), _MIN_STEPS, 64))
        references = plan_references(question, usual_steps, rng)
        gradients = self.gradients(question)
        path = _Path(gradients, gradients.baselines(references))
        max_steps = min(self.max_steps, budget.left // len(references))

        on_graph, cuts = question.model.input_kind == "graph", [0.0, 1.0]
        if on_graph and max_steps > len(_NODES) * (len(_GRAPH_CUTS) - 1) + len(_GRAPH_CUTS):
            cuts = _GRAPH_CUTS
        cut_scores = [path.score(cut) for cut in cuts]
        segments = [
            path.segment(ends, scores) for ends, scores in zip(pairwise(cuts), pairwise(cut_scores), strict=True)
        ]
        base, top = cut_scores[0], cut_scores[-1]
        steps = len(cuts) + len(_NODES) * len(segments)
        # Totals over the segments that will not be halved again.
        closed_values, closed_gap, elements = np.zeros_like(segments[0].values), 0.0, np.zeros_like(gradients.point)
        while True:
            gaps = np.array([segment.gap for segment in segments])
            gap = closed_gap + gaps.sum()
            allowed = self.tolerance * (abs(top - base) * 0.9 + np.ptp(cut_scores) * 0.1)
            allowed += 1e-6 * np.abs(cut_scores).max()  # rounding
            if on_graph:  # edges pull both ways, and the output may end near where it began
                allowed = max(
                    allowed, self.tolerance * np.abs(closed_values + sum(segment.values for segment in segments)).sum()
                )
            # Gaps of opposite signs can cancel by luck, so each must be small too.
            converged = max(abs(gap), np.abs(gaps).max() / (3 if on_graph else 1)) <= allowed
            if (converged and len(segments) >= 4) or steps + _SPLIT_STEPS > max_steps:
                break
            widths = [segment.ends[1] - segment.ends[0] for segment in segments]
            worst = segments.pop(int(np.argmax(widths if converged else np.abs(gaps))))
            middle = sum(worst.ends) / 2
            cut_scores.append(path.score(middle))
            segments.append(path.segment((worst.ends[0], middle), (worst.scores[0], cut_scores[-1])))
            segments.append(path.segment((middle, worst.ends[1]), (cut_scores[-1], worst.scores[1])))
            steps += _SPLIT_STEPS
            if len(segments) > _MAX_OPEN:
                best = segments.pop(int(np.argmin([abs(segment.gap) for segment in segments])))
                closed_values, closed_gap = closed_values + best.values, closed_gap + best.gap
                elements += best.elements

        gradients.refuse_unreachable()
        values = closed_values + sum(segment.values for segment in segments)
        notes = sample_note(question, references) + self.notes(gradients)
        if gradients.baseline_name:
            notes += (f"The path starts from {gradients.baseline_name}.",)
        if on_graph and budget.left and self.softplus is None:
            empty = float(question.scores(np.zeros((1, question.size), dtype=bool))[0])
            if abs(empty - base) > max(allowed, 0.02 * np.ptp(cut_scores)):
                output = number(empty, digits=4)
                notes += (f"The base is that of the path. With every part really removed, the output is {output}.",)
        if abs(gap) > allowed:
            notes += (f"The integral has not converged: after {steps} steps its total is off by {number(gap)}.",)
        errors = error_of_mean(values, question.references) if len(references) < question.references else None
        settings = {"steps": steps, "gap": float(gap), "converged": bool(abs(gap) <= allowed)}
        finer = None if gradients.embedded else elements + sum(segment.elements for segment in segments)
        additive = self.softplus is None  # otherwise the values add up to the smoothed network's output
        return Attribution(
            values.mean(axis=0), errors, base if additive else None, False, additive, settings, notes, elements=finer
        )


def _quadrature_points(ends: tuple[float, float]) -> np.ndarray:
    return ends[0] + (ends[1] - ends[0]) / 2 * (_NODES + 1)


@dataclass(frozen=True)
class _Path:
    gradients: Gradients
    baselines: np.ndarray

    def score(self, position: float) -> float:
        return float(self._visit(np.array([position]), np.zeros(1))[0].mean())

    def segment(self, ends: tuple[float, float], scores: tuple[float, float]) -> _Segment:
        half = (ends[1] - ends[0]) / 2
        return _Segment(ends, scores, *self._visit(_quadrature_points(ends), half * _WEIGHTS)[1:])

    def _visit(self, positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The score at each position for each baseline, and weighted sums of gradients by part and by element."""
        gradients, count = self.gradients, len(self.baselines)
        scores, pooled, elements = [], [], np.zeros_like(gradients.point)
        for start in range(0, len(positions) * count, gradients.batch):
            node, row = np.divmod(np.arange(start, min(start + gradients.batch, len(positions) * count)), count)
            direction = gradients.point - self.baselines[row]
            along = positions[node].astype(direction.dtype).reshape(-1, *[1] * gradients.point.ndim)
            score, gradient = gradients.at(self.baselines[row] + along * direction)
            scores.append(score)
            gradient = gradient * direction
            pooled.append(gradients.pool(gradient) * weights[node, None])
            elements += np.tensordot(weights[node] / count, gradient, 1)
        return np.concatenate(scores), np.vstack(pooled).reshape(len(positions), count, -1).sum(axis=0), elements
