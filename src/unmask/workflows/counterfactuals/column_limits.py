"""The limits that a user sets on columns, and the choices that these leave a row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from unmask.core.errors import InputError, listing
from unmask.core.schema import fold_name
from unmask.inputs.table.parts import json_cell
from unmask.workflows.counterfactuals.candidates import Domain


@dataclass(frozen=True)
class Limit:
    fixed: bool = False
    #: (low, high) for numbers and dates, or the allowed categories.
    allowed: Any = None
    #: 1 if the value may only rise, -1 if it may only fall.
    direction: int = 0
    cost: float = 1.0


@dataclass(frozen=True)
class Choices:
    """A part's domain, with the cells that its levels stand for."""

    domain: Domain
    #: For each of the part's columns, its value on each level.
    cells: list[ExtensionArray]
    #: The level of the input's own value; -1 if a limit forbids it.
    present: int
    #: For each sampled row of the data, the nearest level.
    nearest: np.ndarray
    #: Where the levels lie, as numbers or as category codes.
    positions: np.ndarray
    #: What the column may do, in words.
    description: str

    @property
    def is_fixed(self) -> bool:
        return len(self.positions) == 1 and self.present >= 0


@dataclass(frozen=True)
class Limits:
    fixed: Any = ()
    ranges: Any = None
    increase_only: Any = ()
    decrease_only: Any = ()
    costs: Any = None

    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None and len(listed(value))]

    def per_part(self, members: dict[str, list[int]], columns: pd.Index) -> list[Limit]:
        """The limit on each part. A part goes by its own name, and by that of any of its columns."""
        exact = {str(columns[i]): part for part, positions in enumerate(members.values()) for i in positions}
        exact |= {name: part for part, name in enumerate(members)}
        loose = {fold_name(name): part for name, part in exact.items()}

        def find(name: Any, argument: str) -> int:
            if (part := exact.get(str(name), loose.get(fold_name(name)))) is None:
                close = get_close_matches(str(name)[:200], exact, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(members, 20)}."
                raise InputError(f"{argument} names {listing([name])}, which is no column that the model reads. {hint}")
            return part

        def by_part(argument: str) -> dict[int, Any]:
            if not isinstance(given := getattr(self, argument), Mapping | pd.Series | None):
                raise InputError(f"{argument} is a dict with an entry for a column, not a {type(given).__name__}.")
            return {find(name, argument): value for name, value in ({} if given is None else given).items()}

        fixed, up, down = (
            {find(name, argument) for name in listed(getattr(self, argument))}
            for argument in ("fixed", "increase_only", "decrease_only")
        )
        ranges, costs = by_part("ranges"), by_part("costs")
        if wrong := [cost for cost in costs.values() if not isinstance(cost, Real) or not 0 < float(cost) < np.inf]:
            raise InputError(f"A cost is a positive number, not {wrong[0]!r}. To rule a column out, list it as fixed.")
        return [
            Limit(i in fixed or i in up & down, ranges.get(i), (i in up) - (i in down), float(costs.get(i, 1)))
            for i in range(len(members))
        ]


def listed(names: Any) -> list[Any]:
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def no_value(name: str, present: Any) -> InputError:
    return InputError(
        f"The limits leave {listing([name])} no value: it is {json_cell(present)!r} now, outside its range, and cannot "
        "move into it. Widen the range, or let the column move."
    )
