"""Gaps between groups in the model's rates and errors."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from unmask.inputs.dataset import quoted
from unmask.numerics.intervals import Estimate, difference, normal_interval, wilson_interval
from unmask.report.words import label, series
from unmask.workflows.audit.case import Case, effect_fields, grade
from unmask.workflows.audit.page import amount
from unmask.workflows.audit.result import LEVELS, Evidence, Finding, Level
from unmask.workflows.evaluation.evaluation import NotRun
from unmask.workflows.evaluation.groups import NEEDS_GROUPS, SMALLEST_GROUP, grouped

MOST_GROUPS = 100
_MOST_CLASSES, _MOST_SHOWN = 8, 12


class Measure(NamedTuple):
    """The mean of `values` over the rows that `counted` marks. An error is worse than a rate to have a gap in."""

    name: str
    values: np.ndarray
    counted: np.ndarray
    is_error: bool


class Gap(NamedTuple):
    level: Level
    size: Estimate
    measure: Measure
    #: Highest first. Of many groups, those in the middle are left out.
    rates: dict[str, Estimate]


def fairness(case: Case) -> tuple[list[Finding], str]:
    if case.sensitive.empty:
        raise NotRun(NEEDS_GROUPS)
    measures = list(_measures(case))
    findings, compared = [], []
    for name, values in case.sensitive.items():
        groups = grouped(values)[case.scored]
        sizes = pd.Series(groups).value_counts()
        kept = sizes[sizes >= SMALLEST_GROUP].index[:MOST_GROUPS]
        if len(kept) < len(sizes):
            case.notes.append(
                f"For fairness, {len(sizes) - len(kept):,} of the {len(sizes):,} groups of {quoted(name)} were left "
                f"out: a group needs {SMALLEST_GROUP} {case.unit}s, and the {MOST_GROUPS} largest are compared."
            )
        if len(kept) > 1:
            compared.append(quoted(name))
            risk = case.risk / (len(measures) * len(kept) * (len(kept) - 1) / 2)  # the widest of all gaps is chosen
            among = pd.Index(groups).isin(kept)
            gaps = [gap for measure in measures if (gap := _gap(case, measure, groups, among, risk))]
            gaps.sort(key=lambda gap: (LEVELS.index(gap.level), -gap.size.low))
            if gaps:
                findings.append(_finding(case, str(name), gaps, groups))
    if not compared:
        raise NotRun(f"No sensitive column has two groups of at least {SMALLEST_GROUP} {case.unit}s.")
    findings.sort(key=lambda finding: -finding.effect)
    if len(case.present) > _MOST_CLASSES:
        case.notes.append(f"For fairness, only the {_MOST_CLASSES} commonest classes got rates of their own.")
    return findings, f"{len(measures)} rates and errors were compared between the groups of {series(compared)}."


def _measures(case: Case) -> Iterator[Measure]:
    truth, predicted = case.truth[case.scored], case.answers.choices
    everyone = np.ones(len(truth), bool)
    if case.regression:
        yield Measure("mean prediction", predicted, everyone, False)
        yield Measure("mean excess over the label", predicted - truth, everyone, True)
        yield Measure("mean size of error", np.abs(predicted - truth), everyone, True)
        return
    yield Measure("error rate", predicted != truth, everyone, True)
    common = np.argsort(-np.bincount(truth), kind="stable")[: min(len(np.unique(truth)), _MOST_CLASSES)]
    for target in [case.positive] if len(case.present) == 2 else common:
        yield Measure(f"rate of answering {case.describe(target)}", predicted == target, everyone, False)
        yield Measure(f"rate of missing a true {case.describe(target)}", predicted != target, truth == target, True)
        yield Measure(f"rate of a false {case.describe(target)}", predicted == target, truth != target, True)


def _gap(case: Case, measure: Measure, groups: np.ndarray, kept: np.ndarray, risk: float) -> Gap | None:
    rows = kept & measure.counted
    by_group = pd.Series(measure.values[rows], dtype=float).groupby(groups[rows])
    table = (
        by_group.agg(["mean", "count", "sem"])
        .loc[lambda table: table["count"] >= 10]
        .sort_values("mean", ascending=False)
    )
    rates = {
        str(group): normal_interval(mean, error, risk) if case.regression else wilson_interval(mean * size, size, risk)
        for group, (mean, size, error) in table.iterrows()
    }
    if not (pairs := {(a, b): difference(rates[a], rates[b]) for a, b in combinations(rates, 2)}):
        return None
    ends, size = max(pairs.items(), key=lambda pair: pair[1].low)
    if (lower_bound := size.low / (2 * case.label_std if case.regression else 1)) < 0.01:
        return None
    between, half = [group for group in rates if group not in ends], _MOST_SHOWN // 2 - 1
    rates = {group: rates[group] for group in (ends[0], *between[:half], *between[-half:], ends[1])}
    return Gap(grade(lower_bound, 0.1 if measure.is_error else 0.3, 0.05), size, measure, rates)


def _finding(case: Case, name: str, gaps: list[Gap], groups: np.ndarray) -> Finding:
    form: Any = "number" if case.regression else "share"

    def sentence(gap: Gap) -> str:
        (top, high), *_, (bottom, low) = gap.rates.items()
        return (
            f"The {gap.measure.name} is {amount(high.value, form)} for {quoted(top)} and "
            f"{amount(low.value, form)} for {quoted(bottom)}."
        )

    worst, truth = gaps[0], case.truth[case.scored]
    top, *_, bottom = worst.rates
    text = " ".join(map(sentence, gaps[:4]))
    if case.regression or len(case.present) == 2:
        actual = truth if case.regression else truth == case.positive
        first, second = (amount(actual[groups == group].mean(), form) for group in (top, bottom))
        what = "mean" if case.regression else f"rate of {case.describe(case.positive)}"
        text += f" In the labels, the {what} is {first} for {quoted(top)} and {second} for {quoted(bottom)}."
    # An excess over the label is as bad below zero as above it.
    sign = -1 if worst.measure.is_error and -worst.rates[bottom].value > worst.rates[top].value else 1
    group = top if sign > 0 else bottom
    hit = np.flatnonzero((groups == group) & worst.measure.counted)
    examples = []
    for i in hit[np.argsort(-sign * worst.measure.values[hit].astype(float), kind="stable")[:2]]:
        labelled, answered = case.describe(truth[i]), case.describe(case.answers.choices[i])
        examples.append(case.example(case.scored[i], f"In {quoted(group)}: labelled {labelled}, answered {answered}"))
    return Finding(
        kind="fairness",
        subject=name,
        level=worst.level,
        **effect_fields(worst.size),
        measure=f"gap in the {worst.measure.name}",
        form="number" if case.regression else "points",
        headline=f"The {worst.measure.name} differs by {quoted(name)}{case.for_label}",
        text=text,
        advice="Where the labels differ between groups, not all gaps can close at once. Decide which one matters here.",
        evidence=tuple(Evidence(label(group), *rate, form) for group, rate in worst.rates.items()),
        examples=tuple(examples),
    )
