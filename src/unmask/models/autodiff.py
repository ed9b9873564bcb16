"""JAX functions and Keras models: networks that give gradients in their input, but show no layers."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, ModelError, require
from unmask.core.model import Model, Output
from unmask.core.protocols import Differentiable, ForwardContext, NeuralNetwork, OutputGradient
from unmask.core.several import Several
from unmask.models.function import unwrap

_UNPADDED = 8  # inputs; JAX compiles once for each size of a batch, so a larger one is padded to a power of two
_OTHER_METHOD = 'Use a method such as "shapley".'


class AutodiffModel(Model, NeuralNetwork):
    is_network = True
    has_layers = False

    @abstractmethod
    def forward(self, batch: Any) -> Any:
        """The outputs for an array, or for Several arrays."""

    @abstractmethod
    def backward(self, points: np.ndarray, output_gradient: np.ndarray) -> Any:
        """The vector-Jacobian product. `output_gradient` is (inputs, outputs)."""

    def to_array(self, batch: Any) -> np.ndarray:
        if isinstance(batch, pd.DataFrame):
            if wrong := [name for name, column in batch.items() if not pd.api.types.is_numeric_dtype(column)]:
                raise InputError(f"{self.name} reads numbers, but column {wrong[0]!r} holds something else.")
            return batch.to_numpy(int if all(dtype.kind in "iu" for dtype in batch.dtypes) else float)
        if (array := np.asarray(batch)).dtype.kind in "OUS":
            raise InputError(f"{self.name} reads numbers. For text, pass a function from a list of texts to scores.")
        return array

    def predict(self, batch: Any) -> np.ndarray:
        batch = batch.map(self.to_array) if isinstance(batch, Several) else self.to_array(batch)
        return np.asarray(self.forward(batch), dtype=float)

    def predict_low_precision(self, batch: Any) -> Any:
        return self.predict(batch)

    def differentiable(self, batch: Any) -> Differentiable:
        if isinstance(batch, Several):
            raise ModelError(f"{self.name} has no gradients in several inputs. {_OTHER_METHOD}")
        return _InputFunction(self, batch)

    def layer(self, name: Any) -> Any:
        raise ModelError(f"Only a torch module shows its layers, and {self.name} is none.")


class _InputFunction:
    """Implements core.protocols.Differentiable."""

    embedded = False
    spans: np.ndarray | None = None
    baseline: tuple[np.ndarray, str] | None = None

    def __init__(self, model: AutodiffModel, original: Any) -> None:
        self._model = model
        self.point = self.to_points(original)[0]

    def to_points(self, batch: Any) -> np.ndarray:
        array = self._model.to_array(batch)
        return array.astype(np.promote_types(array.dtype, np.float32))

    def backward(
        self, points: np.ndarray, output_gradient: OutputGradient, context: ForwardContext | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if context is not None:
            raise ModelError(f"This changes the layers of a torch module, and {self._model.name} is none.")
        points = points.astype(self.point.dtype)
        outputs = self._model.predict(points).reshape(len(points), -1)
        return outputs, np.array(self._model.backward(points, output_gradient(outputs)), dtype=points.dtype)


def _scores(output: Any) -> Any:
    if isinstance(output := unwrap(output), dict | list | tuple):
        raise ModelError(f"The model returns {len(output)} outputs. Pass one that returns the scores alone.")
    return output


class _Compiled:
    """A JAX function of weights and a batch, and its vector-Jacobian product."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        jax = require("jax")

        def forward(weights: Any, batch: Any) -> Any:
            return _scores(function(weights, batch))

        def backward(weights: Any, points: Any, output_gradient: Any) -> Any:
            outputs, product = jax.vjp(partial(forward, weights), points)
            return product(output_gradient.reshape(outputs.shape).astype(outputs.dtype))[0]

        self._map = jax.tree.map
        self.forward, self.backward = (partial(self._padded, jax.jit(step)) for step in (forward, backward))

    def _padded(self, step: Callable[..., Any], count: int, weights: Any, *batches: Any) -> np.ndarray:
        if count <= _UNPADDED:
            return np.asarray(step(weights, *batches))
        rows = np.arange(2 ** (count - 1).bit_length()) % count
        result = np.asarray(step(weights, *self._map(lambda batch: batch[rows], batches)))
        return result[:count] if result.shape[:1] == rows.shape else result


