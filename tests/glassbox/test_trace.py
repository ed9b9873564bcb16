import re
import runpy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import unmask
from unmask.cli.main import main
from unmask.core.errors import InputError, ModelError
from unmask.glassbox import trace

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
SIGNS = {"≤": np.less_equal, "<": np.less, ">": np.greater, "≥": np.greater_equal}
AMOUNT = np.exp(X.a / 2 + X.b * X.c / 4)
CLASS = pd.cut(AMOUNT, [0, 0.8, 1.3, 99], labels=["low", "mid", "high"]).astype(str)


def test_a_trees_rule_and_depths_follow_its_cut_off_and_labels():
    high = CLASS == "high"
    tree, stump = (DecisionTreeClassifier(max_depth=depth, random_state=0).fit(X, high) for depth in (3, 1))
    chances, coarse = (model.predict_proba(X)[:, 1] for model in (tree, stump))
    row = np.flatnonzero((chances >= 0.05) & (chances < 0.5))[0]
    result = trace(unmask.wrap(tree, threshold=0.05, labels=["pass", "flag"]), X.iloc[row])
    assert result.prediction == "flag" and "THEN flag" in result.steps[-2].outcome
    assert result.depths[0].fidelity == pytest.approx(np.mean((chances >= 0.05) == (coarse >= 0.05)))
    assert "over the cut-off of 5%" in str(result)


@pytest.mark.parametrize("model", [linear_model.LogisticRegression(), MLPClassifier((2,), random_state=0)])
def test_the_last_step_names_the_cut_off(model):
    row = X.iloc[[model.fit(X, X.a > X.b).predict_proba(X)[:, 1].argmin()]]
    result = trace(unmask.wrap(model, threshold=model.predict_proba(row)[0, 1] / 2), row)
    assert result.prediction is True and "over the cut-off" in result.steps[-1].detail


@pytest.mark.parametrize("last", [linear_model.LogisticRegression(), MLPClassifier((2,), random_state=0)])
def test_an_imputed_mean_is_zero_after_scaling(last):
    table = (13 * X + 29.7).mask(X > 1)
    model = make_pipeline(SimpleImputer(), StandardScaler(), last).fit(table, X.a > X.b)
    row = table.iloc[:1] * np.nan
    assert 0 < np.abs(model[:-1].transform(row)).max() < 1e-14
    assert not re.search(r"\de-\d", str(trace(model, row)))


def test_terms_that_cancel_add_up_to_zero_and_a_tiny_input_stays():
    model = linear_model.LinearRegression().fit(X, X.a)
    model.coef_, model.intercept_ = np.array([0.1, 0.2, 1.0]), -0.3
    result = trace(model, pd.Series({"a": 1.0, "b": 1.0, "c": 1e-20}))
    outcomes = {step.rule: step.outcome for step in result.steps}
    assert outcomes["Sum"] == "0" and "1 × 1e-20 = 1e-20" in outcomes.values()


def test_terms_say_whose_score_they_add_up_to():
    model = linear_model.LogisticRegression().fit(X, np.where(X.a > 0, "yes", "no"))
    result = trace(model, X.iloc[X.a.argmin()], target="no")
    assert (result.prediction, result.scored) == ("no", "yes") and "lowers the score of yes" in result.to_html()
    assert "is the score of yes" in str(result).partition("intercept")[0]
    several = trace(linear_model.LinearRegression().fit(X, X[["a", "b"]].to_numpy()), X.iloc[0], target=1)
    assert several.scored == "output 1" and "class" not in str(several)


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_a_trace_has_no_notes_on_removing_columns(form):
    rows = form(X.assign(b=X.a + X.b / 100))
    model = linear_model.LinearRegression().fit(rows, AMOUNT)
    assert trace(model, rows[:1], background=rows).notes == ()


def test_a_path_is_the_trees_own():
    holed = X.mask(X > 1.2)
    tree = DecisionTreeClassifier(random_state=0).fit(holed, CLASS)
    for row in range(20):
        result = trace(tree, holed.iloc[[row]])
        nodes = tree.decision_path(holed.iloc[[row]]).indices
        assert [step.rule[1] for step in result.steps[:-1]] == list(X.columns[tree.tree_.feature[nodes[:-1]]])
        assert result.prediction == tree.predict(holed.iloc[[row]])[0]


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_threshold_is_short_and_its_rule_decides_as_the_tree_does(dtype, scaled):
    sizes = pd.DataFrame({"size": np.arange(2, 400) / 10}).astype(dtype)
    seen = sizes[::2]  # so that every other size lies on a threshold
    tree = DecisionTreeRegressor(random_state=0)
    model = make_pipeline(*[StandardScaler()][:scaled], tree).fit(seen, np.arange(len(seen)))
    leaves, typed = model.predict(sizes), sizes["size"].astype(float).round(1).to_numpy()
    for row in range(1, 120, 2):
        rule, fits = trace(model, sizes.iloc[[row]]).steps[-1].outcome, np.ones(len(sizes), dtype=bool)
        for sign, limit in re.findall(r"size (.) ([^ )]+)", rule):
            assert re.fullmatch(r"\d+\.\d", limit), rule
            fits &= SIGNS[sign](typed, float(limit))
        others = slice(None, None, 2 if scaled and dtype == "float32" else 1)  # a scaler may round a tie either way
        assert fits[row] and (fits == (leaves == leaves[row]))[others].all(), rule


