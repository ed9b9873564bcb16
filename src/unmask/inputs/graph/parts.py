"""A graph in undirected edges, nodes, groups of nodes or features. Removed edges and nodes are really deleted."""

import operator
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unmask.core.errors import InputError, ModelError
from unmask.core.graph import End, Graph, Variants
from unmask.core.model import Model
from unmask.core.parts import MAX_PARTS, Parts, pool_groups
from unmask.core.protocols import GraphModel, capability
from unmask.inputs.array.conversion import as_array
from unmask.inputs.base import DROPPED_SHARE, Perturbed
from unmask.inputs.graph.labels import GraphLabels, sketch_fields

_BATCH_ITEMS = 2**14  # nodes and edges in one batch; more fall out of the processor's cache


@dataclass(frozen=True, eq=False)
class Node:
    """One node of a PyG graph, as the input of a model that gives an answer for each node."""

    data: Any = field(repr=False)
    #: In a `HeteroData`, (type, index).
    index: End

    def __post_init__(self) -> None:
        object.__setattr__(self, "index", _end(self.index))


@dataclass(frozen=True, eq=False)
class Link:
    """Two nodes of a PyG graph, as the input of a model that scores links. They are named as for a `Node`."""

    data: Any = field(repr=False)
    source: End
    target: End

    def __post_init__(self) -> None:
        for name in ("source", "target"):
            object.__setattr__(self, name, _end(getattr(self, name)))


def _end(given: Any) -> Any:
    if isinstance(given, tuple | list) and len(given) == 2 and isinstance(given[0], str):
        return given[0], _end(given[1])
    try:
        index = -1 if isinstance(given, bool) else operator.index(given)
    except TypeError:
        index = -1
    if index < 0:
        raise InputError(f"A node's index is a whole number, 0 or more, not {given!r}.")
    return index


def is_graph(x: Any) -> bool:
    return isinstance(x, Node | Link) or hasattr(type(x), "edge_subgraph")


def _refuse_too_many(parts: int) -> None:
    if parts > MAX_PARTS:
        raise InputError(f"That makes over {MAX_PARTS:,} parts, which is the limit. Pass groups of nodes as parts.")


def _graph_and_ends(x: Any) -> tuple[Any, tuple[End, ...]]:
    if isinstance(x, Link):
        return x.data, (x.source, x.target)
    return (x.data, (x.index,)) if isinstance(x, Node) else (x, ())


class ReferenceGraphs:
    """Other graphs or nodes, for a method that learns from many. Given a `memory`, it learns only once."""

    def __init__(self, given: Any) -> None:
        if hasattr(given, "to_data_list"):
            given = given.to_data_list()
        indexed = hasattr(given, "__getitem__") and hasattr(given, "__len__")
        self.items = (
            [given] if is_graph(given) else given if indexed or not isinstance(given, Iterable) else list(given)
        )
        if (not isinstance(self.items, Iterable) and not indexed) or not len(self.items) or not is_graph(self.items[0]):
            raise InputError(
                "A graph needs no background, because its parts are deleted. Leave it out, or pass other graphs or "
                "nodes for pg_explainer to learn from."
            )
        self.memory: dict[Any, Any] | None = None


