"""The background never changes what the row means. The oracle is the user's own call on the untouched row."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression

import unmask

WEIGHTS = np.array([3.0, -2.0, 0.5, 0.0])
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=list("abcd"))
REVERSED = TABLE[list("dcba")][:20]
CITIES = np.resize(["Rome", "Paris", "Oslo"], len(TABLE))


def by_position(rows):
    return rows.to_numpy() @ WEIGHTS


def by_code(rows):
    return 10.0 * rows.city.cat.codes + rows.a


def with_cities(categories):
    return TABLE.assign(city=pd.Categorical(CITIES, categories))


@pytest.mark.parametrize("model", [by_position, LinearRegression().fit(TABLE.to_numpy(), by_position(TABLE))])
@pytest.mark.parametrize("row", [TABLE.iloc[[30]], TABLE.iloc[30]], ids=["frame", "series"])
def test_a_row_keeps_its_column_order(model, row):
    explanation = unmask.explain(model, row, REVERSED)
    assert explanation.parts == tuple("abcd")
    assert explanation.output == pytest.approx(by_position(TABLE)[30])
    assert explanation.values == pytest.approx(WEIGHTS * (TABLE.iloc[30] - TABLE[:20].mean()).to_numpy(), abs=1e-9)
    assert any("another order" in note for note in explanation.notes) == (model is not by_position)


def test_many_rows_and_counterfactuals_keep_their_column_order():
    assert unmask.explain_many(by_position, TABLE[30:], REVERSED).output == pytest.approx(by_position(TABLE[30:]))
    result = unmask.counterfactuals(by_position, TABLE.iloc[[30]], REVERSED, target=(None, -3), count=1)
    assert result.value == pytest.approx(by_position(TABLE)[30])


def test_a_dict_takes_the_order_of_the_background():
    explanation = unmask.explain(by_position, REVERSED.iloc[3].to_dict(), TABLE)
    assert explanation.output == pytest.approx(by_position(TABLE)[3])


@pytest.mark.parametrize(
    "background",
    [with_cities(["Oslo", "Paris", "Rome"]), with_cities(["Bern", "Oslo", "Paris", "Rome"]), TABLE.assign(city=CITIES)],
    ids=["reordered", "unused category", "strings"],
)
def test_a_row_keeps_its_category_codes(background):
    rows = with_cities(["Rome", "Paris", "Oslo"])
    explanation = unmask.explain(by_code, rows.iloc[[3]], background)
    assert explanation.output == pytest.approx(by_code(rows)[3])
    assert explanation.base == pytest.approx(by_code(rows).mean())


def test_codes_that_cannot_be_kept_are_refused():
    row = with_cities(["Rome", "Paris", "Oslo"]).iloc[[3]].assign(city=pd.Categorical(["Rome"]))
    with pytest.raises(unmask.ModelError, match="answers otherwise once the column 'city'"):
        unmask.explain(by_code, row, with_cities(["Oslo", "Paris", "Rome"]))


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csr_array])
@pytest.mark.parametrize(
    "function",
    [
        lambda rows: rows @ WEIGHTS,
        lambda rows: rows.toarray() @ WEIGHTS,
        lambda rows: rows @ WEIGHTS + (0 if sparse.issparse(rows) else 100),
    ],
    ids=["takes both", "needs sparse", "answers arrays otherwise"],
)
def test_a_function_takes_sparse_rows(container, function):
    dense = TABLE.clip(lower=0).to_numpy()
    rows = container(dense)
    explanation = unmask.explain(function, rows[3], rows[:20])
    assert explanation.output == pytest.approx(dense[3] @ WEIGHTS)
    assert explanation.values == pytest.approx(WEIGHTS * (dense[3] - dense[:20].mean(axis=0)), abs=1e-9)
