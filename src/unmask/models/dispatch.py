"""Choose the adapter for whatever the user calls a model. Frameworks are imported only once they are recognised."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from unmask.core.errors import ModelError, require
from unmask.core.model import Model
from unmask.models import boosters
from unmask.models.autodiff import JaxFunction, KerasModel
from unmask.models.function import Function, Preprocessed
from unmask.models.huggingface.embedding_loading import is_image_encoder
from unmask.models.huggingface.pipelines import from_pipeline, is_pipeline, with_image_processor, with_tokenizer
from unmask.models.libraries import is_from_transformers, is_sentence_model, library
from unmask.models.refusals import refusal
from unmask.models.thresholds import carry_threshold

if TYPE_CHECKING:
    from unmask.models.torch.network import Network


def adapt(model: Any) -> Model:
    if is_pipeline(model):
        return from_pipeline(model)
    if is_sentence_model(model):
        from unmask.models.huggingface.sentence_transformers import adapt_sentence_model

        return adapt_sentence_model(model)
    match library(model):
        case "torch" if callable(model):
            return _adapt_module(model)
        case "keras" if hasattr(model, "stateless_call"):
            return KerasModel(model)
        case "jaxlib" if callable(model):
            return JaxFunction(model)
        case "onnxruntime":
            from unmask.models.onnx import Onnx

            return Onnx(model)
        case "xgboost" if not hasattr(model, "fit"):
            return boosters.XGBoostBooster(model)
        case "lightgbm" if not hasattr(model, "fit"):
            return boosters.LightGBMBooster(model)
        case "catboost" if type(model).__name__ == "CatBoost":
            return boosters.CatBoostBooster(model)
    return _adapt_by_methods(model)


def _adapt_by_methods(model: Any) -> Model:
    if isinstance(model, type):
        raise ModelError(f"{model.__name__} is a class. Pass a fitted instance of it.")
    if hasattr(model, "predict") and (hasattr(model, "get_params") or not callable(model)):
        from unmask.models.sklearn.estimator import Estimator

        return Estimator(model)
    if hasattr(model, "fit_predict"):
        raise ModelError(f"{type(model).__name__} cannot place a new input. Pass a classifier fitted on its `labels_`.")
    if not callable(model):
        raise ModelError(
            f"A {type(model).__name__} cannot predict. Pass a fitted model, or a function from a batch to scores."
        )
    return _adapt_method(model) if hasattr(model, "__self__") else Function(model)


def _adapt_method(method: Any) -> Model:
    """A bound method, such as pipeline.predict_proba, with the labels and the schema of its owner."""
    owner = method.__self__
    if hasattr(owner, "stateless_call") and method.__name__ == "predict":  # Keras', which prints a bar for each call
        return adapt(owner)
    if library(owner) == "torch" and hasattr(owner, "eval"):
        from unmask.models.torch.adapter import ModuleMethod

        return _adapt_module(owner) if method.__name__ == "forward" else ModuleMethod(method, _adapt_module(owner))
    function = Function(method)
    if not (hasattr(owner, "get_params") or library(owner) == "statsmodels"):
        return function
    from unmask.models.sklearn.columns import expected_input, runs_user_code
    from unmask.models.sklearn.estimator import Estimator, predicts_labels

    if method.__name__ == "predict" and predicts_labels(owner):  # which are no quantity
        return Estimator(owner, votes=True)
    classes: Any = getattr(owner, "classes_", ())
    if len(classes) and np.ndim(classes[0]) == 0 and method.__name__ in ("predict_proba", "predict_log_proba"):
        function.labels = tuple(np.asarray(classes).tolist())
        if method.__name__ == "predict_proba" and (estimator := Estimator(owner)).output == "probability":
            function.decide = estimator.decide
    function.input_kind, function.schema = expected_input(owner)
    function.runs_user_code = runs_user_code(owner)
    return function


def _adapt_module(module: Any) -> "Network":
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
        network = GraphNetwork(handle.module)
    elif type(handle) in (Function, ModuleMethod):
        network = GraphNetwork.of_function(cast(Function, handle).function, handle.name)
    else:
        return handle
    network.labels, network.output, network.foil = handle.labels, handle.output, handle.foil
    carry_threshold(handle, network)
    return network


def adapt_pair(model: Model, preprocessor: Any) -> Model:
    """A model behind a tokenizer, an image processor, a fitted transformer or a function."""
    if hasattr(preprocessor, "convert_tokens_to_ids"):
        require("torch", "torch")
        return with_tokenizer(model, preprocessor)
    if hasattr(preprocessor, "tokenizer") and library(getattr(model, "module", None)) == "torch":
        from unmask.models.huggingface.language_models import is_causal_lm

        if is_causal_lm(cast("Network", model)):  # with the processor of a model that reads images too
            return with_tokenizer(model, preprocessor.tokenizer)
    if any("ImageProcessingMixin" in kind.__name__ for kind in type(preprocessor).__mro__):
        if is_image_encoder(type(module := getattr(model, "module", None))):
            from unmask.models.huggingface.image_encoder import image_similarity

            return image_similarity(module, preprocessor)
        return with_image_processor(model, preprocessor)
    both_stock = is_from_transformers(getattr(model, "module", None)) and is_from_transformers(preprocessor)
    if both_stock and "Classification" not in model.name:
        raise refusal(f"{model.name} is not a classifier.", model.name)
    if not (hasattr(preprocessor, "transform") or callable(preprocessor)):
        raise ModelError(
            "The second of a pair must be a tokenizer, an image processor, a fitted transformer or a function."
        )
    # torchvision's v2 transforms have a `transform` too, for their own use.
    is_function = callable(preprocessor) and not (hasattr(preprocessor, "fit") and hasattr(preprocessor, "transform"))
    paired = Preprocessed(model, preprocessor if is_function else preprocessor.transform)
    if hasattr(preprocessor, "get_params"):
        from unmask.models.sklearn.columns import expected_input

        paired.input_kind, paired.schema = expected_input(preprocessor)
    return paired
