"""The artificial rows that LIME and SHAP put to a model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from unmask.core.model import Model

_CENTRES = 10
_FEW_VALUES = 20  # a column with no more may hold codes
_KEPT = (0.1, 0.5)  # the share of a real row's columns in a mixed one


class NumericTable:
    """A table as floats, in which a category is its rank by frequency. `frame` decodes such rows."""

    def __init__(self, model: Model, table: pd.DataFrame) -> None:
        self._table, self._examples = table.iloc[:0], {}
        schema = model.schema.columns if model.schema else ()
        declared = {
            i for i, expected in enumerate(schema) if expected.kind in ("category", "text") or expected.categories
        }
        self.values = np.empty(table.shape)
        for position, (_, column) in enumerate(table.items()):
            if column.dtype.kind in "fiu" and position not in declared:
                self.values[:, position] = column.to_numpy(float, na_value=np.nan)
                continue
            codes = pd.factorize(column, use_na_sentinel=False)[0]
            order = np.argsort(-np.bincount(codes), kind="stable")
            self._examples[position] = column.iloc[np.unique(codes, return_index=True)[1][order]]
            self.values[:, position] = np.argsort(order)[codes]
        self.numeric = np.array([position not in self._examples for position in range(table.shape[1])])

    def frame(self, values: np.ndarray) -> pd.DataFrame:
        """Columns keep their types, but for whole numbers that have been given fractions."""
        columns = {}
        for position, (name, dtype) in enumerate(self._table.dtypes.items()):
            column = values[:, position]
            if position in self._examples:
                columns[position] = self._examples[position].iloc[column.astype(int)].reset_index(drop=True)
            elif dtype.kind == "f" or np.array_equal(column, np.rint(column), equal_nan=True):
                columns[position] = pd.Series(column, name=name).astype(dtype)
            else:
                columns[position] = pd.Series(column)
        return pd.DataFrame(columns).set_axis(self._table.columns, axis=1)


def artificial_samples(
    rows: np.ndarray, background: np.ndarray, numeric: np.ndarray, column_parts: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    """Each kind of sample, by name: one sample for each of the real rows. `column_parts` gives each column's part."""
    count, parts, columns = len(rows), column_parts.max() + 1, np.arange(rows.shape[1])
    finite = np.ma.masked_invalid(rows)
    noise = finite.mean(axis=0).filled(np.nan) + finite.std(axis=0).filled(0) * rng.standard_normal(rows.shape)
    shuffled = rows[rng.integers(count, size=(count, parts))[:, column_parts], columns]
    continuous = numeric & np.array([len(np.unique(column)) > _FEW_VALUES for column in rows.T])
    yield "LIME", np.where(continuous, noise, shuffled)
    if (continuous != numeric).any():
        yield "LIME with noise in codes", np.where(numeric, noise, shuffled)
    kept = (rng.random((count, parts)) < rng.uniform(*_KEPT, (count, 1)))[:, column_parts]
    yield "SHAP", np.where(kept, rows, background[rng.integers(len(background), size=count)])
    if len(background) > _CENTRES:
        centres = _centres(background, numeric, column_parts)
        yield "SHAP with k-means", np.where(kept, rows, centres[rng.integers(len(centres), size=count)])


def _centres(rows: np.ndarray, numeric: np.ndarray, column_parts: np.ndarray) -> np.ndarray:
    """A summary like `shap.kmeans`: unscaled, and each number rounded to one that occurs."""
    finite = np.ma.masked_invalid(rows)
    filled = np.where(finite.mask, finite.mean(axis=0).filled(0), rows)
    points = filled[:, numeric] if numeric.any() else filled
    count = min(_CENTRES, len(np.unique(points, axis=0)))
    clusters = KMeans(count, n_init=3, random_state=0).fit_predict(points)
    centres = []
    for members in (clusters == cluster for cluster in np.unique(clusters)):
        centre = rows[np.abs(filled - filled[members].mean(axis=0)).argmin(axis=0), np.arange(rows.shape[1])]
        for part in np.unique(column_parts[~numeric | (np.bincount(column_parts)[column_parts] > 1)]):
            choices, uses = np.unique(rows[members][:, column_parts == part], axis=0, return_counts=True)
            centre[column_parts == part] = choices[uses.argmax()]
        centres.append(centre)
    return np.array(centres)
