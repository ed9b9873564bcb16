"""Read a binary classifier's cut-off from the model, or give it the user's."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, cast

import numpy as np
from scipy.special import expit

from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Model
from unmask.core.protocols import Generative, Prompted
from unmask.core.read_answer import threshold_kind
from unmask.core.readout import class_probabilities, passes_cutoff
from unmask.core.scales import NO_PROBABILITIES
from unmask.core.schema import match_categories
from unmask.models.libraries import library

_CATBOOST_KEY = "binclass_probability_threshold"
_LOGISTIC = ("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis")


class ThresholdRule:
    """A handle's `decide`: the positive class where its probability is at least the cut-off."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __call__(self, batch: Any) -> list[Any]:
        model = self._model
        given = np.atleast_1d(np.asarray(model.predict(batch)))
        given = given.reshape(len(given), -1)
        kind = threshold_kind(model, batch, given.astype(float))
        # As in the user's own comparison, float32 probabilities round a plain float to their precision.
        widened = model.is_network and np.array_equal(given.astype(np.float32), given)  # by its adapter
        outputs = given.astype(np.float32 if widened or given.dtype == np.float32 else float)
        if kind == "logits" and outputs.shape[1] == 1:
            outputs, kind = expit(outputs), "probability"
        probabilities = class_probabilities(outputs, kind)
        second = passes_cutoff(probabilities, cast(float, model.stated_threshold), model.positive)
        return [(model.labels or (0, 1))[position] for position in second.tolist()]


def state_threshold(handle: Model, stated: Any) -> None:
    """Apply the user's cut-off: a number for the second class's probability, or `{class: number}`."""
    classes, named = handle.labels or (0, 1), isinstance(stated, Mapping) and len(stated) == 1
    label, threshold = next(iter(stated.items())) if named else (classes[-1], stated)
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 < float(threshold) < 1:
        raise InputError(
            f"threshold is a probability between 0 and 1, such as 0.2 for 20%, not {threshold!r}. For a scorecard's "
            "points, pass a function that converts them to a probability."
        )
    if not named and handle.threshold is not None and not handle.positive:
        raise InputError(
            f"The cut-off of {handle.name} is on the probability of {listing(classes[:1])}, and a plain threshold is "
            f"on that of {listing(classes[1:])}. Name the class: threshold={{{classes[0]!r}: {threshold}}} or "
            f"--threshold {classes[0]}={threshold}."
        )
    if not (match := match_categories([label], classes)):
        raise InputError(f"threshold names {listing([label])}, but the classes are {listing(classes)}.")
    positive = classes.index(match[label])
    set_threshold(handle, threshold if isinstance(threshold, np.floating) else float(threshold), positive)


def set_threshold(handle: Model, threshold: Any, positive: int) -> None:
    """Make the handle decide by a cut-off on the probability of `positive`, in place of any rule of its own."""
    if problem := _lacks_probability(handle):
        raise ModelError(f"threshold is a cut-off on the second of two classes' probability. {handle.name} {problem}")
    handle.stated_threshold, handle.positive, handle.decide = threshold, positive, ThresholdRule(handle)


def _lacks_probability(handle: Model) -> str | None:
    if isinstance(handle, Generative) or (isinstance(handle, Prompted) and not handle.has_fixed_classes):
        return "has no fixed classes."
    if handle.output == "multi-label":
        return "decides on each label separately. Pass a function that returns one label's probability."
    if handle.labels and len(handle.labels) > 2:
        return f"has {len(handle.labels)} classes: {listing(handle.labels)}."
    if handle.output == "raw":
        return 'gives a plain number. If that is a probability, also say output="probability" (--output-kind).'
    if handle.output == "margin" or NO_PROBABILITIES in handle.notes:
        return "gives no probabilities. Pass a classifier that has predict_proba, or calibrate this one."
    return None


def carry_threshold(source: Model, to: Model) -> None:
    """Give an adapter that replaces `source` the cut-off that the user set on that."""
    if source.threshold is not None and isinstance(source.decide, ThresholdRule):
        set_threshold(to, source.stated_threshold, source.positive)


def read_threshold(handle: Model, model: Any) -> None:
    """Record the cut-off that the model's own `predict` applies, if it has one on its probability."""
    if handle.decide is None or len(handle.labels or ()) != 2 or NO_PROBABILITIES in handle.notes:
        return
    from unmask.models.sklearn.pipeline import last_step

    last = last_step(model)
    if library(last) == "catboost" and _CATBOOST_KEY in (metadata := dict(last.get_metadata())):
        handle.stated_threshold = float(metadata[_CATBOOST_KEY])
    elif found := _scikit_threshold(last):
        handle.stated_threshold, handle.positive = found


def _scikit_threshold(last: Any) -> tuple[float, int] | None:
    """The threshold on the probability of `pos_label`, and that class's position."""
    from unmask.models.sklearn.pipeline import last_step

    match getattr(getattr(type(last), "predict", None), "__qualname__", ""):  # a subclass may have its own rule
        case "FixedThresholdClassifier.predict" if last.threshold != "auto":
            threshold, label = float(last.threshold), last.pos_label
        case "TunedThresholdClassifierCV.predict":
            threshold, label = float(last.best_threshold_), last._curve_scorer._get_pos_label()
        case _:
            return None
    if not hasattr(last, "predict_proba"):
        return None
    if last.response_method == "decision_function":
        inner = last_step(getattr(last, "estimator_", last.estimator))
        if not (type(inner).__name__ in _LOGISTIC or getattr(inner, "loss", None) == "log_loss"):
            return None
        threshold = float(expit(threshold))
    return threshold, 1 if label is None else int(last.classes_[1] == label)
