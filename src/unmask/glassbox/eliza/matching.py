"""ELIZA's operations on words: cutting a text, fitting a pattern, and the hash that picks a memory."""

import re
from collections.abc import Mapping, Sequence
from unicodedata import normalize

from unmask.glassbox.eliza.script import Entry, Pattern

#: The 1966 program knew the comma, the full stop and BUT. Other marks that end a clause count too.
DELIMITERS = frozenset([*".,;:!?", "BUT"])
_WORD = re.compile(r'[.,;:!?]|[^\s.,;:!?"“”()\[\]]+')
#: The IBM 7090's six-bit characters, in the order of their codes.
_CODES = "0123456789\0='\0\0\0+ABCDEFGHI\0.)\0\0\0-JKLMNOPQR\0$*\0\0\0 /STUVWXYZ\0,("


def tokenize(text: str) -> list[str]:
    words = _WORD.findall(normalize("NFKC", text).upper().replace("’", "'").replace("‘", "'"))
    return [bare for word in words if (bare := word.strip("'"))]


def decompose(pattern: Pattern, words: Sequence[str], entries: Mapping[str, Entry]) -> list[list[str]] | None:
    """The words that each element takes, with each 0 taking as few as it can; None if the pattern does not fit."""
    # From the last element back: the places from which the rest of the pattern can take the rest of the words.
    starts = [{len(words)}]
    for element in reversed(pattern.elements):
        if element == 0:
            starts.append(set(range(max(starts[-1]) + 1)))
        elif isinstance(element, int):
            starts.append({end - element for end in starts[-1] if end >= element})
        else:
            starts.append({end - 1 for end in starts[-1] if end and _matches(words[end - 1], element, entries)})
        if not starts[-1]:
            return None
    if 0 not in starts.pop():
        return None
    parts, place = [], 0
    for element, ends in zip(pattern.elements, reversed(starts), strict=True):
        length = element if isinstance(element, int) else 1
        length = length or min(end for end in ends if end >= place) - place
        parts.append(list(words[place : place + length]))
        place += length
    return parts


def _matches(word: str, choice: frozenset[str], entries: Mapping[str, Entry]) -> bool:
    return word in choice or (word in entries and not choice.isdisjoint(entries[word].tags))


def reassemble(template: Sequence[str | int], parts: list[list[str]]) -> list[str]:
    return [word for item in template for word in (parts[item - 1] if isinstance(item, int) else [item])]


def join_words(words: Sequence[str]) -> str:
    """Join with spaces, but for the space that a script must put before a punctuation mark."""
    return re.sub(r" ([.,?!])(?= |$)", r"\1", " ".join(words))


def memory_index(word: str) -> int:
    """The middle two bits of the square of the word's last block of six characters."""
    number = 0
    for letter in word[(len(word) - 1) // 6 * 6 :].ljust(6):
        number = 64 * number + (_CODES.index(letter) if letter in _CODES else ord(letter) % 64)
    return ((number % 2**35) ** 2 >> 34) % 4
