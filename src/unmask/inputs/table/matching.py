"""Bring rows and their background into one table, with the columns, types and spelling that the model expects."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from unmask.core.errors import InputError, listing
from unmask.core.index import RowIndex
from unmask.core.model import Model
from unmask.core.schema import TYPED, Column, fold_name, is_respelling, match_categories, match_names, one_number_type
from unmask.inputs.table.hidden_categories import discover_categories, fill_empty_text, recover_garbled_categories
from unmask.inputs.table.marked_cells import match_markers
from unmask.inputs.table.missing_values import holds_none, match_none, nulls_as_none, refuse_unstated_marker
from unmask.inputs.table.own_call import misread_order
from unmask.inputs.table.padding import match_padding
from unmask.inputs.table.sparse import GAPS, filled, gaps_are_missing
from unmask.inputs.table.spelling import CategoryMatcher
from unmask.inputs.table.text_codes import match_text_codes
from unmask.inputs.table.unseen import check_unseen
from unmask.inputs.table.weighted import is_weighted, repeated_rows


def as_frame(data: Any, what: str) -> tuple[pd.DataFrame, bool]:
    """Any spelling of rows as a DataFrame, and whether its columns have names."""
    data = data._asdict() if hasattr(type(data), "_asdict") else data  # a named tuple
    if is_weighted(data):
        data = repeated_rows(data)
    elif isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects()
    elif isinstance(data, Mapping):
        data = pd.DataFrame([data] if all(np.ndim(cell) == 0 for cell in data.values()) else data)
    elif isinstance(data, list | tuple) and data and has_names(data[0]):
        data = pd.DataFrame(list(data)).infer_objects()
    elif isinstance(data, np.ndarray | np.void) and data.dtype.names:
        data = pd.DataFrame(np.asarray(data).ravel())
    if isinstance(data, pd.DataFrame):
        return data, data.columns.tolist() != list(range(data.shape[1]))
    if hasattr(data, "to_pandas"):  # polars, pyarrow
        return as_frame(nulls_as_none(data.to_pandas()), what)
    data = filled(data, what, 0)
    if isinstance(data, str | PathLike):
        raise InputError(f"{what} must be rows of a table, not a text or a file's name. Read the file, and pass that.")
    array = np.atleast_2d(np.array(data, dtype=object) if isinstance(data, list | tuple) else data)
    if array.shape == (1, 1) and array[0, 0] is data:
        raise InputError(f"{what} must be rows of a table, not a {type(data).__name__}. Pass a DataFrame or an array.")
    if array.ndim != 2:
        raise InputError(f"{what} must be rows of a table, not a {type(data).__name__} of shape {np.shape(data)}.")
    return pd.DataFrame(array).infer_objects(), False


def has_names(row: Any) -> bool:
    return isinstance(row, Mapping | pd.Series) or hasattr(type(row), "_asdict")


def match_table(model: Model, rows: Any, background: Any) -> tuple[pd.DataFrame, int, tuple[str, ...]]:
    """The background with `rows` below it, the number of background rows, and notes on what was adjusted.

    What the model states comes first, then what the rows say of themselves. The background only fills in the rest.
    """
    if gaps_are_missing(model, [rows, background]):
        table, references, notes = match_table(
            model, filled(rows, "The row", np.nan), filled(background, "The background", np.nan)
        )
        return table, references, (GAPS, *notes)
    given, given_named = as_frame(rows, "The row")
    others, others_named = (
        (given.iloc[:0], given_named) if background is None else as_frame(background, "The background")
    )
    if background is not None and others.empty:
        raise InputError("The background has no rows. Pass some rows of real data.")
    if _needs_no_matching(model, given, others):
        cells = np.concatenate([others.to_numpy(), given.to_numpy()])
        refuse_unstated_marker(model, table := pd.DataFrame(cells, columns=given.columns, copy=False))
        return table, len(others), ()
    if isinstance(background, pd.DataFrame) and set(given.columns) == set(others.columns):
        given_named = others_named = given_named or others_named  # 0, 1, 2 are names beside 2, 0, 1
    if given_named != others_named and not isinstance(rows, Mapping):  # a dict's order means nothing
        _refuse_two_orders(model, *((given, others) if given_named else (others, given)))
    given, given_named = _name_as_trained(model, given, given_named)
    others, others_named = _name_as_trained(model, others, others_named)
    columns, notes = _columns(model, given, given_named, others, others_named, _has_column_order(rows))
    names = [column.name for column in columns]
    by_name = not all(isinstance(name, int) for name in names) or (given_named and others_named)
    given = _select(given, names, given_named and by_name, "The row")
    others = _select(others, names, others_named and by_name, "The background")
    table = _concatenate(others, given, columns)
    notes += _match_values(model, table, columns, others, given)
    notes += match_none(model, table, columns, len(others))
    refuse_unstated_marker(model, table)
    return table, len(others), notes + misread_order(model, rows, table.iloc[len(others) :])


def _has_column_order(rows: Any) -> bool:
    """The order of a dict's keys means nothing. Nor does that of a Series whose labels are shuffled numbers."""
    if isinstance(rows, pd.Series) and types.is_integer_dtype(rows.index):
        return rows.index.is_monotonic_increasing
    first = rows[0] if isinstance(rows, list | tuple) and rows else rows
    return not isinstance(first, Mapping)


