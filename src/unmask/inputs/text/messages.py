"""Chat messages and tools as people log them, in OpenAI's or Anthropic's format, and the forms that models take.

Items of OpenAI's Responses format are kept as blocks: a run of the assistant's in one message, and each result in one.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from unmask.core.errors import InputError, listing

Message = dict[str, Any]

TEXT_BLOCKS = ("text", "input_text", "output_text")
CALL_BLOCKS, RESULT_BLOCKS = ("tool_use", "function_call"), ("tool_result", "function_call_output")
_ITEMS = ("message", "reasoning", "function_call", "function_call_output")
_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")
_EXAMPLE = '{"role": "user", "content": "Hi"}'


def is_messages(given: Any) -> bool:
    """Whether a list opens with a message."""
    first = given[0] if isinstance(given, Sequence) and len(given) else None
    return "role" in first if isinstance(first, Mapping) else hasattr(first, "role")


def read_messages(given: Any) -> list[Message]:
    """A copy as plain JSON values, in the format that it came in. A tool's result that is data becomes JSON text."""
    if not is_messages(given):
        raise InputError(f"A prompt is a string, or a list of messages such as {_EXAMPLE}.")
    messages = list(_grouped(_plain(given, "The messages")))
    for position, message in enumerate(messages):
        try:
            content = message.get("content")
            if message["role"] in ("tool", "function") and not isinstance(content, str) and not _is_blocks(content):
                message["content"] = json.dumps(content, ensure_ascii=False)
            valid = isinstance(message["role"], str) and message.keys() & {"content", "tool_calls", "refusal"}
            to_openai([message])
        except (AttributeError, LookupError, TypeError):
            valid = False
        if not valid:
            raise InputError(
                f"Message {position} (counting from 0) is in neither OpenAI's chat format nor Anthropic's. A prompt "
                f"is a string, or a list of messages such as {_EXAMPLE}."
            )
    return messages


def _grouped(items: list[Any]) -> Iterator[Any]:
    """Messages as they are, and Responses items inside messages."""

    def kind(item: Any) -> Any:
        return item.get("role", item.get("type")) if isinstance(item, dict) else None

    for is_reply, group in groupby(items, lambda item: kind(item) in ("assistant", "reasoning", "function_call")):
        run = list(group)
        if is_reply and not all("role" in item for item in run):
            yield {"role": "assistant", "content": run}
            continue
        for item in run:
            if kind(item) == "function_call_output":
                yield {"role": "tool", "content": [item]}
            elif kind(item) and "role" not in item:
                raise InputError(
                    f"The transcript has an item of type {listing([kind(item)])}, which cannot be sent again with "
                    "parts removed. Give what it retrieved as passages, with the question and the answer's text."
                )
            else:
                yield item


def as_given(messages: list[Message]) -> list[Message]:
    """Undo the grouping of Responses items."""

    def holds_items(content: Any) -> bool:
        return isinstance(content, list) and bool(content) and all(map(_is_item, content))

    return [item for turn in messages for item in (turn["content"] if holds_items(turn.get("content")) else [turn])]


def has_reasoning_blocks(messages: list[Message]) -> bool:
    blocks = (block for turn in messages if isinstance(turn.get("content"), list) for block in turn["content"])
    return any(isinstance(block, dict) and _kind(block) in _REASONING_BLOCKS for block in blocks)


def _is_item(block: Any) -> bool:
    return isinstance(block, dict) and _kind(block) in _ITEMS


def _kind(block: Message) -> str:
    return "message" if "role" in block else block.get("type", "")


def reply_message(given: Any) -> Message:
    """The assistant's message, from itself, a chat completion, a response or a response's output."""
    reply = _plain(given, "The answer")
    with suppress(AttributeError, LookupError, TypeError):
        reply = reply["choices"][0]["message"] if "choices" in reply else reply
        items = reply if isinstance(reply, list) else reply.get("output", [{"role": "assistant"} | reply])
        turns = list(_grouped(items))
        if turns and all(turn["role"] == "assistant" for turn in turns):
            with suppress(InputError):
                return read_messages([{"role": "assistant", "content": items}] if turns[1:] else turns)[0]
    raise InputError("The answer is a text, the assistant's message, a chat completion, or a response or its output.")


def read_tools(given: Any) -> list[Message]:
    tools = _plain([] if given is None else given, "The tools")
    with suppress(AttributeError, LookupError, TypeError):
        if isinstance(tools, list) and all(isinstance(tool_name(tool), str) for tool in tools):
            return tools
    raise InputError('tools is a list of definitions, such as {"type": "function", "function": {"name": "search"}}.')


def tool_name(tool: Message) -> str:
    """The name in a tool's definition, or in a call of it."""
    return tool.get("function", tool)["name"]


def _plain(given: Any, what: str) -> Any:
    try:
        return json.loads(json.dumps(given, default=_dumped))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} must be JSON values, or the objects of a provider's client: {error}.") from error


