"""Check the values of several rows of a table, on one compiled copy of the model where it has one."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unmask.core import progress
from unmask.core.model import Label
from unmask.inputs.table.parts import TableRows
from unmask.methods.shapley.compiled import compile_question
from unmask.workflows.check.faithfulness import run_check
from unmask.workflows.check.result import Check
from unmask.workflows.explain_many.job import Job

_CELLS = 2**24  # held at once: each row's question has a copy of the background


class Claim(NamedTuple):
    """A row's position and values. `base` is None if they need not add up on this background."""

    row: int
    target: Label | None
    values: np.ndarray
    base: float | None
    rng: np.random.Generator


def check_rows(job: Job, rows: TableRows, claims: Sequence[Claim]) -> list[Check]:
    checks: list[Check] = []
    step = max(1, _CELLS // max(rows.background.size, 1))
    for start in range(0, len(claims), step):
        progress.report("Checking", start, len(claims))
        some = claims[start : start + step]
        with progress.listening(None), ExitStack() as stack:
            questions = [job.ask(rows[claim.row], claim.target) for claim in some]
            verifying = [stack.enter_context(question.predictor.checking()) for question in questions]
            compile_question(questions[0], questions[1:])
        for question, claim, budget in zip(questions, some, verifying, strict=True):
            progress.report("Checking", len(checks), len(claims))
            with progress.listening(None):
                check = run_check(question, claim.values, claim.base, claim.rng)
            checks.append(replace(check, calls=check.calls + budget.spent))
    return checks
