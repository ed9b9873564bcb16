"""Show an explanation's values on its graph."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from unmask.numerics.projection import graph_layout
from unmask.report.blocks import Bar, Bars, Block, Table
from unmask.report.graph import WIDTH, Network, Walk
from unmask.report.words import aligned, count, label, number
from unmask.workflows.explain.graph_sketch import Sketch
from unmask.workflows.explain.narration import Reading

_WALKS, _FEATURES, _LINKS = 10, 8, 600
_TALLEST, _LONGEST_EDGE, _MARGIN = 70, 16, 5


def graph_blocks(reading: Reading, sketch: Sketch, brief: bool) -> Iterator[Block]:
    e = reading.e
    if e.unit != "feature":
        yield _network(reading, sketch)
    if e.subgraphs and not brief:
        rows = tuple((label(", ".join(map(str, nodes[:40])), 120), number(value)) for nodes, value in e.subgraphs[:50])
        yield Table(rows, ("nodes", "relevance"), title="Subgraphs")
    if e.features is not None and e.unit != "feature" and not brief:
        top = np.argsort(-e.features, kind="stable")[:_FEATURES]
        bars = tuple(Bar(f"feature {own}", float(e.features[own]), f"{e.features[own]:.2f}") for own in top)
        yield Bars(bars, reach=(1.0,), title="Mask on the nodes' features", audience="expert")


def _network(reading: Reading, sketch: Sketch) -> Network:
    e, numbers = reading.e, sketch.nodes.tolist()
    values = np.r_[np.where(reading.clear, reading.values, 0), np.nan]
    link_values, links = values[sketch.link_parts.astype(int)], sketch.links.astype(int).reshape(-1, 2)
    kept = np.argsort(-np.nan_to_num(np.abs(link_values)), kind="stable")[:_LINKS]
    places = graph_layout(len(numbers), links[kept])
    places -= places.min(axis=0)
    extent = np.maximum(places.max(axis=0), 1e-9)
    zoom = min(_LONGEST_EDGE, *((np.array([WIDTH, _TALLEST]) - 2 * _MARGIN) / extent))
    height = max(24, extent[1] * zoom + 2 * _MARGIN)
    marks = [(label(name, 9) if name else "", str(own)) for name, own in zip(sketch.names, numbers, strict=True)]
    names = [f"{label(name, 40)} {own}" if name else str(own) for name, own in zip(sketch.names, numbers, strict=True)]
    where = {own: place for place, own in enumerate(numbers)}
    strongest, walks = max((abs(value) for _, value in e.walks or ()), default=0), []
    for nodes, value in (e.walks or ())[:_WALKS]:
        shown = " → ".join(names[where[own]] if own in where else str(own) for own in nodes)
        stops = tuple(where[own] for own, _ in groupby(nodes) if own in where)
        walks += [Walk(stops, shown, value, aligned(value, strongest))] * bool(stops)
    caption = [f"The ringed node, {sketch.focus}, is the one that is explained."] * (sketch.focus is not None)
    caption += ["Dashes mark negative values."] * bool((values < 0).any())
    caption += ["A walk follows messages from the input to the last layer, and may stay at a node."] * bool(walks)
    if sketch.left_out or len(links) > _LINKS:
        lacking = f"{count(sketch.left_out, 'node')} and their" if sketch.left_out else "the weakest"
        caption.append(f"Only the strongest parts are drawn: {lacking} edges are left out.")
    if not reading.clear[reading.sizes > 0].all():
        caption.append(f"{reading.units.capitalize()} whose effect could be noise are left unmarked.")
    return Network(
        places * zoom + (np.array([WIDTH, height]) - extent * zoom) / 2,
        height,
        float(np.clip(min(0.3 * zoom, 13 / len(numbers) ** 0.5), 1.1, 3)),
        tuple(marks),
        tuple(names),
        values[sketch.node_parts],
        links[kept],
        link_values[kept],
        reading.peak,
        reading.sides if (values < 0).any() else ("", reading.sides[1]),
        reading.axis,
        None if sketch.focus is None else where.get(sketch.focus),
        tuple(walks),
        title="In the graph",
        caption=" ".join(caption),
    )
