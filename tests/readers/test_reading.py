"""Tables as people save them read back as the clean table, or are refused with the line and the fix."""

import gzip
import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from unmask.core.errors import InputError
from unmask.core.schema import Column, Schema
from unmask.inputs.table.matching import match_table
from unmask.models.options import LoadOptions
from unmask.readers import files
from unmask.readers.convert import Converter
from unmask.readers.options import ReadOptions
from unmask.readers.table import choose_columns, read_grid, read_table
from unmask.readers.texts import read_texts

CITIES = ("Zürich", "New York", "None", "007", "a,b;c", 'the "end"')
SCHEMA = Schema((Column("age", "number"), Column("net pay", "number"), Column("city", "category", CITIES)))
CLEAN = pd.DataFrame({"age": [39, 50], "net pay": [1234.5, -2.25], "city": ["Zürich", "None"]})
HEADER, ROWS = "age,net pay,city\n", "39,1234.5,Zürich\n50,-2.25,None\n"


@pytest.fixture
def read(tmp_path):
    def read(content, schema=SCHEMA, name="t.csv", like=None, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, schema, ReadOptions(**options), like)

    return read


def column(read, cells, kind=None, categories=None, separator="\t", **options):
    text = "".join(f"{cell}{separator}k\n" for cell in ["v", *cells])
    return read(text, Schema((Column("v", kind, categories),)), **options).frame["v"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + (HEADER + ROWS).replace("\n", "\r\n"),
        (HEADER + ROWS).replace("\n", "\r"),
        "sep=;\nage;net pay;city\n39;1.234,5;Zürich\n50;-2,25;None",
        "Staff list,,\nExported:,today,\n\n" + HEADER + "---,---,---\n" + ROWS + ",,\n\n",
        HEADER + ROWS + "Total,1232.25,\n\nSource: payroll\n",
        HEADER + "39,1234.5,Zürich\n# second file\n" + HEADER + "50,-2.25,None\n",
        ',City ,label,AGE,Net_Pay,\n,Zürich,#REF!, 39, "$1,234.50",\n,None,,50,(2.25),\n',
        'age|net pay|city\n３９|1 234.5|"Zürich" \n50|−2.25|None\n',
        "age,net pay,city,label\n" + ROWS,
        ROWS,
    ],
)
def test_a_messy_file_gives_the_clean_table(read, content):
    assert_frame_equal(read(content).frame, CLEAN)


