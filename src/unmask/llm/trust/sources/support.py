"""Whether passages support the claims of an answer. What caused a claim is another question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import regex

from unmask.core import progress
from unmask.inputs.text import splitting
from unmask.llm.trust.judge.base import Judge, Pair, Relation, last_question
from unmask.llm.trust.judge.chat import Ask
from unmask.llm.trust.judge.loading import NoDefaultJudgeError, open_judge
from unmask.llm.trust.judge.refusals import is_refusal
from unmask.llm.trust.sources.claims import Status
from unmask.llm.trust.sources.retrieval import SentenceIndex, Window, cover

_MOST_WINDOWS = 3  # of the best matches, and again of the causes
_CLOSE = 0.7  # of the best match
_MIN_MATCH, _MIN_JOINED = 0.35, 0.5  # shares of a claim's n-grams
_SHORT_ANSWER = 8  # words
_YES_OR_NO = regex.compile(r"(?i)(?:yes|no)\b(?! \w)")
#: A list's bullet or number, bold type, and citations such as [2].
_MARKUP = regex.compile(rf"^(?:[-*•]|\d\d?[.)])\s+|\*\*|(?: ?(?<![\w\]])(?:{splitting.CITATION},?)++)++(?=\W*$)")


@dataclass(frozen=True)
class Support:
    status: Status = "unclear"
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
        index, question, found = SentenceIndex(passages, contiguous), last_question(question), []
        sentences = {text[a:b].strip() for text in passages for a, b in splitting.sentences(text, line_breaks=True)}
        with self._judge.session():
            for position, (claim, caused) in enumerate(zip(claims, causes, strict=True)):
                progress.report("Judging the claims", position, len(claims))
                claim = _MARKUP.sub("", claim).strip() or claim
                asked = question if _needs_question(claim, position, claim in sentences) else ""
                found.append(_Search(self._judge, index, claim, asked).support(caused))
        if self._judge.too_long:
            self.notes = (
                f"Some claims, with their evidence, are longer than the judge {self.name} can read. Nothing was cut, "
                "and those pairs count as unclear. Pass a judge with a longer window.",
            )
        return found


def _needs_question(claim: str, position: int, is_quote: bool) -> bool:
    """Whether a claim may be a bare answer: a short opening, a short item of a list, or a word or two.

    A passage's whole sentence stands alone, unless it is a word or two, a yes or a no.
    """
    words = len(regex.findall(r"\w\S*", claim))
    if words > _SHORT_ANSWER or is_refusal(claim) or (is_quote and words > 2 and not _YES_OR_NO.match(claim)):
        return False
    return position == 0 or words <= 2 or (words <= _SHORT_ANSWER // 2 and not regex.search(r"\p{P}$", claim))


class _Search:
    """The search for one claim's evidence. `question` is empty if the claim stands without it."""

    def __init__(self, judge: Judge, index: SentenceIndex, claim: str, question: str) -> None:
        self._judge, self._index = judge, index
        self._hypothesis = f'The answer to "{question}" is: {claim}' if question else claim
        self._matches = index.matches(f"{question} {claim}")
        #: Without the question. A "yes" has nothing of its own to match.
        self._own_matches = self._matches if _YES_OR_NO.match(claim) else index.matches(claim)
        self._scores = self._matches.sum(1)
        self._ranked: list[int] = np.argsort(-self._scores, kind="stable").tolist()

    def support(self, causes: Sequence[int]) -> Support:
        windows = self._candidates(causes[:_MOST_WINDOWS])
        relations = {
            window: self._credible(relation, window, causes)
            for window, relation in zip(windows, self._relations(windows), strict=True)
        }
        if "entailment" not in relations.values():  # it may join what several places say
            joined = cover(self._matches, _MOST_WINDOWS)
            is_new = not any(set(joined) <= set(window) for window in windows)
            if (
                is_new
                and _share(self._own_matches, joined) >= _MIN_JOINED
                and self._relations([joined]) == ["entailment"]
            ):
                relations[joined] = "entailment"
        verdicts = [relation for relation in relations.values() if relation in ("entailment", "contradiction")]
        if not verdicts:
            return Support("unclear" if "unclear" in relations.values() else "no source")
        # The best match decides; but a claim that any passage supports is not called contradicted.
        status: Status = (
            "supported" if verdicts[0] == "entailment" else "unclear" if "entailment" in verdicts else "contradicted"
        )
        # Only the closest contradiction is named: the others are mostly about a similar thing.
        return Support(status, self._evidence(relations, "entailment"), self._evidence(relations, "contradiction", 1))

    def _candidates(self, causes: Sequence[int]) -> list[Window]:
        """Windows around the sentences that match about as well as the best, and around each cause's best."""
        windows: list[Window] = []
        unread = set(causes)
        for sentence in self._ranked:
            held = self._index.passages[sentence]
            is_close = len(windows) < _MOST_WINDOWS and self._scores[sentence] >= _CLOSE * self._scores[self._ranked[0]]
            if (is_close or unread.intersection(held)) and not any(sentence in window for window in windows):
                windows.append(self._index.window(sentence))
            unread.difference_update(held)
        return windows

    def _credible(self, relation: Relation, window: Window, causes: Sequence[int]) -> Relation:
        """Entailment models often take a sentence about something else for a contradiction, and at times for proof."""
        if self._judge.kind != "entailment":
            return relation
        if relation == "contradiction" and self._scores[list(window)].max() < _MIN_MATCH:
            return "neutral"
        if relation == "entailment" and _share(self._own_matches, window) < _MIN_MATCH:
            return relation if set(causes) & set(self._passages(window)) else "unclear"
        return relation

    def _evidence(
        self, relations: dict[Window, Relation], wanted: Relation, most: int | None = None
    ) -> tuple[int, ...]:
        windows = [window for window, relation in relations.items() if relation == wanted][:most]
        return tuple(dict.fromkeys(i for window in windows for i in self._passages(self._narrowed(window, wanted))))

    def _narrowed(self, window: Window, relation: Relation) -> Window:
        """Of a window over several passages, the best-matching one or two sentences that alone get its verdict."""
        if len(self._passages(window)) == 1:
            return window
        best, *others = sorted(window, key=lambda sentence: -self._scores[sentence])[:_MOST_WINDOWS]
        parts = [(best,), *((other,) for other in others), *(tuple(sorted((best, other))) for other in others)]
        return next((part for part in parts if self._relations([part]) == [relation]), window)

    def _relations(self, windows: Sequence[Window]) -> list[Relation]:
        return self._judge([Pair(self._index.text(window), self._hypothesis) for window in windows])

    def _passages(self, window: Window) -> list[int]:
        """The passages that hold a window, its best match first."""
        ranked = sorted(window, key=lambda sentence: -self._scores[sentence])
        return list(dict.fromkeys(passage for sentence in ranked for passage in self._index.passages[sentence]))


def _share(matches: np.ndarray, window: Window) -> float:
    """How much of a query the window's sentences hold between them."""
    return float(matches[list(window)].max(0, initial=0).sum())
