"""LEMNA's three tests (Guo et al. 2018): craft inputs from the leading parts, and see what the model calls them."""

from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.parts import Parts
from unmask.core.protocols import tokenize
from unmask.core.question import Question
from unmask.core.targets import OUTPUT_HINT
from unmask.inputs.code import Code
from unmask.inputs.collection import InputCollection
from unmask.inputs.graph.parts import GraphParts
from unmask.workflows.compare.scores import top_parts

_SHARE = 0.2
_REFERENCES = 50


class FidelityTests:
    """The deduction, augmentation and synthetic tests: the share of crafted inputs that get the explained class."""

    def __init__(
        self, collection: InputCollection, inputs: list[Any], questions: list[Question], rng: np.random.Generator
    ) -> None:
        self._questions = questions
        self._references = [each.draw_references(min(_REFERENCES, each.budget.usual // 8), rng) for each in questions]
        self._hosts: list[Parts | str | None] = [None] * len(questions)
        self.missing: dict[str, str] = {}
        if any(question.answer.prediction is None or question.parts.prompt for question in questions):
            model = questions[0].model
            why = "It counts inputs that get a class, and no fixed classes are known for this model."
            why += OUTPUT_HINT if model.is_network and model.output is None else ""
            self.missing = dict.fromkeys(("deduction", "augmentation", "synthetic"), why)
            return
        for position, question in enumerate(questions):
            if others := [i for i, other in enumerate(questions) if other.answer.prediction != question.answer.target]:
                self._hosts[position] = _host(collection, inputs[position], inputs[rng.choice(others)], question.parts)
        if isinstance(questions[0].parts, GraphParts):
            self.missing["augmentation"] = (
                "It moves parts from one input to another, and graphs have no places in common."
            )
        elif not any(self._hosts):
            self.missing["augmentation"] = "It needs an input of the same shape that the model puts in another class."

    def run(self, position: int, values: np.ndarray) -> dict[str, float]:
        if "deduction" in self.missing:
            return {}
        question, references, host = self._questions[position], self._references[position], self._hosts[position]
        parts = question.parts
        top = np.isin(np.arange(len(values)), top_parts(values, _SHARE))
        batches = {
            name: parts.build(np.tile(mask, (len(references), 1)), references)
            for name, mask in (("deduction", ~top), ("synthetic", top))
        }
        counts = dict.fromkeys(batches, len(references))
        if isinstance(host, str):  # on the side that the window keeps
            words = " ".join(np.array(parts.labels, dtype=object)[top])
            tokens = tokenize(question.model, f"{words} {host}")
            batches["augmentation"] = [f"{host} {words}" if tokens and tokens.seen[0] else f"{words} {host}"]
        elif host is not None:
            batches["augmentation"] = host.build(top[None], np.zeros(1, int))
        rates = {}
        for name, batch in batches.items():
            with question.predictor.off_budget():
                outputs = question.predictor.outputs(batch, counts.get(name, 1), question.answer)
            rates[name] = float(question.answer.readout.wins(outputs).mean())
        return rates


def _host(collection: InputCollection, x: Any, other: Any, parts: Parts) -> Parts | str | None:
    """For augmentation: the input's parts with `other` as their background, or `other` itself if it is a text."""
    if isinstance(parts, GraphParts):  # two graphs have no places in common
        return None
    other = other.source if isinstance(other, Code) else other
    if isinstance(other, str) and "text" in parts.describe():
        return other
    unit = parts.describe().get("regions") if collection.rows is None else collection.groups
    try:
        host = collection.make_parts(x, other, unit)
    except InputError:
        return None
    return host if len(host.labels) == len(parts.labels) else None
