"""A model's worst errors, each with the reasons for its answer."""

from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.errors import UnmaskError
from unmask.core.index import row_name
from unmask.inputs.collection import InputCollection
from unmask.models.wrap import wrap
from unmask.workflows.evaluation.evaluation import Evaluation
from unmask.workflows.explain.api import explain
from unmask.workflows.slices.result import Mistake

_OVERALL, _EACH, _BACKGROUND = 5, 2, 100


def worst_mistakes(
    evaluation: Evaluation, slices: list[np.ndarray], rng: np.random.Generator
) -> list[tuple[Mistake, ...]]:
    """Those of all the inputs, then those of each slice."""
    gaps = _gaps(evaluation)
    order = np.argsort(-gaps.max(axis=1), kind="stable")
    order = order[evaluation.errors[order] > 0]
    chosen = [order[:_OVERALL].tolist(), *(order[np.isin(order, rows)][:_EACH].tolist() for rows in slices)]
    rows = sorted(set().union(*chosen))
    model, classes = evaluation.model, evaluation.classes
    if classes and tuple(model.labels or range(len(classes))) != classes:  # the labels named them
        model = wrap(model, labels=classes)
    inputs = InputCollection(model, evaluation.inputs, None, None, rng)
    background = None
    if inputs.background is not None:
        background = inputs.background.sample(min(_BACKGROUND, len(inputs.background)), random_state=rng)
    seed, mistakes = int(rng.integers(2**31)), {}
    for done, row in enumerate(rows):
        progress.report("Explaining errors", done, len(rows))
        target = classes[gaps[row].argmax()] if evaluation.task == "multi-label" else None
        explanation, failure = None, ""
        try:
            with progress.listening(None):
                explanation = explain(model, inputs[row], background, target, parts=inputs.groups, seed=seed)
        except UnmaskError as error:  # such as an empty text
            failure = str(error)
        truth, answer = map(evaluation.describe, (evaluation.truth[row], evaluation.answers.choices[row]))
        drawn = explanation is not None and explanation.picture is not None
        picture: Any = None if drawn else evaluation.data.show(evaluation.data.take(np.array([row])))[2]
        mistakes[row] = Mistake(row, row_name(evaluation.index, row), truth, answer, explanation, failure, picture)
    return [tuple(mistakes[row] for row in own) for own in chosen]


def _gaps(evaluation: Evaluation) -> np.ndarray:
    """(inputs, labels or 1): how far the model was from each right answer that it missed."""
    truth, (scores, choices, ranking) = evaluation.truth[: evaluation.size], evaluation.answers
    if evaluation.task == "regression":
        return evaluation.errors[:, None]
    if evaluation.task == "multi-label":
        return np.where(choices != truth, np.abs(scores - truth), -1)
    return np.take_along_axis(ranking, choices[:, None], 1) - np.take_along_axis(ranking, truth[:, None], 1)
