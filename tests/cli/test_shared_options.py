"""Commands offer what their functions do, name their own options, and overwrite nothing that they did not write."""

import json

import docs_fixtures
import joblib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unmask
from unmask.cli.main import main
from unmask.demo import gallery


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "c"])
    joblib.dump(LogisticRegression().fit(rows, rows.a > 0), "rows.joblib")
    rows.assign(y=rows.a > 0).to_csv("rows.csv", index=False)
    return tmp_path


def lightness(images):
    return [np.asarray(image).mean() for image in images]


def printed(line, capfd):
    assert main([*line, "--json"]) == 0
    return json.loads(capfd.readouterr().out)


@pytest.mark.parametrize("command", ["audit", "compare", "influence"])
@pytest.mark.parametrize("data", [["photos"], ["list.csv", "--label", "kind", "--column", "file"]])
def test_a_figure_never_replaces_one_of_the_images(command, data, folder, capfd):
    for kind in "ab":
        (folder / "photos" / kind).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(f"photos/{kind}/1.png")
    (folder / "list.csv").write_text("file,kind\nphotos/a/1.png,a\nphotos/b/1.png,b\n")
    joblib.dump(lightness, "model.joblib")
    assert main([command, "model.joblib", *data, "--trust-pickle", "-o", "photos/b/1.png"]) == 2
    assert "would overwrite" in capfd.readouterr().err


def test_the_gallery_replaces_only_an_earlier_gallery(folder, monkeypatch, capfd):
    monkeypatch.setattr(gallery, "SECTIONS", ())
    (folder / "index.html").write_text("mine")
    assert main(["demo", "--gallery", "."]) == 2
    assert "Name a new folder" in capfd.readouterr().err and (folder / "index.html").read_text() == "mine"
    assert [main(["demo", "--gallery", "new"]) for _ in range(2)] == [0, 0]


def test_compare_takes_groups_and_exclusions(capfd):
    line = ["compare", "rows.joblib", "rows.csv", "--trust-pickle", "--count", "1"]
    result = printed([*line, "--exclude", "lime,lemna,coarse_to_fine,prefix_occlusion", "--group", "both=a,b"], capfd)
    assert (result["methods"], result["examples"][0]["parts"]) == (["shapley", "occlusion", "random"], ["both", "c"])


def test_explain_takes_a_foil(capfd):
    pair, text = docs_fixtures.text_tasks()["distilbert/distilbert-base-uncased"], "a [MASK] of tea"
    for component in pair:
        component.save_pretrained("filler")
    result = printed(["explain", "filler", "--text", text, "--target", "cup", "--foil", "glass", "--no-check"], capfd)
    expected = unmask.explain(pair, text, target="cup", foil="glass", check=False)
    assert result["output"] == pytest.approx(expected.output, abs=1e-5)


def test_a_missing_column_of_weights_names_its_option(capfd):
    assert main(["influence", "rows.joblib", "rows.csv", "--trust-pickle", "--label", "y", "--weight", "w"]) == 2
    assert "Give --weight one of" in capfd.readouterr().err


def test_counterfactuals_learn_swaps_from_a_table_of_texts(capfd):
    texts = ["the film was zesty today", "the film was soggy today"] * 5
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=100)).fit(texts + ["film"] * 9, [1, 0] * 5 + [1] * 9)
    joblib.dump(model, "texts.joblib")
    pd.DataFrame({"review": texts}).to_csv("texts.csv", index=False)
    line = ["counterfactuals", "texts.joblib", "--trust-pickle", "--text", texts[0]]
    assert "soggy" not in str(printed(line, capfd))
    assert "soggy" in str(printed([*line, "--data", "texts.csv"], capfd))
