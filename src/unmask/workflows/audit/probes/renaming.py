"""Answers that change although the program does not: only its names, its comments or its layout do."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unmask.inputs.code import Code
from unmask.inputs.code.dataset import CodeDataset, EditedSource
from unmask.numerics.intervals import wilson_interval
from unmask.report.words import count, percent
from unmask.workflows.audit.case import Case, NotApplicable, effect_fields, grade
from unmask.workflows.audit.result import Evidence, Finding

_MOST, _FEWEST, _NOTABLE = 1000, 5, 0.01
_REMARK = "Reviewed, and left as it is."


def _commented(code: Code) -> Code:
    """With the same remark first and last, so that a model's window holds one."""
    remark = f"# {_REMARK}" if code.language == "python" else f"/* {_REMARK} */"
    return replace(code, source=f"{remark}\n{code.source}\n\n{remark}\n")


def _other_comments(code: Code) -> Code:
    return bare if (bare := code.without_comments()) != code else _commented(code)


#: What changes, how, the change in words, and the cure.
_CHANGES: dict[str, tuple[Callable[[Code], Code], str, str]] = {
    "identifiers": (Code.renamed, "Renaming the code's own variables and functions", "Rename identifiers"),
    "comments": (_other_comments, "Removing the comments, or adding one where there are none,", "Strip comments"),
    "layout": (Code.reformatted, "Changing the indentation and spacing", "Format the code"),
}


def renaming(case: Case) -> tuple[list[Finding], str]:
    if not isinstance(data := case.data, CodeDataset):
        raise NotApplicable("It applies to source code, given as unmask.Code.")
    case.require_repeatable()
    findings, sentences = [], []
    for subject, (change, description, remedy) in _CHANGES.items():
        most, texts = min(case.allowance // len(_CHANGES), _MOST), dict[int, EditedSource]()
        for row in case.scored[: 4 * most].tolist():
            if len(texts) < most and (changed := change(data.codes[row])) != data.codes[row]:
                texts[row] = EditedSource.of(changed)
        if len(texts) < _FEWEST:
            sentences.append(f"Too few programs have {subject} that can be changed.")
            continue
        rows = np.array(list(texts))
        before = case.answers_for(rows)
        after = case.predict(lambda batch, texts=texts: [texts[row] for row in batch], rows)
        flipped = case.changed(before, after)
        rate = wilson_interval(flipped.sum(), len(rows), 0.05 / len(_CHANGES))
        sentences.append(
            f"{description} {case.change_phrase} for {percent(rate.value)} of {count(len(rows), case.unit)}."
        )
        if rate.low < _NOTABLE:
            continue
        measure = "R²" if case.regression else "Accuracy"
        scores = [
            case.performance_evidence(case.row_scores(rows, answers.choices), f"{measure} {when}")
            for answers, when in ((before, "before"), (after, "after"))
        ]
        worst = np.argsort(-case.distance(before, after) * flipped, kind="stable")[: min(2, flipped.sum())]
        findings.append(
            Finding(
                kind="renaming",
                subject=subject,
                level=grade(rate.low, 0.1, 0.03),
                **effect_fields(rate),
                measure="share of answers that change",
                headline=f"The answer depends on the code's {subject}",
                text=f"{sentences[-1]} What the programs do stays the same.",
                advice=f"{remedy} before the model reads its input, in training and in use, and measure again.",
                suspicion=f"the {subject}",
                evidence=(Evidence("Answers that change", *rate), *scores),
                examples=tuple(
                    case.example(rows[i], case.describe_change(before, after, i), [texts[rows[i]]]) for i in worst
                ),
            )
        )
    return sorted(findings, key=lambda finding: -finding.effect), " ".join(sentences)
