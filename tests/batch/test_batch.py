"""`unmask batch`, against `explain_many` on the whole file."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from importlib import import_module
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import unmask
from unmask.cli.main import main
from unmask.readers import files

pq = pytest.importorskip("pyarrow.parquet")

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"size": rng.normal(50, 9, 60).round(2), "base": rng.integers(1, 6, 60), "town": rng.choice(["Ayr", "Ely"], 60)}
)
WIDE = pd.DataFrame(rng.normal(size=(24, 12)).round(4)).add_prefix("x")
ENCODE = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
TREES = make_pipeline(ENCODE, GradientBoostingClassifier(n_estimators=8, random_state=0)).fit(
    X, np.where(X["size"] + 4 * X["base"] + 9 * (X["town"] == "Ely") > 66, "dear", "cheap")
)
MODELS = """
import builtins, os, signal
from pathlib import Path
import numpy as np
from batch_weights import WEIGHT
from unmask.batch import retry

def curved(rows):
    cells = rows.to_numpy(float)
    if (cells > 500).any():
        raise ValueError("too large")
    return np.where(cells[:, 0] < -500, np.nan, np.tanh(cells).sum(axis=1) * WEIGHT + np.sin(cells).prod(axis=1))

def from_a_file(rows):
    return curved(rows) * float(Path("factor.txt").read_text())

def mortal(rows):
    # Dies once, midway through the job.
    if Path("doomed").exists() and len(list(Path("out").glob("part-*"))) >= 2:
        try:
            Path("doomed").rename("dead")
        except OSError:
            return curved(rows)
        if "WATCH" in os.environ:
            import psutil
            client = psutil.Process(int(os.environ["WATCH"]))
            sockets = [s for p in client.children() for s in p.net_connections("all") if s.laddr]
            sockets += [s for s in client.net_connections("all") if s.status == "LISTEN"]
            Path("dead").write_text(" ".join(str(s.laddr) for s in sockets))
        os.kill(os.getpid(), signal.SIGKILL)
    return curved(rows)

def remote(rows):
    # From the row whose x0 is 77 on, fails as the file "fault" says: with which error, and how many times.
    begun = Path("calls").exists() or (list(Path("out").glob("part-*")) and (rows["x0"] == 77).any())
    if begun and Path("fault").exists():
        kind, times = Path("fault").read_text().split()
        with open("calls", "a") as calls:
            calls.write(".")
        if Path("calls").stat().st_size <= int(times):
            raise getattr(builtins, kind)("the service is down")
    return curved(rows)

def choosy(rows):
    if Path("fault").exists() and (rows["x0"] == 77).any():
        raise getattr(builtins, Path("fault").read_text())("not this one")
    return curved(rows)

retry.PAUSES = (0, 0, 0)
with open("loads.txt", "a") as log:
    print(os.getpid(), file=log)
