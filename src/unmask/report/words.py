"""Turn users' text and numbers into words that are safe to show and true when rounded."""

import math
import re
from collections.abc import Sequence

# Controls other than tab and newline, bidirectional overrides, lone surrogates, and what XML forbids.
_UNSAFE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
_CONTROLS = re.compile(f"[{_UNSAFE}]")
_CONTROLS_AND_MARKS = re.compile(f"[{_UNSAFE}\u061c\u200e\u200f]")
_NAME = re.compile("\u2068([^\u2068\u2069]*)\u2069")


def printable(text: str, *, keep_marks: bool = False) -> str:
    """Spell out control characters, as in `\\x1b`. Tabs and newlines stay.

    `keep_marks` leaves the direction marks of ordinary right-to-left text, for output that isolates them.
    """
    unsafe = _CONTROLS if keep_marks else _CONTROLS_AND_MARKS
    return unsafe.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def label(text: object, most: int = 60) -> str:
    """Fit any text on one short, visible line."""
    raw = str(text)
    line = " ".join(printable(raw.strip()[: 4 * most]).split()) or (repr(raw[:8]) if raw else "(empty)")
    return line if len(line) <= most else line[: most - 1].rstrip() + "…"


def name(text: object) -> str:
    """Mark users' text inside a sentence, so that renderers can stress it and keep its direction apart."""
    return f"\u2068{label(text, 90)}\u2069"


def quote(text: object) -> str:
    return f"“{name(text)}”"


def is_index(target: object) -> bool:
    """Whether a class or output is known only by a number."""
    return target is not None and not isinstance(target, str | bool)


def class_name(target: object) -> str:
    return name(f"class {target}") if is_index(target) else quote(target)


def runs(sentence: str) -> list[tuple[str, bool]]:
    """Cut a sentence into printable runs, each with whether it is a `name`."""
    return [(printable(run), index % 2 == 1) for index, run in enumerate(_NAME.split(sentence)) if run]


def flat(sentence: str) -> str:
    """A sentence as printable text without marks."""
    return "".join(run for run, _ in runs(sentence))


def series(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun if amount == 1 else plural(noun)}"


def number(value: float, *, signed: bool = False, digits: int = 3) -> str:
    """Round to significant digits, but never round away a digit before the point."""
    sign = "+" if signed and value else ""
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:{sign},.0f}"
    return f"{value + 0.0:{sign},.{digits}g}"


def minus(figures: str) -> str:
    """Replace hyphens with true minus signs."""
    return figures.replace("-", "−")


def aligned(value: float, peak: float, *, signed: bool = True) -> str:
    """Round to the decimals that suit `peak`, so that a column of numbers lines up."""
    if not value or not 1e-3 <= peak < 1e12:
        return number(value, signed=signed)
    return f"{value:{'+' if signed else ''},.{max(0, 2 - math.floor(math.log10(peak)))}f}"


def percent(probability: float) -> str:
    """A probability, never rounded into certainty."""
    if 0 < probability < 0.001:
        return "under 0.1%"
    if 0.999 < probability < 1:
        return "over 99.9%"
    return f"{probability:.1%}".replace(".0%", "%")


def cell_text(cell: object, most: int = 40) -> str:
    """A table's cell as text. Digits are grouped from 10,000 up, so that a year stays a year."""
    if cell is None or cell != cell:
        return "missing"
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return label(cell, most)
    whole = isinstance(cell, int) or (cell.is_integer() and abs(cell) < 1e15)
    grouped = f"{int(cell):,}" if whole else number(cell, digits=6)
    return label(grouped if abs(cell) >= 10_000 else grouped.replace(",", ""), most)
