"""Whether passages support the claims of an answer. What caused a claim is another question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unmask.llm.trust.judge.base import Pair
from unmask.llm.trust.judge.chat import Ask
from unmask.llm.trust.judge.loading import NoDefaultJudgeError, open_judge


@dataclass(frozen=True)
class Support:
    #: "supported", "no source", "contradicted" or "unclear".
    status: str = "unclear"
    #: Positions of passages, the best match first.
    supporting: tuple[int, ...] = ()
    contradicting: tuple[int, ...] = ()


class SupportFinder:
    """Make it before the costly work, so that a bad `judge` is refused at once. The arguments are `open_judge`'s."""

    def __init__(self, judge: Any = None, ask: Ask | None = None, model_name: str = "") -> None:
        #: The judge's name, or "" if there is none; `notes` then says what to do.
        self.name = ""
        self.notes: tuple[str, ...] = ()
        try:
            self._judge = open_judge(judge, ask, model_name)
            self.name = self._judge.name
        except NoDefaultJudgeError as error:
            self.notes = (f"Support was not judged. {error}",)

    def find(
        self,
        claims: Sequence[str],
        passages: Sequence[str],
        question: str,
        causes: Sequence[Sequence[int]],
        contiguous: bool = False,
    ) -> list[Support]:
        """Judge the sentences of one answer, in their order.

        Args:
            causes: For each claim, the passages that caused it, strongest first.
            contiguous: Whether the passages are consecutive pieces of one text, and not separate documents.
        """
        if not self.name:
            return [Support()] * len(claims)
        found = []
        with self._judge.session():
            for claim, caused in zip(claims, causes, strict=True):
                relations = dict(zip(caused, self._judge([Pair(passages[i], claim) for i in caused]), strict=True))
                pro, contra = (tuple(i for i in caused if relations[i] == r) for r in ("entailment", "contradiction"))
                found.append(Support("supported" if pro else "contradicted" if contra else "no source", pro, contra))
        return found
