"""The cheapest input that brings a tree ensemble's scores within bounds, as an integer program.

After Parmentier and Vidal (2021). Each part of the input is in one of a few states, which the trees cannot tell apart
any further. Binary variables say "this state or a later one", and one unit of flow runs from each root to a leaf, along
branches that the states allow. Branches that cost more than the best known answer are left out. HiGHS takes tenths of
a second even for a few hundred leaves, so plain branch and bound has the first try.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from unmask.numerics.trees.nodes import Nodes

#: Of the largest step between leaves. The solver cannot tell a score this close to its bound from a tie.
TIE = 1e-5
_MOST_CELLS = 2**24  # partial inputs times leaves that branch and bound may look at
Status = Literal["optimal", "none", "stopped"]


@dataclass(frozen=True)
class States:
    """The states of one part."""

    #: The caller's number for each state, in which an answer is given.
    names: np.ndarray
    costs: np.ndarray
    #: For each of the trees' columns that the part decides, its value in each state.
    cells: dict[int, np.ndarray]


@dataclass(frozen=True)
class Constraint:
    """The sum of the leaves must reach `least`. `strict` says that a tie is not enough."""

    leaves: np.ndarray
    least: float
    strict: bool


def _lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


class Program:
    def __init__(self, nodes: Nodes, parts: list[States], bound: float, max_changes: int) -> None:
        self._nodes, self._parts, self._max_changes = nodes, parts, max_changes
        self._orders = [np.argsort(states.costs, kind="stable") for states in parts]
        self._cells = {
            column: (part, cells[self._orders[part]])
            for part, states in enumerate(parts)
            for column, cells in states.cells.items()
        }
        self._prices = [
            (states.costs[o] - states.costs.min()).tolist() for states, o in zip(parts, self._orders, strict=True)
        ]
        self._slack = bound - sum(states.costs.min() for states in parts)
        #: A set of one part's states is an integer's bits, the cheapest lowest.
        self._everything = [(1 << len(states.costs)) - 1 for states in parts]
        self._splits: dict[tuple[float, ...], tuple[int, int]] = {}
        #: Flow 0 is 1. A fork splits a flow in two; a gate is a flow, and the part and states that let it pass.
        self._flows = 1
        self._forks: list[list[int]] = []
        self._gates: list[tuple[int, int, int]] = []
        #: For each tree, its leaves within reach, with their flows and the states that lead there.
        self._leaves: list[list[tuple[int, int, dict[int, int]]]] = []
        self.size = 0

    def _split(self, node: int) -> tuple[int, int]:
        """The part that a node tests, and the states that go right."""
        nodes = self._nodes
        start, stop = nodes.categories[node].tolist()
        key = nodes.column.item(node), nodes.threshold.item(node), nodes.missing_left.item(node), start, stop
        if key not in self._splits:
            part, cells = self._cells[key[0]]
            if start == stop:
                right = cells > key[1] if key[2] else ~(cells <= key[1])
            else:
                right = ~np.isin(np.trunc(cells), np.flatnonzero(nodes.goes_left[start:stop]))
                right[np.isnan(cells)] = not key[2]
            self._splits[key] = part, int.from_bytes(np.packbits(right, bitorder="little").tobytes(), "little")
        return self._splits[key]

    def _flags(self, part: int, sets: list[int]) -> np.ndarray:
        """(sets, states), from bits."""
        size = len(self._prices[part])
        packed = np.frombuffer(b"".join(bits.to_bytes(size // 8 + 1, "little") for bits in sets), np.uint8)
        return np.unpackbits(packed.reshape(len(sets), -1), axis=1, count=size, bitorder="little").view(bool)

    def add_tree(self, root: int, most_leaves: int) -> bool:
        """False once the program has too many leaves."""
        children, leaves, waiting = self._nodes.children, [], [(root, 0, dict[int, int](), 0.0, 0)]
        while waiting:
            node, flow, narrowed, spent, changes = waiting.pop()
            if children.item(node, 0) < 0:
                leaves.append((node, flow, narrowed))
                if self.size + len(leaves) > most_leaves:
                    return False
                continue
            part, right = self._split(node)
            states, prices, branches = narrowed.get(part, self._everything[part]), self._prices[part], []
            if states & right in (0, states):
                waiting.append((children.item(node, int(states & right > 0)), flow, narrowed, spent, changes))
                continue
            for side, gate in enumerate((self._everything[part] ^ right, right)):
                passing = states & gate
                cost = spent + prices[_lowest_bit(passing)] - prices[_lowest_bit(states)]
                changed = changes + (states & 1) - (passing & 1)
                if cost <= self._slack and changed <= self._max_changes:
                    branches.append((side, gate, cost, changed))
            flows = [flow] if len(branches) == 1 else [self._flows, self._flows + 1]
            if len(branches) == 2:
                self._flows += 2
                self._forks.append([flow, *flows])
            for (side, gate, cost, changed), branch in zip(branches, flows, strict=True):
                self._gates.append((branch, part, gate))
                waiting.append((children.item(node, side), branch, narrowed | {part: states & gate}, cost, changed))
        self._leaves.append(leaves)
        self.size += len(leaves) if len(leaves) > 1 else 0
        return True

    def solve(self, constraints: list[Constraint], most_nodes: int) -> tuple[Status, list[int] | None]:
        """Each part's state in the cheapest input that was found."""
        sums = []
        for constraint in constraints:
            values = [constraint.leaves[[leaf[0] for leaf in tree]].tolist() for tree in self._leaves]
            floors, unit = list(map(min, values)), max(max(tree) - min(tree) for tree in values) or 1.0
            least = (constraint.least - sum(floors)) / unit + (TIE if constraint.strict else -TIE)
            sums.append(((np.concatenate(values) - np.repeat(floors, list(map(len, values)))) / unit, least))
        status, states = self._branch(sums) or self._highs(sums, most_nodes)
        return status, states and [part.names[i] for part, i in zip(self._parts, states, strict=True)]

    def _branch(self, sums: list[tuple[np.ndarray, float]]) -> tuple[Status, list[int] | None] | None:
        """Branch and bound: fix part after part, and drop a partial input whose best affordable leaves fall short."""
        boxes = [leaf[2] for tree in self._leaves for leaf in tree]
        firsts = np.cumsum([0, *map(len, self._leaves[:-1])])
        if len(boxes) * sum(map(len, self._prices)) > _MOST_CELLS:
            return None
        allowed = [self._flags(i, [box.get(i, states) for box in boxes]).T for i, states in enumerate(self._everything)]
        entries = np.array(
            [np.take(prices, flags.argmax(axis=0)) for prices, flags in zip(self._prices, allowed, strict=True)]
        )
        weights = (entries > 0) @ sum(values for values, _ in sums)
        turns = [part for part in np.argsort(-weights, kind="stable") if not allowed[part].all()] or [0]
        still_to_pay = entries.sum(axis=0) - np.cumsum(entries[turns], axis=0) - 1e-9  # by each leaf, after each turn
        alive, spent, picks = np.ones((1, len(boxes)), bool), np.zeros(1), np.zeros((1, len(allowed)), np.int32)
        cells_left = _MOST_CELLS
        for turn, part in enumerate(turns):
            cheapest = {flags.tobytes(): state for state, flags in reversed(list(enumerate(allowed[part])))}
            states, prices = np.sort(list(cheapest.values())), np.array(self._prices[part])
            counts = np.searchsorted(prices[states], self._slack - spent, "right")
            counts = np.where(np.count_nonzero(picks, axis=1) < self._max_changes, counts, 1)
            cells_left -= counts.sum() * (len(boxes) + len(allowed))
            if cells_left < 0:
                return None
            parents, choice = np.nonzero(np.arange(len(states)) < counts[:, None])
            picks, spent = picks[parents], spent[parents] + prices[states[choice]]
            picks[:, part] = states[choice]
            alive = alive[parents] & allowed[part][states[choice]]
            alive &= still_to_pay[turn] <= self._slack - spent[:, None]
            feasible = np.ones(len(spent), bool)
            for values, least in sums:
                feasible &= np.maximum.reduceat(alive * values, firsts, axis=1).sum(axis=1) >= least
            alive, spent, picks = alive[feasible], spent[feasible], picks[feasible]
            if not len(spent):
                return "none", None
        return "optimal", [int(order[i]) for order, i in zip(self._orders, picks[spent.argmin()], strict=True)]

    def _highs(self, sums: list[tuple[np.ndarray, float]], most_nodes: int) -> tuple[Status, list[int] | None]:
        sizes = np.array([len(part.costs) for part in self._parts])
        # After the flows, each part's first variable is "state 0 or later", which is always 1.
        starts, count = self._flows + np.cumsum(sizes) - sizes, self._flows + int(sizes.sum())
        rows: list[tuple[Any, Any, float, float]] = [(fork, [-1, 1, 1], 0, 0) for fork in self._forks]
        for flow, tested, gate in self._gates:
            steps = np.diff(self._flags(tested, [gate])[0, np.argsort(self._orders[tested])].astype(float), prepend=0)
            rows.append(([flow, *(starts[tested] + np.flatnonzero(steps))], [1, *-steps[steps != 0]], -np.inf, 0))
        prices, lower = np.zeros(count), np.zeros(count)
        lower[[0, *starts]] = 1
        unchanged: dict[int, int] = {}
        for start, part, order in zip(starts.tolist(), self._parts, self._orders, strict=True):
            size, origin = len(part.costs), int(order[0])
            prices[start : start + size] = np.diff(part.costs - part.costs.min(), prepend=0)
            rows += [([i, i + 1], [1, -1], 0, np.inf) for i in range(start + 1, start + size - 1)]
            unchanged[start + origin] = 1  # this state or a later one, minus the next or a later one
            if origin + 1 < size:
                unchanged[start + origin + 1] = -1
        if self._max_changes < len(self._parts):
            rows.append((list(unchanged), list(unchanged.values()), len(self._parts) - self._max_changes, np.inf))
        if np.isfinite(self._slack):
            ceiling = self._slack + 1e-3  # HiGHS fails on a best answer that lies at the edge of its tolerance
            rows.append((np.flatnonzero(prices), prices[prices != 0], -np.inf, ceiling))
        rows += [([leaf[1] for tree in self._leaves for leaf in tree], values, least, np.inf) for values, least in sums]
        variables, weights, lows, highs = zip(*rows, strict=True)
        places = np.repeat(np.arange(len(rows)), list(map(len, variables))), np.concatenate(variables)
        matrix = sparse.csc_matrix((np.concatenate(weights), places), (len(rows), count))
        solution = milp(
            prices,
            constraints=LinearConstraint(matrix, lows, highs),
            integrality=(np.arange(count) >= self._flows).astype(int),
            bounds=Bounds(lower, 1),
            # With presolve, HiGHS now and then cuts off the best answer and calls the next one optimal.
            options={"node_limit": most_nodes, "mip_rel_gap": 0, "presolve": False},
        )
        status: Status = "optimal" if solution.status == 0 else "none" if solution.status == 2 else "stopped"
        if solution.x is None:
            return status, None
        return status, (np.add.reduceat(solution.x.round(), starts).astype(int) - 1).tolist()
