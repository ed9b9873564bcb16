"""An ONNX model, run by ONNX Runtime."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, ModelError, require
from unmask.core.model import Label, Model
from unmask.core.scales import NO_PROBABILITIES
from unmask.core.schema import Column, Schema

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_TABLE_CONVERTERS = ("skl2onnx", "OnnxMLTools", "CatBoost")
_RESHAPES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze", "ZipMap")


class Onnx(Model):
    """Takes one tensor, one text, or, as skl2onnx writes a Pipeline, one input for each column."""

    name = "ONNX model"
    _classes: tuple[Label, ...] | None = None
    #: Whether the scores are of pairs of classes, so that only the label tells the answer.
    _pairwise = False
    #: -1 where the scores run against the label, as a binary support vector machine's do; None until that is seen.
    _sign: int | None = None

    def __init__(self, session: Any) -> None:
        self._session, self._inputs = session, session.get_inputs()
        first = self._inputs[0]
        single_cells = all(len(port.shape) == 1 or list(port.shape[1:]) == [1] for port in self._inputs)
        if len(self._inputs) > 1 and single_cells:
            kinds = [(port.name, _dtype(port) == "object") for port in self._inputs]
            self.schema = Schema(
                tuple(Column(name, "category" if text else "number") for name, text in kinds), mangled=True
            )
        if len(self._inputs) == 1 and single_cells and _dtype(first) == "object":
            self.input_kind = "text"
        self._fixed_batch = first.shape[0] if first.shape and isinstance(first.shape[0], int) else 0

        # A classifier from a machine-learning library gives its label first, and then the scores.
        outputs = session.get_outputs()
        classifier = len(outputs) > 1 and _dtype(outputs[0]) in ("int64", "object")
        self._output = outputs[classifier].name
        self.is_network = not classifier and session.get_modelmeta().producer_name not in _TABLE_CONVERTERS
        if classifier:
            self._read_label(outputs[0].name)
        one_table = len(self._inputs) == 1 and len(first.shape) == 2 and isinstance(first.shape[1], int)
        if one_table and not self.is_network and _dtype(first) != "object":
            self.schema = Schema(tuple(Column(i, "number") for i in range(first.shape[1])), named=False)

    def __copy__(self) -> "Onnx":
        other = object.__new__(Onnx)
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A session does not pickle, so the model's bytes stand in for it."""
        path = self._session._model_path
        stored = Path(path).read_bytes() if path else self._session._model_bytes
        return vars(self) | {"_session": (stored, self._session.get_providers()), "_inputs": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored, providers = state["_session"]
        session = require("onnxruntime", "onnx").InferenceSession(stored, providers=providers)
        vars(self).update(state, _session=session, _inputs=session.get_inputs())

    def _read_label(self, label: str) -> None:
        self.labels = self._classes = self._find_classes(label)
        if self.labels is None:
            if any(node.op_type == "ArgMin" for node in self._upstream(label)):
                raise ModelError("The ONNX model gives cluster numbers, and no score. Pass the clusterer itself.")
            self.notes = ("The model does not name its classes, so they are numbered from 0, in its order.",)
            return
        self.decide = partial(self._run, label)
        last = self._last_operation()
        calibrated = any(attribute.name == "prob_a" and attribute.floats for attribute in last.attribute)
        if last.op_type == "SVMClassifier" and not calibrated and len(self.labels) > 2:
            self._pairwise, self.output, self.notes = True, "probability", (NO_PROBABILITIES,)

    def predict(self, batch: Any) -> np.ndarray:
        if self._pairwise:
            return self._chosen(batch)[:, None] == np.arange(len(self._classes or ()))
        columns = self._session.get_outputs()[1:]
        if len(columns) == len(self._classes or ()) > 1:  # as with zipmap="columns"
            scores = np.column_stack([self._run(column.name, batch) for column in columns])
        else:
            scores = self._run(self._output, batch)
        return self._oriented(scores, batch) if self._classes and self._sign != 1 else scores

    def _chosen(self, batch: Any) -> np.ndarray:
        labels = self._run(self._session.get_outputs()[0].name, batch).ravel()
        return pd.Index(self._classes or ()).get_indexer(pd.Index(labels))

    def _oriented(self, scores: np.ndarray, batch: Any) -> np.ndarray:
        """Margins, turned so that the class of the label output has the highest."""
        margins = np.hstack([-scores, scores]) if scores.shape[1:] == (1,) else scores
        if margins.shape[1:] != (len(self._classes or ()),):
            raise ModelError(
                f"The ONNX model gives scores of shape {scores.shape[1:]} for {len(self._classes or ())} classes. "
                "Pass a function that runs it and picks the scores to explain."
            )
        if self._sign is None and (clear := np.ptp(margins, axis=1) > 0).any():
            opposed = np.allclose(margins.sum(axis=1), 0) and margins.shape[1] == 2
            self._sign = -1 if opposed and (margins.argmin(axis=1) == self._chosen(batch))[clear].all() else 1
        return scores * (self._sign or 1)

    def ends_in_sigmoid(self, batch: Any) -> bool | None:
        return self._last_operation().op_type in ("Sigmoid", "HardSigmoid", "Clip") if self.is_network else None

    @cached_property
    def _graph(self) -> Any:
        """The graph, read anew, since a session does not expose it."""
        onnx, path = require("onnx", "onnx"), self._session._model_path
        model = onnx.load(path, load_external_data=False) if path else onnx.load_from_string(self._session._model_bytes)
        return model.graph

    def _upstream(self, output: str) -> Iterator[Any]:
        """The nodes that lead to an output, backwards along each one's data input."""
        producers = {name: node for node in self._graph.node for name in node.output}
        while (node := producers.pop(output, None)) and node.input:
            yield node
            output = node.input[0]

    def _last_operation(self) -> Any:
        nodes = list(self._upstream(self._output))
        return next((node for node in nodes if node.op_type not in _RESHAPES), nodes[-1])

    def _find_classes(self, label: str) -> tuple[Label, ...] | None:
        """The list that the label output is picked from."""
        onnx = require("onnx", "onnx")
        constants = {tensor.name: tensor for tensor in self._graph.initializer}
        for node in self._upstream(label):
            lists = [onnx.helper.get_attribute_value(a) for a in node.attribute if a.name.startswith("classlabels_")]
            if node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input[0] in constants:
                lists = [onnx.numpy_helper.to_array(constants[node.input[0]]).ravel().tolist()]
            if classes := next(filter(None, lists), None):
                return tuple(item.decode() if isinstance(item, bytes) else item for item in classes)
        return None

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
        if self.schema and isinstance(batch, pd.DataFrame):
            batch = batch.rename(columns=dict(zip(self.schema.spelt_as(batch).names, self.schema.names, strict=True)))
        feeds = {}
        for port in self._inputs:
            values = batch[port.name]
            if isinstance(values, pd.Series) and _dtype(port) == "object":
                values = values.astype(object).fillna("")
            array = np.asarray(values).astype(_dtype(port))
            if array.dtype.kind == "i" and not np.array_equal(array, values):
                raise InputError(f"The ONNX input {port.name!r} takes whole numbers, and no missing values.")
            feeds[port.name] = array[:, None] if array.ndim == 1 and len(port.shape) == 2 else array
        return feeds


def _dtype(port: Any) -> str:
    name = port.type.removeprefix("tensor(").removesuffix(")")
    return _DTYPES.get(name, name)
