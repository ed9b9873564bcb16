"""Show an explanation's values on source code, in a size that does not grow with the file."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unmask.report.blocks import Highlights, Run
from unmask.report.text_runs import gap
from unmask.report.words import name
from unmask.workflows.explain.narration import Narrator

_WHOLE, _EXCERPTS, _CONTEXT = 90, 10, 3  # lines shown without cuts; parts shown otherwise; lines around each
_BRIEF = 25, 3
_WIDEST, _TAB = 400, 4
#: In place of a character's part.
NO_PART, UNSEEN = -1, -2


def line_spans(text: str) -> np.ndarray:
    """(lines, 2): each line's range, without its line break."""
    edges = [0, *(edge for match in re.finditer(r"\r\n?|\n", text) for edge in match.span()), len(text)]
    return np.array(edges).reshape(-1, 2)


def tag_places(narrator: Narrator, text: str, spans: tuple[tuple[int, int], ...]) -> dict[int, str]:
    """The letters of the pairs, by the offset that they follow: the end of a member, or of its first line."""
    places: dict[int, str] = {}
    for index in narrator.paired:
        start, end = spans[index]
        place = start + len(re.split(r"(?<=\S)[ \t]*[\r\n]", text[start:end], maxsplit=1)[0])
        places[place] = places.get(place, "") + narrator.tags(index)
    return places


def source(
    narrator: Narrator, text: str, spans: tuple[tuple[int, int], ...], owners: np.ndarray, brief: bool
) -> Highlights:
    """A listing of the code. `owners` has each character's part, or NO_PART or UNSEEN."""
    e, lines = narrator.e, line_spans(text.rstrip())
    whole, excerpts = _BRIEF if brief else (_WHOLE, _EXCERPTS)
    shown = np.full(len(lines), len(lines) <= whole)
    starts = [spans[index][0] for index in [*narrator.order[:excerpts], *narrator.paired]]
    starts += e.unseen[:1] if e.unseen else ()
    tags = tag_places(narrator, text, spans)
    focus: dict[int, int] = {}
    for start in starts:
        row = int(np.searchsorted(lines[:, 0], start, side="right")) - 1
        shown[max(row - _CONTEXT, 0) : row + _CONTEXT + 1] = True
        focus.setdefault(row, start)
    runs = []
    changes = np.flatnonzero(np.diff(shown, prepend=~shown[0])).tolist()
    for first, last in zip(changes, [*changes[1:], len(lines)], strict=True):
        if not shown[first] and last - first > 1:
            runs.append(gap(last - first, "line"))
            continue
        for row in range(first, last):
            start, end = lines[row].tolist()
            line = list(_runs(text, start, end, focus.get(row, start), owners, e.values, tags)) or [Run("")]
            runs += [replace(run, line=row + 1) for run in line]
    excerpted = any(run.line is None for run in runs)
    caption = [
        narrator.caption(f"Only the lines around the strongest {narrator.units} are shown." if excerpted else "")
    ]
    if e.unseen and not e.unseen[0]:
        first_read = int(np.searchsorted(lines[:, 0], e.unseen[1], side="right"))
        caption.append(f"The model's window starts in line {first_read:,}. It never saw the grey code before that.")
    elif e.unseen:
        last_read = int(np.searchsorted(lines[:, 0], e.unseen[0], side="right"))
        caption.append(f"The model's window ends in line {last_read:,}. It never saw the grey code after that.")
    title = f"In {name(e.path)}" if e.path else "In the code"
    return Highlights(
        tuple(runs), narrator.peak, narrator.sides, narrator.axis, title=title, caption=" ".join(caption).strip()
    )


def _runs(
    text: str, start: int, end: int, focus: int, owners: np.ndarray, values: np.ndarray, tags: dict[int, str]
) -> Iterator[Run]:
    """One line; of a very long one, the stretch around `focus`."""
    first = max(start, min(focus - _WIDEST // 8, end - _WIDEST))
    last, column = min(end, first + _WIDEST), 0
    if first > start:
        yield Run("… ", role="gap")
    parts = owners[first:last].copy()
    parts[: last - first - len(text[first:last].lstrip())] = NO_PART  # indentation inside a statement
    tagged = [place - first for place in tags if first < place < last]
    edges = sorted({*np.flatnonzero(np.diff(parts, prepend=-3)).tolist(), *tagged})
    for a, b in zip(edges, [*edges[1:], len(parts)], strict=False):
        piece = (" " * (column % _TAB) + text[first + a : first + b]).expandtabs(_TAB)[column % _TAB :]
        column += len(piece)
        yield Run(piece, float(values[parts[a]]) if parts[a] >= 0 else None, "unseen" if parts[a] == UNSEEN else "text")
        if first + b in tags:
            yield Run(tags[first + b], role="tag")
    if last < end:
        yield Run(" …", role="gap")
