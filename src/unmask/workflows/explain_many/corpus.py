"""The result of explaining many inputs that each have parts of their own, such as texts and images."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from unmask.core.errors import InputError, require
from unmask.core.fields import seal
from unmask.core.index import RowIndex
from unmask.core.result import Result
from unmask.report.words import count
from unmask.workflows.check.result import Check
from unmask.workflows.explain.result import Explanation, Label, explanation_repr, warn_of_shap_plots
from unmask.workflows.explain_many.word_importance import Vocabulary

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Corpus(Result):
    """An Explanation for each input. Those that were checked carry their own check."""

    items: tuple[Explanation, ...]
    #: A typical one of those checks, with the verdict on all of them.
    check: Check | None = None
    #: The inputs' pandas index; None if they had none, or it counted from 0.
    index: RowIndex | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.items, "it needs at least one input")
        self._require(self.index is None or len(self.index) == len(self), "index must hold one label an input")
        # A graph without edges is explained in other parts than the other graphs.
        kinds = {(e.scale, e.unit if e.graph is None else "") for e in self}
        self._require(len(kinds) == 1, "its inputs must share one scale and one unit")
        self._require(len({e.picture is None for e in self}) == 1, "its inputs must all be images, or none")

    @property
    def parts(self) -> tuple[tuple[str, ...], ...]:
        return tuple(e.parts for e in self)

    @property
    def values(self) -> tuple[np.ndarray, ...]:
        """An array for each input, as long as its parts."""
        return tuple(e.values for e in self)

    @property
    def base(self) -> np.ndarray:
        return seal(np.array([e.base for e in self]))

    @property
    def output(self) -> np.ndarray:
        return seal(np.array([e.output for e in self]))

    @property
    def exact(self) -> bool:
        return all(e.exact for e in self)

    @property
    def target(self) -> Label | None:
        """What every input's values are about; None if that differs, or has no name."""
        return self[0].target if len({e.target for e in self}) == 1 else None

    @property
    def scale(self) -> str:
        return self[0].scale

    @property
    def method(self) -> str:
        return ", ".join(dict.fromkeys(e.method for e in self))

    @property
    def calls(self) -> int:
        return sum(e.calls for e in self)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Explanation]:
        return iter(self.items)

    def __getitem__(self, index: int) -> Explanation:
        return self.items[operator.index(index)]

    def importance(self) -> "pd.Series":
        """Each word's mean absolute value over all inputs, largest first. Letter case counts only in code.

        A word counts as zero where it is absent, so one that is seen once has little weight.
        """
        import pandas as pd

        if self[0].picture is not None:
            raise InputError("Each image has regions of its own, so they cannot be ranked together. Use to_frame().")
        words = Vocabulary(self.items)
        sizes = pd.Series(words.sizes / len(self), pd.Index(words.names, dtype=object), name="importance")
        return sizes.sort_values(ascending=False, kind="stable")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each part of each input: the input's position, then the columns of an Explanation's frame.

        If the inputs had an index, each row has its input's label.
        """
        import pandas as pd

        frame = pd.concat([e.to_frame() for e in self], ignore_index=True)
        frame.insert(0, "input", np.repeat(np.arange(len(self)), [len(e.parts) for e in self]))
        return frame if self.index is None else frame.set_axis(self.index.to_pandas()[frame["input"].to_numpy()])

    def to_shap(self) -> Any:
        """A ragged `shap.Explanation`, like those that shap makes of texts."""
        warn_of_shap_plots(self.method, mixed_targets=len({e.target for e in self}) > 1)
        converted = [e.to_shap() for e in self]
        values = [item.values for item in converted]
        return require("shap").Explanation(
            values=np.array(values, dtype=object if len(set(map(len, values))) > 1 else float),
            base_values=self.base.copy(),
            data=None if any(item.data is None for item in converted) else tuple(item.data for item in converted),
            feature_names=[list(parts) for parts in self.parts],
        )

    def __repr__(self) -> str:
        return explanation_repr(self, count(len(self), "input"))
