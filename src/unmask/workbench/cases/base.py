"""Cases: all that the workbench knows about one kind of input."""

from abc import ABC, abstractmethod
from typing import Any

import pandas as pd

from unmask.core.errors import InputError
from unmask.workflows.counterfactuals.result import Counterfactuals, Option

#: A change to a case, as the browser sends it. Empty for the case as it is.
Edit = dict[str, Any]


class Cases(ABC):
    #: Names the browser's editor.
    kind: str
    #: What the list of cases shows, a row for each.
    listing: pd.DataFrame
    background: Any = None
    #: Python that sets `background` from `inputs`, if there is one.
    background_code = ""

    def __len__(self) -> int:
        return len(self.listing)

    def controls(self) -> list[dict[str, Any]]:
        """What the editor needs that is the same for every case."""
        return []

    @abstractmethod
    def content(self, case: int) -> Any:
        """What the editor starts from, as JSON."""

    @abstractmethod
    def build(self, case: int, edit: Edit) -> Any:
        """The edited case, as the library takes it. Raises InputError for an edit that makes no sense."""

    @abstractmethod
    def code(self, case: int, edit: Edit) -> str:
        """Python that sets `x` from `inputs` as `build` does."""

    def search_arguments(self, locked: list[str]) -> dict[str, Any]:
        """Further arguments for `counterfactuals`."""
        return {}

    def apply(self, found: Counterfactuals, option: Option) -> Edit | None:
        """What to add to the edit to get this counterfactual, if an edit can."""
        return None


def field(message: Any, name: str, kind: Any, default: Any = None) -> Any:
    """A value from the browser, which must be of this type."""
    value = message.get(name, default) if isinstance(message, dict) else None
    if not isinstance(value, kind):
        raise InputError(f"The request's {name!r} is missing or malformed. Reload the page.")
    return value
