"""Which metrics a task has, and how pages name and show them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from unmask.core.fields import Record
from unmask.numerics import metrics
from unmask.numerics.metrics import Statistic
from unmask.report.words import minus, number, percent
from unmask.workflows.evaluation.evaluation import Evaluation

_NAMES = ("Gini", "Brier", "Hamming")


class Kind(NamedTuple):
    title: str
    #: A "share" is shown as a percentage, a "score" with three decimals, and a "number" in the labels' units.
    form: Literal["share", "score", "number"]
    #: 1 if more is better, -1 if less is, and 0 if neither.
    better: int = 1

    @property
    def in_sentence(self) -> str:
        return self.title.lower() if self.title[1:].islower() and self.title.split()[0] not in _NAMES else self.title


KINDS = {
    "auc": Kind("AUC", "score"),
    "gini": Kind("Gini", "score"),
    "ks": Kind("KS", "score"),
    "accuracy": Kind("Accuracy", "share"),
    "balanced_accuracy": Kind("Balanced accuracy", "share"),
    "precision": Kind("Precision", "share"),
    "recall": Kind("Recall", "share"),
    "specificity": Kind("Specificity", "share"),
    "f1": Kind("F1", "score"),
    "hamming_loss": Kind("Hamming loss", "share", -1),
    "brier": Kind("Brier score", "score", -1),
    "log_loss": Kind("Log loss", "score", -1),
    "r2": Kind("R²", "score"),
    "rmse": Kind("RMSE", "number", -1),
    "mae": Kind("MAE", "number", -1),
    "bias": Kind("Mean error", "number", 0),
}


@dataclass(frozen=True)
class Measured(Record):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, statistic: Statistic, risk: float = 0.05) -> "Measured":
        return cls(*statistic.interval(risk))

    def range(self, form: str) -> str:
        return f"{figure(self.low, form)} to {figure(self.high, form)}"

    def text(self, form: str, interval: bool = True) -> str:
        return figure(self.value, form) + (f" ({self.range(form)})" if interval else "")

    def as_change(self, form: str) -> str:
        """Signed, and in points for a difference of shares. An end that is not zero never reads as zero."""
        scale, unit = (100, " points") if form == "share" else (1, "")
        value, low, high = (
            minus(number(scale * end, signed=True, digits=2)) for end in (self.value, self.low, self.high)
        )
        return f"{value}{unit} ({low} to {high})"


def figure(value: float, form: str) -> str:
    return percent(value) if form == "share" else minus(f"{value:.3f}" if form == "score" else number(value))


def statistics(evaluation: Evaluation, rows: np.ndarray) -> dict[str, Statistic]:
    """The task's metrics on these rows, the chief one first. Those that the rows leave undefined are left out."""
    truth, answers = evaluation.truth[rows], evaluation.answers_for(rows)
    if evaluation.task == "regression":
        return metrics.regression_metrics(truth, answers.choices)
    found: dict[str, Statistic | None] = {
        "accuracy": metrics.share((truth == answers.choices).reshape(len(rows), -1).all(1))
    }
    classes = dict(per_class(evaluation, rows))
    if evaluation.task == "binary":
        actual, ranking = truth == evaluation.positive, answers.ranking[:, evaluation.positive]
        found |= classes.get(evaluation.positive, {})
        found["specificity"] = metrics.share(answers.choices != evaluation.positive, ~actual)
        if area := found.get("auc"):
            found["gini"] = Statistic(2 * area.value - 1, 2 * area.influence, unseen=4 * area.unseen)
            found["ks"] = metrics.kolmogorov_smirnov(actual, ranking)
    elif classes:
        for name in ("precision", "recall", "f1"):
            found[name] = metrics.macro_average([of_class.get(name) for of_class in classes.values()])
        found["auc"] = _mean_where_defined(classes, "auc")
    if evaluation.task == "multi-label":
        found["hamming_loss"] = metrics.mean((truth != answers.choices).mean(axis=1), "positive")
    else:
        found["balanced_accuracy"] = _mean_where_defined(classes, "recall")
    if evaluation.has_probabilities:
        found |= proper_scores(evaluation.task, truth, answers.scores)
    order = KINDS if evaluation.task == "binary" else ["f1" if evaluation.task == "multi-label" else "accuracy", *KINDS]
    return {name: statistic for name in order if (statistic := found.get(name))}


def measure(found: dict[str, Statistic]) -> dict[str, Measured]:
    measured = {name: Measured.of(statistic) for name, statistic in found.items()}
    if "gini" in measured:
        measured["gini"] = Measured(*(2 * end - 1 for end in found["auc"].interval()))
    if "r2" in measured:
        measured["r2"] = replace(measured["r2"], high=min(measured["r2"].high, 1))
    return measured


def per_class(evaluation: Evaluation, rows: np.ndarray) -> Iterator[tuple[int, dict[str, Statistic]]]:
    """Each class that the labels or the answers hold, with its metrics against the rest."""
    truth, answers = evaluation.truth[rows], evaluation.answers_for(rows)
    several, ranks = evaluation.task == "multi-label", not np.isin(answers.ranking, (0, 1)).all()
    for index in range(truth.shape[1]) if several else np.union1d(truth, answers.choices).tolist():
        actual, given = (marks[:, index] if several else marks == index for marks in (truth, answers.choices))
        found = {
            "auc": metrics.auc(actual, answers.ranking[:, index]) if ranks else None,
            "precision": metrics.share(actual, given),
            "recall": metrics.share(given, actual),
            "f1": metrics.ratio(2.0 * (actual & given), 1.0 * actual + given),
        }
        yield index, {name: statistic for name, statistic in found.items() if statistic}


def _mean_where_defined(classes: dict[int, dict[str, Statistic]], name: str) -> Statistic | None:
    defined = [of_class[name] for of_class in classes.values() if name in of_class]
    return metrics.macro_average(defined) if defined else None


def proper_scores(task: str, truth: np.ndarray, scores: np.ndarray) -> dict[str, Statistic]:
    if task == "multi-label":
        chances, squares = np.where(truth, scores, 1 - scores), ((truth - scores) ** 2).mean(axis=1)
    else:
        chances = scores[np.arange(len(truth)), truth]
        squares = (np.einsum("ij,ij->i", scores, scores) - 2 * chances + 1) / (2 if task == "binary" else 1)
    return {"brier": metrics.mean(squares, "positive"), "log_loss": metrics.log_loss(chances)}
