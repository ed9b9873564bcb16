"""Whether passages support the claims of an answer. What caused a claim is another question."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import regex

from unmask.core import progress
from unmask.llm.trust.judge.base import Judge, Pair, Relation, last_question
from unmask.llm.trust.judge.chat import Ask
from unmask.llm.trust.judge.literals import drops_exception, has_another_name, names
from unmask.llm.trust.judge.loading import NoDefaultJudgeError, open_judge
from unmask.llm.trust.sources.claims import Status
from unmask.llm.trust.sources.hypotheses import YesOrNo, may_stand_alone, needs_question, negates
from unmask.llm.trust.sources.retrieval import SentenceIndex, Window, cover
from unmask.llm.trust.sources.statements import Statement

_MOST_WINDOWS = 3  # of the best matches, and again of the causes
_MOST_COPIES = 10  # windows, while they hold nearly all of the claim
_MOST_READ = 10  # windows, before a claim has no source
_CLOSE = 0.7  # of the best match
_CLOSER = 0.05  # of the question's n-grams
_MIN_MATCH, _MIN_JOINED, _NEARLY_ALL, _ALL = 0.35, 0.5, 0.9, 0.999  # shares of a claim's n-grams
_VERDICTS: tuple[Relation, ...] = ("entailment", "contradiction")


@dataclass(frozen=True)
class Support:
    status: Status = "unclear"
    #: Positions of passages, the best match first.
    supporting: tuple[int, ...] = ()
    contradicting: tuple[int, ...] = ()
    undecided: tuple[int, ...] = ()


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
        self, statements: Sequence[Statement], passages: Sequence[str], question: str, contiguous: bool = False
    ) -> list[Support]:
        """Judge the sentences of one answer, in their order. `contiguous` is as for `SentenceIndex`."""
        if not self.name:
            return [Support()] * len(statements)
        index, question, found = SentenceIndex(passages, contiguous), last_question(question), []
        with self._judge.session():
            for position, statement in enumerate(statements):
                progress.report("Judging the claims", position, len(statements))
                found.append(_Search(self._judge, index, statement, question, position).support(statement.causes))
        if self._judge.too_long:
            self.notes = (
                f"Some claims, with their evidence, are longer than the judge {self.name} can read. Nothing was cut, "
                "and those pairs count as unclear. Pass a judge with a longer window.",
            )
        return found


class _Search:
    """The search for the evidence for an answer's claim at `position`."""

    def __init__(self, judge: Judge, index: SentenceIndex, statement: Statement, question: str, position: int) -> None:
        self._judge, self._index = judge, index
        claim, antecedent = (index.references.plain(text) for text in (statement.text, statement.antecedent))
        headings = "".join(f"{index.references.plain(text).rstrip(':')}: " for text in statement.headings)
        step = index.references.plain(statement.previous_step).rstrip(".")
        order = f"First: {step}. Then:" if step else ""
        opening = None if position else YesOrNo.of(claim, question)
        self._yes_or_no = opening if judge.kind == "entailment" else None
        if self._yes_or_no and self._yes_or_no.rest:
            claim = self._yes_or_no.rest
        is_bare = bool(question) and needs_question(claim, position, index.has_sentence(claim))
        #: The fields of a Pair, after its premise. Headings go with the question, since "Not included" may be false.
        self._claim = (claim, f"{question} {headings}{order}".strip(), antecedent)
        #: The bare answer, if it must also hold as it stands.
        self._unwrapped = claim if is_bare and not opening and may_stand_alone(claim) else ""
        if is_bare:
            self._claim = (f'The answer to "{question}" is: {headings}{claim}', order, antecedent)
        elif negates(headings):
            self._claim = (f"{headings}{claim}", f"{question} {order}".strip(), "")
        self._matches = index.matches(f"{question} {claim}" if is_bare else claim)
        #: Without the question. A "yes" has nothing of its own to match.
        self._own_matches = self._matches if opening else index.matches(claim)
        #: Without its numbers, which a sentence that gives another amount lacks. A bare answer has no other words.
        self._unnumbered = index.matches("" if is_bare or opening else regex.sub(r"\d+", "", claim))
        self._scores = self._matches.sum(1)
        self._ranked: list[int] = np.argsort(-self._scores, kind="stable").tolist()
        subject = (f"{headings}{antecedent}" or question) if statement.is_dependent or opening else ""
        if subject:  # the sentence about it comes first
            self._ranked.insert(0, int(index.matches(f"{subject} {claim}").sum(1).argmax()))
        self._topic = subject or f"{question} {antecedent}"
        self._subjects = names(subject) | index.names.intersection(regex.findall(r"\w+", subject))

    def support(self, causes: Sequence[int]) -> Support:
        windows = list(self._candidates(causes[:_MOST_WINDOWS]))
        relations = self._judged(windows, causes)
        if "entailment" not in relations.values():
            relations |= self._joined(windows, causes)
        if set(relations.values()) <= {"neutral"} and self._judge.kind != "chat":  # whose requests are budgeted
            everywhere = islice(self._candidates(chain(*self._index.passages)), _MOST_READ)
            further = [window for window in everywhere if window not in windows]
            verdicts = zip(further, self._relations(further), strict=True)
            relations |= self._judged([window for window, verdict in verdicts if verdict in _VERDICTS], causes)
        status = _status(list(relations.values()))
        if (status == "supported" and "contradiction" in relations.values() and self._is_disputed(relations)) or (
            status == "contradicted" and self._has_closer_doubt(relations)
        ):
            status = "unclear"
        entailing, denying = ([window for window in relations if relations[window] == kind] for kind in _VERDICTS)
        doubtful = [window for window in relations if relations[window] == "unclear" and status == "unclear"]
        denying = denying or [window for window in doubtful if self._relations([window]) == ["contradiction"]]
        return Support(
            status,
            self._evidence(entailing, "entailment"),
            self._evidence(self._surest(denying), "contradiction"),
            () if entailing or denying or not doubtful else tuple(self._passages(doubtful[0])[:_MOST_WINDOWS]),
        )

    def _judged(self, windows: Sequence[Window], causes: Sequence[int]) -> dict[Window, Relation]:
        relations: dict[Window, Relation] = {}
        for window, relation in zip(windows, self._relations(windows), strict=True):
            own_rows = self._index.without_other_rows(window, self._claim[0])  # a judge mixes up a table's rows
            (alone,) = self._relations([own_rows])
            if alone != relation and alone in _VERDICTS:
                relations[own_rows] = self._credible(alone, own_rows, causes)
            else:
                relations[window] = self._credible(relation, window, causes)
        return relations

    def _joined(self, judged: list[Window], causes: Sequence[int]) -> dict[Window, Relation]:
        """The verdict on the sentences that together cover the claim, or on the windows around them.

        A window that agrees with their verdict takes their place. Otherwise, one may deny what they entail.
        """
        joined = self._index.in_context(covering := cover(self._matches, _MOST_WINDOWS))
        is_new = not any(set(joined) <= set(window) for window in judged)
        if not (is_new and _share(self._own_matches, joined) >= _MIN_JOINED):
            return {}
        if (verdict := self._relations([joined])[0]) not in _VERDICTS:
            return {}
        around = list(map(self._index.window, covering))
        relations = dict(zip(around, self._relations(around), strict=True))
        agreeing = [window for window in around if relations[window] == verdict]
        if verdict == "contradiction":
            return dict.fromkeys(agreeing, verdict) if _share(self._own_matches, joined) >= _CLOSE else {}
        # A judge that takes one document's subject for another's seldom does so in both orders.
        if not agreeing and (
            "contradiction" in relations.values()
            or any(map(self._index.lacks_subject, covering))
            or self._verdicts([self._index.in_reverse(joined)]) != [verdict]
        ):
            return {joined: "unclear"}
        return {window: self._credible(verdict, window, causes) for window in agreeing or [joined]}

    def _has_closer_doubt(self, relations: dict[Window, Relation]) -> bool:
        """Whether a window on which the judge is unsure has more of the claim than any that contradicts it."""
        doubt, denial = (
            max((_share(self._own_matches, window) for window in relations if relations[window] == kind), default=0)
            for kind in ("unclear", "contradiction")
        )
        return doubt > denial

    def _is_disputed(self, relations: dict[Window, Relation]) -> bool:
        """Whether a contradicting window outweighs the entailing ones.

        It does if it has all of the claim's words, as a correction has. It also does if it is closer to the
        question, since the claim may omit the subject that tells the two apart.
        """
        entailing = [window for window, relation in relations.items() if relation == "entailment"]
        topic_matches = self._index.matches(self._topic)
        relevance = max(_share(topic_matches, window) for window in entailing) + _CLOSER
        return any(
            (match := _share(self._own_matches, window)) >= _ALL
            or (max(match, _share(self._unnumbered, window)) >= _CLOSE and _share(topic_matches, window) >= relevance)
            for window, relation in relations.items()
            if relation == "contradiction"
        )

    def _candidates(self, passages: Iterable[int]) -> Iterator[Window]:
        """Windows around the sentences that match about as well as the best, and around each of the passages' best."""
        windows: list[Window] = []
        unread = set(passages)
        close = (self._scores >= _CLOSE * self._scores.max()) | (self._unnumbered.sum(1) >= _NEARLY_ALL)
        for sentence in self._ranked:
            held = self._index.passages[sentence]
            most = _MOST_COPIES if self._scores[sentence] >= _NEARLY_ALL else _MOST_WINDOWS
            is_close = not windows or (len(windows) < most and close[sentence])
            if (is_close or unread.intersection(held)) and not any(sentence in window for window in windows):
                windows.append(self._index.window(sentence))
                yield windows[-1]
            unread.difference_update(held)

    def _credible(self, relation: Relation, window: Window, causes: Sequence[int]) -> Relation:
        """Entailment models often take a sentence about something else for a contradiction, and at times for proof.

        They also miss that a fragment of a sentence is quoted.
        """
        if self._judge.kind != "entailment":
            return relation
        premise, match = self._index.text(window), _share(self._own_matches, window)
        if relation == "contradiction" and self._scores[list(window)].max() < _MIN_MATCH and match < _CLOSE:
            checks = self._cross_checks(window)
            return relation if all(checks) else "unclear" if any(checks) else "neutral"
        if relation == "entailment" and (
            has_another_name(premise, self._claim[0], self._subjects)
            or drops_exception(self._index.text((max(window, key=self._scores.__getitem__),)), self._claim[0])
            or (match < _MIN_MATCH and set(causes).isdisjoint(self._passages(window)))
            or (self._unwrapped and self._judge([Pair(premise, self._unwrapped)]) != ["entailment"])
        ):
            return "unclear"
        return "unclear" if relation == "neutral" and match >= _NEARLY_ALL else relation

    def _cross_checks(self, window: Window) -> list[bool]:
        answer = self._yes_or_no
        claim = answer.proposition if answer and answer.is_yes and not answer.rest else self._claim[0]
        return self._judge.cross_checks(self._index.text(window), claim or self._claim[0])

    def _surest(self, contradicting: list[Window]) -> list[Window]:
        """Those that pass the most cross-checks. The others are mostly about a similar thing."""
        if len(contradicting) < 2:
            return contradicting
        passed = {window: sum(self._cross_checks(window)) for window in contradicting}
        return [window for window in contradicting if passed[window] == max(passed.values())]

    def _evidence(self, windows: list[Window], relation: Relation) -> tuple[int, ...]:
        return tuple(dict.fromkeys(i for window in windows for i in self._passages(self._narrowed(window, relation))))

    def _narrowed(self, window: Window, relation: Relation) -> Window:
        """Of a window over several passages, the best-matching one or two sentences that alone get its verdict.

        Those with all of the claim's words may be unclear instead, as when only another has a name from the question.
        """
        if len(self._passages(window)) == 1:
            return window
        best, *others = sorted(window, key=lambda sentence: -self._scores[sentence])[:_MOST_WINDOWS]
        parts = [(best,), *((other,) for other in others), *(tuple(sorted((best, other))) for other in others)]

        def is_enough(part: Window) -> bool:
            (alone,) = self._relations([part])
            return alone == relation or (alone == "unclear" and _share(self._own_matches, part) >= _ALL)

        return next(filter(is_enough, parts), window)

    def _relations(self, windows: Sequence[Window]) -> list[Relation]:
        return self._verdicts([self._index.text(window) for window in windows])

    def _verdicts(self, premises: list[str]) -> list[Relation]:
        answer = self._yes_or_no
        relations = self._judge([Pair(premise, *self._claim) for premise in premises])
        if answer is None:
            return relations
        if not answer.proposition:
            return [answer.relation(premise, "unclear", own) for premise, own in zip(premises, relations, strict=True)]
        asked = self._judge([Pair(premise, answer.proposition) for premise in premises])
        return list(map(answer.relation, premises, asked, relations))

    def _passages(self, window: Window) -> list[int]:
        """The passages that hold a window, its best match first."""
        ranked = sorted(window, key=lambda sentence: -self._scores[sentence])
        return list(dict.fromkeys(passage for sentence in ranked for passage in self._index.passages[sentence]))


def _status(relations: list[Relation]) -> Status:
    """The best match with a verdict decides. A contradiction must also be the best match, and meet no entailment."""
    bearing = [relation for relation in relations if relation != "neutral"]
    if not bearing:
        return "no source"
    if next((relation for relation in bearing if relation != "unclear"), None) == "entailment":
        return "supported"
    return "contradicted" if bearing[0] == "contradiction" and "entailment" not in bearing else "unclear"


def _share(matches: np.ndarray, window: Window) -> float:
    """How much of a query the window's sentences hold between them."""
    return float(matches[list(window)].max(0, initial=0).sum())
