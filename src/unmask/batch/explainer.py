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

from unmask.batch.plan import ValuesPlan
from unmask.batch.retry import Outage
from unmask.batch.screening import bisect_rows, make_retrier, predictable_rows
from unmask.batch.source import Inputs, RowErrors
from unmask.core import progress
from unmask.core.errors import UnmaskError
from unmask.core.model import Model
from unmask.core.question import Question
from unmask.core.structure import StructureError
from unmask.core.threads import thread_count
from unmask.inputs.image.region_names import region_places
from unmask.inputs.kinds import make_parts
from unmask.inputs.table.parts import TableRows
from unmask.methods.shapley import Shapley
from unmask.readers.chunks import Chunk
from unmask.workflows.check.faithfulness import run_check
from unmask.workflows.check.result import Check
from unmask.workflows.explain.result import Explanation
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.result import Explanations
from unmask.workflows.explain_many.vectorized import all_at_once

STAGE = "Explaining rows"
_MAX_NOTES = 6


@dataclass
class ChunkResult:
    """One Parquet part, and what the summary needs of it."""

    parquet: bytes = b""
    rows: int = 0
    #: A record for each row that was not explained.
    bad: list[dict[str, Any]] = field(default_factory=list)
    #: Sums for the summary, such as those of the sizes of each column's or word's values.
    sizes: Counter[str] = field(default_factory=Counter)
    #: The number of rows that each note is about.
    notes: Counter[str] = field(default_factory=Counter)
    checks: dict[int, Check] = field(default_factory=dict)
    #: How the model failed, if it stopped answering. The rows that were still to do are among the bad ones.
    outage: str | None = None


class ChunkExplainer:
    def __init__(self, model: Model, plan: ValuesPlan) -> None:
        self.model, self.plan, self.job = model, plan, Job(model, **plan.job)
        self._retry = make_retrier(model, plan.sample, plan.background)

    def __call__(self, chunk: Chunk) -> ChunkResult:
        plan = self.plan
        outcome = ChunkResult()
        with progress.listening(None):
            inputs, row_errors = plan.source.inputs(chunk)
        done: list[tuple[Any, Any]] = []
        route = self._vectorized if plan.output.vectorized else self._sequential
        with self.model.session():
            try:
                for finished in route(inputs, row_errors, outcome):
                    done.append(finished)
            except Outage as outage:
                outcome.outage = str(outage)
                undone = set(inputs.index.tolist()).difference(row_errors, *(rows for rows, _ in done))
                row_errors |= dict.fromkeys(undone, outcome.outage)
        for rows, result in done:
            values = np.abs(result.values).reshape(len(rows), -1).sum(axis=0)
            names = region_places(result.regions) if plan.output.images else result.parts
            for name, size in zip(names, values.tolist(), strict=True):
                outcome.sizes[name if plan.output.parts else name.strip().casefold()] += size
            outcome.notes.update(dict.fromkeys(result.notes, len(rows)))
            outcome.rows += len(rows)
        outcome.notes = Counter(dict(outcome.notes.most_common(_MAX_NOTES)))
        outcome.parquet = plan.output.encode(done, chunk.rows, plan.source.kept_cells(chunk))
        outcome.bad = bad_rows(chunk, row_errors)
        return outcome

    def _vectorized(
        self, rows: pd.DataFrame, row_errors: RowErrors, outcome: ChunkResult
    ) -> Iterator[tuple[Any, Explanations]]:
        def solve(subset: pd.DataFrame) -> Explanations:
            return explain_vectorized(self.job, subset, self.plan.background, self.plan.parts)

        try:
            done = [(rows.index, solve(rows))] if len(rows) else []
        except (UnmaskError, StructureError):
            with progress.listening(None):
                answered = predictable_rows(self.model, rows, self.plan.background, row_errors, self._retry)
                done = list(bisect_rows(solve, answered, row_errors, self._retry))
        for numbers, result in done:
            for place in np.flatnonzero(numbers.isin(self.plan.checked)).tolist():
                with progress.listening(None), one_thread():
                    self._check(rows, int(numbers[place]), result[place], None, outcome)
            yield numbers, result

    def _sequential(
        self, inputs: Inputs, row_errors: RowErrors, outcome: ChunkResult
    ) -> Iterator[tuple[Any, Explanation]]:
        with one_thread():
            for done, row in enumerate(inputs.index.tolist()):
                progress.report(STAGE, done, len(inputs))
                with progress.listening(None):
                    try:
                        question, result = self._retry(
                            partial(explain_row, self.job, inputs, row, self.plan.background, self.plan.parts)
                        )
                    except UnmaskError as error:
                        row_errors[row] = str(error)
                        continue
                    if row in self.plan.checked:
                        self._check(inputs, row, result, question, outcome)
                yield [row], result

    def _check(
        self, inputs: Inputs, row: int, result: Explanation, question: Question | None, outcome: ChunkResult
    ) -> None:
        """Test the very values that are saved. Only an outage costs the row: it is then done again, with its check."""
        plan = self.plan
        from_sample = question is None and plan.background is None

        def check() -> Check:
            others = plan.sample if from_sample else plan.background
            tested = question or self.job.ask(
                make_parts(self.model, inputs.loc[[row]], others, plan.parts), result.target
            )
            base = result.base if result.additive and not from_sample else None
            return run_check(tested, result.values, base, self.job.streams(row)[1], compiled=question is None)

        try:
            outcome.checks[row] = self._retry(check)
        except UnmaskError as error:
            outcome.notes[f"The check could not be made. {error}"] += 1


def bad_rows(chunk: Chunk, row_errors: RowErrors) -> list[dict[str, Any]]:
    """The records for the file of bad rows."""
    lines: dict[int, int] = {}
    if row_errors and chunk.grid.unit == "line":
        lines = dict(zip(chunk.rows.tolist(), chunk.grid.lines.tolist(), strict=True))
        lines |= {row: line for row, line, _ in chunk.malformed}
    return [{"row": row, "line": lines.get(row), "cause": row_errors[row]} for row in sorted(row_errors)]


def explain_vectorized(job: Job, rows: pd.DataFrame, background: pd.DataFrame | None, parts: Any) -> Explanations:
    matched = TableRows(job.model, rows, background, parts)
    return all_at_once(job, matched, matched, Shapley(), thread_count(), (), pairs=False)


def question_for(job: Job, inputs: Inputs, row: int, background: pd.DataFrame | None, parts: Any) -> Question:
    x = inputs.loc[row] if isinstance(inputs, pd.Series) else inputs.loc[[row]]
    return job.ask(make_parts(job.model, x, background, parts))


def explain_row(
    job: Job, inputs: Inputs, row: int, background: pd.DataFrame | None, parts: Any
) -> tuple[Question, Explanation]:
    """Explain one row. Its number is part of the seed, so that its values depend on no other row."""
    question = question_for(job, inputs, row, background, parts)
    return question, job.explain(question, row)


@contextmanager
def one_thread() -> Iterator[None]:
    """Use one thread: matrix products round differently with the number of threads, which varies by machine."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield
