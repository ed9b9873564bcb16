"""The result of searching for counterfactuals for many rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unmask.core.index import RowIndex, frame_index
from unmask.core.result import Result, data_frame
from unmask.workflows.counterfactuals.result import COLUMNS, Counterfactuals

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["found", "fragile", "none found", "already", "refused"]


@dataclass(frozen=True, eq=False, repr=False)
class ManyCounterfactuals(Result):
    model: str
    #: Each row's result, in order. None for a row that has the wanted answer already, or is among the `refusals`.
    items: tuple[Counterfactuals | None, ...]
    #: The position of each row that its limits rule out, and why.
    refusals: tuple[tuple[int, str], ...] = ()
    index: RowIndex | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.items and len(self.index or self.items) == len(self), "each row needs a label")
        self._require(all(item is None or item.form == "table" for item in self.items), "it holds a table's rows")
        self._require(all(row in range(len(self)) for row, _ in self.refusals), "each refusal needs its row")

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Counterfactuals | None]:
        return iter(self.items)

    def __getitem__(self, position: int) -> Counterfactuals | None:
        return self.items[position]

    @property
    def statuses(self) -> tuple[Status, ...]:
        """For each row. "fragile" means that robust answers were sought, and only others found."""
        refused = dict(self.refusals)

        def status(row: int, item: Counterfactuals | None) -> Status:
            if item is None:
                return "refused" if row in refused else "already"
            return "none found" if not item.found else "fragile" if item.robust is False else "found"

        return tuple(status(row, item) for row, item in enumerate(self.items))

    @property
    def inputs(self) -> "pd.DataFrame":
        """The changed rows, each under the label of the row that it was made from."""
        import pandas as pd

        frames = [item.inputs for item in self.items if item and item.found]
        counts = [len(item.options) if item else 0 for item in self.items]
        frame = pd.concat(frames) if frames else next((item.inputs for item in self.items if item), pd.DataFrame())
        return frame.set_axis(frame_index(self.index, len(self)).repeat(np.array(counts)))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each change in each option, under the input's label. An input without options has one row."""
        blank = [(None,) * len(COLUMNS)]
        records = [(item.records() if item else None) or blank for item in self.items]
        rows = [(status, *record) for status, own in zip(self.statuses, records, strict=True) for record in own]
        index = frame_index(self.index, len(self)).repeat(np.array(list(map(len, records))))
        frame = data_frame(rows, index, ["status", *COLUMNS], dtype=object)
        return frame.astype({"option": "Int64", "distance": float, "value": float, "derived": "boolean"})

    def __repr__(self) -> str:
        found = sum(item.found for item in self.items if item)
        return f"<ManyCounterfactuals: found for {found} of {len(self)} rows>"
