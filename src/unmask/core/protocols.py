"""What a Model may offer beyond prediction. An adapter inherits the protocols that it satisfies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, ClassVar, Protocol, TypeVar, cast

import numpy as np

from unmask.core.errors import ModelError
from unmask.core.graph import End, Graph, MessagePassing, Variants
from unmask.core.model import Model
from unmask.core.structure import Compiled, Extracted, Structure, StructureError
from unmask.core.tokens import EncodedText, Prompt, Tokens

#: From a batch of outputs to a score's derivative in each.
OutputGradient = Callable[[np.ndarray], np.ndarray]
#: From the framework's own tensor of points to a context in which the forward pass then runs.
ForwardContext = Callable[[Any], AbstractContextManager[object]]


class Capability(ABC):
    #: Follows the model's name, in the error for a model that lacks this.
    lacking: ClassVar[str]


C = TypeVar("C", bound=Capability)


def capability(model: Model, protocol: Callable[..., C]) -> C:
    """The model as this protocol, or a ModelError if it does not satisfy it."""
    assert isinstance(protocol, type) and issubclass(protocol, Capability)
    if not isinstance(model, protocol):
        raise ModelError(f"{model.name} {protocol.lacking}")
    return model  # type: ignore[return-value]


class Differentiable(Protocol):
    """A model as a differentiable function of one input's numbers, or of its embeddings."""

    point: np.ndarray
    #: The last axis of `point` is an embedding, not part of the input's own shape.
    embedded: bool
    #: For text, each position's range of characters. For several inputs, each element's range of positions.
    spans: np.ndarray | None
    #: The point that stands for no text, and its description.
    baseline: tuple[np.ndarray, str] | None

    def to_points(self, batch: Any) -> np.ndarray:
        """The points of other inputs of the same shape."""

    def backward(
        self, points: np.ndarray, output_gradient: OutputGradient, context: ForwardContext | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs at `points`, and the gradient of a score whose derivative in the outputs is given."""


class NeuralNetwork(Capability):
    """Gradients, layers and precision. An adapter around another model has these only as far as that one does."""

    lacking = "has no gradients or layers."
    has_gradients: bool = True
    #: Whether it is a torch module, whose layers a method can watch and change.
    has_layers: bool = True
    #: Whether `low_precision` makes it faster on this machine.
    has_low_precision: bool = False
    on_gpu: bool = False
    recurrent: bool = False

    @abstractmethod
    def differentiable(self, batch: Any) -> Differentiable: ...

    @abstractmethod
    def layer(self, name: Any) -> Any:
        """The framework's own layer that has this name, or that is this object."""

    def low_precision(self) -> AbstractContextManager[object]:
        """A block in which this thread runs the network in bfloat16, if it can."""
        return nullcontext()

    def predict_low_precision(self, batch: Any) -> Any:
        with self.low_precision():
            return cast(Model, self).predict(batch)

    def predict_stacked(self, batch: Any) -> Any:
        """`predict`, without trying another layout of the batch if the network fails on this one."""
        return cast(Model, self).predict(batch)


def has_gradients(model: Model) -> bool:
    return isinstance(model, NeuralNetwork) and model.has_gradients


def has_layers(model: Model) -> bool:
    return isinstance(model, NeuralNetwork) and model.has_layers


def on_gpu(model: Model) -> bool:
    return isinstance(model, NeuralNetwork) and model.on_gpu


class Tokenizing(Capability):
    lacking = "does not show its tokens."
    #: Whether one input may be a pair of texts.
    encodes_pairs: bool = False

    def tokenize(self, text: str) -> Tokens | None:
        """None if the tokenizer does not give its tokens' places."""
        return None

    def encode_input(self, x: Any) -> EncodedText | None:
        """The input, if its parts must be removed from its tokens. `bind_prompt` then takes it."""
        return None

    def token_ids(self, text: str) -> list[int]:
        """A text's own tokens, without any that the tokenizer adds."""
        tokens = self.tokenize(text)
        return tokens.ids[tokens.spans[:, 0] < tokens.spans[:, 1]].tolist() if tokens else []


def tokenize(model: Model, text: str) -> Tokens | None:
    return model.tokenize(text) if isinstance(model, Tokenizing) else None


def takes_text_pairs(model: Model) -> bool:
    if isinstance(model, Comparing):
        return model.input_kind != "image"
    return isinstance(model, Tokenizing) and model.encodes_pairs


class Comparing(Capability):
    """A model of a pair of inputs, which another model embeds one by one."""

    lacking = "does not compare embeddings."
    embedder: Model

    @abstractmethod
    def embed(self, variants: Any, count: int) -> np.ndarray:
        """(count, dimensions), for a batch that the embedder takes."""


class Prompted(Capability):
    """A model that has a row of scores only once one input and one answer are chosen."""

    lacking = "has fixed outputs."
    #: Whether every input is scored on the same classes.
    has_fixed_classes: bool = False

    @abstractmethod
    def bind_prompt(self, prompt: Any, target: Any) -> tuple[Model, Any]:
        """A classifier of this prompt's variants, and the label of the target in it."""


class TextAnswer(Capability):
    lacking = "does not answer with a text."

    @abstractmethod
    def answer_fields(self) -> dict[str, Any]:
        """The fields of the Answer that the model overrides, since its target is a text and no class."""


class Windowed(Capability):
    """A model that is bound to one input, and may read only some of its tokens."""

    lacking = "reads all of its input."
    encoded: EncodedText


class Decoding(Capability):
    """A model whose answer is decoded from several choices, so that its row of scores does not tell it."""

    lacking = "answers with the class of its highest score."

    @abstractmethod
    def gives_answer(self, batch: Any) -> np.ndarray:
        """Whether the model, left to itself, gives the answer that is explained for each input."""


class Generative(Capability):
    lacking = "is not a causal language model."

    @abstractmethod
    def prompt(self, given: Any, room: int = 0) -> Prompt:
        """Encode a string or messages, and insist that `room` more tokens fit in the window."""


class ImagePreprocessing(Capability):
    lacking = (
        "reads numbers, and does not say how an image becomes them. Pass the pair (model, preprocess), where "
        "preprocess turns one PIL image into the array or tensor that the model takes."
    )

    @abstractmethod
    def preprocess_image(self, image: Any) -> np.ndarray:
        """The array that one PIL image becomes. `predict` takes a stack of these as Pixels."""


class Structured(Capability):
    """A model that may be a sum of tree leaves or of linear terms, or a function of a few such sums."""

    lacking = "has no trees or linear terms."
    #: A digest of the last background on which the structure was verified, and the structure's mean over it.
    verified: tuple[bytes, float] | None = None

    @abstractmethod
    def extract(self) -> Extracted | None:
        """None for a model of another family. May raise StructureError."""

    @cached_property
    def extracted(self) -> Extracted | StructureError | None:
        try:
            return self.extract()
        except StructureError as reason:
            return reason

    @cached_property
    def compiled(self) -> Compiled | StructureError | None:
        try:
            return self.extracted.compile() if isinstance(self.extracted, Extracted) else self.extracted
        except StructureError as reason:
            return reason

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what was extracted, as does a copy, which may be given other outputs."""
        return {key: value for key, value in vars(self).items() if key not in ("extracted", "compiled", "verified")}


def structure_of(model: Model) -> Structure | StructureError | None:
    extracted = model.extracted if isinstance(model, Structured) else None
    return extracted.structure if isinstance(extracted, Extracted) else extracted


def is_structured(model: Model) -> bool:
    """Whether the model is of a family that has trees or linear terms, readable or not."""
    return isinstance(model, Structured) and model.extracted is not None


def compiled_of(model: Model) -> Compiled | StructureError | None:
    return model.compiled if isinstance(model, Structured) else None


class GraphModel(Capability):
    lacking = "does not read graphs. Pass a torch module, or a function of a PyG Batch."

    @abstractmethod
    def convert_graph(self, data: Any) -> Graph:
        """The framework's own graph as it is, with no call of the model."""

    @abstractmethod
    def read_graph(self, data: Any, ends: tuple[End, ...]) -> Graph:
        """The framework's own graph or, given a node, as much of it as that node's answer depends on."""

    @abstractmethod
    def message_passing(self, batches: Sequence[Variants]) -> MessagePassing: ...
