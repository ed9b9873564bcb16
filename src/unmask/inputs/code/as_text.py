"""Source code in parts, for a model that reads text."""

from dataclasses import replace
from typing import Any

import numpy as np

from unmask.core.model import Model
from unmask.core.protocols import tokenize
from unmask.inputs.base import Perturbed, keep_most
from unmask.inputs.code.program import Code
from unmask.inputs.text import splitting
from unmask.inputs.text.parts import TextParts, filler_of

_OPERATORS = frozenset("+-*/%&|^<>=!.:#")


def code_fields(code: Code, spans: splitting.Spans) -> dict[str, Any]:
    """The fields that let an Explanation show code."""
    ends = code.line_of(np.array(spans) - [0, 1]).tolist()
    lines = tuple(f"line {first}" if first == last else f"lines {first} to {last}" for first, last in ends)
    return {"text": code.source, "spans": tuple(spans), "data": lines, "language": code.language, "path": code.path}


class CodeTextParts(TextParts):
    """What is left keeps its line breaks and its indentation, and no two tokens run together."""

    def __init__(
        self, model: Model, code: Code, background: Any, unit: str, spans: splitting.Spans | None = None
    ) -> None:
        spans, filler, tokens = spans or code.spans(unit), filler_of(background), tokenize(model, code.source)
        first, end = seen = tokens.seen if tokens else (0, len(code.source))
        inside = [(max(a, first), min(b, end)) for a, b in spans if a < end and b > first]
        super().__init__(code.source, seen, inside, unit, filler)
        self.follow_window(model, tokens)
        self.code, self._model = code, model
        self.removal = self.removal if filler else "deleted from the source, which need not compile afterwards"
        self._breaks = np.array(["\n" in gap or "\r" in gap for gap in self._gaps[:-1]])

    def join(self, mask: np.ndarray) -> str:
        gaps, pieces, last = self._gaps, list[str](), -1
        # The latest line break before each part brings the indentation of that part's own line.
        latest = np.maximum.accumulate(np.where(self._breaks, np.arange(len(mask)), 0)).tolist()
        for i in range(len(mask)) if self._filler else np.flatnonzero(mask).tolist():
            piece, gap = self.labels[i] if mask[i] else self._filler, gaps[latest[i] if latest[i] > last else i]
            if last < 0 and latest[i]:
                gap = gap.replace("\r", "\n").rpartition("\n")[2]
            elif last >= 0 and not gap and (i > last + 1 or not (mask[i] and mask[last])):
                fuses = splitting.would_fuse(pieces[-1], piece) or {pieces[-1][-1], piece[0]} <= _OPERATORS
                gap = " " if fuses else ""
            pieces += [gap, piece]
            last = i
        return "".join(pieces) + gaps[-1]

    def drop_parts(self, rng: np.random.Generator) -> Perturbed | None:
        """The code without a few random parts. The others keep their spans, which a new parse might change."""
        if (size := len(self.labels)) < 3:
            return None
        kept = keep_most(size, rng)
        text = CodeTextParts(self._model, self.code, None, self.unit, self._spans).join(kept)
        spans, end = [], 0
        for index in np.flatnonzero(kept):
            start = text.index(self.labels[index], end)
            spans.append((start, end := start + len(self.labels[index])))
        other = CodeTextParts(self._model, code := replace(self.code, source=text), self._filler, self.unit, spans)
        return Perturbed(code, other, np.flatnonzero(kept)[: len(other.labels)])

    def describe(self) -> dict[str, Any]:
        return super().describe() | code_fields(self.code, self._spans)
