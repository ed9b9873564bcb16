"""What a model replies, as text or tool calls, and how to read that from a chat message."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unmask.inputs.text.messages import CALL_BLOCKS


@dataclass(frozen=True)
class ToolCall:
    name: str
    #: As JSON text, which a model may have left malformed.
    arguments: str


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
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    if text == reasoning:  # some servers repeat unfinished reasoning as the content
        text = ""
    calls = [(call["function"]["name"], call["function"].get("arguments")) for call in message.get("tool_calls") or ()]
    made = [block for block in blocks if block.get("type") in CALL_BLOCKS]
    calls += [(block["name"], block.get("input", block.get("arguments"))) for block in made]
    return Reply(
        refusal or text,
        cut=finish_reason == "length",
        withheld=bool(refusal) or finish_reason == "content_filter",
        reasoned=bool(reasoning) or any(block.get("type") in ("thinking", "reasoning") for block in blocks),
        tool_calls=tuple(
            ToolCall(name, given if isinstance(given, str) else json.dumps(given or {}, ensure_ascii=False))
            for name, given in calls
        ),
    )
