"""One text or two, whose parts are dropped from the token ids, so that every other token can still be found."""

from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts, pool_groups
from unmask.core.tokens import REMOVED, EncodedText, Prompt
from unmask.inputs.text import splitting
from unmask.inputs.text.parts import SpanParts, filler_id, filler_of, unit_of
from unmask.inputs.text.prompt_parts import split


class EncodedTextParts(SpanParts):
    """Pieces that share a token are one part."""

    ordered = True
    always_sampled = 64

    def __init__(self, model: Model, encoded: EncodedText, background: Any, unit: Any) -> None:
        self.prompt: EncodedText = encoded
        self._model, self._background = model, background
        self.unit, filler = unit_of(unit), filler_of(background)
        self._spans: splitting.Spans = []
        self._owners = np.full(len(encoded.ids), -1)
        for start, end in encoded.free:
            if spans := split(encoded, start, end, self.unit):
                self._add(start + np.array(spans), start, end)
        if self._owners.max() < 0:
            raise InputError("The model reads nothing but special tokens here, so there is nothing to explain.")
        self.labels = tuple(encoded.text[start:end] for start, end in self._spans)
        self._filler = filler_id(model, filler) if filler else REMOVED
        self.removal = f"replaced with {filler!r}, token by token" if filler else "deleted from the text's tokens"
        for start, end in encoded.unseen[:-1]:
            self.notes += (f"The model also never saw {end - start:,} characters of an earlier text.",)
        self.cost = 100.0 * len(encoded.ids)

    def _add(self, spans: np.ndarray, start: int, end: int) -> None:
        """The parts of one free stretch. A token that is all white space goes with the next."""
        starts, ends = self.prompt.spans.T
        tokens = np.flatnonzero((starts < ends) & (starts < end) & (ends > start))
        first = np.minimum(np.searchsorted(spans[:, 1], starts[tokens], side="right"), len(spans) - 1)
        opens = np.ones(len(spans), dtype=bool)
        for low, high in zip(first, np.searchsorted(spans[:, 0], ends[tokens]), strict=True):
            opens[low + 1 : high] = False
        self._owners[tokens] = len(self._spans) + opens.cumsum()[first] - 1
        self._spans += zip(spans[opens, 0].tolist(), spans[np.roll(opens, -1), 1].tolist(), strict=True)

    def within(self, prompt: Prompt) -> Parts:
        if prompt is self.prompt or not isinstance(prompt, EncodedText):
            return self
        narrower = EncodedTextParts(self._model, prompt, self._background, self.unit)
        narrower.given = self.given
        return narrower

    def original(self) -> Any:
        return self.prompt.ids[None]

    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        return np.where(masks[:, self._owners] | (self._owners < 0), self.prompt.ids, self._filler)

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        return pool_groups(scores, self._owners, len(self._spans))

    def describe(self) -> dict[str, Any]:
        return {"text": self.prompt.text, "spans": tuple(self._spans), "unseen": (self.prompt.unseen or (None,))[-1]}