def test_a_title_is_told_from_rows_that_are_mostly_empty(tmp_path):
    (path := tmp_path / "t.csv").write_text("Pay by age, 2024\n\nage,pay,city\n" + "39,5,\n" * 9 + "50,6,Bern\n")
    frame = read_table(path).frame
    assert list(frame) == ["age", "pay", "city"] and len(frame) == 10


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    rows=st.lists(
        st.tuples(
            st.integers(-(10**12), 10**12),
            st.none() | st.floats(allow_nan=False, allow_infinity=False),
            st.none() | st.sampled_from(CITIES),
        ),
        min_size=1,
        max_size=40,
    ),
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([0, 1]),
    end=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "\ufeff", "Pay; by age, 2024\n\n"]),
    order=st.permutations(SCHEMA.names),
    name=st.sampled_from(["t.csv", "T.TSV", "t.csv.gz"]),
    known=st.booleans(),
)
def test_any_dialect_reads_back_equal(
    tmp_path_factory, rows, separator, decimal, quoting, end, title, order, name, known
):
    frame = pd.DataFrame([*rows, (1, 0.5, "Zürich")], columns=SCHEMA.names)
    if not known:
        frame["city"] = frame["city"].replace("None", "Paris")
    written = frame.assign(**{"net pay": frame["net pay"].map(repr).str.replace(".", decimal)})
    text = title + written[order].to_csv(sep=separator, quoting=quoting, lineterminator=end, index=False)
    path = tmp_path_factory.mktemp("dialect") / name
    path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    table = read_table(path, SCHEMA if known else None)
    assert_frame_equal(table.frame[SCHEMA.names], frame, check_exact=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        ("age,city\n39,None\n", "lacks the column 'net pay'"),
        ("age,age,net pay,city\n1,2,3,None\n", "duplicate"),
        (HEADER + ROWS + "7,about 9,None\n", "Line 4 .* 'about 9' in column 'net pay'"),
        (HEADER + "7,5%,None\n", "Line 2 .* '5%'"),
        (HEADER + "7,1,5,None\n" + ROWS, "Line 2 .* 4 cells"),
        (HEADER + ROWS + "7,1", "Line 4 .* 2 cells"),
        (HEADER + "7,None\n", "Line 2 .* 2 cells"),
        (HEADER + '7,1,"None\n' + ROWS, "Line 2 .* quote"),
        (HEADER + ROWS + '7,"1,5",None\n', "Line 4 .* '1,5' .* --decimal"),
        ("39,1.5,None,yes\n50,2.5,None,no\n", "no header .*--ignore COLUMN"),
        (gzip.compress(ROWS.encode(), mtime=0), "compressed with gzip"),
        (b"PK\x03\x04\0\0", "workbook"),
        ("age:net pay:city\n1:2:None\n", "--separator"),
        ((HEADER + ROWS).encode("cp1252"), "--encoding"),
        ((HEADER + ROWS).encode("utf-16"), "--encoding"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(read, encoding):
    assert_frame_equal(read((HEADER + ROWS).encode(encoding), encoding=encoding).frame, CLEAN)


def test_what_is_left_out_is_reported_and_sparse_rows_stay(read):
    table = read("Title\n" + HEADER + ROWS + "\n61,,\n,,Zürich\nTotal,5,\n")
    assert table.grid.lines.tolist() == [3, 4, 6, 7]
    assert "line 8" in table.notes[0]
    schema = Schema((Column("a", "category", ("Total", "x")), Column("b", "number")))
    assert read("a,b\nx,1\nTotal,2\n", schema).frame["a"].tolist() == ["x", "Total"]
    assert len(read("name,a,b\nAl Bo,1,2\nCy Di,,\n", None).frame) == 2


@pytest.mark.parametrize("count", [1, 4, 100])
@pytest.mark.parametrize("label", ["Total", "SUM", "Grand total:"])
def test_a_last_row_named_total_is_left_out_only_if_it_adds_up(read, count, label):
    rows = "brand;price;litres\n" + "".join(f"brand {i};{i + 1},5;{10 + i}\n" for i in range(count))
    real = read(f"{rows}{label};2,5;12\n", None)
    assert real.frame.iloc[-1].tolist() == [label, 2.5, 12]
    assert f"Line {count + 2} of" in real.notes[0] and "read as a row" in real.notes[0]
    price, litres = real.frame.iloc[:-1, 1:].sum()
    summed = read(f"{rows}{label};{price:.1f};{litres:.0f}\n".replace(".", ","), None)
    assert len(summed.frame) == (2 if count == 1 else count)  # one row and its repeat are no sum


@pytest.mark.parametrize("last", ["#blessed,,", "Note: worth a visit,,", "\nAwful,,", "Total,1,2"])
def test_a_last_text_that_looks_like_a_remark_is_data(read, last):
    table = read(f"review,stars,votes\nWe loved every minute,5,1\nNot worth the long wait,2,0\n{last}\n", None)
    assert table.frame["review"].tolist()[2:] == [last.strip().split(",")[0]]


def test_a_header_that_could_be_data_is_named(read):
    assert "--no-header" in read("We loved it\nNot for me\n", None).notes[0]
    assert not read("town,size\nAyr,1\n", None).notes


def test_empty_rows_among_the_data_are_named(read):
    (note,) = read(HEADER + ROWS + ",,\n-,-,-\n\n" + ROWS + ",,\n").notes
    assert note.endswith("line 4, 5.")


def test_rows_of_stray_separators_are_empty_rows(read):
    content = "age;net pay;city;;,,,\n39;1234,5;Zürich;;\n50;-2,25;None;;\n" + ";;;;,,,\n" * 40
    assert_frame_equal(read(content).frame, CLEAN)
    assert list(read(content, None).frame) == SCHEMA.names


def test_amounts_are_numbers_for_a_model_that_reveals_nothing(read):
    background = read("pay,n\n12.5,1\n7,2\n", None)
    assert read("pay,n\n$1318.57,2\n", None, like=background).frame["pay"].tolist() == [1318.57]
    assert read('pay,n\n12.5,1\n"$1,318.57",2\n', None).frame["pay"].tolist() == [12.5, 1318.57]
    assert read("pay,n\n$5,1\n$6,2\n", None).frame["pay"].tolist() == ["$5", "$6"]
    assert read("price,n\n$,1\n$$,2\n", None).frame["price"].tolist() == ["$", "$$"]
    assert read("pay,n\n5,1\n5,1\n$5,1\n€5,2\n", None).frame["pay"].tolist() == ["5", "5", "$5", "€5"]


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.234", "5.678"], ",", [1.234, 5.678]),
        (["1.234", "0.567"], ";", [1.234, 0.567]),
        (["1.234", "1.234.567"], ";", [1234, 1234567]),
        (["1,234", "2,5"], ";", [1.234, 2.5]),
        (["1,234", "2.5", "12,34,567"], "\t", [1234, 2.5, 1234567]),
        (["1'234", "5-", "1e3", "?", "NA", "TRUE"], ";", [1234, -5, 1000, np.nan, np.nan, 1]),
        (["9007199254740993", "1"], ",", [9007199254740993, 1]),
    ],
)
def test_number_spellings(read, cells, separator, expected):
    np.testing.assert_equal(column(read, cells, "number", separator=separator).tolist(), expected)


