"""Plain functions, and models behind a preprocessing step."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import pandas as pd

from unmask.core.model import Model


def unwrap(output: Any) -> Any:
    """The scores inside a network's output: its logits, its only entry, or a tuple's first."""
    if (logits := getattr(output, "logits", None)) is not None:
        return logits
    if isinstance(output, dict):
        keys = [key for key in ("logits", "scores", "probabilities", "output", "out") if key in output]
        return output[(keys or list(output))[0]] if keys or len(output) == 1 else output
    return unwrap(output[0]) if isinstance(output, tuple) and output and hasattr(output[0], "detach") else output


def positional(batch: Any) -> Any:
    """A table whose columns have no names was an array to begin with."""
    if isinstance(batch, pd.DataFrame) and batch.columns.equals(pd.RangeIndex(batch.shape[1])):
        return batch.to_numpy(copy=True)
    return batch


class Function(Model):
    """Any function from a batch to scores. It gets the kind of batch that the user's input came as."""

    def __init__(self, function: Callable[[Any], Any], owner: Model | None = None) -> None:
        self._function, self._owner = function, owner
        self.name = getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]
        if self.name == "<lambda>":
            self.name = "function"

    def predict(self, batch: Any) -> Any:
        output = unwrap(self._function(positional(batch)))
        return output.detach().cpu().double().numpy() if hasattr(output, "detach") else output

    def session(self) -> AbstractContextManager[object]:
        return self._owner.session() if self._owner else super().session()


class Preprocessed(Model):
    """A model, and the function that turns a batch of raw inputs into what it takes."""

    def __init__(self, model: Model, preprocess: Callable[[Any], Any]) -> None:
        self._model, self._preprocess = model, preprocess
        self.name, self.output, self.labels, self.network = (model.name, model.output, model.labels, model.network)
        self.notes = model.notes
        if decide := model.decide:
            self.decide = lambda batch: decide(preprocess(positional(batch)))
        if margins := model.margins:
            self.margins = lambda batch: margins(preprocess(positional(batch)))

    def predict(self, batch: Any) -> Any:
        return self._model.predict(self._preprocess(positional(batch)))

    def cost(self, batch: Any) -> float:
        return self._model.cost(self._preprocess(positional(batch)))

    def session(self) -> AbstractContextManager[object]:
        return self._model.session()
