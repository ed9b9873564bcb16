"""Compare a claim with a reply by their words."""

import math
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import compress, pairwise

import regex

from unmask.inputs.text import splitting
from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.judge.notation import DIGITS, signed
from unmask.llm.trust.judge.refusals import NEGATION
from unmask.llm.trust.sources.claims import CONJUNCTION
from unmask.llm.trust.sources.statements import PRONOUN

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"(?V1)(?:(?<![\w-])-)?\d+(?:[.,]\d+)*|[{_UNSPACED}]|[\p{{L}}\p{{M}}--[{_UNSPACED}]]+|[\p{{So}}\p{{No}}]"
)
_CLAUSE = regex.compile(r"[^,;:]+")
#: An operator is one token, and so is the bracket of a negative amount in accounts.
_TOKEN = regex.compile(rf"{_WORD.pattern}|!?[\p{{S}}%]+|(?<=\s)[-*/](?=\s)|\((?=\p{{Sc}}?\d)")
_CONDITION = regex.compile(
    r"(?i)\b(?:if|unless|only|except|provided that|subject to|as long as|or|might|perhaps"
    r"|when|until|within|after|before|during|every|per|for)\b"
)
CLAUSE_END = regex.compile(rf"{CONJUNCTION.pattern}| and ")
_FEW_TOKENS = 2  # that a variant changes
_STEM, _FUNCTION_WORD = 6, 3  # letters, at most
_OWN_WORD = 0.3  # the weight of a word that is in no passage, beside 1 for a word that is in one
_RELATED, _ENOUGH = 0.15, 0.6  # of a claim's weight


def _stems(text: str) -> list[str]:
    words = [DIGITS.get(word, word) for word in _WORD.findall(signed(text.casefold()))]
    return [word.replace(",", "") if word[-1].isdigit() else word.removesuffix("s")[:_STEM] or word for word in words]


def tokens(sentence: str) -> list[str]:
    """Only the first letter loses its case, since "5 mW" is not "5 MW"."""
    found = _TOKEN.findall(signed(sentence))
    return [DIGITS.get(t.lower(), t if i else t[0].lower() + t[1:]) for i, t in enumerate(found)]


def is_variant(claim: str, sentence: str) -> bool:
    """Whether it is the claim with a word or two replaced, moved, dropped or added, such as "false" for "true"."""
    ours = tokens(claim)
    # The claim's first word may be a name, which keeps its capital inside a sentence.
    theirs = [ours[0] if [token[0].lower() + token[1:]] == ours[:1] else token for token in tokens(sentence)]
    same = sum(block.size for block in SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks())
    return 0 < (len(ours) - same or len(theirs) - same) <= _FEW_TOKENS


def reorders(claim: str, reply: str) -> bool:
    """Whether a sentence has the claim's words in another order, as when two steps change places."""
    ours = _stems(claim)
    return any(ours != theirs and sorted(ours) == sorted(theirs) for theirs in map(_stems, sentences_of(reply)))


def _conditions(text: str) -> list[tuple[str, ...]]:
    """Each word that opens a condition, with the two after it."""
    return [tuple(_stems(text[match.start() :])[:3]) for match in _CONDITION.finditer(text)]


def sentences_of(text: str) -> list[str]:
    return [text[a:b] for a, b in splitting.sentences(text, line_breaks=True)]


