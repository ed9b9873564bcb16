"""ONNX, .skops, pickles and module:attribute."""

import pickle

import joblib
import numpy as np
import pytest
from models.oracles import assert_explains, people
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.utils._testing import TempMemmap, _delete_folder

import unmask

X, Y = people()
NUMBERS = X[["age", "debt"]].astype("float32")
ROW, BACKGROUND = NUMBERS.iloc[[20]], NUMBERS.iloc[:6]


def as_onnx(model, example, folder, zipmap=None):
    pytest.importorskip("onnxruntime")
    options = None if zipmap is None else {"zipmap": zipmap}
    graph = pytest.importorskip("skl2onnx").to_onnx(model, example[:1], options=options)
    (folder / "model.onnx").write_bytes(graph.SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("classes", [["no", "yes"], ["low", "mid", "high"], [1, 2, 3]], ids=str)
@pytest.mark.parametrize(
    "model", [LogisticRegression(), RandomForestClassifier(3, random_state=0), GaussianNB()], ids=str
)
def test_onnx_classes_go_by_label_with_or_without_a_zipmap(model, classes, zipmap, tmp_path):
    y = np.array(classes)[np.digitize(Y["regression"], [0, 1][: len(classes) - 1])]
    model = clone(model).fit(NUMBERS, y)
    e = unmask.explain(as_onnx(model, NUMBERS.to_numpy(), tmp_path, zipmap), ROW, BACKGROUND, classes[0], check=False)
    index = list(model.classes_).index(classes[0])
    assert (e.scale, e.target, e.prediction) == ("probability", classes[0], model.predict(ROW)[0])
    assert_explains(e, lambda rows: model.predict_proba(rows)[:, index], ROW, BACKGROUND)


@pytest.mark.parametrize("unknown", ["ignore", "error"])
def test_onnx_with_an_input_for_each_column(unknown, tmp_path):
    table = X.astype({"debt": "float32", "age": "float32", "job": object}).rename(columns={"age": "age-now"})
    columns = make_column_transformer((OneHotEncoder(handle_unknown=unknown), [1]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(table, Y["binary"])
    path, row = as_onnx(model, table, tmp_path), table.iloc[[20]]
    typed = row.assign(job=row.job.str.title())
    row = typed if unknown == "ignore" else row
    e = unmask.explain(path, typed.iloc[:, ::-1].assign(label="yes"), table[:6], "yes", check=False)
    assert e.scale == "probability"
    assert_explains(e, lambda rows: model.predict_proba(rows)[:, 1], row, table[:6])


def test_an_onnx_session_without_probabilities_is_explained_by_its_margin(tmp_path):
    model = LinearSVC(random_state=0).fit(NUMBERS, Y["binary"])
    path = as_onnx(model, NUMBERS.to_numpy(), tmp_path)
    session = pytest.importorskip("onnxruntime").InferenceSession(path.read_bytes())
    e = unmask.explain(session, ROW, BACKGROUND, "yes", check=False)
    assert e.scale == "margin"
    assert_explains(e, model.decision_function, ROW, BACKGROUND)


def test_an_onnx_regressor_with_two_outputs_is_not_taken_for_a_classifier(tmp_path):
    model = LinearRegression().fit(NUMBERS, np.c_[Y["regression"], X.debt])
    path = as_onnx(model, NUMBERS.to_numpy(), tmp_path)
    e = unmask.explain(path, ROW, BACKGROUND, target=0, check=False)
    assert_explains(e, lambda rows: model.predict(rows)[:, 0], ROW, BACKGROUND)
    with pytest.raises(unmask.InputError, match="takes 2 columns"):
        unmask.explain(path, ROW.assign(label=1), BACKGROUND.assign(label=1))


def test_an_onnx_network_with_a_fixed_batch_size(tmp_path):
    onnx, _ = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    helper, weights = onnx.helper, np.array([[1], [-2], [3]], "float32")
    ports = [[helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [2, w])] for n, w in (("x", 3), ("y", 1))]
    constants = [onnx.numpy_helper.from_array(weights, "w")]
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], "net", *ports, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), tmp_path / "n.onnx")
    np.testing.assert_allclose(unmask.explain(tmp_path / "n.onnx", [1.0, 2, 4]).values, [1, -4, 12], atol=1e-6)


