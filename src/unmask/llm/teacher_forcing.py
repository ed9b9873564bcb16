"""Lead a model along given texts, of any length, and see what it expects at each token."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError
from unmask.core.tokens import Prompt
from unmask.models.huggingface.causal_lm import MAX_CHARACTERS, LanguageModel

MAX_TEXTS, MAX_TOTAL = 100_000, 20_000_000
LONGEST_WINDOW = 4096  # attention's cost grows with the square of it
_STEP = 256  # positions whose logits are held at once


def listed(texts: Any) -> list[Any]:
    """One text or conversation, or several, as a list."""
    if isinstance(texts, bytes | Mapping) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise InputError(f"texts is a string or a list of strings, not a {type(texts).__name__}.")
    found = [texts] if isinstance(texts, str) else list(texts)
    if not found:
        raise InputError("There are no texts. Give at least one.")
    if len(found) > MAX_TEXTS or sum(len(own) for own in found if isinstance(own, str)) > MAX_TOTAL:
        raise InputError(f"The limit is {MAX_TEXTS:,} texts and {MAX_TOTAL:,} characters in all. Pass a sample.")
    return [found] if isinstance(found[0], Mapping) else found


def encoded(model: LanguageModel, text: Any, index: int, chat: bool = False) -> tuple[Prompt, int]:
    """A text's tokens, and how many the tokenizer puts in front."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"Text {index} (counting from 0) is empty or not a string. Drop it.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"Text {index} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split it.")
    prompt = model.encode(text, chat)
    added = (prompt.spans[:, 0] == prompt.spans[:, 1]) & np.isin(prompt.ids, model.tokenizer.all_special_ids)
    if added.all():
        raise InputError(f"Text {index} has no tokens for {model.name}. Drop it.")
    return prompt, int(added.argmin())


def windows(length: int, lead: int, window: int) -> list[np.ndarray]:
    """The positions in each window. Windows overlap by half, and each opens with the `lead` start tokens."""
    room = window - lead
    starts = range(lead, max(length - room, lead) + max(1, room // 2), max(1, room // 2))
    return [np.r_[:lead, start : min(start + room, length)] for start in starts]


def logits(model: LanguageModel, ids: np.ndarray) -> Iterator[torch.Tensor]:
    """What follows each token, as (positions, vocabulary), a stretch at a time."""
    cache = None
    for start in range(0, len(ids), _STEP):
        stop = min(start + _STEP, len(ids))
        fed = ids[0 if cache is None else start : stop]
        output = model.run(fed[None], stop - start, cache, use_cache=len(ids) > _STEP)
        cache = model.cache_of(output, stop, min(_STEP, len(ids) - stop))
        yield output.logits[0]
