"""Describe counterfactuals as a letter: what would have to differ, how sure that is, and what it does not mean."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Highlights, Mark, Page, Picture, Prose, Run, Table, Verdict
from unmask.report.words import count, label, name, number, percent, plural, series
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


def _value(cell: object) -> str:
    """In full: these are the very values that the model was asked about."""
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return "missing" if cell is None else label(cell)
    cell = int(cell) if float(cell).is_integer() and abs(cell) < 1e15 else cell
    return f"{cell:,}" if abs(cell) >= 10_000 else str(cell)


def _class(answer: object) -> str:
    text = label(str(answer).partition(", ")[0])
    return f"class {name(text)}" if text.lstrip("-").isdecimal() else name(text)


def _goal(result: Counterfactuals) -> str:
    if result.span is None:
        sure = "" if result.confidence is None else f" with at least {percent(result.confidence)} probability"
        return ("another answer" if result.target is None else _class(result.target)) + sure
    low, high = (None if end is None else name(_value(end)) for end in result.span)
    wanted = f"from {low} to {high}" if low and high else f"of at least {low}" if low else f"of at most {high}"
    return f"an answer {wanted}"


def _outcome(result: Counterfactuals, answer: object, value: float | None) -> str:
    if answer is not None:
        return _class(answer) + ("" if value is None else f" ({percent(value)})")
    if value is None:
        return "not a number"
    # With enough digits to stay on its own side of the range's ends.
    ends = [end for end in result.span or () if end is not None]
    forms = (number(value, digits=digits) for digits in range(4, 18))
    true = (own for own in forms if all(np.sign(float(own.replace(",", "")) - e) == np.sign(value - e) for e in ends))
    return name(next(true, repr(value)))


def _phrase(change: Change) -> str:
    if change.before is None:
        return f"{label(change.part)} given as {name(_value(change.after))} instead of missing"
    link = "at" if isinstance(change.after, int | float) and not isinstance(change.after, bool) else "as"
    part = f"column {change.part}" if change.part.isdecimal() else label(change.part)
    return f"{part} {link} {name(_value(change.after))} instead of {_value(change.before)}"


def _clause(result: Counterfactuals, option: Option) -> str:
    changes, more = option.changes[:_NAMED], len(option.changes[_NAMED:])
    rest = [count(more, "more change")] * bool(more)
    if result.form == "table":
        return f"with {series([*map(_phrase, changes), *rest])}"
    if result.form == "image":
        size = name(percent(round(option.distance, 3)))
        return f"with {size} of the picture ({count(len(option.changes), result.unit)}) {result.removal}"
    quote = name if result.form == "array" else lambda words: f"“{name(words)}”"
    gone = [quote(own.part) for own in changes if own.after is None]
    swapped = [f"{quote(own.after)} instead of {quote(own.part)}" for own in changes if own.after is not None]
    if result.form == "array":
        return f"with {series(gone + rest)} {result.removal}"
    halves = [f"with {series(swapped)}"] if swapped else []
    return series(halves + ([f"without {series(gone)}"] if gone else []) + [f"with {own}" for own in rest])


def _letter(result: Counterfactuals) -> Iterator[str]:
    if (miss := result.miss) is not None:
        if not miss.changes:
            yield "No change that was tried brought the model any closer."
        else:
            outcome = _outcome(result, miss.answer, miss.value)
            yield f"The nearest miss: {_clause(result, miss)}, the answer would be {outcome}."
    for place, own in enumerate(result.options):
        clause = _clause(result, own)
        opening = f"Or {clause}" if place else clause[0].upper() + clause[1:]
        unusual = " No row in the data is much like that." * (not own.typical)
        yield f"{opening}, the answer would be {_outcome(result, own.answer, own.value)}.{unusual}"


def _verdict(result: Counterfactuals) -> Verdict:
    if not result.found and result.proved:
        return Verdict("bad", "Proved impossible", "No input within the limits gets this answer. Wider limits might.")
    if not result.found:
        reason = f"The search ended after {count(result.calls, 'input')}. That is no proof that none exists"
        return Verdict("unknown", "None found", f"{reason}: wider limits or a larger budget may find one.")
    reason = "The model was asked about exactly what is shown."
    needed = all(own.needed for own in result.options)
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
    yield Prose(tuple(_letter(result)), lead=True)
    yield _verdict(result)
    shown = [(f"Option {i}", own) for i, own in enumerate(result.options, 1)]
    shown += [("Nearest miss", result.miss)] if result.miss and result.miss.changes else []
    if result.form == "text":
        yield from (_passage(result, title, own) for title, own in shown[:_DRAWN])
    elif result.form == "image":
        yield from _pictures(result, shown[:_DRAWN])
    elif shown and result.form == "table":
        yield _side_by_side(result, shown[:_DRAWN])
    if any(own.changes for _, own in shown):
        yield _sizes(result, shown)
    if result.allowed:
        rows = tuple(
            (label(part), label(told, 90), "–" if scale is None else number(scale), number(cost))
            for part, told, scale, cost in result.allowed[:_LISTED]
        )
        caption = "A change of one unit, or of category, adds the column's cost to the distance."
        caption += f" The first {_LISTED} columns are listed." * (len(result.allowed) > _LISTED)
        header = "Column", "Allowed values", "Unit (MAD)", "Cost"
        yield Table(rows, header, title="What could change", caption=caption, audience="expert")
    facts = (
        ("Search", series(result.routes) if result.routes else "none"),
        ("Proof", f"by {result.proof}" if result.proved else f"none: {result.obstacle}"),
        ("Inputs passed to the model", f"{result.calls:,} of a budget of {result.budget:,}"),
        ("Seed", str(result.seed)),
    )
    yield Table(facts, title="How it was found", audience="expert")
    fixed = [label(part) for part, told, _, _ in result.allowed if told.startswith("fixed")]
    held = (
        [f"Held as they are: {series(fixed[:12] + [f'{len(fixed) - 12} more'] * (len(fixed) > 12))}."] if fixed else []
    )
    yield Prose((_CAVEAT, *held, *result.notes), title="Good to know")


def _side_by_side(result: Counterfactuals, shown: list[tuple[str, Option]]) -> Table:
    now = {change.part: change.before for _, own in shown for change in own.changes}
    after = [{change.part: name(_value(change.after)) for change in own.changes} for _, own in shown]
    rows = [(label(part), _value(now[part]), *(own.get(part, "·") for own in after)) for part in list(now)[:_LISTED]]
    outcomes = [(result.answer, result.value), *((own.answer, own.value) for _, own in shown)]
    rows.append(("The model's answer", *(_outcome(result, *own) for own in outcomes)))
    caption = "A dot is a value that stays as it is."
    caption += f" {count(len(now) - _LISTED, 'more column')} changed." * (len(now) > _LISTED)
    return Table(tuple(rows), ("Column", "Now", *(title for title, _ in shown)), title="Side by side", caption=caption)


def _sizes(result: Counterfactuals, shown: list[tuple[str, Option]]) -> Bars:
    def told(change: Change) -> str:
        if change.after is None:
            return f"without {label(change.part, 24)}"
        return f"{label(change.part, 24)} → {_value(change.after)}"

    show, bars = percent if result.form == "image" else number, []
    for title, own in shown:
        pieces = [(f"{title.removeprefix('Option ')}: {told(change)}", change.distance) for change in own.changes]
        if result.form == "image" or len(pieces) > _NAMED:
            pieces = [(f"{title}: {count(len(pieces), result.unit)}", own.distance)]
        bars += [Bar(text, size, show(size), muted=not result.found) for text, size in pieces]
    caption = {
        "table": "A number's change counts in its column's MADs and a new category as 1, times any cost.",
        "image": "The share of the picture that is removed.",
    }.get(result.form, f"The number of {plural(result.unit)} that change.")
    return Bars(tuple(bars), title="How large each change is", caption=caption, audience="expert")


def _passage(result: Counterfactuals, title: str, option: Option) -> Highlights:
    text, runs, done = result.text or "", list[Run](), 0

    def between(start: int, end: int) -> list[Run]:
        head, tail = start + _CONTEXT * (start > 0), end - _CONTEXT * (end < len(text))
        if tail - head < _CONTEXT:
            return [Run(text[start:end])]
        return [Run(text[start:head]), Run(count(tail - head, "more character"), role="gap"), Run(text[tail:end])]

    for change in option.changes[:_LISTED]:
        start, end = result.spans[change.place or 0]
        runs += [*between(done, start), Run(text[start:end], -1.0)]
        runs += [] if change.after is None else [Run(" "), Run(str(change.after), 1.0)]
        done = end
    caption = f"Only the first {_LISTED} changes are marked." * (len(option.changes) > _LISTED)
    runs += between(done, len(text))
    return Highlights(tuple(runs), 1.0, ("taken out", "put in"), "", title=title, caption=caption)


def _pictures(result: Counterfactuals, shown: list[tuple[str, Option]]) -> Iterator[Picture]:
    regions, marks = np.asarray(result.regions), []
    for number_, (_, own) in enumerate(shown[:1], 1):
        area = np.isin(regions, [change.place or 0 for change in own.changes])
        depth = ndimage.distance_transform_edt(np.pad(area, 1))[1:-1, 1:-1]
        y, x = np.argwhere(depth == depth.max())[0] + 0.5
        marks.append(Mark(str(number_), -1.0, area, x, y))
    caption = "As the model saw it." + " What the first change removes is outlined." * bool(marks)
    yield Picture(
        np.asarray(result.picture), "The picture", marks=tuple(marks), title="Now", caption=caption, half=True
    )
    for title, own in shown:
        caption = f"The model answers {_outcome(result, own.answer, own.value)}."
        yield Picture(np.asarray(own.picture), "The changed picture", title=title, caption=caption, half=True)
