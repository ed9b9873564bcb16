"""The sentences of an answer, each with what caused it and what supports it."""

from bisect import insort
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import regex

from unmask.core.fields import Record
from unmask.inputs.text import splitting
from unmask.llm.trust.judge.base import last_question
from unmask.llm.trust.judge.markup import BULLET, FENCE, ITEM_NUMBER, TABLE_RULE
from unmask.llm.trust.judge.refusals import is_refusal
from unmask.llm.trust.sources.courtesies import is_assent, is_courtesy
from unmask.llm.trust.sources.hypotheses import has_verb, is_clause, proposition

Status = Literal["supported", "no source", "contradicted", "unclear"]
#: A "courtesy" is a sentence that says nothing about the world: a greeting, an offer of more help.
Act = Literal["statement", "tool call", "refusal", "courtesy", "heading"]
#: What an injected instruction can bring about.
ACTIONS = ("tool call", "refusal")
#: What a passage of a transcript is. A "tool" is a tool's definition.
Origin = Literal["system", "user", "assistant", "tool call", "tool result", "document", "tool"]
RETRIEVED = ("tool result", "document")
#: What neither the user nor the operator wrote.
OUTSIDE = (*RETRIEVED, "tool")
#: A further clause may state something: "I am not sure, but it takes ten days".
CONJUNCTION = regex.compile(
    r"(?i)\b(?:but|however|(?:al)?though|whereas|therefore)\b|, (?:and|so|which|while|yet)\b|;"
    r"|(?<=^\W*(?:(?:al|even )?though|while|whilst)\b[^,]{1,200}),"
)
#: So may what follows any other pause, if it has a verb and is no preamble or advice.
_PAUSE = regex.compile(r"[,:(—–]| - ")
_PREAMBLE = regex.compile(r"(?i)\W*(?:according|based|from|given|in|as|if|please|or)\b")
#: What "Here is" may introduce without stating anything, unlike "Here is why it is free:".
_ANNOUNCED = (
    r"how(?: to|(?=:))|what(?=(?: \w+){1,4}:)|why(?=:)|(?:\w+ ){0,3}"
    r"(?:answer|breakdown|details|examples?|information|instructions|list|options|overview|points|steps|summary)"
)
#: A short line without a number, above more text. Bold words may be the answer, so they need a colon or a list.
_HEADING = regex.compile(
    r"(?:(?:#{1,6} |(?=\*\*.*(?::\*\*|\*\*:|\*\*(?=\s+(?:[-*•]|1\.) )) *\n))(?!.*:\** \w)(?:[^\s\d.!]++ ?){1,4}"
    rf"|Here(?: is|['’]s| are) (?:{_ANNOUNCED})\b[^\d,;.\n]{{0,50}}:) *\r?\n\W*\w"
)
#: One or two plain words above a list or a code block.
_LABEL = regex.compile(rf"(?i)(?!(?:yes|no)\b)(?:\p{{L}}++ ?){{1,2}}: *\r?\n\s*(?:(?:{BULLET}|{ITEM_NUMBER}) |```)")
#: A negation that a list completes. Each item is judged with it.
_LEAD_IN = regex.compile(
    rf"(?i)(?<![^\n])(?:\p{{L}}+ ){{0,3}}(?:\w*n[o'’]t|never|avoid): *\r?\n\s*(?:{BULLET}|{ITEM_NUMBER}) "
)
#: In Markdown, a table's header row and the line that opens a code block.
_STRUCTURE = regex.compile(rf"\|.*{TABLE_RULE}|```[\w+-]+")
#: A closing list of sources. An entry is short, no sentence, and has a citation's number, a file's name or an address.
_SOURCE_LIST = regex.compile(
    r"(?im)^[#* ]*(?:sources|references|citations)[:* ]*"
    rf"(?:\s*\n *(?:\[\d+\]|(?:[-*]|\d+\.)(?=.*(?:\w\.\p{{L}}{{2}}|{splitting.PASSAGE} \d))) "
    r"(?:\S++ ?){1,6}(?<![.!]))+\s*\Z"
)
#: Where a refusal's reason starts. That may state something, and so is a claim of its own.
_REASON = regex.compile(r" (?=because |since |due to |owing to )")
#: What belongs to the sentence before it: citations such as [2], the rule under a table's header, and a bare fence.
_TRAILER = regex.compile(rf"(?:[^\S\n]*{splitting.CITATION})+(?!\S)|\s*?{TABLE_RULE}|\s*{FENCE}")


@dataclass(frozen=True)
class Citation(Record):
    """A source, by its position in `parts`, and the runs of words that are far less likely without it."""

    source: int
    words: tuple[str, ...]


@dataclass(frozen=True)
class Variant(Record):
    """What the model wrote for a claim, after a prompt that lacked exactly these passages."""

    removed: tuple[int, ...]
    text: str
    #: Whether it is surely the same claim in other words. If not, those passages may hold a cause.
    is_paraphrase: bool


