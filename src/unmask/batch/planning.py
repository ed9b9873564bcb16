"""Try the job on a sample of the file, and decide all that must not differ between its parts."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unmask.batch.explainer import explain_row, explain_vectorized, question_for
from unmask.batch.output_schema import OutputSchema
from unmask.batch.plan import ValuesPlan
from unmask.batch.request import Request
from unmask.batch.retry import Retrier
from unmask.batch.screening import make_retrier, predictable_rows
from unmask.batch.source import Inputs, RowErrors, Source, profile_file, table_source, text_source
from unmask.core import progress
from unmask.core.errors import InputError, UnmaskError, listing
from unmask.core.model import Model
from unmask.core.protocols import is_structured
from unmask.core.schema import Schema
from unmask.core.structure import StructureError
from unmask.inputs.table.parts import TableRows
from unmask.methods.registry import candidates
from unmask.methods.shapley import Shapley
from unmask.methods.shapley.structural import black_box_note
from unmask.readers.advice import with_columns
from unmask.readers.files import format_of
from unmask.readers.profiling import Profile
from unmask.readers.table import Table, read_table
from unmask.readers.texts import text_schema
from unmask.workflows.explain_many.job import CHECKED, Job
from unmask.workflows.explain_many.result import Explanations

_TRIES = 30  # rows from all over the file: if every one fails, the fault is not theirs
_TRIAL_ROWS = 64
_EXACT_CELLS, _EXACT_ROWS, _SAMPLED_ROWS, _TEXTS, _IMAGES = 1_000_000, 20_000, 100, 32, 8
_NEEDS_BACKGROUND = (
    "needs rows that stand in for a removed column: only Shapley values of tree ensembles can do without. Add "
    "--background FILE with some typical rows, such as a hundred from the training data."
)


class _Unsuitable(InputError):
    """A fault of the model's that no other row would avoid."""


def make_plan(request: Request, model: Model) -> ValuesPlan:
    arguments = request.arguments
    options = candidates(arguments["method"], arguments["exclude"], model)
    job = Job(model, options, arguments["target"], arguments["scale"], arguments["budget"], arguments["seed"], False)
    images = _reads_images(request, model)
    texts = images or _reads_texts(request, model)  # of an image, its path is read
    structured = not texts and options[0][0] == "shapley" and is_structured(model)
    if not (texts or structured or request.background):
        raise InputError(f"{model.name} {_NEEDS_BACKGROUND}")
    schema = text_schema(request.column) if texts else model.schema
    profile, source, table, notes = read_files(request, schema, texts)
    background = table.frame if table else None

    progress.report("Trying the model", 0, None)
    with model.session(), progress.listening(None):
        ask = partial(_first_question, job, background=background, parts=arguments["parts"])
        sample, retry = usable_sample(request, model, *source.inputs(profile.sample), background, ask)
        parts = arguments["parts"] if texts else _column_groups(model, sample, background, arguments["parts"], notes)
        trial = _try_vectorized(job, sample, background, parts, retry, notes) if structured else None
        if trial is None:
            attempt = partial(explain_row, job, sample, background=background, parts=parts)
            _first_success(request, model, sample, {}, attempt)

    exact = trial is not None and trial.exact
    size = exact_part_size(profile) if exact else _IMAGES if images else _TEXTS if texts else _SAMPLED_ROWS
    kept = tuple(name for name, _ in source.kept)
    return ValuesPlan(
        source=source,
        output=OutputSchema(() if texts else tuple(parts), job.labels or (), trial is not None, exact, kept, images),
        job={field.name: getattr(job, field.name) for field in fields(job) if field.name != "model"},
        parts=parts,
        background=background,
        sample=sample,
        checked=tuple(sample.index[:CHECKED].tolist()) if arguments["check"] else (),
        rows_per_part=request.rows_per_part or size,
        schema=schema,
        rows=profile.count,
        notes=tuple(dict.fromkeys(notes)),
    )


