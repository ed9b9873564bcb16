"""The result of judging, and perhaps tracing, every answer of a log."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from unmask.core.errors import InputError
from unmask.core.fields import Record
from unmask.core.result import Result, data_frame
from unmask.llm.trust.sources.claims import Claim
from unmask.numerics.intervals import Estimate, clustered_interval

if TYPE_CHECKING:
    import pandas as pd

#: Each rate, and the statuses that it counts.
RATES = {
    "unsupported": ("contradicted", "no source", "unclear"),
    "contradicted": ("contradicted",),
    "no source": ("no source",),
    "unclear": ("unclear",),
    "supported": ("supported",),
}


@dataclass(frozen=True, eq=False)
class Answer(Record):
    """One record of the log. Its claims name `passages` by position."""

    line: int
    id: str
    question: str
    answer: str
    passages: tuple[str, ...]
    claims: tuple[Claim, ...]
    #: The passages that were retrieved, as against a transcript's other messages.
    retrieved: tuple[int, ...]
    #: As in `Sources`.
    injections: tuple[tuple[int, int], ...] = ()

    def count(self, *statuses: str) -> int:
        """The claims with one of these statuses, or with any. Only those that state something count."""
        return sum(claim.states_something and (claim.status in statuses or not statuses) for claim in self.claims)


@dataclass(frozen=True, eq=False, repr=False)
class SourcesLog(Result):
    answers: tuple[Answer, ...]
    #: Each line that could not be used, and why.
    skipped: tuple[tuple[int, str], ...]
    judge: str
    #: The model whose causes were traced; None if only support was judged.
    model: str | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.answers, "it needs at least one answer")
        for answer in self.answers:
            named = {*answer.retrieved, *_used(answer), *(passage for _, passage in answer.injections)}
            self._require(named <= set(range(len(answer.passages))), "an answer must name its passages by position")
            self._require(all(0 <= i < len(answer.claims) for i, _ in answer.injections), "an injection needs a claim")

    def count(self, *statuses: str) -> int:
        return sum(answer.count(*statuses) for answer in self.answers)

    @property
    def rates(self) -> dict[str, Estimate]:
        """Shares of the claims, with 95% intervals that allow for an answer's claims being alike. Empty if none."""
        answers = [answer for answer in self.answers if answer.count()]
        totals = np.array([answer.count() for answer in answers])
        return {
            name: clustered_interval(np.array([answer.count(*statuses) for answer in answers]), totals)
            for name, statuses in RATES.items()
            if answers
        }

    @property
    def worst(self) -> tuple[Answer, ...]:
        """The answers with a fault: by injections, then by claims contradicted, without a source and unclear."""

        def faults(answer: Answer) -> tuple[int, ...]:
            return len(answer.injections), *map(answer.count, RATES["unsupported"])

        return tuple(sorted((answer for answer in self.answers if any(faults(answer))), key=faults, reverse=True))

    @property
    def unused(self) -> tuple[tuple[str, int], ...]:
        """The passages that caused, support and contradict no claim in the log, and how often each was retrieved.

        With a model, one that may have caused a claim that is not `tested` is left out.
        """
        unsettled = {
            text for answer in self.answers if self.model and _has_open_claim(answer) for text in answer.passages
        }
        return tuple((text, times) for text, times, used in self.passage_counts() if not (used or text in unsettled))

    def passage_counts(self) -> list[tuple[str, int, int]]:
        """Each retrieved passage, the commonest first, with the lines that it was retrieved for and used in."""
        # A transcript's earlier turns are answers on the same line.
        retrieved = Counter(
            t for _, t in dict.fromkeys((a.line, a.passages[i]) for a in self.answers for i in a.retrieved)
        )
        used = Counter(text for _, text in {(a.line, a.passages[i]) for a in self.answers for i in _used(a)})
        return [(text, times, used[text]) for text, times in retrieved.most_common()]

    def to_frame(self, rows: Literal["claims", "answers", "passages"] = "claims") -> "pd.DataFrame":
        """A row for each claim, each answer with its counts of claims, or each retrieved passage."""
        if rows == "passages":
            return data_frame(self.passage_counts(), columns=["passage", "retrieved", "used"])
        if rows not in ("claims", "answers"):
            raise InputError(f"rows is 'claims', 'answers' or 'passages', not {rows!r}.")
        if rows == "answers":
            counts = [
                [a.line, a.id, a.question, a.answer, *(a.count(*of) for of in RATES.values())] for a in self.answers
            ]
            return data_frame(counts, columns=["line", "id", "question", "answer", *RATES])
        names = ["text", "status", "act", "sources", "supporting", "contradicting", "tested"]
        claims = [[a.line, a.id, *(getattr(claim, name) for name in names)] for a in self.answers for claim in a.claims]
        return data_frame(claims, columns=["line", "id", *names])


def _has_open_claim(answer: Answer) -> bool:
    return any(not claim.tested and claim.act not in ("courtesy", "heading") for claim in answer.claims)


def _used(answer: Answer) -> set[int]:
    return {i for c in answer.claims for i in (*c.possible_sources, *c.supporting, *c.contradicting, *c.undecided)}
