"""The groups that the user puts their inputs in, such as by a sensitive column."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from unmask.core.errors import InputError
from unmask.core.schema import match_names
from unmask.inputs.labels import one_per_input
from unmask.inputs.table.matching import as_frame


def read_groups(groups: Any, inputs: Any, size: int, argument: str = "sensitive") -> pd.DataFrame:
    """A column for each grouping. `groups` names columns of the inputs, or gives each input's group."""
    if groups is None:
        return pd.DataFrame()
    if isinstance(groups, str | int) or (isinstance(groups, list | tuple | pd.Index) and len(groups) != size):
        names = [groups] if isinstance(groups, str | int) else list(groups)
        if names and len(getattr(inputs, "shape", ())) != 2 and not isinstance(inputs, Mapping):
            raise InputError(f"These inputs have no columns to name. Pass {argument}={{name: a group for each input}}.")
        frame = as_frame(inputs, "The inputs")[0] if names else pd.DataFrame()
        chosen = frame.iloc[:, match_names(names, list(frame.columns), f"For {argument}, the table")]
        groups = chosen.rename(columns=lambda name: f"x{name}" if isinstance(name, int) else name)
    elif not isinstance(groups, Mapping | pd.DataFrame):
        groups = {getattr(groups, "name", None) or "group": groups}
    return pd.DataFrame(
        {str(name): one_per_input(values, inputs, size, f"{argument} values", True) for name, values in groups.items()}
    )
