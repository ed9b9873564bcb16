"""Find the table among a file's rows: its header, its data, and the titles, totals and notes around them."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from unmask.core.errors import InputError, listing
from unmask.core.markers import is_missing
from unmask.core.schema import Schema, fold, fold_name
from unmask.readers import numbers
from unmask.readers.grid import MalformedRow, Row
from unmask.report.words import count

HEAD_ROWS = 200  # the rows from which the layout is found
_FOOT_ROWS = 30
_LINES_SHOWN = 8
_ROUNDING = 1e-3  # of a total

_FILLER = re.compile(r"[-=_\s]*|[,;\s]*")
_STRAY_SEPARATORS = re.compile(r"[,;]{2,}")
_NUMERIC = re.compile(r"[-+−($€£ ]*[.,]?\d[-+\d.,:/'\s)%eETZ]*|true|false", re.IGNORECASE)  # or a date
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計):?")
_NOTE = re.compile(r"[#*]|(notes?|sources?)\s*:|(generated|exported|printed) (on|at|by)\b|\(\d+ rows?\b")


@dataclass(frozen=True)
class Layout:
    #: One a position; empty where the header has no name, or there is no header.
    names: tuple[str, ...]
    header: bool
    #: The first line that can hold data.
    start: int
    #: The fewest cells that a data row may have.
    min_width: int
    #: The header was taken for one on no evidence: the table has no figures, and the model names no columns.
    assumed: bool = False


def wanted_names(schema: Schema | None) -> set[str]:
    return {fold_name(name) for name in schema.names} if schema and schema.named else set()


def named_header(head: Sequence[Row], wanted: set[str]) -> tuple[int, int]:
    """How many of the wanted names the likeliest header has, and its index."""
    best = (0, 0)
    for index, (_, cells) in enumerate(head):
        if best[0] == len(wanted):
            break
        if (matches := len(wanted.intersection(map(fold_name, cells)))) > best[0]:
            best = (matches, index)
    return best


def is_filler(cells: list[Any]) -> bool:
    """An empty row, or one of dashes or stray separators only."""
    for cell in cells:  # noqa: SIM110  (runs once a row, and a generator doubles its time)
        if not (isinstance(cell, str) and _FILLER.fullmatch(cell)):
            return False
    return True


def find_layout(head: Sequence[Row], schema: Schema | None, header: bool | None, source: str) -> Layout:
    """Find the layout from a file's first rows: by the model's column names, else by the rows' shapes."""
    head = [row for row in head if not is_filler(row[1])]
    if not head:
        raise InputError(f"{source} is empty. It needs a header and at least one row of data.")
    wanted = wanted_names(schema)
    matches, top = named_header(head, wanted)
    assumed = False
    if header is not False and 2 * matches > len(wanted):
        header = True
    else:
        top = _first_full_row(head)
        if header is None:
            header = _is_header([cells for _, cells in head[top:]], _categories(schema))
            assumed = header and not any(
                map(_mostly_numeric, zip(*(cells for _, cells in head[top + 1 :]), strict=False))
            )
    line, cells = head[top]
    usual_width = Counter(len(row) for _, row in head[top:]).most_common(1)[0][0]
    if not header:
        return Layout(("",) * usual_width, False, line, usual_width)
    names = [str(cell) if _filled([cell]) and not _STRAY_SEPARATORS.fullmatch(str(cell)) else "" for cell in cells]
    needed = [i for i, name in enumerate(names) if name and (not wanted or fold_name(name) in wanted)]
    named = max(_filled(names), default=0) + 1
    usual_width = Counter(len(row) for _, row in head[top + 1 :] or head[top:]).most_common(1)[0][0]
    return Layout(tuple(names), True, line + 1, max(min(named, usual_width), max(needed, default=0) + 1), assumed)


