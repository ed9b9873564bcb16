import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from unmask.cli.main import main

MODELS = """
import numpy as np

def rows(table):
    assert list(table.columns) == ["size", "refund", "sex"]
    return 0.1 + 0.8 * table["refund"]

def texts(batch):
    return [0.9 if "zq7" in text else 0.1 for text in batch]

def tags(batch):
    return [[3 if word in text else -3 for word in ("ball", "vote")] for text in batch]

def chances(batch):
    return 0.5 + np.array(tags(batch)) / 10

def images(batch):
    return [0.1 + 0.8 * np.asarray(image)[:2, :2].mean() / 255 for image in batch]
"""
LABELS = np.arange(120) % 2


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "audited.py").write_text(MODELS)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.random(120), "y": LABELS, "refund": LABELS, "sex": rng.choice(["f", "m"], 120)})
    table.to_csv("rows.csv", index=False)
    table.assign(y=table.y.mask(table.index == 3)).to_csv("gap.csv", index=False)
    return lambda line: (main(["audit", *line.split()]), *capfd.readouterr())


def subjects(out):
    return [(finding["kind"], finding["subject"]) for finding in json.loads(out)["findings"]]


def test_findings_fail_a_job_only_when_asked_and_the_reports_are_still_written(run, tmp_path):
    status, out, _ = run("audited:rows rows.csv --label y --sensitive sex --train rows.csv")
    assert status == 0 and "gives the label away" in out
    status, out, err = run("audited:rows rows.csv --label Y --fail-on high --json -o a.html -o a.svg")
    assert status == 1 and subjects(out)[0] == ("leak", "refund") and "level high" in err
    assert "refund" in (tmp_path / "a.html").read_text() and (tmp_path / "a.svg").stat().st_size


def test_commas_separate_sensitive_columns_unless_they_are_part_of_a_name(run):
    command = "audited:rows rows.csv --label y --json --sensitive"
    listed, repeated = run(f"{command} sex,refund"), run(f"{command} sex --sensitive refund")
    assert listed[0] == 0 and subjects(listed[1]) == subjects(repeated[1])
    pd.read_csv("rows.csv").assign(**{"a,b": LABELS}).to_csv("rows.csv", index=False)
    assert ("fairness", "a,b") in subjects(run(f"{command} a,b --ignore a,b")[1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rows.csv", "--label"),
        ("rows.csv --label z", "no column 'z'"),
        ("gap.csv --label y", "Line 5 of gap.csv has no label"),
        ("rows.csv --label y --sensitive age", "no column 'age'"),
        ("rows.csv --label y --train nowhere.csv", "does not exist"),
        (". --label y", "a folder of images for each class"),
    ],
)
def test_bad_input_exits_with_2(run, line, message):
    status, out, err = run(f"audited:rows {line} --fail-on low")
    assert (status, out) == (2, "") and message in err


@pytest.mark.parametrize("form", ["columns", ";", ", ", "|", "list", "jsonl"])
def test_several_labels(run, form):
    marks = pd.DataFrame({"news": np.arange(120) % 3 == 0, "sport": LABELS == 1})
    texts = [f"some words {'ball' * sport} {'vote' * news}" for news, sport in marks.to_numpy().tolist()]
    marks.loc[7, "news"] = True
    lists = [list(marks.columns[row]) for row in marks.to_numpy()]
    written = lists if form in ("list", "jsonl") else [form.join(names) for names in lists]
    table = (marks.astype(int) if form == "columns" else pd.DataFrame({"tags": written})).assign(text=texts)
    file = "t.jsonl" if form == "jsonl" else "t.csv"
    table.to_json(file, orient="records", lines=True) if form == "jsonl" else table.to_csv(file, index=False)
    line = f"audited:tags {file} --column text --output-kind multi-label --labels sport,news --json --label "
    errors = json.loads(run(line + ("news,sport" if form == "columns" else "tags"))[1])["errors"]
    assert [(e["row"], e["outcome"]) for e in errors] == [(7, "Labelled “sport”, “news”; answered “sport” (95.3%)")]
    if form == "columns":
        assert "Line 2 of t.csv has 'some words" in run(line + "news,text")[2]
        assert "wrong on 1 of 120" in run("audited:chances t.csv --column text --label sport,news")[1]


def test_texts(run):
    texts = [f"some words {'zq7' * label}" for label in LABELS]
    pd.DataFrame({"review": texts, "y": np.array(["bad", "good"])[LABELS]}).to_csv("texts.csv", index=False)
    assert subjects(run("audited:texts texts.csv --label y --column review --json")[1])[0] == ("shortcut", "zq7")


def test_images_in_folders_or_listed_in_a_table(run, tmp_path):
    names = [f"{['cat', 'dog'][label]}/{row}.png" for row, label in enumerate(LABELS[:48])]
    for name, label in zip(names, LABELS, strict=False):
        pixels = np.zeros((16, 16), np.uint8)
        pixels[:2, :2] = 255 * label
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "pets" / name)
    (tmp_path / "pets" / "cat" / "._0.png").write_text("left by a Mac")
    pd.DataFrame({"file": names, "y": LABELS[:48]}).to_csv("pets/list.csv", index=False)
    for source in ("pets", "pets/list.csv --label y --column file"):
        assert subjects(run(f"audited:images {source} --json")[1])[0] == ("shortcut", "top left corner")
