"""`drift`: what changed between two periods, and which columns moved the output."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Label
from unmask.inputs.labels import class_positions
from unmask.inputs.table.dataset import TableDataset
from unmask.models.wrap import as_spelt, wrap_for
from unmask.numerics.intervals import normal_interval
from unmask.report.words import plural
from unmask.workflows.drift.decomposition import decompose
from unmask.workflows.drift.distributions import column_distribution, output_distribution
from unmask.workflows.drift.result import ColumnDrift, Drift
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun, open_evaluation
from unmask.workflows.questions import random_streams

FEWEST_ROWS = 10


def drift(model: Any, before: Any, after: Any, target: Label | None = None, seed: int = 0) -> Drift:
    """Measure how the inputs and the model's output shifted, and each column's part in the change of the mean output.

    `before` and `after` are the inputs of two periods; no labels are needed. `target` is the class or label whose
    probability is followed: by default the positive of two, and of more, the one whose mean changed most.
    """
    if before is None or after is None:
        raise InputError("Pass the inputs of both periods: drift(model, before, after).")
    for_data, rng = random_streams(seed)
    before, after = (list(rows) if isinstance(rows, Iterator) else rows for rows in (before, after))
    handle = as_spelt(wrap_for(model, after))  # a new spelling is a shift, and moves the model's own output
    with ExitStack() as stack:
        try:
            evaluation = stack.enter_context(open_evaluation(handle, after, None, for_data, (before, None)))
        except InputError as error:
            error.add_note("(The earlier period is read as the background, and the later one as the rows.)")
            raise
        return measure_drift(evaluation, rng, target)


def without_respelling(evaluation: Evaluation, rng: np.random.Generator) -> Evaluation:
    """The evaluation with its files' categories as they were written, if the model accepts them."""
    if not (evaluation.model.from_file and isinstance(evaluation.data, TableDataset)):
        return evaluation
    given = Evaluation(as_spelt(evaluation.model), evaluation.inputs, None, rng, (evaluation.train_inputs, None))
    assert isinstance(given.data, TableDataset)
    given.classes = evaluation.classes  # the labels may have named them
    return evaluation if given.data.frame.equals(evaluation.data.frame) else given


def measure_drift(evaluation: Evaluation, rng: np.random.Generator, target: Label | None = None) -> Drift:
    """The evaluation's training inputs are the first period, and its inputs the second."""
    data, units = evaluation.data, plural(evaluation.unit)
    periods = [np.arange(evaluation.size, len(data)), np.arange(evaluation.size)]
    sizes = len(periods[0]), len(periods[1])
    if evaluation.train_inputs is None:
        raise NotRun("It needs earlier inputs to compare with, such as the training data, and none were given.")
    if min(sizes) < FEWEST_ROWS:
        raise NotRun(f"It needs {FEWEST_ROWS} {units} in each period, and got {sizes[0]:,} and {sizes[1]:,}.")
    if isinstance(data, TableDataset) and data.reads_index:
        raise NotRun("The model reads the rows' index, which is none of their columns. Make the index a column.")
    notes = []
    if not isinstance(data, TableDataset):
        notes.append(f"Only the output is compared: {units} have no columns to which its change could be put down.")
        most = evaluation.affordable_calls
        periods = [rows if evaluation.known[rows].all() else rng.permutation(rows)[:most] for rows in periods]
        if (len(periods[0]), len(periods[1])) != sizes:
            notes.append(f"The figures are from a random {len(periods[0]):,} and {len(periods[1]):,} of the {units}.")
    scores = [evaluation.answers_for(rows).scores for rows in periods]
    evaluation.scorer.require_batch_independent(periods[1], evaluation.answers_for(periods[1]))  # as the first was
    changes = scores[1].mean(axis=0) - scores[0].mean(axis=0)
    index = _target_position(evaluation, target, changes)
    before, after = (period[:, index] for period in scores)
    error = np.sqrt(before.var(ddof=1) / len(before) + after.var(ddof=1) / len(after))
    risk = 0.05 / (len(changes) if target is None and evaluation.task != "binary" else 1)

    columns = []
    if isinstance(data, TableDataset):
        effects, errors = decompose(evaluation, index, periods, rng)
        given = [
            x if isinstance(x, pd.DataFrame) else pd.DataFrame() for x in (evaluation.train_inputs, evaluation.inputs)
        ]
        columns = [
            ColumnDrift(
                name,
                column_distribution(data, evaluation.scorer, column, periods, given),
                *normal_interval(effect, error),
            )
            for column, (name, effect, error) in enumerate(zip(data.names, effects, errors, strict=True))
        ]
        columns.sort(key=lambda column: (-abs(column.effect), -column.distribution.psi))
    return Drift(
        columns=tuple(columns),
        output=output_distribution(before, after),
        means=(before.mean(), after.mean()),
        interval=normal_interval(changes[index], error, risk)[1:],
        scale="raw" if evaluation.task == "regression" else "probability" if evaluation.has_probabilities else "share",
        target=evaluation.classes[index] if evaluation.classes else None,
        model=evaluation.model.name,
        unit=evaluation.unit,
        sizes=sizes,
        notes=(*evaluation.notes, *notes),
    )


def _target_position(evaluation: Evaluation, target: Label | None, changes: np.ndarray) -> int:
    if target is None:
        return evaluation.positive if evaluation.task == "binary" else int(np.abs(changes).argmax())
    if not (places := class_positions([target], evaluation.classes, evaluation.model)[0]):
        known = f"Its classes are {listing(evaluation.classes)}." if evaluation.classes else "It predicts a number."
        raise InputError(f"The model has no class {target!r}. {known}")
    return places[target]
