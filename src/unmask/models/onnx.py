"""An ONNX model, run by ONNX Runtime."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, require
from unmask.core.model import Label, Model
from unmask.core.schema import Column, Schema

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_TABLE_CONVERTERS = ("skl2onnx", "OnnxMLTools", "CatBoost")


class Onnx(Model):
    """Takes one tensor, one text, or, as skl2onnx writes a Pipeline, one input for each column."""

    name = "ONNX model"
    _classes: tuple[Label, ...] | None = None

    def __init__(self, session: Any) -> None:
        self._session, self._inputs = session, session.get_inputs()
        first = self._inputs[0]
        single_cells = all(len(given.shape) == 1 or list(given.shape[1:]) == [1] for given in self._inputs)
        if len(self._inputs) > 1 and single_cells:
            kinds = [(given.name, _dtype(given) == "object") for given in self._inputs]
            self.schema = Schema(tuple(Column(name, "category" if text else "number") for name, text in kinds))
        self.reads_text = len(self._inputs) == 1 and single_cells and _dtype(first) == "object"
        self._fixed_batch = first.shape[0] if first.shape and isinstance(first.shape[0], int) else 0

        # A classifier from a machine-learning library gives its label first, and then the scores.
        outputs = session.get_outputs()
        classifier = len(outputs) > 1 and _dtype(outputs[0]) in ("int64", "object")
        self._output = outputs[classifier].name
        self.network = not classifier and session.get_modelmeta().producer_name not in _TABLE_CONVERTERS
        if classifier:
            self.labels = self._classes = _classes(session, outputs[0].name)
            if self.labels:
                self.decide = lambda batch: self._run(outputs[0].name, batch)
            else:
                self.notes = ("The model does not name its classes, so they are numbered from 0, in its order.",)
        one_table = len(self._inputs) == 1 and len(first.shape) == 2 and isinstance(first.shape[1], int)
        if one_table and not self.network and _dtype(first) != "object":
            self.schema = Schema(tuple(Column(i, "number") for i in range(first.shape[1])), named=False)

    def predict(self, batch: Any) -> np.ndarray:
        return self._run(self._output, batch)

    def _run(self, output: str, batch: Any) -> np.ndarray:
        feeds = self._feeds(batch)
        count = len(next(iter(feeds.values())))
        step, results = self._fixed_batch or count, []
        for start in range(0, count, step):
            rows = np.minimum(np.arange(start, start + step), count - 1)  # a fixed batch is filled up
            (scores,) = self._session.run([output], {name: feed[rows] for name, feed in feeds.items()})
            if isinstance(scores, list):  # a ZipMap gives a dict a row, in an order of its own
                scores = [[row[label] for label in self._classes or row] for row in scores]
            results.append(scores)
        return np.concatenate(results)[:count]

    def _feeds(self, batch: Any) -> dict[str, np.ndarray]:
        if not ((self.schema and self.schema.named) or isinstance(batch, Mapping)):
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


def _classes(session: Any, label: str) -> tuple[Label, ...] | None:
    """Walk back from the label output to the list that it is picked from. A session does not show its graph."""
    onnx = require("onnx", "onnx")
    path = session._model_path
    graph = (onnx.load(path, load_external_data=False) if path else onnx.load_from_string(session._model_bytes)).graph
    makers = {output: node for node in graph.node for output in node.output}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    while (node := makers.pop(label, None)) and node.input:
        lists = [onnx.helper.get_attribute_value(a) for a in node.attribute if a.name.startswith("classlabels_")]
        if node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input[0] in constants:
            lists = [onnx.numpy_helper.to_array(constants[node.input[0]]).ravel().tolist()]
        if found := next(filter(None, lists), None):
            return tuple(item.decode() if isinstance(item, bytes) else item for item in found)
        label = node.input[0]
    return None


def _dtype(port: Any) -> str:
    name = port.type.removeprefix("tensor(").removesuffix(")")
    return _DTYPES.get(name, name)
