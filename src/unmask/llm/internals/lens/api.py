"""The logit lens: what the model would answer if it stopped after each block."""

from functools import partial
from typing import Any

import numpy as np
import torch

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError
from unmask.core.tokens import Prompt
from unmask.llm.internals import hooks
from unmask.llm.internals.architecture import Architecture
from unmask.llm.internals.lens.mean import MeanLens
from unmask.llm.internals.lens.result import Lens
from unmask.llm.internals.logit_difference import LogitDifference, logit_difference
from unmask.llm.internals.prompt_set import is_prompt_set, prepare_each, run_each
from unmask.llm.internals.target_token import TargetToken, ends_in_space
from unmask.llm.token_text import token_labels, token_strings
from unmask.models.wrap import language_model


def lens(model: Any, prompt: Any, answer: Any = None, foil: Any = None, positions: int = 6) -> Lens | MeanLens:
    """Read the residual stream at the last few positions through the model's own last steps.

    At the last position, `answer` is followed through the layers. By default it is the model's own next token. A list
    of prompts gives means; `answer` and `foil` are then one for all, or lists.
    """
    positions, lm = whole_number("positions", positions), language_model(model)

    def prepare(prompt: Any, answer: Any, foil: Any) -> tuple[Prompt, LogitDifference | None]:
        encoded = lm.prompt(prompt)
        if answer is None and foil is not None:
            raise InputError("A foil is what an answer is compared with. Give the answer too.")
        return encoded, None if answer is None else logit_difference(lm, encoded, answer, foil)

    many = is_prompt_set(prompt)
    cases = prepare_each(prepare, prompt, answer=answer, foil=foil) if many else [prepare(prompt, answer, foil)]
    with lm.session(), torch.no_grad():
        read = partial(_read_layers, Architecture(lm), positions)
        return MeanLens(run_each(read, cases)) if many else read(*cases[0])


def _read_layers(architecture: Architecture, positions: int, encoded: Prompt, metric: LogitDifference | None) -> Lens:
    lm = architecture.model
    ids = encoded.ids if metric is None else metric.input_ids(encoded)
    positions = min(positions, len(ids))
    cache, model_logits = hooks.run_with_cache(lm, ids, architecture.residual_stream, positions)
    residuals = [cache[point].to(model_logits.device) for point in architecture.residual_stream]
    states = torch.stack(residuals, 1)  # (positions, layers, width)
    best, chunk_size = [], max(1, 256 // states.shape[1])
    for start in range(0, positions, chunk_size):
        progress.report("Reading the layers", start, positions)
        chunk = states[start : start + chunk_size]
        logits = architecture.unembed(chunk.flatten(0, 1)).unflatten(0, chunk.shape[:2])
        expected = model_logits[start : start + chunk_size].float().log_softmax(-1)
        agrees = architecture.is_close(logits[:, -1].log_softmax(-1), expected)
        architecture.require(agrees, "the lens of its last block differs from its own logits")
        best.append(logits.softmax(-1).max(-1))
    last = logits[-1]
    if metric is None:
        token = int(last[-1].argmax())
        text = token_strings(lm, [token])[0]
        aim = TargetToken(text, None, text, 0, 1, after_space=ends_in_space(encoded.text))
        metric = LogitDifference(ids[:0], token, None, aim)
    return Lens(
        prompt=encoded.text,
        inputs=tuple(token_labels(lm, ids)[-positions:]),
        start=len(ids) - positions,
        tokens=tuple(tuple(token_strings(lm, row.tolist())) for row in torch.cat([top.indices for top in best]).T),
        probabilities=torch.cat([top.values for top in best]).T.cpu().numpy(),
        aim=metric.aim,
        answer_probabilities=last.softmax(-1)[:, metric.answer].cpu().numpy(),
        ranks=1 + np.array((last > last[:, metric.answer, None]).sum(-1).tolist()),
        differences=metric(last).cpu().numpy(),
        model=lm.name,
    )
