"""Plain functions, and models behind a preprocessing step."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import ModelError
from unmask.core.model import Model, Pixels
from unmask.core.protocols import Differentiable, ImagePreprocessing, NeuralNetwork, capability, has_layers
from unmask.core.several import Several
from unmask.models.refusals import ambiguous_tuple
from unmask.models.row_order import in_row_order


def unwrap(output: Any) -> Any:
    """The scores inside a network's output: its logits, its only entry, or a tuple's first."""
    if (logits := getattr(output, "logits", None)) is not None:
        return logits
    if isinstance(output, dict):
        keys = [key for key in ("logits", "scores", "probabilities", "output", "out") if key in output]
        return output[(keys or list(output))[0]] if keys or len(output) == 1 else output
    return unwrap(output[0]) if isinstance(output, tuple) and output and hasattr(output[0], "detach") else output


def positional(batch: Any) -> Any:
    """Turn a table whose columns have no names back into the array that it was."""
    if isinstance(batch, pd.DataFrame) and batch.columns.equals(pd.RangeIndex(batch.shape[1])):
        return batch.to_numpy(copy=True)
    return batch


class Function(Model):
    """Any function from a batch to scores. It gets the kind of batch that the user's input came as."""

    runs_user_code = True

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]
        if self.name == "<lambda>":
            self.name = "function"

    def predict(self, batch: Any) -> Any:
        return in_row_order(self._scores, positional(batch))

    def _scores(self, batch: Any) -> Any:
        output = self._call(batch)
        if type(output) is tuple and len({item.shape for item in output if getattr(item, "ndim", 0) == 2}) > 1:
            raise ambiguous_tuple(self.name)
        output = unwrap(output)
        if not hasattr(output, "detach"):
            return output
        tensor = output.detach().cpu()  # float32 stays, as its precision decides a tie with a cut-off
        return (tensor if str(tensor.dtype) == "torch.float32" else tensor.double()).numpy().copy()

    def _call(self, batch: Any) -> Any:
        args, kwargs = batch.arguments(self.function) if isinstance(batch, Several) else ((batch,), {})
        return self.function(*args, **kwargs)


class Preprocessed(Model, NeuralNetwork, ImagePreprocessing):
    """A model, and the function that turns a batch of raw inputs, or one image, into what it takes."""

    runs_user_code = True
    has_gradients = False
    #: Gives Pixels back the form in which the preprocessing returned them.
    _restore: Callable[[np.ndarray], Any] = staticmethod(np.asarray)

    def __init__(self, model: Model, preprocess: Callable[[Any], Any]) -> None:
        self.inner, self.preprocess = model, preprocess
        self.name, self.notes = model.name, model.notes
        self.output, self.labels, self.is_network = model.output, model.labels, model.is_network
        self.one_vs_all, self.margins_are_logits = model.one_vs_all, model.margins_are_logits
        self.has_layers = has_layers(model)
        self.stated_threshold, self.positive, self.quantities = model.stated_threshold, model.positive, model.quantities
        if model.decide:
            self.decide = partial(self._after_preprocessing, model.decide)
        if model.margins and not model.inner_scale:
            self.margins = partial(self._after_preprocessing, model.margins)

    def _after_preprocessing(self, function: Callable[[Any], Any], batch: Any) -> Any:
        return function(self.preprocess_batch(batch))

    def preprocess_batch(self, batch: Any) -> Any:
        if isinstance(batch, Pixels):
            return self._restore(np.asarray(batch))
        return in_row_order(self.preprocess, positional(batch))

    def preprocess_image(self, image: Any) -> np.ndarray:
        result = self.preprocess(image)
        key = next(iter(result)) if isinstance(result, Mapping) and len(result) == 1 else None
        result = result if key is None else result[key]
        convert = result.new_empty(0).new_tensor if hasattr(result, "new_tensor") else np.asarray
        if hasattr(result, "detach"):  # numpy has no bfloat16
            is_half = result.is_floating_point() and result.element_size() < 4
            result = (result.float() if is_half else result).detach().cpu()
        array = np.asarray(result)
        if array.dtype.kind not in "iuf":
            raise ModelError(
                f"The preprocessing must turn one image into one array of numbers, not {str(result)[:60]!r}."
            )
        self._restore = convert if key is None else lambda batch: {key: convert(batch)}
        if array.dtype.kind == "f":
            self._expose_network()
        return array

    def _expose_network(self) -> None:
        """Take on the inner network's capabilities, which apply because images are masked after preprocessing."""
        if isinstance(self.inner, NeuralNetwork):
            self.has_gradients, self.has_low_precision = self.inner.has_gradients, self.inner.has_low_precision
            self.on_gpu = self.inner.on_gpu

    def predict(self, batch: Any) -> Any:
        return self.inner.predict(self.preprocess_batch(batch))

    def ends_in_sigmoid(self, batch: Any) -> bool | None:
        return self.inner.ends_in_sigmoid(self.preprocess_batch(batch))

    def low_precision(self) -> AbstractContextManager[object]:
        return capability(self.inner, NeuralNetwork).low_precision()

    def predict_low_precision(self, batch: Any) -> Any:
        return capability(self.inner, NeuralNetwork).predict_low_precision(self.preprocess_batch(batch))

    def differentiable(self, batch: Any) -> Differentiable:
        if not isinstance(batch, Pixels):
            raise ModelError(f"{self.name} has no gradients.")
        return capability(self.inner, NeuralNetwork).differentiable(np.asarray(batch))

    def layer(self, name: Any) -> Any:
        return capability(self.inner, NeuralNetwork).layer(name)

    def cost(self, batch: Any) -> float:
        return self.inner.cost(self.preprocess_batch(batch))

    def session(self) -> AbstractContextManager[object]:
        return self.inner.session()
