"""Take a scikit-learn Pipeline apart, and follow its columns from step to step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

T = TypeVar("T")


def fitted_estimator(estimator: Any) -> Any:
    """The estimator that a search or a FrozenEstimator stands for."""
    if hasattr(estimator, "best_estimator_"):
        return fitted_estimator(estimator.best_estimator_)
    return fitted_estimator(estimator.estimator) if type(estimator).__name__ == "FrozenEstimator" else estimator


def split_pipeline(estimator: Any) -> tuple[list[Any], Any]:
    """The transformers that run at prediction, which leaves out resamplers, and the final estimator."""
    transformers = []
    while isinstance(estimator := fitted_estimator(estimator), Pipeline):
        transformers += [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
        estimator = estimator.steps[-1][1]
    return transformers, estimator


def last_step(estimator: Any) -> Any:
    return split_pipeline(estimator)[1]


def _is_skipped(step: Any) -> bool:
    """Whether a step leaves the rows as they are at prediction, as imblearn's resamplers do."""
    return step is None or isinstance(step, str) or hasattr(step, "fit_resample")


def first_step(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline):
        estimator = next(step for _, step in estimator.steps if not _is_skipped(step))
    return estimator


def selected_columns(transformer: ColumnTransformer, columns: Any) -> list[int]:
    """The positions that one of a ColumnTransformer's column specifications picks."""
    positions = pd.Series(range(transformer.n_features_in_), getattr(transformer, "feature_names_in_", None))
    listed = [columns.start, columns.stop] if isinstance(columns, slice) else list(np.ravel(columns))
    by_name = any(isinstance(column, str) for column in listed)
    columns = columns if isinstance(columns, slice) else listed
    return list(positions.loc[columns] if by_name else positions.iloc[columns])


@dataclass(frozen=True)
class Mixed(Generic[T]):
    """An unknown number of columns, of which the same is known."""

    value: T

    def __getitem__(self, position: int) -> T:
        return self.value


def follow_columns(
    step: Any,
    columns: list[T] | Mixed[T],
    through: Callable[[Any, list[T]], list[T] | None],
    mix: Callable[[list[T]], T],
) -> list[T] | Mixed[T]:
    """What is known of each column that `step` gives, from what is known of each that it gets.

    `through` answers for a single transformer, or gives None if that mixes its columns. `mix` then describes them all.
    """
    if isinstance(columns, Mixed) or _is_skipped(step):
        return [] if step == "drop" else columns
    if isinstance(step, Pipeline):
        for _, part in step.steps:
            columns = follow_columns(part, columns, through, mix)
        return columns
    if isinstance(step, ColumnTransformer) and type(step).transform is ColumnTransformer.transform:
        stacked: list[T] = []
        for name, part, selection in step.transformers_:
            if width := step.output_indices_[name].stop - step.output_indices_[name].start:
                followed = follow_columns(part, [columns[i] for i in selected_columns(step, selection)], through, mix)
                stacked += [followed[position] for position in range(width)]
        return stacked
    if type(step) is FeatureUnion:
        pieces = [follow_columns(part, columns, through, mix) for _, part in step.transformer_list]
        lists = [piece for piece in pieces if isinstance(piece, list)]
        outputs = [column for piece in lists for column in piece] if len(lists) == len(pieces) else None
    else:
        outputs = through(step, columns)
    return Mixed(mix(columns)) if outputs is None else outputs
