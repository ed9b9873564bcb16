"""What an answer claims, read from its words. Where the words leave a doubt, two answers count as different."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import regex

from unmask.llm.trust.consistency import english
from unmask.llm.trust.consistency.english import FILLERS, QUALIFIERS, STOP_WORDS

_SHORT_CLAIM = 4  # words in a claim that does no more than name something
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
    main_words: tuple[str, ...]
    #: Names, numbers, negations and qualifiers: words that change the meaning by being there.
    key_words: frozenset[str]
    #: The main words that another answer may leave out.
    optional: frozenset[str]
    #: Every clause's words but the question's. Those that a negation governs start with "¬".
    clauses: tuple[frozenset[str], ...]
    is_list: bool
    #: The clause that follows the main words, as "Texas" follows "Paris".
    next_clause: frozenset[str]

    @property
    def words(self) -> frozenset[str]:
        return frozenset().union(*self.clauses)


def tokens(text: str) -> list[tuple[str, bool]]:
    """Each word that carries meaning, in a standard form, and whether it is a name, a number or a sign."""
    matches, kept = TOKEN.findall(text), []
    for place, raw in enumerate(matches):
        word = raw.casefold()
        letter = raw in ("A", "I") and (len(matches) == 1 or (place > 0 and (raw == "A" or place == len(matches) - 1)))
        bound = word == "by" and place + 1 < len(matches) and matches[place + 1][-1].isdigit()
        if word in STOP_WORDS and not letter and not bound and not (len(raw) > 1 and raw.isupper()):
            continue
        word = english.normalize_word(word)
        kept.append((word, not (raw.islower() and raw.isascii() and word.isalpha()) or word in QUALIFIERS))
    return kept


class ClaimParser:
    """Parses answers into claims, given the wordings of their question. A `continued` prompt has its answer first."""

    def __init__(self, prompts: Sequence[str], continued: bool = False) -> None:
        questions = [english.last_question(_normalize(prompt)) for prompt in prompts]
        self.continued, self.question_tokens = continued, [tokens(question) for question in questions]
        self.question_words: Counter[str] = Counter()
        for question in self.question_tokens:
            self.question_words |= Counter(word for word, _ in question)
        self.stems = {english.stem(word) for word in self.question_words}
        self.names = {word for question in self.question_tokens for word, name in question[1:] if name} - QUALIFIERS
        self.options = {word for q in questions for option in english.options(q) for word, _ in tokens(option)}
        self.is_yes_no = (
            not self.options
            and "not" not in self.question_words
            and all(map(english.YES_NO_QUESTION.search, questions))
        )
        self.asks_year = all(regex.search(r"(?i)\b(?:what|which) year\b", question) for question in questions)
        self.asks_person = any(regex.search(r"(?i)\bwho\b", question) for question in questions)

    def parse(self, answer: str) -> Claim:
        segments = self._clauses(_normalize(answer))
        main_words: list[tuple[str, bool]] = []
        clauses, later_clauses, stated, complete = [], [], False, False
        dated = self.asks_year and any(map(_YEAR.fullmatch, TOKEN.findall(answer)))
        for text, may_end in segments:
            clause_tokens = tokens(english.YES_OR_NO.sub(lambda match: "yes " if match["yes"] else "nay ", text))
            clause_tokens = _years(clause_tokens) if dated else clause_tokens
            marked = _mark_negated(clause_tokens)
            clauses.append(
                frozenset(word for word, _ in marked if word not in self.question_words or word in self.options)
            )
            if complete:
                if marked and not self.is_yes_no:
                    later_clauses.append(frozenset(word for word, _ in marked))
                continue
            main_words += (new := self._new_tokens(clause_tokens, marked))
            restates = any(word in self.question_words for word, _ in clause_tokens)
            named = any(name for _, name in new[1:]) or all(name for _, name in clause_tokens)
            stated |= bool(new) and (restates or named or bool(english.INNER_NAME.search(text)))
            complete = may_end and stated
        main_words = main_words or self._echoed_claim(
            [token for text, _ in segments for token in tokens(text)], len(answer.split())
        )
        words = [word for word, _ in main_words]
        if "nay" in words or (self.is_yes_no and words == ["not"]):
            main_words = [("nay", True), *(token for token in main_words if token[0] not in ("nay", "not"))]
        details = self._optional_details(main_words)
        key_words = frozenset(word for word, name in main_words if name) - details
        neutral = {word for word, _ in main_words if word in english.NEUTRAL or english.stem(word) in self.stems}
        is_list = any(regex.search(r"\band\b", text) for text, _ in segments[: len(segments) - len(later_clauses)])
        next_clause = later_clauses[0] if later_clauses else frozenset()
        distinct = tuple(dict.fromkeys(word for word, _ in main_words))
        return Claim(
            distinct, key_words, frozenset(details | neutral) - key_words, tuple(clauses), is_list, next_clause
        )

    def _clauses(self, answer: str) -> list[tuple[str, bool]]:
        """Clauses, each with whether the claim may end there: not before a qualifier, or while a "but" is to come."""
        pieces = [
            (text.strip(), place, bool(tail))
            for place, sentence in enumerate(english.sentences(answer))
            for clause in _CLAUSE.split(english.PARENTHETICAL.sub(" ", sentence))
            for tail, text in enumerate(_AFTER_NAME.split(clause) if self.continued else [clause])
            if not FILLERS.fullmatch(text.strip())
        ] or [(answer, 0, False)]
        texts = [text for text, _, _ in pieces]
        if len(texts) > _MOST_CLAUSES:
            texts[_MOST_CLAUSES:] = [" ".join(texts[_MOST_CLAUSES:])]
        turns = [
            english.RETRACTION.search(text) or (place <= pieces[0][1] + 1 and english.CONTRAST.search(text))
            for text, place, _ in pieces
        ]
        last = max((index for index, turn in enumerate(turns) if turn), default=0)
        qualified = {
            index
            for index, ((before, sentence, _), (text, place, tail)) in enumerate(pairwise(pieces))
            if place == sentence and not tail and english.qualifies(text, before)
        }
        return [(text, index >= last and index not in qualified) for index, text in enumerate(texts)]

    def _new_tokens(
        self, clause_tokens: list[tuple[str, bool]], marked: list[tuple[str, bool]]
    ) -> list[tuple[str, bool]]:
        left = self.question_words.copy()
        new: list[tuple[str, bool]] = []
        for (word, _), (token, is_key) in zip(clause_tokens, marked, strict=True):
            if word == "than" and self.options and new:  # the option that loses the comparison follows
                break
            left[word] -= 1
            if left[word] < 0 or word in self.options or word == "not":
                new.append((token, is_key or word in self.options))
        return new

    def _echoed_claim(self, clause_tokens: list[tuple[str, bool]], length: int) -> list[tuple[str, bool]]:
        """The claim, if any, of an answer whose every word is in the question."""
        words = [word for word, _ in clause_tokens]
        if self.is_yes_no and words:
            in_order = any(
                [word for word, _ in question if word in words] == words for question in self.question_tokens
            )
            return [("yes", True)] if in_order and set(words) - self.names else [(word, True) for word in words]
        picked = [word for word in words if word in self.names]
        if picked and all(
            {word for word, _ in question} & self.names - set(words) for question in self.question_tokens
        ):
            return [(word, True) for word in picked]
        return clause_tokens if length <= 3 and len(clause_tokens) < len(self.question_tokens[0]) else []

    def _optional_details(self, main_words: list[tuple[str, bool]]) -> set[str]:
        """What an answer may leave out: the day and month of a year, or the first name of a person."""
        names = [word for word, name in main_words if name]
        if any(_YEAR.fullmatch(word) for word in names) and (months := english.MONTHS & set(names)):
            return set(months) | {word for word in names if regex.fullmatch(r"[123]?\d", word)}
        places = [place for place, (_, name) in enumerate(main_words) if name]
        whole_name = len(names) == 2 and places[1] == places[0] + 1 and all(map(str.isalpha, names))
        return {names[0]} if self.asks_person and whole_name and not QUALIFIERS & set(names) else set()


def same(one: Claim, other: Claim) -> bool:
    short, long = sorted((one, other), key=lambda claim: len(claim.main_words))
    key_words, extra = one.key_words | other.key_words, set(long.main_words) - set(short.main_words)
    if not set(short.main_words) <= set(long.main_words) or not extra <= long.optional:
        return False
    if extra and (long.is_list > short.is_list or not key_words & set(short.main_words)):
        return False
    orders = [
        [word for word in claim.main_words if word in short.main_words and (word in key_words or not key_words)]
        for claim in (one, other)
    ]
    return (orders[0] == orders[1] or (one.is_list and other.is_list)) and not _conflict(one, other)


def contradiction(one: Claim, other: Claim) -> str:
    """Why the two may not both be the answer; empty if they may only be worded differently."""
    first, second = set(one.main_words) - set(other.main_words), set(other.main_words) - set(one.main_words)
    if {"yes", "nay"} <= first | second or _denies(one, other):
        return "one denies what the other says"
    if (_numbers(first) and _numbers(second)) or _numbers_differ(one, other):
        return "they give different numbers"
    names = [claim.key_words - QUALIFIERS for claim in (one, other)]
    brief = all(len(claim.main_words) <= _SHORT_CLAIM for claim in (one, other))
    if brief and all(names) and not (names[0] & other.words or names[1] & one.words):
        return "they give different names"
    return ""


def _conflict(one: Claim, other: Claim) -> bool:
    """Whether, anywhere in the two, one denies the other, has another number, or swaps a word in the same clause."""
    if _denies(one, other) or _numbers_differ(one, other):
        return True
    pairs = [(a, b) for a, b in product(one.clauses, other.clauses) if a & b]
    if "not" not in one.next_clause | other.next_clause:
        pairs.append((one.next_clause, other.next_clause))
    first, second = one.words | one.next_clause, other.words | other.next_clause
    return any(0 < len(a - second) <= 2 and 0 < len(b - first) <= 2 and a & second == b & first for a, b in pairs)


def _denies(one: Claim, other: Claim) -> bool:
    """Whether one has a clause that is the other's, or a part of it, with a negation."""
    for pair in product((*one.clauses, one.next_clause), (*other.clauses, other.next_clause)):
        plain, negated = sorted(pair, key=lambda clause: "not" in clause)
        denied = {word[1:] for word in negated if word[0] == "¬"}
        if "not" not in plain and denied and denied <= plain and (len(denied) > 1 or plain <= denied | negated):
            return True
    return False


def _numbers_differ(one: Claim, other: Claim) -> bool:
    """Whether two clauses on the same thing have different numbers."""
    first, second = _numbers(one.words - other.words), _numbers(other.words - one.words)
    pairs = product([a - first for a in one.clauses if a & first], [b - second for b in other.clauses if b & second])
    return any(a <= b or b <= a or 2 * len(a & b) >= len(a | b) for a, b in pairs)


def _years(clause_tokens: list[tuple[str, bool]]) -> list[tuple[str, bool]]:
    """Only the years, and what qualifies them."""
    words = ["", *(word for word, _ in clause_tokens), ""]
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


def _mark_negated(clause_tokens: list[tuple[str, bool]]) -> list[tuple[str, bool]]:
    start = next((place for place, (word, _) in enumerate(clause_tokens) if word == "not"), len(clause_tokens))
    return [
        (f"¬{word}" if place > start else word, is_key or place > start)
        for place, (word, is_key) in enumerate(clause_tokens)
    ]


def _normalize(text: str) -> str:
    text = regex.sub(r"(?<=\p{Latin})\p{Mn}+", "", unicodedata.normalize("NFKD", text))
    return english.expand_contractions(unicodedata.normalize("NFC", text))
