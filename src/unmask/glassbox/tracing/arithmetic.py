"""What every trace shares: sums written out, and the check against the model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from unmask.core.answer import Answer
from unmask.glassbox.tracing.result import MOST_SHOWN, Layer, strongest
from unmask.report.steps import Step
from unmask.report.words import count, name, number, percent

_MOST_WEIGHTS = 1_000_000


class Untraceable(Exception):
    """Why a model's own steps cannot be shown, as a clause."""


def verify(computed: Any, observed: Any, tolerance: float) -> float:
    """The largest difference between the steps' result and the model's."""
    computed, observed = np.ravel(computed), np.ravel(observed)
    if computed.shape != observed.shape or not (error := np.abs(computed - observed).max()) <= tolerance:
        raise Untraceable("its parameters, worked through, do not give its own answer")
    return float(error)


def figure(value: float) -> str:
    return number(value, digits=4)


def input_names(batch: Any, width: int) -> list[str]:
    given = list(getattr(batch, "columns", ()))
    return list(map(str, given)) if len(given) == width and given != list(range(width)) else numbered("x", width)


def numbered(stem: str, width: int) -> list[str]:
    return [f"{stem}{index}" for index in range(width)]


def output_names(labels: Sequence[Any], width: int) -> list[str]:
    """A lone output of a classifier speaks for its second class."""
    if len(labels) == width or (len(labels), width) == (2, 1):
        return [f"{'class ' * (not isinstance(own, str))}{own}" for own in labels[-width:]]
    return ["output"] if width == 1 else numbered("output ", width)


def insist_small(weights: int) -> None:
    if weights > _MOST_WEIGHTS:
        raise Untraceable(f"it has {weights:,} weights, and a trace holds at most {_MOST_WEIGHTS:,}")


def magnitude(layers: Sequence[Layer]) -> float:
    """The size of what the last layer adds up, which sets how much rounding there can be."""
    return 1 + float((np.abs(np.asarray(layers[-1].weights)) @ np.abs(layers[-2].values)).max())


def neuron_steps(layers: tuple[Layer, ...]) -> Iterator[Step]:
    for index, layer in enumerate(layers[1:], 1):
        shown, before = strongest(layers, index), layers[index - 1].values
        weights, biases, sums = map(np.asarray, (layer.weights, layer.biases, layer.sums))
        detail = count(len(layer.names), "neuron") + f", followed by {layer.activation}" * bool(layer.activation)
        detail += f". The {len(shown)} strongest are shown" * (len(shown) < len(layer.names))
        yield Step("Output layer" if index == len(layers) - 1 else f"Layer {index}", f"{detail}.")
        for own in shown:
            line = f"{_written_out(weights[own], before, biases[own])} = {figure(sums[own])}"
            after = f"  →  {figure(layer.values[own])}" * bool(layer.activation)
            yield Step(name(layer.names[own]), outcome=line + after, depth=1)


def decision(answer: Answer, outputs: Sequence[str]) -> list[Step]:
    """How a classifier gets from its scores to one class."""
    if answer.readout.kind in ("raw", "multi-label"):
        return []
    how = (
        f"A low score speaks against {name(outputs[0])}, and a high one for it."
        if len(outputs) == 1
        else "The highest score wins."
    )
    chances = [f" ({percent(share)})" for own, share in answer.probabilities if own == answer.prediction]
    return [Step("Decide", how, f"{answer.prediction}{''.join(chances)}")]


def _written_out(weights: np.ndarray, values: np.ndarray, bias: float) -> str:
    order = np.argsort(-np.abs(weights * values), kind="stable")
    shown, rest = np.sort(order[:5]), order[5:]
    terms = [f"{figure(weights[own])} × {factor(values[own])}" for own in shown]
    terms += [f"{figure(weights[rest] @ values[rest])} ({len(rest):,} more)"] * bool(len(rest))
    terms += [f"{figure(bias)} (bias)"] * bool(bias)
    return " + ".join(terms).replace("+ -", "- ")


def factor(value: float) -> str:
    return f"({figure(value)})" if value < 0 else figure(value)


def term_steps(names: Sequence[str], weights: np.ndarray, values: np.ndarray, intercept: float) -> Iterator[Step]:
    terms = weights * values
    order = np.argsort(-np.abs(terms), kind="stable")
    shown = MOST_SHOWN if len(terms) <= MOST_SHOWN else min(MOST_SHOWN, np.count_nonzero(terms))
    yield Step("Start from the intercept", outcome=figure(intercept))
    yield Step("Add a term for each input", "Weight × value, the largest first.")
    for own in order[:shown]:
        line = f"{figure(weights[own])} × {factor(values[own])} = {figure(terms[own])}"
        yield Step(name(names[own]), outcome=line, depth=1)
    if len(rest := order[shown:]):
        yield Step(count(len(rest), "other input"), outcome=figure(terms[rest].sum()), depth=1)
