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


def with_interval(evidence: Evidence) -> str:
    low, high = (amount(end, evidence.form).removesuffix(" points") for end in (evidence.low, evidence.high))
    return f"{amount(evidence.value, evidence.form)} ({low} to {high})"


@page_of.register
def audit_page(audit: Audit) -> Page:
    serious = audit.at_least("medium")
    blocks: list[Block] = [_verdict(audit)]
    for place, finding in enumerate(serious, 1):
        heading = f"{place}. {finding.level.capitalize()}: {finding.headline}"
        blocks += [Verdict(_BANNERS[finding.level], heading, f"{finding.text} {finding.advice}"), *_details(finding)]
    if minor := audit.findings[len(serious) :]:
        folds = [
            Fold(
                f"{place}. {finding.headline}",
                _size(finding),
                (Prose((finding.text, finding.advice)), *_details(finding)),
            )
            for place, finding in enumerate(minor, len(serious) + 1)
        ]
        blocks += [Folds(tuple(folds), title="Low: for you to judge"), *_sizes(minor, len(serious) + 1)]
    if audit.skipped:
        reasons = tuple(f"{test.capitalize()}: {why}" for test, why in audit.skipped.items())
        blocks.append(Prose(reasons, title="Not tested"))
    if audit.notes:
        blocks.append(Prose(audit.notes, title="Notes"))
    rows = (*((test.capitalize(), what) for test, what in audit.tested.items()), ("Model calls", f"{audit.calls:,}"))
    seed = () if audit.seed is None else (("Seed", str(audit.seed)),)
    blocks.append(Table((*rows, *seed), title="What was tested", audience="expert"))
    measured = f"{audit.performance.name}: {with_interval(audit.performance)}. Ranges are 95% intervals."
    if audit.cutoff:
        measured = f"{audit.cutoff.rule()} {measured}"
    subject = f"Audit of {label(audit.model)} on {count(audit.size, audit.unit)}"
    return Page("Is the model right for the wrong reasons?", tuple(blocks), subject, measured)


def _verdict(audit: Audit) -> Block:
    ran = f"{len(audit.tested)} of {len(audit.tested) + len(audit.skipped)} tests could run."
    if audit.at_least("medium"):
        tally = [f"{n} {level}" for level in LEVELS if (n := sum(f.level == level for f in audit.findings))]
        subjects = dict.fromkeys(f"{f.kind} ({label(f.subject, 40)})" for f in audit.findings if f.level == "low")
        rest = [f"The low ones: {series(list(subjects))}."] if subjects else []
        return Prose(
            (f"{count(len(audit.findings), 'finding')}, worst first: {series(tally)}. {ran}", *rest), lead=not rest
        )
    yours = f" For you to judge: {'; '.join(f.headline for f in audit.findings)}." if audit.findings else ""
    if "shortcuts" in audit.skipped:
        return Verdict("unknown", "Too little could be tested", ran + yours)
    return Verdict("good", "Nothing alarming was found", ran + yours)


def _size(finding: Finding) -> str:
    return f"{finding.measure}: {with_interval(Evidence('', finding.effect, *finding.interval, finding.form))}"


def _sizes(findings: tuple[Finding, ...], first: int) -> Iterator[Block]:
    """The findings side by side, which a figure shows in place of the folds."""
    bars = tuple(
        replace(_bar(Evidence(f"{place}. {f.kind}", f.effect, *f.interval, f.form)), detail=label(f.subject))
        for place, f in enumerate(findings, first)
        if f.form != "number"
    )
    if bars:
        caption = "Each kind has its own measure, so compare a bar only with others of its kind."
        yield Bars(bars, title="The size of each low finding", caption=caption, audience="expert")


def _bar(evidence: Evidence) -> Bar:
    return Bar(evidence.name, evidence.value, with_interval(evidence), interval=(evidence.low, evidence.high))


def _details(finding: Finding) -> Iterator[Block]:
    if evidence := finding.evidence:
        bars = Bars(tuple(map(_bar, evidence)))
        yield bars if any(measure.form == "number" for measure in evidence) else replace(bars, reach=(1.0,))
    if written := [example for example in finding.examples if example.picture is None]:
        yield Prose(tuple(map(_example_line, written)))
    for example in finding.examples:
        if example.picture is not None:
            sides = f"Left: {example.before}. Right: {example.after}." if example.after else f"{example.before}."
            yield Picture(example.picture, sides, caption=f"{_where(example)}. {sides} {example.outcome}.", half=True)


def _example_line(example: Example) -> str:
    change = f"{example.before}  →  {example.after}" if example.after else example.before
    return f"{_where(example)}: {change}  —  {example.outcome}."


def _where(example: Example) -> str:
    return f"{'Input' if example.source == 'inputs' else 'Training input'} {example.name or example.row}"
