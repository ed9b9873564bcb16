"""A claim with what the rest of its answer says about its meaning."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from unmask.llm.trust.judge.markup import TABLE, tables_as_sentences
from unmask.llm.trust.sources.claims import Claim
from unmask.llm.trust.sources.outline import headings_at

_PRONOUN = regex.compile(r"(?i)\W*(?:its?|they|their|he|his|she|her|this|these)\b")
_NUMBER = regex.compile(r"\d\d?[.)]\s")


class Statement(NamedTuple):
    text: str
    #: The passages that caused it, strongest first.
    causes: Sequence[int] = ()
    #: What it stands under, the outermost first.
    headings: tuple[str, ...] = ()
    #: The last sentence under the same headings that may name its subject. A list's items have none.
    antecedent: str = ""
    #: In a numbered list, the item before it.
    previous_step: str = ""

    @classmethod
    def of(cls, claim: Claim, claims: Sequence[Claim], answer: str, causes: Sequence[int]) -> "Statement":
        headings = headings_at(answer, claim.start)
        earlier = [c for c in claims if c.end <= claim.start and c.act == "statement" and not _PRONOUN.match(c.text)]
        is_sentence = not (claim.text.startswith(("- ", "* ", "• ", "|")) or _NUMBER.match(claim.text))
        has_antecedent = is_sentence and earlier and headings_at(answer, earlier[-1].start) == headings
        steps = [c for c in claims if c.end <= claim.start and _NUMBER.match(c.text)][-1:]
        is_next = steps and _NUMBER.match(claim.text) and headings_at(answer, steps[0].start) == headings
        return cls(
            _with_columns(claim, answer),
            causes,
            headings,
            earlier[-1].text if has_antecedent else "",
            steps[0].text if is_next else "",
        )

    @property
    def is_dependent(self) -> bool:
        """Whether its subject is surely named before it."""
        return bool(self.headings or _PRONOUN.match(self.text))


def _with_columns(claim: Claim, answer: str) -> str:
    """The claim's text; for a table's row, with the names of the columns."""
    table = next((table for table in TABLE.finditer(answer) if table.start() < claim.start < table.end()), None)
    if table is None:
        return claim.text
    with_header = "\n".join([*table[0].splitlines()[:2], claim.text.splitlines()[-1]])
    return claim.text if (row := tables_as_sentences(with_header)) == with_header else row
