"""Every command scores a file as the model scores the frame that it was saved from."""

import csv
import pickle
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import unmask
from unmask.cli.main import main
from unmask.models.options import LoadOptions
from unmask.workbench.subject import Subject

RNG = np.random.default_rng(0)
LEVELS, DEBT = np.resize([2, 1, 0], 120), RNG.normal(size=120).round(2)
Y = (DEBT + 2 * (LEVELS - 1) + RNG.logistic(size=120) > 0).astype(int)


class Scorecard:
    """A model that reveals nothing about its columns."""

    classes_ = np.array([0, 1])

    def __init__(self, grades, strict=False):
        self.points, self.strict = dict(zip(grades, (-2, 0.5, 2), strict=True)), strict

    def predict_proba(self, rows):
        points = [self.points[g] if self.strict else self.points.get(g, 0) for g in rows.grade.fillna("gap")]
        chance = expit(np.array(points) + rows.debt.to_numpy())
        return np.c_[1 - chance, chance]

    def predict(self, rows):
        return self.predict_proba(rows).argmax(axis=1)


def strict_scorecard(grades):
    return Scorecard(grades, strict=True)


@cache
def catboost(grades):
    model = CatBoostClassifier(20, cat_features=["grade"], verbose=0, allow_writing_files=False, thread_count=1)
    return model.fit(table(grades), Y)


def one_hot(grades):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["grade"]), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression()).fit(table(grades), Y)


