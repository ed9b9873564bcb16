"""Source code in parts, for a model that reads its graph."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.graph import Graph
from unmask.core.model import Model
from unmask.inputs.code import graph
from unmask.inputs.code.as_text import code_fields
from unmask.inputs.code.program import Code
from unmask.inputs.graph.parts import GraphParts, ReferenceGraphs

_WRAPPERS = ("statement", "block")


class _ReferencePrograms(ReferenceGraphs):
    def __init__(self, given: Sequence[Code]) -> None:
        self.items, self.memory = given, {}


def reference_graphs(given: Any) -> ReferenceGraphs:
    """Other programs or graphs, for pg_explainer to learn from. A program's graph is built only if it is used."""
    items = list(given) if isinstance(given, Iterator | pd.Series) else given
    if isinstance(items, Sequence) and len(items) and isinstance(items[0], Code):
        return _ReferencePrograms(items)
    return items if isinstance(items, ReferenceGraphs) else ReferenceGraphs(items)


class CodeGraphParts(GraphParts):
    """A part is the nodes that begin in it, or have their operator there. The root stays."""

    def __init__(self, model: Model, code: Code, background: Any, unit: str) -> None:
        spans = np.array(code.spans(unit)).reshape(-1, 2)
        built = code.code_graph
        if len(built.nodes) < 2 or not len(spans):
            raise InputError("The code holds only comments or punctuation, so its graph has nothing to explain.")
        # A node that begins in white space, such as the text of a macro, goes to the part that follows.
        owners = np.searchsorted(spans[:, 1], built.anchors[1:], side="right").clip(max=len(spans) - 1)
        used, owners = np.unique(owners, return_inverse=True)
        others = None if background is None else reference_graphs(background)
        super().__init__(model, graph.as_data(built, code.features), others, np.r_[-1, owners])
        self.code, self._spans = code, [(start, end) for start, end in spans[used].tolist()]
        self.labels = tuple(code.source[start:end] for start, end in self._spans)
        self.unit, self.ordered = unit, True
        if not self.graph.numbered_nodes:
            self.removal = "deleted from the code graph: its nodes go, and their edges with them"
        kinds: dict[int, str] = {}
        for owner, node in zip(owners.tolist(), built.nodes[1:], strict=True):
            if kinds.get(owner, _WRAPPERS[0]) in _WRAPPERS:
                kinds[owner] = node.type
        self.kinds = tuple(kinds[owner] for owner in range(len(used)))
        if len(used) < len(spans):
            self.notes += ("Comments and closing brackets have no node in the graph, so they get no value.",)

    def describe(self) -> dict[str, Any]:
        return code_fields(self.code, self._spans)

    def read_other(self, other: Any) -> Graph:
        return super().read_other(other.graph() if isinstance(other, Code) else other)
