"""Give rows their decisions and reasons."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.answer import Answer
from unmask.core.errors import ModelError, UnmaskError
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.core.protocols import is_structured
from unmask.core.structure import StructureError
from unmask.core.threads import thread_count
from unmask.inputs.table.matching import as_frame
from unmask.inputs.table.parts import TableRows
from unmask.inputs.table.spelling import respellings
from unmask.methods.shapley import Shapley
from unmask.methods.shapley.compiled import CompiledSolver
from unmask.methods.shapley.structural import Solver, solve
from unmask.workflows.check.result import Check
from unmask.workflows.counterfactuals.unread import beside, unread_columns
from unmask.workflows.explain_many.checks import Claim, check_rows
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.sequential import attach_partial
from unmask.workflows.reasons.advice import advise
from unmask.workflows.reasons.policy import Policy
from unmask.workflows.reasons.ranking import NONE, rank
from unmask.workflows.reasons.result import Reasons

STAGE = "Explaining rows"
_EFFORTS = (1, 4, 16)  # times the usual calls, in each round of sampling


class Reasoner:
    """Call it inside the model's session. The seed reaches only the check: every row is sampled in the same way."""

    def __init__(self, model: Model, policy: Policy) -> None:
        self.model, self.policy = model, policy
        fields = policy.fields
        self.job = Job(model, [], fields["adverse"], fields["scale"], policy.budget, fields["seed"], False)
        self.adverse = fields["labels"].index(fields["adverse"])
        self.barred = np.array([reason.barred for reason in fields["catalogue"]])

    def match(self, inputs: Any) -> TableRows:
        return TableRows(self.model, inputs, self.policy.background, self.policy.groups)

    def decide(self, rows: TableRows) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's decision, as a position among the labels, and its probability of the adverse one."""
        predictor, answer = Predictor(self.model), self._answer
        outputs, decisions, probabilities = predictor.predictions(answer, rows.frame)
        known = outputs if answer.readout.kind in ("raw", "margin") else probabilities
        predictor.require_rows_independent(answer, rows.frame, known)
        if probabilities is None:
            return decisions, None
        if self.model.decide and self.model.runs_user_code and len(self._answer.labels) == 2:
            self._require_decided_by_score(probabilities[decisions == self.adverse, self.adverse])
        return decisions, probabilities[:, self.adverse]

    @cached_property
    def _answer(self) -> Answer:
        first = self.policy.background.iloc[:1]
        return Predictor(self.model).answer(first, self.job.target, self.job.scale, classes=True)

    @cached_property
    def _highest_other(self) -> float:
        """The highest probability of the adverse decision among the background rows that got the other."""
        others = self.policy.background.iloc[self.policy.references]
        probabilities = Predictor(self.model).predictions(self._answer, others, False)[2]
        assert probabilities is not None
        return float(probabilities[:, self.adverse].max())

    def _require_decided_by_score(self, adverse: np.ndarray) -> None:
        """From the probabilities of the adverse decision for the rows that got it."""
        lowest, highest = adverse.min(initial=1), self._highest_other
        if lowest < highest - 1e-6:
            raise ModelError(
                f"{self.model.name} gives the adverse decision at a probability of {lowest:.1%}, but not always at "
                f"{highest:.1%}, so a rule overrides its score, and the score's reasons would be wrong. Pass a "
                "function that applies the rule to the probability, such as np.where(rule, 1, probability), with its "
                "cut-off: unmask.wrap(function, threshold=0.5)."
            )

    def __call__(self, inputs: Any, to_check: Callable[[np.ndarray], Iterable[int]] = lambda _: ()) -> Reasons:
        """`to_check` picks some of the adverse rows' positions. An error carries the rows before it as `partial`."""
        rows = self.match(inputs)
        decisions, probabilities = self.decide(rows)
        respelt = respellings(as_frame(inputs, "The inputs")[0], rows.frame)
        adverse = np.flatnonzero(decisions == self.adverse)
        work, limits = _Work(self, rows.take(adverse, self.policy.references)), self.policy.advice

        def result(done: int, advice: list[str | None] | None = None, **more: Any) -> Reasons:
            """For the rows before the adverse one of this number."""
            end = adverse[done] if done < len(adverse) else len(rows)
            fields = self._ranked(work, adverse[:done], end, advice) | self.policy.fields | more
            fields["counts"]["respelt"] = sum(map(bool, respelt[:end]))
            fields["respelt"] = respelt[:end] if fields["counts"]["respelt"] else None
            chances = None if probabilities is None else probabilities[:end]
            notes = dict.fromkeys((*self.policy.notes, *rows.notes, *work.notes))
            return Reasons(**fields, decisions=decisions[:end], probabilities=chances, notes=tuple(notes))

        try:
            work.run()
            advice = None
            if limits is not None:
                wide = beside(rows.frame, unread_columns(inputs, rows.frame.columns))
                data = beside(self.policy.background, self.policy.unread)
                advice, notes = advise(self.model, wide.iloc[adverse], data, limits)
                work.notes |= dict.fromkeys(notes)
            checked = list(to_check(adverse))
            checks = work.check(np.searchsorted(adverse, checked).tolist())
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
        ranking = rank(work.values[:done], work.errors[:done], self.barred, self.policy.count)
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
        question = self.job.ask(self.match(row).take(np.arange(1), self.policy.references)[0])
        with suppress(StructureError):
            return self.policy.advice is None and isinstance(solve(question, np.random.default_rng(0)), Solver)
        return False


