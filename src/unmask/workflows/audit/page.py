"""An audit as a page: the verdict, each finding with its evidence, and what was not tested."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Page, Picture, Prose, Table, Verdict
from unmask.report.words import count, label, number, percent, series
from unmask.workflows.audit.result import LEVELS, Audit, Evidence, Example, Finding

_BANNERS: dict[str, Literal["bad", "caution"]] = {"high": "bad", "medium": "caution"}


def amount(value: float, form: str) -> str:
    if form == "share":
        return percent(value)
    return f"{100 * value:.1f} points" if form == "points" else number(value)


def with_interval(own: Evidence) -> str:
    low, high = (amount(end, own.form).removesuffix(" points") for end in (own.low, own.high))
    return f"{amount(own.value, own.form)} ({low} to {high})"


@page_of.register
def audit_page(audit: Audit) -> Page:
    serious = audit.at_least("medium")
    blocks: list[Block] = [_verdict(audit)]
    for place, finding in enumerate(serious, 1):
        heading = f"{place}. {finding.level.capitalize()}: {finding.headline}"
        blocks += [Verdict(_BANNERS[finding.level], heading, f"{finding.text} {finding.advice}"), *_details(finding)]
    if minor := audit.findings[len(serious) :]:
        folds = [
            Fold(f"{place}. {own.headline}", _size(own), (Prose((own.text, own.advice)), *_details(own)))
            for place, own in enumerate(minor, len(serious) + 1)
        ]
        blocks += [Folds(tuple(folds), title="Low: for you to judge"), *_sizes(minor, len(serious) + 1)]
    if audit.skipped:
        reasons = tuple(f"{test.capitalize()}: {why}" for test, why in audit.skipped.items())
        blocks.append(Prose(reasons, title="Not tested"))
    if audit.notes:
        blocks.append(Prose(audit.notes, title="Notes"))
    rows = (*((test.capitalize(), what) for test, what in audit.tested.items()), ("Model calls", f"{audit.calls:,}"))
    blocks.append(Table((*rows, ("Seed", str(audit.seed))), title="What was tested", audience="expert"))
    measured = f"{audit.performance.name}: {with_interval(audit.performance)}. Ranges are 95% intervals."
    subject = f"Audit of {label(audit.model)} on {count(audit.size, audit.unit)}"
    return Page("Is the model right for the wrong reasons?", tuple(blocks), subject, measured)


def _verdict(audit: Audit) -> Block:
    ran = f"{len(audit.tested)} of {len(audit.tested) + len(audit.skipped)} tests could run."
    if audit.at_least("medium"):
        tally = [f"{n} {level}" for level in LEVELS if (n := sum(own.level == level for own in audit.findings))]
        subjects = dict.fromkeys(
            f"{own.kind} ({label(own.subject, 40)})" for own in audit.findings if own.level == "low"
        )
        rest = [f"The low ones: {series(list(subjects))}."] if subjects else []
        return Prose(
            (f"{count(len(audit.findings), 'finding')}, worst first: {series(tally)}. {ran}", *rest), lead=not rest
        )
    yours = f" For you to judge: {'; '.join(own.headline for own in audit.findings)}." * bool(audit.findings)
    if "shortcuts" in audit.skipped:
        return Verdict("unknown", "Too little could be tested", ran + yours)
    return Verdict("good", "Nothing alarming was found", ran + yours)


def _size(finding: Finding) -> str:
    return f"{finding.measure}: {with_interval(Evidence('', finding.effect, *finding.interval, finding.form))}"


def _sizes(findings: tuple[Finding, ...], first: int) -> Iterator[Block]:
    """The findings side by side, which a figure shows in place of the folds."""
    bars = tuple(
        replace(_bar(Evidence(f"{place}. {own.kind}", own.effect, *own.interval, own.form)), detail=label(own.subject))
        for place, own in enumerate(findings, first)
        if own.form != "number"
    )
    if bars:
        caption = "Each kind has its own measure, so compare a bar only with others of its kind."
        yield Bars(bars, title="The size of each low finding", caption=caption, audience="expert")


def _bar(own: Evidence) -> Bar:
    return Bar(own.name, own.value, with_interval(own), interval=(own.low, own.high))


def _details(finding: Finding) -> Iterator[Block]:
    if evidence := finding.evidence:
        bars = Bars(tuple(map(_bar, evidence)))
        yield bars if any(own.form == "number" for own in evidence) else replace(bars, reach=(1.0,))
    if written := [own for own in finding.examples if own.picture is None]:
        lines = (f"{_where(e)}: {e.before}{f'  →  {e.after}' * bool(e.after)}  —  {e.outcome}." for e in written)
        yield Prose(tuple(lines))
    for own in finding.examples:
        if own.picture is not None:
            sides = f"Left: {own.before}. Right: {own.after}." if own.after else f"{own.before}."
            yield Picture(own.picture, sides, caption=f"{_where(own)}. {sides} {own.outcome}.", half=True)


def _where(example: Example) -> str:
    return f"{'Input' if example.source == 'inputs' else 'Training input'} {example.row}"
