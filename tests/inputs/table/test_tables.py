import numpy as np
import pandas as pd
import pytest
from models.oracles import assert_explains, people
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import unmask
from unmask.readers.table import read_table

X, Y = people()
ROW, BACKGROUND = X.iloc[[20]], X.iloc[:6]


def one_hot(table, *names, unknown="ignore"):
    columns = make_column_transformer((OneHotEncoder(handle_unknown=unknown), list(names)), remainder="passthrough")
    return make_pipeline(columns, LinearRegression()).fit(table, Y["regression"])


MODEL = one_hot(X, "job")


def explain(model, row, background=BACKGROUND, **options):
    return unmask.explain(model, row, background, check=False, **options)


@pytest.mark.parametrize(
    "row",
    [
        ROW.iloc[0],
        dict(ROW.iloc[0]),
        ROW.to_dict("records"),
        ROW.to_dict("list"),
        list(ROW.iloc[0]),
        ROW.to_numpy(),
        ROW.astype(str),
        ROW.astype({"job": "category"}),
        ROW.convert_dtypes(),
        ROW.assign(label=1).set_axis(["x"]),
        ROW.rename(columns=lambda name: f" {name.upper()}"),
    ],
)
def test_every_spelling_of_a_row_gives_the_same_answer(row):
    e = explain(MODEL, row)
    assert e.data == tuple(ROW.iloc[0])
    assert_explains(e, MODEL.predict, ROW, BACKGROUND)


def test_columns_are_matched_by_name_and_not_by_position():
    e = explain(MODEL, ROW[["debt", "age", "job"]], BACKGROUND[["job", "debt", "age"]])
    assert_explains(e, MODEL.predict, ROW, BACKGROUND)
    e = explain(lambda rows: rows.to_numpy() @ [1, 10], {"b": 5, "a": 2}, pd.DataFrame({"a": [1], "b": [3]}))
    assert dict(zip(e.parts, e.values, strict=True)) == {"a": 1, "b": 20}


def test_numbered_columns_in_another_order_are_matched_by_number():
    e = explain(lambda rows: np.asarray(rows) @ [1, 10], pd.Series({1: 5, 0: 2}), pd.DataFrame([[1, 3]]))
    assert dict(zip(e.parts, e.values, strict=True)) == {"x0": 1, "x1": 20}


@pytest.mark.parametrize(
    ("row", "background", "cause"),
    [
        (ROW.drop(columns="debt"), BACKGROUND, "The row lacks the column 'debt'"),
        (ROW, BACKGROUND.drop(columns="job"), "The background lacks the column 'job'"),
        (pd.concat([ROW, ROW.age], axis=1), BACKGROUND, "duplicate or ambiguous column 'age'"),
        (ROW.assign(age="old"), BACKGROUND, "The row has 'old' in column 'age'"),
        (ROW, BACKGROUND.assign(age="?"), r"The background has '\?' in column 'age'"),
        (ROW.assign(debt=None), BACKGROUND, "The row has a missing or infinite value in column 'debt'"),
        (ROW.assign(job=None), BACKGROUND.assign(age=[1, 2, np.inf, 4, 5, 6]), "Row 2 of the background.*'age'"),
        (ROW.assign(debt=np.nan), BACKGROUND.assign(debt=np.nan), "The row has a missing.*'debt'"),
        ([1, "clerk"], BACKGROUND, "has 2 columns"),
        (X[:2], BACKGROUND, "one row to explain, not 2"),
        (ROW, None, "rows of real data"),
        (ROW, X[:0], "no rows"),
        ("a text", BACKGROUND, "reads rows of a table"),
    ],
)
def test_missing_or_duplicate_names_and_other_bad_rows_are_refused_with_their_cause(row, background, cause):
    with pytest.raises(unmask.InputError, match=cause):
        explain(MODEL, row, background)


