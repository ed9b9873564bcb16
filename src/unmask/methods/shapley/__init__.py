"""Shapley values: each part's mean contribution over all orders in which the parts could arrive."""

from dataclasses import dataclass

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.methods.shapley.enumeration import enumerate_subsets, enumeration_calls
from unmask.methods.shapley.permutations import sample_permutations
from unmask.methods.shapley.regression import MOST_PARTS, fewest_masks, sample_subsets

_FEW_REFERENCES = 256


@dataclass(frozen=True)
class Shapley:
    """Exact where the budget allows, otherwise sampled, with standard errors. The values add up to the output.

    Sampling takes one of two routes. With few background rows, a regression on many subsets is the most
    accurate. With many, it pays to give each row a few permutations of its own.
    """

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        budget, size, references = question.budget, question.size, question.references
        if budget.affords(references) and budget.affords(enumeration_calls(question)):
            return enumerate_subsets(question)
        masks = fewest_masks(size)
        least = masks if references == 1 and size <= MOST_PARTS else 4 * size * min(references, 2) + 2
        calls = budget.plan(least, enough=references * max(512, 8 * size))
        question.expect(calls)
        suits_regression = references == 1 or (references <= _FEW_REFERENCES and calls >= 2 * masks * references)
        if suits_regression and size <= MOST_PARTS:
            return sample_subsets(question, calls, rng)
        return sample_permutations(question, calls, rng)
