"""Find the nearest answer of all, where that can be afforded: by trying every nearer input, or with a solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from unmask.core import progress
from unmask.core.model import outputs_of
from unmask.core.structure import Opaque, Sum
from unmask.numerics.trees.ensemble import Ensemble
from unmask.numerics.trees.nearest import Demand, Program, States
from unmask.workflows.altering.mirror import Mirror, columns_by_part
from unmask.workflows.altering.space import Oracle
from unmask.workflows.altering.table import Table
from unmask.workflows.altering.trimming import nearer

#: The most leaves within reach, and the most branch-and-bound nodes: by default, and when a proof is asked for.
EFFORT = {False: (400, 500), True: (20_000, 20_000)}
_CLOSER = 1e-6  # by how much an input must beat the best known one
_COARSE, _VERIFIED, _RIVALS = 256, 32, 20
Encode = Callable[[np.ndarray], np.ndarray]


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


def by_solver(table: Table, oracle: Oracle, mirror: Mirror | None, insist: bool) -> Proof | None:
    """None for a model that is no sum of trees."""
    goal, structure = oracle.goal, oracle.goal.model.structure
    if not callable(structure) or goal.kind == "multi-label":
        return None
    one_score = not goal.span and (goal.width == 1 or (goal.width == 2 and goal.model.margins is not None))
    axes = np.array([[0.0], [1.0]]) if one_score else np.eye(goal.width)
    try:
        if not isinstance(structure(axes[-1]).terms, Ensemble):
            return None
        wanted = [i for i in range(len(axes)) if (i == goal.index) != goal.away]
        if len(wanted) * (len(axes) - 1) > _RIVALS or (goal.confidence and (one_score or goal.model.margins)):
            raise Opaque("the solver takes neither this many classes nor a booster's confidence")
        for own in wanted:
            needs = [(axes[own] - axes[rival], 0.0, rival < own) for rival in range(len(axes)) if rival != own]
            if goal.span:
                ends = (axes[own], goal.span[0], False), (-axes[own], -goal.span[1], False)
                needs = [end for end in ends if np.isfinite(end[1])]
            needs += [(axes[own], goal.confidence, False)] if goal.confidence else []
            _solve(table, oracle, [_Need(structure(need[0]), *need) for need in needs], mirror, insist)
    except Opaque as reason:
        return Proof(obstacle=str(reason))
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


def _verify(table: Table, oracle: Oracle, needs: list[_Need]) -> None:
    """A proof about the trees holds for the model only if they add up to its outputs."""
    rows = np.vstack([table.space.rest, oracle.hits[: _VERIFIED // 4], table.space.examples[:_VERIFIED]])[:_VERIFIED]
    if oracle.left < 2 * len(rows):
        raise Opaque("the budget ran out")
    oracle.spent += len(rows)
    model, cells = oracle.goal.model, needs[0].total.encode(table.frame(rows))
    outputs = outputs_of(model, model.margins or model.predict, table.frame(rows), len(rows))
    for need in needs:
        total = need.total
        error = np.abs(total.intercept + total.terms.predict(cells) - outputs @ need.weights).max()
        if not error <= 10 * total.precision * max(np.abs(outputs).max(), abs(total.intercept)):
            raise Opaque("the model's output is not the plain sum of its trees")


def _solve(table: Table, oracle: Oracle, needs: list[_Need], mirror: Mirror | None, insist: bool) -> None:
    space, bound, (most_leaves, most_nodes), total = table.space, _bound(oracle), EFFORT[insist], needs[0].total
    if bound < space.distance(space.rest):
        return
    progress.report("Proving the nearest answer", 0, None)
    # The quick encoding shows whether the program is small enough, and where the exact one must look closely.
    passes: list[tuple[Encode, bool]] = [(mirror.encoding, False), (mirror.encoding, True)] if mirror else []
    passes += [] if mirror and mirror.encoding.exact else [(lambda rows: total.encode(table.frame(rows)), True)]
    picks = None
    for encode, closely in passes:
        rungs, parts, picks = _states(table, total, bound, encode, picks, closely)
        program = Program(needs[0].trees.nodes, parts, bound, space.most)
        roots = np.unique(np.concatenate([need.trees.roots for need in needs])).tolist()
        if not all(program.add_tree(root, most_leaves) for root in roots):
            more = "; prove=True (--prove) raises that limit" * (not insist)
            raise Opaque(f"over {most_leaves:,} of the trees' leaves are within reach{more}")
    _verify(table, oracle, needs)
    demands = [Demand(need.trees.leaves, need.least - need.total.intercept, need.strict) for need in needs]
    for _ in range(2):  # a tie that should have been won can be lost by rounding
        status, states = program.solve(demands, most_nodes)
        row = None if states is None else np.array([[own[i] for own, i in zip(rungs, states, strict=True)]], np.int32)
        confirmed = row is None or oracle(row)[1][0]
        if status == "stopped":
            raise Opaque(f"the solver did not finish within {most_nodes:,} nodes")
        if confirmed:
            return
        demands = [replace(demand, strict=True) for demand in demands]
    raise Opaque("the model did not confirm the solver's answer")


def _states(
    table: Table, total: Sum, bound: float, encode: Encode, picks: list[np.ndarray] | None, closely: bool
) -> tuple[list[np.ndarray], list[States], list[np.ndarray]]:
    """For each part, the cheapest rung in each run of rungs that all the trees treat alike, and the rungs to read."""
    space, nodes, columns = table.space, cast(Ensemble, total.terms).nodes, columns_by_part(table, total)
    inner = nodes.children[:, 0] >= 0
    tested, thresholds = nodes.column[inner], nodes.threshold[inner]
    by_category = set(tested[np.ptp(nodes.categories[inner], axis=1) > 0].tolist())
    order = np.argsort(tested, kind="stable")
    cuts = np.split(thresholds[order], np.searchsorted(tested[order], np.arange(1, len(total.sources))))
    cuts = [np.unique(own) for own in cuts]
    slack = bound - space.distance(space.rest)
    reach = [np.flatnonzero(own.costs - own.costs[own.rest] <= slack) for own in space.ladders]
    coarse = [np.linspace(0, len(own) - 1, _COARSE).astype(int) for own in reach]
    coarse = [
        np.union1d(at, np.flatnonzero(np.isin(own, [it.rest, it.pivot]))) if ordered else np.arange(len(own))
        for at, own, it, ordered in zip(coarse, reach, space.ladders, space.ordered, strict=True)
    ]
    picks = coarse if picks is None else [np.union1d(*both) for both in zip(picks, coarse, strict=True)]
    # A long ladder is read at a few rungs, and then more closely wherever two neighbours differ.
    while True:
        rungs = [within[own] for within, own in zip(reach, picks, strict=True)]
        rows = np.column_stack([np.resize(own, max(map(len, rungs))) for own in rungs])
        encoded = np.hstack([encode(rows[i : i + 8192]) for i in range(0, len(rows), 8192)])
        cells = [encoded[own, : len(at)] for own, at in zip(columns, rungs, strict=True)]
        edges, refined = [], []
        for own, values, at, within in zip(columns, cells, picks, reach, strict=True):
            bins = [v if c in by_category else np.searchsorted(cuts[c], v) for c, v in zip(own, values, strict=True)]
            marks = np.where(np.isnan(values), -0.5, np.reshape(bins, values.shape))
            edges.append(edge := np.flatnonzero(np.diff(marks, axis=1).any(axis=0)))
            steps = np.diff(values, axis=1)
            if ((steps > 0).any(axis=1) & (steps < 0).any(axis=1)).any():  # not monotone: read every rung
                refined.append(np.arange(len(within)))
            else:
                between = np.linspace(at[edge], at[edge + 1], 24 if len(edge) < 100 else 5).astype(int)
                refined.append(np.union1d(at, between))
        if not closely or all(len(old) == len(new) for old, new in zip(picks, refined, strict=True)):
            break
        picks = refined
    chosen, parts = [], []
    for ladder, own, values, at, edge in zip(space.ladders, columns, cells, rungs, edges, strict=True):
        costs = ladder.costs[at]
        cheapest = [run[costs[run].argmin()] for run in np.split(np.arange(len(at)), edge + 1)]
        chosen.append(at[cheapest])
        parts.append(States(costs[cheapest], dict(zip(own, values[:, cheapest], strict=True))))
    return chosen, parts, [np.r_[at[edge], at[edge + 1]] for at, edge in zip(picks, edges, strict=True)]
