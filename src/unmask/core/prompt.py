"""A prompt, as a language model reads it."""

from dataclasses import dataclass

import numpy as np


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