def _dumped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a {type(value).__name__} is neither")
    return value.model_dump(exclude_none=True)


def _is_blocks(content: Any) -> bool:
    kinds = (*TEXT_BLOCKS, "image", "image_url", "document", "search_result", "function_call_output")
    keys = {"text", "source", "image_url", "call_id"}
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(block, dict) and block.get("type") in kinds and block.keys() & keys for block in content)
    )


def to_openai(messages: list[Message]) -> list[Message]:
    """The messages for an OpenAI-compatible server. Those in its format stay as they are, and get any missing ids."""
    converted = [turn for message in messages for turn in _turns(message)]
    waiting: list[str] = []
    for position, message in enumerate(converted):
        if calls := message.get("tool_calls"):
            message["tool_calls"] = [_call(call, f"call{position:03}{i:02}") for i, call in enumerate(calls)]
            waiting = [call["id"] for call in message["tool_calls"]]
        elif message["role"] == "tool" and waiting:
            message.setdefault("tool_call_id", waiting.pop(0))
    return converted


def _call(call: Message, spare_id: str) -> Message:
    arguments = call.get("function", call).get("arguments", call.get("input")) or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    function = {"name": tool_name(call), "arguments": text}
    kept = call if "function" in call else {}
    return kept | {"id": call.get("call_id") or call.get("id") or spare_id, "type": "function", "function": function}


def _turns(message: Message) -> Iterator[Message]:
    """A message for each block that is a tool's result, and then one for the rest."""
    if isinstance(content := message.get("content"), str | None):
        yield dict(message)
        return
    blocks = _blocks(content)
    results = [block for block in blocks if _kind(block) in RESULT_BLOCKS]
    for block in results:
        parts = _parts(block.get("content") or block.get("output") or "")
        text = "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts
        yield {"role": "tool", "tool_call_id": block.get("call_id") or block["tool_use_id"], "content": text}
    calls = [block for block in blocks if _kind(block) in CALL_BLOCKS]
    parts = _parts([block for block in blocks if _kind(block) not in RESULT_BLOCKS + CALL_BLOCKS])
    if calls:
        yield message | {"content": "\n".join(part["text"] for part in parts) or None, "tool_calls": calls}
    elif parts or not results:
        yield message | {"content": parts or ""}


def _blocks(content: Any) -> list[Message]:
    listed = content if isinstance(content, list) else [content]
    return [{"type": "text", "text": block} if isinstance(block, str) else block for block in listed]


def _parts(content: Any) -> list[Message]:
    """Content as OpenAI's parts, without reasoning."""
    parts = []
    for block in _blocks(content):
        kind, source = "message" if "role" in block else block["type"], block.get("source") or {}
        if kind in TEXT_BLOCKS:
            parts.append({"type": "text", "text": "" + block["text"]})
        elif kind == "message":
            parts += _parts(block["content"])
        elif kind == "search_result" or (kind == "document" and source["type"] in ("text", "content")):
            body = block["content"] if kind == "search_result" else source.get("data", source.get("content"))
            parts += _parts([*filter(None, [block.get("title"), block.get("context")]), *_blocks(body)])
        elif kind == "image" and source:
            url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
            parts.append({"type": "image_url", "image_url": {"url": url}})
        elif kind not in _REASONING_BLOCKS:
            parts.append(block)
    return parts


def tools_to_openai(tools: list[Message]) -> list[Message]:
    names = {"name": "name", "description": "description", "parameters": "parameters", "input_schema": "parameters"}
    return [
        tool
        if "function" in tool
        else {"type": "function", "function": {names[k]: tool[k] for k in names if k in tool}}
        for tool in tools
    ]


def for_template(messages: list[Message]) -> list[Message]:
    """The messages as chat templates take them: content as one text, and a call's arguments as a dict."""
    converted = to_openai(messages)
    for message in converted:
        parts = _blocks(message.get("content") or message.get("refusal") or "")
        if others := {part["type"] for part in parts} - {"text", "refusal"}:
            raise InputError(f"A local model reads only text, and the messages hold {listing(sorted(others))}.")
        message["content"] = "\n".join(part[part["type"]] for part in parts)
        for call in message.get("tool_calls") or ():
            with suppress(ValueError):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        if not message.get("tool_calls"):
            message.pop("tool_calls", None)  # templates test for the key
    return converted


def with_calls_as_text(message: Message) -> Message:
    """A message from `for_template`, for a template that has no place for tool calls."""
    calls = [json.dumps(call["function"], ensure_ascii=False) for call in message.get("tool_calls", ())]
    content = "\n".join(filter(None, [message["content"], *(f"<tool_call>{call}</tool_call>" for call in calls)]))
    return {key: value for key, value in message.items() if key != "tool_calls"} | {"content": content}
