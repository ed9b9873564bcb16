"""Cut a text into letters or words, and encode them as bytes."""

from collections.abc import Sequence
from typing import Literal
from unicodedata import normalize

import numpy as np
import regex

Unit = Literal["letter", "word"]

# Some scripts leave no spaces, so there each character, with its marks, is a word.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WORD = regex.compile(rf"(?V1){_LETTER}+(?:['’]{_LETTER}+)*|[^\s\ufeff]\p{{M}}*")
_BREAK = regex.compile(rf"(?V1)[^{_LETTER}\p{{M}}'’]")


def normalize_text(words: str) -> str:
    """With accents composed and quotes straight: the same text differs in these from one program to another."""
    if words.isascii():
        return words
    return normalize("NFC", words).replace("’", "'").replace("‘", "'").replace("“", '"').replace("”", '"')


class Letters:
    """Every character, blank ones too."""

    name: Unit = "letter"
    words = False
    #: The defaults for the length of a copied span, the largest n in a curve, and the n that writes text.
    min_copied, max_n, default_n = 40, 20, 6

    def split(self, text: str) -> Sequence[str]:
        return text

    def are_tokens(self, documents: list[str]) -> bool:
        """Whether these are the pieces of one text, as from `list(text)` or `text.split()`."""
        return all(len(document) <= 1 for document in documents)

    def spans(self, text: str) -> np.ndarray:
        return np.arange(len(text))[:, None] + np.array([0, 1])

    def encode(self, units: Sequence[str]) -> bytes:
        return (units if isinstance(units, str) else "".join(units)).encode("utf-8", "surrogatepass")

    def decode(self, encoded: bytes | bytearray) -> Sequence[str]:
        return encoded.decode("utf-8", "surrogatepass")

    def next_boundary(self, text: str, near: int) -> int:
        """The first place from `near` on that is sure to lie between units."""
        return min(near, len(text))


class Words(Letters):
    """Words and single marks of punctuation. The blank space between them does not count."""

    name, words = "word", True
    min_copied, max_n, default_n = 8, 10, 3

    def split(self, text: str) -> Sequence[str]:
        return _WORD.findall(text)

    def are_tokens(self, documents: list[str]) -> bool:
        if any(len(document.split(maxsplit=1)) > 1 for document in documents):
            return False
        words = [sum(unit[0].isalnum() for unit in self.split(document[:100])) for document in documents[:1000]]
        return bool(np.median(words) <= 1)  # a script without spaces has many

    def spans(self, text: str) -> np.ndarray:
        return np.array([match.span() for match in _WORD.finditer(text)], dtype=np.int64).reshape(-1, 2)

    def encode(self, units: Sequence[str]) -> bytes:
        return super().encode(normalize_text(" ".join([*units, ""])))

    def decode(self, encoded: bytes | bytearray) -> Sequence[str]:
        return encoded.decode("utf-8", "surrogatepass").split(" ")[:-1]

    def next_boundary(self, text: str, near: int) -> int:
        return match.start() if (match := _BREAK.search(text, near)) else len(text)


UNITS: dict[str, Letters] = {unit.name: unit for unit in (Letters(), Words())}
