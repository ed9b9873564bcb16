"""`importance`: the loss in performance when a part of the inputs is permuted."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np

from unmask.core.arguments import whole_number
from unmask.core.protocols import is_structured
from unmask.core.structure import StructureError
from unmask.inputs.table.correlated import correlation_note
from unmask.inputs.table.grouping import group_columns
from unmask.numerics.intervals import normal_interval
from unmask.numerics.metrics import Statistic
from unmask.workflows.evaluation.attributions import shapley_values
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun, open_evaluation
from unmask.workflows.evaluation.metrics import KINDS
from unmask.workflows.evaluation.mixing import table_of
from unmask.workflows.evaluation.scorer import Answers
from unmask.workflows.importance.permuted import from_predictions, from_structure, permutations
from unmask.workflows.importance.result import Importance, PartImportance
from unmask.workflows.importance.scoring import Score, choose_metric, score_of
from unmask.workflows.questions import random_streams

FEWEST_ROWS, MOST_REPEATS = 10, 1000
_STEPS = 8  # of the calls that one step of a section may make
_FEWEST_SAMPLED = 200
_ROUNDING = 1e-6  # by which the compiled model's metric may differ from the model's own
_SHAPLEY_ROWS, _SAMPLED_VALUES = 1000, 400


def importance(
    model: Any,
    inputs: Any,
    labels: Any,
    parts: Any = None,
    metric: str | None = None,
    repeats: int = 5,
    max_rows: int | None = None,
    seed: int = 0,
) -> Importance:
    """Measure the loss in performance when each column or group is permuted, beside its mean Shapley size.

    Args:
        inputs: A table, best of rows that the model was not trained on.
        parts: Groups such as {"place": ["city", "country"]}, "correlated" or "column". By default each column is a
            part, and one-hot columns count as one.
        metric: "auc", "accuracy", "log_loss", "brier", "r2", "rmse" or "mae". By default the AUC, accuracy for more
            than two classes, and R² for a regressor.
        max_rows: Use a random sample of so many rows. By default trees and linear models get all rows, and other
            models as many as a few seconds allow.
        seed: The permutations are those of scikit-learn's `permutation_importance` with this `random_state`.
    """
    for_data, rng = random_streams(seed)
    with open_evaluation(model, inputs, labels, for_data) as evaluation:
        return measure_importance(evaluation, rng, parts, metric, repeats, max_rows, seed)


def measure_importance(
    evaluation: Evaluation,
    rng: np.random.Generator,
    parts: Any = None,
    metric: str | None = None,
    repeats: int = 5,
    max_rows: int | None = None,
    seed: int = 0,
) -> Importance:
    table, repeats = table_of(evaluation), whole_number("repeats", repeats, 1, MOST_REPEATS)
    most = None if max_rows is None else whole_number("max_rows", max_rows, FEWEST_ROWS)
    truth, frame = evaluation.truth, table.frame.iloc[: evaluation.size]
    if evaluation.size < FEWEST_ROWS:
        raise NotRun(f"It needs at least {FEWEST_ROWS} rows to permute, and got {evaluation.size}.")
    members, notes = (table.parts, ()) if parts is None else group_columns(frame, parts)
    if parts is None:
        notes = correlation_note(frame, members)
    groups, order = list(members.values()), rng.permutation(evaluation.size)

    def measure(route: Any, count: int | None) -> tuple[np.ndarray, str, Statistic, list[tuple[float, float]]]:
        rows = np.sort(order[:count])
        answers = evaluation.answers_for(rows)
        name = choose_metric(evaluation, metric, answers)
        score = score_of(evaluation, name, truth[rows])
        baseline, donors = score(answers), permutations(len(rows), repeats, seed)
        permuted = route(evaluation, groups, rows, donors, name == "accuracy")
        unpermuted = score(next(permuted)[0])
        if abs(unpermuted.value - baseline.value) > _ROUNDING * max(abs(baseline.value), 1):
            raise StructureError("rounding breaks its ties, as on the steps of an isotonic calibration")
        return rows, name, baseline, list(_losses(score, unpermuted, KINDS[name].better, donors, permuted))

    found = None
    with suppress(StructureError):
        found = measure(from_structure, most) if is_structured(evaluation.model) else None
    affordable = max(_STEPS * evaluation.affordable_calls // (len(groups) * repeats), _FEWEST_SAMPLED)
    rows, name, baseline, losses = found or measure(from_predictions, most or affordable)
    if len(rows) < evaluation.size:
        notes += (f"The losses are from a random {len(rows):,} of the rows. For more, raise max_rows (--max-rows).",)

    sampled = max(len(rows) * repeats // 1000, _SAMPLED_VALUES // len(groups), FEWEST_ROWS)  # an eighth of the calls
    shapley = shapley_values(evaluation, order[: _SHAPLEY_ROWS if found else sampled], members=members)
    sizes = np.abs(shapley.values)
    size_errors = sizes.std(axis=0, ddof=1) / np.sqrt(len(sizes))
    results = [
        PartImportance(part, *normal_interval(*loss), size, error)
        for part, loss, size, error in zip(members, losses, sizes.mean(axis=0), size_errors, strict=True)
    ]
    return Importance(
        parts=tuple(sorted(results, key=lambda part: (-part.loss, -part.shapley))),
        metric=cast(Any, name),
        baseline=baseline.value,
        repeats=repeats,
        rows=len(rows),
        scale=shapley.scale,
        shapley_rows=len(sizes),
        model=evaluation.model.name,
        size=evaluation.size,
        notes=(*evaluation.notes, *notes),
    )


def _losses(
    score: Score, baseline: Statistic, better: int, donors: np.ndarray, permuted: Iterator[list[Answers]]
) -> Iterator[tuple[float, float]]:
    """Each part's mean loss, and its standard error over other rows and permutations. A row counts as a donor too."""
    for repeats in permuted:
        losses = [baseline - score(answers) for answers in repeats]
        influence = np.zeros(donors.shape[1])
        for loss, given in zip(losses, donors, strict=True):
            influence += loss.influence
            influence[given] += loss.influence
        value = better * float(np.mean([loss.value for loss in losses])) + 0.0
        yield value, Statistic(value, influence / len(donors)).error
