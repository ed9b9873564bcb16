"""Take Markdown and citations out of the texts that a judge reads."""

from collections.abc import Sequence

import regex

from unmask.inputs.text.splitting import CITATION, PASSAGE

_NUMBERS = rf"(?: #?\d+(?:(?:,|,? and) #?\d+)*|(?: ?{CITATION})+)"
_PASSAGE = rf"(?:the )?(?:(?:provided|given|retrieved) )?{PASSAGE}"
#: "According to document 2," or "The context says that".
_ATTRIBUTION = (
    rf"(?i:(?:(?<=^\W{{0,8}}|[.!?] )|, )(?:(?:according to|based on|as \w+ in)(?: {_PASSAGE}{_NUMBERS}?|{_NUMBERS})"
    rf"|(?:in|from|per|see) {_PASSAGE}{_NUMBERS})(?:[,:] |(?=\.?$))"
    rf"|(?<=^\W{{0,8}}|[.!?] ){_PASSAGE}{_NUMBERS}? (?:says?|states?|shows?|mentions?|notes?) that )"
)
#: A number in brackets directly after a word is an index, as in `sys.argv[1]`, unless it ends a clause of prose.
_INDEX = r"(?<=\w)(?:\[0\]|(?<=[._`]\w{1,40})\[\d+\]|\[\d+\](?![.,;:!(\[]|$))"
_REFERENCE = regex.compile(
    rf"(?m){_ATTRIBUTION}|(?: ?(?!{_INDEX}){CITATION}(?:,(?= ?\[))?)++|(?:^ {{0,8}}|(?<=\? ))\d+[.)]\s"
)
#: A bullet, a heading's marks, and bold type.
_MARKUP = regex.compile(r"^(?:[-*•]|#+)\s+|(?<!\w)\*\*|\*\*(?!\w)")
_BRACKETS = r"\[\d[\d,–\- ]*\]"
TABLE = regex.compile(r"(?m)^ *\|.*\n *\|[ :|]*-[ :|\r-]*(?:\n *\|.*)+")
_FEW = 10  # passages, which one tool result may hold


def highest_citation(passages: Sequence[str]) -> int:
    """The highest number in brackets that may cite a passage. -1 if the passages have lists of numbers as data."""
    if any(regex.search(r"(?:[:=]|\w ) ?\[\d+, ?\d", text) for text in passages):
        return -1
    labels = [int(number) for text in passages for number in regex.findall(r"(?m)^\[(\d{1,3})\]", text)]
    return max(_FEW, len(passages), *labels)


def without_references(text: str, highest: int = _FEW) -> str:
    """Without any citation or item's number. These change whenever another passage or item is left out."""
    return _REFERENCE.sub(lambda match: _if_data(match, highest), text)


def plain(sentence: str, highest: int) -> str:
    """What a sentence claims."""
    return without_references(_MARKUP.sub("", sentence), highest).strip() or sentence


def tables_as_sentences(text: str) -> str:
    """Each row of a Markdown table with its columns' names. A judge cannot tell which column a cell is in."""

    def sentences(table: regex.Match[str]) -> str:
        header, *rows = (
            [cell.strip() for cell in line.strip().strip("|").split("|")] for line in table[0].splitlines()
        )
        if any(len(row) != len(header) for row in rows):
            return table[0]
        cells = (zip(header, row, strict=True) for row in rows[1:])
        return "\n".join(", ".join(f"{name}: {cell}".lstrip(": ") for name, cell in row if cell) + "." for row in cells)

    return TABLE.sub(sentences, text)


def _if_data(match: regex.Match[str], highest: int) -> str:
    """The match if it is a list of numbers, as in "ports [80, 443]" or "ids: [1, 2]"; otherwise nothing."""
    if not regex.fullmatch(rf"(?: ?{_BRACKETS},?)+", match[0]):
        return ""
    is_value = match.string[max(0, match.start() - 2) : match.start()].rstrip().endswith((":", "="))
    return match[0] if is_value or max(map(int, regex.findall(r"\d+", match[0]))) > highest else ""
