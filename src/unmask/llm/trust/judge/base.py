"""What every judge does: pairs of premise and hypothesis in, a relation for each out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, NamedTuple

from unmask.inputs.text import splitting

#: "unclear" is no verdict: the judge is unsure, or cannot read the pair.
Relation = Literal["entailment", "neutral", "contradiction", "unclear"]


class Pair(NamedTuple):
    premise: str
    hypothesis: str
    #: The question that the hypothesis answers, and an earlier sentence of that answer. They say what "it" is.
    question: str = ""
    antecedent: str = ""


class Judge(ABC):
    """One job's judge. It is asked about no pair twice."""

    #: "entailment", "chat" or "function".
    kind: str

    def __init__(self, name: str) -> None:
        self.name = name
        #: How many pairs were longer than it can read.
        self.too_long = 0
        self._known: dict[Pair, Relation] = {}

    def __call__(self, pairs: Sequence[Pair]) -> list[Relation]:
        if new := [pair for pair in dict.fromkeys(pairs) if pair not in self._known]:
            self._known.update(zip(new, self._relations(new), strict=True))
        return [self._known[pair] for pair in pairs]

    @abstractmethod
    def _relations(self, pairs: list[Pair]) -> list[Relation]: ...

    def cross_checks(self, premise: str, hypothesis: str) -> list[bool]:
        """Whether each further test bears out a contradiction. Empty for a judge that is taken at its word."""
        return []

    def session(self) -> AbstractContextManager[object]:
        """The block inside which the judge is called."""
        return nullcontext()


def last_question(prompt: str) -> str:
    """The question itself. A context before it would entail its own answer, and fill the judge's window."""
    tail = prompt[-2000:]
    last = [tail[start:end] for start, end in splitting.sentences(tail, line_breaks=True)[-3:]] or [""]
    return next((sentence for sentence in reversed(last) if sentence.endswith(("?", "？", "؟"))), last[-1])
