"""What `explain` and `check` share: posing the question."""

import mimetypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from unmask.core.arguments import seed_of
from unmask.core.errors import ModelError
from unmask.core.model import Label, Model
from unmask.core.question import Question
from unmask.inputs.graph.parts import is_graph
from unmask.inputs.kinds import make_parts
from unmask.models.dispatch import for_graphs
from unmask.models.wrap import wrap, wrap_for
from unmask.workflows.contrast import contrasted


def handle_for(model: Any, x: Any, many: bool = True) -> Model:
    """The handle that suits an input, or a list of inputs."""
    first = x[0] if isinstance(x, list | tuple) and x else x
    return for_graphs(wrap(model)) if is_graph(first) else wrap_for(model, x, many)


@contextmanager
def open_question(
    model: Any,
    x: Any,
    background: Any,
    target: Label | None,
    scale: str,
    parts: Any,
    budget: int | None,
    contrast: bool = False,
) -> Iterator[Question]:
    """The Question, with the model ready to answer it until the block ends.

    With `contrast`, a decision at a cut-off is compared with the background rows that got the other one.
    """
    handle = handle_for(model, x, many=False)
    with handle.session():
        try:
            question = Question(handle, make_parts(handle, x, background, parts), target, scale, budget)
        except ModelError as error:
            if error.__cause__ is None or not (advice := _advice(x)):
                raise
            raise ModelError(f"{error} {advice}") from error.__cause__
        yield contrasted(question) if contrast else question


def _advice(x: Any) -> str | None:
    """What the user may have meant, when the model fails on the untouched input."""
    if isinstance(x, str) and (mimetypes.guess_type(x)[0] or "").startswith("image/"):
        return "A string is read as a text. For an image file, pass its pathlib.Path."
    if len(shape := list(getattr(x, "shape", ()))) > 1 and shape[0] > 1:
        return f"The array of shape {tuple(shape)} was taken as one input. For {shape[0]:,} inputs, use explain_many."
    return None


def random_streams(seed: int) -> tuple[np.random.Generator, np.random.Generator]:
    """Independent random numbers for the method and for the check."""
    for_method, for_check = np.random.default_rng(seed_of(seed)).spawn(2)
    return for_method, for_check
