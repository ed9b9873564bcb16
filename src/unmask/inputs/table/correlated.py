"""Notice and join the parts of a row whose columns go closely together."""

from contextlib import suppress

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.numerics.correlation import correlated_pairs
from unmask.report.words import label, series

Members = dict[str, list[int]]

_ROWS = 300
_NOTICED_COLUMNS, _MAX_COLUMNS = 100, 2000
_NAMED = 4


def join_correlated(rows: pd.DataFrame, members: Members) -> tuple[Members, tuple[str, ...]]:
    """The parts, with those that are correlated in `rows` as one, and a note on that."""
    if rows.shape[1] > _MAX_COLUMNS:
        raise InputError(f'parts="correlated" takes up to {_MAX_COLUMNS:,} columns, not {rows.shape[1]:,}.')
    if not (groups := _groups(rows, members)):
        return members, (f"No columns are clearly correlated in {min(len(rows), _ROWS):,} rows, so none were joined.",)
    joined = dict(members)
    for group in groups:
        name = " + ".join(group if len(group) <= _NAMED else [*group[: _NAMED - 1], f"{len(group) - _NAMED + 1} more"])
        columns = sorted(column for part in group for column in joined.pop(part))
        joined[f"{name} (group)" if name in members else name] = columns
    note = f"Correlated columns are taken together: {_listed(groups, 30, 30)}."
    return dict(sorted(joined.items(), key=lambda part: min(part[1]))), (note,)


def correlation_note(rows: pd.DataFrame, members: Members) -> tuple[str, ...]:
    """A note if some parts are correlated in `rows`. Of a wide table, only the first columns are looked at."""
    if not (groups := _groups(rows.iloc[:, :_NOTICED_COLUMNS] if rows.shape[1] > _NOTICED_COLUMNS else rows, members)):
        return ()
    return (
        f"Some columns are strongly correlated: {_listed(groups, 3, _NAMED)}. Changing one without the others makes "
        "unrealistic rows, and how they share the credit may be arbitrary. To explain each group as one, pass "
        'parts="correlated" (--parts correlated).',
    )


def _groups(rows: pd.DataFrame, members: Members) -> list[list[str]]:
    """The labels of parts that a chain of correlated columns links."""
    if len(rows) > _ROWS:
        rows = rows.take(np.random.default_rng(0).choice(len(rows), _ROWS, replace=False))
    if min(rows.shape) < 2:
        return []
    ranks, codes, positions = _encode(rows)
    owners = {column: part for part, columns in enumerate(members.values()) for column in columns}
    pairs = np.array([owners[position] for position in positions])[correlated_pairs(ranks, codes)]
    if not len(pairs):
        return []
    from scipy.sparse import coo_array, csgraph  # slow to import

    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(members), len(members)))
    components, labels = csgraph.connected_components(links, directed=False)[1], list(members)
    return [[labels[i] for i in np.flatnonzero(components == c)] for c in np.flatnonzero(np.bincount(components) > 1)]


def _encode(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The ranks of numbers and dates, the codes of all else, and the positions of those columns in that order."""
    kinds = [dtype.kind for dtype in rows.dtypes]
    numbers, dates = ([i for i, kind in enumerate(kinds) if kind in wanted] for wanted in ("fiub", "mM"))
    others = [i for i, kind in enumerate(kinds) if kind not in "fiubmM"]
    values = (rows if len(numbers) == len(kinds) else rows.take(numbers, axis=1)).to_numpy(float, na_value=np.nan)
    ranks = np.column_stack([pd.DataFrame(values).rank().to_numpy(), *(rows.iloc[:, i].rank() for i in dates)])
    codes = np.zeros((len(rows), len(others)), int)
    for place, cells in enumerate(rows.take(others, axis=1).to_numpy(object).T if others else ()):
        with suppress(TypeError):  # a column of lists has no categories
            codes[:, place] = pd.factorize(cells)[0] + 1
    return ranks, codes, numbers + dates + others


def _listed(groups: list[list[str]], most_groups: int, most_names: int) -> str:
    def names(group: list[str]) -> str:
        rest = [f"{len(group) - most_names:,} more"] if len(group) > most_names else []
        return series([repr(label(name, 40)) for name in group[:most_names]] + rest)

    rest = [f"and {len(groups) - most_groups:,} more"] if len(groups) > most_groups else []
    return "; ".join([*map(names, groups[:most_groups]), *rest])
