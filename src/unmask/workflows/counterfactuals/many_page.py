"""Describe counterfactuals for many rows: how many have one, which columns they change, and each row's first."""

from collections import Counter
from collections.abc import Iterator

from unmask.core.index import row_name
from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Table, Verdict
from unmask.report.words import count, label, series
from unmask.workflows.counterfactuals.many import ManyCounterfactuals, Status
from unmask.workflows.counterfactuals.page import CAVEAT, held_fixed
from unmask.workflows.counterfactuals.result import Change, Counterfactuals
from unmask.workflows.counterfactuals.wording import after_text, before_text, goal_text, outcome_text, robustness

_LISTED, _BARS, _NAMED = 100, 12, 6


@page_of.register
def many_page(result: ManyCounterfactuals) -> Page:
    searched, tally = [item for item in result.items if item], Counter(result.statuses)
    goals = set(map(goal_text, searched))
    goal = goals.pop() if len(goals) == 1 else "another answer" if goals else "the wanted answer"
    found = tally["found"] + tally["fragile"]
    title = f"A way to get {goal} for {found:,} of {count(len(result) - tally['already'], 'row')}"
    subtitle = [f"{tally['already']:,} more had that answer already."] if tally["already"] else []
    if tally["already"] == len(result):
        title, subtitle = "Every row has the wanted answer already", []
    if searched and searched[0].cutoff:
        subtitle.append(searched[0].cutoff.rule())
    return Page(title, tuple(_blocks(result, searched, tally)), label(result.model, 100), " ".join(subtitle))


def _blocks(result: ManyCounterfactuals, searched: list[Counterfactuals], tally: Counter[Status]) -> Iterator[Block]:
    if answered := [item for item in searched if item.found]:
        reason = ["The model was asked about exactly what is shown."]
        if robust := [item for item in answered if item.robust]:
            reason.append(
                robustness(
                    min(robust, key=lambda item: item.margin),
                    "Every other option" if tally["fragile"] else "Each option",
                )
            )
        if tally["fragile"]:
            reason.insert(1, f"For {count(tally['fragile'], 'row')}, only a fragile change was found.")
        yield Verdict("caution" if tally["fragile"] else "good", "Confirmed by the model", " ".join(reason))
        moves = Counter(_move(change) for item in answered for change in item.options[0].changes if not change.derived)
        bars = tuple(Bar(move, rows, f"{rows:,}") for move, rows in moves.most_common(_BARS))
        rest = f"{count(len(moves) - _BARS, 'rarer change')} not drawn" if len(moves) > _BARS else ""
        yield Bars(bars, axis="rows", rest=rest, title="What the first option changes")
    refusals = dict(result.refusals)
    listed = [row for row, item in enumerate(result.items) if item or row in refusals]
    if listed:
        rows = tuple(
            (row_name(result.index, row), *_cells(result.items[row], refusals.get(row, ""))) for row in listed[:_LISTED]
        )
        caption = "Each row's first option. The saved result holds all of them."
        if len(listed) > _LISTED:
            caption += f" The first {_LISTED} of {len(listed):,} rows are listed."
        yield Table(rows, ("Row", "Now", "Change", "Then"), title="Row by row", caption=caption)
    always = [
        part
        for part in (searched[0].fixed or () if searched else ())
        if all(part in (item.fixed or ()) for item in searched)
    ]
    yield Prose((CAVEAT, *held_fixed(always), *result.notes), title="Good to know")


def _move(change: Change) -> str:
    before, after = change.before, change.after
    if isinstance(before, int | float) and isinstance(after, int | float) and not isinstance(after, bool):
        return f"{label(change.part, 30)} {'higher' if after > before else 'lower'}"
    return f"{label(change.part, 30)} → {after_text(change)}"


def _cells(item: Counterfactuals | None, refusal: str) -> tuple[str, str, str]:
    if item is None:
        return "–", label(refusal, 300), "–"
    now = outcome_text(item, item.answer, item.value, brief=True)
    if not item.found:
        return now, "No allowed change gives it" if item.proved else "None was found", "–"
    option = item.options[0]
    changes = [f"{label(c.part)} from {before_text(c.part, [c])} to {after_text(c)}" for c in option.changes[:_NAMED]]
    changes += [count(more, "more change")] if (more := len(option.changes[_NAMED:])) else []
    marks = (" (fragile)" if item.robust is False else "") + ("" if option.typical else " (unlike any row in the data)")
    return now, series(changes) + marks, outcome_text(item, option.answer, option.value, brief=True)
