"""Describe an explanation as blocks: the answer, the verdict and the reasons first, then the evidence.

Unless the verdict is faithful, the sufficient and necessary sets come before it, since they hold regardless.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.result import page_of
from unmask.numerics.pair_terms import Pair
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Table
from unmask.report.words import aligned, count, factor, fixed, label, margin, number, percent
from unmask.workflows.check.page import evidence, verdict
from unmask.workflows.explain.graph_blocks import graph_blocks
from unmask.workflows.explain.image_blocks import explained_area, picture
from unmask.workflows.explain.input_blocks import heat_map, highlights
from unmask.workflows.explain.narration import Z95, Narrator
from unmask.workflows.explain.result import Explanation, Label
from unmask.workflows.explain.set_blocks import set_blocks

_PLAIN_BARS, _EXPERT_BARS, _CLASSES = 8, 15, 4
_LONGEST_REMAINDER = 3  # times the strongest part; a longer bar would dwarf the others
_SHORT_TEXT = 1200  # characters; a longer text goes below the bars
_SMALL_MAP = 1024  # parts
_NO_SIGNAL = "No signal: every value is zero."


@page_of.register
def explanation_page(explanation: Explanation) -> Page:
    narrator = Narrator(explanation)
    subject, subtitle = label(explanation.model, 100), " ".join(narrator.context())
    return Page(narrator.answer(), tuple(_blocks(narrator)), subject, subtitle)


def _blocks(narrator: Narrator) -> Iterator[Block]:
    e, faithful = narrator.e, narrator.verdict == "faithful"
    if not faithful:
        yield from set_blocks(narrator)
    yield verdict(e.check, half=len(e.probabilities) > 2 or e.area is not None, confirmed=bool(e.confirmed))
    if e.area is not None:
        yield explained_area(narrator)
    if len(e.probabilities) > 2:
        chances = [(narrator.short(name), p) for name, p in e.probabilities]
        marked = e.target if e.multi_label else e.prediction
        title = "Likeliest labels" if e.multi_label else "Likeliest answers"
        yield probability_bars(chances, narrator.short(e.target), narrator.short(marked), title)
    yield from reason_blocks(narrator)
    if e.interactions is not None:
        yield from _interactions(narrator, e.interactions)
    elif e.pairs:
        yield from _pairs(narrator)
    if faithful:
        yield from set_blocks(narrator)
    if e.check:
        yield from evidence(e.check)
    yield from _tables(e, narrator.short(e.target) != e.target)
    notes = [f"A removed {narrator.unit} is {e.removal}.", *e.notes]
    notes.append("The reasons describe this model on this input, not cause and effect in the world.")
    yield Prose(tuple(notes), title="Good to know")
    if e.check and e.check.notes:
        yield Prose(e.check.notes, title="Notes on the check", audience="expert")


def reason_blocks(narrator: Narrator, brief: bool = False, shared: dict[str, float] | None = None) -> Iterator[Block]:
    """The reasons in words, on the input and as bars. `brief` suits a page that holds several answers.

    `shared` has the colour scales that a picture shares with others.
    """
    e = narrator.e
    title = "Why" if narrator.verdict == "faithful" else "Claimed reasons"
    if narrator.verdict != "faithful" and e.confirmed is not None:
        title = "Tested reasons"
    yield Prose(narrator.reasons(), lead=not brief, drawn=e.confirmed is not None, title=title)
    bars = [_plain_bars(narrator), _expert_bars(narrator)]
    if e.text is not None and e.spans is not None:
        passage = highlights(narrator, e.text, e.spans, brief)
        yield from [passage, *bars] if len(e.text) <= _SHORT_TEXT else [*bars, passage]
    elif e.graph is not None:
        yield from [*graph_blocks(narrator, e.graph, brief), *bars]
    elif e.picture is not None:
        yield from [picture(narrator, brief, shared), *bars]
    elif e.shape is not None and len(e.parts) > 1 and narrator.peak and not (brief and len(e.parts) > _SMALL_MAP):
        yield from [heat_map(narrator, e.values, e.shape), *bars]
    else:
        yield from [*_input_bars(narrator), *bars]


def _input_bars(narrator: Narrator) -> Iterator[Block]:
    e = narrator.e
    if not (1 < len(e.inputs) < len(e.parts) and narrator.peak):
        return
    pieces = np.split(e.values, np.cumsum([size for _, size in e.inputs])[:-1])
    shares = [np.abs(values).sum() / np.abs(e.values).sum() for values in pieces]
    bars = [Bar(label(name), share, percent(share)) for (name, _), share in zip(e.inputs, shares, strict=True)]
    caption = "Of the sizes of all the effects, whichever their side."
    yield Bars(
        tuple(sorted(bars, key=lambda bar: -bar.value)[:_PLAIN_BARS]), title="The share of each input", caption=caption
    )


def _interactions(narrator: Narrator, halves: np.ndarray) -> Iterator[Block]:
    pairs = 2 * np.triu(halves, 1)
    peak = float(np.abs(pairs).max())
    title = _pairs_title(narrator)
    floor = 1e-6 * np.abs(halves).max()
    if peak <= floor:
        yield Prose(
            (f"No two {narrator.units} interact: each has the same effect whatever the other is.",), title=title
        )
        return
    top = np.unravel_index(np.argsort(-np.abs(pairs), axis=None, kind="stable")[:_PLAIN_BARS], pairs.shape)
    bars = tuple(
        _pair_bar(narrator, (i, j, pairs[i, j]), peak) for i, j in zip(*top, strict=True) if abs(pairs[i, j]) > floor
    )
    caption = (
        f"What a pair does beyond its two {narrator.units} apart. The bars above already include it, half in each."
    )
    if narrator.peak:
        caption += f" The strongest is {peak / narrator.peak:.0%} as large as the longest of those."
    if not narrator.e.exact:
        caption += " These are estimates, and small ones could be noise."
    yield from both_views(
        Bars(bars, narrator.sides, narrator.axis, title=title, caption=caption), narrator.in_output_units
    )


def _pairs(narrator: Narrator) -> list[Bars]:
    e = narrator.e
    peak = max(abs(value) for _, _, value in e.pairs)
    bars = tuple(_pair_bar(narrator, pair, peak) for pair in e.pairs)
    caption = f"What a pair does beyond its two {narrator.units} apart."
    if e.confirmed_pairs is not None:
        bars = tuple(replace(bar, muted=not bar.tags) for bar in bars)
    if any(bar.muted for bar in bars):
        caption += " Hollow bars could not be confirmed."
    block = Bars(bars, narrator.sides, narrator.axis, title=_pairs_title(narrator), caption=caption)
    return both_views(block, narrator.in_output_units)


def _pairs_title(narrator: Narrator) -> str:
    return f"{narrator.units.capitalize()} that act together{doubt(narrator.verdict)}"


def _pair_bar(narrator: Narrator, pair: Pair, peak: float) -> Bar:
    *members, value = pair
    return Bar(
        " × ".join(label(narrator.e.parts[index]) for index in pair[:2]),
        value,
        aligned(value, peak),
        ", ".join(filter(None, map(narrator.detail, pair[:2]))),
        tags="".join(letter for letter, other in narrator.pairs.items() if set(other[:2]) == set(members)),
    )


def both_views(block: Bars, in_output_units: bool) -> list[Bars]:
    """The bars. Unless they are in the output's units, the plain view gets a copy without numbers."""
    if in_output_units:
        return [block]
    bare = tuple(replace(bar, text="") for bar in block.bars)
    return [replace(block, bars=bare, axis="", audience="plain"), replace(block, audience="expert")]


