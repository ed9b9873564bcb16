"""Find the table among a file's rows: its header, its data, and the titles, totals and notes around them."""

import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from unmask.core.errors import InputError, listing
from unmask.core.schema import Schema, fold, fold_name
from unmask.readers import numbers
from unmask.readers.grid import Misfit, Row
from unmask.readers.markers import is_marker

HEAD_ROWS = 200  # the rows from which the layout is found
_FOOT_ROWS = 30
_LINES_SHOWN = 8
_ROUNDING = 1e-3  # of a total

_FILLER = re.compile(r"[-=_\s]*|[,;\s]*")
_STRAY_SEPARATORS = re.compile(r"[,;]{2,}")
_FIGURE = re.compile(r"[-+−($€£ ]*[.,]?\d[-+\d.,:/'\s)%eETZ]*|true|false", re.IGNORECASE)  # or a date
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
    least: int
    #: The header was taken for one on no evidence: the table has no figures, and the model names no columns.
    assumed: bool = False


def name_key(name: object) -> str:
    return fold_name(name)


def wanted_names(schema: Schema | None) -> set[str]:
    return {name_key(name) for name in schema.names} if schema and schema.named else set()


def named_header(head: Sequence[Row], wanted: set[str]) -> tuple[int, int]:
    """How many of the wanted names the likeliest header has, and its index."""
    best = (0, 0)
    for index, (_, cells) in enumerate(head):
        if best[0] == len(wanted):
            break
        if (found := len(wanted.intersection(map(name_key, cells)))) > best[0]:
            best = (found, index)
    return best


def is_filler(cells: list[Any]) -> bool:
    """An empty row, or one of dashes or stray separators only."""
    for cell in cells:  # noqa: SIM110  (runs once a row, and a generator doubles its time)
        if not (isinstance(cell, str) and _FILLER.fullmatch(cell)):
            return False
    return True


def find_layout(head: Sequence[Row], schema: Schema | None, header: bool | None, source: str) -> Layout:
    """Settle the layout from a file's first rows: by the model's column names, else by the rows' shapes."""
    head = [row for row in head if not is_filler(row[1])]
    if not head:
        raise InputError(f"{source} is empty. It needs a header and at least one row of data.")
    wanted = wanted_names(schema)
    found, top = named_header(head, wanted)
    assumed = False
    if header is not False and 2 * found > len(wanted):
        header = True
    else:
        top = _first_full_row(head)
        if header is None:
            header = _is_header([cells for _, cells in head[top:]], _categories(schema))
            assumed = header and not any(
                map(_holds_figures, zip(*(cells for _, cells in head[top + 1 :]), strict=False))
            )
    line, cells = head[top]
    usual = Counter(len(row) for _, row in head[top:]).most_common(1)[0][0]
    if not header:
        return Layout(("",) * usual, False, line, usual)
    names = [str(cell) if _filled([cell]) and not _STRAY_SEPARATORS.fullmatch(str(cell)) else "" for cell in cells]
    needed = [i for i, name in enumerate(names) if name and (not wanted or name_key(name) in wanted)]
    named = max(_filled(names), default=0) + 1
    usual = Counter(len(row) for _, row in head[top + 1 :] or head[top:]).most_common(1)[0][0]
    return Layout(tuple(names), True, line + 1, max(min(named, usual), max(needed, default=0) + 1), assumed)


def data_rows(
    rows: Iterable[Row], layout: Layout, schema: Schema | None, source: str, notes: list[str], lenient: bool = False
) -> Iterator[Row]:
    """Stream the data rows at the layout's width. Totals and remarks that are left out go into `notes`.

    A row of another width is an error, or if `lenient` a Misfit.
    """
    width, names = len(layout.names), list(layout.names)
    held: deque[tuple[int, list[Any], bool]] = deque()  # the last rows, until it is clear that they are data
    gap, skipped, whole = False, [], True
    empty, pending = list[int](), list[int]()  # rows whose cells are all empty: between data, and since the last data
    for line, cells in rows:
        if line < layout.start and layout.header:
            continue
        if is_filler(cells):
            gap = True
            if held and (len(cells) > 1 or _filled(cells)):
                pending.append(line)
        elif line < layout.start or (
            width > 1 and (cells == names or (len(cells) < layout.least and str(cells[0]).startswith("#")))
        ):
            skipped.append(line)
        else:
            held.append((line, cells, gap))
            gap = False
            if pending:
                empty, pending = (empty + pending)[: _LINES_SHOWN + 1], []
            if len(held) > _FOOT_ROWS:
                (line, cells, _), whole = held.popleft(), False
                yield line, cells if len(cells) == width else _fit(line, cells, layout, source, lenient)
    last, known = list(held), _categories(schema)
    while len(last) > 1 and width > 1 and _is_footer(last, layout, known, whole):
        skipped.append(last.pop()[0])
    for line, cells, _ in last:
        yield line, _fit(line, cells, layout, source, lenient)
    doubtful = width > 1 and last and _TOTAL.fullmatch(label := _label(last[-1][1])) and label not in known
    empty = [line for line in empty if line < last[-1][0]]
    notes.extend(_notes(source, layout, skipped, empty, last[-1][0] if doubtful else None))


