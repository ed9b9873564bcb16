"""Describe the reasons as blocks: how far they can be trusted, how often each is given, and the first rows."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from unmask.core.index import row_name
from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Table, Verdict
from unmask.report.words import class_name, count, label, name, number, percent, quote, series
from unmask.workflows.check.page import axis_name, evidence, verdict
from unmask.workflows.reasons.ranking import NONE
from unmask.workflows.reasons.result import Reason, Reasons

SHOWN_ROWS = 5
_BARS, _NAMED = 20, 8


@page_of.register
def reasons_page(result: Reasons) -> Page:
    counts, decision = Counter(result.counts), class_name(result.adverse)
    rule = result.cutoff.rule() if result.cutoff else ""
    title = f"The model answers {decision} for {counts['adverse']:,} of {count(counts['rows'], 'row')}"
    blocks: list[Block] = [Prose(tuple(_lead(result, counts)), lead=True), *_warnings(result, counts)]
    if counts["adverse"]:
        blocks += [verdict(result.check), *_frequencies(result, counts["adverse"]), _first_rows(result, counts)]
    if notes := (*_notes(result, counts), *result.notes):
        blocks.append(Prose(notes, title="Notes"))
    if result.check:
        blocks += evidence(result.check)
    blocks.append(_settings(result, counts))
    return Page(title, tuple(blocks), f"Principal reasons: {label(result.model)}", rule)


def _lead(result: Reasons, counts: Counter[str]) -> Iterator[str]:
    if not counts["adverse"]:
        yield "No decision was adverse, so there are no reasons to give."
        return
    if result.given:
        text = max(result.given, key=result.given.__getitem__)
        yield f"The most common reason is {quote(text)}, given for {result.given[text]:,} of them."
    others = [other for other in result.labels if other != result.adverse]
    other = class_name(others[0]) if len(others) == 1 else "another decision"
    yield (
        f"Each such row has up to {count(result.places.shape[1], 'reason')}: what pushes it most toward "
        f"{class_name(result.adverse)}, compared with the {count(result.references, 'background row')} "
        f"that got {other}."
    )


def _warnings(result: Reasons, counts: Counter[str]) -> Iterator[Verdict]:
    adverse = count(counts["adverse"], "adverse decision")
    if counts["failed"]:
        yield Verdict(
            "caution",
            f"Incomplete: {counts['failed']:,} of {count(counts['rows'], 'row')} could not be explained",
            "They have no decision here, and the check covers only the others.",
        )
    if counts["censored"]:
        ranked = sorted(result.withheld.items(), key=lambda item: -item[1])
        columns = series([f"{name(text)} for {count(rows, 'row')}" for text, rows in ranked])
        yield Verdict(
            "caution",
            f"A barred column would have been a reason for {counts['censored']:,} of {adverse}",
            f"Withheld: {columns}. The model still uses barred columns, so the reasons given for these rows do not "
            "fully account for its decision.",
        )
    if counts["unexplained"]:
        yield Verdict(
            "caution",
            f"No reason can be given for {counts['unexplained']:,} of {adverse}",
            "Nothing that may be named pushes them toward that decision. Review them one by one.",
        )


def _coded(reason: Reason) -> str:
    return f"{reason.code} {reason.text}".strip()


def _frequencies(result: Reasons, adverse: int) -> Iterator[Bars]:
    given = [reason for reason in result.catalogue if reason.text in result.given]
    given.sort(key=lambda reason: -result.given[reason.text])
    bars = tuple(
        Bar(
            label(_coded(reason), 80),
            result.given[reason.text] / adverse,
            f"{result.given[reason.text]:,} ({percent(result.given[reason.text] / adverse)})",
        )
        for reason in given[:_BARS]
    )
    if bars:
        yield Bars(
            bars,
            rest=f"{count(len(given) - _BARS, 'rarer reason')} not shown." if len(given) > _BARS else "",
            title="How often each reason is given",
            caption=f"Of {count(adverse, 'adverse decision')}.",
        )


def _first_rows(result: Reasons, counts: Counter[str]) -> Table:
    shown = np.flatnonzero(result.decisions == result.labels.index(result.adverse))[:SHOWN_ROWS].tolist()
    header = ["Row" if result.ids is None else name(result.ids.to_pandas().name), "Reasons, strongest first"]
    columns = [
        [name(row_name(result.index if result.ids is None else result.ids, row)) for row in shown],
        [_reasons_of(result, row) for row in shown],
    ]
    if result.probabilities is not None:
        chances, cutoff = result.probabilities[shown].tolist(), result.cutoff
        header.insert(1, f"Probability of {class_name(cutoff.label if cutoff else result.adverse)}")
        columns.insert(
            1, [cutoff.percents(cutoff.shown(p, result.adverse))[0] if cutoff else percent(p) for p in chances]
        )
    if result.advice is not None:
        header.append("What would change it")
        columns.append([label(result.advice[row] or "nothing found", 300) for row in shown])
    unit = "percentage points" if result.scale == "probability" else axis_name(result.scale)
    return Table(
        tuple(zip(*columns, strict=True)),
        tuple(header),
        title="The first adverse decisions" if counts["adverse"] > len(shown) else "The adverse decisions",
        caption=f"In brackets, each reason's push toward {class_name(result.adverse)}, in {unit}.",
    )


def _size(result: Reasons, size: float) -> str:
    """With a sign, so that it is not taken for the column's value."""
    if result.scale == "probability":
        return f"{number(100 * size, signed=True, digits=2)} points"
    return number(size, signed=True, digits=2)


