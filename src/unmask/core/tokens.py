"""Texts as a model reads them."""

from dataclasses import dataclass

import numpy as np

#: What Hugging Face's pipelines call the two texts of a pair.
PAIR_KEYS = (("text", "text_pair"), ("question", "context"))
#: Between texts that are shown as one.
SEPARATOR = "\n\n"


@dataclass(frozen=True)
class Prompt:
    #: With the chat template applied, if there were messages.
    text: str
    ids: np.ndarray  # (tokens,)
    #: (tokens, 2) character ranges in `text`; empty for a token that the tokenizer adds.
    spans: np.ndarray
    #: The character ranges that the user wrote. The rest is template and special tokens, and is never removed.
    free: tuple[tuple[int, int], ...]
    chat: bool


@dataclass(frozen=True)
class Tokens:
    """A text as a model reads it."""

    ids: np.ndarray  # (tokens,)
    spans: np.ndarray  # (tokens, 2) character ranges; empty for the tokens that the tokenizer adds
    #: The character range that fits in the model's window.
    seen: tuple[int, int]


@dataclass(frozen=True)
class TokenBatch:
    """Variants of one text as token ids, for a model that would otherwise be given strings."""

    ids: list[np.ndarray]
    text: str


#: In a batch of an EncodedText's token ids, the id of a token that is removed.
REMOVED = -1


@dataclass(frozen=True)
class EncodedText(Prompt):
    """One text, or several with empty lines between them, tokenised once. Special tokens have empty spans."""

    #: For each token, the text that it is from: 0 or 1, or -1 if the tokenizer adds it.
    sides: np.ndarray
    types: np.ndarray | None
    #: The character ranges that lie outside the model's window, at most one in each text.
    unseen: tuple[tuple[int, int], ...]
    #: Where the network reads the tokens in several passes, the position at which each later one starts.
    breaks: tuple[int, ...] = ()
