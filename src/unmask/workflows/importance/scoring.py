"""The metric whose loss is measured."""

from collections.abc import Callable

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.numerics import metrics
from unmask.numerics.metrics import Statistic
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun
from unmask.workflows.evaluation.metrics import proper_scores
from unmask.workflows.evaluation.scorer import Answers

Score = Callable[[Answers], Statistic]


def choose_metric(evaluation: Evaluation, metric: str | None, answers: Answers) -> str:
    if evaluation.task == "regression":
        offered = ["r2", "rmse", "mae"]
    elif evaluation.task == "multiclass" or np.isin(answers.ranking, (0, 1)).all():
        offered = ["accuracy", "auc"]
    else:
        offered = ["auc", "accuracy"]
    offered += ["log_loss", "brier"] if evaluation.has_probabilities else []
    if metric is not None and metric not in offered:
        raise InputError(f"For this model the metric is one of {listing(offered)}, not {metric!r}.")
    return metric or offered[0]


def score_of(evaluation: Evaluation, metric: str, truth: np.ndarray) -> Score:
    """With several classes or labels, the AUC is the mean of each one's against the rest."""
    task = evaluation.task
    if (truth == truth[0]).all():
        raise NotRun(f"Every label is {evaluation.describe(truth[0])}. It needs different labels.")
    if task == "regression":
        return lambda answers: metrics.regression_metrics(truth, answers.choices)[metric]
    if metric == "accuracy":
        return lambda answers: metrics.mean((answers.choices == truth).reshape(len(truth), -1).all(axis=1))
    if metric != "auc":
        return lambda answers: proper_scores(task, truth, answers.scores)[metric]
    marks = truth if task == "multi-label" else truth[:, None] == np.arange(len(evaluation.classes))
    classes = [evaluation.positive] if task == "binary" else np.flatnonzero(marks.any(axis=0) & ~marks.all(axis=0))
    return lambda answers: metrics.macro_average([metrics.auc(marks[:, i], answers.ranking[:, i]) for i in classes])
