"""Describe counterfactuals: what would have to differ, how sure that is, and what it does not mean."""

from collections.abc import Iterator

import numpy as np

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Highlights, Mark, Page, Picture, Prose, Run, Table, Verdict
from unmask.report.pictures import mark_area
from unmask.report.text_runs import gap
from unmask.report.words import cell_text, count, label, name, number, percent, plural, quote, read, series
from unmask.workflows.counterfactuals.result import Change, Counterfactuals, Option

_NAMED, _LISTED, _DRAWN = 6, 60, 6
_CONTEXT = 200  # characters shown on each side of a change
_CAVEAT = (
    "This describes the model, not the world. It says what the model would answer to a different input. It does not "
    "say that such a change is possible or fair to ask for, or that it would change the real outcome."
)


@page_of.register
def counterfactuals_page(result: Counterfactuals) -> Page:
    title = f"{count(len(result.options), 'way')} to get {_goal(result)}"
    if not result.found:
        title = f"{'No allowed change gives' if result.proved else 'No change was found that gives'} {_goal(result)}"
    subtitle = f"As things are, the model's answer is {_outcome(result, result.answer, result.value)}."
    return Page(title, tuple(_blocks(result)), label(result.model, 100), subtitle)


def _after(change: Change) -> str:
    """In full: this is the very value that the model was asked about."""
    return cell_text(change.after, 60, column=change.part, beside=[change.after])


def _before(part: str, changes: list[Change]) -> str:
    """What a part holds now, with enough digits to tell it from what it is changed to."""
    own = [change for change in changes if change.part == part]
    return cell_text(own[0].before, 60, column=part, beside=[change.after for change in own])


def _ends(result: Counterfactuals) -> list[str | None]:
    """The ends of the wanted range, with enough digits to keep every answer on its own side of them."""
    options = [*result.options, *filter(None, [result.miss])]
    answers = [value for value in (result.value, *(option.value for option in options)) if value is not None]
    return [None if end is None else cell_text(end, beside=answers) for end in result.span or ()]


def _class(answer: object) -> str:
    text = label(str(answer).partition(", ")[0])
    return f"class {name(text)}" if text.lstrip("-").isdecimal() else name(text)


def _goal(result: Counterfactuals) -> str:
    if result.span is None:
        sure = "" if result.confidence is None else f" with at least {percent(result.confidence)} probability"
        return ("another answer" if result.target is None else _class(result.target)) + sure
    low, high = (None if end is None else name(end) for end in _ends(result))
    wanted = f"from {low} to {high}" if low and high else f"of at least {low}" if low else f"of at most {high}"
    return f"an answer {wanted}"


def _outcome(result: Counterfactuals, answer: object, value: float | None) -> str:
    if answer is not None:
        return _class(answer) + ("" if value is None else f" ({percent(value)})")
    if value is None:
        return "not a number"
    return name(number(value, digits=4, beside=[read(end) for end in _ends(result) if end is not None]))


def _phrase(change: Change) -> str:
    if change.before is None:
        return f"{label(change.part)} given as {name(_after(change))} instead of missing"
    link = "at" if isinstance(change.after, int | float) and not isinstance(change.after, bool) else "as"
    part = f"column {change.part}" if change.part.isdecimal() else label(change.part)
    return f"{part} {link} {name(_after(change))} instead of {_before(change.part, [change])}"


def _clause(result: Counterfactuals, option: Option) -> str:
    changes, more = option.changes[:_NAMED], len(option.changes[_NAMED:])
    rest = [count(more, "more change")] if more else []
    if result.form == "table":
        return f"with {series([*map(_phrase, changes), *rest])}"
    if result.form == "image":
        size = name(percent(round(option.distance, 3)))
        return f"with {size} of the picture ({count(len(option.changes), result.unit)}) {result.removal}"
    show = name if result.form == "array" else quote
    removed = [show(change.part) for change in changes if change.after is None]
    if result.form == "array":
        return f"with {series(removed + rest)} {result.removal}"
    swapped = [f"{show(change.after)} instead of {show(change.part)}" for change in changes if change.after is not None]
    groups = ("with", swapped), ("without", removed), ("with", rest)
    return series([f"{word} {series(items)}" for word, items in groups if items])


