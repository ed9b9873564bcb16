"""Counterfactuals for the rows of a table. Rows share the data's statistics, and their calls of a Pipeline."""

import numpy as np

from unmask.core.answer import Answer
from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.workflows.counterfactuals.compiled_model import compile_models
from unmask.workflows.counterfactuals.goal import answers_like, read_answer
from unmask.workflows.counterfactuals.job import Job
from unmask.workflows.counterfactuals.result import Counterfactuals
from unmask.workflows.counterfactuals.search_plan import Found
from unmask.workflows.counterfactuals.settings import Settings
from unmask.workflows.counterfactuals.table import Table
from unmask.workflows.counterfactuals.table_data import TableData

_CALL_WORK = 1e8  # the worth of one call on a frame, in multiply-adds
_MOST_ROWS, _MOST_PARTS = 32, 1000  # in the rows that are worked on together


class RowSearch:
    def __init__(self, model: Model, data: TableData, settings: Settings) -> None:
        self._model, self._data, self._settings = model, data, settings
        self._predictor = predictor = Predictor(model, stage="Searching")
        self._first = read_answer(predictor, settings.target, self._row(0))
        self._work = model.cost(self._row(0)) + 2e4 * len(data.names)
        if data.index_use.allows_repeats:
            trial = data.trial_rows

            def predict(at: np.ndarray) -> np.ndarray:
                return predictor.outputs(data.convert(trial.iloc[at].copy()), len(at), self._first)

            predictor.require_batch_independent(self._first, predict, len(trial))
        else:
            self._work += _CALL_WORK
        self._calls = predictor.calls + data.index_use.calls

    def _row(self, position: int) -> object:
        return self._data.convert(self._data.rows.iloc[[position]].copy())

    def _job(self, answer: Answer) -> Job:
        return Job(self._model, answer, self._settings, self._work, len(self._data.names), self._calls)

    def one(self) -> Counterfactuals:
        job = self._job(self._first)
        job.goal.refuse_if_met()
        if isinstance(result := self._solve({0: job})[0], InputError):
            raise result
        return result

    def chunks(self) -> list[range]:
        """The positions of the rows that are worked on together."""
        size, rows = int(np.clip(_MOST_PARTS // len(self._data.names), 1, _MOST_ROWS)), range(len(self._data.rows))
        return [rows[start : start + size] for start in rows[::size]]

    def many(self, positions: range) -> list[Counterfactuals | InputError | None]:
        """Each row's result, why it has none, or None if it has the wanted answer already."""
        data, target = self._data, self._settings.target
        if self._first.multi_label or not data.index_use.allows_repeats:
            answers = [read_answer(self._predictor, target, self._row(position)) for position in positions]
        else:
            batch = data.convert(data.rows.iloc[positions.start : positions.stop].copy())
            answers = answers_like(self._predictor, self._first, target, batch)
        jobs = zip(positions, map(self._job, answers), strict=True)
        results = self._solve({position: job for position, job in jobs if not job.goal.is_met})
        return [results.get(position) for position in positions]

    def _solve(self, jobs: dict[int, Job]) -> dict[int, Counterfactuals | InputError]:
        """Round values first. A row that gets no answer among those is searched again among finer ones."""
        results: dict[int, Counterfactuals | InputError] = {}
        for rounded in (True, False) if self._settings.robust else (False,):
            pending = []
            for position in (position for position in jobs if position not in results):
                try:
                    pending.append((jobs[position], Table(self._data, position, self._settings.max_changes, rounded)))
                except InputError as error:
                    results[position] = error
            for (job, table), drafted in zip(pending, self._draft(pending), strict=True):
                found = drafted or job.search(table)
                if len(found.rows) or not rounded:
                    results[table.position] = job.result(table, found)
        return results

    def _draft(self, pending: list[tuple[Job, Table]]) -> list[Found | None]:
        """What the compiled model finds for each row, where the real one bears it out. That takes one batch."""
        if not pending:
            return []
        (jobs, tables), goal = map(list, zip(*pending, strict=True)), pending[0][0].goal
        if goal.has_own_rule or not (compiled := compile_models(tables, goal)):
            return [None] * len(pending)
        drafts, checks = zip(*map(Job.draft, jobs, tables, compiled), strict=True)
        frame = self._data.frame(list(map(Table.cells, tables, checks)))
        outputs, chosen = goal.ask(self._data.convert(frame), len(frame), self._predictor)
        ends = np.cumsum(list(map(len, checks)))[:-1]
        choices = [None] * len(jobs) if chosen is None else np.split(chosen, ends)
        return list(map(Job.bear_out, jobs, drafts, compiled, checks, np.split(outputs, ends), choices))
