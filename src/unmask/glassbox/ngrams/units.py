"""Cut a text into letters or words, and spell them as bytes."""

from collections.abc import Sequence

import numpy as np
import regex

from unmask.glassbox.ngrams.counts import Unit, standard

# Some scripts leave no spaces, so there each character, with its marks, is a word.
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_WORD = regex.compile(rf"(?V1){_LETTER}+(?:['’]{_LETTER}+)*|[^\s\ufeff]\p{{M}}*")
_BREAK = regex.compile(rf"(?V1)[^{_LETTER}\p{{M}}'’]")


class Letters:
    """Every character, blank ones too."""

    name: Unit = "letter"
    words = False
    #: The defaults for the length of a copied span, the largest n in a curve, and the n that writes text.
    copied, most, order = 40, 20, 6

    def split(self, text: str) -> Sequence[str]:
        return text

    def spans(self, text: str) -> np.ndarray:
        return np.arange(len(text))[:, None] + np.array([0, 1])

    def spell(self, units: Sequence[str]) -> bytes:
        return (units if isinstance(units, str) else "".join(units)).encode("utf-8", "surrogatepass")

    def read(self, spelt: bytes | bytearray) -> Sequence[str]:
        return spelt.decode("utf-8", "surrogatepass")

    def cut(self, text: str, near: int) -> int:
        """The first place from `near` on that is sure to lie between units."""
        return min(near, len(text))


class Words(Letters):
    """Words and single marks of punctuation. The blank space between them does not count."""

    name, words = "word", True
    copied, most, order = 8, 10, 3

    def split(self, text: str) -> Sequence[str]:
        return _WORD.findall(text)

    def spans(self, text: str) -> np.ndarray:
        return np.array([found.span() for found in _WORD.finditer(text)], dtype=np.int64).reshape(-1, 2)

    def spell(self, units: Sequence[str]) -> bytes:
        return super().spell(standard(" ".join([*units, ""])))

    def read(self, spelt: bytes | bytearray) -> Sequence[str]:
        return spelt.decode("utf-8", "surrogatepass").split(" ")[:-1]

    def cut(self, text: str, near: int) -> int:
        return found.start() if (found := _BREAK.search(text, near)) else len(text)


UNITS: dict[str, Letters] = {own.name: own for own in (Letters(), Words())}
