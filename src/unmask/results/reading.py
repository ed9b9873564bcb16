"""Say in plain words what an explanation's numbers support, and nothing more."""

from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from unmask.report.words import label, name, number, percent, plural, series

if TYPE_CHECKING:
    from unmask.results.explanation import Explanation, Label

Z95 = 1.96
#: Methods whose values say how the output would respond to a nudge, not what a part contributed.
_SENSITIVITIES = ("gradient", "smoothgrad")
#: A part under this share of the strongest is not worth a sentence.
_SLIGHT = 0.05
_WARNINGS = {
    "weak": "These reasons match the model only in part.",
    "unfaithful": "These reasons failed the check, and may have little to do with how the model decided.",
    "inconclusive": "The check could not confirm these reasons.",
    None: "These reasons have not been checked.",
}


class Reading:
    """One explanation, ranked and put into words."""

    def __init__(self, explanation: Explanation) -> None:
        self.e = e = explanation
        self.sizes = np.abs(e.values, dtype=float)
        self.order = np.argsort(-self.sizes, kind="stable")
        self.errors = np.zeros(len(e.parts)) if e.errors is None else e.errors
        #: The largest size of a value; zero when all are rounding noise beside the output.
        self.peak = float(self.sizes.max()) if self.sizes.max() > 1e-14 * abs(e.output) else 0.0
        # The largest of many noisy values always looks real, so the 5% risk is shared among the parts.
        self.clear = self.sizes > NormalDist().inv_cdf(1 - 0.025 / len(e.parts)) * self.errors
        self.sensitivity = e.method in _SENSITIVITIES
        self.classifies = e.prediction is not None and e.target is not None
        self.verdict = e.check.verdict if e.check else None
        self.unit, self.units = label(e.unit), plural(label(e.unit))
        self.shortfall = e.output - e.base - float(e.values.sum())
        self.adds_up = e.additive and abs(self.shortfall) <= 0.005 * self.sizes.sum() + 1e-9 * abs(e.output)

    @property
    def sides(self) -> tuple[str, str]:
        """What a negative and a positive value mean."""
        if self.sensitivity:
            score = f"the score for {_class(self.e.target)}" if self.classifies else "the output"
            return "an increase lowers it", f"an increase raises {score}"
        if self.classifies:
            return f"against {_class(self.e.target)}", f"toward {_class(self.e.target)}"
        return "lowers the output", "raises the output"

    def answer(self) -> tuple[str, str]:
        """The model's answer as a headline, and the sentence beneath it."""
        e = self.e
        if e.prediction is None:
            which = (
                ""
                if e.target is None
                else f" {name(e.target)}"
                if _is_index(e.target)
                else f" for {_quote(e.target)}"
            )
            amount = percent(e.output) if e.scale == "probability" else number(e.output, digits=4)
            return f"The model's output{which} is {name(amount)}", ""
        chances = dict(e.probabilities)
        said = (
            [f"Its probability for this answer is {percent(chances[e.prediction])}."]
            if e.prediction in chances
            else []
        )
        if e.target is not None and e.target != e.prediction:
            chance = f" ({percent(chances[e.target])})" if e.target in chances else ""
            said.append(f"The reasons below are about {_class(e.target)}{chance}, which it did not choose.")
        return f"The model answered {_class(e.prediction)}", " ".join(said)

    def reasons(self) -> tuple[str, ...]:
        if not self.peak:
            return (f"There is no signal: every {self.unit} scored zero, so none can be named as a reason.",)
        named = self.order[(self.clear & (self.sizes >= _SLIGHT * self.peak))[self.order]]
        if not len(named):
            return (
                f"No {self.unit} stands out from the noise in the estimate. A larger budget may show one.",
            )
        claims = [self._sensitive(named)] if self.sensitivity else self._pushes(named)
        if self.verdict == "faithful":
            return tuple(claims)
        return (
            _WARNINGS[self.verdict],
            *(f"The explanation claims that {_lower(claim)}" for claim in claims),
        )

    def _sensitive(self, named: np.ndarray) -> str:
        return f"The model is sensitive to small changes in {self._list(named[:3])}."

    def _pushes(self, named: np.ndarray) -> list[str]:
        values, claims = self.e.values, []
        for sign in (1, -1) if self.classifies or values[named[0]] > 0 else (-1, 1):
            side = named[sign * values[named] > 0][:3]
            if not len(side):
                continue
            if self.classifies:
                push = f"{'toward' if sign > 0 else 'against'} {_class(self.e.target)}"
            else:
                push = "upward" if sign > 0 else "downward"
            if len(side) > 1 and self._leads(side[0]):
                others = f"{self._list(side[1:])} also pushed that way"
                claims.append(f"The strongest push {push} came from {self.part(side[0])}; {others}.")
            else:
                claims.append(
                    f"The output was pushed {push} by {self._list(side)}."
                    if not self.classifies
                    else f"The model was pushed {push} by {self._list(side)}."
                )
        return claims

    def _leads(self, first: int) -> bool:
        """Whether a part is ahead of every other on its side by more than the errors, and than rounding."""
        lead = self.sizes[first] - np.sign(self.e.values[first]) * self.e.values
        doubt = np.maximum(Z95 * np.hypot(self.errors, self.errors[first]), 0.01 * self.sizes[first])
        return bool(np.delete(lead > doubt, first).all())

    def _list(self, indices: np.ndarray) -> str:
        return series(list(dict.fromkeys(self.part(index) for index in indices)))

    def part(self, index: int) -> str:
        if self.e.text is not None:
            return _quote(self.e.parts[index])
        detail = self.held(index)
        return name(self.e.parts[index]) + (f" ({detail})" if detail else "")

    def held(self, index: int) -> str:
        """What the input holds in a part."""
        if self.e.data is None:
            return ""
        item = self.e.data[index]
        if item is None or item != item:
            return "missing"
        if isinstance(item, float):
            return f"{item:.0f}" if item.is_integer() and abs(item) < 1e15 else number(item, digits=5)
        return label(item, 40)


def _is_index(target: Label) -> bool:
    return not isinstance(target, str | bool)


def _quote(text: object) -> str:
    return f"“{name(text)}”"


def _class(target: Label | None) -> str:
    return name(f"class {target}") if target is not None and _is_index(target) else _quote(target)


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
