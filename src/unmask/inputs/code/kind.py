"""Source code, for a model that reads its text or its graph."""

from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import Generative
from unmask.inputs.base import InputKind, Perturbed
from unmask.inputs.code.as_graph import CodeGraphParts, reference_graphs
from unmask.inputs.code.as_text import CodeTextParts
from unmask.inputs.code.program import Code
from unmask.inputs.dataset import Dataset
from unmask.inputs.edits import Edits
from unmask.inputs.graph import kind as graph
from unmask.inputs.sequences import join_with_training
from unmask.inputs.text import kind as text
from unmask.inputs.text.edits import TextEdits, refuse_token_edits


class CodeKind(InputKind):
    name, precedence = "code", 10

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        return isinstance(x, Code)

    def split(self, model: Model, x: Code, background: Any, unit: Any) -> CodeGraphParts | CodeTextParts:
        refuse_unsuited(model)
        if not x.source.strip():
            raise InputError("The code is empty, so there is nothing to explain.")
        form = CodeGraphParts if model.input_kind == "graph" else CodeTextParts
        return form(model, x, background, "line" if unit is None else unit)

    def prepare_many(self, model: Model, items: Any, background: Any) -> Any:
        if model.input_kind != "graph":
            return text.KIND.prepare_many(model, items, background)
        graphs = reference_graphs(items if background is None else background)
        graphs.memory = {}  # pg_explainer trains once for all
        return graphs

    def make_dataset(self, model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
        from unmask.inputs.code.dataset import CodeDataset  # only an audit pays for its imports

        refuse_unsuited(model)
        return CodeDataset(model, *join_with_training(model, inputs, train))

    def make_edits(self, model: Model, x: Any, data: Any, fill: Any, unit: Any, swaps: Any) -> Edits:
        if model.input_kind == "graph":
            return graph.KIND.make_edits(model, x, data, fill, unit, swaps)
        refuse_token_edits(unit)
        parts = self.split(model, x, fill, unit)
        assert isinstance(parts, CodeTextParts)
        return TextEdits(parts, swaps, data)

    def perturb(
        self, model: Model, x: Any, parts: Parts, background: Any, unit: Any, rng: np.random.Generator
    ) -> Perturbed | None:
        if isinstance(parts, CodeTextParts):
            return parts.drop_parts(rng)
        return graph.KIND.perturb(model, x, parts, background, unit, rng)


KIND = CodeKind()


def refuse_unsuited(model: Model) -> None:
    if isinstance(model, Generative):
        raise InputError(f"{model.name} continues a prompt. Pass code.source, as a part of the prompt if need be.")
    if model.input_kind == "image":
        raise InputError(f"{model.name} reads images, not code.")
    if model.schema and model.input_kind != "text":
        raise InputError(f"{model.name} reads rows of a table, not code.")
