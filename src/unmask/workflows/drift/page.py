"""Drift as a page: which columns moved the output, and how each distribution shifted."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Line, Page, Plot, Prose, Table
from unmask.report.words import count, label, name, percent, plural, quote
from unmask.workflows.drift.result import LARGE, MODERATE, ColumnDrift, Distribution, Drift
from unmask.workflows.evaluation.section import concern_blocks

_BARS, _ROWS, _PLOTS, _BINS = 10, 20, 3, 12


@page_of.register
def drift_page(result: Drift) -> Page:
    blocks: list[Block] = [*concern_blocks(result.concerns)]
    if result.columns:
        blocks += [_effects(result), _table(result)]
    blocks += _plots(result)
    if result.notes:
        blocks.append(Prose(result.notes, title="Notes"))
    subject = f"Drift of {label(result.model)}, from {count(result.sizes[0], result.unit)} to {result.sizes[1]:,}"
    subtitle = f"{result.headline} The output's PSI is {result.psi:.3f}."
    return Page("What changed, and what moved the output?", tuple(blocks), subject, subtitle)


def _effects(result: Drift) -> Bars:
    times, rest = 1 if result.scale == "raw" else 100, result.columns[_BARS:]
    bars = tuple(
        Bar(
            label(column.name),
            times * column.effect,
            result.amount(column.effect, unit=False),
            interval=(times * column.low, times * column.high),
            muted=column.low <= 0 <= column.high,
        )
        for column in result.columns[:_BARS]
    )
    low, high = (result.amount(end, unit=False) for end in result.interval)
    return Bars(
        bars,
        ("lowered it", "raised it"),
        "the model's units" if result.scale == "raw" else "percentage points",
        rest=f"{count(len(rest), 'other column')}: {result.amount(sum(c.effect for c in rest))}." if rest else "",
        title=f"What moved the {result.quantity}",
        caption=f"The columns add up to the whole change, {result.amount(result.change)} ({low} to {high}). "
        "Ranges are 95% intervals, and a hollow bar may be chance.",
    )


def _table(result: Drift) -> Table:
    shifted = result.shifted

    def row(column: ColumnDrift) -> tuple[str, ...]:
        found = column.distribution
        if column not in shifted:
            return name(column.name), f"{found.psi:.3f}", "none found", ""
        size = "large" if found.psi >= LARGE else "moderate" if found.psi >= MODERATE else "small"
        return name(column.name), f"{found.psi:.3f}", size, _largest_move(found)

    ordered = sorted(result.columns, key=lambda column: (column not in shifted, -column.distribution.psi))
    more = f" The first {_ROWS} of {len(ordered):,} columns are listed." if len(ordered) > _ROWS else ""
    return Table(
        tuple(map(row, ordered[:_ROWS])),
        ("Column", "PSI", "Shift", "Largest move"),
        title="Which columns shifted",
        caption=f"The population stability index (PSI) counts as moderate from {MODERATE} and large from {LARGE}, "
        f"once a test has ruled out chance.{more}",
    )


def _largest_move(found: Distribution) -> str:
    place = int(np.abs(np.subtract(found.after, found.before)).argmax())
    return f"{name(found.bins[place])}: from {percent(found.before[place])} to {percent(found.after[place])}"


def _plots(result: Drift) -> Iterator[Block]:
    shifted = sorted(result.shifted, key=lambda column: -column.distribution.psi)[:_PLOTS]
    shown = {"The output": result.output} | {quote(column.name): column.distribution for column in shifted}
    for title, found in shown.items():
        shares = 100 * np.array([found.before, found.after])
        places = np.sort(np.argsort(-np.abs(shares[1] - shares[0]), kind="stable")[:_BINS])
        yield Plot(
            np.arange(len(places), dtype=float),
            (Line("before", shares[0, places], style="marked"), Line("after", shares[1, places], style="marked")),
            "",
            f"% of {plural(result.unit)}",
            categories=tuple(label(found.bins[place], 24) for place in places),
            title=f"{title}, before and after",
            caption=f"The {_BINS} values whose share moved most." if len(found.bins) > _BINS else "",
            half=len(shown) > 1,
        )
