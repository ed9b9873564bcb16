"""The worker: build the formula, apply the rules, and check the result. It reports in lines of JSON."""

import faulthandler
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import sympy
from sympy.integrals.manualintegrate import integral_steps

from unmask.core.errors import InputError
from unmask.glassbox.integration.parsing import Tree
from unmask.glassbox.integration.rules import StepWriter, antiderivative
from unmask.glassbox.integration.verification import compare

_MOST_BITS = 10_000
_ABSOLUTE_VALUE_NOTE = (
    "Where the argument of a logarithm is negative, take its absolute value: that changes only the constant."
)
_CONSTANTS_NOTE = (
    "The other letters are constants other than 0. Values that make a denominator zero need working out apart."
)


def build(tree: Tree) -> Any:
    match tree:
        case ("number", digits):
            return sympy.Rational(digits)
        case ("symbol", letter):
            return sympy.Symbol(letter, real=True)
        case ("constant", name):
            return getattr(sympy, name)
        case ("call", name, argument):
            return getattr(sympy, name)(build(argument))
    operator, operands = tree[0], [build(operand) for operand in tree[1:]]
    if operator in "+*":
        return (sympy.Add if operator == "+" else sympy.Mul)(*operands)
    if operator in "-/":
        return -operands[0] if operator == "-" else 1 / operands[0]
    base, power = operands
    factor = base.as_coeff_Mul()[0]
    if (
        power.is_Rational
        and factor.is_Rational
        and abs(power) * (max(abs(factor.p), factor.q).bit_length() - 1) > _MOST_BITS
    ):
        raise InputError("A power in the formula is a number of thousands of digits. Use a smaller one.")
    return base**power


def solve(tree: Tree, variable: str) -> Iterator[dict[str, Any]]:
    """Fields of an Integral, each set better than the last, so that running out of time loses little."""
    integrand, x = build(tree), sympy.Symbol(variable, real=True)
    if integrand.has(sympy.zoo, sympy.nan, sympy.oo, -sympy.oo):
        raise InputError("The formula is undefined: it divides by zero, or the like. Check it.")
    # Otherwise a constant that may be zero brings in a second case, in complex numbers, for 1/(x^2 + a^2).
    integrand = integrand.xreplace(
        {symbol: sympy.Symbol(symbol.name, nonzero=True) for symbol in integrand.free_symbols - {x}}
    )
    writer = StepWriter(integrand)
    steps = [writer.integral_step("Read the problem", "", integrand, x)]
    yield {"integrand": str(integrand), "steps": list(map(asdict, steps))}
    rule = integral_steps(integrand, x)
    steps += writer.steps(rule)
    if rule.contains_dont_know():
        reason = "These rules cannot solve it, or a part of it. That does not prove that it has no closed form."
        yield {"status": "no rule", "reason": reason, "steps": list(map(asdict, steps))}
        return
    result = antiderivative(rule)
    derivative = result.diff(x)
    passed, reason = compare(derivative, integrand)
    if not passed:
        yield {"status": "unverified", "reason": reason, "steps": list(map(asdict, steps))}
        return
    steps.append(writer.check_step(result, integrand, x))
    notes = []
    new_logs = result.atoms(sympy.log) - integrand.atoms(sympy.log)
    if any(log.args[0].has(x) and not log.args[0].is_nonnegative for log in new_logs):
        notes.append(_ABSOLUTE_VALUE_NOTE)
    if integrand.free_symbols - {x}:
        notes.append(_CONSTANTS_NOTE)
    yield {
        "status": "solved",
        "result": str(result),
        "reason": reason,
        "steps": list(map(asdict, steps)),
        "notes": notes,
    }
    gap = derivative - integrand
    if gap == 0 or (sympy.count_ops(gap) < 80 and sympy.simplify(gap) == 0):
        yield {"reason": f"The derivative minus the integrand simplifies to 0. {reason}"}


def main() -> None:
    tree, variable, seconds = json.load(sys.stdin)
    faulthandler.dump_traceback_later(seconds, exit=True)  # a thread in C, which no long multiplication can hold up
    try:
        for fields in solve(tree, variable):
            print(json.dumps(fields), flush=True)
    except InputError as error:
        print(json.dumps({"refusal": str(error)}), flush=True)
    faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
