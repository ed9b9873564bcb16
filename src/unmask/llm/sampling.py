"""Many sampled answers to one prompt, which the model reads once."""

from collections.abc import Callable

import numpy as np
import torch

from unmask.models.huggingface.causal_lm import LanguageModel

_BATCH_TOKENS, _BATCH_ROWS = 16_384, 64


@torch.no_grad()
def draw(
    model: LanguageModel, ids: np.ndarray, luck: np.ndarray, temperature: float, stop: Callable[[str], object]
) -> list[tuple[str, bool]]:
    """Each answer, and whether it was cut short. `luck` is (answers, tokens) uniform numbers, drawn beforehand."""
    rows = int(np.clip(_BATCH_TOKENS // (len(ids) + luck.shape[1]), 1, _BATCH_ROWS))
    batches = (luck[start : start + rows] for start in range(0, len(luck), rows))
    return [answer for batch in batches for answer in _batch(model, ids, batch, temperature, stop)]


def _batch(
    model: LanguageModel, ids: np.ndarray, luck: np.ndarray, temperature: float, stop: Callable[[str], object]
) -> list[tuple[str, bool]]:
    written: list[list[int]] = [[] for _ in luck]
    alive = np.arange(len(luck))
    places = np.zeros(len(luck), dtype=int)  # each living answer's row in the latest output
    output = model.run(ids[None], use_cache=True)
    for step in range(luck.shape[1]):
        if step:
            cache = model.cache_of(output, len(ids) + step - 1)
            if cache is not None and not np.array_equal(places, np.arange(len(output.logits))):
                cache.reorder_cache(torch.as_tensor(places, device=output.logits.device))
            fed = [[*ids, *written[row]] if cache is None else written[row][-1:] for row in alive]
            output, places = model.run(fed, 1, cache, use_cache=True), np.arange(len(alive))
        totals = (output.logits[:, -1].cpu().double() / temperature).softmax(-1).cumsum(-1).numpy()
        going = []
        for row, place in zip(alive, places, strict=True):
            token = int(np.searchsorted(totals[place], luck[row, step] * totals[place, -1], side="right"))
            written[row] += [token] * (token not in model.ends)
            going.append(token not in model.ends and not stop(model.decode(written[row], ids)))
        alive, places = alive[going], places[going]
        if not len(alive):
            break
    return [(model.decode(own, ids), row in alive) for row, own in enumerate(written)]
