"""A Hugging Face pipeline's settings, and the user's own call of it."""

from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager
from copy import copy
from inspect import signature
from typing import Any

import numpy as np
import torch

from unmask.core.calls import call
from unmask.core.errors import ModelError, listing
from unmask.core.model import DirectCall, Label, Output
from unmask.models.function import Function
from unmask.models.huggingface.tokenizer_copy import private_tokenizer
from unmask.models.torch.network import Network

_STEPS = ("__call__", "run_single", "preprocess", "forward", "_forward", "postprocess")


class PipelineCall:
    def __init__(self, pipeline: Any) -> None:
        self._pipeline, self.network = pipeline, Network(pipeline.model)
        self.name = type(pipeline).__name__
        self.preprocess_options: dict[str, Any] = pipeline._preprocess_params
        self.forward_options: dict[str, Any] = pipeline._forward_params
        self.postprocess_options: dict[str, Any] = pipeline._postprocess_params
        self.tolerance = max(DirectCall.tolerance, 4 * torch.finfo(self.network.dtype or torch.float32).eps)
        #: The steps that the user's own code takes over.
        self.overridden = [step for step in _STEPS if not _is_stock(getattr(pipeline, step))]

    @property
    def pipeline(self) -> Any:
        """A copy that runs the session's module, and counts no calls on the user's pipeline."""
        pipeline = copy(self._pipeline)
        pipeline.model, pipeline.call_count = self.network.module, 0
        pipeline.tokenizer = private_tokenizer(pipeline.tokenizer, f"{self.name} {self.preprocess_options}")
        return pipeline

    def is_a(self, kind: str) -> bool:
        return any(cls.__name__ == f"{kind}Pipeline" for cls in type(self._pipeline).__mro__)

    def mismatch(self, pipeline_answer: Any, model_answer: Any) -> ModelError:
        cause = f"its own {listing(self.overridden)}" if self.overridden else "a setting that unmask does not follow"
        return ModelError(
            f"{self.name} gives {str(pipeline_answer)[:200]}, but its model gives {model_answer}, so the "
            f"pipeline has {cause}. Pass a function from a list of texts to the score to explain, or "
            "(pipeline.model, pipeline.tokenizer)."
        )

    def output(self) -> Output:
        """What a classifier's logits mean under the function that the pipeline applies to them."""
        config, function = self._pipeline.model.config, self.postprocess_options.get("function_to_apply")
        if function is not None:
            scores: Output = "margin" if self.network.output == "logits" else "raw"
            outputs: dict[str, Output] = {"softmax": "logits", "sigmoid": "multi-label", "none": scores}
            return outputs[function.value]
        if config.problem_type == "regression":
            return "raw"
        independent = config.problem_type == "multi_label_classification" or config.num_labels == 1
        return "multi-label" if independent else "logits"

    def labels(self) -> tuple[Label, ...]:
        names = self._pipeline.model.config.id2label
        return tuple(names[i] for i in range(len(names)))

    def reported_labels(self) -> tuple[Label, ...] | None:
        """A regressor's one number needs no name."""
        return None if self.output() == "raw" and len(self.labels()) == 1 else self.labels()

    def scores(self, x: Any, **options: Any) -> dict[Label | None, float]:
        """A classifier's answer for one input, by label. A label that several classes share is left out."""
        parameters = signature(self._pipeline.postprocess).parameters.values()
        ranks = any(parameter.name == "top_k" or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        ranks &= self.is_a("TextClassification") or self.is_a("ImageClassification")
        answer = self.pipeline(x, **options, **({"top_k": len(self.labels())} if ranks else {}))
        while isinstance(answer, list) and len(answer) == 1:
            answer = answer[0]
        entries = answer if isinstance(answer, list) else [answer]
        try:
            if all(isinstance(entry, Mapping) and "label" in entry for entry in entries):
                uses = Counter(entry["label"] for entry in entries)
                return {entry["label"]: float(entry["score"]) for entry in entries if uses[entry["label"]] == 1}
            if isinstance(answer, Mapping):
                return {label: float(score) for label, score in answer.items()}
            return dict(enumerate(np.asarray(answer, dtype=float).ravel().tolist()))
        except (KeyError, TypeError, ValueError):
            raise ModelError(
                f"{self.name} returned {str(answer)[:80]}, which holds no scores. Pass a function from a list of "
                "inputs to the score to explain."
            ) from None


def _is_stock(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("transformers.")


class CalledPipeline(Function):
    """A classifier's pipeline with steps of its own. Each input goes through it, so there are no gradients."""

    def __init__(self, pipeline_call: PipelineCall, example: Any) -> None:
        super().__init__(self._scores)
        self._pipeline_call, self.name = pipeline_call, pipeline_call.name
        self.input_kind = "text" if isinstance(example, str) else "image"
        # The stock postprocessing is known, so it is asked for the logits, whose digits do not saturate.
        stock = not {"__call__", "run_single", "postprocess"} & set(pipeline_call.overridden)
        self._options = {"function_to_apply": "none"} if stock else {}
        with self.session():
            scores = call(self, pipeline_call.scores, example)
        order: dict[Any, int] = {label: place for place, label in enumerate(pipeline_call.labels())}
        self._labels: Any = tuple(sorted(scores, key=lambda label: (order.get(label, len(order)), str(label))))
        self.labels = None if self._labels == (0,) else self._labels
        if stock:
            self.output, self.is_network = pipeline_call.output(), True
            self.labels = pipeline_call.reported_labels() and self._labels

    def session(self) -> AbstractContextManager[object]:
        return self._pipeline_call.network.session()

    def cost(self, batch: Any) -> float:
        return 1e8 + self._pipeline_call.network.weights() * (len(batch[0]) / 4 if self.input_kind == "text" else 200)

    def _scores(self, inputs: Any) -> list[list[float]]:
        answers = [self._pipeline_call.scores(x, **self._options) for x in inputs]
        if other := next((list(answer) for answer in answers if set(answer) != set(self._labels)), None):
            raise ModelError(
                f"{self.name} scores {listing(self._labels)} for one input and {listing(other)} for another. Have its "
                "postprocess return every label's score, or pass a function that does."
            )
        return [[answer[label] for label in self._labels] for answer in answers]
