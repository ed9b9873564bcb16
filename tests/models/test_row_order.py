"""A model may answer rows in another order. The oracle is the user's own `rows.assign(p=score(rows))`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import unmask

rng = np.random.default_rng(0)
X = pd.DataFrame({"debt": rng.normal(size=200), "age": rng.normal(size=200), "rents": np.arange(200) % 50 == 20})
X = X.astype(float)
INDEXES = {
    "default": X.index,
    "shuffled": pd.Index(rng.permutation(200)),
    "repeated": pd.Index(np.arange(200) % 7),
    "named": pd.Index([f"{i:03}" for i in rng.permutation(200)], name="id"),
    "two levels": pd.MultiIndex.from_arrays([np.arange(200) % 3, np.arange(200) % 5]),
}


def plain(rows):
    return (1 - 0.2 * rows.rents) / (1 + np.exp(-rows.debt - rows.age / 2))


def segmented(rows):
    return pd.concat([plain(rows[rows.rents == 1]), plain(rows[rows.rents == 0])])


def in_place(rows):
    rows.sort_values("debt", inplace=True)
    return plain(rows)


class Scorecard:
    classes_ = np.array([0, 1])

    def predict_proba(self, rows):
        return pd.DataFrame({0: 1 - segmented(rows), 1: segmented(rows)})

    def predict(self, rows):
        return (segmented(rows) > 0.5).astype(int)


Y = (plain(X) > rng.random(200)).to_numpy(int)
MODELS = {
    "segmented": segmented,
    "sorted in place": in_place,
    "sorted by index": lambda rows: segmented(rows).sort_index(kind="stable") if rows.index.is_unique else plain(rows),
    "reset first": lambda rows: segmented(rows.reset_index(drop=True)),
    "new index": lambda rows: pd.Series(plain(rows).to_numpy()),
    "indexed by a column": lambda rows: plain(rows).set_axis(pd.Index(rows.age.argsort().to_numpy(), name="rank")),
    "object": Scorecard(),
    "preprocessed": (lambda rows: plain(rows).to_numpy(), lambda rows: rows.sort_values("age")),
}


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("name", MODELS)
def test_answers_are_aligned_on_their_index(name, index):
    rows, model = X.set_axis(INDEXES[index]), unmask.wrap(MODELS[name])
    assert np.asarray(model.predict(rows.copy())).reshape(200, -1)[:, -1] == pytest.approx(plain(X).to_numpy())


@pytest.mark.parametrize("index", ["default", "shuffled", "repeated"])
@pytest.mark.parametrize("name", ["segmented", "object"])
def test_results_are_those_of_the_aligned_call(name, index):
    rows, own = X.set_axis(INDEXES[index]), X.assign(p=segmented(X)).p
    result = unmask.performance(MODELS[name], rows, Y)
    assert result["auc"] == pytest.approx(roc_auc_score(Y, own)) and result["accuracy"] == np.mean((own > 0.5) == Y)
    found, expected = (
        unmask.explain(model, rows.iloc[20], rows[:30], target=1, scale="probability").values
        for model in (MODELS[name], unmask.wrap(plain, labels=[0, 1], output="probability"))
    )
    assert found == pytest.approx(expected)


LOST = {
    "a small segment": lambda rows: segmented(rows).reset_index(drop=True),
    "a rare class": lambda rows: segmented(rows).to_numpy() / 50,
    "sorted as the data is": lambda rows: plain(rows.sort_values("age")).to_numpy(),
}
CALLS = {
    "performance": unmask.performance,
    "importance": unmask.importance,
    "slices": unmask.slices,
    "fairness": lambda model, rows, y: unmask.fairness(model, rows, y, sensitive=["rents"]),
    "challenge": lambda model, rows, y: unmask.challenge(plain, model, rows, y),
    "effects": lambda model, rows, _: unmask.effects(model, rows),
    "reasons": lambda model, rows, _: unmask.reasons(unmask.wrap(model, threshold=model(rows).mean()), rows, rows, 1),
    "Explainer": lambda model, rows, _: unmask.Explainer(model, rows),
    "drift": lambda model, rows, _: unmask.drift(model, rows[:100], rows[100:]),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("name", LOST)
def test_an_order_that_is_lost_is_refused(name, call):
    order = X.age.argsort().to_numpy()
    with pytest.raises(unmask.ModelError, match="on their order"):
        CALLS[call](LOST[name], X.iloc[order], Y[order])


def test_dropped_rows_are_refused():
    with pytest.raises(unmask.ModelError, match="for each input"):
        unmask.performance(lambda rows: plain(rows[rows.rents == 0]), X, Y)
