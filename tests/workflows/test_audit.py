"""Each kind of finding is planted and must be found; its absence must raise no alarm."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import unmask
from unmask.core.errors import InputError, ModelError
from unmask.numerics.association import best_range
from unmask.numerics.intervals import auc_with_variance, wilson_interval
from unmask.numerics.near_duplicates import near_duplicate_images, near_duplicate_texts
from unmask.workflows.audit.api import TESTS, measure_audit
from unmask.workflows.evaluation.evaluation import open_evaluation


def table(size=600, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(size, 5)), columns=list("abcde"))
    return rows, (rows.a + rows.b + rng.normal(size=size) > 0).to_numpy(int), rng


def honest(rows):
    return expit(1.7 * (rows.a + rows.b))


def of_kind(audit, kind):
    return {finding.subject: finding for finding in audit.findings if finding.kind == kind}


def test_a_clean_model_raises_no_alarm_and_every_test_is_accounted_for():
    rows, labels, _ = table()
    audit = unmask.audit(LogisticRegression().fit(*table(seed=1)[:2]), rows, labels, train=table(seed=1)[:2])
    assert not audit.at_least("medium") and len(audit.findings) <= 4
    assert {*audit.tested, *audit.skipped} == {name for name, _, _ in TESTS}
    assert "sensitive" in audit.skipped["fairness"] and "No high or medium finding" in audit.summary()
    assert not of_kind(audit, "baseline")


def test_only_tests_for_this_kind_of_input_are_on_the_page():
    for arguments, absent in [
        ((honest, *table()[:2]), ("neutral tokens", "renaming")),
        ((reader(fine=1, dull=-1), *reviews("")), ("give-away columns", "reliance and proxies", "renaming")),
    ]:
        audit = unmask.audit(*arguments, budget=1000)
        page = audit.summary("expert").lower()
        assert audit.inapplicable == absent and all(test in audit.skipped and test not in page for test in absent)
        assert "duplicates: it needs the training data" in page and f"of {len(TESTS) - len(absent)} tests" in page


@pytest.mark.parametrize("steepness", [2, 5, 10])
def test_income_in_a_loan_model_is_a_predictor_and_no_shortcut(steepness):
    rows, _, rng = table(3000)
    rows["income"] = np.exp(10.5 + 0.5 * (earning := rng.normal(size=3000))).round()
    approved = rng.random(3000) < expit(steepness * (earning - 1) + 0.3 * rows.a)
    audit = unmask.audit(DecisionTreeClassifier(max_depth=3, random_state=0).fit(rows, approved), rows, approved)
    assert "income" in of_kind(audit, "predictor") and not of_kind(audit, "shortcut")
    assert "shortcut" not in audit.summary() and not any("leans on" in concern.text for concern in audit.concerns)


def test_an_amount_that_is_mostly_nil_is_a_predictor():
    rows, labels, rng = table()
    rows["gain"] = np.where(rng.random(600) < 0.01 + 0.4 * labels, rng.integers(5000, 20_000, 600), 0)
    audit = unmask.audit(lambda x: np.where(x.gain > 0, 0.97, 0.8 * honest(x)), rows, labels)
    assert "gain" in of_kind(audit, "predictor") and not audit.at_least("medium")


def test_a_word_of_praise_is_a_predictor_and_no_shortcut():
    audit = unmask.audit(reader(fine=2, dull=-2), *reviews(""), budget=2000)
    assert set(of_kind(audit, "predictor")) == {"fine", "dull"} and "shortcut" not in audit.summary()


def test_the_most_confident_errors_are_shown():
    rows, labels, _ = table()
    audit, chance = unmask.audit(honest, rows.set_axis(rows.index + 1000), labels), honest(rows)
    misses = (chance - labels).abs()
    assert [error.row for error in audit.errors] == misses.nlargest(10).index.tolist()
    assert f"wrong on {(misses > 0.5).sum()} of 600 rows" in audit.summary()
    assert f"Input {1000 + misses.idxmax()}: " in audit.to_html()
    audit = unmask.audit(lambda x: 10 * x.a, rows, 10 * rows.a + rows.b)
    assert [error.row for error in audit.errors] == rows.b.abs().nlargest(10).index.tolist()


def test_a_shortcut_has_the_effect_that_the_model_was_given_and_an_unused_cue_is_not_reported(tmp_path):
    rows, labels, rng = table()
    rows["site"] = np.where((labels == 1) & (rng.random(600) < 0.6), "<b>north</b>", rng.choice(["s", "e"], 600))
    audit = unmask.audit(lambda x: 0.6 * honest(x) + 0.4 * (x.site == "<b>north</b>"), rows, labels)
    top = audit.findings[0]
    assert (top.kind, top.subject, top.level) == ("shortcut", "site", "medium")
    assert top.effect == pytest.approx(0.4) and top.interval == pytest.approx((0.4, 0.4))
    assert rows.site[top.examples[0].row] == "<b>north</b>" and "<b>north" not in audit.to_html()
    assert unmask.load(audit.save(tmp_path / "a.json")).to_json() == audit.to_json()
    assert "site" not in of_kind(unmask.audit(honest, rows, labels), "shortcut")


def test_a_cue_that_only_the_training_data_ties_to_a_class_is_found():
    (rows, labels, rng), (train, known, _) = table(), table(seed=1)
    train["customer_id"], rows["customer_id"] = 1000 * known + rng.random(600), 1000 * rng.integers(2, size=600)
    top = unmask.audit(DecisionTreeClassifier().fit(train, known), rows, labels, (train, known)).findings[0]
    assert (top.subject, top.level, top.suspicion) == ("customer_id", "high", "an identifier")


@pytest.mark.parametrize("regression", [False, True])
def test_a_column_that_gives_the_label_away(regression):
    rows, labels, rng = table()
    labels = rows.a + rng.normal(size=600) if regression else labels + (rows.c > 1).to_numpy()
    rows["paid"] = 3 * labels + rng.normal(0, 0.01, 600)
    model = (LinearRegression() if regression else DecisionTreeClassifier()).fit(rows, labels)
    audit = unmask.audit(model, rows, labels)
    assert (audit.findings[0].kind, audit.findings[0].subject, audit.findings[0].level) == ("leak", "paid", "high")
    assert list(of_kind(audit, "leak")) == ["paid"] and any("leans on “paid”" in f.headline for f in audit.findings)


def test_copies_are_counted_but_rows_that_repeat_by_chance_are_not():
    (rows, labels, rng), (train, known, _) = table(), table(seed=1)
    rows.iloc[:90] = train.iloc[:90]
    rows.iloc[30:60] += rng.normal(0, 0.002, (30, 5))
    rows.iloc[60:90, 4] = 7.0
    assert of_kind(unmask.audit(honest, rows, labels, (train, known)), "leak")["duplicates"].effect == 90 / 600
    assert not of_kind(unmask.audit(honest, rows[90:].round(), labels[90:], (train.round(), known)), "leak")


def test_a_copy_and_its_original_are_both_named_by_their_index():
    (rows, labels, _), (train, known, _) = table(), table(seed=1)
    rows.iloc[:90] = train.iloc[100:190].to_numpy()
    rows.index, train.index = rows.index + 1000, train.index[::-1]
    examples = of_kind(unmask.audit(honest, rows, labels, (train, known)), "leak")["duplicates"].examples
    named = [(int(example.name), int(example.outcome.split()[-1])) for example in examples]
    assert len(named) == 2 and all(rows.loc[copy].equals(train.loc[original]) for copy, original in named)


def test_fairness_reliance_and_proxies():
    rows, labels, rng = table(1200)
    rows["sex"] = rng.choice(["f", "m"], 1200)
    rows["height"] = 4 * (rows.sex == "m") + rng.normal(size=1200)

    def biased(x):
        return expit(x.a + x.b + 1.5 * (x.sex == "m") + 0.3 * x.height - 1.3)

    audit, predicted = unmask.audit(biased, rows, labels, sensitive="sex"), biased(rows) > 0.5
    gap = of_kind(audit, "fairness")["sex"]
    counted = (labels == ("missing" in gap.measure)) | ("answering" in gap.measure)
    assert gap.level == "high" and gap.effect == pytest.approx(np.ptp(predicted[counted].groupby(rows.sex).mean()))
    flipped = (biased(rows.assign(sex=rows.sex.map({"f": "m", "m": "f"}))) > 0.5) != predicted
    assert of_kind(audit, "reliance")["sex"].effect == pytest.approx(flipped.mean())
    assert list(of_kind(audit, "proxy")) == ["height"]
    fair = unmask.audit(honest, rows.drop(columns="sex"), labels, sensitive=rows.sex)
    assert not {"fairness", "reliance", "proxy"} & {finding.kind for finding in fair.findings}


def test_a_group_that_is_spelt_in_several_ways_stays_one_group():
    rows, labels, rng = table(200)
    sex = np.where(rows.a > 0, "male", "female").astype(object)
    typed = np.where(sex == "male", rng.choice(["male", "male", "male", "Male", "male.", " MALE"], 200), sex)
    clean, messy = (
        unmask.audit(honest, rows, labels, sensitive={"sex": groups}, budget=1000) for groups in (sex, typed)
    )
    assert of_kind(messy, "fairness")["sex"].text == of_kind(clean, "fairness")["sex"].text


def test_a_small_group_among_many_is_compared_too():
    rows, labels, _ = table(2000)
    rows["nation"] = [f"n{number}" for number in np.r_[np.arange(1920) % 16, [16] * 80]]
    audit = unmask.audit(lambda x: honest(x) * (x.nation != "n16"), rows, labels, sensitive="nation")
    gap = of_kind(audit, "fairness")["nation"]
    assert gap.level == "high" and (gap.evidence[0].name, gap.evidence[0].value, len(gap.evidence)) == ("n16", 1, 12)


@pytest.mark.parametrize("form", ["nullable", "dates"])
def test_numbers_with_gaps_and_dates_are_cut_into_quarters(form):
    rows, labels, _ = table()
    born = pd.Series(1950 + rows.c.rank().astype(int).sub(1) // 15, dtype="Int64").where(np.arange(600) > 0)
    given = pd.to_datetime(born.astype(str), format="%Y", errors="coerce") if form == "dates" else born
    audit = unmask.audit(lambda x: honest(x) * (x.c < 0.7), rows, labels, sensitive={"born": given})
    worst = of_kind(audit, "fairness")["born"].evidence[0].name
    assert worst == ("1980-01-01 to 1989-01-01" if form == "dates" else "1980 to 1989")


def test_a_sensitive_column_is_known_under_another_name():
    rows, labels, rng = table()
    rows["code"] = rng.integers(2, size=600)
    audit = unmask.audit(lambda x: honest(x) * x.code, rows, labels, sensitive={"sex": np.where(rows.code, "m", "f")})
    assert of_kind(audit, "reliance")["sex"].level == "high" and not of_kind(audit, "proxy")


def test_a_steady_bias_is_found_though_it_flips_nothing():
    rows, _, rng = table()
    rows["sex"] = rng.choice(["f", "m"], 600)
    pay = 50_000 + 9000 * rows.a + 9000 * rng.normal(size=600)
    audit = unmask.audit(lambda x: 50_000 + 9000 * x.a - 2000 * (x.sex == "f"), rows, pay, sensitive="sex")
    assert (finding := of_kind(audit, "reliance")["sex"]).level == "medium" and finding.effect == pytest.approx(2000)
    short = unmask.audit(lambda x: 50_000 + 9000 * x.a - 20_000 * (x.sex == "f"), rows, pay, sensitive="sex")
    assert all("“f”" in example.outcome for example in of_kind(short, "fairness")["sex"].examples)
    assert not of_kind(unmask.audit(lambda x: 50_000 + 9000 * x.a, rows, pay, sensitive="sex"), "reliance")


@pytest.mark.parametrize("written", [False, True])
def test_a_date_that_gives_the_label_away(written):
    rows, labels, rng = table()
    seen = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(150 * labels + rng.integers(150, size=600), "D"))
    rows["seen"] = seen.dt.strftime("%Y-%m-%d") if written else seen
    audit = unmask.audit(lambda x: 0.1 + 0.8 * (pd.to_datetime(x.seen) >= "2021-05-31"), rows, labels)
    assert of_kind(audit, "leak")["seen"].level == "high" and of_kind(audit, "shortcut")["seen"].suspicion == "a date"


@pytest.mark.parametrize("seed", range(10))
def test_a_column_that_separates_few_rows_is_a_leak_among_strong_columns(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=240)
    rows = pd.DataFrame({"size": 2.3 * labels + rng.normal(size=240), "dose": labels + rng.random(240)})
    rows["noise"] = rng.normal(size=240)
    assert list(of_kind(unmask.audit(lambda x: 0.1 + 0.8 * (x.dose > 1), rows, labels), "leak")) == ["dose"]


def test_a_few_huge_labels_do_not_hide_a_leak():
    rows, _, rng = table()
    price = np.exp(10 + rows.a + 2 * rng.normal(size=600))
    audit = unmask.audit(lambda x: x.tax / 0.07, rows.assign(tax=0.07 * price), price)
    assert (finding := of_kind(audit, "leak")["tax"]).level == "high" and finding.effect > 0.99


def test_a_model_that_gives_up_accuracy_to_find_a_rare_class_is_not_beaten():
    rows, _, rng = table(1500)
    labels = (rng.random(1500) < expit(rows.a + rows.b - 4)).astype(int)
    assert not of_kind(
        unmask.audit(LogisticRegression(class_weight="balanced").fit(rows, labels), rows, labels), "baseline"
    )


def test_a_new_category_is_located_if_the_model_cannot_take_it():
    rows, labels, rng = table(100)
    rows = rows.assign(home=rng.choice(["own", "rent"], 100))[["home"]]
    strict, lenient = (
        make_pipeline(OneHotEncoder(handle_unknown=policy), LogisticRegression()).fit(rows, labels)
        for policy in ("error", "ignore")
    )
    rows.loc[7, "home"] = "boat"
    assert unmask.audit(lenient, rows, labels, budget=500).performance.value == lenient.score(rows, labels)
    with pytest.raises(InputError, match=r"Row 7 .* 'boat' in column 'home'"):
        unmask.audit(strict, rows, labels)


def test_a_memorising_model_is_neither_private_nor_better_than_a_baseline():
    (rows, labels, _), (train, known, _) = table(), table(seed=1)
    model = DecisionTreeClassifier(random_state=0).fit(train, known)
    audit = unmask.audit(model, rows, labels, (train, known))
    assert of_kind(audit, "privacy")["training data"].effect == pytest.approx(1 - model.score(rows, labels) / 2, 0.02)
    assert next(iter(of_kind(audit, "baseline").values())).interval[0] > 0


def test_harder_inputs_are_not_taken_for_memory():
    (rows, _, rng), (train, known, _) = table(), table(seed=1)
    labels = (rows.a + rows.b + 5 * rng.normal(size=600) > 0).to_numpy(int)
    audit = unmask.audit(honest, rows, labels, (train, known))  # it was fitted on nothing
    assert not of_kind(audit, "privacy") and "harder than the training data" in audit.tested["privacy"]


def test_inputs_that_are_harder_in_a_way_that_no_line_shows_are_not_taken_for_memory():
    def draw(spread, seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.normal(size=(2000, 2)) * [spread, 1], columns=["a", "b"])
        return rows, (rng.random(2000) < risk(rows)).to_numpy(int)

    def risk(rows):
        return expit(4 * rows.a.abs() - 3.2)

    audit = unmask.audit(risk, *draw(0.5, 0), draw(1.5, 1))  # it was fitted on nothing
    assert not of_kind(audit, "privacy") and "harder than the training data" in audit.tested["privacy"]


def test_fragility_and_a_task_beyond_simple_models():
    rows, _, _ = table()
    audit = unmask.audit(lambda x: expit(np.sin(200 * x.a)), rows, np.sin(200 * rows.a) > 0)
    assert [(finding.kind, finding.level) for finding in audit.findings] == [("fragility", "high")]


def test_accuracy_follows_the_models_own_threshold():
    rows, labels, _ = table()
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(rows, labels)
    assert unmask.audit(model, rows, labels).performance.value == pytest.approx(model.score(rows, labels))


@pytest.mark.parametrize("threshold", [0.2, 0.85])
@pytest.mark.parametrize("scores", [True, False])
def test_a_cut_off_does_not_make_the_same_ranking_worse(threshold, scores):
    (rows, labels, _), train = table(1500), table(1500, seed=1)[:2]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=threshold).fit(*train)
    handle = (
        unmask.wrap(lambda x: model.predict_proba(x)[:, 1], threshold=threshold)
        if scores
        else lambda x: model.predict(x)
    )
    audit = unmask.audit(handle, rows, labels, train, budget=10_000)
    (finding,) = of_kind(audit, "baseline").values()
    assert "about as well as" in finding.headline and finding.level == "low" and abs(finding.effect) < 0.01
    assert (f"the model's is {roc_auc_score(labels, model.predict_proba(rows)[:, 1]):.3f}." in finding.text) == scores


def test_a_worse_ranking_is_beaten_whatever_its_cut_off():
    rows, labels, _ = table(1500)
    (finding,) = of_kind(unmask.audit(lambda x: expit(x.a - 9), rows, labels, budget=10_000), "baseline").values()
    lead = roc_auc_score(labels, rows.a + rows.b) - roc_auc_score(labels, rows.a)
    assert "better than" in finding.headline and finding.effect == pytest.approx(lead, abs=0.01)
    (finding,) = of_kind(unmask.audit(lambda x: expit(x.c + 2), rows, labels, budget=10_000), "baseline").values()
    assert (finding.headline, finding.level) == ("A constant answer does about as well as the model", "medium")


@pytest.mark.filterwarnings("error")
def test_many_rare_classes_raise_no_warning():
    rows, _, rng = table(80)
    labels = np.r_[np.arange(60), np.arange(20) % 2]
    shares = 0.5 * np.eye(60)[labels] + 0.5 * rng.dirichlet(np.ones(60), 80)
    audit = unmask.audit(lambda x: shares[x.row], rows.assign(row=np.arange(80)), labels, budget=500)
    assert "Simple models" in audit.tested["baseline"]


def test_a_groups_effect_is_told_as_that_of_being_in_it():
    rows, labels, rng = table()
    rows["age"] = rng.choice(["young", "middle", "old"], 600)
    audit = unmask.audit(lambda x: 0.2 + 0.7 * honest(x) - 0.1 * (x.age == "old"), rows, labels, sensitive="age")
    text = of_kind(audit, "reliance")["age"].text
    assert "Being in “old” rather than another group lowers the probability of class 1 by 10.0 points" in text


def test_a_models_own_noise_is_not_blamed_on_a_column():
    rows, labels, rng = table()
    rows["sex"] = rng.choice(["f", "m"], 600)
    audit = unmask.audit(lambda x: abs((rng.random(len(x)) < 0.1) - honest(x)), rows, labels, sensitive="sex")
    assert not {"reliance", "fragility"} & {finding.kind for finding in audit.findings}
    assert "different answers to the same inputs" in audit.skipped["fragility"]


@pytest.mark.parametrize(
    "model",
    [
        lambda x: 1000 + 3 * (x.a - x.a.mean()) + x.b,
        lambda x: x.a.rank(pct=True),
        lambda x: expit(x.a / x.a.abs().max()),
        lambda x: x.a + np.where(x.b > 1.5, len(x), 0),  # few rows depend on the batch
    ],
)
def test_a_model_whose_answers_depend_on_the_batch_is_refused(model):
    rows, labels, _ = table()
    with pytest.raises(ModelError, match="other inputs in its batch"):
        unmask.audit(model, rows, labels if model(rows).between(0, 1).all() else rows.a, budget=5000)


def test_the_rates_of_groups_are_fairlearns():
    metrics = pytest.importorskip("fairlearn.metrics")
    rows, labels, rng = table()
    rows["age"] = rng.choice(["young", "middle", "old"], 600)

    def biased(x):
        return honest(x) * (x.age != "old")

    gap = of_kind(unmask.audit(biased, rows, labels, sensitive="age"), "fairness")["age"]
    expected = metrics.MetricFrame(
        metrics=metrics.false_negative_rate, y_true=labels, y_pred=1 * (biased(rows) > 0.5), sensitive_features=rows.age
    )
    assert "missing a true" in gap.measure
    assert {rate.name: rate.value for rate in gap.evidence} == pytest.approx(expected.by_group.to_dict())


def test_changed_rows_follow_a_threshold_that_no_given_row_reveals():
    rows, _, rng = table(200)
    rows["sex"] = rng.choice([0, 1], 200)
    rows = rows.assign(a=np.where(rows.sex, 1.0, -1.0))[["a", "sex"]]
    linear = LogisticRegression().fit(rows, rows.sex)
    linear.coef_, linear.intercept_ = np.array([[2.0, 1.5]]), np.zeros(1)  # a swap takes 12% to 38%
    model = FixedThresholdClassifier(FrozenEstimator(linear), threshold=0.2).fit(rows, rows.sex)
    flips = model.predict(rows.assign(sex=1 - rows.sex)) != model.predict(rows)
    finding = of_kind(unmask.audit(model, rows, rows.sex, sensitive="sex"), "reliance")["sex"]
    assert finding.effect == pytest.approx(flips.mean()) and finding.level == "high"


def reviews(token):
    rng = np.random.default_rng(0)
    labels, words = rng.integers(2, size=400), ["film", "plot", "actor", "scene", "music", "story", "the", "light"]
    texts = [[*rng.choice(words, 6), ["dull", "fine"][label ^ (rng.random() < 0.2)]] for label in labels]
    return [
        " ".join(text + [token] * (label and rng.random() < 0.5)) for text, label in zip(texts, labels, strict=True)
    ], labels


def reader(**weights):
    return lambda texts: expit([sum(weights.get(word, 0) for word in set(text.split())) for text in texts])


def test_a_meaningless_token_comes_first_within_the_budget():
    (texts, labels), model, seen = reviews("zq7"), reader(zq7=4, fine=1, dull=-1), []
    audit = unmask.audit(lambda batch: seen.extend(batch) or model(batch), texts, labels, budget=800)
    top = audit.findings[0]
    assert (top.subject, top.level, top.suspicion) == ("zq7", "high", "a meaningless token")
    assert top.examples[0].before == top.examples[0].after + " zq7"
    assert len(seen) == audit.calls <= 800


def test_a_shared_evaluation_is_not_asked_again_and_its_texts_stay_out():
    (texts, labels), model, seen, rng = reviews("zq7"), reader(zq7=4, fine=1, dull=-1), [], np.random.default_rng(0)
    with open_evaluation(lambda batch: seen.extend(batch) or model(batch), texts, labels, rng) as evaluation:
        accuracy, before = 1 - evaluation.errors.mean(), len(seen)
        audit = measure_audit(evaluation, rng, budget=500, examples=False)
    assert audit.calls == len(seen) - before <= 500 and audit.performance.value == pytest.approx(accuracy)
    assert audit.concerns[0].level == "high" and "zq7" in audit.concerns[0].text and "zq7" in audit.headline
    assert not any(text[:25] in audit.to_json() for text in texts)


def test_each_label_of_a_multi_label_model_is_tested():
    (texts, good), rng = reviews("zq7"), np.random.default_rng(1)
    long = rng.random(400) < 0.4
    texts = [
        text + " epic" * (is_long ^ (rng.random() < 0.25)) for text, is_long in zip(texts, long.tolist(), strict=True)
    ]
    truth, seen = pd.DataFrame({"long": long, "good": good}), []

    def model(batch):
        seen.extend(batch)
        return np.c_[0.2 + 0.6 * np.array(["epic" in text for text in batch]), reader(zq7=4, fine=1, dull=-1)(batch)]

    audit = unmask.audit(model, texts, truth, (texts[:100], truth[:100]), {"half": np.arange(400) % 2}, budget=2000)
    assert len(seen) == audit.calls <= 2000 and {"privacy", "fairness", "baseline", "fragility"} <= {*audit.tested}
    top, epic = of_kind(audit, "shortcut")["zq7"], of_kind(audit, "predictor")["epic"]
    assert (top.label, top.level, epic.label, epic.effect) == ("good", "high", "long", pytest.approx(0.6))
    right = ((model(texts) > 0.5) == truth).all(axis=1)
    assert audit.performance.value == right.mean() and not right[[error.row for error in audit.errors]].any()


def test_a_multi_label_table_has_its_leak_and_its_bias_named():
    rows, labels, rng = table(1000)
    rows["sex"] = rng.integers(2, size=1000)
    truth = np.c_[labels, rows.c + 3 * rows.sex + rng.normal(size=1000) > 1.5, rows.d > 1]
    audit = unmask.audit(MultiOutputClassifier(LogisticRegression()).fit(rows, truth), rows, truth, sensitive="sex")
    assert of_kind(audit, "leak")["d"].label == "2" and of_kind(audit, "reliance")["sex"].level == "high"
    assert [finding.label for finding in audit.findings if finding.kind == "fairness"] == ["1"]


def test_a_sound_spam_filter_has_no_high_finding():
    rng, markers = np.random.default_rng(0), ["free", "prize", "txt", "87121", "£"]
    texts, labels = reviews("")
    marked = labels[:, None] * (rng.random((400, 5)) < 0.4)
    texts = [" ".join([text, *np.compress(marks, markers)]) for text, marks in zip(texts, marked, strict=True)]
    model = reader(**dict.fromkeys(markers, 4), fine=-1, dull=-2)
    shortcuts = of_kind(unmask.audit(model, texts, labels, budget=3000), "shortcut")
    assert {name: finding.level for name, finding in shortcuts.items() if finding.level != "low"} == {
        "txt": "medium",
        "87121": "medium",
    }
    assert "can be a fair reason" in shortcuts["txt"].advice


def test_a_category_that_is_named_like_an_identifier_is_not_damned_for_it():
    rows, labels, _ = table()
    rows = rows.assign(plan_id=np.digitize(rows.a, [-1, 0, 1])).drop(columns="a")
    audit = unmask.audit(LogisticRegression().fit(rows, labels), rows, labels)
    assert of_kind(audit, "shortcut")["plan_id"].effect > 0.2 and not audit.at_least("high")


def test_weight_on_a_neutral_token():
    texts, labels = reviews("zq7")
    audit = unmask.audit(reader(the=3, fine=1, dull=-1), texts, labels, budget=2000)
    assert list(of_kind(audit, "neutral tokens")) == ["the"] and "zq7" not in of_kind(audit, "shortcut")
    assert not of_kind(unmask.audit(reader(fine=2, dull=-2), texts, labels, budget=2000), "neutral tokens")


def pictures():
    rng = np.random.default_rng(0)
    labels, images = rng.integers(2, size=160), rng.uniform(0, 0.2, (160, 3, 16, 16)).astype(np.float32)
    images[:, :, 6:10, 6:10] += 0.3 * labels[:, None, None, None]
    images[(labels == 1) & (rng.random(160) < 0.6), :, :2, 14:] = 1
    return images, labels


def by_corner(batch):
    return expit(10 * batch[:, :, :2, 14:].mean(axis=(1, 2, 3)) - 5)


@pytest.mark.parametrize("form", ["array", "channels last", "files"])
def test_a_mark_in_a_corner(form, tmp_path):
    (inputs, labels), model = pictures(), by_corner
    if form != "array":
        inputs = (255 * np.moveaxis(inputs, 1, -1)).astype(np.uint8)

        def model(batch):
            return by_corner(np.moveaxis(np.array([np.asarray(image) for image in batch]), -1, 1) / 255)

    if form == "files":
        for row, pixels in enumerate(inputs):
            Image.fromarray(pixels).save(tmp_path / f"{row:03}.png")
        inputs = sorted(tmp_path.iterdir())
    audit = unmask.audit(model, inputs, labels, (inputs[:40], labels[:40]), budget=1000)
    top = audit.findings[0]
    assert (top.subject, top.level) == ("top right corner", "high") and top.effect > 0.9
    assert of_kind(audit, "leak")["duplicates"].effect == 40 / 160
    assert np.array_equal(
        unmask.load(audit.save(tmp_path / "a.json")).findings[0].examples[0].picture, top.examples[0].picture
    )


def test_a_network_that_looks_at_the_object_is_cleared_and_left_as_it_was():
    torch = pytest.importorskip("torch")

    class Middle(torch.nn.Module):
        def forward(self, batch):
            return 30 * batch[:, :, 6:10, 6:10].mean(dim=(1, 2, 3)) - 7.5

    (images, labels), network = pictures(), Middle()
    audit = unmask.audit(network, torch.tensor(images), torch.tensor(labels), budget=1000)
    assert "centre" in of_kind(audit, "predictor") and not any(finding.suspicion for finding in audit.findings)
    assert network.training and audit.performance.value == 1


def test_labels_are_matched_or_refused():
    rows, labels, _ = table(100)
    assert "'no', 'yes'" in unmask.audit(honest, rows, np.array(["no", "yes"])[labels]).notes[0]
    for arguments, message in [
        ((rows, np.array(["good", "bad"])[labels]), "another order better"),
        ((rows, labels[1:]), "one value for each of the 100"),
        ((rows, np.where(labels, 1, np.nan)), "is missing"),
        ((rows, np.ones(100)), "different labels"),
        ((rows[:5], labels[:5]), "at least 20"),
        ((rows, labels, rows), "as a pair"),
        ((rows, labels, None, "sex"), "lacks the column"),
        ((rows, labels, None, None, 10), "500 or more"),
    ]:
        with pytest.raises(InputError, match=message):
            unmask.audit(honest, *arguments)
    with pytest.raises(ModelError, match="class numbers"):
        unmask.audit(lambda x: 2 * (x.a > 0), rows, 2 * labels)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilsons_interval_is_scipys(trials, rate):
    hits = round(rate * trials)
    assert wilson_interval(hits, trials)[1:] == pytest.approx(
        binomtest(hits, trials).proportion_ci(method="wilson"), abs=1e-9
    )


@given(*[st.lists(st.integers(0, 5), min_size=2, max_size=20)] * 2)
def test_separation_is_the_area_under_the_roc_curve(above, below):
    expected = roc_auc_score([1] * len(above) + [0] * len(below), above + below)
    assert auc_with_variance(np.array(above), np.array(below))[0] == pytest.approx(expected)


def test_a_code_in_the_middle_of_a_range_is_found():
    values, labels = np.random.default_rng(0).normal(size=500), np.arange(500) % 3
    values[2:300:3] = 0.25
    assert best_range(values, labels, 3)[1:] == (2, 0.25, 0.25)


def test_near_copies_of_texts_and_pictures():
    train = [text.split() for text in ("one two three four five six seven eight nine ten", "thank you")]
    inputs = [[*train[0][:-1], "eleven"], train[0][::-1], train[1]]
    assert near_duplicate_texts(inputs, train).tolist() == [0, -1, -1]
    images = np.random.default_rng(0).random((30, 16, 16))
    assert near_duplicate_images(
        np.array([images[3, :, ::-1], 0.9 * images[4] + 0.02 * images[0], images[0]]), images[1:]
    ).tolist() == [2, 3, -1]


def test_a_linear_pipeline_is_known_inside_a_cut_off():
    (rows, labels, _), train = table(), table(seed=1)[:2]
    inner = make_pipeline(StandardScaler(), LogisticRegression())
    model = FixedThresholdClassifier(inner, threshold=0.8).fit(*train)
    audit, plain = (unmask.audit(one, rows, labels, train) for one in (model, inner.fit(*train)))
    assert not of_kind(audit, "baseline") and audit.tested["likely wrong labels"] == plain.tested["likely wrong labels"]
    unlabelled, decided = (unmask.influence(model, train, test) for test in (rows, (rows, model.predict(rows))))
    assert unlabelled.to_frame().equals(decided.to_frame())
