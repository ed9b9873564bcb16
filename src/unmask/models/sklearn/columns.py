"""Follow each original column through a Pipeline, to learn what the model expects of it."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from unmask.core.schema import Column, Schema
from unmask.models.booster_schemas import booster_schema
from unmask.models.libraries import library
from unmask.models.sklearn.pipeline import first_step, follow_columns, selected_columns
from unmask.models.sklearn.scales import thresholded

#: For each column at some point of a Pipeline, the original column whose values it still holds, or None.
Sources = list[int | None]


def expected_input(estimator: Any) -> tuple[str | None, Schema | None]:
    """The `input_kind` and the `schema` of a Model that starts with this estimator."""
    if (inner := thresholded(estimator)) is not None:
        return expected_input(inner)
    return ("text", None) if reads_text(estimator) else (None, schema_of(estimator))


def reads_text(estimator: Any) -> bool:
    """Whether the first thing that the model does is to vectorise strings."""
    step = first_step(estimator)
    return hasattr(step, "build_analyzer") or any(map(reads_text, _members(step)))


def schema_of(estimator: Any) -> Schema | None:
    first = first_step(estimator)
    if schema := booster_schema(first):
        return schema
    if library(first) == "statsmodels":
        return _statsmodels_schema(first.model)
    names: list[Hashable] = list(getattr(first, "feature_names_in_", ()))
    width = len(names) or getattr(first, "n_features_in_", 0)
    if not width:
        return None
    builder = _SchemaBuilder([Column(name) for name in names or range(width)])
    builder.follow(estimator, list(range(width)))
    columns = builder.finish()
    if names and len(needed := _used_columns(first, width)) < width:  # by position, every column must hold its place
        return Schema(tuple(columns[i] for i in sorted(needed)), trained_on=tuple(names))
    return Schema(tuple(columns), named=bool(names))


def runs_user_code(step: Any) -> bool:
    """Whether any part of an estimator is a function, or a class from outside scikit-learn and the boosters."""
    if step is None or isinstance(step, str) or hasattr(step, "fit_resample"):
        return False
    if isinstance(step, FunctionTransformer):
        return not isinstance(step.func, np.ufunc | None)
    if type(step).__module__.partition(".")[0] not in ("sklearn", "imblearn", "xgboost", "lightgbm", "catboost"):
        return True
    named = vars(step).get("steps") or vars(step).get("transformers_") or ()
    return any(map(runs_user_code, [*(item[1] for item in named), *_members(step)]))


def reads_records(estimator: Any) -> bool:
    """Whether the first step takes a list of dicts."""
    first = first_step(estimator)
    return type(first).__name__ == "DictVectorizer" or getattr(first, "input_type", None) == "dict"


def _statsmodels_schema(model: Any) -> Schema | None:
    """A formula picks its own columns by name. Any other model reads them by position, whatever their names."""
    data = getattr(model, "data", None)
    if (formula := getattr(model, "formula", None)) is not None:
        return _formula_schema(formula, getattr(data, "frame", None))
    if (design := getattr(data, "orig_exog", None)) is None or np.ndim(design) != 2:
        return None
    named = isinstance(design, pd.DataFrame)
    return Schema(tuple(Column(name, "number") for name in (design if named else range(design.shape[1]))), named)


def _formula_schema(formula: Any, frame: Any) -> Schema | None:
    """The training columns that the right-hand side names. None if it may read others, by a wildcard or an escape."""
    if not (isinstance(formula, str) and isinstance(frame, pd.DataFrame)):
        return None
    terms = formula.split("~", 1)[-1]
    if re.search(r"\\|(?<![\w)\]])\.(?!\w)", terms):
        return None
    names = [n for n in frame if isinstance(n, str) and re.search(rf"(?<![\w.]){re.escape(n)}(?![\w(])", terms)]
    return Schema(tuple(map(Column, dict.fromkeys(names)))) if names else None


def _used_columns(estimator: Any, width: int) -> set[int]:
    """The columns that a model asks for. A ColumnTransformer that comes first does without those that it drops."""
    step = first_step(estimator)
    if isinstance(step, ColumnTransformer):
        return {i for _, part, columns in step.transformers_ if part != "drop" for i in selected_columns(step, columns)}
    if getattr(step, "passthrough", False) or not (members := _members(step)):
        return set(range(width))
    return set().union(*(_used_columns(member, width) for member in members))


def _members(estimator: Any) -> list[Any]:
    """The fitted models inside a wrapper that hands each of them all of its input."""
    if isinstance(estimator, FeatureUnion):
        return [part for _, part in estimator.transformer_list if part != "drop"]
    if hasattr(estimator, "calibrated_classifiers_"):
        return [calibrated.estimator for calibrated in estimator.calibrated_classifiers_]
    if hasattr(estimator, "named_estimators_"):
        return list(estimator.estimators_)
    name = type(estimator).__name__
    if name in ("OneVsRestClassifier", "OneVsOneClassifier", "MultiOutputRegressor", "MultiOutputClassifier"):
        return list(getattr(estimator, "estimators_", ()))
    if name == "FrozenEstimator":
        return [estimator.estimator]
    has_threshold = name in ("TunedThresholdClassifierCV", "FixedThresholdClassifier")
    attributes = ("estimator_",) if has_threshold else ("best_estimator_", "regressor_")
    return [getattr(estimator, attribute) for attribute in attributes if hasattr(estimator, attribute)][:1]


class _SchemaBuilder:
    def __init__(self, columns: list[Column]) -> None:
        self.columns = columns
        self.markers: dict[int, Any] = {}  # what an imputer takes for a missing value
        self.imputes_none: set[int] = set()

    def finish(self) -> list[Column]:
        for i in self.imputes_none:
            self.columns[i] = replace(self.columns[i], trained_on_none=True)
        for i, marker in self.markers.items():
            known = self.columns[i].categories
            categories = None if known is None else (*known, marker)
            self.columns[i] = replace(self.columns[i], categories=categories, missing=marker)
        return self.columns

    def learn(self, source: int | None, seen: Column) -> None:
        if source is None or seen.kind is None:
            return
        known = self.columns[source]
        if known.kind is None or (known.kind == "number" and seen.kind == "category"):
            self.columns[source] = replace(seen, name=known.name)
        elif known.categories is not None and seen.categories is not None and not known.categorical:
            self.columns[source] = replace(known, categories=tuple(dict.fromkeys(known.categories + seen.categories)))

    def follow(self, step: Any, sources: Sources) -> None:
        follow_columns(step, sources, self._learn_from, lambda _: None)

    def _learn_from(self, step: Any, sources: Sources) -> Sources | None:
        """The sources of one step's output; None if it changes their values."""
        if isinstance(step, FunctionTransformer):
            return sources if step.func is None else None
        if not pd.isna(getattr(step, "missing_values", None)):
            self.markers |= {source: step.missing_values for source in sources if source is not None}
        if isinstance(step, SimpleImputer):
            return self._impute(step, sources)
        members = _members(step)
        for member in members:
            self.follow(member, sources)
        if not members:
            for source, column in zip(sources, _required_columns(step, len(sources)), strict=False):
                self.learn(source, column)
        return None

    def _impute(self, step: SimpleImputer, sources: Sources) -> Sources:
        for source in sources:
            if step.strategy in ("mean", "median"):
                self.learn(source, Column(None, "number"))
            elif step.missing_values is None and source is not None:
                self.imputes_none.add(source)
        width = len(step.get_feature_names_out())
        kept = [source for source, fill in zip(sources, step.statistics_, strict=True) if not pd.isna(fill)]
        return kept + [None] * (width - len(kept))


def _required_columns(step: Any, width: int) -> list[Column]:
    """What a step that uses up its columns needs each to be."""
    if schema := booster_schema(step):
        return list(schema.columns)
    if library(step) != "sklearn" or hasattr(step, "estimators_features_"):
        return []
    if hasattr(step, "build_analyzer"):
        return [Column(None, "text")]
    if hasattr(step, "categories_"):
        return [_categories(categories) for categories in step.categories_]
    if getattr(step, "is_categorical_", None) is not None:  # histogram gradient boosting
        known = iter(step._preprocessor.named_transformers_["encoder"].categories_)
        return [_categories(next(known)) if flag else Column(None, "number") for flag in step.is_categorical_]
    wraps_anything = isinstance(getattr(step, "estimator", None), Pipeline) or "Dummy" in type(step).__name__
    return [] if wraps_anything else [Column(None, "number")] * width


def _categories(categories: np.ndarray) -> Column:
    missing = [value for value in categories if pd.isna(value)]
    known = tuple(value for value in pd.Series(categories).tolist() if not pd.isna(value))
    return Column(None, "category", known, trained_on_none=len(missing) == 1 and missing[0] is None)
