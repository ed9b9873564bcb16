"""What is decided once for a whole job, and sent to every worker."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from unmask.batch.output_schema import OutputSchema
from unmask.batch.source import Inputs, Source
from unmask.core.schema import Schema


@dataclass(frozen=True)
class Plan:
    source: Source
    background: pd.DataFrame | None
    #: Rows from all over the file that the model answers. Without a background, the check fills columns from them.
    sample: Inputs
    #: The rows whose explanations are checked.
    checked: tuple[int, ...]
    rows_per_part: int
    #: The schema that finds the file's header.
    schema: Schema | None
    rows: int
    notes: tuple[str, ...]

    @property
    def part_lengths(self) -> list[int]:
        return [min(self.rows_per_part, self.rows - start) for start in range(0, self.rows, self.rows_per_part)]

    @property
    def uses_every_core(self) -> bool:
        """Whether a part is solved at once, by kernels that share it among threads."""
        return False

    def derived_settings(self) -> dict[str, Any]:
        """What the job worked out for itself, and another machine's libraries might work out otherwise."""
        return {"the size of a part": self.rows_per_part}


@dataclass(frozen=True)
class ValuesPlan(Plan):
    """The plan of `unmask batch`."""

    output: OutputSchema
    #: The fields of the Job, but for its model.
    job: dict[str, Any]
    #: Groups of columns, or the unit of a text.
    parts: Any

    @property
    def uses_every_core(self) -> bool:
        return self.output.exact

    def derived_settings(self) -> dict[str, Any]:
        return super().derived_settings() | {
            "the model's classes": self.output.labels,
            "the result's columns": [self.output.parts, self.output.exact, self.job["scale"]],
        }
