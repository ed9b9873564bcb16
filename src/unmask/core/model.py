"""A Model predicts on a batch, and says what its outputs mean. `protocols.py` has what else it may offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Literal

import numpy as np

from unmask.core.schema import Schema
from unmask.core.threads import FILTER_GUARD

Label = str | int | float | bool

#: What a model's numbers mean. "logits" share one softmax; "multi-label" logits each have their own sigmoid;
#: a "margin" is a score a class with no promised link to probability.
Output = Literal["probability", "logits", "multi-label", "margin", "raw"]


class Pixels(np.ndarray):
    """A batch of images that `preprocess_image` has already preprocessed."""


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
    #: The name of the only kind of input that it takes: "text", "image" or "graph". None leaves that to the input.
    input_kind: str | None = None
    #: A network's classes are explained in log-odds.
    is_network: bool = False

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

    def cost(self, batch: Any) -> float:
        """Roughly the multiply-adds that this batch of one takes. It sizes budgets, so it is never a timing."""
        return 0.0

    def session(self) -> AbstractContextManager[object]:
        """The context of one public call, in which the model is ready to predict in this thread."""
        return FILTER_GUARD
