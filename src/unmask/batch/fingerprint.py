"""Fingerprints of a model, files and settings, which tell whether a job can be resumed."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from unmask.batch.plan import Plan
from unmask.batch.request import Request
from unmask.batch.screening import make_retrier, predict
from unmask.core.model import Model

#: The entries of a job's record that are computed, and whose values would mean nothing in a message.
DERIVED = (
    "the data",
    "the background",
    "the model",
    "the model's classes",
    "the result's columns",
    "the size of a part",
    "the list of reasons",
    "wording",
)
_ROUNDING = 1e-5  # of the largest answer: what another processor may change


def sample_outputs(model: Model, plan: Plan) -> list[float] | None:
    """The model's answers for the sample, which show a change that no file does. None if they are random."""
    retry = make_retrier(model, plan.sample, plan.background)
    predict_sample = partial(predict, model, plan.sample, plan.background)
    with model.session():
        once, again = (retry(predict_sample)[:, :10].ravel().tolist() for _ in range(2))
    return once if same_outputs(once, again) else None


def same_outputs(first: list[float] | None, second: list[float] | None) -> bool:
    """Whether two lists agree. One may be a part of the other: a sample lacks the rows that failed at the time."""
    if first is None or second is None:
        return first == second
    tolerance = _ROUNDING * np.abs(first).max()
    fewer, more = (first, second) if len(first) == len(second) else sorted((sorted(first), sorted(second)), key=len)
    remaining = iter(more)
    return all(any(abs(answer - other) <= tolerance for other in remaining) for answer in fewer)


def settings(request: Request) -> dict[str, Any]:
    """The user's settings, by the names of their options."""
    loading = {name: value for name, value in asdict(request.loading).items() if not name.startswith("trust_")}
    batching = {"column": request.column, "keep": request.keep, "rows_per_part": request.rows_per_part}
    values = batching | request.arguments | loading | asdict(request.reading)
    return {name.replace("_", "-"): value for name, value in values.items()}
