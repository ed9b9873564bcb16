"""Whether answers depend on a sensitive column itself, or on columns that stand in for it."""

from functools import partial

import numpy as np
import pandas as pd

from unmask.core.schema import fold_name
from unmask.numerics.intervals import Estimate, share
from unmask.report.words import percent
from unmask.results.audit import Evidence, Example, Finding
from unmask.workflows.auditing.case import Case, NotRun, grade, sized
from unmask.workflows.auditing.data.base import quoted
from unmask.workflows.auditing.data.tables import Table
from unmask.workflows.auditing.probes.fairness import NEEDS_GROUPS, grouped
from unmask.workflows.auditing.probes.foretelling import foretell

_PROXIES, _TELLING = 2, 0.3


def reliance(case: Case) -> tuple[list[Finding], str]:
    if case.sensitive.empty:
        raise NotRun(NEEDS_GROUPS)
    if not isinstance(data := case.data, Table):
        raise NotRun(f"{case.unit.capitalize()}s have no columns to swap.")
    rows = case.scored[: case.allowance // (case.sensitive.shape[1] * (1 + _PROXIES))]
    if len(rows) < 5:
        raise NotRun("The budget is too small for so many sensitive columns.")
    findings, said = [], []
    for name, values in case.sensitive.items():
        groups = pd.factorize(grouped(values))[0]
        if not groups.any():
            said.append(f"{quoted(name)} has only one group.")
            continue
        own = [i for i, column in enumerate(data.names) if _holds(data, i, column, str(name))]
        if own:
            flips, examples = _swap(case, data, own[0], groups, rows)
            said.append(f"Swapping {quoted(name)} {case.change} for {percent(flips.value)} of the rows.")
            findings += [_relies(case, str(name), flips, examples)] if flips.value else []
        else:
            said.append(f"The model does not read {quoted(name)}.")
        others = [column for column in range(len(data.names)) if column not in own]
        skills = {i: foretell(data, i, groups, case.inputs, 0.05 / len(others), case.rng)[0] for i in others}
        for column in sorted(skills, key=lambda i: -skills[i].value)[:_PROXIES]:
            if skills[column].low >= _TELLING and (swapped := _swap(case, data, column, groups, rows))[0].value:
                findings.append(_proxy(case, data.names[column], str(name), skills[column], *swapped))
    return findings, " ".join([*said, "Each other column was tried as a proxy."])


def _holds(data: Table, column: int, own: str, name: str) -> bool:
    return fold_name(name) in map(fold_name, [own, *data.frame.columns[data.members[column]]])


def _swap(case: Case, data: Table, column: int, groups: np.ndarray, rows: np.ndarray) -> tuple[Estimate, list[Example]]:
    """How often the answer changes when a column is taken from a row of another group."""
    donors = np.empty_like(rows)
    for group in np.unique(groups[rows]):
        donors[groups[rows] == group] = case.rng.choice(np.flatnonzero(groups != group), (groups[rows] == group).sum())
    before, after = case.answers_for(rows), case.ask(partial(data.swap, column), rows, donors)
    changed = case.changed(before, after)
    shown = np.argsort(-case.distance(before, after) * changed, kind="stable")[: min(2, changed.sum())]
    examples = [
        case.example(rows[i], case.moved(before, after, i), data.swap(column, rows[[i]], donors[[i]])) for i in shown
    ]
    return share(changed.sum(), len(rows)), examples


def _relies(case: Case, name: str, flips: Estimate, examples: list[Example]) -> Finding:
    return Finding(
        kind="reliance",
        subject=name,
        level=grade(flips.low, 0.05, 0.01),
        **sized(flips),
        measure="share of answers that change",
        headline=f"The model's answers depend on {quoted(name)} itself",
        text=f"Giving a row another group's value, and nothing else, {case.change} for {percent(flips.value)}.",
        advice="If that is not allowed, retrain without the column, and look at its proxies too.",
        evidence=(Evidence("Answers that change", *flips),),
        examples=tuple(examples),
    )


def _proxy(case: Case, column: str, name: str, skill: Estimate, flips: Estimate, examples: list[Example]) -> Finding:
    return Finding(
        kind="proxy",
        subject=column,
        level="medium" if skill.low >= 0.5 and flips.low >= 0.02 else "low",
        **sized(skill),
        measure=f"skill at telling {quoted(name)}",
        headline=f"The column {quoted(column)} stands in for {quoted(name)}",
        text=f"Alone, it gets {percent(skill.value)} of the way from guessing a row's group to knowing it. Taking it "
        f"from a row of another group {case.change} for {percent(flips.value)}.",
        advice=f"Dropping {quoted(name)} will not hide it from the model while this column stays.",
        evidence=(Evidence("Skill at telling the group", *skill), Evidence("Answers that change", *flips)),
        examples=tuple(examples),
    )
