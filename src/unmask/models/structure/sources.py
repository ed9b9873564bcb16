"""Which of a Pipeline's original columns each transformed column is made from.

Only transformers that are known to keep columns apart are taken to do so. Any other is taken to mix all that it gets.
"""

from typing import Any

import numpy as np
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from unmask.models.sklearn.columns import selected

_ONE_FOR_ONE = (
    pre.Binarizer,
    pre.MaxAbsScaler,
    pre.MinMaxScaler,
    pre.OrdinalEncoder,
    pre.PowerTransformer,
    pre.QuantileTransformer,
    pre.RobustScaler,
    pre.StandardScaler,
)


class Mixed:
    """Any number of columns, each made from the same ones."""

    def __init__(self, columns: frozenset[int]) -> None:
        self.columns = columns

    def __getitem__(self, position: int) -> frozenset[int]:
        return self.columns


Sources = list[frozenset[int]] | Mixed


def follow(step: Any, sources: Sources) -> Sources:
    if isinstance(sources, Mixed) or step is None or isinstance(step, str):
        return [] if step == "drop" else sources
    if isinstance(step, Pipeline):
        for _, part in step.steps:
            sources = follow(part, sources)
        return sources
    if type(step) is ColumnTransformer:
        outputs = []
        for name, part, columns in step.transformers_:
            if width := step.output_indices_[name].stop - step.output_indices_[name].start:
                own = follow(part, [sources[i] for i in selected(step, columns)])
                outputs += [own[i] for i in range(width)]
        return outputs
    if type(step) is FeatureUnion:
        pieces = [follow(part, sources) for _, part in step.transformer_list]
        lists = [piece for piece in pieces if isinstance(piece, list)]
        if len(lists) == len(pieces):
            return [source for piece in lists for source in piece]
    origins = _origins(step, len(sources))
    return Mixed(frozenset().union(*sources)) if origins is None else [sources[i] for i in origins]


def _origins(step: Any, width: int) -> np.ndarray | None:
    """The input behind each output. Subclasses do not count: they may do more."""
    kind, inputs = type(step), np.arange(width)
    if kind in _ONE_FOR_ONE or (kind is pre.FunctionTransformer and isinstance(step.func, np.ufunc | None)):
        return inputs
    if isinstance(step, SelectorMixin) and kind.__module__.startswith("sklearn."):
        return inputs[step.get_support()]
    if kind is MissingIndicator:
        return step.features_
    if kind is SimpleImputer:  # it drops empty columns, and may add indicators
        flagged = step.indicator_.features_ if step.indicator_ else inputs[:0]
        kept = [i for i, fill in enumerate(step.statistics_) if fill == fill or step.keep_empty_features]
        return np.r_[kept, flagged].astype(int)
    if kind is pre.KBinsDiscretizer:
        return inputs if step.encode == "ordinal" else np.repeat(inputs, step.n_bins_)
    if kind in (pre.TargetEncoder, pre.SplineTransformer):
        return np.repeat(inputs, len(step.get_feature_names_out()) // width)
    if kind is pre.OneHotEncoder:
        return np.repeat(inputs, [_hot_width(step, i) for i in range(width)])
    return None


def _hot_width(encoder: Any, column: int) -> int:
    rare = getattr(encoder, "infrequent_categories_", {column: None})[column]
    dropped = encoder.drop_idx_ is not None and encoder.drop_idx_[column] is not None
    return len(encoder.categories_[column]) - (0 if rare is None else len(rare) - 1) - dropped