def _concatenate(others: pd.DataFrame, given: pd.DataFrame, columns: list[Column]) -> pd.DataFrame:
    if given.dtypes.equals(others.dtypes) and all(isinstance(dtype, np.dtype) for dtype in given.dtypes):
        return pd.concat([others, given], ignore_index=True)
    stacked = {column.name: _stack(others[column.name], given[column.name], column) for column in columns}
    return pd.DataFrame(stacked, copy=False)


def _match_values(
    model: Model, table: pd.DataFrame, columns: list[Column], others: pd.DataFrame, given: pd.DataFrame
) -> tuple[str, ...]:
    """Give the cells the model's types and spelling, in place, and return notes on that.

    A spelling that the model accepts is then put back, as the user's own call has it, unless it came from a file.
    """
    background_rows = len(others)
    if model.schema and model.schema.unplaced:
        columns = _place_categories(columns, table, model.schema.unplaced)
    for column, dtype in zip(columns, table.dtypes, strict=True):
        if column.kind == "number" and types.is_string_dtype(dtype):
            table[column.name] = _numbers(table[column.name], background_rows)
    matcher, as_spelt = CategoryMatcher(background_rows, model), table.copy(deep=False)
    columns = [
        recover_garbled_categories(c, table[c.name], background_rows) if c.garbled and c.categorical else c
        for c in columns
    ]
    for column in columns:
        if column.categories is not None:
            table[column.name] = matcher.respell(table[column.name], column)
        if column.categorical:
            table[column.name] = _categorical(table[column.name], column)
    unknown = [c.name for c in columns if c.kind is None and c.categories is None and not c.garbled]
    words = [name for name in unknown if _holds_words(table[name])]
    notes = match_padding(model, table, words, background_rows)
    notes += match_markers(model, table, (others, given))
    notes += match_text_codes(model, table, unknown, TYPED in given.attrs)
    for name in words if background_rows else ():
        as_spelt[name] = table[name]
        table[name] = matcher.follow_background(table[name])
    check_unseen(model, table, matcher.untried, background_rows, RowIndex.of(given))
    _match_hidden_categories(matcher, table, columns)
    for name, text in matcher.filled.items():
        as_spelt[name] = as_spelt[name].astype(object).fillna(text)
    if matcher.foreign:
        raise matcher.foreign
    for column in columns:
        name = column.name
        if name in matcher.respelt and matcher.keeps_spelling(table, column, (others[name], given[name])):
            table[name] = _categorical(as_spelt[name], column) if column.categorical else as_spelt[name]
            matcher.kept[name] = matcher.respelt.pop(name)
    return notes + matcher.notes()


def _match_hidden_categories(matcher: CategoryMatcher, table: pd.DataFrame, columns: list[Column]) -> None:
    """Respell the columns whose categories the model does not list: as its answers show, or else as the background."""
    hidden = [column.name for column in columns if column.kind == "category" and column.categories is None]
    matcher.filled = fill_empty_text(matcher.model, table, hidden)
    used = [column.name for column in columns if column.name in hidden and not column.unused]
    for column, complete in discover_categories(matcher.model, table, used, matcher.background_rows):
        table[column.name] = matcher.respell(table[column.name], column, complete)
        if column.categories:
            hidden.remove(column.name)
    for name in (name for name in hidden if _holds_words(table[name])):
        table[name] = matcher.follow_background(table[name])


