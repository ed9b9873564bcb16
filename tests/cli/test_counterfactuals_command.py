import json

import pandas as pd
import pytest

import unmask
from unmask.cli.main import main

MODELS = """
def price(table):
    return table["size"] * 10 + (table["place"] == "town") * 50

def mood(texts):
    return [[0.2, 0.8] if "sunny" in text else [0.9, 0.1] for text in texts]
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "altered.py").write_text(MODELS)
    pd.DataFrame({"size": range(1, 31), "place": ["farm", "town", "coast"] * 10}).to_csv("rows.csv", index=False)
    return lambda line: (main(["counterfactuals", *line.split()]), *capfd.readouterr())


@pytest.mark.parametrize(
    ("limits", "cells"),
    [
        ("", [6, "farm"]),
        ("--cost size=9", [1, "town"]),
        ("--range size=:3", [1, "town"]),
        ("--decrease-only size", [1, "town"]),
        ("--allow place=coast", [6, "coast"]),
    ],
)
def test_limits_reach_the_search(run, limits, cells):
    code, out, _ = run(f"altered:price rows.csv --target 60: --json --no-robust {limits}")
    assert not code
    assert json.loads(out)["options"][0]["cells"] == cells


@pytest.mark.parametrize(
    ("option", "fixed"), [("--fixed size,place", {"size", "place"}), ("--fixed net,eur", {"net,eur"})]
)
def test_commas_separate_columns_unless_a_name_has_one(run, option, fixed):
    pd.read_csv("rows.csv").assign(**{"net,eur": [0, 1, 1] * 10}).to_csv("net.csv", index=False)
    code, out, _ = run(f"altered:price net.csv --target 60: --no-derived --json {option}")
    assert not code and set(json.loads(out)["fixed"]) == fixed


def test_none_found_is_an_answer(run, tmp_path):
    code, out, _ = run("altered:price rows.csv --target 100: --fixed size -o page.html")
    assert not code
    assert "Proved impossible" in out
    assert "nearest miss" in (tmp_path / "page.html").read_text()


def test_many_rows_go_by_their_ids_or_numbers(run):
    pd.read_csv("rows.csv").assign(key=[f"{row:03}" for row in range(30)]).to_csv("keyed.csv", index=False)
    for line, labels in (("keyed.csv --id key", ["002", "003", "004"]), ("rows.csv", [2, 3, 4])):
        code, out, _ = run(f"altered:price {line} --rows 2:4 --target 60: --margin 20 --fixed place -o many.json")
        result = unmask.load("many.json")
        assert not code and "2 of 2 rows" in out
        assert result.to_frame().index.tolist() == labels and result.statuses == ("found", "found", "already")
        assert result.inputs["size"].tolist() == [8, 8]


def test_many_rows_are_saved_as_a_table_that_replaces_no_data(run):
    line = "altered:price rows.csv --rows :1 --target 100: --no-robust --fixed place -o"
    assert [run(f"{line} out.csv")[0] for _ in range(2)] == [0, 0]
    assert pd.read_csv("out.csv")[["row", "changed_column", "after"]].to_numpy().tolist() == [
        [0, "size", 10],
        [1, "size", 5],
    ]
    pd.read_csv("rows.csv").to_csv("other.csv")
    assert run(f"{line} other.csv")[0] == 2 and "place" in pd.read_csv("other.csv")


def test_a_derived_column_follows(run):
    pd.read_csv("rows.csv").eval("area = size ** 2").to_csv("areas.csv", index=False)
    code, out, _ = run("altered:price areas.csv --target 60: --fixed place --derived area=size**2 --json")
    size, _, area = json.loads(out)["options"][0]["cells"]
    assert not code and size >= 6 and area == size**2


def test_a_text(run):
    code, out, _ = run("altered:mood --text sunny,warm --swap sunny=grey --json")
    assert not code
    assert {option["text"] for option in json.loads(out)["options"]} == {",warm", "grey,warm"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "--target LOW:HIGH"),
        ("--target a:b", "needs a number"),
        ("--target 60: --range size", "equals sign"),
        ("--rows 5", "FIRST:LAST"),
        ("--rows 40:", "from 0 to 29"),
        ("--id size", "--rows all"),
    ],
)
def test_bad_options_name_the_fix(run, line, message):
    code, _, err = run(f"altered:price rows.csv {line}")
    assert code == 2
    assert message in " ".join(err.split())
