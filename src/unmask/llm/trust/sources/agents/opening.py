"""Make a Transcript of the arguments of `sources`."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from unmask.core.errors import InputError
from unmask.inputs.text.messages import is_messages, read_messages, read_tools
from unmask.llm.trust.sources.agents.transcript import Place, Transcript
from unmask.llm.trust.sources.request import Request
from unmask.readers.answer_log import passage_text


def is_transcript(context: Any) -> bool:
    """Whether it is messages, or a request that holds them."""
    return is_messages(context.get("messages", context.get("input")) if isinstance(context, Mapping) else context)


def from_messages(
    context: Any, question: Any, answer: Any, tools: Any, parts: Any, documents: Any, fixed: Any
) -> tuple[Transcript, Any]:
    """The transcript and its answer: the one that is given, or a last message from the assistant, or None."""
    if isinstance(context, Mapping):
        instructions, turns = context.get("system") or context.get("instructions"), context.get("messages")
        system = [{"role": "system", "content": instructions}] if instructions else []
        context, tools = [*system, *(turns or context["input"])], context.get("tools") if tools is None else tools
    messages = read_messages(context if question is None else [*context, {"role": "user", "content": question}])
    if messages[-1]["role"] == "assistant":
        if answer is not None:
            raise InputError("The transcript ends with the assistant's turn, and there is an answer too. Drop one.")
        answer = messages.pop()
    documents = [passage_text(d, titled=False) for d in documents] if isinstance(documents, list | tuple) else documents
    return Transcript(messages, read_tools(tools), parts, documents, fixed), answer


def from_context(request: Request, tools: Any, spans: Any, fixed: Any) -> Transcript:
    """A question about a context, as one message in which the passages are documents."""
    text, (before, after) = request.text, request.around_context()
    places = [Place(i, len(before) + a, len(before) + b) for i, (a, b) in enumerate(request.documents or ())]
    fixed = list(fixed) if isinstance(fixed, Iterable) and not isinstance(fixed, str) else [fixed]
    if any(isinstance(item, Integral) and not 0 <= int(item) < len(places) for item in fixed):
        raise InputError(
            'A number in fixed is the position of a document, from 0, with parts="document". Or give its text.'
        )
    fixed = [places[int(item)] if isinstance(item, Integral) else item for item in fixed]
    messages = [{"role": "user", "content": before + text + after}]
    parts = request.unit if spans is None else spans
    return Transcript(messages, read_tools(tools), parts, places or [text], fixed, only_documents=True)
