"""A computation step by step, as a block. Every glass box shows itself this way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape, unescape

from markupsafe import Markup

from unmask.report.blocks import Block
from unmask.report.words import printable

_TAG = re.compile("(</?m(?:row|i|n|o|text|frac|sqrt|root|sub|sup|subsup|under|over|underover|table|tr|td)>)")
_DEEPEST = 8  # levels that are indented; the numbers tell deeper ones apart


@dataclass(frozen=True)
class Step:
    #: What was done, in a few words.
    rule: str
    #: A sentence on how or why. Like `rule`, it may mark users' text with `words.name`.
    detail: str = ""
    #: What the step gave, shown letter for letter.
    outcome: str = ""
    #: 0 for a main step; one more than the step that it is part of.
    depth: int = 0
    #: The outcome as MathML without attributes, which the page shows in its place.
    mathml: str = ""

    def __post_init__(self) -> None:
        texts = self.rule, self.detail, self.outcome, self.mathml
        if not all(isinstance(text, str) for text in texts) or type(self.depth) is not int or not 0 <= self.depth < 999:
            raise TypeError("a step holds texts and a depth.")

    @property
    def indent(self) -> int:
        return min(self.depth, _DEEPEST)

    def sides(self) -> list[Markup]:
        """`formula`, cut before each equals sign that is inside nothing, so that a long equation can wrap."""
        sides, depth = [""], 0
        for piece in re.split(r"(<mo>=</mo>|<[^>]*>)", self.formula()):
            if piece == "<mo>=</mo>":
                if not depth:
                    sides.append("")
            elif piece.startswith("<"):
                depth += -1 if piece.startswith("</") else 1
            sides[-1] += piece
        return list(map(Markup, sides))

    def formula(self) -> Markup:
        """`mathml` with all but the bare tags of a formula escaped, since it may come from a file."""
        pieces = enumerate(_TAG.split(self.mathml))
        return Markup("".join(text if i % 2 else escape(printable(unescape(text))) for i, text in pieces))


@dataclass(frozen=True, eq=False)
class Steps(Block):
    steps: tuple[Step, ...]

    def numbered(self) -> Iterator[tuple[str, Step]]:
        """Each step with its number, such as 2.1."""
        counts: list[int] = []
        for step in self.steps:
            counts = [*counts, 0][: step.depth + 1]
            counts[-1] += 1
            yield ".".join(map(str, counts)), step

    def sentences(self) -> list[str]:
        rows = [
            (f"{'  ' * step.indent}{number}", f"{step.rule}:", step.detail, printable(step.outcome))
            for number, step in self.numbered()
        ]
        return [" ".join(filter(None, row)) for row in rows]
