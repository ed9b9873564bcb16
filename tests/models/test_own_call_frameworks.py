"""Keras and JAX against the user's own call and a planted answer. KERAS_BACKEND chooses Keras' backend."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import unmask
from unmask.cli.main import main

os.environ.setdefault("KERAS_BACKEND", "jax")
jax, keras = pytest.importorskip("jax"), pytest.importorskip("keras")
ON_TORCH = keras.backend.backend() == "torch"
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), columns=list("abcd")).astype("float32")
WEIGHTS = np.array([[2.0], [0.0], [-1.0], [0.5]], "float32")


def linear_keras(activation=None):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dropout(0.5), keras.layers.Dense(1, activation)])
    model.set_weights([WEIGHTS, np.ones(1)])
    return model


def linear_jax():
    return jax.jit(lambda x: x @ WEIGHTS[:, 0] + 1)


def classifier(activation="softmax"):
    keras.utils.set_random_seed(0)
    layers = keras.layers.Dense(6, "tanh"), keras.layers.BatchNormalization(), keras.layers.Dense(3, activation)
    return keras.Sequential([keras.Input((4,)), *layers])


@pytest.mark.parametrize("make", [linear_keras, linear_jax])
def test_each_gradient_method_finds_the_planted_weights(make):
    model, row, weights = unmask.wrap(make()), ROWS.iloc[0], WEIGHTS[:, 0]
    effects = weights * (row - ROWS[1:12].mean())
    expected = {"gradient": weights, "smoothgrad": weights, "gradient_x_input": weights * row}
    for method, values in (expected | {"integrated_gradients": effects, "shapley": effects}).items():
        e = unmask.explain(model, row, ROWS[1:12], method=method, check=False)
        assert_allclose(e.values, values, atol=1e-4, err_msg=method)
        assert e.output == pytest.approx(row @ weights + 1, abs=1e-5)


def test_a_classifier_gives_its_own_answer_on_every_route_and_stays_as_it_was(tmp_path):
    model = classifier()
    own, before = model.predict(ROWS.to_numpy(), verbose=0), model.get_weights()
    model.save(path := tmp_path / "model.keras")
    stored = pickle.loads(pickle.dumps(unmask.wrap(model)))
    for form in model, model.predict, unmask.wrap(path, trust_pickle=True), stored:
        e = unmask.explain(form, ROWS[:1], ROWS[20:23], method="integrated_gradients", scale="probability")
        assert (e.prediction, e.output) == (own[0].argmax(), pytest.approx(own[0].max(), abs=1e-5))
        assert e.values.sum() == pytest.approx(own[0].max() - own[20:23, e.target].mean(), abs=5e-3)
    many = unmask.explain_many(model, ROWS[:11], ROWS[20:23], scale="probability", check=False)
    assert_allclose(many.output, own[:11].max(axis=1), atol=1e-5)
    changed = unmask.counterfactuals(model, ROWS[:1], ROWS, count=1, budget=600).options[0]
    assert model.predict(np.array([changed.cells], "float32"), verbose=0).argmax() == changed.answer != own[0].argmax()
    assert unmask.audit(model, ROWS, own.argmax(axis=1), budget=1000).performance.value == 1
    assert len(unmask.compare(model, ROWS[:2], ["gradient"], background=ROWS[20:22]).to_frame())
    ROWS.to_csv(rows := tmp_path / "rows.csv", index=False)
    command = ["explain", str(path), str(rows), "--background", str(rows), "--row", "1"]
    assert (main(command), main([*command, "--trust-pickle"])) == (2, 0)
    assert all(map(np.array_equal, before, model.get_weights()))


def test_a_handle_follows_new_weights():
    handle = unmask.wrap(model := linear_keras())
    first = unmask.explain(handle, ROWS[:1], ROWS[1:3], check=False)
    model.set_weights([2 * WEIGHTS, np.ones(1)])
    assert_allclose(unmask.explain(handle, ROWS[:1], ROWS[1:3], check=False).values, 2 * first.values, atol=1e-5)


@pytest.mark.skipif(ON_TORCH, reason="there it is a torch module")
def test_the_loss_says_what_the_outputs_are():
    logits, binary = classifier(None), linear_keras("sigmoid")
    assert unmask.explain(logits, ROWS[:1], ROWS[1:3], check=False).prediction is None
    logits.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    binary.compile(loss="binary_crossentropy")
    e = unmask.explain(logits, ROWS[:1], ROWS[1:3], check=False)
    assert e.prediction == logits.predict(ROWS[:1], verbose=0).argmax()
    e = unmask.explain(binary, ROWS[:1], ROWS[1:3], 1, check=False)
    assert (e.scale, e.output) == ("log-odds", pytest.approx(ROWS.iloc[0] @ WEIGHTS[:, 0] + 1, abs=1e-4))


def corner(pixels):
    return pixels[:, :8, :8, 0].mean(axis=(1, 2))


def test_an_image_has_gradients_and_methods_that_need_layers_say_so():
    pair, white = (jax.jit(corner), lambda image: np.asarray(image, "float32") / 255), Image.new("RGB", (16, 16), "red")
    for method in "auto", "integrated_gradients":
        e = unmask.explain(pair, white, "black", parts=(2, 2), method=method)
        assert_allclose(e.values, [1, 0, 0, 0], atol=1e-5)
    for method in (
        "grad_cam",
        "cam",
        "masked_cam",
        "guided_backprop",
        "lrp",
        "excitation_backprop",
        unmask.Gradient(softplus=1),
    ):
        with pytest.raises(unmask.InputError, match="needs the layers of a torch module"):
            unmask.explain(pair, white, method=method)


def test_several_inputs():
    inputs = {name: keras.Input((2,), name=name) for name in "ab"}
    model = keras.Model(inputs, keras.ops.sum(inputs["a"] - 2 * inputs["b"], axis=1))
    x, background = {"b": np.ones(2), "a": np.ones(2)}, {"b": np.zeros((1, 2)), "a": np.zeros((1, 2))}
    for form in (model, jax.jit(lambda a, b: (a - 2 * b).sum(axis=1)))[ON_TORCH:]:
        for method in "auto", "gradient", "integrated_gradients":
            assert_allclose(unmask.explain(form, x, background, method=method).values, [-2, -2, 1, 1], atol=1e-5)


@pytest.mark.skipif(ON_TORCH, reason="there it is a torch module")
def test_token_ids_are_explained_without_gradients():
    layers = keras.layers.Embedding(5, 1), keras.layers.GlobalAveragePooling1D()
    model = keras.Sequential([keras.Input((2,), dtype="int32"), *layers])
    model.set_weights([np.arange(5.0)[:, None] ** 2])
    assert_allclose(unmask.explain(model, np.array([2, 4]), np.zeros((1, 2), int)).values, [2, 8], atol=1e-5)
    with pytest.raises(unmask.InputError, match="needs gradients"):
        unmask.explain(model, np.array([2, 4]), np.zeros((1, 2), int), method="gradient")
