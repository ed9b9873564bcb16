"""Find the nearest answer of all, where that can be afforded: by trying every nearer input, or with a solver."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from unmask.core import progress
from unmask.core.predictor import Predictor
from unmask.core.protocols import structure_of
from unmask.core.readout import class_probabilities
from unmask.core.structure import StructureError, Sum
from unmask.numerics.trees.ensemble import Ensemble
from unmask.workflows.counterfactuals.compiled_model import CompiledModel
from unmask.workflows.counterfactuals.oracle import Oracle
from unmask.workflows.counterfactuals.proof.integer_program import Constraint, Program
from unmask.workflows.counterfactuals.proof.states import state_refinements
from unmask.workflows.counterfactuals.pruning import all_nearer, neighbours
from unmask.workflows.counterfactuals.table import Table

#: The most leaves within reach, and the most branch-and-bound nodes: by default, and when a proof is asked for.
EFFORT = {False: (400, 500), True: (20_000, 20_000)}
_CLOSER = 1e-6  # by how much an input must beat the best known one
_MOST_CLASS_PAIRS = 20
VERIFIED = 24  # real rows on which the trees must add up to the model's outputs


@dataclass(frozen=True)
class Proof:
    """With a route, no allowed input is nearer than the oracle's nearest hit; if it has none, there is none."""

    route: str = ""
    #: Why there is no proof, in a clause.
    obstacle: str = ""


def _bound(oracle: Oracle) -> float:
    return float(oracle.space.distance(oracle.hits).min(initial=np.inf)) - _CLOSER


def by_enumeration(oracle: Oracle, most: int) -> Proof:
    rows = all_nearer(oracle.space, _bound(oracle), most + oracle.spent)
    if rows is not None:
        rows = rows[~oracle.knows(rows)]
    if rows is None or len(rows) > min(most, oracle.left):
        return Proof(obstacle="there are too many inputs to try them all within the budget")
    oracle(rows)
    if not oracle.knows(rows).all():
        return Proof(obstacle="the budget ran out")
    return Proof("trying every nearer input")


def by_solver(
    table: Table, oracle: Oracle, predictor: Predictor, compiled: CompiledModel | None, requested: bool
) -> Proof | None:
    """None for a model that is no sum of trees, or that chooses its class by an unknown rule."""
    goal, structure = oracle.goal, structure_of(oracle.goal.model)
    behind_link = goal.model.inner_scale and goal.model.inner_scale.name != "log-odds"
    if not callable(structure) or behind_link or goal.has_own_rule or goal.kind == "multi-label":
        return None
    one_score = not goal.span and (goal.width == 1 or (goal.width == 2 and goal.model.margins is not None))
    axes = np.array([[0.0], [1.0]]) if one_score else np.eye(goal.width)
    try:
        if not isinstance(structure(axes[-1]).terms, Ensemble):
            return None
        wanted = [i for i in range(len(axes)) if (i == goal.index) != goal.away]
        if len(wanted) * (len(axes) - 1) > _MOST_CLASS_PAIRS or (goal.confidence and (one_score or goal.model.margins)):
            raise StructureError("the solver takes neither this many classes nor a booster's confidence")
        lead = oracle.clearance + goal.line
        if lead and not goal.span and (goal.kind != "probability" or (one_score and not goal.model.margins)):
            raise StructureError("the solver takes no margin or cut-off on this model's scores")
        for label in wanted:
            conditions = []
            for other in (other for other in range(len(axes)) if other != label):
                least = 0.0 if other in wanted else lead
                loses_ties = other < label and not goal.answer.cutoff  # at a cut-off, the model is asked
                if goal.model.margins:
                    conditions.append((axes[label] - axes[other], least, loses_ties and not oracle.clearance))
                else:
                    conditions.append((axes[label] - np.exp(least) * axes[other], 0.0, loses_ties and not least))
            if goal.span:
                ends = (axes[label], goal.span[0] + lead, False), (-axes[label], lead - goal.span[1], False)
                conditions = [end for end in ends if np.isfinite(end[1])]
            if goal.confidence:
                conditions.append((axes[label], goal.confidence, False))
            stated = [_Condition(structure(condition[0]), *condition) for condition in conditions]
            _solve(table, oracle, predictor, stated, compiled, requested)
    except StructureError as reason:
        return Proof(obstacle=str(reason))
    if goal.has_own_rule:  # the solver's own answers may have shown it
        return None
    return Proof("an integer program over the trees")