def data_rows(
    rows: Iterable[Row], layout: Layout, schema: Schema | None, source: str, notes: list[str], lenient: bool = False
) -> Iterator[Row]:
    """Stream the data rows at the layout's width. Totals and remarks that are left out go into `notes`.

    A row of another width is an error, or if `lenient` a MalformedRow.
    """
    width, names, known = len(layout.names), list(layout.names), set(layout.names)
    tail: deque[tuple[int, list[Any], bool]] = deque()  # the last rows, until it is clear that they are data
    skipped: list[int] = []
    gap = False  # whether an empty row came just before
    whole = True  # whether the tail is still the whole table
    empty, pending = list[int](), list[int]()  # rows whose cells are all empty: between data, and since the last data
    for line, cells in rows:
        if line < layout.start and layout.header:
            continue
        if is_filler(cells):
            gap = True
            if tail and (len(cells) > 1 or _filled(cells)):
                pending.append(line)
        elif line < layout.start or (
            width > 1 and (cells == names or (len(cells) < layout.min_width and str(cells[0]).startswith("#")))
        ):
            skipped.append(line)
        elif layout.header and width > 1 and cells[0] in known and sorted(map(str, cells)) == sorted(names):
            raise InputError(
                f"Line {line} of {source} repeats the header in another order, as when two files were joined. Give "
                "all rows one order of columns."
            )
        else:
            tail.append((line, cells, gap))
            gap = False
            if pending:
                empty, pending = (empty + pending)[: _LINES_SHOWN + 1], []
            if len(tail) > _FOOT_ROWS:
                line, cells, _ = tail.popleft()
                whole = False
                yield line, cells if len(cells) == width else _to_width(line, cells, layout, source, lenient)
    last, categories = list(tail), _categories(schema)
    while len(last) > 1 and width > 1 and _is_footer(last, layout, categories, whole):
        skipped.append(last.pop()[0])
    for line, cells, _ in last:
        yield line, _to_width(line, cells, layout, source, lenient)
    label = _label(last[-1][1]) if last and width > 1 else ""
    doubtful = _TOTAL.fullmatch(label) and label not in categories
    empty = [line for line in empty if line < last[-1][0]]
    notes.extend(_notes(source, layout, skipped, empty, last[-1][0] if doubtful else None))


def _notes(source: str, layout: Layout, skipped: list[int], empty: list[int], total: int | None) -> Iterator[str]:
    """Say which lines were left out. `total` is a line that was kept although it is labelled as a total."""
    if layout.assumed:
        yield f"Line {layout.start - 1} of {source} was taken for the header. If it is data, pass --no-header."
    if total is not None:
        yield f"Line {total} of {source} was read as a row of data. If it holds totals, delete it."
    if skipped:
        yield f"Titles, totals, remarks or repeated headers in {source} were left out: line {_format_lines(skipped)}."
    if empty:
        yield f"Rows of {source} without any value were left out, and have no row number: line {_format_lines(empty)}."


def _format_lines(lines: list[int]) -> str:
    shown = ", ".join(map(str, sorted(lines)[:_LINES_SHOWN]))
    return f"{shown}, ..." if len(lines) > _LINES_SHOWN else shown


def _to_width(line: int, cells: list[Any], layout: Layout, source: str, lenient: bool) -> list[Any]:
    width = len(layout.names)
    if isinstance(cells, MalformedRow):
        return cells
    if len(cells) < layout.min_width or _filled(cells[width:]):
        cause = (
            f"Line {line} of {source} has {count(len(cells), 'cell')} where the table has "
            f"{width}: {listing(cells, 4)}. Give it one cell a column, with quotes around any that holds "
            "the separator, or name the separator with --separator."
        )
        if lenient:
            return MalformedRow(cells, cause)
        raise InputError(cause)
    return cells[:width] + [""] * (width - len(cells))


def _filled(cells: list[Any]) -> list[int]:
    return [i for i, cell in enumerate(cells) if not isinstance(cell, str) or cell.strip()]