def test_a_value_beside_a_threshold_gets_the_digits_that_show_its_side():
    tree = DecisionTreeClassifier().fit([[1.6], [1.8]], ["low", "high"])
    for value, rule in (1.7, "≥ 1.7"), (1.6999999, "< 1.7"), (1.69999999, "≥ 1.7"), (1.7000004, "≥ 1.7"):
        step = trace(tree, np.array([value])).steps[0]
        shown = float(re.search(r"Here it is (\S+)\. ", step.detail)[1])
        assert step.rule.endswith(rule)
        assert SIGNS[rule[0]](shown, 1.7) and tree.predict([[value]])[0] == ("high" if rule[0] == "≥" else "low")


def test_readability_is_that_of_shallower_trees():
    tree = DecisionTreeRegressor(max_depth=5, random_state=0).fit(X, AMOUNT)
    cut, shallow = trace(tree, X[:1]).depths[1], DecisionTreeRegressor(max_depth=2).fit(X, AMOUNT)
    assert (cut.rules, cut.conditions) == (4, 8)
    assert cut.fidelity == pytest.approx(shallow.score(X, tree.predict(X)))


@pytest.mark.parametrize(
    ("model", "y", "score"),
    [
        (linear_model.Ridge(), AMOUNT, lambda model: model.predict(X[:1])),
        (linear_model.PoissonRegressor(), AMOUNT, lambda model: np.log(model.predict(X[:1]))),
        (linear_model.LogisticRegression(), CLASS, lambda model: model.decision_function(X[:1])),
        (linear_model.Perceptron(), AMOUNT > 1, lambda model: model.decision_function(X[:1])),
    ],
)
def test_terms_add_up(model, y, score):
    model = make_pipeline(StandardScaler(), model).fit(X, y)
    result = trace(model, X[:1])
    assert list(result.terms) == list("abc")
    assert result.intercept + sum(result.terms.values()) == pytest.approx(score(model).max())


def test_a_model_that_departs_from_its_parameters_is_refused():
    model = linear_model.Ridge().fit(X, AMOUNT)
    model.predict = lambda rows: linear_model.Ridge.predict(model, rows) + 0.01
    with pytest.raises(ModelError, match="do not give its own answer"):
        trace(model, X[:1])
    assert trace(model, X[:1], X).form == "surrogate"


@pytest.mark.parametrize(("kind", "y"), [(MLPClassifier, CLASS), (MLPClassifier, AMOUNT > 1), (MLPRegressor, AMOUNT)])
def test_scikit_networks(kind, y, tmp_path):
    model = kind(hidden_layer_sizes=(20, 3), max_iter=5, random_state=0).fit(X, y)
    result = unmask.load(trace(model, X[:1]).save(tmp_path / "trace.json"))
    expected = np.ravel(getattr(model, "predict_proba", model.predict)(X[:1]))
    assert result.layers[-1].values == pytest.approx(expected[-len(result.layers[-1].values) :])
    assert "10 of 20" in result.to_html()


def test_torch_networks(device):
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def __init__(self, skip):
            super().__init__()
            self.skip, self.norm = skip, torch.nn.BatchNorm1d(3)
            self.first, self.last = torch.nn.Linear(3, 3), torch.nn.Linear(3, 2)

        def forward(self, rows):
            hidden = torch.nn.functional.relu(self.norm(self.first((rows - 1) / 2)), inplace=True)
            return self.last(hidden + rows if self.skip else hidden)

    torch.manual_seed(0)
    model, row = Net(False).to(device), torch.tensor([1.0, -2, 3])
    result = trace(model, row)
    assert model.training and result.layers[1].activation == "batch_norm, then relu"
    assert result.layers[0].values.tolist() == [0, -1.5, 1]
    assert result.layers[2].values == pytest.approx(model.eval()(row[None].to(device))[0].tolist(), abs=1e-5)
    assert result.plot().axes
    with pytest.raises(ModelError, match="branch or skip"):
        trace(Net(True), row)
    assert trace(Net(True), row, torch.tensor(X.to_numpy()).float()).form == "surrogate"


