"""What a model replies, as text or tool calls, and how to read that from a chat message."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from unmask.core.errors import ModelError
from unmask.inputs.text.messages import CALL_BLOCKS
from unmask.models.huggingface import reasoning

#: A tool call as text: JSON in tags, or a line of JSON with a name and arguments.
WRITTEN_CALL = re.compile(
    r'<tool_call>(?s:.*?)(?:</tool_call>|\Z)|(?m:^)\{ *"name": *"[^"\n]+", *"(?:arguments|parameters)":.*\}'
)


@dataclass(frozen=True)
class ToolCall:
    name: str
    #: As JSON text, which a model may have left malformed.
    arguments: str

    def parsed(self) -> dict[str, Any]:
        try:
            arguments = json.loads(self.arguments or "{}")
        except ValueError:
            arguments = self.arguments
        return arguments if isinstance(arguments, dict) else {"arguments": arguments}

    def written(self, sort_keys: bool = False) -> tuple[str, dict[str, tuple[int, int]]]:
        """As `name(key=value, ...)`, with each argument's character range."""
        line, spans, arguments = f"{self.name}(", dict[str, tuple[int, int]](), self.parsed()
        for name in sorted(arguments) if sort_keys else arguments:
            line += ", " if spans else ""
            argument = f"{name}={json.dumps(arguments[name], ensure_ascii=False, sort_keys=sort_keys)}"
            spans[name] = (len(line), len(line) + len(argument))
            line += argument
        return f"{line})", spans


@dataclass(frozen=True)
class Reply:
    text: str
    #: Whether it ran into the limit on tokens.
    cut: bool = False
    #: Whether a server refused or filtered it.
    withheld: bool = False
    #: Whether a server sent reasoning apart from the answer.
    reasoned: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    #: For an answer that was given to be scored: the prompt's last tokens, which hold it, and their log-probabilities.
    logprobs: tuple[tuple[str, float], ...] = ()


def final_answer(reply: Reply) -> Reply:
    """Without its reasoning, and with any calls that it writes as text among its `tool_calls`."""
    text = reasoning.answer_of(reply.text)
    written = tuple(map(_written_call, WRITTEN_CALL.findall(text)))
    return replace(reply, text=WRITTEN_CALL.sub("", text).strip(), tool_calls=reply.tool_calls + written)


def _written_call(text: str) -> ToolCall:
    text = text.removeprefix("<tool_call>").removesuffix("</tool_call>")
    with suppress(ValueError, LookupError, TypeError):
        call = json.loads(text)
        return _tool_call(str(call["name"]), call["parameters" if "parameters" in call else "arguments"])
    return ToolCall("tool_call", text.strip())


def _tool_call(name: str, arguments: Any) -> ToolCall:
    return ToolCall(name, arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False))


def _opened(block: Any) -> list[Any]:
    """The blocks of a message among a response's items, after a line break; any other block alone."""
    if isinstance(block, str) or "role" not in block:
        return [block]
    return ["\n", *([block["content"]] if isinstance(block["content"], str) else block["content"])]


def read_message(message: Mapping[str, Any], finish_reason: str | None = None) -> Reply:
    """Read an assistant's message in OpenAI's format. Its content is a text or a list of typed blocks."""
    content = message.get("content") or ""
    blocks: list[Any] = [content] if isinstance(content, str) else content
    blocks = [inner for block in blocks for inner in _opened(block)]
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    text = "".join(block["text"] for block in blocks if block.get("type", "text") in ("text", "output_text"))
    refusal = message.get("refusal") or "".join(block["refusal"] for block in blocks if block.get("type") == "refusal")
    thoughts = message.get("reasoning_content") or message.get("reasoning")
    if text == thoughts:  # some servers repeat unfinished reasoning as the content
        text = ""
    calls = [(call["function"]["name"], call["function"].get("arguments")) for call in message.get("tool_calls") or ()]
    calls += [(call["name"], call.get("arguments")) for call in filter(None, [message.get("function_call")])]
    made = [block for block in blocks if block.get("type") in CALL_BLOCKS]
    calls += [(block["name"], block.get("input", block.get("arguments"))) for block in made]
    return Reply(
        refusal or text,
        cut=finish_reason == "length",
        withheld=bool(refusal) or finish_reason == "content_filter",
        reasoned=bool(thoughts) or any(block.get("type") in ("thinking", "reasoning") for block in blocks),
        tool_calls=tuple(_tool_call(*call) for call in calls),
    )


def read_returned(answer: Any, name: str) -> Reply:
    """Read what the function `name` returned: a text, a message, a chat completion or a response."""
    if isinstance(answer, str | None):
        return Reply(answer or "")
    message = answer.model_dump() if hasattr(answer, "model_dump") else answer
    with suppress(AttributeError, LookupError, TypeError):
        if "choices" in message:
            return read_message(message["choices"][0]["message"], message["choices"][0].get("finish_reason"))
        if message.keys() & {"content", "tool_calls", "function_call"}:
            return read_message(message)
        if isinstance(message["output"], list):
            is_cut = message.get("status") == "incomplete"
            return read_message({"content": message["output"]}, "length" if is_cut else None)
    raise ModelError(
        f"{name} returned a {type(answer).__name__}. It must return the answer as a string, or the "
        "assistant's message in OpenAI's format."
    )
