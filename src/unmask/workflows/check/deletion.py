"""The deletion curve of values from any tool."""

from typing import Any

import numpy as np

from unmask.core.arguments import whole_number
from unmask.core.errors import InputError
from unmask.core.model import Label
from unmask.core.parts import NEEDS_BACKGROUND
from unmask.models.wrap import with_foil
from unmask.workflows.check.api import align
from unmask.workflows.explain.result import Explanation
from unmask.workflows.questions import open_question


def deletion(
    model: Any,
    x: Any,
    values: Any,
    background: Any = None,
    target: Label | None = None,
    scale: str = "auto",
    parts: Any = None,
    step: int = 1,
    foil: Any = None,
) -> np.ndarray:
    """The output with nothing removed, and then as `step` more parts go at a time, those of highest value first.

    The other arguments are as for `check`.
    """
    whole_number("step", step)
    contrast = isinstance(values, Explanation) and values.contrast is not None
    with (
        open_question(with_foil(model, foil), x, background, target, scale, parts, None, contrast) as question,
        question.predictor.off_budget(),
    ):
        if not question.references:
            raise InputError(NEEDS_BACKGROUND)
        ranks = np.argsort(np.argsort(-align(values, x, question), kind="stable"))
        removed = np.arange(0, question.size + step, step)
        question.predictor.expect(len(removed) * question.references, "Removing")
        chunks = np.array_split(removed, 1 + len(removed) * question.size // 2**24)
        return np.concatenate([question.scores(ranks >= chunk[:, None]) for chunk in chunks])
