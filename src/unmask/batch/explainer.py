"""Turn one chunk of the data into one part of the result. The outcome depends on the chunk and the plan alone."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from unmask.batch.columns import Columns
from unmask.batch.retrying import Outage
from unmask.batch.screening import answerable, by_halves, retrier
from unmask.batch.source import Faults, Inputs, Source
from unmask.core import progress
from unmask.core.errors import UnmaskError
from unmask.core.model import Model
from unmask.core.question import Question
from unmask.core.structure import StructureError
from unmask.core.threads import thread_count
from unmask.inputs.kinds import make_parts
from unmask.inputs.table.parts import TableRows
from unmask.methods.shapley import Shapley
from unmask.readers.chunks import Chunk
from unmask.workflows.check.result import Check
from unmask.workflows.explain.api import answer
from unmask.workflows.explain.result import Explanation
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.result import Explanations
from unmask.workflows.explain_many.vectorized import all_at_once
from unmask.workflows.questions import run_check

STAGE = "Explaining rows"
_MOST_NOTES = 6


@dataclass(frozen=True)
class Plan:
    """What is settled once for the whole job."""

    source: Source
    columns: Columns
    #: The fields of the Job, but for its model.
    job: dict[str, Any]
    #: Groups of columns, or the unit of a text.
    parts: Any
    background: pd.DataFrame | None
    #: Rows from all over the file that the model answers. Without a background, the check fills columns from them.
    sample: Inputs
    checked: tuple[int, ...]
    rows_per_part: int


@dataclass
class Part:
    parquet: bytes = b""
    rows: int = 0
    #: A record for each row that was not explained.
    bad: list[dict[str, Any]] = field(default_factory=list)
    #: For each column or word, the sum of the sizes of its values.
    sizes: Counter[str] = field(default_factory=Counter)
    #: The number of rows that each note is about.
    notes: Counter[str] = field(default_factory=Counter)
    checks: dict[int, Check] = field(default_factory=dict)
    #: How the model failed, if it stopped answering. The rows that were still to do are among the bad ones.
    outage: str | None = None


class Explainer:
    def __init__(self, model: Model, plan: Plan) -> None:
        self.model, self.plan, self.job = model, plan, Job(model, **plan.job)
        self._retry = retrier(model, plan.sample, plan.background)

    def __call__(self, chunk: Chunk) -> Part:
        part, plan = Part(), self.plan
        with progress.listening(None):
            inputs, faults = plan.source.inputs(chunk)
        done: list[tuple[Any, Any]] = []
        route = self._at_once if plan.columns.exact else self._in_turn
        with self.model.session():
            try:
                for finished in route(inputs, faults, part):
                    done.append(finished)
            except Outage as outage:
                part.outage = str(outage)
                undone = set(inputs.index.tolist()).difference(faults, *(rows for rows, _ in done))
                faults |= dict.fromkeys(undone, part.outage)
        for rows, result in done:
            values = np.abs(result.values).reshape(len(rows), -1).sum(axis=0)
            for name, size in zip(result.parts, values.tolist(), strict=True):
                part.sizes[name if plan.columns.parts else name.strip().casefold()] += size
            part.notes.update(dict.fromkeys(result.notes, len(rows)))
            part.rows += len(rows)
        part.notes = Counter(dict(part.notes.most_common(_MOST_NOTES)))
        part.parquet = plan.columns.encode(done, chunk.rows, plan.source.kept_cells(chunk))
        if faults:
            lines = dict(zip(chunk.rows.tolist(), chunk.grid.lines.tolist(), strict=True))
            lines |= {row: line for row, line, _ in chunk.malformed}
            line = chunk.grid.unit == "line"
            part.bad = [
                {"row": row, "line": lines[row] if line else None, "cause": faults[row]} for row in sorted(faults)
            ]
        return part

    def _at_once(self, rows: pd.DataFrame, faults: Faults, part: Part) -> Iterator[tuple[Any, Explanations]]:
        def solve(some: pd.DataFrame) -> Explanations:
            return at_once(self.job, some, self.plan.background, self.plan.parts)

        try:
            done = [(rows.index, solve(rows))] if len(rows) else []
        except (UnmaskError, StructureError):
            with progress.listening(None):
                answered = answerable(self.model, rows, self.plan.background, faults, self._retry)
                done = list(by_halves(solve, answered, faults, self._retry))
        for numbers, result in done:
            for place in np.flatnonzero(numbers.isin(self.plan.checked)).tolist():
                with progress.listening(None), _one_thread():
                    self._check(rows, int(numbers[place]), result[place], None, part)
            yield numbers, result

    def _in_turn(self, inputs: Inputs, faults: Faults, part: Part) -> Iterator[tuple[Any, Explanation]]:
        with _one_thread():
            for done, row in enumerate(inputs.index.tolist()):
                progress.report(STAGE, done, len(inputs))
                with progress.listening(None):
                    try:
                        question, result = self._retry(
                            partial(alone, self.job, inputs, row, self.plan.background, self.plan.parts)
                        )
                    except UnmaskError as error:
                        faults[row] = str(error)
                        continue
                    if row in self.plan.checked:
                        self._check(inputs, row, result, question, part)
                yield [row], result

    def _check(self, inputs: Inputs, row: int, result: Explanation, question: Question | None, part: Part) -> None:
        """Test the very values that are saved. Only an outage costs the row: it is then done again, with its check."""
        plan = self.plan
        stand_in = question is None and plan.background is None

        def check() -> Check:
            others = plan.sample if stand_in else plan.background
            asked = question or self.job.ask(
                make_parts(self.model, inputs.loc[[row]], others, plan.parts), result.target
            )
            base = result.base if result.additive and not stand_in else None
            return run_check(asked, result.values, base, self.job.streams(row)[1])

        try:
            part.checks[row] = self._retry(check)
        except UnmaskError as error:
            part.notes[f"The check could not be made. {error}"] += 1


def at_once(job: Job, rows: pd.DataFrame, background: pd.DataFrame | None, parts: Any) -> Explanations:
    matched = TableRows(job.model, rows, background, parts)
    return all_at_once(job, matched, matched, Shapley(), thread_count(), (), pairs=False)


def ask(job: Job, inputs: Inputs, row: int, background: pd.DataFrame | None, parts: Any) -> Question:
    x = inputs.loc[row] if isinstance(inputs, pd.Series) else inputs.loc[[row]]
    return job.ask(make_parts(job.model, x, background, parts))


def alone(
    job: Job, inputs: Inputs, row: int, background: pd.DataFrame | None, parts: Any
) -> tuple[Question, Explanation]:
    """The row's number seeds it, so no other row has a say in its values."""
    question = ask(job, inputs, row, background, parts)
    return question, answer(question, job.options, job.seed, job.streams(row)[0], None)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Threaded matrix products round differently with the number of threads, which differs between machines."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield
