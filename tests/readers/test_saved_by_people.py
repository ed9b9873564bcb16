"""However a file was saved, a command hands the library what it would for the clean file, or names the cause."""

import csv
import gzip
import json
from importlib.resources import files
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import unmask
from unmask.cli.commands.llm.options import LLMOptions
from unmask.cli.main import main
from unmask.core.model import Model

ROWS = pd.DataFrame(
    {
        "size": [1.5, 20.25, 3.75, 1400.5, 5.5, 6.25],
        "rooms": [1, 2, 3, 4, 5, 6],
        "damage": ["None", "Severe", "None", "Severe", "Severe", "None"],
        "weight": [0.5, 1.5, 1, 2, 1, 1],
        "region": ["Île", "Ely", "Ely", "Île", "Ayr", "Ayr"],
    }
)
TEXTS = pd.DataFrame(
    {
        "body": ["Good, and cheap; buy", 'A "bad" café', "good on\ntwo lines", "bad all over"],
        "mood": ["up", "down", "up", "down"],
    }
)
RUNS = pd.DataFrame(
    {"params": 10 ** np.arange(6, 12), "tokens": 10 ** np.arange(8, 14), "loss": np.arange(9, 3, -1) / 4}
)
LINES = ["A good café, they said", "A bad one,\x0cthey said"]
CODE = "// café\nint f(int a) {\n    return a + 1;\n}"

TREE, MOOD = "tree.pkl --trust-pickle", "mood.pkl --trust-pickle"
TABLE_COMMANDS = {
    "audit": (ROWS, f"audit {TREE} @ --label damage --train @ --sensitive region"),
    "compare": (ROWS, f"compare {TREE} @ --label damage --background @"),
    "fooling": (ROWS, f"fooling {TREE} @ --background @"),
    "manipulate": (ROWS, f"manipulate {TREE} @ --row 3"),
    "counterfactuals": (ROWS, f"counterfactuals {TREE} @ --row 3 --data @"),
    "influence": (ROWS, f"influence {TREE} @ @ --label damage --weight weight"),
    "trace": (ROWS, f"glassbox trace {TREE} @ --row 3"),
    "audit texts": (TEXTS, f"audit {MOOD} @ --label mood"),
    "influence texts": (TEXTS, f"influence {MOOD} @ @ --label mood"),
    "memorized": (TEXTS, "llm memorized model @ --column body"),
    "diff": (TEXTS, "llm diff before after @ --column body"),
    "corpus": (TEXTS, "glassbox count @ --column body --text good"),
    "runs": (RUNS, "llm scaling-law @"),
}
TEXT_COMMANDS = {
    "compare": f"compare {MOOD} @.txt",
    "counterfactuals": f"counterfactuals {MOOD} @.txt",
    "counterfactuals of code": f"counterfactuals {MOOD} @.c",
    "influence": f"influence {MOOD} texts.csv @.txt --label mood",
    "sources": "llm sources model @.txt --question Why",
    "prompt": "llm tokens model @.txt",
    "consistency": "llm consistency model @.txt",
    "memorized": "llm memorized model @.txt --lines",
    "corpus": "glassbox count @.txt --text good",
}


def written(table, **how):
    return table.to_csv(index=False, **how).encode()


def workbook(table):
    with pd.ExcelWriter("book.xlsx") as book:
        table.to_excel(book, index=False, startrow=2, startcol=1)
    return Path("book.xlsx").read_bytes()


