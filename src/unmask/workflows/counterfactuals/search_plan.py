"""The order of the work on one scorer: search, prune, prove, and search again if the answers lie far from the data."""

from dataclasses import dataclass

import numpy as np

from unmask.core.predictor import Predictor
from unmask.core.protocols import has_gradients
from unmask.workflows.counterfactuals.compiled_model import CompiledModel
from unmask.workflows.counterfactuals.edits import PartEdits
from unmask.workflows.counterfactuals.gradient_search import gradient_search
from unmask.workflows.counterfactuals.oracle import Oracle, Scorer
from unmask.workflows.counterfactuals.proof.optimality import Proof, by_enumeration, by_solver
from unmask.workflows.counterfactuals.pruning import diverse_best, needs_every_change, select
from unmask.workflows.counterfactuals.search import Search
from unmask.workflows.counterfactuals.settings import Settings
from unmask.workflows.counterfactuals.table import Table
from unmask.workflows.counterfactuals.trends import find_trends

_ENUMERATED = 2000  # inputs that a proof may try, unless one is asked for or nothing was found
_SPARE = 2  # typical answers to prune beyond those asked for, since some are left out


@dataclass(frozen=True)
class Found:
    """The answers to show, and the oracle that judged them. One that is proved the nearest comes first."""

    rows: np.ndarray
    proof: Proof
    oracle: Oracle
    routes: tuple[str, ...]
    #: The direction in which each part helps overall, where that was looked at.
    trends: np.ndarray


class SearchPlan:
    """`scorer` asks `compiled`, if there is one. `predictor` always asks the model."""

    def __init__(
        self,
        subject: Table | PartEdits,
        scorer: Scorer,
        predictor: Predictor,
        compiled: CompiledModel | None,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._scorer, self._predictor, self._compiled, self._settings = scorer, predictor, compiled, settings
        self._table, self._count, self._rng = subject if isinstance(subject, Table) else None, settings.count, rng
        self._routes: list[str] = []

    def run(self) -> Found:
        """Round values are searched for robust answers, and failing that for any."""
        scorer, table, count = self._scorer, self._table, self._count
        space, trends = scorer.space, np.zeros(len(scorer.space.origin), int)
        oracle = Oracle(space, scorer, count, clear=self._settings.margin is not None)
        if not (table and table.rounded):
            self._search(oracle)
            return self._finish(oracle, trends)
        trends = find_trends(scorer, oracle.left // 8)
        spare = oracle.left // 3  # for pruning, or else for the search among finer values
        robust = Oracle(space.one_way(trends), scorer, count + spare, clear=True, stable=True)
        self._search(robust)
        if len(robust.hits):
            robust.reserve = count
            return self._finish(robust, trends)
        oracle(scorer.reached())
        if len(oracle.hits):
            return self._finish(oracle, trends, Proof(obstacle="none is sought for a fragile change"))
        return Found(robust.hits, Proof(), robust, tuple(self._routes), trends)

    def _search(self, oracle: Oracle) -> None:
        table = self._table
        if table and has_gradients(oracle.goal.model) and gradient_search(table, oracle, self._count, self._rng):
            self._routes.append("gradient descent")
        self._routes.append("batched search")
        Search(oracle, self._count, self._rng).run()

    def _finish(self, oracle: Oracle, trends: np.ndarray, proof: Proof | None = None) -> Found:
        table, count, prove = self._table, self._count, self._settings.prove
        rows = select(oracle, count)
        known = len(oracle.hits)
        proof = proof or (Proof(obstacle="none was asked for") if prove is False else self._prove(oracle, bool(prove)))
        first = oracle.nearest() if proof.route else None
        if len(oracle.hits) > known or (first is not None and (first != rows[0]).any()):
            rows = select(oracle, count, first)
        if table and self._settings.plausible and not (typical := table.typical(rows)).all():
            strict = oracle.like(oracle.scorer, table.typical)
            strict(rows)
            Search(strict, count, self._rng).run()
            pool = select(strict, count + _SPARE) if len(strict.hits) else rows[:0]
            # A change that only makes the row typical is no advice.
            pool = np.vstack([rows[typical], *(row for row in pool if needs_every_change(oracle, row))])
            if len(pool):  # or else the unusual answers stand, and are marked
                if proof.route and not typical[0]:
                    why = "the nearest answer of all is far from every real row; plausible=False shows it"
                    proof = Proof(obstacle=why)
                rows = diverse_best(oracle.space, pool, count, rows[0] if proof.route else None)
        return Found(rows, proof, oracle, tuple(self._routes), trends)

    def _prove(self, oracle: Oracle, requested: bool) -> Proof:
        table, proof = self._table, None
        # The solver knows nothing of small changes, and its answers lie on the edges of leaves.
        if table and table.data.index_use.allows_repeats and (requested or not oracle.stable):
            proof = by_solver(table, oracle, self._predictor, self._compiled, requested)
        if proof and proof.route:
            return proof
        affordable = max(0, oracle.left - 4 * self._count)
        tried = by_enumeration(
            oracle, affordable if requested or not len(oracle.hits) else min(affordable // 2, _ENUMERATED)
        )
        return tried if tried.route or proof is None else proof
