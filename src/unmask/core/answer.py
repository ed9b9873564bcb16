"""Predict for one input, and resolve its class, the target and the scale."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.calls import call, outputs_of
from unmask.core.cutoff import Cutoff
from unmask.core.decisions import NO_LABEL, near_cutoff, predicted_positions
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label, Model, Output
from unmask.core.outputs import in_unit_interval, infer_output, is_softmax, sums_to_one
from unmask.core.protocols import compiled_of, structure_of
from unmask.core.quantity import Quantity
from unmask.core.readout import Readout, class_probabilities, per_class
from unmask.core.structure import Compiled
from unmask.core.targets import OUTPUT_HINT, foil_position, full_label, target_position

SCALES = ("auto", "log-odds", "margin", "probability", "raw")
_CALIBRATION = (
    "The values are in {}: the model's score before calibration, on which they add up exactly. Calibration keeps the "
    'order of the scores. For values in calibrated probability, set the scale to "probability".'
)
#: The scales that lie inside a link or a wrapper, and what a reader is told of each.
INNER_SCALES = {
    "log": "The model multiplies its parts together, so each has a factor, whose logarithm is its value. For values in "
    'the units of its output, set the scale to "raw".',
    "transformed target": "The values are in the transformed target that the model was trained on, on which they add "
    'up exactly. For values in the units of its output, set the scale to "raw".',
    **{
        name: _CALIBRATION.format(name)
        for name in ("uncalibrated log-odds", "uncalibrated margin", "uncalibrated probability")
    },
}
NO_PROBABILITIES = "The model gives no probabilities, so the answer that it chooses counts as 100% and others as 0%."
_SHOWN_CLASSES = 10
_FARTHEST_MARGIN = 36.0


@dataclass(frozen=True)
class Answer:
    """What a model says about one input, and how to read the same from its other outputs."""

    predict: Callable[[Any], Any]
    readout: Readout
    outputs: np.ndarray  # (1, outputs), from `predict`
    target: Label | None
    #: The chosen class. Of several labels: the target if it is given, else the likeliest that is, else None.
    prediction: Label | None
    #: The classes or outputs; empty for a single output without a name.
    labels: tuple[Label, ...]
    probabilities: tuple[tuple[Label, float], ...]
    notes: tuple[str, ...]
    multi_label: bool = False
    #: The model calls that it took to read this.
    calls: int = 1
    cutoff: Cutoff | None = None
    quantity: Quantity | None = None
    foil: Label | None = None
    #: On a regressor's inner scale, the way from a score to the model's prediction.
    outward: Callable[[np.ndarray], np.ndarray] | None = None

    def raw_outputs(self, scores: Any) -> np.ndarray | None:
        """What the model predicts where it has these scores; None unless they are on a regressor's inner scale."""
        return None if self.outward is None else self.outward(np.reshape(scores, (-1, 1)))[:, 0]

    @property
    def raw_output(self) -> float | None:
        predicted = self.raw_outputs(self.readout(self.outputs))
        return None if predicted is None else float(predicted[0])

    @property
    def threshold(self) -> float | None:
        """The model's cut-off on the second class's probability."""
        return self.cutoff.threshold if self.cutoff else None

    def agrees_with(self, outputs: np.ndarray) -> np.ndarray:
        """Whether each row of outputs gives the same answer, for a model without a rule of its own for that."""
        both = np.vstack([self.outputs, outputs])
        if self.multi_label:
            choices = class_probabilities(both, self.readout.kind)[:, self.readout.index] > 0.5
        else:
            choices = self.readout.choices(both)
        return choices[1:] == choices[0]

    def as_numbers(self) -> "Answer":
        """The same answer without its classes, once the outputs have turned out to be no distribution."""
        readout = Readout("raw", "raw", self.readout.index, foil=self.readout.foil)
        return replace(self, readout=readout, prediction=None, probabilities=())


