"""The user's function from a premise and a hypothesis to their relation, as a judge."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.llm.awaiting import awaited
from unmask.llm.trust.judge.base import Judge, Pair, Relation


class FunctionJudge(Judge):
    kind = "function"

    def __init__(self, function: Callable[[str, str], Any]) -> None:
        super().__init__(getattr(function, "__name__", type(function).__name__))
        self._function = function

    def _relations(self, pairs: list[Pair]) -> list[Relation]:
        return [_relation(awaited(self._function(pair.premise, pair.hypothesis))) for pair in pairs]


def _relation(verdict: Any) -> Relation:
    if isinstance(verdict, bool | np.bool_):
        return "entailment" if verdict else "neutral"
    for relation in get_args(Relation):
        if isinstance(verdict, str) and verdict.lower() == relation:
            return relation
    raise InputError(
        f"The judge returned {listing([verdict])}. It must return True or False, or one of "
        f"{listing(get_args(Relation))}."
    )
