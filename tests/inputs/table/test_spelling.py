"""A frame that the model accepts reaches it as it is, and a file is read as a clean one. The oracle is its own call."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import unmask
from unmask.cli.main import main

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "debt": RNG.normal(size=160).round(2),
        "pay": RNG.normal(size=160).round(2),
        "home": RNG.choice(["own", "rent", "free"], 160),
        "floor": RNG.integers(1, 4, 160),
    }
)
Y = (X.debt - 2 * X.pay + 3 * (X.home == "rent") + 2 * (X.floor == 2) + RNG.normal(size=160) > 1.5).astype(int)
CATEGORIES = ["home", "floor"]
SKIPPED = ["slices", "importance", "effects", "audit"]
CHANGES = {
    "recased": X.assign(home=X.home.str.upper()),
    "one padded": X.assign(home=X.home.replace("rent", " rent")),
    "numbers as text": X.astype({"floor": str}),
}


def typed(rows):
    return rows.astype(dict.fromkeys(CATEGORIES, "category"))


def one_hot(unknown="ignore", rows=X):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown=unknown), CATEGORIES), remainder="passthrough")
    return make_pipeline(encoder, LogisticRegression()).fit(rows, Y)


def lightgbm(rows=X):
    return LGBMClassifier(n_estimators=20, min_child_samples=5, min_data_per_group=5, verbose=-1).fit(typed(rows), Y)


def catboost(rows=X):
    return CatBoostClassifier(20, cat_features=CATEGORIES, verbose=0, allow_writing_files=False).fit(rows, Y)


def chances(model, rows):
    return model.predict_proba(rows)[:, 1]


@pytest.mark.parametrize(
    ("make", "change"),
    [(make, change) for make in (one_hot, lightgbm) for change in CHANGES] + [(catboost, "recased")],
)
def test_a_spelling_that_the_model_accepts_reaches_it_in_every_call(make, change):
    model, rows, clean = make(), CHANGES[change], X
    if make is lightgbm:
        rows, clean = typed(rows), typed(clean)
    own = chances(model, rows)
    auc, row = roc_auc_score(Y, own), int(np.abs(own - chances(model, clean)).argmax())
    assert auc < roc_auc_score(Y, chances(model, clean)) - 0.005
    options = {"target": 1, "scale": "probability", "check": False}

    review = unmask.review(model, rows, Y, (clean, Y), challenger=model, skip=SKIPPED)
    assert review.performance["auc"] == pytest.approx(auc)
    assert review.drift.means[1] == pytest.approx(own.mean())
    assert sum("the model got them unchanged" in note for note in review.notes) == 1
    assert unmask.performance(model, rows, Y)["auc"] == pytest.approx(auc)
    assert unmask.explain(model, rows.iloc[[row]], clean[:8], **options).output == pytest.approx(own[row])
    assert unmask.explain(model, clean[:1], rows[:8], **options).base == pytest.approx(own[:8].mean())
    assert unmask.explain_many(model, rows[:20], clean[:8], **options).output == pytest.approx(own[:20])
    explainer = unmask.Explainer(model, rows[:8], **options)
    assert explainer.base == pytest.approx(own[:8].mean())
    assert explainer.values(rows[:20]).sum(axis=1) + explainer.base == pytest.approx(own[:20])
    assert unmask.reasons(model, rows[:20], clean[:60], adverse=1).probabilities == pytest.approx(own[:20])
    curve = unmask.effects(model, rows, ["debt"], "pdp", {"debt": [0, 1]}, scale="probability").to_frame()
    assert curve.effect.tolist() == pytest.approx([chances(model, rows.assign(debt=d)).mean() for d in (0.0, 1.0)])
    assert unmask.counterfactuals(model, rows.iloc[[row]], data=clean).answer == model.predict(rows)[row]


def test_only_the_column_that_the_model_fails_on_is_respelt():
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["home"]), (OneHotEncoder(), ["job"]))
    table = X.assign(job=np.where(X.pay > 0, "clerk", "nurse"))
    model, accepted = make_pipeline(encoder, LogisticRegression()).fit(table, Y), table.assign(home=X.home.str.upper())
    many = unmask.explain_many(model, accepted.assign(job=table.job.str.title()), table[:8], target=1, check=False)
    assert many.output == pytest.approx(model.decision_function(accepted))
    assert any("Values in 'job' were matched" in note for note in many.notes)


def test_a_function_gets_the_backgrounds_spelling_only_if_it_fails_on_the_rows():
    rates, row = {"own": 1.0, "rent": 3.0, "free": 0.5}, X[:1].assign(home="Rent ")
    for function, read in (lambda rows: rows.home.map(rates).fillna(0), 0), (lambda r: [rates[h] for h in r.home], 3):
        assert unmask.explain(function, row, X[:8], check=False).output == read


@pytest.mark.parametrize("make", [one_hot, lightgbm, catboost])
def test_a_file_in_another_letter_case_gives_the_result_of_a_clean_one(make, tmp_path, monkeypatch):
    model = make()
    clean, recased = (chances(model, typed(rows) if make is lightgbm else rows) for rows in (X, CHANGES["recased"]))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    X.assign(y=Y).to_csv("clean.csv", index=False)
    CHANGES["recased"].assign(y=Y).to_csv("recased.csv", index=False)

    def run(command, options):
        assert main([command, "model.pkl", "recased.csv", *options.split(), "--trust-pickle", "-o", "out.json"]) == 0
        return unmask.load("out.json")

    review = run("review", f"--label y --train clean.csv --skip {','.join(SKIPPED)}")
    assert review.performance["auc"] == pytest.approx(roc_auc_score(Y, clean))
    assert review.drift.means[1] == pytest.approx(recased.mean())  # a new spelling is what drift is there to find
    assert run("performance", "--label y")["auc"] == pytest.approx(roc_auc_score(Y, clean))
    explained = run("explain", "--row 3 --background clean.csv --target 1 --scale probability --no-check")
    assert explained.output == pytest.approx(clean[3])


def test_a_dtype_that_changes_the_answers_is_refused_beside_training_rows_too():
    def by_code(rows):
        return rows.debt + rows.home.cat.codes

    rows = typed(X[X.home != "free"])
    with pytest.raises(unmask.ModelError, match="answers otherwise once the column 'home'"):
        unmask.performance(by_code, rows, by_code(rows), (typed(X), X.debt))


def test_columns_that_the_users_own_call_mixes_up_are_put_in_order_with_a_note():
    swapped = typed(X)[["pay", "debt", *CATEGORIES]]
    for model, mixes_up in (lightgbm(), True), (one_hot(), False):
        result = unmask.performance(model, swapped, Y)
        assert result["auc"] == pytest.approx(roc_auc_score(Y, chances(model, typed(X))))
        assert (roc_auc_score(Y, chances(model, swapped)) != pytest.approx(result["auc"])) == mixes_up
        assert any("mixes them up" in note for note in result.notes) == mixes_up
        one = unmask.explain(model, swapped.iloc[0], swapped, check=False)
        assert any("mixes them up" in note for note in one.notes) == mixes_up


@pytest.mark.parametrize("imputed", [False, True])
@pytest.mark.parametrize("trained_on", [np.nan, None])
@pytest.mark.parametrize("dtype", [object, X.home.dtype])
def test_none_reaches_the_model_as_none(imputed, trained_on, dtype, tmp_path):
    table = X.astype({"home": object})
    table.loc[::4, "home"] = trained_on
    steps = [SimpleImputer(missing_values=trained_on, strategy="constant", fill_value="no")] * imputed
    homes = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"))
    model = make_pipeline(make_column_transformer((homes, ["home"]), remainder="passthrough"), LogisticRegression())
    model.fit(table, Y.mask(table.home.isna(), 1))
    request, background = X.iloc[0].to_dict() | {"home": None}, X[:8].astype({"home": dtype})
    frame = pd.DataFrame([request])
    own = model.decision_function(frame)
    explainer = unmask.Explainer(model, background, target=1)
    for row in (request, frame, frame.iloc[0]):
        assert unmask.explain(model, row, background, target=1, check=False).output == pytest.approx(own[0])
    for row in (request, request, [request], frame):  # the second takes the compiled path
        assert explainer.values(row).sum() + explainer.base == pytest.approx(own[0])
    several = [request, X.iloc[1].to_dict()]
    as_list = [] if imputed and trained_on is None else [(several, pd.DataFrame(several))]  # that imputer fails on NaN
    for rows, passed in 2 * [*as_list, (pl.DataFrame(several),) * 2]:
        assert explainer.values(rows).sum(1) + explainer.base == pytest.approx(model.decision_function(passed))
    assert explained_from_file(model, table, tmp_path).output == pytest.approx(chances(model, table)[0])


def explained_from_file(model, rows, folder, *options):
    (folder / "model.pkl").write_bytes(pickle.dumps(model))
    rows.to_csv(folder / "rows.csv", index=False)
    paths = [str(folder / name) for name in ("model.pkl", "rows.csv", "out.json")]
    fixed = ["--row", "0", "--target", "1", "--scale", "probability", "--no-check", "--trust-pickle"]
    assert main(["explain", *paths[:2], "-o", paths[2], *fixed, *options]) == 0
    return unmask.load(paths[2])


@pytest.mark.parametrize("make", [one_hot, catboost])
@pytest.mark.parametrize("form", ["{:04}", "{:.1f}"])
@pytest.mark.parametrize("in_training", [False, True])
def test_a_file_s_codes_match_however_a_whole_number_is_written(make, form, in_training, tmp_path):
    plain = X.assign(floor=np.where(X.index == 0, 2, X.floor))
    written = plain.assign(floor=plain.floor.map(form.format))
    trained, saved = (written, plain) if in_training else (plain, written)
    model = make(rows=trained)
    own = chances(model, trained)[0]
    assert explained_from_file(model, saved, tmp_path).output == pytest.approx(own)
    assert chances(model, trained.assign(floor=trained.floor * 2))[0] != pytest.approx(own)  # the code matters


def test_a_missing_marker_among_categories_is_noted_or_kept(tmp_path):
    table = X.assign(home=X.home.mask(X.index % 4 == 0))
    model, marked = one_hot().fit(table, Y.mask(table.home.isna(), 1)), table.fillna({"home": "?"})
    read = explained_from_file(model, marked, tmp_path)
    assert read.output == pytest.approx(chances(model, table)[0]) and "'?' in 'home'" in " ".join(read.notes)
    kept = explained_from_file(model, marked, tmp_path, "--verbatim", "--allow-unseen")
    assert kept.output == pytest.approx(chances(model, marked)[0])


def region(rows):
    return rows.assign(floor=rows.floor.astype(str).str[:2])


@pytest.mark.parametrize(("option", "kind"), [(["--verbatim"], str), (["--decimal", "."], int)])
def test_a_padded_code_for_a_model_that_reveals_no_type_is_not_guessed_at(option, kind, tmp_path, capsys):
    table = X.assign(floor=np.where(X.index == 0, "02046", X.floor.map("{:02}046".format)))
    model = make_pipeline(FunctionTransformer(region), one_hot()).fit(table, Y)
    own = chances(model, table.astype({"floor": kind}))[0]
    assert explained_from_file(model, table, tmp_path, *option).output == pytest.approx(own)
    assert main(["explain", str(tmp_path / "model.pkl"), str(tmp_path / "rows.csv"), "--trust-pickle"]) == 2
    assert "'02046' in column 'floor'" in capsys.readouterr().err


class Scorecard:
    """Points for each home, and a model that reveals nothing about its columns."""

    classes_ = np.array([0, 1])

    def __init__(self, rows, strict):
        self.points, self.strict = Y.groupby(rows.home.fillna("gap")).mean().to_dict(), strict

    def predict_proba(self, rows):
        points = [self.points[h] if self.strict else self.points.get(h, 0) for h in rows.home.fillna("gap")]
        chance = expit(4 * np.array(points) - 2 + rows.debt.to_numpy())
        return np.c_[1 - chance, chance]

    def predict(self, rows):
        return self.predict_proba(rows).argmax(axis=1)


@pytest.mark.parametrize(
    ("trained", "background", "strict"),
    [(trained, "padded", strict) for trained in ("padded", "plain") for strict in (False, True)]
    + [("padded", "plain", False), ("plain", "plain", False)],
)
def test_a_custom_model_gets_a_file_s_text_with_the_spaces_of_its_training(trained, background, strict, tmp_path):
    plain = X.assign(home=X.home.mask((X.index % 9 == 1) & (background == "padded")))
    tables = {"plain": plain, "padded": plain.assign(home=" " + plain.home.fillna("?"))}
    model = Scorecard(tables[trained], strict)
    own = chances(model, tables[trained])
    tables[background].to_csv(past := tmp_path / "past.csv", index=False)
    options = ["--background", str(past)]
    e = explained_from_file(model, tables["padded"], tmp_path, *options)
    assert (e.output, e.base) == pytest.approx((own[0], own.mean()))
    paths = [str(tmp_path / name) for name in ("model.pkl", "rows.csv", "reasons.csv")]
    assert main(["reasons", *paths[:2], "-o", paths[2], "--adverse", "1", "--trust-pickle", *options]) == 0
    assert pd.read_csv(paths[2]).probability.to_numpy() == pytest.approx(own, abs=1e-5)


def test_drift_tells_a_padded_category_from_the_plain_one():
    padded, recased = (X.assign(home=X.home.replace("rent", new)) for new in ("rent ", "RENT"))
    found, expected = (unmask.drift(one_hot(), X, after).to_frame().psi["home"] for after in (padded, recased))
    assert found == pytest.approx(expected) and found > 1


def test_catboost_gets_the_spaces_that_it_was_trained_on(tmp_path):
    table = X.assign(home=X.home.mask(X.index == 0, "rent").replace("rent", "own "))
    model = catboost(table)
    assert chances(model, table)[0] != pytest.approx(chances(model, table.assign(home="own"))[0])
    assert explained_from_file(model, table, tmp_path).output == pytest.approx(chances(model, table)[0])


def test_lightgbm_s_unseen_categories_keep_their_names():
    model, after = lightgbm(), typed(X.assign(home=X.home.replace({"own": "boat", "free": "van"})))
    psi = unmask.drift(model, typed(X), after).to_frame().psi["home"]
    assert psi == pytest.approx(unmask.drift(one_hot(), X, after).to_frame().psi["home"])
    row = after[after.home == "boat"][:1]
    found = unmask.counterfactuals(unmask.wrap(model, allow_unseen=True), row, typed(X), fixed=["home"])
    assert set(found.inputs.home) == {"boat"} and set(model.predict(found.inputs)) != set(model.predict(row))


@pytest.mark.parametrize("stored", [bool, int])
@pytest.mark.parametrize("is_lightgbm", [False, True])
def test_truth_values_and_codes_reach_the_model_as_in_its_own_call(stored, is_lightgbm, tmp_path):
    table = typed(X.assign(floor=(X.floor == 2).astype(stored)))
    model = lightgbm(table) if is_lightgbm else HistGradientBoostingClassifier(max_iter=20).fit(table, Y)
    handle = unmask.wrap(model, allow_unseen=True)
    explainer = unmask.Explainer(handle, table[:8], target=1, scale="log-odds")
    for floor in (stored(1), stored(1), True, False, 1, 0):
        request = X.iloc[0].to_dict() | {"floor": floor}
        own = logit(chances(model, typed(pd.DataFrame([request]))))[0]
        assert explainer.values(request).sum() + explainer.base == pytest.approx(own)
        assert unmask.explain(handle, request, table[:8], target=1, check=False).output == pytest.approx(own)
    saved = table.astype({"floor": bool})
    assert explained_from_file(model, saved, tmp_path).output == pytest.approx(chances(model, table)[0])


def test_a_note_names_merged_groups_and_a_none_that_is_new():
    groups = {"team": np.resize(["Ab", "AB", "AB", "C"], len(X))}
    assert "'Ab' with 'AB'" in " ".join(unmask.fairness(one_hot(), X, Y, groups).notes)
    assert not unmask.fairness(one_hot(), X, Y, "home").notes
    assert "got None in 'home'" in " ".join(unmask.explain(one_hot(), X.iloc[0].to_dict() | {"home": None}, X).notes)


@pytest.mark.parametrize("codes", [["07", "10", "20"], ["07", "1", "2"]])
def test_a_padded_code_that_the_background_lacks_keeps_its_zero(codes, tmp_path, monkeypatch):
    table = X.assign(floor=X.floor.map(dict(zip((2, 1, 3), codes, strict=True))))
    model = catboost(table)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    table[:30].to_csv("rows.csv", index=False)
    table[table.floor != "07"].to_csv("plain.csv", index=False)
    common = "model.pkl rows.csv --background plain.csv --trust-pickle"
    assert main(f"reasons {common} --adverse 1 -o out.csv".split()) == 0
    assert pd.read_csv("out.csv").probability.to_numpy() == pytest.approx(chances(model, table[:30]))
    assert main(f"batch {common} out --target 1".split()) == 0
    assert pd.read_parquet("out").output.to_numpy() == pytest.approx(logit(chances(model, table[:30])))


@pytest.mark.parametrize("column", CATEGORIES)
def test_a_note_names_a_column_in_which_catboost_knows_no_value(column):
    rows = X.assign(**{column: X[column] * 11})
    assert any(f"in '{column}'" in note for note in unmask.explain(catboost(), rows[:1], rows, check=False).notes)


def test_results_name_a_category_with_the_spaces_that_the_model_got():
    table = X.assign(home=X.home.replace("rent", "own "))
    model = one_hot(rows=table)
    row = table[(table.home == "own") & (model.predict(table) < model.predict(table.assign(home="own ")))][:1]
    found = unmask.counterfactuals(model, row, table, fixed=["debt", "pay", "floor"])
    assert found.to_frame().after[0] == "own " and "'own '" in found.summary()
    curve = unmask.effects(model, table, ["home"], "pdp", scale="probability").to_frame()
    assert curve.effect.tolist() == pytest.approx([chances(model, table.assign(home=v)).mean() for v in curve.value])


@pytest.mark.parametrize("form", [dict, pd.Series, lambda row: [row]])
def test_a_text_code_is_not_cast_to_the_backgrounds_numbers_where_that_changes_the_answer(form):
    row, background = form({"grade": "1", "debt": 2.0}), pd.DataFrame({"grade": [1, 2], "debt": [0.0, 1.0]})
    with pytest.raises(unmask.ModelError, match="answers otherwise once the column 'grade'"):
        unmask.explain(lambda rows: rows.debt + (rows.grade == "1"), row, background)
    assert unmask.explain(lambda rows: rows.debt + rows.grade.astype(int), row, background).output == 3