def _lead_sentences(result: Counterfactuals) -> Iterator[str]:
    if (miss := result.miss) is not None:
        if not miss.changes:
            yield "No change that was tried brought the model any closer."
        else:
            outcome = _outcome(result, miss.answer, miss.value)
            yield f"The nearest miss: {_clause(result, miss)}, the answer would be {outcome}."
    for place, option in enumerate(result.options):
        clause = _clause(result, option)
        opening = f"Or {clause}" if place else clause[0].upper() + clause[1:]
        unusual = "" if option.typical else " No row in the data is much like that."
        yield f"{opening}, the answer would be {_outcome(result, option.answer, option.value)}.{unusual}"


def _verdict(result: Counterfactuals) -> Verdict:
    if not result.found and result.proved:
        return Verdict("bad", "Proved impossible", "No input within the limits gets this answer. Wider limits might.")
    if not result.found:
        reason = f"The search ended after {count(result.calls, 'input')}. That is no proof that none exists"
        return Verdict("unknown", "None found", f"{reason}: wider limits or a larger budget may find one.")
    reason = "The model was asked about exactly what is shown."
    needed = all(option.needed for option in result.options)
    if needed:
        reason += " Every change is needed: undo any one, and the answer is lost"
        reason += " or the row is unlike the data." if result.kept_typical else "."
    else:
        reason += " The budget ran out before every change was shown to be needed."
    which = "The first" if len(result.options) > 1 else "It"
    if result.proved:
        reason += f" {which} is proved the nearest of all the allowed changes."
    else:
        reason += " A smaller change may exist."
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
    fixed = [label(part) for part, values, _, _ in result.allowed if values.startswith("fixed")]
    if len(fixed) > 12:
        fixed[12:] = [f"{len(fixed) - 12} more"]
    held = [f"Held as they are: {series(fixed)}."] if fixed else []
    yield Prose((_CAVEAT, *held, *result.notes), title="Good to know")


def _side_by_side(result: Counterfactuals, shown: list[tuple[str, Option]]) -> Table:
    changes = [change for _, option in shown for change in option.changes]
    now = list(dict.fromkeys(change.part for change in changes))
    after = [{change.part: name(_after(change)) for change in option.changes} for _, option in shown]
    rows = [(label(part), _before(part, changes), *(cells.get(part, "·") for cells in after)) for part in now[:_LISTED]]
    outcomes = [(result.answer, result.value), *((option.answer, option.value) for _, option in shown)]
    rows.append(("The model's answer", *(_outcome(result, *pair) for pair in outcomes)))
    caption = "A dot is a value that stays as it is."
    if len(now) > _LISTED:
        caption += f" {count(len(now) - _LISTED, 'more column')} changed."
    return Table(tuple(rows), ("Column", "Now", *(title for title, _ in shown)), title="Side by side", caption=caption)


def _sizes(result: Counterfactuals, shown: list[tuple[str, Option]]) -> Bars:
    def describe(change: Change) -> str:
        if change.after is None:
            return f"without {label(change.part, 24)}"
        return f"{label(change.part, 24)} → {_after(change)}"

    show = percent if result.form == "image" else number
    bars = []
    for title, option in shown:
        pieces = [
            (f"{title.removeprefix('Option ')}: {describe(change)}", change.distance) for change in option.changes
        ]
        if result.form == "image" or len(pieces) > _NAMED:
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
        caption = f"The model answers {_outcome(result, option.answer, option.value)}."
        yield Picture(np.asarray(option.picture), "The changed picture", title=title, caption=caption, half=True)
