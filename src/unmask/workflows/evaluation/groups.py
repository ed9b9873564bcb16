"""The groups that the user puts their inputs in, such as by a sensitive column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import fold, match_names
from unmask.inputs.labels import one_per_input
from unmask.inputs.table.matching import as_frame
from unmask.inputs.table.parts import json_cell
from unmask.report.words import cell_text, label

NEEDS_GROUPS = "No sensitive columns were named (sensitive= or --sensitive)."
SMALLEST_GROUP = 20
_MANY_VALUES = 12
_ORDERED = ("integer", "floating", "mixed-integer-float", "decimal", "datetime64", "datetime", "date")


def read_groups(groups: Any, inputs: Any, size: int, argument: str = "sensitive") -> pd.DataFrame:
    """A column for each grouping. `groups` names columns of the inputs, or gives each input's group."""
    if groups is None:
        return pd.DataFrame()
    if isinstance(groups, str | int) or (isinstance(groups, list | tuple | pd.Index) and len(groups) != size):
        names = [groups] if isinstance(groups, str | int) else list(groups)
        if names and len(getattr(inputs, "shape", ())) != 2 and not isinstance(inputs, Mapping):
            raise InputError(f"These inputs have no columns to name. Pass {argument}={{name: a group for each input}}.")
        frame = as_frame(inputs, "The inputs")[0] if names else pd.DataFrame()
        fix = (
            "For a category that is spread over one-hot columns, or is not in the table, pass its values: "
            f"{argument}={{name: a group for each input}}."
        )
        chosen = frame.iloc[:, match_names(names, list(frame.columns), f"For {argument}, the table", fix)]
        groups = chosen.rename(columns=lambda name: f"x{name}" if isinstance(name, int) else name)
    elif not isinstance(groups, Mapping | pd.DataFrame):
        groups = {getattr(groups, "name", None) or "group": groups}
    return pd.DataFrame(
        {str(name): one_per_input(values, inputs, size, f"{argument} values", True) for name, values in groups.items()}
    )


def grouped(values: pd.Series, quartiles: bool = True) -> np.ndarray:
    """Each input's group, by its commonest spelling. A number or date with many values is cut into quarters."""
    known = values.dropna().infer_objects()  # pd.NA hides that the rest are numbers
    if quartiles and pd.api.types.infer_dtype(known) in _ORDERED and known.nunique() > _MANY_VALUES:
        places = pd.factorize(known, sort=True)[0]
        quarters = pd.Series(np.searchsorted(np.quantile(places, [0.25, 0.5, 0.75]), places), known.index)
        ends = (
            known.groupby(quarters).agg(["min", "max"]).map(lambda end: cell_text(json_cell(end), column=values.name))
        )
        spans = ends["min"].where(ends["min"] == ends["max"], ends["min"] + " to " + ends["max"])
        values = quarters.map(spans).reindex(values.index)
    names = pd.Series(["missing" if pd.isna(value) else str(value).strip() for value in values], dtype=object)
    usual: dict[str, str] = {}
    spelt = {value: usual.setdefault(fold(value).removesuffix("."), value) for value in names.value_counts().index}
    return names.map(spelt).to_numpy(object)


def ranked(values: pd.Series) -> pd.Series | None:
    """Each value's rank, with the missing last. None if the values have no order of their own."""
    known = values.dropna().infer_objects()
    if pd.api.types.infer_dtype(known) not in (*_ORDERED, "interval"):
        return None
    return pd.Series(pd.factorize(known, sort=True)[0], known.index).reindex(values.index, fill_value=len(values))


def merged_spellings(values: pd.Series, groups: np.ndarray) -> tuple[str, ...]:
    """A note if `grouped` joined texts that differ in more than their padding."""
    texts = {old: new for old, new in zip(values.tolist(), groups.tolist(), strict=True) if isinstance(old, str)}
    merged = [f"{old!r} with {new!r}" for old, new in texts.items() if old.strip() != new]
    if not merged:
        return ()
    return (f"In {listing([values.name])}, spellings were counted as one group: {label('; '.join(merged), 200)}.",)
