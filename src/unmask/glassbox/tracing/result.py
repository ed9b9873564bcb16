"""One answer of a tree, a linear model or a small network, worked out step by step."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from unmask.core.fields import freeze
from unmask.core.model import Label
from unmask.glassbox.steps import StepResult
from unmask.report.blocks import Bar, Bars, Block, Page, Prose, Verdict
from unmask.report.neurons import Column, Neurons
from unmask.report.steps import Step, Steps
from unmask.report.words import count, label, name, number, percent

MOST_SHOWN = 10  # neurons of a layer, or terms of a sum
_MOST_DRAWN = 7  # layers, with the inputs
_NOISE = 1e-12  # a smaller error is not printed
_FAITHFUL, _ROUGH = 0.9, 0.7


@dataclass(frozen=True, eq=False)
class Layer:
    """The first layer holds the inputs, and only names and values."""

    names: tuple[str, ...]
    values: np.ndarray
    #: (these neurons, those of the layer before)
    weights: np.ndarray | None = None
    biases: np.ndarray | None = None
    #: Before the activation.
    sums: np.ndarray | None = None
    activation: str = ""

    def __post_init__(self) -> None:
        freeze(self)


@dataclass(frozen=True)
class Depth:
    """The tree, if it may be only this deep."""

    depth: int
    rules: int
    #: In all the rules together: what a reader has to get through.
    conditions: int
    #: The share of rows that get the whole model's class, or R² against its number.
    fidelity: float

    def __post_init__(self) -> None:
        freeze(self)


@dataclass(frozen=True)
class Fidelity:
    """How well a surrogate copies its model on rows that it was not fitted to."""

    value: float
    #: 95%
    interval: tuple[float, float]
    rows: int
    #: What the same answer for every row scores.
    baseline: float
    #: The surrogate's answer for the traced row.
    answer: Label

    def __post_init__(self) -> None:
        freeze(self)


def strongest(layers: tuple[Layer, ...], index: int) -> np.ndarray:
    """The neurons of a layer that are shown, in order: those that pass on the most."""
    sizes = layers[index].values
    if index + 1 < len(layers):
        sizes = np.abs(sizes) * np.abs(np.asarray(layers[index + 1].weights)).sum(axis=0)
    return np.sort(np.argsort(-sizes, kind="stable")[:MOST_SHOWN])


@dataclass(frozen=True, eq=False, repr=False)
class Trace(StepResult):
    form: Literal["tree", "linear", "network", "surrogate"]
    model: str
    #: The model's own class, or its number.
    prediction: Label
    classifies: bool
    steps: tuple[Step, ...]
    #: The largest difference between what the steps give and what the model does. None for a surrogate.
    error: float | None = None
    #: Each input's weight times its value, for a linear model.
    terms: dict[str, float] = field(default_factory=dict)
    intercept: float | None = None
    layers: tuple[Layer, ...] = ()
    depths: tuple[Depth, ...] = ()
    fidelity: Fidelity | None = None
    notes: tuple[str, ...] = ()
    #: The class or output whose score `terms` add up to, as the page names it. Of two classes it is the second.
    scored: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require((self.fidelity is None) != (self.error is None), "it needs either an error or a fidelity")
        self._require(self.classifies or not isinstance(self.prediction, str), "the prediction must be a number")
        self._require(self.classifies or not (self.fidelity and isinstance(self.fidelity.answer, str)), "so must this")
        self._require(len(self.layers) != 1, "inputs need a layer after them")
        self._require(
            all(layer.values.shape == (len(layer.names),) for layer in self.layers), "each neuron needs a value"
        )
        for before, layer in zip(self.layers, self.layers[1:], strict=False):
            self._require(np.asarray(layer.weights).shape == (len(layer.names), len(before.names)), "weights must fit")

    def page(self) -> Page:
        subtitle = {
            "tree": "This is the path that the input takes through the tree.",
            "linear": "Each input is multiplied by its weight, and the products are added up.",
            "network": "Each neuron weighs the values before it, adds its bias, and passes the result on.",
            "surrogate": "These are not the model's own steps, but those of a small tree that was fitted to copy it.",
        }[self.form]
        if self.scored:
            subtitle += f" The sum is the score of {name(self.scored)}."
        title = f"The model answers {self._format_answer(self.prediction)}"
        return Page(title, tuple(self._blocks()), label(self.model, 100), subtitle)

    def _format_answer(self, answer: Label) -> str:
        return name(answer if self.classifies else number(float(answer), digits=4))

    def _score(self, value: float) -> str:
        return percent(value) if self.classifies else f"R² {value:.3f}"

    def _blocks(self) -> Iterator[Block]:
        if self.fidelity:
            yield self._verdict(self.fidelity)
        else:
            how = "give its own output"
            if self.error and self.error > _NOISE:
                how = f"differ from its own output by {self.error:.1g}, a matter of rounding"
            reason = f"Worked out apart from the model, they {how}."
            yield Verdict("good", "The steps reproduce the model", reason)
        if 0 < len(self.layers) <= _MOST_DRAWN:
            yield self._neurons()
        elif shown := sorted(filter(self.terms.get, self.terms), key=lambda term: -abs(self.terms[term]))[:MOST_SHOWN]:
            bars = tuple(Bar(label(term), self.terms[term], number(self.terms[term], signed=True)) for term in shown)
            caption = "A term is measured from an input of zero. To compare with typical rows, use unmask.explain."
            total = f"the score of {label(self.scored)}" if self.scored else "the sum"
            yield Bars(bars, (f"lowers {total}", f"raises {total}"), title="The largest terms", caption=caption)
        yield Steps(self.steps, title="Step by step")
        if self.depths:
            yield self._readability()
        if self.notes:
            yield Prose(self.notes, title="Notes")

    def _verdict(self, fidelity: Fidelity) -> Verdict:
        low, high = map(self._score, fidelity.interval)
        reason = (
            f"On {count(fidelity.rows, 'held-out row')} its agreement with the model is {self._score(fidelity.value)} "
            f"(95% interval {low} to {high}). One answer for every row scores {self._score(fidelity.baseline)}. "
            f"For this row the tree answers {self._format_answer(fidelity.answer)}."
        )
        if self.classifies and fidelity.answer != self.prediction:
            return Verdict("bad", "The tree disagrees with the model on this row", reason)
        if fidelity.value < _ROUGH:
            return Verdict("bad", "The tree is a poor copy of the model", reason)
        if fidelity.interval[0] <= fidelity.baseline:
            return Verdict("caution", "The tree is not clearly better than a constant answer", reason)
        if fidelity.interval[0] < _FAITHFUL:
            return Verdict("caution", "The tree is a rough copy of the model", reason)
        return Verdict("good", "The tree is a close copy of the model", reason)

    def _neurons(self) -> Neurons:
        kept = [strongest(self.layers, index) for index in range(len(self.layers))]
        columns = []
        for index, (layer, shown) in enumerate(zip(self.layers, kept, strict=True)):
            heading = "input" if not index else "output" if index == len(kept) - 1 else f"layer {index}"
            if len(shown) < len(layer.names):
                heading += f" ({len(shown)} of {len(layer.names):,})"
            weights = np.asarray(layer.weights)[np.ix_(shown, kept[index - 1])] if index else None
            columns.append(Column(heading, tuple(label(layer.names[i]) for i in shown), layer.values[shown], weights))
        caption = (
            "Each neuron shows its value. A blue line raises the next neuron's sum, an orange one lowers it and a grey "
            "one carries nothing; a thicker one carries more. A dashed line has a negative weight."
        )
        return Neurons(tuple(columns), title="Neuron by neuron", caption=caption)

    def _readability(self) -> Bars:
        shown = self.depths if len(self.depths) <= 12 else (*self.depths[:11], self.depths[-1])
        bars = tuple(
            Bar(
                f"depth {level.depth}",
                level.conditions,
                count(level.conditions, "condition"),
                f"{count(level.rules, 'rule')}, agreement {self._score(level.fidelity)}",
            )
            for level in shown
        )
        against = "the model on held-out rows" if self.fidelity else "the whole tree on its training rows"
        caption = f"A bar counts the conditions in all the rules of a tree of that depth. Agreement is with {against}."
        return Bars(bars, title="Deeper trees are harder to read", caption=caption)
