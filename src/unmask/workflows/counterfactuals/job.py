"""The work for one input: draft on the compiled model or search the real one, confirm, and write the result."""

import numpy as np

from unmask.core.answer import Answer
from unmask.core.budget import Budget
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.workflows.counterfactuals.compiled_model import CompiledModel
from unmask.workflows.counterfactuals.edits import PartEdits
from unmask.workflows.counterfactuals.goal import Goal
from unmask.workflows.counterfactuals.oracle import Oracle, Scorer
from unmask.workflows.counterfactuals.proof.optimality import VERIFIED, Proof
from unmask.workflows.counterfactuals.pruning import each_change_undone, needs_every_change
from unmask.workflows.counterfactuals.result import Counterfactuals, Option
from unmask.workflows.counterfactuals.search_plan import Found, SearchPlan
from unmask.workflows.counterfactuals.settings import Settings
from unmask.workflows.counterfactuals.table import Table
from unmask.workflows.questions import random_streams

_FEWEST_CALLS, _MOST_CALLS = 400, 24_000
_MOST_CELLS = 2**27  # levels in all the candidates that are remembered
_BATCH_WORK = 1e11  # multiply-adds in a batch
_DRAFTS = 16_000  # candidates put to the compiled model; they cost no budget
_NEAR_MISSES = 16


