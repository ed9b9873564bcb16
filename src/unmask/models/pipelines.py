"""Choose the adapter for a Hugging Face pipeline, or for a network with its tokenizer."""

from typing import Any

from unmask.core.errors import ModelError
from unmask.core.model import Model
from unmask.models.advice import refusal
from unmask.models.images import ImageProcessed

_TEXT_TASKS = (
    "text-classification",
    "sentiment-analysis",
    "token-classification",
    "ner",
    "question-answering",
    "fill-mask",
    "text-generation",
    "text2text-generation",
)


def is_pipeline(model: Any) -> bool:
    return hasattr(model, "task") and hasattr(model, "tokenizer") and hasattr(model, "model")


def from_pipeline(pipeline: Any) -> Model:
    from unmask.models.network import Network

    if pipeline.task == "image-classification":
        return ImageProcessed(Network(pipeline.model), pipeline.image_processor)
    if pipeline.task not in _TEXT_TASKS:
        raise refusal(f"The {pipeline.task} pipeline has no fixed scores to explain.", pipeline.task)
    return with_tokenizer(Network(pipeline.model), pipeline.tokenizer)


def with_tokenizer(model: Model, tokenizer: Any) -> Model:
    from unmask.models.language import LanguageModel
    from unmask.models.network import Network
    from unmask.models.tasks import Task, task_of
    from unmask.models.tokenized import Tokenized

    if not isinstance(model, Network):
        raise ModelError(
            "A tokenizer pairs with a torch module. For this model, pair it with a function from a list of "
            "texts to the model's inputs."
        )
    if task := task_of(model):
        return Task(model, tokenizer, task)
    if model.named("ForCausalLM") or model.named("LMHeadModel"):
        return LanguageModel(model, tokenizer)
    return Tokenized(model, tokenizer)