def doubt(verdict: str | None) -> str:
    """What follows the title of a chart that did not pass the check."""
    return {"faithful": "", None: " (not checked)"}.get(verdict, f" (check: {verdict})")


def probability_bars(
    chances: Sequence[tuple[Label | None, float]], target: Label | None, marked: Label | None, title: str
) -> Bars:
    """The likeliest classes and the target. Only the `marked` class has a solid bar."""
    shown = [pair for rank, pair in enumerate(chances) if rank < _CLASSES or pair[0] == target]
    bars = tuple(Bar(label(name, 40), p, percent(p), muted=name != marked) for name, p in shown)
    return Bars(bars, reach=(1.0,), title=title, half=True)


def _names(narrator: Narrator, most: int) -> Iterator[tuple[int, str, str]]:
    """The index, label and detail of the strongest parts. A single leftover gets a bar too."""
    for index in narrator.order[: most + (len(narrator.order) == most + 1)]:
        yield index, label(narrator.e.parts[index], 90), narrator.detail(index)


def _title(narrator: Narrator, scale: str = "") -> str:
    if narrator.sensitivity:
        measure = "Sensitivity to"
    elif narrator.is_mask:
        measure = "Mask on"
    else:
        measure = "Share of" if narrator.e.method == "excitation_backprop" else "Effect of"
    return f"{measure} each {narrator.unit}{scale and f', in {scale}'}{doubt(narrator.verdict)}"