@dataclass(frozen=True)
class _Condition:
    """A weighted sum of the model's outputs must reach `least`."""

    total: Sum
    weights: np.ndarray
    least: float
    strict: bool

    @property
    def trees(self) -> Ensemble:
        return cast(Ensemble, self.total.terms)


def _verify(table: Table, oracle: Oracle, predictor: Predictor, conditions: list[_Condition]) -> None:
    """A proof about the trees holds for the model only if they add up to its outputs."""
    goal, rows = oracle.goal, np.vstack([table.space.origin, oracle.hits[:7], table.space.examples[:VERIFIED]])
    if predictor.budget.left < 4 * len(rows):
        raise StructureError("the budget ran out")
    cells = conditions[0].total.encode(table.frame(rows))
    outputs = predictor.outputs(table.frame(rows), len(rows), predict=goal.model.margins)
    if goal.model.margins and any(condition.least for condition in conditions):
        probabilities = predictor.outputs(table.frame(rows), len(rows))
        if not np.allclose(
            class_probabilities(outputs, "logits"), class_probabilities(probabilities, "probability"), atol=1e-5
        ):
            raise StructureError("the sum of the trees is not the model's log-odds")
    for condition in conditions:
        total = condition.total
        error = np.abs(total.intercept + total.terms.predict(cells) - outputs @ condition.weights).max()
        if not error <= 10 * total.precision * max(np.abs(outputs).max(), abs(total.intercept)):
            raise StructureError("the model's output is not the plain sum of its trees")


def _solve(
    table: Table,
    oracle: Oracle,
    predictor: Predictor,
    conditions: list[_Condition],
    compiled: CompiledModel | None,
    requested: bool,
) -> None:
    space, bound, (most_leaves, most_nodes), total = (
        oracle.space,
        _bound(oracle),
        EFFORT[requested],
        conditions[0].total,
    )
    if bound < space.distance(space.origin):
        return
    progress.report("Proving the nearest answer", 0, None)
    roots = np.unique(np.concatenate([condition.trees.roots for condition in conditions])).tolist()
    for parts in state_refinements(
        table, space, total, bound, compiled.encodings.get(total.encode) if compiled else None
    ):
        program = Program(conditions[0].trees.nodes, parts, bound, space.max_changes)
        if not all(program.add_tree(root, most_leaves) for root in roots):
            more = "" if requested else "; prove=True (--prove) raises that limit"
            raise StructureError(f"over {most_leaves:,} of the trees' leaves are within reach{more}")
    if not compiled or (oracle.goal.model.margins and any(condition.least for condition in conditions)):
        _verify(table, oracle, predictor, conditions)  # a draft is verified as a whole
    constraints = [
        Constraint(condition.trees.leaves, condition.least - condition.total.intercept, condition.strict)
        for condition in conditions
    ]
    for _ in range(2):  # a tie that should have been won can be lost by rounding
        status, row = program.solve(constraints, most_nodes)
        confirmed = row is None or oracle(neighbours(space, np.array(row, np.int32)))[1][0]
        if status == "stopped":
            raise StructureError(f"the solver did not finish within {most_nodes:,} nodes")
        if confirmed:
            return
        constraints = [replace(constraint, strict=True) for constraint in constraints]
    if oracle.stable:
        raise StructureError("the solver's answer does not survive a small change")
    raise StructureError("the model did not confirm the solver's answer")
