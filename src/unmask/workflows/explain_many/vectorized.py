"""All rows of a table in one go, from a model's trees or linear terms."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.answer import read_many
from unmask.core.fields import hand_over
from unmask.core.question import Question
from unmask.inputs.table.parts import TableRows
from unmask.methods.shapley import Shapley
from unmask.methods.shapley.structural import solve
from unmask.workflows.explain_many.interactions import strongest_pairs
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.result import Explanations
from unmask.workflows.questions import run_check

_PAIR_ROWS, _PAIR_WORK, _PAIR_CELLS = 100, 2e6, 2**25
_PAIR_REFERENCES = 1000


def all_at_once(
    job: Job,
    rows: TableRows,
    for_check: TableRows,
    method: Shapley,
    threads: int,
    notes: tuple[str, ...],
    pairs: bool = True,
) -> Explanations:
    """`for_check` is `rows`, or has a background where that has none. Raises Opaque if this route fails.

    `pairs` looks for the strongest interactions on a sample.
    """
    first, count = job.ask(rows[0]), len(rows)
    answer, size = first.answer, first.size
    progress.report("Predicting", 0, None)
    read = cache(lambda: read_many(job.model, answer, rows.frame))
    targets = read()[1] if job.target is None and answer.labels else np.full(count, answer.readout.index)

    def scores(question: Question, own: np.ndarray) -> np.ndarray:
        return question.read(read()[0][own])

    base, output, calls = np.empty(count), np.empty(count), count
    values: Any = None
    interactions = None
    sampled: list[np.ndarray] = []
    for index in np.unique(targets).tolist():
        own = np.flatnonzero(targets == index)
        whole = len(own) == count
        question = first if index == answer.readout.index else job.ask(rows[0], answer.labels[index])
        solver = solve(question, job.streams(0)[0], threads)
        frame = rows.frame if whole else rows.frame.iloc[own]
        values = _place(values, own, solver.values(frame, partial(scores, question, own)), count)
        base[own], output[own] = solver.base, scores(question, own)
        calls += question.budget.spent
        if method.interactions:
            interactions = _place(interactions, own, solver.interactions(frame), count)
        elif pairs and (most := _pair_rows(solver.terms, size)):
            some = frame.iloc[job.sample(len(own), -(-most * len(own) // count))]
            with progress.listening(None):
                sampled.append(solver.interactions_against(some, job.sample(first.references, _PAIR_REFERENCES)))

    checked, checks = job.to_check(count), []
    for done, row in enumerate(checked):
        progress.report("Checking", done, len(checked))
        with progress.listening(None):
            question = job.ask(for_check[row], answer.labels[targets[row]] if answer.labels else None)
            checks.append(
                run_check(question, values[row], base[row] if for_check is rows else None, job.streams(row)[1])
            )

    _, chosen, shares = read()
    fields: dict[str, Any] = rows.describe()
    fields["data"] = hand_over(fields["data"])
    if interactions is not None or sampled:
        fields |= strongest_pairs(np.concatenate(sampled) if interactions is None else interactions)
    if shares is not None:
        fields["probabilities"] = np.take_along_axis(
            shares, np.column_stack([targets, np.where(chosen < 0, targets, chosen)]), axis=1
        )
    if (overall := job.overall(checks)) and for_check is not rows:
        overall = replace(overall, notes=(*overall.notes, "The check filled removed columns from the other inputs."))
    return Explanations(
        parts=first.parts.labels,
        values=hand_over(values),
        errors=None,
        base=base,
        output=output,
        labels=answer.labels,
        targets=targets if answer.labels else None,
        scale=answer.readout.scale,
        method="shapley",
        exact=True,
        calls=calls,
        seed=job.seed,
        additive=True,
        unit=first.parts.unit,
        removal=first.parts.removal,
        model=job.model.name,
        predictions=None if answer.readout.kind == "raw" else chosen,
        multi_label=answer.multi_label,
        settings=solver.settings | ({"background rows": first.references} if first.references else {}),
        notes=notes + first.parts.notes + answer.notes + solver.notes,
        interactions=None if interactions is None else hand_over(interactions),
        checked=tuple(checked),
        checks=tuple(checks),
        check=overall,
        **fields,
    )


def _pair_rows(terms: int, parts: int) -> int:
    return int(min(_PAIR_ROWS, max(_PAIR_WORK / max(terms, 1), 16), _PAIR_CELLS / parts**2))


def _place(everything: np.ndarray | None, rows: np.ndarray, some: np.ndarray, count: int) -> np.ndarray:
    if len(some) == count:
        return some
    everything = np.empty((count, *some.shape[1:])) if everything is None else everything
    everything[rows] = some
    return everything
