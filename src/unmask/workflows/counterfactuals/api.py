"""`counterfactuals` and `counterfactuals_many`: small changes to an input that change a model's answer."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.errors import InputError, listing
from unmask.core.index import RowIndex
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.inputs.edits import REMOVED
from unmask.inputs.kinds import kind_of
from unmask.models.wrap import wrap_for
from unmask.workflows.counterfactuals.column_limits import Limits, listed
from unmask.workflows.counterfactuals.edits import PartEdits
from unmask.workflows.counterfactuals.goal import read_answer
from unmask.workflows.counterfactuals.job import Job
from unmask.workflows.counterfactuals.many import ManyCounterfactuals
from unmask.workflows.counterfactuals.result import Counterfactuals
from unmask.workflows.counterfactuals.rows import RowSearch
from unmask.workflows.counterfactuals.settings import Settings
from unmask.workflows.counterfactuals.table_data import TableData
from unmask.workflows.questions import random_streams

_BATCH_TEST = 3


def counterfactuals(
    model: Any,
    x: Any,
    data: Any = None,
    target: Any = None,
    count: int = 3,
    fixed: Iterable[Any] = (),
    ranges: Mapping[Any, Any] | None = None,
    increase_only: Iterable[Any] = (),
    *,
    decrease_only: Iterable[Any] = (),
    costs: Mapping[Any, float] | None = None,
    max_changes: int | None = None,
    confidence: float | None = None,
    margin: float | None = None,
    robust: bool = True,
    derived: Mapping[Any, Any] | bool = True,
    plausible: bool = True,
    prove: bool | None = None,
    parts: Any = None,
    swaps: Mapping[str, Any] | None = None,
    fill: Any = None,
    budget: int | None = None,
    seed: int = 0,
) -> Counterfactuals:
    """Up to `count` different small changes to `x` that make the model answer `target`.

    `target` is a class (by default any other than the present one), or (low, high) for a predicted quantity.
    `confidence` is the least probability that the class must get, and `margin` how far past the cut-off or into the
    range an answer must be. `budget` is the most inputs passed to the model.

    For a row, `data` holds real rows. `fixed`, `increase_only` and `decrease_only` list columns; `ranges` gives a
    column its (low, high) or its allowed categories, and `costs` a weight. `plausible` keeps answers near real rows.
    `robust` answers have round values, clear a default margin, survive a small change, and move each number the way
    that helps over real rows. `derived` adds formulas, such as {"total": "rent + bills"}, to those found in the data.
    `prove=True` lets the solver for trees work much longer, and False skips every proof.

    For a text, `swaps` maps a word to those that may replace it; {} allows only removals. `parts` and `fill` are
    `explain`'s parts and background.
    """
    settings = Settings(target, count, max_changes, confidence, margin, robust, plausible, prove, budget, seed)
    rng, handle = random_streams(seed)[0], wrap_for(model, x, many=False)
    limits = Limits(listed(fixed), ranges, listed(increase_only), listed(decrease_only), costs)
    with handle.session():
        kind = kind_of(handle, x)
        if kind.is_row(x, data, bool(limits.given())):
            if swaps or fill is not None:
                raise InputError("swaps and fill are for texts and images. For a row, use ranges.")
            table = TableData(handle, x, data, parts, limits, derived, rng)
            if len(table.rows) > 1:
                raise InputError(f"Pass one row to change, not {len(table.rows):,}, or call counterfactuals_many.")
            return RowSearch(handle, table, settings).one()
        if given := limits.given() + ([] if isinstance(derived, bool) else ["derived"]):
            raise InputError(f"Only a table's row has columns, so {listing(given)} cannot apply to this input.")
        subject = PartEdits(handle, kind.make_edits(handle, x, data, fill, parts, swaps), max_changes)
        return _edit(handle, subject, settings, rng)


def counterfactuals_many(
    model: Any,
    rows: Any,
    data: Any = None,
    target: Any = None,
    count: int = 3,
    fixed: Iterable[Any] = (),
    ranges: Mapping[Any, Any] | None = None,
    increase_only: Iterable[Any] = (),
    *,
    decrease_only: Iterable[Any] = (),
    costs: Mapping[Any, float] | None = None,
    max_changes: int | None = None,
    confidence: float | None = None,
    margin: float | None = None,
    robust: bool = True,
    derived: Mapping[Any, Any] | bool = True,
    plausible: bool = True,
    prove: bool | None = None,
    parts: Any = None,
    budget: int | None = None,
    seed: int = 0,
) -> ManyCounterfactuals:
    """`counterfactuals` for each of a table's `rows`, under the same limits. `budget` is for each row.

    A row that already gets the `target`, or that the limits leave no value, is listed as such and stops no other.
    """
    settings = Settings(target, count, max_changes, confidence, margin, robust, plausible, prove, budget, seed)
    rng, handle = random_streams(seed)[0], wrap_for(model, rows)
    limits = Limits(listed(fixed), ranges, listed(increase_only), listed(decrease_only), costs)
    outcomes: list[Counterfactuals | InputError | None] = []
    with handle.session():
        if handle.input_kind not in (None, "table"):
            raise InputError(
                f"counterfactuals_many takes a table's rows. Call counterfactuals on each {handle.input_kind}."
            )
        table = TableData(handle, rows, data, parts, limits, derived, rng)
        search = RowSearch(handle, table, settings)
        for positions in search.chunks():
            progress.report("Searching", len(outcomes), len(table.rows))
            with progress.listening(None):
                outcomes += search.many(positions)
    items = tuple(outcome if isinstance(outcome, Counterfactuals) else None for outcome in outcomes)
    return ManyCounterfactuals(
        model=handle.name,
        items=items,
        refusals=tuple((row, str(error)) for row, error in enumerate(outcomes) if isinstance(error, InputError)),
        index=RowIndex.of(rows) if hasattr(rows, "columns") else None,
        notes=table.notes,
    )


def _edit(model: Model, subject: PartEdits, settings: Settings, rng: np.random.Generator) -> Counterfactuals:
    space, predictor = subject.space, Predictor(model, stage="Searching")
    work = model.cost(subject.original) + subject.parts.cost
    answer = read_answer(predictor, settings.target, subject.original)
    job = Job(model, answer, settings, work, len(space.origin), predictor.calls + subject.parts.calls)
    job.goal.refuse_if_met()
    removed = rng.random((_BATCH_TEST, len(space.origin))) < np.linspace(0, 0.6, _BATCH_TEST)[:, None]
    states = (removed * REMOVED).astype(np.int32)
    if space.batch > 1:
        job.predictor.require_batch_independent(
            answer, lambda at: job.predictor.outputs(space.build(states[at]), len(at), answer), len(states)
        )
    return job.result(subject, job.search(subject))
