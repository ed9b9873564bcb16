"""The model's passes over the context, which all claims share: each one scores every token of the answer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from unmask.core.question import Question
from unmask.models.huggingface.continuation import Continuation


@dataclass(frozen=True)
class Passes:
    question: Question
    model: Continuation

    def log_probabilities(self, masks: np.ndarray) -> np.ndarray:
        """(masks, tokens), with the sources that each mask keeps. New passes are charged to the question's budget."""
        return self._read(masks, self.model.log_probabilities)

    def is_greedy(self, masks: np.ndarray, tokens: slice) -> np.ndarray:
        """For each mask, whether the model would choose all of these tokens after those before them."""
        return self._read(masks, self.model.for_tokens(tokens).gives_answer)

    def prompts(self, masks: np.ndarray) -> list[str]:
        return list(self.question.parts.build(masks, np.zeros(len(masks), dtype=int)))

    def _read(self, masks: np.ndarray, read: Callable[[list[str]], np.ndarray]) -> np.ndarray:
        self.question.scores(masks, low_precision=True)  # the model's cache then holds them
        rows, is_low = [], self.question.low_precision_error is not None
        for mask, text in zip(masks, self.prompts(masks), strict=True):
            with torch.autocast("cpu", torch.bfloat16, is_low and not mask.all()):
                rows.append(read([text])[0])
        return np.array(rows)
