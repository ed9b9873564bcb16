"""Cut a text into letters or words, and encode them as bytes."""

from collections.abc import Sequence

import numpy as np
import regex

from unmask.glassbox.ngrams.counts import Unit, normalize_text

# Some scripts leave no spaces, so there each character, with its marks, is a word.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WORD = regex.compile(rf"(?V1){_LETTER}+(?:['’]{_LETTER}+)*|[^\s\ufeff]\p{{M}}*")
_BREAK = regex.compile(rf"(?V1)[^{_LETTER}\p{{M}}'’]")


class Letters:
    """Every character, blank ones too."""

    name: Unit = "letter"
    words = False
    #: The defaults for the length of a copied span, the largest n in a curve, and the n that writes text.
    min_copied, max_n, default_n = 40, 20, 6

    def split(self, text: str) -> Sequence[str]:
        return text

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

    def spans(self, text: str) -> np.ndarray:
        return np.array([match.span() for match in _WORD.finditer(text)], dtype=np.int64).reshape(-1, 2)

    def encode(self, units: Sequence[str]) -> bytes:
        return super().encode(normalize_text(" ".join([*units, ""])))

    def decode(self, encoded: bytes | bytearray) -> Sequence[str]:
        return encoded.decode("utf-8", "surrogatepass").split(" ")[:-1]

    def next_boundary(self, text: str, near: int) -> int:
        return match.start() if (match := _BREAK.search(text, near)) else len(text)


UNITS: dict[str, Letters] = {unit.name: unit for unit in (Letters(), Words())}
