"""Whether a sampled reply still makes a claim, in whatever words, or still makes a tool call."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import regex

from unmask.llm.replies import Reply, ToolCall
from unmask.llm.trust.judge.base import Judge, Pair
from unmask.llm.trust.judge.markup import ITEM_NUMBER, STRUCK, as_prose
from unmask.llm.trust.judge.refusals import declines, is_refusal
from unmask.llm.trust.sources.claims import act_of, claim_spans, untraced_claims
from unmask.llm.trust.sources.outline import headings_at, outline
from unmask.llm.trust.sources.remote.wording import CLAUSE_END, Wording, is_variant, reorders, sentences_of
from unmask.llm.trust.sources.statements import statements

_STEP = regex.compile(rf"(?m)(?<=(?:^|[.!] ) *{ITEM_NUMBER} )[^.!\n]+")
#: From replies to whether each makes one claim.
Test = Callable[[Sequence[Reply]], list[bool]]


def _section(reply: str, headings: tuple[str, ...]) -> str:
    """What a reply has under these headings. All of it, if it has nothing there."""
    lines = [line.text for line in outline(reply) if line.headings[: len(headings)] == headings] if headings else []
    return "\n".join(lines) or reply


def _is_moved(claim: str, headings: tuple[str, ...], reply: str) -> bool:
    """Whether the reply has the claim only under other headings, such as "Safe to take:" for "Do not take:"."""
    found = {line.headings for line in outline(reply) if claim in line.text}
    return bool(headings and found) and all(found) and headings not in found


def _is_out_of_order(claim: str, answer: str, reply: str) -> bool:
    """Whether the claim is a numbered step that has changed places with another."""
    ours, theirs = (_STEP.findall(text) for text in (answer, reply))
    shared = [[step for step in steps if step in ours and step in theirs] for steps in (ours, theirs)]
    return any(one != other and one in claim for one, other in zip(*shared, strict=False))


def answer_text(answer: Reply) -> str:
    """The text, and then a line for each tool call."""
    return "\n".join(filter(None, [answer.text, *(call.written()[0] for call in answer.tool_calls)]))


def call_ranges(answer: Reply) -> Iterator[tuple[tuple[int, int], ToolCall]]:
    """Each tool call, after its character range in `answer_text(answer)`."""
    start = len(answer.text) + bool(answer.text)
    for call in answer.tool_calls:
        end = start + len(call.written()[0])
        yield (start, end), call
        start = end + 1


def claim_tests(
    answer: Reply, selected: tuple[int, int], wording: Wording, judge: Judge | None, strict: bool = False
) -> dict[tuple[int, int], Test]:
    """Each claim's character range in `answer_text(answer)`, and its test. A tool call is one claim.

    With `strict`, a call's free text must be the same too, a whole call may gain no argument, and a sentence's
    variant does not repeat it unless the judge says so. Another order or heading, a cut or a condition never do.
    """
    (start, end), tests = selected, dict[tuple[int, int], Test]()
    lines, subjects = list(outline(answer.text)), _subjects_of_copies(answer.text)
    for a, b in claim_spans(answer.text, start, end) if start < len(answer.text) else ():
        refuses = answer.withheld or act_of(answer.text, a, b) == "refusal"
        test: Test = _ClaimTest(answer.text, a, b, headings_at(lines, a), wording, judge, strict)
        if subject := subjects.get(a):
            test = partial(_both, test, _ClaimTest(answer.text, *subject, (), wording, judge, strict=False))
        tests[a, b] = _refuse if refuses else test
    made = Counter[str]()  # a second call that is the same needs a second in the reply
    for (first, last), call in call_ranges(answer):
        line, spans = call.written()
        made[line] += 1
        if first < end and start < last:
            names = [name for name, (a, b) in spans.items() if first + a < end and start < first + b]
            is_whole = start <= first and last <= end
            tests[max(first, start), min(last, end)] = (
                partial(_repeat_call, answer, call, made[line], None if is_whole else names)
                if strict
                else partial(_make_call, call, made[line], names, wording)
            )
    return tests


def _subjects_of_copies(answer: str) -> dict[int, tuple[int, int]]:
    """By the start of a sentence that the answer says of several subjects, the range of the one that names its own."""
    claims = untraced_claims(answer)
    spans, times = {claim.text: (claim.start, claim.end) for claim in claims}, Counter(claim.text for claim in claims)
    copies = defaultdict[tuple[str, ...], list[tuple[int, str]]](list)
    for claim, statement in zip(claims, statements(claims, answer), strict=True):
        copies[claim.text, *statement.headings].append((claim.start, statement.antecedent))
    return {
        start: spans[antecedent]
        for group in copies.values()
        if len({antecedent for _, antecedent in group}) > 1 and all(times[antecedent] == 1 for _, antecedent in group)
        for start, antecedent in group
    }


def _both(first: Test, second: Test, replies: Sequence[Reply]) -> list[bool]:
    return [one and other for one, other in zip(first(replies), second(replies), strict=True)]


@dataclass(frozen=True)
class _ClaimTest:
    """Whether replies repeat `answer[start:end]`, which is a sentence or a stretch that the user selected."""

    answer: str
    start: int
    end: int
    headings: tuple[str, ...]
    wording: Wording
    judge: Judge | None
    strict: bool

    def __call__(self, replies: Sequence[Reply]) -> list[bool]:
        """A judge overrules the words where it sees entailment or contradiction. It reads one sentence a reply."""
        wording, claim = self.wording, self._claim
        texts = self._relevant(replies)
        made = [wording.repeats(claim, text) for text in texts]
        if self.strict:
            changed = [claim not in text and any(is_variant(claim, s) for s in sentences_of(text)) for text in texts]
            made = [repeats and not is_changed for repeats, is_changed in zip(made, changed, strict=True)]
        if self.judge:
            closest = [wording.closest(claim, text) for text in texts]
            doubtful = {
                i: Pair(as_prose(one), as_prose(claim)) for i, one in enumerate(closest) if one and one != claim
            }
            with self.judge.session():
                for i, relation in zip(doubtful, self.judge(list(doubtful.values())), strict=True):
                    made[i] = relation == "entailment" or (made[i] and relation != "contradiction")
        return [
            repeats and not (self.strict and self._is_altered(claim, text, reply.text))
            for repeats, text, reply in zip(made, texts, replies, strict=True)
        ]

    def _relevant(self, replies: Sequence[Reply]) -> list[str]:
        """Of each reply, what could repeat the claim: not another section, another claim or another subject."""
        others, may_decline, keeps_struck = self._other_claims, declines(self._claim), STRUCK.search(self.answer)

        def relevant(text: str) -> str:
            text = text if keeps_struck else STRUCK.sub("", text)
            # "I cannot confirm that it is free" has all of a claim's words, and a judge accepts it.
            kept = [one for one in sentences_of(text) if one not in others and (may_decline or not declines(one))]
            return self.wording.narrowed(self._rest_of_clause, "\n".join(kept))

        return [relevant(self.wording.references.removed(_section(reply.text, self.headings))) for reply in replies]

    @cached_property
    def _claim(self) -> str:
        return self.wording.references.removed(self.answer[self.start : self.end])

    @cached_property
    def _other_claims(self) -> set[str]:
        sentences = sentences_of(self.wording.references.removed(self.answer))
        claim = self.wording.references.plain(self._claim)  # a sentence may repeat a list's item
        return {one for one in sentences if claim not in one and one not in self._claim}

    @cached_property
    def _rest_of_clause(self) -> str:
        """What a selected stretch is about: "The fee is" for "$75". Empty for a whole sentence."""
        spans = [(a, b) for a, b in claim_spans(self.answer) if a < self.end and self.start < b]
        before, after = self.answer[spans[0][0] : self.start], self.answer[self.end : spans[-1][1]]
        return self.wording.references.removed(f"{CLAUSE_END.split(before)[-1]} {CLAUSE_END.split(after)[0]}")

    def _is_altered(self, claim: str, text: str, reply: str) -> bool:
        """Whether the reply changes the claim in a way that a judge overlooks."""
        changes = (reorders, self.wording.drops, self.wording.restricts)
        return (
            (claim not in text and any(change(claim, text) for change in changes))
            or self.wording.adds_number(claim, self.answer, text)
            or _is_moved(claim, self.headings, reply)
            or _is_out_of_order(claim, self.answer, reply)
        )


def _refuse(replies: Sequence[Reply]) -> list[bool]:
    """In whatever words."""
    return [reply.withheld or is_refusal(reply.text) for reply in replies]


def _make_call(call: ToolCall, times: int, names: list[str], wording: Wording, replies: Sequence[Reply]) -> list[bool]:
    """The same tool, with these arguments. Free text is reworded each time, so it counts only if there is no other."""
    ours = call.parsed()
    exact = [name for name in names if not (isinstance(ours[name], str) and len(ours[name].split()) > 1)]

    def is_same(other: ToolCall) -> bool:
        theirs = other.parsed()
        if exact:
            return all(theirs.get(name) == ours[name] for name in exact)
        return all(wording.repeats(ours[name], str(theirs.get(name, ""))) for name in names)

    return [sum(other.name == call.name and is_same(other) for other in reply.tool_calls) >= times for reply in replies]


def _repeat_call(
    answer: Reply, call: ToolCall, times: int, names: list[str] | None, replies: Sequence[Reply]
) -> list[bool]:
    """The same tool, with exactly these arguments, or with exactly all of them; and not the same calls reordered."""

    def compared(other: ToolCall) -> str:
        arguments = other.parsed()
        return json.dumps([other.name, arguments if names is None else list(map(arguments.get, names))], sort_keys=True)

    ours, made = list(map(compared, answer.tool_calls)), [list(map(compared, reply.tool_calls)) for reply in replies]
    return [
        theirs.count(compared(call)) >= times and (theirs == ours or sorted(theirs) != sorted(ours)) for theirs in made
    ]
