"""The faults of docs/pitfalls.md that no other test provokes, and that the page's tests exist."""

import ast
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression
from torch import nn

import unmask

ROOT = Path(__file__).parents[1]
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(200_000, 20))).add_prefix("c")
X = np.array([0.5, -1.0, 2.0, -0.3], np.float32)


def layers():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return nn.Linear(4, 16), nn.Linear(16, 16), nn.Linear(16, 2)


def test_every_pitfall_names_tests_that_exist():
    rows = re.findall(r"^\| (\d+) \|.*\|(.*)\|$", (ROOT / "docs" / "pitfalls.md").read_text(encoding="utf-8"), re.M)
    assert [int(number) for number, _ in rows] == list(range(1, 53))
    for number, cell in rows:
        named = re.findall(r"`([\w/.]+)::(\w+)`", cell)
        assert named, number
        for file, name in named:
            tree = ast.parse((ROOT / file).read_text(encoding="utf-8"))
            assert name in [node.name for node in tree.body if isinstance(node, ast.FunctionDef)], (number, name)


def test_a_whole_training_table_as_background_is_sampled_with_error_bars():
    seen = []
    e = unmask.explain(lambda rows: seen.append(len(rows)) or np.sin(rows).sum(axis=1), ROWS[:1], ROWS)
    assert sum(seen) < 2 * len(ROWS)  # one pass for each column would be 20 times the rows
    assert e.errors.max() > 1e-4 and "200,000" in " ".join(e.notes)


def test_a_missing_package_names_its_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (tmp_path / "model.onnx").write_bytes(b"\x08\x07")
    with pytest.raises(unmask.UnmaskError, match=r"pip install.*\[onnx\]"):
        unmask.wrap(tmp_path / "model.onnx")


@pytest.mark.parametrize("method", ["gradient", "integrated_gradients", "lrp", "excitation_backprop"])
def test_one_in_place_relu_for_every_layer_changes_no_value(method):
    (a, b, c), relu, x = layers(), nn.ReLU(inplace=True), X.copy()
    thrifty = unmask.explain(nn.Sequential(relu, a, relu, b, relu, c), x, method=method, check=False)
    plain = unmask.explain(nn.Sequential(nn.ReLU(), a, nn.ReLU(), b, nn.ReLU(), c), X, method=method, check=False)
    assert plain.values.any() and thrifty.values == pytest.approx(plain.values)
    assert (x == X).all()


def test_lime_explains_class_zero_where_that_was_predicted():
    def chances(rows):
        first = 1 / (1 + np.exp(-3 * rows.c0.to_numpy()))
        return np.column_stack([first, 1 - first])

    e = unmask.explain(chances, ROWS[:1].assign(c0=2.0), ROWS[:50], method="lime")
    assert e.target == e.prediction == 0 and e.values.argmax() == 0


@pytest.mark.filterwarnings("ignore")
def test_quantised_weights_are_explained_without_gradients():
    a, b, c = layers()
    full = nn.Sequential(a, nn.ReLU(), b, nn.ReLU(), c)
    small = torch.ao.quantization.quantize_dynamic(full, {nn.Linear})
    expected = unmask.explain(full, X, method="shapley").values
    assert unmask.explain(small, X).values == pytest.approx(expected, abs=0.15 * np.abs(expected).max())


def test_influence_with_a_curvature_that_has_no_inverse():
    """A repeated column and an empty one change no prediction, and so may change no score."""
    rows, truth = ROWS.iloc[:60, :2], (ROWS.c0 + ROWS.c5)[:60]
    plain, singular = (
        unmask.influence(LinearRegression().fit(table, truth), (table, truth), (table[:2], truth[:2] + 1))
        for table in (rows, rows.assign(again=rows.c0, empty=0.0))
    )
    assert singular.scores == pytest.approx(plain.scores, abs=1e-4) and singular.check.verdict == "faithful"


def test_influence_refuses_gradients_that_are_not_finite():
    a, _, c = layers()
    inputs = torch.tensor(ROWS.iloc[:20, :4].to_numpy(np.float32))
    inputs[7, 1] = torch.nan
    with pytest.raises(unmask.UnmaskError, match=r"NaN|finite"):
        unmask.influence(nn.Sequential(a, nn.Tanh(), c), (inputs, torch.arange(20) % 2), inputs[:1])
