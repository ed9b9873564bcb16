"""The slices side by side, each one explained, and the worst errors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Picture, Prose, Table
from unmask.report.words import count, label, number, percent, plural, series
from unmask.workflows.evaluation.section import concern_blocks
from unmask.workflows.explain.image_blocks import picture
from unmask.workflows.explain.input_blocks import heat_map, highlights
from unmask.workflows.explain.narration import Narrator
from unmask.workflows.explain.page import doubt
from unmask.workflows.slices.result import Confusion, Mistake, Slice, Slices


@page_of.register
def slices_page(result: Slices) -> Page:
    overall = f"The {result.measure} over all {plural(result.unit)} is {result.amount(result.error)}."
    subject = f"Slices of {count(result.size, result.unit)} for {label(result.model)}"
    subtitle = f"{result.cutoff.rule()} {overall}" if result.cutoff else overall
    return Page("Where does the model do worst?", tuple(_blocks(result)), subject, subtitle)


def _blocks(result: Slices) -> Iterator[Block]:
    failing = [concern for concern in result.concerns if concern.level != "low"]
    yield from concern_blocks(failing) if failing else [Prose((result.headline,), lead=True, drawn=not result.slices)]
    if result.slices:
        yield _overview(result)
    elif result.error:
        units = plural(result.unit)
        yield Prose((f"One may still exist: confirming it takes ten {units} or more, even if nearly all are wrong.",))
    if result.task == "multiclass" and result.confusions:
        yield Prose((f"The commonest confusions: {_confusions(result.confusions)}.",))
    for place, found in enumerate(result.slices, 1):
        yield Prose(tuple(_account(result, found)), title=f"Slice {place}", half=True)
        yield _reliance(result, found)
        yield from _mistakes(result, found.mistakes, f"The worst errors in slice {place}")
    shown = {mistake.row for found in result.slices for mistake in found.mistakes}
    others = tuple(mistake for mistake in result.mistakes if mistake.row not in shown)
    yield from _mistakes(result, others, "The worst of the other errors" if shown else "The worst errors")
    if result.notes:
        yield Prose(result.notes, title="Notes")


def _overview(result: Slices) -> Block:
    bars = [
        Bar(f"{place}. {s.description}", s.held_out, result.amount(s.held_out), count(len(s.rows), result.unit))
        for place, s in enumerate(result.slices, 1)
    ]
    bars.append(Bar("All", result.error, result.amount(result.error), count(result.size, result.unit), muted=True))
    caption = f"Each was found on one half of the {plural(result.unit)} and confirmed on the other. They may overlap."
    return Bars(tuple(bars), title=f"The held-out {result.measure} in each slice", caption=caption)


def _confusions(confusions: tuple[Confusion, ...]) -> str:
    return series([f"{c.truth} taken for {c.answer} ({count(c.times, 'time')})" for c in confusions])


def _account(result: Slices, found: Slice) -> Iterator[str]:
    units, (low, high) = plural(result.unit), map(result.amount, found.interval)
    share = min(len(found.rows) * found.error / (result.size * result.error), 1)
    yield (
        f"The slice where {found.description} holds {percent(len(found.rows) / result.size)} of the {units} and "
        f"{percent(share)} of the error. On its held-out {units}, the {result.measure} is "
        f"{result.amount(found.held_out)} (95% interval: {low} to {high})."
    )
    if found.confusions:
        yield f"Its commonest errors: {_confusions(found.confusions[:2])}."
    if found.bias is not None:
        yield f"On average the model is {number(abs(found.bias))} too {'high' if found.bias > 0 else 'low'} there."


def _reliance(result: Slices, found: Slice) -> Block:
    title = "What the model leans on there"
    if not found.reliance:
        return Prose((f"Its output did not move when {result.removal}.",), title=title, half=True)
    scale, unit = (1, "output") if result.task == "regression" else (100, "probability, in points,")
    amount = partial(number, digits=2)
    bars = tuple(
        Bar(label(r.part), r.here, f"{amount(scale * r.here)} (overall {amount(scale * r.overall)})")
        for r in found.reliance
    )
    return Bars(bars, title=title, caption=f"The mean change in the {unit} when {result.removal}.", half=True)


def _mistakes(result: Slices, mistakes: tuple[Mistake, ...], title: str) -> Iterator[Block]:
    """Texts and pictures are drawn with their reasons; other inputs share a table."""
    rows, drawn, unit = [], list[Block](), result.unit.capitalize()
    for mistake in mistakes:
        if (e := mistake.explanation) is None:
            rows.append((mistake.name, mistake.truth, mistake.answer, f"It cannot be explained. {mistake.failure}"))
            continue
        narrator = Narrator(e)
        reasons, chance = " ".join(narrator.reasons()), dict[object, float](e.probabilities).get(e.prediction)
        answer = mistake.answer if chance is None or e.multi_label else f"{mistake.answer} ({percent(chance)})"
        caption = f"{unit} {mistake.name} is labelled {mistake.truth}, but the model answered {answer}."
        if e.text is not None and e.spans:
            drawn.append(
                replace(highlights(narrator, e.text, e.spans, brief=True), title="", caption=f"{caption} {reasons}")
            )
        elif e.picture is not None:
            drawn.append(replace(picture(narrator, brief=True), title="", caption=f"{caption} {reasons}", half=True))
        elif mistake.picture is not None and e.shape:
            drawn.append(Picture(mistake.picture, caption, caption=caption, half=True))
            why = f"Why it answered so{doubt(narrator.verdict)}"
            drawn.append(replace(heat_map(narrator, e.values, e.shape), title=why, half=True))
        else:
            rows.append((mistake.name, mistake.truth, answer, reasons))
    header = (unit, "Label", "Answer", "Reasons for the answer")
    blocks = [*drawn, *([Table(tuple(rows), header)] if rows else [])]
    yield from (replace(block, title=title) if place == 0 else block for place, block in enumerate(blocks))
