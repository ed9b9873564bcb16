"""A leak: inputs that the training data also has, exactly or nearly."""

import numpy as np

from unmask.core.index import row_name
from unmask.numerics.intervals import wilson_interval
from unmask.report.words import count, percent
from unmask.workflows.audit.case import Case, effect_fields, grade
from unmask.workflows.audit.result import Evidence, Finding
from unmask.workflows.evaluation.evaluation import NotRun


def duplicates(case: Case) -> tuple[list[Finding], str]:
    data = case.data
    if len(data) == data.size:
        raise NotRun("It needs the training data (train= or --train).")
    rows, originals, chance = data.near_duplicates(case.rng)
    copied, originals = rows[originals >= 0], originals[originals >= 0]
    rate = wilson_interval(len(copied), len(rows))
    summary = f"{len(copied):,} of {count(len(rows), case.unit)} have a copy or near copy in the training data"
    if not len(copied) or rate.low <= 2 * chance:
        return [], f"{summary}, which is no more than chance." if len(copied) else f"{summary}."
    evidence = [Evidence("Duplicated in training", *rate)]
    is_copy = np.isin(case.scored, copied)
    if not case.regression and 10 <= is_copy.sum() <= len(is_copy) - 10:
        correct = case.row_scores(case.scored, case.answers.choices)
        for name, subset in (("Accuracy on those", is_copy), ("Accuracy on the rest", ~is_copy)):
            evidence.append(Evidence(name, *wilson_interval(correct[subset].sum(), subset.sum())))
    examples = [
        case.example(row, f"Matches training input {name}", data.take(np.array([original])), "its duplicate")
        for row, original in zip(copied[:2], originals, strict=False)
        for name in [row_name(case.train_index, original - data.size)]
    ]
    finding = Finding(
        kind="leak",
        subject="duplicates",
        level=grade(rate.low - 2 * chance, 0.05, 0.01),
        **effect_fields(rate),
        measure="share of the inputs",
        headline=f"{percent(rate.value)} of the {case.unit}s are duplicates or near-duplicates of training data",
        text=f"{summary}. The model's score on them says little about new {case.unit}s.",
        advice="Remove the copies, or split the data by their source, and measure again.",
        evidence=tuple(evidence),
        examples=tuple(examples),
    )
    return [finding], summary + "."
