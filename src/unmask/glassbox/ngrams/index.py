"""A corpus as bytes and their suffix array: where a phrase occurs, and what follows it."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pydivsufsort import divsufsort

from unmask.core import progress
from unmask.core.errors import InputError
from unmask.glassbox.ngrams.provenance import Place
from unmask.glassbox.ngrams.units import Letters
from unmask.numerics import suffix_array

MAX_BYTES = 2**30
_END = bytes([suffix_array.END])
_STRETCH = 2048  # characters between the marks from which a place in the text is counted out


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"The corpus is larger than {MAX_BYTES / 2**30:g} GiB, the most that is indexed. Pass a part.")


def _breaks(text: str, start: int, end: int) -> int:
    """How many lines end in this range, with LF, CRLF or CR."""
    returns = text.count("\r", start, end)
    return text.count("\n", start, end) + (returns and returns - text.count("\r\n", start, end + 1))


class Index:
    """Keeps the documents themselves, not copies. A `range` stands for the sorted suffixes that open with a phrase."""

    def __init__(self, documents: Sequence[str], names: Sequence[str] | None, unit: Letters) -> None:
        self.documents, self.names, self.unit = documents, names, unit
        check_size(sum(map(len, documents)))
        self.spelt = self._spell()
        self.data = np.frombuffer(self.spelt, np.uint8)
        progress.report("Sorting the corpus", 0, None)
        self.order = self._sort()

    def _spell(self) -> bytearray:
        spelt, marks = bytearray(), array("q")
        for number, text in enumerate(self.documents):
            start, line = 0, 1
            spelt += b" " * self.unit.words
            while start < len(text):
                end = self.unit.cut(text, start + _STRETCH)
                marks.extend((len(spelt), number, start, end, line))
                spelt += self.unit.spell(self.unit.split(text[start:end]))
                start, line = end, line + _breaks(text, start, end)
                check_size(len(spelt))
                progress.report("Reading the corpus", len(spelt), None)
            spelt += _END
        self._marks = np.array(marks).reshape(-1, 5)
        return spelt

    def _sort(self) -> np.ndarray:
        """The suffixes that start inside a unit lie together, so they are dropped without a pass over them."""
        self.order = order = np.asarray(divsufsort(self.data)).view(np.int32)
        if self.unit.words:
            return order[self._rows(b" ").start : self._rows(b" " + _END).start] + 1
        low, high, end = (self._rows(first).start for first in (b"\x80", b"\xc0", _END))
        order[low : low + end - high] = order[high:end]
        return order[: low + end - high]

    def _rows(self, phrase: bytes) -> range:
        spelt, size, order = self.spelt, len(phrase), self.order.data.cast("B").cast("i")

        def opening(at: int) -> Any:
            return spelt[at : at + size]

        low = bisect_left(order, phrase, key=opening)
        return range(low, bisect_right(order, phrase, low, key=opening))

    def find(self, units: Sequence[str]) -> range:
        return self._rows(self.unit.spell(units))

    def longest_ending(self, units: Sequence[str]) -> Sequence[str]:
        """The longest ending of `units` that occurs."""
        if self.find(units):
            return units
        return units[bisect_left(range(len(units)), True, key=lambda start: bool(self.find(units[start:]))) :]

    def followers(self, units: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each unit that follows these, where one occurrence starts in `data`, and how many there are."""
        return self._followers(units) if units else self._vocabulary

    @cached_property
    def _vocabulary(self) -> tuple[np.ndarray, np.ndarray]:
        return self._followers("")

    def _followers(self, units: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        rows, depth = self.find(units), len(self.unit.spell(units))
        order = self.order[rows.start : rows.stop]
        edges = suffix_array.branches(self.data, order, depth, self.unit.words)
        return order[(edges[:-1] + edges[1:]) // 2] + depth, np.diff(edges)

    def unit_at(self, at: int) -> str:
        """The empty string at the end of a document."""
        if self.spelt[at] == suffix_array.END:
            return ""
        end = self.spelt.index(b" ", at) + 1 if self.unit.words else at + 1
        while not self.unit.words and self.spelt[end] & 0xC0 == 0x80:
            end += 1
        return self.unit.read(self.spelt[at:end])[0]

    def match_lengths(self, units: Sequence[str]) -> np.ndarray:
        """For each unit, the most units from there on that occur together."""
        query = np.frombuffer(bytearray(self.unit.spell(units)), np.uint8)
        if self.unit.words:
            edges = np.r_[0, np.flatnonzero(query == suffix_array.SPACE) + 1]
        else:
            edges = np.r_[np.flatnonzero(query & 0xC0 != 0x80), len(query)]
        return suffix_array.match_lengths(self.data, self.order, query, edges)

    def places(self, units: Sequence[str], most: int) -> tuple[Place, ...]:
        """The first occurrences, in the corpus's order."""
        rows, last = self.find(units), len(self.unit.spell(units[:-1]))
        starts = self.order[rows.start : rows.stop]
        found = []
        for at in np.sort(np.partition(starts, most)[:most] if most < len(starts) else starts).tolist():
            number, start, _, line = self.to_points(at)
            end = self.to_points(at + last)[2]
            found.append(Place(number, self.names[number] if self.names else "", line, start, end))
        return tuple(found)

    def to_points(self, at: int) -> tuple[int, int, int, int]:
        """The document, range of characters and line of the unit that starts at a byte of `data`."""
        byte, number, start, end, line = self._marks[bisect_right(self._marks[:, 0], at) - 1].tolist()
        text, offset = self.documents[number], len(self.unit.read(self.spelt[byte:at]))
        first, last = self.unit.spans(text[start:end])[offset].tolist() if self.unit.words else (offset, offset + 1)
        return number, start + first, start + last, line + _breaks(text, start, start + first)
