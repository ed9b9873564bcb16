"""What to call a graph's parts, what kind of thing each is, and which piece of the graph a page draws."""

from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.graph import Graph
from unmask.inputs.array.conversion import as_array

MAX_DRAWN_NODES = 120  # nodes

LabelsAndKinds = tuple[tuple[str, ...], tuple[str, ...]]


class GraphLabels:
    """A node's kind is its `node_type`; without one, the place of the 1 in one-hot features, or else its degree."""

    def __init__(self, graph: Graph, data: Any) -> None:
        self._features = getattr(data, "feature_names", None)
        types, names, x = graph.node_fields.get("node_type"), getattr(data, "type_names", None), None
        names = getattr(data, "node_types", names)
        if types is None and "x" in graph.node_fields:
            x = as_array(graph.node_fields["x"], "x").reshape(graph.size, -1)
            one_hot = x.shape[1] > 1 and ((x == 1).sum(axis=1) == 1).all() and np.count_nonzero(x) == len(x)
            types = x.argmax(axis=1) if one_hot else None
        if types is None:
            self.kinds = [f"degree {degree}" for degree in np.bincount(graph.edges[1], minlength=graph.size).tolist()]
        else:
            numbers = as_array(types, "node_type").ravel()
            most = np.inf if names is None else len(names)
            if (
                len(numbers) != graph.size
                or numbers.dtype.kind == "f"
                or not 0 <= numbers.min() <= numbers.max() < most
            ):
                raise InputError("node_type must hold a whole number for each node, which is a place in type_names.")
            self.kinds = [f"type {number}" if names is None else str(names[number]) for number in numbers.tolist()]
        self.typed = types is not None and names is not None
        self.numbers = graph.node_fields["node_number"] if hasattr(data, "node_types") else graph.ids
        ids = self.numbers.tolist()
        self.nodes = [f"{kind} {node}" if self.typed else str(node) for kind, node in zip(self.kinds, ids, strict=True)]

    def of_nodes(self, nodes: np.ndarray) -> LabelsAndKinds:
        prefix = "" if self.typed else "node "
        return tuple(prefix + self.nodes[node] for node in nodes), tuple(self.kinds[node] for node in nodes)

    def of_edges(self, pairs: np.ndarray) -> LabelsAndKinds:
        ends, dash = pairs.tolist(), " – " if self.typed else "–"
        labels = tuple(f"{self.nodes[a]}{dash}{self.nodes[b]}" for a, b in ends)
        return labels, tuple(" – ".join(sorted((self.kinds[a], self.kinds[b]))) for a, b in ends)

    def of_groups(self, owners: np.ndarray, count: int) -> tuple[str, ...]:
        """A group is of its first node's kind."""
        first = dict(zip(owners[::-1].tolist(), self.kinds[::-1], strict=True))
        return tuple(first.get(group, "none") for group in range(count))

    def of_features(self, count: int) -> tuple[str, ...]:
        named = self._features is not None and len(self._features) == count
        return tuple(map(str, self._features or ())) if named else tuple(f"feature {column}" for column in range(count))


def sketch_fields(
    graph: Graph, names: GraphLabels, node_owners: np.ndarray, edge_owners: np.ndarray, values: np.ndarray
) -> dict[str, Any]:
    """The fields of an Explanation's `graph`. Of a large graph it holds the strongest parts, and the focus."""
    sizes = np.r_[np.abs(values), -1]
    strengths = sizes[node_owners]
    np.maximum.at(strengths, graph.edges.ravel(), np.tile(sizes[edge_owners], 2))
    if graph.focus is not None:
        strengths[graph.focus] = np.inf
    near = np.arange(graph.size) if graph.rim_nodes is None else np.flatnonzero(~graph.rim_nodes)
    nodes = np.sort(
        near[
            np.argsort(-strengths[near], kind="stable")[
                : MAX_DRAWN_NODES if len(near) <= MAX_DRAWN_NODES else MAX_DRAWN_NODES // 2
            ]
        ]
    )
    shown = np.isin(graph.edges, nodes).all(axis=0) & (True if graph.rim_edges is None else ~graph.rim_edges)
    ends = np.sort(np.searchsorted(nodes, graph.edges[:, shown]), axis=0)
    first = np.unique(ends[0] * len(nodes) + ends[1], return_index=True)[1]
    return {
        "nodes": graph.ids[nodes],
        "names": [names.kinds[node] if names.typed else "" for node in nodes],
        "node_parts": node_owners[nodes],
        "links": ends[:, first].T.ravel(),
        "link_parts": edge_owners[shown][first],
        "focus": None if graph.focus is None else int(graph.ids[graph.focus]),
        "numbers": None if names.numbers is graph.ids else names.numbers[nodes],
        "subject": graph.subject,
        "left_out": len(near) - len(nodes),
    }
