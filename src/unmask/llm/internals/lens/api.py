"""The logit lens: what the model would answer if it stopped after each block."""

from typing import Any

import numpy as np
import torch

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError
from unmask.llm.internals import hooks
from unmask.llm.internals.architecture import Anatomy
from unmask.llm.internals.lens.result import Lens
from unmask.llm.internals.logit_difference import Contrast, contrast
from unmask.llm.internals.target_token import TargetToken
from unmask.llm.token_text import spell, spell_text
from unmask.models.wrap import language_model


def lens(model: Any, prompt: Any, answer: Any = None, foil: Any = None, positions: int = 6) -> Lens:
    """Read the residual stream at the last few positions through the model's own last steps.

    At the last position, `answer` is followed through the layers. By default it is the model's own next token.
    """
    positions, handle = whole_number("positions", positions), language_model(model)
    read = handle.prompt(prompt)
    if answer is None and foil is not None:
        raise InputError("A foil is what an answer is compared with. Give the answer too.")
    followed = None if answer is None else contrast(handle, read, answer, foil)
    ids = read.ids if followed is None else followed.after(read)
    positions = min(positions, len(ids))
    with handle.session(), torch.no_grad():
        anatomy = Anatomy(handle)
        found, own = hooks.read(handle, ids, anatomy.stream, positions)
        states = torch.stack([found[site].to(own.device) for site in anatomy.stream], 1)  # (positions, layers, width)
        best, size = [], max(1, 256 // states.shape[1])
        for start in range(0, positions, size):
            progress.report("Reading the layers", start, positions)
            chunk = states[start : start + size]
            logits = anatomy.unembed(chunk.flatten(0, 1)).unflatten(0, chunk.shape[:2])
            agrees = anatomy.same(logits[:, -1].log_softmax(-1), own[start : start + size].float().log_softmax(-1))
            anatomy.insist(agrees, "the lens of its last block differs from its own logits")
            best.append(logits.softmax(-1).max(-1))
    last = logits[-1]
    if followed is None:
        token = int(last[-1].argmax())
        text = spell(handle, [token])[0]
        followed = Contrast(ids[:0], token, None, TargetToken(text, None, text, 0, 1))
    return Lens(
        prompt=read.text,
        inputs=tuple(spell_text(handle, ids)[-positions:]),
        start=len(ids) - positions,
        tokens=tuple(tuple(spell(handle, row.tolist())) for row in torch.cat([each.indices for each in best]).T),
        probabilities=torch.cat([each.values for each in best]).T.cpu().numpy(),
        aim=followed.aim,
        answer_probabilities=last.softmax(-1)[:, followed.answer].cpu().numpy(),
        ranks=1 + np.array((last > last[:, followed.answer, None]).sum(-1).tolist()),
        differences=followed(last).cpu().numpy(),
        model=handle.name,
    )
