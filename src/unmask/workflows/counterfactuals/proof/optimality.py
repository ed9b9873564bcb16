"""Find the nearest answer of all, where that can be afforded: by trying every nearer input, or with a solver."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from unmask.core import progress
from unmask.core.calls import outputs_of
from unmask.core.protocols import structure_of
from unmask.core.structure import StructureError, Sum
from unmask.numerics.trees.ensemble import Ensemble
from unmask.workflows.counterfactuals.compiled_model import CompiledModel
from unmask.workflows.counterfactuals.proof.integer_program import Demand, Program
from unmask.workflows.counterfactuals.proof.states import readings
from unmask.workflows.counterfactuals.pruning import around, nearer
from unmask.workflows.counterfactuals.space import Oracle
from unmask.workflows.counterfactuals.table import Table

#: The most leaves within reach, and the most branch-and-bound nodes: by default, and when a proof is asked for.
EFFORT = {False: (400, 500), True: (20_000, 20_000)}
_CLOSER = 1e-6  # by how much an input must beat the best known one
_RIVALS = 20
VERIFIED = 24  # real rows on which the trees must add up to the model's outputs


@dataclass(frozen=True)
class Proof:
    """With a route, no allowed input is nearer than the oracle's nearest hit; if it has none, there is none."""

    route: str = ""
    #: Why there is no proof, in a clause.
    obstacle: str = ""


def _bound(oracle: Oracle) -> float:
    return float(oracle.space.distance(oracle.hits).min(initial=np.inf)) - _CLOSER


def by_trying(oracle: Oracle, most: int) -> Proof:
    rows = nearer(oracle.space, _bound(oracle), most + oracle.spent)
    if rows is None or len(rows := rows[~oracle.knows(rows)]) > min(most, oracle.left):
        return Proof(obstacle="there are too many inputs to try them all within the budget")
    oracle(rows)
    return Proof("trying every nearer input")


def by_solver(table: Table, oracle: Oracle, compiled: CompiledModel | None, insist: bool) -> Proof | None:
    """None for a model that is no sum of trees, or does not choose its likeliest class."""
    goal, structure = oracle.goal, structure_of(oracle.goal.model)
    if not callable(structure) or goal.has_threshold or goal.kind == "multi-label":
        return None
    one_score = not goal.span and (goal.width == 1 or (goal.width == 2 and goal.model.margins is not None))
    axes = np.array([[0.0], [1.0]]) if one_score else np.eye(goal.width)
    try:
        if not isinstance(structure(axes[-1]).terms, Ensemble):
            return None
        wanted = [i for i in range(len(axes)) if (i == goal.index) != goal.away]
        if len(wanted) * (len(axes) - 1) > _RIVALS or (goal.confidence and (one_score or goal.model.margins)):
            raise StructureError("the solver takes neither this many classes nor a booster's confidence")
        for own in wanted:
            needs = [(axes[own] - axes[rival], 0.0, rival < own) for rival in range(len(axes)) if rival != own]
            if goal.span:
                ends = (axes[own], goal.span[0], False), (-axes[own], -goal.span[1], False)
                needs = [end for end in ends if np.isfinite(end[1])]
            needs += [(axes[own], goal.confidence, False)] if goal.confidence else []
            _solve(table, oracle, [_Need(structure(need[0]), *need) for need in needs], compiled, insist)
    except StructureError as reason:
        return Proof(obstacle=str(reason))
    if goal.has_threshold:  # the solver's own answers may have shown it
        return None
    return Proof("an integer program over the trees")


@dataclass(frozen=True)
class _Need:
    """A weighted sum of the model's outputs must reach `least`."""

    total: Sum
    weights: np.ndarray
    least: float
    strict: bool

    @property
    def trees(self) -> Ensemble:
        return cast(Ensemble, self.total.terms)


def _verify(table: Table, oracle: Oracle, needs: list[_Need], compiled: CompiledModel | None) -> None:
    """A proof about the trees holds for the model only if they add up to its outputs."""
    rows = table.space.examples[:VERIFIED]
    if compiled and (said := oracle.recall(rows)) and compiled.agrees(rows, np.array([own[0] for own in said])):
        return
    rows = np.vstack([table.space.rest, oracle.hits[:7], rows])
    if oracle.left < 2 * len(rows):
        raise StructureError("the budget ran out")
    oracle.spent += len(rows)
    model, cells = oracle.goal.model, needs[0].total.encode(table.frame(rows))
    outputs = outputs_of(model, model.margins or model.predict, table.frame(rows), len(rows))
    for need in needs:
        total = need.total
        error = np.abs(total.intercept + total.terms.predict(cells) - outputs @ need.weights).max()
        if not error <= 10 * total.precision * max(np.abs(outputs).max(), abs(total.intercept)):
            raise StructureError("the model's output is not the plain sum of its trees")


def _solve(table: Table, oracle: Oracle, needs: list[_Need], compiled: CompiledModel | None, insist: bool) -> None:
    space, bound, (most_leaves, most_nodes), total = table.space, _bound(oracle), EFFORT[insist], needs[0].total
    if bound < space.distance(space.rest):
        return
    progress.report("Proving the nearest answer", 0, None)
    roots = np.unique(np.concatenate([need.trees.roots for need in needs])).tolist()
    for parts in readings(table, total, bound, compiled.encoding if compiled else None):
        program = Program(needs[0].trees.nodes, parts, bound, space.most)
        if not all(program.add_tree(root, most_leaves) for root in roots):
            more = "; prove=True (--prove) raises that limit" * (not insist)
            raise StructureError(f"over {most_leaves:,} of the trees' leaves are within reach{more}")
    _verify(table, oracle, needs, compiled)
    demands = [Demand(need.trees.leaves, need.least - need.total.intercept, need.strict) for need in needs]
    for _ in range(2):  # a tie that should have been won can be lost by rounding
        status, row = program.solve(demands, most_nodes)
        confirmed = row is None or oracle(around(space, np.array(row, np.int32)))[1][0]
        if status == "stopped":
            raise StructureError(f"the solver did not finish within {most_nodes:,} nodes")
        if confirmed:
            return
        demands = [replace(demand, strict=True) for demand in demands]
    raise StructureError("the model did not confirm the solver's answer")
