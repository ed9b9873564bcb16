"""From a model's outputs to the one number that is explained: a target, on a scale."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label, Model, Output, call, outputs_of
from unmask.core.schema import match_categories

SCALES = ("auto", "log-odds", "margin", "probability", "raw")
NO_PROBABILITIES = "The model gives no probabilities, so the answer that it chooses counts as 100% and others as 0%."
_TINIEST = 1e-12  # stands in for a probability of zero, whose log-odds are infinite
_ROUNDING = 4e-3  # how far from 1 a sum of half-precision or rounded probabilities may be


@dataclass(frozen=True)
class Readout:
    """Reads column `index` of outputs that mean `kind`, on `scale`."""

    kind: Output
    scale: str
    index: int

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        if self.kind == "probability" and self.scale != "raw" and not _bounded(outputs, _ROUNDING):
            raise ModelError(
                "The model's outputs were taken for probabilities, but some lie outside 0 to 1. "
                'Say what they are with unmask.wrap(model, output="logits") or "raw".'
            )
        columns = _per_class(outputs, self.kind)
        own = columns[:, self.index]
        if self.scale == "probability":
            return _probabilities(outputs, self.kind)[:, self.index]
        if self.scale != "log-odds" or self.kind == "multi-label":
            return own
        others = np.delete(columns, self.index, axis=1)
        if self.kind == "logits":
            return own - np.logaddexp.reduce(others, axis=1)
        return np.log(np.maximum(own, _TINIEST) / np.maximum(others.sum(axis=1), _TINIEST))

    def wins(self, outputs: np.ndarray) -> np.ndarray:
        """Whether each row of outputs chooses the target."""
        columns = _per_class(outputs, self.kind)
        return columns[:, self.index] > 0 if self.kind == "multi-label" else columns.argmax(axis=1) == self.index

    def is_linear(self, outputs: np.ndarray) -> bool:
        """Whether the score is a fixed weighted sum of the outputs."""
        if self.scale == "log-odds":
            return self.kind == "multi-label" or (self.kind == "logits" and outputs.shape[1] <= 2)
        return self.scale != "probability" or self.kind == "probability"

    def slope(self, outputs: np.ndarray) -> np.ndarray:
        """The derivative of the score in each output."""
        columns = _per_class(outputs, self.kind)
        own = np.zeros_like(columns)
        own[:, self.index] = 1
        if self.kind == "logits" and self.scale in ("log-odds", "probability"):
            slope = own - softmax(np.where(own, -np.inf, columns), axis=1)
        elif self.kind == "probability" and self.scale == "log-odds":
            rest = (columns * (1 - own)).sum(axis=1, keepdims=True)
            slope = own / np.maximum(columns, _TINIEST) - (1 - own) / np.maximum(rest, _TINIEST)
        else:
            slope = own
        if self.scale == "probability" and self.kind != "probability":
            probability = self(outputs)[:, None]
            slope = slope * probability * (1 - probability)
        if columns.shape == outputs.shape:
            return slope
        return slope[:, 1:] if self.kind == "logits" else slope[:, 1:] - slope[:, :1]


def _bounded(outputs: np.ndarray, slack: float = 0) -> bool:
    return bool(((outputs >= -slack) & (outputs <= 1 + slack)).all())


def _per_class(outputs: np.ndarray, kind: Output) -> np.ndarray:
    """Give a binary classifier's single output a column for each class."""
    if outputs.shape[1] > 1 or kind in ("raw", "multi-label"):
        return outputs
    other = {"probability": 1 - outputs, "logits": np.zeros_like(outputs), "margin": -outputs}[kind]
    return np.hstack([other, outputs])


def _probabilities(outputs: np.ndarray, kind: Output) -> np.ndarray:
    columns = _per_class(outputs, kind)
    if kind == "logits":
        return softmax(columns, axis=1)
    if kind == "margin":  # no probabilities to give: all of it goes to the chosen class
        return np.eye(columns.shape[1])[columns.argmax(axis=1)]
    return expit(columns) if kind == "multi-label" else columns


@dataclass(frozen=True)
class Answer:
    """What a model says about one input, and how to read the same from its other outputs."""

    predict: Callable[[Any], Any]
    readout: Readout
    outputs: np.ndarray  # (1, outputs), from `predict`
    target: Label | None
    prediction: Label | None
    #: The classes or outputs; empty for a single output without a name.
    labels: tuple[Label, ...]
    probabilities: tuple[tuple[Label, float], ...]
    notes: tuple[str, ...]