def read_answer(
    model: Model,
    batch: Any,
    target: Label | None,
    scale: str,
    given: Any = None,
    classes: bool = False,
    inner: bool = True,
    foil: Label | None = None,
) -> Answer:
    """Ask the model about a batch of one. `given` is that input as the user passed it, if it is not `batch[0]`.

    `classes` says that the user's call needs several outputs to be those of a classifier. `inner` lets "auto" choose a
    scale inside a link or a wrapper. `foil` is a class or output that the target is set against.
    """
    if scale not in SCALES and scale not in INNER_SCALES:
        raise InputError(f"There is no scale {scale!r}. Choose from {listing(SCALES)}.")
    outputs = outputs_of(model, model.predict, deepcopy(batch), 1)  # a model may overwrite what it is given
    if not np.isfinite(outputs).all():
        raise ModelError(
            f"{model.name} returned NaN or infinity for this input, so there is no answer to explain. "
            "Look for missing or out-of-range values that the model cannot handle."
        )
    classes = scale in ("probability", "log-odds", "margin") or (classes and outputs.shape[1] > 1)
    classes |= (outputs.shape[1], len(model.labels or ())) == (1, 2)
    if model.threshold is None:
        kind = infer_output(model, batch, outputs, classes and (model.is_network or in_unit_interval(outputs)))
    else:
        kind = threshold_kind(model, batch, outputs)
    independent = kind == "probability" and outputs.shape[1] > 1 and not is_softmax(model, batch, outputs)
    multi_label = model.output == "multi-label"
    if independent and not (multi_label or model.decide):  # rounded probabilities of one choice miss 1 by a little
        multi_label = abs(outputs.sum() - 1) > 0.05 or bool(model.ends_in_sigmoid(batch))
    labels = _output_labels(model, per_class(outputs, kind).shape[1])
    index = None if target is None else target_position(full_label(model, target), labels, model)
    scores = per_class(outputs, kind) if kind in ("raw", "margin") else class_probabilities(outputs, kind)
    chosen = int(predicted_positions(model, batch, scores, labels, multi_label, index)[0])
    quantities = model.quantities if kind == "raw" and len(model.quantities) == len(labels) else ()
    if index is None and is_regressor(model):
        index = int(np.argmin([abs((quantity.level or 0) - 0.5) for quantity in quantities] or [0]))
    elif index is None:
        index = int(scores.argmax()) if chosen == NO_LABEL else chosen
    if model.direct_call:
        _verify_direct_call(model, batch[0] if given is None else given, labels, scores[0])

    rival = None if foil is None else foil_position(model, foil, labels, index)
    if len(labels) == 2 and kind != "raw" and not (multi_label or independent):
        rival = None  # the only other class is what the target is set against anyway
    shown = (index, chosen) if rival is None else (index, chosen, rival)

    cutoff = None if model.threshold is None else Cutoff(model.threshold, labels, model.positive)
    answer = Answer(
        predict=model.predict,
        readout=Readout(kind, scale, index, (independent or model.one_vs_all) and not cutoff, model.threshold, rival),
        outputs=outputs,
        target=labels[index] if model.labels or len(labels) > 1 else None,
        prediction=None if kind == "raw" or chosen == NO_LABEL else labels[chosen],
        labels=labels if model.labels or len(labels) > 1 else (),
        probabilities=() if kind in ("raw", "margin") else _top_probabilities(labels, scores[0], shown),
        notes=model.notes,
        multi_label=multi_label,
        calls=1 + bool(model.decide and (not cutoff or near_cutoff(model, scores).any())) + bool(model.direct_call),
        cutoff=cutoff,
        quantity=quantities[index] if quantities and rival is None else None,
        foil=None if rival is None else labels[rival],
    )
    if kind == "raw" and target is None and len(labels) > 1:
        which = "one nearest the median" if quantities else "first" if is_regressor(model) else "largest"
        note = f"The model gives {len(labels)} numbers. None was asked for, so the {which} is explained."
        if model.is_network and not model.output:
            note += " If they are the logits of classes, set the output kind to logits, to explain its probability."
        answer = replace(answer, notes=(*answer.notes, note))
    # A link does not carry a difference of margins over to the outputs.
    answer = _apply_scale(model, batch, answer, inner and rival is None)
    if rival is not None:
        note = f"The values explain how far {answer.target!r} is ahead of the foil {answer.foil!r}, and no other."
        answer = replace(answer, notes=(*answer.notes, note), outward=None)
    return answer


