"""LEMNA (Guo et al. 2018): a mixture of regressions whose neighbouring coefficients are held together."""

from dataclasses import dataclass

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.errors import BudgetError
from unmask.core.question import Question
from unmask.methods.background import neighbourhood, sample_note
from unmask.methods.settings import at_least
from unmask.numerics.fused_lasso import fused_lasso
from unmask.numerics.regression_mixture import fit_mixture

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

        # Components start on shells at different distances from the input, and overlap.
        count = int(np.clip(len(masks) // (2 * features.shape[1] + 4), 1, self.components))
        shell = np.argsort(np.argsort(masks.sum(axis=1), kind="stable")) * count // len(masks)
        mixture = fit_mixture(features, scores, 0.9 * np.eye(count)[shell] + 0.1 / count, bound)
        own = int(mixture.membership[0].argmax())
        values[players] = mixture.coefficients[own]

        weights = mixture.membership[:, own]
        misfit = weights @ (scores - features @ values[players] - mixture.intercepts[own]) ** 2
        spread = weights @ (scores - np.average(scores, weights=weights)) ** 2
        settings = {
            "samples": len(masks) - 1,
            "components": len(mixture.intercepts),
            "fusion": float(bound) if np.isfinite(bound) else None,
            "share of samples in the component": float(weights.mean()),
            "fit": float(1 - misfit / spread) if spread > 0 else 1.0,
        }
        return Attribution(values, None, scores[1], settings=settings, notes=sample_note(question, references, False))
