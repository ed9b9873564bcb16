"""Choose the adapter for whatever the user calls a model."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from unmask.core.errors import InputError, ModelError, listing, require
from unmask.core.model import Label, Model, Output
from unmask.core.protocols import Generative, Prompted
from unmask.core.schema import match_categories
from unmask.models import boosters
from unmask.models.booster_schemas import library
from unmask.models.containers import in_container_of
from unmask.models.function import Function, Preprocessed
from unmask.models.huggingface.image_classifier import ImageClassifier
from unmask.models.huggingface.pipelines import from_pipeline, is_pipeline, with_tokenizer
from unmask.models.loading import open_model
from unmask.models.refit import Snapshot
from unmask.models.refusals import refusal

if TYPE_CHECKING:
    from unmask.models.huggingface.causal_lm import LanguageModel
    from unmask.models.torch.network import Network

_OUTPUTS = ("probability", "logits", "multi-label", "raw")


def wrap(
    model: Any,
    labels: Iterable[Label] | None = None,
    output: Output | None = None,
    allow_unseen: bool = False,
    trust_pickle: bool = False,
    trust_remote_code: bool = False,
) -> Model:
    """A reusable handle on a model, with what cannot be detected.

    `labels` names the classes in the order of the outputs. `output` says what a function, network or ONNX model
    returns: "probability", "logits", "multi-label" logits, or "raw" numbers. `allow_unseen` lets a row through
    with a category that the model never saw.
    """
    options: dict[str, Any] = {
        "labels": None if labels is None else tuple(labels),
        "output": output,
        "allow_unseen": allow_unseen,
    }
    if isinstance(model, str | Path):
        return _wrap(open_model(model, trust_pickle, trust_remote_code), **options)
    if isinstance(model, Model) and model.snapshot and model.snapshot.changed():
        model.__dict__ = vars(wrap(model.snapshot.model, **model.snapshot.options))
    if (handle := _wrap(model, **options)) is not model:
        handle.snapshot = Snapshot(model, options)
    return handle


def _wrap(model: Any, labels: tuple[Label, ...] | None, output: Output | None, allow_unseen: bool) -> Model:
    if isinstance(model, Model) and labels is None and output is None and not allow_unseen:
        return model
    handle = copy(model) if isinstance(model, Model) else _adapt(model)
    if output is not None:
        if output not in _OUTPUTS:
            raise InputError(f"output is one of {listing(_OUTPUTS)}, not {output!r}.")
        if handle.output != output:
            if output in ("raw", "multi-label") or handle.output == "multi-label":  # otherwise its cut-off still holds
                handle.decide = None
            handle.output, handle.margins, handle.reference = output, None, None
    if labels is not None:
        new = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
        if len(set(new)) < len(new):
            raise InputError(f"The labels must differ from one another: {listing(new)}.")
        if handle.decide and handle.output != "multi-label":
            handle.decide = partial(_renamed, handle.decide, handle.labels or tuple(range(len(new))), new)
        if handle.reference and handle.labels:
            handle.reference = partial(_relabelled, handle.reference, dict(zip(handle.labels, new, strict=False)))
        handle.labels = new
    handle.allow_unseen |= allow_unseen
    return handle


def _renamed(decide: Callable[[Any], Any], old: tuple[Label, ...], new: tuple[Label, ...], batch: Any) -> list[Any]:
    decided, names = np.ravel(decide(batch)).tolist(), dict(zip(old, new, strict=False))
    known = match_categories(set(decided), old)
    return [names[known[label]] if label in known else label for label in decided]


def _relabelled(reference: Callable[[Any], Any], names: dict[Label, Label], x: Any) -> dict[Label | None, float]:
    return {names.get(label): score for label, score in reference(x).items()}


def wrap_for(model: Any, inputs: Any) -> Model:
    """The handle that suits the container of the user's inputs."""
    return in_container_of(wrap(model), inputs)


def language_model(model: Any) -> "LanguageModel":
    """The handle, for a function that works on causal language models alone."""
    if not isinstance(handle := wrap(model), Generative):
        raise ModelError(
            f"{handle.name} is not a causal language model with its tokenizer. Pass a name such as "
            '"openai-community/gpt2", a text-generation pipeline, or the pair (model, tokenizer).'
        )
    return cast("LanguageModel", handle)


def with_foil(model: Any, foil: Any) -> Model:
    if foil is None:
        return wrap(model)
    handle = copy(wrap(model))
    if not (isinstance(handle, Prompted) and handle.takes_foil):
        raise ModelError(
            f"{handle.name} is not a causal language model or another that answers with a text, so it takes no foil. "
            "Choose a class with target."
        )
    handle.foil = foil
    return handle


