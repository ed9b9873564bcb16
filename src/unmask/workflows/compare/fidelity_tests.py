"""LEMNA's three tests (Guo et al. 2018): craft inputs from the leading parts, and see what the model calls them."""

from typing import Any

import numpy as np

from unmask.core.calls import outputs_of
from unmask.core.errors import InputError
from unmask.core.parts import Parts
from unmask.core.protocols import tokenize
from unmask.core.question import Question
from unmask.inputs.code import Code
from unmask.inputs.collection import InputCollection
from unmask.inputs.graph.parts import GraphParts
from unmask.workflows.compare.scores import leading

_SHARE = 0.2
_REFERENCES = 50


class Crafting:
    """Each test gives the share of crafted inputs that get the explained class."""

    def __init__(
        self, given: InputCollection, inputs: list[Any], asked: list[Question], rng: np.random.Generator
    ) -> None:
        self._asked = asked
        self._references = [own.draw_references(min(_REFERENCES, own.budget.usual // 8), rng) for own in asked]
        self._hosts: list[Parts | str | None] = [None] * len(asked)
        self.missing: dict[str, str] = {}
        if any(own.answer.prediction is None or own.parts.prompt for own in asked):
            why = "It counts inputs that get a class, and this model does not choose among fixed classes."
            self.missing = dict.fromkeys(("deduction", "augmentation", "synthetic"), why)
            return
        for place, question in enumerate(asked):
            if others := [i for i, own in enumerate(asked) if own.answer.prediction != question.answer.target]:
                self._hosts[place] = _host(given, inputs[place], inputs[rng.choice(others)], question.parts)
        if isinstance(asked[0].parts, GraphParts):
            self.missing["augmentation"] = (
                "It moves parts from one input to another, and graphs have no places in common."
            )
        elif not any(self._hosts):
            self.missing["augmentation"] = "It needs an input of the same shape that the model puts in another class."

    def tests(self, place: int, values: np.ndarray) -> dict[str, float]:
        if "deduction" in self.missing:
            return {}
        parts, references, host = self._asked[place].parts, self._references[place], self._hosts[place]
        top = np.isin(np.arange(len(values)), leading(values, _SHARE))
        batches = {
            name: parts.build(np.tile(mask, (len(references), 1)), references)
            for name, mask in (("deduction", ~top), ("synthetic", top))
        }
        counts = dict.fromkeys(batches, len(references))
        model, answer = self._asked[place].model, self._asked[place].answer
        if isinstance(host, str):  # on the side that the window keeps
            words = " ".join(np.array(parts.labels, dtype=object)[top])
            tokens = tokenize(model, f"{words} {host}")
            batches["augmentation"] = [f"{host} {words}" if tokens and tokens.seen[0] else f"{words} {host}"]
        elif host is not None:
            batches["augmentation"] = host.build(top[None], np.zeros(1, int))
        return {
            name: float(answer.readout.wins(outputs_of(model, answer.predict, batch, counts.get(name, 1))).mean())
            for name, batch in batches.items()
        }


def _host(given: InputCollection, x: Any, other: Any, parts: Parts) -> Parts | str | None:
    """The input's parts, with another input in place of those that are removed."""
    if isinstance(parts, GraphParts):  # two graphs have no places in common
        return None
    other = other.source if isinstance(other, Code) else other
    if isinstance(other, str) and "text" in parts.describe():
        return other
    unit = parts.describe().get("regions") if given.rows is None else given.groups
    try:
        host = given.make_parts(x, other, unit)
    except InputError:
        return None
    return host if len(host.labels) == len(parts.labels) else None