def read_files(
    request: Request, schema: Schema | None, texts: bool, unread: bool = False
) -> tuple[Profile, Source, Table | None, list[str]]:
    """Read the background, and pass over the data once. The list holds notes on both.

    If `unread`, both keep the columns that the model does not read.
    """
    table = read_table(request.background, schema, request.reading, unread=unread) if request.background else None
    others = tuple(table.frame.columns[len(table.rules) :]) if table else ()
    profile = profile_file(request, schema, texts, others)
    if texts:
        source, notes = text_source(request, profile, schema), list[str]()
    else:
        source, notes = table_source(request, profile, schema, table)
    return (
        profile,
        replace(source, unread=others),
        table,
        [*profile.first.grid.notes, *notes, *(table.notes if table else ())],
    )


def exact_part_size(profile: Profile) -> int:
    """The rows in a part, where they are all solved at once."""
    return int(np.clip(_EXACT_CELLS // len(profile.first.grid.names), 256, _EXACT_ROWS))


def usable_sample(
    request: Request,
    model: Model,
    sample: Inputs,
    row_errors: RowErrors,
    background: pd.DataFrame | None,
    attempt: Callable[[Inputs, int], object],
) -> tuple[Inputs, Retrier]:
    """The sampled rows that the model answers, shuffled, and a Retrier. `attempt` is tried on rows until one works."""
    sample = sample.iloc[np.random.default_rng(request.arguments["seed"]).permutation(len(sample))]
    row = _first_success(request, model, sample, row_errors, partial(attempt, sample))
    retry = make_retrier(model, sample.loc[[row]], background)
    return predictable_rows(model, sample, background, row_errors, retry), retry


def _first_question(job: Job, sample: Inputs, row: int, background: pd.DataFrame | None, parts: Any) -> None:
    """The first answer fixes the job's scale."""
    question = question_for(job, sample, row, background, parts)
    if question.model is not job.model:
        raise _Unsuitable(
            f"{job.model.name} has no fixed classes: its answers differ from text to text, so they do not fit one "
            "table. Use `unmask explain` for each, or unmask.explain_many in Python."
        )
    job.scale = question.answer.readout.scale


def _column_groups(
    model: Model, sample: pd.DataFrame, background: pd.DataFrame | None, parts: Any, notes: list[str]
) -> dict[str, list[Any]]:
    """Each part's columns, so that every chunk groups them alike."""
    rows = TableRows(model, sample, background, parts)
    one_hot = [name for name, positions in rows.members.items() if len(positions) > 1]
    if parts is None and one_hot:
        notes.append(f"Yes-or-no columns that spell out one choice have one value: {listing(one_hot)}.")
    notes += rows.correlation_note
    if parts == "correlated":
        notes += rows.group_notes
    return {name: list(rows.frame.columns[positions]) for name, positions in rows.members.items()}


def _try_vectorized(
    job: Job, sample: pd.DataFrame, background: pd.DataFrame | None, parts: Any, retry: Retrier, notes: list[str]
) -> Explanations | None:
    """A few rows' values from the model's structure. If that cannot be used, switch the job to asking the model."""
    try:
        return retry(partial(explain_vectorized, job, sample.iloc[:_TRIAL_ROWS], background, parts))
    except StructureError as reason:
        if background is None:
            raise InputError(f"As {reason}, {job.model.name} {_NEEDS_BACKGROUND}") from None
        notes.append(black_box_note(reason))
        job.options[0] = ("shapley", Shapley(black_box=True))
        return None


def _reads_images(request: Request, model: Model) -> bool:
    if not request.has_images:
        if model.input_kind == "image":
            raise InputError(f"{model.name} reads images. Name a folder of them in place of {request.data}.")
        return False
    if model.input_kind not in (None, "image") or model.schema:
        raise InputError(f"{request.data} holds images, which {model.name} does not read. Name a file of rows.")
    if request.background is not None or request.column is not None:
        raise InputError("A folder of images takes no --background and no --column. Drop it.")
    return True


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


def _first_success(
    request: Request, model: Model, sample: Inputs, row_errors: RowErrors, attempt: Callable[[int], Any]
) -> int:
    """The first row that works."""
    failures: RowErrors = {}
    retry = Retrier(model.name)
    for row in sample.index[:_TRIES].tolist():
        try:
            retry(partial(attempt, row))
        except _Unsuitable:
            raise
        except UnmaskError as error:
            failures[row] = with_columns(error, model, sample)
        else:
            return row
    errors = failures or row_errors
    row, cause = min(errors.items())
    raise InputError(f"None of the {len(errors):,} rows tried from {request.data} can be explained. Row {row}: {cause}")
