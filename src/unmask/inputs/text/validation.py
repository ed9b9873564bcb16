"""Refuse lists of texts that a job cannot take, before any work is done."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError
from unmask.core.tokens import PAIR_KEYS

#: What the two texts of a pair are called: by Hugging Face's pipelines, and then in common data sets.
_PAIR_COLUMNS = (
    *PAIR_KEYS,
    ("question", "sentence"),
    ("question", "text"),
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
)


def refuse_pair(item: Any, job: str) -> None:
    """For the jobs that take single texts, and would misread a pair or lose half of it."""
    if isinstance(item, Mapping):
        paired = any(
            isinstance(item.get(first), str) and isinstance(item.get(second), str) for first, second in _PAIR_COLUMNS
        )
    else:
        row = isinstance(item, tuple | list) or (isinstance(item, np.ndarray) and item.ndim == 1)
        paired = row and len(item) in (2, 3) and isinstance(item[0], str) and isinstance(item[1], str)
    if paired:
        raise InputError(
            f"The inputs are pairs of texts, and {job} takes single texts. Pairs work in explain, explain_many, check "
            "and compare."
        )


def refuse_blanks(items: Any, what: str = "Input", empty: bool = True) -> None:
    """An empty cell is read as NaN. Say so before any work, and not once the work has got that far."""
    for row, item in enumerate(items):
        if (not item.strip() and empty) if isinstance(item, str) else pd.isna(item) is True:
            raise InputError(f"{what} {row:,} (counting from 0) is an empty or missing text. Leave it out.")
