"""The words for a counterfactual's values, changes and outcome."""

import numpy as np

from unmask.core.model import Label
from unmask.report.words import cell_text, class_name, count, flat, label, name, number, percent, quote, read, series
from unmask.workflows.counterfactuals.result import Change, Counterfactuals, Option

NAMED = 6


def after_text(change: Change, most: int = 60) -> str:
    """In full, as the very value that the model was asked about. A derived one is rounded: nobody chooses it."""
    apart = change.before if change.derived else change.after
    return cell_text(change.after, most, column=change.part, beside=[apart, str(change.before)])


def before_text(part: str, changes: list[Change]) -> str:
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


def goal_text(result: Counterfactuals) -> str:
    if result.span is None:
        sure = "" if result.confidence is None else f" with at least {percent(result.confidence)} probability"
        return ("another answer" if result.target is None else _class(result.target)) + sure
    low, high = (None if end is None else name(end) for end in _ends(result))
    wanted = f"from {low} to {high}" if low and high else f"of at least {low}" if low else f"of at most {high}"
    return f"an answer {wanted}"


def outcome_text(result: Counterfactuals, answer: Label | None, value: float | None, brief: bool = False) -> str:
    """If `brief`, it leaves out the cut-off, for a table beside which that is stated."""
    if (cutoff := result.cutoff) and value is not None:
        probability, of = (
            cutoff.shown(value, answer),
            "" if answer == cutoff.label else f"{flat(class_name(cutoff.label))} at ",
        )
        return f"{_class(answer)} ({of}{cutoff.percents(probability)[0] if brief else cutoff.against(probability)})"
    if answer is not None:
        return _class(answer) + ("" if value is None else f" ({percent(value)})")
    if value is None:
        return "not a number"
    return name(number(value, digits=4, beside=[read(end) for end in _ends(result) if end is not None]))


def _phrase(change: Change) -> str:
    if change.before is None:
        return f"{label(change.part)} given as {name(after_text(change))} instead of missing"
    link = "at" if isinstance(change.after, int | float) and not isinstance(change.after, bool) else "as"
    part = f"column {change.part}" if change.part.isdecimal() else label(change.part)
    return f"{part} {link} {name(after_text(change))} instead of {before_text(change.part, [change])}"


def clause(result: Counterfactuals, option: Option) -> str:
    chosen = [change for change in option.changes if not change.derived]
    changes, more = chosen[:NAMED], len(chosen[NAMED:])
    rest = [count(more, "more change")] if more else []
    if result.form == "table":
        derived = [f"{label(c.part)} {name(after_text(c))}" for c in option.changes if c.derived][:NAMED]
        return f"with {series([*map(_phrase, changes), *rest])}" + (
            f", which makes {series(derived)}" if derived else ""
        )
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


def robustness(result: Counterfactuals, subject: str) -> str:
    """What was tested of a result's robust options."""
    stable = "survives a small change to its amounts"
    return f"{subject} {margin_text(result)}, and {stable}." if result.margin else f"{subject} {stable}."


def margin_text(result: Counterfactuals) -> str:
    if result.span:
        return f"is at least {number(result.margin)} inside the range"
    if result.value is None:
        return f"wins by at least {number(result.margin)} in the model's scores"
    if result.cutoff:
        points = np.floor(result.margin * 100 / (unit := 10 ** np.floor(np.log10(result.margin * 10))) + 1e-9) * unit
        return f"clears the cut-off by at least {number(points)} percentage points"
    points = np.floor(1000 * result.margin + 1e-6) / 10
    return f"wins at odds of at least {50 + points:g} to {50 - points:g}"
