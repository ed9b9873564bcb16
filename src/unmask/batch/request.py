"""What the user asked for."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from unmask.models.options import LoadOptions
from unmask.readers.folders import contents_of
from unmask.readers.options import ReadOptions


@dataclass(frozen=True)
class Request:
    """Everything that the result depends on. The number of workers is not among it."""

    model: str
    data: Path
    background: Path | None
    column: str | None
    keep: tuple[str, ...]
    rows_per_part: int | None
    #: As `unmask.explain` takes them.
    arguments: dict[str, Any]
    loading: LoadOptions
    reading: ReadOptions

    @cached_property
    def has_images(self) -> bool:
        return self.data.is_dir() and contents_of(self.data).are_images
