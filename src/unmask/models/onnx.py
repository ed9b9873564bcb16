"""An ONNX model, run by ONNX Runtime."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.core.schema import Column, Schema

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class Onnx(Model):
    """Takes one tensor, one text, or, as skl2onnx writes a Pipeline, one input for each column."""

    name = "ONNX model"

    def __init__(self, session: Any) -> None:
        self._session, self._inputs = session, session.get_inputs()
        first = self._inputs[0]
        single_cells = all(len(given.shape) == 1 or list(given.shape[1:]) == [1] for given in self._inputs)
        if len(self._inputs) > 1 and single_cells:
            kinds = [(given.name, _dtype(given) == "object") for given in self._inputs]
            self.schema = Schema(tuple(Column(name, "category" if text else "number") for name, text in kinds))
        self.reads_text = len(self._inputs) == 1 and single_cells and _dtype(first) == "object"
        self._fixed_batch = first.shape[0] if first.shape and isinstance(first.shape[0], int) else 0

        # A classifier from a machine-learning library gives its label first, and then the probabilities.
        outputs = session.get_outputs()
        classifier = len(outputs) > 1 and _dtype(outputs[0]) in ("int64", "object")
        self._output, self.network = outputs[classifier].name, not classifier
        self._label = outputs[0].name if classifier else None
        if classifier:
            self._learn_classes()

    def _learn_classes(self) -> None:
        """The graph names its classes, and shows whether its scores are probabilities, only by answering."""
        feeds = {
            given.name: np.full(
                [length if isinstance(length, int) else 1 for length in given.shape],
                "a" if _dtype(given) == "object" else 0,
                _dtype(given),
            )
            for given in self._inputs
        }
        try:
            scores = self._session.run([self._output], feeds)[0][0]
        except Exception:  # an encoder that refuses unknown categories; the classes then go by number
            return
        if isinstance(scores, dict):
            self.labels, scores = tuple(scores), np.array(list(scores.values()))
        self.output = "probability" if (scores >= 0).all() and abs(scores.sum() - 1) < 1e-3 else "margin"

    def predict(self, batch: Any) -> np.ndarray:
        feeds = self._feeds(batch)
        count = len(next(iter(feeds.values())))
        step, results = self._fixed_batch or count, []
        for start in range(0, count, step):
            rows = np.minimum(np.arange(start, start + step), count - 1)  # a fixed batch is filled up
            (scores,) = self._session.run([self._output], {name: feed[rows] for name, feed in feeds.items()})
            results.append([list(row.values()) for row in scores] if isinstance(scores, list) else scores)
        return np.concatenate(results)[:count]

    def _feeds(self, batch: Any) -> dict[str, np.ndarray]:
        if not (self.schema or isinstance(batch, Mapping)):
            if len(self._inputs) > 1:
                raise InputError(
                    "The ONNX model has several inputs. Pass the pair (model, function), where the function "
                    "turns a batch into a dict of those inputs."
                )
            batch = {self._inputs[0].name: batch}
        feeds = {}
        for given in self._inputs:
            values = batch[given.name]
            if isinstance(values, pd.Series) and _dtype(given) == "object":
                values = values.astype(object).fillna("")
            array = np.asarray(values).astype(_dtype(given))
            if array.dtype.kind == "i" and not np.array_equal(array, values):
                raise InputError(f"The ONNX input {given.name!r} takes whole numbers, and no missing values.")
            feeds[given.name] = array[:, None] if array.ndim == 1 and len(given.shape) == 2 else array
        return feeds


def _dtype(port: Any) -> str:
    name = port.type.removeprefix("tensor(").removesuffix(")")
    return _DTYPES.get(name, name)