def test_a_surrogate_does_not_split_on_a_column_that_the_model_ignores():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    rows = pd.DataFrame({"left": a, "right": b, "proxy": a + b})
    result = trace(lambda table: table["left"] + table["right"], rows[:1], rows)
    assert "left" in result.steps[-1].outcome and "proxy" not in result.to_html()


def test_a_surrogate_recovers_a_rule_with_a_category():
    table = X.assign(kind=np.resize(["p", "q", "r"], len(X)))
    row = {"a": 2.0, "b": 0.0, "c": 0.0, "kind": "q"}
    result = trace(lambda rows: 5.0 * ((rows.a > 0) & (rows.kind == "q")), row, table, depth=2)
    assert "kind is q" in result.steps[-1].outcome and result.fidelity.answer == 5 and result.fidelity.value > 0.85


def test_fidelity_is_not_flattered_by_repeated_rows():
    forest = RandomForestClassifier(5, random_state=0).fit(X, np.random.default_rng(1).integers(2, size=len(X)))
    result = trace(forest, X[:1], pd.concat([X] * 5), depth=12)
    assert result.fidelity.value < 0.7 and result.page().blocks[0].level == "bad"
    with pytest.raises(InputError, match="too few"):
        trace(forest, X[:1], X[:10])


def test_the_command(tmp_path, capsys):
    joblib.dump(DecisionTreeClassifier(max_depth=2).fit(X, CLASS), tmp_path / "tree.joblib")
    X.to_csv(tmp_path / "rows.csv", index=False)
    assert main(["glassbox", "trace", str(tmp_path / "tree.joblib"), str(tmp_path / "rows.csv"), "--trust-pickle"]) == 0
    assert "IF (a" in capsys.readouterr().out


def test_the_lesson_finds_the_and(tmp_path):
    pytest.importorskip("torch")
    table, pairs = runpy.run_path(Path(__file__).parents[2] / "examples" / "one_neuron.py")["main"](tmp_path)
    assert (
        (table["one neuron"] - table.price).abs().max() > 0.5 > 0.05 > (table["hidden layer"] - table.price).abs().max()
    )
    assert pairs == pytest.approx({"one neuron": 0, "hidden layer": 6}, abs=0.1)


PEOPLE = pd.DataFrame(
    {
        "unused": 0.0,
        "age": (40 + 12 * X.a).round().mask(X.c > 1.5),
        "town": np.resize(["Köln", "Lyon", "Oslo"], len(X)),
        "size": np.resize(["S", "M", "L", "XL", "M"], len(X)),
        "pay": (3000 + 500 * X.b).round(),
    }
)
CHOICE = ((PEOPLE.age > 35) & (PEOPLE.town != "Lyon")) ^ PEOPLE["size"].isin(["L", "M"]) ^ (PEOPLE.pay > 3400)


def prepared(last, pay=None):
    steps = (
        (pre.OneHotEncoder(drop="first"), ["town"]),
        (pre.OrdinalEncoder(), ["size"]),
        (make_pipeline(SimpleImputer(strategy="constant", fill_value=41), pre.MinMaxScaler()), ["age"]),
        (pay or pre.RobustScaler(), ["pay"]),
    )
    return make_pipeline(make_column_transformer(*steps), StandardScaler(), last).fit(PEOPLE, CHOICE)


def selected(rule, rows):
    """The rows that meet a printed rule. A missing value fails a comparison, and is not any category."""
    fits = np.ones(len(rows), dtype=bool)
    for condition in rule.removeprefix("IF ").partition(" THEN")[0].split(" AND "):
        pattern = r"\(?(\w+) ([≤<>≥]|is not|is) (?:one of )?\(?(.*?)\)?( or missing\))?"
        column, test, value, or_missing = re.fullmatch(pattern, condition).groups()
        if test in SIGNS:
            holds = SIGNS[test](rows[column], float(value))
        else:
            holds = rows[column].astype(object).fillna("missing").isin(value.split(", ")) ^ (test == "is not")
        fits &= (holds | (rows[column].isna() & bool(or_missing))).to_numpy()
    return fits


def test_a_pipelines_rule_picks_out_the_leaf_among_the_users_own_rows():
    model = prepared(DecisionTreeClassifier(max_depth=6, random_state=0))
    leaves, rules = model[-1].apply(model[:-1].transform(PEOPLE)), ""
    for row in np.unique(leaves, return_index=True)[1][::2]:
        rule = trace(model, PEOPLE.iloc[[row], ::-1]).steps[-1].outcome
        assert (selected(rule, PEOPLE) == (leaves == leaves[row])).all(), rule
        rules += rule
    assert all(column in rules for column in ("age", "town", "size", "pay"))


