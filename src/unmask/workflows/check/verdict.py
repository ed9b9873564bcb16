"""From measurements to a verdict, and its reason in plain words."""

from typing import Literal

import numpy as np

from unmask.workflows.check.faithfulness import FEWEST_PARTS, Measurements

Verdict = Literal["faithful", "weak", "unfaithful", "inconclusive"]

GOOD_SCORE = 0.7  # the values account for about half of the variation
_CHANCE = 0.04
_NOT_ADDITIVE = 0.5
_INTERACTING = (
    "No additive explanation fits this answer: the {unit}s act together, as in an exclusive or, "
    "and one number for each cannot show that."
)


def judge(measured: Measurements, unit: str) -> tuple[Verdict, str]:
    rounding = 1e-4 * measured.magnitude
    noise = measured.noise
    if noise.largest > (0.02 if noise.batch_dependent else 0.1) * measured.spread:
        return "inconclusive", f"{noise.describe()}, so nothing can be tested."
    if measured.residual is not None and abs(measured.residual) > rounding + noise.largest + 0.02 * measured.spread:
        return "unfaithful", (
            f"The values should add up to the model's output, but miss it by {abs(measured.residual):.3g}."
        )
    if measured.spread <= 1e-6 * measured.magnitude:
        return ("inconclusive", f"Removing {unit}s does not move the model's output, so there is nothing to test.")
    interacting = _INTERACTING.format(unit=unit)
    if (agreement := measured.agreement) is None:
        if measured.parts >= FEWEST_PARTS:
            return ("inconclusive", f"The output moves only when nearly all {unit}s are kept or gone. {interacting}")
        reason = f"With fewer than {FEWEST_PARTS} {unit}s, no explanation can be told from a lucky guess."
        ends = measured.curves["most_first"][[0, -1]]
        cancels = measured.parts > 1 and np.ptp(ends) + np.ptp(measured.predicted) < 0.01 * measured.spread
        return "inconclusive", f"{reason} {interacting}" if cancels else reason

    # A shuffle leaves the top part in place once in `parts` times, so few parts cannot be held to 4%.
    chance = _CHANCE if measured.parts >= 12 else 1 / measured.parts
    beats_chance = np.mean(agreement.shuffled > agreement.score + 1e-9) <= chance
    ordered = measured.gap > -1e-6 * measured.magnitude
    low, high = agreement.interval
    if agreement.score >= GOOD_SCORE and beats_chance and ordered:
        return ("faithful", f"In tests with {unit}s removed at random, the model moved as this explanation says.")
    verdict: Verdict = "weak" if low > 0 and ordered and (beats_chance or low >= GOOD_SCORE) else "unfaithful"
    if measured.ceiling is not None and max(measured.ceiling, agreement.score) < _NOT_ADDITIVE:
        return verdict, interacting
    if high < 0:
        return ("unfaithful", f"When {unit}s were removed, the model moved opposite to what this explanation says.")
    if not ordered:
        return "unfaithful", f"Removing the {unit}s that are said to matter least hurt the answer the most."
    if verdict == "weak" and not beats_chance:
        return "weak", "The values follow the model, but they often do as well in a shuffled order."
    if verdict == "weak":
        limited = measured.ceiling is not None and measured.ceiling < agreement.score + 0.1
        return (
            "weak",
            "This explanation beats a random one, but accounts for only part of what the model does."
            + (f" The {unit}s act together, so no additive explanation would do much better." if limited else ""),
        )
    if measured.apart:
        return "weak", (
            f"Removing the {unit}s that are said to matter most does hurt the answer most. But the values did not "
            f"predict what happens when {unit}s are removed at random, so trust their order more than their sizes."
        )
    if high >= GOOD_SCORE:
        return "inconclusive", "The tests could not tell this explanation from a random one, nor rule it out."
    return ("unfaithful", f"When {unit}s were removed, this explanation predicted the model no better than chance.")
