"""Sample many answers to one prompt, sharing its key-value cache."""

from collections.abc import Callable

import numpy as np
import torch

from unmask.models.huggingface.causal_lm import LanguageModel

_BATCH_TOKENS, _BATCH_ROWS = 16_384, 64


@torch.no_grad()
def sample_answers(
    model: LanguageModel, ids: np.ndarray, uniforms: np.ndarray, temperature: float, stop: Callable[[str], object]
) -> list[tuple[str, bool]]:
    """Each answer, and whether it was cut short. `uniforms` is (answers, tokens) uniform numbers, drawn beforehand."""
    rows = int(np.clip(_BATCH_TOKENS // (len(ids) + uniforms.shape[1]), 1, _BATCH_ROWS))
    batches = (uniforms[start : start + rows] for start in range(0, len(uniforms), rows))
    return [answer for batch in batches for answer in _sample_batch(model, ids, batch, temperature, stop)]


def _sample_batch(
    model: LanguageModel, ids: np.ndarray, uniforms: np.ndarray, temperature: float, stop: Callable[[str], object]
) -> list[tuple[str, bool]]:
    generated: list[list[int]] = [[] for _ in uniforms]
    active = np.arange(len(uniforms))
    batch_rows = np.zeros(len(uniforms), dtype=int)  # each active answer's row in the latest output
    output = model.run(ids[None], use_cache=True)
    for step in range(uniforms.shape[1]):
        if step:
            cache = model.reusable_cache(output, len(ids) + step - 1)
            if cache is not None and not np.array_equal(batch_rows, np.arange(len(output.logits))):
                cache.reorder_cache(torch.as_tensor(batch_rows, device=output.logits.device))
            inputs = [[*ids, *generated[row]] if cache is None else generated[row][-1:] for row in active]
            output, batch_rows = model.run(inputs, 1, cache, use_cache=True), np.arange(len(active))
        cdf = (output.logits[:, -1].cpu().double() / temperature).softmax(-1).cumsum(-1).numpy()
        unfinished = []
        for row, batch_row in zip(active, batch_rows, strict=True):
            token = int(np.searchsorted(cdf[batch_row], uniforms[row, step] * cdf[batch_row, -1], side="right"))
            if token not in model.end_tokens:
                generated[row].append(token)
            unfinished.append(token not in model.end_tokens and not stop(model.decode(generated[row], ids)))
        active, batch_rows = active[unfinished], batch_rows[unfinished]
        if not len(active):
            break
    return [(model.decode(tokens, ids), row in active) for row, tokens in enumerate(generated)]
