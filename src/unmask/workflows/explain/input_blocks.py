"""Show an explanation's values on the input itself, in a size that does not grow with the input."""

from collections.abc import Iterator

import numpy as np

from unmask.report.blocks import Block, HeatMap, Highlights, Run
from unmask.report.scales import shrink, strongest
from unmask.report.words import count, label
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.source_blocks import NO_PART, UNSEEN, source, tag_places

_WHOLE_TEXT = 6000  # characters shown without cuts
_CONTEXT, _EXCERPTS, _UNSEEN_SHOWN = 120, 8, 300
_BRIEF = 700, 2  # in place of _WHOLE_TEXT and _EXCERPTS, where a page holds several texts
_ROWS, _COLUMNS = 56, 112
_CUT, _CUT_UNSEEN = -3, -4  # in place of a part, for characters that are left out


def highlights(narrator: Narrator, text: str, spans: tuple[tuple[int, int], ...], brief: bool = False) -> Block:
    e = narrator.e
    whole, excerpts = _BRIEF if brief else (_WHOLE_TEXT, _EXCERPTS)
    hidden_from, hidden_to = e.unseen or (0, 0)
    # Each character's part. Where spans overlap, the stronger part wins.
    owners = np.full(len(text), NO_PART)
    for index in narrator.order[::-1]:
        owners[slice(*spans[index])] = index if narrator.clear[index] else NO_PART
    owners[hidden_from:hidden_to] = UNSEEN
    if e.language:
        return source(narrator, text, spans, owners, brief)
    shown = np.full(len(text), len(text) - (hidden_to - hidden_from) <= whole)
    for start, end in (spans[index] for index in [*narrator.order[:excerpts], *narrator.paired]):
        first, last = max(0, start - _CONTEXT), min(end, start + 2 * _CONTEXT) + _CONTEXT
        shown[max(first, text.find(" ", first, start) + 1) if first else 0 : _word_end(text, last)] = True
    shown[hidden_from:hidden_to] = False
    shown[hidden_from : min(hidden_to, _word_end(text, hidden_from + _UNSEEN_SHOWN))] = True
    excerpted = not shown[owners != UNSEEN].all()
    caption = narrator.caption(
        f"Only the passages around the strongest {narrator.units} are shown." if excerpted else ""
    )
    runs = tuple(_runs(text, owners, shown, e.values, tag_places(narrator, text, spans)))
    return Highlights(runs, narrator.peak, narrator.sides, narrator.axis, title="In the text", caption=caption)


def _word_end(text: str, place: int) -> int:
    return max(place, text.find(" ", place, place + 30))


def _runs(text: str, owners: np.ndarray, shown: np.ndarray, values: np.ndarray, tags: dict[int, str]) -> Iterator[Run]:
    states = np.where(shown, owners, np.where(owners == UNSEEN, _CUT_UNSEEN, _CUT))
    starts = sorted({*np.flatnonzero(np.diff(states, prepend=-5)).tolist(), *tags} - {len(text)})
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        state = states[start]
        if state in (_CUT, _CUT_UNSEEN):
            unseen = ", never seen by the model" if state == _CUT_UNSEEN else ""
            yield Run(f"{count(end - start, 'more character')}{unseen}", role="gap")
        elif state == UNSEEN:
            yield Run(text[start:end], role="unseen")
        else:
            yield Run(text[start:end], float(values[state]) if state >= 0 else None)
        if end in tags:
            yield Run(tags[end], role="tag")


def heat_map(narrator: Narrator, values: np.ndarray, shape: tuple[int, ...]) -> HeatMap:
    """The values over the tensor's two longest axes."""
    named = dict(narrator.e.axes or ())
    names = list(named) or [f"axis {axis}" for axis in range(len(shape))]
    axes = [(name, length) for name, length in zip(names, shape, strict=True) if length > 1]
    cells = values.reshape([length for _, length in axes])
    while len(axes) > 2:
        shortest = int(np.argmin(cells.shape))
        cells = strongest(cells, shortest)
        del axes[shortest]
    if len(axes) == 1:
        cells, axes = cells[None], [("", 1), axes[0] if named else ("position", axes[0][1])]
    elif named or cells.shape[0] > 2 * cells.shape[1]:  # a time series reads from left to right
        cells, axes = cells.T, axes[::-1]
    rows, columns = cells.shape
    step = max(rows / _ROWS, columns / _COLUMNS)  # one step for both axes keeps a picture's proportions
    cells = shrink(cells, (max(16, round(rows / step)), max(16, round(columns / step))))
    pooled = f"Each cell shows the strongest of the {narrator.units} that it covers."

    def labels(axis: int) -> tuple[str, ...]:
        """That of the first place that each cell covers."""
        known, count = named.get(axes[axis][0], ()), cells.shape[axis]
        return tuple(label(known[cell * len(known) // count], 24) for cell in range(count if known else 0))

    return HeatMap(
        cells,
        axes[0],
        axes[1],
        float(np.abs(values).max()),
        narrator.sides,
        narrator.axis,
        labels(0),
        labels(1),
        title="Across the input",
        caption=pooled if cells.size < len(narrator.e.parts) else "",
    )
