"""The one number that the lens, `heads` and `patch` follow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from unmask.core.errors import InputError
from unmask.core.tokens import Prompt
from unmask.llm.internals.target_token import TargetToken
from unmask.llm.token_text import spell
from unmask.models.huggingface.causal_lm import LanguageModel


@dataclass(frozen=True)
class Contrast:
    """The answer's logit less the foil's or, without a foil, less the mean logit."""

    #: Tokens that come between the prompt and the token that is followed.
    lead: np.ndarray
    answer: int
    foil: int | None
    aim: TargetToken

    def __call__(self, logits: Tensor) -> Tensor:
        logits = logits.float()
        return logits[..., self.answer] - (logits.mean(-1) if self.foil is None else logits[..., self.foil])

    def after(self, prompt: Prompt) -> np.ndarray:
        return np.concatenate([prompt.ids, self.lead])


def contrast(model: LanguageModel, prompt: Prompt, answer: Any, foil: Any) -> Contrast:
    """Follow the first token that tells the answer from the foil or, without one, the first that is not blank."""
    ids = model.continuation(prompt, answer)
    if foil is None:
        place, other = next((i for i, text in enumerate(spell(model, ids)) if text.strip()), 0), None
    else:
        others = model.continuation(prompt, foil, "foil")
        shared = min(len(ids), len(others))
        if not len(differ := np.flatnonzero(ids[:shared] != others[:shared])):
            raise InputError("The answer and the foil are the same, or one begins the other. Give a foil that differs.")
        place, other = int(differ[0]), int(others[differ[0]])
    names = spell(model, [ids[place]] if other is None else [ids[place], other])
    aim = TargetToken(names[0], None if other is None else names[1], model.decode(ids, prompt.ids), place, len(ids))
    return Contrast(ids[:place], int(ids[place]), other, aim)
