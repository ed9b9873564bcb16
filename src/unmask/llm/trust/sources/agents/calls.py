"""Find the tool calls, and their arguments, in an answer as a model or its chat template writes it."""

import json
from contextlib import suppress

import regex

from unmask.inputs.text.splitting import Spans
from unmask.llm.replies import WRITTEN_CALL

_CALL = regex.compile(
    rf"{WRITTEN_CALL.pattern}"
    r"|(?:\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call|<function=|<｜tool▁calls▁begin｜>)(?s:.*)\S"
    r'|(?m:^)\[?\{\s*"name":\s*"[^"]+",\s*"(?:arguments|parameters)":.*\S'
)


def call_spans(answer: str) -> Spans:
    return [match.span() for match in _CALL.finditer(answer)]


def argument_span(answer: str, name: str) -> tuple[int, int] | None:
    """The value of the first argument of this name, written as `name=value` or `"name": value`."""
    escaped = regex.escape(name)
    for match in regex.finditer(
        rf'(?:\(|, ){escaped}=|(?<=[{{,]\s*)"{escaped}":\s*+(?!"[^"]+",\s*"(?:argum|param))', answer
    ):
        with suppress(ValueError):
            return match.end(), json.JSONDecoder().raw_decode(answer, match.end())[1]
    return None
