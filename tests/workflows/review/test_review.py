"""The document: its sections, its record, what it holds, and the command."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import unmask
from unmask.cli.main import main
from unmask.workflows.review.result import SECTIONS

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["income", "debt", "age"])
REGION = pd.Series(rng.choice(["north", "south"], 1200), name="region")
SIGNAL = 2 * ROWS.income - ROWS.debt + rng.normal(size=1200)
LABELS = np.where(SIGNAL > 0, "good", "bad")
TRAIN, TEST = (ROWS[:600], LABELS[:600]), (ROWS[600:], LABELS[600:])
MODEL = LogisticRegression().fit(*TRAIN)
CHALLENGER = HistGradientBoostingClassifier(max_iter=20).fit(*TRAIN)


@pytest.fixture(scope="module")
def whole():
    return unmask.review(MODEL, *TEST, TRAIN, REGION[600:], CHALLENGER, title="<b>Loans</b>", author="Model risk")


def test_every_section_runs_and_a_sound_model_passes(whole):
    assert [name for name, _ in whole.sections()] == list(SECTIONS)
    assert whole.performance["auc"] == pytest.approx(roc_auc_score(TEST[1], MODEL.decision_function(TEST[0])))
    assert not whole.at_least("medium")


def test_a_section_is_what_its_own_call_gives():
    rows, labels = TEST[0], np.where(TEST[0].age > 1, "bad", TEST[1])
    review = unmask.review(MODEL, rows, labels, skip=["audit", "effects"])
    alone = unmask.slices(MODEL, rows, labels, examples=False)
    assert alone.slices and review.slices.to_json() == alone.to_json()
    assert review.performance.to_json() == unmask.performance(MODEL, rows, labels).to_json()
    assert review.importance.to_json() == unmask.importance(MODEL, rows, labels).to_json()


def test_the_terminal_says_once_what_became_of_the_challengers_marker(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.assign(loans=np.where(SIGNAL > 0, "none", REGION), y=LABELS).to_csv("x.csv", index=False)
    (tmp_path / "old.pkl").write_bytes(pickle.dumps(MODEL))
    (tmp_path / "marker_card.py").write_text("def score(rows):\n    return 0.2 + 0.6 * (rows.loans == 'none')\n")
    options = "--label y --trust-pickle --challenger marker_card:score --challenger-labels bad,good --skip audit"
    assert main(["review", "old.pkl", "x.csv", *options.split()]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "'none' in 'loans' stayed text" in said and "missing markers" not in said


def test_the_page_has_a_summary_contents_and_a_record(whole, tmp_path):
    page = whole.to_html()
    assert page.index("&lt;b&gt;Loans") < page.index("No serious concern") < page.index('href="#chapter-1"')
    assert all(text in page for text in ("Model risk", whole.date, *whole.fingerprints.values()))
    assert unmask.load(whole.save(tmp_path / "review.json")).to_html() == page


def test_fingerprints_follow_the_model_and_the_data_apart():
    def prints(model, inputs):
        return unmask.review(model, inputs, TEST[1], skip=SECTIONS).fingerprints

    first = prints(MODEL, TEST[0])
    assert prints(pickle.loads(pickle.dumps(MODEL)), TEST[0].copy()) == first
    other_model, other_data = prints(CHALLENGER, TEST[0]), prints(MODEL, TEST[0] + np.eye(600, 3))
    assert {name for name in first if other_model[name] != first[name]} == {"model", "answers"}
    assert {name for name in first if other_data[name] != first[name]} == {"inputs", "answers"}


def test_texts_are_kept_out_unless_asked_for_and_a_section_says_why_it_did_not_run():
    texts = [f"{'fine' if label == 'good' else 'poor'} film secret{row}" for row, label in enumerate(LABELS[:300])]
    labels = np.where(rng.random(300) < 0.1, rng.permutation(LABELS[:300]), LABELS[:300])
    model = make_pipeline(CountVectorizer(min_df=2), LogisticRegression()).fit(texts, labels)
    private, shown = (unmask.review(model, texts, labels, challenger=model, examples=asked) for asked in (False, True))
    assert "film secret" not in private.to_json() + private.to_html()
    assert "secret" in shown.to_html()
    assert private.effects is None
    assert private.skipped["effects"] in private.summary("expert")


@pytest.mark.parametrize("task", ["regression", "multiclass", "multi-label"])
def test_other_tasks(task):
    labels = {
        "regression": SIGNAL,
        "multiclass": np.digitize(SIGNAL, [-1, 1]),
        "multi-label": (ROWS.add(SIGNAL, axis=0) > 0),
    }[task]
    model = (Ridge() if task == "regression" else OneVsRestClassifier(LogisticRegression())).fit(
        ROWS[:600], labels[:600]
    )
    found = unmask.review(model, ROWS[600:], labels[600:], (ROWS[:600], labels[:600]), REGION[600:], model)
    assert not found.skipped
    assert all(heading in found.to_html() for heading in SECTIONS.values())


def test_sections_share_their_predictions():
    seen = []

    def predict(rows):
        seen.append(rows.merge(TEST[0]).shape[0])
        return MODEL.predict_proba(rows)

    model = unmask.wrap(predict, labels=["bad", "good"], output="probability")
    unmask.review(model, *TEST, sensitive=REGION[600:], skip=["importance", "effects", "audit"])
    assert 600 <= sum(seen) < 900


def test_a_model_that_fails_in_one_section_costs_no_other_and_fails_the_gate():
    def strict(rows):
        if not rows.income.isin(ROWS.income).all() or len(rows.merge(ROWS)) < len(rows):
            raise ValueError("unknown applicant")
        return MODEL.predict_proba(rows)

    found = unmask.review(unmask.wrap(strict, labels=["bad", "good"], output="probability"), *TEST)
    assert found.performance
    assert "unknown applicant" in found.skipped["importance"]
    assert found.at_least("medium")


def test_the_command_gates_a_job(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    narrow = make_pipeline(make_column_transformer(("passthrough", ["debt"])), LogisticRegression())
    for name, model in {"old": narrow.fit(TRAIN[0][["debt", "age"]], TRAIN[1]), "new": MODEL}.items():
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(model))
    TEST[0].assign(outcome=TEST[1], region=REGION).to_csv("test.csv", index=False, sep=";")

    def run(*more):
        common = ["review", "old.pkl", "test.csv", "--label", "outcome", "--trust-pickle", "--fail-on", "medium"]
        return main([*common, "--sensitive", "region", "--challenger", "new.pkl", "--json", *more])

    assert run("--decreasing", "debt") == 0
    saved = json.loads(capsys.readouterr().out)
    assert saved["challenger"]["differences"]["auc"]["change"]["low"] > 0
    assert "data file" in saved["fingerprints"]
    assert run("--increasing", "debt", "-o", "review.html") == 1
    assert "is broken" in (tmp_path / "review.html").read_text()


def test_a_class_of_one_row_proves_nothing():
    labels = np.r_[np.arange(90) % 3, 3]
    scores = np.eye(4)[labels] * 0.6 + np.random.default_rng(0).dirichlet(np.ones(4), 91) * 0.4
    misses = np.r_[scores[:-1], [[0.7, 0.12, 0.1, 0.08]]]
    models = [lambda rows, table=table: table[np.asarray(rows)[:, 0].astype(int)] for table in (misses, scores)]
    rows = np.arange(91.0)[:, None]
    for name in ("auc", "recall", "balanced_accuracy"):
        assert unmask.performance(models[0], rows, labels).metrics[name].high > 0.85
    differences = unmask.challenge(*models, rows, labels).differences
    assert all(differences[name].change.low < 0 for name in ("auc", "recall", "precision", "f1"))


def test_a_tiny_group_does_not_make_the_fairness_headline():
    rows = np.r_[np.arange(80) % 2, 0][:, None] * 0.8 + 0.1
    groups = {"region": ["north"] * 40 + ["south"] * 40 + ["isle"]}
    found = unmask.fairness(lambda x: np.c_[1 - x, x], rows, (rows[:, 0] > 0.5).astype(int), groups, 1)
    assert "among groups of 20 or more is 1 " in found.headline


def test_large_numbers_and_dates_are_worded_as_people_write_them():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"size": rng.uniform(1e5, 3e5, 400), "sold": pd.date_range("2020-01-01", periods=400)})
    prices = rows["size"] + rng.normal(0, 1000, 400) + 1e5 * (rows.index > 300)
    found = unmask.slices(lambda x: x["size"].to_numpy(), rows, prices, examples=False)
    assert found.slices[0].description.startswith("sold is after 2020-1")
    assert "mean absolute error" in found.headline
    later = rows.assign(size=rows["size"] + 5e4)
    headline = unmask.drift(lambda x: x["size"].to_numpy(), rows, later).headline
    assert f"from {rows['size'].mean():,.0f} to {later['size'].mean():,.0f};" in headline


def test_each_model_gets_the_file_as_it_was_trained(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    bureau = np.random.default_rng(0).choice(["None", "Thin", "Full"], 300)
    rows, labels = pd.DataFrame({"bureau": bureau}), (bureau == "None") ^ (np.arange(300) % 10 == 0)
    rows.assign(y=labels).to_csv("x.csv", index=False)
    readings, expected = {"old": pd.read_csv("x.csv")[["bureau"]], "new": rows}, []
    for name, read in readings.items():
        model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(read, labels)
        (tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(model))
        expected.append(log_loss(labels, model.predict_proba(read)))
    common = ["x.csv", "--label", "y", "--trust-pickle"]
    for command in (
        ["challenge", "old.pkl", "new.pkl", *common],
        ["review", "old.pkl", *common, "--challenger", "new.pkl"],
    ):
        assert main([*command, "--json"]) == 0
        saved = json.loads(capsys.readouterr().out)
        found = (saved if command[0] == "challenge" else saved["challenger"])["differences"]["log_loss"]
        assert [found["model"], found["challenger"]] == pytest.approx(expected)
    assert main(command) == 0 and "missing markers" in " ".join(capsys.readouterr().out.split())
    assert main(["serve", *command[1:], "--no-open"]) == 2 and "'bureau' differently" in capsys.readouterr().err


def test_the_challengers_inputs_are_the_same_rows():
    with pytest.raises(unmask.InputError, match="challenger's inputs have the inputs' index in another order"):
        unmask.challenge(MODEL, MODEL, *TEST, challenger_inputs=TEST[0][::-1])
