"""Test the top parts' trends against the model, by partial dependence.

A part's values can rise and fall with what it holds only because it is correlated, or interacts, with other parts. So
each of a sample of the inputs is given each of a few real values in that part alone.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.predictor import Predictor
from unmask.inputs.array.conversion import as_array
from unmask.inputs.kinds import make_parts
from unmask.inputs.table.parts import TableRows
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.overview import by_class
from unmask.workflows.explain_many.page import STATED_TRENDS, has_charts
from unmask.workflows.explain_many.partial_dependence import (
    FEW_NUMBERS,
    FEWEST_INPUTS,
    PartialDependence,
    main_categories,
)
from unmask.workflows.explain_many.result import Explanations
from unmask.workflows.explain_many.sequential import attach_partial

#: From a part, inputs and donors to batches that hold each input with each donor's value in that part, in that order.
Vary = Callable[[int, np.ndarray, np.ndarray], Iterable[Any]]
_SAMPLE = 50


def vary_rows(rows: TableRows, part: int, sample: np.ndarray, donors: np.ndarray) -> Iterator[Any]:
    batch = rows.frame.take(np.repeat(sample, len(donors)))
    for column in list(rows.members.values())[part]:
        cells = rows.frame.iloc[np.tile(donors, len(sample)), column]
        batch.isetitem(column, cells.set_axis(batch.index))  # type: ignore[arg-type]
    if rows.index_use.allows_repeats:
        yield batch.reset_index(drop=True) if rows.index_use.index is None else batch
    else:
        yield from (batch.take([row]) for row in range(len(batch)))


def vary_arrays(model: Model, items: Any, part: int, sample: np.ndarray, donors: np.ndarray) -> Iterator[Any]:
    background = np.stack([as_array(items[donor], "An input") for donor in donors])
    for row in sample:
        parts = make_parts(model, items[row], background, None)
        kept = np.arange(len(parts.labels)) != part
        yield parts.build(np.tile(kept, (len(donors), 1)), np.arange(len(donors)))


def with_trends(job: Job, many: Explanations, first: Parts, vary: Vary) -> Explanations:
    """`many` with its `dependence`. The calls count as the check's, so a stated budget without a check allows none."""
    if not has_charts(many) or (job.budget is not None and many.check is None):
        return many
    predictor = Predictor(job.model, stage="Testing trends")
    try:
        curves = tuple(_partial_dependence(job, many, first, vary, predictor))
    except KeyboardInterrupt as interrupt:
        attach_partial(interrupt, many)
        raise
    if many.check is None:
        return replace(many, dependence=curves, calls=many.calls + predictor.calls)
    return replace(many, dependence=curves, check=replace(many.check, calls=many.check.calls + predictor.calls))


def _partial_dependence(
    job: Job, many: Explanations, first: Parts, vary: Vary, predictor: Predictor
) -> Iterator[PartialDependence]:
    """A curve for each of the top parts, for each class that is explained often enough."""
    for rows in [np.arange(len(many))] if many.targets is None else by_class(many.targets):
        if len(rows) < FEWEST_INPUTS:
            continue
        target = None if many.targets is None else int(many.targets[rows[0]])
        predictor.charge(1)
        question = job.ask(first, None if target is None else many.labels[target])
        sample = rows[job.sample(len(rows), _SAMPLE)]
        for part in np.argsort(-many.mean_sizes(rows), kind="stable")[:STATED_TRENDS].tolist():
            grid, donors = _grid(many, part, rows)
            if len(grid) < 2:
                continue
            with suppress(ModelError):  # a model that cannot answer such inputs gets no sentence
                outputs = [
                    predictor.outputs(batch, len(batch), question.answer) for batch in vary(part, sample, donors)
                ]
                yield PartialDependence(part, target, grid, question.read(np.vstack(outputs)).reshape(len(sample), -1))


def _grid(many: Explanations, part: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few values that span the part among these inputs, and an input that holds each."""
    assert many.data is not None
    cells = many.data[rows, part]
    levels, codes = np.unique(cells, return_inverse=True)
    finite = np.isfinite(levels)
    if (many.categories and many.categories[part] is not None) or finite.sum() <= FEW_NUMBERS:
        chosen = np.sort(main_categories(codes, many.values[rows, part]))
    else:  # by the distinct values too, in case most inputs share one
        by_input = np.quantile(codes[finite[codes]], np.linspace(0.02, 0.98, 11), method="nearest")
        chosen = np.union1d(by_input, np.quantile(np.flatnonzero(finite), [0.26, 0.5, 0.74], method="nearest"))
    return levels[chosen], rows[(codes == chosen[:, None]).argmax(axis=1)]
