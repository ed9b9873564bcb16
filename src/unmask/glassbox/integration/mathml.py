"""SymPy's presentation MathML, adjusted where a browser's drawing of it would mislead."""

import re
from typing import Any

import sympy
from sympy.printing.mathml import MathMLPresentationPrinter

_TIMES = "<mo>&InvisibleTimes;</mo>"
_GLYPHS = {_TIMES: "<mtext>\u2009</mtext>", "&ExponentialE;": "e", "&ImaginaryI;": "i", "<mo>-": "<mo>−"}


class _Printer(MathMLPresentationPrinter):
    def mathml_tag(self, formula: Any) -> str:
        """Keep a function's capitals: Si and si are different functions."""
        tag, name = super().mathml_tag(formula), type(formula).__name__
        return name if isinstance(formula, sympy.Function) and tag == name.lower() else tag

    def _print_Piecewise(self, formula: Any) -> Any:
        """A table of cases. SymPy prints a call of "piecewise"."""
        rows = []
        for value, condition in formula.args:
            when = [self._node("mtext", "if\u00a0"), self._print(condition)]
            cell = self._node("mtd", *([self._node("mtext", "otherwise")] if condition == sympy.true else when))
            rows.append(self._node("mtr", self._node("mtd", self._print(value)), cell))
        return self._node("mrow", self._node("mo", "{"), self._node("mtable", *rows))

    def _node(self, tag: str, *children: Any) -> Any:
        node = self.dom.createElement(tag)
        for child in children:
            node.appendChild(self.dom.createTextNode(child) if isinstance(child, str) else child)
        return node


def mathml(formula: Any) -> str:
    """The formula as one element."""
    markup = re.sub(f"{_TIMES}(?=(?:<msup>)*<mn>)", "<mo>·</mo>", _Printer().doprint(formula))  # or 2·3ˣ reads 23ˣ
    for entity, glyph in _GLYPHS.items():
        markup = markup.replace(entity, glyph)
    return markup


def parenthesized(formula: Any) -> str:
    return f"<mrow><mo>(</mo>{mathml(formula)}<mo>)</mo></mrow>"