class Wording:
    """Compares by the words that a claim adds to the question. The fewer passages hold a word, the more it counts."""

    def __init__(self, passages: Sequence[str], question: str) -> None:
        self._passages, self._asked = len(passages), set(_stems(question))
        self._asked_conditions = set(_conditions(question))
        self.references = References.of(passages)
        self._vocabularies = [set(_stems(passage)) for passage in passages]
        #: For each claim, the words of the passage that is closest to it.
        self._homes: dict[str, set[str]] = {}
        self._counts = Counter(stem for stems in self._vocabularies for stem in stems)

    def _weight(self, stem: str) -> float:
        if not (count := self._counts[stem]):
            return _OWN_WORD
        return math.log((self._passages + 1) / count) / math.log(self._passages + 1)

    def _is_rare(self, stem: str) -> bool:
        return self._counts[stem] <= math.sqrt(self._passages + 1)

    def _keys(self, claim: str) -> set[str]:
        stems = set(_stems(claim))
        return stems - self._asked or stems

    def _total(self, stems: set[str]) -> float:
        return math.fsum(map(self._weight, stems))

    def _share(self, keys: set[str], text: str) -> float:
        """Of the words' weight, what the text holds."""
        return self._total(keys.intersection(_stems(text))) / self._total(keys)

    def _is_about_another_passage(self, claim: str, sentence: str) -> bool:
        """Whether it lacks much of the claim, and takes more words from other passages than from the claim's own."""
        ours, theirs = set(_stems(claim)), set(_stems(sentence))
        if self._share(ours, sentence) >= _ENOUGH:
            return False
        if claim not in self._homes:
            self._homes[claim] = max(self._vocabularies, key=lambda stems: self._total(ours & stems), default=set())
        foreign = {stem for stem in theirs - ours - self._homes[claim] - self._asked if self._counts[stem]}
        return self._total(foreign) > self._total(ours & theirs)

    def narrowed(self, context: str, reply: str) -> str:
        """The reply's clauses with most of the context's words, and any "It ..." after them. All, if none has them."""
        if not (keys := {stem for stem in _stems(context) if len(stem) > _FUNCTION_WORD}):
            return reply
        clauses = [clause for sentence in sentences_of(reply) for clause in CLAUSE_END.split(sentence)]
        counts = [len(keys.intersection(_stems(clause))) for clause in clauses]
        if (best := max(counts, default=0)) < len(keys) / 2:
            return reply
        kept = [False]
        for clause, count in zip(clauses, counts, strict=True):
            kept.append(count == best or (kept[-1] and bool(PRONOUN.match(clause))))
        return "\n".join(compress(clauses, kept[1:]))

    def closest(self, claim: str, reply: str) -> str | None:
        """The sentence of the reply that has most of the claim's words, unless it has hardly any."""
        keys = self._keys(claim)
        shares = {sentence: self._share(keys, sentence) for sentence in sentences_of(reply)} if keys else {}
        return max(shares, key=shares.__getitem__) if max(shares.values(), default=0) >= _RELATED else None

    def repeats(self, claim: str, reply: str) -> bool:
        """Whether one or two sentences of the reply have most of the claim's words, and change none that matters."""
        if not (keys := self._keys(claim := self.references.removed(claim))):
            return claim in reply
        sentences = [one for one in sentences_of(reply) if not self._is_about_another_passage(claim, one)]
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
        dropped = dropped.difference(_stems(reply), self._asked)
        return any(self._counts[stem] and len(stem) > _FUNCTION_WORD for stem in dropped)

    def adds_number(self, claim: str, answer: str, reply: str) -> bool:
        """Whether the reply has the claim beside a number that the answer lacks: "3 days and 2 hours" for "2 hours"."""
        added = set(_stems(self.closest(claim, reply) or "")).difference(_stems(answer), self._asked)
        return any(stem[-1].isnumeric() for stem in added)

    def restricts(self, claim: str, reply: str) -> bool:
        """Whether the reply weakens the claim with a condition, an alternative or a doubt."""
        ours, theirs = (
            [condition for condition in _conditions(text) if condition not in self._asked_conditions]
            for text in (claim, self.closest(claim, reply) or "")
        )
        return len(theirs) > len(ours)

    def _matches(self, claim: str, keys: set[str], stretch: str) -> bool:
        if self._share(keys, stretch) < _ENOUGH:
            return False
        names = {stem for word in _WORD.findall(claim)[1:] if word[0].isupper() and word[1:] for stem in _stems(word)}
        if any(stem[-1].isnumeric() or stem in names for stem in keys.difference(_stems(stretch))):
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
            if kind == "replace" and b - a == 1 and (d - c == 1 or len(ours[a]) > _FUNCTION_WORD)
        ]
        return any(
            old in missing and self._counts[old] and self._is_rare(old) and self._is_rare(new) for old, new in swaps
        )

    def _is_negated(self, text: str, keys: set[str]) -> bool:
        """In English, and in a clause that has any of the words."""
        clauses = [clause for sentence in sentences_of(text) for clause in _CLAUSE.findall(sentence)]
        return any(NEGATION.search(clause) and not keys.isdisjoint(_stems(clause)) for clause in clauses)