class _Work:
    """The values of some adverse rows, with their parts in the catalogue's order."""

    def __init__(self, reasoner: Reasoner, rows: TableRows) -> None:
        self._job, self._barred, self._count, self._rows = reasoner.job, reasoner.barred, reasoner.policy.count, rows
        self._order = [list(rows.members).index(name) for name in reasoner.policy.groups]
        self.values, self.errors = np.zeros((2, len(rows), len(self._order)))
        self.bases = np.zeros(len(rows))
        self.notes: dict[str, None] = {}
        #: The rows that have their values, from the first.
        self.done = 0

    def run(self) -> None:
        """Sample with growing effort where the reasons are not clear. A stated budget is spent in one round."""
        efforts = list(_EFFORTS if self._job.budget is None else (1,))
        pending = np.arange(len(self._rows))
        if len(pending) and is_structured(self._job.model):
            with suppress(StructureError):
                solve_rows = self._solver()
                while efforts and len(pending):
                    solve_rows(pending, efforts[0])
                    efforts, pending = efforts[1:], pending[self._is_uncertain(pending)]
        jobs = [replace(self._job, effort=effort) for effort in efforts]
        for step, row in enumerate(pending.tolist() if jobs else ()):
            self.done = row
            progress.report(STAGE, step, len(pending))
            for job in jobs:
                self._sample(job, row)
                if not self._is_uncertain([row])[0]:
                    break
        self.done = len(self._rows)

    def _is_uncertain(self, rows: Any) -> np.ndarray:
        return rank(self.values[rows], self.errors[rows], self._barred, self._count).uncertain

    def _solver(self) -> Callable[[np.ndarray, int], None]:
        """Fills in the values of some rows at once, at an effort, from the model's trees or terms."""
        question, frame = self._job.ask(self._rows[0]), self._rows.frame
        solver = solve(question, self._job.streams(0)[0], thread_count())
        outputs = cache(lambda: Predictor(self._job.model).predictions(question.answer, frame)[0])

        def solve_rows(chosen: np.ndarray, effort: int) -> None:
            own = solver.with_effort(effort) if isinstance(solver, CompiledSolver) else solver
            found = own.estimates(frame.iloc[chosen], lambda: question.read(outputs()[chosen]))
            self.values[chosen], self.bases[chosen] = found.values[:, self._order], solver.base
            self.errors[chosen] = 0 if found.errors is None else found.errors[:, self._order]
            self.notes |= dict.fromkeys(question.parts.notes + question.answer.notes + solver.notes)

        return solve_rows

    def _sample(self, job: Job, row: int) -> None:
        parts = self._rows[row]
        parts.calls = 0  # those that matched the table vary with the other rows
        with progress.listening(None):
            question = job.ask(parts)
            found = Shapley()(question, np.random.default_rng(0))
        assert found.errors is not None
        self.values[row], self.errors[row] = found.values[self._order], found.errors[self._order]
        self.bases[row] = found.base
        self.notes |= dict.fromkeys(question.answer.notes)

    def check(self, rows: list[int]) -> list[Check]:
        """Test the very values that were ranked."""
        job, order = self._job, np.argsort(self._order)
        claims = [Claim(row, None, self.values[row, order], self.bases[row], job.streams(0)[1]) for row in rows]
        return check_rows(job, self._rows, claims)
