"""The arithmetic that a Pipeline does on each column of numbers, in the transformers' own order of operations."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing as pre
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer

from unmask.core.schema import Schema
from unmask.core.structure import Formula, Operation
from unmask.models.sklearn.pipeline import Mixed, follow_columns
from unmask.models.structure.scores import Member
from unmask.models.structure.sources import Subset, origins_of


def formulas_of(members: Iterable[Member], schema: Schema) -> list[Formula] | None:
    """A formula for each column that any of the members gets. None if a step mixes columns."""
    places = {name: place for place, name in enumerate(schema.names)}
    formulas: list[Formula] = []
    for member in members:
        columns: Any = [Formula(places.get(name, -1)) for name in schema.trained_on or schema.names]
        for step in member.steps:
            columns = follow_columns(step, columns, _through, lambda _: None)
        if isinstance(columns, Mixed) or None in columns:
            return None
        formulas += [replace(formula, missing=getattr(member.final, "missing", np.nan)) for formula in columns]
    return list(dict.fromkeys(formulas))


def _through(step: Any, formulas: list[Any]) -> list[Any] | None:
    if None in formulas or (origins := origins_of(step, len(formulas))) is None:
        return None
    return [_extended(formulas[i], step, i) for i in origins.tolist()]


def _extended(formula: Formula, step: Any, i: int) -> Formula:
    found = _operations(step, i)
    if found is None or formula.operations is None:
        return replace(formula, operations=None)
    operations, special = found
    if special is None:
        return replace(formula, operations=formula.operations + operations)
    if not formula.operations:
        return replace(formula, operations=operations, special=(*formula.special, float(special)))
    # After other arithmetic, the input that gives the special value is not known.
    return replace(formula, operations=formula.operations + operations if operations else None)


def _operations(step: Any, i: int) -> tuple[tuple[Operation, ...], Any] | None:
    """What the step does to its column `i`, and the input that it turns into zero or reads as missing."""
    kind = type(step)
    if kind in (SimpleImputer, MissingIndicator):
        marker = step.missing_values
        return None if isinstance(marker, str) else ((), None if pd.isna(marker) else marker)
    if kind is Subset or isinstance(step, SelectorMixin):
        return (), None
    if kind is pre.FunctionTransformer and not step.kw_args:
        return (() if step.func is None else ((step.func, None),)), None
    if kind is pre.StandardScaler:
        return _centred(step.mean_[i] if step.with_mean else None, step.scale_[i] if step.with_std else None)
    if kind is pre.RobustScaler:
        return _centred(step.center_[i] if step.with_centering else None, step.scale_[i] if step.with_scaling else None)
    if kind is pre.MaxAbsScaler:
        return ((np.divide, step.scale_[i]), *_clipped(step, -1, 1)), None
    if kind is pre.MinMaxScaler:
        scaled = (np.multiply, step.scale_[i]), (np.add, step.min_[i])
        return (*scaled, *_clipped(step, *step.feature_range)), step.data_min_[i]
    return None


def _centred(centre: float | None, scale: float | None) -> tuple[tuple[Operation, ...], Any]:
    operations = (np.subtract, centre), (np.divide, scale)
    return tuple(operation for operation in operations if operation[1] is not None), centre


def _clipped(step: Any, low: float, high: float) -> tuple[Operation, ...]:
    return ((np.maximum, low), (np.minimum, high)) if getattr(step, "clip", False) else ()
