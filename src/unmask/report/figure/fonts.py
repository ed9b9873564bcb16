"""Find installed fonts for text that matplotlib's own font cannot draw."""

from functools import cache, lru_cache
from unicodedata import category

from matplotlib.font_manager import FontProperties, findfont, fontManager
from matplotlib.ft2font import FT2Font

_DEFAULT = "DejaVu Sans"


def drawable(text: str) -> tuple[str, list[str]]:
    """The text, with any character that no font has spelled out as its code, and the families to draw it."""
    families = {char: _family(char) for char in text}
    spelled = "".join(char if families[char] else f"[U+{ord(char):04X}]" for char in text)
    return spelled, list(dict.fromkeys([_DEFAULT, *filter(None, families.values())]))


@cache
def _family(char: str) -> str | None:
    if char.isascii() or category(char) == "Cf":
        return _DEFAULT
    return next((family for family in _families() if ord(char) in _coverage(family)), None)


@cache
def _families() -> list[str]:
    """Upright families, likely ones first. Last Resort, with a box for every character, is left out."""
    names = {font.name for font in fontManager.ttflist if font.style == "normal" and font.weight == 400}
    usable = (name for name in names if not name.startswith(("Last Resort", "cm", "STIX")))
    return sorted(usable, key=lambda name: (name != _DEFAULT, "Sans" not in name, name))


@lru_cache(maxsize=1024)
def _coverage(family: str) -> frozenset[int]:
    return frozenset(FT2Font(findfont(FontProperties(family=[family]))).get_charmap())
