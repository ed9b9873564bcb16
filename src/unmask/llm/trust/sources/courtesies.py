"""Recognise an English sentence that states nothing. The whole of it must be stock phrases, so no fact hides in one."""

import regex

ASSENT = r"sure(?: thing)?|of course|certainly|absolutely|ok(?:ay)?|no problem"
_ANY_MORE = (
    r"(?:any(?:thing)?|some(?:thing)?)?(?: ?(?:else|other|more|further|additional))?"
    r"(?: ?(?:questions?|help|assistance|information|details|clarification)(?: or concerns)?)?"
)
_IF_NEEDED = rf"if (?:you (?:have|need|want|would like)|you'd like|there(?: is|'s| are)) {_ANY_MORE}"
_HELP = r"(?:help|assist)(?: you)?(?: with(?: that| this)?)?(?: today| further)?"
_PHRASES = (
    ASSENT,
    r"(?:hi|hello|hey)(?: there)?|good (?:morning|afternoon|evening)|(?:best|kind) regards|you(?:'re| are) welcome",
    r"have a (?:good|great|nice) day|(?:that(?:'s| is) an? )?(?:good|great|excellent) question",
    r"(?:thanks|thank you)(?: for (?:asking|reaching out|your (?:question|message|patience)))?",
    rf"(?:(?:i'm|i am|i'd be|i would be|i'll be) )?(?:happy|glad) to {_HELP}|i can (?:{_HELP}|answer that)",
    r"(?:i )?hope (?:this|that|it) (?:helps|answers your question)",
    rf"{_IF_NEEDED}|(?:please |just )?(?:(?:feel free|don't hesitate|do not hesitate) to )?"
    rf"(?:let me know|ask|reach out)(?: {_IF_NEEDED})?",
    rf"(?:is there )?anything else(?: (?:that )?i can {_HELP})?|(?:how )?(?:can|may) i {_HELP}(?: anything else)?",
    rf"(?:would you like|do you (?:want|need|have))(?: to know)? {_ANY_MORE}",
    r"here(?:'s| is| are) (?:what i found|(?:a|the|your) (?:short |brief |quick )?(?:answer|summary|details|steps))",
    r"(?:sources?|references?|citations?)(?::(?:[ ,]*\[\^?\d+\])*)?",
)
_PHRASE = regex.compile("|".join(_PHRASES))
_BREAK = regex.compile(r"[,;.!?—–](?! ?\[)| and | - ")
_LONGEST = 200  # characters


def is_courtesy(sentence: str) -> bool:
    clauses = _clauses(sentence)
    return len(sentence) <= _LONGEST and bool(clauses) and all(map(_PHRASE.fullmatch, clauses))


def is_assent(sentence: str) -> bool:
    """Whether it is no more than "Sure!" or its like, which can answer a question."""
    return {bool(regex.fullmatch(ASSENT, clause)) for clause in _clauses(sentence)} == {True}


def _clauses(sentence: str) -> list[str]:
    text = regex.sub(r"[*#_\p{So}\ufe0f]", "", sentence.casefold().replace("’", "'"))
    return [clause for piece in _BREAK.split(text) if (clause := piece.strip().rstrip(":"))]
