"""Resolve the scale that an answer is explained on."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.answer import Answer
from unmask.core.calls import outputs_of
from unmask.core.errors import InputError, listing
from unmask.core.model import Model, Output
from unmask.core.protocols import compiled_of, structure_of
from unmask.core.readout import class_probabilities, passes_cutoff
from unmask.core.structure import Compiled
from unmask.core.targets import OUTPUT_HINT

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
_FARTHEST_MARGIN = 36.0


def apply_scale(model: Model, batch: Any, answer: Answer, inner: bool) -> Answer:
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
        readout = replace(readout, kind="margin", threshold=_inner_threshold(model), positive=1)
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
    rule = (0.5, 0) if model.stated_threshold is None else (model.stated_threshold, model.positive)
    low, high = -_FARTHEST_MARGIN, _FARTHEST_MARGIN
    for _ in range(6):
        sums = np.linspace(low, high, 128)
        below = int(np.sum(~passes_cutoff(compiled.predict(sums[:, None]), *rule)))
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