def _adapt(model: Any) -> Model:
    if isinstance(model, tuple | list) and len(model) == 2:
        return _pair(wrap(model[0]), model[1])
    if is_pipeline(model):
        return from_pipeline(model)
    if type(model).__module__.startswith("sentence_transformers.") and hasattr(model, "tokenizer"):
        raise refusal(f"A {type(model).__name__} cannot be explained as it is.", type(model).__name__)
    match library(model):
        case "torch" if callable(model):
            return _network(model)
        case "onnxruntime":
            from unmask.models.onnx import Onnx

            return Onnx(model)
        case "xgboost" if not hasattr(model, "fit"):
            return boosters.XGBoostBooster(model)
        case "lightgbm" if not hasattr(model, "fit"):
            return boosters.LightGBMBooster(model)
        case "catboost" if type(model).__name__ == "CatBoost":
            return boosters.CatBoostBooster(model)
    if isinstance(model, type):
        raise ModelError(f"{model.__name__} is a class. Pass a fitted instance of it.")
    if hasattr(model, "predict") and (hasattr(model, "get_params") or not callable(model)):
        from unmask.models.sklearn.estimator import Estimator

        return Estimator(model)
    if not callable(model):
        raise ModelError(
            f"A {type(model).__name__} cannot predict. Pass a fitted model, or a function from a batch to scores."
        )
    return _method(model) if hasattr(model, "__self__") else Function(model)


def _method(method: Any) -> Model:
    """A bound method, such as pipeline.predict_proba, brings along what its owner knows."""
    owner = method.__self__
    if library(owner) == "torch" and hasattr(owner, "eval"):
        from unmask.models.torch.adapter import ModuleMethod

        return _network(owner) if method.__name__ == "forward" else ModuleMethod(method, _network(owner))
    function = Function(method)
    if hasattr(owner, "get_params") or library(owner) == "statsmodels":
        from unmask.models.sklearn.columns import reads_text, runs_user_code, schema_of
        from unmask.models.sklearn.estimator import Estimator, predicts_labels

        if method.__name__ == "predict" and predicts_labels(owner):  # which are no quantity
            return Estimator(owner, votes=True)
        classes: Any = getattr(owner, "classes_", ())
        if len(classes) and np.ndim(classes[0]) == 0 and method.__name__ in ("predict_proba", "predict_log_proba"):
            function.labels = tuple(np.asarray(classes).tolist())
            if method.__name__ == "predict_proba" and (whole := Estimator(owner)).output == "probability":
                function.decide = whole.decide
        function.input_kind = "text" if reads_text(owner) else None
        function.runs_user_code = runs_user_code(owner)
        function.schema = None if function.input_kind == "text" else schema_of(owner)
    return function


def _network(module: Any) -> "Network":
    from unmask.models.pyg.network import GraphNetwork, reads_graphs
    from unmask.models.torch.network import Network

    return GraphNetwork(module) if reads_graphs(module) else Network(module)


def for_graphs(handle: Model) -> Model:
    """The handle of a model that showed no sign of reading graphs until it was given one."""
    if handle.input_kind is not None:
        return handle
    require("torch_geometric", "graph")
    from unmask.models.pyg.network import GraphNetwork
    from unmask.models.torch.adapter import ModuleMethod
    from unmask.models.torch.network import Network

    if type(handle) is Network:
        own = GraphNetwork(handle.module)
    elif type(handle) in (Function, ModuleMethod):
        own = GraphNetwork.of_function(cast(Function, handle).function, handle.name)
    else:
        return handle
    own.labels, own.output = handle.labels, handle.output
    return own


def _pair(model: Model, preprocessor: Any) -> Model:
    if hasattr(preprocessor, "convert_tokens_to_ids"):
        require("torch", "torch")
        return with_tokenizer(model, preprocessor)
    if any("ImageProcessingMixin" in kind.__name__ for kind in type(preprocessor).__mro__):
        return ImageClassifier(model, preprocessor)
    of_hub = (type(own).__module__.startswith("transformers.") for own in (getattr(model, "module", 0), preprocessor))
    if all(of_hub) and "Classification" not in model.name:
        raise refusal(f"{model.name} is not a classifier.", model.name)
    if not (hasattr(preprocessor, "transform") or callable(preprocessor)):
        raise ModelError(
            "The second of a pair must be a tokenizer, an image processor, a fitted transformer or a function."
        )
    paired = Preprocessed(model, getattr(preprocessor, "transform", preprocessor))
    if hasattr(preprocessor, "get_params"):
        from unmask.models.sklearn.columns import reads_text, schema_of

        paired.input_kind = "text" if reads_text(preprocessor) else None
        paired.schema = None if paired.input_kind == "text" else schema_of(preprocessor)
    return paired
