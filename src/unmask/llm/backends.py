"""Put a prompt to a local model, a server or a function, and get its answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core.errors import InputError, ModelError, UnmaskError
from unmask.core.model import Model
from unmask.llm.server import Reply, Server
from unmask.llm.trust.consistency.english import first_sentence
from unmask.models.huggingface import reasoning
from unmask.models.loading import open_model
from unmask.models.wrap import language_model

CHAT_TOKENS, SEQUEL_TOKENS = 64, 24


@dataclass(frozen=True)
class Sampling:
    samples: int
    temperature: float
    length: int | None
    chat: bool | None


@dataclass(frozen=True)
class Speaker:
    name: str
    #: "chat", "question", "continuation" or "function".
    form: str
    #: Yields `samples` replies to each prompt in turn.
    replies: Callable[[np.random.Generator], Iterator[Reply]]
    #: Whether the prompt is known as the model reads it. The replies then come without their reasoning.
    sees_template: bool
    hide: Callable[[str], str] = field(default=str)

    def answers(self, replies: Sequence[Reply]) -> list[str]:
        """Each reply without its reasoning; empty where that never ended."""
        if self.sees_template:
            return [reply.text.strip() for reply in replies]
        # A template that cannot be seen may open the reasoning itself. Only the other replies can show that.
        opened = any(reasoning.is_closed(reply.text) and not reasoning.is_opened(reply.text) for reply in replies)
        doubtful = any(reply.reasoned for reply in replies) or all(reply.cut for reply in replies)
        answers = []
        for reply in replies:
            inside = not (reply.reasoned or reply.withheld) and (opened or (reply.cut and doubtful))
            answers.append(reply.text[reasoning.answer_start(reply.text, inside) :].strip())
        return answers


def speaker(model: Any, prompts: Sequence[Any], how: Sampling, server: Server | None) -> Speaker:
    if isinstance(model, str) and "://" in model:
        raise InputError("The model is an address. Give the model's name there, and the address as server (--server).")
    if how.chat is False and not all(isinstance(prompt, str) for prompt in prompts):
        raise InputError("Messages go through a chat template, so they do not go with chat=False. Pass a string.")
    if server is not None:
        return _remote(model, prompts, how, server)
    model = open_model(model, False, False) if isinstance(model, str | Path) else model
    if callable(model) and not (isinstance(model, Model) or hasattr(model, "forward") or hasattr(model, "task")):
        return _function(model, prompts, how)
    return _local(model, prompts, how)


def _messages(prompt: Any) -> Any:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)


def _is_templated(model: Any, prompt: str) -> bool:
    """A question may mention a special token, so the signs are how the template opens and how it ends a message."""
    openings, cue = model.tokenizer.all_special_tokens, ""
    with suppress(UnmaskError):
        sample = model.prompt(_messages("x"))
        openings = [own for own in openings if sample.text.startswith(own)]
        cue = sample.text[sample.free[-1][1] :].strip() if sample.free else ""
    return prompt.lstrip().startswith(tuple(openings)) or (bool(cue) and cue in prompt)


def _local(given: Any, prompts: Sequence[Any], how: Sampling) -> Speaker:
    model = language_model(given)
    from unmask.llm.sampling import draw

    written = all(isinstance(prompt, str) for prompt in prompts)
    templated = [isinstance(prompt, str) and _is_templated(model, prompt) for prompt in prompts]
    if how.chat or not written or (model.has_chat and (how.chat is None or all(templated))):
        form = "chat"
        prompts = [p if done and not how.chat else _messages(p) for p, done in zip(prompts, templated, strict=True)]
    else:  # a base model follows a bare question with more questions, and a trailing space derails it
        asks = [
            how.chat is None and not done and prompt.rstrip().endswith(("?", "？", "؟"))
            for prompt, done in zip(prompts, templated, strict=True)
        ]
        form = "question" if any(asks) else "continuation"
        prompts = [f"Q: {p.strip()}\nA:" if ask else p.rstrip(" ") for p, ask in zip(prompts, asks, strict=True)]
    most = how.length or (CHAT_TOKENS if form == "chat" else SEQUEL_TOKENS)
    encoded = [model.prompt(prompt, most) for prompt in prompts]

    def replies(rng: np.random.Generator) -> Iterator[Reply]:
        for prompt in encoded:
            inside = reasoning.left_open(prompt.text)
            ending = partial(_first_sentence, inside=inside) if form != "chat" else lambda text: None
            with model.session():
                drawn = draw(model, prompt.ids, rng.random((how.samples, most)), how.temperature, ending)
            for text, cut in drawn:
                answer = ending(text) or text[reasoning.answer_start(text, inside) :]
                yield Reply(answer, cut and not answer.endswith("."))

    return Speaker(model.name, form, replies, sees_template=True)


def _first_sentence(text: str, inside: bool) -> str | None:
    """The first sentence after any reasoning, once there is one."""
    return first_sentence(text[reasoning.answer_start(text, inside) :])


def _remote(model: Any, prompts: Sequence[Any], how: Sampling, server: Server) -> Speaker:
    if not isinstance(model, str) or not model.strip():
        raise InputError("With a server, the model is the name that the server knows it by.")
    chat = how.chat is not False
    most = how.length or (None if chat else SEQUEL_TOKENS)
    settings = {"model": model, "temperature": how.temperature} | ({"max_tokens": most} if most else {})

    def replies(rng: np.random.Generator) -> Iterator[Reply]:
        with server.connected():
            for prompt in prompts:
                # A request for each sample: many servers ignore n, and one seed would repeat one answer.
                for seed in rng.integers(2**31, size=how.samples).tolist():
                    reply = server.ask(_messages(prompt) if chat else prompt, seed=seed, **settings)
                    if not chat:
                        answer = reply.text[reasoning.answer_start(reply.text, reasoning.left_open(prompt)) :]
                        sentence = first_sentence(answer)
                        reply = replace(reply, text=sentence or answer, cut=reply.cut and not sentence)
                    yield reply

    name = server.hide(f"{model} at {server.origin}")
    return Speaker(name, "chat" if chat else "continuation", replies, sees_template=not chat, hide=server.hide)


def _function(function: Callable[[Any], Any], prompts: Sequence[Any], how: Sampling) -> Speaker:
    name = getattr(function, "__name__", type(function).__name__).replace("<lambda>", "function")
    if how.temperature != 1 or how.length or how.chat is not None:
        raise InputError("A function does its own sampling, so temperature, length and chat do not apply to it.")

    def replies(rng: np.random.Generator) -> Iterator[Reply]:
        for prompt in prompts:
            for _ in range(how.samples):
                text = function(prompt if isinstance(prompt, str) else [dict(message) for message in prompt])
                if not isinstance(text, str | None):
                    raise ModelError(f"{name} returned a {type(text).__name__}. It must return the answer as a string.")
                yield Reply(text or "")

    return Speaker(name, "function", replies, sees_template=False)
