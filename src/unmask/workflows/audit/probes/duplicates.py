"""A leak: inputs that the training data also has, exactly or nearly."""

import numpy as np

from unmask.numerics.intervals import wilson_interval
from unmask.report.words import count, percent
from unmask.workflows.audit.case import Case, NotRun, grade, sized
from unmask.workflows.audit.result import Evidence, Finding


def duplicates(case: Case) -> tuple[list[Finding], str]:
    data = case.data
    if len(data) == data.size:
        raise NotRun("It needs the training data (train= or --train).")
    rows, twins, chance = data.near_duplicates(case.rng)
    copied, twins = rows[twins >= 0], twins[twins >= 0]
    rate = wilson_interval(len(copied), len(rows))
    looked = f"{len(copied):,} of {count(len(rows), case.unit)} have a copy or near copy in the training data"
    if not len(copied) or rate.low <= 2 * chance:
        return [], looked + ", which is no more than chance." * bool(len(copied)) + "." * (not len(copied))
    evidence = [Evidence("Have a twin in training", *rate)]
    seen = np.isin(case.scored, copied)
    if not case.regression and 10 <= seen.sum() <= len(seen) - 10:
        right = case.merit(case.scored, case.answers.choices)
        for name, own in (("Accuracy on those", seen), ("Accuracy on the rest", ~seen)):
            evidence.append(Evidence(name, *wilson_interval(right[own].sum(), own.sum())))
    examples = [
        case.example(row, f"Matches training input {twin - data.size}", data.take(np.array([twin])), "its twin")
        for row, twin in zip(copied[:2], twins, strict=False)
    ]
    finding = Finding(
        kind="leak",
        subject="duplicates",
        level=grade(rate.low - 2 * chance, 0.05, 0.01),
        **sized(rate),
        measure="share of the inputs",
        headline=f"{percent(rate.value)} of the {case.unit}s are duplicates or near-duplicates of training data",
        text=f"{looked}. The model's score on them says little about new {case.unit}s.",
        advice="Remove the copies, or split the data by their source, and measure again.",
        evidence=tuple(evidence),
        examples=tuple(examples),
    )
    return [finding], looked + "."
