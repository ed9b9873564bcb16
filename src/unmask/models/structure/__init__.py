"""Extract the trees or linear terms of a model, with the Pipelines and wrappers around them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.model import Model
from unmask.core.schema import Schema
from unmask.core.structure import Extracted, StructureError
from unmask.models.structure.forest import Forest
from unmask.models.structure.formulas import formulas_of
from unmask.models.structure.scores import Affine, Applied, Score, affine_parts, apply, both_classes, evaluate, times
from unmask.models.structure.sources import Sources, follow
from unmask.models.structure.sums import Front, Sums, TreeColumns, compile_score
from unmask.models.structure.wrappers import BoosterOptions, UnknownFamily, read_score


def extract(model: Model, estimator: Any, method: str, options: BoosterOptions | None = None) -> Extracted | None:
    """`method` is the call behind the model's `predict`. None for a model of another family.

    What is read here must be verified against the model's own predictions.
    """
    if model.schema is None:
        return None
    try:
        return _or_structure_error(_extract, model, model.schema, estimator, method, options)
    except UnknownFamily:
        return None


def _extract(model: Model, schema: Schema, estimator: Any, method: str, options: BoosterOptions | None) -> Extracted:
    score, front = read_score(estimator, method, options=options), _front(schema)
    parts = list(affine_parts(score))
    members = [member for part in parts for member in part.members]
    for member in members:
        front(member.steps)
    columns = TreeColumns([member for member in members if isinstance(member.final, Forest)], front)
    sums_of = cache(lambda part: Sums(part, columns, front))

    predict: Score = score
    if method == "predict_proba" and len(estimator.classes_) == 2:  # the cheap function, so that there is one sum
        predict, score = apply(_both_classes, score), both_classes(score)
    additive, margins = _margins(model, score, parts) if model.margins else (score, None)
    structure = partial(_or_structure_error, sums_of(additive)) if isinstance(additive, Affine) else None
    formulas = partial(_or_structure_error, formulas_of, members, schema)
    return Extracted(structure, partial(_or_structure_error, compile_score, predict, margins, sums_of), formulas)


def _margins(model: Model, score: Score, parts: list[Affine]) -> tuple[Affine | None, Score | None]:
    """The model's margins twice: as an affine score, and as a function of the one that its outputs come from."""
    if len(parts) > 1:
        return None, None
    part, name = parts[0], model.inner_scale and model.inner_scale.name
    if name == "uncalibrated probability":
        return times(part, [[-1, 1]], [1, 0]), apply(_both_classes, part)
    if name != "log" or (isinstance(score, Applied) and score.function is np.exp):
        return part, part
    width = len(part.shift)  # the target's logarithm may have had another base
    shift, at_one = np.log(evaluate(score, lambda _: np.outer([0, 1], np.ones(width))))
    matrix = np.diag(at_one - shift)
    return times(part, matrix, shift), apply(lambda outputs: outputs @ matrix + shift, part)


def _both_classes(probability: Any) -> Any:
    return probability * [-1, 1] + [1, 0]


def _front(schema: Schema) -> Front:
    places = {name: frozenset([place]) for place, name in enumerate(schema.names)}
    known: dict[tuple[int, ...], Any] = {}

    def front(steps: tuple[Any, ...]) -> tuple[Callable[[pd.DataFrame], Any], Sources]:
        if (key := tuple(map(id, steps))) not in known:
            sources: Sources = [places.get(name, frozenset()) for name in schema.trained_on or schema.names]
            for step in steps:
                sources = follow(step, sources)
            known[key] = partial(transform, steps, schema.named), sources
        return known[key]

    return front


def transform(steps: tuple[Any, ...], named: bool, rows: pd.DataFrame) -> Any:
    if not steps:
        return rows if named else rows.to_numpy()
    table = rows.copy() if named else rows.to_numpy(copy=True)  # a step may work in place
    for step in steps:
        table = step.transform(table)
    return table


def _or_structure_error(read: Callable[..., Any], *arguments: Any) -> Any:
    """Call `read`, which may fail because libraries change the way that they store their models."""
    try:
        return read(*arguments)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise StructureError(f"it is stored in a way that unmask does not know ({type(error).__name__})") from error
