"""SymPy's tree of rules as steps, each with its own sub-problem."""

import re
from collections.abc import Iterator
from typing import Any

import sympy

from unmask.glassbox.integration.mathml import bracketed, mathml
from unmask.report.steps import Step

_NAMES = {
    "Constant": "A constant",
    "Power": "Power rule",
    "NestedPow": "Power rule",
    "Exp": "An exponential",
    "Reciprocal": "A reciprocal",
    "DontKnow": "No rule applies",
}


def value_of(rule: Any) -> Any:
    """SymPy ties some results to a range, not always rightly. They are checked on the whole domain instead."""
    return sympy.Add(rule.eval()).replace(
        lambda own: own.is_Piecewise and len(own.args) == 1, lambda own: own.args[0].expr
    )


class Narrator:
    def __init__(self, integrand: Any) -> None:
        taken = set(map(str, integrand.free_symbols))
        self._free = [letter for letter in "uvwzsrqp" if letter not in taken]
        self._letters: dict[Any, Any] = {}

    def _named(self, formula: Any) -> Any:
        """With a letter of its own for each variable that a substitution brought in."""
        formula = sympy.Integer(formula) if isinstance(formula, int) else formula
        for own in sorted(formula.atoms(sympy.Dummy) - self._letters.keys(), key=lambda own: own.dummy_index):
            letter = self._free.pop(0) if self._free else f"u{len(self._letters)}"
            self._letters[own] = sympy.Symbol("θ" if own.name == "theta" else letter)
        return formula.xreplace(self._letters)

    def posed(self, rule: str, detail: str, integrand: Any, x: Any, value: Any = None, depth: int = 0) -> Step:
        integrand, x = self._named(integrand), self._named(x)
        text = f"∫ ({integrand}) d{x}" if integrand.is_Add else f"∫ {integrand} d{x}"
        marked = f"<mo>∫</mo>{bracketed(integrand)}<mtext>\u2009d</mtext>{mathml(x)}"
        if value is not None:
            text, marked = f"{text} = {self._named(value)}", f"{marked}<mo>=</mo>{mathml(self._named(value))}"
        return Step(rule, detail, text, depth, marked)

    def checked(self, result: Any, integrand: Any, x: Any) -> Step:
        slope = f"<mfrac><mtext>d</mtext><mrow><mtext>d</mtext>{mathml(x)}</mrow></mfrac>{bracketed(result, True)}"
        text = f"d/d{x} ({result}) = {integrand}"
        return Step("Check", "Differentiate the result.", text, 0, f"{slope}<mo>=</mo>{mathml(integrand)}")

    def steps(self, rule: Any, depth: int = 0) -> Iterator[Step]:
        while type(rule).__name__ == "AlternativeRule":
            rule = next((own for own in rule.alternatives if not own.contains_dont_know()), rule.alternatives[0])
        title, detail, parts = self._describe(rule)
        value = None if rule.contains_dont_know() else value_of(rule)
        yield self.posed(title, detail, rule.integrand, rule.variable, value, depth)
        for part in parts:
            yield from self.steps(part, depth + 1)

    def _describe(self, rule: Any) -> tuple[str, str, list[Any]]:
        """A rule's name, how it is used here, and its sub-problems."""
        show, kind = self._named, type(rule).__name__.removesuffix("Rule")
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
                turns = ", then ".join(str(show(own.u)) for own in rule.parts_rules)
                detail = f"Differentiate {turns}. The integral comes back times {rule.coefficient}, so solve for it."
                return "By parts, in a cycle", detail, [own.v_step for own in rule.parts_rules]
            case "Rewrite" | "CompleteSquare":
                title = "Rewrite" if kind == "Rewrite" else "Complete the square"
                return title, f"The integrand is {show(rule.rewritten)}.", [rule.substep]
            case "Piecewise":
                cases = "; ".join(
                    "otherwise" if own in (True, sympy.true) else str(show(own)) for _, own in rule.subfunctions
                )
                return "By cases", f"In turn: {cases}.", [own for own, _ in rule.subfunctions]
        if kind in _NAMES:
            return _NAMES[kind], "", []
        return "A known integral", f"SymPy's {re.sub('(?<=[a-z])(?=[A-Z])', ' ', kind).lower()} rule.", []
