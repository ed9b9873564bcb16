"""Compare two texts' numbers, units, identifiers and names. An entailment model overlooks small changes in them."""

from collections import defaultdict

import regex

from unmask.llm.trust.judge.markup import References
from unmask.llm.trust.judge.notation import SIZES, in_digits, signed, unit_name

_SCALES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "k": 1e3, "M": 1e6, "B": 1e9, "bn": 1e9}
_QUANTITY = regex.compile(
    r"(\p{Sc}?)((?:(?<![\w%-])-(?=\d))?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?)(?::00)*[ -]?(%|\p{Sc}(?!\d)|\p{L}*)"
)
_SIGNS = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "gbp": "£", "percent": "%"}
_UNITS = {*SIZES, *_SIGNS.values(), "workday"}
_WORKING_DAYS = regex.compile(r"(?i)\b(?:business|working)[ -]day")
#: A comparison and its right side. `spelled_out` has put those with a number in words.
_COMPARISON = regex.compile(r"(?<!\bnot? )(\bat (?:least|most)|\b(?:more|less) than|[<>=!]=|(?<= )[<>]) ?(\S*\w)")
_EXCEPTION = regex.compile(r"(?i)\b(?:unless|except|only (?:if|when)|provided that|as long as)\b")
_CONDITION = regex.compile(r"(?i)\b(?:unless|except\w*|only|if|when|provided|as long as|but|other than|apart from)\b")
#: Its lower end, and the word after it.
_RANGE = regex.compile(r"\b(\d+)(?: to |[–-])\d+ (\p{L}+)")
_TOKEN = regex.compile(r"[\w/-][\w/.@:-]{0,100}(?<=\w)")
#: An option, a path, an address, a file's name, a version, a code such as E1042, or a word with inner capitals.
_IDENTIFIER = regex.compile(
    r"^--?\p{L}|^/|://|[_@]|\p{L}{2}\.\p{Ll}{2}|\d\.\d+\.\d|^(?!v\d)\p{L}[\p{L}-]*\d|^\p{Ll}+\p{Lu}"
)
#: 3.1 is not 3.10 here.
_VERSION = regex.compile(r"(?<=\b(?:\p{Lu}\p{L}+|version) )\d+\.\d+\b(?!\.\d)")
_CODE = regex.compile(r"`([^`\s]+)`")
#: A capitalised word inside a sentence, or in a heading.
_NAME = regex.compile(r"(?<=[\p{L}\d,#] )\p{Lu}\p{Ll}{2,}")
#: As in "Return Policy: ...", whose capitals make no name.
_LABEL = regex.compile(r"^[\w ]{1,40}:")
#: What picks one record out of several: an order's number, a year, a model such as X200.
_KEY = regex.compile(r"(?<![\w.,$€£-])(?:\p{L}[\p{L}-]*\d|\d{4})(?:[\w-]*\w)?")
_NAMED_NOUN = regex.compile(
    r"\b(?!(?:The|This|That|Each|Every|Any|All|Our|Your|Their|Its|Which|What)\b)(\p{Lu}\p{Ll}{2,}) (\p{Ll}{4,})"
)


def differ(premise: str, hypothesis: str) -> bool:
    """Whether the hypothesis has a number, an identifier or a name that the premise lacks, or alters an amount."""
    premise, hypothesis = signed(premise), References().removed(signed(hypothesis))
    known = _quantities(premise + "\n" + in_digits(premise))
    for number, units in _quantities(hypothesis).items():
        if number not in known or (units and known[number] and not units <= known[number]):
            return True
    lower_ends = [f"{low} {word}" for low, word in _RANGE.findall(premise)]
    if any(_has_amount(hypothesis, end) and not _has_amount(premise, end) for end in lower_ends):
        return True
    theirs, own = (set(_COMPARISON.findall(text)) for text in (premise, hypothesis))
    if {side for _, side in own - theirs} & {side for _, side in theirs - own}:
        return True
    identifiers = [*filter(_IDENTIFIER.search, _TOKEN.findall(hypothesis)), *_CODE.findall(hypothesis)]
    identifiers += _VERSION.findall(hypothesis)
    named = names(_LABEL.sub("", hypothesis))
    return not (all(_holds(premise, one) for one in identifiers) and all(_mentions(premise, one) for one in named))


def drops_exception(sentence: str, hypothesis: str) -> bool:
    """Whether the hypothesis states as a rule what the sentence states with an exception."""
    return bool(_EXCEPTION.search(sentence)) and not _CONDITION.search(hypothesis)


def names(text: str) -> set[str]:
    return set(_NAME.findall(text))


def has_another_name(premise: str, hypothesis: str, subjects: set[str]) -> bool:
    """Whether the premise mentions none of these names, but another that the hypothesis omits."""
    is_elsewhere = subjects and not any(_mentions(premise, name) for name in subjects)
    return bool(is_elsewhere) and not all(_mentions(hypothesis, name) for name in names(premise))


def has_another_key(premise: str, hypothesis: str, context: str) -> bool:
    """Whether the context is about order A-17 or the Team plan, and the premise only about A-18 or the Pro plan."""

    def shapes(text: str, known: str) -> set[str]:
        keys = set(_KEY.findall(text.upper())) - set(_KEY.findall(known.upper()))
        nouns = {noun for name, noun in _NAMED_NOUN.findall(text) if not _mentions(known, name)}
        return nouns | {regex.sub(r"\d", "0", key) for key in keys}

    return bool(shapes(context, premise) & shapes(premise, f"{context} {hypothesis}"))


def _quantities(text: str) -> dict[float, set[str]]:
    """Each number, with the units that follow it."""
    found = defaultdict[float, set[str]](set)
    for currency, digits, word in _QUANTITY.findall(_WORKING_DAYS.sub("workday", text)):
        number = round(float(digits.replace(",", "")) * _SCALES.get(word, 1), 12)
        unit = currency or _SIGNS.get(unit_name(word), unit_name(word))
        found[number] |= {unit} & _UNITS
    return found


def _has_amount(text: str, amount: str) -> bool:
    return bool(regex.search(rf"(?<![\d.,]){amount}\b", text))


def _holds(text: str, identifier: str) -> bool:
    return bool(regex.search(rf"(?<![\p{{L}}_]){regex.escape(identifier)}(?!\w|\.\d)", text))


def _mentions(text: str, name: str) -> bool:
    """Perhaps with another ending, as "German" and "Germany"."""
    return name[: max(4, len(name) - 2)].casefold() in text.casefold()
