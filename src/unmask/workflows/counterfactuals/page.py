"""Describe counterfactuals: what would have to differ, how sure that is, and what it does not mean."""

from collections.abc import Iterable, Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Highlights, Mark, Page, Picture, Prose, Run, Table, Verdict
from unmask.report.pictures import mark_area
from unmask.report.text_runs import gap
from unmask.report.words import count, label, name, number, percent, plural, series
from unmask.workflows.counterfactuals.result import Change, Counterfactuals, Option
from unmask.workflows.counterfactuals.wording import (
    NAMED,
    after_text,
    before_text,
    clause,
    goal_text,
    margin_text,
    outcome_text,
    robustness,
)

_LISTED, _DRAWN = 60, 6
_CONTEXT = 200  # characters shown on each side of a change
CAVEAT = (
    "This describes the model, not the world. It says what the model would answer to a different input. It does not "
    "say that such a change is possible or fair to ask for, or that it would change the real outcome."
)


@page_of.register
def counterfactuals_page(result: Counterfactuals) -> Page:
    title = f"{count(len(result.options), 'way')} to get {goal_text(result)}"
    if not result.found:
        title = (
            f"{'No allowed change gives' if result.proved else 'No change was found that gives'} {goal_text(result)}"
        )
    subtitle = f"As things are, the model's answer is {outcome_text(result, result.answer, result.value)}."
    return Page(title, tuple(_blocks(result)), label(result.model, 100), subtitle)


def _lead_sentences(result: Counterfactuals) -> Iterator[str]:
    if (miss := result.miss) is not None:
        if not miss.changes:
            yield "No change that was tried brought the model any closer."
        else:
            outcome = outcome_text(result, miss.answer, miss.value)
            yield f"The nearest miss: {clause(result, miss)}, the answer would be {outcome}."
    for place, option in enumerate(result.options):
        changes = clause(result, option)
        opening = f"Or {changes}" if place else changes[0].upper() + changes[1:]
        unusual = "" if option.typical else " No row in the data is much like that."
        if against := [label(change.part) for change in option.changes if change.against_trend]:
            unusual += f" For most rows, moving {series(against)} that way works against this answer."
        yield f"{opening}, the answer would be {outcome_text(result, option.answer, option.value)}.{unusual}"


def _verdict(result: Counterfactuals) -> Verdict:
    if not result.found and result.proved:
        return Verdict("bad", "Proved impossible", "No input within the limits gets this answer. Wider limits might.")
    if not result.found:
        reason = f"The search ended after {count(result.calls, 'input')}. That is no proof that none exists"
        return Verdict("unknown", "None found", f"{reason}: wider limits or a larger budget may find one.")
    reason = "The model was asked about exactly what is shown."
    needed = all(option.needed for option in result.options)
    each = "Each option" if len(result.options) > 1 else "It"
    if result.robust:
        reason += f" {robustness(result, each)}"
    elif result.margin:
        reason += f" {each} {margin_text(result)}."
    if result.robust is False:
        reason += (
            " No change was found that holds with room to spare, so a slightly different input may lose the answer."
        )
    if needed:
        reason += " Every change is needed: undo any one, and the answer is lost"
        reason += " or is a close call" if result.robust or result.margin else ""
        reason += " or the row is unlike the data." if result.kept_typical else "."
    else:
        reason += " The budget ran out before every change was shown to be needed."
    which = "The first" if len(result.options) > 1 else "It"
    if result.proved:
        among = "such" if result.robust or result.margin else "the allowed"
        reason += f" {which} is proved the nearest of all {among} changes."
    else:
        reason += " A smaller change may exist."
    if result.robust is False:
        return Verdict("caution", "Confirmed by the model, but fragile", reason)
    return Verdict("good" if needed else "caution", "Confirmed by the model", reason)


def _blocks(result: Counterfactuals) -> Iterator[Block]:
    yield Prose(tuple(_lead_sentences(result)), lead=True)
    yield _verdict(result)
    shown = [(f"Option {i}", option) for i, option in enumerate(result.options, 1)]
    if result.miss and result.miss.changes:
        shown.append(("Nearest miss", result.miss))
    if result.form == "text":
        yield from (_passage(result, title, option) for title, option in shown[:_DRAWN])
    elif result.form == "image":
        yield from _pictures(result, shown[:_DRAWN])
    elif shown and result.form == "table":
        yield _side_by_side(result, shown[:_DRAWN])
    if any(option.changes for _, option in shown):
        yield _sizes(result, shown)
    if result.allowed:
        rows = tuple(
            (label(part), label(values, 90), "–" if scale is None else number(scale), number(cost))
            for part, values, scale, cost in result.allowed[:_LISTED]
        )
        caption = "A change of one unit, or of category, adds the column's cost to the distance."
        if result.robust:
            caption += " A number that helps in one direction over real rows moved only that way."
        if len(result.allowed) > _LISTED:
            caption += f" The first {_LISTED} columns are listed."
        header = "Column", "Allowed values", "Unit (MAD)", "Cost"
        yield Table(rows, header, title="What could change", caption=caption, audience="expert")
    facts = (
        ("Search", series(result.routes) if result.routes else "none"),
        ("Proof", f"by {result.proof}" if result.proved else f"none: {result.obstacle}"),
        ("Inputs passed to the model", f"{result.calls:,} of a budget of {result.budget:,}"),
        ("Seed", str(result.seed)),
    )
    yield Table(facts, title="How it was found", audience="expert")
    yield Prose((CAVEAT, *held_fixed(result.fixed or ()), *result.notes), title="Good to know")


