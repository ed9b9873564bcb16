"""Shapley values: each part's mean contribution over all orders in which the parts could arrive."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import comb

from unmask.core.attribution import Attribution
from unmask.core.errors import InputError
from unmask.core.parts import NEEDS_BACKGROUND
from unmask.core.protocols import is_structured
from unmask.core.question import Question
from unmask.core.structure import StructureError
from unmask.core.threads import thread_count
from unmask.methods.shapley.enumeration import enumerate_subsets, enumeration_calls
from unmask.methods.shapley.permutations import sample_permutations
from unmask.methods.shapley.regression import MOST_PARTS, fewest_masks, sample_subsets
from unmask.methods.shapley.structural import black_box_note, solve

PLENTY = 8  # subsets a part, at which sampled values are precise
_MOST_WANTED = 128  # subsets: as many as the check may take to judge the values, however large the network
_FEW_REFERENCES = 256


def _noise_gain(question: Question) -> float:
    """Subsets of size k weigh 1 / (n C(n-1, k)) each. The whole input's one score serves every background row."""
    size = question.size
    squares = 2 * np.sum(1 / comb(size - 1, np.arange(size))) - 1
    return float(np.sqrt(1 + squares / question.references) / size)


@dataclass(frozen=True)
class Shapley:
    """Exact where the budget allows, otherwise sampled, with standard errors. The values add up to the output.

    Tree ensembles and linear models are solved exactly, whatever the size of the background.
    """

    #: Also give each pair's interaction. Those are never sampled: it is an error if they cannot be exact.
    interactions: bool = False
    #: Use nothing but the model's predictions.
    black_box: bool = False

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        notes: tuple[str, ...] = ()
        try:
            if not self.black_box and is_structured(question.model):
                return solve(question, rng, thread_count()).attribution(question, self.interactions)
        except StructureError as reason:
            notes = (black_box_note(reason),)
        if not question.references:
            raise InputError(" ".join([NEEDS_BACKGROUND, *notes]))
        attribution = self._from_predictions(question, rng)
        return replace(attribution, notes=notes + attribution.notes, noise_gain=_noise_gain(question))

    def _from_predictions(self, question: Question, rng: np.random.Generator) -> Attribution:
        budget = question.budget
        if self.interactions or (budget.affords(question.references) and budget.affords(enumeration_calls(question))):
            budget.need(calls := int(enumeration_calls(question)))
            question.predictor.expect(calls)
            return enumerate_subsets(question, self.interactions)
        enough = question.references * max(512, PLENTY * question.size)
        wanted = min(PLENTY * question.size, _MOST_WANTED) + 1  # and the empty subset
        return sample(question, budget.plan(fewest_calls(question), enough, wanted), rng)


def fewest_calls(question: Question) -> int:
    """The least that `sample` can work with."""
    if question.references == 1 and question.size <= MOST_PARTS:
        return fewest_masks(question.size)
    return 4 * question.size * min(question.references, 2) + 2


def sample(question: Question, calls: int, rng: np.random.Generator) -> Attribution:
    """With few background rows, a regression on many subsets is the most accurate sampler. With many, it pays to give
    each row a few permutations of its own.
    """
    size, references = question.size, question.references
    question.predictor.expect(calls)
    suits_regression = references == 1 or (
        references <= _FEW_REFERENCES and calls >= 2 * fewest_masks(size) * references
    )
    if suits_regression and size <= MOST_PARTS:
        return sample_subsets(question, calls, rng)
    return sample_permutations(question, calls, rng)
