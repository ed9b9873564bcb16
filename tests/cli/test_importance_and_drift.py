import json

import numpy as np
import pandas as pd
import pytest

from unmask.cli.main import main

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "priced.py").write_text("def price(rows):\n    return 3 * rows.a + rows.b\n")
    ROWS.assign(y=3 * ROWS.a + ROWS.b).to_csv("before.csv", index=False)
    ROWS.assign(b=ROWS.b + 2, y=0).to_csv("after.csv", index=False)

    def run(command, *arguments):
        assert main([command, "priced:price", *arguments, "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    return run


def test_importance_takes_groups(run):
    parts = run("importance", "before.csv", "--label", "y", "--group", "rest=b,c")["parts"]
    assert [part["name"] for part in parts] == ["a", "rest"]


def test_drift_names_the_shifted_column(run):
    first = run("drift", "before.csv", "after.csv", "--ignore", "y")["columns"][0]
    assert (first["name"], first["effect"]) == ("b", pytest.approx(2))
