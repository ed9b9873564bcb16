import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unmask
from unmask.cli.main import main
from unmask.core.errors import InputError
from unmask.glassbox import integrate
from unmask.glassbox.integration.parsing import parse
from unmask.glassbox.integration.result import Integral
from unmask.report.steps import Step

sympy = pytest.importorskip("sympy")
solving = pytest.importorskip("unmask.glassbox.integration.solving")
x, a = sympy.symbols("x a", real=True)
sin, cos, exp = sympy.sin, sympy.cos, sympy.exp


def solved(text):
    """In this process, which spares the worker's start."""
    fields = {"variable": "x"}
    for more in solving.solve(*parse(text)):
        fields |= more
    return Integral(**fields)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *((text, x * exp(x)) for text in ("x e^x", "x*exp(x)", "xe^x", "∫ x·e**x dx")),
        ("sin 2x cos x", sin(2 * x) * cos(x)),
        ("sin^2 x + sin(x)^2 + sinx^2", 2 * sin(x) ** 2 + sin(x**2)),
        ("-x^2^3", -(x**8)),
        ("3x² − 0.5", 3 * x**2 - sympy.S.Half),
        ("a x(x+1)/2", a * x * (x + 1) / 2),
        ("tan^-1 x", sympy.atan(x)),
        ("ln|x| + log10(x)", sympy.log(abs(x)) + sympy.log(x) / sympy.log(10)),
        ("e^-x √x", exp(-x) * sympy.sqrt(x)),
        *((text, sympy.log(x) / sympy.log(2)) for text in ("log2 x", "log_2(x)", "log₂x")),
        ("∫ x dx/(1+x²)", x / (1 + x**2)),
        ("dx/x", 1 / x),
        ("𝑥 e⁻ˣ + tg x", x * exp(-x) + sympy.tan(x)),
        ("2^x ln 2 + sin x/x + x^2a", 2**x * sympy.log(2) + sin(x) / x + x**2 * a),
    ],
)
def test_what_people_type(text, meant):
    assert solving.build(parse(text)[0]) == meant


@pytest.mark.parametrize(
    "text", ["", "x +", "(x", "x2", "foo(x)", "sinc(x)", "f(x)", "e^2x", "a t", "x.real", "__import__('os')", "(" * 99]
)
def test_what_is_unclear_is_refused(text):
    with pytest.raises(InputError):
        parse(text)


@pytest.mark.parametrize(
    "text",
    [
        *("e^ax", "x e^-kx", "2^3x", "x^1/2", "1/x(x+1)", "1/xlnx", "sin pi x", "cos omega t dt", "sin2(x)"),
        *("sin 2*x", "sin x/2", "log10x", "log_2^2 x", "lg x", "∫0^1 x dx", "∫₀¹ x dx"),
    ],
)
def test_what_people_mean_otherwise_than_precedence_says_is_refused(text):
    with pytest.raises(InputError):
        parse(text)


def test_a_constant_brings_in_no_complex_case():
    assert solved("1/(x^2+a^2)").result == "atan(x/Abs(a))/Abs(a)"


def test_an_equation_wraps_only_at_its_own_equals_sign():
    left, right = "<mrow><mi>a</mi><mo>=</mo><mn>0</mn></mrow>", "<mo>=</mo><mi>x</mi>"
    assert Step("", mathml=left + right).sides() == [left, right]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text() | st.lists(st.sampled_from([*"xe2.()^-+*/| ²√", "sin", "ln", "dx", "log2(", "1e3"])).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        assert isinstance(solving.build(parse(text)[0]), sympy.Expr)
    except InputError as error:
        assert str(error).endswith(".")


FORMULAS = st.recursive(
    st.sampled_from([x, a, sympy.pi, sympy.S(2), sympy.Rational(-3, 4)]),
    lambda inner: (
        st.builds(lambda f, p, q: f(p, q), st.sampled_from([sympy.Add, sympy.Mul]), inner, inner)
        | st.builds(lambda f, p: f(p), st.sampled_from([sin, exp, lambda p: (p + x) ** -2]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(FORMULAS)
def test_sympy_notation_reads_back(formula):
    assert sympy.expand(solving.build(parse(str(formula), "x")[0]) - formula) == 0


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("e^x sin x", "By parts, in a cycle"),
        ("sin 2x", "Substitute"),
        ("x^a", "Power rule"),
        ("1/(x^2-1)", "Constant factor"),
    ],
)
def test_rules_and_formulas(text, rule):
    result = solved(text)
    assert result.verified and rule in [step.rule for step in result.steps]
    for step in result.steps:
        assert ElementTree.fromstring(f"<math>{step.formula()}</math>")[0].tag in ("mo", "mfrac")


@pytest.mark.parametrize(
    ("formula", "read"),
    [
        (2 * 3**x, "2·3x"),
        (sympy.Si(x) - exp(x), "−ex+Si(x)"),
        (sympy.Piecewise((x, a < 0), (1, True)), "{xif\u00a0a<01otherwise"),
    ],
)
def test_a_drawn_formula_reads_as_it_is_meant(formula, read):
    step = solving.StepWriter(formula).integral_step("", "", x, x, formula)
    assert "".join(ElementTree.fromstring(f"<math>{step.sides()[-1]}</math>").itertext()) == f"={read}"


def test_no_rule():
    result = solved("x + x^x")
    assert (result.status, result.result, result.steps[-1].rule) == ("no rule", None, "No rule applies")


def test_a_wrong_result_is_withheld(monkeypatch):
    assert not solving.compare(x, abs(x))[0]
    monkeypatch.setattr(solving, "antiderivative", lambda rule: x**2 / 2 + x / 10**9)
    assert (solved("x").status, solved("x").result) == ("unverified", None)


@pytest.mark.parametrize("text", ["9^9^9^9", "1/0"])
def test_impossible_numbers(text):
    with pytest.raises(InputError):
        solved(text)


def test_work_that_never_ends_is_stopped_at_the_time_limit(monkeypatch):
    endless = "from unmask.glassbox.integration import solving as s; s.solve = lambda *_: any(iter(int, 1)); s.main()"
    run = subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda _, **settings: run([sys.executable, "-c", endless], **settings))
    result = integrate("x", time_limit=0.2)
    assert result.status == "timed out"
    assert "0.2 s" in result.reason


def test_the_command(tmp_path, capsys):
    assert main(["glassbox", "integrate", "x e^x", "-o", str(tmp_path / "i.json")]) == 0
    result = unmask.load(tmp_path / "i.json")
    assert result.result == "x*exp(x) - exp(x)" and "By parts" in capsys.readouterr().out
    assert [step.depth for step in result.steps] == [0, 0, 1, 1, 0] and "<msup>" in result.to_html()


def test_a_saved_formula_holds_no_other_markup():
    shown = Step("", mathml='<mi>x</mi><img src="x"><mi onclick="x">').formula()
    assert shown.startswith("<mi>x</mi>") and shown.count("<") == 2


@pytest.mark.parametrize("text", ["x/(x^2+1)", "1/(x^2+2x+5)", "atan x", "1/(1+e^x)"])
def test_every_step_is_a_true_equation(text):
    equations = [re.fullmatch(r"∫ (.*) d(\w) = (.*)", step.outcome).groups() for step in solved(text).steps[1:-1]]
    for integrand, variable, value in (map(sympy.sympify, equation) for equation in equations):
        assert sympy.simplify(value.diff(variable) - integrand) == 0
    assert len(equations) > 1
