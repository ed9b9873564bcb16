import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import unmask
from unmask.cli.main import main


@pytest.mark.parametrize("labelled", [True, False])
def test_the_command_gives_the_library_s_scores(labelled, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(60, 2)).round(2), columns=["a", "b"])
    y, weights = np.where(x.a + rng.normal(size=60) > 0, "yes", "no"), rng.integers(1, 4, 60)
    joblib.dump(model := LogisticRegression().fit(x, y, weights), "model.joblib")
    x.assign(y=y, w=weights).to_csv("train.csv", index=False)
    (x.assign(y=y) if labelled else x).to_csv("test.csv", index=False)
    line = ["influence", "model.joblib", "train.csv", "test.csv", "--trust-pickle", "--label", "y", "--weight", "w"]
    assert main([*line, "--row", "7", "--json"]) == 0
    expected = unmask.influence(model, (x, y), (x[7:8], y[7:8] if labelled else None), sample_weight=weights)
    np.testing.assert_allclose(json.loads(capfd.readouterr().out)["scores"], expected.scores)
    assert main([*line, "--row", "60"]) == 2
    assert "0 to 59" in capfd.readouterr().err
