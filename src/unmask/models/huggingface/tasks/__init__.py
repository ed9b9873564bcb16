"""Hugging Face text models that have no single row of class scores until one input and one answer are chosen."""

from contextlib import AbstractContextManager
from typing import Any

from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model, Passage, call
from unmask.models.huggingface.encoding import Reader, pair_in
from unmask.models.huggingface.pipeline_call import PipelineCall
from unmask.models.huggingface.tasks.answers import Filling, Span, Writing
from unmask.models.huggingface.tasks.bound import Choice, Posed
from unmask.models.huggingface.tasks.labels import Tagging
from unmask.models.torch.network import Network

_KINDS: dict[str, type[Posed]] = {
    "ForTokenClassification": Tagging,
    "ForQuestionAnswering": Span,
    "ForMaskedLM": Filling,
}


def task_of(network: Network) -> type[Posed] | None:
    module: Any = network.module
    if getattr(module, "main_input_name", None) != "input_ids":
        return None
    if module.config.is_encoder_decoder and module.can_generate():
        return Writing
    return next((kind for words, kind in _KINDS.items() if network.named(words)), None)


class Task(Model):
    """The handle. `pose` turns it into a classifier of one input's variants."""

    reads_text = True
    network = True
    differentiable = True

    def __init__(self, reader: Reader, kind: type[Posed], piped: PipelineCall | None = None) -> None:
        self._reader, self._kind, self._piped = reader, kind, piped
        self.name, self.labels, self.output = reader.name, reader.network.labels, reader.network.output
        self.takes_foil, self.reads_pairs = issubclass(kind, Choice), kind is Span

    def session(self) -> AbstractContextManager[object]:
        return self._reader.network.session()

    def layer(self, name: Any) -> Any:
        return self._reader.network.layer(name)

    def predict(self, batch: Any) -> Any:
        raise ModelError(
            f"{self.name} {self._kind.does}, and has no fixed classes. Use unmask.explain on a text, or pass a "
            "function from a list of texts to the score that you care about."
        )

    def passage(self, x: Any) -> Passage:
        if self.reads_pairs and (pair := pair_in(x)):
            return self._reader.passage(*pair)
        if self.reads_pairs:
            raise InputError(
                f"{self.name} {self._kind.does}. Pass the pair (question, context), or give explain --question."
            )
        if not isinstance(x, str):
            raise InputError(f"{self.name} {self._kind.does}. Pass one string, not a {type(x).__name__}.")
        return self._reader.passage(x)

    def token_ids(self, text: str) -> list[int]:
        return list(self._reader.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])

    def pose(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        if not isinstance(prompt, Passage):
            return self, target
        posed = self._kind(self, self._reader, prompt, self._piped)
        return posed, call(self, posed.aim, target)
