"""Test by removal whether a stretch of an answer has a source in the context.

The evidence for a source is the likelihood ratio of the stretch with and without it. If the stretch was written
without the source, that ratio reaches 1 / risk at some token with a probability of at most risk (Ville's inequality),
whatever the model and the length. The risk is shared among the sources.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, takewhile

import numpy as np
import regex

from unmask.core.errors import BudgetError
from unmask.inputs.text import splitting
from unmask.llm.trust.sources.claims import Citation, Claim
from unmask.llm.trust.sources.passes import Passes
from unmask.llm.trust.sources.remote.likelihood import survival_threshold

_RISK = 0.05
_MOST_TRIED = 4  # sources of one stretch
_FEW = 12  # sources, of which each is removed before all are ruled out
_LEAST_TRIED = 0.2  # of the largest value
#: Any text at all changes how a model answers, so an empty context is also compared with this one.
_UNRELATED = "Moss grows slowly on the shaded side of old stone walls."


class CitationTest:
    """`token_spans` holds each token's character range in `answer`. Calls are charged to the question's budget."""

    def __init__(self, passes: Passes, answer: str, token_spans: np.ndarray) -> None:
        self._passes, self._answer, self._token_spans = passes, answer, token_spans
        self._size = passes.question.size

    def find(self, start: int, end: int, values: np.ndarray) -> tuple[Citation, ...] | None:
        """The confirmed sources of these characters, tried in the order of `values`. None if the calls run out."""
        try:
            return self._find(start, end, values)
        except BudgetError:
            return None

    def is_borderline(self, start: int, end: int, values: np.ndarray) -> bool:
        """Whether one source, or all together, would pass with an unshared risk and every word counted."""
        tokens, removals = self._tokens(start, end), [range(self._size), *([source] for source in suspects(values))]
        try:
            kept = self._log_probabilities_without([])[0, tokens].sum()
            removed = (self._log_probabilities_without(gone)[:, tokens].sum(1).max() for gone in removals)
            return any(kept - without >= _min_log_ratio(without, _RISK) for without in removed)
        except BudgetError:
            return True

    def _tokens(self, start: int, end: int) -> np.ndarray:
        return (self._token_spans[:, 0] < end) & (self._token_spans[:, 1] > start)

    def _words(self, start: int, end: int) -> splitting.Spans:
        return [(start + a, start + b) for a, b in splitting.words(self._answer[start:end])]

    def _find(self, start: int, end: int, values: np.ndarray) -> tuple[Citation, ...]:
        first, *others = np.argsort(-values, kind="stable")[:_MOST_TRIED].tolist()
        candidates = [first, *(source for source in others if values[source] >= _LEAST_TRIED * values[first])]
        everything, spans = range(self._size), self._words(start, end)

        def cite(source: int, removed: Sequence[int]) -> Citation:
            kept = self._log_probabilities_without([other for other in removed if other != source])
            return Citation(source, self._raised_words(spans, kept, self._log_probabilities_without(removed)))

        if needed := tuple(takewhile(lambda citation: citation.words, (cite(i, [i]) for i in candidates))):
            return needed
        without_any = self._log_probabilities_without(everything)
        if not self._raised_words(spans, self._log_probabilities_without([]), without_any):
            return ()
        # Sources that repeat each other matter only together: remove all, then put each back alone.
        return tuple(citation for source in candidates if (citation := cite(source, everything)).words)

    def _log_probabilities_without(self, removed: Sequence[int]) -> np.ndarray:
        """(contexts, tokens): the answer's log-probabilities without these sources."""
        mask = ~np.isin(np.arange(self._size), removed)
        found = self._passes.log_probabilities(mask[None])
        return found if mask.any() else np.vstack([found, self._with_unrelated_context])

    @cached_property
    def _with_unrelated_context(self) -> np.ndarray:
        question = self._passes.question
        question.predictor.charge(1)
        return self._passes.model.log_probabilities([question.parts.replaced_with(_UNRELATED)])  # type: ignore[attr-defined]

    def survives(self, claim: Claim, prompt: str) -> bool | None:
        """Whether a claim falls far less after another prompt than without its sources. None if the calls run out."""
        tokens = self._tokens(claim.start, claim.end)
        try:
            full, fallen = (self._log_probabilities_without(gone)[0, tokens].sum() for gone in ((), claim.sources))
            self._passes.question.predictor.charge(1)
        except BudgetError:
            return None
        likely = max(survival_threshold(full, fallen), (full + fallen) / 2)
        return bool(self._passes.model.log_probabilities([prompt])[0, tokens].sum() >= likely)

    def _raised_words(self, spans: splitting.Spans, kept: np.ndarray, removed: np.ndarray) -> tuple[str, ...]:
        """The runs of words that a removal makes much less likely; none unless the whole stretch passes the test."""
        starts, ends = np.reshape(spans, (-1, 2)).T
        in_word = (self._token_spans[:, :1] < ends) & (self._token_spans[:, 1:] > starts)  # (tokens, words)
        # A space that is a token of its own, as before a digit, is part of choosing the next word.
        is_space = np.array([self._answer[a:b] == " " for a, b in self._token_spans])
        in_word |= is_space[:, None] & (self._token_spans[:, 1:] == starts)
        before, after = kept[0] @ in_word, (removed @ in_word).max(0)
        is_large = before.sum() >= after.sum() / 2  # the source halves the surprisal
        raised = before - after >= (np.log(2) if is_large else _min_log_ratio(after, _RISK))
        raised &= np.array([not regex.match(r"\p{P}", self._answer[a:b]) for a, b in spans], dtype=bool)
        tokens = in_word.any(1)
        without, ratio = removed[:, tokens].sum(1).max(), (kept - removed)[:, tokens].cumsum(1).min(0).max(initial=0)
        # Slight gains on many words come from a shared topic or style, so there only the raised words count.
        evidence = ratio if is_large else min(ratio, (before - after)[raised].sum())
        if evidence < _min_log_ratio(without, _RISK / self._size):
            return ()
        runs = (list(run) for chosen, run in groupby(range(len(spans)), lambda word: raised[word]) if chosen)
        return tuple(self._answer[starts[run[0]] : ends[run[-1]]] for run in runs)


def suspects(values: np.ndarray) -> list[int]:
    """The sources to remove before all are ruled out: each of a few, or the leading one of many."""
    return np.argsort(-values, kind="stable")[: len(values) if len(values) <= _FEW else 1].tolist()


def _min_log_ratio(without: np.ndarray, risk: float) -> np.ndarray:
    """The log-ratio to reach, from the log-probability without the source.

    A text that is likely anyway, such as "Yes", cannot gain 1 / risk. Its source must halve its surprisal, and at
    least double its probability.
    """
    return np.clip(-without / 2, np.log(2), -np.log(risk))
