"""Models that give class scores: to a pair of texts, or to each word of one."""

from collections import Counter
from typing import Any

import numpy as np
import regex
import torch

from unmask.core.errors import InputError, listing
from unmask.core.model import Label, Surface
from unmask.models.tasks.posed import Posed, places

_OUTSIDE = "O"
_ONE_WORD = regex.compile(r"(?:(?![\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}])[\p{L}\p{N}\p{M}]){2}")


class Pair(Posed):
    does = "scores a pair of texts"

    def aim(self, target: Any) -> Label | None:
        self.notes = ("The model read the two texts as one pair. They are shown with an empty line between them.",)
        return target

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        return self.reader.network.forward(self.inputs(ids, kept))

    def _surface(self, forward: Any) -> Surface:
        return self.reader.classifier_surface(forward, self.given.ids)

    def told(self) -> dict[str, Any]:
        return {}


class Tagging(Posed):
    """One word's label, which is read at its first token. The classes are named "word: label"."""

    does = "labels each word of a text"

    def aim(self, target: Any) -> Label | None:
        firsts = self._first_tokens()
        with torch.no_grad():
            logits = self.reader.network.forward(self.inputs(*self.whole()))[0]
        chances = dict(zip(firsts, logits.cpu().double().softmax(-1).numpy()[list(firsts.values())], strict=True))
        tags = [str(tag) for tag in self.labels or range(logits.shape[1])]
        found = {
            word: f"{word}: {tags[own.argmax()]}" for word, own in chances.items() if tags[own.argmax()] != _OUTSIDE
        }
        word, tag = (next(iter(found or firsts)), None) if target is None else _read(str(target), chances, tags)
        self.anchors, self.labels = [firsts[word]], tuple(f"{word}: {own}" for own in tags)
        self.notes = (f"The label is read at {word!r}, so removing that word leaves {self.blank} in its place.",)
        if target is None and (others := [own for name, own in found.items() if name != word]):
            self.notes += (f"The model also answered {listing(others)}. Make one the target to explain it.",)
        return None if tag is None else f"{word}: {tag}"

    def _first_tokens(self) -> dict[str, int]:
        """Each word that the model reads. One that repeats is numbered: "Paris#2"."""
        text, words = self.given.text, list[list[int]]()
        for token, (start, end) in enumerate(self.given.spans.tolist()):
            last = words[-1][1] if words else -1
            if start < end and (start < last or (start == last and _ONE_WORD.match(text, pos=start - 1))):
                words[-1][1] = max(end, last)
            elif text[start:end].strip():
                words.append([start, end, token])
        found = [(text[start:end].strip(), token) for start, end, token in words]
        uses, seen, firsts = Counter(word for word, _ in found), Counter[str](), {}
        for word, token in found:
            seen[word] += 1
            firsts[f"{word}#{seen[word]}" if uses[word] > 1 else word] = token
        return firsts

    def forward(self, ids: torch.Tensor, kept: np.ndarray) -> torch.Tensor:
        return self.reader.network.forward(self.inputs(ids, kept))[places(kept, self.anchors)][:, 0]


def _read(target: str, chances: dict[str, np.ndarray], tags: list[str]) -> tuple[str, str | None]:
    """The word and the label that a target names. A label alone goes to the word that is likeliest to have it."""

    def among(wanted: str, names: Any) -> str | None:
        forms = (wanted.strip(), f"{wanted.strip()}#1")
        return next((name for fold in (str, str.casefold) for name in names if fold(name) in map(fold, forms)), None)

    if word := among(target, chances):
        return word, None
    if tag := among(target, tags):
        column = tags.index(tag)
        return max(chances, key=lambda word: chances[word][column]), tag
    for place in (place for place, character in enumerate(target) if character == ":"):
        if (word := among(target[:place], chances)) and (tag := among(target[place + 1 :], tags)):
            return word, tag
    raise InputError(
        f"The target {target[:60]!r} is not one word of the text ({listing(chances)}), a label ({listing(tags)}), "
        f"or both, as in {f'{next(iter(chances))}: {tags[-1]}'!r}."
    )
