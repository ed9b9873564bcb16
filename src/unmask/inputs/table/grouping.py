"""Which columns move together."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import match_names
from unmask.inputs.table.correlated import join_correlated

_SEPARATOR = re.compile(r"(?<=.)_|(?<=\w)=")  # not the "=" of "age_>=30"
#: A prefix that yes-or-no columns share without being one choice, as in `has_car` and `has_loan`.
_FLAG_PREFIX = re.compile(r"((is|has|had|was|flag|remainder)_*)+", re.IGNORECASE)
ENOUGH_ROWS = 30  # to believe that columns which are never 1 together exclude one another


def group_columns(table: pd.DataFrame, parts: Any, references: int = 0) -> tuple[dict[str, list[int]], tuple[str, ...]]:
    """Each part's label and column positions, in column order, with notes. Ungrouped columns stand alone.

    The first `references` rows are the background, which shows the correlations. Without any, all the rows do.
    """
    if isinstance(parts, str) and parts == "correlated":
        members, dummy_notes = group_columns(table, None)
        members, joined_notes = join_correlated(table.iloc[: references or None], members)
        return members, dummy_notes + joined_notes
    names: list[Hashable] = list(table.columns.tolist())
    notes: tuple[str, ...] = ()
    if parts is None:
        groups = _dummy_groups(table)
        if groups:
            notes = (f"Yes-or-no columns that spell out one choice are shown as one: {listing(groups)}.",)
    elif isinstance(parts, str) and parts == "column":
        groups = {}
    elif isinstance(parts, Mapping):
        groups = {str(label): _positions(members, names) for label, members in parts.items()}
    elif isinstance(parts, list | tuple):
        positions = [_positions(members, names) for members in parts]
        groups = {" + ".join(_label(names[i]) for i in members): members for members in positions}
    else:
        raise InputError(
            f'A row\'s parts are "column", "correlated", "word" (in explain), or groups such as '
            f'{{"place": ["city", "country"]}}, not {parts!r}.'
        )
    owners = np.bincount([i for members in groups.values() for i in members], minlength=len(names))
    if (owners > 1).any():
        raise InputError(f"Column {listing(names[i] for i in np.flatnonzero(owners > 1))} is in two groups.")
    for i in np.flatnonzero(owners == 0).tolist():
        if groups.setdefault(_label(names[i]), [i]) != [i]:
            raise InputError(f"A group and a column are both named {listing([names[i]])}. Rename the group.")
    return dict(sorted(groups.items(), key=lambda group: min(group[1]))), notes


def _label(name: Hashable) -> str:
    return f"x{name}" if isinstance(name, int) else str(name)


def _positions(members: Any, names: list[Hashable]) -> list[int]:
    members = [members] if np.isscalar(members) else list(members)
    if not members:
        raise InputError("A group of columns is empty.")
    by_position = all(isinstance(i, int | np.integer) and i not in names and 0 <= i < len(names) for i in members)
    if by_position:
        return [int(i) for i in members]
    return match_names(members, names, "For the groups, the row", "Name only columns that the model reads.")


def _by_prefix(table: pd.DataFrame) -> dict[str, list[int]]:
    """The 0/1 columns named `prefix_value` or `prefix=value`, as encoders write them, under each possible prefix."""
    by_prefix = defaultdict(list)
    for position, name in enumerate(table.columns.tolist()):
        if isinstance(name, str) and _SEPARATOR.search(name) and table[name].isin([0, 1]).all():
            for cut in (match.start() for match in _SEPARATOR.finditer(name)):
                by_prefix[name[:cut]].append(position)
    return by_prefix


def possible_siblings(table: pd.DataFrame, among: list[int]) -> Iterator[tuple[int, int]]:
    """Pairs of the columns at `among` that may be dummies of one category: named alike, and never both 1."""
    for prefix, members in _by_prefix(table.iloc[:, among]).items():
        if not _FLAG_PREFIX.fullmatch(prefix):
            positions = np.array(among)[members]
            cells = table.iloc[:, positions].to_numpy(dtype=float)
            yield from map(tuple, positions[np.argwhere(np.triu(cells.T @ cells == 0, 1))].tolist())


def _dummy_groups(table: pd.DataFrame) -> dict[str, list[int]]:
    """Find one category spread over 0/1 columns."""
    groups: dict[str, list[int]] = {}
    taken: set[int] = set()
    candidates = sorted(_by_prefix(table).items(), key=lambda item: (-len(item[1]), -len(item[0])))
    for prefix, members in candidates:
        if len(members) < 2 or prefix in table.columns or taken.intersection(members):
            continue
        hot = table.iloc[:, members].to_numpy(dtype=int).sum(axis=1)
        level_dropped = len(table) > ENOUGH_ROWS and hot.mean() > 0.1 and not _FLAG_PREFIX.fullmatch(prefix)
        if hot.max() == 1 and (hot.min() == 1 or level_dropped):
            groups[prefix] = members
            taken.update(members)
    for prefix, members in candidates if len(table) > ENOUGH_ROWS else ():
        free = [i for i in members if i not in taken]
        if free[1:] and prefix not in groups and prefix not in table.columns and (run := _one_hot_run(table, free)):
            groups[prefix] = run
            taken.update(run)
    return groups


def _one_hot_run(table: pd.DataFrame, members: list[int]) -> list[int]:
    """Consecutive ones with exactly one 1 in every row. Other flags may share their prefix, as `home_phone` does."""
    cells = table.iloc[:, members].to_numpy(dtype=int)
    totals = np.r_[0, cells.sum(axis=0).cumsum()]
    for start, end in enumerate(np.searchsorted(totals, totals + len(table), side="right") - 1):
        if end - start > 1 and totals[end] - totals[start] == len(table) and cells[:, start:end].any(axis=1).all():
            return members[start:end]
    return []
