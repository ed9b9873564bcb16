"""Show an explanation's values on its graph."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from unmask.numerics.projection import graph_layout
from unmask.report.blocks import Arc, Bar, Bars, Block, Table
from unmask.report.graph import WIDTH, Network, Walk
from unmask.report.words import aligned, count, label, number
from unmask.workflows.explain.graph_excerpt import GraphExcerpt, NodeRelevance
from unmask.workflows.explain.narration import Narrator

_WALKS, _BARS, _LINKS = 10, 8, 600
_TALLEST, _LONGEST_EDGE, _MARGIN = 70, 16, 5
_LETTER_RADIUS = 1.6
_BENDS = (0.9, -0.9, 0.4, -0.4, 1.8, -1.8, 3, -3)  # of an arc; the first that shows its letter is taken


def graph_blocks(narrator: Narrator, graph: GraphExcerpt, brief: bool) -> Iterator[Block]:
    e = narrator.e
    if e.unit != "feature":
        yield _network(narrator, graph, np.r_[np.where(narrator.clear, narrator.values, 0), np.nan])
    if e.sensitivity is not None and e.sensitivity.any() and not brief:
        top = np.argsort(-e.sensitivity, kind="stable")[:_BARS]
        peak = float(e.sensitivity.max())
        bars = tuple(Bar(label(e.parts[i]), float(e.sensitivity[i]), number(e.sensitivity[i])) for i in top)
        caption = "The mean size of the change when it is deleted from a random subgraph, whichever way it goes."
        yield Bars(bars, reach=(peak,), title=f"Sensitivity to each {e.unit}", caption=caption, audience="expert")
    if e.subgraphs and not brief:
        rows = tuple((label(", ".join(map(str, nodes[:40])), 120), number(value)) for nodes, value in e.subgraphs[:50])
        yield Table(rows, ("nodes", "relevance"), title="Subgraphs")
    if e.features is not None and e.unit != "feature" and not brief:
        top = np.argsort(-e.features, kind="stable")[:_BARS]
        bars = tuple(Bar(f"feature {i}", float(e.features[i]), f"{e.features[i]:.2f}") for i in top)
        yield Bars(bars, reach=(1.0,), title="Mask on the nodes' features", audience="expert")


def reduced_network(narrator: Narrator, graph: GraphExcerpt, caption: str) -> Network:
    """The graph with only the sufficient parts coloured."""
    values = np.full(len(narrator.values) + 1, np.nan)
    values[list(narrator.sufficient)] = 1
    network = _network(narrator, graph, values)
    return replace(network, peak=1, axis="", walks=(), arcs=(), title="", caption=caption)


def _network(narrator: Narrator, graph: GraphExcerpt, values: np.ndarray) -> Network:
    """`values` has one for each part, and then NaN for what is no part."""
    e, numbers = narrator.e, graph.nodes.tolist()
    link_values, links = values[graph.link_parts.astype(int)], graph.links.astype(int).reshape(-1, 2)
    kept = np.argsort(-np.nan_to_num(np.abs(link_values)), kind="stable")[:_LINKS]
    places = graph_layout(len(numbers), links[kept])
    places -= places.min(axis=0)
    extent = np.maximum(places.max(axis=0), 1e-9)
    zoom = min(_LONGEST_EDGE, *((np.array([WIDTH, _TALLEST]) - 2 * _MARGIN) / extent))
    height = max(24, extent[1] * zoom + 2 * _MARGIN)
    nodes = list(zip(graph.names, numbers if graph.numbers is None else graph.numbers.tolist(), strict=True))
    marks = [(label(kind, 9) if kind else "", str(node)) for kind, node in nodes]
    names = [f"{label(kind, 40)} {node}" if kind else str(node) for kind, node in nodes]
    positions = {node: position for position, node in enumerate(numbers)}
    walks = tuple(_walks(e.walks or (), names, positions))
    caption = []
    if graph.subject:
        caption.append(f"The ring marks {label(graph.subject, 120)}.".replace("the link", "the start of the link", 1))
    elif graph.focus is not None:
        caption.append(f"The ringed node, {graph.focus}, is the one that is explained.")
    if (values < 0).any():
        caption.append("Dashes mark negative values.")
    if walks:
        caption.append("A walk follows messages from the input to the last layer, and may stay at a node.")
    if graph.left_out or len(links) > _LINKS:
        lacking = f"{count(graph.left_out, 'node')} and their" if graph.left_out else "the weakest"
        caption.append(f"Only the strongest parts are drawn: {lacking} edges are left out.")
    places = places * zoom + (np.array([WIDTH, height]) - extent * zoom) / 2
    radius = float(np.clip(min(0.3 * zoom, 13 / len(numbers) ** 0.5), 1.1, 3))
    return Network(
        places,
        height,
        radius,
        tuple(marks),
        tuple(names),
        values[graph.node_parts],
        links[kept],
        link_values[kept],
        narrator.peak,
        narrator.sides if (values < 0).any() else ("", narrator.sides[1]),
        narrator.axis,
        None if graph.focus is None else positions.get(graph.focus),
        walks,
        tuple(_arcs(narrator, graph, places, radius, np.array([WIDTH, height]) / 2)),
        title="In the graph",
        caption=narrator.caption(*caption),
    )


def _arcs(narrator: Narrator, graph: GraphExcerpt, places: np.ndarray, radius: float, centre: np.ndarray) -> list[Arc]:
    """An arc for each pair whose members are drawn. It ends on a node, or on the middle of an edge."""
    points = np.vstack([places, places[graph.links.astype(int).reshape(-1, 2)].mean(axis=1)])
    owners = np.r_[graph.node_parts, graph.link_parts]
    arcs: list[Arc] = []

    def hidden(arc: Arc) -> float:
        """How far the arc's letter reaches under a node, over an earlier letter or out of the drawing."""
        under = radius - np.linalg.norm(places - arc.middle, axis=1).min()
        over = [_LETTER_RADIUS - np.linalg.norm(other.middle - arc.middle) for other in arcs]
        return max(0, _LETTER_RADIUS + max(under, *over, *(np.abs(arc.middle - centre) - centre)))

    for letter, (first, second, _) in narrator.pairs.items():
        if first in owners and second in owners:
            ends = points[owners == first][0], points[owners == second][0]
            arcs.append(min((Arc.between(letter, *ends, centre, bend) for bend in _BENDS), key=hidden))
    return arcs


def _walks(walks: tuple[NodeRelevance, ...], names: list[str], positions: dict[int, int]) -> Iterator[Walk]:
    """The strongest walks that pass a drawn node."""
    peak = max((abs(value) for _, value in walks), default=0)
    for nodes, value in walks[:_WALKS]:
        if stops := tuple(positions[node] for node, _ in groupby(nodes) if node in positions):
            path = " → ".join(names[positions[node]] if node in positions else str(node) for node in nodes)
            yield Walk(stops, path, value, aligned(value, peak))
