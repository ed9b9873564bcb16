"""A row of a table, in columns or groups of columns."""

import math
from copy import copy
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.model import Label, Model
from unmask.core.parts import Parts, pool_groups
from unmask.core.schema import one_number_type
from unmask.inputs.array.conversion import without_torch
from unmask.inputs.table.correlated import correlation_note
from unmask.inputs.table.grouping import group_columns
from unmask.inputs.table.matching import match_table
from unmask.inputs.table.missing_values import check_missing_values
from unmask.inputs.table.own_call import compare_with_own_call
from unmask.report.words import cell_text

_CALL_COST = 1e8  # of one call on a frame, however short


class TableRows:
    """Rows to explain, matched to the model together with their background. Indexing gives a row's parts."""

    def __init__(self, model: Model, rows: Any, background: Any, groups: Any) -> None:
        rows, background = without_torch(rows), without_torch(background)
        self._table, self._references, notes = match_table(model, rows, background)
        self.members, self.group_notes = group_columns(self._table, groups, self._references)
        self._notices_correlation = groups is None
        self._notes = notes + self.group_notes
        self._calls = check_missing_values(model, self._table, self._references)
        matched = self._table.iloc[self._references :]
        self.index_use = compare_with_own_call(model, rows, background, matched, adjusted=bool(notes))
        #: The matched rows. They have the user's index if the model reads it.
        self.frame = matched if self.index_use.index is None else matched.set_axis(self.index_use.index)
        if self.index_use.index is not None:
            self._notes += ("The model reads the row's index. That is held fixed, so its effect is part of the base.",)

    @property
    def background(self) -> pd.DataFrame:
        """The background, matched to the model."""
        return self._table.iloc[: self._references]

    @property
    def notes(self) -> tuple[str, ...]:
        return self._notes

    def take(self, chosen: np.ndarray, references: np.ndarray) -> "TableRows":
        """The rows at the positions `chosen`, against the background rows at `references`."""
        rows = copy(self)
        rows._table = self._table.take(np.r_[references, self._references + chosen])
        rows._references, rows.frame = len(references), self.frame.iloc[chosen]
        return rows

    @cached_property
    def correlation_note(self) -> tuple[str, ...]:
        """A note on correlated columns, unless the user chose the parts."""
        rows = self._table.iloc[: self._references or None]
        return correlation_note(rows, self.members) if self._notices_correlation else ()

    def against_themselves(self, chosen: np.ndarray) -> "TableRows":
        """The same rows, with some of them as the background."""
        rows = copy(self)
        rows._table, rows._references = pd.concat([self.frame.iloc[chosen], self.frame]), len(chosen)
        return rows

    def __len__(self) -> int:
        return len(self._table) - self._references

    def __getitem__(self, row: int) -> "TableParts":
        table = self._table if len(self) == 1 else self._table.take(np.r_[: self._references, self._references + row])
        index = None if self.index_use.index is None else self.frame.index[[row]]
        parts = TableParts(
            table, self.members, self._notes + self.correlation_note, index, self.index_use.allows_repeats
        )
        parts.calls = self.index_use.calls + (self._calls if row == 0 else 0)
        return parts

    def describe(self) -> dict[str, Any]:
        """What the rows hold in each part, as numbers: a part's own, or positions in its list of categories."""
        if len(self.members) == self.frame.shape[1] and one_number_type(self.frame):
            return {"data": self.frame.to_numpy(float, copy=True), "categories": (None,) * len(self.members)}
        cells = np.empty((len(self.members), len(self)))
        categories: list[tuple[Label, ...] | None] = []
        for part, (label, columns) in enumerate(self.members.items()):
            group = self.frame.iloc[:, columns]
            if len(columns) == 1 and group.dtypes.iloc[0].kind in "fiu":
                cells[part] = group.to_numpy(float, na_value=np.nan)[:, 0]
                categories.append(None)
                continue
            codes = np.zeros(len(self), int)
            for column in group:
                own, distinct = pd.factorize(group[column], use_na_sentinel=False)
                codes = pd.factorize(codes * len(distinct) + own)[0] if len(columns) > 1 else own
            rows = np.empty(codes.max(initial=-1) + 1, int)  # one with each code
            rows[codes] = np.arange(len(self))
            examples, names = zip(*(group[name].array[rows] for name in group), strict=True), list(group.columns)
            shown = [group_value(label, names, list(map(json_cell, example))) for example in examples]
            known = sorted({item for item in shown if item is not None}, key=str)
            places: dict[Label | None, int] = {item: place for place, item in enumerate(known)}
            cells[part] = np.array([places.get(item, np.nan) for item in shown])[codes]
            categories.append(tuple(known))
        return {"data": cells.T, "categories": tuple(categories)}


