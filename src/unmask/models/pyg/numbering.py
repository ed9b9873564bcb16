"""Test whether a model finds nodes or edges by their numbers, which a deletion would shift.

It may read the numbers from a field such as edge_label_index or root_n_id, or hold an embedding for each node. The test
adds the same decoys once before and once after the graph's own nodes and edges, so that only the numbers differ.
"""

from dataclasses import replace

import numpy as np

from unmask.core.errors import ModelError
from unmask.core.graph import Graph, Variants
from unmask.models.pyg.receptive_field import Predict, outputs_agree

_TOLERANCE = 2e-3  # the order of a sum changes its rounding


def find_numbering(graph: Graph, predict: Predict) -> Graph:
    """The graph, marked with the numbers that the model depends on. Batching would shift those too."""

    def shifts(nodes: bool, edges: bool) -> bool | None:
        """None if the model fails on the larger graph."""
        try:
            before, after = (
                predict(Variants.whole(_with_decoys(graph, nodes, edges, first))) for first in (True, False)
            )
        except ModelError:
            return None
        return not outputs_agree(before, after, _TOLERANCE)

    if shifts(True, True) is False:
        return graph
    nodes, edges = shifts(True, False) is not False, shifts(False, True) is True
    return replace(graph, numbered_nodes=nodes, numbered_edges=edges, batched=graph.batched and not (nodes or edges))


def _with_decoys(graph: Graph, nodes: bool, edges: bool, first: bool) -> Graph:
    """A decoy for each node, with other features, and for each edge, as a loop. They come first or last."""
    size, count = graph.size, graph.edges.shape[1]
    node_rows, edge_rows = np.tile(np.arange(size), 2 if nodes else 1), np.tile(np.arange(count), 2 if edges else 1)
    real_start, decoy_start = (0, 0) if not nodes else (size, 0) if first else (0, size)
    loops = np.tile(np.arange(count if edges else 0) * size // max(count, 1), (2, 1)) + decoy_start
    node_fields = {key: value[node_rows] for key, value in graph.node_fields.items()}
    if nodes and "x" in node_fields and node_fields["x"].is_floating_point():
        node_fields["x"][decoy_start : decoy_start + size].mul_(0.5).add_(0.25)
    return replace(
        graph,
        ids=np.arange(len(node_rows)),
        edges=np.hstack([loops, graph.edges + real_start] if first else [graph.edges + real_start, loops]),
        edge_ids=np.arange(len(edge_rows)),
        node_fields=node_fields,
        edge_fields={key: value[edge_rows] for key, value in graph.edge_fields.items()},
        focus=None if graph.focus is None else graph.focus + real_start,
        batched=False,
    )