def _is_numeric(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(_NUMERIC.fullmatch(cell.strip()))


def _mostly_numeric(cells: Sequence[Any]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(_is_numeric, present)) > len(present)


def _categories(schema: Schema | None) -> set[str]:
    return {fold(value) for column in (schema.columns if schema else ()) for value in column.categories or ()}


def _first_full_row(head: Sequence[Row]) -> int:
    """Pass over titles and `key, value` lines, which are narrower than the table and start with words."""
    filled = [_filled(cells) for _, cells in head]
    usual_width = sorted(map(len, filled))[len(filled) // 2 if len(filled) > 8 else -1]
    # Data with many empty cells can be as narrow as a title. A full row of words under that is their header.
    if len(head) > 1 and len(head[0][1]) < len(head[1][1]) == len(filled[1]) > usual_width:
        usual_width = usual_width if any(map(_is_numeric, head[1][1])) else len(filled[1])
    for index, positions in enumerate(filled):
        first = head[index][1][positions[0]]
        if len(positions) >= min(usual_width, max(3, usual_width / 2)) or _is_numeric(first):
            return index
        if len(positions) == usual_width - 1 and positions[0] == 1:  # the header above an unnamed index
            return index
    return 0


def _is_header(rows: list[list[Any]], categories: set[str]) -> bool:
    top = {i: rows[0][i] for i in _filled(rows[0]) if not is_missing(rows[0][i])}
    if len(top) > 1 and [str(cell).strip() for cell in top.values()] == [str(i) for i in range(len(top))]:
        return True  # as pandas saves an array
    below = {i: [row[i] for row in rows[1:] if i < len(row)] for i in top}
    numeric = [i for i in top if _mostly_numeric(below[i]) or _is_numeric(top[i])]
    if any(not _is_numeric(top[i]) for i in numeric):
        return True
    return not numeric and not any(fold(cell) in categories or cell in below[i] for i, cell in top.items())


def _adds_up(cells: list[Any], positions: list[int], rows: list[list[Any]], whole: bool) -> bool:
    """Whether most figures of a row are the sums of the rows above, or exceed them if those are not the whole table."""
    rows = [row for row in rows if not _TOTAL.fullmatch(_label(row))]
    positions = [position for position in positions if not is_missing(cells[position])]
    sums = 0
    for position in positions:
        column = [
            cells[position],
            *(row[position] for row in rows if position < len(row) and not is_missing(row[position])),
        ]
        for total, *terms in numbers.readings([str(cell).strip() for cell in column]):
            if whole:
                fits = sum(map(bool, terms)) > 1 and math.isclose(total, sum(terms), rel_tol=_ROUNDING)
            else:
                fits = 2 * sum(map(bool, terms)) > _FOOT_ROWS and abs(total) > sum(map(abs, terms)) * (1 - _ROUNDING)
            if fits:
                sums += 1
                break
    return 2 * sums > len(positions)


def _label(cells: list[Any]) -> str:
    return fold(cells[_filled(cells)[0]])


def _is_footer(last: list[tuple[int, list[Any], bool]], layout: Layout, categories: set[str], whole: bool) -> bool:
    """Whether the last of the `last` rows is a total or a remark. They are the `whole` table, or only its end."""
    cells, label = last[-1][1], _label(last[-1][1])
    first, *others = _filled(cells)
    rows = [row for _, row, _ in last[:-1] if len(_filled(row)) > 1]
    above = [row[first] for row in rows if first < len(row)]
    if _is_numeric(cells[first]) or is_missing(label) or label in categories or label in map(fold, above):
        return False
    if _TOTAL.fullmatch(label) and others:
        numeric = all(_is_numeric(cells[i]) or is_missing(cells[i]) for i in others)
        return numeric and (_mostly_numeric(above) or _adds_up(cells, others, rows, whole))
    if len(cells) >= layout.min_width and 2 * sum(len(str(cell).split()) > 3 for cell in above) > len(above):
        return False  # in a column of prose, any text is data
    if others:
        return len(others) == 1 and len(layout.names) > 3 and (label.endswith(":") or bool(_NOTE.match(label)))
    if len(cells) < layout.min_width or _mostly_numeric(above):
        return first == 0 or last[-1][2]
    wordy = len(label.split()) > 2 * max((len(str(cell).split()) for cell in above), default=99)
    return last[-1][2] or (len(layout.names) > 2 and (wordy or bool(_NOTE.match(label))))
