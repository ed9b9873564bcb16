"""What is put to the model: a mask of parts in, a request's messages and tools out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.inputs.text.messages import as_given, to_openai, tools_to_openai
from unmask.inputs.text.parts import SPLITTERS, TextParts
from unmask.llm.client import Body
from unmask.llm.trust.sources.agents.fields import EMPTY
from unmask.llm.trust.sources.agents.transcript import Transcript
from unmask.llm.trust.sources.request import Request


@dataclass(frozen=True)
class Conversation:
    parts: tuple[str, ...]
    #: From the parts to keep, to "messages" and any "tools".
    build: Callable[[np.ndarray], Body]
    #: Fields of the result: "unit" and "removal", and where there is one text, "text" and "spans".
    described: dict[str, Any] = field(default_factory=dict)
    #: The request without the user's words, if they may be removed.
    without_user: Body | None = None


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
        {"messages": [{"role": "user", "content": text.join(replace(request, question=EMPTY).around_context())}]},
    )


def of_transcript(transcript: Transcript, for_server: bool) -> Conversation:
    """A function gets the messages and tools in the format that they were given in, and a server in OpenAI's."""

    def sent(body: Body) -> Body:
        if for_server:
            return {key: {"messages": to_openai, "tools": tools_to_openai}[key](body[key]) for key in body}
        return body | {"messages": as_given(body["messages"])}

    without_user = transcript.without_user()
    return Conversation(
        transcript.parts,
        lambda mask: sent(transcript.build(mask)),
        transcript.describe(),
        without_user and sent(without_user),
    )
