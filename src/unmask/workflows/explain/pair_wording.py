"""Say how two parts act together, from the effect of each with and without the other."""

from dataclasses import dataclass

import numpy as np

#: An effect under this share of the pair's value counts as none.
_NEGLIGIBLE = 0.2


@dataclass(frozen=True)
class Member:
    """One of a pair: its name in a sentence, its value, and the margin of error of that."""

    name: str
    value: float
    margin: float


def pair_sentence(first: Member, second: Member, interaction: float, directions: tuple[str, str]) -> str:
    """`directions` has the words for a negative and a positive effect, to follow "pushes".

    The effects are means over the subsets of the other parts, so the sentence claims nothing of any one subset.
    """
    return f"On average, {_relation(first, second, interaction, directions)}"


def _relation(first: Member, second: Member, interaction: float, directions: tuple[str, str]) -> str:
    modifier, modified = sorted((first, second), key=lambda member: abs(member.value - interaction / 2))
    both, joint, opposite = f"{first.name} and {second.name}", directions[interaction > 0], directions[interaction < 0]
    match _signs(modifier, interaction), _signs(modified, interaction):
        case (0, _), (0, _):
            return f"{both} count only together: then they push {joint}."
        case (_, 0), (_, 0):
            return f"{both} stand in for each other: either pushes {opposite}, and the second adds little."
        case (-1, 1), (-1, 1):
            return f"{both} reverse each other: each pushes {opposite} without the other, and {joint} with it."
        case _, (-1, 1):
            return f"{modifier.name} reverses {modified.name}, which then pushes {joint} and not {opposite}."
        case (-1, 1), _:
            return f"{modified.name} reverses {modifier.name}, which then pushes {joint} and not {opposite}."
        case _, (-1, 0):
            return f"{modifier.name} all but cancels the push of {modified.name} {opposite}."
        case _, (-1, -1):
            return f"{modifier.name} weakens the push of {modified.name} {opposite}."
        case _, (1, 1):
            return f"{modifier.name} strengthens the push of {modified.name} {joint}."
    return f"{both} act together: beyond what each does apart, the pair pushes {joint}."


def _signs(member: Member, interaction: float) -> tuple[int | None, ...]:
    """Its effect without and with the other: 1 in the pair's direction, -1 in the opposite, 0, or None if in doubt."""
    margin, signs = member.margin / abs(interaction), list[int | None]()
    for effect in member.value / interaction + np.array([-0.5, 0.5]):
        if abs(effect) <= _NEGLIGIBLE:
            signs.append(0 if margin <= _NEGLIGIBLE else None)
        else:
            signs.append(int(np.sign(effect)) if abs(effect) > margin else None)
    return tuple(signs)
