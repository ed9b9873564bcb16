"""Occlusion: remove one part at a time."""

from dataclasses import dataclass

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.methods.background import plan_references, sample_note
from unmask.numerics.sampling_error import error_of_mean


@dataclass(frozen=True)
class Occlusion:
    """Score each part by how far the output falls without it.

    Cheap, but blind to redundancy: two parts that say the same thing both score zero.
    """

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        size = question.size
        references = plan_references(question, size + 1, rng)
        chunks = np.array_split(np.arange(size), 1 + size**2 // 2**24)
        without = [question.table(np.arange(size) != chunk[:, None], references) for chunk in chunks]
        drops = question.output - np.vstack(without).T  # (references, parts)
        return Attribution(
            drops.mean(axis=0),
            error_of_mean(drops, question.references),
            float(question.scores(np.zeros((1, size), dtype=bool), references)[0]),
            exact=len(references) == question.references,
            noise_gain=float(np.sqrt(1 + 1 / len(references))),
            notes=sample_note(question, references),
        )
