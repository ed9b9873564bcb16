"""Put the leading parts' trends to the model.

A part's values can rise and fall with what it holds only because it is correlated, or interacts, with other parts. So
each of a sample of the inputs is given each of a few real values in that part alone.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.calls import outputs_of
from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.inputs.array.parts import as_array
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
    progress.report("Testing trends", 0, None)
    curves, calls = [], 0
    for rows in [np.arange(len(many))] if many.targets is None else by_class(many.targets):
        if len(rows) < FEWEST_INPUTS:
            continue
        target = None if many.targets is None else int(many.targets[rows[0]])
        question, sample = (
            job.ask(first, None if target is None else many.labels[target]),
            job.sample(len(rows), _SAMPLE),
        )
        calls += 1
        for part in np.argsort(-many.mean_sizes(rows), kind="stable")[:STATED_TRENDS].tolist():
            grid, donors = _grid(many, part, rows)
            if len(grid) < 2:
                continue
            calls += len(sample) * len(grid)
            with suppress(ModelError):  # a model that cannot answer such inputs gets no sentence
                batches = vary(part, rows[sample], donors)
                outputs = np.vstack([outputs_of(job.model, question.answer.predict, b, len(b)) for b in batches])
                curves.append(PartialDependence(part, target, grid, question.read(outputs).reshape(len(sample), -1)))
    if many.check is None:
        return replace(many, dependence=tuple(curves), calls=many.calls + calls)
    return replace(many, dependence=tuple(curves), check=replace(many.check, calls=many.check.calls + calls))


def _grid(many: Explanations, part: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few values that span the part among these inputs, and an input that holds each."""
    assert many.data is not None
    cells = many.data[rows, part]
    levels, holders, codes = np.unique(cells, return_index=True, return_inverse=True)
    finite = np.isfinite(levels)
    if (many.categories and many.categories[part] is not None) or finite.sum() <= FEW_NUMBERS:
        chosen = np.sort(main_categories(codes, many.values[rows, part]))
    else:  # by the distinct values too, in case most inputs share one
        by_input = np.quantile(codes[finite[codes]], np.linspace(0.02, 0.98, 11), method="nearest")
        chosen = np.union1d(by_input, np.quantile(np.flatnonzero(finite), [0.26, 0.5, 0.74], method="nearest"))
    return levels[chosen], rows[holders[chosen]]
