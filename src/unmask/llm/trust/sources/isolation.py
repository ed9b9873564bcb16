"""Remove all sources but one, for each in turn. These passes are short, and serve every claim at once."""

from collections.abc import Sequence

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.question import Question
from unmask.llm.trust.sources.passes import Passes

ISOLATION = "isolation"
_SCALE = "The values are changes of log-probability, which are smaller than those of log-odds for a likely answer."


class Isolation:
    """A method that takes each token of the answer to be as likely as the best source that is present makes it."""

    def __init__(self, passes: Passes, clauses: Sequence[slice]) -> None:
        self._passes, self._clauses = passes, clauses
        self._token_values = np.zeros((0, 0))  # (sources, tokens)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        masks = np.eye(question.size + 1, question.size, dtype=bool)  # each source alone, then none
        question.predictor.expect(len(masks))
        self._token_values = best_source_values(self._passes.log_probabilities(masks)[:-1])
        base = float(question.scores(masks[-1:], low_precision=True)[0])
        return Attribution(
            np.sum([self.values(tokens) for tokens in self._clauses], axis=0), None, base, notes=(_SCALE,)
        )

    def values(self, tokens: slice) -> np.ndarray:
        """For these tokens, after a run. Any source is best for a few by chance, so the least value counts as 0."""
        values = self._token_values[:, tokens].sum(1)
        return values - values.min() if len(values) > 1 else values


def best_source_values(alone: np.ndarray) -> np.ndarray:
    """For each column, the rows' Banzhaf values where a set is worth its best row, and the empty set the worst.

    The gap below the k-th best row is crossed by one of the k only when the others are absent, once in 2 ** (k - 1).
    """
    order = np.argsort(-alone, axis=0, kind="stable")
    ranked = np.take_along_axis(alone, order, axis=0)
    gaps = -np.diff(ranked, axis=0, append=ranked[-1:]) * 0.5 ** np.arange(len(alone))[:, None]
    return np.take_along_axis(np.cumsum(gaps[::-1], axis=0)[::-1], order.argsort(axis=0), axis=0)
