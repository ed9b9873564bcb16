"""Give a model its rows in the user's own container, where its code needs that: polars, Arrow or a sparse matrix."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.calls import same_outputs, try_outputs
from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.models.function import Preprocessed

_TRIED_ROWS = 16


def in_container_of(model: Model, rows: Any) -> Model:
    """The model as it is if it answers a pandas copy of `rows` as it does `rows`; otherwise behind a conversion."""
    if not model.runs_user_code or (convert := _converter(rows)) is None:
        return model
    sparse = hasattr(rows, "toarray")
    rows = (rows.reshape(-1, rows.shape[-1]).tocsr() if sparse else rows)[:_TRIED_ROWS]
    if (expected := try_outputs(model, rows)) is None:
        return model
    frame = pd.DataFrame(rows.toarray()) if sparse else rows.to_pandas()
    from_pandas = try_outputs(model, frame)
    # With a schema, the gaps of a sparse matrix are handled by its gaps_are_missing.
    if same_outputs(from_pandas, expected) or (sparse and model.schema and from_pandas is not None):
        return model
    converted = Preprocessed(model, convert)
    converted.schema, converted.foil = model.schema, model.foil
    if not same_outputs(try_outputs(converted, frame), expected):
        raise ModelError(
            f"{model.name} answers these rows otherwise once they have been through pandas, which unmask mixes rows "
            "with. Pass pandas frames, and a function that converts them for the model."
        )
    return converted


def _converter(rows: Any) -> Callable[[Any], Any] | None:
    """A function that converts a pandas frame or an array to the type of `rows`."""
    package = type(rows).__module__.partition(".")[0]
    if package == "scipy" and hasattr(rows, "toarray"):
        return partial(_to_sparse, type(rows))
    if package == "pyarrow" and hasattr(rows, "from_pandas") and hasattr(rows, "schema"):
        return partial(_to_arrow, type(rows))
    if package == "polars" and hasattr(rows, "to_dicts"):
        dtypes = {name: dtype for name, dtype in rows.schema.items() if not dtype.is_numeric()}
        return partial(_to_polars, dtypes)
    return None


def _to_sparse(kind: Any, batch: Any) -> Any:
    return kind(batch if hasattr(batch, "toarray") else np.asarray(batch))


def _to_arrow(kind: Any, batch: pd.DataFrame) -> Any:
    return kind.from_pandas(batch, preserve_index=False)


def _to_polars(dtypes: dict[str, Any], batch: pd.DataFrame) -> Any:
    return import_module("polars").from_pandas(batch).cast({name: dtypes[name] for name in dtypes.keys() & {*batch}})
