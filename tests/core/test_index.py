"""A result keeps any pandas index, also through a file."""

import datetime
import json
import pickle
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from unmask.core.index import RowIndex, row_name

DAYS = pd.date_range("2024-03-30", periods=3, name="day")
INDEXES = [
    pd.Index(["a", "a", "$b"], name="id"),
    pd.Index(["a", None, "c"], dtype="string"),
    pd.Index([7, 2**62 + 1, -1]),
    pd.Index([1, 2**64 - 1, 3], dtype="uint64"),
    pd.Index([1, None, 3], dtype="Int32"),
    pd.Index([0.1, np.nan, np.inf], dtype="float32"),
    pd.Index([True, False, True]),
    pd.RangeIndex(10, 4, -2, name=("a", 1)),
    DAYS,
    DAYS.tz_localize("Europe/Paris"),
    DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
    pd.DatetimeIndex(["2024-01-01 00:00:00.000000001", None, "1970-01-01"]),
    pd.period_range("2024Q1", periods=3, freq="Q"),
    pd.to_timedelta([1, 2, 3], unit="h"),
    pd.CategoricalIndex(["lo", None, "hi"], ["lo", "mid", "hi"], ordered=True),
    pd.CategoricalIndex(pd.cut([1, 5, 9], 2)),
    pd.Index([datetime.date(2024, 1, 2), UUID(int=5), Decimal("1.10")]),
    pd.Index([b"\xff", (1, "a"), 2.5], tupleize_cols=False),
    pd.MultiIndex.from_arrays([["x", "x", None], DAYS], names=["shop", None]),
]


@pytest.mark.parametrize("index", INDEXES, ids=lambda index: str(index.dtype))
def test_an_index_comes_back_whole(index):
    kept = RowIndex.of(pd.Series(0, index))
    loaded = RowIndex.convert(json.loads(json.dumps(kept.to_saved())))
    for copy in (kept, loaded, pickle.loads(pickle.dumps(kept))):
        pd.testing.assert_index_equal(copy.to_pandas(), index, exact=True)
    assert row_name(loaded, 2) == row_name(kept, 2)


def test_a_calendar_of_the_users_own_loses_no_date():
    days = pd.bdate_range("2024-01-01", periods=3, freq="C", holidays=["2024-01-02"])
    assert RowIndex.convert(RowIndex(days).to_saved()).to_pandas().equals(days)


def test_renaming_the_users_index_later_changes_nothing():
    rows = pd.Series(0, pd.Index(["a"], name="id"))
    kept = RowIndex.of(rows)
    rows.index.name = kept.to_pandas().name = "other"
    assert kept.to_pandas().name == "id"


def test_rows_are_named_by_their_labels_or_else_their_positions():
    assert RowIndex.of(pd.Series([1, 2])) is RowIndex.of([1, 2]) is RowIndex.of(np.ones(2)) is None
    assert row_name(None, 1950) == "1950"
    assert row_name(RowIndex(INDEXES[-1]), 1) == "x, 2024-03-31"