class JaxFunction(AutodiffModel):
    """A function from `jax.jit`."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.name = getattr(function, "__name__", "function").replace("<lambda>", "function")
        self._of_several = _Compiled(lambda _, arguments: function(*arguments[0], **arguments[1]))
        self._of_one = _Compiled(lambda _, batch: function(batch))

    def forward(self, batch: Any) -> Any:
        if isinstance(batch, Several):
            return self._of_several.forward(len(batch), None, batch.arguments(self._function))
        return self._of_one.forward(len(batch), None, batch)

    def backward(self, points: np.ndarray, output_gradient: np.ndarray) -> Any:
        return self._of_one.backward(len(points), None, points, output_gradient)

    def __reduce__(self) -> tuple[Any, ...]:
        return JaxFunction, (self._function,), _options(self)


class KerasModel(AutodiffModel):
    """On the JAX or TensorFlow backend. On torch's, a Keras model is a torch module."""

    def __init__(self, model: Any) -> None:
        keras = require("keras")
        self._model, self.name = model, model.name
        if not model.built:
            raise ModelError(f"{self.name} has no weights yet. Train it or load its weights first.")
        self.output = _output_of_loss(model)
        # Keras rounds the input of an embedding, so that its gradient is zero.
        self.has_gradients = not any(isinstance(layer, keras.layers.Embedding) for layer in model._flatten_layers())
        self._compiled = _Compiled(self._stateless_call) if keras.backend.backend() == "jax" else None

    def _stateless_call(self, weights: Any, batch: Any) -> Any:
        return self._model.stateless_call(*weights, batch, training=False)[0]

    def _weights(self) -> list[list[Any]]:
        groups = self._model.trainable_variables, self._model.non_trainable_variables
        return [[variable.value for variable in group] for group in groups]

    def forward(self, batch: Any) -> Any:
        inputs = batch
        if isinstance(batch, Several):
            inputs = list(batch.batches) if batch.names is None else batch.as_given()
        if self._compiled:
            return self._compiled.forward(len(batch), self._weights(), inputs)
        return _scores(self._model(inputs, training=False))

    def backward(self, points: np.ndarray, output_gradient: np.ndarray) -> Any:
        if self._compiled:
            return self._compiled.backward(len(points), self._weights(), points, output_gradient)
        tf = require("tensorflow")
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(leaf := tf.constant(points))
            outputs = _scores(self._model(leaf, training=False))
        output_gradient = tf.cast(output_gradient.reshape(outputs.shape), outputs.dtype)
        return tape.gradient(outputs, leaf, output_gradient, unconnected_gradients="zero")

    def ends_in_sigmoid(self, batch: Any) -> bool | None:
        last = self._model
        while hasattr(last, "outputs"):
            last = last.outputs[0]._keras_history.operation
        activation = getattr(getattr(last, "activation", None), "__name__", None)
        return "sigmoid" in activation if activation and type(last).__module__.startswith("keras.") else None

    def cost(self, batch: Any) -> float:
        shape = np.shape(batch.batches[0] if isinstance(batch, Several) else batch)[1:]
        return float((self._model.count_params() + 2e4) * (max(shape) if len(shape) > 1 else 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return KerasModel, (self._model,), _options(self)


def _options(handle: Model) -> dict[str, Any]:
    """The state of a handle without its compiled functions, which do not pickle."""
    return {name: value for name, value in vars(handle).items() if not isinstance(value, _Compiled)}


def _output_of_loss(model: Any) -> Output | None:
    """What the loss that the model was compiled with says about its outputs."""
    loss: Any = getattr(model, "loss", None)
    name = (loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)).lower()
    if "crossentropy" not in name:
        return None
    config: dict[str, Any] = getattr(loss, "get_config", dict)()
    if not config.get("from_logits"):
        return "probability"
    if not name.startswith("binary"):
        return "logits"
    width = getattr(model, "output_shape", (None,))[-1]  # a subclass does not state it
    return None if width is None else "logits" if width == 1 else "multi-label"
