"""Choose the adapter for a Hugging Face pipeline, or for a network with its tokenizer."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from unmask.core.errors import ModelError, listing
from unmask.core.model import Model, call
from unmask.core.readout import class_probabilities
from unmask.models.huggingface.image_classifier import ImageProcessed
from unmask.models.refusals import refusal

if TYPE_CHECKING:
    from unmask.models.huggingface.pipeline_call import PipelineCall

_EXAMPLE = "a"


def is_pipeline(model: Any) -> bool:
    return hasattr(model, "task") and hasattr(model, "tokenizer") and hasattr(model, "model")


def from_pipeline(pipeline: Any) -> Model:
    from unmask.models.huggingface.causal_lm import LanguageModel
    from unmask.models.huggingface.encoding import Reader
    from unmask.models.huggingface.pipeline_call import CalledPipeline, PipelineCall
    from unmask.models.huggingface.tasks import Task
    from unmask.models.huggingface.tasks.answers import Filling
    from unmask.models.huggingface.tasks.labels import Tagging

    piped = PipelineCall(pipeline)
    network, options = piped.network, piped.preprocess_options
    if piped.is_a("TextGeneration"):
        if "__call__" in piped.overridden:
            raise refusal(f"{piped.name} has a __call__ of its own, which unmask cannot follow.", "generation")
        return LanguageModel(network, pipeline.tokenizer, piped)
    if piped.is_a("FillMask"):
        reader = Reader(network, pipeline.tokenizer, options.get("tokenizer_kwargs") or {})
        return Task(reader, Filling, piped)
    if piped.is_a("TokenClassification"):
        chunks = "tokenizer_params" in options  # with a stride, a long text is read in pieces, and not cut
        return Task(Reader(network, pipeline.tokenizer, {"truncation": not chunks}), Tagging, piped)
    if piped.is_a("ImageClassification") or (piped.overridden and network.named("ForImageClassification")):
        if piped.overridden:
            return CalledPipeline(piped, Image.linear_gradient("L").convert("RGB"))
        return ImageProcessed(network, pipeline.image_processor, piped)
    classifies = network.named("ForSequenceClassification") and not piped.is_a("ZeroShotClassification")
    if piped.is_a("TextClassification") or (piped.overridden and classifies):
        if piped.overridden:
            return CalledPipeline(piped, _EXAMPLE)
        return _text_classifier(piped, pipeline.tokenizer)
    task = pipeline.task or piped.name
    raise refusal(f"The {task} pipeline has no fixed scores to explain.", task)


def _text_classifier(piped: "PipelineCall", tokenizer: Any) -> Model:
    """The network itself if it answers as the pipeline does. Padding or a fixed second text may change the answer."""
    from unmask.models.huggingface.encoding import Reader
    from unmask.models.huggingface.pipeline_call import CalledPipeline
    from unmask.models.huggingface.text_classifier import Tokenized

    model = Tokenized(Reader(piped.network, tokenizer, piped.preprocess_options), piped)
    if len(model.labels or ()) == 1 and model.output == "logits":
        raise ModelError(f"A softmax of the one score {listing(model.labels or ())} is always 1. Apply a sigmoid.")
    if set(piped.preprocess_options) <= {"truncation", "max_length", "add_special_tokens"}:
        return model
    with model.session():
        expected, outputs = call(model, piped.scores, _EXAMPLE), call(model, model.predict, [_EXAMPLE])
    scores = outputs if model.output in (None, "raw", "margin") else class_probabilities(outputs, piped.output())
    found: dict[Any, float] = dict(zip(piped.labels(), scores[0], strict=True))
    same = np.allclose([found[label] for label in expected], list(expected.values()), model.tolerance, 1e-6)
    return model if same else CalledPipeline(piped, _EXAMPLE)


def with_tokenizer(model: Model, tokenizer: Any) -> Model:
    from unmask.models.huggingface.causal_lm import LanguageModel
    from unmask.models.huggingface.encoding import Reader
    from unmask.models.huggingface.tasks import Task, task_of
    from unmask.models.huggingface.text_classifier import Tokenized
    from unmask.models.torch.network import Network

    if not isinstance(model, Network):
        raise ModelError(
            "A tokenizer pairs with a torch module. For this model, pair it with a function from a list of "
            "texts to the model's inputs."
        )
    if task := task_of(model):
        return Task(Reader(model, tokenizer), task)
    if model.named("ForCausalLM") or model.named("LMHeadModel"):
        return LanguageModel(model, tokenizer)
    return Tokenized(Reader(model, tokenizer))
