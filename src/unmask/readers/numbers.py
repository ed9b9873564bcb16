"""Numbers as people spell them: decimal commas, thousands separators, accountants' minus signs."""

import re
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

import numpy as np

MARKS = (".", ",")


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{group} '’]\d{{3}})+|(?:,\d\d)+[{group}]\d{{3}})"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)


_SPELLING = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_NEGATIVE = re.compile(r"\(([^-+]+)\)|([^-+]+)-")
_CURRENCY = re.compile(r"[$€£¥₹]")


def currency(texts: Sequence[str], counts: np.ndarray) -> str | None:
    """The currency sign that most cells have, where each text stands for a count of them."""
    signs = Counter[str]()
    if _CURRENCY.search(normalize("NFKC", "\n".join(texts))):
        for text, count in zip(texts, counts.tolist(), strict=True):
            signs.update(dict.fromkeys(_CURRENCY.findall(normalize("NFKC", text)), count))
    return max(signs, key=signs.__getitem__, default=None)


def normalise(texts: Sequence[str], currency: str | None = None) -> list[str]:
    """Bring signs, digits and spaces to one form, and drop the `currency` sign."""
    texts = [text if text.isascii() else _fold_unicode(text) for text in texts]
    if currency:
        sign = re.compile(f" ?[{currency}] ?")
        texts = [sign.sub("", text) for text in texts]
    return [_sign_first(text) if text.endswith((")", "-")) else text for text in texts]


def _fold_unicode(text: str) -> str:
    kept = "".join(c if c.isnumeric() and not c.isdecimal() else normalize("NFKC", c) for c in text)  # not ² or ½
    return kept.replace("−", "-")


def _sign_first(text: str) -> str:
    return f"-{match[1] or match[2]}" if (match := _NEGATIVE.fullmatch(text)) else text


def spelled_with(texts: Sequence[str], decimal: str) -> np.ndarray:
    """Which of the texts are numbers if `decimal` is the decimal mark."""
    return np.fromiter(map(bool, map(_SPELLING[decimal].fullmatch, texts)), bool, len(texts))


def are_numbers(texts: Sequence[str], currency: str | None = None) -> np.ndarray:
    """Which of the texts are numbers under either decimal mark."""
    plain = normalise(texts, currency)
    fits = spelled_with(plain, ".")
    return fits if fits.all() else fits | spelled_with(plain, ",")


def readings(texts: Sequence[str]) -> list[list[int | float]]:
    """The texts as numbers, under each decimal mark that fits them all."""
    plain = normalise(texts, currency(texts, np.ones(len(texts), int)))
    return [parse(plain, mark) for mark in MARKS if spelled_with(plain, mark).all()]


def proves_point(text: str) -> bool:
    """Whether the text is a number only if the decimal mark is a point."""
    return bool(_SPELLING["."].fullmatch(text)) and not _SPELLING[","].fullmatch(text)


def parse(texts: Sequence[str], decimal: str) -> list[int | float]:
    plain = (text.translate(_PLAIN[decimal]) for text in texts)
    return [int(text) if len(text) < 21 and text.lstrip("+-").isdigit() else float(text) for text in plain]
