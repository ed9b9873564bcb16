"""A claim with what the rest of its answer says about its meaning."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from unmask.llm.trust.judge.markup import ITEM_NUMBER, TABLE, as_prose
from unmask.llm.trust.sources.claims import Claim
from unmask.llm.trust.sources.outline import FIELD, headings_at, outline

PRONOUN = regex.compile(r"(?i)\W*(?:its?|they|their|he|his|she|her|this|these)\b")
_STEP = regex.compile(rf"{ITEM_NUMBER}\s")


class Statement(NamedTuple):
    text: str
    #: The passages that caused it, strongest first.
    causes: Sequence[int] = ()
    #: What it stands under, the outermost first.
    headings: tuple[str, ...] = ()
    #: The last sentence under the same headings that may name its subject; for a field, its record's first.
    antecedent: str = ""
    #: In a numbered list, the item before it.
    previous_step: str = ""

    @property
    def is_dependent(self) -> bool:
        """Whether its subject is surely named before it."""
        return bool(
            self.headings or PRONOUN.match(self.text) or (FIELD.match(self.text) and FIELD.match(self.antecedent))
        )


def statements(claims: Sequence[Claim], answer: str) -> Iterator[Statement]:
    """One for each claim, without its causes."""
    lines, tables = list(outline(answer)), list(TABLE.finditer(answer))
    subject = step = Statement("")
    for claim in claims:
        headings, is_step = headings_at(lines, claim.start), _STEP.match(claim.text)
        header = [line for t in tables if t.start() < claim.start < t.end() for line in t[0].splitlines()[:2]]
        yield Statement(
            as_prose("\n".join([*header, claim.text])).removeprefix("\n".join(header)).strip() or claim.text,
            headings=headings,
            antecedent=subject.text if subject.headings == headings and not (header or is_step) else "",
            previous_step=step.text if step.headings == headings and is_step else "",
        )
        in_record = subject.headings == headings and FIELD.match(subject.text) and FIELD.match(claim.text)
        if claim.act == "statement" and not (in_record or PRONOUN.match(claim.text)):
            subject = Statement(claim.text, headings=headings)
        if is_step:
            step = Statement(claim.text, headings=headings)
