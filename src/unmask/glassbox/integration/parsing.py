"""Read a formula as people type it. The result is a tree of plain tuples; nothing is ever run as code."""

import re
from dataclasses import dataclass
from typing import Any, NoReturn
from unicodedata import normalize

from unmask.core.errors import InputError, listing

#: ("number", digits), ("symbol", letter), ("constant", name), ("call", name, tree), or an operator and its operands.
Tree = tuple[Any, ...]

_TRIGONOMETRIC = ("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "coth", "sech", "csch")
#: Each spelling of a function, and SymPy's.
FUNCTIONS = {
    **{name: name for name in (*_TRIGONOMETRIC, "exp", "log", "sqrt", "cbrt", "erf")},
    **{prefix + name: f"a{name}" for name in _TRIGONOMETRIC for prefix in ("a", "arc")},
    **{"ln": "log", "abs": "Abs", "cosec": "csc", "tg": "tan", "ctg": "cot", "arctg": "atan", "arcctg": "acot"},
}
_AMBIGUOUS = ("lg", "sh", "ch", "th", "In")  # functions in some books, or a misread ln, and hardly ever products
_GREEK = {"alpha": "α", "beta": "β", "theta": "θ", "omega": "ω", "phi": "φ", "lambda": "λ", "sigma": "σ"}
_CONSTANTS = {"e": "E", "E": "E", "pi": "pi", "π": "pi"}
_NAMES = "|".join(sorted([*FUNCTIONS, *_GREEK, "pi"], key=len, reverse=True))
_PIECE = re.compile(f"(?ai:{_NAMES})|.")
_LETTER = "[A-Za-zα-ω]"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,3}(?![0-9]))?)"
    rf"|(?P<based>log_[0-9]+|log[0-9]+(?=\s*[(|]|\s+{_LETTER}))"
    rf"|(?P<word>{_LETTER}+)|(?P<mark>\*\*|[-+*/^()|])|(?P<other>\S)"
)
_SPELLINGS: dict[str, Any] = dict(zip("−–·⋅×÷[]{}", "--***/()()", strict=True)) | {"√": " sqrt", "∫": " "}
_SUPERSCRIPTS, _SUBSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺ᵃᵇᵏᵐⁿᵗˣʸ", "₀₁₂₃₄₅₆₇₈₉"
_ITALIC = "\U0001d400-\U0001d7ffℎⅇ"  # the letters that an equation editor copies
_DIFFERENTIAL = rf"(?:(?<!{_LETTER})d({_LETTER}|{'|'.join(_GREEK)})|d(x))"
_LONGEST, _DEEPEST = 1000, 40


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    #: No space comes before it.
    glued: bool = False


def parse(text: str, variable: str | None = None) -> tuple[Tree, str]:
    """The formula, and the letter to integrate over: the one given, that of a final dx, x, or the only one."""
    if len(text) > _LONGEST:
        raise InputError(f"The formula has {len(text):,} characters, and at most {_LONGEST:,} are read.")
    plain, named = _normalize(text)
    parser = _Parser(text, plain)
    tree = parser.formula()
    variable = _variable(variable, named, sorted({token.text for token in parser.tokens if token.kind == "symbol"}))
    for function, letters in parser.bare_arguments:
        if variable not in letters:  # as in sin pi x
            parser.unclear_argument(function)
    return tree, variable


def _normalize(text: str) -> tuple[str, str | None]:
    """The formula in ASCII operators and without its dx, and the variable that the dx names."""
    plain = re.sub(f"[{_SUPERSCRIPTS}]+", lambda match: f"^({normalize('NFKC', match[0])})", text)
    plain = re.sub(f"[{_SUBSCRIPTS}]+", lambda match: f"_{normalize('NFKC', match[0])}", plain)
    plain = re.sub(f"[{_ITALIC}]", lambda match: normalize("NFKC", match[0]), plain)
    if re.match(r"\s*∫\s*(_|-?[0-9.]+\^(-?[0-9.]+|pi|π)\s)", plain):
        raise InputError(f"{listing([text])} has limits, and only indefinite integrals are found. Leave them out.")
    plain = plain.translate(str.maketrans(_SPELLINGS)).strip()
    # At the end, or above a fraction's line as in x dx/(1 + x^2).
    if match := re.search(rf"\*?\s*{_DIFFERENTIAL}$", plain) or re.search(rf"\*?\s*{_DIFFERENTIAL}\s*(?=/)", plain):
        named = match[1] or match[2]
        return (plain[: match.start()].strip() or "1") + plain[match.end() :], _GREEK.get(named, named)
    return plain, None


