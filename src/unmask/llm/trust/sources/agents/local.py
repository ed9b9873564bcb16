"""Trace a transcript's answer with a model whose weights are at hand, through its chat template."""

from collections.abc import Mapping
from dataclasses import replace
from os.path import commonprefix
from typing import Any

import numpy as np

from unmask.core.errors import InputError, ModelError
from unmask.core.parts import Parts
from unmask.core.tokens import Prompt
from unmask.inputs.text.messages import Message, for_template, tools_to_openai
from unmask.llm.trust.sources.agents.transcript import Transcript
from unmask.llm.trust.sources.local import read_answer, trace_prompt
from unmask.llm.trust.sources.request import Request
from unmask.llm.trust.sources.result import Sources
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.wrap import language_model

_MARK = "\U0010fffc"  # for private use


class TranscriptParts(Parts):
    """Each variant goes through the chat template anew. `past_reasoning` ends it where a finished answer begins."""

    ordered = True
    always_sampled = 64

    def __init__(self, lm: LanguageModel, transcript: Transcript, past_reasoning: bool = False) -> None:
        self._lm, self._transcript, self._past_reasoning = lm, transcript, past_reasoning
        self.labels, self.unit, self.removal = transcript.parts, transcript.unit, transcript.removal
        self.body = transcript.build(np.ones(len(self.labels), dtype=bool))
        self.prompt: Prompt = lm.encode(self.render(self.body), lm.has_chat)
        lm.require_room(len(self.prompt.ids), 1)
        self.cost = 2e5 * len(self.prompt.text)

    def render(self, body: dict[str, Any], answer: Message | None = None) -> str:
        lm, messages, tools = self._lm, body["messages"], tools_to_openai(body.get("tools", []))
        if not (lm.has_chat or tools or messages[1:] or answer):
            return for_template(messages)[0]["content"] + "\nAnswer:"
        if not (answer or self._past_reasoning):
            return lm.templated(lm.chat_messages(messages), tools)
        last = answer or {"role": "assistant", "content": _MARK}
        text = lm.templated(lm.chat_messages([*messages, last]), tools, finished=True)
        return text if answer else text.rpartition(_MARK)[0]

    def original(self) -> Any:
        return [self.prompt.text]

    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        return [self.render(self._transcript.build(mask)) for mask in masks]

    def replaced_with(self, text: str) -> str:
        return self.render(self._transcript.build(np.zeros(len(self.labels), dtype=bool), text))

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        raise InputError('The parts of a transcript are scored by removal, not by gradients. Use method="auto".')

    def describe(self) -> dict[str, Any]:
        return {}


def trace(model: Any, transcript: Transcript, request: Request) -> Sources:
    """What caused the answer and each of its claims. Their support is not judged here."""
    lm = language_model(model)
    with lm.session():
        parts, given, calls_at = TranscriptParts(lm, transcript), request.answer, None
        if isinstance(given, Mapping):
            given, calls_at = _written(lm, parts, dict(given))
        answer, has_reasoning, notes = read_answer(lm, parts.prompt, given)
        if has_reasoning and lm.has_chat:
            parts = TranscriptParts(lm, transcript, past_reasoning=True)
        without_user = transcript.without_user()
        result = trace_prompt(
            lm, parts, answer, request, parts.render(without_user) if without_user else None, calls_at
        )
    if "tools" in parts.body and not lm.template_mentions("tools"):
        notes.append(f"The chat template of {lm.name} has no place for tools, so the model does not see them.")
    if not lm.template_mentions("tool_calls") and (calls_at is not None or "tool call" in transcript.origins):
        notes.append("The chat template has no place for tool calls, so they were written as JSON in <tool_call> tags.")
    prediction = result.target if given is None else result.prediction
    return replace(result, prediction=prediction, notes=(*result.notes, *notes), **transcript.describe())


def _written(lm: LanguageModel, parts: TranscriptParts, answer: Message) -> tuple[str, int | None]:
    """The assistant's message as the model would write it, and where its tool calls start."""
    (message,) = for_template([{"role": "assistant"} | answer])
    if "tool_calls" not in message:
        return message["content"], None
    before, _, after = parts.render(parts.body, {"role": "assistant", "content": _MARK}).rpartition(_MARK)
    whole = parts.render(parts.body, message)
    text = whole[len(commonprefix([before, whole])) :].removesuffix(after).strip()  # noqa: RUF071 (of texts)
    if not all(call["function"]["name"] in text for call in message["tool_calls"]):
        raise ModelError(f"The chat template of {lm.name} does not write this tool call. Give the answer as text.")
    said = message["content"].strip()
    return text, len(said) if text.startswith(said) else 0
