"""What an answer claims, read from its words. Where the words leave a doubt, two answers count as different."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import regex

from unmask.llm.trust.consistency import english
from unmask.llm.trust.consistency.english import FILLERS, QUALIFIERS, STOP

_BRIEF = 4  # words in a claim that does no more than name something
_MOST_CLAUSES = 40  # the last holds all the rest
TOKEN = regex.compile(
    r"(?:(?<![\w)])-)?(?:\d+(?:[.,:/]\d+)*|(?<!\w)\.\d+)(?:(?:st|nd|rd|th)\b)?|[\p{Han}\p{Hiragana}\p{Katakana}]"
    r"|[\p{L}\p{M}]+[+#]*|[\p{S}%/]|(?<=\w ?)\*(?= ?\w)|(?<=\w )-(?= \w)|(?<=\b\w)-(?=\w\b)"
)
_YEAR = regex.compile(r"[12]\d{3}")
_CLAUSE = regex.compile(r"(?<!\d),|,(?! ?\d)|[;()—]|:\s|\s(?=(?:which|where|because|and (?:is|was|has|it|he|she))\b)")
_AFTER_NAME = regex.compile(
    r"(?<=\p{Lu}[\p{L}.]+|\b[12]\d{3}) (?=(?:in|on|at|for|with|as|from|since|during|is|was|has|and \p{Ll}+)\b)"
)


@dataclass(frozen=True)
class Claim:
    #: The words of the first real statement that the question does not hold. None at all if it only echoes that.
    lead: tuple[str, ...]
    #: Names, numbers, negations and qualifiers: words that change the meaning by being there.
    firm: frozenset[str]
    #: The words of the lead that another answer may leave out.
    optional: frozenset[str]
    #: Every clause's words but the question's. Those that a negation governs start with "¬".
    clauses: tuple[frozenset[str], ...]
    listed: bool
    #: The clause that follows the lead, as "Texas" follows "Paris".
    aside: frozenset[str]

    @property
    def words(self) -> frozenset[str]:
        return frozenset().union(*self.clauses)


def tokens(text: str) -> list[tuple[str, bool]]:
    """Each word that carries meaning, in a standard form, and whether it is a name, a number or a sign."""
    found, kept = TOKEN.findall(text), []
    for place, raw in enumerate(found):
        word = raw.casefold()
        letter = raw in ("A", "I") and (len(found) == 1 or (place > 0 and (raw == "A" or place == len(found) - 1)))
        bound = word == "by" and place + 1 < len(found) and found[place + 1][-1].isdigit()
        if word in STOP and not letter and not bound and not (len(raw) > 1 and raw.isupper()):
            continue
        word = english.standard(word)
        kept.append((word, not (raw.islower() and raw.isascii() and word.isalpha()) or word in QUALIFIERS))
    return kept


class Reader:
    """Reads answers in the light of the wordings of their question. A `continued` prompt has its answer first."""

    def __init__(self, prompts: Sequence[str], continued: bool = False) -> None:
        questions = [english.question_in(_plain(prompt)) for prompt in prompts]
        self.continued, self.asked = continued, [tokens(question) for question in questions]
        self.given: Counter[str] = Counter()
        for asked in self.asked:
            self.given |= Counter(word for word, _ in asked)
        self.stems = {english.stem(word) for word in self.given}
        self.names = {word for asked in self.asked for word, name in asked[1:] if name} - QUALIFIERS
        self.options = {word for q in questions for option in english.options(q) for word, _ in tokens(option)}
        self.polar = not self.options and "not" not in self.given and all(map(english.POLAR.search, questions))
        self.year = all(regex.search(r"(?i)\b(?:what|which) year\b", question) for question in questions)
        self.person = any(regex.search(r"(?i)\bwho\b", question) for question in questions)

    def read(self, answer: str) -> Claim:
        pieces = self._pieces(_plain(answer))
        lead: list[tuple[str, bool]] = []
        clauses, asides, stated, settled = [], [], False, False
        dated = self.year and any(map(_YEAR.fullmatch, TOKEN.findall(answer)))
        for text, may_end in pieces:
            said = tokens(english.STANCE.sub(lambda found: "yes " if found["yes"] else "nay ", text))
            said = _years(said) if dated else said
            scoped = _scoped(said)
            clauses.append(frozenset(word for word, _ in scoped if word not in self.given or word in self.options))
            if settled:
                asides += [frozenset(word for word, _ in scoped)] * (bool(scoped) and not self.polar)
                continue
            lead += (new := self._new(said, scoped))
            restates = any(word in self.given for word, _ in said)
            named = any(name for _, name in new[1:]) or all(name for _, name in said)
            stated |= bool(new) and (restates or named or bool(english.INNER_NAME.search(text)))
            settled = may_end and stated
        lead = lead or self._echo([token for text, _ in pieces for token in tokens(text)], len(answer.split()))
        words = [word for word, _ in lead]
        if "nay" in words or (self.polar and words == ["not"]):
            lead = [("nay", True), *(token for token in lead if token[0] not in ("nay", "not"))]
        details = self._details(lead)
        firm = frozenset(word for word, name in lead if name) - details
        neutral = {word for word, _ in lead if word in english.NEUTRAL or english.stem(word) in self.stems}
        listed = any(regex.search(r"\band\b", text) for text, _ in pieces[: len(pieces) - len(asides)])
        aside = asides[0] if asides else frozenset()
        distinct = tuple(dict.fromkeys(word for word, _ in lead))
        return Claim(distinct, firm, frozenset(details | neutral) - firm, tuple(clauses), listed, aside)

    def _pieces(self, answer: str) -> list[tuple[str, bool]]:
        """Clauses, each with whether the claim may end there: not before a qualifier, or while a "but" is to come."""
        pieces = [
            (text.strip(), place, bool(tail))
            for place, sentence in enumerate(english.sentences(answer))
            for clause in _CLAUSE.split(english.INSERTION.sub(" ", sentence))
            for tail, text in enumerate(_AFTER_NAME.split(clause) if self.continued else [clause])
            if not FILLERS.fullmatch(text.strip())
        ] or [(answer, 0, False)]
        texts = [text for text, _, _ in pieces]
        texts[_MOST_CLAUSES:] = [" ".join(texts[_MOST_CLAUSES:])] * (len(texts) > _MOST_CLAUSES)
        turns = [
            english.RETRACTION.search(text) or (place <= pieces[0][1] + 1 and english.TURN.search(text))
            for text, place, _ in pieces
        ]
        last = max((index for index, turn in enumerate(turns) if turn), default=0)
        qualified = {
            index
            for index, ((before, sentence, _), (text, place, tail)) in enumerate(pairwise(pieces))
            if place == sentence and not tail and english.qualifies(text, before)
        }
        return [(text, index >= last and index not in qualified) for index, text in enumerate(texts)]

    def _new(self, said: list[tuple[str, bool]], scoped: list[tuple[str, bool]]) -> list[tuple[str, bool]]:
        left = self.given.copy()
        new: list[tuple[str, bool]] = []
        for (word, _), (marked, firm) in zip(said, scoped, strict=True):
            if word == "than" and self.options and new:  # the option that loses the comparison follows
                break
            left[word] -= 1
            if left[word] < 0 or word in self.options or word == "not":
                new.append((marked, firm or word in self.options))
        return new

    def _echo(self, said: list[tuple[str, bool]], length: int) -> list[tuple[str, bool]]:
        """The claim, if any, of an answer whose every word is in the question."""
        words = [word for word, _ in said]
        if self.polar and words:
            in_order = any([word for word, _ in asked if word in words] == words for asked in self.asked)
            return [("yes", True)] if in_order and set(words) - self.names else [(word, True) for word in words]
        picked = [word for word in words if word in self.names]
        if picked and all({word for word, _ in asked} & self.names - set(words) for asked in self.asked):
            return [(word, True) for word in picked]
        return said if length <= 3 and len(said) < len(self.asked[0]) else []

    def _details(self, lead: list[tuple[str, bool]]) -> set[str]:
        """What an answer may leave out: the day and month of a year, or the first name of a person."""
        names = [word for word, name in lead if name]
        if any(_YEAR.fullmatch(word) for word in names) and (months := english.MONTHS & set(names)):
            return set(months) | {word for word in names if regex.fullmatch(r"[123]?\d", word)}
        places = [place for place, (_, name) in enumerate(lead) if name]
        whole_name = len(names) == 2 and places[1] == places[0] + 1 and all(map(str.isalpha, names))
        return {names[0]} if self.person and whole_name and not QUALIFIERS & set(names) else set()


def same(one: Claim, other: Claim) -> bool:
    short, long = sorted((one, other), key=lambda claim: len(claim.lead))
    firm, extra = one.firm | other.firm, set(long.lead) - set(short.lead)
    if not set(short.lead) <= set(long.lead) or not extra <= long.optional:
        return False
    if extra and (long.listed > short.listed or not firm & set(short.lead)):
        return False
    orders = [
        [word for word in claim.lead if word in short.lead and (word in firm or not firm)] for claim in (one, other)
    ]
    return (orders[0] == orders[1] or (one.listed and other.listed)) and not _clash(one, other)


def contradiction(one: Claim, other: Claim) -> str:
    """Why the two may not both be the answer; empty if they may only be worded differently."""
    mine, theirs = set(one.lead) - set(other.lead), set(other.lead) - set(one.lead)
    if {"yes", "nay"} <= mine | theirs or _denies(one, other):
        return "one denies what the other says"
    if (_numbers(mine) and _numbers(theirs)) or _recounts(one, other):
        return "they give different numbers"
    names = [claim.firm - QUALIFIERS for claim in (one, other)]
    brief = all(len(claim.lead) <= _BRIEF for claim in (one, other))
    if brief and all(names) and not (names[0] & other.words or names[1] & one.words):
        return "they give different names"
    return ""


def _clash(one: Claim, other: Claim) -> bool:
    """Whether, anywhere in the two, one denies the other, has another number, or swaps a word in the same clause."""
    if _denies(one, other) or _recounts(one, other):
        return True
    pairs = [(a, b) for a, b in product(one.clauses, other.clauses) if a & b]
    pairs += [(one.aside, other.aside)] * ("not" not in one.aside | other.aside)
    mine, theirs = one.words | one.aside, other.words | other.aside
    return any(0 < len(a - theirs) <= 2 and 0 < len(b - mine) <= 2 and a & theirs == b & mine for a, b in pairs)


def _denies(one: Claim, other: Claim) -> bool:
    """Whether one has a clause that is the other's, or a part of it, with a negation."""
    for pair in product((*one.clauses, one.aside), (*other.clauses, other.aside)):
        plain, negated = sorted(pair, key=lambda clause: "not" in clause)
        denied = {word[1:] for word in negated if word[0] == "¬"}
        if "not" not in plain and denied and denied <= plain and (len(denied) > 1 or plain <= denied | negated):
            return True
    return False


