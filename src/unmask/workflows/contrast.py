"""Compare a decision with the background rows that got the other one."""

from copy import copy
from typing import Any

import numpy as np

from unmask.core.answer import Answer
from unmask.core.model import Label
from unmask.core.predictor import Predictor
from unmask.core.question import Question
from unmask.report.words import class_name, flat

_PATIENCE = 4  # the background may take this many times the usual calls, or one part in this many of a budget


def other_decision_rows(predictor: Predictor, answer: Answer, background: Any, decision: Label | None) -> np.ndarray:
    """The positions of the rows of a matched background that the model does not give `decision`. May be empty."""
    return np.flatnonzero(predictor.predictions(answer, background)[1] != answer.labels.index(decision))


def contrasted(question: Question) -> Question:
    """A new question about a decision at a cut-off, against only the background rows that got the other decision.

    Values against those add up to a move across the cut-off. Any other question is returned as it is.
    """
    answer, parts, budget = question.answer, question.parts, question.budget
    if answer.cutoff is None or question.references < 2 or budget.left < _PATIENCE:
        return question
    most = budget.left // _PATIENCE if budget.stated else _PATIENCE * budget.usual
    rows = question.draw_references(most, np.random.default_rng(0))  # the same rows for every seed

    def same_decision(positions: np.ndarray) -> np.ndarray:
        batch = parts.build(np.zeros((len(positions), question.size), bool), rows[positions])
        return question.predictor.keeps_answer(answer, batch, len(positions))

    others = rows[~question.predictor.in_batches(np.arange(len(rows)), question.batch_size(), same_decision)]
    if not len(others) or (restricted := parts.against(others)) is None:
        return question
    restricted.contrasted = len(rows)
    other = flat(class_name(answer.cutoff.other(answer.prediction)))
    restricted.removal = f"filled in from the background rows for which the model answers {other}"
    if len(rows) < question.references:
        restricted.notes += (f"A random {len(rows):,} of the {question.references:,} background rows were used.",)
    question = copy(question)
    question.parts, question.references = restricted, restricted.references
    return question
