"""The cheapest input that brings a tree ensemble's scores within bounds, as an integer program.

After Parmentier and Vidal (2021). Each part of the input is in one of a few states, which the trees cannot tell apart
any further. Binary variables say "this state or a later one", and one unit of flow runs from each root to a leaf, along
branches that the states allow. Branches that cost more than the best known answer are left out.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from unmask.numerics.trees.nodes import Nodes

#: Of the largest step between leaves. The solver cannot tell a score this close to its bound from a tie.
TIE = 1e-5
Status = Literal["optimal", "none", "stopped", "too large"]


@dataclass(frozen=True)
class States:
    """The states of one part."""

    costs: np.ndarray
    #: For each of the trees' columns that the part decides, its value in each state.
    cells: dict[int, np.ndarray]


@dataclass(frozen=True)
class Demand:
    """The sum of the leaves must reach `least`. `strict` says that a tie is not enough."""

    leaves: np.ndarray
    least: float
    strict: bool


class Program:
    def __init__(self, nodes: Nodes, parts: list[States], bound: float, most: int) -> None:
        self._nodes, self._parts, self._most = nodes, parts, most
        self._owners = {column: part for part, own in enumerate(parts) for column in own.cells}
        self._orders = [np.argsort(own.costs, kind="stable") for own in parts]
        self._prices = [(own.costs[o] - own.costs.min()).tolist() for own, o in zip(parts, self._orders, strict=True)]
        self._slack = bound - sum(own.costs.min() for own in parts)
        sizes = np.array([len(own.costs) for own in parts])
        # Each part's first variable is "state 0 or later", which is always 1.
        self._starts, self._binaries = np.cumsum(sizes) - sizes, int(sizes.sum())
        self._count = self._binaries
        self._rows: list[tuple[list[int], list[float], float, float]] = []
        self._splits: dict[tuple[float, ...], tuple[int, int, list[int], list[float]]] = {}
        #: For each tree, its leaves within reach and their flows' variables.
        self._leaves: list[list[tuple[int, int]]] = []
        self.size = 0

    def _split(self, node: int) -> tuple[int, int, list[int], list[float]]:
        """The part that a node tests, the states that go right as bits (cheapest lowest), and those as a sum."""
        nodes = self._nodes
        column, (start, stop), missing_left = nodes.column[node], nodes.categories[node], nodes.missing_left[node]
        key = column, nodes.threshold[node], missing_left, start, stop
        if key not in self._splits:
            cells = self._parts[part := self._owners[int(column)]].cells[int(column)]
            listed = np.flatnonzero(nodes.goes_left[start:stop])
            right = cells > nodes.threshold[node] if start == stop else ~np.isin(np.trunc(cells), listed)
            right = np.where(np.isnan(cells), not missing_left, right)
            bits = int.from_bytes(np.packbits(right[self._orders[part]], bitorder="little").tobytes(), "little")
            steps = np.diff(right.astype(float), prepend=0)
            places = np.flatnonzero(steps)
            self._splits[key] = part, bits, (self._starts[part] + places).tolist(), steps[places].tolist()
        return self._splits[key]

    def add_tree(self, root: int, most_leaves: int) -> bool:
        """False once the program has too many leaves."""
        everything = tuple((1 << len(own.costs)) - 1 for own in self._parts)
        leaves, waiting = [], [(root, 0, dict[int, int](), 0.0, 0)]
        while waiting:
            node, flow, narrowed, spent, changes = waiting.pop()
            if self._nodes.children[node, 0] < 0:
                leaves.append((node, flow))
                if self.size + len(leaves) > most_leaves:
                    return False
                continue
            part, right, variables, signs = self._split(node)
            states, prices, ways = narrowed.get(part, everything[part]), self._prices[part], []
            for side, own in enumerate((states & ~right, states & right)):
                if own:
                    cost = spent + prices[(own & -own).bit_length() - 1] - prices[(states & -states).bit_length() - 1]
                    changed = changes + (states & 1) - (own & 1)
                    if cost <= self._slack and changed <= self._most:
                        ways.append((side, own, cost, changed))
            flows = [flow] if len(ways) == 1 else [self._count, self._count + 1]
            if len(ways) == 2:
                self._count += 2
                self._rows.append(([flow, *flows], [-1, 1, 1], 0, 0))
            for (side, own, cost, changed), branch in zip(ways, flows, strict=True):
                if own != states:  # flow <= goes right, or flow <= 1 - goes right
                    weights = [-sign for sign in signs] if side else signs
                    self._rows.append(([branch, *variables], [1, *weights], -np.inf, 1 - side))
                waiting.append((self._nodes.children[node, side], branch, narrowed | {part: own}, cost, changed))
        self._leaves.append(leaves)
        self.size += len(leaves) * (len(leaves) > 1)
        return True

    def solve(self, demands: list[Demand], most_nodes: int) -> tuple[Status, list[int] | None]:
        """Each part's state in the cheapest input that was found."""
        rows, prices, lower = list(self._rows), np.zeros(self._count), np.zeros(self._count)
        lower[self._starts] = 1
        resting: tuple[list[int], list[float]] = [], []
        for start, own, order in zip(self._starts.tolist(), self._parts, self._orders, strict=True):
            size, rest = len(own.costs), int(order[0])
            prices[start : start + size] = np.diff(own.costs - own.costs.min(), prepend=0)
            rows += [([i, i + 1], [1, -1], 0, np.inf) for i in range(start + 1, start + size - 1)]
            resting[0].extend([start + rest, start + rest + 1][: 1 + (rest + 1 < size)])
            resting[1].extend([1, -1][: 1 + (rest + 1 < size)])
        if self._most < len(self._parts):
            rows.append((*resting, len(self._parts) - self._most, np.inf))
        if np.isfinite(self._slack):
            ceiling = self._slack + 1e-3  # HiGHS fails on a best answer that lies at the edge of its tolerance
            rows.append((list(range(self._binaries)), prices[: self._binaries].tolist(), -np.inf, ceiling))
        for demand in demands:
            values = [demand.leaves[[leaf for leaf, _ in tree]] for tree in self._leaves]
            unit = max(map(np.ptp, values)) or 1.0
            least = (demand.least - sum(own.min() for own in values)) / unit + (TIE if demand.strict else -TIE)
            flows = [flow for tree in self._leaves for _, flow in tree]
            rows.append((flows, np.concatenate([(own - own.min()) / unit for own in values]).tolist(), least, np.inf))
        variables, weights, lows, highs = zip(*rows, strict=True)
        places = np.repeat(np.arange(len(rows)), list(map(len, variables))), np.concatenate(variables)
        matrix = sparse.csc_matrix((np.concatenate(weights), places), (len(rows), self._count))
        found = milp(
            prices,
            constraints=LinearConstraint(matrix, lows, highs),
            integrality=(np.arange(self._count) < self._binaries).astype(int),
            bounds=Bounds(lower, 1),
            # With presolve, HiGHS now and then cuts off the best answer and calls the next one optimal.
            options={"node_limit": most_nodes, "mip_rel_gap": 0, "presolve": False},
        )
        status: Status = "optimal" if found.status == 0 else "none" if found.status == 2 else "stopped"
        if found.x is None:
            return status, None
        return status, (np.add.reduceat(found.x[: self._binaries].round(), self._starts).astype(int) - 1).tolist()
