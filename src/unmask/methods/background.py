"""Sharing a budget between masks and background rows, and saying how that was done."""

import numpy as np

from unmask.core.game import Game
from unmask.core.question import Question
from unmask.numerics.subsets import random_subsets


def plan_references(question: Question, each: int, rng: np.random.Generator) -> np.ndarray:
    """As many background rows as the budget allows at `each` calls a row; two at least, to measure their spread."""
    total = question.references
    references = question.draw_references(question.budget.plan(each * min(total, 2), each * total) // each, rng)
    question.predictor.expect(each * len(references))
    return references


def sample_note(question: Game, references: np.ndarray, errors: bool = True) -> tuple[str, ...]:
    if len(references) == question.references:
        return ()
    return (
        f"The input was compared with a random {len(references):,} of the {question.references:,} background rows"
        + ("; the margins of error allow for that." if errors else "."),
    )


def neighbourhood(
    question: Question, samples: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Masks, references and their table of scores, for fitting a local model.

    Row 0 is the input itself and row 1 has nothing kept. Each other row lacks a uniformly drawn number of parts.
    """
    size, fewest = question.size, min(question.references, 2)
    if samples is None:
        enough = max(500, min(10 * size, 5000), 1)
        calls = question.budget.plan(max(8, min(size, 64)) * fewest, enough * question.references)
        samples = max(min(enough, calls // fewest), calls // question.references)
        samples = max(8, min(samples, 2**26 // size))
    references = plan_references(question, samples, rng)
    kept = np.r_[size, 0, rng.integers(0, size, samples - 1)]
    masks = random_subsets(size, kept, rng)
    return masks, references, question.table(masks, references, low_precision=True)
