"""The commands, run as a user runs them."""

import errno
import io
import json
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from rich.console import Console
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import unmask
from unmask.cli import progress
from unmask.cli.main import main

HOMES = pd.DataFrame(
    {"size": [10, 20, 30, 60], "rooms": [1, 3, 2, 2], "town": ["Ayr", "Ely", "Ely", "Ayr"], "price": 0}
)
MODELS = """
import ctypes, os

def total(rows):
    return rows.to_numpy(float) @ [2.0, 3.0]

def noisy(rows):
    print("from Python")
    os.write(1, b"from a descriptor")
    if os.name == "posix":
        ctypes.CDLL(None).puts(b"from C")
    return total(rows)

def rent(rows):
    return rows["pay"] / 10 + 100 * (rows["city"] == "Paris")

def offline(rows):
    raise ConnectionError("no route")

def silent(rows):
    pass

def quits(rows):
    raise SystemExit(0)

def interrupted(rows):
    raise KeyboardInterrupt
"""
PRICE = ("explain", "price.pkl", "--trust-pickle")
MOOD = ("explain", "mood.pkl", "--trust-pickle")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A price of 2 * size + 5 * rooms, and 8 more in Ely; and a mood that only "good" and "bad" move."""
    monkeypatch.chdir(tmp_path)
    encode = make_column_transformer((OneHotEncoder(drop="first"), ["town"]), remainder="passthrough")
    price = 2 * HOMES["size"] + 5 * HOMES["rooms"] + 8 * (HOMES["town"] == "Ely")
    model = make_pipeline(encode, LinearRegression()).fit(HOMES.drop(columns="price"), price)
    (tmp_path / "price.pkl").write_bytes(pickle.dumps(model))
    mood = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good", "bad"], ["up", "down"])
    (tmp_path / "mood.pkl").write_bytes(pickle.dumps(mood))
    (tmp_path / "cli_models.py").write_text(MODELS)
    (tmp_path / "pairs.csv").write_text("a,b,label\n1,10,x\n3,20,y\n")
    HOMES.to_csv("homes.csv", index=False)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(arguments)
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def values(run):
    def values(*arguments):
        status, out, err = run(*arguments, "--json")
        assert status == 0, err
        result = json.loads(out)
        return pytest.approx(dict(zip(result["parts"], result["values"], strict=True)), abs=1e-6)

    return values


def test_a_row_is_explained_against_its_own_file(values):
    assert values(*PRICE, "homes.csv") == {"size": -40, "rooms": -5, "town": -4}
    assert values(*PRICE, "homes.csv", "--row", "1") == {"size": -20, "rooms": 5, "town": 4}


def test_a_background_in_another_dialect(values, folder):
    (folder / "one.csv").write_text("Town;Rooms;Size\n ely ;2;30,5\n")
    assert values(*PRICE, "one.csv", "--background", "homes.csv") == {"size": 1, "rooms": 0, "town": 4}


def test_groups(values):
    assert values(*PRICE, "homes.csv", "--group", "space=size, rooms") == {"space": -45, "town": -4}


def test_a_function_gets_the_columns_that_are_not_ignored(run, values):
    status, _, err = run("explain", "cli_models:total", "pairs.csv")
    assert status == 2 and "--ignore" in err
    assert values("explain", "cli_models:total", "pairs.csv", "--ignore", "label") == {"a": -2, "b": -15}


def test_a_function_gets_cells_as_its_background_spells_them(values, folder):
    (folder / "own.csv").write_text("pay,city\n$1300.00,paris \n100,Paris\n100,Lyon\n100,Lyon\n")
    assert values("explain", "cli_models:rent", "own.csv") == {"pay": 90, "city": 50}


def test_ignoring_a_column_is_not_advised_for_a_model_that_is_offline(run):
    status, _, err = run("explain", "cli_models:offline", "pairs.csv")
    assert status == 2 and "no route" in err and "column" not in err


def test_a_row_with_no_header_goes_by_position(values, folder):
    (folder / "bare.csv").write_text("4,17\n")
    arguments = "bare.csv", "--background", "pairs.csv", "--ignore", "label"
    assert values("explain", "cli_models:total", *arguments) == {"a": 4, "b": 6}


def test_a_text_from_an_option_a_file_or_a_table(values, folder):
    weight = pickle.loads((folder / "mood.pkl").read_bytes())[-1].coef_[0, 1]
    (folder / "t.txt").write_bytes(b"\xef\xbb\xbfa good film\r\n")
    (folder / "t.csv").write_text("id,review,label\n1,a bad film,down\n2,a good film,up\n")
    for source in ["--text", "a good film"], ["t.txt"], ["t.csv", "--row", "1"]:
        assert values(*MOOD, *source) == {"a": 0, "good": weight, "film": 0}
    assert values(*MOOD, "t.txt", "--target", "down") == {"a": 0, "good": -weight, "film": 0}


def test_the_view_names_the_row_and_files_are_saved(run, folder):
    status, out, err = run(*PRICE, "homes.csv", "--row", "2", "-o", "a.html", "-o", "a.json", "--no-check")
    assert status == 0 and "row 2 of homes.csv" in out and "a.html" in err
    assert "row 2 of homes.csv" in (folder / "a.html").read_text(encoding="utf-8")
    saved = unmask.load("a.json")
    assert saved.output == pytest.approx(78) and saved.check is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (PRICE, "FILE or --text"),
        ((*PRICE, "absent.csv"), "absent.csv does not exist"),
        ((*PRICE, "pairs.csv"), "lacks the columns"),
        ((*PRICE, "homes.csv", "--row", "4"), "from 0 to 3"),
        ((*PRICE, "homes.csv", "--row", "-1"), "--row"),
        ((*PRICE, "homes.csv", "--group", "size"), "NAME=COL,COL"),
        ((*PRICE, "homes.csv", "--method", "magic"), "magic"),
        ((*PRICE, "homes.csv", "--encoding", "hex"), "--encoding"),
        ((*PRICE, "homes.csv", "--date-format", "dd/mm"), "%d/%m/%Y"),
        ((*PRICE, "homes.csv", "--bogus"), "--bogus"),
        ((*PRICE, "--text", "hello"), "table rows"),
        ((*PRICE, "one.csv"), "--background"),
        ((*PRICE, "one.csv", "--background", "homes.csv"), "Line 2 of one.csv has 'Elyy'"),
        ((*MOOD, "--text", " "), "empty"),
        ((*MOOD, "--text", "good", "--row", "1"), "--row"),
        (("explain", "price.pkl", "homes.csv"), "--trust-pickle"),
        (("explain", "cli_models:total", "pairs.csv", "--ignore", "lable"), "'lable'"),
        (("explain", "cli_models:quits", "pairs.csv"), "sys.exit(0)"),
        (("explain", "cli_models:silent", "pairs.csv"), "returned None"),
        (("llm", "tokens", "price.pkl", "--text", "hi"), "single file"),
        ((*PRICE, "price.pkl"), "not text, but a pickle"),
        (("explain", "absent.pkl", "homes.csv", "-o", "nowhere/a.html"), "nowhere"),
    ],
)
def test_bad_input_gets_one_message(run, folder, arguments, message):
    (folder / "one.csv").write_text("town,rooms,size\nElyy,2,30\n")
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert message in err and err.count("\n") == 1


def test_an_output_never_replaces_an_input(run, folder):
    HOMES.to_json("homes.json", orient="records")
    before = (folder / "homes.json").read_bytes()
    (folder / "link.json").symlink_to("homes.json")
    for inputs in (*PRICE, "homes.json"), (*PRICE, "homes.csv", "--background", "homes.json"):
        for output in "./homes.json", "link.json":
            assert "would overwrite" in run(*inputs, "-o", output)[2]
    for model in "homes.json", ".":
        assert "would overwrite" in run("explain", model, "homes.csv", "-o", "homes.json")[2]
    assert (folder / "homes.json").read_bytes() == before


def test_an_output_replaces_no_file_that_a_model_could_read(run, folder):
    (folder / "weights.json").write_text('{"learner": [2, 3]}')
    (folder / "link.json").symlink_to("weights.json")
    (folder / "link.html").symlink_to("price.pkl")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for output in "weights.json", "link.json", "link.html":
        status, _, err = run("explain", "cli_models:total", "pairs.csv", "--ignore", "label", "-o", output)
        assert status == 2 and "not a result" in err
    assert {path: path.read_bytes() for path in before} == before
    (folder / "mine.json").touch()
    assert [run(*PRICE, "homes.csv", "-o", "mine.json")[0] for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["why.html", "why.png", "why.svg"])
def test_an_output_replaces_only_an_earlier_result(run, folder, name):
    assert [run(*PRICE, "homes.csv", "-o", name)[0] for _ in range(2)] == [0, 0]
    if name == "why.html":
        HOMES.to_html(name)
    else:
        Figure().savefig(name)
    before = (folder / name).read_bytes()
    status, _, err = run(*PRICE, "homes.csv", "-o", name)
    assert status == 2 and "not a result" in err and (folder / name).read_bytes() == before


def test_an_output_replaces_no_text_of_a_folder(run, folder):
    for name in "up", "down":
        (folder / "mail" / name).mkdir(parents=True)
        (folder / "mail" / name / "1.html").write_text("<title>good · unmask</title>", "utf-8")
    assert "being read" in run("audit", *MOOD[1:], "mail", "-o", "mail/up/1.html")[2]
    assert "being read" in run("influence", *MOOD[1:], "mail", "--factors", "f.json", "-o", "f.json")[2]


def test_users_text_stays_text(run):
    out = run(*MOOD, "--text", "[/red] good \x1b[2J film")[1]
    assert "[/red]" in out and "\x1b" not in out
    for arguments in (*MOOD, "[/b]\x1b[2J.csv"), (*MOOD, "a", "[/b]\x1b[2J"):
        err = run(*arguments)[2]
        assert "[/b]" in err and "\x1b" not in err


def test_ctrl_c(run, folder):
    status, out, err = run("explain", "cli_models:interrupted", "pairs.csv", "-o", "a.html")
    assert (status, out, err.strip()) == (130, "", "")
    assert not (folder / "a.html").exists()


def test_a_model_that_prints_does_not_corrupt_json():
    command = [
        sys.executable,
        "-m",
        "unmask",
        "explain",
        "cli_models:noisy",
        "pairs.csv",
        "--ignore",
        "label",
    ]
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["values"] == pytest.approx([-2, -15])
    assert "from Python" in done.stderr


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")


def full_disk():
    if not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    return Path("/dev/full").open("w")


@pytest.mark.parametrize(
    ("broken", "status", "cause"), [(closed_pipe, 1, "closed the pipe"), (full_disk, 2, "No space")]
)
def test_a_result_that_cannot_be_printed_is_kept(run, folder, monkeypatch, broken, status, cause):
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    for arguments in ["--help"], [*PRICE, "homes.csv", "-o", "a.html"], [*PRICE, "homes.csv", "--json"]:
        with broken() as stream, redirect_stdout(stream):
            exit_status, _, err = run(*arguments)
        assert exit_status == status and cause in err
    (kept,) = folder.glob("unmask-*/result.json")
    assert str(kept) in err and unmask.load(kept).output == pytest.approx(25)
    assert (folder / "a.html").exists()


def test_a_full_disk_under_standard_error_costs_no_work(run, monkeypatch):
    monkeypatch.setattr(progress, "LINE_EVERY", 0)
    with full_disk() as stream, redirect_stderr(stream):
        status, out, _ = run(*PRICE, "homes.csv", "--json")
    assert status == 0 and json.loads(out)["output"] == pytest.approx(25)


def test_a_file_that_cannot_be_saved_costs_no_other_output(run, folder, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(unmask.Explanation, "to_html", no_space)
    status, out, err = run(*PRICE, "homes.csv", "-o", "a.html", "-o", "a.json")
    assert status == 2 and "No space" in err and "row 0" in out
    assert unmask.load("a.json").output == pytest.approx(25) and not (folder / "a.html").exists()


def test_help_imports_nothing_heavy():
    code = "import sys; from unmask.cli.main import main; main(['explain', '--help']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--background" in out
    assert not {"numpy", "pandas", "torch", "sklearn"} & set(out.splitlines()[-1].split())


def test_version(run):
    assert run("--version") == (0, f"unmask {unmask.__version__}\n", "")


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_for_long_work(monkeypatch, terminal):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    log = io.StringIO()
    display = progress.ProgressDisplay(
        Console(file=log, force_terminal=terminal, force_interactive=terminal, _environ={})
    )
    display("Asking [/b]", 1, 2000)
    assert log.getvalue() == ""
    now[0] = 60.0
    display("Asking [/b]", 1000, 2000)
    display("Asking [/b]", 1001, 2000)
    display.close()
    if terminal:
        assert "Asking [/b]" in log.getvalue() and "1,001 of 2,000" in log.getvalue()
    else:
        assert log.getvalue() == "Asking [/b]: 1,000 of 2,000\n"


def test_the_demo_finds_the_planted_reason(run, folder):
    status, out, err = run("demo", "--json")
    result = json.loads(out)
    assert status == 0 and "unmask-demo.html" in err
    assert "made up" in (folder / "unmask-demo.html").read_text(encoding="utf-8")
    assert result["target"] == "declined" and result["check"]["verdict"] == "faithful"
    assert result["parts"][np.argmax(result["values"])] == "Missed payments"
