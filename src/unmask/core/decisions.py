"""The class that a classifier chooses for each input, by its own rule or cut-off."""

from copy import deepcopy
from typing import Any

import numpy as np

from unmask.core.calls import call
from unmask.core.cutoff import TIE
from unmask.core.errors import ModelError, listing
from unmask.core.model import Label, Model
from unmask.core.schema import match_categories

#: In place of a label's position, where a multi-label classifier gives none.
NO_LABEL = -1
_DECIDED_ROWS = 1000


def predicted_positions(
    model: Model, batch: Any, scores: np.ndarray, labels: tuple[Label, ...], multi_label: bool, target: int | None
) -> np.ndarray:
    """Each input's class by the model's own rule, as a position in `labels`. See `Answer.prediction`."""
    if multi_label:
        given = given_labels(model, batch) if model.decide else scores > 0.5
        chosen = np.where(given.any(axis=1), np.where(given, scores, -np.inf).argmax(axis=1), NO_LABEL)
        return chosen if target is None else np.where(given[:, target], target, chosen)
    if model.threshold is not None:
        chosen, ties = (scores[:, 1] >= model.threshold).astype(int), near_cutoff(model, scores)
        if ties.any() and hasattr(batch, "iloc"):
            chosen[ties] = decided_classes(model, batch.iloc[ties], labels)
        elif ties.any():
            chosen = decided_classes(model, batch, labels)
        return chosen
    likeliest = scores.argmax(axis=1)
    if not model.decide:
        return likeliest
    if len(scores) > 4 * _DECIDED_ROWS and hasattr(batch, "iloc"):
        rows = _borderline_rows(scores, likeliest)
        if np.array_equal(decided_classes(model, batch.iloc[rows], labels), likeliest[rows]):
            return likeliest
    return decided_classes(model, batch, labels)


def near_cutoff(model: Model, probabilities: np.ndarray) -> np.ndarray:
    """Whether each row is too near the cut-off for its probability to tell the decision."""
    return np.abs(probabilities[:, 1] - model.threshold) < TIE


def _borderline_rows(scores: np.ndarray, likeliest: np.ndarray) -> np.ndarray:
    """The rows on which a cut-off or class weights would first overrule each class, and a spread of the others."""
    ranked = np.sort(scores, axis=1)
    order = np.argsort(ranked[:, -1] - ranked[:, -2])
    per_label = max(1, _DECIDED_ROWS // (2 * scores.shape[1]))
    closest = [order[likeliest[order] == label][:per_label] for label in range(scores.shape[1])]
    return np.concatenate([*closest, order[:: 2 * len(order) // _DECIDED_ROWS]])


def given_labels(model: Model, batch: Any) -> np.ndarray:
    """(inputs, labels): whether a multi-label classifier's own `predict` gives each label."""
    assert model.decide
    return np.asarray(call(model, model.decide, deepcopy(batch)), dtype=bool)


def decided_classes(model: Model, batch: Any, labels: tuple[Label, ...]) -> np.ndarray:
    """The position in `labels` of the class that a classifier's own `predict` gives each input."""
    assert model.decide
    decided = np.ravel(call(model, model.decide, deepcopy(batch))).tolist()
    known = match_categories(set(decided), labels)
    if unknown := set(decided) - set(known):
        raise ModelError(
            f"{model.name} answered {listing(unknown)}, which is none of its classes ({listing(labels)}). To explain "
            "a class's score, pass the function that gives it, such as model.predict_proba."
        )
    positions = {label: labels.index(match) for label, match in known.items()}
    return np.array([positions[label] for label in decided])
