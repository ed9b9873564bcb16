"""What each column that reaches a Pipeline's tree means in the user's own columns, units and categories."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from unmask.glassbox.tracing.arithmetic import input_names
from unmask.glassbox.tracing.trees import Feature
from unmask.models.sklearn.pipeline import selected_columns

AS_PREPARED = "The values below are the result."
_SCALERS = (pre.StandardScaler, pre.MinMaxScaler, pre.MaxAbsScaler, pre.RobustScaler)
#: None stands for a column that cannot be put in the user's terms.
Features = list[Feature | None]


def features_of(stages: list[Any], batch: Any, names: list[str]) -> tuple[list[Feature], str]:
    """One for each of `names`, the columns after the stages; and a sentence on how to read them."""
    found: Features | None = None
    if getattr(batch, "ndim", 0) == 2 and not hasattr(batch, "toarray"):
        if stages and hasattr(batch, "columns") and hasattr(stages[0], "feature_names_in_"):
            batch = batch.reindex(columns=stages[0].feature_names_in_)
        missing = np.asarray(pd.isna(batch))[0].tolist()
        given = zip(input_names(batch, len(missing)), missing, strict=True)
        found = _through(stages, [Feature(name, missing=own) for name, own in given])
    if found is None or len(found) != len(names) or not any(found):
        return list(map(Feature, names)), AS_PREPARED
    features = [own or Feature(f"{name} (prepared)") for own, name in zip(found, names, strict=True)]
    return features, "The questions below are in the input's own terms" + ", unless marked as prepared" * (
        None in found
    ) + "."


def _through(stages: list[Any], features: Features | None) -> Features | None:
    for stage in stages:
        features = None if features is None else _after(stage, features)
    return features


def _after(stage: Any, features: Features) -> Features | None:
    """Subclasses do not count: they may do more."""
    kind = type(stage)
    if stage is None or kind is str or (kind is pre.FunctionTransformer and stage.func is None):
        return features
    if kind is Pipeline:
        return _through([part for _, part in stage.steps], features)
    if kind is ColumnTransformer and not stage.transformer_weights:
        joined: Features = []
        for name, part, columns in stage.transformers_:
            if width := stage.output_indices_[name].stop - stage.output_indices_[name].start:
                own = _after(part, [features[i] for i in selected_columns(stage, columns)])
                joined += own if own is not None and len(own) == width else [None] * width
        return joined
    if isinstance(stage, SelectorMixin) and kind.__module__.startswith("sklearn."):
        return [features[i] for i in stage.get_support(indices=True)]
    if kind is SimpleImputer and pd.isna(stage.missing_values) and not pd.isna(stage.statistics_).any():
        return features + [None] * (len(stage.indicator_.features_) if stage.indicator_ else 0)
    if kind in _SCALERS and not getattr(stage, "clip", False):
        zeros, ones = stage.inverse_transform(np.outer([0.0, 1.0], np.ones(len(features))))
        return [
            own and replace(own, shift=own.undone(zero), scale=own.scale * (one - zero))
            for own, zero, one in zip(features, zeros, ones, strict=True)
        ]
    if kind in (pre.OneHotEncoder, pre.OrdinalEncoder) and not (stage.min_frequency or stage.max_categories):
        return [own for place, feature in enumerate(features) for own in _encoded(stage, place, feature)]
    return None


def _encoded(encoder: Any, place: int, feature: Feature | None) -> Features:
    if feature and feature != Feature(feature.name, missing=feature.missing):
        feature = None  # the categories are those of an earlier encoding
    categories = encoder.categories_[place]
    if type(encoder) is pre.OrdinalEncoder:
        return [feature and replace(feature, codes=tuple(str(own) for own in categories if not pd.isna(own)))]
    dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[place]
    kept = ("missing" if pd.isna(own) else str(own) for index, own in enumerate(categories) if index != dropped)
    return [feature and replace(feature, category=own) for own in kept]
