"""Results with a row for each input keep the user's index, and name rows by it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import unmask

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
NAMED = X.set_axis(pd.Index([f"id-{i // 2}" for i in range(60)], name="customer"))
LINEAR = LinearRegression().fit(X, X @ [1, 2, 3])
INDEXES = [NAMED.index, X.index, pd.MultiIndex.from_product([["x", "y"], pd.date_range("2024-01-01", periods=30)])]


@pytest.mark.parametrize("model", [LINEAR, lambda rows: rows["a"] * rows["b"]], ids=["at once", "one by one"])
@pytest.mark.parametrize("index", INDEXES, ids=["duplicates", "default", "levels"])
def test_the_index_survives_saving_and_selecting(model, index, tmp_path):
    rows = X.set_axis(index).iloc[:12]
    many = unmask.explain_many(model, rows, X[:5])
    frame = many.to_frame()
    pd.testing.assert_index_equal(frame.index, rows.index)
    for key in (slice(None), slice(9, 2, -2), [7, 0, -1], (rows["a"] > 0).to_numpy()):
        some = unmask.load(many[key].save(tmp_path / "some.json"))
        pd.testing.assert_frame_equal(some.to_frame(), frame.iloc[key])
        assert [e.output for e in some] == many.output[key].tolist() and some.summary()
        assert [e.check is None for e in some] == [many[i].check is None for i in np.arange(12)[key]]


def test_a_selection_that_could_mislead_is_refused():
    many = unmask.explain_many(LINEAR, NAMED, X[:5], check=False)
    assert len(many[NAMED["a"] > 0]) == (X["a"] > 0).sum()
    for key in (NAMED["a"].sort_values() > 0, ["id-1"], slice(0, 0)):
        with pytest.raises(unmask.InputError):
            many[key]


def test_pages_name_rows_by_their_labels():
    page = unmask.explain_many(LINEAR, NAMED, X[:5]).to_html()
    assert f"Input {NAMED.index[LINEAR.predict(X).argmax()]} (highest output" in page


def test_texts_in_a_series_keep_their_labels():
    texts = pd.Series(["a good film", "dull"], ["first", "second"])
    corpus = unmask.explain_many(lambda batch: [len(text) for text in batch], texts, check=False)
    assert corpus.to_frame().index.tolist() == ["first"] * 3 + ["second"]


def test_influence_keeps_the_training_index(tmp_path):
    labels = (X["a"] > 0).to_numpy()
    result = unmask.influence(LogisticRegression().fit(X, labels), (NAMED, labels), NAMED[:2], check=False)
    result = unmask.load(result.save(tmp_path / "influence.json"))
    pd.testing.assert_index_equal(result.to_frame().index, NAMED.index)
    assert f"Training example {NAMED.index[result.helpful()[0]]} " in result.summary()


def test_an_audit_names_its_examples():
    rows, labels = NAMED.assign(id=np.arange(60)), np.arange(60) > 29
    audit = unmask.audit(LogisticRegression().fit(rows, labels), rows, labels)
    examples = [example for finding in audit.findings for example in finding.examples]
    assert examples and all(example.name == rows.index[example.row] for example in examples)
