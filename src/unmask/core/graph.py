"""A graph as a model reads it, variants of it, and access to the model's message passing."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

#: A node: its index, or its type and its index among that type.
End = int | tuple[str, int]


@dataclass(frozen=True, eq=False)
class Graph:
    """The user's graph or, for a node's answer, the piece of it that the answer depends on."""

    #: The user's numbers for these nodes, ascending.
    ids: np.ndarray
    #: (2, edges) places in `ids`. An undirected edge is listed in both directions.
    edges: np.ndarray
    #: Each edge's column in the user's list of edges.
    edge_ids: np.ndarray
    #: The framework's own tensors: with a row a node, with a row an edge, and all else.
    node_fields: Mapping[str, Any]
    edge_fields: Mapping[str, Any]
    other_fields: Mapping[str, Any]
    #: The place of the node whose answer is explained; None for the whole graph's answer.
    focus: int | None = None
    #: Nodes and edges that lie too far away to send the focus anything, and are kept for the degrees that they give.
    rim_nodes: np.ndarray | None = None
    rim_edges: np.ndarray | None = None
    #: Rounds of message passing that the model runs.
    steps: int = 0
    #: Whether the model gives the same answers when graphs share a batch.
    batched: bool = False
    #: Whether the model finds nodes, or edges, by number. A removed node then stays in place; no edge can be removed.
    numbered_nodes: bool = False
    numbered_edges: bool = False
    #: Graphs that were passed to the model to find all this out.
    calls: int = 0
    notes: tuple[str, ...] = ()
    #: For a graph with types of nodes, or a link: how the adapter rebuilds the user's graph; the user's numbers of
    #: the nodes whose neighbourhoods count; and what is explained, in words.
    selection: Any = None
    seeds: tuple[int, ...] = ()
    subject: str = ""

    @property
    def size(self) -> int:
        return len(self.ids)

    def subgraph(self, nodes: np.ndarray, edges: np.ndarray) -> "Graph":
        """The subgraph of these nodes and edges, given as ascending positions."""
        return replace(
            self,
            ids=self.ids[nodes],
            edges=np.searchsorted(nodes, self.edges[:, edges]),
            edge_ids=self.edge_ids[edges],
            node_fields={key: field[nodes] for key, field in self.node_fields.items()},
            edge_fields={key: field[edges] for key, field in self.edge_fields.items()},
            focus=None if self.focus is None else int(np.searchsorted(nodes, self.focus)),
        )


@dataclass(frozen=True, eq=False)
class Variants:
    """Copies of one graph, each with only some of its nodes, edges and feature columns."""

    graph: Graph
    nodes: np.ndarray  # (count, nodes) booleans
    edges: np.ndarray  # (count, edges); an edge is kept only with both its ends
    columns: np.ndarray | None = None  # (count, features)
    #: Whether gradients are taken in the edges, and not in the nodes' features.
    by_edge: bool = False
    #: Those of these edges or nodes that are in no part, and so stay as they are along a path of gradients.
    fixed: np.ndarray | None = None

    @classmethod
    def whole(cls, graph: Graph, count: int = 1, by_edge: bool = False) -> "Variants":
        nodes, edges = (np.ones((count, size), dtype=bool) for size in (graph.size, graph.edges.shape[1]))
        return cls(graph, nodes, edges, None, by_edge)

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, rows: Any) -> "Variants":
        columns = None if self.columns is None else self.columns[rows]
        return replace(self, nodes=self.nodes[rows], edges=self.edges[rows], columns=columns)


class Step(NamedTuple):
    """One round of message passing. Its tensors are the framework's own."""

    layer: Any
    #: (2, messages): each one's sender and receiver. A layer may have added loops to the graph's edges.
    ends: Any
    #: The axis of the messages' tensor along which they lie.
    axis: int
    #: (messages, heads), from a layer that shares attention among each node's messages.
    attention: Any = None


class MessagePassing(Protocol):
    """A model as a differentiable function of some graphs' node features, and of how much of each edge is there."""

    #: The model's message-passing layers, and those among them that weigh their input and then sum it over edges.
    layers: list[Any]
    convolutions: list[Any]

    @property
    def features(self) -> Any:
        """(nodes of all graphs, features), with embeddings in the place of whole numbers."""

    def __call__(self, features: Any = None, strengths: Any = None, mute: bool = False) -> Any:
        """(graphs, outputs). `strengths` has a number for each edge: 1 as it is, 0 as if deleted.

        With `mute` they only scale the messages, and an edge keeps its place in degrees, means and attention.
        """

    def messages(self, change: Callable[[Step, Any], Any]) -> AbstractContextManager[object]:
        """Within the block, each round's messages pass through `change`."""
