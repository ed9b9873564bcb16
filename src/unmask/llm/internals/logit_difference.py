"""The logit difference: the metric of the logit lens, direct logit attribution and activation patching."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from unmask.core.errors import InputError
from unmask.core.tokens import Prompt
from unmask.llm.internals.target_token import TargetToken, ends_in_space
from unmask.llm.token_text import token_strings
from unmask.models.huggingface.causal_lm import LanguageModel


@dataclass(frozen=True)
class LogitDifference:
    """The answer's logit less the foil's or, without a foil, less the mean logit."""

    #: The answer's tokens before the one that is measured.
    answer_prefix: np.ndarray
    answer: int
    foil: int | None
    aim: TargetToken

    def __call__(self, logits: Tensor) -> Tensor:
        logits = logits.float()
        return logits[..., self.answer] - (logits.mean(-1) if self.foil is None else logits[..., self.foil])

    def input_ids(self, prompt: Prompt) -> np.ndarray:
        return np.concatenate([prompt.ids, self.answer_prefix])


def logit_difference(model: LanguageModel, prompt: Prompt, answer: Any, foil: Any) -> LogitDifference:
    """The metric at the first token where answer and foil differ or, without a foil, the first that is not blank."""
    ids, foil_ids = model.continuations(prompt, answer, foil)
    if foil_ids is None:
        position, foil_id = next((i for i, text in enumerate(token_strings(model, ids)) if text.strip()), 0), None
    else:
        shared = min(len(ids), len(foil_ids))
        if not len(mismatches := np.flatnonzero(ids[:shared] != foil_ids[:shared])):
            raise InputError(
                "The answer and the foil are the same, or one's tokens begin the other's. Add what follows the "
                'shorter one, as in "swim." for "swims".'
            )
        position, foil_id = int(mismatches[0]), int(foil_ids[mismatches[0]])
    names = token_strings(model, [ids[position]] if foil_id is None else [ids[position], foil_id])
    aim = TargetToken(
        token=names[0],
        foil=None if foil_id is None else names[1],
        answer=model.decode(ids, prompt.ids),
        place=position,
        length=len(ids),
        foil_text="" if foil_ids is None else model.decode(foil_ids, prompt.ids),
        foil_length=0 if foil_ids is None else len(foil_ids),
        after_space=ends_in_space(prompt.text),
    )
    return LogitDifference(ids[:position], int(ids[position]), foil_id, aim)
