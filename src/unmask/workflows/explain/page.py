"""Describe an explanation as blocks: the answer, the verdict and the reasons first, then the evidence."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Table
from unmask.report.words import aligned, count, label, number, percent
from unmask.workflows.check.page import evidence, verdict
from unmask.workflows.explain.graph_blocks import graph_blocks
from unmask.workflows.explain.image_blocks import picture
from unmask.workflows.explain.input_blocks import heat_map, highlights
from unmask.workflows.explain.narration import Z95, Reading
from unmask.workflows.explain.result import Explanation

_PLAIN_BARS, _EXPERT_BARS, _CLASSES = 8, 15, 4
_SHORT_TEXT = 1200  # characters; a longer text goes below the bars
_SMALL_MAP = 1024  # parts
_NO_SIGNAL = "No signal: every value is zero."


@page_of.register
def explanation_page(explanation: Explanation) -> Page:
    reading = Reading(explanation)
    subject, subtitle = label(explanation.model, 100), " ".join(reading.context())
    return Page(reading.answer(), tuple(_blocks(reading)), subject, subtitle)


def _blocks(reading: Reading) -> Iterator[Block]:
    e = reading.e
    yield verdict(e.check, half=len(e.probabilities) > 2)
    if len(e.probabilities) > 2:
        yield _probabilities(reading)
    yield from reason_blocks(reading)
    if e.interactions is not None:
        yield from _interactions(reading, e.interactions)
    if e.check:
        yield from evidence(e.check)
    yield from _tables(e, reading.short(e.target) != e.target)
    notes = [f"A removed {reading.unit} is {e.removal}.", *e.notes]
    notes.append("The reasons describe this model on this input, not cause and effect in the world.")
    yield Prose(tuple(notes), title="Good to know")
    if e.check and e.check.notes:
        yield Prose(e.check.notes, title="Notes on the check", audience="expert")


def reason_blocks(reading: Reading, brief: bool = False, shared: dict[str, float] | None = None) -> Iterator[Block]:
    """The reasons in words, on the input and as bars. `brief` suits a page that holds several answers.

    `shared` has the colour scales that a picture shares with others.
    """
    e = reading.e
    yield Prose(reading.reasons(), lead=not brief, title="Why" if reading.verdict == "faithful" else "Claimed reasons")
    bars = [_plain_bars(reading), _expert_bars(reading)]
    if e.text is not None and e.spans is not None:
        passage = highlights(reading, e.text, e.spans, brief)
        yield from [passage, *bars] if len(e.text) <= _SHORT_TEXT else [*bars, passage]
    elif e.graph is not None:
        yield from [*graph_blocks(reading, e.graph, brief), *bars]
    elif e.picture is not None:
        yield from [picture(reading, brief, shared), *bars]
    elif e.shape is not None and len(e.parts) > 1 and reading.peak and not (brief and len(e.parts) > _SMALL_MAP):
        yield from [heat_map(reading, e.values, e.shape), *bars]
    else:
        yield from bars


def _interactions(reading: Reading, halves: np.ndarray) -> Iterator[Block]:
    whole = 2 * np.triu(halves, 1)
    peak, title = float(np.abs(whole).max()), f"{reading.units.capitalize()} that act together{doubt(reading.verdict)}"
    floor = 1e-6 * np.abs(halves).max()
    if peak <= floor:
        yield Prose((f"No two {reading.units} interact: each has the same effect whatever the other is.",), title=title)
        return
    top = np.unravel_index(np.argsort(-np.abs(whole), axis=None, kind="stable")[:_PLAIN_BARS], whole.shape)
    bars = tuple(
        Bar(
            " × ".join(label(reading.e.parts[k], 40) for k in (i, j)),
            whole[i, j],
            aligned(whole[i, j], peak),
            ", ".join(filter(None, map(reading.detail, (i, j)))),
        )
        for i, j in zip(*top, strict=True)
        if abs(whole[i, j]) > floor
    )
    caption = f"What a pair does beyond its two {reading.units} apart. The bars above already include it, half in each."
    if reading.peak:
        caption += f" The strongest is {peak / reading.peak:.0%} as large as the longest of those."
    caption += "" if reading.e.exact else " These are estimates, and small ones could be noise."
    yield from both_views(Bars(bars, reading.sides, reading.axis, title=title, caption=caption), reading.own_units)


def both_views(block: Bars, own_units: bool) -> list[Bars]:
    """The bars, whose numbers a plain reader sees only if they are in the reader's own units."""
    if own_units:
        return [block]
    bare = tuple(replace(bar, text="") for bar in block.bars)
    return [replace(block, bars=bare, axis="", audience="plain"), replace(block, audience="expert")]


def doubt(verdict: str | None) -> str:
    """What follows the title of a chart that did not pass the check."""
    return {"faithful": "", None: " (not checked)"}.get(verdict, f" (check: {verdict})")


def _probabilities(reading: Reading) -> Bars:
    e = reading.e
    shown = [pair for rank, pair in enumerate(e.probabilities) if rank < _CLASSES or pair[0] == e.target]
    marked = e.target if e.multi_label else e.prediction
    bars = tuple(Bar(label(reading.short(name), 40), p, percent(p), muted=name != marked) for name, p in shown)
    return Bars(bars, reach=(1.0,), title="Likeliest labels" if e.multi_label else "Likeliest answers", half=True)


def _names(reading: Reading, most: int) -> Iterator[tuple[int, str, str]]:
    """The index, label and detail of the strongest parts. A single leftover gets a bar too."""
    for index in reading.order[: most + (len(reading.order) == most + 1)]:
        yield index, label(reading.e.parts[index], 90), reading.detail(index)


