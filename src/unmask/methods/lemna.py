"""LEMNA (Guo et al. 2018): a mixture of regressions whose neighbouring coefficients are held together."""

from dataclasses import dataclass

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.errors import BudgetError
from unmask.core.question import Question
from unmask.methods.background import neighbourhood, sample_note
from unmask.methods.settings import at_least
from unmask.numerics.fused_lasso import fused_lasso
from unmask.numerics.regression_mixture import Mixture, fit_mixture

MOST_PARTS = 2048


@dataclass(frozen=True)
class Lemna:
    """Fit several linear models to the neighbourhood, and report the one that the input belongs to.

    Suits sequences, where neighbouring parts act together, and models that are not linear near the input.
    `settings["fit"]` is the R² of the reported component on the samples that belong to it.
    """

    samples: int | None = None
    components: int = 3
    #: The bound on sum |value[j] - value[j-1]|, on the explanation's scale. By default there is none for
    #: columns, which have no order, and for sequences it is 80% of that sum in a plain linear fit.
    fusion: float | None = None

    def __post_init__(self) -> None:
        at_least(self, samples=4, components=1, fusion=0)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        if question.size > MOST_PARTS:
            raise BudgetError(f"lemna takes at most {MOST_PARTS:,} parts, not {question.size:,}. Use larger parts.")
        masks, references, table = neighbourhood(question, self.samples, rng)
        players = question.parts.differs(references).any(axis=0) | question.parts.ordered
        features, scores = masks[:, players].astype(float), table.mean(axis=1)
        values = np.zeros(question.size)
        if not players.any():
            return Attribution(values, base=scores[1])
        bound = np.inf if self.fusion is None else self.fusion
        if self.fusion is None and question.parts.ordered:
            bound = 0.8 * np.abs(np.diff(fused_lasso(features, scores, np.ones(len(scores)), np.inf)[0])).sum()

        mixture = self._fit(masks.sum(axis=1), features, scores, bound)
        component = int(mixture.membership[0].argmax())
        values[players] = mixture.coefficients[component]

        weights = mixture.membership[:, component]
        misfit = weights @ (scores - features @ values[players] - mixture.intercepts[component]) ** 2
        spread = weights @ (scores - np.average(scores, weights=weights)) ** 2
        settings = {
            "samples": len(masks) - 1,
            "components": len(mixture.intercepts),
            "fusion": float(bound) if np.isfinite(bound) else None,
            "share of samples in the component": float(weights.mean()),
            "fit": float(1 - misfit / spread) if spread > 0 else 1.0,
        }
        return Attribution(values, None, scores[1], settings=settings, notes=sample_note(question, references, False))

    def _fit(self, kept: np.ndarray, features: np.ndarray, scores: np.ndarray, bound: float) -> Mixture:
        """The largest mixture in which the input's component has a sample without each part.

        A mixture can split the samples by whether the strongest part is there. The input's component then never sees
        that part removed, and would give it no weight.
        """
        most = int(np.clip(len(kept) // (2 * features.shape[1] + 4), 1, self.components))
        ranks = np.argsort(np.argsort(kept, kind="stable"))
        for count in range(most, 0, -1):
            # Components start on shells at different distances from the input, and overlap.
            shells = ranks * count // len(kept)
            mixture = fit_mixture(features, scores, 0.9 * np.eye(count)[shells] + 0.1 / count, bound)
            weights = mixture.membership[:, mixture.membership[0].argmax()]
            if (weights @ (1 - features) >= 0.5).all():
                break
        return mixture
