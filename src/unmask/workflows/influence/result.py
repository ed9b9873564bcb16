"""The result of tracing answers back to training examples."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from unmask.core.errors import InputError
from unmask.core.fields import Raster, Record
from unmask.core.index import RowIndex
from unmask.core.result import Result, data_frame

if TYPE_CHECKING:
    import pandas as pd

SHOWN_TESTS = 10


def top_examples(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The examples that helped most, and those that hurt most."""
    helped, hurt = (np.argsort(-sign * scores, kind="stable")[:count] for sign in (1, -1))
    return helped[scores[helped] > 0], hurt[scores[hurt] < 0]


def suspicion(self_influence: np.ndarray, losses: np.ndarray, method: str) -> np.ndarray:
    """An example's loss had it been left out. Self-influence alone would also rank rare, rightly labelled ones."""
    return self_influence if method == "tracin" else losses + self_influence


@dataclass(frozen=True, eq=False)
class Preview(Record):
    """An example as the page shows it."""

    row: int
    label: str
    answer: str
    text: str
    picture: Raster | None = None
    #: A row's first columns, each with its value.
    cells: tuple[tuple[str, str], ...] = ()
    #: Its label in the examples' pandas index, if they had one.
    key: str = ""

    @property
    def name(self) -> str:
        return self.key or str(self.row)


@dataclass(frozen=True, eq=False)
class Trial(Record):
    """The change in one test example's loss when some training examples are left out."""

    test: int
    side: Literal["helped", "hurt"]
    dropped: tuple[int, ...]
    predicted: float
    real: float


@dataclass(frozen=True, eq=False)
class Retraining(Record):
    #: "faithful", "weak", "unfaithful" or "inconclusive".
    verdict: str
    reason: str
    trials: tuple[Trial, ...]
    #: The change in each tested example's loss without a random group of training examples.
    random: np.ndarray
    retrainings: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Influence(Result):
    #: (test, train). Positive means that removing the training example raises the test example's loss: it helped.
    scores: np.ndarray
    test_losses: np.ndarray
    #: Each training example's loss, and its score on itself; None unless asked for.
    train_losses: np.ndarray | None
    self_influence: np.ndarray | None
    #: The first test examples, and the training examples that the page shows.
    tests: tuple[Preview, ...]
    examples: tuple[Preview, ...]
    check: Retraining | None
    method: Literal["exact", "cg", "ekfac", "tracin"]
    exact: bool
    loss: str
    model: str
    top: int
    seed: int
    #: Why the scores may be off, if there is a reason to think so.
    doubt: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    #: The training inputs' pandas index; None if they had none, or it counted from 0.
    index: RowIndex | None = None

    def __post_init__(self) -> None:
        if not np.size(self.scores) and self.self_influence is not None:  # JSON keeps no width for an empty table
            object.__setattr__(self, "scores", np.zeros((0, len(self.self_influence))))
        super().__post_init__()
        self._require(self.scores.ndim == 2 and np.isfinite(self.scores).all(), "it needs a table of finite scores")
        tests, size = self.scores.shape
        self._require(self.test_losses.shape == (tests,) and len(self.tests) <= tests, "it needs a loss for each test")
        self._require(all(test.row in range(tests) for test in self.tests), "each test that it shows needs scores")
        shapes = {None if array is None else array.shape for array in (self.self_influence, self.train_losses)}
        self._require(shapes in ({None}, {(size,)}), "self-influence and losses go together, one an example")
        self._require(self.index is None or len(self.index) == size, "index must hold one label an example")
        wanted: set[int] = set()
        for scores in self.scores[: len(self.tests)]:
            wanted.update(np.concatenate(top_examples(scores, self.top)).tolist())
        if self.self_influence is not None:
            wanted.update(self.suspects[: 2 * self.top].tolist())
        self._require(wanted <= {example.row for example in self.examples}, "it must hold the examples that it shows")
        self._require(not self.check or self.check.verdict in VERDICTS, "its verdict is unknown")

    def helpful(self, test: int = 0, count: int | None = None) -> np.ndarray:
        """The positions of the training examples that most lowered this test example's loss."""
        return top_examples(self._row(test), count or self.top)[0]

    def harmful(self, test: int = 0, count: int | None = None) -> np.ndarray:
        return top_examples(self._row(test), count or self.top)[1]

    def _row(self, test: int) -> np.ndarray:
        if test not in range(len(self.scores)):
            raise InputError(f"There is no test example {test!r}: {len(self.scores)} were given, counting from 0.")
        return self.scores[test]

    @property
    def suspicion(self) -> np.ndarray:
        if self.self_influence is None or self.train_losses is None:
            raise InputError("Self-influence was not computed. Pass self_influence=True, or leave out test=.")
        return suspicion(self.self_influence, self.train_losses, self.method)

    @property
    def suspects(self) -> np.ndarray:
        """The positions of all training examples, the likeliest wrong label first."""
        return np.argsort(-self.suspicion, kind="stable")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each training example, with its index, and a column for each test example."""
        frame = data_frame(self.scores.T, columns=[f"test {row}" for row in range(len(self.scores))])
        if self.self_influence is not None:
            frame = frame.assign(loss=self.train_losses, self_influence=self.self_influence, suspicion=self.suspicion)
        return frame.rename_axis("train") if self.index is None else frame.set_axis(self.index.to_pandas())

    def __repr__(self) -> str:
        checked = f", {self.check.verdict}" if self.check else ""
        return f"<Influence by {self.method}: {self.scores.shape[0]:,} test by {self.scores.shape[1]:,} train{checked}>"


#: How each verdict is shown.
VERDICTS: dict[str, tuple[Any, str]] = {
    "faithful": ("good", "Retraining confirms these examples"),
    "weak": ("caution", "Retraining confirms these examples only in part"),
    "unfaithful": ("bad", "Retraining does not confirm these examples"),
    "inconclusive": ("unknown", "Retraining could not tell"),
}
