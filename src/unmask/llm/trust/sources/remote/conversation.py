"""What is put to the model: a mask of parts in, a request's messages and tools out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.inputs.text.parts import SPLITTERS, TextParts
from unmask.llm.client import Body
from unmask.llm.trust.sources.request import Request


@dataclass(frozen=True)
class Conversation:
    parts: tuple[str, ...]
    #: From the parts to keep, to "messages" and any "tools".
    build: Callable[[np.ndarray], Body]
    #: Fields of the result: "unit" and "removal", and where there is one text, "text" and "spans".
    described: dict[str, Any] = field(default_factory=dict)


def question_about_context(request: Request) -> Conversation:
    """One message from the user, with the context and the question in the template."""
    if request.unit == "token":
        raise InputError('The tokens of a model behind a server or a function cannot be seen. Use parts="word".')
    text, (before, after) = request.text, request.around_context()
    spans = request.spans or SPLITTERS[request.unit](text)
    parts = TextParts(text, (spans[0][0], spans[-1][1]), spans, request.unit, "")
    return Conversation(
        parts.labels,
        lambda mask: {"messages": [{"role": "user", "content": before + parts.join(mask) + after}]},
        {"unit": request.unit, "removal": parts.removal, "text": text, "spans": spans},
    )