def is_regressor(model: Model) -> bool:
    """Whether the outputs are known to be separate numbers, of which the largest means nothing."""
    return model.output == "raw" or (model.output is None and bool(model.quantities))


def threshold_kind(model: Model, batch: Any, outputs: np.ndarray) -> Output:
    """The kind of the outputs of a model with a cut-off. Raises a ModelError unless they give one probability."""
    kind, width = infer_output(model, batch, outputs, True), outputs.shape[1]
    if width > 2:
        problem = f"gives {width} numbers for an input. Pass a function that returns the one probability."
    elif kind == "logits" and not (model.output or model.is_network):
        problem = 'gives numbers outside 0 to 1. If they are logits, also say output="logits" (--output-kind).'
    elif kind not in ("probability", "logits") or (width == 2 and kind == "probability" and not sums_to_one(outputs)):
        problem = "does not give the probabilities of one choice. Pass a function that returns the second class's."
    else:
        return kind
    raise ModelError(f"threshold is a cut-off on the second of two classes' probability. {model.name} {problem}")


def read_many(
    model: Model, answer: Answer, batch: Any, own_rule: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """For inputs like the one that was answered: the outputs, each one's chosen class, and any probabilities.

    Without `own_rule`, a model with probabilities is not asked for its classes too, and the likeliest stand for them.
    """
    outputs, kind = outputs_of(model, answer.predict, deepcopy(batch), len(batch)), answer.readout.kind
    if not (finite := np.isfinite(outputs).all(axis=1)).all():
        raise ModelError(f"{model.name} returned NaN or infinity for input {finite.argmin()} (counting from 0).")
    probabilities = None
    if answer.probabilities and kind == "margin" and model.output:
        probabilities = outputs_of(model, model.predict, deepcopy(batch), len(batch))
        probabilities = class_probabilities(probabilities, model.output)
    elif answer.probabilities:
        probabilities = class_probabilities(outputs, "logits" if kind == "margin" else kind)
    if probabilities is not None and not own_rule:
        return outputs, probabilities.argmax(axis=1), probabilities
    scores = per_class(outputs, kind) if probabilities is None else probabilities
    chosen = predicted_positions(model, batch, scores, answer.labels, answer.multi_label, answer.readout.index)
    return outputs, chosen, probabilities


def _output_labels(model: Model, width: int) -> tuple[Label, ...]:
    labels = model.labels or tuple(range(width))
    if len(labels) != width:
        raise ModelError(
            f"{model.name} has {width} outputs, but {len(labels)} labels: {listing(labels)}. For a "
            'single output that separates two classes, also pass output="logits" or output="probability".'
        )
    return labels


def _top_probabilities(
    labels: tuple[Label, ...], probabilities: np.ndarray, always: tuple[int, ...]
) -> tuple[tuple[Label, float], ...]:
    ranked = enumerate(np.argsort(-probabilities, kind="stable"))
    return tuple((labels[i], float(probabilities[i])) for rank, i in ranked if rank < _SHOWN_CLASSES or i in always)


def _verify_direct_call(model: Model, given: Any, labels: tuple[Label, ...], scores: np.ndarray) -> None:
    """Refuse an adapter whose probabilities, or plain numbers, are not those of the user's own call."""
    assert model.direct_call
    for label, expected in call(model, model.direct_call.scores, given).items():
        actual = scores[0] if label is None else dict(zip(labels, scores, strict=True)).get(label, np.nan)
        if not np.isclose(actual, expected, rtol=model.direct_call.tolerance, atol=model.direct_call.tolerance):
            which = "" if label is None else f" for {label!r}"
            raise ModelError(
                f"Called directly, {model.name} gives {expected:.6g}{which}, but unmask's reading of it gives "
                f"{actual:.6g}, so the explanation would be of another model. Pass a function that makes your own "
                "call on a list of inputs, and returns their scores."
            )


def _apply_scale(model: Model, batch: Any, answer: Answer, inner: bool) -> Answer:
    """Resolve the scale, and switch to the model's margins if the scale needs them."""
    kind, scale = answer.readout.kind, answer.readout.scale
    if kind == "probability":
        replace(answer.readout, scale="probability")(answer.outputs)  # refuses what is no probability
    by_margins = scale in ("auto", "log-odds", "margin")
    if model.inner_scale:
        name = model.inner_scale.name
        wanted = scale in (name, "margin") or (scale == "auto" and inner)
        by_margins = wanted and callable(structure_of(model))
        if by_margins and name in INNER_SCALES:
            return _on_inner_scale(model, batch, answer)
    if model.margins and by_margins:
        margins = outputs_of(model, model.margins, deepcopy(batch), 1)
        answer = replace(answer, calls=answer.calls + 1)
        link: Output = "multi-label" if model.one_vs_all else "logits"
        linked, probabilities = class_probabilities(margins, link), class_probabilities(answer.outputs, kind)
        logistic = model.margins_are_logits and np.allclose(linked, probabilities, rtol=1e-3, atol=1e-6)
        if scale == "auto" and (logistic or not answer.cutoff):  # other margins cannot show a cut-off
            scale = "log-odds" if logistic and len(answer.labels) == 2 else "margin"
        if scale == "margin" and not logistic:
            answer = replace(answer, readout=replace(answer.readout, threshold=None))
        if scale == "margin" or logistic:
            answer = replace(answer, predict=model.margins, outputs=margins)
            kind = "margin" if scale == "margin" else link
    scale = _resolve_scale(model, kind, scale)
    if kind == "logits" and answer.outputs.shape[1] == 1 and scale in ("margin", "raw"):
        kind = "margin"  # the score is the second class's, and its negative the first's
    if kind == "margin" and scale == "probability":
        answer = replace(answer, notes=(*answer.notes, NO_PROBABILITIES))
    return replace(answer, readout=replace(answer.readout, kind=kind, scale=scale))


def _on_inner_scale(model: Model, batch: Any, answer: Answer) -> Answer:
    assert model.margins and model.inner_scale
    name, readout = model.inner_scale.name, answer.readout
    if readout.kind != "raw":
        readout = replace(readout, kind="margin", threshold=_inner_threshold(model))
    return replace(
        answer,
        predict=model.margins,
        outputs=outputs_of(model, model.margins, deepcopy(batch), 1),
        readout=replace(readout, scale=name),
        notes=(*answer.notes, INNER_SCALES[name]),
        calls=answer.calls + 1,
        outward=model.inner_scale.outward,
    )


def _inner_threshold(model: Model) -> float | None:
    """Where a calibrated classifier's decision turns, as a cut-off on the softmax of its margins."""
    if not (isinstance(compiled := compiled_of(model), Compiled) and compiled.margins):
        return None
    # An isotonic calibration can sit exactly on the cut-off for a whole range of margins.
    passes = np.greater_equal if model.threshold is not None and model.positive else np.greater
    low, high = -_FARTHEST_MARGIN, _FARTHEST_MARGIN
    for _ in range(6):
        sums = np.linspace(low, high, 128)
        below = int(np.sum(~passes(compiled.predict(sums[:, None])[:, 1], model.threshold or 0.5)))
        low, high = sums[max(below - 1, 0)], sums[min(below, 127)]
    return float(class_probabilities(compiled.margins(np.array([[high]])), "logits")[0, 1])


def _resolve_scale(model: Model, kind: Output, scale: str) -> str:
    offered = {
        "raw": ("raw",),
        "margin": ("margin", "probability", "raw"),
        "probability": ("probability", "log-odds", "raw"),
    }.get(kind, ("log-odds", "probability", "margin", "raw"))
    if scale == "auto" and kind == "probability":
        if model.is_network:
            return "log-odds"
        return "probability" if model.output or model.decide else "raw"
    if scale == "auto" and kind == "multi-label" and not model.is_network:
        return "probability"
    if scale == "auto":
        return offered[0]
    if scale not in offered:
        hint = OUTPUT_HINT if model.output is None else ""
        raise InputError(f"{model.name} has no {scale} scale; it has {listing(offered)}.{hint}")
    return scale