class GraphParts(Parts):
    """`parts` is None, "edge", "node", "feature", or an array with each node's part; -1 keeps a node for good."""

    def __init__(self, model: Model, data: Any, background: Any, parts: Any) -> None:
        self._model, self._given, self._requested_unit = model, data, parts
        self.peers = (
            background if background is None or isinstance(background, ReferenceGraphs) else ReferenceGraphs(background)
        )
        whole, ends = _graph_and_ends(data)
        self.graph = graph = capability(model, GraphModel).read_graph(whole, ends)
        self.notes, self.calls, self.whole_size = graph.notes, graph.calls, whole.num_nodes
        self._names = GraphLabels(graph, whole)
        #: The part that owns each node, each edge and each column of x; -1 for none.
        self.node_owners, self.edge_owners = np.full(graph.size, -1), np.full(graph.edges.shape[1], -1)
        self.columns = 0
        self._pairs: np.ndarray | None = None
        self._inner = np.flatnonzero(self.edge_owners if graph.rim_edges is None else ~graph.rim_edges)
        self._removable = np.ones(graph.size, dtype=bool) if graph.rim_nodes is None else ~graph.rim_nodes
        self._removable &= np.arange(graph.size) != graph.focus
        if parts is None or isinstance(parts, str):
            {"edge": self._split_edges, "node": self._split_nodes, "feature": self._split_features}[
                self._choose_unit(parts)
            ]()
        else:
            self._split_groups(parts, whole.num_nodes)
        self.first_method = "graph_shapley" if self.by_edge and not graph.selection else None
        self.always_sampled = len(self.labels) if graph.selection else self.always_sampled  # it has no gradients
        if graph.numbered_edges and not self.columns:
            raise ModelError(
                f"{model.name} finds edges by their place in edge_index, so deleting one would make it read others. "
                'Use parts="feature", or have it look an edge up by its two nodes.'
            )
        if graph.numbered_nodes and self.unit in ("node", "group"):
            zeroed = ", with features of zero" if self._has_features() else ""
            self.removal = f"left without edges{zeroed}, because the model finds nodes by their numbers"
        self.cost = 2e3 * (items := graph.size + graph.edges.shape[1])
        self.batch = max(1, _BATCH_ITEMS // items)

    def _choose_unit(self, unit: str | None) -> str:
        """The requested unit or, if the graph has no such parts, the next of edge, node and feature."""
        graph = self.graph
        if (unit := unit or "edge") not in ("edge", "node", "feature"):
            raise InputError(f'A graph\'s parts are "edge", "node", "feature" or an array of groups, not {unit!r}.')
        alone = graph.size == 1 or not self._removable.any()
        if unit != "feature" and alone and graph.focus is not None:
            self.notes += (f"No other node reaches node {graph.ids[graph.focus]}, so only its own features count.",)
            return "feature"
        if unit == "edge" and not len(self._inner):
            unit = "feature" if alone and self._has_features() else "node"
            self.notes += (f"The graph has no edges, so its {unit}s are explained.",)
        if unit != "feature":
            _refuse_too_many(len(self._inner) // 2 if unit == "edge" else graph.size)
        return unit

    def _has_features(self) -> bool:
        x = self.graph.node_fields.get("x")
        return x is not None and x.ndim <= 2 and x.is_floating_point()

    def _split_edges(self) -> None:
        """In the order in which edge_index first lists them."""
        ends = np.sort(self.graph.edges[:, self._inner], axis=0)
        _, first, owners = np.unique(ends[0] * self.graph.size + ends[1], return_index=True, return_inverse=True)
        _refuse_too_many(len(first))  # in a directed graph, each edge is a part
        self.edge_owners[self._inner] = np.argsort(np.argsort(first))[owners]
        self._pairs = ends[:, np.sort(first)].T
        self.labels, self.kinds = self._names.of_edges(self._pairs)
        self.unit, self.removal = "edge", "deleted, in both directions"

    def _split_nodes(self) -> None:
        nodes = np.flatnonzero(self._removable)
        self.node_owners[nodes] = np.arange(len(nodes))
        self.labels, self.kinds = self._names.of_nodes(nodes)
        self.unit, self.removal = "node", "deleted, with its edges"

    def _split_groups(self, parts: Any, size: int) -> None:
        groups = as_array(parts, "parts")
        if groups.shape != (size,) or groups.dtype.kind not in "iu" or groups.min() < -1 or groups.max() < 0:
            raise InputError(
                f"For a graph of {size:,} nodes, parts holds as many whole numbers: each node's group, or -1 for a "
                "node that is always kept."
            )
        numbers, node_groups = np.unique(groups[groups >= 0]), groups[self.graph.ids]
        self.node_owners = np.where((node_groups >= 0) & self._removable, np.searchsorted(numbers, node_groups), -1)
        self.labels = tuple(f"group {number}" for number in numbers)
        self.kinds = self._names.of_groups(self.node_owners, len(numbers))
        self.unit, self.removal = "group", "deleted, with its nodes and their edges"

    def _split_features(self) -> None:
        if not self._has_features():
            raise InputError(
                "There is nothing to remove here: no neighbours, and no float features in x. "
                "The answer rests on the node's own identity alone."
                if self.graph.size == 1
                else 'Features are the columns of a float x, which this graph lacks. Use parts="node" or "edge".'
            )
        self.columns = self.graph.node_fields["x"][0].numel()
        self.labels = self.kinds = self._names.of_features(self.columns)
        self.unit, self.removal = "feature", "set to zero in every node"

    @property
    def by_edge(self) -> bool:
        return self._pairs is not None

    def original(self) -> Variants:
        owners = self.edge_owners if self.by_edge else self.node_owners
        return replace(Variants.whole(self.graph, 1, self.by_edge), fixed=None if self.columns else owners < 0)

    def build(self, masks: np.ndarray, references: np.ndarray) -> Variants:
        padded = np.hstack([masks, np.ones((len(masks), 1), dtype=bool)])
        nodes, (senders, receivers) = padded[:, self.node_owners], self.graph.edges
        edges = padded[:, self.edge_owners] if self.by_edge else nodes[:, senders] & nodes[:, receivers]
        return Variants(self.graph, nodes, edges, masks if self.columns else None)

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        if self.by_edge:
            return pool_groups(scores, self.edge_owners, len(self.labels))
        cells = scores.reshape(len(scores), self.graph.size, -1)
        if self.columns:
            return cells.sum(axis=1, dtype=float)[:, : self.columns]
        return pool_groups(cells.sum(axis=2, dtype=float), self.node_owners, len(self.labels))

    def from_nodes(self, scores: np.ndarray) -> np.ndarray:
        """From a score a node. Edges get even shares of their ends' scores."""
        if not self.by_edge:
            return pool_groups(scores[None], self.node_owners, len(self.labels))[0]
        pairs: Any = self._pairs
        return (scores / np.maximum(np.bincount(pairs.ravel(), minlength=len(scores)), 1))[pairs].sum(axis=1)

    def from_edges(self, scores: np.ndarray) -> np.ndarray:
        """From a score for each directed edge. Nodes get half of each of their edges' scores."""
        if self.by_edge:
            return pool_groups(scores[None], self.edge_owners, len(self.labels))[0]
        return self.from_nodes(np.bincount(self.graph.edges.ravel(), np.tile(scores, 2) / 2, self.graph.size))

    def from_masks(self, masks: np.ndarray) -> np.ndarray:
        """From each directed edge's share of a learnt mask. A node or a group gets the mask of its strongest edge.

        No mask falls quite to zero, so a sum would rank the parts by their number of edges.
        """
        if self.by_edge:
            return self.from_edges(masks)
        edges, values = self.graph.edges, np.zeros(len(self.labels) + 1)
        pairs = np.unique(edges.min(axis=0) * self.graph.size + edges.max(axis=0), return_inverse=True)[1]
        np.maximum.at(values, self.node_owners[edges].ravel(), np.tile(np.bincount(pairs, masks)[pairs], 2))
        return values[:-1]

    def pool_given(self, numbers: np.ndarray) -> np.ndarray:
        """Another tool's scores, which may be for each directed edge or each node of the user's whole graph."""
        graph, whole = self.graph, _graph_and_ends(self._given)[0]
        if self.columns and numbers.shape == (self.whole_size, self.columns):
            return numbers[graph.ids].sum(axis=0)
        if self.by_edge and numbers.shape == (whole.num_edges,) != (len(self.labels),):
            return self.from_edges(numbers[graph.edge_ids])
        if numbers.size == len(self.labels) or self.columns:
            return numbers
        if len(numbers) == self.whole_size:
            return self.from_nodes(numbers.reshape(len(numbers), -1)[graph.ids].sum(axis=1))
        return self.from_edges(numbers[graph.edge_ids]) if numbers.shape == (whole.num_edges,) else numbers

    def describe(self) -> dict[str, Any]:
        return {} if self._pairs is None else {"edges": self.graph.ids[self._pairs]}

    def place(self, values: np.ndarray, elements: np.ndarray | None) -> dict[str, Any]:
        drawn = sketch_fields(self.graph, self._names, self.node_owners, self.edge_owners, values)
        return {"graph": drawn | {"kinds": self.kinds}}

    def read_other(self, other: Any) -> Graph:
        """One of the reference graphs, as the model reads it."""
        if not is_graph(other) or isinstance(other, Node) != isinstance(self._given, Node):
            raise InputError(
                "The background must be of the input's own kind: graphs for a graph, and Nodes for a Node."
            )
        return capability(self._model, GraphModel).read_graph(*_graph_and_ends(other))

    def drop_edges(self, rng: np.random.Generator) -> Perturbed | None:
        """The input without a few random edges."""
        graph, given = self.graph, self._given
        whole = _graph_and_ends(given)[0]
        if not len(self._inner) or graph.selection:
            return None

        def keys(ends: np.ndarray) -> np.ndarray:
            return ends.min(axis=0) * whole.num_nodes + ends.max(axis=0)

        undirected = np.unique(keys(graph.ids[graph.edges[:, self._inner]]))
        dropped = rng.choice(undirected, max(1, round(DROPPED_SHARE * len(undirected))), replace=False)
        kept = np.flatnonzero(~np.isin(keys(as_array(whole.edge_index, "edge_index")), dropped))
        x = whole.edge_subgraph(whole.edge_index.new_tensor(kept))
        x, other = replace(given, data=x) if isinstance(given, Node) else x, copy(self)
        GraphParts.__init__(other, self._model, x, self.peers, self._requested_unit)
        if not (
            self._requested_unit is None or isinstance(self._requested_unit, str)
        ):  # groups, which a subclass may have named
            other.labels, other.unit, other.removal = self.labels, self.unit, self.removal
            return Perturbed(x, other, np.arange(len(self.labels)))
        places = {label: place for place, label in enumerate(self.labels)}
        if other.unit != self.unit or not places.keys() >= set(other.labels):
            return None
        return Perturbed(x, other, np.array([places[label] for label in other.labels]))
