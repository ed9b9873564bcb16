"""The one schema of a job's Parquet parts."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from unmask.core.model import Label
from unmask.core.schema import free_name

_NUMBERS = pa.list_(pa.float64())


@dataclass(frozen=True)
class OutputSchema:
    #: Empty for texts and images, whose parts differ from row to row.
    parts: tuple[str, ...]
    labels: tuple[Label, ...]
    #: Whether whole chunks are solved from the model's trees or terms.
    vectorized: bool
    #: Whether that leaves no errors.
    exact: bool
    kept: tuple[str, ...]
    images: bool = False

    def encode(self, explained: Sequence[tuple[Any, Any]], numbers: np.ndarray, kept: Sequence[Any]) -> bytes:
        """`explained` pairs row numbers with explanations. The `kept` columns have a cell for each of `numbers`."""
        results = [result for _, result in explained]
        rows = np.array([row for row_numbers, _ in explained for row in row_numbers], dtype=np.int64)
        computed = {
            "target": self._targets(results, len(rows)),
            "base": _concatenate([result.base for result in results]),
            "output": _concatenate([result.output for result in results]),
        }
        if not self.exact:
            methods = [result.method for row_numbers, result in explained for _ in row_numbers]
            computed["method"] = pa.array(methods, pa.string())
        computed |= self._table(results) if self.parts else _images(results) if self.images else _texts(results)

        columns = {"row": pa.array(rows)}
        for name, cells in zip(self.kept, kept, strict=True):
            columns[free_name(name, [*columns, *computed])] = cells.take(np.searchsorted(numbers, rows))
        return to_parquet(pa.table(columns | computed))

    def _targets(self, results: list[Any], count: int) -> Any:
        if not self.labels:
            return pa.nulls(count, pa.string())
        labels = pa.array(self.labels if len(set(map(type, self.labels))) == 1 else map(str, self.labels))
        indices = [result.targets if self.vectorized else self.labels.index(result.target) for result in results]
        return labels.take(_concatenate(indices).astype(np.int64))

    def _table(self, results: list[Any]) -> dict[str, Any]:
        fields = {"value": [result.values for result in results]}
        if not self.exact:
            fields["error"] = [
                np.full(len(self.parts), np.nan) if result.errors is None else result.errors for result in results
            ]
        return {
            f"{prefix}_{name}": pa.array(column, from_pandas=True)
            for prefix, arrays in fields.items()
            for name, column in zip(self.parts, _concatenate(arrays).reshape(-1, len(self.parts)).T, strict=True)
        }


def merge(first: bytes, second: bytes) -> bytes:
    """One Parquet part with the rows of two, in order. The second replaces any row that both have.

    A column that an earlier release lacked is null in its rows.
    """
    old, new = (pq.ParquetFile(pa.BufferReader(part)).read() for part in (first, second))
    old = old.filter(~np.isin(old["row"].to_numpy(), new["row"].to_numpy()))
    return to_parquet(pa.concat_tables([old, new], promote_options="default").sort_by("row"))


def to_parquet(table: Any) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=["target", "base", "method"])
    return sink.getvalue().to_pybytes()


def _texts(results: list[Any]) -> dict[str, Any]:
    return {
        "words": pa.array(
            [[word.encode(errors="replace") for word in result.parts] for result in results], pa.list_(pa.string())
        ),
        "spans": pa.array([result.spans for result in results], pa.list_(pa.list_(pa.int64()))),
        "values": pa.array([result.values for result in results], _NUMBERS),
        "errors": pa.array([result.errors for result in results], _NUMBERS),
        "unseen_from": pa.array([result.unseen[0] if result.unseen else None for result in results], pa.int64()),
        "unseen_to": pa.array([result.unseen[1] if result.unseen else None for result in results], pa.int64()),
    }


def _images(results: list[Any]) -> dict[str, Any]:
    return {
        "regions": pa.array([result.parts for result in results], pa.list_(pa.string())),
        "values": pa.array([result.values for result in results], _NUMBERS),
        "errors": pa.array([result.errors for result in results], _NUMBERS),
        "segments": pa.array([_to_png(result.regions) for result in results], pa.binary()),
    }


def _to_png(regions: np.ndarray) -> bytes:
    Image.fromarray(np.asarray(regions, np.uint16)).save(file := BytesIO(), "PNG")
    return file.getvalue()


def _concatenate(pieces: Sequence[Any]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *map(np.ravel, pieces)])
