"""The methods to compare: unmask's, the user's functions, and random values."""

import inspect
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count, repeat
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution, Method
from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.protocols import has_layers
from unmask.core.question import Question
from unmask.methods.registry import METHODS, candidates
from unmask.workflows.check.api import align
from unmask.workflows.compare.result import RANDOM


@dataclass(frozen=True)
class Candidate:
    """One of unmask's methods, or the user's own function of an input, with the model to pass to it."""

    function: Callable[..., Any]
    model: Any = None

    @property
    def is_user_function(self) -> bool:
        return self.model is not None

    @property
    def ignores_target(self) -> bool:
        return self.is_user_function and "target" not in inspect.signature(self.function).parameters

    def method_for(self, x: Any) -> Method:
        return partial(self._call_user_function, x) if self.is_user_function else self.function

    def _call_user_function(self, x: Any, question: Question, rng: np.random.Generator) -> Attribution:
        parameters = inspect.signature(self.function).parameters
        required = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
        copied = x.clone() if hasattr(x, "clone") else x.copy() if hasattr(x, "copy") else x
        arguments = (self.model, copied) if len(required - {"target", "args", "kwargs"}) > 1 else (copied,)
        target = {"target": question.answer.target} if "target" in parameters else {}
        try:
            values = self.function(*arguments, **target)
        except Exception as error:
            raise InputError(
                f"Your function failed ({type(error).__name__}: {str(error)[:200]}). It must take (x) or (model, x)."
            ) from error
        return Attribution(align(values, x, question))


def resolve_candidates(methods: Any, exclude: Iterable[str], handle: Model, model: Any) -> dict[str, Candidate]:
    """By name, with random values last. Call it inside the session: the user's functions get `model`'s replica."""
    if methods is None:
        methods = [name for name, _ in candidates("auto", exclude, handle)]
    if isinstance(methods, str) or not isinstance(methods, Iterable):
        methods = [methods]
    resolved: dict[str, Candidate] = {}
    for label, method in methods.items() if isinstance(methods, Mapping) else zip(repeat(None), methods):
        if method == "auto":
            raise InputError(f'"auto" is no method of its own. Choose from {listing(METHODS, 30)}.')
        if method == RANDOM:
            continue
        name, function = candidates(method, exclude, handle)[0]
        label = _unused_name(name.strip("<>"), resolved) if label is None else str(label)
        if label == RANDOM:
            raise InputError(f"The name {RANDOM!r} is kept for random values. Give that method another.")
        if next(iter(inspect.signature(function).parameters), "") == "question":
            resolved[label] = Candidate(function)
        elif has_layers(handle):
            from unmask.models.torch.replica import counterpart

            resolved[label] = Candidate(counterpart(function), counterpart(model))
        else:
            resolved[label] = Candidate(function, model)
    if not resolved:
        raise InputError("There are no methods to compare. Name some, or leave methods out for all.")
    return resolved | {RANDOM: Candidate(_random_values)}


def _unused_name(name: str, taken: Container[str]) -> str:
    return name if name not in taken else next(f"{name} {n}" for n in count(2) if f"{name} {n}" not in taken)


def _random_values(question: Question, rng: np.random.Generator) -> Attribution:
    return Attribution(rng.uniform(-1, 1, question.size))
