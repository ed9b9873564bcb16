"""Whether a sampled reply still makes a claim, in whatever words, or still makes a tool call."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import filterfalse

import regex

from unmask.llm.replies import Reply, ToolCall
from unmask.llm.trust.judge.base import Judge, Pair
from unmask.llm.trust.judge.markup import ITEM_NUMBER
from unmask.llm.trust.judge.refusals import declines, is_refusal
from unmask.llm.trust.sources.claims import act_of, claim_spans
from unmask.llm.trust.sources.outline import headings_at, outline
from unmask.llm.trust.sources.remote.wording import Wording, is_variant, reorders, sentences_of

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


def claim_tests(
    answer: Reply, selected: tuple[int, int], wording: Wording, judge: Judge | None, strict: bool = False
) -> dict[tuple[int, int], Test]:
    """Each claim's character range in `answer_text(answer)`, and its test. A tool call is one claim.

    With `strict`, a call's free text must be the same too, a whole call may gain no argument, and a sentence's
    variant does not repeat it unless the judge says so. Another order or heading, a cut or a condition never do.
    """
    (start, end), tests = selected, dict[tuple[int, int], Test]()
    lines = list(outline(answer.text))
    for a, b in claim_spans(answer.text, start, end) if start < len(answer.text) else ():
        refuses = answer.withheld or act_of(answer.text, a, b) == "refusal"
        test = partial(_make_claim, answer.text[a:b], answer.text, headings_at(lines, a), wording, judge, strict)
        tests[a, b] = _refuse if refuses else test
    at = len(answer.text) + bool(answer.text)
    made = Counter[str]()  # a second call that is the same needs a second in the reply
    for call in answer.tool_calls:
        line, spans = call.written()
        made[line] += 1
        if at < end and start < at + len(line):
            names = [name for name, (a, b) in spans.items() if at + a < end and start < at + b]
            is_whole = start <= at and at + len(line) <= end
            tests[max(at, start), min(at + len(line), end)] = (
                partial(_repeat_call, answer, call, made[line], None if is_whole else names)
                if strict
                else partial(_make_call, call, made[line], names, wording)
            )
        at += len(line) + 1
    return tests


def _make_claim(
    claim: str,
    answer: str,
    headings: tuple[str, ...],
    wording: Wording,
    judge: Judge | None,
    strict: bool,
    replies: Sequence[Reply],
) -> list[bool]:
    """A judge overrules the words where it sees entailment or contradiction. It reads one sentence a reply."""
    claim, *texts = map(wording.references.removed, [claim, *(_section(reply.text, headings) for reply in replies)])
    if not declines(claim):  # "I cannot confirm that it is free" has all of a claim's words, and a judge accepts it
        texts = ["\n".join(filterfalse(declines, sentences_of(text))) for text in texts]
    made = [wording.repeats(claim, text) for text in texts]
    if strict:
        changed = [claim not in text and any(is_variant(claim, s) for s in sentences_of(text)) for text in texts]
        made = [repeats and not is_changed for repeats, is_changed in zip(made, changed, strict=True)]
    if judge:
        closest = [wording.closest(claim, text) for text in texts]
        doubtful = {i: Pair(sentence, claim) for i, sentence in enumerate(closest) if sentence and sentence != claim}
        with judge.session():
            for i, relation in zip(doubtful, judge(list(doubtful.values())), strict=True):
                made[i] = relation == "entailment" or (made[i] and relation != "contradiction")
    if strict:  # a judge overlooks these
        changes = (reorders, wording.drops, wording.restricts)
        lost = [claim not in text and any(change(claim, text) for change in changes) for text in texts]
        lost = [
            is_lost or _is_moved(claim, headings, r.text) or _is_out_of_order(claim, answer, r.text)
            for is_lost, r in zip(lost, replies, strict=True)
        ]
        made = [repeats and not is_lost for repeats, is_lost in zip(made, lost, strict=True)]
    return made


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
