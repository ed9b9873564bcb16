"""The result of scoring several methods on one model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from unmask.core.result import Result, data_frame
from unmask.workflows.explain.result import Explanation

if TYPE_CHECKING:
    import pandas as pd

RANDOM = "random"
CRITERIA = ("descriptive_accuracy", "robustness", "contrastivity", "sparsity", "stability", "seconds")
TESTS = ("deduction", "augmentation", "synthetic", "randomisation")
BLIND = 0.8  # values that keep this rank correlation when the weights are scrambled do not describe the weights


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Scores for each method, with random values last."""

    methods: tuple[str, ...]
    #: For each criterion and test, (methods, 3): the score and the ends of its 95% interval. NaN where there is none.
    estimates: dict[str, np.ndarray]
    #: Why a criterion or test could not be computed, and why a method could not run.
    missing: dict[str, str]
    skipped: dict[str, str]
    #: (methods, inputs): the descriptive accuracy on each input.
    accuracies: np.ndarray
    #: (methods, shares): the mean "probability" or "output", as `measure` says, with that share of top parts removed.
    shares: np.ndarray
    curves: np.ndarray
    measure: str
    #: (methods, methods): the mean rank correlation between their values.
    agreement: np.ndarray
    #: The first input, under each method.
    examples: tuple[Explanation, ...]
    #: The positions of the inputs that were used.
    inputs: tuple[int, ...]
    seed: int
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        size = len(self.methods)
        shapes = {name: scores.shape for name, scores in self.estimates.items()}
        self._require(size > 1 and self.methods[-1] == RANDOM, "it needs a method, and random values last")
        self._require(shapes == dict.fromkeys(CRITERIA + TESTS, (size, 3)), "estimates must cover every score")
        expected = (size, len(self.inputs)), (size, *self.shares.shape), (size, size), size
        fits = (self.accuracies.shape, self.curves.shape, self.agreement.shape, len(self.examples)) == expected
        self._require(fits and self.inputs, "each array must have a row for each method")

    @property
    def table(self) -> "pd.DataFrame":
        """The six criteria. Less is better for stability, which is a spread between runs, and for seconds."""
        return self._frame(CRITERIA)

    @property
    def tests(self) -> "pd.DataFrame":
        """LEMNA's three tests, and the similarity of the values after the network's top weights are scrambled."""
        return self._frame(TESTS)

    def _frame(self, columns: tuple[str, ...]) -> "pd.DataFrame":
        scores = {name: self.estimates[name][:, 0] for name in columns}
        return data_frame(scores, list(self.methods)).rename_axis("method")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each method and score, with its interval."""
        rows = [
            (method, name, *scores[place])
            for name, scores in self.estimates.items()
            for place, method in enumerate(self.methods)
        ]
        return data_frame(rows, columns=["method", "criterion", "score", "low", "high"])

    @property
    def blind(self) -> tuple[str, ...]:
        """The methods that fail the weight-randomisation test."""
        return tuple(
            method for method, row in zip(self.methods, self.estimates["randomisation"], strict=True) if row[0] > BLIND
        )

    @property
    def recommended(self) -> tuple[str, ...]:
        """The most accurate method that beats random values and is not blind, then those that tie with it."""
        order = np.argsort(-self.accuracies[:-1].mean(axis=1), kind="stable").tolist()
        fit = [i for i in order if self.methods[i] not in self.blind and self._ahead(i, -1, len(order))]
        return tuple(self.methods[i] for i in fit if not self._ahead(fit[0], i, len(order) - 1))

    def _ahead(self, first: int, second: int, comparisons: int) -> bool:
        """A paired, one-sided t-test, with the 5% risk shared among the comparisons."""
        from scipy import stats

        leads = self.accuracies[first] - self.accuracies[second]
        if len(leads) < 2:
            return False
        return bool(leads.mean() > 1e-9 + stats.t.isf(0.05 / max(comparisons, 1), len(leads) - 1) * stats.sem(leads))

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.methods) - 1} methods on {len(self.inputs):,} inputs: {self.recommended!a}>"
