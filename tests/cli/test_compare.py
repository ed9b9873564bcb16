import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from unmask.cli.main import main

MODELS = """
import numpy as np

def total(rows):
    return rows[["a", "b", "c", "d"]].to_numpy(float) @ [4.0, -2.0, 1.0, 0.0]

def praise(texts):
    return np.array([text.count("good") for text in texts], float)

def redness(images):
    return np.array([np.asarray(image, float)[:8, :8, 0].mean() for image in images])
"""


@pytest.fixture
def compare(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "compared.py").write_text(MODELS)
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))
    rows.assign(kind=np.where(rows.a > 0, "up", "down")).to_csv("rows.csv", index=False)

    def run(model, *arguments):
        status = main(["compare", f"compared:{model}", *arguments, "--method", "occlusion", "--json"])
        printed = capfd.readouterr()
        return json.loads(printed.out) if status == 0 else printed.err

    return run


def leads(result):
    method, random = result["estimates"]["descriptive_accuracy"]
    return method[0] > random[0]


def test_rows_with_labels_and_a_background(compare):
    result = compare("total", "rows.csv", "--label", "kind", "--background", "rows.csv", "--count", "12")
    assert leads(result) and len(result["inputs"]) == 12 and "contrastivity" not in result["missing"]
    assert "contrastivity" in compare("total", "rows.csv", "--ignore", "kind", "--count", "4")["missing"]


def test_texts_need_no_labels_and_take_no_background(compare):
    pd.DataFrame({"text": [f"a {'very ' * n}good film to see tonight" for n in range(6)]}).to_csv("t.csv", index=False)
    assert leads(compare("praise", "t.csv", "--column", "text"))
    assert "Drop --background" in compare("praise", "t.csv", "--column", "text", "--background", "rows.csv")


def test_a_folder_of_images(compare, tmp_path):
    (tmp_path / "photos").mkdir()
    for n in range(3):
        picture = Image.new("RGB", (32, 32), (0, 90, 20 * n))
        picture.paste((255, 0, 0), (0, 0, 8, 8))
        picture.save(tmp_path / "photos" / f"{n}.png")
    assert compare("redness", "photos")["inputs"] == [0, 1, 2]
