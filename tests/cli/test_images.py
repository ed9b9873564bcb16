"""The commands on images."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

import unmask
from unmask.cli.main import main

MODELS = """
import numpy as np, torch

def corner(images):
    return [image.getpixel((1, 1))[0] for image in images]

layers = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
pair = layers, lambda image: np.asarray(image.resize((16, 16))).transpose(2, 0, 1) / 100
"""
CORNER = ("explain", "image_models:corner")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "image_models.py").write_text(MODELS)
    (tmp_path / "page.jpg").write_text("<html>")
    Image.new("RGB", (30, 20), (200, 10, 10)).save("photo.PNG")
    Image.new("RGB", (8, 8), (50, 0, 0)).save("other.png")
    yield
    sys.modules.pop("image_models", None)


def test_an_image_is_explained(capsys):
    assert main([*CORNER, "photo.PNG", "--regions", "2x2", "--background", "other.png", "-o", "why.json"]) == 0
    assert "at the top left (1)" in capsys.readouterr().out
    np.testing.assert_allclose(unmask.load("why.json").values, [150, 0, 0, 0], atol=1e-9)


def test_a_pair_is_explained_for_a_named_class(capsys):
    assert main(["explain", "image_models:pair", "photo.PNG", "--labels", "r,g,b", "--target", "G", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["target"] == "g"


@pytest.mark.parametrize("model", [["image_models:pair"], ["image_models:layers", "--shape", "3,16,16"]])
def test_a_class_is_visualised(model, capsys):
    assert main(["visualize", *model, "--target", "1", "--output-kind", "logits", "--steps", "20", "-o", "v.json"]) == 0
    assert "class 1" in capsys.readouterr().out
    assert unmask.load("v.json").picture.mean(axis=(0, 1)).argmax() == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "absent.onnx", "page.jpg"], "not an image"),
        ([*CORNER, "photo.PNG", "--row", "2"], "one image"),
        ([*CORNER, "photo.PNG", "--regions", "many"], "such as 30"),
        ([*CORNER, "photo.PNG", "-o", "photo.PNG"], "would overwrite"),
        ([*CORNER, "--text", "hello", "--regions", "4"], "cuts an image"),
        (["explain", "image_models:layers", "photo.PNG"], "(model, preprocess)"),
        (["visualize", "image_models:layers", "--shape", "3x16"], "commas"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