"""
EXACT = ("trees.pkl", "homes.csv", "out", "--trust-pickle", "--rows-per-part", "25")
SAMPLED = ("wide.csv", "out", "--background", "few.csv", "--budget", "200", "--rows-per-part", "2")
posix = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unmask.batch.retry.PAUSES", (0, 0, 0))
    Path("trees.pkl").write_bytes(pickle.dumps(TREES))
    Path("batch_models.py").write_text(MODELS)
    Path("batch_weights.py").write_text("WEIGHT = 2\n")
    X.to_csv("homes.csv", index=False)
    WIDE.to_csv("wide.csv", index=False)
    WIDE[:3].to_csv("few.csv", index=False)
    yield
    for name in ("batch_models", "batch_weights", "service"):
        sys.modules.pop(name, None)


@pytest.fixture
def batch(capsys):
    """Runs the command and returns its table; or, where a message is expected, checks the refusal."""

    def batch(*arguments, refused=None, incomplete=False):
        status = main(["batch", *arguments])
        batch.out, error = capsys.readouterr()
        assert status == (2 if refused else 3 if incomplete else 0), error
        assert (refused or "") in error
        return None if refused else pd.read_parquet(arguments[2])

    return batch


def values(table, prefix="value_"):
    return table.filter(regex=f"^{prefix}").to_numpy()


def bad_rows():
    return {row["row"]: row for row in map(json.loads, Path("out/_bad_rows.jsonl").read_text().splitlines())}


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.is_file()}


@pytest.mark.parametrize("background", [None, X])
def test_trees_get_the_values_of_explain_many(batch, background):
    table = batch(*EXACT, "--json", *(() if background is None else ("--background", "homes.csv")))
    whole = unmask.explain_many(TREES, X, background)
    assert list(table) == ["row", "target", "base", "output", "value_size", "value_base", "value_town"]
    assert table["row"].tolist() == list(range(60))
    assert set(table["target"]) == {"dear"}
    assert_allclose(values(table), whole.values, atol=1e-12)
    assert_allclose(table["output"], TREES.decision_function(X))
    summary = json.loads(batch.out)
    assert summary["importance"] == pytest.approx(whole.importance().to_dict())
    assert (summary["check"]["verdict"], len(summary["check"]["rows"])) == (whole.check.verdict, 10)
    assert any("path-dependent" in note for note in summary["notes"]) == (background is None)


def test_a_calibrated_model_gets_the_values_and_errors_of_explain_many(batch):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 14))).add_prefix("x")
    model = CalibratedClassifierCV(LogisticRegression(), cv=2).fit(table, table.x0 > table.x1)
    Path("calibrated.pkl").write_bytes(pickle.dumps(model))
    table.to_csv("many.csv", index=False)
    written = batch("calibrated.pkl", "many.csv", "out", "--background", "many.csv", "--trust-pickle")
    whole = unmask.explain_many(model, table, table, check=False)
    assert "compiled" in whole.settings["estimator"]
    assert_allclose(values(written), whole.values, atol=1e-9)
    assert_allclose(values(written, "error_"), whole.errors, atol=1e-9)


def test_the_summary_shows_the_cut_off(batch):
    batch(*EXACT, "--threshold", "0.2")
    assert "of “dear” passes the cut-off of 20%" in " ".join(batch.out.split())
    assert json.loads(Path("out/_summary.json").read_text())["cutoff"] == {"class": "dear", "probability": 0.2}


@pytest.mark.parametrize(("model", "faithful"), [("line.pkl", True), ("parity:model", False)])
def test_the_check_passes_and_fails(batch, model, faithful):
    Path("line.pkl").write_bytes(pickle.dumps(LinearRegression().fit(WIDE, WIDE.sum(axis=1))))
    Path("parity.py").write_text("def model(rows):\n    return (rows.to_numpy() > 0).sum(axis=1) % 2\n")
    batch(model, *SAMPLED[:-1], "24", "--trust-pickle", "--json")
    assert (json.loads(batch.out)["check"]["verdict"] == "faithful") == faithful


def test_sampled_values_go_by_row_number_and_bad_rows_change_no_others(batch):
    clean = batch("batch_models:curved", "wide.csv", "clean", *SAMPLED[2:])
    whole = unmask.explain_many("batch_models:curved", WIDE, WIDE[:3], budget=200, check=False)
    assert_allclose(values(clean), whole.values, atol=1e-12)
    assert_allclose(values(clean, "error_"), whole.errors, atol=1e-12)
    spoilt = WIDE.astype(object)
    spoilt.loc[[0, 1, 7], "x0"] = [999, -999, "oops"]
    spoilt.to_csv("wide.csv", index=False)
    table = batch("batch_models:curved", *SAMPLED, incomplete=True)
    assert_frame_equal(table, clean.drop([0, 1, 7]).reset_index(drop=True), check_exact=True)
    for row, cause in {0: "too large", 1: "NaN", 7: "'oops'"}.items():
        assert cause in bad_rows()[row]["cause"]
    assert len({pq.read_schema(part) for part in Path("out").glob("part-*")}) == 1  # though the first is empty


def test_bad_rows_of_every_kind_are_reported(batch):
    clean = batch("trees.pkl", "homes.csv", "clean", *EXACT[3:])
    lines = Path("homes.csv").read_text().splitlines()
    faults = {
        0: ("5o,1,Ayr", "'5o'"),
        3: ("50,1", "2 cells"),
        4: ("50,1,Ayr,x", "4 cells"),
        9: ('50,1,"Ayr', "quote"),
        26: ("50,1,Rye", "never saw"),
        27: (",1,Ayr", "missing or infinite value in column 'size'"),
        28: ("1e300,1,Ayr", "failed on its input"),
        40: ('"50,5",1,Ayr', "decimal mark"),
    }
    for row, (line, _) in faults.items():
        lines[row + 1] = line
    Path("homes.csv").write_text("\n".join(lines))
    for _ in ("first run", "rerun"):
        table = batch(*EXACT, incomplete=True)
        assert_frame_equal(table, clean.drop(list(faults)).reset_index(drop=True), rtol=1e-12)
    assert list(bad_rows()) == list(faults)
    for row, (_, cause) in faults.items():
        assert (bad_rows()[row]["line"], cause in bad_rows()[row]["cause"]) == (row + 2, True)
    assert "Explained 52 of 60 rows" in batch.out
    assert "Row 3: " in batch.out
    assert "Incomplete: 8 of 60 rows" in batch.out and "Faithful" not in batch.out


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X.drop(columns="town"), "lacks the column 'town'"),
        (X.assign(town="Rye"), "no row has a known category"),
        (X.assign(size=1e300), "failed on its input"),
        (X.assign(size="1,234"), "--decimal"),
        (X[:0], "no rows"),
    ],
)
def test_a_fault_of_the_whole_file_stops_before_anything_is_written(batch, data, message):
    data.to_csv("homes.csv", index=False)
    batch(*EXACT, refused=message)
    assert not Path("out").exists()


def test_a_category_that_catboost_never_saw_is_explained(batch):
    options = {"cat_features": ["town"], "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = pytest.importorskip("catboost").CatBoostRegressor(10, **options).fit(X, X["town"].eq("Ely") * 1)
    model.save_model("m.cbm")
    X.to_csv("few.csv", index=False)
    (homes := X.assign(town=X["town"].where(X.index % 2 == 0, "Rye"))).to_csv("homes.csv", index=False)
    table = batch("m.cbm", "homes.csv", "out", "--background", "few.csv")
    assert table["output"].tolist() == pytest.approx(model.predict(homes), abs=1e-6) and "'Rye'" in batch.out


def test_empty_cells_are_the_empty_text_that_catboost_was_trained_on(batch):
    options = {"cat_features": ["town"], "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    (homes := X.assign(town=X["town"].where(X.index % 2 == 0, ""))).to_csv("homes.csv", index=False)
    model = pytest.importorskip("catboost").CatBoostRegressor(10, **options)
    model.fit(homes, homes["town"].eq("") * 1).save_model("m.cbm")
    assert batch("m.cbm", "homes.csv", "out")["output"].tolist() == pytest.approx(model.predict(homes), abs=1e-6)
    model.fit(X, X["town"].eq("Ely") * 1).save_model("other.cbm")
    batch("other.cbm", "homes.csv", "other", "--background", "homes.csv", refused="a missing or infinite value")


def test_only_trees_do_without_a_background(batch):
    Path("line.pkl").write_bytes(pickle.dumps(LinearRegression().fit(WIDE, WIDE["x0"])))
    for model in ("batch_models:curved", "line.pkl"):
        batch(model, "wide.csv", "out", "--trust-pickle", refused="--background FILE")


@pytest.mark.parametrize("name", ["ids.csv", "ids.parquet"])
def test_kept_columns_lose_nothing(batch, name, monkeypatch):
    ids = {"Row": [f"{i:03}" for i in range(60)], "value_size": pd.array([None, *range(2**60, 2**60 + 59)], "Int64")}
    data = X.assign(**ids)
    data.to_csv(name) if name.endswith("csv") else data.to_parquet(name, row_group_size=7)
    monkeypatch.setattr(files, "MAX_BYTES", 10)  # a stream has no limit
    table = batch("trees.pkl", name, *EXACT[2:], "--keep", "Row", "--keep", "value_size", "--keep", "town")
    assert table[["input_Row", "town"]].to_numpy().tolist() == data[["Row", "town"]].to_numpy().tolist()
    assert int(pq.read_table("out")["input_value_size"][59].as_py()) == 2**60 + 58
    assert_allclose(values(table), unmask.explain_many(TREES, X, check=False).values, atol=1e-12)
    batch("trees.pkl", name, "other", "--trust-pickle", "--keep", "id", refused="--keep names 'id'")


def test_dummy_groups_and_targets_hold_for_every_part(batch):
    data = pd.get_dummies(X.sort_values("town"), dtype=int)
    forest = RandomForestClassifier(5, random_state=0).fit(data, data["base"] % 3)
    Path("forest.pkl").write_bytes(pickle.dumps(forest))
    data.to_csv("homes.csv", index=False)
    table = batch("forest.pkl", *EXACT[1:5], "59")
    assert list(table)[4:] == ["value_size", "value_base", "value_town"]
    assert table["target"].tolist() == forest.predict(data).tolist()
    assert_allclose(values(table), unmask.explain_many(forest, data, check=False).values, atol=1e-12)


def test_texts(batch):
    mood = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good", "bad"], ["up", "down"])
    Path("mood.pkl").write_bytes(pickle.dumps(mood))
    texts = ["a good, good\nfilm", " ", "Bad and GOOD 🎬", "not bad at all"]
    pd.DataFrame({"id": range(4), "review": texts}).to_csv("reviews.csv", index=False)
    table = batch("mood.pkl", "reviews.csv", "out", "--trust-pickle", "--json", "--rows-per-part", "1", incomplete=True)
    assert list(bad_rows()) == [1]
    for _, row in table.iterrows():
        text = texts[row["row"]]
        assert [text[start:end] for start, end in row["spans"]] == list(row["words"])
        assert_allclose(row["values"], unmask.explain(mood, text, target="up", check=False).values, atol=1e-9)
    assert list(json.loads(batch.out)["importance"])[:2] == ["good", "bad"]


def test_a_model_without_fixed_classes_is_refused(batch, tmp_path):
    for part in pytest.importorskip("tiny_language_models").tiny():
        part.save_pretrained(tmp_path / "writer")
    pd.DataFrame({"prompt": ["the cat sat", "the dog ran"]}).to_csv("prompts.csv", index=False)
    batch("writer", "prompts.csv", "out", refused="no fixed classes")
    assert not list(tmp_path.glob("out/*.parquet"))


def test_resuming_goes_by_content(batch):
    batch(*EXACT)
    before = contents("out")
    untouched = Path("out/part-00000000.parquet").stat().st_ino
    Path("out/part-00000001.parquet").unlink()
    Path("out/part-00000002.parquet").write_bytes(b"PAR1")
    shutil.copy("homes.csv", "moved.csv")
    batch("trees.pkl", "moved.csv", *EXACT[2:])
    assert Path("out/part-00000000.parquet").stat().st_ino == untouched
    for change, message in {"--seed=1": "seed was 0", "--background=homes.csv": "the background changed"}.items():
        batch(*EXACT, change, refused=message)
    X[::-1].to_csv("moved.csv", index=False)
    batch("trees.pkl", "moved.csv", *EXACT[2:], refused="the data changed")
    Path("trees.pkl").write_bytes(pickle.dumps(TREES, protocol=3))
    batch(*EXACT, refused="the model changed")
    assert contents("out") == before


def test_a_function_is_known_by_its_source_and_its_answers(batch):
    job = ("batch_models:from_a_file", "few.csv", *SAMPLED[1:])
    Path("factor.txt").write_text("1")
    batch(*job)
    Path("factor.txt").write_text("1.01")
    batch(*job, refused="the model answers differently")
    Path("factor.txt").write_text("1")
    batch(*job)
    Path("batch_models.py").write_text(MODELS.replace("500", "600"))
    batch(*job, refused="the model changed")


def test_a_named_network_is_known_by_its_weights():
    from unmask.workflows.evaluation.fingerprints import model_digest

    network = pytest.importorskip("torch").nn.BatchNorm1d(2)
    before = model_digest("someone/name", (network, None))
    assert model_digest("elsewhere/name", (network, None)) == before
    network.running_mean[1] = 1e-9
    assert model_digest("someone/name", (network, None)) != before


def test_a_foreign_or_busy_folder_is_left_alone(batch):
    from unmask.batch.checkpoints import JobFolder

    batch("trees.pkl", "homes.csv", ".", "--trust-pickle", refused="no job of unmask's")
    batch("trees.pkl", "homes.csv", "few.csv", "--trust-pickle", refused="cannot be used")
    batch(*EXACT)
    with JobFolder(Path("out")).locked({}):
        batch(*EXACT, refused="Another run is writing")


@posix
def test_a_killed_run_resumes(batch):
    batch("batch_models:mortal", "wide.csv", "whole", *SAMPLED[2:])
    Path("doomed").touch()
    killed = subprocess.run([sys.executable, "-m", "unmask", "batch", "batch_models:mortal", *SAMPLED])
    assert killed.returncode == -signal.SIGKILL
    assert pd.read_parquet("out")["row"].tolist() == [0, 1, 2, 3]
    assert not Path("out/_summary.json").exists()
    Path("out/.unmask-torn.parquet").write_bytes(b"PAR1")
    batch("batch_models:mortal", *SAMPLED)
    assert "4 rows" in batch.out
    assert contents("out") == contents("whole")


def test_a_job_that_ends_sooner_than_a_worker_starts_has_none(batch, monkeypatch):
    monkeypatch.setattr("unmask.batch.run.monotonic", count().__next__)  # a second for each part
    monkeypatch.setattr(
        "unmask.batch.processes._Worker", started := Mock(wraps=import_module("unmask.batch.processes")._Worker)
    )
    batch("batch_models:curved", "wide.csv", "one part", *SAMPLED[2:-2], "--workers", "4")
    for out, seconds, workers in (("here", 9, 0), ("shared", 3, 1)):
        monkeypatch.setattr("unmask.batch.run._WORKER_START", seconds)
        batch(*EXACT[:2], out, *EXACT[3:], "--workers", "4")
        assert started.call_count == workers
    assert contents("shared") == contents("here")


@posix
def test_workers_open_no_socket_and_one_that_dies_is_replaced(batch, monkeypatch):
    pytest.importorskip("psutil")
    batch("batch_models:mortal", "wide.csv", "alone", *SAMPLED[2:])
    monkeypatch.setenv("WATCH", str(os.getpid()))
    Path("doomed").touch()
    batch("batch_models:mortal", *SAMPLED, "--workers", "2")
    assert Path("dead").read_text() == ""
    assert contents("out") == contents("alone")
    loads = Path("loads.txt").read_text().split()
    assert len(loads) == len(set(loads)) >= 3


@pytest.mark.parametrize(
    ("error", "options"), [("ConnectionError", ()), ("RuntimeError", ()), ("ConnectionError", ("--workers", "1"))]
)
def test_a_failing_model_stops_the_run_and_a_rerun_finishes_it(batch, error, options):
    WIDE[:12].replace({"x0": {WIDE.x0[6]: 77}}).to_csv("wide.csv", index=False)
    settings = (*SAMPLED[2:-1], "4")
    whole = batch("batch_models:remote", "wide.csv", "whole", *settings)
    Path("fault").write_text(f"{error} 1000")
    batch("batch_models:remote", "wide.csv", "out", *settings, *options, refused=f"{error}: the service is down")
    assert not batch.out and not Path("out/_summary.json").exists()
    assert pd.read_parquet("out")["row"].tolist() == list(range(6))  # the rows of the unfinished part are kept
    assert Path("calls").stat().st_size < 20
    Path("fault").unlink()
    assert_frame_equal(batch("batch_models:remote", "wide.csv", "out", *settings), whole, check_exact=True)
    ours, theirs = (json.loads(Path(name, "_summary.json").read_text()) for name in ("out", "whole"))
    assert ours.pop("importance") == pytest.approx(theirs.pop("importance"))
    assert ours == theirs


@pytest.mark.parametrize("fault", ["ConnectionError 4", "RuntimeError 1"])
def test_a_passing_failure_costs_no_row(batch, fault):
    WIDE[:8].replace({"x0": {WIDE.x0[3]: 77}}).to_csv("wide.csv", index=False)
    batch("batch_models:remote", "wide.csv", "whole", *SAMPLED[2:])
    Path("fault").write_text(fault)
    batch("batch_models:remote", *SAMPLED)
    assert Path("calls").stat().st_size > 4
    assert contents("out") == contents("whole")


@pytest.mark.parametrize(("error", "data"), [("TimeoutError", "wide.csv"), ("RuntimeError", "wide.parquet")])
def test_a_rerun_tries_the_rows_that_the_model_failed_on(batch, error, data):
    rows = WIDE[:6].assign(x0=[1, 2, 3, 77, 5, 6])
    rows.to_csv(data, index=False) if data.endswith("csv") else rows.to_parquet(data)
    options = (*SAMPLED[2:], "--keep", "x0")
    whole = batch("batch_models:choosy", data, "whole", *options)
    Path("fault").write_text(error)
    batch("batch_models:choosy", data, "out", *options, incomplete=True)
    assert list(bad_rows()) == [3] and f"{error}: not this one" in bad_rows()[3]["cause"]
    Path("fault").unlink()
    assert_frame_equal(batch("batch_models:choosy", data, "out", *options), whole, check_exact=True)
    assert not bad_rows()


def test_a_folder_of_release_0_1_is_completed(batch, monkeypatch):
    """The model was down for its last two rows."""
    shutil.copytree(Path(__file__).with_name("batch-0.1.0"), "released")
    monkeypatch.chdir("released")
    table = batch("service:price", "rows.csv", "out", "--background", "rows.csv", "--rows-per-part", "2")
    rows = pd.read_csv("rows.csv")
    assert_allclose(values(table), (rows - rows.mean()) * [2, 3], atol=1e-12)
    assert "An earlier run had done 2 rows" in batch.out


def test_a_folder_whose_columns_were_spelled_otherwise_is_refused_with_the_cause(batch):
    """Release 0.1.0 wrote a LightGBM model's "loan amount" as "loan_amount"."""
    batch(*EXACT)
    record = Path("out/_unmask/job.json")
    record.write_text(record.read_text().replace('"town"', '"to_wn"'))
    batch(*EXACT, refused="a version of unmask that wrote the columns 'town' as 'to_wn'")


