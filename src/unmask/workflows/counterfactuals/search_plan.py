"""The order of the work: search, trim, prove, and search again if the answers lie far from the data."""

import numpy as np

from unmask.core.protocols import has_gradients
from unmask.workflows.counterfactuals.compiled_model import compile_model
from unmask.workflows.counterfactuals.edits import Edits
from unmask.workflows.counterfactuals.gradient_search import descend
from unmask.workflows.counterfactuals.proof.optimality import VERIFIED, Proof, by_solver, by_trying
from unmask.workflows.counterfactuals.pruning import around, polish, trim
from unmask.workflows.counterfactuals.search import Search
from unmask.workflows.counterfactuals.space import Oracle
from unmask.workflows.counterfactuals.table import Table

_DRAFTS = 16_000  # candidates put to a copy of the model; they cost no budget
_NEAR_MISSES = 16
_TRIED = 2000  # inputs that a proof may try, unless one is asked for or nothing was found


class SearchPlan:
    def __init__(self, subject: Table | Edits, oracle: Oracle, count: int, rng: np.random.Generator) -> None:
        self.oracle, self._count, self._rng = oracle, count, rng
        self._table = subject if isinstance(subject, Table) else None
        #: The table, if many of its variants can go through the model's Pipeline at once.
        self._batched = self._table if self._table and self._table.index_use.allows_repeats else None
        self._compiled = compile_model(self._batched, oracle.goal) if self._batched else None
        self._steps = 24
        self.routes: list[str] = []

    def run(self, prove: bool | None, plausible: bool) -> tuple[np.ndarray, Proof]:
        """The answers to show. One that is proved the nearest comes first."""
        table, space = self._table, self.oracle.space
        if table and has_gradients(self.oracle.goal.model) and descend(table, self.oracle, self._count, self._rng):
            self.routes.append("gradient descent")
        self.routes.append("batched search")
        self._search(self.oracle)
        self._polish()
        proof = Proof(obstacle="none was asked for") if prove is False else self._prove(bool(prove))
        rows = self._polish(self.oracle.nearest() if proof.route else None)
        if not (table and plausible) or (typical := table.typical(rows)).all():
            return rows, proof
        strict = Oracle(space, self.oracle.goal, self.oracle.budget)
        strict.spent, strict.fit = self.oracle.spent, table.typical
        strict(rows)
        self._search(strict)
        if not len(strict.hits):  # the unusual answers stand, and are marked
            self.oracle.spent = strict.spent
            return rows, proof
        if proof.route and not typical[0]:
            proof = Proof(obstacle="the nearest answer of all is far from every real row; plausible=False shows it")
        self.oracle = strict
        return self._polish(rows[0] if proof.route and strict(rows[:1], 0)[1][0] else None), proof

    def _search(self, oracle: Oracle) -> None:
        """Draft on the copy, if there is one. Where the model does not bear the drafts out, search the model."""
        if self._compiled and not oracle.goal.has_threshold:
            draft = Oracle(oracle.space, oracle.goal, max(_DRAFTS, oracle.budget * 2 // 3), self._compiled)
            draft.fit = oracle.fit
            Search(draft, self._count, self._rng).run()
            if len(rows := polish(draft, self._count)):
                nearest = trim(draft, np.array([draft.nearest()]), 24)  # a proof starts from it
                trials = [around(oracle.space, row) for row in (*rows, *nearest)]
                oracle.said = {}
                # The copy chooses its likeliest class. A laxer threshold shows on the drafts that just fall short.
                checks = [draft.near_misses(_NEAR_MISSES), oracle.space.examples[:VERIFIED]]
                oracle(np.concatenate([own[:2] for own in trials] + trials + checks))
                if not oracle.goal.has_threshold and all(oracle(own[:2], 0)[1].any() for own in trials):
                    self._steps = 2
                    return
        self._steps, oracle.said = 24, None
        Search(oracle, self._count, self._rng).run()

    def _polish(self, first: np.ndarray | None = None) -> np.ndarray:
        return polish(self.oracle, self._count, first, self._steps)

    def _prove(self, insist: bool) -> Proof:
        oracle = self.oracle
        proof = by_solver(self._batched, oracle, self._compiled, insist) if self._batched else None
        if proof and proof.route:
            return proof
        room = max(0, oracle.left - 4 * self._count)
        tried = by_trying(oracle, room if insist or not len(oracle.hits) else min(room // 2, _TRIED))
        return tried if tried.route or proof is None else proof
