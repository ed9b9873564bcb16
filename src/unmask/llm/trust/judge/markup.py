"""Take Markdown and citations out of the texts that a judge reads."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from unmask.inputs.text.splitting import CITATION, PASSAGE

#: What opens an item of a list.
BULLET, ITEM_NUMBER = "[-*•]", r"\d\d?[.)]"
_NUMBERS = rf"(?: #?\d+(?:(?:,|,? and) #?\d+)*|(?: ?{CITATION})+)"
_PASSAGE = (
    rf"(?:the |our |your )?(?:(?:provided|given|retrieved|available) )?"
    rf"(?:{PASSAGE}|documentation|knowledge base|information|search results|records)(?: provided| above)?"
)
#: "According to document 2," or "The context says that".
_ATTRIBUTION = (
    rf"(?i:(?:(?<=^\W{{0,8}}|[.!?] )|, )(?:(?:according to|based on|as \w+ in)(?: {_PASSAGE}{_NUMBERS}?|{_NUMBERS})"
    rf"|(?:in|from|per|see) {_PASSAGE}{_NUMBERS})(?:[,:] |(?=\.?$))"
    rf"|(?<=^\W{{0,8}}|[.!?] ){_PASSAGE}{_NUMBERS}? (?:says?|states?|shows?|mentions?|notes?) that )"
)
#: A number in brackets directly after a word is an index, as in `sys.argv[1]`, unless it ends a clause of prose.
_INDEX = r"(?<=\w)(?:\[0\]|(?<=[._`]\w{1,40})\[\d+\]|\[\d+\](?![.,;:!(\[]|$))"
_REFERENCE = regex.compile(rf"(?m){_ATTRIBUTION}|(?: ?(?!{_INDEX}){CITATION}(?:,(?= ?\[))?)++|^ {{0,8}}1?\d[.)]\s")
#: A line that closes a block of code, or opens one without naming its language.
FENCE = r"(?m:(?<=^ *)```(?=\r?$))"
#: A bullet, a heading's marks, a fence, and bold type.
_MARKUP = regex.compile(rf"^(?:{BULLET}|#+)\s+|{FENCE}|(?<!\w)\*\*|\*\*(?!\w)")
_BRACKETS = r"\[\d[\d,–\- ]*\]"
#: The line of dashes under a table's header.
TABLE_RULE = r"\n *\|[ :|]*-[ :|\r-]*(?![^\n])"
TABLE = regex.compile(rf"(?m)^ *\|.*{TABLE_RULE}(?:\n *\|.*)+")
#: A table's row as `as_prose` writes it, and its first cell.
ROW = regex.compile(r"(?m)^(?:[^:\n]{1,80}: )?([^:\n]{1,80}?), (?:not |[^:,\n]{1,80}: )")
STRUCK = regex.compile(r"(?<!~)~~(?=[^\s~])[^\n~]{1,1000}(?<=\S)~~ ?|<(del|s|strike)>[^<]{1,1000}</\1> ?")
_CHECKBOX = regex.compile(rf"(?m)(?<=^ {{0,8}}(?:{BULLET} )?)\[([ xX])\] (.*[^\s.])\.?")
_NO = ("no", "No", "false", "False", "✗", "✘", "❌")
_TICKS = ("✓", "✔", "✔️", "✅")
_BEFORE_VALUE = ("is", "are", "was", "were", "be", "returns", "equals")
_FEW = 10  # passages, which one tool result may hold


class References(NamedTuple):
    """Tells an answer's citations from its lists of numbers, such as "ports [80, 443]"."""

    #: The highest number that may cite a passage.
    highest: int = _FEW
    #: The words that a number or a list of them follows in the passages.
    before_data: frozenset[str] = frozenset()

    @classmethod
    def of(cls, passages: Sequence[str]) -> "References":
        text = "\n".join(passages)
        labels = map(int, regex.findall(r"(?m)^\[(\d{1,3})\]", text))
        return cls(max(_FEW, len(passages), *labels), frozenset(regex.findall(r"\b(\p{L}++)(?: \[?|\[)\d", text)))

    def removed(self, text: str, keep_subscripts: bool = False) -> str:
        """The text without any citation or item's number. These change when another passage or item is left out.

        A number in brackets that is joined to a word, as in "row[2]", may be a citation or a subscript.
        """

        def kept(match: regex.Match[str]) -> str:
            is_joined = match[0].startswith("[") and text[match.start() - 1 : match.start()].isalnum()
            return match[0] if self._is_data(match) or (keep_subscripts and is_joined) else ""

        return _REFERENCE.sub(kept, text)

    def plain(self, sentence: str) -> str:
        """What a sentence claims."""
        return self.removed(_MARKUP.sub("", sentence)).strip() or sentence

    def _is_data(self, match: regex.Match[str]) -> bool:
        if not regex.fullmatch(rf"(?: ?{_BRACKETS},?)+", match[0]):
            return False
        word = "".join(str(match.string[max(0, match.start() - 40) : match.start()]).split()[-1:])
        numbers = map(int, regex.findall(r"\d+", match[0]))
        is_value = word.endswith((":", "=")) or word in _BEFORE_VALUE or match[0] == match.string.rstrip(" .")
        return is_value or word in self.before_data or max(numbers) > self.highest


def as_prose(text: str) -> str:
    """Markdown with its meaning in words: without what is struck through, and with a yes or a no for each checkbox."""
    text = _CHECKBOX.sub(lambda box: _cell(box[2], "no" if box[1] == " " else "yes") + ".", STRUCK.sub("", text))
    return _tables_as_sentences(text)


def _cell(name: str, cell: str) -> str:
    """An entailment model reads "SSO: No" as having SSO."""
    return f"not {name}" if name and cell in _NO else f"{name}: {'Yes' if cell in _TICKS else cell}".lstrip(": ")


def _tables_as_sentences(text: str) -> str:
    """Each row of a Markdown table with its columns' names. A judge cannot tell which column a cell is in."""

    def sentences(table: regex.Match[str]) -> str:
        header, *rows = (
            [cell.strip() for cell in line.strip().strip("|").split("|")] for line in table[0].splitlines()
        )
        if any(len(row) != len(header) for row in rows):
            return table[0]
        cells = (zip(header, row, strict=True) for row in rows[1:])
        return "\n".join(", ".join(_cell(name, cell) for name, cell in row if cell) + "." for row in cells)

    return TABLE.sub(sentences, text)
