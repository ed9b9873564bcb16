"""Write dates, times and quantities alike in two English texts. An entailment model can take "30 ms" for "30 s"."""

import regex

_SMALL = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
#: "One" is left out, since it is often no number.
DIGITS = {word: str(number) for number, word in enumerate(f"{_SMALL} eighteen nineteen".split(), 2)}
DIGITS |= {word: str(10 * number) for number, word in enumerate(_TENS.split(), 2)}
_WORDS = {"zero": "0", "one": "1"} | DIGITS
_SPELT = regex.compile(r"(?i)\b(\L<words>)(?:(?<=ty)[- ](\L<words>))?\b", words=_WORDS)

_PREFIXES = {"n": ("nano", 1e-9), "m": ("milli", 1e-3), "c": ("centi", 1e-2), "": ("", 1), "k": ("kilo", 1e3)}
_PREFIXES |= dict.fromkeys(("µ", "μ", "mc"), ("micro", 1e-6))
_PREFIXES |= {"K": ("kilo", 1e3), "M": ("mega", 1e6), "G": ("giga", 1e9), "T": ("tera", 1e12)}
#: A symbol, its name, and the prefixes with which it has no other common meaning. A leading comma allows none.
_SI = (
    ("s", "second", ",n,µ,μ,m"),
    ("g", "gram", ",n,µ,μ,mc,m,k"),
    ("m", "meter", "n,µ,μ,m,c,k"),
    ("l", "liter", "µ,μ,m,c"),
    ("L", "liter", ",µ,μ,m,c"),
    ("mol", "mole", ",n,µ,μ,m"),
    ("B", "byte", "k,K,M,G,T"),
    ("b", "bit", "M,G,T"),
    ("W", "watt", ",m,k,M,G"),
    ("V", "volt", ",m,k"),
    ("A", "ampere", "µ,μ,m"),
    ("Pa", "pascal", ",k,M,G"),
)
_SYMBOLS = {p + symbol: f"{_PREFIXES[p][0]}{name}s" for symbol, name, prefixes in _SI for p in prefixes.split(",")}
_SYMBOLS |= {p + "Hz": f"{_PREFIXES[p][0]}hertz" for p in ("", "k", "M", "G")}
_SYMBOLS |= {p + b + "ps": f"{_SYMBOLS[p + b]} per second" for p in "MG" for b in "bB"}
_SYMBOLS |= {"sec": "seconds", "min": "minutes", "h": "hours", "hr": "hours", "lb": "pounds", "ft": "feet"}
_SYMBOL = regex.compile(r"(?<=(?<![\w.-])\d[\d.,]*)(?:(?!(?<=\d{4})s)|[^\S\n])(\L<all>)(?![\w'’])", all=_SYMBOLS)
#: Each unit's name, with its base unit and its size in that.
SIZES: dict[str, tuple[str, float]] = {
    prefix + name: (name, size) for name in (*(row[1] for row in _SI), "hertz") for prefix, size in _PREFIXES.values()
}
SIZES |= {"minute": ("second", 60), "hour": ("second", 3600), "day": ("second", 86400), "week": ("second", 604800)}
SIZES |= {"month": ("month", 1), "year": ("month", 12), "mile": ("mile", 1), "feet": ("feet", 1)}
#: Not the end of a range, whose start would keep its old unit.
_MEASURE = regex.compile(
    rf"(?<![\w.,–-]|\d (?:to|and|or) )(\d+(?:,\d{{3}})*(?:\.\d+)?|{_SPELT.pattern[4:]}) (\p{{L}}+)", words=_WORDS
)

_MONTHS = "January February March April May June July August September October November December"
_DATE = regex.compile(r"(?<![\w/.-])(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)(?:(T)(?=\d\d:)|(?![\w/-]|\.\w))")
#: A time that is surely on the 24-hour clock.
_TIME = regex.compile(r"(?<![\w:+-])(0[1-9]|1[3-9]|2[0-3]):([0-5]\d)(?::00Z?)?(?![\w:]| ?[aApP]\.?[mM]\b)")
_COMPARISONS = {">=": "at least", "≥": "at least", "<=": "at most", "≤": "at most", ">": "more than", "<": "less than"}
_COMPARISON = regex.compile(r"(?<=\w )(\L<signs>) ?(?=\d)", signs=_COMPARISONS)


def spelled_out(text: str) -> str:
    """With ISO dates, 24-hour times, comparisons and the symbols of units in words."""
    text = _DATE.sub(lambda m: f"{_MONTHS.split()[int(m[2]) - 1]} {int(m[3])}, {m[1]}{' at ' if m[4] else ''}", text)
    text = _TIME.sub(lambda m: f"{int(m[1]) % 12}:{m[2]} {'am' if m[1] < '12' else 'pm'}".replace(":00", ""), text)
    text = _COMPARISON.sub(lambda m: f"{_COMPARISONS[m[1]]} ", text)
    return _SYMBOL.sub(lambda m: f" {_SYMBOLS[m[1]]}", text)


def signed(text: str) -> str:
    """With each minus sign as a hyphen directly before its number: "$-40" for "-$40"."""
    return regex.sub(r"(?<![\w%])-(\p{Sc})(?=\d)", r"\1-", text.replace("−", "-"))


def in_digits(text: str) -> str:
    return _SPELT.sub(lambda m: str(sum(int(_WORDS[word.casefold()]) for word in m.groups() if word)), text)


def unit_name(word: str) -> str:
    return word.lower().removesuffix("s").replace("tre", "ter")


def in_units_of(premise: str, hypothesis: str) -> str:
    """The hypothesis with "3600 seconds" for its "one hour", if the premise has it so."""
    theirs = {_amount(match): match[0] for match in _MEASURE.finditer(premise)}
    return _MEASURE.sub(lambda m: theirs.get(amount, m[0]) if (amount := _amount(m)) else m[0], hypothesis)


def _amount(measure: regex.Match[str]) -> tuple[str, str] | None:
    """The base unit, and the amount of it to nine digits. None if the word after the number is no unit."""
    if unit := SIZES.get(unit_name(measure.groups()[-1])):
        return unit[0], f"{float(in_digits(measure[1]).replace(',', '')) * unit[1]:.9g}"
    return None
