"""Source code: its tokens, statements and lines, for models that read text and for models that read its graph."""

from typing import Any

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import Generative
from unmask.inputs.code.as_graph import CodeGraphParts
from unmask.inputs.code.as_text import CodeTextParts
from unmask.inputs.code.program import Code

__all__ = ["Code", "code_parts", "refuse_unsuited"]


def refuse_unsuited(model: Model) -> None:
    if isinstance(model, Generative):
        raise InputError(f"{model.name} continues a prompt. Pass code.source, as a part of the prompt if need be.")
    if model.input_kind == "image" or (model.schema and model.input_kind != "text"):
        raise InputError(
            f"{model.name} reads {'images' if model.input_kind == 'image' else 'rows of a table'}, not code."
        )


def code_parts(model: Model, code: Code, background: Any, unit: Any) -> Parts:
    refuse_unsuited(model)
    if not code.source.strip():
        raise InputError("The code is empty, so there is nothing to explain.")
    unit = "line" if unit is None else unit
    if model.input_kind == "graph":
        return CodeGraphParts(model, code, background, unit)
    return CodeTextParts(model, code, background, unit)