def held_fixed(parts: Iterable[str]) -> list[str]:
    """A sentence on the parts that could not change, if there are any."""
    fixed = list(map(label, parts))
    if len(fixed) > 12:
        fixed[12:] = [f"{len(fixed) - 12} more"]
    return [f"Held as they are: {series(fixed)}."] if fixed else []


def _side_by_side(result: Counterfactuals, shown: list[tuple[str, Option]]) -> Table:
    changes = [change for _, option in shown for change in option.changes]
    now = list(dict.fromkeys(change.part for change in changes))
    after = [{change.part: name(after_text(change)) for change in option.changes} for _, option in shown]
    rows = [
        (label(part), before_text(part, changes), *(cells.get(part, "·") for cells in after)) for part in now[:_LISTED]
    ]
    outcomes = [(result.answer, result.value), *((option.answer, option.value) for _, option in shown)]
    rows.append(("The model's answer", *(outcome_text(result, *pair, brief=True) for pair in outcomes)))
    caption = "A dot is a value that stays as it is."
    if result.cutoff:
        caption += f" The cut-off is {result.cutoff.percent}."
    if len(now) > _LISTED:
        caption += f" {count(len(now) - _LISTED, 'more column')} changed."
    return Table(tuple(rows), ("Column", "Now", *(title for title, _ in shown)), title="Side by side", caption=caption)


def _sizes(result: Counterfactuals, shown: list[tuple[str, Option]]) -> Bars:
    def describe(change: Change) -> str:
        if change.after is None:
            return f"without {label(change.part, 24)}"
        return f"{label(change.part, 24)} → {after_text(change)}"

    show = percent if result.form == "image" else number
    bars = []
    for title, option in shown:
        pieces = [
            (f"{title.removeprefix('Option ')}: {describe(change)}", change.distance)
            for change in option.changes
            if not change.derived
        ]
        if result.form == "image" or len(pieces) > NAMED:
            pieces = [(f"{title}: {count(len(pieces), result.unit)}", option.distance)]
        bars += [Bar(text, size, show(size), muted=not result.found) for text, size in pieces]
    caption = {
        "table": "A number's change counts in its column's MADs and a new category as 1, times any cost.",
        "image": "The share of the picture that is removed.",
    }.get(result.form, f"The number of {plural(result.unit)} that change.")
    return Bars(tuple(bars), title="How large each change is", caption=caption, audience="expert")


def _passage(result: Counterfactuals, title: str, option: Option) -> Highlights:
    text = result.text or ""
    runs: list[Run] = []
    done = 0

    def between(start: int, end: int) -> list[Run]:
        head = start + _CONTEXT if start else 0
        tail = end - _CONTEXT if end < len(text) else end
        if tail - head < _CONTEXT:
            return [Run(text[start:end])]
        return [Run(text[start:head]), gap(tail - head, "character"), Run(text[tail:end])]

    for change in option.changes[:_LISTED]:
        start, end = result.spans[change.place or 0]
        runs += [*between(done, start), Run(text[start:end], -1.0)]
        if change.after is not None:
            runs += [Run(" "), Run(str(change.after), 1.0)]
        done = end
    caption = f"Only the first {_LISTED} changes are marked." if len(option.changes) > _LISTED else ""
    runs += between(done, len(text))
    return Highlights(tuple(runs), 1.0, ("taken out", "put in"), "", title=title, caption=caption)


def _pictures(result: Counterfactuals, shown: list[tuple[str, Option]]) -> Iterator[Picture]:
    marks: tuple[Mark, ...] = ()
    caption = "As the model saw it."
    if shown:
        removed = [change.place or 0 for change in shown[0][1].changes]
        marks = (mark_area("1", -1.0, np.isin(np.asarray(result.regions), removed)),)
        caption += " What the first change removes is outlined."
    yield Picture(np.asarray(result.picture), "The picture", marks=marks, title="Now", caption=caption, half=True)
    for title, option in shown:
        caption = f"The model answers {outcome_text(result, option.answer, option.value)}."
        yield Picture(np.asarray(option.picture), "The changed picture", title=title, caption=caption, half=True)
