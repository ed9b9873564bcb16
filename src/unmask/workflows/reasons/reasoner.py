"""Give rows their decisions and reasons."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.errors import UnmaskError
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.core.protocols import is_structured
from unmask.core.structure import StructureError
from unmask.core.threads import thread_count
from unmask.inputs.table.parts import TableRows
from unmask.methods.shapley import Shapley
from unmask.workflows.check.faithfulness import run_check
from unmask.workflows.check.result import Check
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.sequential import attach_partial
from unmask.workflows.explain_many.vectorized import all_at_once
from unmask.workflows.reasons.advice import advise
from unmask.workflows.reasons.policy import Policy
from unmask.workflows.reasons.ranking import NONE, rank
from unmask.workflows.reasons.result import Reasons

STAGE = "Explaining rows"
_EFFORTS: tuple[int, ...] = (1, 4, 16)  # times the usual calls, in each round of sampling


class Reasoner:
    """Call it inside the model's session. The seed reaches only the check: every row is sampled in the same way."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self.model, self.policy = model, policy
        fields = policy.fields
        self.job = Job(model, [], fields["adverse"], fields["scale"], policy.budget, fields["seed"], False)
        self.adverse = fields["labels"].index(fields["adverse"])
        self._barred = np.array([reason.barred for reason in fields["catalogue"]])

    def match(self, inputs: Any) -> TableRows:
        return TableRows(self.model, inputs, self.policy.background, self.policy.groups)

    def decide(self, rows: TableRows) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's decision, as a position among the labels, and its probability of the adverse one."""
        predictor = Predictor(self.model)
        answer = predictor.answer(self.policy.background.iloc[:1], self.job.target, self.job.scale, classes=True)
        _, decisions, probabilities = predictor.predictions(answer, rows.frame)
        return decisions, None if probabilities is None else probabilities[:, self.adverse]

    def __call__(self, inputs: Any, to_check: Callable[[np.ndarray], Iterable[int]] = lambda _: ()) -> Reasons:
        """`to_check` picks some of the adverse rows' positions. An error carries the rows before it as `partial`."""
        rows = self.match(inputs)
        decisions, probabilities = self.decide(rows)
        adverse = np.flatnonzero(decisions == self.adverse)
        work, limits = _Work(self, rows.take(adverse, self.policy.references)), self.policy.advice

        def result(done: int, advice: list[str | None] | None = None, **more: Any) -> Reasons:
            """For the rows before the adverse one of this number."""
            end = adverse[done] if done < len(adverse) else len(rows)
            fields = self._ranked(work, adverse[:done], end, advice) | self.policy.fields | more
            chances = None if probabilities is None else probabilities[:end]
            notes = dict.fromkeys((*self.policy.notes, *rows.notes, *work.notes))
            return Reasons(**fields, decisions=decisions[:end], probabilities=chances, notes=tuple(notes))

        try:
            work.run()
            advice = (
                None if limits is None else advise(self.model, rows.frame.iloc[adverse], self.policy.background, limits)
            )
            checked = list(to_check(adverse))
            checks = [work.check(row) for row in np.searchsorted(adverse, checked).tolist()]
        except (UnmaskError, KeyboardInterrupt) as error:
            finished = result(work.done) if work.done else None
            if isinstance(error, KeyboardInterrupt):
                attach_partial(error, finished)
            elif finished:
                error.partial = finished
                error.add_note(f"The first {len(finished):,} inputs are explained in this error's `partial`.")
            raise
        return result(len(adverse), advice, checked=checked, checks=checks, check=self.job.overall(checks))

    def _ranked(self, work: "_Work", adverse: np.ndarray, size: int, advice: list[str | None] | None) -> dict[str, Any]:
        """The fields that follow from the values, with the adverse rows in their places among all `size`."""
        done, texts = len(adverse), [reason.text for reason in self.policy.fields["catalogue"]]
        ranking = rank(work.values[:done], work.errors[:done], self._barred, self.policy.count)
        censored = np.asarray(ranking.withheld.any(axis=1))

        def spread(items: np.ndarray, fill: Any) -> np.ndarray:
            whole = np.full((size, *items.shape[1:]), fill, dtype=np.result_type(items, int))
            whole[adverse] = items
            return whole

        def by_text(places: np.ndarray) -> dict[str, int]:
            return {texts[place]: times for place, times in Counter(places[places != NONE].tolist()).most_common()}

        counts = {
            "rows": size,
            "adverse": done,
            "sampled": work.errors[:done].any(axis=1).sum(),
            "uncertain": ranking.uncertain.sum(),
            "censored": censored.sum(),
            "unexplained": (ranking.places[:, 0] == NONE).sum(),
            "advised": sum(map(bool, advice or ())),
        }
        return {
            "places": spread(ranking.places, NONE),
            "sizes": spread(ranking.sizes, 0),
            "uncertain": spread(ranking.uncertain, 0),
            "censored": spread(censored, 0),
            "advice": None if advice is None else spread(np.array(advice, dtype=object), None).tolist(),
            "counts": counts,
            "given": by_text(ranking.places),
            "withheld": by_text(np.nonzero(ranking.withheld)[1]),
        }

    def is_vectorized(self, row: Any) -> bool:
        """Whether many rows like this one cost little more than it does."""
        work = _Work(self, self.match(row).take(np.arange(1), self.policy.references))
        return self.policy.advice is None and work.solve() and not work.errors.any()

    def is_uncertain(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return rank(values, errors, self._barred, self.policy.count).uncertain


class _Work:
    """The values of some adverse rows, with their parts in the catalogue's order."""

    def __init__(self, reasoner: Reasoner, rows: TableRows) -> None:
        self._reasoner, self._job, self._policy, self._rows = reasoner, reasoner.job, reasoner.policy, rows
        self._order = [list(rows.members).index(name) for name in self._policy.groups]
        self.values, self.errors = np.zeros((2, len(rows), len(self._order)))
        self.bases = np.zeros(len(rows))
        self.notes: dict[str, None] = {}
        #: The rows that have their values, from the first.
        self.done = 0

    def run(self) -> None:
        """A stated budget is spent in one round."""
        if not len(self._rows):
            return
        efforts = _EFFORTS if self._policy.budget is None else _EFFORTS[:1]
        pending = list(range(len(self._rows)))
        if self.solve():
            efforts, pending = (
                efforts[1:],
                np.flatnonzero(self._reasoner.is_uncertain(self.values, self.errors)).tolist(),
            )
        for step, row in enumerate(pending):
            self.done = row
            progress.report(STAGE, step, len(pending))
            with progress.listening(None):
                self._sample(row, efforts)
        self.done = len(self._rows)

    def solve(self) -> bool:
        """All rows at once, if the model's trees or terms allow it."""
        if is_structured(self._job.model):
            with suppress(StructureError):
                many = all_at_once(self._job, self._rows, self._rows, Shapley(), thread_count(), (), pairs=False)
                self.values[:], self.bases[:] = many.values[:, self._order], many.base
                self.errors[:] = 0 if many.errors is None else many.errors[:, self._order]
                self.notes |= dict.fromkeys(many.notes)
                return True
        return False

    def _sample(self, row: int, efforts: tuple[int, ...]) -> None:
        """Sample with growing effort until the reasons are clear."""
        parts = self._rows[row]
        parts.calls = 0  # those that matched the table vary with the other rows
        question = self._job.ask(parts)
        for effort in efforts:
            if not question.budget.stated:
                question.budget.effort = effort
            found = Shapley()(question, np.random.default_rng(0))
            assert found.errors is not None
            self.values[row], self.errors[row] = found.values[self._order], found.errors[self._order]
            self.bases[row] = found.base
            if not self._reasoner.is_uncertain(self.values[[row]], self.errors[[row]])[0]:
                break
        self.notes |= dict.fromkeys(question.answer.notes)

    def check(self, row: int) -> Check:
        """Test the very values that were ranked."""
        progress.report("Checking", 0, None)
        with progress.listening(None):
            values = self.values[row, np.argsort(self._order)]
            question = self._job.ask(self._rows[row])
            return run_check(question, values, self.bases[row], self._job.streams(0)[1], compiled=True)
