"""The wording that `reasons` reads, and the tables that it writes."""

import csv

import openpyxl
import pandas as pd
import pytest

from unmask import InputError
from unmask.workflows.reasons import export
from unmask.workflows.reasons.wording import read_wording

WORDING = {"debt": ("Debt, in all", "01"), "income": ("Moyens limités", "1E5"), "savings": ("Moyens limités", "1E5")}
FILES = {
    "plain.csv": 'column,reason,code\ndebt,"Debt, in all",01\nincome,Moyens limités,1E5\nsavings,Moyens limités,1E5\n',
    "excel.csv": "\ufeffsep=;\r\nReason code;Feature;Text\r\n"
    "01;debt;Debt, in all\r\n;;\r\n1E5;income;Moyens limités\r\n1E5;savings;\r\n",
    "by_column.json": '{"debt": {"reason": "Debt, in all", "code": "01"}, "income": "Moyens limités",'
    ' "savings": {"text": "Moyens limités", "code": "1E5"}}',
    "by_code.toml": '[01]\nreason = "Debt, in all"\ncolumn = "debt"\n'
    '[1E5]\nreason = "Moyens limités"\ncolumns = ["income", "savings"]\n',
}
TEXTS = ["007", "=1+1", "+SUM(A1)", "-A1", "@A1", "\t=A1", "1E5", "#N/A", 'a, "b"\nc', "_x0041_", "é\x01", "2024-01-02"]
TABLE = pd.DataFrame({"=text": TEXTS, "size": -0.25, "id": 2**62 + 1})


def by_column(source):
    return {column: (entry.text, entry.code) for entry in read_wording(source)[0] for column in entry.columns}


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_file_gives_the_same_wording(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert by_column(tmp_path / name) == WORDING


def test_a_workbook_or_a_frame_gives_the_wording(tmp_path):
    table = pd.DataFrame([(name, *entry) for name, entry in WORDING.items()], columns=["column", "reason", "code"])
    table.to_excel(tmp_path / "wording.xlsx", index=False)
    assert by_column(tmp_path / "wording.xlsx") == by_column(table) == WORDING
    assert by_column(table.set_index("column")) == WORDING


@pytest.mark.parametrize("saved", ["cp1252", "utf-16"])
def test_a_wording_in_another_encoding_is_refused_and_not_garbled(tmp_path, saved):
    (tmp_path / "w.csv").write_bytes(FILES["plain.csv"].encode(saved))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_wording(tmp_path / "w.csv")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("w.csv", "column,reason,code\ndebt,Debt,1\nage,Age,1\n", "Line 3.*one code"),
        ("w.csv", "name,words\ndebt,Debt\n", "needs 'column' and 'reason'"),
        ("w.json", '{"debt": "Debt", "debt": "Owes"}', "twice"),
        ("w.json", '{"debt": {"reasn": "Debt"}}', "unknown key"),
        ("w.toml", "debt = ", "cannot be read as TOML"),
    ],
)
def test_a_fault_in_the_wording_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_wording(tmp_path / name)


def test_csv_holds_no_formula(tmp_path):
    with export.write_table([TABLE], tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=text", "size", "id"]
    assert [row[0] for row in rows] == ["007", *(f"'{text}" for text in TEXTS[1:6]), *TEXTS[6:]]
    assert rows[0][1:] == ["-0.25", str(2**62 + 1)]


def test_excel_keeps_text_as_text_and_goes_on_in_another_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "SHEET_ROWS", 8)
    file = export.write_table([TABLE[:3], TABLE[3:]], tmp_path / "t.xlsx")
    sheets = pd.read_excel(file, None, engine="calamine", dtype=object, na_filter=False)
    assert pd.concat(sheets).to_numpy().tolist() == [[text, -0.25, str(2**62 + 1)] for text in TEXTS]
    assert [len(sheet) for sheet in sheets.values()] == [7, 5]
    assert {cell.data_type for sheet in openpyxl.load_workbook(file) for cell in sheet["A"]} == {"s"}


def test_parquet_keeps_every_cell(tmp_path):
    pytest.importorskip("pyarrow")
    file = export.write_table([TABLE[:3], TABLE[3:]], tmp_path / "t.parquet")
    assert pd.read_parquet(file).to_dict("list") == TABLE.to_dict("list")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    file = export.write_table([TABLE], tmp_path / "t.xlsx")
    before = file.read_bytes()
    with pytest.raises(InputError, match="longer than a cell"):
        export.write_table([pd.DataFrame({"text": ["x" * 40_000]})], file)
    assert file.read_bytes() == before
