"""A text in words, sentences, lines or the model's own tokens."""

from functools import cached_property
from typing import Any

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import Tokenizing, capability, tokenize
from unmask.core.tokens import TokenBatch, Tokens
from unmask.inputs.text import splitting

MAX_CHARACTERS = 1_000_000
SPLITTERS = {"word": splitting.words, "sentence": splitting.sentences, "line": splitting.lines}


def text_parts(model: Model, text: str, background: Any, unit: Any) -> Parts:
    unit = unit_of(unit)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split it up.")
    if not text.strip():
        raise InputError("The text is empty, so there is nothing to explain.")
    filler = filler_of(background)
    tokens = tokenize(model, text)
    seen = tokens.seen if tokens else (0, len(text))
    if unit == "token" and tokens:
        parts = TextParts(text, seen, _token_spans(tokens), unit, filler)
        parts.remove_tokens(model, tokens)
        return parts
    spans = [(seen[0] + a, seen[0] + b) for a, b in SPLITTERS.get(unit, splitting.words)(text[slice(*seen)])]
    parts = TextParts(text, seen, spans, unit, filler)
    parts.follow_window(model, tokens)
    if unit == "token":
        parts.unit = "word"
        parts.notes += ("The model does not show how it cuts up a text, so whole words are explained.",)
    return parts


def _token_spans(tokens: Tokens) -> splitting.Spans:
    spans: splitting.Spans = []
    for start, end in tokens.spans.tolist():
        if start < end and spans and start < spans[-1][1]:  # the bytes of one character
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        elif start < end:
            spans.append((start, end))
    return spans


def unit_of(unit: Any) -> str:
    if unit is not None and (not isinstance(unit, str) or unit not in ("token", *SPLITTERS)):
        raise InputError(f"A text's parts are one of {listing(['token', *SPLITTERS])}, not {unit!r}.")
    return unit or "word"


def filler_id(model: Model, filler: str) -> int:
    if len(ids := capability(model, Tokenizing).token_ids(filler)) != 1:
        raise InputError(f"The background {filler!r} must be a single token of this model, not {len(ids)}.")
    return ids[0]


def filler_of(background: Any) -> str:
    if background is not None and not isinstance(background, str):
        raise InputError(
            "A text needs no background: its parts are deleted. To replace them instead, pass one string, "
            'such as background="[MASK]".'
        )
    return background or ""


def pool_tokens(scores: np.ndarray, spans: np.ndarray | None, parts: splitting.Spans) -> np.ndarray:
    """A token is shared among the parts that it overlaps. One that is all white space goes to the next part."""
    if spans is None:
        raise InputError("Gradients for a text need a tokenizer that gives each token's place in it.")
    starts, ends = np.array(parts).T
    pooled = np.zeros((len(scores), len(starts)))
    for token, (start, end) in enumerate(spans):
        if start < end:
            first = min(int(np.searchsorted(ends, start, side="right")), len(starts) - 1)
            last = max(int(np.searchsorted(starts, end)), first + 1)
            pooled[:, first:last] += scores[:, token, None] / (last - first)
    return pooled


class SpanParts(Parts):
    """Parts that `describe` gives as the "spans" of a "text"."""

    @cached_property
    def positions(self) -> np.ndarray:
        fields = self.describe()
        return splitting.positions(fields["text"], fields["spans"])


class TextParts(SpanParts):
    """Pieces are cut out of the string itself, and the model reads what is left.

    A variant holds only text from inside the model's window, so a deletion cannot pull unseen words into it.
    """

    ordered = True
    always_sampled = 64
    _tokens: Tokens | None = None

    def __init__(self, text: str, seen: tuple[int, int], spans: splitting.Spans, unit: str, filler: str) -> None:
        if not spans:
            raise InputError("The model reads nothing in this text, so there is nothing to explain.")
        self._text, self.seen, self._spans, self._filler = text, seen, spans, filler
        first, end = seen
        self.labels = tuple(text[start:stop] for start, stop in spans)
        self._gaps = [text[a:b] for (_, a), (b, _) in zip([(first, first), *spans], [*spans, (end, end)], strict=True)]
        self.unit = unit
        self.removal = f"replaced with {filler!r}" if filler else "deleted from the text"
        self.cost = 2e5 * (end - first + 100)

    def remove_tokens(self, model: Model, tokens: Tokens) -> None:
        """Drop pieces from the token ids instead, so that the rest are not tokenised anew. Added tokens stay."""
        starts, ends = tokens.spans.T
        owners = np.searchsorted(np.array(self._spans)[:, 1], starts, side="right").clip(max=len(self._spans) - 1)
        self._tokens, self._owners = tokens, np.where(starts < ends, owners, -1)
        self._filler_id = filler_id(model, self._filler) if self._filler else None

    def follow_window(self, model: Model, tokens: Tokens | None) -> None:
        """A window may end inside a word, whose rest would be other tokens if it stood alone."""
        if tokens and self.seen != (0, len(self._text)):
            alone = tokenize(model, self._text[slice(*self.seen)])
            if alone and not np.array_equal(alone.ids, tokens.ids):
                self.remove_tokens(model, tokens)

    def original(self) -> Any:
        return TokenBatch([self._tokens.ids], self._text) if self._tokens else [self._text]

    def build(self, masks: np.ndarray, references: np.ndarray) -> Any:
        if self._tokens is None:
            return [self.join(mask) for mask in masks]
        ids, kept = self._tokens.ids, masks[:, self._owners] | (self._owners < 0)
        if self._filler_id is None:
            return TokenBatch([ids[row] for row in kept], self._text)
        return TokenBatch(list(np.where(kept, ids, self._filler_id)), self._text)

    def join(self, mask: np.ndarray) -> str:
        """The text inside the window, with only these pieces."""
        shown = np.arange(len(mask)) if self._filler else np.flatnonzero(mask)
        pieces = np.where(mask, np.array(self.labels, dtype=object), np.array(self._filler, dtype=object))[shown]
        (all_gaps, next_break), left, right = self._gap_arrays, shown[:-1], shown[1:]
        # A line break outlives the word that followed it.
        outlives = (next_break[left + 1] < right) & (next_break[right] > right)
        gaps = all_gaps[np.where(outlives, next_break[left + 1], right)]
        changed = np.flatnonzero((right > left + 1) | ~(mask[left] & mask[right]))
        for i in changed[gaps[changed] == ""].tolist():
            if splitting.starts_word(pieces[i + 1]):  # so does the space before an opening bracket
                gaps[i] = next(filter(None, self._gaps[left[i] + 1 : right[i]]), "")
            if not gaps[i] and splitting.would_fuse(pieces[i], pieces[i + 1]):
                gaps[i] = " "
        woven = np.empty(len(pieces) + len(gaps), dtype=object)
        woven[::2], woven[1::2] = pieces, gaps
        return self._gaps[0] + "".join(woven.tolist()) + self._gaps[-1]

    @cached_property
    def _gap_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The gap before each piece, and the first gap from there on that holds a line break."""
        breaks = np.array([*(i for i, gap in enumerate(self._gaps) if "\n" in gap), len(self._gaps)])
        return np.array(self._gaps, dtype=object), breaks[np.searchsorted(breaks, np.arange(len(self._gaps)))]

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        return pool_tokens(scores, spans, self._spans)

    def describe(self) -> dict[str, Any]:
        first, end = self.seen
        unseen = (0, first) if first else (end, len(self._text)) if end < len(self._text) else None
        return {"text": self._text, "spans": tuple(self._spans), "unseen": unseen}
