"""Backends that sample answers: a local model, an OpenAI-compatible server, or a function."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core.errors import InputError, UnmaskError
from unmask.inputs.text.splitting import first_sentence
from unmask.llm.awaiting import awaited
from unmask.llm.client import Client, Connection, function_name, is_function, refuse_address
from unmask.llm.replies import Reply, read_returned
from unmask.llm.server import WHOLE_DISTRIBUTION, Server
from unmask.models.huggingface import reasoning
from unmask.models.loading import open_model
from unmask.models.wrap import language_model

CHAT_TOKENS, COMPLETION_TOKENS = 64, 24


@dataclass(frozen=True)
class SamplingOptions:
    samples: int
    temperature: float
    length: int | None
    chat: bool | None


@dataclass(frozen=True)
class Backend:
    name: str
    #: "chat", "question", "continuation" or "function".
    form: str
    #: Yields `samples` replies to each prompt in turn.
    replies: Callable[[np.random.Generator], Iterator[Reply]]
    #: Whether the prompt is known as the model reads it. The replies then come without their reasoning.
    sees_template: bool
    redact: Callable[[str], str] = str
    #: The settings that a server has refused so far.
    refused: Sequence[str] = ()

    def answers(self, replies: Sequence[Reply]) -> list[str]:
        """Each reply without its reasoning; empty where that never ended."""
        if self.sees_template:
            return [reply.text.strip() for reply in replies]
        # A template that cannot be seen may open the reasoning itself. Only the other replies can show that.
        opened = any(reasoning.is_closed(reply.text) and not reasoning.is_opened(reply.text) for reply in replies)
        may_be_reasoning = any(reply.reasoned for reply in replies) or all(reply.cut for reply in replies)
        answers = []
        for reply in replies:
            in_reasoning = not (reply.reasoned or reply.withheld) and (opened or (reply.cut and may_be_reasoning))
            answers.append(reasoning.answer_of(reply.text, in_reasoning).strip())
        return answers


def open_backend(model: Any, prompts: Sequence[Any], options: SamplingOptions, connection: Connection) -> Backend:
    refuse_address(model)
    if options.chat is False and not all(isinstance(prompt, str) for prompt in prompts):
        raise InputError("Messages go through a chat template, so they do not go with chat=False. Pass a string.")
    if connection.server is not None:
        client = Client(model, connection)
        assert client.server
        return _server_backend(client, client.server, prompts, options)
    model = open_model(model, False, False) if isinstance(model, str | Path) else model
    if is_function(model):
        return _function_backend(model, prompts, options)
    return _local_backend(model, prompts, options)


def _messages(prompt: Any) -> Any:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [dict(message) for message in prompt]


def _is_templated(model: Any, prompt: str) -> bool:
    """Whether the prompt has the chat template's opening token or generation prompt. Other tokens do not count."""
    openings, generation_prompt = model.tokenizer.all_special_tokens, ""
    with suppress(UnmaskError):
        sample = model.prompt(_messages("x"))
        openings = [token for token in openings if sample.text.startswith(token)]
        generation_prompt = sample.text[sample.free[-1][1] :].strip() if sample.free else ""
    return prompt.lstrip().startswith(tuple(openings)) or (bool(generation_prompt) and generation_prompt in prompt)


def _local_backend(source: Any, prompts: Sequence[Any], options: SamplingOptions) -> Backend:
    model = language_model(source)
    from unmask.llm.sampling import sample_answers

    all_strings = all(isinstance(prompt, str) for prompt in prompts)
    templated = [isinstance(prompt, str) and _is_templated(model, prompt) for prompt in prompts]
    if options.chat or not all_strings or (model.has_chat and (options.chat is None or all(templated))):
        form = "chat"
        prompts = [
            p if ready and not options.chat else _messages(p) for p, ready in zip(prompts, templated, strict=True)
        ]
    else:  # a base model follows a bare question with more questions, and a trailing space derails it
        is_question = [
            options.chat is None and not ready and prompt.rstrip().endswith(("?", "？", "؟"))
            for prompt, ready in zip(prompts, templated, strict=True)
        ]
        form = "question" if any(is_question) else "continuation"
        prompts = [f"Q: {p.strip()}\nA:" if ask else p.rstrip(" ") for p, ask in zip(prompts, is_question, strict=True)]
    max_tokens = options.length or (CHAT_TOKENS if form == "chat" else COMPLETION_TOKENS)
    encoded = [model.prompt(prompt, max_tokens) for prompt in prompts]

    def replies(rng: np.random.Generator) -> Iterator[Reply]:
        for prompt in encoded:
            in_reasoning = reasoning.left_open(prompt.text)
            ending = partial(_first_sentence, in_reasoning=in_reasoning) if form != "chat" else lambda text: None
            uniforms = rng.random((options.samples, max_tokens))
            with model.session():
                samples = sample_answers(model, prompt.ids, uniforms, options.temperature, ending)
            for text, cut in samples:
                answer = ending(text) or reasoning.answer_of(text, in_reasoning)
                yield Reply(answer, cut and not answer.endswith("."))

    return Backend(model.name, form, replies, sees_template=True)


def _first_sentence(text: str, in_reasoning: bool) -> str | None:
    """The first sentence after any reasoning, once there is one."""
    return first_sentence(reasoning.answer_of(text, in_reasoning))


def _server_backend(client: Client, server: Server, prompts: Sequence[Any], options: SamplingOptions) -> Backend:
    chat = options.chat is not False
    max_tokens = options.length or (None if chat else COMPLETION_TOKENS)
    settings = WHOLE_DISTRIBUTION | {"temperature": options.temperature}
    settings |= {"max_tokens": int(max_tokens)} if max_tokens else {}

    def replies(rng: np.random.Generator) -> Iterator[Reply]:
        answered = []
        with client.session():
            for prompt in prompts:
                # A request for each sample: many servers ignore n, and one seed would repeat one answer.
                body = settings | ({"messages": _messages(prompt)} if chat else {"prompt": prompt})
                bodies = [body | {"seed": seed} for seed in rng.integers(2**31, size=options.samples).tolist()]
                answered += [(prompt, reply) for reply in client.ask(bodies, options.samples * len(prompts)) if reply]
        for prompt, reply in answered:
            if not chat:
                answer = reasoning.answer_of(reply.text, reasoning.left_open(prompt))
                sentence = first_sentence(answer)
                reply = replace(reply, text=sentence or answer, cut=reply.cut and not sentence)
            yield reply

    return Backend(client.name, "chat" if chat else "continuation", replies, not chat, server.redact, server.refused)


def _function_backend(function: Callable[[Any], Any], prompts: Sequence[Any], options: SamplingOptions) -> Backend:
    name = function_name(function)
    if options.temperature != 1 or options.length or options.chat is not None:
        raise InputError("A function does its own sampling, so temperature, length and chat do not apply to it.")

    def replies(rng: np.random.Generator) -> Iterator[Reply]:
        for prompt in prompts:
            for _ in range(options.samples):
                yield read_returned(awaited(function(prompt if isinstance(prompt, str) else _messages(prompt))), name)

    return Backend(name, "function", replies, sees_template=False)