def table(grades):
    return pd.DataFrame({"debt": DEBT, "grade": np.array(grades, object)[LEVELS]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(model, rows, past, **options):
    Path("model.pkl").write_bytes(pickle.dumps(model))
    for name, grades in ("rows.csv", rows), ("past.csv", past):
        table(grades).assign(y=Y).to_csv(name, index=False, **options)


def run(command, options, rows="rows.csv"):
    return main([command, "model.pkl", rows, "--trust-pickle", *options.split()])


def reasons(options="", rows="rows.csv"):
    assert run("reasons", f"--background past.csv --ignore y --adverse 1 -o out.csv {options}", rows) == 0
    return pd.read_csv("out.csv").probability.to_numpy()


def result(command, options):
    assert run(command, f"{options} -o out.json") == 0
    return unmask.load("out.json")


@pytest.mark.parametrize("clean_background", [False, True])
@pytest.mark.parametrize(
    ("make", "trained", "written"),
    [
        (catboost, ("1.0", "2.0", "3.0"), (1, 2, 3)),
        (catboost, ("01", "02", "missing"), (1, 2, "missing")),
        (catboost, ("1.0", "2.0", "nan"), (1, 2, None)),
        (catboost, ("1", "2", ""), (1, 2, None)),
        (catboost, ("own", "rent", "free"), ("OWN", "RENT ", "Free")),
        (one_hot, ("01", "02", "missing"), (1, 2, "missing")),
        (Scorecard, ("1", "2", "3"), (1, 2, 3)),
        (Scorecard, ("30d", "90d", "None"), ("30d", "90d", "None")),
        (Scorecard, ("30d", "90d", "None"), (" 30d", " 90d", " None")),
    ],
)
def test_every_command_gives_the_scores_of_the_clean_frame(make, trained, written, clean_background, monkeypatch):
    model = make(trained)
    own = model.predict_proba(table(trained))[:, 1]
    save(model, written, trained if clean_background else written)
    background = "--background past.csv --ignore y"

    assert reasons("--rows-per-part 50") == pytest.approx(own, abs=1e-5)
    one = result("explain", f"{background} --row 0 --target 1 --scale probability --no-check")
    assert (one.output, one.base) == pytest.approx((own[0], own.mean()))
    assert run("batch", f"values {background} --target 1 --scale log-odds --rows-per-part 50") == 0
    assert pd.read_parquet("values").output.to_numpy() == pytest.approx(logit(own))
    many = result("counterfactuals", "--data past.csv --ignore y --rows 0:5 --target 0")
    assert [found is not None for found in many] == (own[:6] > 0.5).tolist()
    skipped = "--skip slices,importance,effects,audit"
    review = result("review", f"--label y --train past.csv --challenger model.pkl {skipped}")
    assert review.performance["auc"] == pytest.approx(roc_auc_score(Y, own))
    assert review.challenger.differences["auc"].challenger == pytest.approx(roc_auc_score(Y, own))
    if not clean_background:  # else the new spelling is the drift
        assert review.drift.means == pytest.approx((own.mean(), own.mean()))
        assert result("drift", "past.csv --ignore y").means == pytest.approx((own.mean(), own.mean()))

    monkeypatch.setattr(unmask, "serve", serve := Mock())
    assert run("serve", "--label y --no-open") == 0
    handle, rows, labels = serve.call_args.args
    subject = Subject(handle, rows, labels, None, None, {})
    edited = subject.explain(subject.cases.build(0, {"cells": {"debt": 5.0}}), False)
    assert dict(edited.probabilities)[1] == pytest.approx(model.predict_proba(table(trained).assign(debt=5.0))[0, 1])
    assert unmask.reasons(handle, rows[:6], rows, 1).probabilities == pytest.approx(own[:6])
    explained = unmask.explain_many(handle, rows[:6], target=1, scale="log-odds", check=False, background=rows)
    assert explained.output == pytest.approx(logit(own[:6]))
    explainer = unmask.Explainer(handle, rows[:30], target=1, scale="log-odds")
    assert explainer.values(rows[:6]).sum(axis=1) + explainer.base == pytest.approx(logit(own[:6]))


@pytest.mark.parametrize("dtype", ["Int64", float])
def test_a_parquet_file_s_codes_with_gaps_match_too(dtype):
    trained = ("1", "2", "nan")
    save(model := catboost(trained), trained, (1, 2, None))
    table((1, 2, None)).astype({"grade": dtype}).to_parquet("rows.parquet")
    assert reasons(rows="rows.parquet") == pytest.approx(model.predict_proba(table(trained))[:, 1], abs=1e-5)


def test_a_gap_that_catboost_knows_no_text_for_is_named():
    save(catboost((1, 2, 3)), (1, 2, None), (1, 2, 3))
    assert run("reasons", "--background past.csv --adverse 1 -o out.csv") == 3
    problems = pd.read_csv("out.csv").problem.fillna("")
    assert problems.str.contains("missing or infinite value in column 'grade'").tolist() == (LEVELS == 2).tolist()


class Measuring(Scorecard):
    def predict_proba(self, rows):
        return super().predict_proba(rows.assign(debt=rows.debt + rows.grade.fillna("").str.len() / 10))


@pytest.mark.parametrize(
    ("make", "known"),
    [(make, known) for make in (Scorecard, strict_scorecard) for known in ("None", "gap")] + [(Measuring, "gap")],
)
def test_a_marker_is_text_only_to_a_model_that_knows_it(make, known, capsys):
    model, written = make(("30d", "90d", known)), ("30d", "90d", "None")
    save(model, written, written)
    own = model.predict_proba(table(("30d", "90d", None if known == "gap" else known)))[:, 1]
    assert reasons() == pytest.approx(own, abs=1e-5)
    said = " ".join(capsys.readouterr().out.split())
    assert said.count("'None' in 'grade'") == 1
    assert ("'None' in 'grade' stayed text" if known == "None" else "missing markers: 'None' in 'grade'") in said


def test_quoted_codes_beside_bare_numbers_are_not_guessed_at(capsys):
    grades = ("1", "2", "3")
    save(model := Scorecard(grades), grades, grades, quoting=csv.QUOTE_NONNUMERIC)
    own = model.predict_proba(table(grades))[:, 1]
    for command, options in ("reasons", "--background past.csv --adverse 1 --ignore y"), ("performance", "--label y"):
        assert run(command, options) == 2
        assert "'3' in column 'grade'" in " ".join(capsys.readouterr().err.split())
    assert reasons("--verbatim") == pytest.approx(own, abs=1e-5)
    assert result("performance", "--label y --verbatim")["auc"] == pytest.approx(roc_auc_score(Y, own))


class Formula(Scorecard):
    def __init__(self, points):
        self.points = points

    def predict_proba(self, rows):
        chance = expit(np.asarray(eval(self.points, {"grade": rows.grade}), float) + rows.debt.to_numpy())
        return np.c_[1 - chance, chance]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    ("grades", "points"),
    [
        (("1", "2", "3"), "grade == '2'"),
        (("1", "2", None), "grade == '2'"),
        (("1", "2", "3"), "grade.map({'1': 0, '2': 1, '3': 3})"),
        (("10", "21", "30"), "grade.str.startswith('2')"),
        (("1", "2", "3"), "grade.astype(int) / 3 + (grade == '2')"),
        (("TRUE", "FALSE", "TRUE"), "grade == 'TRUE'"),
        ((1, 2, 3), "grade.astype(int) / 3 + (grade == 2)"),
        ((0, 1, 0), "grade * 2"),
        ((0, 1, 0), "grade.astype(bool)"),
        ((True, False, True), "grade.astype(bool)"),
    ],
)
def test_a_code_is_text_only_to_a_model_that_reads_it_so(grades, points, quoting):
    save(model := Formula(points), grades, grades, quoting=quoting)
    assert reasons() == pytest.approx(model.predict_proba(table(grades))[:, 1], abs=1e-5)


@pytest.mark.parametrize(
    "rule",
    [
        lambda rows: (rows.term == "36") & (rows.grade == "2"),
        lambda rows: (rows.term == "36") + rows.grade.str.len(),
    ],
)
def test_two_codes_are_text_together(rule):
    def score(rows):
        return rule(rows) * rows.age + rows.debt

    rows = (
        pd.DataFrame({"term": np.resize([36, 60], 120), "age": np.arange(120)}).join(table((1, 2, 3))).infer_objects()
    )
    found = unmask.explain_many(LoadOptions().wrap(score), rows[:6], background=rows, check=False)
    assert found.output == pytest.approx(score(rows.astype({"term": str, "grade": str}))[:6].to_numpy())


def test_a_parquet_file_s_numbers_stay_numbers():
    save(model := Formula("(grade == '2') * 2"), (1, 2, 3), (1, 2, 3))
    (rows := table((1, 2, 3)).infer_objects()).assign(y=Y).to_parquet("rows.parquet")
    own = model.predict_proba(rows)[:, 1]
    assert reasons("--background rows.parquet", "rows.parquet") == pytest.approx(own, abs=1e-5)
    for command, options, read, expected in (
        ("performance", "--label y", lambda found: found["auc"], roc_auc_score(Y, own)),
        ("explain", "--ignore y --row 1 --target 1 --scale probability", lambda found: found.output, own[1]),
        ("counterfactuals", "--ignore y --row 1", lambda found: "as text" in " ".join(found.notes), False),
    ):
        assert run(command, f"{options} -o out.json", "rows.parquet") == 0
        assert read(unmask.load("out.json")) == pytest.approx(expected)


def test_a_code_that_is_read_both_ways_is_refused(capsys):
    save(Formula("(grade == '2') * 2 + (grade == 1)"), (1, 2, 3), (1, 2, 3))
    assert run("performance", "--label y") == 2
    assert "'grade' both as text" in " ".join(capsys.readouterr().err.split())


def test_quotes_around_every_cell_mark_no_text():
    save(model := Scorecard((1, 2, 3)), (1, 2, 3), (1, 2, 3), quoting=csv.QUOTE_ALL)
    Path("rows.csv").write_text("Applicants, 2024\n\n" + Path("rows.csv").read_text())
    assert reasons() == pytest.approx(model.predict_proba(table((1, 2, 3)))[:, 1], abs=1e-5)


def test_the_stated_encoding_holds_for_every_file(capsys):
    grades = ("bas", "modéré", "élevé")
    save(model := Scorecard(grades), grades, grades, encoding="utf-16")
    assert reasons("--encoding utf-16") == pytest.approx(model.predict_proba(table(grades))[:, 1], abs=1e-5)
    table(grades).to_csv("past.csv", index=False)
    assert run("reasons", "--background past.csv --adverse 1 --encoding utf-16") == 2
    said = " ".join(capsys.readouterr().err.split())
    assert "past.csv is not utf-16 text" in said and "--encoding utf-16" not in said


def test_a_column_that_catboost_never_splits_on_has_no_unseen_values():
    rows = table(("a", "b", "c")).assign(branch=np.resize(["north", "south"], len(Y)))
    model = CatBoostClassifier(2, depth=1, cat_features=["grade", "branch"], verbose=0, allow_writing_files=False)
    model.fit(rows, LEVELS > 0).save_model("model.cbm")
    assert model.feature_importances_[2] == 0
    for given in model, "model.cbm":
        assert unmask.explain(given, rows[:1], rows, check=False).notes == ()
    assert "in 'grade'" in unmask.explain(model, (new := table(("x", "y", "z")).join(rows.branch))[:1], new).notes[0]
