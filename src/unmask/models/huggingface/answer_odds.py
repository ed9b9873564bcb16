"""An answer of several choices, as two outputs: its log-probability, and that of a foil or of all else."""

from dataclasses import dataclass, field

import numpy as np
import torch


def token_log_probabilities(logits: torch.Tensor, tokens: np.ndarray) -> torch.Tensor:
    """From (batch, steps, options) logits, the log-probability of each step's token, as float64 on the CPU.

    Apple's GPUs have no float64. Setting each token against all the others keeps the digits of a chance near one.
    """
    logits = logits[:, : len(tokens)].to(torch.promote_types(logits.dtype, torch.float32))
    places = torch.tensor(tokens.tolist(), device=logits.device).expand(len(logits), -1)[..., None]
    chosen, others = logits.gather(-1, places)[..., 0], logits.scatter(-1, places, -torch.inf).logsumexp(-1)
    return torch.nn.functional.logsigmoid(chosen.cpu().double() - others.cpu().double())


@dataclass(frozen=True)
class AnswerOdds:
    #: The answer's choices and then, if there is one, the foil's.
    sequels: list[np.ndarray]
    #: The answer's steps that count.
    scored: slice = field(default_factory=lambda: slice(None))

    def _sums(self, chances: torch.Tensor) -> torch.Tensor:
        steps = len(self.sequels[0])
        return torch.stack([chances[:, :steps][:, self.scored].sum(1), chances[:, steps:].sum(1)], 1)

    def outputs(self, chances: torch.Tensor) -> torch.Tensor:
        sums = self._sums(chances)
        if len(self.sequels) > 1:
            return sums
        return torch.stack([sums[:, 0], (-sums[:, 0].clamp(max=-1e-15).expm1()).log()], 1)

    def head(self, logits: torch.Tensor, watched: bool) -> torch.Tensor:
        """A method that steers the backward pass starts from the tokens' own logits, less the mean of all.

        The true gradient would leave out every token that the model is sure of, and those are the copied ones.
        """
        chances = token_log_probabilities(logits, tokens := np.concatenate(self.sequels))
        if not watched:
            return self.outputs(chances)
        centred = logits[:, range(len(tokens)), tokens.tolist()].float() - logits.float().mean(-1)
        sums = self._sums(centred.cpu().double())
        return self.outputs(chances).detach() + (sums - sums.detach())
