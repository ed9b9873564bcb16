"""What one of a model's methods returns, as an expression over its trees and linear terms.

Scores are (rows, outputs). The probabilities of two classes are one output: the second class's.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, overload

import numpy as np
from scipy import special

#: From the outputs of trees or linear terms to a prediction. None stands for the identity.
Link = Callable[[np.ndarray], np.ndarray] | None


@dataclass(frozen=True, eq=False)
class Member:
    """A Forest or a Linear, and the transformers between the model's input and it."""

    final: Any
    steps: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Affine:
    """`shift`, plus each member's outputs times its (member's outputs, outputs) matrix."""

    members: tuple[Member, ...]
    matrices: tuple[np.ndarray, ...]
    shift: np.ndarray


@dataclass(frozen=True, eq=False)
class Applied:
    """A function of other scores."""

    function: Callable[..., np.ndarray]
    arguments: tuple["Score", ...]


Score = Affine | Applied


def outputs_of(member: Member) -> Affine:
    return Affine((member,), (np.eye(member.final.width),), np.zeros(member.final.width))


def apply(link: Link, score: Score) -> Score:
    return score if link is None else Applied(link, (score,))


@overload
def times(score: Affine, matrix: Any, shift: Any = 0.0) -> Affine: ...
@overload
def times(score: Score, matrix: Any, shift: Any = 0.0) -> Score: ...
def times(score: Score, matrix: Any, shift: Any = 0.0) -> Score:
    """score @ matrix + shift"""
    matrix = np.asarray(matrix, dtype=float)
    if isinstance(score, Affine):
        return Affine(score.members, tuple(own @ matrix for own in score.matrices), score.shift @ matrix + shift)
    return apply(lambda outputs: outputs @ matrix + shift, score)


def both_classes(probability: Score) -> Score:
    return times(probability, [[-1, 1]], [1, 0])


def average(scores: Sequence[Score], weights: Sequence[float] | None = None) -> Score:
    """The weighted mean. Whichever of the scores are affine become one."""
    shares = np.ones(len(scores)) if weights is None else np.array(weights, dtype=float)
    pairs = [(score, share) for score, share in zip(scores, shares / shares.sum(), strict=True) if share]
    others: list[tuple[Score, Any]] = [(score, share) for score, share in pairs if not isinstance(score, Affine)]
    if affine := [(score, share) for score, share in pairs if isinstance(score, Affine)]:
        members = tuple(member for score, _ in affine for member in score.members)
        matrices = tuple(share * matrix for score, share in affine for matrix in score.matrices)
        others.append(
            (Affine(members, matrices, np.sum([share * score.shift for score, share in affine], axis=0)), 1.0)
        )
    if len(others) == 1:
        return others[0][0]
    return Applied(
        lambda *outputs: reduce(np.add, (share * output for output, (_, share) in zip(outputs, others, strict=True))),
        tuple(score for score, _ in others),
    )


def affine_parts(score: Score) -> Iterator[Affine]:
    if isinstance(score, Affine):
        yield score
    else:
        for argument in score.arguments:
            yield from affine_parts(argument)


def evaluate(score: Score, value_of: Callable[[Affine], np.ndarray]) -> np.ndarray:
    if isinstance(score, Affine):
        return value_of(score)
    return score.function(*(evaluate(argument, value_of) for argument in score.arguments))


def logistic(margins: np.ndarray) -> np.ndarray:
    """A sigmoid of one margin, or a softmax of several."""
    return special.expit(margins) if margins.shape[1] == 1 else special.softmax(margins, axis=1)


def normalized(probabilities: np.ndarray) -> np.ndarray:
    """Each class's probability against the rest, scaled to sum to 1."""
    if probabilities.shape[1] == 1:
        return probabilities
    totals = probabilities.sum(axis=1, keepdims=True)
    uniform = np.full(probabilities.shape, 1 / probabilities.shape[1])
    return np.divide(probabilities, totals, out=uniform, where=totals != 0)
