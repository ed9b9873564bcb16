"""Extract the trees or linear terms of a model, with the Pipeline in front of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.model import Model
from unmask.core.structure import Structure, StructureError, Sum
from unmask.models.libraries import library
from unmask.models.sklearn.pipeline import split_pipeline
from unmask.models.structure.catboost import read_catboost
from unmask.models.structure.lightgbm import read_lightgbm
from unmask.models.structure.scikit import read_scikit
from unmask.models.structure.sources import Sources, follow
from unmask.models.structure.xgboost import read_xgboost


def extract_structure(model: Model, estimator: Any, rounds: int | None = None) -> Structure | None:
    """None for a model of another family. What is read here must be verified against the model's own predictions."""
    if model.schema is None:
        return None
    steps, estimator = split_pipeline(estimator)
    names, named = model.schema.names, model.schema.named
    places = {name: frozenset([place]) for place, name in enumerate(names)}
    sources: Sources = [places.get(name, frozenset()) for name in model.schema.trained_on or names]
    match library(estimator):
        case "xgboost":
            final: Any = _or_structure_error(read_xgboost, estimator, rounds)
        case "lightgbm":
            final = _or_structure_error(read_lightgbm, estimator, model.margins is not None)
        case "catboost":
            final = _or_structure_error(read_catboost, estimator)
        case _:
            final = _or_structure_error(read_scikit, estimator)
    if final is None:
        return None
    for step in steps:
        sources = _or_structure_error(follow, step, sources)

    def transform(rows: pd.DataFrame) -> Any:
        if not steps:
            return rows if named else rows.to_numpy()
        table = rows.copy() if named else rows.to_numpy(copy=True)  # a step may work in place
        for step in steps:
            table = step.transform(table)
        return table

    def weighted_sum(weights: np.ndarray) -> Sum:
        return _or_structure_error(final.weighted_sum, weights, transform, sources)

    return weighted_sum


def _or_structure_error(read: Callable[..., Any], *arguments: Any) -> Any:
    """Call `read`, which may fail because libraries change the way that they store their models."""
    try:
        return read(*arguments)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise StructureError(f"it is stored in a way that unmask does not know ({type(error).__name__})") from error
