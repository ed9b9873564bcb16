"""SymPy's formulas as MathML Core, which browsers draw with no script or download."""

from html import escape
from typing import Any

import sympy

_LETTERS = {sympy.E: "e", sympy.pi: "π", sympy.I: "i"}
_SIGNS = {"==": "=", "!=": "≠", "<=": "≤", ">=": "≥"}
_THIN = "<mtext>\u2009</mtext>"


def mathml(formula: Any) -> str:
    """One element."""
    if formula.is_Symbol or formula in _LETTERS:
        return f"<mi>{escape(_LETTERS.get(formula, str(formula)))}</mi>"
    if formula.is_Integer and formula >= 0:
        return f"<mn>{formula}</mn>"
    if formula.is_Add:
        first, *rest = formula.as_ordered_terms()
        signed = ((own.as_coeff_Mul()[0].is_negative, own) for own in rest)
        return _row(
            mathml(first),
            *(_mark("−") + bracketed(-own) if minus else _mark("+") + mathml(own) for minus, own in signed),
        )
    if formula.is_Rational or formula.is_Mul or (formula.is_Pow and _below(formula)):
        return _product(formula)
    if formula.is_Pow and formula.exp == sympy.S.Half:
        return f"<msqrt>{mathml(formula.base)}</msqrt>"
    if formula.is_Pow or isinstance(formula, sympy.exp):
        base, power = formula.base, formula.exp
        if base.is_Function and not isinstance(base, sympy.exp | sympy.Abs | sympy.Piecewise) and power.is_Integer:
            return _call(base, power)
        bare = base.is_Symbol or base in _LETTERS or (base.is_Integer and base >= 0)
        return f"<msup>{mathml(base) if bare else bracketed(base, True)}{mathml(power)}</msup>"
    if formula.is_Piecewise:
        rows = (
            f"<mtr><mtd>{mathml(own)}</mtd><mtd>{_condition(condition)}</mtd></mtr>" for own, condition in formula.args
        )
        return _row(_mark("{"), f"<mtable>{''.join(rows)}</mtable>")
    if formula.is_Relational:
        return _row(mathml(formula.lhs), _mark(_SIGNS.get(formula.rel_op, formula.rel_op)), mathml(formula.rhs))
    if isinstance(formula, sympy.Abs):
        return _row(_mark("|"), mathml(formula.args[0]), _mark("|"))
    if isinstance(formula, sympy.Function):
        return _call(formula)
    return f"<mtext>{escape(str(formula))}</mtext>"


def bracketed(formula: Any, always: bool = False) -> str:
    return _row(_mark("("), mathml(formula), _mark(")")) if always or formula.is_Add else mathml(formula)


def _row(*parts: str) -> str:
    return f"<mrow>{''.join(parts)}</mrow>"


def _mark(sign: str) -> str:
    return f"<mo>{escape(sign)}</mo>"


def _condition(condition: Any) -> str:
    return "<mtext>otherwise</mtext>" if condition == sympy.true else f"<mtext>if\u00a0</mtext>{mathml(condition)}"


def _below(factor: Any) -> bool:
    return bool(factor.is_Pow and factor.exp.is_Rational and factor.exp < 0)


def _product(formula: Any) -> str:
    number, rest = formula.as_coeff_Mul(rational=True)
    factors = [own for own in rest.as_ordered_factors() if own != 1]
    above = [sympy.Integer(abs(number.p))] * (abs(number.p) != 1) + [own for own in factors if not _below(own)]
    below = [sympy.Integer(number.q)] * (number.q != 1) + [own.base**-own.exp for own in factors if _below(own)]

    def side(parts: list[Any]) -> str:
        if len(parts) <= 1 and below:
            return mathml(parts[0] if parts else sympy.S.One)
        written = [bracketed(own) for own in parts or [sympy.S.One]]
        gaps = [_mark("·") if own.is_Pow and own.base.is_Integer else _THIN for own in parts[1:]]
        return _row(written[0], *(gap + own for gap, own in zip(gaps, written[1:], strict=True)))

    body = f"<mfrac>{side(above)}{side(below)}</mfrac>" if below else side(above)
    return _row(_mark("−"), body) if number < 0 else body


def _call(formula: Any, power: Any = None) -> str:
    name = f"<mi>{escape(type(formula).__name__)}</mi>"
    arguments = _row(_mark("("), _mark(",").join(map(mathml, formula.args)), _mark(")"))
    return _row(name if power is None else f"<msup>{name}{mathml(power)}</msup>", arguments)
