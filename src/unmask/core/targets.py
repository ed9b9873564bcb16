"""Find the target or foil that a user names among a model's classes or outputs."""

import re
from typing import Any

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.core.model import Label, Model
from unmask.core.schema import match_categories

OUTPUT_HINT = ' If it is a classifier, say what it returns: unmask.wrap(model, output="logits") or "probability".'


def target_position(target: Any, labels: tuple[Label, ...], model: Model) -> int:
    if np.shape(target) in ((), (1,)):
        target = target.item() if hasattr(target, "item") else np.asarray(target).item()
        if matches := match_categories([target], labels):
            return labels.index(matches[target])
        positional = all(isinstance(label, str) and not label.isdigit() for label in labels)
        if positional and str(target).isdecimal() and int(target) < len(labels):
            return int(target)
    hint = OUTPUT_HINT if model.output is None and len(labels) == 1 else ""
    raise InputError(f"The model has no class or output {target!r}. It has {listing(labels)}.{hint}")


def foil_position(model: Model, foil: Label, labels: tuple[Label, ...], target: int) -> int:
    if len(labels) == 1:
        raise InputError(f"{model.name} gives one number, so it has no other class or output to be the foil.")
    if (position := target_position(full_label(model, foil), labels, model)) == target:
        raise InputError(f"The foil {foil!r} is the very answer that is explained. Give another foil, or a target.")
    return position


def full_label(model: Model, target: Label | None) -> Label | None:
    """The label that a target is short for. Image classes list their names: "tabby, tabby cat"."""
    if not isinstance(target, str) or target in (labels := model.labels or ()) or not target.strip():
        return target
    wanted = target.strip().casefold()
    matches = [label for label in labels if wanted in re.split(r", | \(\d+\)$", str(label).casefold())]
    if len(matches) > 1:
        raise InputError(f"Several classes are called {target!r}: {listing(matches)}. Pass one of these.")
    return matches[0] if matches else target
