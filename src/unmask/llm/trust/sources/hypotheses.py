"""How a sentence of an answer is put to a judge: alone, with its question, or as a yes or no. The cues are English."""

from typing import NamedTuple

import regex

from unmask.llm.trust.judge import literals
from unmask.llm.trust.judge.base import Relation
from unmask.llm.trust.judge.refusals import NEGATION, is_refusal
from unmask.llm.trust.sources.courtesies import ASSENT

_SHORT_ANSWER, _MAY_BE_SENTENCE = 8, 6  # words
_AUXILIARY = r"is|are|am|was|were|do|does|did|has|have|had|can|could|will|would|should|may|must"
#: A pronoun as the subject, an auxiliary, a table's row, or an inflected verb or plural subject before another word.
_VERB = regex.compile(
    rf"(?i:^(?:i|you|we|they|it|he|she) )| (?:{_AUXILIARY}|cannot)\b|: [^:]+, (?:not |[^:]+: )"
    r"| \p{Ll}{2,}(?:s|ed) (?!(?:of|and|or) )|^\p{L}{3,}s (?!(?:of|and|or|in|for|from|with) )\p{Ll}"
)
_CLAUSE = regex.compile(
    rf"(?i)\W*+(?!(?:wh(?:at|o|y|en|ere|ich)|how|here|if|{_AUXILIARY})\b|.*\?)"
    rf"(?:no |(?:\S+ ){{1,2}}(?:{_AUXILIARY}|cannot) \w)"
)
_PREPOSITION = regex.compile(
    r"(?i)(?:only )?(?:in|on|at|by|for|from|to|with|within|after|before|between|during|because|when|if|once)\b"
)
_WARNING = regex.compile(r"(?i)\b(?:avoid|don['’]?ts|prohibited|forbidden|banned|excluded|exclusions|false|myths?)\b")
_YES_OR_NO = regex.compile(rf"(?i)(?:(no)|yes|{ASSENT})(?:$|\s*[,.;:!—–-]\s*)")
#: Direct or indirect. "Can you tell me" is a request, and "Do not" an order.
_POLAR_QUESTION = regex.compile(
    rf"(?i)(?:(?:^|, )(?:{_AUXILIARY}) "
    r"(?!not |you (?:please|know|tell|explain|help|give|show|list|summari|describe|find))"
    r"|\b(?:me|us|know|wonder\w*|check|confirm) (?:if|whether) )([^,?]+?)[?.]?$|^([^?]+), (?:right|correct)\?$"
)
#: A no may agree with "Is it not free?", and a yes to "By card or in cash?" does not say which.
_AMBIGUOUS = regex.compile(
    r"(?i)^(?:(?!\b(?:if|when|unless|because|that|which|who)\b).)*?(?:\b(?:not|never|or)|n['’]t)\b"
)


def needs_question(claim: str, position: int, is_quote: bool) -> bool:
    """Whether a claim may be a bare answer: a short opening, a short item of a list, or a word or two.

    A whole sentence stands alone, unless it opens with a yes or a no. It has a verb, or quotes a passage's sentence.
    """
    words = len(regex.findall(r"\w\S*", claim))
    is_finished = claim.endswith((".", "!")) and has_verb(claim)
    is_sentence = words > 2 and (is_quote or is_finished) and not _PREPOSITION.match(claim)
    if words > _SHORT_ANSWER or is_refusal(claim) or (is_sentence and not _YES_OR_NO.match(claim)):
        return False
    return position == 0 or words <= 2 or (words <= _SHORT_ANSWER // 2 and not regex.search(r"\p{P}$", claim))


def has_verb(text: str) -> bool:
    return bool(_VERB.search(text))


def may_stand_alone(claim: str) -> bool:
    """Whether a bare answer may assert something by itself: an order of several words, or a setting with its value."""
    return len(claim.split()) >= _MAY_BE_SENTENCE or bool(regex.search(r"\p{L}(?:: | ?= ?)\S", claim))


def negates(heading: str) -> bool:
    """Whether the items under it mean their opposite, as under "Never:" or "What to avoid"."""
    return bool(NEGATION.search(heading) or _WARNING.search(heading))


def is_clause(heading: str) -> bool:
    """Whether a heading asserts something: "Refunds are free" and "No refunds", but not "What is covered"."""
    return bool(_CLAUSE.match(heading))


def proposition(question: str) -> str:
    """What a yes to the question asserts: its words without the opening verb. Empty if it asks for no yes or no."""
    asked = _POLAR_QUESTION.search(question)
    return f"{asked[1] or asked[2]}." if asked else ""


class YesOrNo(NamedTuple):
    """An opening yes or no, which an entailment model passes over, and so is judged by the question's proposition."""

    is_yes: bool
    #: Empty if the question has none that a yes asserts and a no denies.
    proposition: str
    #: What follows it in its sentence.
    rest: str

    @classmethod
    def of(cls, claim: str, question: str) -> "YesOrNo | None":
        opening = _YES_OR_NO.match(claim)
        asked = "" if _AMBIGUOUS.match(proposition(question)) else proposition(question)
        return cls(not opening[1], asked, claim[opening.end() :]) if opening else None

    def relation(self, premise: str, to_proposition: Relation, to_rest: Relation) -> Relation:
        """A model finds a contradiction wherever a detail differs, so that decides nothing without a negation."""
        agrees = to_proposition == ("entailment" if self.is_yes else "contradiction")
        opposes = to_proposition == ("contradiction" if self.is_yes else "entailment")
        needs_arithmetic = literals.differ(premise, self.proposition)
        is_sure = to_proposition == "entailment" or (NEGATION.search(premise) and not needs_arithmetic)
        if opposes and is_sure:
            return "contradiction"
        if self.rest:
            return "unclear" if to_rest == "entailment" and (opposes or needs_arithmetic) else to_rest
        return "entailment" if agrees and is_sure else "unclear"