def _holds_words(column: pd.Series) -> bool:
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return types.is_string_dtype(cells.dtype) and types.infer_dtype(cells) == "string"


def _needs_no_matching(model: Model, given: pd.DataFrame, others: pd.DataFrame) -> bool:
    """Whether both hold just the model's own columns, all of them floats, so that there is nothing to adjust."""
    schema = model.schema
    all_numbers = (
        schema and not schema.unplaced and all(c.kind == "number" and not c.categories for c in schema.columns)
    )
    if not (schema and all_numbers and given.columns.tolist() == others.columns.tolist() == schema.names):
        return False
    return one_number_type(given) and one_number_type(others) and given.to_numpy().dtype == others.to_numpy().dtype


def _refuse_two_orders(model: Model, named: pd.DataFrame, unnamed: pd.DataFrame) -> None:
    """An array may follow the model's order, or that of the table beside it, as `table.values` does."""
    if not (model.schema and model.schema.named and named.shape[1] == unnamed.shape[1]):
        return
    for order in (model.schema.names, model.schema.trained_on):
        given, trained = (list(map(fold_name, names)) for names in (named.columns, order))
        if given != trained and sorted(given) == sorted(trained):
            raise InputError(
                f"Some rows have no column names, and those that do are ordered {listing(named.columns, 4)} where "
                f"the model has {listing(order, 4)}. It is not clear which order the others follow. Pass both as "
                "DataFrames."
            )


def _name_as_trained(model: Model, frame: pd.DataFrame, named: bool) -> tuple[pd.DataFrame, bool]:
    """Rows without names may still hold the columns that the model ignores."""
    if not named and model.schema and frame.shape[1] == len(model.schema.trained_on) > 0:
        return frame.set_axis(list(model.schema.trained_on), axis=1), True
    return frame, named


def _columns(
    model: Model, given: pd.DataFrame, given_named: bool, others: pd.DataFrame, others_named: bool, ordered: bool
) -> tuple[list[Column], tuple[str, ...]]:
    """The columns that the model gets, with notes: its own if it has names for them, else the rows', else positions.

    A model may read columns by position, so rows that are `ordered` keep their order. Others take the background's.
    """
    schema = model.schema
    if schema and schema.named:
        return list(schema.spelt_as((given if given_named else others).columns).columns), ()
    names: list[Hashable] = list((given if given_named else others).columns)
    notes: tuple[str, ...] = ()
    if given_named and others_named:
        positions = list(match_names(names, list(others.columns), "The background"))
        names = [others.columns[position] for position in (positions if ordered else sorted(positions))]
        if schema and ordered and positions != sorted(positions):
            notes = (
                f"The background's columns are in another order than the row's. {model.name} reads columns by "
                "position, and got them in the row's order.",
            )
    if not names:
        raise InputError("The row has no columns.")
    if schema is None:
        return [Column(name) for name in names], notes
    if len(names) != len(schema.columns):
        raise InputError(
            f"{model.name} takes {len(schema.columns)} columns and does not know their names, but got "
            f"{len(names)}: {listing(names, 20)}. Pass just the columns that it was trained on, in their order."
        )
    return [replace(column, name=name) for name, column in zip(names, schema.columns, strict=True)], notes


def _place_categories(columns: list[Column], table: pd.DataFrame, lists: tuple[tuple[Any, ...], ...]) -> list[Column]:
    """Give each list of categories to the next column that does not hold plain numbers, if they pair off."""
    names = [name for name, values in table.items() if not types.is_numeric_dtype(values)]
    if len(names) != len(lists):
        candidates = f": {listing(names)}" if names else ""
        raise InputError(
            f"The model was trained on {len(lists)} categorical columns and does not say which, but the data has "
            f"{len(names)} that could be{candidates}. A file does not keep "
            "categories that are numbers: in Python, pass a DataFrame with the categorical dtypes of training."
        )
    placed = {name: Column(name, "category", known, True) for name, known in zip(names, lists, strict=True)}
    return [placed.get(column.name, column) for column in columns]


