"""Letter and word n-grams of any order, counted in a suffix array (as in infini-gram; Liu et al. 2024)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.arguments import seed_of, temperature_of, whole_number
from unmask.core.errors import InputError, listing
from unmask.glassbox.ngrams.counts import Continuations, Coverage
from unmask.glassbox.ngrams.documents import read_documents
from unmask.glassbox.ngrams.index import Index
from unmask.glassbox.ngrams.provenance import Copy, Place, Provenance
from unmask.glassbox.ngrams.sampling import sample_text, truncate_context
from unmask.glassbox.ngrams.units import UNITS
from unmask.numerics import suffix_array
from unmask.report.words import count

MAX_TEXT, MAX_WRITTEN, MAX_ORDER, MAX_COUNT = 2_000_000, 20_000, 200, 10**9
_SOURCES = 3


class NGrams:
    """An index of a corpus: one text, a list of documents, or a dict of them by name. No n-gram spans two documents.

    With `unit="word"`, a mark of punctuation is a word too, and blank space does not count. Letter case always does.
    """

    def __init__(self, text: str | Iterable[str] | Mapping[Any, str], unit: str = "word") -> None:
        if not isinstance(unit, str) or unit not in UNITS:
            raise InputError(f"unit is 'word' or 'letter', not {listing([unit])}.")
        self.unit, self._unit = UNITS[unit].name, UNITS[unit]
        self._index = Index(*read_documents(text, self._unit), self._unit)
        if not len(self):
            raise InputError(f"The corpus has no {unit}s. Give it some text.")

    def __len__(self) -> int:
        return len(self._index.order)

    def __repr__(self) -> str:
        return f"<NGrams of {count(len(self), self.unit)} in {count(len(self._index.documents), 'document')}>"

    def count(self, phrase: str) -> int:
        """How often a phrase occurs. Occurrences may overlap."""
        return len(self._index.find(self._split(phrase, "phrase")))

    def find(self, phrase: str, most: int = 10) -> tuple[Place, ...]:
        """Where a phrase occurs, from the start of the corpus."""
        return self._index.places(self._split(phrase, "phrase"), whole_number("most", most, 1, MAX_COUNT))

    def spans(self, text: str) -> np.ndarray:
        """(units, 2): the range of characters of each of a text's units."""
        self._split(text, "text", needed=False)
        return self._unit.spans(text)

    def next_units(self, context: str = "", n: int | None = None, temperature: float = 1.0) -> Continuations:
        """What follows the longest ending of `context` that occurs; with `n`, an ending of at most n - 1 units."""
        n = None if n is None else whole_number("n", n, 1, MAX_COUNT)
        window = truncate_context(self._split(context, "context", needed=False), n)
        temperature, used = temperature_of(temperature), self._index.longest_suffix(window)
        starts, counts = self._index.followers(used)
        ranks = np.argsort(-counts, kind="stable")
        sizes = sorted({*range(1, min(len(used), 6)), len(used), min(len(used) + 1, len(window))} - {0})
        return Continuations(
            context=tuple(window[max(0, len(window) - len(used) - 1) :]),
            n=len(used) + 1,
            units=tuple(map(self._index.unit_at, starts[ranks].tolist())),
            counts=counts[ranks],
            endings=tuple((size, len(self._index.find(window[-size:]))) for size in sizes),
            temperature=temperature,
            unit=self.unit,
        )

    def generate(
        self, prompt: str = "", length: int = 100, n: int | None = None, temperature: float = 1.0, seed: int = 0
    ) -> Provenance:
        """Write up to `length` units after the prompt, and trace them. By default n is 3 for words, 6 for letters."""
        self._split(prompt, "prompt", needed=False)
        length = whole_number("length", length, 1, MAX_WRITTEN)
        n = whole_number("n", self._unit.default_n if n is None else n, 1, MAX_COUNT)
        temperature, rng = temperature_of(temperature), np.random.default_rng(seed_of(seed))
        text, steps = sample_text(self._index, prompt, length, n, temperature, rng)
        return replace(self._trace(text, None), prompt=prompt, steps=steps, n=n, temperature=temperature)

    def provenance(self, text: str, min_length: int | None = None) -> Provenance:
        """Mark the spans of a text that the corpus holds word for word, and say where.

        A span counts from `min_length` units: by default 8 words or 40 letters, or all of a shorter text.
        """
        self._split(text, "text")
        return self._trace(text, None if min_length is None else whole_number("min_length", min_length, 1, MAX_COUNT))

    def coverage(self, text: str | None = None, max_n: int | None = None) -> Coverage:
        """For each n, the share of a text's n-grams that the corpus holds.

        Without a text, the share of the corpus's own n-grams that occur in a second place.
        """
        most = self._unit.max_n if max_n is None else whole_number("max_n", max_n, 1, MAX_ORDER)
        units = None if text is None else self._split(text, "text")
        totals, seen, distinct = suffix_array.count_ngrams(self._index.data, self._index.order, most, self._unit.words)
        if units is not None:
            totals = len(units) - np.arange(most)
            seen = _count_at_least(self._index.match_lengths(units), most)
        kept = totals > 0
        return Coverage(totals[kept], seen[kept], distinct[kept], self.unit, len(self), held_out=text is not None)

    def _trace(self, text: str, min_length: int | None) -> Provenance:
        units, spans = self._unit.split(text), self._unit.spans(text)
        min_length = min_length or max(1, min(self._unit.min_copied, len(units)))
        lengths = self._index.match_lengths(units)
        copies, copied = [], np.zeros(len(units), dtype=bool)
        for start in _cover(lengths, min_length):
            end = start + int(lengths[start])
            copied[start:end] = True
            times, sources = len(self._index.find(units[start:end])), self._index.places(units[start:end], _SOURCES)
            copies.append(Copy(spans[start, 0], spans[end - 1, 1], end - start, times, sources))
        return Provenance(
            text=text,
            copies=tuple(copies),
            length=len(units),
            copied_units=int(copied.sum()),
            longest=int(lengths.max(initial=0)),
            seen=_count_at_least(lengths, min(len(units), self._unit.min_copied * 2)),
            min_length=min_length,
            unit=self.unit,
            corpus_size=len(self),
        )

    def _split(self, text: Any, what: str, needed: bool = True) -> Sequence[str]:
        if not isinstance(text, str):
            raise InputError(f"The {what} must be one string, not a {type(text).__name__}.")
        if len(text) > MAX_TEXT:
            raise InputError(f"The {what} has {len(text):,} characters; the limit is {MAX_TEXT:,}. Split it.")
        if not (units := self._unit.split(text)) and needed:
            raise InputError(f"The {what} has no {self.unit}s. Give at least one.")
        return units


def _count_at_least(lengths: np.ndarray, most: int) -> np.ndarray:
    """For n from 1 to `most`, how many lengths are n or more."""
    return np.bincount(np.minimum(lengths, most), minlength=most + 1)[::-1].cumsum()[::-1][1:]


def _cover(lengths: np.ndarray, min_length: int) -> list[int]:
    """The starts of the fewest matches that cover all of `min_length` units or more, and that of the longest."""
    starts = np.flatnonzero(
        (lengths >= min_length) & (np.diff(lengths, prepend=0) >= 0)
    )  # not the tail of another match
    chosen, i = [], 0
    while i < len(starts):
        chosen.append(start := int(starts[i]))
        i = max(i + 1, int(np.searchsorted(starts, start + lengths[start], "right")) - 1)
    if chosen and lengths[chosen].max() < lengths.max():
        chosen.append(int(lengths.argmax()))
    return sorted(chosen)
