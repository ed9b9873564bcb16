"""Try the job on a sample of the file, and settle all that must not differ between its parts."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from unmask.batch.columns import Columns
from unmask.batch.explainer import Plan, alone, ask, at_once
from unmask.batch.request import Request
from unmask.batch.retrying import Retrier
from unmask.batch.screening import answerable, retrier
from unmask.batch.source import Faults, Inputs, survey, table_source, text_source
from unmask.core import progress
from unmask.core.errors import InputError, UnmaskError, listing
from unmask.core.model import Model
from unmask.core.protocols import structure_of
from unmask.core.schema import Schema
from unmask.core.structure import StructureError
from unmask.inputs.table.parts import TableRows
from unmask.methods.registry import candidates
from unmask.methods.shapley import Shapley
from unmask.methods.shapley.structural import black_box_note
from unmask.readers.advice import with_columns
from unmask.readers.files import format_of
from unmask.readers.table import read_table
from unmask.readers.texts import text_schema
from unmask.workflows.explain_many.job import CHECKED, Job

_TRIES = 30  # rows from all over the file: if every one fails, the fault is not theirs
_TRIAL_ROWS = 64
_EXACT_CELLS, _EXACT_ROWS, _SAMPLED_ROWS, _TEXTS = 1_000_000, 20_000, 100, 32
_NEEDS_BACKGROUND = (
    "needs rows that stand in for a removed column: only Shapley values of tree ensembles can do without. Add "
    "--background FILE with some typical rows, such as a hundred from the training data."
)


@dataclass(frozen=True)
class Outline:
    """What the client knows besides the plan."""

    plan: Plan
    #: The schema that finds the file's header.
    schema: Schema | None
    rows: int
    notes: tuple[str, ...]


def outline(request: Request, model: Model) -> Outline:
    given = request.arguments
    options = candidates(given["method"], given["exclude"], model)
    job = Job(model, options, given["target"], given["scale"], given["budget"], given["seed"], False)
    texts = _reads_texts(request, model)
    solvable = not texts and options[0][0] == "shapley" and structure_of(model) is not None
    if not (texts or solvable or request.background):
        raise InputError(f"{model.name} {_NEEDS_BACKGROUND}")
    schema = text_schema(request.column) if texts else model.schema
    table = read_table(request.background, schema, request.reading) if request.background else None
    background = table.frame if table else None

    found = survey(request, schema, texts)
    if texts:
        source, notes = text_source(request, found, schema), list[str]()
    else:
        source, notes = table_source(request, found, schema, table)
    notes = [*found.first.grid.notes, *notes, *(table.notes if table else ())]

    progress.report("Trying the model", 0, None)
    with model.session(), progress.listening(None):
        sample, faults = source.inputs(found.sample)
        sample = sample.iloc[np.random.default_rng(job.seed).permutation(len(sample))]
        parts = given["parts"]
        row, first = _first(
            request, model, sample, faults, partial(ask, job, sample, background=background, parts=parts)
        )
        if first.model is not model:
            raise InputError(
                f"{model.name} has no fixed classes: its answers differ from text to text, so they do not fit one "
                "table. Use `unmask explain` for each, or unmask.explain_many in Python."
            )
        job.scale = first.answer.readout.scale
        retry = retrier(model, sample.loc[[row]], background)
        sample, exact = answerable(model, sample, background, faults, retry), False
        if not texts:
            rows = TableRows(model, sample, background, parts)
            if parts is None and (groups := [name for name, places in rows.members.items() if len(places) > 1]):
                notes.append(f"Yes-or-no columns that spell out one choice have one value: {listing(groups)}.")
            parts = {name: list(rows.frame.columns[places]) for name, places in rows.members.items()}
        if solvable:
            try:
                exact = retry(partial(at_once, job, sample.iloc[:_TRIAL_ROWS], background, parts)).exact
            except StructureError as reason:
                if background is None:
                    raise InputError(f"As {reason}, {model.name} {_NEEDS_BACKGROUND}") from None
                notes.append(black_box_note(reason))
                job.options[0] = ("shapley", Shapley(black_box=True))
        if not exact:
            _first(request, model, sample, {}, partial(alone, job, sample, background=background, parts=parts))

    if exact:
        size = int(np.clip(_EXACT_CELLS // len(found.first.grid.names), 256, _EXACT_ROWS))
    else:
        size = _TEXTS if texts else _SAMPLED_ROWS
    plan = Plan(
        source=source,
        columns=Columns(
            () if texts else tuple(parts), job.labels or (), exact, tuple(source.names[i] for i in source.kept)
        ),
        job={field.name: getattr(job, field.name) for field in fields(job) if field.name != "model"},
        parts=parts,
        background=background,
        sample=sample,
        checked=tuple(sample.index[: CHECKED * given["check"]].tolist()),
        rows_per_part=request.rows_per_part or size,
    )
    return Outline(plan, schema, found.count, tuple(dict.fromkeys(notes)))


def _reads_texts(request: Request, model: Model) -> bool:
    if request.column is not None and model.schema is not None and model.input_kind != "text":
        raise InputError(f"This model reads table rows with the columns {listing(model.schema.names)}. Drop --column.")
    if model.input_kind != "text" and request.column is None:
        return False
    if request.background is not None:
        raise InputError("A text needs no background: its parts are removed, not replaced. Drop --background.")
    if format_of(request.data) in (".txt", ".md") and not (request.column or request.reading.separator):
        raise InputError(
            f"{request.data} looks like one whole text, which `unmask explain` takes. For a text on each line, "
            "pass --separator tab --no-header --no-quotes."
        )
    return True


def _first(
    request: Request, model: Model, sample: Inputs, faults: Faults, attempt: Callable[[int], Any]
) -> tuple[int, Any]:
    """The first row that works, and its outcome."""
    failures: Faults = {}
    retry = Retrier(model.name)
    for row in sample.index[:_TRIES].tolist():
        try:
            return row, retry(partial(attempt, row))
        except UnmaskError as error:
            failures[row] = with_columns(error, model, sample)
    row, cause = min((failures or faults).items())
    raise InputError(
        f"None of the {len(failures or faults):,} rows tried from {request.data} can be explained. Row {row}: {cause}"
    )
