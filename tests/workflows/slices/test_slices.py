import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multioutput import MultiOutputClassifier

import unmask
from unmask.report.words import flat


def table(size=3000, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"a": rng.normal(size=size), "b": rng.normal(size=size), "branch": rng.integers(0, 25, size)})
    return rows.set_axis([f"case {i}" for i in range(size)]), rng


def two_rules(rows):
    """Reads b in branch 7 and a everywhere else."""
    return expit(5 * np.where(rows["branch"] == 7, rows["b"], rows["a"]))


@pytest.fixture(scope="module")
def planted():
    rows, rng = table()
    labels = rng.random(len(rows)) < expit(5 * np.where(rows.branch == 7, -rows.b, rows.a))
    return rows, labels.astype(int), unmask.slices(two_rules, rows, labels.astype(int))


def test_a_slice_has_the_figures_of_the_users_own_call(planted):
    rows, labels, result = planted
    wrong, inside, found = (two_rules(rows) > 0.5) != labels, (rows.branch == 7).to_numpy(), result.slices[0]
    assert found.description == "branch is 7" and found.rows.tolist() == np.flatnonzero(inside).tolist()
    assert [result.error, found.error, found.rest] == pytest.approx(
        [wrong.mean(), wrong[inside].mean(), wrong[~inside].mean()]
    )
    assert sum(confusion.times for confusion in found.confusions) == wrong[inside].sum()
    assert [concern.level for concern in result.concerns] == ["medium"] and "branch is 7" in result.headline
    assert f"of those held out is {result.amount(found.held_out)}," in result.headline


def test_it_says_what_the_model_leans_on_there(planted):
    reliance = {part.part: part for part in planted[2].slices[0].reliance}
    assert set(reliance) == {"b", "branch"} and reliance["b"].here > 10 * reliance["b"].overall


def test_the_worst_errors_are_the_most_confident_and_have_reasons(planted):
    rows, labels, result = planted
    order = np.argsort(-np.abs(two_rules(rows) - labels))
    assert [mistake.row for mistake in result.mistakes] == order[:5].tolist()
    worst = result.slices[0].mistakes[0]
    assert worst.name == rows.index[worst.row] and worst.explanation.data == tuple(rows.iloc[worst.row])
    assert worst.explanation.prediction == 1 - labels[worst.row]


def test_it_saves_and_loads(planted, tmp_path):
    result = planted[2]
    again = unmask.load(result.save(tmp_path / "slices.json"))
    assert again.to_html() == result.to_html() and again.to_frame().equals(result.to_frame())
    assert result.save(tmp_path / "slices.svg").stat().st_size


@pytest.mark.parametrize("threshold", [0.5, 0.05])
def test_a_sound_model_raises_no_serious_concern_at_any_cut_off(threshold):
    rows, rng = table()
    labels = (rng.random(len(rows)) < expit(2 * rows.a - 2)).astype(int)
    model = LogisticRegression().fit(rows, labels)
    result = unmask.slices(unmask.wrap(model, threshold=threshold), rows, labels, examples=False)
    assert result.error == pytest.approx(np.mean((model.predict_proba(rows)[:, 1] > threshold) != labels))
    assert result.slices and [concern.level for concern in result.concerns] == ["low"]


def test_a_regressors_slice_has_its_bias_and_a_one_hot_group_is_one_column():
    rows, rng = table()
    rows = pd.get_dummies(rows.assign(branch=rows.branch.map("n{}".format)), dtype=float)
    model = LinearRegression().fit(rows, 2 * rows.a)
    labels = 2 * rows.a + rng.normal(0, 0.3, len(rows)) + 4 * rows.branch_n3
    (found,) = unmask.slices(model, rows, labels).slices
    assert found.description == "branch is “n3”" and found.bias == pytest.approx(-4, abs=0.1)
    assert found.reliance[0].part == "a" and found.mistakes[0].explanation.parts == ("a", "b", "branch")


def test_with_several_labels_the_wrong_one_is_explained():
    rows, _ = table(1500)
    labels = np.column_stack([rows.a > 0, rows.b > 0]).astype(int)
    model = MultiOutputClassifier(LogisticRegression()).fit(rows, labels)
    labels[rows.branch == 4, 1] ^= 1
    found = unmask.slices(model, rows, labels).slices[0]
    assert found.description == "branch is 4" and found.error == pytest.approx(0.5, abs=0.03)
    assert found.mistakes[0].explanation.target == 1


def sentiment(texts):
    scores = expit([3.0 * text.split().count("good") - 2 * text.split().count("bad") for text in texts])
    return np.column_stack([1 - scores, scores])


def reviews(size):
    rng = np.random.default_rng(0)
    positive, negated = rng.random(size) < 0.5, rng.random(size) < 0.05
    texts = [
        f"secret{i} was {'not' if n else rng.choice(['quite', 'very', 'so'])} {'good' if p else 'bad'}"
        for i, (p, n) in enumerate(zip(positive, negated, strict=True))
    ]
    return texts, np.where(positive ^ negated, "pos", "neg")


def test_without_examples_no_text_is_held():
    result = unmask.slices(sentiment, *reviews(600), examples=False)
    assert [found.description for found in result.slices] == ["“not” occurs"]
    assert {part.part for part in result.slices[0].reliance} <= {"“good”", "“bad”"}
    assert "secret" not in result.to_json()


def test_errors_are_shown_where_no_slice_is_confirmed():
    texts, labels = ["good", "bad", "not good", ""], ["pos", "neg", "neg", "pos"]
    result = unmask.slices(sentiment, texts, labels)
    assert not result.slices and not result.concerns and [mistake.row for mistake in result.mistakes] == [2, 3]
    assert result.mistakes[0].explanation.prediction == "pos" and result.mistakes[1].failure
    assert "Text 2 is labelled “neg”, but the model answered “pos”" in flat(result.page().blocks[2].caption)


def test_images_are_sliced_by_class_and_brightness():
    rng = np.random.default_rng(0)
    shown, dim = rng.integers(0, 3, 900), rng.random(900) < 0.1
    images = rng.uniform(0.5, 0.6, (900, 1, 9, 9)).astype(np.float32)
    for image, place in zip(images, shown, strict=True):
        image[0, 1, 3 * place + 1] = 1
    images[dim] *= 0.3

    def model(batch):
        marks = np.asarray(batch)[:, 0, 1, 1::3]
        scores = np.exp(20 * marks * [1, 1, 0.2] * (marks > 0.7) + [0.1, 0, -9])
        return scores / scores.sum(axis=1, keepdims=True)

    result = unmask.slices(model, images, shown)
    assert result.mistakes[0].picture.shape[2] == 3 and "<img" in result.to_html()
    assert result.slices[0].description == "the true class is 2" and result.slices[0].confusions[0].answer == "class 0"
    assert result.slices[1].description.startswith(("brightness is at most", "contrast is at most", "sharpness is at"))
    assert dim[result.slices[1].rows].mean() > 0.9


def test_metadata_of_the_wrong_length_and_missing_labels_are_refused():
    rows, _ = table(50)
    with pytest.raises(unmask.InputError, match="metadata values must be one value for each of the 50"):
        unmask.slices(two_rules, rows, rows.a > 0, metadata={"site": [1, 2]})
    with pytest.raises(unmask.InputError, match="no labels"):
        unmask.slices(two_rules, rows, None)
