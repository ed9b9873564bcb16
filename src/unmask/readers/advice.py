"""Advice for a model's error that the columns of a file may have caused."""

from typing import Any

import pandas as pd

from unmask.core.errors import ModelError, UnmaskError, listing
from unmask.core.model import Model


def with_columns(error: UnmaskError, model: Model, inputs: Any) -> str:
    """The error's message, with the columns that the model got if one too many could have caused it."""
    rejected = isinstance(error, ModelError) and isinstance(error.__cause__, ValueError | TypeError | RuntimeError)
    if not rejected or model.schema is not None or not isinstance(inputs, pd.DataFrame):
        return str(error)
    return (
        f"{error} The model got every column: {listing(inputs.columns, 20)}. If one is not an input, such as the "
        "label, drop it with --ignore COLUMN."
    )
