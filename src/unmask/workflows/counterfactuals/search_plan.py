"""The order of the work: search, prune, prove, and search again if the answers lie far from the data."""

import numpy as np

from unmask.core.budget import Budget
from unmask.core.predictor import Predictor
from unmask.core.protocols import has_gradients
from unmask.workflows.counterfactuals.compiled_model import compile_model
from unmask.workflows.counterfactuals.edits import PartEdits
from unmask.workflows.counterfactuals.gradient_search import gradient_search
from unmask.workflows.counterfactuals.oracle import Oracle
from unmask.workflows.counterfactuals.proof.optimality import VERIFIED, Proof, by_enumeration, by_solver
from unmask.workflows.counterfactuals.pruning import neighbours, prune, select
from unmask.workflows.counterfactuals.search import Search
from unmask.workflows.counterfactuals.table import Table

_DRAFTS = 16_000  # candidates put to the compiled model; they cost no budget
_NEAR_MISSES = 16
_ENUMERATED = 2000  # inputs that a proof may try, unless one is asked for or nothing was found


class SearchPlan:
    def __init__(self, subject: Table | PartEdits, oracle: Oracle, count: int, rng: np.random.Generator) -> None:
        self.oracle, self._count, self._rng = oracle, count, rng
        self._table = subject if isinstance(subject, Table) else None
        #: The table, if many of its variants can go through the model's Pipeline at once.
        self._batched = self._table if self._table and self._table.index_use.allows_repeats else None
        self._compiled = compile_model(self._batched, oracle.goal) if self._batched else None
        self._draft_budget = max(_DRAFTS, oracle.left * 2 // 3)
        #: The amounts that pruning tries for each number.
        self._steps = 24
        self.routes: list[str] = []

    def run(self, prove: bool | None, plausible: bool) -> tuple[np.ndarray, Proof]:
        """The answers to show. One that is proved the nearest comes first."""
        table, space = self._table, self.oracle.space
        if (
            table
            and has_gradients(self.oracle.goal.model)
            and gradient_search(table, self.oracle, self._count, self._rng)
        ):
            self.routes.append("gradient descent")
        self.routes.append("batched search")
        self._search(self.oracle)
        self._select()
        proof = Proof(obstacle="none was asked for") if prove is False else self._prove(bool(prove))
        rows = self._select(self.oracle.nearest() if proof.route else None)
        if not (table and plausible) or (typical := table.typical(rows)).all():
            return rows, proof
        strict = Oracle(space, self.oracle.goal, self.oracle.predictor, self.oracle.reserve, accept=table.typical)
        strict(rows)
        self._search(strict)
        if not len(strict.hits):  # the unusual answers stand, and are marked
            return rows, proof
        if proof.route and not typical[0]:
            proof = Proof(obstacle="the nearest answer of all is far from every real row; plausible=False shows it")
        self.oracle = strict
        return self._select(rows[0] if proof.route and strict(rows[:1], 0)[1][0] else None), proof

    def _search(self, oracle: Oracle) -> None:
        """Search the compiled model, if there is one. If the real model rejects its answers, search that."""
        if self._compiled and not oracle.goal.has_threshold:
            meter = Predictor(oracle.goal.model, Budget.of(self._draft_budget, 1), "Searching")
            meter.expect(self._draft_budget)
            draft = Oracle(oracle.space, oracle.goal, meter, compiled=self._compiled, accept=oracle.accept)
            Search(draft, self._count, self._rng).run()
            if len(rows := select(draft, self._count)):
                nearest = prune(draft, np.array([draft.nearest()]), 24)  # a proof starts from it
                trials = [neighbours(oracle.space, row) for row in (*rows, *nearest)]
                oracle.outcomes = {}
                # A threshold laxer than the likeliest class shows on the drafts that just fall short.
                checks = [draft.near_misses(_NEAR_MISSES), oracle.space.examples[:VERIFIED]]
                oracle(np.concatenate([trial[:2] for trial in trials] + trials + checks))
                if not oracle.goal.has_threshold and all(oracle(trial[:2], 0)[1].any() for trial in trials):
                    self._steps = 2
                    return
        self._steps, oracle.outcomes = 24, None
        Search(oracle, self._count, self._rng).run()

    def _select(self, first: np.ndarray | None = None) -> np.ndarray:
        return select(self.oracle, self._count, first, self._steps)

    def _prove(self, requested: bool) -> Proof:
        oracle = self.oracle
        proof = by_solver(self._batched, oracle, self._compiled, requested) if self._batched else None
        if proof and proof.route:
            return proof
        affordable = max(0, oracle.left - 4 * self._count)
        tried = by_enumeration(
            oracle, affordable if requested or not len(oracle.hits) else min(affordable // 2, _ENUMERATED)
        )
        return tried if tried.route or proof is None else proof
