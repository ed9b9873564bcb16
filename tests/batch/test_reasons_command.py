"""`unmask reasons`, against `reasons` on the whole file."""

import json
import pickle
from pathlib import Path

import pandas as pd
import pytest
from lending import BACKGROUND, CALIBRATED, ROWS, TREES, WORDING
from pandas.testing import assert_frame_equal

import unmask
from unmask.batch.reasons import ChunkReasoner
from unmask.cli.main import main

pytest.importorskip("pyarrow")

APPLICANTS = ROWS.assign(ref=[f"{row:05}" for row in ROWS.index])
OPTIONS = "--trust-pickle --background past.csv --adverse decline --wording wording.json --barred age --id ref"
TEXTS = dict.fromkeys(["ref", "code_1", "code_2", "code_3", "code_4"], str)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unmask.batch.retry.PAUSES", (0, 0, 0))
    Path("model.pkl").write_bytes(pickle.dumps(TREES))
    Path("wording.json").write_text(json.dumps(WORDING))
    APPLICANTS.to_csv("new.csv", index=False)
    BACKGROUND.to_csv("past.csv", index=False)


def run(more, check=False):
    return main(
        ["reasons", "model.pkl", "new.csv", *OPTIONS.split(), *more.split(), *([] if check else ["--no-check"])]
    )


def in_python(model=TREES, rows=APPLICANTS):
    return unmask.reasons(model, rows, BACKGROUND, "decline", wording=WORDING, barred="age", id="ref", check=False)


def assert_same(table, expected):
    tables = (frame.astype(object).where(frame.notna(), None).reset_index(drop=True) for frame in (table, expected))
    assert_frame_equal(*tables, atol=1e-12)


@pytest.mark.parametrize(("model", "more"), [(TREES, "--workers 1"), (CALIBRATED, "--seed 3")])
def test_every_output_holds_the_reasons_of_the_python_call(model, more, monkeypatch):
    monkeypatch.setattr("unmask.batch.run._WORKER_START", 0)
    Path("model.pkl").write_bytes(pickle.dumps(model))
    assert run(f"-o r.csv -o r.xlsx -o r.parquet -o r.json --rows-per-part 13 {more}") == 0
    whole, loaded = in_python(model), unmask.load("r.json")
    expected = whole.to_frame().reset_index(names="row")
    assert_same(pd.read_parquet("r.parquet"), expected)
    assert_same(pd.read_excel("r.xlsx", engine="openpyxl", dtype=TEXTS), expected)
    assert_same(pd.read_csv("r.csv", dtype=TEXTS).replace("^'=", "=", regex=True), expected)
    assert_same(loaded.to_frame(), whole.to_frame())
    assert (loaded.given, loaded.withheld) == (whole.given, whole.withheld)
    assert not list(Path().glob("*.unfinished"))


def test_the_page_counts_the_whole_file(capsys):
    assert run("--rows-per-part 12", check=True) == 0
    shown, whole = " ".join(capsys.readouterr().out.split()), in_python()
    assert f"for {whole.counts['adverse']} of 24 rows" in shown
    assert f"age for {whole.withheld['age']} rows" in shown
    assert "Faithful" in shown


def test_an_interrupted_job_resumes_unless_its_wording_changed(monkeypatch, capsys):
    explain, begun = ChunkReasoner.__call__, []

    def interrupted(self, chunk):
        begun.append(chunk.rows[0])
        if len(begun) == 2:
            raise KeyboardInterrupt
        return explain(self, chunk)

    monkeypatch.setattr(ChunkReasoner, "__call__", interrupted)
    assert run("r.parquet --rows-per-part 12") == 130
    assert not Path("r.parquet").exists()
    Path("wording.json").write_text('{"debt": "Owes"}')
    assert run("r.parquet --rows-per-part 12") == 2
    assert "wording changed" in capsys.readouterr().err
    Path("wording.json").write_text(json.dumps(WORDING))
    assert run("r.parquet --rows-per-part 12") == 0
    assert begun == [0, 12, 12]
    assert_same(pd.read_parquet("r.parquet").drop(columns="row"), in_python().to_frame())


def test_a_bad_row_keeps_its_id_and_stops_no_other():
    APPLICANTS.assign(home=APPLICANTS["home"].mask(ROWS.index == 3, "boat")).to_csv("new.csv", index=False)
    expected = in_python(rows=APPLICANTS.drop(3)).to_frame()
    for _ in range(2):  # the second run tries that row again
        assert run("parts") == 3
        table = pd.read_parquet("parts")
        assert table["ref"].tolist() == APPLICANTS["ref"].tolist()
        assert "boat" in table["problem"][3]
        assert_same(table.drop(index=3, columns=["row", "respelt", "problem"]), expected)


def test_only_a_table_of_reasons_is_overwritten():
    ROWS.to_csv("other.csv")
    before = {name: Path(name).read_bytes() for name in ("new.csv", "past.csv", "other.csv")}
    assert [run(name) for name in before] == [2, 2, 2]
    assert before == {name: Path(name).read_bytes() for name in before}
    in_python(rows=APPLICANTS[:2]).save("r.xlsx")
    assert run("r.xlsx") == 0
    assert len(pd.read_excel("r.xlsx", engine="openpyxl")) == len(ROWS)


def test_a_respelt_category_is_shown_on_its_row(capsys):
    name = next(name for name in ROWS if ROWS[name].dtype.kind == "O")
    rows, known = APPLICANTS.astype({name: object}), APPLICANTS[name].iloc[20]
    rows.loc[rows.index[20], name] = written = f"{known.swapcase()} "
    rows.to_csv("new.csv", index=False)
    expected = in_python().to_frame().assign(respelt=None)
    expected.iloc[20, -1] = f"{name}: {written!r} was read as {known!r}"
    assert_same(in_python(rows=rows).to_frame(), expected)
    assert run("-o r.csv -o r.json --rows-per-part 13") == 0
    assert_same(pd.read_csv("r.csv")[["respelt"]], expected[["respelt"]])
    assert_same(unmask.load("r.json").to_frame(), expected)
    capsys.readouterr()
    for command in "explain model.pkl new.csv --row 20", "batch model.pkl new.csv out":
        assert main([*command.split(), "--background", "past.csv", "--trust-pickle", "--no-check"]) == 0
        assert f"was read as {known!r}" in " ".join(capsys.readouterr().out.split())


def test_without_an_id_an_index_that_pandas_saved_names_the_rows():
    APPLICANTS.set_index("ref").rename_axis(None).to_parquet("new.parquet")
    line = "reasons model.pkl new.parquet --trust-pickle --background past.csv --adverse decline --no-check -o r.csv"
    assert main(line.split()) == 0
    assert pd.read_csv("r.csv", dtype=str)["index"].tolist() == APPLICANTS["ref"].tolist()