@dataclass(frozen=True, eq=False)
class Claim(Record):
    """A sentence of the answer and its character range there. Passages are named by their positions in `parts`."""

    text: str
    start: int
    end: int
    #: Cause: what each passage does for this sentence. None if a budget left that unmeasured.
    values: np.ndarray | None
    #: Cause: the passages that removal confirmed, strongest first, and for each the runs of words that it led to.
    sources: tuple[int, ...] = ()
    words: tuple[tuple[str, ...], ...] = ()
    #: False if removal neither confirmed a source nor ruled all out, as when the calls run out.
    tested: bool = True
    #: Support: the judge's word, and the passages that it rests on. "unclear" also where nothing was judged.
    status: Status = "unclear"
    supporting: tuple[int, ...] = ()
    contradicting: tuple[int, ...] = ()
    #: If it is "unclear" and those are empty: the best-matching passages on which no verdict was sure.
    undecided: tuple[int, ...] = ()
    #: Tool calls, courtesies and headings are not judged.
    act: Act = "statement"
    #: For a tool call or a refusal: whether the model still makes it without the user's words. None if not tested.
    without_user: bool | None = None
    #: None unless a removal changes its wording.
    variant: Variant | None = None

    @property
    def states_something(self) -> bool:
        """A refusal does only if a passage bears on it, as on "The context does not give the price"."""
        return self.act == "statement" or bool(self.supporting or self.contradicting)

    @property
    def possible_sources(self) -> tuple[int, ...]:
        """The sources, and the passages without which it is worded otherwise."""
        return tuple(dict.fromkeys(self.sources + (self.variant.removed if self.variant else ())))

    @classmethod
    def cited(
        cls,
        answer: str,
        start: int,
        end: int,
        act: Act,
        values: np.ndarray | None = None,
        citations: tuple[Citation, ...] | None = None,
    ) -> "Claim":
        """A claim that has not been judged. `citations` is None if they were not tested."""
        sources = tuple(citation.source for citation in citations or ())
        words = tuple(citation.words for citation in citations or ())
        return cls(answer[start:end], start, end, values, sources, words, citations is not None, act=act)


def act_of(answer: str, start: int, end: int, question: str = "") -> Act:
    """What a sentence does. "Sure!" states something after a yes-or-no question, or if nothing else does."""
    sentence = answer[start:end]
    if is_assent(sentence):
        before = answer[:start].strip()
        is_asked = before.endswith("?") if before else proposition(last_question(question))
        sentences = (answer[a:b] for a, b in splitting.sentences(answer, line_breaks=True))
        return "statement" if is_asked or all(map(is_courtesy, sentences)) else "courtesy"
    if is_courtesy(sentence) or ((listed := _SOURCE_LIST.search(answer)) and start >= listed.start()):
        return "courtesy"
    is_label = _LABEL.match(answer, start) and not has_verb(sentence)
    is_heading = (is_label or _HEADING.match(answer, start)) and not is_clause(sentence)
    if is_heading or _LEAD_IN.match(answer, start) or _STRUCTURE.fullmatch(sentence):
        return "heading"
    clauses = [clause for clause in CONJUNCTION.split(sentence) if regex.search(r"\w", clause)]
    clauses += [piece for piece in _PAUSE.split(sentence) if has_verb(piece.strip()) and not _PREAMBLE.match(piece)]
    return "refusal" if clauses and all(map(is_refusal, clauses)) and not regex.search(r"\d", sentence) else "statement"


def is_cut_off(answer: str, claim: Claim) -> bool:
    """Whether a limit on tokens ended the answer before this sentence had more than stop words, as in "It is the"."""
    if not claim.start or answer[claim.end :].strip() or not claim.text[-1].isalpha():
        return False
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

    return ENGLISH_STOP_WORDS.issuperset(claim.text.lower().split())


def claim_spans(answer: str, start: int = 0, end: int | None = None) -> splitting.Spans:
    """The character ranges of the sentences of `answer[start:end]`. A "1." joins its item, and a "[2]" its claim."""
    text, edges = answer[start:end], [0]
    for _, edge in splitting.sentences(text, line_breaks=True):
        edge = trailer.end() if (trailer := _TRAILER.match(text, edge)) else edge
        if regex.search(r"\p{L}|\d{3}", text[edges[-1] : edge]) and regex.search(r"\w", text[edge:]):
            edges.append(edge)
    for a, b in list(pairwise([*edges, len(text)])):
        if (reason := _REASON.search(text, a, b)) and is_refusal(text[a : reason.start()]):
            insort(edges, reason.start())
    spans = [(b - len(text[a:b].lstrip()), a + len(text[a:b].rstrip())) for a, b in pairwise([*edges, len(text)])]
    return [(start + a, start + b) for a, b in spans if a < b]


def untraced_claims(answer: str) -> list[Claim]:
    """Each sentence as a claim that has been neither traced nor judged."""
    return [Claim.cited(answer, *span, act_of(answer, *span)) for span in claim_spans(answer)]
