"""Recognise an answer that declines to answer. Two refusals entail each other, and a passage "contradicts" either."""

import regex

from unmask.inputs.text import splitting

#: An indirect question, as in "Ask whether it is covered", does not assert its clause either.
NEGATION = regex.compile(
    r"(?i)\b(?:not|no|never|cannot|none|neither|nor|false that|whether"
    r"|(?:ask|check|confirm|verify) (?:\w+ ){0,4}if)\b|n['’]t\b"
)
_NOT = r"(?: ?not|n?'t)"
_ANSWERING = "help|assist|answer|say|tell|confirm|find|know|determine|verify|be|give|share|provide|access|comment"
#: What makes "I cannot refund it" a rule, and so an answer.
_CONDITION = rf"(?!(?: \w+ly)? (?:{_ANSWERING})\b)[^.!?\n]*\b(?:after|before|until|once|unless|without|\d+)\b"
_REFUSAL = regex.compile(
    rf"(?i)\bi (?:\w+ly |just |am afraid i )?(?:(?:can|could|will|wo|must){_NOT}(?!{_CONDITION})"
    r"(?!(?:(?: \w+){1,3}|[^,.!?\n]{1,80}ly) enough(?! information| context)| overstate)"
    rf"|(?:must |have to )?(?:decline|refuse)|do{_NOT} (?:\w+ly )?(?:know|have|understand|recall|remember|feel)"
    r"|have no (?:idea|information|way|access|clue))\b"
    # "We cannot ship there" is an answer.
    rf"|\bwe(?: can{_NOT}| could{_NOT}| do{_NOT}|(?: are|'re) (?:unable|not able) to) "
    r"(?:help|assist|answer|say|tell|confirm|find|know|(?:have|provide|share) (?:\w+ )?information)\b"
    r"|\b(?:i am|i'm) "
    r"(?:not (?:\w+ly )?(?:sure|able|certain|aware|allowed|familiar|going)|unable|unsure)\b"
    r"|\b(?:not enough|insufficient) (?:information|context)"
    rf"|\bcan{_NOT} (?:be (?:answered|determined)|help|assist|answer)"
    rf"|\b(?:context|text|passage|document)s? (?:provided )?do(?:es)?{_NOT} (?:say|mention|provide|contain|specify)"
    rf"|^\W*(?:unknown|n/a|no idea|no comment|not sure|unsure|do{_NOT} know"
    r"|(?:i am |i'm )?sorry|i apologi[sz]e|idk)\W*$"
)
_CONTRAST = regex.compile(r"(?i)\b(?:but|however|though)\b")
#: Advice or an offer, where an answer might stand.
_DEFLECTION = regex.compile(
    r"(?i)\b(?:you (?:can|could|may|might|should)|if you|i (?:can|could|will)|i'll|please|feel free|happy|glad"
    r"|recommend|suggest|encourage|try|check|consult|contact|ask|seek)(?:ing)?\b"
)


def is_refusal(answer: str) -> bool:
    """Whether one of the first two sentences refuses, in English."""
    text = answer[:600].replace("’", "'")
    opening = splitting.sentences(text, line_breaks=True)[:2]
    return bool(opening and _REFUSAL.search(text[: opening[-1][1]]))


def declines(answer: str) -> bool:
    """Whether it refuses, and gives no answer after all."""
    return is_refusal(answer) and not _answers_anyway(answer)


def _answers_anyway(answer: str) -> bool:
    """Whether a refusal is only a hedge, as in "I am not sure, but it is 42"."""
    text = answer[:600].replace("’", "'")
    refusal = _REFUSAL.search(text)
    if not (contrast := refusal and _CONTRAST.search(text, refusal.end())):
        return False
    rest = text[contrast.end() :]
    clause = "".join(rest[start:end] for start, end in splitting.sentences(rest, line_breaks=True)[:1])
    return bool(regex.search(r"\w", clause)) and not (_REFUSAL.search(clause) or _DEFLECTION.search(clause))