def test_ordinary_models_load_from_skops_without_trust(tmp_path):
    skops = pytest.importorskip("skops.io")
    columns = make_column_transformer((OneHotEncoder(), make_column_selector("job")), remainder=SimpleImputer())
    members = {
        "forest": make_pipeline(columns, SelectKBest(k=4), RandomForestClassifier(3, random_state=0)),
        "boosted": HistGradientBoostingClassifier(max_iter=3, categorical_features=["job"]),
        "neighbours": make_pipeline(columns, CalibratedClassifierCV(KNeighborsClassifier(), cv=2)),
    }
    voting = VotingClassifier(list(members.items()), voting="soft")
    model = GridSearchCV(voting, {}, scoring="roc_auc", cv=StratifiedKFold(2)).fit(X, Y["binary"])
    skops.dump(model, tmp_path / "model.skops")
    e = unmask.explain(tmp_path / "model.skops", X[20:21], X[:6], "yes", check=False)
    assert_explains(e, lambda rows: model.predict_proba(rows)[:, 1], X[20:21], X[:6])


@pytest.mark.parametrize("callee", [_delete_folder, TempMemmap, np.loadtxt])
def test_a_skops_file_that_names_anything_else_needs_trust_even_from_inside_scikit_learn(callee, tmp_path):
    pytest.importorskip("skops.io").dump(FunctionTransformer(callee), tmp_path / "model.skops")
    with pytest.raises(unmask.ModelError, match=f"{callee.__name__}.*--trust-pickle"):
        unmask.wrap(tmp_path / "model.skops")


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["model.pkl", "model.joblib", "model.pt", "model.json", "model"])
def test_a_pickle_is_not_opened_without_trust_whatever_its_name(name, tmp_path):
    (tmp_path / name).write_bytes(pickle.dumps(Touches(tmp_path / "opened")))
    with pytest.raises(unmask.ModelError, match="--trust-pickle"):
        unmask.explain(tmp_path / name, ROW, BACKGROUND)
    assert not (tmp_path / "opened").exists()


def test_a_trusted_pickle_and_a_modules_attribute_load(tmp_path, monkeypatch):
    model = LinearRegression().fit(NUMBERS, Y["regression"])
    joblib.dump(model, tmp_path / "model.joblib", compress=3)
    (tmp_path / "my_saved_model.py").write_text("import joblib\nmodel = joblib.load('model.joblib')")
    monkeypatch.chdir(tmp_path)
    for handle in (unmask.wrap("model.joblib", trust_pickle=True), "my_saved_model:model"):
        assert_explains(unmask.explain(handle, ROW, BACKGROUND, check=False), model.predict, ROW, BACKGROUND)


def test_a_missing_or_unknown_file_is_named(tmp_path):
    with pytest.raises(unmask.ModelError, match="no model file"):
        unmask.wrap(tmp_path / "absent.skops")
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    with pytest.raises(unmask.ModelError, match="not a kind of model file"):
        unmask.wrap(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("why.json", b'{"format": "unmask", "version": 1}', "a saved result"),
        ("config.json", b'{"model_type": "bert"}', "Name its folder"),
        ("other.json", b'{"a": 1}', "not a kind of model file"),
        ("notes.txt", b"trees are tall", "not a kind of model file"),
        ("model.safetensors", b"\x80\x02\0\0\0\0\0\0{}", "weights without a network"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("model.pkl", b"", "is empty"),
        ("model.pkl", pickle.dumps(list(range(99)))[:50], "pickle's format.*damaged"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(unmask.ModelError, match=message):
        unmask.wrap(tmp_path / name, trust_pickle=True)


def test_a_pickle_of_code_that_is_not_installed_names_it(tmp_path):
    (tmp_path / "old.pkl").write_bytes(b"csklearn.ensemble._gb_losses\nBinomialDeviance\n.")
    with pytest.raises(unmask.ModelError, match=r"_gb_losses.*versions that it was saved with"):
        unmask.wrap(tmp_path / "old.pkl", trust_pickle=True)
