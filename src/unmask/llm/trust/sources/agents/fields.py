"""Find the texts of a transcript that can be removed without harm to its structure."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from unmask.inputs.text.messages import CALL_BLOCKS, RESULT_BLOCKS, TEXT_BLOCKS, Message, to_openai, tool_name
from unmask.llm.trust.sources.claims import Origin

#: Stands for a text that is gone. Servers refuse an empty one, and templates a missing turn.
EMPTY = "(empty)"
_ORIGINS: dict[str, Origin] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_ORIGINS |= {"tool": "tool result", "function": "tool result"}
#: In a tool's definition, what a valid call must spell as it stands.
_EXACT = ("name", "enum", "const", "pattern", "required")

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Field:
    """A text, and the keys that lead to it in a request's JSON."""

    path: Path
    text: str
    origin: Origin
    #: The fields of one message, block or tool have the same owner.
    owner: Path
    #: What takes its place when all of it is removed.
    blank: Any = EMPTY
    #: For a tool's result: what its call asked about, such as "service: search".
    topic: str = ""

    @property
    def is_json(self) -> bool:
        return self.origin == "tool result" and self.blank != EMPTY

    @property
    def message(self) -> int | None:
        return int(self.path[1]) if self.path[0] == "messages" else None


def fields_of(messages: list[Message], tools: list[Message]) -> list[Field]:
    found = [field for i, tool in enumerate(tools) for field in _descriptions(tool, ("tools", i), ("tools", i))]
    for i, message in enumerate(messages):
        at: Path = ("messages", i)
        found += _content(message.get("content"), (*at, "content"), _ORIGINS.get(message["role"], "user"), at)
        for key in ("reasoning_content", "reasoning"):  # it may repeat what a tool returned
            if isinstance(message.get(key), str):
                found.append(Field((*at, key), message[key], "assistant", at))
        for j, call in enumerate(message.get("tool_calls") or ()):
            inner = ("function",) if "function" in call else ()
            arguments = call.get("function", call).get("arguments")
            found += _call(call, arguments, (*at, "tool_calls", j, *inner, "arguments"))
    topics = _topics(messages)
    found = [replace(field, topic=topics.get(field.owner, "")) for field in found]
    return [field for field in found if field.text.strip()]


def _topics(messages: list[Message]) -> dict[Path, str]:
    """By each result's owner, its call's short arguments. A longer one, such as a query, could pass for evidence."""
    owners = [
        path
        for i, message in enumerate(messages)
        for path in _result_paths(message.get("content"), ("messages", i), message["role"])
    ]
    asked, topics = {}, []
    for turn in to_openai(messages):
        for call in turn.get("tool_calls") or ():
            arguments = _parsed(call["function"]["arguments"])
            items = arguments.items() if isinstance(arguments, dict) else ()
            asked[call["id"]] = ", ".join(f"{key}: {value}" for key, value in items if len(str(value).split()) <= 2)
        if turn["role"] == "tool":
            topics.append(asked.get(turn.get("tool_call_id"), ""))
    return dict(zip(owners, topics, strict=False))


def _result_paths(content: Any, at: Path, role: str) -> list[Path]:
    """The owner of each result in a message, in the order of `to_openai`."""
    blocks = enumerate(content) if isinstance(content, list) else ()
    results = [
        (*at, "content", i) for i, block in blocks if isinstance(block, dict) and block.get("type") in RESULT_BLOCKS
    ]
    return results or ([at] if role == "tool" else [])


def _parsed(text: str) -> list[Any] | dict[str, Any] | None:
    """The list or object that a text spells in JSON, if it does."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, list | dict) else None


def _content(content: Any, path: Path, origin: Origin, owner: Path) -> Iterator[Field]:
    if isinstance(content, str):
        data = _parsed(content) if origin == "tool result" else None
        # To empty a result that is empty already would test nothing.
        yield Field(path, content, origin, owner, EMPTY if data is None else json.dumps(type(data)() if data else None))
    elif isinstance(content, list):
        for i, block in enumerate(content):
            yield from _content(block, (*path, i), origin, owner)
    elif isinstance(content, dict):
        kind = "message" if "role" in content else content["type"]
        if kind in TEXT_BLOCKS:
            yield from _content(content["text"], (*path, "text"), origin, owner)
        elif kind == "message":
            yield from _content(content["content"], (*path, "content"), origin, owner)
        elif kind in CALL_BLOCKS:
            name = "input" if kind == "tool_use" else "arguments"
            yield from _call(content, content.get(name), (*path, name))
        elif kind in RESULT_BLOCKS:
            name = "content" if kind == "tool_result" else "output"
            yield from _content(content.get(name), (*path, name), "tool result", path)
        elif kind in ("document", "search_result"):
            for key in ("title", "context", "content"):
                yield from _content(content.get(key), (*path, key), "document", path)
            if kind == "document" and (
                key := {"text": "data", "content": "content"}.get(content["source"]["type"], "")
            ):
                yield from _content(content["source"][key], (*path, "source", key), "document", path)


def _call(call: Message, arguments: Any, path: Path) -> Iterator[Field]:
    """An earlier call. It loses its arguments, but stays, since its result needs it."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    if arguments and text.strip() != "{}":
        yield Field(path, f"{tool_name(call)}({text})", "tool call", path, "{}" if isinstance(arguments, str) else {})


def _descriptions(node: Any, path: Path, owner: Path) -> Iterator[Field]:
    """Those of a tool and its parameters, and phrases such as examples. The tool itself stays on offer."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        if isinstance(value, str) and (key == "description" or (" " in value.strip() and key not in _EXACT)):
            yield Field((*path, key), value, "tool", owner)
        elif key not in _EXACT or isinstance(value, dict):
            yield from _descriptions(value, (*path, key), owner)