def test_respelt_categories_are_matched_and_reported_in_one_note():
    spaced = X.assign(job=" " + X.job, town=np.where(X.debt > 0, "Łódź", "New York"), floor=X.age // 30)
    model = one_hot(spaced, "job", "town", "floor", unknown="error")
    retyped = spaced.assign(job=X.job, town=spaced.town.str.upper(), floor=spaced.floor.astype(str))
    e = explain(model, retyped[20:21], retyped[:6])
    assert_explains(e, model.predict, spaced[20:21], spaced[:6])
    (note,) = e.notes
    assert "'job', 'town', 'floor' were matched" in note


def test_a_category_the_model_never_saw_is_named_unless_it_is_allowed():
    row = ROW.assign(job="pilott")
    with pytest.raises(unmask.InputError, match=r"'pilott' in column 'job'.*Did you mean 'pilot'"):
        explain(MODEL, row)
    e = explain(unmask.wrap(MODEL, allow_unseen=True), row)
    assert_explains(e, MODEL.predict, row, BACKGROUND)
    assert e.notes == ("The data has values that the model never saw, or ignores: 'pilott' in 'job'.",)


def test_unseen_categories_in_the_background_are_reported_and_refused_if_all_are():
    with_unseen = BACKGROUND.assign(job=["cook", *BACKGROUND.job[1:]])
    e = explain(MODEL, ROW, with_unseen)
    assert_explains(e, MODEL.predict, ROW, with_unseen)
    assert "'cook' in 'job'" in e.notes[0]
    with pytest.raises(unmask.InputError, match="The background has '7'"):
        explain(MODEL, ROW, BACKGROUND.assign(job=7))


def test_an_empty_column_of_categories_reaches_the_model_as_missing_text():
    e = explain(MODEL, ROW.assign(job=np.nan), BACKGROUND.assign(job=np.nan))
    assert e.output == pytest.approx(MODEL.predict(ROW.assign(job="none of them"))[0])


@pytest.mark.parametrize(("columns", "header"), [(list(X), True), (list(X), False), (["id", *X], False)])
def test_a_file_need_not_hold_the_columns_that_the_model_drops(columns, header, tmp_path):
    table = X.assign(id=range(len(X)))[["id", *X]]
    steps = make_column_transformer((OneHotEncoder(), ["job"]), ("passthrough", ["age", "debt"]))
    model = make_pipeline(steps, LinearRegression()).fit(table, Y["regression"])
    table[columns].to_csv(tmp_path / "rows.csv", index=False, header=header)
    rows = read_table(tmp_path / "rows.csv", unmask.wrap(model).schema).frame
    assert_explains(explain(model, rows[20:21], rows[:6]), model.predict, ROW, BACKGROUND)


TYPED = pd.DataFrame(
    {
        "when": pd.to_datetime(["2024-01-01", "2024-01-05", None, "2024-01-31"]),
        "size": pd.Categorical(["S", "L", None, "M"], ["S", "M", "L"], ordered=True),
        "name": ["a", None, "ccc", "dd"],
        "count": pd.array([1, None, 3, 8], dtype="Int64"),
        "flag": [True, False, False, True],
        "share": np.array([0.1, np.nan, 0.3, 0.7], dtype="float32"),
    }
)


def reads_every_type(rows):
    assert rows.dtypes.equals(TYPED.dtypes)
    number = rows["when"].dt.day.fillna(-1) * rows["size"].cat.codes + rows["name"].str.len().fillna(9) * rows["flag"]
    return (number + rows["count"].fillna(-5) * rows["share"].fillna(2)).to_numpy(float)


@pytest.mark.parametrize("at", range(4))
def test_text_columns_dates_and_missing_values_keep_their_types_in_every_call(at):
    for row in (TYPED.iloc[[at]], TYPED.iloc[at], dict(TYPED.iloc[at])):
        e = explain(reads_every_type, row, TYPED)
        assert [cell is None for cell in e.data] == TYPED.iloc[at].isna().tolist()
    assert_explains(e, reads_every_type, TYPED.iloc[[at]], TYPED)


def test_a_typed_date_is_read_only_where_it_is_unambiguous():
    row = dict(TYPED.iloc[3])
    assert explain(reads_every_type, row | {"when": "2024-01-31"}, TYPED).output == reads_every_type(TYPED)[3]
    with pytest.raises(unmask.InputError, match="01/02/2024"):
        explain(reads_every_type, row | {"when": "01/02/2024"}, TYPED)


def test_a_fraction_is_not_rounded_to_the_backgrounds_whole_numbers():
    assert explain(lambda rows: rows["a"], {"a": 2.5}, pd.DataFrame({"a": [1, 2]})).values == [1]


def test_a_function_may_overwrite_its_batch_without_touching_the_users_data():
    def overwriting(rows):
        rows *= 2
        return rows.sum(axis=1)

    for background in (pd.DataFrame([[1.0, 2.0]]), pd.DataFrame({"a": [1.0], "b": [2.0]})):
        row = background + 1
        np.testing.assert_array_equal(explain(overwriting, row, background).values, [2, 2])
        assert (row.to_numpy().tolist(), background.to_numpy().tolist()) == ([[2, 3]], [[1, 2]])


@pytest.mark.parametrize(
    ("parts", "label"), [({"person": ["age", "JOB"]}, "person"), ([["age", "job"]], "age + job"), ({"p": [0, 1]}, "p")]
)
def test_a_group_of_columns_is_one_player(parts, label):
    def product(rows):
        return rows.age * rows.debt * rows.job.map({"clerk": 1, "nurse": 2, "pilot": 4})

    e = explain(product, ROW, parts=parts)
    assert e.parts == (label, "debt")
    assert_explains(e, product, ROW, BACKGROUND, [["age", "job"], ["debt"]])


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"a": ["age"], "b": ["age", "job"]}, "in two groups"),
        ({"a": ["height"]}, "'height'"),
        ({"a": []}, "empty"),
        ({"debt": ["age"]}, "both named"),
        ("word", "no text column"),
        ("line", "groups such as"),
    ],
)
def test_bad_groups_are_refused(parts, cause):
    with pytest.raises(unmask.InputError, match=cause):
        explain(MODEL, ROW, parts=parts)


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummy_columns_vary_as_one_feature(drop_first):
    dummies = pd.get_dummies(X, drop_first=drop_first).assign(has_car=X.age > 30, has_loan=X.debt > 0)
    jobs, model = list(dummies.filter(like="job_")), LinearRegression().fit(dummies, Y["regression"])
    row, background = dummies[dummies.job_pilot][:1], dummies[:40]

    def valid_only(rows):
        assert rows[jobs].sum(axis=1).max() <= 1
        return model.predict(rows)

    e = explain(valid_only, row, background)
    assert (e.parts, e.data[2]) == (("age", "debt", "job", "has_car", "has_loan"), "pilot")
    assert_explains(e, model.predict, row, background, [["age"], ["debt"], jobs, ["has_car"], ["has_loan"]])
    assert explain(model, row, background, parts="column").parts == tuple(dummies)


def test_the_check_takes_values_by_name_and_ignores_a_dropped_column():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 13)), columns=[*"abcdefghijkl", "id"])
    columns = make_column_transformer(("drop", ["id"]), remainder="passthrough")
    model = make_pipeline(columns, LinearRegression()).fit(table, table.iloc[:, :12].sum(axis=1))
    values = (table.iloc[0] - table.mean()).iloc[::-1]
    assert unmask.check(model, table[:1], values, table).verdict == "faithful"
    assert unmask.check(model, table[:1], -values, table).verdict == "unfaithful"
