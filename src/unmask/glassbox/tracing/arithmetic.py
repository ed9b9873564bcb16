"""What every trace shares: sums written out, and the check against the model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from unmask.core.answer import Answer
from unmask.glassbox.tracing.result import MOST_SHOWN, Layer, strongest
from unmask.report.steps import Step
from unmask.report.words import count, name, number, percent

_MOST_WEIGHTS = 1_000_000
EPSILON = 4 * float(np.finfo(float).eps)  # the relative rounding error of a few operations


class Untraceable(Exception):
    """Why a model's own steps cannot be shown, as a clause."""


def verify(computed: Any, observed: Any, tolerance: float) -> float:
    """The largest difference between the steps' result and the model's."""
    computed, observed = np.ravel(computed), np.ravel(observed)
    if computed.shape != observed.shape or not (error := np.abs(computed - observed).max()) <= tolerance:
        raise Untraceable("its parameters, worked through, do not give its own answer")
    return float(error)


def add_up(weights: np.ndarray, values: np.ndarray, biases: Any, epsilon: float = EPSILON) -> np.ndarray:
    """Weighted sums, which are 0 where the terms cancel but for rounding."""
    sums = weights @ values + biases
    return np.where(np.abs(sums) < epsilon * (np.abs(weights) @ np.abs(values) + np.abs(biases)), 0.0, sums)


def format_number(value: float) -> str:
    return number(value, digits=4)


def input_names(batch: Any, width: int) -> list[str]:
    columns = list(getattr(batch, "columns", ()))
    return list(map(str, columns)) if len(columns) == width and columns != list(range(width)) else numbered("x", width)


def numbered(stem: str, width: int) -> list[str]:
    return [f"{stem}{index}" for index in range(width)]


def output_names(answer: Answer, width: int) -> list[str]:
    """A lone output of a classifier speaks for its second class."""
    labels, noun = answer.labels, "output" if answer.readout.kind == "raw" else "class"
    if len(labels) == width or (len(labels), width) == (2, 1):
        return [str(label) if isinstance(label, str) else f"{noun} {label}" for label in labels[-width:]]
    return ["output"] if width == 1 else numbered("output ", width)


def check_size(weights: int) -> None:
    if weights > _MOST_WEIGHTS:
        raise Untraceable(f"it has {weights:,} weights, and a trace holds at most {_MOST_WEIGHTS:,}")


def rounding_scale(layers: Sequence[Layer]) -> float:
    """The size of what the last layer adds up, which sets how much rounding there can be."""
    return 1 + float((np.abs(np.asarray(layers[-1].weights)) @ np.abs(layers[-2].values)).max())


def neuron_steps(layers: tuple[Layer, ...]) -> Iterator[Step]:
    for index, layer in enumerate(layers[1:], 1):
        shown, before = strongest(layers, index), layers[index - 1].values
        weights, biases, sums = map(np.asarray, (layer.weights, layer.biases, layer.sums))
        detail = count(len(layer.names), "neuron")
        if layer.activation:
            detail += f", followed by {layer.activation}"
        if len(shown) < len(layer.names):
            detail += f". The {len(shown)} strongest are shown"
        yield Step("Output layer" if index == len(layers) - 1 else f"Layer {index}", f"{detail}.")
        for i in shown:
            line = f"{_weighted_sum(weights[i], before, biases[i])} = {format_number(sums[i])}"
            after = f"  →  {format_number(layer.values[i])}" if layer.activation else ""
            yield Step(name(layer.names[i]), outcome=line + after, depth=1)


def decision_steps(answer: Answer, outputs: Sequence[str]) -> list[Step]:
    """How a classifier gets from its scores to one class."""
    if answer.readout.kind in ("raw", "multi-label"):
        return []
    if answer.cutoff:
        how = answer.cutoff.sentence(dict(answer.probabilities)[answer.cutoff.label], "The probability")
    elif len(outputs) == 1:
        how = f"A low score speaks against {name(outputs[0])}, and a high one for it."
    else:
        how = "The highest score wins."
    chances = [f" ({percent(share)})" for label, share in answer.probabilities if label == answer.prediction]
    return [Step("Decide", how, f"{answer.prediction}{''.join(chances)}")]


def _weighted_sum(weights: np.ndarray, values: np.ndarray, bias: float) -> str:
    order = np.argsort(-np.abs(weights * values), kind="stable")
    shown, rest = np.sort(order[:5]), order[5:]
    terms = [f"{format_number(weights[i])} × {_format_factor(values[i])}" for i in shown]
    if len(rest):
        terms.append(f"{format_number(float(add_up(weights[rest], values[rest], 0)))} ({len(rest):,} more)")
    if bias:
        terms.append(f"{format_number(bias)} (bias)")
    return " + ".join(terms).replace("+ -", "- ")


def _format_factor(value: float) -> str:
    return f"({format_number(value)})" if value < 0 else format_number(value)


def term_steps(names: Sequence[str], weights: np.ndarray, values: np.ndarray, intercept: float) -> Iterator[Step]:
    terms = weights * values
    order = np.argsort(-np.abs(terms), kind="stable")
    shown = MOST_SHOWN if len(terms) <= MOST_SHOWN else min(MOST_SHOWN, np.count_nonzero(terms))
    yield Step("Start from the intercept", outcome=format_number(intercept))
    yield Step("Add a term for each input", "Weight × value, the largest first.")
    for i in order[:shown]:
        line = f"{format_number(weights[i])} × {_format_factor(values[i])} = {format_number(terms[i])}"
        yield Step(name(names[i]), outcome=line, depth=1)
    if len(rest := order[shown:]):
        total = float(add_up(weights[rest], values[rest], 0))
        yield Step(count(len(rest), "other input"), outcome=format_number(total), depth=1)
