"""Find the piece of a graph that a node's answer depends on, and prove it by asking the model."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from unmask.core.errors import ModelError
from unmask.core.graph import Graph, Variants

#: In a graph with more edges, a much wider piece stands in for the whole one when edges are deleted in that proof.
WHOLE_UP_TO = 200_000
#: A graph with more edges may not fit in memory, so the model never gets it whole.
RUN_UP_TO = 5_000_000
_STRANGERS = 1000  # far nodes in that piece; a model that pools or normalises over the graph notices them
_DEEPEST = 8  # hops that are tried for a model whose layers cannot be counted

Ask = Callable[[Variants], np.ndarray]
#: The rounds of message passing that the model runs on a graph, and how many of them follow one another.
Count = Callable[[Graph], tuple[int, int]]


def agree(first: np.ndarray, second: np.ndarray, tolerance: float = 2e-5) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 0, tolerance * max(np.abs(first).max(), 1e-3))


class _Rings:
    """Each node's distance from the focus along the messages, found only as far out as is asked.

    Each of the `ways` has the messages' senders and receivers.
    """

    def __init__(self, graph: Graph, *ways: np.ndarray) -> None:
        self._graph, self._ways, self._reached = graph, ways, 0
        self.distances = np.full(graph.size, np.iinfo(np.int32).max, np.int32)
        self.distances[graph.focus] = 0

    def within(self, hops: int) -> tuple[np.ndarray, np.ndarray]:
        """Which nodes lie this near, and which edges have both ends among them and one end nearer."""
        while self._reached < hops:
            last = self.distances == self._reached
            senders = np.concatenate([own[last[receivers]] for own, receivers in self._ways])
            self._reached += 1
            self.distances[senders] = np.minimum(self.distances[senders], self._reached)
        near, inner = self.distances <= hops, self.distances < hops
        first, second = self._graph.edges
        edges = near[first] & near[second]
        found = np.flatnonzero(edges)
        edges[found] = inner[first[found]] | inner[second[found]]
        return near, edges


def neighbourhood(graph: Graph, ask: Ask, count_steps: Count, backwards: bool) -> Graph:
    """The smallest of a few pieces that answers as the whole graph does, with all its edges and with half of them."""
    # A model may also send messages against the edges, or count those that leave a node.
    along, rings = (
        _Rings(graph, graph.edges[::-1] if backwards else graph.edges),
        _Rings(graph, graph.edges, graph.edges[::-1]),
    )

    def piece(nodes: np.ndarray, edges: np.ndarray) -> tuple[Graph, np.ndarray]:
        return graph.among(np.flatnonzero(nodes), kept := np.flatnonzero(edges)), kept

    def answers(own: Graph, kept: np.ndarray) -> np.ndarray:
        both = Variants.whole(own, 2)
        both.edges[1] = ~(inside[kept] & (own.ids[own.edges].sum(axis=0) % 3 == 0))
        return np.vstack([ask(both[:1]), ask(both[1:])])

    try:
        (rounds, steps), cuttable = count_steps(piece(*rings.within(1))[0]), True
    except ModelError:  # as when it holds an embedding for each node
        (rounds, steps), cuttable = count_steps(graph), False
    graph = replace(graph, steps=rounds)
    tries = [steps, steps + 1] if steps else []
    tries += range(tries[-1] + 1 if steps else 1, _DEEPEST + 1)
    inside, everything = rings.within(max(steps, 1))[1], np.arange(graph.edges.shape[1])
    wanted = answers(graph, everything) if len(everything) <= WHOLE_UP_TO and cuttable else None
    untouched = None if wanted is None else wanted[:1]
    if untouched is None and cuttable and len(everything) <= RUN_UP_TO:
        untouched = ask(Variants.whole(graph))
    tried = set()
    for hops, way in product(tries if cuttable else [], (along, rings)):
        nodes, edges = way.within(hops)
        if (extent := np.packbits(edges).tobytes()) in tried:
            continue
        tried.add(extent)
        reference = wanted
        if reference is None and (not steps or hops <= steps + 1):
            wide, wide_edges = rings.within(hops + 2)
            wide[:: max(1, graph.size // _STRANGERS)] = True
            reference = answers(*piece(wide, wide_edges))
        own, kept = piece(nodes, edges)
        if reference is not None and agree(reference, found := answers(own, kept)):
            if untouched is None:
                note = "The graph is too large to run whole, so the answer is that for the node's wider neighbourhood."
                own = replace(own, notes=(*own.notes, note))
            elif not agree(untouched, found[:1]):
                continue
            if steps and hops == steps + 1:
                return replace(own, rim_nodes=rings.distances[own.ids] > steps, rim_edges=~inside[kept])
            return own
    note = "The node's answer depends on more than its neighbourhood, so the whole graph was used."
    return replace(graph, notes=(*graph.notes, note))
