"""The model's passes over the context, which all claims share: each one scores every token of the answer."""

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
        question = self.question
        question.scores(masks, low_precision=True)  # the model's cache then holds them
        texts = question.parts.build(masks, np.zeros(len(masks), dtype=int))
        rows = []
        for mask, text in zip(masks, texts, strict=True):
            with torch.autocast("cpu", torch.bfloat16, question.low_precision_error is not None and not mask.all()):
                rows.append(self.model.log_probabilities([text])[0])
        return np.array(rows)
