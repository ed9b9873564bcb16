"""A prompt: stretches of the user's text, each in parts, within a template that stays as it is."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.tokens import Prompt
from unmask.inputs.text import splitting
from unmask.inputs.text.parts import SPLITTERS, SpanParts, TextParts, filler_of, pool_tokens, unit_of


def split(prompt: Prompt, start: int, end: int, unit: str) -> splitting.Spans:
    """The pieces of one stretch, counted from its start."""
    text = prompt.text[start:end]
    if unit != "token":
        return SPLITTERS[unit](text)
    cuts = np.unique(np.r_[0, prompt.spans[:, 0] - start, len(text)].clip(0, len(text))).tolist()
    return [(b - len(text[a:b].lstrip()), a + len(text[a:b].rstrip())) for a, b in pairwise(cuts) if text[a:b].strip()]


class PromptParts(SpanParts):
    """`given` is each free stretch's own spans, in place of those of the `unit`."""

    ordered = True
    always_sampled = 64

    def __init__(self, prompt: Prompt, background: Any, unit: Any, given: splitting.Spans | None = None) -> None:
        self.prompt: Prompt = prompt
        self.unit, filler, text = unit_of(unit) if given is None else unit or "word", filler_of(background), prompt.text
        self._stretches, self._spans, edges = [], [], [0]
        for start, end in prompt.free:
            if spans := given or split(prompt, start, end, self.unit):
                self._stretches.append(TextParts(text[start:end], (0, end - start), spans, self.unit, filler))
                self._spans += [(start + a, start + b) for a, b in spans]
                edges += [start, end]
        if not self._spans:
            raise InputError("The prompt holds nothing but special tokens, so there is nothing to explain.")
        self._fixed = [text[a:b] for a, b in zip(edges[::2], [*edges[1::2], len(text)], strict=True)]
        self.labels = tuple(text[a:b] for a, b in self._spans)
        self.removal, self.cost = self._stretches[0].removal, sum(stretch.cost for stretch in self._stretches)

    def original(self) -> Any:
        return [self.prompt.text]

    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        ends = list(accumulate(len(stretch.labels) for stretch in self._stretches))[:-1]
        built = [
            stretch.build(columns, references)
            for stretch, columns in zip(self._stretches, np.hsplit(masks, ends), strict=True)
        ]
        return ["".join(map(str.__add__, self._fixed, [*row, ""])) for row in zip(*built, strict=True)]

    def replaced_with(self, text: str) -> str:
        """The prompt with this text in place of its first free stretch."""
        start, end = self.prompt.free[0]
        return self.prompt.text[:start] + text + self.prompt.text[end:]

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        return pool_tokens(scores, spans, self._spans)

    def describe(self) -> dict[str, Any]:
        return {"text": self.prompt.text, "spans": tuple(self._spans)}
