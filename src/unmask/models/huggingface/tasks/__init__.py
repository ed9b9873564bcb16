"""Hugging Face text models that have no single row of class scores until one input and one answer are chosen."""

from typing import Any

from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.core.protocols import Differentiable, Prompted, Tokenizing
from unmask.core.tokens import EncodedText
from unmask.models.huggingface.encoding import TextEncoder, pair_in
from unmask.models.huggingface.pipeline_call import PipelineCall
from unmask.models.huggingface.tasks.answers import ExtractiveQA, FillMask, Seq2Seq
from unmask.models.huggingface.tasks.bound import BoundAnswer, BoundTask
from unmask.models.huggingface.tasks.labels import TokenClassification
from unmask.models.huggingface.tasks.windows import bind_best_window
from unmask.models.torch.adapter import NetworkAdapter
from unmask.models.torch.network import Network

_KINDS: dict[str, type[BoundTask]] = {
    "ForTokenClassification": TokenClassification,
    "ForQuestionAnswering": ExtractiveQA,
    "ForMaskedLM": FillMask,
}


def task_of(network: Network) -> type[BoundTask] | None:
    module: Any = network.module
    if getattr(module, "main_input_name", None) != "input_ids":
        return None
    if module.config.is_encoder_decoder and module.can_generate():
        return Seq2Seq
    return next((kind for words, kind in _KINDS.items() if network.class_name_has(words)), None)


class Task(NetworkAdapter, Tokenizing, Prompted):
    """The handle. `bind_prompt` turns it into a classifier of one input's variants."""

    input_kind = "text"

    def __init__(self, encoder: TextEncoder, kind: type[BoundTask], pipeline_call: PipelineCall | None = None) -> None:
        super().__init__(encoder.network)
        self._encoder, self._kind, self._pipeline_call = encoder, kind, pipeline_call
        self.name, self.labels, self.output = encoder.name, encoder.network.labels, encoder.network.output
        self.takes_foil, self.encodes_pairs = issubclass(kind, BoundAnswer), kind is ExtractiveQA

    def predict(self, batch: Any) -> Any:
        raise ModelError(
            f"{self.name} {self._kind.description}, and has no fixed classes. Use unmask.explain on a text, or pass a "
            "function from a list of texts to the score that you care about."
        )

    def differentiable(self, batch: Any) -> Differentiable:
        raise ModelError(f"{self.name} has gradients only for one text and one answer.")

    def encode_input(self, x: Any) -> EncodedText:
        if self.encodes_pairs and (pair := pair_in(x)):
            return self._encoder.encode_once(*pair, whole=True)
        if self.encodes_pairs:
            raise InputError(
                f"{self.name} {self._kind.description}. Pass the pair (question, context), or give explain --question."
            )
        if not isinstance(x, str):
            raise InputError(f"{self.name} {self._kind.description}. Pass one string, not a {type(x).__name__}.")
        return self._encoder.encode_once(x)

    def token_ids(self, text: str) -> list[int]:
        return list(self._encoder.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        if not isinstance(prompt, EncodedText):
            return self, target
        if len(prompt.ids) > self._encoder.window:  # only a context is kept whole
            return call(self, bind_best_window, self, self._encoder, prompt, target)
        bound = self._kind(self, self._encoder, prompt, self._pipeline_call)
        return bound, call(self, bound.set_target, target)
