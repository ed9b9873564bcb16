"""`audit`: is the model right for the wrong reasons?

A test is a file in `probes/` and a row of `TESTS`. It is a function from a Case to its findings, worst first, and a
sentence on what it looked at. It raises NotRun where it lacks something, or NotApplicable on another kind of input,
and keeps within `case.allowance` calls.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unmask.core import progress
from unmask.core.index import RowIndex, row_name
from unmask.workflows.audit.case import Case, NotApplicable
from unmask.workflows.audit.labels import Test, each_label
from unmask.workflows.audit.mistakes import worst_errors
from unmask.workflows.audit.probes import (
    baseline,
    duplicates,
    fairness,
    fragility,
    label_leakage,
    membership_inference,
    neutral_tokens,
    reliance,
    renaming,
    shortcuts,
)
from unmask.workflows.audit.probes.label_noise import wrong_labels
from unmask.workflows.audit.result import LEVELS, Audit, Example
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun, open_evaluation
from unmask.workflows.evaluation.groups import read_groups
from unmask.workflows.questions import random_streams

#: Each test's name, its function and its share of the model calls. Findings of one level come in this order.
TESTS: tuple[tuple[str, Test, float], ...] = (
    ("give-away columns", each_label(label_leakage.leaking_columns), 0),
    ("shortcuts", each_label(shortcuts.shortcuts), 0.42),
    ("duplicates", duplicates.duplicates, 0),
    ("fairness", each_label(fairness.fairness), 0),
    ("reliance and proxies", reliance.reliance, 0.04),
    ("neutral tokens", neutral_tokens.neutral_tokens, 0.11),
    ("privacy", membership_inference.privacy, 0.07),
    ("fragility", fragility.fragility, 0.08),
    ("likely wrong labels", wrong_labels, 0.04),
    ("baseline", each_label(baseline.baseline), 0),
    ("renaming", renaming.renaming, 0.08),  # for code, which leaves the share of fragility unspent
)


def audit(
    model: Any,
    inputs: Any,
    labels: Any,
    train: tuple[Any, Any] | None = None,
    sensitive: Any = None,
    budget: int | None = None,
    seed: int = 0,
) -> Audit:
    """Test a classifier or regressor for shortcuts, leaks, unfairness, fragility and memorised training data.

    `inputs` is a table, texts, Code, images, their paths or an array of images, best ones that the model was not
    trained on, and `labels` has the right answer for each: for a multi-label model, a set or a row of 0 and 1.
    `train` is the training data, as (inputs, labels).
    `sensitive` names columns of `inputs`, or gives each input's group. `budget` is the most model calls to make.
    """
    rng, for_tests = random_streams(seed)
    with open_evaluation(model, inputs, labels, rng, train) as evaluation:
        groups = read_groups(sensitive, evaluation.inputs, evaluation.size)
        case = Case(evaluation, groups, budget, rng, earlier_calls=0)
        return replace(_run_tests(evaluation, case, for_tests, examples=True), seed=seed)


def measure_audit(
    evaluation: Evaluation,
    rng: np.random.Generator,
    sensitive: pd.DataFrame | None = None,
    budget: int | None = None,
    examples: bool = True,
) -> Audit:
    """Audit a shared evaluation. `sensitive` is from `read_groups`. Answers that are known cost none of the budget."""
    groups = pd.DataFrame() if sensitive is None else sensitive
    case = Case(evaluation, groups, budget, rng, evaluation.predictor.calls)
    return _run_tests(evaluation, case, rng, examples)


def _run_tests(evaluation: Evaluation, case: Case, rng: np.random.Generator, examples: bool) -> Audit:
    row_scores = case.row_scores(case.scored, case.answers.choices)
    measure = "R²" if case.regression else "All labels right" if case.multi_label else "Accuracy"
    performance = case.performance_evidence(row_scores, measure)
    findings, tested, skipped, inapplicable = [], {}, {}, []
    for (name, test, share), test_rng in zip(TESTS, rng.spawn(len(TESTS)), strict=True):
        case.rng = test_rng
        case.allowance = min(int(share * case.budget), case.budget - case.calls)
        case.predictor.expect(case.allowance, f"Testing {name}")
        progress.report(f"Testing {name}", 0, case.allowance or None)
        try:
            test_findings, tested[name] = test(case)
            findings += test_findings
        except NotRun as reason:
            skipped[name] = str(reason)
            inapplicable += [name] if isinstance(reason, NotApplicable) else []
    indexes = {"inputs": evaluation.index, "train": case.train_index}
    findings = [replace(f, examples=_with_row_names(f.examples if examples else (), indexes)) for f in findings]
    findings.sort(key=lambda finding: (LEVELS.index(finding.level), not finding.suspicion))
    errors = worst_errors(case, examples)
    return Audit(
        findings=tuple(findings),
        tested=tested,
        skipped=skipped,
        model=evaluation.model.name,
        unit=evaluation.unit,
        size=evaluation.size,
        performance=performance,
        calls=case.calls,
        seed=None,
        notes=(*evaluation.notes, *case.notes),
        cutoff=evaluation.cutoff,
        inapplicable=tuple(inapplicable),
        errors=_with_row_names(errors, indexes) if examples else errors,
        scored=len(row_scores),
        wrong=None if case.regression else int((row_scores == 0).sum()),
    )


def _with_row_names(examples: tuple[Example, ...], indexes: dict[str, RowIndex | None]) -> tuple[Example, ...]:
    return tuple(replace(e, name=row_name(indexes[e.source], e.row)) if indexes[e.source] else e for e in examples)
