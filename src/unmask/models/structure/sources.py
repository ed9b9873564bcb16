"""Which of a Pipeline's original columns each transformed column is made from.

Only transformers that are known to keep columns apart are taken to do so. Any other is taken to mix all that it gets.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import preprocessing as pre
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import MissingIndicator, SimpleImputer

from unmask.models.sklearn.pipeline import Mixed, follow_columns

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


Sources = list[frozenset[int]] | Mixed[frozenset[int]]


@dataclass(frozen=True, eq=False)
class Subset:
    """The step with which bagging hands a member its columns."""

    columns: np.ndarray

    def transform(self, table: Any) -> Any:
        return (table.tocsr() if hasattr(table, "tocsr") else np.asarray(table))[:, self.columns]


def follow(step: Any, sources: Sources) -> Sources:
    def through(step: Any, sources: list[frozenset[int]]) -> list[frozenset[int]] | None:
        origins = origins_of(step, len(sources))
        return None if origins is None else [sources[i] for i in origins]

    return follow_columns(step, sources, through, lambda sources: frozenset().union(*sources))


def origins_of(step: Any, width: int) -> np.ndarray | None:
    """The input behind each output. Subclasses do not count: they may do more."""
    kind, inputs = type(step), np.arange(width)
    if kind in _ONE_FOR_ONE or (kind is pre.FunctionTransformer and isinstance(step.func, np.ufunc | None)):
        return inputs
    if isinstance(step, SelectorMixin) and kind.__module__.startswith("sklearn."):
        return inputs[step.get_support()]
    if kind is Subset:
        return step.columns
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
        return np.repeat(inputs, [_one_hot_width(step, i) for i in range(width)])
    return None


def _one_hot_width(encoder: Any, column: int) -> int:
    rare = getattr(encoder, "infrequent_categories_", {column: None})[column]
    dropped = encoder.drop_idx_ is not None and encoder.drop_idx_[column] is not None
    return len(encoder.categories_[column]) - (0 if rare is None else len(rare) - 1) - dropped
