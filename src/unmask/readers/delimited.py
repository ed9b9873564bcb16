"""CSV and its relatives."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import Literal

import numpy as np

from unmask.core.errors import InputError
from unmask.core.schema import Schema
from unmask.readers import files, numbers
from unmask.readers.grid import TEXT, Grid, MalformedRow, Row, to_columns
from unmask.readers.layout import (
    HEAD_ROWS,
    Layout,
    data_rows,
    find_layout,
    is_filler,
    named_header,
    wanted_names,
)
from unmask.readers.options import ReadOptions

_QUOTED = re.compile(r'"[^"]*(?:""[^"]*)*"')


@dataclass(frozen=True)
class Stream:
    """An open file's data rows. Its notes are complete once the rows have run out."""

    rows: Iterator[Row]
    layout: Layout
    separator: str
    notes: list[str]
    quoted: frozenset[str]

    def grid(self, path: Path, columns: list[np.ndarray], lines: np.ndarray) -> Grid:
        grid = Grid(str(path), list(self.layout.names), columns, lines, header=self.layout.header)
        return replace(grid, separator=self.separator, notes=self.notes, quoted=self.quoted)


def read_delimited(path: Path, schema: Schema | None, options: ReadOptions) -> Grid:
    with stream_delimited(path, schema, options) as stream:
        return stream.grid(path, *to_columns(stream.rows, len(stream.layout.names), TEXT, path))


@contextmanager
def stream_delimited(
    path: Path, schema: Schema | None, options: ReadOptions, streamed: bool = False
) -> Iterator[Stream]:
    """A `streamed` file may be of any size, and a row that cannot be split or does not fit comes as a MalformedRow."""
    csv.field_size_limit(files.MAX_CHARACTERS)
    with files.open_text(path, options.encoding, streamed=streamed) as file:
        lines = files.lines_of(file, path, options.encoding, streamed)
        first_lines = _first_lines(lines)
        separator = options.separator or _find_separator(first_lines, path, schema, options)
        rows = _split(
            chain(first_lines, lines), separator, _is_spaced(first_lines, separator), options.quotes, path, streamed
        )
        head = list(islice(rows, HEAD_ROWS if len(first_lines) >= HEAD_ROWS else max(len(first_lines), 10)))
        files.check_size(path, columns=max((len(cells) for _, cells in head), default=0))
        layout = find_layout(head, schema, options.header, str(path))
        notes: list[str] = []
        data = data_rows(chain(head, rows), layout, schema, str(path), notes, streamed)
        quoted = _quoted_numbers(first_lines[layout.start - 1 :], separator) if options.quotes else set()
        names = (name if layout.header else str(i) for i, name in enumerate(layout.names) if i in quoted)
        yield Stream(data, layout, separator, notes, frozenset(names))


def _quoted_numbers(rows: list[str], separator: str) -> set[int]:
    """The columns whose whole numbers are all quoted. Where no number is bare, quotes say nothing about a type."""
    text = _QUOTED.sub(lambda cell: '"' if cell[0][1:-1].strip().isdecimal() else "", "".join(rows))
    cells = {(i, cell.strip()) for line in text.splitlines() for i, cell in enumerate(line.split(separator))}
    if not (quoted := {i for i, cell in cells if cell == '"'}):
        return quoted
    places, texts = zip(*cells, strict=True)
    bare = set(compress(places, numbers.are_numbers(list(texts))))
    return quoted - bare if bare else set()


def _first_lines(lines: Iterator[str]) -> list[str]:
    """The first lines: fewer where they are very long."""
    first_lines, size = [], 0
    for line in lines:
        first_lines.append(line)
        size += len(line)
        if len(first_lines) == HEAD_ROWS or size > 2_000_000:
            break
    return first_lines


def _is_spaced(first_lines: list[str], separator: str) -> bool:
    """Whether spaces must go before cells are split. Otherwise they stay: a category may begin with one."""
    return separator == " " or bool(re.search(re.escape(separator) + ' +"(?!")', "".join(first_lines)))


def _find_separator(first_lines: list[str], path: Path, schema: Schema | None, options: ReadOptions) -> str:
    """The one that shows the model's column names, else the one that gives most rows the same width."""
    wanted = wanted_names(schema)
    default = "\t" if files.format_of(path) in (".tsv", ".tab") else ","

    def score(separator: str) -> tuple[int, float, bool]:
        rows: list[Row] = []
        with suppress(InputError):  # the wrong separator, or a quoted cell that runs past these lines
            for row in _split(first_lines, separator, _is_spaced(first_lines, separator), options.quotes, path):
                if not is_filler(row[1]):
                    rows.append(row)
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        share = max(widths.values(), default=0) / max(len(rows), 1)
        return named_header(rows, wanted)[0], share if share >= 0.3 else 0, not share and separator == default

    scores = {separator: score(separator) for separator in "\t;|,"}  # a comma in a tie is a decimal comma
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][1] or scores[best][0] > scores[default][0] else default


def _split(
    lines: Iterable[str], separator: str, spaced: bool, quotes: bool, path: Path, lenient: bool = False
) -> Iterator[Row]:
    """Yield each row's line number and cells. If `lenient`, a quote that is never closed costs only its own line."""
    lines = iter(lines)
    consumed: list[str] = []  # the lines of the current row
    pushed_back: deque[str] = deque()
    at_end = False

    def record_lines() -> Iterator[str]:
        nonlocal at_end
        at_end = False
        while line := pushed_back.popleft() if pushed_back else next(lines, ""):
            consumed.append(line)
            yield line
        at_end = True

    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    line = 1
    while True:
        try:
            for cells in csv.reader(
                record_lines(), delimiter=separator, skipinitialspace=spaced, quoting=quoting, strict=True
            ):
                yield line, cells
                line += len(consumed)
                consumed.clear()
            return
        except csv.Error as error:
            cause = (
                f"Line {line} of {path} opens a quote that is not closed where its cell ends. Close it "
                "and double any quote inside, or pass --no-quotes if quotes are plain text in this file."
            )
            if len(consumed) == 1 and not at_end:
                yield line, _split_loosely(consumed[0], separator, spaced)
            elif lenient:
                yield line, MalformedRow(consumed[0].split(separator), cause)
            else:
                raise InputError(cause) from error
        pushed_back.extendleft(reversed(consumed[1:]))  # the rows that the quote swallowed
        line += 1
        consumed.clear()


def _split_loosely(line: str, separator: str, spaced: bool) -> list[str]:
    """Split a line on which something follows a closing quote: stray spaces, or more of a text."""
    line = line.rstrip("\r\n")
    with suppress(csv.Error):
        trimmed = re.sub(f'" +(?={re.escape(separator)}|$)', '"', line)
        return next(csv.reader([trimmed], delimiter=separator, skipinitialspace=spaced, strict=True))
    return line.split(separator)