@pytest.mark.parametrize(("cells", "separator"), [(["1.234"], ";"), (["1,234"], "\t"), (["1.200", "950"], ",")])
def test_an_ambiguous_number_asks(read, cells, separator):
    with pytest.raises(InputError, match=f"Line 2 .* '{cells[0]}' .* --decimal"):
        column(read, cells, "number", separator=separator)


def test_an_option_or_another_column_settles_the_decimal_mark(read):
    assert column(read, ["1.234"], "number", separator=";", decimal=",").tolist() == [1234]
    assert column(read, ["1.234"], "number", separator=";", decimal=".").tolist() == [1.234]
    assert read("a;b\n1.234;0,5\n", None).frame.iloc[0].tolist() == [1234, 0.5]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2023-12-25"],
        ["2024/2/1", "2023-12-25T00:00:00"],
        ["01/02/2024", "25/12/2023"],
        ["2/1/2024 12:00 AM", "12/25/2023"],
        ["01.02.2024", "25.12.2023"],
        ["1 Feb 2024", "December 25, 2023"],
    ],
)
def test_date_spellings(read, cells):
    assert column(read, [*cells, ""]).tolist() == [datetime(2024, 2, 1), datetime(2023, 12, 25), pd.NaT]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024"], "Line 2 .* '01/02/2024' .* --date-format"),
        (["25/12/23"], "--date-format"),
        (["25/12/2023", "12/25/2023"], "Line 3"),
        (["2024-01-01", "2024-01-02", "2024-02-30"], "Line 4"),
        (["2024-01-01", "2024-01-02", "today"], "Line 4"),
        (["2024-01-01T10:00Z", "2024-01-01T11:00"], "Line 3 .* time zone"),
    ],
)
def test_a_doubtful_date_asks(read, cells, message):
    with pytest.raises(InputError, match=message):
        column(read, cells)


def test_date_format_and_time_zones(read):
    assert column(read, ["01/02/24"], date_format="%d/%m/%y").tolist() == [datetime(2024, 2, 1)]
    assert column(read, ["20240201"], date_format="%Y%m%d").tolist() == [datetime(2024, 2, 1)]
    assert column(read, ["2024-01-01T10:00+02:00"]).dt.hour.tolist() == [10]
    table = read("t,k\n2024-01-01T10:00+01:00,1\n2024-07-01T10:00+02:00,2\n", None)
    assert table.frame["t"].dt.hour.tolist() == [9, 8]
    assert "UTC" in table.notes[0]


@pytest.mark.parametrize(
    ("categories", "cells", "expected"),
    [
        ((" ?", " Private"), ["?", "private", ""], ["?", "private", np.nan]),
        (("Private",), [" ?", " Private", "Other"], [np.nan, " Private", "Other"]),
        (("NA", "EU"), ["NA", "n/a"], ["NA", np.nan]),
        (("None", "EU"), ["none ", "null"], ["none ", np.nan]),
        (("007", "7"), ["007", "7"], ["007", "7"]),
        ((1, 2), ["1.0", "02", "2"], [1, 2, 2]),
        ((False, True), ["TRUE", "0"], [True, False]),
    ],
)
def test_categories_take_the_models_types(read, categories, cells, expected):
    np.testing.assert_equal(column(read, cells, "category", categories).tolist(), expected)


def test_text_that_the_model_does_not_list(read):
    content = "a,b\n1, x\n2,?\n"
    table = read(content, None)
    np.testing.assert_equal(table.frame["b"].tolist(), [" x", np.nan])
    assert table.frame["b"][1].marker == "?" and not table.notes  # matching decides on it, and writes the note
    assert read(content, None, verbatim=True).frame["b"].tolist() == [" x", "?"]
    assert column(read, ["?", "NA", "007"], "category").tolist() == ["?", "NA", "007"]
    assert column(read, ["NA", "", "12"], "text").tolist() == ["NA", "", "12"]


