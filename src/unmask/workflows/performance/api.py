"""`performance`: a model's metrics at its own cut-off, with intervals."""

from typing import Any

import numpy as np

from unmask.numerics.metrics import calibration_bins, roc_curve
from unmask.workflows.evaluation.evaluation import Evaluation, open_evaluation
from unmask.workflows.evaluation.metrics import measure, per_class, statistics
from unmask.workflows.performance.result import ClassMetrics, Performance
from unmask.workflows.questions import random_streams

_BINS, _ROWS_A_BIN, _CURVE_POINTS, _DOTS, _MOST_CONFUSED = 10, 20, 200, 1000, 1000
_TRAINING_SHARE = 0.1  # of the calls that are worth making


def performance(
    model: Any, inputs: Any, labels: Any, train: tuple[Any, Any] | None = None, seed: int = 0
) -> Performance:
    """Measure a classifier or regressor against labels, at its own cut-off.

    `inputs` is a table, texts, images or their paths. For a multi-label model, `labels` has a column of 0 and 1 for
    each label, or a set of labels for each input. `train`, as (inputs, labels), adds the metrics on the training data.
    """
    rng, for_section = random_streams(seed)
    with open_evaluation(model, inputs, labels, rng, train) as evaluation:
        return measure_performance(evaluation, for_section)


def measure_performance(evaluation: Evaluation, rng: np.random.Generator) -> Performance:
    rows, data = np.arange(evaluation.size), evaluation.data
    metrics = measure(statistics(evaluation, rows))
    trained = rng.permutation(np.arange(data.size, len(data)))[: int(_TRAINING_SHARE * data.max_calls)]
    notes = list(evaluation.notes)
    if len(trained) < len(data) - data.size:
        notes.append(f"The figures for the training data are from a random {len(trained):,} of its {data.unit}s.")
    if evaluation.task == "regression":
        predicted = evaluation.answers.choices
        details = {
            "residuals": np.column_stack([predicted, predicted - evaluation.truth[rows]])[rng.permutation(rows)[:_DOTS]]
        }
    else:
        details = _classifier_details(evaluation, rows)
    return Performance(
        model=evaluation.model.name,
        task=evaluation.task,
        unit=evaluation.unit,
        size=evaluation.size,
        metrics=metrics,
        train=measure(statistics(evaluation, trained)) if len(trained) else {},
        labels=evaluation.classes,
        positive=evaluation.positive,
        cutoff=evaluation.cutoff,
        notes=tuple(notes),
        **details,
    )


def _classifier_details(evaluation: Evaluation, rows: np.ndarray) -> dict[str, Any]:
    truth, answers, task, count = evaluation.truth[rows], evaluation.answers, evaluation.task, len(evaluation.classes)
    sizes = truth.sum(axis=0) if task == "multi-label" else np.bincount(truth, minlength=count)
    details: dict[str, Any] = {
        "classes": tuple(
            ClassMetrics(evaluation.classes[index], int(sizes[index]), measure(found))
            for index, found in per_class(evaluation, rows)
        )
    }
    if task != "multi-label" and count <= _MOST_CONFUSED:
        details["confusion"] = np.bincount(truth * count + answers.choices, minlength=count**2).reshape(count, count)
    if task == "binary":
        hits, chances = truth == evaluation.positive, answers.scores[:, evaluation.positive]
        if "auc" in details["classes"][0].metrics:
            false, true, _ = roc_curve(hits, answers.ranking[:, evaluation.positive])
            kept = np.unique(np.searchsorted(false + true, np.linspace(0, 2, _CURVE_POINTS)).clip(max=len(true) - 1))
            details["roc"] = np.column_stack([false, true])[kept]
    elif task == "multiclass":
        hits, chances = answers.choices == truth, answers.scores[rows, answers.choices]
    else:
        hits, chances = truth.ravel(), answers.scores.ravel()
    if evaluation.has_probabilities:
        details["calibration"] = calibration_bins(hits, chances, int(np.clip(len(hits) // _ROWS_A_BIN, 2, _BINS)))
    return details