def test_a_cluster_needs_none_of_the_clients_files(batch, tmp_path_factory, monkeypatch):
    distributed = pytest.importorskip("distributed")
    here = Path.cwd()
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, dashboard_address=None, **loopback) as cluster:
        monkeypatch.chdir(here)
        for model, data, _, *others in (EXACT, ("batch_models:curved", *SAMPLED)):
            batch(model, data, f"{data}-alone", *others)
            batch(model, data, f"{data}-shared", *others, "--scheduler", cluster.scheduler_address)
            assert contents(f"{data}-shared") == contents(f"{data}-alone")
        assert not [name for name in cluster.scheduler.worker_plugins if name.startswith("unmask")]


@pytest.mark.parametrize("spell", [int, "shop {}".format], ids=["numbers", "text"])
def test_many_new_categories_take_one_pass_and_no_pairs_are_sought(batch, monkeypatch, spell):
    shops = X.assign(town=[spell(i % 30) for i in range(60)])
    model = clone(TREES).fit(shops, X["base"] > 2)
    Path("trees.pkl").write_bytes(pickle.dumps(model))
    X.assign(town=[spell(i) for i in range(60)]).to_csv("homes.csv", index=False)
    searches = []
    monkeypatch.setattr("unmask.core.schema.get_close_matches", lambda *_, n: searches.append(n))
    monkeypatch.delattr("unmask.numerics.trees.ensemble.Ensemble.interactions")
    table = batch(*EXACT[:-1], "60", incomplete=True)
    assert table["row"].tolist() == list(range(30)) and len(searches) <= 20
    assert list(bad_rows()) == list(range(30, 60))
    assert all(f"'{spell(row)}' in column 'town'" in bad["cause"] for row, bad in bad_rows().items())