def test_a_row_takes_the_kinds_of_its_background(read):
    background = read("ticket,n\nA/5,1\n113,2\n", None)
    assert read("ticket,n\n113,2\n", None, like=background).frame.iloc[0].tolist() == ["113", 2]


def test_columns_by_position(read):
    schema = Schema((Column(0, "number"), Column(1, "number")), named=False)
    assert read("0,1\n5,6\n", schema).frame.to_numpy().tolist() == [[5, 6]]
    assert read("3,4\n5,6\n", schema).frame.to_numpy().tolist() == [[3, 4], [5, 6]]
    assert read("a,y,b\n5,no,6\n", schema, ignore=("Y",)).frame.to_dict("list") == {"a": [5], "b": [6]}
    with pytest.raises(InputError, match=r"'a', 'b', 'y'.*--ignore"):
        read("a,b,y\n5,6,1\n", schema)


def test_later_chunks_keep_what_the_first_settled(tmp_path):
    (tmp_path / "t.csv").write_text("n;d\n1,5;25/12/2023\n1.234;01/02/2024\n")
    grid = read_grid(tmp_path / "t.csv", None, ReadOptions())
    convert = Converter(choose_columns(grid, None, ReadOptions()), ReadOptions())
    chunks = [replace(grid, columns=[cells[[i]] for cells in grid.columns], lines=grid.lines[[i]]) for i in (0, 1)]
    assert [convert(chunk).iloc[0].tolist() for chunk in chunks][1] == [1234, datetime(2024, 2, 1)]


def test_a_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Staff")
    for cells in [], [], ["Staff"], ["Age", "net pay", "city"], [39, 1234.5, "Zürich"], ["50", -2.25, "None"]:
        sheet.append([None, *cells])
    book.save(path)
    table = read_table(path, SCHEMA)
    assert_frame_equal(table.frame, CLEAN)
    assert table.grid.lines.tolist() == [5, 6]
    book.copy_worksheet(sheet)["C5"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read_table(path, SCHEMA)
    assert_frame_equal(read_table(path, SCHEMA, ReadOptions(sheet="staff")).frame, CLEAN)
    with pytest.raises(InputError, match=r"Line 5 .* '#DIV/0!'"):
        read_table(path, SCHEMA, ReadOptions(sheet="Staff Copy"))


def test_parquet_keeps_its_types(tmp_path):
    frame = CLEAN.assign(code=["007", "12"], day=pd.to_datetime(["2024-01-02", None]), flag=[True, False])
    frame.set_axis([7, 3]).to_parquet(tmp_path / "t.parquet")
    assert_frame_equal(read_table(tmp_path / "t.parquet").frame, frame)
    assert_frame_equal(read_table(tmp_path / "t.parquet", SCHEMA).frame, CLEAN)


def test_json_records(read):
    first = {"age": 39, "net pay": "1,234.5", "city": "Zürich", "extra": {"a": [1]}}
    second = {"City": "None", "net pay": -2.25, "AGE": 50}
    assert_frame_equal(read(f"{json.dumps(first)}\n\n{json.dumps(second)}", name="t.jsonl").frame, CLEAN)
    assert_frame_equal(read(json.dumps([first, second], indent=1), name="t.json").frame, CLEAN)
    odd = read(json.dumps({"a": "hi \ud83d", "b": 10**30}), None, name="t.jsonl")
    assert odd.frame.iloc[0].tolist() == ["hi \ufffd", 1e30]
    with pytest.raises(InputError, match='orient="records"'):
        read(CLEAN.to_json(), name="t.json")
    with pytest.raises(InputError, match=r"Line 2 .* JSON"):
        read(json.dumps(first) + "\n{oops", name="t.jsonl")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz", "t.jsonl"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(InputError, match=name):
        read(HEADER + ROWS, name=name)


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 999), ("MAX_CELLS", 99), ("MAX_COLUMNS", 2)])
def test_limits(read, monkeypatch, limit, value):
    monkeypatch.setattr(files, limit, value)
    with pytest.raises(InputError, match="more than"):
        read(gzip.compress((HEADER + ROWS * 100).encode()), name="t.csv.gz")


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        (
            'id\treview\tlabel\n1\t"Great" they said\tpos\n2\tNot, for me\tneg\n',
            ['"Great" they said', "Not, for me"],
        ),
        ('review\n"Fine, I guess"\nA dull film\n', ["Fine, I guess", "A dull film"]),
        ("a fine film,1\na dull film,0\n", ["a fine film", "a dull film"]),
        ("text,label\n这部电影太好看了,pos\n我一点也不喜欢,neg\n", ["这部电影太好看了", "我一点也不喜欢"]),
    ],
)
def test_the_text_column_is_found(tmp_path, content, texts):
    (tmp_path / "t.csv").write_text(content, encoding="utf-8")
    grid, position = read_texts(tmp_path / "t.csv", None, ReadOptions())
    assert grid.columns[position].tolist() == texts