def _recounts(one: Claim, other: Claim) -> bool:
    """Whether two clauses on the same thing have different numbers."""
    mine, theirs = _numbers(one.words - other.words), _numbers(other.words - one.words)
    pairs = product([a - mine for a in one.clauses if a & mine], [b - theirs for b in other.clauses if b & theirs])
    return any(a <= b or b <= a or 2 * len(a & b) >= len(a | b) for a, b in pairs)


def _years(said: list[tuple[str, bool]]) -> list[tuple[str, bool]]:
    """Only the years, and what qualifies them."""
    words = ["", *(word for word, _ in said), ""]
    return [
        (word, True)
        for before, word, after in zip(words, words[1:], words[2:], strict=False)
        if _YEAR.fullmatch(word)
        or (word == "not" and any(map(_YEAR.fullmatch, words)))
        or (word in QUALIFIERS and _YEAR.fullmatch(after))
        or (word in ("bc", "bce") and _YEAR.fullmatch(before))
    ]


def _numbers(words: Iterable[str]) -> set[str]:
    return {word for word in words if word[-1].isdigit()}


def _scoped(said: list[tuple[str, bool]]) -> list[tuple[str, bool]]:
    start = next((place for place, (word, _) in enumerate(said) if word == "not"), len(said))
    return [("¬" * (place > start) + word, firm or place > start) for place, (word, firm) in enumerate(said)]


def _plain(text: str) -> str:
    text = regex.sub(r"(?<=\p{Latin})\p{Mn}+", "", unicodedata.normalize("NFKD", text))
    return english.expanded(unicodedata.normalize("NFC", text))
