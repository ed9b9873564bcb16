"""Rows of a table, with named or numbered columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.inputs.array.conversion import without_torch
from unmask.inputs.base import NOISE_SCALE, InputKind, Perturbed, keep_most
from unmask.inputs.dataset import Dataset
from unmask.inputs.table.matching import as_frame
from unmask.inputs.table.parts import TableRows
from unmask.inputs.table.weighted import is_weighted
from unmask.inputs.table.words import RowWordParts


class TableKind(InputKind):
    name, precedence = "table", 50
    feature_unit = "column"

    def recognizes(self, model: Model, x: Any, background: Any, unit: Any) -> bool:
        groups = isinstance(unit, Mapping) or (isinstance(unit, str) and unit == "correlated")
        return bool(model.schema) or _is_table(x) or _is_table(background) or groups

    def split(self, model: Model, x: Any, background: Any, unit: Any) -> Parts:
        by_word = isinstance(unit, str) and unit == "word"
        rows = TableRows(model, x, background, None if by_word else unit)
        if len(rows) != 1:
            raise InputError(f"Pass one row to explain, not {len(rows):,}. For several, use unmask.explain_many.")
        return RowWordParts(model, rows) if by_word else rows[0]

    def make_dataset(self, model: Model, inputs: Any, train: Any, rng: np.random.Generator) -> Dataset:
        from unmask.inputs.table.dataset import TableDataset  # only an audit pays for its imports

        return TableDataset(model, inputs, train)

    def is_row(self, x: Any, data: Any, has_column_constraints: bool) -> bool:
        return True

    def perturb(
        self, model: Model, x: Any, parts: Parts, background: Any, unit: Any, rng: np.random.Generator
    ) -> Perturbed | None:
        """Add noise to the numbers. A row that has none to move takes a few columns from the background."""
        kept = keep_most(len(parts.labels), rng)
        moved = _add_noise(x if isinstance(x, pd.DataFrame) else parts.original(), background, rng)
        if moved is None:
            moved = parts.build(kept[None], rng.integers(parts.references, size=1))
        other = self.make_parts(model, moved, background, unit)
        return Perturbed(moved, other, np.arange(len(kept))) if other.labels == parts.labels else None


KIND = TableKind()


def holds_rows(model: Model, inputs: Any, background: Any, unit: Any) -> bool:
    """Whether many inputs are the rows of one table. A lone column holds texts or paths, unless the model has names."""
    if model.input_kind is not None or (len(getattr(inputs, "shape", ())) == 1 and not model.schema):
        return False
    are_records = isinstance(inputs, list | tuple) and len(inputs) > 0 and isinstance(inputs[0], Mapping)
    return are_records or KIND.recognizes(model, inputs, background, unit)


def _is_table(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.dtype == object
    converts = hasattr(data, "to_pandas") or hasattr(data, "toarray") or is_weighted(data)
    return isinstance(data, pd.DataFrame | pd.Series | Mapping) or converts


def _add_noise(row: pd.DataFrame, background: Any, rng: np.random.Generator) -> pd.DataFrame | None:
    """Whole numbers stay whole, and columns with few values, which may be codes, stay as they are."""
    if background is None:
        return None
    others, moved = as_frame(without_torch(background), "The background")[0], row.copy()
    for name in row.select_dtypes("number").columns.intersection(others.select_dtypes("number").columns):
        known, value = others[name].dropna(), row[name].iloc[0]
        if known.nunique() > 10 and pd.notna(value):
            noisy = value + NOISE_SCALE * known.std() * rng.standard_normal()
            noisy = np.clip(noisy, min(value, known.min()), max(value, known.max()))
            moved[name] = pd.array([round(noisy) if (known % 1 == 0).all() else noisy]).astype(row[name].dtype)
    return None if moved.equals(row) else moved
