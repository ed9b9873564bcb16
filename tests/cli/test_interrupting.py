"""Ctrl-C, sent as a real signal while a command writes, leaves each file old or whole."""

import os
import signal
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from unmask.cli.main import main

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["a", "b"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    joblib.dump(LinearRegression().fit(ROWS, ROWS.a), "model.pkl")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    yield
    signal.signal(signal.SIGINT, before)


def interrupted(line, monkeypatch, when=lambda: True):
    """Run a command, and stop it with half of a file on the disk, as soon as `when()` holds."""

    def flush(descriptor):
        if when():
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", flush)
        return main(line.split())


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["old.html", "new.json", "new.svg"])
def test_a_report(name, monkeypatch, capfd):
    Path("old.html").write_text("<title>Yesterday · unmask</title>", "utf-8")
    before = contents()
    assert interrupted(f"explain model.pkl rows.csv --trust-pickle -o {name}", monkeypatch) == 130
    assert contents() == before and "Saved" not in capfd.readouterr().err


def test_a_batch_keeps_its_whole_parts_and_resumes(monkeypatch):
    line = "batch model.pkl rows.csv {} --trust-pickle --background rows.csv --rows-per-part 3"
    assert interrupted(line.format("stopped"), monkeypatch, lambda: len(list(Path().glob("*/*.parquet"))) == 2) == 130
    assert not list(Path("stopped").rglob(".unmask-*")) and len(pd.read_parquet("stopped")) == 3
    assert main(line.format("stopped").split()) == main(line.format("whole").split()) == 0
    pd.testing.assert_frame_equal(pd.read_parquet("stopped"), pd.read_parquet("whole"))
