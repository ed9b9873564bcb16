"""Choose the adapter for a Hugging Face pipeline, or for a network with its tokenizer."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from unmask.core.calls import call
from unmask.core.errors import ModelError, listing
from unmask.core.model import Model
from unmask.core.readout import class_probabilities
from unmask.models.huggingface.image_classifier import ImageClassifier
from unmask.models.refusals import refusal

if TYPE_CHECKING:
    from unmask.models.huggingface.pipeline_call import PipelineCall

_EXAMPLE = "a"


def is_pipeline(model: Any) -> bool:
    return hasattr(model, "task") and hasattr(model, "tokenizer") and hasattr(model, "model")


def from_pipeline(pipeline: Any) -> Model:
    from unmask.models.huggingface.continuation import TextGenerator
    from unmask.models.huggingface.encoding import TextEncoder
    from unmask.models.huggingface.pipeline_call import CalledPipeline, PipelineCall
    from unmask.models.huggingface.tasks import Task
    from unmask.models.huggingface.tasks.answers import FillMask
    from unmask.models.huggingface.tasks.labels import TokenClassification
    from unmask.models.huggingface.zero_shot import ZeroShot

    pipeline_call = PipelineCall(pipeline)
    network, options = pipeline_call.network, pipeline_call.preprocess_options
    if pipeline_call.is_a("TextGeneration"):
        if "__call__" in pipeline_call.overridden:
            raise refusal(f"{pipeline_call.name} has a __call__ of its own, which unmask cannot follow.", "generation")
        return TextGenerator(network, pipeline.tokenizer, pipeline_call)
    if pipeline_call.is_a("FillMask"):
        encoder = TextEncoder(network, pipeline.tokenizer, options.get("tokenizer_kwargs") or {})
        return Task(encoder, FillMask, pipeline_call)
    if pipeline_call.is_a("TokenClassification"):
        chunks = "tokenizer_params" in options  # with a stride, a long text is read in pieces, and not cut
        return Task(
            TextEncoder(network, pipeline.tokenizer, {"truncation": not chunks}), TokenClassification, pipeline_call
        )
    if any(map(pipeline_call.is_a, ("ObjectDetection", "ImageSegmentation"))) and not pipeline_call.overridden:
        return with_image_processor(network, pipeline.image_processor, upright=True)
    if pipeline_call.is_a("ImageClassification") or (
        pipeline_call.overridden and network.class_name_has("ForImageClassification")
    ):
        if pipeline_call.overridden:
            return CalledPipeline(pipeline_call, Image.linear_gradient("L").convert("RGB"))
        return ImageClassifier(network, pipeline.image_processor, pipeline_call)
    if pipeline_call.is_a("ZeroShotClassification"):
        return ZeroShot(pipeline_call)
    classifies = network.class_name_has("ForSequenceClassification")
    if pipeline_call.is_a("TextClassification") or (pipeline_call.overridden and classifies):
        if pipeline_call.overridden:
            return CalledPipeline(pipeline_call, _EXAMPLE)
        return _text_classifier(pipeline_call, pipeline.tokenizer)
    task = pipeline.task or pipeline_call.name
    raise refusal(f"The {task} pipeline has no fixed scores to explain.", task)


def _text_classifier(pipeline_call: "PipelineCall", tokenizer: Any) -> Model:
    """The network itself if it answers as the pipeline does. Padding or a fixed second text may change the answer."""
    from unmask.models.huggingface.encoding import TextEncoder
    from unmask.models.huggingface.pipeline_call import CalledPipeline
    from unmask.models.huggingface.text_classifier import TextClassifier

    model = TextClassifier(
        TextEncoder(pipeline_call.network, tokenizer, pipeline_call.preprocess_options), pipeline_call
    )
    if len(model.labels or ()) == 1 and model.output == "logits":
        raise ModelError(f"A softmax of the one score {listing(model.labels or ())} is always 1. Apply a sigmoid.")
    if set(pipeline_call.preprocess_options) <= {"truncation", "max_length", "add_special_tokens"}:
        return model
    with model.session():
        expected, outputs = call(model, pipeline_call.scores, _EXAMPLE), call(model, model.predict, [_EXAMPLE])
    if model.output not in (None, "raw", "margin"):
        outputs = class_probabilities(outputs, pipeline_call.output())
    actual: dict[Any, float] = dict(zip(pipeline_call.labels(), outputs[0], strict=True))
    same = np.allclose([actual[label] for label in expected], list(expected.values()), pipeline_call.tolerance, 1e-6)
    return model if same else CalledPipeline(pipeline_call, _EXAMPLE)


def with_image_processor(model: Model, processor: Any, upright: bool = False) -> Model:
    if hasattr(getattr(model, "module", None), "config"):
        from unmask.models.huggingface.image_tasks import image_task

        if task := image_task(model, processor, upright):
            return task
    return ImageClassifier(model, processor, upright=upright)


def with_tokenizer(model: Model, tokenizer: Any) -> Model:
    from unmask.models.huggingface.continuation import TextGenerator
    from unmask.models.huggingface.encoding import TextEncoder
    from unmask.models.huggingface.language_models import is_causal_lm, require_causal
    from unmask.models.huggingface.tasks import Task, task_of
    from unmask.models.huggingface.text_classifier import TextClassifier
    from unmask.models.torch.network import Network

    if not isinstance(model, Network):
        raise ModelError(
            "A tokenizer pairs with a torch module. For this model, pair it with a function from a list of "
            "texts to the model's inputs."
        )
    if task := task_of(model):
        return Task(TextEncoder(model, tokenizer), task)
    if is_causal_lm(model):
        require_causal(model)
        return TextGenerator(model, tokenizer)
    return TextClassifier(TextEncoder(model, tokenizer))
