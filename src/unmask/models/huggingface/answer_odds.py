"""An answer of several tokens, as two outputs: its log-probability, and that of a foil or of all else."""

from dataclasses import dataclass, field

import numpy as np
import torch

from unmask.core.errors import InputError

ANSWER = "answer"
LABELS = (ANSWER, "other")


def token_log_probabilities(logits: torch.Tensor, tokens: np.ndarray) -> torch.Tensor:
    """From (batch, steps, options) logits, the log-probability of each step's token, as float64 on the CPU.

    Apple's GPUs have no float64. Setting each token against all the others keeps the digits of a probability near one.
    """
    logits = logits[:, : len(tokens)].to(torch.promote_types(logits.dtype, torch.float32))
    places = torch.tensor(tokens.tolist(), device=logits.device).expand(len(logits), -1)[..., None]
    chosen, others = logits.gather(-1, places)[..., 0], logits.scatter(-1, places, -torch.inf).logsumexp(-1)
    return torch.nn.functional.logsigmoid(chosen.cpu().double() - others.cpu().double())


def answer_and_foil(answer: np.ndarray, foil: np.ndarray | None) -> list[np.ndarray]:
    if foil is not None and np.array_equal(answer, foil):
        raise InputError("The foil is the answer itself. Give another text to set against it.")
    return [answer] if foil is None else [answer, foil]


def id_settings(choices: list[np.ndarray]) -> dict[str, list[int]]:
    """The settings from which a saved result finds its answer and foil again."""
    return dict(zip(("answer ids", "foil ids"), (ids.tolist() for ids in choices), strict=False))


@dataclass(frozen=True)
class AnswerOdds:
    #: The answer's tokens and then, if there is one, the foil's.
    choices: list[np.ndarray]
    #: The answer's steps that count.
    scored: slice = field(default_factory=lambda: slice(None))

    def _sums(self, log_probabilities: torch.Tensor) -> torch.Tensor:
        steps = len(self.choices[0])
        return torch.stack(
            [log_probabilities[:, :steps][:, self.scored].sum(1), log_probabilities[:, steps:].sum(1)], 1
        )

    def outputs(self, log_probabilities: torch.Tensor) -> torch.Tensor:
        sums = self._sums(log_probabilities)
        if len(self.choices) > 1:
            return sums
        return torch.stack([sums[:, 0], (-sums[:, 0].clamp(max=-1e-15).expm1()).log()], 1)

    def head(self, logits: torch.Tensor, modified_backward: bool) -> torch.Tensor:
        """A method that modifies the backward pass starts from the tokens' own logits, less the mean of all.

        The true gradient would leave out every token that the model is sure of, and those are the copied ones.
        """
        tokens = np.concatenate(self.choices)
        log_probabilities = token_log_probabilities(logits, tokens)
        if not modified_backward:
            return self.outputs(log_probabilities)
        centred = logits[:, range(len(tokens)), tokens.tolist()].float() - logits.float().mean(-1)
        sums = self._sums(centred.cpu().double())
        return self.outputs(log_probabilities).detach() + (sums - sums.detach())
