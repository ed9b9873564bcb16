"""A Case is all that a test may look at: the model's answers, the data, the labels, and two halves of the rows."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from unmask.core.arguments import whole_number
from unmask.core.fields import Raster
from unmask.core.index import RowIndex
from unmask.core.predictor import BATCH_TEST
from unmask.numerics.intervals import Estimate, mean_interval, wilson_interval
from unmask.report.words import number, percent
from unmask.workflows.audit.result import Evidence, Example, Level
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun
from unmask.workflows.evaluation.scorer import Answers

_FEWEST_CALLS, _FEWEST_INPUTS = 500, 20
_WORK = 3e12  # multiply-adds: about half a minute on a laptop
_USUAL_FEWEST, _UNKNOWN_COST = 1500, 5000
_SCORED = 0.2  # the share of the calls that goes to the inputs as they are
_REPEATED, _MOST_REPEATED = 0.04, 200  # the share of the calls, and the most, that go to asking a second time
_ROUNDING = 0.03  # in probability: half precision, or another batch, can move an answer this far
_MOVED = 0.25  # a regressor's answer counts as changed once it moves by this many standard deviations of the labels


class NotApplicable(NotRun):
    """A test is for another kind of input, so the page does not mention it."""


@dataclass(frozen=True)
class Split:
    """Candidates are chosen on `search` and measured on `confirm`, so that choosing does not flatter them."""

    search: np.ndarray
    confirm: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.r_[self.search, self.confirm]


class Case:
    def __init__(
        self,
        evaluation: Evaluation,
        sensitive: pd.DataFrame,
        budget: int | None,
        rng: np.random.Generator,
        earlier_calls: int,
    ) -> None:
        """The evaluation's `earlier_calls` do not count against the budget."""
        self.data = data = evaluation.data
        if budget is not None:
            whole_number("An audit's budget", budget, _FEWEST_CALLS)
        if data.size < _FEWEST_INPUTS:
            raise NotRun(
                f"An audit needs at least {_FEWEST_INPUTS} inputs, and hundreds are better. It got {data.size}."
            )
        self._earlier_calls = earlier_calls
        self.sensitive, self.rng, self.unit = sensitive, rng, data.unit
        self.train_index = RowIndex.of(evaluation.train_inputs)
        self.scorer, self.predictor = evaluation.scorer, evaluation.predictor
        self.answers_for: Callable[[np.ndarray], Answers] = evaluation.answers_for
        self.predict: Callable[..., Answers] = self.scorer.predict
        self.describe: Callable[[Any], str] = evaluation.describe
        self.regression, self.multi_label = self.scorer.regression, self.scorer.multi_label
        #: For one label of several: words that name it at the end of a headline, and its share of a false alarm.
        self.for_label, self.risk = "", 0.05
        self.notes: list[str] = []
        #: Each row's class as a position, its number, or a boolean for each label.
        self.truth = evaluation.truth
        input_truth = self.truth[: data.size]
        if len(np.unique(input_truth, axis=0)) < 2:
            raise NotRun(f"Every label is {self.describe(input_truth[0])}. An audit needs different labels.")
        self.label_std = float(input_truth.std())
        #: Each row's class among `names`, which lists only those in the data. A regressor's are low and high values.
        self.groups, self.present, self.names = self._group()
        self.budget = budget or self._usual_budget()
        #: The calls that the current test may make.
        self.allowance = 0
        most = min(data.max_rows, self.budget // 2 if data.unit == "image" else data.max_rows)
        self.inputs = self._split(np.arange(data.size), most)
        self.train = self._split(np.arange(data.size, len(data)), most)
        shuffled = self.rng.permutation(self.inputs.rows)
        #: The inputs whose answers are known, in random order.
        self.scored = shuffled[np.cumsum(~evaluation.known[shuffled]) <= _SCORED * self.budget]
        self.answers = self.answers_for(self.scored)
        #: False for a regressor, and for a classifier that only names a class.
        self.has_probabilities = evaluation.has_probabilities
        if len(self.scored) < data.size:
            self.notes.append(f"Accuracy and rates are from a random {len(self.scored):,} of the {data.unit}s.")

    @property
    def calls(self) -> int:
        return self.predictor.calls - self._earlier_calls

    def of_label(self, label: int, among: int = 1) -> "Case":
        """One label of a multi-label model as a case with two classes. It is one `among` those that are tested."""

        def pick(answers: Answers) -> Answers:
            scores = np.c_[1 - answers.scores[:, label], answers.scores[:, label]]
            return Answers(scores, answers.choices[:, label].astype(int), scores)

        case, name = copy(self), self.describe(label)
        case.multi_label, case.truth, case.answers = False, self.truth[:, label].astype(int), pick(self.answers)
        case.answers_for = lambda rows: pick(self.answers_for(rows))
        case.predict = lambda make, *rows: pick(self.predict(make, *rows))
        case.describe = lambda given: name if given else f"not {name}"
        case.groups, case.present, case.names = case._group()
        case.for_label, case.risk, case.allowance = f", for {name}", self.risk / among, self.allowance // among
        return case

    def _group(self) -> tuple[np.ndarray, np.ndarray, list[str]]:
        if not self.regression:
            present, groups = np.unique(self.truth, axis=0, return_inverse=True)
            return groups.ravel(), present, [self.describe(label) for label in present]
        middle = np.median(self.truth[: self.data.size])
        high = self.truth > middle if (self.truth[: self.data.size] > middle).any() else self.truth >= middle
        self.gap = float(self.truth[high].mean() - self.truth[~high].mean())
        return high.astype(int), np.arange(2), ["low values", "high values"]

    def _usual_budget(self) -> int:
        model, data = self.scorer.model, self.data
        cost = data.cost(model)
        opaque = not cost and not hasattr(model, "estimator") and data.unit != "row"  # a function may hide a network
        return int(np.clip(_WORK / max(cost, 1), _USUAL_FEWEST, _UNKNOWN_COST if opaque else data.max_calls))

    def _split(self, rows: np.ndarray, most: int) -> Split:
        rows = self.rng.permutation(rows)[:most]
        rows = rows[np.argsort(self.groups[rows], kind="stable")]  # so each class is shared out evenly
        return Split(self.rng.permutation(rows[::2]), self.rng.permutation(rows[1::2]))

    @cached_property
    def repeatable(self) -> bool:
        """Whether the same inputs get the same answers when they are asked about again, in another order."""
        rows = self.scored[: min(int(_REPEATED * self.budget), _MOST_REPEATED)][::-1]
        first, second = self.answers_for(rows), self.scorer.predict(self.data.take, rows)
        distances = self.distance(first, second)
        if distances.max() <= _ROUNDING and self.changed(first, second).sum() < 2:
            return True
        by_distance, half = rows[np.argsort(distances)], BATCH_TEST // 2  # the batch may matter to a few rows only
        self.scorer.require_batch_independent(np.r_[by_distance[:half], by_distance[-half:]])
        return False

    def require_repeatable(self) -> None:
        """For a test that puts any change in an answer down to its own edit."""
        if not self.repeatable:
            raise NotRun("The model gave different answers to the same inputs, so a change may be its own noise.")

    @property
    def positive(self) -> int:
        """Of two classes, the position of the one whose rates and probability are stated."""
        return cutoff.positive if (cutoff := self.scorer.cutoff) else int(self.present[1])

    def support(self, answers: Answers, group: int) -> np.ndarray:
        """The probability of a class; for a regressor, the prediction in units of the gap between low and high."""
        if self.regression:
            return answers.choices * (2 * group - 1) / self.gap
        return answers.scores[:, self.present[group]]

    def distance(self, first: Answers, second: Answers) -> np.ndarray:
        """How much probability changes hands, the most that any label moves, or a regressor's move over that gap."""
        moves = np.abs(first.scores - second.scores)
        return moves.max(axis=1) if self.multi_label else moves.sum(axis=1) / (self.gap if self.regression else 2)

    def changed(self, first: Answers, second: Answers) -> np.ndarray:
        """For each input, whether the class or any label flips, or a regressor's number moves much."""
        if self.multi_label:
            return (first.choices != second.choices).any(axis=1)
        threshold = _MOVED * self.label_std if self.regression else 0
        return np.abs(first.choices - second.choices) > threshold

    @property
    def change_phrase(self) -> str:
        """What `changed` means, to follow "This ..."."""
        return (
            f"moves the prediction by over {number(_MOVED * self.label_std)}" if self.regression else "flips the answer"
        )

    def row_scores(self, rows: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """For each row, what averages to the accuracy, or to R²."""
        truth = self.truth[rows]
        if self.multi_label:
            return (choices == truth).all(axis=1).astype(float)
        return 1 - (choices - truth) ** 2 / (truth.var() or 1) if self.regression else (choices == truth).astype(float)

    def performance_evidence(self, row_scores: np.ndarray, name: str) -> Evidence:
        """The accuracy or R² that `row_scores` averages to."""
        if self.regression:
            return Evidence(name, *mean_interval(row_scores, self.rng), "number")
        return Evidence(name, *wilson_interval(row_scores.sum(), len(row_scores)))

    def describe_change(self, before: Answers, after: Answers, index: int) -> str:
        """How one answer changed, in words."""
        if cutoff := self.scorer.cutoff:
            old, new = (self.describe(answers.choices[index]) for answers in (before, after))
            start, end = (float(answers.scores[index, cutoff.positive]) for answers in (before, after))
            chance = f"the probability of {self.describe(cutoff.positive)}"
            moved = f"{chance} goes from {cutoff.percents(start)[0]} to {cutoff.against(end)}"
            return f"{old} {'stays' if old == new else f'becomes {new}'}: {moved}"
        return f"{self.describe_answer(before, index)} becomes {self.describe_answer(after, index)}"

    def describe_answer(self, answers: Answers, index: int) -> str:
        """One answer in words, with the probability of its class or of each of its labels."""
        choice = answers.choices[index]
        if not self.has_probabilities:
            return self.describe(choice)
        given = np.flatnonzero(choice) if self.multi_label else [choice]
        return ", ".join(f"{self.describe(i)} ({percent(answers.scores[index, i])})" for i in given) or "no label"

    def example(self, row: int, outcome: str, other: Any = None, caption: str = "") -> Example:
        """A row, and perhaps the item that it is compared with. `caption` names that item where it is a picture."""
        before, after, picture = self.data.show(self.data.take(np.array([row])), other)
        trained = row >= self.data.size
        after = caption or after if picture is not None else after
        return Example(
            row - self.data.size if trained else row,
            "train" if trained else "inputs",
            before,
            after,
            outcome,
            cast("Raster | None", picture),
        )


def grade(size: float, high: float, medium: float) -> Level:
    """The level that an effect of this size reaches."""
    return "high" if size >= high else "medium" if size >= medium else "low"


def effect_fields(estimate: Estimate) -> dict[str, Any]:
    """A Finding's effect and interval."""
    return {"effect": estimate.value, "interval": (estimate.low, estimate.high)}
