"""A file that is read in chunks gives what it gives when read whole, wherever its telling cells are."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from unmask.core.errors import InputError
from unmask.core.schema import Column, Schema
from unmask.models.options import LoadOptions
from unmask.readers.chunks import chunks
from unmask.readers.options import ReadOptions
from unmask.readers.table import read_table

pytest.importorskip("pyarrow")

SPELLINGS = [
    ["1.234", "12.500", "7", "", "3,5", "1.234,5"],
    ["1,234", "950", "0.125", "?", "-2", "1e3"],
    ["1.234", "2.500", "NA"],
    ["1", "007", "-3", "x9", ""],
    ["true", "FALSE", ""],
    ["$5", "$1,200.50", "($7)", "3"],
    ["01/02/2024", "03/03/2024", "25/12/2023", ""],
    ["2024-01-01T10:00+01:00", "2024-07-01T10:00+02:00", ""],
]
COLUMNS = st.sampled_from(SPELLINGS).flatmap(lambda cells: st.lists(st.sampled_from(cells), min_size=6, max_size=6))


def streamed(path, schema, size):
    from unmask.batch.request import Request
    from unmask.batch.source import profile_file, table_source

    request = Request("", path, None, None, (), size, {"seed": 0}, LoadOptions(), ReadOptions())
    source, _ = table_source(request, profile_file(request, schema, False), schema, None)
    frames, faults = zip(*map(source.inputs, chunks(path, schema, ReadOptions(), size)), strict=True)
    return pd.concat(frames), [row for errors in faults for row in errors]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("streaming") / "t.csv"


@pytest.mark.parametrize("kind", [None, "number", "category"])
@given(first=COLUMNS, second=COLUMNS, separator=st.sampled_from(";,\t"), size=st.integers(1, 4))
def test_chunks_agree_with_the_whole(path, kind, first, second, separator, size):
    pd.DataFrame({"id": range(6), "a": first, "b": second}).to_csv(path, sep=separator, index=False)
    schema = Schema((Column("a", kind), Column("b")))
    try:
        whole = read_table(path, schema).frame
    except InputError:
        try:
            faults = streamed(path, schema, size)[1]
        except InputError:
            return
        assert faults
        return
    frame, faults = streamed(path, schema, size)
    assert not faults
    assert_frame_equal(frame.astype(object), whole.astype(object), check_index_type=False)


def test_the_last_row_settles_the_first(path):
    path.write_text("n;d;;\n" + "1.234;01/02/2024;;\n" * 12_000 + "1,5;25/12/2023;;\n")
    frame, faults = streamed(path, None, 5000)
    assert (frame.iloc[0].tolist(), faults) == ([1234, pd.Timestamp(2024, 2, 1)], [])


@pytest.mark.parametrize(
    ("odd", "usual", "kind"),
    [
        ("1,5", "2.5", "number"),
        ("1,234", "5", "number"),
        ("€5", "$5", "number"),
        ("12/25/2023", "25/12/2023", None),
        ("2024-01-01T10:00Z", "2024-01-01T10:00", None),
    ],
)
def test_an_odd_first_row_is_the_bad_one(path, odd, usual, kind):
    path.write_text(f"a;b\n{odd};1\n" + f"{usual};1\n" * 40)
    assert streamed(path, Schema((Column("a", kind), Column("b"))), 10)[1] == [0]
