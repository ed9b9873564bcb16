"""A leak: one column that gives the label away."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unmask.inputs.dataset import quoted
from unmask.inputs.table.dataset import TableDataset
from unmask.report.words import percent
from unmask.workflows.audit.case import Case, NotApplicable, effect_fields
from unmask.workflows.audit.probes.single_column import single_column_skill
from unmask.workflows.audit.result import Evidence, Finding


def leaking_columns(case: Case) -> tuple[list[Finding], str]:
    if not isinstance(data := case.data, TableDataset):
        raise NotApplicable(
            f"{case.unit.capitalize()}s have no columns. A token or mark that gives the label away is a shortcut."
        )
    risk = case.risk / len(data.names)
    rules = [
        single_column_skill(data, column, case.truth, case.inputs, risk, case.rng) for column in range(len(data.names))
    ]
    skills = np.array([skill.value for skill, _ in rules])
    order = np.argsort(-skills, kind="stable")
    findings = []
    # In an easy task many columns do well. A leak is far ahead of the rest, or as good as perfect.
    best_of_rest = max(skills[skills < 0.85], default=0)
    crowded = (skills >= 0.85).sum() > 2 or len(skills) < 3
    for column in order[:3]:
        skill, hits = rules[column]
        perfect = skill.value >= 0.985 and skill.low >= 0.9
        strong = skill.value >= 0.85 and skill.low >= 0.7
        alone = not crowded and best_of_rest <= skill.value - 0.25 and not _two_strong_columns(skills)
        # On a few hundred rows, the fitted cut misses the rows next to the true one.
        separating = strong and data.ordered[column] and _separates(data.cells[: len(case.truth), column], case.truth)
        if not (perfect or separating or (strong and alone)):
            continue
        decisive = separating or skill.value >= 0.95
        name = data.names[column]
        shown = hits[np.unique(case.groups[hits], return_index=True)[1]][:3]
        examples = [
            replace(case.example(row, f"The label is {case.describe(case.truth[row])}"), before=f"{name} = {cell}")
            for row in shown
            for cell in [data.value(column, data.cells[row, column])]
        ]
        findings.append(
            Finding(
                kind="leak",
                subject=name,
                level="high" if decisive and (not crowded or best_of_rest < 0.6) else "medium",
                **effect_fields(skill),
                measure="skill of this column alone",
                headline=f"The column {quoted(name)} gives the label away{case.for_label}",
                text=f"A rule on this column alone gets {percent(skill.value)} of the way from guessing to perfect, "
                "on rows that it was not fitted on.",
                advice="Check that it is known before the answer is. If it is not, drop it and retrain.",
                evidence=tuple(Evidence(data.names[i], *rules[i][0]) for i in order[:4] if skills[i] > 0),
                examples=tuple(examples),
            )
        )
    best = f"{quoted(data.names[order[0]])}, with a skill of {percent(max(skills.max(), 0))}"
    return findings, f"Each of {len(skills):,} columns was tried alone. The best is {best}."


def _separates(values: np.ndarray, truth: np.ndarray) -> bool:
    """Whether each class has a range of the values to itself."""
    if truth.dtype.kind == "f":
        return False
    ranges = pd.Series(values).groupby(truth).agg(["min", "max"]).sort_values("min").to_numpy()
    return bool((ranges[1:, 0] > ranges[:-1, 1]).all())


def _two_strong_columns(skills: np.ndarray) -> bool:
    """Whether two columns do well but neither is perfect, as two measurements of one real cause would."""
    return bool(((skills >= 0.85) & (skills < 0.985)).sum() > 1)
