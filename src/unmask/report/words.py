"""Turn users' text and numbers into words that are safe to show and true when rounded."""

import math
import re
from collections.abc import Iterable, Sequence

# Controls other than tab and newline, bidirectional overrides, lone surrogates, and what XML forbids.
_UNSAFE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
_CONTROLS = re.compile(f"[{_UNSAFE}]")
_CONTROLS_AND_MARKS = re.compile(f"[{_UNSAFE}\u061c\u200e\u200f]")
_NAME = re.compile("\u2068([^\u2068\u2069]*)\u2069")
# Words in the name of a column of years, or of one whose numbers are no amounts.
_YEARS = frozenset("year yr built born birth founded vintage cohort season date jahr baujahr année annee año".split())  # noqa: SIM905
_CODES = frozenset(("id", "zip", "zipcode", "postcode", "code"))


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


def number(value: float, *, signed: bool = False, digits: int = 3, beside: Iterable[float] = ()) -> str:
    """Round to significant digits, but never round away a digit before the point.

    It takes more digits where it needs them to stay on its own side of each number that it stands `beside`.
    """
    sign, others = "+" if signed and value else "", list(beside)
    for kept in range(digits, max(digits, 17) + 1):
        whole = 10 ** (kept - 1) <= abs(value) < 1e12
        text = f"{value:{sign},.0f}" if whole else f"{value + 0.0:{sign},.{kept}g}"
        if all((read(text) < other, read(text) > other) == (value < other, value > other) for other in others):
            break
    return text


def read(figure: str) -> float:
    """The number that a figure states."""
    return float(figure.replace(",", ""))


def in_column(figure: str, column: object) -> str:
    """A figure as its column writes it: a year or a code, known by the column's name, has no separators."""
    if not re.fullmatch(r"\d+(,\d+)+", figure):
        return figure
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column)).lower())
    is_year = 1500 <= read(figure) <= 2200 and not _YEARS.isdisjoint(words) and "per" not in words
    return figure.replace(",", "") if is_year or not _CODES.isdisjoint(words[-1:]) else figure


def minus(figures: str) -> str:
    """Replace hyphens with true minus signs."""
    return figures.replace("-", "−")


def tick(text: str) -> str:
    """An axis's label. A negative number gets a true minus sign; a name or a date keeps its hyphens."""
    return minus(text) if re.fullmatch(r"-?[\d.,]+(e[-+]\d+)?[kMB]?", text) else text


def aligned(value: float, peak: float, *, signed: bool = True, error: float = 0.0) -> str:
    """Round to the decimals that suit `peak`, so that a column of numbers lines up, or to fewer if `error` says so."""
    if not value or not 1e-3 <= peak < 1e12:
        return number(value, signed=signed, digits=_digits_within(value, error))
    return fixed(value, 2 - math.floor(math.log10(peak)), signed=signed, error=error)


def fixed(value: float, decimals: int, *, signed: bool = True, error: float = 0.0) -> str:
    """Round to `decimals`, or at the leading digit of `error` if that comes first. An error never makes it zero."""
    decimals = max(decimals, 0)
    if value and 0 < error < math.inf:
        decimals = min(decimals, max(_decimals_of(error), -math.floor(math.log10(abs(value)))))
    return f"{round(value, decimals):{'+' if signed else ''},.{max(decimals, 0)}f}"


def margin(error: float, peak: float) -> str:
    """What follows "±" after an `aligned` value. It is rounded up, so that it never claims too much."""
    decimals = _decimals_of(error)
    if 1e-3 <= peak < 1e12:
        decimals = min(decimals, max(0, 2 - math.floor(math.log10(peak))))
    step = 10.0**-decimals
    error = max(math.ceil(error / step - 1e-9), 1) * step
    return f"{error:,.{max(decimals, 0)}f}" if 1e-3 <= peak < 1e12 else number(error, digits=2)


def _decimals_of(error: float) -> int:
    """The place of an error's first digit, or of its second where the first is 1 or 2."""
    return -math.floor(math.log10(max(error / 3, 1e-300)))


def _digits_within(value: float, error: float) -> int:
    if not (value and 0 < error < math.inf):
        return 3
    return min(max(math.floor(math.log10(abs(value))) + _decimals_of(error) + 1, 1), 3)


def factor(logarithm: float) -> str:
    """As in "times 1.12", with the places that it takes to tell a factor from 1."""
    value = math.exp(logarithm)
    if not 0.1 <= value < 10:
        return f"times {number(value)}"
    return f"times {value:.{3 if 5e-4 < abs(logarithm) < 0.05 else 2}f}"


def percent(probability: float) -> str:
    """A probability, never rounded into certainty."""
    if 0 < probability < 0.001:
        return "under 0.1%"
    if 0.999 < probability < 1:
        return "over 99.9%"
    return f"{probability:.1%}".replace(".0%", "%")


def cell_text(cell: object, most: int = 40, *, column: object = "", beside: Iterable[object] = ()) -> str:
    """A cell of the named column as text. A number keeps six digits, or more to stay apart from those `beside` it."""
    if cell is None or cell != cell:
        return "missing"
    if isinstance(cell, str) and cell != cell.strip() and cell.strip() in beside:  # only quotes tell the two apart
        return label(repr(cell), most)
    if isinstance(cell, bool) or not isinstance(cell, int | float):
        return label(cell, most)
    whole = isinstance(cell, int) or (cell.is_integer() and abs(cell) < 1e15)
    others = [other for other in beside if isinstance(other, int | float)]
    return label(in_column(f"{int(cell):,}" if whole else number(cell, digits=6, beside=others), column), most)
