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

from unmask.core.schema import Schema, fold_name
from unmask.readers import dates
from unmask.readers.chunks import Chunk
from unmask.readers.grid import Grid, concatenate

_SHAPES = 500  # the most shapes kept for a column: this many with letters, and this many without
_CELLS = 2000  # about how many representative cells a column gets
_DATE = re.compile(rb"\d[-/.]\d+[-/.]\d|\d:\d")
_LETTER = re.compile(rb"[a-df-zA-DF-Z]")


@dataclass
class _Example:
    cell: Any  # as a column of one
    line: int
    count: int = 0


class Profile:
    def __init__(self, first: Chunk, schema: Schema | None, sample: int, seed: int, texts: bool) -> None:
        self.first, self.count = first, 0
        #: A random sample of the rows that fit the table.
        self.sample = Chunk(first.grid.take(first.rows[:0]), first.rows[:0])
        self._sample_size, self._priorities, self._rng = sample, np.zeros(0), np.random.default_rng(seed)
        self._examples: list[dict[Hashable, _Example]] = [{} for _ in first.grid.names]
        self._capacity = [[_SHAPES, _SHAPES] for _ in first.grid.names]
        wanted = _undecided_names(schema)
        self._profiled = [
            not name or (not texts and (wanted is None or fold_name(name) in wanted)) for name in first.grid.names
        ]

    def add(self, chunk: Chunk) -> None:
        self.count += len(chunk)
        if len(chunk.rows):
            self._update_sample(chunk)
            for position in np.flatnonzero(self._profiled).tolist():
                self._tally(chunk.grid, position)

    def column(self, position: int) -> Grid:
        """A grid with representative cells of one column alone, the commonest first."""
        examples = sorted(self._examples[position].values(), key=lambda example: -example.count)
        if not examples:
            return self.sample.grid.only(position)
        counts = np.array([example.count for example in examples])
        columns: list[Any] = [None] * len(self._examples)
        columns[position] = concatenate([example.cell for example in examples])
        grid = replace(self.first.grid, columns=columns, lines=np.array([example.line for example in examples]))
        repeats = np.ceil(counts * min(1, _CELLS / counts.sum())).astype(int)
        return grid.take(np.repeat(np.arange(len(counts)), repeats))

    def _update_sample(self, chunk: Chunk) -> None:
        """Reservoir sampling: each row gets a random priority, and the lowest stay."""
        priorities = np.r_[self._priorities, self._rng.random(len(chunk.rows))]
        lowest = np.sort(np.argsort(priorities, kind="stable")[: self._sample_size])
        old, new = (
            lowest[lowest < len(self._priorities)],
            lowest[lowest >= len(self._priorities)] - len(self._priorities),
        )
        if len(new):
            grids = [self.sample.grid.take(old), chunk.grid.take(new)]
            columns = [concatenate(pair) for pair in zip(*(grid.columns for grid in grids), strict=True)]
            grid = replace(chunk.grid, columns=columns, lines=concatenate([grid.lines for grid in grids]))
            self.sample, self._priorities = (
                Chunk(grid, np.r_[self.sample.rows[old], chunk.rows[new]]),
                priorities[lowest],
            )

    def _tally(self, grid: Grid, position: int) -> None:
        cells, examples, capacity = grid.columns[position], self._examples[position], self._capacity[position]
        shapes: Sequence[Any]
        if grid.typed and cells.dtype.kind in "biufM":
            shapes = [b""]
        else:
            values = cells.tolist()
            shapes = _shapes(values if grid.separator else list(map(ascii, values)))
            if _DATE.search(b" ".join(set(shapes))):
                date_features = {
                    text: (dates.day_first([text.strip()]), dates.zone(text.strip())) for text in set(map(str, values))
                }
                shapes = [
                    shape + ascii(date_features[str(cell)]).encode() for shape, cell in zip(shapes, values, strict=True)
                ]
        for shape, count in Counter(shapes).items():
            if (key := (shape, cells.dtype)) not in examples:
                has_letters = bool(_LETTER.search(shape))
                if not capacity[has_letters]:
                    continue
                capacity[has_letters] -= 1
                row = shapes.index(shape)
                examples[key] = _Example(cells.take([row]), grid.lines[row])
            examples[key].count += count


def _undecided_names(schema: Schema | None) -> set[str] | None:
    """The columns that the model reads in a way that their cells decide; None if that could be any."""
    if schema is None or not schema.named:
        return None
    return {
        fold_name(column.name)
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
