"""SymPy's tree of rules as steps, each with its own sub-problem."""

import re
from collections.abc import Iterator
from typing import Any

import sympy

from unmask.glassbox.integration.mathml import mathml, parenthesized
from unmask.glassbox.integration.verification import compare
from unmask.report.steps import Step

_NAMES = {
    "Constant": "A constant",
    "Power": "Power rule",
    "NestedPow": "Power rule",
    "Exp": "An exponential",
    "Reciprocal": "A reciprocal",
    "DontKnow": "No rule applies",
}


def antiderivative(rule: Any) -> Any:
    """The rule's result, without the range that SymPy restricts some to: it is checked on the whole domain."""
    return sympy.Add(rule.eval()).replace(
        lambda node: node.is_Piecewise and len(node.args) == 1, lambda node: node.args[0].expr
    )


class StepWriter:
    def __init__(self, integrand: Any) -> None:
        self._problem, taken = integrand, set(map(str, integrand.free_symbols))
        self._free = [letter for letter in "uvwzsrqp" if letter not in taken]
        self._letters: dict[Any, Any] = {}

    def _rename_dummies(self, formula: Any) -> Any:
        """Give an unused letter to each variable that a substitution brought in."""
        formula = sympy.Integer(formula) if isinstance(formula, int) else formula
        for dummy in sorted(formula.atoms(sympy.Dummy) - self._letters.keys(), key=lambda dummy: dummy.dummy_index):
            letter = self._free.pop(0) if self._free else f"u{len(self._letters)}"
            self._letters[dummy] = sympy.Symbol("θ" if dummy.name == "theta" else letter)
        return formula.xreplace(self._letters)

    def integral_step(self, rule: str, detail: str, integrand: Any, x: Any, value: Any = None, depth: int = 0) -> Step:
        integrand, x = self._rename_dummies(integrand), self._rename_dummies(x)
        text = f"∫ ({integrand}) d{x}" if integrand.is_Add else f"∫ {integrand} d{x}"
        body = parenthesized(integrand) if integrand.is_Add else mathml(integrand)
        markup = f"<mo>∫</mo>{body}<mtext>\u2009d</mtext>{mathml(x)}"
        if value is not None:
            value = self._rename_dummies(value)
            text += f" = {value}"
            markup += f"<mo>=</mo>{mathml(value)}"
        return Step(rule, detail, text, depth, markup)

    def check_step(self, result: Any, integrand: Any, x: Any) -> Step:
        derivative = f"<mfrac><mtext>d</mtext><mrow><mtext>d</mtext>{mathml(x)}</mrow></mfrac>{parenthesized(result)}"
        text = f"d/d{x} ({result}) = {integrand}"
        return Step("Check", "Differentiate the result.", text, 0, f"{derivative}<mo>=</mo>{mathml(integrand)}")

    def steps(self, rule: Any, depth: int = 0) -> Iterator[Step]:
        while type(rule).__name__ == "AlternativeRule":
            rule = next(
                (option for option in rule.alternatives if not option.contains_dont_know()), rule.alternatives[0]
            )
        title, detail, parts = self._describe(rule)
        value = None if rule.contains_dont_know() else antiderivative(rule)
        integrand = rule.integrand if depth else self._problem
        # Some of SymPy's rules record an integrand that is off by a factor, or is in another variable.
        if depth and value is not None:
            derivative = value.diff(rule.variable)
            if derivative != integrand and not compare(derivative, integrand)[0]:
                integrand = sympy.factor(derivative)
        yield self.integral_step(title, detail, integrand, rule.variable, value, depth)
        for part in parts:
            yield from self.steps(part, depth + 1)

    def _describe(self, rule: Any) -> tuple[str, str, list[Any]]:
        """A rule's name, how it is used here, and its sub-problems."""
        show, kind = self._rename_dummies, type(rule).__name__.removesuffix("Rule")
        match kind:
            case "Add":
                return "Sum rule", "Integrate each term.", rule.substeps
            case "ConstantTimes":
                return "Constant factor", f"Take out {show(rule.constant)}.", [rule.substep]
            case "U":
                return "Substitute", f"Let {show(rule.u_var)} = {show(rule.u_func)}.", [rule.substep]
            case "TrigSubstitution":
                return "Substitute", f"Let {show(rule.variable)} = {show(rule.func)}.", [rule.substep]
            case "Parts":
                detail = f"Differentiate {show(rule.u)} and integrate {show(rule.dv)}, then subtract the new integral."
                return "By parts", detail, [rule.v_step, rule.second_step]
            case "CyclicParts":
                turns = ", then ".join(str(show(part.u)) for part in rule.parts_rules)
                detail = f"Differentiate {turns}. The integral comes back times {rule.coefficient}, so solve for it."
                return "By parts, in a cycle", detail, [part.v_step for part in rule.parts_rules]
            case "Rewrite" | "CompleteSquare":
                title = "Rewrite" if kind == "Rewrite" else "Complete the square"
                return title, f"The integrand is {show(rule.rewritten)}.", [rule.substep]
            case "Piecewise":
                cases = "; ".join(
                    "otherwise" if case in (True, sympy.true) else str(show(case)) for _, case in rule.subfunctions
                )
                return "By cases", f"In turn: {cases}.", [part for part, _ in rule.subfunctions]
        if kind in _NAMES:
            return _NAMES[kind], "", []
        return "A known integral", f"SymPy's {re.sub('(?<=[a-z])(?=[A-Z])', ' ', kind).lower()} rule.", []
