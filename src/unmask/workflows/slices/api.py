"""`slices`: where does the model do worst?"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from unmask.workflows.evaluation.evaluation import Evaluation, open_evaluation
from unmask.workflows.questions import random_streams
from unmask.workflows.slices.mistakes import worst_mistakes
from unmask.workflows.slices.reliance import measure_reliance
from unmask.workflows.slices.result import Confusion, Slice, Slices
from unmask.workflows.slices.search import find_segments

_MOST, _CONFUSIONS, _CONFIDENCE_BINS = 6, 3, 20


def slices(model: Any, inputs: Any, labels: Any, metadata: Any = None, examples: bool = True, seed: int = 0) -> Slices:
    """Find the segments on which a model does worst, confirm them on other inputs, and explain them.

    Args:
        inputs: A table, texts, Code or images, best ones that the model was not trained on.
        labels: The right answer for each.
        metadata: More to slice by, which the model need not read: a table or a mapping of columns with a value for
            each input, or names of columns of `inputs`.
        examples: Whether to hold and explain the worst errors. Without them the result holds no input.
    """
    for_data, rng = random_streams(seed)
    with open_evaluation(model, inputs, labels, for_data) as evaluation:
        return measure_slices(evaluation, rng, metadata, examples)


def measure_slices(
    evaluation: Evaluation, rng: np.random.Generator, metadata: Any = None, examples: bool = False
) -> Slices:
    errors, regression = evaluation.errors, evaluation.task == "regression"
    confirmed = find_segments(evaluation, errors, rng, metadata)
    segments, notes = confirmed[:_MOST], list(evaluation.notes)
    if len(confirmed) > _MOST:
        notes.append(f"These are the worst {_MOST} of the {len(confirmed)} slices that were confirmed.")
    members, expected = [segment.rows for segment in segments], _expected_errors(evaluation)
    reliance = measure_reliance(evaluation, members, rng)
    worst, *mistakes = worst_mistakes(evaluation, members, rng) if examples else [()] * (len(members) + 1)
    found = tuple(
        Slice(
            s.description,
            s.rows,
            s.mean,
            s.rest,
            s.held_out.value,
            s.held_out[1:],
            s.p_value,
            expected[s.rows].mean(),
            _confusions(evaluation, s.rows),
            np.mean(evaluation.answers.choices[s.rows] - evaluation.truth[s.rows]) if regression else None,
            leans_on,
            worst_there,
        )
        for s, leans_on, worst_there in zip(segments, reliance, mistakes, strict=True)
    )
    return Slices(
        slices=found,
        error=errors.mean(),
        confusions=_confusions(evaluation, np.arange(evaluation.size)),
        mistakes=worst,
        task=evaluation.task,
        model=evaluation.model.name,
        unit=evaluation.unit,
        size=evaluation.size,
        removal=evaluation.data.removal,
        cutoff=evaluation.cutoff,
        notes=tuple(notes),
    )


def _expected_errors(evaluation: Evaluation) -> np.ndarray:
    """For each input, the mean error of those that got the same answer about as confidently."""
    scores, choices, _ = evaluation.answers
    answers = np.zeros(len(scores)) if evaluation.task == "regression" else choices
    kinds = pd.DataFrame(answers).groupby(list(range(answers[0].size))).ngroup()
    ranks = pd.Series(scores.max(axis=1)).groupby(kinds).rank(pct=True)
    return pd.Series(evaluation.errors).groupby([kinds, np.ceil(ranks * _CONFIDENCE_BINS)]).transform("mean").to_numpy()


def _confusions(evaluation: Evaluation, rows: np.ndarray) -> tuple[Confusion, ...]:
    if evaluation.task not in ("binary", "multiclass"):
        return ()
    wrong = rows[evaluation.errors[rows] > 0]
    pairs = Counter(zip(evaluation.truth[wrong].tolist(), evaluation.answers.choices[wrong].tolist(), strict=True))
    return tuple(
        Confusion(evaluation.describe(truth), evaluation.describe(answer), times)
        for (truth, answer), times in pairs.most_common(_CONFUSIONS)
    )
