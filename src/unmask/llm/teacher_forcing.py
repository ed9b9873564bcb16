"""Teacher forcing: a model's next-token logits at every position of given texts, of any length."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError
from unmask.core.tokens import Prompt
from unmask.models.huggingface.causal_lm import MAX_CHARACTERS, LanguageModel

MAX_TEXTS, MAX_TOTAL = 100_000, 20_000_000
LONGEST_WINDOW = 4096  # attention's cost grows with the square of it
_CHUNK = 256  # positions whose logits are held at once


def as_text_list(texts: Any) -> list[Any]:
    """One text or conversation, or several, as a list."""
    if isinstance(texts, bytes | Mapping) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise InputError(f"texts is a string or a list of strings, not a {type(texts).__name__}.")
    items = [texts] if isinstance(texts, str) else list(texts)
    if not items:
        raise InputError("There are no texts. Give at least one.")
    if len(items) > MAX_TEXTS or sum(len(text) for text in items if isinstance(text, str)) > MAX_TOTAL:
        raise InputError(f"The limit is {MAX_TEXTS:,} texts and {MAX_TOTAL:,} characters in all. Pass a sample.")
    return [items] if isinstance(items[0], Mapping) else items


def encode_text(model: LanguageModel, text: Any, index: int, chat: bool = False) -> tuple[Prompt, int]:
    """A text's tokens, and `n_start`: how many special tokens the tokenizer puts in front."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"Text {index} (counting from 0) is empty or not a string. Drop it.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"Text {index} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split it.")
    prompt = model.encode(text, chat)
    added = (prompt.spans[:, 0] == prompt.spans[:, 1]) & np.isin(prompt.ids, model.tokenizer.all_special_ids)
    if added.all():
        raise InputError(f"Text {index} has no tokens for {model.name}. Drop it.")
    return prompt, int(added.argmin())


def sliding_windows(length: int, n_start: int, window: int) -> list[np.ndarray]:
    """The positions in each window. Windows overlap by half, and each repeats the start tokens."""
    width = window - n_start
    starts = range(n_start, max(length - width, n_start) + max(1, width // 2), max(1, width // 2))
    return [np.r_[:n_start, start : min(start + width, length)] for start in starts]


def forced_logits(model: LanguageModel, ids: np.ndarray) -> Iterator[torch.Tensor]:
    """Yield the next-token logits as (positions, vocabulary), a chunk at a time."""
    cache = None
    for start in range(0, len(ids), _CHUNK):
        stop = min(start + _CHUNK, len(ids))
        inputs = ids[0 if cache is None else start : stop]
        output = model.run(inputs[None], stop - start, cache, use_cache=len(ids) > _CHUNK)
        cache = model.reusable_cache(output, stop, min(_CHUNK, len(ids) - stop))
        yield output.logits[0]
