"""What each line of a Markdown text stands under: headings, lines that introduce a list, and outer items."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from unmask.llm.trust.judge.markup import BULLET, ITEM_NUMBER

_BOLD, _LEAD_IN, _ITEM = 7, 8, 9  # levels, after the six of headings
_MARKER = regex.compile(rf"(\s*)(?:{BULLET}|{ITEM_NUMBER})\s")
#: A key and its value, in JSON or in a list.
FIELD = regex.compile(rf"""\s*(?:{BULLET} )?[{{"*]*(\w[\w -]{{0,40}})["*]*:\** +[^\s{{[]""")


class Line(NamedTuple):
    start: int
    text: str
    #: The outermost first.
    headings: tuple[str, ...]
    #: Where each of those ends in the text.
    heading_ends: tuple[int, ...]


def outline(text: str, any_lead_in: bool = False) -> Iterator[Line]:
    """With `any_lead_in`, the line before a list introduces it even without a colon.

    Where a key recurs, as in a list of records, each record's first field is the heading of its others.
    """
    above: dict[int, regex.Match[str]] = {}
    lines = list(regex.finditer(r"(?m)^.*\S", text))
    keys = [field and field[1] for field in (FIELD.match(line[0]) for line in lines)]
    counts, record_key, first_field = Counter(keys), None, None
    for line, key in zip(lines, keys, strict=True):
        level = _level(line[0])
        if key is None or key == record_key:
            record_key = first_field = None
        if level is None and any_lead_in and not line[0][0].isspace() and _MARKER.match(text, line.end()):
            level = _LEAD_IN
        if level is None:  # a paragraph ends a list, unless it is indented
            ends_list = not line[0][0].isspace() and max(above, default=0) >= _ITEM
            above = {outer: own for outer, own in above.items() if outer < _LEAD_IN or not ends_list}
        else:
            above = {outer: own for outer, own in above.items() if outer < level}
        headings = [*above.values(), first_field] if first_field else list(above.values())
        yield Line(line.start(), line[0], tuple(h[0].strip() for h in headings), tuple(h.end() for h in headings))
        if key and record_key is None and counts[key] > 1:
            record_key, first_field = key, line
        elif level is not None:
            above[level] = line


def headings_at(lines: Iterable[Line], position: int) -> tuple[str, ...]:
    return next((line.headings for line in lines if position < line.start + len(line.text)), ())


def _level(line: str) -> int | None:
    if heading := regex.match(r"#{1,6}(?= )", line):
        return len(heading[0])
    if item := _MARKER.match(line):
        return _ITEM + len(item[1])
    if regex.fullmatch(r"\*\*[^*]+\*\*:?", line):
        return _BOLD
    return _LEAD_IN if line.endswith(":") else None
