"""A row of a table whose text columns are opened into words."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.inputs.table.parts import TableRows
from unmask.inputs.text import splitting
from unmask.inputs.text.parts import TextParts


class RowWordParts(Parts):
    """A text column is one that the model vectorises or, where it does not say, a cell of several words."""

    is_row, unit = True, "part"

    def __init__(self, model: Model, rows: TableRows) -> None:
        self._row = row = rows[0]
        cells, kinds = rows.frame.iloc[0], {c.name: c.kind for c in model.schema.columns} if model.schema else {}
        #: By the position of the row's part: its column, and its words.
        self._texts: dict[int, tuple[int, TextParts]] = {}
        for part, (column, *others) in enumerate(rows.members.values()):
            text, kind = cells.iloc[column], kinds.get(cells.index[column])
            if others or not isinstance(text, str) or not text.strip():
                continue
            if kind == "text" or (
                kind is None and len(text.split()) > 1 and rows.frame.dtypes.iloc[column] != "category"
            ):
                self._texts[part] = column, TextParts(text, (0, len(text)), splitting.words(text), "word", "")
        if not self._texts:
            raise InputError('This row has no text column to open into words. Leave parts="word" out.')
        each = [self._texts[part][1].labels if part in self._texts else (name,) for part, name in enumerate(row.labels)]
        self._sizes = list(map(len, each))
        self._owners = np.repeat(np.arange(len(each)), self._sizes)
        self._is_word = np.isin(self._owners, list(self._texts))
        self.labels = tuple(label for labels in each for label in labels)
        self.references, self.notes, self.calls = row.references, row.notes, row.calls
        self.removal = f"deleted if it is a word, and otherwise {row.removal}"
        self.cost = row.cost + sum(words.cost for _, words in self._texts.values())

    def original(self) -> pd.DataFrame:
        return self._row.original()

    def build(self, masks: np.ndarray, references: np.ndarray) -> pd.DataFrame:
        batch = self._row.build((masks | self._is_word)[:, np.cumsum(self._sizes) - 1], references)
        for part, (column, words) in self._texts.items():
            texts = words.build(masks[:, self._owners == part], references)
            batch.isetitem(column, pd.array(list(texts), batch.dtypes.iloc[column]))
        return batch

    def most_at_once(self, on_gpu: bool) -> int:
        return self._row.most_at_once(on_gpu)

    def against(self, references: np.ndarray) -> "RowWordParts":
        parts = copy(self)
        parts._row, parts.references = self._row.against(references), len(references)
        return parts

    def differs(self, references: np.ndarray) -> np.ndarray:
        return self._row.differs(references)[:, self._owners] | self._is_word

    def pool(self, scores: np.ndarray, spans: np.ndarray | None) -> np.ndarray:
        raise InputError('The words of a row have no gradients. Use a method such as "shapley".')

    def describe(self) -> dict[str, Any]:
        names, cells = self._row.labels, self._row.describe()["data"]
        data = tuple(f"in {names[part]}" if part in self._texts else cells[part] for part in self._owners.tolist())
        return {"data": data, "inputs": tuple(zip(names, self._sizes, strict=True))}
