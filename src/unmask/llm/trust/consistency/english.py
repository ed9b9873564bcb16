"""The little English that it takes to compare short answers."""

import regex

from unmask.inputs.text import splitting


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP_WORDS = _set(
    "a an the is are was were be been being am do does did has have had it its this that these those there here of in "
    "on at by for as to with and i me my you your we our they them their he him his she her what which who whom when "
    "where how why answer called named known located situated also indeed course think believe tell please whether"
)
#: Words that change a name or number beside them. In their standard form.
QUALIFIERS = _set(
    "not yes nay or but if only except unless before after until since over under above below near outside from "
    "between beyond behind less more fewer least most almost nearly half twice double minus negative north south east "
    "west northern southern eastern western hundred thousand million billion trillion dozen former formerly once "
    "wrong false incorrect untrue myth unlikely doubt doubtful hardly rarely instead other opposite against "
    "maybe perhap possibly might sometime jr sr junior senior ii iii iv by"
)
#: The only words that one answer may add to another's name or number and still mean the same.
NEUTRAL = _set("city town country year name correct right exactly approximately about total")
MONTHS = _set("january february march april may june july august september october november december")
_NEGATIONS = _set("no not never neither nor none without pas nicht kein keine nao non nie niet inte ikke не нет")
_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_NUMBERS = {word: value for value, word in enumerate(f"{_UNITS} seventeen eighteen nineteen".split())}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBERS |= {word: 10 * value for value, word in enumerate(_TENS, 2)}
_COMPOUND = regex.compile(rf"(?i)\b({'|'.join(_TENS)})[- ]({'|'.join(_UNITS.split()[1:10])})\b")

FILLERS = regex.compile(
    r"(?i)\W*(?:(?:sure|well|ok|okay|alright|hm+|ah|oh|so|hi|hello|thanks|thank you|great|interesting|easy|"
    r"(?:certain|absolute|definite|sure|actual|basical|honest|obvious|clear|unfortunate|interesting)ly|"
    r"(?:that is )?(?:an? )?\w+ question|let (?:me|us) (?:think|see))\W*)?"
    r"|according to [\p{Ll} ]+"
)
YES_OR_NO = regex.compile(
    r"(?i)^\W*(?:(?P<yes>yes|yeah|yep)\b"
    r"|(?:no|nope)(?=\W*$|\s+(?:it|they|he|she|you|that|there)\b))"
)
CONTRAST = regex.compile(
    r"(?i)^\W*(?:but|however|although|though|or|in fact|in reality|unless|except"
    r"|(?:(?:that|this|it) is )?(?:per|only|provided|as long as))\b"
)
_RESTRICTION = r"per|for|if|when|while|only|unless|except|until|provided|assuming|each|every|daily|as long as"
_COMMENT = regex.compile(r"(?i)(?:which|where|because|and (?:is|was|has|it|he|she))\b")
_STATEMENT = regex.compile(r"(?i)^(?:it|they|he|she|you)\b|\b(?:is|are|was|were|has|have|do|does|did|can|will)\b")
_PLACE = regex.compile(r"(?:\p{Lu}[\p{L}.]*\W*)+")
RETRACTION = regex.compile(r"(?i)^\W*(?:wait|correction|i mean|on second thought|(?:the |my )?final answer)\b")
#: What stands between commas before the verb: "The capital, on the Seine, is Paris".
PARENTHETICAL = regex.compile(rf",(?![^,]*\b(?:not|or|but|{_RESTRICTION})\b) [^,]+, (?=(?:is|was)\b)")
YES_NO_QUESTION = regex.compile(
    r"(?i)^\W*(?:q(?:uestion)?: *)?(?:is|are|was|were|do|does|did|can|could|should|will|would|has|have|may|must)\b"
    r"(?!.*\b(?:what|which|who|when|where|how|why|name)\b)|\bwhether\b"
)
INNER_NAME = regex.compile(r"\s\p{Lu}\p{L}|\d")
_REFUSAL = regex.compile(
    r"(?i)\b(?:i|we) (?:\w+ly |just |am afraid i )?(?:(?:can|could|will|must) not|(?:must |have to )?(?:decline|refuse)"
    r"|do not (?:\w+ly )?(?:know|have|understand|recall|remember|feel)|have no (?:idea|information|way|access|clue)"
    r"|(?:am|are) (?:not (?:\w+ly )?(?:sure|able|certain|aware|allowed|familiar|going)|unable|unsure))\b"
    r"|\b(?:not enough|insufficient) (?:information|context)"
    r"|\bcan not (?:be (?:answered|determined)|help|assist|answer)"
    r"|\b(?:context|text|passage) does not (?:say|mention|provide|contain|specify)"
    r"|^\W*(?:unknown|n/a|no idea|no comment|not sure|unsure|do not know|sorry|i am sorry|idk)\W*$"
)
_OPTIONS = regex.compile(
    r"(?<=(?:\b(?P<item>[\p{Lu}\d]\w*), )*(?P<item>(?:\p{Lu}\w* )*[\w.]+),?) or "
    r"(?!not?\b)(?:an? |the |in )?(?P<item>[\w.]+(?: \p{Lu}\w*)*)"
)


