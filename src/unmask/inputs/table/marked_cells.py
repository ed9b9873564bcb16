"""Learn whether a model that lists no categories knows a file's missing marker, such as "None", as a category."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from unmask.core.errors import ModelError, listing
from unmask.core.markers import MarkedMissing
from unmask.core.model import Model
from unmask.inputs.table.probing import recognised, sample_rows, try_cells

_OTHER_NONSENSE = "Qzx7"


def match_markers(model: Model, table: pd.DataFrame, sources: Sequence[pd.DataFrame]) -> tuple[str, ...]:
    """Put back the markers that the model knows, in place, and make the others plain NaN. `table` stacks `sources`."""
    if not model.from_file:
        return ()
    found = {
        name: pd.concat([source[name].astype(object) for source in sources], ignore_index=True)[gaps].map(_marker)
        for name, dtype in table.dtypes.items()
        if types.is_string_dtype(dtype) and (gaps := table[name].isna()).any()
    }
    if (written := pd.DataFrame(found, table.index, dtype=object).dropna(axis=1, how="all")).empty:
        return ()
    unmarked = table[written.isna().all(axis=1)]
    rows, kept, missing = sample_rows(unmarked if len(unmarked) else table), [], []
    for name, markers in written.items():
        distinct = sorted(markers.dropna().unique())
        if known := _known(model, rows, name, distinct):
            kept.append(f"{listing(known)} in {listing([name])}")
        if unknown := [marker for marker in distinct if marker and marker not in known]:
            missing.append(f"{listing(unknown, 3)} in {listing([name])}")
        cells = np.where(markers.isna(), table[name].astype(object), markers.where(markers.isin(known), np.nan))
        table[name] = pd.Series(cells.tolist())
    notes = [f"{'; '.join(kept)} stayed text, because the model responds to that as a category."] if kept else []
    if missing:
        more = f", and in {len(missing) - 4:,} more columns" if missing[4:] else ""
        notes.append(
            f"These count as missing markers: {'; '.join(missing[:4])}{more}. To keep them as text, pass --verbatim."
        )
    return tuple(notes)


def _marker(cell: Any) -> str | None:
    """For a cell that is missing by now. A padded marker was text until its spaces were matched."""
    return cell.marker if isinstance(cell, MarkedMissing) else cell.strip() if isinstance(cell, str) else None


def _known(model: Model, rows: pd.DataFrame, name: Hashable, markers: list[str]) -> list[str]:
    try:
        known = recognised(model, rows, name, [_OTHER_NONSENSE, *markers])
    except ModelError:  # it refuses what it does not know
        return [marker for marker in markers if try_cells(model, rows, name, marker) is not None]
    return [] if _OTHER_NONSENSE in known else known  # one that hashes or measures a text responds to any
