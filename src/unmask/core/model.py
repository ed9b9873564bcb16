"""A Model predicts on a batch, and says what its outputs mean. `protocols.py` has what else it may offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from unmask.core.quantity import Quantity
from unmask.core.schema import Schema
from unmask.core.threads import FILTER_GUARD

Label = str | int | float | bool

#: What a model's numbers mean. "logits" share one softmax; "multi-label" logits each have their own sigmoid;
#: a "margin" is a score a class with no promised link to probability.
Output = Literal["probability", "logits", "multi-label", "margin", "raw"]


class Pixels(np.ndarray):
    """A batch of images that `preprocess_image` has already preprocessed."""


@dataclass(frozen=True)
class DirectCall:
    """The user's own call of their model, which an adapter's answer must match within `tolerance`."""

    #: From one untouched input to probabilities by label, or to {None: number}.
    scores: Callable[[Any], Mapping[Label | None, float]]
    tolerance: float = 1e-3


@dataclass(frozen=True)
class InnerScale:
    """The scale of margins that an increasing function, such as a link or a calibration, turns into the outputs."""

    #: "log", "transformed target", "log-odds", or "uncalibrated" and then "log-odds", "margin" or "probability".
    name: str
    #: From a regressor's margins to its predictions.
    outward: Callable[[np.ndarray], np.ndarray] | None = None


class Model(ABC):
    """A user's model behind one interface. `unmask.wrap` makes one."""

    name: str = "model"
    #: What a reader must know about the model, in sentences.
    notes: tuple[str, ...] = ()
    #: What a result must record about the model, as JSON values.
    settings: Mapping[str, Any] = {}

    # What it takes.
    #: The name of the only kind of input that it takes: "text", "image" or "graph". None leaves that to the input.
    input_kind: str | None = None
    schema: Schema | None = None
    #: Whether a category that the model never saw is passed on even if every row has one, or it then counts as missing.
    allow_unseen: bool = False
    #: Whether rows come a few at a time from a larger table, so that all of them may happen to have a new category.
    piecewise: bool = False
    #: Whether rows are read from files. Their categories then take the model's spelling even if it accepts another.
    from_file: bool = False
    #: Whether new categories and spellings are what is measured, so that none is refused, or respelt from a file.
    verbatim: bool = False
    #: Whether prediction runs code other than a known library's, which may read a frame's index or container.
    runs_user_code: bool = False

    # What its outputs mean.
    #: What `predict` returns; None if only the numbers can tell.
    output: Output | None = None
    labels: tuple[Label, ...] | None = None
    #: What each plain number is, where the model says so.
    quantities: tuple[Quantity, ...] = ()
    #: (height, width) booleans: the box or mask that the output scores, on the preprocessed image.
    area: np.ndarray | None = None
    #: A network's classes are explained in log-odds.
    is_network: bool = False
    #: Whether each class of a single choice has a sigmoid of its own, so that the probabilities need not sum to 1.
    one_vs_all: bool = False
    #: False where the margins are known not to be logits, which one confident answer cannot show.
    margins_are_logits: bool = True
    #: A binary classifier's cut-off on the probability of `positive`, as given. `decide` applies it, and settles ties.
    stated_threshold: float | None = None
    #: The position of the class that the cut-off was stated on, and is shown on.
    positive: int = 1

    #: What the target is set against: another class or output or, for a model that `takes_foil`, a text or an image.
    foil: Any = None
    #: Whether the adapter builds the foil into its outputs.
    takes_foil: bool = False

    # Its other prediction calls.
    #: The scores that a linear or boosted model adds up, where `predict` gives something else.
    margins: Callable[[Any], Any] | None = None
    #: Set where the margins are a regressor's or lie inside a wrapper. Their sign then need not tell the class.
    inner_scale: InnerScale | None = None
    #: The classifier's own choice of label, which need not be its likeliest class. If multi-label, a boolean a label.
    decide: Callable[[Any], Any] | None = None
    #: Set where `predict` takes another route than the user would.
    direct_call: DirectCall | None = None
    #: The most inputs that the adapter passes to the model for tests of its own, which a stated budget must cover.
    trial_calls: int = 0

    @property
    def threshold(self) -> float | None:
        """The cut-off on the second class's probability. It may be rounded, so it cannot settle a tie."""
        if self.stated_threshold is None:
            return None
        return float(self.stated_threshold) if self.positive else round(1 - float(self.stated_threshold), 15)

    @abstractmethod
    def predict(self, batch: Any) -> Any:
        """The outputs for a batch of inputs."""

    def ends_in_sigmoid(self, batch: Any) -> bool | None:
        """Whether the last operation squashes each output into 0 to 1; None if that cannot be seen."""
        return None

    def cost(self, batch: Any) -> float:
        """Roughly the multiply-adds that this batch of one takes. It sizes budgets, so it is never a timing."""
        return 0.0

    def session(self) -> AbstractContextManager[object]:
        """The context of one public call, in which the model is ready to predict in this thread."""
        return FILTER_GUARD
