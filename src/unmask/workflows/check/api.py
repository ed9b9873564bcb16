"""Test values from any tool."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Label
from unmask.core.parts import NEEDS_BACKGROUND
from unmask.core.question import Question
from unmask.core.schema import match_names
from unmask.inputs.array.conversion import as_array
from unmask.inputs.graph.parts import GraphParts, is_graph
from unmask.inputs.image.parts import ImageParts
from unmask.models.wrap import with_foil
from unmask.workflows.check.faithfulness import run_check
from unmask.workflows.check.result import Check
from unmask.workflows.explain.result import Explanation
from unmask.workflows.questions import open_question, random_streams


def check(
    model: Any,
    x: Any,
    values: Any,
    background: Any = None,
    target: Label | None = None,
    scale: str = "auto",
    parts: Any = None,
    base: float | None = None,
    seed: int = 0,
    foil: Any = None,
) -> Check:
    """Test whether `values` describe what the model does with `x`.

    `values` has a number for each part, positive where the part supports `target`: an array, a Series or dict by
    name, a shap Explanation of one row, or an unmask Explanation, which brings its own target, scale and base.
    For an image it may be a heat map, or attributions in the preprocessed array's shape.
    For a graph it may be PyG's Explanation, a number for each column of edge_index, or one or a row for each node.
    Give `base` for values that should add up to the output. The other arguments are as for `explain`.
    """
    pairs = values.pairs if isinstance(values, Explanation) else ()
    contrast = isinstance(values, Explanation) and values.contrast is not None
    if isinstance(values, Explanation):
        foil = values.settings.get("foil ids", values.foil) if foil is None else foil
        if target is None:
            target = values.settings.get("answer ids", values.target)
            foil = values.settings.get("foil") if foil is None else foil
        if scale in ("auto", values.scale):
            scale, base = values.scale, values.base if base is None and values.additive else base
        if parts is None and values.text is not None:
            parts = values.unit
        if parts is None and values.graph is not None and values.unit != "group":
            parts = values.unit
        if parts is None:
            parts = tuple(name for name, _ in values.axes) if values.axes else values.regions
    if parts is None and is_graph(values) and "edge_mask" not in values:
        parts = "node"
    rng = random_streams(seed)[1].spawn(1)[0]
    if parts is None and not isinstance(x, str) and _names_every_column(values, x):
        parts = "column"
    with open_question(with_foil(model, foil), x, background, target, scale, parts, None, contrast) as question:
        if not question.references:
            raise InputError(NEEDS_BACKGROUND)
        if pairs and values.parts != question.parts.labels:
            pairs = ()  # they name parts by position
        base = None if base is None else _base(base, question)
        return run_check(question, align(values, x, question), base, rng, pairs)


def _base(base: Any, question: Question) -> float:
    """shap keeps one for each class."""
    bases = as_array(base, "base").astype(float).ravel()
    if len(bases) not in (1, len(question.answer.labels) or 1) or not np.isfinite(bases).all():
        raise InputError(f"base is one finite number, or one for each class, not {listing(bases.tolist())}.")
    return float(_of_target(bases, question) if len(bases) > 1 else bases[0])


def _of_target(numbers: np.ndarray, question: Question) -> np.ndarray:
    """Of numbers whose last axis is the classes, those of the target, less those of any foil."""
    readout = question.answer.readout
    return numbers[..., readout.index] - (0 if readout.foil is None else numbers[..., readout.foil])


def _columns(x: Any) -> list[Any] | None:
    return list(x.keys()) if isinstance(x, pd.DataFrame | pd.Series | Mapping) else None


def _names_every_column(values: Any, x: Any) -> bool:
    """Another tool gives each dummy column its own value, so they are not grouped then."""
    names, numbers = _unpack(values)
    return (columns := _columns(x)) is not None and len(columns) in (numbers.shape if names is None else [len(names)])


def _unpack(values: Any) -> tuple[list[Any] | None, np.ndarray]:
    names = None
    if isinstance(values, Explanation):
        names, values = list(values.parts), values.values
    elif is_graph(values):  # PyG's Explanation
        if (values := getattr(values, "edge_mask" if "edge_mask" in values else "node_mask", None)) is None:
            raise InputError("The values are a graph without an edge_mask or a node_mask.")
    elif hasattr(values, "base_values"):  # shap
        names, values = None if values.feature_names is None else list(values.feature_names), values.values
    elif isinstance(values, pd.DataFrame | pd.Series | Mapping):
        names = list(values.keys())
        values = list(values.values()) if isinstance(values, Mapping) else values.to_numpy()
        names = None if names == list(range(len(names))) else names
    return names, as_array(values, "values").astype(float)


def align(values: Any, x: Any, question: Question) -> np.ndarray:
    """One number for each of the question's parts, in their order."""
    names, numbers = _unpack(values)
    labels = list(question.parts.labels)
    classes = np.shape(getattr(values, "base_values", 0))[-1:]
    if classes == numbers.shape[-1:] and numbers.size > numbers[..., 0].size == len(labels):
        numbers = _of_target(numbers, question)  # shap keeps a set of values for each class
    if isinstance(question.parts, ImageParts) and numbers.squeeze().ndim > 1:
        numbers = question.parts.pool_map(numbers)
    if isinstance(question.parts, GraphParts) and not isinstance(values, Explanation):
        numbers = question.parts.pool_given(numbers)
    numbers = numbers.ravel()
    if not np.isfinite(numbers).all():
        raise InputError("The values hold NaN or infinity. Pass a finite number for each part.")
    if (columns := _columns(x)) is not None:
        names = columns if names is None and len(columns) == len(numbers) else names
        if names is not None and len(names) == len(numbers) and not all(isinstance(name, int) for name in names):
            return numbers[match_names(labels, [str(name) for name in names], "The explanation")]
    if len(numbers) != len(labels):
        raise InputError(
            f"There are {len(numbers):,} values for {len(labels):,} parts ({listing(labels)}). Pass one number "
            "for each part, for one input and one class, or choose other parts."
        )
    return numbers
