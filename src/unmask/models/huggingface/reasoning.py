"""Tell a language model's reasoning from its answer, by the markers that chat formats put around it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import regex

from unmask.core.errors import InputError
from unmask.core.tokens import Prompt

if TYPE_CHECKING:
    from unmask.models.huggingface.causal_lm import LanguageModel

LONGEST_REASONING = 1024  # tokens
_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_OPEN = (
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>|<\|channel>"
    r"|<\|channel\|>(?!final)|(?:\A|(?<=\A\s*assistant))analysis(?=\p{Lu})"
)
# "assistantfinal" and "analysis" are what is left of the harmony format where special tokens are dropped.
_CLOSE = (
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<\|END_THINKING\|>|<channel\|>"
    r"|<\|channel\|>final[^<]*(?:<\|constrain\|>[^<]*)?<\|message\|>|assistantfinal"
)
_MARKER = regex.compile(rf"{_OPEN}|{_CLOSE}")
_OPENING = regex.compile(rf"\s*+(?:<\|start\|>assistant|assistant)?(?:{_OPEN})")
_CLOSING = regex.compile(rf"(?r){_CLOSE}")
#: What a reply says before a block of reasoning, or between two.
_OUTSIDE = regex.compile(rf"(?s)(?:\A(?!{_OPENING.pattern})|{_CLOSE})((?:(?!{_MARKER.pattern}).)*+)(?:{_OPEN})")
_LEFT_OPEN = regex.compile(rf"(?r)(?:{_OPEN})(?:\w+<\|message\|>|thought)?\s*")


def is_marked(text: str) -> bool:
    """Whether a text, such as a chat template, holds any marker of reasoning."""
    return bool(_MARKER.search(text))


def left_open(prompt: str) -> bool:
    """Whether a prompt ends by opening the reasoning, so that the reply starts inside it."""
    return bool(_LEFT_OPEN.match(prompt))


def is_opened(reply: str) -> bool:
    """Whether a reply starts by opening its reasoning."""
    return bool(_OPENING.match(reply))


def is_closed(reply: str) -> bool:
    """Whether a reply holds the end of some reasoning."""
    return bool(_CLOSING.search(reply))


def answer_start(reply: str, inside: bool = False) -> int:
    """Where the answer starts in a reply; the reply's length if its reasoning never ends.

    `inside` says that the reasoning was opened before the reply.
    """
    closing = _CLOSING.search(reply)
    start = len(reply) - len(reply[closing.end() :].lstrip()) if closing else 0
    return len(reply) if _OPENING.match(reply, start) or (inside and not closing) else start


def answer_of(reply: str, inside: bool = False) -> str:
    """A reply without its reasoning. `inside` is as for `answer_start`."""
    start = answer_start(reply, inside)
    earlier = [] if inside else [text.strip() for text in _OUTSIDE.findall(reply[:start])]
    return "\n".join(filter(None, [*earlier, reply[start:]]))


def greedy_reply(
    model: "LanguageModel", prompt: Prompt, most: int, stop: Callable[[str], bool] = lambda answer: False
) -> tuple[np.ndarray, int]:
    """The ids of a reply with an answer of up to `most` tokens, and how many of them are reasoning before it."""
    inside, start = left_open(prompt.text), 0
    ids: list[int] = []
    for token in model.generate(prompt.ids, LONGEST_REASONING + most):
        if token in model.end_tokens:
            break
        ids.append(token)
        text = model.decode(ids)
        if 0 < (at := answer_start(text, inside)) == len(text):
            start = len(ids)
        elif len(ids) - start >= most or stop(text[at:]):
            break
    if 0 < start == len(ids):
        raise InputError(f"{model.name} reasons for {start:,} tokens and gives no answer. Give the answer to explain.")
    return np.array(ids, dtype=int), start
