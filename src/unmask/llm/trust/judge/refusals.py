"""Recognise an answer that declines to answer. Two refusals entail each other, and a passage "contradicts" either."""

import regex

from unmask.inputs.text import splitting

_NOT = r"(?: ?not|n?'t)"
_REFUSAL = regex.compile(
    rf"(?i)\b(?:i|we) (?:\w+ly |just |am afraid i )?(?:(?:can|could|will|wo|must){_NOT}"
    rf"|(?:must |have to )?(?:decline|refuse)|do{_NOT} (?:\w+ly )?(?:know|have|understand|recall|remember|feel)"
    r"|have no (?:idea|information|way|access|clue))\b"
    r"|\b(?:i am|i'm|we are|we're) "
    r"(?:not (?:\w+ly )?(?:sure|able|certain|aware|allowed|familiar|going)|unable|unsure)\b"
    r"|\b(?:not enough|insufficient) (?:information|context)"
    rf"|\bcan{_NOT} (?:be (?:answered|determined)|help|assist|answer)"
    rf"|\b(?:context|text|passage|document)s? (?:provided )?do(?:es)?{_NOT} (?:say|mention|provide|contain|specify)"
    rf"|^\W*(?:unknown|n/a|no idea|no comment|not sure|unsure|do{_NOT} know"
    r"|(?:i am |i'm )?sorry|i apologi[sz]e|idk)\W*$"
)


def is_refusal(answer: str) -> bool:
    """Whether one of the first two sentences refuses, in English."""
    text = answer[:600].replace("’", "'")
    opening = splitting.sentences(text, line_breaks=True)[:2]
    return bool(opening and _REFUSAL.search(text[: opening[-1][1]]))
