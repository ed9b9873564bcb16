"""The forms in which people hold their inputs give the plain form's result, or a message that names the cause."""

import docs_fixtures
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression
from torch.utils.data import DataLoader, TensorDataset

import unmask

X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "b", "c"])
WEIGHTS = np.array([1.0, 10, 100])
MODEL = LinearRegression().fit(X, X @ WEIGHTS)
TURNED = X[["c", "b", "a"]]
EXPECTED = ((X - X.mean()) * WEIGHTS).to_numpy()
PAIRS = [("Where is Tom ?", "Tom is in Oslo ."), ("She drank tea", "the food was awful")] * 10
TABLE = pd.DataFrame(PAIRS, columns=["text", "text_pair"])


@pytest.fixture(scope="module")
def tasks():
    return docs_fixtures.text_tasks()


@pytest.fixture(scope="module")
def ranker(tasks):
    return tasks["cross-encoder/ms-marco-MiniLM-L6-v2"]


@pytest.mark.parametrize(
    "rows",
    [[row for _, row in TURNED.iterrows()], list(TURNED.itertuples()), TURNED.to_records(index=False)],
    ids=["series", "named tuples", "records"],
)
def test_names_count_in_every_form_of_row(rows):
    np.testing.assert_allclose(unmask.explain(MODEL, rows[4], rows).values, EXPECTED[4])
    np.testing.assert_allclose(unmask.explain_many(MODEL, rows, X, check=False).values, EXPECTED)


def test_an_array_beside_a_table_in_another_order_is_refused():
    for row, background in ((TURNED.to_numpy()[0], TURNED), (TURNED.iloc[0], TURNED.to_numpy())):
        with pytest.raises(unmask.InputError, match="not clear which order"):
            unmask.explain(MODEL, row, background)
    for row, background in ((X.to_numpy()[0], X), (TURNED.iloc[0].to_dict(), X.to_numpy())):
        np.testing.assert_allclose(unmask.explain(MODEL, row, background).values, EXPECTED[0])


@pytest.mark.parametrize(("background", "cause"), [("train.csv", "Read the file"), (object(), "not a object")])
def test_what_is_no_table_is_named(background, cause):
    with pytest.raises(unmask.InputError, match=cause):
        unmask.explain(MODEL, X[:1], background)


def test_a_loader_is_named():
    net, data = torch.nn.Linear(3, 2), TensorDataset(torch.ones(30, 3), torch.zeros(30))
    for call in (unmask.explain_many, unmask.compare, lambda *given: unmask.audit(*given, [0, 1] * 15)):
        with pytest.raises(unmask.InputError, match="DataLoader gives batches"):
            call(net, DataLoader(data, 10))
    with pytest.raises(unmask.InputError, match="without their labels"):
        unmask.audit(net, list(data), [0, 1] * 15)


def test_a_table_of_pairs_is_explained_as_pairs(ranker):
    expected = unmask.explain_many(ranker, PAIRS[:2], method="occlusion", check=False)
    for pairs in (TABLE[:2].iloc[:, ::-1], np.array(PAIRS[:2])):
        found = unmask.explain_many(ranker, pairs, method="occlusion", check=False)
        pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


@pytest.mark.parametrize("pairs", [PAIRS, TABLE, TABLE.to_dict("records"), np.array(PAIRS)])
def test_audit_and_influence_say_that_they_take_no_pairs(ranker, pairs):
    with pytest.raises(unmask.InputError, match="pairs of texts, and an audit takes single"):
        unmask.audit(ranker, pairs, [0, 1] * 10)
    with pytest.raises(unmask.InputError, match="pairs of texts, and influence takes single"):
        unmask.influence(ranker, (pairs, [0, 1] * 10))


def test_influence_never_drops_the_second_text_of_a_record(ranker):
    with pytest.raises(unmask.InputError, match="pairs of texts"):
        unmask.influence(ranker, TABLE.assign(label=[0, 1] * 10).to_dict("records"))


@pytest.mark.parametrize("blank", [np.nan, None, " "])
def test_a_blank_text_is_named_before_any_work(ranker, blank, monkeypatch):
    monkeypatch.setattr(ranker[0], "forward", lambda **_: pytest.fail("The model was asked."))
    with pytest.raises(unmask.InputError, match=r"Input 1 .* empty or missing"):
        unmask.explain_many(ranker, ["the food", blank])


def test_many_inputs_and_a_comparison_take_a_foil(tasks):
    model, text = tasks["distilbert/distilbert-base-uncased"], "She drank a [MASK] of tea ."
    alone, against = (
        unmask.explain(model, text, target="cup", method="occlusion", check=False, foil=foil)
        for foil in (None, "glass")
    )
    many = unmask.explain_many(model, [text], target="cup", method="occlusion", check=False, foil="glass")
    compared = unmask.compare(model, [text], "occlusion", target="cup", foil="glass")
    assert not np.allclose(alone.values, against.values)
    for found in (many[0], compared.examples[0]):
        np.testing.assert_allclose(found.values, against.values, atol=1e-6)


def test_a_comparison_leaves_out_what_is_excluded():
    excluded = ["lime", "lemna", "coarse_to_fine", "prefix_occlusion"]
    assert unmask.compare(MODEL, X, count=1, exclude=excluded).methods == ("shapley", "occlusion", "random")
