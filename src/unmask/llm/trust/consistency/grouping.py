"""Group answers by meaning: two are one if each entails the other, or if one is the other and an aside."""

from collections import Counter
from collections.abc import Collection, Sequence

import regex

from unmask.core import progress
from unmask.inputs.text import splitting
from unmask.llm.trust.consistency.result import Group
from unmask.llm.trust.judge.base import Judge, Pair, Relation, last_question
from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.judge.refusals import declines

_MOST_COMPARED = 10  # groups that a model compares an answer with, so that its calls do not grow with their square
#: Where an aside opens inside a sentence. After another comma, a list or a condition may go on.
_ASIDE = regex.compile(r"; | [(–—]|, (?=(?:not|an?|the|which|who|whose) )")
#: What follows a number, a yes or a no is often its unit or its condition.
_QUALIFIABLE = regex.compile(r"(?i)\d|^(?:yes|no)\b")
_QUALIFIER = regex.compile(
    r"(?i)\b(?:but|however|if|unless|only|except|or|also|too|as well|actually|never|must|first|until|provided|assuming"
    r"|subject)\b"
)


class Grouper:
    """Without a judge, only answers that differ in no more than an initial capital and a final full stop are joined.

    The answers in `calls` are tool calls, which agree only if they are identical.
    """

    def __init__(self, judge: Judge | None, prompts: Sequence[str], calls: Collection[str]) -> None:
        self._calls = calls
        self._judge, self._questions = judge, [last_question(prompt) for prompt in prompts]
        self._is_function = judge is not None and judge.kind == "function"

    def group(self, answers: Sequence[str]) -> list[Group]:
        """The groups, largest first. What is no answer stands alone."""
        counts = Counter(answers)
        kinds = {answer: self._kind(answer) for answer in counts}
        # The commonest and then the shortest wording founds a group, whatever the order of the samples.
        distinct = sorted((a for a in counts if kinds[a] == "answer"), key=lambda a: (-counts[a], len(a), a))
        meanings: dict[str, list[str]] = {}
        for done, answer in enumerate(distinct):
            progress.report("Grouping the answers", done, len(distinct))
            meanings.setdefault(self._founder(answer, self._rivals(answer, list(meanings))), []).append(answer)
        self._join_asides(meanings)
        groups = [[i for text in texts for i, a in enumerate(answers) if a == text] for texts in meanings.values()]
        alone = [Group(kinds[answer], (i,)) for i, answer in enumerate(answers) if kinds[answer] != "answer"]
        return [Group("answer", tuple(members)) for members in sorted(groups, key=len, reverse=True)] + alone

    def contradict(self, one: str, other: str) -> bool:
        """An entailment model must find it both ways: in one alone, it often mistakes a different detail for one."""
        found = (self._relations(a, [b]) == ["contradiction"] for a, b in ((other, one), (one, other)))
        return all(found) if self._judge and self._judge.kind == "entailment" else any(found)

    def may_agree(self, one: str, other: str) -> bool:
        """Whether two answers that are not joined may still agree: one only adds detail, or there is no verdict."""
        relations = self._both_ways(one, other)
        doubts = {"unclear"} if self._is_function else {"unclear", "entailment"}
        return "contradiction" not in relations and bool(relations & doubts)

    def _join_asides(self, meanings: dict[str, list[str]]) -> None:
        """Move each group that opens with another's whole answer into that one, unless its aside contradicts it."""
        if self._judge is None or self._is_function:
            return
        openings = {founder: _opening(founder) for founder in meanings if founder not in self._calls}
        plain = [founder for founder, opening in openings.items() if opening == founder]
        for answer, opening in openings.items():
            if opening == answer or (home := self._founder(opening, self._rivals(opening, plain))) not in plain:
                continue
            aside = answer[len(opening) :].lstrip(",; ")  # alone, since a judge overlooks "No, wait" after the answer
            if (
                self._relations(answer, [home]) == ["entailment"]
                and not self.contradict(home, aside)
                and not any(self.contradict(other, answer) for other in meanings[home][1:_MOST_COMPARED])
            ):
                meanings[home] += meanings.pop(answer)

    def _rivals(self, answer: str, founders: list[str]) -> list[str]:
        """The first group, and then those that share most words with the answer."""
        if self._is_function:
            return founders
        words = set(_words(answer))

        def distance(other: str) -> float:
            return len(words.symmetric_difference(_words(other))) / len(words.union(_words(other)))

        return (founders[:1] + sorted(founders[1:], key=distance))[:_MOST_COMPARED]

    def _founder(self, answer: str, rivals: list[str]) -> str:
        """The rival that means the same as the answer, or else the answer itself."""
        for other in () if self._is_function else rivals:
            if _plain(answer) == _plain(other):
                return other
        for batch in (rivals[:1], rivals[1:]):  # most answers join the first group
            for other, relation in zip(batch, self._relations(answer, batch), strict=True):
                if relation == "entailment" and self._relations(other, [answer]) == ["entailment"]:
                    return other
        return answer

    def _both_ways(self, one: str, other: str) -> set[Relation]:
        """One contradiction is enough. `other` leads, as the later answer did in grouping."""
        relations = set(self._relations(other, [one]))
        return relations if "contradiction" in relations else relations.union(self._relations(one, [other]))

    def _relations(self, premise: str, hypotheses: list[str]) -> list[Relation]:
        texts = [] if premise in self._calls else [text for text in hypotheses if text not in self._calls]
        question = "" if self._is_function else f"{self._questions[0]} "
        pairs = [Pair(question + premise, question + text) for text in texts]
        unclear: list[Relation] = ["unclear"] * len(texts)
        judged = dict(zip(texts, self._judge(pairs) if self._judge else unclear, strict=True))
        for text in [text for text in texts if judged[text] == "contradiction" and not self._is_function]:
            # "[1]" and "[2]" may be citations or data, so a contradiction between them alone decides nothing.
            uncited = Pair(*(question + References().removed(answer) for answer in (premise, text)))
            judged[text] = "contradiction" if self._judge and self._judge([uncited]) == ["contradiction"] else "unclear"
        return [judged.get(hypothesis, "neutral") for hypothesis in hypotheses]

    def _kind(self, answer: str) -> str:
        if answer in self._calls:
            return "answer"
        if not (words := _words(answer)):
            return "empty"
        if declines(answer):
            return "refusal"
        repeats = any(
            words[: len(asked)] == asked and set(words) == set(asked) for asked in map(_words, self._questions)
        )
        return "echo" if repeats and not self._is_function else "answer"


def _opening(answer: str) -> str:
    """The answer up to an aside or a second sentence. All of it, if the rest may qualify that."""
    first = answer[: splitting.sentences(answer, line_breaks=True)[0][1]]
    opening = _ASIDE.split(first)[0]
    rest = answer[len(opening) :]
    is_aside = _words(opening) and _words(rest) and not (_QUALIFIABLE.search(opening) or _QUALIFIER.search(rest))
    return opening if is_aside else answer


def _plain(answer: str) -> str:
    """Other capitals may carry the meaning, as in "5 mW" and "5 MW"."""
    return regex.sub(r"^\p{Lu}(?!\p{Lu})", lambda first: first[0].lower(), answer).rstrip(".。")


def _words(text: str) -> list[str]:
    return regex.findall(r"\w+|[\p{S}%/]", text.casefold())
