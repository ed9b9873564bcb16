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
_CHUNK = 2048  # characters between the checkpoints that map a byte offset back to the text


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"The corpus is larger than {MAX_BYTES / 2**30:g} GiB, the most that is indexed. Pass a part.")


def _count_line_breaks(text: str, start: int, end: int) -> int:
    """How many lines end in this range, with LF, CRLF or CR."""
    returns = text.count("\r", start, end)
    return text.count("\n", start, end) + (returns and returns - text.count("\r\n", start, end + 1))


class Index:
    """Keeps the documents themselves, not copies. A `range` stands for the sorted suffixes that open with a phrase."""

    def __init__(self, documents: Sequence[str], names: Sequence[str] | None, unit: Letters) -> None:
        self.documents, self.names, self.unit = documents, names, unit
        check_size(sum(map(len, documents)))
        self.encoded = self._encode_corpus()
        self.data = np.frombuffer(self.encoded, np.uint8)
        progress.report("Sorting the corpus", 0, None)
        self.order = self._sort()

    def _encode_corpus(self) -> bytearray:
        encoded, checkpoints = bytearray(), array("q")
        for number, text in enumerate(self.documents):
            start, line = 0, 1
            if self.unit.words:
                encoded += b" "
            while start < len(text):
                end = self.unit.next_boundary(text, start + _CHUNK)
                checkpoints.extend((len(encoded), number, start, end, line))
                encoded += self.unit.encode(self.unit.split(text[start:end]))
                start, line = end, line + _count_line_breaks(text, start, end)
                check_size(len(encoded))
                progress.report("Reading the corpus", len(encoded), None)
            encoded += _END
        self._checkpoints = np.array(checkpoints).reshape(-1, 5)
        return encoded

    def _sort(self) -> np.ndarray:
        """The suffixes that start inside a unit lie together, so they are dropped without a pass over them."""
        self.order = order = np.asarray(divsufsort(self.data)).view(np.int32)
        if self.unit.words:
            return order[self._rows(b" ").start : self._rows(b" " + _END).start] + 1
        low, high, end = (self._rows(first).start for first in (b"\x80", b"\xc0", _END))
        order[low : low + end - high] = order[high:end]
        return order[: low + end - high]

    def _rows(self, phrase: bytes) -> range:
        encoded, size, order = self.encoded, len(phrase), self.order.data.cast("B").cast("i")

        def prefix(at: int) -> Any:
            return encoded[at : at + size]

        low = bisect_left(order, phrase, key=prefix)
        return range(low, bisect_right(order, phrase, low, key=prefix))

    def find(self, units: Sequence[str]) -> range:
        return self._rows(self.unit.encode(units))

    def longest_suffix(self, units: Sequence[str]) -> Sequence[str]:
        """The longest suffix of `units` that occurs."""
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
        rows, depth = self.find(units), len(self.unit.encode(units))
        order = self.order[rows.start : rows.stop]
        edges = suffix_array.branches(self.data, order, depth, self.unit.words)
        return order[(edges[:-1] + edges[1:]) // 2] + depth, np.diff(edges)

    def unit_at(self, at: int) -> str:
        """The empty string at the end of a document."""
        if self.encoded[at] == suffix_array.END:
            return ""
        end = self.encoded.index(b" ", at) + 1 if self.unit.words else at + 1
        while not self.unit.words and self.encoded[end] & 0xC0 == 0x80:
            end += 1
        return self.unit.decode(self.encoded[at:end])[0]

    def match_lengths(self, units: Sequence[str]) -> np.ndarray:
        """For each unit, the most units from there on that occur together."""
        query = np.frombuffer(bytearray(self.unit.encode(units)), np.uint8)
        if self.unit.words:
            edges = np.r_[0, np.flatnonzero(query == suffix_array.SPACE) + 1]
        else:
            edges = np.r_[np.flatnonzero(query & 0xC0 != 0x80), len(query)]
        return suffix_array.match_lengths(self.data, self.order, query, edges)

    def places(self, units: Sequence[str], most: int) -> tuple[Place, ...]:
        """The first occurrences, in the corpus's order."""
        rows, last = self.find(units), len(self.unit.encode(units[:-1]))
        starts = self.order[rows.start : rows.stop]
        places = []
        for at in np.sort(np.partition(starts, most)[:most] if most < len(starts) else starts).tolist():
            number, start, _, line = self.locate(at)
            end = self.locate(at + last)[2]
            places.append(Place(number, self.names[number] if self.names else "", line, start, end))
        return tuple(places)

    def locate(self, at: int) -> tuple[int, int, int, int]:
        """The document, range of characters and line of the unit that starts at a byte of `data`."""
        byte, number, start, end, line = self._checkpoints[bisect_right(self._checkpoints[:, 0], at) - 1].tolist()
        text, offset = self.documents[number], len(self.unit.decode(self.encoded[byte:at]))
        first, last = self.unit.spans(text[start:end])[offset].tolist() if self.unit.words else (offset, offset + 1)
        return number, start + first, start + last, line + _count_line_breaks(text, start, start + first)
