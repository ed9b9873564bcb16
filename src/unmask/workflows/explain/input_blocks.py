"""Show an explanation's values on the input itself, in a size that does not grow with the input."""

from collections.abc import Iterator

import numpy as np

from unmask.report.blocks import Block, HeatMap, Highlights, Run
from unmask.report.scales import shrink, strongest
from unmask.report.words import count
from unmask.workflows.explain.narration import Reading
from unmask.workflows.explain.source_blocks import source

_WHOLE_TEXT = 6000  # characters shown without cuts
_CONTEXT, _EXCERPTS, _UNSEEN = 120, 8, 300
_BRIEF = 700, 2  # in place of _WHOLE_TEXT and _EXCERPTS, where a page holds several texts
_ROWS, _COLUMNS = 56, 112


def highlights(reading: Reading, text: str, spans: tuple[tuple[int, int], ...], brief: bool = False) -> Block:
    e = reading.e
    whole, excerpts = _BRIEF if brief else (_WHOLE_TEXT, _EXCERPTS)
    hidden_from, hidden_to = e.unseen or (0, 0)
    # Each character's owner: a part, -1 for none, -2 for unseen. Where spans overlap, the stronger part wins.
    owners = np.full(len(text), -1)
    for index in reading.order[::-1]:
        owners[slice(*spans[index])] = index if reading.clear[index] else -1
    owners[hidden_from:hidden_to] = -2
    if e.language:
        return source(reading, text, spans, owners, brief)
    shown = np.full(len(text), len(text) - (hidden_to - hidden_from) <= whole)
    for start, end in (spans[index] for index in reading.order[:excerpts]):
        first, last = max(0, start - _CONTEXT), min(end, start + 2 * _CONTEXT) + _CONTEXT
        shown[max(first, text.find(" ", first, start) + 1) if first else 0 : _word_end(text, last)] = True
    shown[hidden_from:hidden_to] = False
    shown[hidden_from : min(hidden_to, _word_end(text, hidden_from + _UNSEEN))] = True
    cut = not shown[owners != -2].all()
    doubtful = not reading.clear[reading.sizes > 0].all()
    return Highlights(
        tuple(_runs(text, owners, shown, e.values)),
        reading.peak,
        reading.sides,
        reading.axis,
        title="In the text",
        caption=" ".join(
            [f"Only the passages around the strongest {reading.units} are shown."] * cut
            + [f"{reading.units.capitalize()} whose effect could be noise are left unmarked."] * doubtful
        ),
    )


def _word_end(text: str, place: int) -> int:
    return max(place, text.find(" ", place, place + 30))


def _runs(text: str, owners: np.ndarray, shown: np.ndarray, values: np.ndarray) -> Iterator[Run]:
    states = np.where(shown, owners, np.where(owners == -2, -4, -3))
    starts = np.flatnonzero(np.diff(states, prepend=-5)).tolist()
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        state = states[start]
        if state <= -3:
            unseen = ", never seen by the model" * int(state == -4)
            yield Run(f"{count(end - start, 'more character')}{unseen}", role="gap")
        elif state == -2:
            yield Run(text[start:end], role="unseen")
        else:
            yield Run(text[start:end], float(values[state]) if state >= 0 else None)


def heat_map(reading: Reading, values: np.ndarray, shape: tuple[int, ...]) -> HeatMap:
    """The values over the tensor's two longest axes."""
    axes = [(f"axis {axis}", length) for axis, length in enumerate(shape) if length > 1]
    cells = values.reshape([length for _, length in axes])
    while len(axes) > 2:
        shortest = int(np.argmin(cells.shape))
        cells = strongest(cells, shortest)
        del axes[shortest]
    if len(axes) == 1:
        cells, axes = cells[None], [("", 1), ("position", axes[0][1])]
    elif cells.shape[0] > 2 * cells.shape[1]:  # a time series reads from left to right
        cells, axes = cells.T, axes[::-1]
    rows, columns = cells.shape
    step = max(rows / _ROWS, columns / _COLUMNS)  # one step for both axes keeps a picture's proportions
    cells = shrink(cells, (max(16, round(rows / step)), max(16, round(columns / step))))
    pooled = f"Each cell shows the strongest of the {reading.units} that it covers."
    return HeatMap(
        cells,
        axes[0],
        axes[1],
        float(np.abs(values).max()),
        reading.sides,
        reading.axis,
        title="Across the input",
        caption=pooled if cells.size < len(reading.e.parts) else "",
    )
