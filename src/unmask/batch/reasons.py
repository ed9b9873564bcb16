"""The steps of `unmask reasons`. Its parts hold every row: one that was not explained has only its `problem`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from unmask.batch.checkpoints import JobFolder
from unmask.batch.explainer import ChunkResult, bad_rows, one_thread
from unmask.batch.output_schema import to_parquet
from unmask.batch.plan import Plan
from unmask.batch.planning import exact_part_size, read_files, usable_sample
from unmask.batch.request import Request
from unmask.batch.retry import Outage
from unmask.batch.run import Task
from unmask.batch.screening import bisect_rows, make_retrier, predict, predictable_rows
from unmask.batch.source import RowErrors
from unmask.batch.summary import add_up
from unmask.core import progress
from unmask.core.errors import InputError
from unmask.core.index import RowIndex
from unmask.core.model import Model
from unmask.core.schema import free_name
from unmask.readers.chunks import Chunk
from unmask.readers.parquet import open_parquet
from unmask.readers.table import reader_of
from unmask.workflows.explain_many.job import CHECKED
from unmask.workflows.reasons.export import to_arrow
from unmask.workflows.reasons.page import SHOWN_ROWS
from unmask.workflows.reasons.policy import Options, Policy, make_policy
from unmask.workflows.reasons.reasoner import Reasoner
from unmask.workflows.reasons.result import Reasons

_SAMPLED_ROWS = 250  # in a part
_TALLIES = ("counts", "given", "withheld")
#: Columns that every part has, and the count of the rows that fill each.
_OPTIONAL = {"respelt": "respelt", "problem": "failed"}


@dataclass(frozen=True)
class ReasonsPlan(Plan):
    policy: Policy
    vectorized: bool
    #: The result for one row, which has the fields and columns of any other.
    example: Reasons

    @property
    def uses_every_core(self) -> bool:
        return self.vectorized

    @property
    def id_names(self) -> list[str]:
        taken = ["row", "respelt", "problem", *self.example.to_frame().columns]
        names: list[str] = []
        for name, _ in self.source.kept:
            names.append(free_name(name, taken + names))
        return names

    def derived_settings(self) -> dict[str, Any]:
        groups = [(reason.text, reason.columns) for reason in self.example.catalogue]
        return super().derived_settings() | {
            "the model's classes": self.example.labels,
            "the list of reasons": [groups, self.example.scale, self.policy.references.tolist()],
        }


def reasons_task(options: Options, check: bool, notes: list[str]) -> Task:
    return Task(partial(_make_plan, options, check, notes), ChunkReasoner, _summarise)


def _make_plan(options: Options, check: bool, first_notes: list[str], request: Request, model: Model) -> ReasonsPlan:
    if model.input_kind is not None:
        raise InputError(f"`unmask reasons` is for models of tables. For {model.name}, use `unmask batch`.")
    if request.has_images:
        raise InputError(f"`unmask reasons` is for tables, and {request.data} holds images. Use `unmask batch`.")
    if not (model.schema and model.schema.named):  # such a model would be given the id too
        request = replace(request, reading=request.reading.ignoring(*request.keep))
    profile, source, table, notes = read_files(request, model.schema, False, bool(options.barred or options.advice))
    assert table
    names = [*source.names, *table.grid.names]
    if request.data.is_dir() or reader_of(request.data) == "parquet":  # of which only the model's columns were read
        with open_parquet(request.data, None, streamed=True) as (_, stored):
            names += stored

    def attempt(sample: pd.DataFrame, row: int) -> None:
        predict(model, sample.loc[[row]], table.frame)

    progress.report("Trying the model", 0, None)
    with model.session(), progress.listening(None):
        sample, retry = usable_sample(request, model, *source.inputs(profile.sample), table.frame, attempt)
        reasoner = Reasoner(model, retry(lambda: make_policy(model, sample, table.frame, names, options)))
        adverse = sample[retry(lambda: reasoner.decide(reasoner.match(sample)))[0] == reasoner.adverse]
        first = (adverse if len(adverse) else sample).iloc[:1]
        example, vectorized = retry(lambda: reasoner(first)), retry(lambda: reasoner.is_vectorized(first))
    return ReasonsPlan(
        source=source,
        background=reasoner.policy.background,
        sample=sample,
        checked=tuple(adverse.index[:CHECKED].tolist()) if check else (),
        rows_per_part=request.rows_per_part or (exact_part_size(profile) if vectorized else _SAMPLED_ROWS),
        schema=model.schema,
        rows=profile.count,
        notes=tuple(dict.fromkeys([*first_notes, *notes])),
        policy=reasoner.policy,
        vectorized=vectorized,
        example=example,
    )


class ChunkReasoner:
    def __init__(self, model: Model, plan: ReasonsPlan) -> None:
        self._model, self._plan, self._reasoner = model, plan, Reasoner(model, plan.policy)
        self._retry = make_retrier(model, plan.sample, plan.background)

    def __call__(self, chunk: Chunk) -> ChunkResult:
        plan, outcome = self._plan, ChunkResult()
        frames = [plan.example.to_frame().iloc[:0]]
        with progress.listening(None), self._model.session():
            inputs, row_errors = plan.source.inputs(chunk)
            try:
                answered = predictable_rows(self._model, inputs, plan.background, row_errors, self._retry)
                for numbers, result in bisect_rows(self._explain, answered, row_errors, self._retry):
                    frames.append(result.to_frame().set_axis(numbers))
                    outcome.rows += len(result)
                    outcome.notes.update(dict.fromkeys(result.notes, len(result)))
                    outcome.checks |= dict(zip(numbers[list(result.checked)].tolist(), result.checks, strict=True))
                    for field in _TALLIES:
                        outcome.sizes.update({f"{field}:{key}": n for key, n in getattr(result, field).items()})
            except Outage as outage:
                outcome.outage = str(outage)
                undone = set(inputs.index.tolist()).difference(row_errors, *(frame.index for frame in frames))
                row_errors |= dict.fromkeys(undone, outcome.outage)
        outcome.parquet = self._encode(chunk, pd.concat(map(_with_respelt, frames[1:] or frames)), row_errors)
        outcome.bad = bad_rows(chunk, row_errors)
        return outcome

    def _explain(self, rows: pd.DataFrame) -> Reasons:
        def to_check(adverse: np.ndarray) -> np.ndarray:
            return adverse[rows.index[adverse].isin(self._plan.checked)]

        if self._plan.vectorized:
            return self._reasoner(rows, to_check)
        with one_thread():
            return self._reasoner(rows, to_check)

    def _encode(self, chunk: Chunk, explained: pd.DataFrame, row_errors: RowErrors) -> bytes:
        rows = np.union1d(chunk.rows, list(row_errors)).astype(np.int64)

        def positions(numbers: Any) -> Any:
            found = pd.Index(numbers).get_indexer(pd.Index(rows))
            return pa.array(found, mask=found < 0)

        table = to_arrow(explained).take(positions(explained.index))
        for place, cells in enumerate(self._plan.source.kept_cells(chunk)):
            table = table.add_column(place, self._plan.id_names[place], cells.take(positions(chunk.rows)))
        causes = pa.array([cause.encode(errors="replace") for cause in row_errors.values()], pa.string())
        table = table.append_column("problem", causes.take(positions(list(row_errors))))
        return to_parquet(table.add_column(0, "row", pa.array(rows)))


def _with_respelt(frame: pd.DataFrame) -> pd.DataFrame:
    return frame if "respelt" in frame else frame.assign(respelt=None)


@dataclass(frozen=True)
class ReasonsSummary:
    parts: list[Path]
    id_name: str | None
    #: Its counts, check and notes are the whole job's. Its one row stands for none of the file's.
    totals: Reasons
    resumed: int

    def to_dict(self) -> dict[str, Any]:
        totals = self.totals
        check = totals.check and {"verdict": totals.check.verdict, "reason": totals.check.reason}
        copied = ("model", "adverse", "scale", "references", *_TALLIES, "notes")
        return {field: getattr(totals, field) for field in copied} | {"check": check}

    def frames(self) -> Iterator[pd.DataFrame]:
        """The rows, a part at a time, with the columns `respelt` and `problem` only if some row needs them."""
        unused = [name for name, count in _OPTIONAL.items() if not self.totals.counts.get(count)]
        for done, path in enumerate(self.parts):
            progress.report("Saving", done, len(self.parts))
            frame = pq.ParquetFile(path).read().to_pandas(types_mapper=pd.ArrowDtype)
            yield frame.drop(columns=unused)

    def result(self, whole: bool) -> Reasons:
        """With every explained row, or with just enough of the first for its page."""
        frames, adverse = list[pd.DataFrame](), 0
        for frame in self.frames():
            explained = frame[frame["decision"].notna()]
            is_adverse = explained["decision"].astype(str) == str(self.totals.adverse)
            frames.append(explained[is_adverse] if any(map(len, frames)) and not whole else explained)
            adverse += int(is_adverse.sum())
            if adverse >= SHOWN_ROWS and not whole:
                break
        frame = pd.concat(frames)
        ids = None if self.id_name is None else RowIndex(pd.Index(frame[self.id_name].tolist(), name=self.id_name))
        rows = RowIndex(pd.Index(frame["row"].to_numpy(np.int64), name="row"))
        return self.totals.with_rows(frame, index=rows, ids=ids)


def _summarise(folder: JobFolder, plan: ReasonsPlan, model: Model, resumed: int) -> ReasonsSummary:
    totals = add_up(folder, plan)
    tallies = {field: Counter[str]() for field in _TALLIES}
    for key, times in sorted(totals.sizes.items(), key=lambda item: (-item[1], item[0])):
        field, _, name = key.partition(":")
        tallies[field][name] = times
    counts = {**tallies["counts"], "rows": plan.rows, "failed": plan.rows - totals.explained}
    failures = [f"Row {bad['row']}, counting from 0, could not be explained. {bad['cause']}" for bad in totals.bad]
    if not totals.explained:
        raise InputError(failures[0])
    fields: dict[str, Any] = tallies | {"counts": counts, "notes": (*failures, *totals.notes, *plan.notes)}
    check = Reasoner(model, plan.policy).job.overall(list(totals.checks.values()))
    parts = [folder.part(index) for index in range(len(plan.part_lengths))]
    id_name = plan.id_names[0] if len(plan.id_names) == 1 else None
    return ReasonsSummary(parts, id_name, replace(plan.example, check=check, **fields), resumed)
