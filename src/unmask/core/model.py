"""A Model predicts on a batch, and may offer more: a tokenizer, gradients, its trees, a quicker low-precision pass."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from unmask.core.errors import InputError, ModelError, UnmaskError, listing
from unmask.core.graph import Graph, Passing, Variants
from unmask.core.prompt import Prompt
from unmask.core.schema import Schema
from unmask.core.structure import Opaque, Structure
from unmask.core.threads import FILTER_GUARD

Label = str | int | float | bool
#: What Hugging Face's pipelines call the two texts of a pair.
PAIR_KEYS = (("text", "text_pair"), ("question", "context"))
_ROUNDING = 1e-5  # of the largest output
_NATIVE = re.compile(r"\[\d\d:\d\d:\d\d\] \S+:\d+: |Stack trace:.*", re.S)  # what XGBoost puts around its errors

#: What a model's numbers mean. "logits" share one softmax; "multi-label" logits each have their own sigmoid;
#: a "margin" is a score a class with no promised link to probability.
Output = Literal["probability", "logits", "multi-label", "margin", "raw"]

#: From a batch of outputs to a score's derivative in each.
Slope = Callable[[np.ndarray], np.ndarray]
#: From the framework's own tensor of points to a context in which the forward pass then runs.
Watch = Callable[[Any], AbstractContextManager[object]]


@dataclass(frozen=True)
class Tokens:
    """A text as a model reads it."""

    ids: np.ndarray  # (tokens,)
    spans: np.ndarray  # (tokens, 2) character ranges; empty for the tokens that the tokenizer adds
    #: The character range that fits in the model's window.
    seen: tuple[int, int]


@dataclass(frozen=True)
class TokenBatch:
    """Variants of one text as token ids, for a model that would otherwise be given strings."""

    ids: list[np.ndarray]
    text: str


#: In a batch of a Passage's token ids, the id of a token that is removed.
REMOVED = -1


@dataclass(frozen=True)
class Passage(Prompt):
    """One text, or two with an empty line between them, that is tokenised once. Special tokens have empty spans."""

    #: For each token, the text that it is from: 0 or 1, or -1 if the tokenizer adds it.
    sides: np.ndarray
    types: np.ndarray | None
    #: The character ranges that lie outside the model's window, at most one in each text.
    unseen: tuple[tuple[int, int], ...]


class Pixels(np.ndarray):
    """A batch of images that `Model.see` has already preprocessed."""


class Surface(Protocol):
    """A model as a differentiable function of one input's numbers, or of its embeddings."""

    point: np.ndarray
    #: The last axis of `point` is an embedding, not part of the input's own shape.
    embedded: bool
    #: For text: each position's character range, the point that stands for "no text", and that point in words.
    spans: np.ndarray | None
    blank: tuple[np.ndarray, str] | None

    def locate(self, batch: Any) -> np.ndarray:
        """The points of other inputs of the same shape."""

    def pull(self, points: np.ndarray, slope: Slope, watch: Watch | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The outputs at `points`, and the gradient of a score whose derivative in the outputs is `slope`."""


class Model(ABC):
    """A user's model behind one interface. `unmask.wrap` makes one."""

    name: str = "model"
    #: What `predict` returns; None if only the numbers can tell.
    output: Output | None = None
    labels: tuple[Label, ...] | None = None
    schema: Schema | None = None
    #: What a reader must know about the model, in sentences.
    notes: tuple[str, ...] = ()
    #: What a result must record about the model, as JSON values.
    settings: Mapping[str, Any] = {}
    allow_unseen: bool = False
    #: Whether prediction runs code other than a known library's, which may read a frame's index or container.
    runs_user_code: bool = False
    #: What `wrap` made this handle from, to make it again after a refit.
    snapshot: Any = None
    reads_text: bool = False
    reads_pairs: bool = False
    reads_images: bool = False
    reads_graphs: bool = False
    #: For a model that takes PIL images themselves: regions are cut and filled on a copy of this many pixels a side.
    longest_side: int | None = None
    #: A language model continues a prompt. It has an answer to explain only once it is posed; see `pose`.
    continues: bool = False
    #: Whether its answer is a text, which can be set against another.
    takes_foil: bool = False
    foil: Any = None
    #: A network is explained in log-odds, and its outputs are logits unless they are plainly probabilities.
    network: bool = False
    differentiable: bool = False
    #: Whether `predict_roughly` is faster than `predict` on this machine.
    has_rough_pass: bool = False
    on_gpu: bool = False
    #: A digest of the last background on which the structure was verified, and the structure's mean over it.
    verified: tuple[bytes, float] | None = None

    @abstractmethod
    def predict(self, batch: Any) -> Any:
        """The user's own prediction call."""

    #: The scores that a linear or boosted classifier adds up, where `predict` gives something else.
    margins: Callable[[Any], Any] | None = None
    #: False where those are known not to be logits. One sure answer cannot show that.
    logistic = True
    #: Whether each class of a single choice has a sigmoid of its own, so that the probabilities need not sum to 1.
    one_vs_all = False
    #: The classifier's own choice of label, which need not be its likeliest class. If multi-label, a boolean a label.
    decide: Callable[[Any], Any] | None = None
    #: The user's own call on one untouched input, where `predict` takes another route. It gives probabilities by
    #: label, or {None: number}. An answer that differs by more than `tolerance` is refused.
    reference: Callable[[Any], Mapping[Label | None, float]] | None = None
    tolerance = 1e-3

    def ends_in_sigmoid(self, batch: Any) -> bool | None:
        """Whether the last operation squashes each output into 0 to 1; None if that cannot be seen."""
        return None

    def predict_roughly(self, batch: Any) -> Any:
        return self.predict(batch)

    def cost(self, batch: Any) -> float:
        """Roughly the multiply-adds that this batch of one takes. It sizes budgets, so it is never a timing."""
        return 0.0

    def session(self) -> AbstractContextManager[object]:
        """The context of one public call, in which the model is ready to predict in this thread."""
        return FILTER_GUARD

    def tokenize(self, text: str) -> Tokens | None:
        return None

    def prompt(self, given: Any, room: int = 0) -> Prompt:
        raise ModelError(f"{self.name} is not a causal language model.")

    def passage(self, x: Any) -> Passage | None:
        """The input, if its parts must be removed from its tokens. `pose` then takes it as the prompt."""
        return None

    def token_ids(self, text: str) -> list[int]:
        """A text's own tokens, without any that the tokenizer adds."""
        tokens = self.tokenize(text)
        return tokens.ids[tokens.spans[:, 0] < tokens.spans[:, 1]].tolist() if tokens else []

    def pose(self, prompt: Any, target: Any) -> tuple["Model", Any]:
        """The model and the target that a Question is about."""
        return self, target

    def told(self) -> dict[str, Any]:
        """The fields of an Answer that a posed model words for itself."""
        return {}

    def see(self, image: Any) -> np.ndarray:
        """The array that one PIL image becomes. `predict` takes a stack of these as Pixels."""
        raise ModelError(
            f"{self.name} reads numbers, and does not say how an image becomes them. Pass the pair "
            "(model, preprocess), where preprocess turns one PIL image into the array or tensor that the model takes."
        )

    def full_label(self, target: Label | None) -> Label | None:
        """The label that a target is short for. Image classes list their names: "tabby, tabby cat"."""
        if not isinstance(target, str) or target in (labels := self.labels or ()):
            return target
        wanted = target.strip().casefold()
        found = [own for own in labels if wanted in re.split(r", | \(\d+\)$", str(own).casefold())] if wanted else []
        if len(found) > 1:
            raise InputError(f"Several classes are called {target!r}: {listing(found)}. Pass one of these.")
        return found[0] if found else target

    def lay_open(self) -> Structure | None:
        """The model's trees or linear terms; None if it is of another family. May raise Opaque."""
        return None

    @cached_property
    def structure(self) -> Structure | Opaque | None:
        try:
            return self.lay_open()
        except Opaque as reason:
            return reason

    def surface(self, batch: Any) -> Surface:
        raise ModelError(f"{self.name} has no gradients.")

    def read_graph(self, data: Any, node: int | None) -> Graph:
        """The framework's own graph or, given a node, as much of it as that node's answer depends on."""
        raise ModelError(f"{self.name} does not read graphs. Pass a torch module, or a function of a PyG Batch.")

    def passing(self, batches: Sequence[Variants]) -> Passing:
        raise ModelError(f"{self.name} passes no messages.")

    def layer(self, name: Any) -> Any:
        """The framework's own layer that has this name, or that is this object."""
        raise ModelError(f"{self.name} has no layers.")


def call(model: Model, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run the user's code, and name the model when that fails."""
    try:
        return function(*arguments)
    except UnmaskError:
        raise
    except Exception as error:
        said = _NATIVE.sub("", str(error)).strip()[:600]
        if isinstance(error, OSError | MemoryError):  # its network, files or memory: no fault of the input's form
            raise ModelError(f"{model.name} failed ({type(error).__name__}: {said}).") from error
        raise ModelError(
            f"{model.name} failed on its input ({type(error).__name__}: {said}). "
            "Check that it takes a batch of inputs like this one, with the columns and types that it was "
            "trained on."
        ) from error


def outputs_of(model: Model, function: Callable[[Any], Any], batch: Any, count: int) -> np.ndarray:
    """Call one of a model's prediction functions, and insist on a row of finite numbers an input."""
    if (result := call(model, function, batch)) is None:
        raise ModelError(f"{model.name} returned None. It must return a number, or a row of numbers, for each input.")
    try:
        outputs = np.asarray(result, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"{model.name} returned {str(result)[:80]!r}, which is not an array of numbers. "
            "Pass something that returns scores or probabilities, such as predict_proba."
        ) from error
    if outputs.shape[:1] != (count,) and (count, outputs.ndim) != (1, 0):
        raise ModelError(
            f"{model.name} returned shape {outputs.shape} for a batch of {count}. "
            "It must return one number, or one row of numbers, for each input."
        )
    if outputs.size == 0 or sum(length > 1 for length in outputs.shape[1:]) > 1:
        raise ModelError(
            f"{model.name} returned an array of shape {outputs.shape[1:]} for each input. "
            "Pass a function that picks the number, or the row of class scores, to explain."
        )
    return outputs.reshape(count, -1)


def try_outputs(model: Model, batch: Any) -> np.ndarray | None:
    """The outputs for a table or an array, or None if the model fails on it."""
    try:
        return outputs_of(model, model.predict, batch, batch.shape[0])
    except ModelError:
        return None


def same_outputs(found: np.ndarray | None, expected: np.ndarray) -> bool:
    """Whether two answers differ by rounding at most."""
    if found is None or found.shape != expected.shape:
        return False
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(found, expected, rtol=0, atol=_ROUNDING * size, equal_nan=True))
