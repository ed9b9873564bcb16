"""The methods that take part, each as a function from an input to a Method."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution, Method
from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.question import Question
from unmask.methods.registry import METHODS, candidates
from unmask.workflows.check.api import align
from unmask.workflows.compare.result import RANDOM

Entrant = Callable[[Any], Method]


def entrants(methods: Any, exclude: Iterable[str], handle: Model, model: Any) -> dict[str, Entrant]:
    """By name, with random values last. Call it inside the session: the user's functions get `model`'s replica."""
    if methods is None:
        methods = [name for name, _ in candidates("auto", exclude, handle)]
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        methods = [methods]
    field: dict[str, Entrant] = {}
    for label, method in methods.items() if isinstance(methods, Mapping) else ((None, own) for own in methods):
        if method == "auto":
            raise InputError(f'"auto" is no method of its own. Choose from {listing(METHODS, 30)}.')
        if method == RANDOM:
            continue
        name, chosen = candidates(method, exclude, handle)[0]
        if label is None:
            name = name.strip("<>")
            label = next(own for n in range(1, 10**6) if (own := f"{name} {n}".removesuffix(" 1")) not in field)
        if label == RANDOM:
            raise InputError(f"The name {RANDOM!r} is kept for random values. Give that method another.")
        if _is_method(chosen):
            field[str(label)] = partial(_whatever, chosen)
        elif handle.is_network:
            from unmask.models.torch.replica import counterpart

            field[str(label)] = partial(_bound, counterpart(chosen), counterpart(model))
        else:
            field[str(label)] = partial(_bound, chosen, model)
    if not field:
        raise InputError("There are no methods to compare. Name some, or leave methods out for all.")
    return field | {RANDOM: partial(_whatever, _random)}


def is_function(entrant: Any) -> bool:
    """Whether it is a function of the user's, of an input and not of a Question."""
    return entrant.func is _bound


def untold(field: dict[str, Any]) -> list[str]:
    """The user's functions that take no target."""
    functions = {name: own.args[0] for name, own in field.items() if is_function(own)}
    return [name for name, own in functions.items() if "target" not in inspect.signature(own).parameters]


def _is_method(function: Any) -> bool:
    return next(iter(inspect.signature(function).parameters), "") == "question"


def _whatever(method: Method, x: Any) -> Method:
    return method


def _random(question: Question, rng: np.random.Generator) -> Attribution:
    return Attribution(rng.uniform(-1, 1, question.size))


def _bound(function: Callable[..., Any], model: Any, x: Any) -> Method:
    taken = inspect.signature(function).parameters
    needed = [
        name for name, own in taken.items() if own.default is own.empty and name not in ("target", "args", "kwargs")
    ]

    def method(question: Question, rng: np.random.Generator) -> Attribution:
        own = x.clone() if hasattr(x, "clone") else x.copy() if hasattr(x, "copy") else x
        target = {"target": question.answer.target} if "target" in taken else {}
        try:
            values = function(*[model] * (len(needed) > 1), own, **target)
        except Exception as error:
            raise InputError(
                f"Your function failed ({type(error).__name__}: {str(error)[:200]}). It must take (x) or (model, x)."
            ) from error
        return Attribution(align(values, x, question))

    return method
