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


class AutodiffModel(Model, NeuralNetwork):
    is_network = True
    has_layers = False

    @abstractmethod
    def forward(self, batch: Several) -> Any: ...

    @abstractmethod
    def backward(self, batch: Several, output_gradient: np.ndarray) -> Any:
        """The vector-Jacobian product in each input. `output_gradient` is (rows, outputs)."""

    def to_array(self, batch: Any) -> np.ndarray:
        if isinstance(batch, pd.DataFrame):
            if wrong := [name for name, column in batch.items() if not pd.api.types.is_numeric_dtype(column)]:
                raise InputError(f"{self.name} reads numbers, but column {wrong[0]!r} holds something else.")
            return batch.to_numpy(int if all(dtype.kind in "iu" for dtype in batch.dtypes) else float)
        if (array := np.asarray(batch)).dtype.kind in "OUS":
            raise InputError(f"{self.name} reads numbers. For text, pass a function from a list of texts to scores.")
        return array

    def to_arrays(self, batch: Any) -> Several:
        return (batch if isinstance(batch, Several) else Several((batch,), None)).map(self.to_array)

    def predict(self, batch: Any) -> np.ndarray:
        return np.asarray(self.forward(self.to_arrays(batch)), dtype=float)

    def differentiable(self, batch: Any) -> Differentiable:
        return _InputFunction(self, batch)

    def layer(self, name: Any) -> Any:
        raise ModelError(f"Only a torch module shows its layers, and {self.name} is none.")


class _InputFunction:
    """Implements core.protocols.Differentiable. Several inputs are laid end to end."""

    embedded = False
    spans: np.ndarray | None = None
    baseline: tuple[np.ndarray, str] | None = None

    def __init__(self, model: AutodiffModel, original: Any) -> None:
        self._model, self._original = model, model.to_arrays(original)
        self.point = self.to_points(original)[0]

    def to_points(self, batch: Any) -> np.ndarray:
        arrays = self._model.to_arrays(batch).batches
        array = arrays[0] if len(arrays) == 1 else np.hstack([own.reshape(len(own), -1) for own in arrays])
        return array.astype(np.promote_types(array.dtype, np.float32))

    def backward(
        self, points: np.ndarray, output_gradient: OutputGradient, context: ForwardContext | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        if context is not None:
            raise ModelError(f"This changes the layers of a torch module, and {self._model.name} is none.")
        count, originals = len(points), self._original.batches
        flat = points.astype(self.point.dtype).reshape(count, -1)
        pieces = zip(np.hsplit(flat, np.cumsum([own.size for own in originals])[:-1]), originals, strict=True)
        batch = Several(tuple(piece.reshape(count, *own.shape[1:]) for piece, own in pieces), self._original.names)
        outputs = self._model.predict(batch).reshape(count, -1)
        gradients = Several(tuple(self._model.backward(batch, output_gradient(outputs))), None)
        return outputs, self.to_points(gradients).astype(self.point.dtype)


def _scores(output: Any) -> Any:
    if isinstance(output := unwrap(output), dict | list | tuple):
        raise ModelError(f"The model returns {len(output)} outputs. Pass one that returns the scores alone.")
    return output


class _Compiled:
    """A JAX function of weights and a batch, and its vector-Jacobian product in each of the batch's inputs."""

    def __init__(self, function: Callable[[Any, Several], Any]) -> None:
        jax = require("jax")

        def forward(names: Any, weights: Any, inputs: Any) -> Any:
            return _scores(function(weights, Several(inputs, names)))

        def backward(names: Any, weights: Any, inputs: Any, output_gradient: Any) -> Any:
            outputs, product = jax.vjp(partial(forward, names, weights), inputs)
            return product(output_gradient.reshape(outputs.shape).astype(outputs.dtype))[0]

        self._map = jax.tree.map
        steps = (jax.jit(step, static_argnums=0) for step in (forward, backward))
        self.forward, self.backward = (partial(self._padded, step) for step in steps)

    def _padded(self, step: Callable[..., Any], weights: Any, batch: Several, *more: Any) -> Any:
        count = len(batch)
        rows = np.arange(count if count <= _UNPADDED else 2 ** (count - 1).bit_length()) % count
        results = step(batch.names, weights, *self._map(lambda array: array[rows], (batch.batches, *more)))
        return self._map(lambda own: np.asarray(own)[:count] if own.shape[:1] == rows.shape else own, results)


class JaxFunction(AutodiffModel):
    """A function from `jax.jit`."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.name = getattr(function, "__name__", "function").replace("<lambda>", "function")

        def call(_: None, batch: Several) -> Any:
            args, kwargs = batch.arguments(function)
            return function(*args, **kwargs)

        self._compiled = _Compiled(call)

    def forward(self, batch: Several) -> Any:
        return self._compiled.forward(None, batch)

    def backward(self, batch: Several, output_gradient: np.ndarray) -> Any:
        return self._compiled.backward(None, batch, output_gradient)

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

    def _stateless_call(self, weights: Any, batch: Several) -> Any:
        return self._model.stateless_call(*weights, _keras_inputs(batch), training=False)[0]

    def _weights(self) -> list[list[Any]]:
        groups = self._model.trainable_variables, self._model.non_trainable_variables
        return [[variable.value for variable in group] for group in groups]

    def forward(self, batch: Several) -> Any:
        if self._compiled:
            return self._compiled.forward(self._weights(), batch)
        return _scores(self._model(_keras_inputs(batch), training=False))

    def backward(self, batch: Several, output_gradient: np.ndarray) -> Any:
        if self._compiled:
            return self._compiled.backward(self._weights(), batch, output_gradient)
        tf = require("tensorflow")
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch((leaves := batch.map(tf.constant)).batches)
            outputs = self.forward(leaves)
        output_gradient = tf.cast(output_gradient.reshape(outputs.shape), outputs.dtype)
        return tape.gradient(outputs, leaves.batches, output_gradient, unconnected_gradients="zero")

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


def _keras_inputs(batch: Several) -> Any:
    if batch.names is not None:
        return batch.as_given()
    return list(batch.batches) if len(batch.batches) > 1 else batch.batches[0]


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
