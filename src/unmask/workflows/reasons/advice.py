"""What would change an adverse decision, in a line of text."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.report.words import cell_text
from unmask.workflows.counterfactuals.api import counterfactuals_many
from unmask.workflows.counterfactuals.column_limits import listed
from unmask.workflows.counterfactuals.result import Change
from unmask.workflows.counterfactuals.wording import after_text

_LIMITS = (
    "fixed",
    "ranges",
    "increase_only",
    "decrease_only",
    "costs",
    "max_changes",
    "confidence",
    "margin",
    "derived",
    "budget",
)


def advice_limits(advice: bool | Mapping[str, Any], barred: list[Any]) -> dict[str, Any] | None:
    """The arguments for `counterfactuals`, with the barred columns fixed."""
    if advice is False or advice is None:
        return None
    limits = {} if advice is True else advice
    if not isinstance(limits, Mapping) or set(limits) - set(_LIMITS):
        raise InputError(f"advice is True, or a dict with any of {listing(_LIMITS)}, as counterfactuals takes them.")
    return {**limits, "fixed": list(dict.fromkeys([*listed(limits.get("fixed", ())), *barred]))}


def advise(
    model: Model, rows: pd.DataFrame, data: pd.DataFrame, limits: dict[str, Any]
) -> tuple[list[str | None], tuple[str, ...]]:
    """For each row, the nearest changes that the model confirms, or None if none were found; and the search's notes."""
    if not len(rows):
        return [], ()
    results = counterfactuals_many(model, rows, data, count=1, **limits)
    return [_line(item.options[0].changes) if item and item.found else None for item in results], results.notes


def _line(changes: Iterable[Change]) -> str:
    ordered = sorted(changes, key=lambda change: change.derived)
    return "; ".join(f"and so {_sentence(change)}" if change.derived else _sentence(change) for change in ordered)


def _sentence(change: Change) -> str:
    before = cell_text(change.before, 200, column=change.part, beside=[change.after])
    return f"{change.part} from {before} to {after_text(change, 200)}"