class TableParts(Parts):
    """`table` is the background, with the row to explain last. Every batch keeps its dtypes.

    `index` is the row's label, for a model that reads it. Without `repeats` each row then goes to the model alone.
    """

    is_row = True

    def __init__(
        self,
        table: pd.DataFrame,
        members: dict[str, list[int]],
        notes: tuple[str, ...],
        index: pd.Index | None,
        repeats: bool,
    ) -> None:
        self.index, self._repeats = index, repeats
        self._table, self._members, self.notes = table, members, notes
        self.labels = tuple(members)
        self.references = len(table) - 1
        self.unit = "column"
        self.removal = "filled in from the background rows" if self.references > 1 else "set to its background value"
        if not self.references:
            self.removal = "replaced with what the trees saw in training"
        self.cost = 2e4 * table.shape[1] + (0 if repeats else _CALL_COST)
        owners = {column: part for part, columns in enumerate(members.values()) for column in columns}
        self.owners: np.ndarray = np.array([owners[column] for column in range(table.shape[1])])
        dtype, *others = set(table.dtypes.to_numpy())
        uniform = isinstance(dtype, np.dtype) and dtype.kind in "fiub" and not others
        self._block = table.to_numpy() if uniform else None

    def original(self) -> pd.DataFrame:
        if self._block is not None:
            return pd.DataFrame(self._block[-1:], self.index, self._table.columns, copy=True)
        return self._table.iloc[-1:].set_axis(pd.RangeIndex(1) if self.index is None else self.index)

    def against(self, references: np.ndarray) -> "TableParts":
        parts, rows = copy(self), np.r_[references, self.references]
        parts._table, parts.references = self._table.take(rows), len(references)
        parts._block = None if self._block is None else self._block[rows]
        for cached in ("_arrays", "_differs"):
            vars(parts).pop(cached, None)
        return parts

    def most_at_once(self, on_gpu: bool) -> int:
        return super().most_at_once(on_gpu) if self._repeats else 1

    def build(self, masks: np.ndarray, references: np.ndarray) -> pd.DataFrame:
        batch = self._mix(masks, references)
        return batch if self.index is None else batch.set_axis(self.index.repeat(len(batch)))

    def _mix(self, masks: np.ndarray, references: np.ndarray) -> pd.DataFrame:
        if self._block is not None:
            cells = np.where(masks[:, self.owners], self._block[-1], self._block[references])
            return pd.DataFrame(cells, columns=self._table.columns, copy=False)
        sources = np.where(masks.T, self.references, references)  # (parts, batch)
        arrays = (array.take(sources[part]) for array, part in zip(self._arrays, self.owners, strict=True))
        # Only a Series keeps pandas from inferring a type for objects.
        columns = [pd.Series(array, dtype=object, copy=False) if array.dtype == object else array for array in arrays]
        return pd.DataFrame(dict(zip(self._table.columns.tolist(), columns, strict=True)), copy=False)

    @cached_property
    def _arrays(self) -> list[Any]:
        return [c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for _, c in self._table.items()]

    @cached_property
    def _differs(self) -> np.ndarray:
        if (block := self._block) is not None:
            unequal = (block[:-1] != block[-1]) & ~(np.isnan(block[:-1]) & np.isnan(block[-1]))
        else:
            codes = np.column_stack([pd.factorize(array)[0] for array in self._arrays])
            # None and NaN share a code, but an encoder may tell them apart.
            unequal = (codes[:-1] != codes[-1]) | (codes[:-1] < 0) & [array.dtype == object for array in self._arrays]
        order = np.argsort(self.owners)
        return np.logical_or.reduceat(
            unequal[:, order], np.searchsorted(self.owners[order], range(len(self.labels))), 1
        )

    def differs(self, references: np.ndarray) -> np.ndarray:
        return self._differs[references]

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        return pool_groups(scores, self.owners, len(self.labels))

    def describe(self) -> dict[str, Any]:
        last = self._block[-1] if self._block is not None else [column.iloc[-1] for _, column in self._table.items()]
        names, cells = self._table.columns.tolist(), list(map(json_cell, last))
        groups = (
            (label, [names[i] for i in columns], [cells[i] for i in columns])
            for label, columns in self._members.items()
        )
        return {"data": tuple(group_value(*group) for group in groups)}


def group_value(label: str, names: list[Any], cells: list[Label | None]) -> Label | None:
    """What a group of columns holds."""
    if len(cells) == 1:
        return cells[0]
    pairs = list(zip(map(str, names), cells, strict=True))
    if all(name.startswith((f"{label}_", f"{label}=")) and cell in (0, 1) for name, cell in pairs):
        levels = [name[len(label) + 1 :] for name, _ in pairs]
        return ", ".join(compress(levels, cells)) or f"neither {', '.join(levels[:-1])} nor {levels[-1]}"
    shown = [cell.strip() if isinstance(cell, str) else cell_text(cell, column=name) for name, cell in pairs]
    return ("; " if any("," in text for text in shown) else ", ").join(shown)


def json_cell(cell: Any) -> Label | None:
    """A cell as JSON can hold it."""
    if isinstance(cell, np.floating):
        cell = float(str(cell))  # 0.1 in float32 is still 0.1
    if isinstance(cell, float) and math.isfinite(cell):
        return cell
    if pd.isna(cell) is True:
        return None
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if isinstance(cell, bool | int):
        return cell
    return str(cell).removesuffix(" 00:00:00")
