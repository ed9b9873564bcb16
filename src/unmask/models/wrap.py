"""`wrap`: make a Model of whatever the user passes, and apply what they say about it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label, Model, Output
from unmask.core.protocols import Comparing, Generative, Prompted
from unmask.core.schema import match_categories
from unmask.models.boosters import XGBoostBooster
from unmask.models.containers import in_container_of
from unmask.models.dispatch import adapt, adapt_pair
from unmask.models.embeddings import CosineSimilarity
from unmask.models.loading import open_model
from unmask.models.photo_arrays import for_photo_arrays
from unmask.models.quantities import read_quantities
from unmask.models.refit import attach_snapshot, snapshot_of
from unmask.models.thresholds import carry_threshold, read_threshold, state_threshold

if TYPE_CHECKING:
    from unmask.models.huggingface.causal_lm import LanguageModel

_OUTPUTS = ("probability", "logits", "multi-label", "raw", "embedding")


def wrap(
    model: Any,
    labels: Iterable[Label] | None = None,
    output: Output | Literal["embedding"] | None = None,
    allow_unseen: bool = False,
    trust_pickle: bool = False,
    trust_remote_code: bool = False,
    threshold: float | Mapping[Any, float] | None = None,
    offset: Hashable | None = None,
    exposure: Hashable | None = None,
    missing: float | None = None,
) -> Model:
    """A reusable handle on a model, with what cannot be detected.

    `labels` names the classes in the order of the outputs, or gives a zero-shot pipeline its candidates. `output` says
    what a function, network or ONNX model returns: "probability", "logits", "multi-label" logits, "raw" numbers, or an
    "embedding", for the similarity of a pair. `allow_unseen` passes on new categories even if no row has a known one.
    `threshold` is a binary classifier's cut-off: the answer is the second class where its probability is at least
    this. `{"bad": 0.2}` names the class. A cut-off that the model itself holds is read without it.

    `offset` names a column that is added to a booster's or linear model's margin, as XGBoost's `base_margin` is.
    `exposure` names one whose logarithm is. `missing` is the number that an XGBoost booster reads as missing.
    """
    if isinstance(labels, str):
        raise InputError(f"labels is a list of names, such as [{labels[:60]!r}], not one string.")
    options: dict[str, Any] = {
        "labels": None if labels is None else tuple(labels),
        "output": output,
        "allow_unseen": allow_unseen,
        "threshold": threshold,
        "offset": offset,
        "exposure": exposure,
        "missing": missing,
    }
    if isinstance(model, str | Path):
        return _wrap(open_model(model, trust_pickle, trust_remote_code), **options)
    if (snapshot := snapshot_of(model)) and snapshot.changed():
        model.__dict__ = vars(wrap(snapshot.model, **snapshot.options))
    if (handle := _wrap(model, **options)) is not model:
        attach_snapshot(handle, model, options)
    return handle


def _wrap(
    model: Any,
    labels: tuple[Label, ...] | None,
    output: Output | Literal["embedding"] | None,
    allow_unseen: bool,
    threshold: float | Mapping[Any, float] | None,
    offset: Hashable | None,
    exposure: Hashable | None,
    missing: float | None,
) -> Model:
    if isinstance(model, Model):
        if not allow_unseen and all(
            option is None for option in (labels, output, threshold, offset, exposure, missing)
        ):
            return model
        handle = copy(model)
    elif isinstance(model, tuple | list) and len(model) == 2:
        handle = adapt_pair(wrap(model[0]), model[1])
    else:
        handle = adapt(model)
        read_threshold(handle, getattr(model, "__self__", model))
        read_quantities(handle, model)
    if labels is not None and hasattr(handle, "with_candidates"):  # a zero-shot classifier, whose labels are its input
        handle = handle.with_candidates(labels)
    if missing is not None:
        handle = _with_missing(handle, missing)
    if offset is not None or exposure is not None:
        handle = _with_offset(handle, offset, exposure)
    if output == "embedding":
        return _as_similarity(handle, labels, threshold)
    if output is not None:
        _set_output(handle, output)
    if labels is not None:
        _set_labels(handle, tuple(label.item() if isinstance(label, np.generic) else label for label in labels))
    if threshold is not None:
        state_threshold(handle, threshold)
    elif isinstance(model, Model):
        carry_threshold(model, handle)
    handle.allow_unseen |= allow_unseen
    return handle


def _as_similarity(handle: Model, labels: tuple[Label, ...] | None, threshold: object) -> Model:
    if labels is not None or threshold is not None:
        raise InputError("An embedding has no classes, so it takes no labels and no threshold.")
    if isinstance(handle, Prompted):
        raise InputError(f'output="embedding" is for a function or a module. For {handle.name}, leave it out.')
    return handle if isinstance(handle, Comparing) else CosineSimilarity(handle)


def _with_missing(handle: Model, missing: float) -> Model:
    if isinstance(missing, bool) or not isinstance(missing, Real):
        raise InputError(f"missing is the number that stands for a missing value, such as -999, not {missing!r}.")
    if not isinstance(handle, XGBoostBooster):
        raise ModelError(
            f"missing is for an XGBoost Booster or its file, which do not store it. For {handle.name}, leave it out: "
            "XGBoost's scikit-learn classes have a `missing` of their own, and other models read NaN as missing."
        )
    marked = XGBoostBooster(handle.booster, float(missing))
    marked.quantities = handle.quantities
    rebuilt = _wrap(marked, handle.labels, handle.output, handle.allow_unseen, None, None, None, None)
    carry_threshold(handle, rebuilt)
    return rebuilt


def _with_offset(handle: Model, offset: Hashable | None, exposure: Hashable | None) -> Model:
    from unmask.models.offsets import WithOffset

    if offset is not None and exposure is not None:
        raise InputError("Pass offset or exposure, not both. An offset is the logarithm of an exposure.")
    column = exposure if offset is None else offset
    if not isinstance(column, str | Integral):
        raise InputError(
            f"offset and exposure take a column's name, not a {type(column).__name__}. Add it to the rows."
        )
    return WithOffset(handle, column, is_exposure=offset is None)


def _set_output(handle: Model, output: Output) -> None:
    if output not in _OUTPUTS:
        raise InputError(f"output is one of {listing(_OUTPUTS)}, not {output!r}.")
    if handle.output == output:
        return
    if output in ("raw", "multi-label") or handle.output == "multi-label":  # otherwise its cut-off still holds
        handle.decide = handle.stated_threshold = None
    handle.output, handle.margins, handle.inner_scale, handle.direct_call = output, None, None, None


def _set_labels(handle: Model, labels: tuple[Label, ...]) -> None:
    if len(set(labels)) < len(labels):
        raise InputError(f"The labels must differ from one another: {listing(labels)}.")
    new_names = dict(zip(handle.labels or range(len(labels)), labels, strict=False))
    if handle.decide and any(isinstance(old, str) and old != new and old in labels for old, new in new_names.items()):
        raise InputError(
            f"labels renames the classes in the model's order, which is {listing(new_names)}, so {listing(labels)} "
            "would give one class the name of another. Leave it out, or keep that order."
        )
    if handle.decide and handle.output != "multi-label":
        handle.decide = partial(_renamed_decisions, handle.decide, new_names)
    if handle.direct_call and handle.labels:
        scores = partial(_renamed_scores, handle.direct_call.scores, new_names)
        handle.direct_call = replace(handle.direct_call, scores=scores)
    handle.labels = labels


def _renamed_decisions(decide: Callable[[Any], Any], new_names: dict[Any, Label], batch: Any) -> list[Any]:
    decided = np.ravel(decide(batch)).tolist()
    known = match_categories(set(decided), list(new_names))
    return [new_names[known[label]] if label in known else label for label in decided]


def _renamed_scores(scores: Callable[[Any], Any], new_names: dict[Any, Label], x: Any) -> dict[Label | None, float]:
    return {new_names.get(label): score for label, score in scores(x).items()}


def wrap_for(model: Any, inputs: Any, many: bool = True) -> Model:
    """The handle that suits the container of the user's inputs, or of one input."""
    return for_photo_arrays(in_container_of(wrap(model), inputs), inputs, many)


def as_spelt(model: Model) -> Model:
    """A copy that gets every category that it accepts as it is spelt, also from a file, and even if none is known."""
    handle = copy(model)
    handle.piecewise = handle.verbatim = True
    return handle


def language_model(model: Any) -> "LanguageModel":
    """The handle, for a function that works on causal language models alone."""
    if not isinstance(handle := wrap(model), Generative):
        raise ModelError(
            f"{handle.name} is not a causal language model with its tokenizer. Pass a name such as "
            '"openai-community/gpt2", a text-generation pipeline, or the pair (model, tokenizer).'
        )
    return cast("LanguageModel", handle)


def with_foil(model: Any, foil: Any) -> Model:
    """The handle, set to explain its answer against `foil` if there is one."""
    if foil is None:
        return wrap(model)
    handle = copy(wrap(model))
    handle.foil = foil
    return handle


def with_shared_foil(model: Any, foil: Any, target: Any) -> Model:
    """`with_foil` for many inputs, some of which the model may put in the foil's own class."""
    handle = with_foil(model, foil)
    if foil is not None and target is None and not handle.takes_foil:
        raise InputError("For many inputs a foil needs a target: the class or output that is set against it. Give one.")
    return handle
