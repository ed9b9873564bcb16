"""LIME (Ribeiro et al. 2016): a linear model fitted to the neighbourhood of the input."""

from dataclasses import dataclass

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.methods.background import neighbourhood, sample_note
from unmask.methods.settings import at_least
from unmask.numerics.ridge import ridge
from unmask.numerics.sampling_error import error_of_mean


@dataclass(frozen=True)
class Lime:
    """Fit a weighted ridge regression to the scores of random subsets. Every part stays in the fit.

    `settings["fit"]` is the weighted R² on samples left out one at a time, so overfitting cannot raise it.
    """

    #: Random subsets; by default what the budget allows.
    samples: int | None = None
    #: A sample's weight is exp(-(share of parts removed / width)²).
    width: float = 0.75
    penalty: float = 0.01

    def __post_init__(self) -> None:
        at_least(self, samples=4, width=0.05, penalty=1e-9)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        masks, references, table = neighbourhood(question, self.samples, rng)
        players = question.parts.differs(references).any(axis=0)
        # A subset that was drawn several times is one sample of greater weight, or leaving it out would test nothing.
        _, first, counts = np.unique(np.packbits(masks, axis=1), axis=0, return_index=True, return_counts=True)
        weights = counts * np.exp(-(((1 - masks[first].mean(axis=1)) / self.width) ** 2))
        fit = ridge(masks[first][:, players], table[first], weights, self.penalty)
        values, errors = np.zeros((2, question.size))
        values[players] = fit.coefficients.mean(axis=1)
        errors[players] = np.hypot(fit.errors, error_of_mean(fit.coefficients.T, question.references))
        notes = sample_note(question, references)
        if fit.r2 < 0.5:
            notes += (f"The linear fit is poor: on subsets left out of it, its R² is {max(fit.r2, 0):.0%}.",)
        determined = len(first) > players.sum() + 1
        settings = {"samples": len(masks) - 1, "fit": fit.r2}
        return Attribution(values, errors if determined else None, table[1].mean(), settings=settings, notes=notes)
