"""Whether a sampled reply still makes a claim, in whatever words, or still makes a tool call."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import filterfalse, pairwise

import regex

from unmask.inputs.text import splitting
from unmask.llm.replies import Reply, ToolCall
from unmask.llm.trust.judge.base import Judge, Pair
from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.judge.notation import DIGITS
from unmask.llm.trust.judge.refusals import NEGATION, declines, is_refusal
from unmask.llm.trust.sources.claims import act_of, claim_spans
from unmask.llm.trust.sources.outline import headings_at, outline

#: From replies to whether each makes one claim.
Test = Callable[[Sequence[Reply]], list[bool]]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?V1)(?:(?<![\w-])-)?\d+(?:[.,]\d+)*|[{_UNSPACED}]|[\p{{L}}\p{{M}}--[{_UNSPACED}]]+|\p{{So}}")
_CLAUSE = regex.compile(r"[^,;:]+")
_TOKEN = regex.compile(rf"{_WORD.pattern}|!?[\p{{S}}%]+|(?<=\s)[-*/](?=\s)")  # an operator is one token
_FEW_TOKENS = 2  # that a variant changes
_STEM = 6  # letters
_OWN_WORD = 0.3  # the weight of a word that is in no passage, beside 1 for a word that is in one
_RELATED, _ENOUGH = 0.15, 0.6  # of a claim's weight


def _stems(text: str) -> list[str]:
    words = [DIGITS.get(word, word) for word in _WORD.findall(text.casefold().replace("−", "-"))]
    return [word.replace(",", "") if word[-1].isdigit() else word.removesuffix("s")[:_STEM] or word for word in words]


def _tokens(sentence: str) -> list[str]:
    """Only the first letter loses its case, since "5 mW" is not "5 MW"."""
    tokens = _TOKEN.findall(sentence)
    return [DIGITS.get(t.lower(), t if i else t[0].lower() + t[1:]) for i, t in enumerate(tokens)]


def _is_variant(claim: str, sentence: str) -> bool:
    """Whether it is the claim with a word or two replaced, moved, dropped or added, such as "false" for "true"."""
    ours, theirs = _tokens(claim), _tokens(sentence)
    same = sum(block.size for block in SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks())
    return 0 < (len(ours) - same or len(theirs) - same) <= _FEW_TOKENS


def _reorders(claim: str, reply: str) -> bool:
    """Whether a sentence has the claim's words in another order, as when two steps change places."""
    ours = _stems(claim)
    return any(ours != theirs and sorted(ours) == sorted(theirs) for theirs in map(_stems, _sentences(reply)))


def _section(reply: str, headings: tuple[str, ...]) -> str:
    """What a reply has under these headings. All of it, if it has nothing there."""
    lines = [line.text for line in outline(reply) if line.headings[: len(headings)] == headings] if headings else []
    return "\n".join(lines) or reply


def _is_moved(claim: str, headings: tuple[str, ...], reply: str) -> bool:
    """Whether the reply has the claim only under other headings, such as "Safe to take:" for "Do not take:"."""
    found = {line.headings for line in outline(reply) if claim in line.text}
    return bool(headings and found) and all(found) and headings not in found


def _sentences(text: str) -> list[str]:
    return [text[a:b] for a, b in splitting.sentences(text, line_breaks=True)]


