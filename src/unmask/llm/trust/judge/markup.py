"""Remove from an answer what it does not claim: a list's markers, bold type, and the places that it cites."""

import regex

from unmask.inputs.text.splitting import CITATION, PASSAGE

_NUMBERS = rf"(?: #?\d+(?:(?:,|,? and) #?\d+)*|(?: ?{CITATION})+)"
_PASSAGE = rf"(?:the )?(?:(?:provided|given|retrieved) )?{PASSAGE}"
#: "According to document 2," or "The context says that".
_ATTRIBUTION = (
    rf"(?i:(?:(?<=^\W*|[.!?] )|, )(?:(?:according to|based on|as \w+ in)(?: {_PASSAGE}{_NUMBERS}?|{_NUMBERS})"
    rf"|(?:in|from|per|see) {_PASSAGE}{_NUMBERS})(?:[,:] |(?=\.?$))"
    rf"|(?<=^\W*|[.!?] ){_PASSAGE}{_NUMBERS}? (?:says?|states?|shows?|mentions?|notes?) that )"
)
_REFERENCE = regex.compile(rf"(?m){_ATTRIBUTION}| ?{CITATION}|(?:^\s*|(?<=\? ))\d+[.)]\s")
_MARKUP = regex.compile(
    rf"^(?:[-*•]|#+|\d\d?[.)])\s+|\*\*|{_ATTRIBUTION}|(?: ?(?<![\w\]])(?:{CITATION},?)++)++(?=\W*$)"
)


def without_references(text: str) -> str:
    """Without any citation or item's number. These change whenever another passage or item is left out."""
    return _REFERENCE.sub("", text)


def plain(sentence: str) -> str:
    """What a sentence claims. Brackets that may be an index, as in `argv[1]`, stay."""
    return _MARKUP.sub("", sentence).strip() or sentence
