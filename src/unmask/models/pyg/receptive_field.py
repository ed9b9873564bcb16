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
_FAR_NODES = 1000  # far nodes in that piece; a model that pools or normalises over the graph notices them
_MAX_HOPS = 8  # hops that are tried for a model whose layers cannot be counted

Predict = Callable[[Variants], np.ndarray]
#: The rounds of message passing that the model runs on a graph, and how many of them follow one another.
CountSteps = Callable[[Graph], tuple[int, int]]


def outputs_agree(first: np.ndarray, second: np.ndarray, tolerance: float = 2e-5) -> bool:
    return first.shape == second.shape and np.allclose(first, second, 0, tolerance * max(np.abs(first).max(), 1e-3))


class _Distances:
    """Each node's distance from the focus along the messages, found only as far out as is asked.

    Each of the `ways` has the messages' senders and receivers.
    """

    def __init__(self, graph: Graph, *ways: np.ndarray) -> None:
        self._graph, self._ways, self._reached = graph, ways, 0
        self.distances = np.full(graph.size, np.iinfo(np.int32).max, np.int32)
        self.distances[list(graph.seeds) or graph.focus] = 0

    def within(self, hops: int) -> tuple[np.ndarray, np.ndarray]:
        """Which nodes lie this near, and which edges have both ends among them and one end nearer."""
        while self._reached < hops:
            last = self.distances == self._reached
            senders = np.concatenate([sources[last[receivers]] for sources, receivers in self._ways])
            self._reached += 1
            self.distances[senders] = np.minimum(self.distances[senders], self._reached)
        near, inner = self.distances <= hops, self.distances < hops
        first, second = self._graph.edges
        edges = near[first] & near[second]
        candidates = np.flatnonzero(edges)
        edges[candidates] = inner[first[candidates]] | inner[second[candidates]]
        return near, edges


def neighbourhood(graph: Graph, predict: Predict, count_steps: CountSteps, backwards: bool) -> Graph:
    """The smallest of a few pieces that answers as the whole graph does, with all its edges and with half of them."""
    # A model may also send messages against the edges, or count those that leave a node.
    directed = _Distances(graph, graph.edges[::-1] if backwards else graph.edges)
    undirected = _Distances(graph, graph.edges, graph.edges[::-1])

    def piece(nodes: np.ndarray, edges: np.ndarray) -> tuple[Graph, np.ndarray]:
        kept = np.flatnonzero(edges)
        return graph.subgraph(np.flatnonzero(nodes), kept), kept

    def answers(subgraph: Graph, kept: np.ndarray) -> np.ndarray:
        both = Variants.whole(subgraph, 2)
        both.edges[1] = ~(inside[kept] & (subgraph.ids[subgraph.edges].sum(axis=0) % 3 == 0))
        return np.vstack([predict(both[:1]), predict(both[1:])])

    try:
        (rounds, steps), cuttable = count_steps(piece(*undirected.within(1))[0]), True
    except ModelError:  # as when it holds an embedding for each node
        (rounds, steps), cuttable = count_steps(graph), False
    graph = replace(graph, steps=rounds)
    radii = [steps, steps + 1] if steps else []
    radii += range(radii[-1] + 1 if steps else 1, _MAX_HOPS + 1)
    inside, everything = undirected.within(max(steps, 1))[1], np.arange(graph.edges.shape[1])
    expected = answers(graph, everything) if len(everything) <= WHOLE_UP_TO and cuttable else None
    untouched = None if expected is None else expected[:1]
    if untouched is None and cuttable and len(everything) <= RUN_UP_TO:
        untouched = predict(Variants.whole(graph))
    tried = set()
    for hops, way in product(radii if cuttable else [], (directed, undirected)):
        nodes, edges = way.within(hops)
        if (extent := np.packbits(edges).tobytes()) in tried:
            continue
        tried.add(extent)
        reference = expected
        if reference is None and (not steps or hops <= steps + 1):
            wide, wide_edges = undirected.within(hops + 2)
            wide[:: max(1, graph.size // _FAR_NODES)] = True
            reference = answers(*piece(wide, wide_edges))
        subgraph, kept = piece(nodes, edges)
        if reference is not None and outputs_agree(reference, actual := answers(subgraph, kept)):
            if untouched is None:
                note = "The graph is too large to run whole, so the answer is that for the node's wider neighbourhood."
                subgraph = replace(subgraph, notes=(*subgraph.notes, note))
            elif not outputs_agree(untouched, actual[:1]):
                continue
            if steps and hops == steps + 1:
                return replace(subgraph, rim_nodes=undirected.distances[subgraph.ids] > steps, rim_edges=~inside[kept])
            return subgraph
    note = "The node's answer depends on more than its neighbourhood, so the whole graph was used."
    return replace(graph, notes=(*graph.notes, note))