def _title(reading: Reading, scale: str = "") -> str:
    measure = "Share of" if reading.e.method == "excitation_backprop" else "Effect of"
    measure = "Mask on" if reading.axis == "mask" else measure
    measure = "Sensitivity to" if reading.sensitivity else measure
    return f"{measure} each {reading.unit}{scale and f', in {scale}'}{doubt(reading.verdict)}"


def _plain_bars(reading: Reading) -> Bars:
    """Numbers appear only where they are in the reader's own units and add up to the answer."""
    e, bars = reading.e, []
    points = reading.adds_up and e.scale == "probability"
    amounts = reading.adds_up and e.scale == "raw" and not reading.classifies
    directions = ("against", "toward") if reading.classifies and not reading.sensitivity else ("lowers", "raises")
    for index, name, detail in _names(reading, _PLAIN_BARS):
        value = float(reading.values[index])
        if not reading.clear[index]:
            text = "unclear" if value or reading.errors[index] else "none"
        elif reading.unsigned or reading.axis == "mask":
            text = ""
        elif points:
            text = f"{100 * value:+.1f} points" if reading.peak >= 0.01 else f"{100 * value:+.2g} points"
        else:
            text = aligned(value, reading.peak) if amounts else directions[value > 0]
        bars.append(Bar(name, value, text, detail, muted=not reading.clear[index]))
    caption = "A longer bar is a stronger push."
    if not reading.peak:
        caption = _NO_SIGNAL
    elif reading.sensitivity:
        caption = "A longer bar means that a small change matters more, not that it caused the answer."
    elif e.method == "excitation_backprop":
        caption = "A longer bar is a larger share of the evidence for the answer. Evidence against it is not shown."
    elif reading.axis == "mask":
        caption = f"A longer bar means that the answer needs the {reading.unit} more."
    elif points or amounts:
        start, end = (percent(x) if points else number(x, digits=4) for x in (e.base, e.output))
        caption = f"With every {reading.unit} removed, {reading.measure} is {start}."
        caption += f" The {reading.units} bring it to {end}."
        caption += " A point is one percentage point." * points
    if any(bar.muted and bar.value for bar in bars):
        caption += " Hollow bars could be noise."
    rest = ""
    if len(others := reading.values[reading.order[len(bars) :]]):
        rest = f"{count(len(others), f'other {reading.unit}')}, none with a longer bar"
        rest += "; together they outweigh the longest" * bool(e.additive and abs(others.sum()) > reading.peak)
    return Bars(
        tuple(bars),
        reading.sides if reading.sides[0] else None,
        rest=rest,
        title=_title(reading),
        caption=caption,
        audience="plain",
    )


def _expert_bars(reading: Reading) -> Bars:
    e, bars, axis = reading.e, [], reading.axis
    for index, name, detail in _names(reading, _EXPERT_BARS):
        value, reach = float(reading.values[index]), Z95 * float(reading.errors[index])
        text, interval = aligned(value, reading.peak), None
        if not math.isfinite(reach):
            text += " ± unknown"
        elif reach:
            text += f" ± {aligned(reach, reading.peak, signed=False)}"
            interval = (value - reach, value + reach)
        bars.append(Bar(name, value, text, detail, interval, muted=not reading.clear[index]))
    rest = ""
    if len(others := reading.values[reading.order[len(bars) :]]):
        total = f", together {aligned(others.sum(), reading.peak)}" * e.additive
        rest = f"{count(len(others), f'other {reading.unit}')}{total}, none beyond ±{number(abs(others).max())}"
    caption = " ".join(_expert_caption(reading, any(bar.muted and bar.value for bar in bars)))
    title = _title(reading, axis if axis == e.scale else "")
    return Bars(
        tuple(bars),
        reading.sides if reading.sides[0] else None,
        axis,
        rest=rest,
        title=title,
        caption=caption,
        audience="expert",
    )


def _expert_caption(reading: Reading, hollow: bool) -> Iterator[str]:
    e = reading.e
    base, output = number(e.base, digits=4), number(e.output, digits=4)
    if not reading.peak:
        yield _NO_SIGNAL
    if reading.adds_up:
        yield f"The values lead from the base, {base}, to the output, {output}."
    elif e.additive:
        yield f"The values should lead from {base} to {output}, but miss by {number(abs(reading.shortfall))}."
    elif e.method == "excitation_backprop":
        yield "These values are shares, not amounts of the output."
    else:
        yield "These values are not meant to add up to the output."
    if e.errors is None:
        yield "The method gives no error estimate."
    elif e.errors.any():
        yield "Error bars are 95% intervals."
    if hollow:
        yield f"Hollow bars could be noise, allowing for {len(e.parts):,} comparisons."


def _tables(e: Explanation, shortened: bool) -> Iterator[Table]:
    facts = {"method": e.method, "exact": e.exact, "scale": e.scale, "base": e.base, "output": e.output}
    facts |= {"class": str(e.target)} if shortened else {}
    yield settings_table([*facts.items(), ("model calls", e.calls), ("seed", str(e.seed)), *e.settings.items()])
    if e.tried:
        header = ("method", "calls", "verdict", "score")
        attempts = tuple(tuple(_cell(attempt.get(key)) for key in header) for attempt in e.tried)
        yield Table(attempts, header, title="What was tried", audience="expert")


def settings_table(rows: list[tuple[str, Any]]) -> Table:
    settings = tuple((label(key.replace("_", " ")), _cell(value)) for key, value in rows)
    return Table(settings, title="Method and settings", audience="expert", half=True)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else number(value, digits=4)
    if isinstance(value, tuple):
        return label(", ".join(map(_cell, value[:50])) or "none", 200)
    return "none" if value is None else label(value, 200)