def _notes(source: str, layout: Layout, skipped: list[int], empty: list[int], total: int | None) -> Iterator[str]:
    """Say which lines are not among the data, and which is although it is named as a `total`."""
    if layout.assumed:
        yield f"Line {layout.start - 1} of {source} was taken for the header. If it is data, pass --no-header."
    if total is not None:
        yield f"Line {total} of {source} was read as a row of data. If it holds totals, delete it."
    if skipped:
        yield f"Titles, totals, remarks or repeated headers in {source} were left out: line {_lines(skipped)}."
    if empty:
        yield f"Rows of {source} without any value were left out, and have no row number: line {_lines(empty)}."


def _lines(lines: list[int]) -> str:
    shown = ", ".join(map(str, sorted(lines)[:_LINES_SHOWN]))
    return f"{shown}, ..." if len(lines) > _LINES_SHOWN else shown


def _fit(line: int, cells: list[Any], layout: Layout, source: str, lenient: bool) -> list[Any]:
    width = len(layout.names)
    if isinstance(cells, Misfit):
        return cells
    if len(cells) < layout.least or _filled(cells[width:]):
        cause = (
            f"Line {line} of {source} has {len(cells)} cell{'s' * (len(cells) > 1)} where the table has "
            f"{width}: {listing(cells, 4)}. Give it one cell a column, with quotes around any that holds "
            "the separator, or name the separator with --separator."
        )
        if lenient:
            return Misfit(cells, cause)
        raise InputError(cause)
    return cells[:width] + [""] * (width - len(cells))


def _filled(cells: list[Any]) -> list[int]:
    return [i for i, cell in enumerate(cells) if not isinstance(cell, str) or cell.strip()]


def _is_figure(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(_FIGURE.fullmatch(cell.strip()))


def _holds_figures(cells: Sequence[Any]) -> bool:
    present = [cell for cell in cells if not is_marker(cell)]
    return 2 * sum(map(_is_figure, present)) > len(present)


def _categories(schema: Schema | None) -> set[str]:
    return {fold(value) for column in (schema.columns if schema else ()) for value in column.categories or ()}


def _first_full_row(head: Sequence[Row]) -> int:
    """Pass over titles and `key, value` lines, which are narrower than the table and start with words."""
    filled = [_filled(cells) for _, cells in head]
    usual = sorted(map(len, filled))[len(filled) // 2 if len(filled) > 8 else -1]
    for index, places in enumerate(filled):
        first = head[index][1][places[0]]
        if len(places) >= min(usual, max(3, usual / 2)) or _is_figure(first):
            return index
        if len(places) == usual - 1 and places[0] == 1:  # the header above an unnamed index
            return index
    return 0


def _is_header(rows: list[list[Any]], known: set[str]) -> bool:
    top = {i: rows[0][i] for i in _filled(rows[0]) if not is_marker(rows[0][i])}
    if len(top) > 1 and [str(cell).strip() for cell in top.values()] == [str(i) for i in range(len(top))]:
        return True  # as pandas saves an array
    below = {i: [row[i] for row in rows[1:] if i < len(row)] for i in top}
    figures = [i for i in top if _holds_figures(below[i]) or _is_figure(top[i])]
    if any(not _is_figure(top[i]) for i in figures):
        return True
    return not figures and not any(fold(cell) in known or cell in below[i] for i, cell in top.items())


def _adds_up(cells: list[Any], places: list[int], rows: list[list[Any]], whole: bool) -> bool:
    """Whether most figures of a row are the sums of the rows above, or exceed them if those are not the whole table."""
    rows = [row for row in rows if not _TOTAL.fullmatch(_label(row))]
    places = [place for place in places if not is_marker(cells[place])]
    sums = 0
    for place in places:
        column = [cells[place], *(row[place] for row in rows if place < len(row) and not is_marker(row[place]))]
        for total, *terms in numbers.readings([str(cell).strip() for cell in column]):
            if whole:
                fits = sum(map(bool, terms)) > 1 and math.isclose(total, sum(terms), rel_tol=_ROUNDING)
            else:
                fits = 2 * sum(map(bool, terms)) > _FOOT_ROWS and abs(total) > sum(map(abs, terms)) * (1 - _ROUNDING)
            if fits:
                sums += 1
                break
    return 2 * sums > len(places)


def _label(cells: list[Any]) -> str:
    return fold(cells[_filled(cells)[0]])


def _is_footer(last: list[tuple[int, list[Any], bool]], layout: Layout, known: set[str], whole: bool) -> bool:
    """Whether the last of the `last` rows is a total or a remark. They are the `whole` table, or only its end."""
    cells, label = last[-1][1], _label(last[-1][1])
    first, *others = _filled(cells)
    rows = [row for _, row, _ in last[:-1] if len(_filled(row)) > 1]
    above = [row[first] for row in rows if first < len(row)]
    if _is_figure(cells[first]) or is_marker(label) or label in known or label in map(fold, above):
        return False
    if _TOTAL.fullmatch(label) and others:
        figures = all(_is_figure(cells[i]) or is_marker(cells[i]) for i in others)
        return figures and (_holds_figures(above) or _adds_up(cells, others, rows, whole))
    if len(cells) >= layout.least and 2 * sum(len(str(cell).split()) > 3 for cell in above) > len(above):
        return False  # in a column of prose, any text is data
    if others:
        return len(others) == 1 and len(layout.names) > 3 and (label.endswith(":") or bool(_NOTE.match(label)))
    if len(cells) < layout.least or _holds_figures(above):
        return first == 0 or last[-1][2]
    wordy = len(label.split()) > 2 * max((len(str(cell).split()) for cell in above), default=99)
    return last[-1][2] or (len(layout.names) > 2 and (wordy or bool(_NOTE.match(label))))