def _plain_bars(narrator: Narrator) -> Bars:
    """Numbers appear only where they are in the reader's own units and add up to the answer."""
    e = narrator.e
    points = narrator.adds_up and e.scale == "probability"
    amounts = narrator.adds_up and narrator.in_output_units
    bars = []
    toward_class = narrator.classifies and not (narrator.sensitivity or narrator.explains_probability)
    directions = ("against", "toward") if toward_class else ("lowers", "raises")

    def figure(value: float, reach: float = 0.0) -> str:
        if narrator.multiplies:
            return factor(value)
        if points:
            return _points(value, narrator.peak, reach)
        return aligned(value, narrator.peak, error=reach) if amounts else directions[value > 0]

    for index, name, detail in _names(narrator, _PLAIN_BARS):
        value, reach = float(narrator.values[index]), Z95 * float(narrator.errors[index])
        if not narrator.clear[index]:
            text = "unclear" if value or narrator.errors[index] else "none"
        elif narrator.unsigned or narrator.is_mask:
            text = ""
        else:
            text = figure(value, reach)
        bars.append(Bar(name, value, text, detail, muted=not narrator.clear[index], tags=narrator.tags(index)))
    remainder, rest = _remainder(narrator, len(bars), figure)
    bars += remainder
    caption = _plain_caption(narrator, points, amounts)
    if any(bar.muted and bar.value for bar in bars):
        caption += " Hollow bars could be noise."
    if any(bar.tags for bar in bars):
        caption += f" {narrator.pair_key}"
    noise = Z95 * float(np.max(narrator.errors, where=np.isfinite(narrator.errors), initial=0))
    return Bars(
        tuple(bars),
        narrator.sides if narrator.sides[0] else None,
        reach=() if narrator.clear.any() else (noise,),  # or the largest of the noise would fill the chart
        rest=rest,
        title=_title(narrator),
        caption=caption,
        audience="plain",
    )


def _remainder(narrator: Narrator, shown: int, figure: Callable[[float, float], str]) -> tuple[list[Bar], str]:
    """For the parts without a bar of their own: one bar for their total where values add up, or else a line."""
    others = narrator.order[shown:]
    if not len(others):
        return [], ""
    name, total = count(len(others), f"other {narrator.unit}"), float(narrator.values[others].sum())
    if not narrator.e.additive:
        return [], f"{name}, none with a longer bar"
    # All the values have a known total, so this one's error is that of the bars too.
    error = min(float(np.linalg.norm(narrator.errors[part])) for part in (others, narrator.order[:shown]))
    text = figure(total, Z95 * error) if total else "none"
    if abs(total) > _LONGEST_REMAINDER * narrator.peak:
        return [], f"{name}, none with a longer bar; together they far outweigh the longest: {text}"
    return [Bar(name, total, text, "together", muted=abs(total) < Z95 * error)], ""


def _points(value: float, peak: float, error: float = 0.0) -> str:
    """A change of probability, in percentage points."""
    figure = fixed(100 * value, 1, error=100 * error) if peak >= 0.01 else number(100 * value, signed=True, digits=2)
    return f"{figure} points"