def normalize_word(word: str) -> str:
    """One spelling for a number, a negation, and a noun's singular and plural."""
    if word in _NEGATIONS:
        return "not"
    if word in _NUMBERS:
        return str(_NUMBERS[word])
    if regex.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d+)?", word):
        word = word.replace(",", "")
    if regex.fullmatch(r"-?\d+\.\d+", word):
        return word.rstrip("0").rstrip(".")
    return regex.sub(r"(?<=\d)(?:st|nd|rd|th)$|(?<=\p{L}{2}[^\Wsui])s$", "", word)


def expand_contractions(text: str) -> str:
    """Without contractions, emphasis marks, the dots of initials, or numbers in two words."""
    text = regex.sub(r"\*\*|`", "", text.replace("’", "'").replace("−", "-"))
    text = regex.sub(r"\b(?:\p{Lu}\.){2,}", lambda match: match[0].replace(".", ""), text)
    text = _COMPOUND.sub(lambda match: str(_NUMBERS[match[1].lower()] + _NUMBERS[match[2].lower()]), text)
    for short, long in (
        (r"\bcan(?:'t|not)", "can not"),
        (r"\bwon't", "will not"),
        (r"n't", " not"),
        (r"'m", " am"),
        (r"'re", " are"),
        (r"'ve", " have"),
        (r"(?<=\w)'s", " is"),
    ):
        text = regex.sub(rf"(?i){short}\b", long, text)
    return text


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in splitting.sentences(text, line_breaks=True)]


def first_sentence(text: str) -> str | None:
    """The text up to its first full stop or line break after a word, once there is one."""
    if not (word := regex.search(r"\w", text)):
        return None
    return next((text[:end] for end in splitting.sentence_ends(text, line_breaks=True) if end >= word.end()), None)


def last_question(prompt: str) -> str:
    """The question itself. A context before it may well hold the answer's words."""
    last = sentences(prompt[-2000:])[-3:] or [""]
    questions = [sentence for sentence in last if sentence.endswith("?")]
    return questions[-1] if questions else last[-1]


def qualifies(clause: str, before: str) -> bool:
    """Whether a later clause of a sentence may narrow the claim, as "per day" does, and is no remark on it."""
    if _COMMENT.match(clause) or (_PLACE.fullmatch(clause) and not regex.search(r"\d|(?i:\b(?:yes|no)\b)", before)):
        return False
    return not _STATEMENT.search(clause) or bool(regex.search(rf"(?i)\b(?:{_RESTRICTION}|in|with|at)\b", clause))


def stem(word: str) -> str:
    """A form that most inflections of a verb share: "sink", "sank" and "sinking" all give "s_nk"."""
    return regex.sub(r"(?<=^[^aeiou]+)[aeiou]+(?=[^aeiou]+$)", "_", regex.sub(r"(?<=\w{3})(?:ing|ed|e)$", "", word))


def options(question: str) -> list[str]:
    """What a question with "or" offers."""
    return [item for match in _OPTIONS.finditer(question) for item in match.captures("item")]


def is_refusal(answer: str) -> bool:
    opening = " ".join(sentences(expand_contractions(answer[:600]))[:2])
    return bool(_REFUSAL.search(opening))
