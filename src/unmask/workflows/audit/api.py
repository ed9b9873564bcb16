"""`audit`: is the model right for the wrong reasons?

A test is a file in `probes/` and a row of `TESTS`. It is a function from a Case to its findings, worst first, and a
sentence on what it looked at. It raises NotRun where it does not apply, and keeps within `case.allowance` calls.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError, ModelError
from unmask.core.index import RowIndex, row_name
from unmask.core.protocols import Generative
from unmask.core.schema import match_names
from unmask.inputs.kinds import make_dataset
from unmask.inputs.labels import one_per_input
from unmask.inputs.table.matching import as_frame
from unmask.models.wrap import wrap_for
from unmask.workflows.audit.case import FEWEST_CALLS, Case, NotRun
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
from unmask.workflows.audit.result import LEVELS, Audit, Finding
from unmask.workflows.questions import random_streams

FEWEST_INPUTS = 20

#: Each test's name, its function and its share of the model calls. Findings of one level come in this order.
TESTS: tuple[tuple[str, Callable[[Case], tuple[list[Finding], str]], float], ...] = (
    ("give-away columns", label_leakage.leaking_columns, 0),
    ("shortcuts", shortcuts.shortcuts, 0.42),
    ("duplicates", duplicates.duplicates, 0),
    ("fairness", fairness.fairness, 0),
    ("reliance and proxies", reliance.reliance, 0.04),
    ("neutral tokens", neutral_tokens.neutral_tokens, 0.11),
    ("privacy", membership_inference.privacy, 0.07),
    ("fragility", fragility.fragility, 0.08),
    ("likely wrong labels", wrong_labels, 0.04),
    ("baseline", baseline.baseline, 0),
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
    trained on, and `labels` has the right answer for each. `train` is the training data, as (inputs, labels).
    `sensitive` names columns of `inputs`, or gives each input's group. `budget` is the most model calls to make.
    """
    rng, for_tests = random_streams(seed)
    if budget is not None:
        whole_number("An audit's budget", budget, FEWEST_CALLS)
    if train is not None and not (isinstance(train, tuple | list) and len(train) == 2):
        raise InputError("Pass the training data as a pair: train=(inputs, labels).")
    if isinstance(handle := wrap_for(model, inputs), Generative):
        raise ModelError(f"{handle.name} writes text. An audit takes a classifier or a regressor.")
    inputs, train_inputs = (
        list(items) if isinstance(items, Iterator) else items for items in (inputs, train and train[0])
    )
    with handle.session():
        data = make_dataset(handle, inputs, train_inputs, rng)
        all_labels = [one_per_input(labels, inputs, data.size, "labels")]
        all_labels += [one_per_input(train[1], train_inputs, len(data) - data.size, "training labels")] if train else []
        if data.size < FEWEST_INPUTS:
            raise InputError(
                f"An audit needs at least {FEWEST_INPUTS} inputs, and hundreds are better. It got {data.size}."
            )
        groups = _sensitive(sensitive, inputs, data.size)
        case = Case(handle, data, pd.concat(all_labels, ignore_index=True), groups, budget, rng)
        row_scores = case.row_scores(case.scored, case.answers.choices)
        performance = case.performance_evidence(row_scores, "R²" if case.regression else "Accuracy")
        findings, tested, skipped = [], {}, {}
        for (name, test, share), test_rng in zip(TESTS, for_tests.spawn(len(TESTS)), strict=True):
            case.rng = test_rng
            case.allowance = min(int(share * case.budget), case.budget - case.predictor.calls)
            case.predictor.expect(case.allowance, f"Testing {name}")
            progress.report(f"Testing {name}", 0, case.allowance or None)
            try:
                test_findings, tested[name] = test(case)
                findings += test_findings
            except NotRun as reason:
                skipped[name] = str(reason)
    indexes = {"inputs": RowIndex.of(inputs), "train": RowIndex.of(train_inputs)}
    findings = [_with_row_names(finding, indexes) for finding in findings]
    findings.sort(key=lambda finding: (LEVELS.index(finding.level), not finding.suspicion))
    notes = (*data.notes, *case.notes)
    calls, cutoff = case.predictor.calls, case.scorer.cutoff
    return Audit(
        tuple(findings), tested, skipped, handle.name, data.unit, data.size, performance, calls, seed, notes, cutoff
    )


def _with_row_names(finding: Finding, indexes: dict[str, RowIndex | None]) -> Finding:
    examples = (
        replace(e, name=row_name(indexes[e.source], e.row)) if indexes[e.source] else e for e in finding.examples
    )
    return replace(finding, examples=tuple(examples))


def _sensitive(sensitive: Any, inputs: Any, size: int) -> pd.DataFrame:
    if sensitive is None:
        return pd.DataFrame()
    if isinstance(sensitive, str | int) or (isinstance(sensitive, list | tuple | pd.Index) and len(sensitive) != size):
        names = [sensitive] if isinstance(sensitive, str | int) else list(sensitive)
        if names and len(getattr(inputs, "shape", ())) != 2 and not isinstance(inputs, Mapping):
            raise InputError("These inputs have no columns to name. Pass sensitive={name: a group for each input}.")
        frame = as_frame(inputs, "The inputs")[0] if names else pd.DataFrame()
        chosen = frame.iloc[:, match_names(names, list(frame.columns), "For sensitive, the table")]
        sensitive = chosen.rename(columns=lambda name: f"x{name}" if isinstance(name, int) else name)
    elif not isinstance(sensitive, Mapping | pd.DataFrame):
        sensitive = {getattr(sensitive, "name", None) or "group": sensitive}
    return pd.DataFrame(
        {str(name): one_per_input(values, inputs, size, "sensitive values", True) for name, values in sensitive.items()}
    )
