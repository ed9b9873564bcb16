"""The piece of a graph that a result can draw."""

from dataclasses import dataclass

import numpy as np

from unmask.core.errors import InputError
from unmask.core.fields import Record

#: Nodes by the user's numbers, and their relevance together.
NodeRelevance = tuple[tuple[int, ...], float]
_MOST_NODES = 500


@dataclass(frozen=True, eq=False)
class GraphExcerpt(Record):
    #: The user's numbers for the nodes, each one's type or "", and its part or -1.
    nodes: np.ndarray
    names: tuple[str, ...]
    node_parts: np.ndarray
    #: Places in `nodes`, two for each undirected edge, and each edge's part or -1.
    links: np.ndarray
    link_parts: np.ndarray
    #: For every part of the explanation, drawn or not, what kind of thing it is.
    kinds: tuple[str, ...]
    #: The number of the node whose answer is explained.
    focus: int | None = None
    left_out: int = 0
    #: In a graph with types of nodes, each drawn node's index among its type.
    numbers: np.ndarray | None = None
    #: What is explained, where that is a link or a node of a type: "paper 3".
    subject: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        size = len(self.names)
        parts = np.r_[self.node_parts.ravel(), self.link_parts.ravel()]
        arrays = self.nodes, self.node_parts, self.links, self.link_parts
        whole = all(array.ndim == 1 and (array.dtype.kind == "i" or not array.size) for array in arrays)
        shaped = len(self.nodes) == len(self.node_parts) == size and len(self.links) == 2 * len(self.link_parts)
        within = ((self.links >= 0) & (self.links < size)).all() and ((parts >= -1) & (parts < len(self.kinds))).all()
        shaped &= self.numbers is None or self.numbers.shape == (size,)
        if not (whole and shaped and within and 0 < size <= _MOST_NODES):
            raise InputError("The graph's nodes, links and parts do not fit together.")