def _select(frame: pd.DataFrame, names: list[Hashable], by_name: bool, what: str) -> pd.DataFrame:
    if by_name:
        frame = frame.iloc[:, match_names(names, list(frame.columns), what)]
    elif frame.shape[1] != len(names):
        raise InputError(f"{what} has {frame.shape[1]} columns, where {len(names)} are needed.")
    return frame.set_axis(names, axis=1)


def _stack(others: pd.Series, given: pd.Series, column: Column) -> pd.Series:
    """Join two columns. Rows keep their category codes, or else take the background's type if that loses nothing."""
    if others.empty:
        return given.reset_index(drop=True)
    if column.categories is None and _has_categories_for(given, others):
        others = others.astype(object).astype(given.dtype)  # between unordered categoricals, astype keeps the old codes
    elif given.dtype != others.dtype:
        if isinstance(others.dtype, pd.CategoricalDtype):
            known = list(others.cat.categories) if column.categories is None else []  # else matched later, with a note
            matches = match_categories(given.dropna(), known).items()
            retyped = {old: new for old, new in matches if not is_respelling(old, new)}  # so is text
            given = given.astype(object).map(lambda value: retyped.get(value, value))
            others = others.cat.add_categories(given[~given.isin(others.cat.categories)].dropna().unique())
            codes = others.cat.categories.get_indexer(pd.Index(given.dropna()))
            if (codes < 0).any() and not column.categorical:  # pandas finds no True among 0 and 1, but an encoder does
                return pd.concat([others.astype(object), given.astype(object)], ignore_index=True)
            given = given.astype(others.dtype)
        elif (
            column.kind == "category"
            and column.categories is None
            and others.dtype.kind in "iu"
            and _holds_words(given)
        ):
            others = others.astype(str)  # CatBoost takes 10 and "10" for one category
        elif types.is_datetime64_any_dtype(others):
            given = _dates(given, others)
        else:
            numeric = types.is_numeric_dtype(others) and not types.is_bool_dtype(others) and others.notna().any()
            if numeric and column.kind not in ("category", "text"):
                given = _numbers(given, 0)
            given = _cast(given, others.dtype)
    return pd.concat([others, given], ignore_index=True)


def _has_categories_for(given: pd.Series, others: pd.Series) -> bool:
    return isinstance(given.dtype, pd.CategoricalDtype) and bool(others.dropna().isin(given.cat.categories).all())


def _cast(column: pd.Series, dtype: Any) -> pd.Series:
    """Only if that loses nothing. Among texts, an encoder or an imputer tells None from NaN."""
    if isinstance(dtype, pd.StringDtype) and holds_none(column).any():
        return column
    try:
        cast = column.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        return column
    same = cast.isna().equals(column.isna()) and cast.dropna().tolist() == column.dropna().tolist()
    return cast if same else column


def _dates(given: pd.Series, others: pd.Series) -> pd.Series:
    try:
        return pd.to_datetime(given, format="ISO8601").astype(others.dtype)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The row has {listing(given)} in column {listing([given.name])}, where the background has dates "
            f"({others.dtype}). Pass a timestamp of that kind, or write the date as 2024-01-31."
        ) from error


def _numbers(column: pd.Series, background_rows: int) -> pd.Series:
    if not (types.is_string_dtype(column.dtype)):
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    if len(bad := np.flatnonzero(numbers.isna() & column.notna())):
        where = "The background" if bad[-1] < background_rows else "The row"
        raise InputError(
            f"{where} has {listing([column.iloc[bad[-1]]])} in column {listing([column.name])}, where the model "
            "needs a number. Put a number there, or NaN for a missing one."
        )
    return numbers


def _categorical(values: pd.Series, column: Column) -> pd.Series:
    if column.categories is not None:
        values, known = values.astype("category"), list(column.categories)
        # LightGBM treats an unseen value as missing by itself. XGBoost could take its code for another's.
        unseen = [] if column.closed else values.cat.categories.difference(pd.Index(known), sort=False).tolist()
        is_ordered = bool(values.cat.ordered) and values.cat.categories.tolist() == known + unseen
        return values.cat.set_categories(known + unseen, ordered=is_ordered)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        raise InputError(
            f"The model reads column {listing([column.name])} by category code, but does not store its "
            "categories. Pass a background whose column has the categorical dtype that was used in training."
        )
    return values