def _reasons_of(result: Reasons, row: int) -> str:
    pairs = zip(result.places[row].tolist(), result.sizes[row].tolist(), strict=True)
    given = [f"{name(result.catalogue[place].text)} ({_size(result, size)})" for place, size in pairs if place != NONE]
    remarks = (("too close to rank for sure", result.uncertain), ("a barred column is left out", result.censored))
    return "; ".join([*(given or ["none"]), *(remark for remark, flags in remarks if flags[row])])


def _notes(result: Reasons, counts: Counter[str]) -> Iterator[str]:
    if counts["uncertain"]:
        yield (
            f"For {count(counts['uncertain'], 'row')}, sampled values were too close to rank for sure. The table marks "
            "them as uncertain; a larger budget may settle them."
        )
    never = [name(reason.text) for reason in result.catalogue if reason.barred and reason.text not in result.withheld]
    if never and counts["adverse"]:
        yield f"With the barred columns ranked too, {series(never)} never came among a row's principal reasons."
    plain = [name(reason.text) for reason in result.catalogue if not reason.worded and reason.text in result.given]
    if plain and any(reason.worded for reason in result.catalogue):
        more = [f"{len(plain) - _NAMED:,} more"] if len(plain) > _NAMED else []
        yield f"The wording does not cover {series(plain[:_NAMED] + more)}, so the column's name is given."
    if result.advice is not None and (missing := counts["adverse"] - counts["advised"]):
        yield f"For {count(missing, 'adverse decision')}, no allowed change was found that gives another."


def _settings(result: Reasons, counts: Counter[str]) -> Table:
    sampled = f"sampled for {count(counts['sampled'], 'row')}" if counts["sampled"] else "exact"
    rows = [
        ("Method", f"Shapley values, {sampled}"),
        ("Scale", axis_name(result.scale)),
        ("Compared with", f"{result.references:,} of {count(result.background_rows, 'background row')}"),
        ("Seed of the check", str(result.seed)),
    ]
    groups = [reason for reason in result.catalogue if len(reason.columns) > 1][:_BARS]
    rows += [(name(reason.text), label(", ".join(reason.columns), 200)) for reason in groups]
    return Table(tuple(rows), title="Settings and groups" if groups else "Settings", audience="expert")