@pytest.mark.parametrize(
    ("file", "levels", "names"),
    [
        ("rows.csv", [None], ["index"]),
        ("rows.parquet", [None], ["index"]),
        ("rows.parquet", ["loan"], ["loan"]),
        ("rows.parquet", ["row", None], ["input_row", "index"]),
    ],
)
def test_an_index_that_pandas_saved_is_kept(batch, file, levels, names):
    labels = [[f"{level}{row:03}" for row in range(60, 0, -1)] for level in range(len(levels))]
    rows = X.set_index([pd.Index(cells, name=name) for cells, name in zip(labels, levels, strict=True)])
    (rows.to_csv if file.endswith("csv") else rows.to_parquet)(file)
    table = batch("trees.pkl", file, *EXACT[2:], "--no-check")
    assert [table[name].tolist() for name in names] == labels
    assert_allclose(table["output"], TREES.decision_function(X))


@pytest.mark.parametrize(
    ("index", "options"),
    [
        (pd.RangeIndex(100, 160), []),
        (pd.RangeIndex(120, 0, -2), []),
        (pd.RangeIndex(60, name="loan"), []),
        (pd.RangeIndex(100, 160, name="loan"), ["--keep", "loan"]),
    ],
)
def test_a_range_index_in_parquet_is_kept(batch, index, options):
    X.set_axis(index).to_parquet("rows.parquet")
    table = batch("trees.pkl", "rows.parquet", *EXACT[2:], "--no-check", "--rows-per-part", "25", *options)
    assert table[index.name or "index"].tolist() == index.tolist()
    assert_allclose(table["output"], TREES.decision_function(X))


@pytest.mark.parametrize("middle", [pd.RangeIndex(500, 520), pd.Index(np.arange(20) ** 2)])
def test_each_file_of_a_folder_keeps_its_own_index(batch, middle):
    Path("parts").mkdir()
    parts = [X[:20].set_axis(pd.RangeIndex(20)), X[20:40].set_axis(middle), X[40:].set_axis(pd.RangeIndex(40, 60))]
    for number, part in enumerate(parts):
        part.to_parquet(f"parts/{number}.parquet")
    table = batch("trees.pkl", "parts", *EXACT[2:], "--no-check", "--rows-per-part", "25")
    assert table["index"].tolist() == pd.concat(parts).index.tolist()
