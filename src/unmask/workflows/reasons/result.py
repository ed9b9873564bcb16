"""The principal reasons for a model's adverse decisions."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unmask.core.cutoff import Cutoff
from unmask.core.fields import Record
from unmask.core.index import RowIndex, frame_index
from unmask.core.model import Label
from unmask.core.result import Result
from unmask.core.schema import free_name
from unmask.core.storage import check_destination
from unmask.workflows.check.result import Check
from unmask.workflows.reasons.export import TABLE_SUFFIXES, is_table, write_table
from unmask.workflows.reasons.ranking import NONE

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Reason(Record):
    """Columns that are explained as one part."""

    text: str
    code: str
    columns: tuple[str, ...]
    barred: bool = False
    #: Whether the text is the organisation's own, and not just a name.
    worded: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Result):
    """A decision for each input, and for each adverse one its principal reasons."""

    model: str
    labels: tuple[Label, ...]
    adverse: Label
    cutoff: Cutoff | None
    scale: str
    #: Every part of a row, whether it was ever given or not.
    catalogue: tuple[Reason, ...]
    #: The background rows that got another decision, and all of them.
    references: int
    background_rows: int
    seed: int

    decisions: np.ndarray  # (inputs,): positions in `labels`
    probabilities: np.ndarray | None  # (inputs,): of the adverse class
    places: np.ndarray  # (inputs, count): positions in `catalogue`, strongest first, then -1
    sizes: np.ndarray  # (inputs, count): Shapley values toward the adverse class, on `scale`
    #: (inputs,), 1 or 0: whether sampling error could change the reasons, and whether a barred one was left out.
    uncertain: np.ndarray
    censored: np.ndarray

    #: The numbers of "rows", and of those that are "adverse", "sampled", "uncertain", "censored", "unexplained"
    #: (adverse with no reason), "advised", "respelt" and "failed".
    counts: dict[str, int]
    #: By a reason's text, the rows on which it was given, and those on which it was withheld because it is barred.
    given: dict[str, int]
    withheld: dict[str, int]

    #: If asked for, the changes that would give each input another decision.
    advice: tuple[str | None, ...] | None = None
    #: If any were, each input's categories that were matched to the model's spelling.
    respelt: tuple[str | None, ...] | None = None
    index: RowIndex | None = None
    ids: RowIndex | None = None
    #: The checks on a sample of the adverse inputs, by position, and the verdict on them all.
    checked: tuple[int, ...] = ()
    checks: tuple[Check, ...] = ()
    check: Check | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.places.ndim == 2 and self.places.size, "places must hold a row an input, and at least one")
        self._require_shape(self.places.shape, "sizes")
        self._require_shape((len(self),), "decisions", "uncertain", "censored")
        for items in (self.probabilities, self.advice, self.respelt, self.index, self.ids):
            self._require(items is None or len(items) == len(self), "each input needs one of everything")
        for positions, lowest, known in ((self.decisions, 0, self.labels), (self.places, NONE, self.catalogue)):
            valid = positions.dtype.kind == "i" and lowest <= positions.min() and positions.max() < len(known)
            self._require(valid, "decisions must be positions in labels, and places in the catalogue")
        self._require(self.adverse in self.labels, "adverse must be one of the labels")

    def __len__(self) -> int:
        return len(self.places)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each input, with its index: `decision`, `probability`, `reason_1`, `code_1`, `size_1`, ..."""
        import pandas as pd

        def lookup(texts: list[Any], positions: np.ndarray) -> pd.Series:
            return pd.Series(np.array([*texts, None], dtype=object)[positions], dtype=object)

        columns: dict[Any, Any] = {"decision": pd.Index(self.labels).take(self.decisions)}
        if self.probabilities is not None:
            columns["probability"] = self.probabilities
        for rank, (places, sizes) in enumerate(zip(self.places.T, self.sizes.T, strict=True), 1):
            columns[f"reason_{rank}"] = lookup([reason.text for reason in self.catalogue], places)
            if any(reason.code for reason in self.catalogue):
                columns[f"code_{rank}"] = lookup([reason.code or None for reason in self.catalogue], places)
            columns[f"size_{rank}"] = np.where(places == NONE, np.nan, sizes)
        columns["uncertain"] = self.uncertain.astype(bool)
        if any(reason.barred for reason in self.catalogue):
            columns["censored"] = self.censored.astype(bool)
        for name in ("advice", "respelt"):
            if (texts := getattr(self, name)) is not None:
                columns[name] = pd.Series(texts, dtype=object)
        if self.ids is not None:
            ids = self.ids.to_pandas()
            columns = {free_name(ids.name, columns): pd.Series(ids, dtype=ids.dtype), **columns}
        return pd.DataFrame(columns).set_axis(frame_index(self.index, len(self)))

    def with_rows(self, frame: "pd.DataFrame", **fields: Any) -> "Reasons":
        """This result with other rows, from a table with the columns of `to_frame`."""
        import pandas as pd

        def positions(cells: pd.Series, texts: Any) -> np.ndarray:
            return pd.Index(texts).get_indexer(pd.Index(cells.astype(object).where(cells.notna()).astype("string")))

        def numbers(name: str) -> np.ndarray:
            return frame[name].to_numpy(float, na_value=0) if name in frame else np.zeros(len(frame))

        def remarks(name: str) -> tuple[str | None, ...] | None:
            return tuple(None if pd.isna(text) else text for text in frame[name]) if name in frame else None

        ranks, texts = range(1, self.places.shape[1] + 1), [reason.text for reason in self.catalogue]
        return replace(
            self,
            decisions=positions(frame["decision"], list(map(str, self.labels))),
            probabilities=None if self.probabilities is None else numbers("probability"),
            places=np.column_stack([positions(frame[f"reason_{rank}"], texts) for rank in ranks]),
            sizes=np.column_stack([numbers(f"size_{rank}") for rank in ranks]),
            uncertain=numbers("uncertain").astype(int),
            censored=numbers("censored").astype(int),
            advice=remarks("advice"),
            respelt=remarks("respelt"),
            **fields,
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """As for any result. A .csv, .xlsx or .parquet file holds `to_frame()`, with the index as its first column."""
        if not is_table(check_destination(path, extra=TABLE_SUFFIXES)):
            return super().save(path)
        frame = self.to_frame()
        names: list[str] = []
        for name in frame.index.names:
            names.append(free_name("row" if name is None else name, [*frame.columns, *names]))
        return write_table([frame.rename_axis(names).reset_index()], path)
