"""Edits of a text: each part is kept or deleted, and a word may be swapped for another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.inputs.edits import REMOVED, REPLACED, Edits
from unmask.inputs.text import splitting
from unmask.inputs.text.parts import TextParts

_SWAPS_FROM_DATA = 4  # for one word
_MARGIN = 4000  # characters outside the model's window that a deletion might pull into it
_MAX_DATA_CHARACTERS = 500_000
_ANTONYMS = (
    "good/bad better/worse best/worst great/awful excellent/terrible wonderful/dreadful love/hate loved/hated "
    "loves/hates liked/disliked happy/sad beautiful/ugly interesting/boring exciting/dull funny/unfunny smart/stupid "
    "clever/silly fresh/stale strong/weak easy/hard fast/slow cheap/expensive clean/dirty friendly/rude safe/unsafe "
    "right/wrong true/false always/never more/less most/least high/low large/small early/late success/failure "
    "win/lose rise/fall positive/negative pleasant/unpleasant helpful/unhelpful useful/useless well/badly yes/no"
)


def refuse_token_edits(unit: Any) -> None:
    if isinstance(unit, str) and unit == "token":
        raise InputError('A text without some tokens cannot be written down. Use parts="word".')


class TextEdits(Edits):
    form = "text"

    def __init__(self, parts: TextParts, swaps: Any, data: Any) -> None:
        super().__init__(parts)
        self._text_parts, self._text = parts, parts.describe()["text"]
        self._head, self._tail = self._text[: parts.seen[0]], self._text[parts.seen[1] :]
        if parts.unit == "word":
            self.replacements = _replacements(parts.labels, swaps, data)
        if self._head or self._tail:
            self.notes += ("The text is longer than the model's window. Only the words inside it were changed.",)

    def original(self) -> list[str]:
        return [self._text]

    def build(self, states: np.ndarray) -> list[str]:
        return [self._head[-_MARGIN:] + self._edit_window(state) + self._tail[:_MARGIN] for state in states]

    def build_final(self, states: np.ndarray) -> list[str]:
        return [self._head + self._edit_window(state) + self._tail for state in states]

    def _edit_window(self, state: np.ndarray) -> str:
        words, reworded = list(self.parts.labels), copy(self._text_parts)
        for position in np.flatnonzero(state >= REPLACED):
            words[position] = self.replacements[position][state[position] - REPLACED]
        reworded.labels = tuple(words)
        return reworded.join(state != REMOVED)

    def edited_fields(self, state: np.ndarray) -> dict[str, Any]:
        return {"text": self.build_final(state[None])[0]}

    def original_fields(self) -> dict[str, Any]:
        return {"text": self._text, "spans": self.parts.describe()["spans"]}


def _replacements(words: tuple[str, ...], swaps: Any, data: Any) -> list[list[str]]:
    """For each word, the user's `swaps`; without those, its antonym and words that `data` has in the same context."""
    folded = [word.casefold() for word in words]
    table = _swap_table(swaps)
    in_context = _words_in_context(folded, data) if swaps is None and data is not None else [[] for _ in words]
    replacements = []
    for word, key, from_data in zip(words, folded, in_context, strict=True):
        others = [other for other in dict.fromkeys(table.get(key, []) + from_data) if other.casefold() != key]
        replacements.append([other[0].upper() + other[1:] if word[0].isupper() else other for other in others])
    return replacements


def _swap_table(swaps: Any) -> dict[str, list[Any]]:
    table: dict[str, list[Any]] = {}
    if swaps is None:
        for first, second in (pair.split("/") for pair in _ANTONYMS.split()):
            table |= {first: [second], second: [first]}
    elif isinstance(swaps, Mapping):
        for word, others in swaps.items():
            table[str(word).casefold()] = list(others) if isinstance(others, list | tuple) else [others]
    all_words = all(isinstance(word, str) and word.strip() for others in table.values() for word in others)
    if (swaps and not table) or not all_words:
        raise InputError('swaps is a dict from a word to the words that may replace it: {"cheap": ["costly"]}.')
    return table


def _words_in_context(words: list[str], data: Any) -> list[list[str]]:
    """For each word, those that the data has both after its left neighbour and before its right one."""
    is_sequence = isinstance(data, Iterable) and not isinstance(data, str) and getattr(data, "ndim", 1) == 1
    texts: list[Any] = list(data) if is_sequence else [None]
    if not all(isinstance(text, str) for text in texts):
        raise InputError("For a text, data is a list of other texts, from which words to swap in are taken.")
    after: dict[str, Counter[str]] = defaultdict(Counter)
    before: dict[str, Counter[str]] = defaultdict(Counter)
    remaining = _MAX_DATA_CHARACTERS
    for text in texts:
        text = text[:remaining].casefold()
        for left, right in pairwise(["", *(text[start:end] for start, end in splitting.words(text)), ""]):
            after[left][right] += 1
            before[right][left] += 1
        remaining -= len(text)
        if remaining <= 0:
            break
    candidates = []
    for left, word, right in zip(["", *words], words, [*words[1:], ""], strict=False):
        common = [other for other, _ in (after[left] & before[right]).most_common(20) if other.isalpha()]
        candidates.append(common[:_SWAPS_FROM_DATA] if word.isalpha() else [])
    return candidates
