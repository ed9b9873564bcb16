"""`unmask batch` on folders, against the same rows in one file and against `explain`."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from typer.testing import CliRunner

import unmask
from unmask.cli.main import app

pytest.importorskip("pyarrow.dataset")

ROWS = pd.DataFrame(
    {
        "id": range(12),
        "size": np.arange(12.0),
        "year": [2023] * 6 + [2024] * 6,
        "zip": (["007"] * 3 + ["08"] * 3) * 2,
        "town": (["New York"] * 2 + ["a/b"]) * 4,
    }
)


def redness(images):
    return np.array([np.asarray(image.convert("RGB"))[:8, :8, 0].max() / 255 for image in images])


def batch(*arguments):
    return CliRunner().invoke(app, ["batch", *arguments, "--trust-pickle", "--rows-per-part", "5"])


def complaint(result):
    return str(result.exception) + result.output


@pytest.fixture
def lake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode = make_column_transformer((OneHotEncoder(), ["zip", "town"]), remainder="passthrough")
    labels = ROWS["size"] + 3 * (ROWS.zip == "007") + 5 * (ROWS.year == 2024) + (ROWS.town == "a/b")
    model = make_pipeline(encode, LinearRegression()).fit(ROWS.drop(columns="id"), labels)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    ROWS.to_parquet("all.parquet")
    ROWS.to_parquet("lake", partition_cols=["year", "zip", "town"])
    (tmp_path / "lake/_temporary").mkdir()
    ROWS.to_parquet("lake/_temporary/half.parquet")
    (tmp_path / "lake/_SUCCESS").touch()
    return tmp_path / "lake"


OPTIONS = ("--background", "all.parquet", "--keep", "id", "--keep", "zip", "--keep", "year")


def test_partitions_give_the_values_of_one_file(lake):
    for data in ("all.parquet", "lake"):
        assert (result := batch("model.pkl", data, f"{data}-out", *OPTIONS)).exit_code == 0, complaint(result)
    whole, parted = (pd.read_parquet(f"{data}-out") for data in ("all.parquet", "lake"))
    pd.testing.assert_frame_equal(parted, whole)
    assert parted.zip[0] == "007" and parted.value_zip.abs().min() > 1

    next(lake.rglob("year=2024/**/*.parquet")).unlink()
    assert "the data" in complaint(batch("model.pkl", "lake", "lake-out", *OPTIONS))


@pytest.mark.parametrize(
    ("spoil", "out", "cause"),
    [
        (lambda lake: ROWS.drop(columns="size").to_parquet(lake / "z.parquet"), "out", "has 'size'"),
        (lambda lake: (lake / "z.parquet").write_text("half"), "out", "as Parquet"),
        (lambda lake: (lake / "_delta_log").mkdir(), "out", "deleted rows"),
        (lambda lake: None, "lake/out", "read as data"),
    ],
)
def test_folders_that_would_be_misread_are_refused(lake, spoil, out, cause):
    spoil(lake)
    assert cause in complaint(batch("model.pkl", "lake", out, *OPTIONS))


def test_a_folder_of_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "red.py").write_text(
        "import numpy as np\n"
        "def score(images): return np.array([np.asarray(i.convert('RGB'))[:8, :8, 0].max() / 255 for i in images])"
    )
    (folder := tmp_path / "photos" / "cats").mkdir(parents=True)
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[:8, :8, 0] = 255
    for name in ("a.png", "é.PNG"):
        Image.fromarray(pixels).save(folder / name, "PNG")
    (folder / "broken.jpg").write_text("no image")
    (folder / "notes.txt").write_text("no image")
    assert (result := batch("red:score", "photos", "out")).exit_code == 3, complaint(result)
    table = pd.read_parquet("out")
    assert (list(table.file), list(table.row)) == (["cats/a.png", "cats/é.PNG"], [0, 2])
    assert "broken.jpg" in (tmp_path / "out/_bad_rows.jsonl").read_text()
    alone = unmask.explain(redness, folder / "a.png", check=False)
    segments = np.asarray(Image.open(io.BytesIO(table.segments[0])))
    assert np.array_equal(segments, alone.regions) and tuple(table.regions[0]) == alone.parts
    assert table.output[0] == 1 and segments[:8, :8].ravel().tolist().count(table["values"][0].argmax())
    assert next(iter(json.loads((tmp_path / "out/_summary.json").read_text())["importance"])) == "top left"
