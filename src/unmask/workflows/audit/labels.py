"""Run a test that needs classes on each label of a multi-label model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unmask.workflows.audit.case import Case, NotApplicable
from unmask.workflows.audit.result import LEVELS, Finding
from unmask.workflows.evaluation.evaluation import NotRun

Test = Callable[[Case], tuple[list[Finding], str]]

_FEWEST = 10  # inputs with a label, and without it
_MOST, _CALLS = 20, 70  # labels, and the fewest calls in which one label's cues can be tried
_MOST_LOW = 5


def each_label(test: Test) -> Test:
    """The test as it is for one answer, and label by label, commonest first, for several."""

    def run(case: Case) -> tuple[list[Finding], str]:
        if not case.multi_label:
            return test(case)
        uses = case.truth[: case.data.size].sum(axis=0)
        labels = [int(i) for i in np.argsort(-uses, kind="stable") if _FEWEST <= uses[i] <= case.data.size - _FEWEST]
        if not (labels := labels[: min(case.allowance // _CALLS or _MOST, _MOST)]):
            raise NotRun(f"It takes at least {_FEWEST} {case.unit}s with a label, and {_FEWEST} without it.")
        findings, sentences, reasons = [], [], []
        for label in labels:
            try:
                found, sentence = test(case.of_label(label, len(labels)))
                findings += [replace(finding, label=str(case.scorer.classes[label])) for finding in found]
            except NotApplicable:
                raise
            except NotRun as reason:
                reasons.append(sentence := str(reason))
            sentences.append(f"For {case.describe(label)}: {sentence}")
        if len(reasons) == len(labels):
            raise NotRun(reasons[0])
        if len(labels) < len(uses):
            sentences.insert(0, f"{len(labels)} of the {len(uses):,} labels were tested.")
            case.notes.append(
                f"Some tests left out labels. They take the {_MOST} commonest at most, as the budget allows, and a "
                f"label needs {_FEWEST} {case.unit}s with it and {_FEWEST} without."
            )
        findings.sort(key=lambda finding: (LEVELS.index(finding.level), not finding.suspicion, -finding.effect))
        return findings[: sum(finding.level != "low" for finding in findings) + _MOST_LOW], " ".join(sentences)

    return run