def _plain_caption(narrator: Narrator, points: bool, amounts: bool) -> str:
    e = narrator.e
    if not narrator.peak:
        return _NO_SIGNAL
    if narrator.sensitivity:
        return "A longer bar means that a small change matters more, not that it caused the answer."
    if e.method == "excitation_backprop":
        return "A longer bar is a larger share of the evidence for the answer. Evidence against it is not shown."
    if narrator.is_mask:
        return f"A longer bar means that the answer needs the {narrator.unit} more."
    if e.cutoff and e.contrast and narrator.adds_up and e.probabilities:
        return _decision_caption(narrator, e.cutoff, points)
    if narrator.multiplies:
        start, end = (number(math.exp(x), digits=4) for x in (e.base, e.output))
        return (
            f"The typical {narrator.quantity}, a geometric mean, is {start}. The {narrator.units} multiply it to {end}."
        )
    if not (points or amounts):
        return "A longer bar is a stronger push."
    start, end = (percent(x) if points else number(x, digits=4) for x in (e.base, e.output))
    if points and narrator.is_lead:
        start, end = (_points(x, 1) for x in (e.base, e.output))
    total = (
        f"With every {narrator.unit} removed, {narrator.measure} is {start}. The {narrator.units} bring it to {end}."
    )
    return f"{total} A point is one percentage point." if points else total


def _decision_caption(narrator: Narrator, cutoff: Cutoff, points: bool) -> str:
    """How the bars lead across the cut-off, on the one class's probability."""
    e, name = narrator.e, narrator.label_name
    end = cutoff.against(cutoff.shown(*e.probabilities[0][::-1]))
    if not points:
        return f"A longer bar is a stronger push. Together they bring the probability of {name(cutoff.label)} to {end}."
    start = cutoff.percents(cutoff.shown(e.base, e.target))[0]
    return (
        f"For the rows that got {name(cutoff.other(e.prediction))}, the probability of {name(cutoff.label)} averages "
        f"{start}. The {narrator.units} bring it to {end}. A point is one percentage point toward {name(e.target)}."
    )


def _expert_bars(narrator: Narrator) -> Bars:
    e, axis = narrator.e, narrator.axis
    bars = []
    for index, name, detail in _names(narrator, _EXPERT_BARS):
        value, reach = float(narrator.values[index]), Z95 * float(narrator.errors[index])
        text, interval = aligned(value, narrator.peak, error=reach), None
        if not math.isfinite(reach):
            text += " ± unknown"
        elif reach:
            text += f" ± {margin(reach, narrator.peak)}"
            interval = (value - reach, value + reach)
        if narrator.multiplies:
            text += f" ({factor(value)})"
        bars.append(Bar(name, value, text, detail, interval, not narrator.clear[index], narrator.tags(index)))
    remainder, rest = _remainder(narrator, len(bars), lambda value, reach: aligned(value, narrator.peak, error=reach))
    bars += remainder
    caption = " ".join(_expert_caption(narrator, any(bar.muted and bar.value for bar in bars)))
    if any(bar.tags for bar in bars):
        caption += f" {narrator.pair_key}"
    title = _title(narrator, axis if axis == e.scale else "")
    return Bars(
        tuple(bars),
        narrator.sides if narrator.sides[0] else None,
        axis,
        rest=rest,
        title=title,
        caption=caption,
        audience="expert",
    )


def _expert_caption(narrator: Narrator, hollow: bool) -> Iterator[str]:
    e = narrator.e
    base, output = number(e.base, digits=4), number(e.output, digits=4)
    if not narrator.peak:
        yield _NO_SIGNAL
    if narrator.adds_up and e.raw_output is not None:
        prediction = number(e.raw_output, digits=4)
        yield f"The values lead from the base, {base}, to {output}, which stands for a prediction of {prediction}."
    elif narrator.adds_up:
        yield f"The values lead from the base, {base}, to the output, {output}."
    elif e.additive:
        yield f"The values should lead from {base} to {output}, but miss by {number(abs(narrator.shortfall))}."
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
    facts: dict[str, Any] = {"method": e.method, "exact": e.exact, "scale": e.scale, "base": e.base, "output": e.output}
    if e.cutoff:
        facts["cut-off"] = e.cutoff.value
    if shortened:
        facts["class"] = str(e.target)
    for name, members in (("sufficient", e.sufficient), ("necessary", e.necessary)):
        if members:
            facts[name] = tuple(e.parts[index] for index in members)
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
