"""All rows of a table in one go, from a model's trees or linear terms."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from unmask.core import progress
from unmask.core.fields import seal
from unmask.core.predictor import Predictor
from unmask.core.question import Question
from unmask.inputs.table.parts import TableRows
from unmask.methods.shapley import Shapley
from unmask.methods.shapley.structural import Solver, solve
from unmask.workflows.explain_many.checks import Claim, check_rows
from unmask.workflows.explain_many.interactions import strongest_pairs
from unmask.workflows.explain_many.job import Job
from unmask.workflows.explain_many.result import Explanations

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
    """`for_check` is `rows`, or has a background where that has none. Raises StructureError if this route fails.

    `pairs` looks for the strongest interactions on a sample.
    """
    first = job.ask(rows[0])
    answer, count = first.answer, len(rows)
    predictor = Predictor(job.model)
    predictions = cache(lambda: predictor.predictions(answer, rows.frame))
    targets = predictions()[1] if job.target is None and answer.labels else np.full(count, answer.readout.index)

    def scores(question: Question, positions: np.ndarray) -> np.ndarray:
        return question.read(predictions()[0][positions])

    base, output = np.empty(count), np.empty(count)
    values: Any = None
    interactions = errors = None
    solver_calls = 0
    sampled_interactions: list[np.ndarray] = []
    for index in np.unique(targets).tolist():
        positions = np.flatnonzero(targets == index)
        question = first if index == answer.readout.index else job.ask(rows[0], answer.labels[index])
        solver = solve(question, job.streams(0)[0], threads)
        frame = rows.frame if len(positions) == count else rows.frame.iloc[positions]
        found = solver.estimates(frame, partial(scores, question, positions), method.interactions)
        values = _scatter(values, positions, found.values, count)
        if found.errors is not None:
            errors = _scatter(errors, positions, found.errors, count)
        base[positions], output[positions] = solver.base, scores(question, positions)
        solver_calls += question.budget.spent
        if found.interactions is not None:
            interactions = _scatter(interactions, positions, found.interactions, count)
        elif pairs and isinstance(solver, Solver) and (most := _pair_rows(solver.terms, first.size)):
            sample = frame.iloc[job.sample(len(positions), -(-most * len(positions) // count))]
            with progress.listening(None):
                sampled_interactions.append(
                    solver.interactions_against(sample, job.sample(first.references, _PAIR_REFERENCES))
                )

    def claim(row: int) -> Claim:
        target = answer.labels[targets[row]] if answer.labels else None
        return Claim(row, target, values[row], base[row] if for_check is rows else None, job.streams(row)[1])

    checked = job.to_check(count)
    checks = check_rows(job, for_check, [claim(row) for row in checked])

    _, chosen, probabilities = predictions()
    fields: dict[str, Any] = rows.describe()
    fields["data"] = seal(fields["data"])
    if interactions is not None or sampled_interactions:
        fields |= strongest_pairs(np.concatenate(sampled_interactions) if interactions is None else interactions)
    if probabilities is not None:
        fields["probabilities"] = np.take_along_axis(
            probabilities, np.column_stack([targets, np.where(chosen < 0, targets, chosen)]), axis=1
        )
    if (overall := job.overall(checks)) and for_check is not rows:
        overall = replace(overall, notes=(*overall.notes, "The check filled removed columns from the other inputs."))
    return Explanations(
        parts=first.parts.labels,
        values=seal(values),
        errors=errors,
        base=base,
        output=output,
        raw_output=answer.raw_outputs(output),
        labels=answer.labels,
        targets=targets if answer.labels else None,
        scale=answer.readout.scale,
        method="shapley",
        exact=errors is None,
        calls=predictor.calls + solver_calls,
        seed=job.seed,
        index=job.index,
        additive=True,
        unit=first.parts.unit,
        removal=first.parts.removal,
        model=job.model.name,
        predictions=None if answer.readout.kind == "raw" else chosen,
        multi_label=answer.multi_label,
        cutoff=answer.cutoff,
        foil=answer.foil,
        quantity=answer.quantity,
        settings=solver.settings | ({"background rows": first.references} if first.references else {}),
        notes=notes + first.parts.notes + answer.notes + solver.notes,
        interactions=None if interactions is None else seal(interactions),
        checked=tuple(checked),
        checks=tuple(checks),
        check=overall,
        **fields,
    )


def _pair_rows(terms: int, parts: int) -> int:
    """How many rows the search for the strongest pairs can afford."""
    return int(min(_PAIR_ROWS, max(_PAIR_WORK / max(terms, 1), 16), _PAIR_CELLS / parts**2))


def _scatter(result: np.ndarray | None, rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """`result`, which is made on first use, with `values` at `rows`. All the rows at once are not copied."""
    if len(values) == count:
        return values
    result = np.zeros((count, *values.shape[1:])) if result is None else result
    result[rows] = values
    return result
