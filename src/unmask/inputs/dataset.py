"""Many labelled inputs of one kind, with what an audit's probes ask of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unmask.core.model import Model
from unmask.report.words import label

#: From rows, and a donor row for each, to changed inputs.
Edit = Callable[[np.ndarray, np.ndarray], Any]
#: An input in words, what it is compared with in words, and for images the two side by side.
Preview = tuple[str, str, np.ndarray | None]


@dataclass(frozen=True)
class Cue:
    """A feature of the inputs that goes with one class: a candidate shortcut."""

    subject: str
    #: As it reads in a sentence: "the token “xq”".
    words: str
    label: int
    #: The z score of its excess in that class, on the rows where it was found.
    strength: float
    #: Whether each of these rows has it.
    carried: Callable[[np.ndarray], np.ndarray]
    #: The donors of `remove` lack the cue, and those of `plant` have it.
    remove: Edit
    plant: Edit
    #: What kind of thing it is, if that kind has no business deciding an answer.
    suspicion: str = ""
    #: Whether that kind is wrong however weak its tie to the class, as an identifier is.
    always_suspect: bool = False
    #: Whether an edit leaves artifacts. It is then compared with the same edit from a donor that changes nothing.
    leaves_artifacts: bool = False
    #: Whether the suspicion rests on how it is spelt, which a fair cue can share: "txt", "plan_id".
    by_spelling: bool = False
    #: Whether it says nothing of what the input shows, as a tint does. It is then never called a predictor.
    superficial: bool = False


@dataclass(frozen=True)
class Removal:
    """How to take one part out of the inputs that have it."""

    remove: Edit
    #: Whether each of these rows has it.
    carried: Callable[[np.ndarray], np.ndarray] = lambda rows: np.ones(len(rows), bool)


class Dataset(ABC):
    """Rows below `size` are the inputs; the rest are training inputs. `Items` are inputs in the set's own form."""

    unit: str
    size: int
    #: The most model calls worth making, the most rows that fit in memory, and the most in one batch.
    max_calls: int = 20_000
    max_rows: int = 20_000
    batch_size: int = 128
    notes: tuple[str, ...] = ()
    #: The model calls that it took to match the inputs.
    calls = 0
    #: Why there are no `perturbations`, where there are none.
    no_perturbation_reason = "This kind of input has no change that is too small to matter."
    #: Whether slices may name the true class, because the inputs' own `attributes` say little of what they show.
    sliced_by_class = False
    #: What the `removals` do, to follow "when".
    removal = "a part is removed"

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> Any:
        """These rows, as items."""

    def batches(self, items: Any) -> Iterator[tuple[np.ndarray, Any]]:
        """Positions among the items, each time with those items as the model takes them."""
        yield np.arange(len(items)), items

    def cost(self, model: Model) -> float:
        rows = np.unique(np.linspace(0, self.size - 1, 5).astype(int))
        return float(np.mean([model.cost(next(self.batches(self.take(row)))[1]) for row in rows[:, None]]))

    def cues(self, rows: np.ndarray, labels: np.ndarray, classes: int) -> list[Cue]:
        """Candidates for shortcuts, from the data alone. `labels` has one for each of `rows`."""
        return []

    def perturbations(self, rng: np.random.Generator) -> dict[str, Callable[[np.ndarray], Any]]:
        """Changes too small to matter, by their names, each from rows to items."""
        return {}

    def attributes(self) -> pd.DataFrame:
        """What the inputs can be sliced by: a row for each, with columns of numbers or categories."""
        return pd.DataFrame(index=range(self.size))

    def removals(self, rows: np.ndarray) -> dict[str, Removal]:
        """The parts that these rows share, by name."""
        return {}

    def words(self) -> tuple[sparse.csc_matrix, np.ndarray]:
        """(inputs, words): whether each input contains each word; and the words."""
        return sparse.csc_matrix((self.size, 0)), np.array([])

    @abstractmethod
    def near_duplicates(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
        """The inputs looked at, the training row that each copies or -1, and the share that would by chance."""

    @abstractmethod
    def features(self, rows: np.ndarray) -> tuple[Any, str]:
        """Numbers for a simple model, made without the labels, and what they are."""

    @abstractmethod
    def show(self, first: Any, second: Any = None) -> Preview:
        """One item, or two that differ little."""


def quoted(text: object) -> str:
    return f"“{label(text, 40)}”"
