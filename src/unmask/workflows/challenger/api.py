"""`challenge`: is a new model better than the one in use, and where and why do they differ?"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, UnmaskError, listing
from unmask.core.index import row_name
from unmask.core.schema import match_categories
from unmask.inputs.labels import refuse_reordered_index
from unmask.numerics import metrics
from unmask.numerics.intervals import Estimate
from unmask.workflows.challenger.reasons import compare_reasons
from unmask.workflows.challenger.result import Challenge, Difference, Disagreement
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun, open_evaluation
from unmask.workflows.evaluation.metrics import Measured, statistics
from unmask.workflows.questions import random_streams
from unmask.workflows.slices.search import find_segments

_MOVED = 0.25  # regressors disagree once they are this many standard deviations of the labels apart
_SEGMENTS, _EXAMPLES = 5, 5


def challenge(
    model: Any, challenger: Any, inputs: Any, labels: Any, seed: int = 0, *, challenger_inputs: Any = None
) -> Challenge:
    """Compare two models on the same labelled inputs, each at its own cut-off.

    Gives paired differences in their metrics, the rows and segments on which they disagree, and for tables the
    reasons that differ. The arguments are as for `performance`. `challenger_inputs` holds the same inputs, in the
    same order, where the challenger needs them in another form.
    """
    rng, for_section = random_streams(seed)
    with (
        open_evaluation(model, inputs, labels, rng) as first,
        open_challenger(first, challenger, challenger_inputs, rng) as second,
    ):
        return measure_challenge(first, second, for_section)


@contextmanager
def open_challenger(first: Evaluation, challenger: Any, inputs: Any, rng: np.random.Generator) -> Iterator[Evaluation]:
    """Without `inputs`, it gets the first model's. Its errors say that they are the challenger's."""
    opened = False
    try:
        refuse_reordered_index(inputs, first.inputs, "challenger's inputs")
        with open_evaluation(challenger, first.inputs if inputs is None else inputs, first.labels, rng) as second:
            if first.index and second.index and not first.index.to_pandas().equals(second.index.to_pandas()):
                raise InputError("Its inputs have another index. Pass the same rows in the same order.")
            if second.task != first.task or len(second.classes) != len(first.classes):
                kinds = [f"{e.task}, with {listing(e.classes)}" if e.classes else e.task for e in (second, first)]
                raise InputError("It does another job ({}) than the first model ({}).".format(*kinds))
            if second.task == "binary":
                second.positive = int(np.flatnonzero(_class_order(first, second) == first.positive)[0])
            opened = bool(len(second.answers.choices))
            yield second
    except UnmaskError as error:
        if opened:
            raise
        raise type(error)(_about_challenger(str(error))) from error


def _about_challenger(message: str) -> str:
    """A note or an error that was written for a lone model, reworded for the challenger and its options."""
    message = re.sub(
        r"\b([Tt]he) model\b", r"\1 challenger", re.sub(r"--(labels|missing)\b", r"--challenger-\1", message)
    )
    return message if message.startswith("The challenger") else f"For the challenger: {message}"


def notes_on_both(ours: Sequence[str], theirs: Sequence[str]) -> list[str]:
    """The first model's notes, and then those that only the challenger has."""
    return [*ours, *(_about_challenger(note) for note in theirs if note not in ours)]


def measure_challenge(
    first: Evaluation, second: Evaluation, rng: np.random.Generator, metadata: Any = None, examples: bool = True
) -> Challenge:
    rows, order = np.arange(first.size), _class_order(first, second)
    before, after = statistics(first, rows), statistics(second, rows)
    ours, theirs, tolerance = first.answers.choices, second.answers.choices, None
    if first.task == "regression":
        tolerance = _MOVED * float(first.truth[rows].std())
        distance = np.abs(ours - theirs)
        differs = distance > tolerance
    else:
        theirs = theirs[:, np.argsort(order)] if first.task == "multi-label" else order[theirs]
        distance = np.abs(first.answers.scores[:, order] - second.answers.scores).max(axis=1)
        differs = (ours != theirs).reshape(first.size, -1).any(axis=1)
    disputed = np.flatnonzero(differs)[np.argsort(-distance[differs], kind="stable")]

    def disagreement(description: str, inside: np.ndarray, rate: Estimate) -> Disagreement:
        gains = (first.errors - second.errors)[inside][differs[inside]]
        return Disagreement(description, len(inside), Measured(*rate), int((gains < 0).sum()), int((gains > 0).sum()))

    def example(row: int) -> Any:
        answers = (first.describe(choices[row]) for choices in (first.truth, ours, theirs))
        return row_name(first.index, row), first.data.show(first.data.take(np.array([row])))[0], *answers

    overall, notes = metrics.share(differs), notes_on_both(first.notes, second.notes)
    assert overall
    try:
        reasons = compare_reasons(first, second, order, rng.permutation(rows))
    except NotRun as reason:
        reasons = None
        notes.append(f"The reasons were not compared. {reason}")
    return Challenge(
        model=first.model.name,
        challenger=second.model.name,
        unit=first.unit,
        differences={
            name: Difference(found.value, after[name].value, Measured.of(after[name] - found))
            for name, found in before.items()
            if name in after
        },
        disagreement=disagreement("", rows, overall.interval()),
        rows=disputed,
        tolerance=tolerance,
        segments=tuple(
            disagreement(segment.description, segment.rows, segment.held_out)
            for segment in find_segments(first, differs, rng, metadata)[:_SEGMENTS]
        ),
        examples=tuple(map(example, disputed[:_EXAMPLES].tolist())) if examples else (),
        reasons=reasons,
        cutoffs=(first.cutoff, second.cutoff),
        notes=tuple(notes),
    )


def _class_order(first: Evaluation, second: Evaluation) -> np.ndarray:
    """For each of the challenger's classes, its position among the model's: by the labels, or else by name."""
    named = match_categories(second.classes, first.classes)
    order: dict[Any, int] = {
        i: first.classes.index(named[label]) for i, label in enumerate(second.classes) if label in named
    }
    if first.task in ("binary", "multiclass"):
        order |= pd.Series(first.truth[: first.size]).groupby(second.truth).first().to_dict()
    elif len(order) < len(second.classes) and np.array_equal(first.truth[: first.size], second.truth):
        order = {i: i for i in range(len(second.classes))}
    if sorted(order.values()) != list(range(len(second.classes))):
        raise InputError(
            f"Its classes, {listing(second.classes)}, cannot be matched to the first model's, "
            f"{listing(first.classes)}. Give both the same names, with unmask.wrap(model, labels=[...]) or "
            "--labels A,B."
        )
    return np.array([order[i] for i in range(len(order))], dtype=int)
