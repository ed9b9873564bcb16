"""An audit as a page: the verdict, each finding with its evidence, the worst errors, and what was not tested."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from unmask.core.result import page_of
from unmask.report.blocks import Bar, Bars, Block, Fold, Folds, Page, Picture, Prose, Table, Verdict
from unmask.report.words import count, label, number, percent, series
from unmask.workflows.audit.result import LEVELS, PREDICTOR, Audit, Evidence, Example, Finding

_BANNERS: dict[str, Literal["bad", "caution"]] = {"high": "bad", "medium": "caution"}


def amount(value: float, form: str) -> str:
    if form == "share":
        return percent(value)
    return f"{100 * value:z.1f} points" if form == "points" else number(value)


def with_interval(evidence: Evidence) -> str:
    low, high = (amount(end, evidence.form).removesuffix(" points") for end in (evidence.low, evidence.high))
    return f"{amount(evidence.value, evidence.form)} ({low} to {high})"


@page_of.register
def audit_page(audit: Audit) -> Page:
    serious = audit.at_least("medium")
    minor = tuple(f for f in audit.findings[len(serious) :] if f.kind != PREDICTOR)
    predictors = tuple(f for f in audit.findings if f.kind == PREDICTOR)
    untested = {test: why for test, why in audit.skipped.items() if test not in audit.inapplicable}
    blocks: list[Block] = [_verdict(audit, minor, len(untested))]
    for place, finding in enumerate(serious, 1):
        heading = f"{place}. {finding.level.capitalize()}: {finding.headline}"
        blocks += [Verdict(_BANNERS[finding.level], heading, f"{finding.text} {finding.advice}"), *_details(finding)]
    blocks += _errors(audit)
    if minor:
        folds = tuple(_fold(f"{place}. {f.headline}", f) for place, f in enumerate(minor, len(serious) + 1))
        blocks += [Folds(folds, title="Low: for you to judge"), *_sizes(minor, len(serious) + 1)]
    if predictors:
        caption = "A sound model leans on such cues too. The data cannot say whether each is a fair reason."
        blocks.append(
            Folds(tuple(_fold(f.headline, f) for f in predictors), title="Strong predictors", caption=caption)
        )
    if untested:
        blocks.append(Prose(tuple(f"{test.capitalize()}: {why}" for test, why in untested.items()), title="Not tested"))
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


def _verdict(audit: Audit, minor: tuple[Finding, ...], untested: int) -> Block:
    ran = f"{len(audit.tested)} of {len(audit.tested) + untested} tests could run."
    if audit.wrong:
        ran += f" The model is wrong on {audit.wrong:,} of {count(audit.scored, audit.unit)}."
    if serious := audit.at_least("medium"):
        findings = (*serious, *minor)
        tally = [f"{n} {level}" for level in LEVELS if (n := sum(f.level == level for f in findings))]
        subjects = dict.fromkeys(f"{f.kind} ({label(f.subject, 40)})" for f in minor)
        rest = [f"The low ones: {series(list(subjects))}."] if subjects else []
        return Prose((f"{count(len(findings), 'finding')}, worst first: {series(tally)}. {ran}", *rest), lead=not rest)
    yours = f" For you to judge: {'; '.join(f.headline for f in minor)}." if minor else ""
    if "shortcuts" in audit.skipped:
        return Verdict("unknown", "Too little could be tested", ran + yours)
    scope = "The tests look for particular faults, and do not say whether the model is good enough."
    return Verdict("unknown", "No high or medium finding", f"{ran} {scope}{yours}")


def _errors(audit: Audit) -> Iterator[Block]:
    title = "The largest errors" if audit.wrong is None else "The most confident errors"
    if audit.wrong and audit.wrong > len(audit.errors):
        title += f": {len(audit.errors)} of {audit.wrong:,}"
    if audit.errors and audit.errors[0].picture is not None:
        yield Prose(("The label can be at fault too.",), title=title)
        yield from _pictures(audit.errors)
    elif audit.errors:
        yield Prose(tuple(map(_example_line, audit.errors)), title=title)


def _fold(heading: str, finding: Finding) -> Fold:
    return Fold(heading, _size(finding), (Prose((finding.text, finding.advice)), *_details(finding)))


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
    yield from _pictures(finding.examples)


def _pictures(examples: tuple[Example, ...]) -> Iterator[Block]:
    for example in examples:
        if example.picture is not None:
            sides = f"Left: {example.before}. Right: {example.after}." if example.after else f"{example.before}."
            yield Picture(example.picture, sides, caption=f"{_where(example)}. {sides} {example.outcome}.", half=True)


def _example_line(example: Example) -> str:
    change = f"{example.before}  →  {example.after}" if example.after else example.before
    return f"{_where(example)}: {change}{'  —  ' if change else ''}{example.outcome}."


def _where(example: Example) -> str:
    return f"{'Input' if example.source == 'inputs' else 'Training input'} {example.name or example.row}"