class Wording:
    """Compares by the words that a claim adds to the question. The fewer passages hold a word, the more it counts."""

    def __init__(self, passages: Sequence[str], question: str) -> None:
        self._passages, self._asked = len(passages), set(_stems(question))
        self.references = References.of(passages)
        self._counts = Counter(stem for passage in passages for stem in set(_stems(passage)))

    def _weight(self, stem: str) -> float:
        if not (count := self._counts[stem]):
            return _OWN_WORD
        return math.log((self._passages + 1) / count) / math.log(self._passages + 1)

    def _is_rare(self, stem: str) -> bool:
        return self._counts[stem] <= math.sqrt(self._passages + 1)

    def _keys(self, claim: str) -> set[str]:
        stems = set(_stems(claim))
        return stems - self._asked or stems

    def _share(self, keys: set[str], text: str) -> float:
        """Of the words' weight, what the text holds."""
        return math.fsum(map(self._weight, keys.intersection(_stems(text)))) / math.fsum(map(self._weight, keys))

    def closest(self, claim: str, reply: str) -> str | None:
        """The sentence of the reply that has most of the claim's words, unless it has hardly any."""
        keys = self._keys(claim)
        shares = {sentence: self._share(keys, sentence) for sentence in _sentences(reply)} if keys else {}
        return max(shares, key=shares.__getitem__) if max(shares.values(), default=0) >= _RELATED else None

    def repeats(self, claim: str, reply: str) -> bool:
        """Whether one or two sentences of the reply have most of the claim's words, and change none that matters."""
        if not (keys := self._keys(claim := self.references.removed(claim))):
            return claim in reply
        sentences = _sentences(reply)
        # A sentence that changes the claim is not joined to its neighbour, whose words would hide the change.
        changed = {one for one in sentences if self._share(keys, one) >= _ENOUGH and self._swaps(claim, keys, one)}
        pairs = filter(changed.isdisjoint, pairwise(sentences))
        stretches = [*sentences, *map(" ".join, pairs)]
        return any(self._matches(claim, keys, stretch) for stretch in stretches)

    def drops(self, claim: str, reply: str) -> bool:
        """Whether the reply leaves out a passage's words, such as an exception, and has nothing in their place."""
        ours, theirs = _stems(claim), _stems(self.closest(claim, reply) or "")
        changes = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
        dropped = {stem for kind, a, b, _, _ in changes if kind == "delete" for stem in ours[a:b]}
        return any(self._counts[stem] and len(stem) > 3 for stem in dropped.difference(_stems(reply)))

    def _matches(self, claim: str, keys: set[str], stretch: str) -> bool:
        if self._share(keys, stretch) < _ENOUGH:
            return False
        names = {stem for word in _WORD.findall(claim)[1:] if word[0].isupper() and word[1:] for stem in _stems(word)}
        if any(stem[-1].isdigit() or stem in names for stem in keys.difference(_stems(stretch))):
            return False
        return not self._swaps(claim, keys, stretch) and self._is_negated(claim, keys) == self._is_negated(
            stretch, keys
        )

    def _swaps(self, claim: str, keys: set[str], stretch: str) -> bool:
        """Whether a passage's rare word has made way for another rare word: "lasts ten years", "lasts three years"."""
        ours, theirs = _stems(claim), _stems(stretch)
        missing = keys.difference(theirs)
        changes = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
        # Several words in place of a short one, such as "in", are mostly a rewording.
        swaps = [
            (ours[a], theirs[c])
            for kind, a, b, c, d in changes
            if kind == "replace" and b - a == 1 and (d - c == 1 or len(ours[a]) > 3)
        ]
        return any(
            old in missing and self._counts[old] and self._is_rare(old) and self._is_rare(new) for old, new in swaps
        )

    def _is_negated(self, text: str, keys: set[str]) -> bool:
        """In English, and in a clause that has any of the words."""
        clauses = [clause for sentence in _sentences(text) for clause in _CLAUSE.findall(sentence)]
        return any(NEGATION.search(clause) and not keys.isdisjoint(_stems(clause)) for clause in clauses)


def answer_text(answer: Reply) -> str:
    """The text, and then a line for each tool call."""
    return "\n".join(filter(None, [answer.text, *(call.written()[0] for call in answer.tool_calls)]))


def claim_tests(
    answer: Reply, selected: tuple[int, int], wording: Wording, judge: Judge | None, strict: bool = False
) -> dict[tuple[int, int], Test]:
    """Each claim's character range in `answer_text(answer)`, and its test. A tool call is one claim.

    With `strict`, a call's free text must be the same too, a whole call may gain no argument, and a sentence's
    variant does not repeat it unless the judge says so.
    """
    (start, end), tests = selected, dict[tuple[int, int], Test]()
    for a, b in claim_spans(answer.text, start, end) if start < len(answer.text) else ():
        refuses = answer.withheld or act_of(answer.text, a, b) == "refusal"
        headings = headings_at(answer.text, a)
        tests[a, b] = _refuse if refuses else partial(_make_claim, answer.text[a:b], headings, wording, judge, strict)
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
    claim: str, headings: tuple[str, ...], wording: Wording, judge: Judge | None, strict: bool, replies: Sequence[Reply]
) -> list[bool]:
    """A judge overrules the words where it sees entailment or contradiction. It reads one sentence a reply."""
    claim, *texts = map(wording.references.removed, [claim, *(_section(reply.text, headings) for reply in replies)])
    if not declines(claim):  # "I cannot confirm that it is free" has all of a claim's words, and a judge accepts it
        texts = ["\n".join(filterfalse(declines, _sentences(text))) for text in texts]
    made = [wording.repeats(claim, text) for text in texts]
    if strict:
        changed = [claim not in text and any(_is_variant(claim, s) for s in _sentences(text)) for text in texts]
        made = [repeats and not is_changed for repeats, is_changed in zip(made, changed, strict=True)]
    if judge:
        closest = [wording.closest(claim, text) for text in texts]
        doubtful = {i: Pair(sentence, claim) for i, sentence in enumerate(closest) if sentence and sentence != claim}
        with judge.session():
            for i, relation in zip(doubtful, judge(list(doubtful.values())), strict=True):
                made[i] = relation == "entailment" or (made[i] and relation != "contradiction")
    if strict:  # a judge overlooks these
        lost = [claim not in text and (_reorders(claim, text) or wording.drops(claim, text)) for text in texts]
        lost = [is_lost or _is_moved(claim, headings, r.text) for is_lost, r in zip(lost, replies, strict=True)]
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
