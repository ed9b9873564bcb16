"""The policy of method="auto": a pure function from what is known so far to the next step."""

from dataclasses import dataclass
from typing import Literal

from unmask.methods.shapley import PLENTY

_FEW_SUBSETS = 256  # to ask about them all costs little more than a check
_MOST_SAMPLED = 256  # parts; beyond, fitting the samples takes longer than gradients or bisection do
_FEWEST_BISECTED = 64  # parts; with fewer, a search takes as many calls as a sample
_PAIRS_BELOW = 0.9  # score
_IMPRECISE = 0.05  # the share of the values' squares that is sampling error
_SAMPLERS = ("shapley", "lime")
_MORE = 3  # times the effort of a first try


@dataclass(frozen=True)
class Problem:
    #: The methods that suit the model and are not excluded, in the registry's order.
    methods: tuple[str, ...]
    parts: int
    references: int
    #: The calls that a first try may spend.
    calls: int
    #: Whether the model is so slow that a second try must be asked for with a budget.
    slow: bool
    #: Up to this many parts, sampling is worth its wait on any model.
    always_sampled: int
    #: What serves this kind of input best among the methods that use gradients.
    gradient_method: str
    #: Whether that method is better than sampling even where calls are plenty.
    prefers_gradients: bool = False
    #: Whether the model's trees or weights give exact Shapley values, whatever the number of parts.
    structured: bool = False
    #: The method to start with, where the caller knows best.
    first_method: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What one try gave, and what is left."""

    method: str
    verdict: str
    score: float | None
    additive: bool
    #: The share of the values' squares that is sampling error; zero for a method that does not sample.
    sampling_error: float
    sought_pairs: bool
    calls: int
    calls_left: int


@dataclass(frozen=True)
class Step:
    #: "attribute" runs the first of `methods` that works. "pairs" keeps the last values, and samples for pairs.
    action: Literal["attribute", "pairs"]
    methods: tuple[str, ...] = ()
    #: Times the usual number of calls; None for all that a stated budget has left.
    effort: int | None = 1


def next_step(problem: Problem, outcomes: tuple[Outcome, ...]) -> Step | None:
    """None ends the search. The last try is the one shown, since choosing by score would flatter the verdict."""
    if not outcomes:
        return Step("attribute", _preferring(problem.methods, _first_choice(problem)))
    last = outcomes[-1]
    if problem.slow or last.score is None:
        return None
    if last.verdict != "faithful" and len(outcomes) == 1 and (step := _better_values(problem, last)):
        return step
    if last.additive and not last.sought_pairs and last.score < _PAIRS_BELOW:
        return Step("pairs")
    return None


def _first_choice(problem: Problem) -> str:
    if problem.first_method and problem.first_method in problem.methods:
        return problem.first_method
    subsets = problem.references * 2 ** min(problem.parts, 64)
    if subsets <= min(_FEW_SUBSETS, problem.calls):
        return "shapley"
    if problem.prefers_gradients:
        return problem.gradient_method
    if _can_sample(problem, problem.calls):
        return "shapley"
    if problem.parts > problem.always_sampled and problem.gradient_method in problem.methods:
        return problem.gradient_method
    too_many = problem.parts > min(_MOST_SAMPLED, max(_FEWEST_BISECTED, problem.calls // 2))
    return "coarse_to_fine" if too_many and not problem.structured else "shapley"


def _can_sample(problem: Problem, calls: int) -> bool:
    return problem.parts <= _MOST_SAMPLED and calls >= PLENTY * problem.parts * min(problem.references, 2)


def _better_values(problem: Problem, last: Outcome) -> Step | None:
    if last.sampling_error > _IMPRECISE and last.calls_left >= 1.5 * last.calls:
        return Step("attribute", (last.method,), _MORE)
    sampler = next((name for name in _SAMPLERS if name in problem.methods), last.method)
    settled = last.method in (sampler, "graph_shapley") or (problem.prefers_gradients and last.verdict == "weak")
    if not settled and _can_sample(problem, min(last.calls_left, _MORE * problem.calls)):
        return Step("attribute", (sampler,))
    misled = last.method == problem.gradient_method and last.verdict == "unfaithful"
    if misled and problem.parts > _MOST_SAMPLED and "coarse_to_fine" in problem.methods:
        return Step("attribute", ("coarse_to_fine",))
    return None


def _preferring(methods: tuple[str, ...], first: str) -> tuple[str, ...]:
    return tuple(sorted(methods, key=lambda name: name != first))