class Job:
    """`work` is the multiply-adds of one input, which has `parts` parts. It took `calls` to get the `answer`."""

    def __init__(self, model: Model, answer: Answer, settings: Settings, work: float, parts: int, calls: int) -> None:
        self._settings, self._batch, count = settings, max(1, int(_BATCH_WORK / max(work, 1))), settings.count
        if (budget := settings.budget) is None:
            budget = int(np.clip(8 * Budget.of(None, work).usual, _FEWEST_CALLS, _MOST_CALLS) * max(1, count / 6))
        self._most = max(_MOST_CELLS // parts, _FEWEST_CALLS + 4 * count)
        self.predictor = Predictor(model, Budget.of(min(budget, self._most), work), "Searching")
        self.predictor.expect(self.predictor.budget.limit)
        self.predictor.charge(calls)
        self.goal = Goal(self.predictor, answer, settings.target, settings.confidence, settings.margin)
        self._rng, self._trends = random_streams(settings.seed)[1], np.zeros(parts, int)

    def _plan(self, subject: Table | PartEdits, scorer: Scorer, compiled: CompiledModel | None) -> Found:
        subject.space.batch = min(self._batch, subject.space.batch)
        found = SearchPlan(subject, scorer, self.predictor, compiled, self._settings, self._rng).run()
        self._trends = self._trends | found.trends
        return found

    def search(self, subject: Table | PartEdits) -> Found:
        """Search the model itself."""
        return self._plan(subject, Scorer(subject.space, self.goal, self.predictor), None)

    def draft(self, table: Table, compiled: CompiledModel) -> tuple[Found, np.ndarray]:
        """Search the compiled model. Also gives the candidates on which the model must bear the draft out."""
        limit = max(_DRAFTS, self.predictor.budget.left * 2 // 3)
        limit = min(self._most, limit * 3 // 2 if table.rounded else limit)  # a third of that is kept spare
        meter = Predictor(self.goal.model, Budget.of(limit, 1), "Searching")
        meter.expect(limit)
        found = self._plan(table, scorer := Scorer(table.space, self.goal, meter, compiled), compiled)
        oracle, claims = found.oracle, _claims(found)
        near = oracle.space.nearby(claims[oracle.clears(scorer.ask(claims, 0))])[0] if oracle.stable else claims[:0]
        # A rule laxer than the known cut-off shows on the candidates that just fall short.
        checks = np.vstack([claims, near, scorer.near_misses(_NEAR_MISSES), table.space.examples[:VERIFIED]])
        return found, checks[: self.predictor.budget.left // 2]

    def bear_out(
        self, draft: Found, compiled: CompiledModel, checks: np.ndarray, outputs: np.ndarray, chosen: np.ndarray | None
    ) -> Found | None:
        """The draft as the model judges it, given its answers to the `checks`. None if it judges otherwise."""
        self.predictor.charge(len(checks))
        scorer = Scorer(draft.oracle.scorer.space, self.goal, self.predictor)
        scorer.outcomes = {}
        scorer.record(checks, outputs, chosen)
        oracle, claims = draft.oracle.like(scorer), _claims(draft)
        hits, settled = oracle(claims, 0)[1], draft.oracle.knows(claims)
        drafted = draft.oracle.scorer.ask(checks, 0)
        known = ~np.isnan(drafted[:, 0])
        if (
            self.goal.has_own_rule
            or not compiled.agrees(checks, outputs)
            or not np.array_equal(oracle.clears(scorer.ask(checks, 0))[known], oracle.clears(drafted)[known])
            or not np.array_equal(hits[settled], draft.oracle(claims[settled], 0)[1])
        ):
            return None
        oracle.miss = draft.oracle.miss
        return Found(draft.rows, draft.proof, oracle, draft.routes, draft.trends)

    def result(self, subject: Table | PartEdits, found: Found) -> Counterfactuals:
        goal, settings, oracle, rows, proof = self.goal, self._settings, found.oracle, found.rows, found.proof
        checked = self._confirm(subject, oracle, rows if len(rows) else oracle.miss[None])
        options = tuple(option for option, meets_goal in checked[: len(rows)] if meets_goal)
        notes = (*subject.notes, *goal.notes)
        if len(options) < len(rows):
            proof = Proof(obstacle="the model did not give the same answers when it was asked again")
            notes += ("Some changes did not hold when the model was asked again, and are left out. It may be random.",)
        return Counterfactuals(
            model=goal.model.name,
            answer=goal.before[0],
            value=goal.before[1],
            target=goal.wanted_label,
            span=None if goal.span is None else [end if np.isfinite(end) else None for end in goal.span],  # type: ignore[arg-type]
            confidence=settings.confidence,
            options=options,
            miss=None if options else checked[0][0],
            proof=proof.route,
            obstacle=proof.obstacle,
            routes=found.routes,
            calls=self.predictor.calls,
            budget=self.predictor.budget.limit,
            seed=settings.seed,
            notes=notes,
            cutoff=None if goal.span else goal.answer.cutoff,
            margin=goal.stated_margin if oracle.clear else 0.0,
            robust=oracle.stable and bool(options) if settings.robust and isinstance(subject, Table) else None,
            **subject.describe(),
        )

    def _confirm(self, subject: Table | PartEdits, oracle: Oracle, rows: np.ndarray) -> list[tuple[Option, bool]]:
        """Each row as it will be shown, and whether the model confirms it. A network is asked about each alone."""
        goal, options = self.goal, []
        step = 1 if goal.model.is_network else subject.space.batch
        for batch in (rows[start : start + step] for start in range(0, len(rows), step)):
            outcomes = oracle.scorer.recall(batch) or zip(
                *goal.judge(*goal.ask(subject.final(batch), len(batch)), final=True), strict=True
            )
            described = subject.options(batch, self._trends)
            for row, (outputs, chosen, met), fields in zip(batch, outcomes, described, strict=True):
                answer, value = goal.outcome(outputs, chosen) if np.isfinite(outputs).all() else (None, None)
                needed = bool(met) and needs_every_change(oracle, row, 0)
                options.append((Option(answer, value, float(oracle.space.distance(row)), needed, **fields), bool(met)))
        return options


def _claims(found: Found) -> np.ndarray:
    """The candidates that a result speaks of: its answers and each with a change undone, or else the nearest miss."""
    if not len(found.rows):
        return found.oracle.miss[None]
    return np.vstack([found.rows, *(each_change_undone(found.oracle.space, row) for row in found.rows)])