@pytest.mark.parametrize("imputed", [False, True])
@pytest.mark.parametrize("encoder", [None, pre.OneHotEncoder(sparse_output=False), pre.OrdinalEncoder()])
def test_a_rule_picks_out_the_leaf_among_rows_with_missing_values(encoder, imputed):
    rng = np.random.default_rng(0)
    rows = PEOPLE[["age", "pay", "size"][: 3 if encoder else 2]]
    rows = rows.mask(rng.random(rows.shape) < 0.25)
    steps = [(SimpleImputer(strategy="most_frequent") if imputed else "passthrough", ["age", "pay"])]
    if encoder:
        steps.append((make_pipeline(*[SimpleImputer(strategy="most_frequent")][:imputed], encoder), ["size"]))
    model = make_pipeline(make_column_transformer(*steps), DecisionTreeClassifier(max_depth=6, random_state=0))
    leaves = model.fit(rows, CHOICE ^ (rng.random(len(rows)) < 0.2))[-1].apply(model[:-1].transform(rows))
    cases = pd.DataFrame({"leaf": leaves, "whole": rows.notna().all(axis=1)}).drop_duplicates()
    for row in cases.index:
        rule = trace(model, rows.iloc[[row]]).steps[-1].outcome
        assert (selected(rule, rows) == (leaves == leaves[row])).all(), rule


def test_a_surrogates_rule_names_missing_values_where_the_background_has_them():
    rows = PEOPLE[["age", "pay"]]
    for row in rows.age.argmax(), rows.age.isna().argmax():
        result = trace(lambda table: 1.0 - (table.age <= 35), rows.iloc[[row]], rows, depth=1)
        assert (selected(result.steps[-1].outcome, rows) == ~(rows.age <= 35)).all()


def test_a_tree_says_what_was_filled_in_or_stays_prepared():
    model = prepared(DecisionTreeClassifier(random_state=0), pre.PowerTransformer())
    pages = "".join(str(trace(model, row).steps) for _, row in PEOPLE[PEOPLE.age.isna()][:6].iterrows())
    assert "missing here, and is filled in as 41." in pages and "pay (prepared)" in pages


@pytest.mark.parametrize(("weights", "threshold"), [(None, 3400), ({"pay": 10}, 34_000)])
@pytest.mark.parametrize("branches", [FeatureUnion, ColumnTransformer])
def test_a_weighted_branch_is_not_put_in_the_users_terms(branches, weights, threshold):
    branch = ("pay", "passthrough") if branches is FeatureUnion else ("pay", "passthrough", ["pay"])
    model = make_pipeline(branches([branch], transformer_weights=weights), DecisionTreeClassifier())
    first, split, _ = trace(model.fit(PEOPLE[["pay"]], PEOPLE.pay > 3400), PEOPLE[["pay"]][:1]).steps
    assert float(split.rule.split()[-1]) == pytest.approx(threshold, rel=0.02)
    assert ("input's own terms" in first.detail) == (weights is None)


def test_terms_are_named_without_their_branch():
    result = trace(prepared(linear_model.LogisticRegression()), PEOPLE[:1])
    assert list(result.terms) == ["town_Lyon", "town_Oslo", "size", "age", "pay"]


def test_a_score_is_shown_beside_those_that_it_competes_with():
    model = linear_model.LogisticRegression().fit(X, CLASS)
    shown = dict(score.split(": ") for score in trace(model, X[:1], target="high").steps[-2].outcome.split(", "))
    assert [float(shown[label]) for label in ("low", "mid")] == pytest.approx(
        model.decision_function(X[:1])[0, 1:], 1e-3
    )


def test_scores_of_pairs_of_classes_are_not_taken_for_those_of_classes():
    with pytest.raises(ModelError, match="vote between each pair"):
        trace(SVC(kernel="linear", decision_function_shape="ovo").fit(X, CLASS), X[:1])


def test_a_networks_trace_has_no_note_on_correlated_columns():
    torch = pytest.importorskip("torch")
    rows = np.column_stack([X.a, 2 * X.a]).astype(np.float32)
    assert not trace(torch.nn.Linear(2, 1), rows[0], rows).notes


def test_a_column_of_infrequent_categories_is_never_missing():
    rows = pd.DataFrame({"port": ["S"] * 20 + ["C"] * 10 + ["Q", None]})
    model = make_pipeline(pre.OneHotEncoder(min_frequency=5, sparse_output=False), DecisionTreeClassifier())
    rule = trace(model.fit(rows, rows.port.isin(["S", "C"])), rows.iloc[[0]]).steps[-1].outcome
    assert "infrequent_sklearn (prepared) ≤ 0.5" in rule and "missing" not in rule
