"""What each column that reaches a Pipeline's tree means in the user's own columns, units and categories."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing as pre
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from unmask.glassbox.tracing.arithmetic import input_names
from unmask.glassbox.tracing.trees import Feature
from unmask.models.sklearn.pipeline import Mixed, follow_columns

AS_PREPARED = "The values below are the result."
_SCALERS = (pre.StandardScaler, pre.MinMaxScaler, pre.MaxAbsScaler, pre.RobustScaler)
#: None stands for a column that cannot be put in the user's terms.
Features = list[Feature | None]


def features_of(stages: list[Any], batch: Any, names: list[str]) -> tuple[list[Feature], str]:
    """A Feature for each of `names`, the columns after the stages; and a sentence on how to read them."""
    traced = _trace_columns(stages, batch)
    if len(traced) != len(names) or not any(traced):
        return [Feature(f"{name} (prepared)" if stages else name, fill=None) for name in names], AS_PREPARED
    features = [
        feature or Feature(f"{name} (prepared)", fill=None) for feature, name in zip(traced, names, strict=True)
    ]
    exception = ", unless marked as prepared" if None in traced else ""
    return features, f"The questions below are in the input's own terms{exception}."


def _trace_columns(stages: list[Any], batch: Any) -> Features:
    """Empty if the columns cannot be followed."""
    if getattr(batch, "ndim", 0) != 2 or hasattr(batch, "toarray") or any(map(_alters_branches, stages)):
        return []
    if stages and hasattr(batch, "columns") and hasattr(stages[0], "feature_names_in_"):
        batch = batch.reindex(columns=stages[0].feature_names_in_)
    missing = np.asarray(pd.isna(batch))[0].tolist()
    inputs = zip(input_names(batch, len(missing)), missing, strict=True)
    features: Features | Mixed[Feature | None] = [Feature(name, missing=absent) for name, absent in inputs]
    for stage in stages:
        features = follow_columns(stage, features, _transformed, lambda _: None)
    return [] if isinstance(features, Mixed) else features


def _alters_branches(stage: Any) -> bool:
    """Whether the stage holds weighted branches or a subclass of Pipeline, which may change what its steps give."""
    nested = [stage, *stage.get_params().values()] if hasattr(stage, "get_params") else []
    return any(
        getattr(step, "transformer_weights", None) or (isinstance(step, Pipeline) and type(step) is not Pipeline)
        for step in nested
    )


def _transformed(stage: Any, features: Features) -> Features | None:
    """The features after one transformer, or None if it is of an unknown kind. A subclass is unknown."""
    kind = type(stage)
    if kind is pre.FunctionTransformer and stage.func is None:
        return features
    if isinstance(stage, SelectorMixin) and kind.__module__.startswith("sklearn."):
        return [features[i] for i in stage.get_support(indices=True)]
    if kind is SimpleImputer and pd.isna(stage.missing_values) and not pd.isna(stage.statistics_).any():
        filled: Features = [
            replace(feature, fill=fill) if feature and feature.fill is not None and pd.isna(feature.fill) else feature
            for feature, fill in zip(features, stage.statistics_, strict=True)
        ]
        return filled + [None] * (len(stage.indicator_.features_) if stage.indicator_ else 0)
    if kind in _SCALERS and not getattr(stage, "clip", False):
        zeros, ones = stage.inverse_transform(np.outer([0.0, 1.0], np.ones(len(features))))
        return [
            feature and _scaled(feature, zero, one - zero)
            for feature, zero, one in zip(features, zeros, ones, strict=True)
        ]
    if kind in (pre.OneHotEncoder, pre.OrdinalEncoder) and not (stage.min_frequency or stage.max_categories):
        return [encoded for place, feature in enumerate(features) for encoded in _encoded(stage, place, feature)]
    return None


def _scaled(feature: Feature, shift: float, scale: float) -> Feature:
    fill = None if feature.fill is None else (feature.fill - shift) / scale
    return replace(feature, shift=feature.unscale(shift), scale=feature.scale * scale, fill=fill)


def _encoded(encoder: Any, place: int, feature: Feature | None) -> Features:
    categories = encoder.categories_[place]
    ordinal = type(encoder) is pre.OrdinalEncoder
    dropped = None if ordinal or encoder.drop_idx_ is None else encoder.drop_idx_[place]
    if not feature or feature.category is not None or feature.codes or (feature.shift, feature.scale) != (0, 1):
        return [None] * (1 if ordinal else len(categories) - (dropped is not None))  # of an earlier encoding
    filled = pd.isna(categories) if pd.isna(feature.fill) else categories == feature.fill
    if ordinal:
        code = encoder.encoded_missing_value if pd.isna(feature.fill) else filled.argmax()
        codes = tuple(str(category) for category in categories if not pd.isna(category))
        return [replace(feature, codes=codes, fill=code if filled.any() else encoder.unknown_value)]
    return [
        replace(feature, category="missing" if pd.isna(category) else str(category), fill=float(filled[index]))
        for index, category in enumerate(categories)
        if index != dropped
    ]
