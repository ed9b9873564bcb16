"""PyG graphs, and single nodes of them."""

from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.inputs.base import InputKind, Perturbed
from unmask.inputs.dataset import Dataset
from unmask.inputs.edits import Edits
from unmask.inputs.graph.parts import GraphParts, ReferenceGraphs, is_graph


class GraphKind(InputKind):
    name, precedence = "graph", 20
    traceable = False

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        return is_graph(x) or model.input_kind == "graph"

    def split(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        if not is_graph(x):
            raise InputError(f"{model.name} reads graphs. Pass a PyG Data or an unmask.Node, not a {type(x).__name__}.")
        return GraphParts(model, x, background, unit)

    def prepare_many(self, model: Model, items: Any, background: Any) -> Any:
        if model.input_kind != "graph":
            return background
        graphs = ReferenceGraphs(items if background is None else background)
        graphs.memory = {}  # pg_explainer trains once for all
        return graphs

    def make_dataset(self, model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
        raise InputError(f"{model.name} reads graphs, and an audit takes those only as unmask.Code.")

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        raise InputError(
            f"{model.name} reads graphs, and counterfactuals are for rows, texts, pictures and arrays. "
            'unmask.explain with method="occlusion" shows what deleting each edge does.'
        )

    def perturb(
        self, model: Model, x: Any, parts: Parts, background: Any, unit: Any, rng: np.random.Generator
    ) -> Perturbed | None:
        assert isinstance(parts, GraphParts)
        return parts.drop_edges(rng)


KIND = GraphKind()
