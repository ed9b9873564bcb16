"""Notice when two sources say the same thing, so that the answer survives the loss of either but not of both."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import regex

from unmask.core.attribution import Attribution, Method
from unmask.core.question import Question

_SUSPECTS = 2  # pairs that are put to the model
_ALIKE = 0.5
_FALL = 1.0  # in log-odds, that the loss of both must cause
_ALONE = 0.35  # the share of that fall that the loss of just one may cause


@dataclass
class Echoes:
    answer: str
    #: Pairs of sources of which either is enough.
    found: list[tuple[int, int]] = field(default_factory=list)

    def around(self, options: list[tuple[str, Method]]) -> list[tuple[str, Method]]:
        """The same methods, each followed by the search."""
        return [(name, partial(self._shared, name, method)) for name, method in options]

    def _shared(self, name: str, method: Method, question: Question, rng: np.random.Generator) -> Attribution:
        """Both get the same credit. Shapley values share it of their own accord."""
        attribution, self.found = method(question, rng), []
        values = attribution.values.copy()
        for pair in self._suspects(question.parts.labels, values):
            if question.budget.left < 4:  # one call is left for the base
                break
            masks = np.ones((3, question.size), dtype=bool)
            masks[0, list(pair)] = masks[1, pair[0]] = masks[2, pair[1]] = False
            if (both := question.output - question.scores(masks[:1])[0]) < _FALL:
                continue
            if (question.output - question.scores(masks[1:])).max() < _ALONE * both:
                self.found.append(pair)
                if not attribution.additive:
                    values[list(pair)] = both / 2 if name == "occlusion" else values[list(pair)].mean()
        return replace(
            attribution, values=values, exact=attribution.exact and bool((values == attribution.values).all())
        )

    def _suspects(self, sources: tuple[str, ...], values: np.ndarray) -> list[tuple[int, int]]:
        """Pairs that both hold the answer, or of which one leads and the other is worded like it or is close behind."""
        order, answer = np.argsort(-values, kind="stable").tolist(), _words(self.answer)
        words = [_words(source) for source in sources]
        holders = [i for i in order if answer and len(answer & words[i]) >= 0.8 * len(answer)]
        top = words[order[0]]
        alike = [i for i in order[1:] if len(top & words[i]) >= _ALIKE * max(len(top | words[i]), 1)]
        close = [i for i in order[1:2] if values[i] >= _ALIKE * values[order[0]] > 0]
        pairs = [holders[:2]] * (len(holders) > 1) + [[order[0], i] for i in alike[:1] + close]
        return list(dict.fromkeys((min(pair), max(pair)) for pair in pairs))[:_SUSPECTS]


def _words(text: str) -> set[str]:
    return set(regex.findall(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w+", text.casefold()))