def test_two_text_columns_ask(tmp_path):
    (tmp_path / "t.csv").write_text("title,body\nSo good,I loved it\n")
    with pytest.raises(InputError, match="--column: 'title', 'body'"):
        read_texts(tmp_path / "t.csv", None, ReadOptions())
    assert read_texts(tmp_path / "t.csv", "Body", ReadOptions())[1] == 1


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("adult/adult_test.csv.gz", {}),
        ("adult/adult_test.csv.gz", {"skipinitialspace": True}),
        ("adult/adult_test.csv.gz", {"skipinitialspace": True, "na_values": "?"}),
        ("bank_marketing/bank.csv", {"sep": ";"}),
        ("titanic/titanic.csv", {}),
    ],
)
def test_real_files_read_as_the_model_was_trained(shared, name, how):
    trained = pd.read_csv(shared / name, **how).iloc[:, :-1]
    columns = [
        Column(name, "number") if cells.dtype.kind in "if" else Column(name, "category", (*cells.dropna().unique(),))
        for name, cells in trained.items()
    ]
    model = LoadOptions().wrap(lambda rows: np.zeros(len(rows)))
    model.schema = Schema(tuple(columns))
    assert_frame_equal(match_table(model, read_table(shared / name, model.schema).frame, None)[0], trained)


def test_a_real_file_without_a_header(shared):
    path = shared / "german_credit/german_coded.csv"
    assert_frame_equal(read_table(path).frame, pd.read_csv(path, header=None))


def test_files_joined_with_their_columns_in_two_orders_are_refused(tmp_path):
    (path := tmp_path / "joined.csv").write_text("income,debt\n50,1\n60,2\ndebt,income\n3,70\n")
    with pytest.raises(InputError, match=r"Line 4 .* in another order"):
        read_table(path)


def test_formulas_that_were_never_computed_are_refused(tmp_path):
    rows = pd.DataFrame({"income": [50, 60], "ratio": [0.5, 0.25]})
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="openpyxl") as book:
        rows.to_excel(book, sheet_name="values", index=False)
        rows.assign(ratio=[0.5, "=15/A3"]).to_excel(book, sheet_name="formulas", index=False)
    assert read_table(path, options=ReadOptions(sheet="values")).frame.equals(rows)
    with pytest.raises(InputError, match="never computed, the first in cell B3"):
        read_table(path, options=ReadOptions(sheet="formulas"))


def test_the_index_that_pandas_saves_is_no_input_of_a_model_that_reads_by_position(tmp_path):
    rows = pd.DataFrame({"income": [50, 60], "debt": [3, 4]})
    rows.to_csv(path := tmp_path / "saved.csv")
    assert read_table(path, Schema((Column(0, "number"), Column(1, "number")), named=False)).frame.equals(rows)


@pytest.mark.parametrize("code", ["01", "01046"])
def test_a_padded_code_is_text_or_a_number_only_as_the_user_says(read, code):
    content = f"age,code\n30,{code}\n40,12\n"
    with pytest.raises(InputError, match="--verbatim"):
        read(content, None)
    assert read(content, None, verbatim=True).frame.code.tolist() == [code, "12"]
    assert read(content, None, decimal=".").frame.code.tolist() == [int(code), 12]


@pytest.mark.parametrize("suffix", ["jsonl", "xlsx", "parquet"])
def test_a_code_that_is_stored_as_text_does_not_become_a_number(suffix, tmp_path):
    rows, path = pd.DataFrame({"age": [30, 40], "grade": ["1", "2"]}), tmp_path / f"rows.{suffix}"
    rows.to_csv(tmp_path / "rows.csv", index=False)
    if suffix == "jsonl":
        rows.to_json(path, orient="records", lines=True)
    else:
        (rows.to_excel if suffix == "xlsx" else rows.to_parquet)(path, index=False)
    with pytest.raises(InputError, match="'1' in column 'grade'"):
        read_table(path, like=read_table(tmp_path / "rows.csv"))
    assert read_table(path, options=ReadOptions(verbatim=True)).frame.to_dict("list") == rows.to_dict("list")