TABLE_FORMS = {
    "european.csv": lambda t: b"\xef\xbb\xbf" + written(t, sep=";", decimal=",", lineterminator="\r\n"),
    "titled.csv": lambda t: b"Export of 3 May\n\n" + written(t) + b"\n" + b"," * (t.shape[1] - 1) + b"\n",
    "retyped.CSV": lambda t: written(t.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")),
    "indexed.csv": lambda t: t.to_csv(quoting=csv.QUOTE_ALL).encode(),
    "packed.tsv.gz": lambda t: gzip.compress(written(t, sep="\t")),
    "records.json": lambda t: t.to_json(orient="records", indent=2).encode(),
    "sheet.xlsx": workbook,
}
TEXT_FORMS = {
    "": lambda text: text.encode(),
    " ": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "  ": lambda text: text.replace("\n", "\r").encode(),
    "--encoding cp1252": lambda text: text.encode("cp1252"),
    "--encoding utf-16": lambda text: text.encode("utf-16"),
}


class Handed(BaseException):
    """Ends a command at the moment when it has read its files."""


def plain(value):
    if isinstance(value, pd.DataFrame):
        return {name: column.tolist() for name, column in value.items()}
    if isinstance(value, dict):
        return list(map(plain, value.values()))
    if isinstance(value, list | tuple | pd.Series | np.ndarray):
        return list(map(plain, value))
    return None if isinstance(value, Model) else value


def with_clean_names(columns):
    unread = {f" {name.upper()} ": name for name in ("damage", "weight", "region")}
    return {unread.get(name, name): cells for name, cells in columns.items() if name != "Unnamed: 0"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    joblib.dump(DecisionTreeClassifier(random_state=0).fit(ROWS[["size", "rooms"]], ROWS.damage), "tree.pkl")
    joblib.dump(make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS.body, TEXTS.mood), "mood.pkl")
    TEXTS.to_csv("texts.csv", index=False)


@pytest.fixture
def handed(monkeypatch, capfd):
    """What a command passes to the library, or its message."""

    def stop(*arguments, **named):
        raise Handed(plain([*arguments, named]))

    for name in ("audit", "compare", "fooling", "manipulate", "counterfactuals", "influence"):
        monkeypatch.setitem(vars(unmask), name, stop)
    for name in ("memorized", "diff", "scaling_law", "sources", "tokens", "consistency"):
        monkeypatch.setitem(vars(unmask.llm), name, stop)
    monkeypatch.setitem(vars(unmask.glassbox), "trace", stop)
    monkeypatch.setattr("unmask.glassbox.ngrams.api.NGrams", stop)
    monkeypatch.setattr(LLMOptions, "load", lambda _, name: name)

    def run(line):
        capfd.readouterr()
        try:
            assert main(line.split()) == 2
        except Handed as handed_over:
            return handed_over.args[0]
        return capfd.readouterr().err

    return run


@pytest.mark.parametrize("command", TABLE_COMMANDS)
def test_a_table_in_any_dialect(handed, command):
    table, line = TABLE_COMMANDS[command]
    Path("clean.csv").write_bytes(written(table))
    clean = handed(line.replace("@", "clean.csv"))
    assert isinstance(clean, list), clean
    for name, form in TABLE_FORMS.items():
        Path(name).write_bytes(form(table))
        found = handed(line.replace("@", name))
        if command == "counterfactuals":  # it also gets the unread columns, as the file names them, and a saved index
            found = [with_clean_names(item) if isinstance(item, dict) else item for item in found]
        assert found == clean, name
    Path("wide.csv").write_bytes(written(table, sep="\t").decode().encode("utf-16"))
    assert "--encoding utf-16" in handed(line.replace("@", "wide.csv"))
    assert handed(line.replace("@", "wide.csv") + " --encoding utf-16") == clean
    assert "does not exist" in handed(line.replace("@", "gone.csv").replace("tree.pkl", "gone.pkl"))


@pytest.mark.parametrize("command", TEXT_COMMANDS)
def test_a_text_from_any_editor(handed, command):
    line, outcomes = TEXT_COMMANDS[command].replace("@", "own"), []
    for option, form in TEXT_FORMS.items():
        for name in ("own.txt", "own.c"):
            Path(name).write_bytes(form("\n".join(LINES) + "\n"))
        if option.strip():
            assert "--encoding" in handed(line)
            Path("texts.csv").write_bytes(form(TEXTS.to_csv(index=False)))
        outcomes.append(handed(f"{line} {option}"))
    assert all(outcome == outcomes[0] for outcome in outcomes)
    assert all(repr(text)[1:-1] in repr(outcomes[0]) for text in LINES)


def test_a_formatted_document_is_not_read_as_its_markup(handed):
    Path("own.rtf").write_text(r"{\rtf1\ansi A good one}")
    assert "Export it as plain text" in handed("llm tokens model own.rtf")


def test_a_class_called_none_is_no_gap_but_an_empty_cell_is(handed):
    ROWS.to_csv("rows.csv", index=False)
    assert ROWS.damage.tolist() in handed(f"audit {TREE} rows.csv --label damage")
    for gap in ("", "NA"):
        ROWS.assign(damage=ROWS.damage.mask(ROWS.index == 4, gap)).to_csv("rows.csv", index=False)
        assert "Line 6 of rows.csv has no label" in handed(f"audit {TREE} rows.csv --label damage")


def test_a_folder_of_texts_for_each_class(handed):
    for row, (body, mood) in TEXTS.iterrows():
        Path("mail", mood).mkdir(parents=True, exist_ok=True)
        Path("mail", mood, f"{row}.TXT").write_text(body, encoding="utf-8-sig")
    for stray in ("README.md", "up/.DS_Store", "up/._0.TXT", "down/Thumbs.db"):
        Path("mail", stray).write_text("no input")
    ordered = TEXTS.sort_values("mood", kind="stable")
    assert handed(f"audit {MOOD} mail")[1:3] == [ordered.body.tolist(), ordered.mood.tolist()]
    assert handed(f"compare {MOOD} mail")[1] == ordered.body.tolist()


def test_paths_written_on_windows(handed):
    Path("pets").mkdir()
    Image.new("L", (4, 4)).save("pets/1.png")
    Path("list.csv").write_text("file,y\npets\\1.png,0\npets/1.png,1\n")
    assert handed("audit numpy:mean list.csv --label y --column file")[1] == [Path("pets/1.png")] * 2


def test_a_corpus_on_one_sheet_of_several(handed):
    with pd.ExcelWriter("book.xlsx") as book:
        TEXTS[:1].to_excel(book, sheet_name="old")
        TEXTS.to_excel(book, sheet_name="new")
    line = "glassbox count book.xlsx --column body --text good"
    assert "--sheet" in handed(line)
    assert handed(f"{line} --sheet new")[0] == TEXTS.body.tolist()


def test_a_tree_is_traced_for_a_file_of_one_row(capfd):
    ROWS[3:4].to_csv("one.csv", index=False)
    assert main(f"glassbox trace {TREE} one.csv --json".split()) == 0
    assert json.loads(capfd.readouterr().out)["prediction"] == "Severe"
    assert main(f"glassbox trace {TREE} one.csv --surrogate".split()) == 2
    assert "background" in capfd.readouterr().err


def test_a_script_from_any_editor(capfd):
    script, line = (
        files("unmask.glassbox.eliza").joinpath("duck.txt").read_text("utf-8"),
        "glassbox eliza stuck --json",
    )
    assert main(line.split()) == 0
    ours = capfd.readouterr().out
    for option, form in TEXT_FORMS.items():
        Path("own.txt").write_bytes(form(script + "; café\n"))
        status, (out, err) = main(f"{line} --script own.txt".split()), capfd.readouterr()
        assert (status == 2 and "not UTF-8" in err) if option.strip() else (status, out) == (0, ours)


def test_source_code_from_any_editor(capfd):
    outcomes = []
    for option, form in TEXT_FORMS.items():
        Path("own.c").write_bytes(form(CODE.replace("a + 1", "good")))
        assert main(f"explain {MOOD} own.c --parts statement --json {option}".split()) == 0
        outcomes.append(json.loads(capfd.readouterr().out)["values"])
    assert all(outcome == outcomes[0] for outcome in outcomes) and any(outcomes[0])