def read_answer(model: Model, batch: Any, target: Label | None, scale: str) -> Answer:
    """Ask the model about one input, and settle the target and the scale."""
    if scale not in SCALES:
        raise InputError(f"There is no scale {scale!r}. Choose from {listing(SCALES)}.")
    outputs = outputs_of(model, model.predict, deepcopy(batch), 1)  # a model may overwrite what it is given
    if not np.isfinite(outputs).all():
        raise ModelError(
            f"{model.name} returned NaN or infinity for this input, so there is no answer to explain. "
            "Look for missing or out-of-range values that the model cannot handle."
        )
    kind, notes = (model.output, []) if model.output else _guess(model, outputs, scale)
    notes += model.notes
    columns = _per_class(outputs, kind)[0]
    labels = model.labels or tuple(range(len(columns)))
    if len(labels) != len(columns):
        raise ModelError(
            f"{model.name} has {len(columns)} outputs, but {len(labels)} labels: {listing(labels)}. For a "
            'single output that separates two classes, also pass output="logits" or output="probability".'
        )
    chosen = int(columns.argmax())
    if model.decide and (own := np.ravel(call(model, model.decide, deepcopy(batch)))[0]) in labels:
        chosen = labels.index(own)
    index = chosen if target is None else _find(model.full_label(target), labels)
    if kind == "raw" and target is None and len(columns) > 1:
        notes.append(f"The model gives {len(columns)} numbers. None was asked for, so the largest is explained.")

    probabilities: tuple[tuple[Label, float], ...] = ()
    if kind not in ("raw", "margin"):
        shares = _probabilities(outputs, kind)[0]
        ranked = np.argsort(-shares, kind="stable")
        shown = [i for rank, i in enumerate(ranked) if rank < 10 or i in (index, chosen)]
        probabilities = tuple((labels[i], float(shares[i])) for i in shown)
    prediction = None if kind == "raw" else labels[chosen]
    named = labels[index] if model.labels or len(columns) > 1 else None

    predict: Callable[[Any], Any] = model.predict
    if model.margins and scale in ("auto", "log-odds", "margin"):
        margins = outputs_of(model, model.margins, deepcopy(batch), 1)
        logistic = model.logistic and np.allclose(_probabilities(margins, "logits")[0], columns, rtol=1e-3, atol=1e-6)
        if scale == "auto":
            scale = "log-odds" if logistic and len(columns) == 2 else "margin"
        if scale == "margin" or logistic:
            predict, outputs, kind = model.margins, margins, "margin" if scale == "margin" else "logits"
    scale = _settle_scale(model, kind, scale)
    if kind == "logits" and outputs.shape[1] == 1 and scale in ("margin", "raw"):
        kind = "margin"  # one score speaks for the second class, and as much against the first
    if kind == "margin" and scale == "probability":
        notes.append(NO_PROBABILITIES)
    readout, labels = Readout(kind, scale, index), () if named is None else labels
    return Answer(predict, readout, outputs, named, prediction, labels, probabilities, tuple(notes))


def read_many(model: Model, answer: Answer, batch: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """For inputs like the one that was answered: the outputs, the highest of each, and any probabilities."""
    outputs, kind = outputs_of(model, answer.predict, batch, len(batch)), answer.readout.kind
    if not (finite := np.isfinite(outputs).all(axis=1)).all():
        raise ModelError(f"{model.name} returned NaN or infinity for input {finite.argmin()} (counting from 0).")
    shares = None
    if answer.probabilities and kind == "margin" and model.output:
        shares = _probabilities(outputs_of(model, model.predict, batch, len(batch)), model.output)
    elif answer.probabilities:
        shares = _probabilities(outputs, kind)
    return outputs, _per_class(outputs, kind).argmax(axis=1), shares


def _guess(model: Model, outputs: np.ndarray, scale: str) -> tuple[Output, list[str]]:
    """What undeclared outputs mean."""
    if outputs.shape[1] == 1 and not model.decide:
        asked = scale in ("probability", "log-odds")
        return "probability" if asked and _bounded(outputs) and not model.network else "raw", []
    # A network's logits can sum to about 1 by luck, so they get no more slack than their precision needs.
    full_precision = model.network and _bounded(outputs) and float(np.float16(outputs.max())) != outputs.max()
    if _bounded(outputs) and abs(outputs.sum() - 1) < (1e-5 if full_precision else _ROUNDING):
        return "probability", []
    if model.decide:
        return "margin", []
    if model.network and outputs.max() <= 0 and abs(np.exp(outputs).sum() - 1) < 1e-5:  # after a log_softmax
        return "logits", []
    if model.network:
        return "logits", [
            f"The model does not say what its {outputs.shape[1]} outputs are, so they were read as scores of "
            "classes that compete. If they are separate quantities, this explanation does not apply: "
            'run it again with the output kind set to "raw".'
        ]
    return "raw", []


def _settle_scale(model: Model, kind: Output, scale: str) -> str:
    offered = {
        "raw": ("raw",),
        "margin": ("margin", "probability", "raw"),
        "probability": ("probability", "log-odds", "raw"),
    }.get(kind, ("log-odds", "probability", "margin", "raw"))
    if scale == "auto" and kind == "probability":
        return "log-odds" if model.network else "probability" if model.output or model.decide else "raw"
    if scale == "auto" and kind == "multi-label" and not model.network:
        return "probability"
    if scale == "auto":
        return offered[0]
    if scale not in offered:
        hint = (
            ' If it is a classifier, say what it returns: unmask.wrap(model, output="logits") or "probability".'
            if model.output is None
            else ""
        )
        raise InputError(f"{model.name} has no {scale} scale; it has {listing(offered)}.{hint}")
    return scale


def _find(target: Any, labels: tuple[Label, ...]) -> int:
    if np.shape(target) in ((), (1,)):
        target = target.item() if hasattr(target, "item") else np.asarray(target).item()
        if matches := match_categories([target], labels):
            return labels.index(matches[target])
        positional = all(isinstance(label, str) and not label.isdigit() for label in labels)
        if positional and str(target).isdecimal() and int(target) < len(labels):
            return int(target)
    raise InputError(f"The model has no class or output {target!r}. It has {listing(labels)}.")
