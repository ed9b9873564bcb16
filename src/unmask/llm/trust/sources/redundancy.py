"""Notice when two sources say the same thing, so that the answer survives the loss of either but not of both."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import regex
from scipy.special import log_expit

from unmask.core.attribution import Attribution, Method
from unmask.core.question import Question

_MAX_PAIRS = 2  # pairs that are put to the model
_MIN_SIMILARITY = 0.5
_OCCLUSIONS = ("occlusion", "prefix_occlusion")
_MIN_JOINT_DROP = 1.0  # in log-odds, that the loss of both must cause
_MAX_SINGLE_SHARE = 0.35  # the share of that fall that the loss of just one may cause
_MAX_SINGLE_DROP = np.log(20)  # in log-probability, however large that fall


@dataclass
class RedundancySearch:
    answer: str
    #: Pairs of sources of which either is enough.
    pairs: list[tuple[int, int]] = field(default_factory=list)

    def wrap_methods(self, options: list[tuple[str, Method]]) -> list[tuple[str, Method]]:
        """The same methods, each followed by the search."""
        return [(name, partial(self._share_credit, name, method)) for name, method in options]

    def _share_credit(self, name: str, method: Method, question: Question, rng: np.random.Generator) -> Attribution:
        """Run the method, then give both sources of a redundant pair equal credit. Shapley values already do."""
        attribution, self.pairs = method(question, rng), []
        values = attribution.values.copy()
        for pair in self._candidate_pairs(question.parts.labels, values):
            if question.budget.left < 4:  # one call is left for the base
                break
            masks = np.ones((3, question.size), dtype=bool)
            masks[0, list(pair)] = masks[1, pair[0]] = masks[2, pair[1]] = False
            if (joint_drop := question.output - question.scores(masks[:1], low_precision=True)[0]) < _MIN_JOINT_DROP:
                continue
            worse = question.scores(masks[1:], low_precision=True).min()
            is_enough = log_expit(question.output) - log_expit(worse) < _MAX_SINGLE_DROP
            if is_enough and question.output - worse < _MAX_SINGLE_SHARE * joint_drop:
                self.pairs.append(pair)
                if not attribution.additive:
                    values[list(pair)] = joint_drop / 2 if name in _OCCLUSIONS else values[list(pair)].mean()
        return replace(
            attribution, values=values, exact=attribution.exact and bool((values == attribution.values).all())
        )

    def _candidate_pairs(self, sources: tuple[str, ...], values: np.ndarray) -> list[tuple[int, int]]:
        """Pairs that both hold the answer, or of which one leads and the other is worded like it or is close behind."""
        order, answer = np.argsort(-values, kind="stable").tolist(), _words(self.answer)
        words = [_words(source) for source in sources]
        holders = [i for i in order if answer and len(answer & words[i]) >= 0.8 * len(answer)]
        top = words[order[0]]
        similar = [i for i in order[1:] if len(top & words[i]) >= _MIN_SIMILARITY * max(len(top | words[i]), 1)]
        close = [i for i in order[1:2] if values[i] >= _MIN_SIMILARITY * values[order[0]] > 0]
        pairs = [[order[0], i] for i in similar[:1] + close]
        if len(holders) > 1:
            pairs.insert(0, holders[:2])
        return list(dict.fromkeys((min(pair), max(pair)) for pair in pairs))[:_MAX_PAIRS]


def _words(text: str) -> set[str]:
    return set(regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w+", text.casefold()))
