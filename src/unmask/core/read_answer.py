"""Ask a model about inputs, and resolve their classes and the target."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.answer import Answer
from unmask.core.calls import call, outputs_of
from unmask.core.cutoff import Cutoff
from unmask.core.decisions import NO_LABEL, near_cutoff, predicted_positions
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label, Model, Output
from unmask.core.outputs import in_unit_interval, infer_output, is_softmax, sums_to_one
from unmask.core.readout import Readout, class_probabilities, per_class
from unmask.core.scales import INNER_SCALES, SCALES, apply_scale
from unmask.core.targets import foil_position, full_label, target_position

_SHOWN_CLASSES = 10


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
    separate = (independent or model.one_vs_all) and not cutoff
    answer = Answer(
        predict=model.predict,
        readout=Readout(kind, scale, index, separate, model.stated_threshold, rival, model.positive),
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
    answer = apply_scale(model, batch, answer, inner and rival is None)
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
