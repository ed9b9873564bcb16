"""From measurements to a verdict, its reason in plain words, and what to do next."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from unmask.core.noise import Noise
from unmask.numerics.agreement import Agreement
from unmask.report.words import number

Verdict = Literal["faithful", "weak", "unfaithful", "inconclusive"]

GOOD_SCORE = 0.7  # the explanation accounts for about half of the variation
_CHANCE = 0.04
_NOT_ADDITIVE = 0.5
_ENOUGH_SUBSETS = 32  # to pass an explanation whose interval still holds the line
_CLOSE_CALL = f"It is a close call: further tests could put the score on either side of {GOOD_SCORE}."
_LARGER_PARTS = "Try fewer and larger parts, so that {unit}s that act together move as one."
_SAMPLE_MORE = 'Try explaining it with the method "shapley" and a larger budget.'


@dataclass(frozen=True)
class Measurements:
    parts: int
    references: int
    output: float
    #: base + sum(values) - output, for values that should add up.
    residual: float | None
    masks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), dtype=bool))
    predicted: np.ndarray = field(default_factory=lambda: np.zeros(0))
    observed: np.ndarray = field(default_factory=lambda: np.zeros(0))
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    noise: Noise = field(default_factory=Noise)
    #: None where there is one part, the output does not move, or the budget allowed too few subsets.
    agreement: Agreement | None = None
    #: The best score that one value a part could get.
    ceiling: float | None = None
    has_pairs: bool = False
    short_of_calls: bool = False
    #: Whether the budget allowed so few background rows that right values may score poorly against them.
    few_references: bool = False
    notes: tuple[str, ...] = ()

    def with_evidence(self, **evidence: Any) -> "Measurements":
        return replace(self, **evidence)

    @property
    def outputs(self) -> np.ndarray:
        curves = (self.curves.get(name, ()) for name in ("most_first", "least_first"))
        return np.concatenate([[self.output], self.observed, *curves])

    @property
    def gap(self) -> float | None:
        """The mean distance between the removal curves."""
        if not self.curves:
            return None
        distances = self.curves["least_first"] - self.curves["most_first"]
        return float(np.trapezoid(distances, self.curves["removed"]) / self.parts)


def judge(measured: Measurements, unit: str) -> tuple[Verdict, str]:
    verdict, reason = _untestable(measured) or _by_score(measured)
    return verdict, reason.replace("{unit}", unit)


def _untestable(measured: Measurements) -> tuple[Verdict, str] | None:
    if not measured.references:
        return "inconclusive", (
            "Without a background there is nothing to fill a removed column from, so only the total was tested. "
            "Pass rows of real data as the background."
        )
    noise, spread, magnitude = measured.noise, np.ptp(measured.outputs), np.abs(measured.outputs).max()
    if noise.batch_dependent and noise.largest > 0.02 * spread:
        return (
            "inconclusive",
            f"{noise.describe()}, so nothing can be tested. Make it treat each input by itself, and keep their order.",
        )
    if noise.largest > 0.1 * spread:
        return "inconclusive", f"{noise.describe()}, so nothing can be tested. Fix its seed, or average several calls."
    if measured.short_of_calls and not len(measured.observed):
        return "inconclusive", "The budget left too few calls for the check. Raise it."
    if abs(measured.residual or 0) > 1e-4 * magnitude + noise.largest + 0.02 * spread:
        miss = abs(measured.residual or 0)
        return (
            "unfaithful",
            f"The values should add up to the model's output, but miss it by {number(miss)}. {_SAMPLE_MORE}",
        )
    if spread <= 1e-9 * magnitude:
        return "inconclusive", (
            "Removing {unit}s does not move the model's output, so there is nothing to test. Try a background that "
            "differs more from the input, or another scale."
        )
    if measured.parts < 2:
        return "inconclusive", "With one {unit} there is nothing to tell apart. Try smaller parts."
    if measured.agreement is None:
        return "inconclusive", f"The output moves only when nearly all {{unit}}s are kept or gone. {_LARGER_PARTS}"
    return None


def _by_score(measured: Measurements) -> tuple[Verdict, str]:
    assert measured.agreement
    score, (low, high) = measured.agreement.score, measured.agreement.interval
    # A shuffle leaves the top part in place once in `parts` times, so few parts cannot be held to 4%.
    chance = _CHANCE if measured.parts >= 12 else 1 / measured.parts
    beats_chance = np.mean(measured.agreement.shuffled > score + 1e-9) <= chance
    # Pairs may carry the answer while the values, which alone order the curves, cancel.
    ordered = measured.has_pairs or (measured.gap or 0) > -1e-6 * np.abs(measured.outputs).max()
    is_close = low < GOOD_SCORE <= high
    if measured.short_of_calls and len(measured.observed) < _ENOUGH_SUBSETS and is_close:
        return "inconclusive", "The budget left too few calls to settle the verdict. Raise it."
    if score >= GOOD_SCORE and beats_chance and ordered:
        reason = "In tests with {unit}s removed at random, the model moved as this explanation says."
        return "faithful", f"{reason} {_CLOSE_CALL}" if is_close else reason
    if measured.few_references:
        return "inconclusive", "The budget left the check too few of the background's rows to tell. Raise it."
    better_than_random = low > 0 and ordered and (beats_chance or low >= GOOD_SCORE)
    if measured.ceiling is not None and max(measured.ceiling, score) < _NOT_ADDITIVE:
        return "weak" if better_than_random else "unfaithful", (
            "No additive explanation fits this answer: the {unit}s act together, as in an exclusive or, and one "
            f"number for each cannot show that. {_LARGER_PARTS}"
        )
    if better_than_random:
        reason = _why_weak(measured, score, bool(beats_chance))
        return "weak", f"{_CLOSE_CALL} {reason}" if is_close else reason
    return _why_worse(measured, score, high, ordered)


def _why_weak(measured: Measurements, score: float, beats_chance: bool) -> str:
    if not beats_chance:
        return f"The values follow the model, but they often do as well in a shuffled order. {_LARGER_PARTS}"
    reason = "This explanation beats a random one, but accounts for only part of what the model does."
    if measured.ceiling is not None and measured.ceiling < score + 0.1:
        return f"{reason} The {{unit}}s act together, so no additive explanation would do much better. {_LARGER_PARTS}"
    return f"{reason} {_SAMPLE_MORE}"


def _why_worse(measured: Measurements, score: float, high: float, ordered: bool) -> tuple[Verdict, str]:
    if high < 0:
        reason = "When {unit}s were removed, the model moved opposite to what this explanation says."
    elif not ordered:
        reason = "Removing the {unit}s that are said to matter least hurt the answer the most."
    elif score > 0 and _curves_apart(measured):
        return "weak", (
            "Removing the {unit}s that are said to matter most does hurt the answer most. But the values did not "
            f"predict what happens when {{unit}}s are removed at random, so trust only their order. {_SAMPLE_MORE}"
        )
    elif high >= GOOD_SCORE:
        return (
            "inconclusive",
            f"The tests could not tell this explanation from a random one, nor rule it out. {_SAMPLE_MORE}",
        )
    else:
        reason = "When {unit}s were removed, this explanation predicted the model no better than chance."
    return "unfaithful", f"{reason} {_SAMPLE_MORE}"


def _curves_apart(measured: Measurements) -> bool:
    """In a random order each point of a curve is a random subset, so their spread gives the chance level.

    A one-sided test at 5%, which takes the worst case: that a curve's points all stray together.
    """
    if not (curves := measured.curves):
        return False
    removed = measured.parts - measured.masks.sum(axis=1)
    counts = np.unique(removed)
    spread = np.mean([measured.observed[removed == count].std() for count in counts])
    distances = np.interp(counts, curves["removed"], curves["least_first"] - curves["most_first"])
    return bool(distances.mean() > 1.645 * np.sqrt(2) * spread)