def _variable(variable: str | None, named: str | None, letters: list[str]) -> str:
    if variable is not None:
        variable = _GREEK.get(str(variable), str(variable))
        if not re.fullmatch(_LETTER, variable) or variable in _CONSTANTS:
            raise InputError(f"The variable is one letter other than e, not {listing([variable])}.")
        if named not in (None, variable):
            raise InputError(f"The formula ends in d{named}, but the variable is {variable}. Drop one of them.")
    if chosen := variable or named:
        return chosen
    if len(letters) > 1 and "x" not in letters:
        raise InputError(f"The formula has the letters {listing(letters)}. End it with the variable: d{letters[-1]}.")
    return letters[0] if len(letters) == 1 else "x"


class _Parser:
    def __init__(self, typed: str, plain: str) -> None:
        self.typed, self.place, self.depth, self.bars = typed, 0, 0, 0
        self.tokens: list[_Token] = []
        #: Each function without brackets that a factor follows, and the tokens that were taken as its argument.
        self.bare_arguments: list[tuple[str, set[str]]] = []
        if re.search(rf"e\s*(\^|\*\*)\s*-?[0-9.]+{_LETTER}", plain):
            self.fail("it is unclear where an exponent ends. Write e^(2x), or e^2 * x")
        if re.search(r"(\^|\*\*)\s*-?1\s*/\s*[0-9]", plain):
            self.fail("it is unclear where an exponent ends. Write x^(1/2) for a root")
        if re.search(rf"log(2|10){_LETTER}", plain):
            self.fail("it is unclear whether the logarithm has a base. Write log2(x), or log(2x)")
        for match in _TOKEN.finditer(plain):
            kind, glued = str(match.lastgroup), plain[match.start() - 1 : match.start()].strip() != ""
            if kind == "other":
                self.fail(f"{listing([match[0]])} has no meaning in a formula")
            if kind == "word":
                self.tokens += self.split_word(match[0], glued, plain.startswith("(", match.end()))
            else:
                self.tokens.append(_Token(kind, match[0].replace("**", "^"), glued))
        self.tokens.append(_Token("end", ""))

    def fail(self, problem: str) -> NoReturn:
        raise InputError(f"Cannot read {listing([self.typed])}: {problem}.")

    def unclear_argument(self, function: str) -> NoReturn:
        self.fail(f"it is unclear where the argument of {function} ends. Put it in brackets")

    def split_word(self, word: str, glued: bool, called: bool) -> list[_Token]:
        """Letters that run together, as in xsinx. What looks more like an unknown name is refused."""
        tokens = []
        for index, piece in enumerate(_PIECE.findall(word)):
            name = piece.lower() if len(piece) > 1 else piece
            kind = "function" if name in FUNCTIONS else "constant" if name in _CONSTANTS else "symbol"
            tokens.append(_Token(kind, _GREEK.get(name, name), glued or index > 0))
        shape = "".join("f" if token.kind == "function" else "l" for token in tokens)
        unknown_call = called and shape[-1] == "l" and word[-1] != "x" and (len(shape) > 1 or word in "fgh")
        if "lll" in shape or unknown_call or word in _AMBIGUOUS:
            self.fail(f"{listing([word])} is not a known function. For a product, put * between the letters")
        if "dx" in word:
            self.fail("dx belongs at the end")
        return tokens

    @property
    def next(self) -> _Token:
        return self.tokens[self.place]

    def take(self, *marks: str) -> str | None:
        if self.next.kind != "mark" or self.next.text not in marks:
            return None
        self.place += 1
        return self.tokens[self.place - 1].text

    def unexpected(self, wanted: str) -> NoReturn:
        before = f" after {listing([self.tokens[self.place - 1].text])}" if self.place else ""
        self.fail(f"expected {wanted}{before}, but found {listing([self.next.text]) if self.next.text else 'the end'}")

    def formula(self) -> Tree:
        tree = self.sum()
        if self.next.kind != "end":
            self.unexpected("an operator")
        return tree

    def sum(self) -> Tree:
        terms = [self.product()]
        while sign := self.take("+", "-"):
            terms.append(self.product() if sign == "+" else ("-", self.product()))
        return ("+", *terms) if terms[1:] else terms[0]

    def product(self) -> Tree:
        factors = [self.signed()]
        while True:
            if mark := self.take("*", "/"):
                factors.append(self.signed() if mark == "*" else ("/", self.signed()))
            elif self.next.kind in ("symbol", "constant", "function", "based") or self.opens():
                if factors[-1][0] == "/" and factors[-1][1][0] != "number":
                    self.fail("it is unclear where a denominator ends. Write 1/(x(x+1)), or 1/x * (x+1)")
                factors.append(self.signed())
            else:
                return ("*", *factors) if factors[1:] else factors[0]

    def opens(self) -> bool:
        return self.next.text == "(" or (self.next.text == "|" and not self.bars)

    def signed(self) -> Tree:
        self.depth += 1
        if self.depth > _DEEPEST:
            self.fail(f"it is nested more than {_DEEPEST} deep")
        if sign := self.take("+", "-"):
            tree = self.signed() if sign == "+" else ("-", self.signed())
        else:
            tree = self.atom()
            if self.take("^"):
                tree = ("^", tree, self.signed())
                last = self.tokens[self.place - 1].kind
                loose = last in ("symbol", "constant") or last == tree[1][0] == "number"
                if loose and self.next.kind == "symbol" and self.next.glued:
                    self.fail("it is unclear where an exponent ends. Write e^(ax), or e^a * x")
        self.depth -= 1
        return tree

    def atom(self) -> Tree:
        if mark := self.take("(", "|"):
            outside, self.bars = self.bars, int(mark == "|")
            tree, self.bars = self.sum(), outside
            if not self.take(closing := ")" if mark == "(" else "|"):
                self.unexpected(repr(closing))
            return tree if mark == "(" else ("call", "Abs", tree)
        token = self.next
        if token.kind in ("mark", "end"):
            self.unexpected("a number, a letter or a function")
        self.place += 1
        if token.kind == "based":
            if self.next.text == "^":
                self.unexpected("the logarithm's argument")
            base = ("call", "log", ("number", token.text.lstrip("log_")))
            return "*", self.call("log"), ("/", base)
        if token.kind == "function":
            return self.call(FUNCTIONS[token.text])
        return token.kind, _CONSTANTS.get(token.text, token.text)

    def call(self, function: str) -> Tree:
        power = None
        if self.take("^"):
            negative = self.take("-")
            if self.next.kind != "number" and self.next.text != "(":
                self.unexpected("a number")
            power = ("-", self.atom()) if negative else self.atom()
        if power == ("-", ("number", "1")) and function in _TRIGONOMETRIC:
            function, power = f"a{function}", None
        argument = self.atom() if self.next.text in ("(", "|") else self.bare_argument(function)
        return ("^", ("call", function, argument), power) if power else ("call", function, argument)

    def bare_argument(self, function: str) -> Tree:
        """As in sin 2x: up to the next space, operator or function."""
        start, factors = self.place, [self.signed()]
        spaced = not self.tokens[start].glued  # sin 2 x is clear, but sin2 x may be a square
        while self.next.kind in ("symbol", "constant") and (self.next.glued or (spaced and factors[-1][0] == "number")):
            factors.append(self.signed())
        if self.next.text == "/" and self.tokens[self.place + 1].kind == "number" and function != "sqrt":
            self.unclear_argument(function)
        if (
            self.next.kind in ("symbol", "constant")
            or self.next.text == "("
            or (self.next.text == "*" and function != "sqrt")
        ):
            self.bare_arguments.append((function, {token.text for token in self.tokens[start : self.place]}))
        return ("*", *factors) if factors[1:] else factors[0]
