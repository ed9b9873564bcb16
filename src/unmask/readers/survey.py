"""One pass over a file, in flat memory, that keeps what it takes to read any chunk as the whole file would be read.

How a column is read (its kind, decimal mark, date order) depends on the shapes of its cells, not on their digits.
So a cell of each shape, in proportion, leads a Converter to the decisions that the whole column would.
"""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.schema import Schema
from unmask.readers import dates
from unmask.readers.chunks import Chunk
from unmask.readers.grid import Grid, join
from unmask.readers.layout import name_key

_SHAPES = 500  # that a column keeps with letters, and again without
_CELLS = 2000  # that stand for a column
_DATE = re.compile(rb"\d[-/.]\d+[-/.]\d|\d:\d")
_LETTER = re.compile(rb"[a-df-zA-DF-Z]")


@dataclass
class _Example:
    cell: Any  # as a column of one
    line: int
    count: int = 0


class Survey:
    def __init__(self, first: Chunk, schema: Schema | None, sample: int, seed: int, texts: bool) -> None:
        self.first, self.count = first, 0
        #: A random sample of the rows that fit the table.
        self.sample = Chunk(first.grid.take(first.rows[:0]), first.rows[:0])
        self._most, self._lots, self._rng = sample, np.zeros(0), np.random.default_rng(seed)
        self._examples: list[dict[Hashable, _Example]] = [{} for _ in first.grid.names]
        self._room = [[_SHAPES, _SHAPES] for _ in first.grid.names]
        wanted = _undecided_names(schema)
        self._open = [
            not name or (not texts and (wanted is None or name_key(name) in wanted)) for name in first.grid.names
        ]

    def add(self, chunk: Chunk) -> None:
        self.count += len(chunk)
        if len(chunk.rows):
            self._draw(chunk)
            for position in np.flatnonzero(self._open).tolist():
                self._tally(chunk.grid, position)

    def column(self, position: int) -> Grid:
        """A grid in which that column alone has cells: those that stand for it, the commonest first."""
        examples = sorted(self._examples[position].values(), key=lambda example: -example.count)
        if not examples:
            return self.sample.grid.only(position)
        counts = np.array([example.count for example in examples])
        columns: list[Any] = [None] * len(self._examples)
        columns[position] = join([example.cell for example in examples])
        grid = replace(self.first.grid, columns=columns, lines=np.array([example.line for example in examples]))
        repeats = np.ceil(counts * min(1, _CELLS / counts.sum())).astype(int)
        return grid.take(np.repeat(np.arange(len(counts)), repeats))

    def _draw(self, chunk: Chunk) -> None:
        """Each row draws a lot, and the lowest stay."""
        lots = np.r_[self._lots, self._rng.random(len(chunk.rows))]
        lowest = np.sort(np.argsort(lots, kind="stable")[: self._most])
        old, new = lowest[lowest < len(self._lots)], lowest[lowest >= len(self._lots)] - len(self._lots)
        if len(new):
            grids = [self.sample.grid.take(old), chunk.grid.take(new)]
            columns = [join(pair) for pair in zip(*(grid.columns for grid in grids), strict=True)]
            grid = replace(chunk.grid, columns=columns, lines=join([grid.lines for grid in grids]))
            self.sample, self._lots = Chunk(grid, np.r_[self.sample.rows[old], chunk.rows[new]]), lots[lowest]

    def _tally(self, grid: Grid, position: int) -> None:
        cells, examples, room = grid.columns[position], self._examples[position], self._room[position]
        traits: Sequence[Any]
        if grid.typed and cells.dtype.kind in "biufM":
            traits = [b""]
        else:
            listed = cells.tolist()
            traits = _shapes(listed if grid.separator else list(map(ascii, listed)))
            if _DATE.search(b" ".join(set(traits))):
                shown = {
                    text: (dates.day_first([text.strip()]), dates.zone(text.strip())) for text in set(map(str, listed))
                }
                traits = [shape + ascii(shown[str(cell)]).encode() for shape, cell in zip(traits, listed, strict=True)]
        for trait, times in Counter(traits).items():
            if (key := (trait, cells.dtype)) not in examples:
                if not room[wordy := bool(_LETTER.search(trait))]:
                    continue
                room[wordy] -= 1
                row = traits.index(trait)
                examples[key] = _Example(cells.take([row]), grid.lines[row])
            examples[key].count += times


def _undecided_names(schema: Schema | None) -> set[str] | None:
    """The columns that the model reads in a way that their cells decide; None if that could be any."""
    if schema is None or not schema.named:
        return None
    return {
        name_key(column.name)
        for column in schema.columns
        if column.kind != "text" and not any(isinstance(known, str) for known in column.categories or ())
    }


def _shapes(texts: list[str]) -> list[bytes]:
    """The texts with every digit a 1, but for a 0 that starts a number."""
    codes = np.frombuffer("\0".join(texts).encode(), np.uint8)
    digit = (codes >= ord("0")) & (codes <= ord("9"))
    plain = digit & (codes != ord("0"))
    plain[1:] |= digit[1:] & digit[:-1]
    return np.where(plain, np.uint8(ord("1")), codes).tobytes().split(b"\0")
