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
from unmask.core.question import Question
from unmask.inputs.text import splitting
from unmask.llm.trust.sources.claims import Citation
from unmask.models.huggingface.continuation import Continuation

_RISK = 0.05
_MOST_TRIED = 4  # sources of one stretch
#: Any text at all changes how a model answers, so an empty context is also compared with this one.
_UNRELATED = "Moss grows slowly on the shaded side of old stone walls."


class CitationTest:
    """`token_spans` holds each token's character range in `answer`. Calls are charged to the question's budget."""

    def __init__(self, question: Question, model: Continuation, answer: str, token_spans: np.ndarray) -> None:
        self._question, self._model, self._answer, self._token_spans = question, model, answer, token_spans
        self._size = question.size

    def find(self, start: int, end: int, values: np.ndarray) -> tuple[Citation, ...] | None:
        """The confirmed sources of these characters, tried in the order of `values`. None if the calls run out."""
        try:
            return self._find(start, end, values)
        except BudgetError:
            return None

    def _find(self, start: int, end: int, values: np.ndarray) -> tuple[Citation, ...]:
        order = np.argsort(-values, kind="stable").tolist()
        spans = [(start + a, start + b) for a, b in splitting.words(self._answer[start:end])]

        def cite(source: int, removed: Sequence[int]) -> Citation:
            kept = self._log_probabilities_without([other for other in removed if other != source])
            return Citation(source, self._supported_words(spans, kept, self._log_probabilities_without(removed)))

        def removal_matters(removed: Sequence[int]) -> bool:
            return bool(
                self._supported_words(
                    spans, self._log_probabilities_without([]), self._log_probabilities_without(removed)
                )
            )

        leading = order[:_MOST_TRIED]
        if needed := tuple(takewhile(lambda citation: citation.words, (cite(source, [source]) for source in leading))):
            return needed
        if not removal_matters(order):
            return ()
        # Sources that repeat each other matter only together: remove ever more, then put each back alone.
        groups = (order[: 2**power] for power in range(1, self._size.bit_length() + 1))
        group = next(filter(removal_matters, groups), order)
        return tuple(citation for source in group[:_MOST_TRIED] if (citation := cite(source, group)).words)

    def _log_probabilities_without(self, removed: Sequence[int]) -> np.ndarray:
        """(contexts, tokens): the answer's log-probabilities without these sources."""
        mask = ~np.isin(np.arange(self._size), removed)
        self._question.scores(mask[None])  # pays for the pass, which the model's cache then holds
        texts = self._question.parts.build(mask[None], np.zeros(1, dtype=int))
        if not mask.any():
            texts.append(self._unrelated_prompt)
        return self._model.log_probabilities(texts)

    @cached_property
    def _unrelated_prompt(self) -> str:
        self._question.predictor.charge(1)
        prompt = self._question.parts.prompt
        assert prompt
        start, end = prompt.free[0]
        return prompt.text[:start] + _UNRELATED + prompt.text[end:]

    def _supported_words(self, spans: splitting.Spans, kept: np.ndarray, removed: np.ndarray) -> tuple[str, ...]:
        """The runs of words that a removal makes much less likely; none unless the whole stretch passes the test."""
        starts, ends = np.reshape(spans, (-1, 2)).T
        in_word = (self._token_spans[:, :1] < ends) & (self._token_spans[:, 1:] > starts)  # (tokens, words)
        before, after = kept[0] @ in_word, (removed @ in_word).max(0)
        raised = before - after >= _min_log_ratio(after, _RISK)
        raised &= np.array([not regex.match(r"\p{P}", self._answer[a:b]) for a, b in spans], dtype=bool)
        tokens = in_word.any(1)
        without, ratio = removed[:, tokens].sum(1).max(), (kept - removed)[:, tokens].cumsum(1).min(0).max(initial=0)
        # Slight gains on many words come from a shared topic or style, so only the raised words count.
        evidence = min(ratio, (before - after)[raised].sum())
        if evidence < _min_log_ratio(without, _RISK / self._size):
            return ()
        runs = (list(run) for chosen, run in groupby(range(len(spans)), lambda word: raised[word]) if chosen)
        return tuple(self._answer[starts[run[0]] : ends[run[-1]]] for run in runs)


def _min_log_ratio(without: np.ndarray, risk: float) -> np.ndarray:
    """The log-ratio to reach, from the log-probability without the source.

    A text that is likely anyway, such as "Yes", cannot gain 1 / risk. Its source must halve its surprisal, and at
    least double its probability.
    """
    return np.clip(-without / 2, np.log(2), -np.log(risk))
