"""What each token attends to, and which heads do a job that can be measured."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core import progress
from unmask.core.arguments import seed_of, whole_number
from unmask.core.errors import InputError
from unmask.core.fields import Raster, hand_over
from unmask.llm.internals.architecture import Anatomy
from unmask.llm.internals.attention.result import Attention
from unmask.llm.internals.hooks import eager, maps
from unmask.llm.token_text import spell_text
from unmask.models.wrap import language_model
from unmask.report.live import MOST_LINKED

_KEPT = 12_000_000  # weights in a result
_DRAWS, _PERIOD = 3, 50


def attention(model: Any, prompt: Any, layers: Iterable[int] | int | None = None, seed: int = 0) -> Attention:
    """The attention weights of every head, or of those in `layers`. `seed` draws the text that heads are tested on."""
    rng, handle = np.random.default_rng(seed_of(seed)), language_model(model)
    read = handle.prompt(prompt)
    if (length := len(read.ids)) > MOST_LINKED:
        raise InputError(f"The prompt has {length:,} tokens; attention is shown for {MOST_LINKED:,}. Shorten it.")
    with handle.session(), torch.no_grad():
        anatomy = Anatomy(handle)
        chosen = _chosen(anatomy, layers)
        own = handle.run(anatomy.probe[None]).logits[0, -1].float().softmax(-1)
        moved = (own - anatomy.eager_logits.float().softmax(-1)).abs().sum() / 2
        anatomy.insist(moved <= 0.05 + anatomy.tolerance, "it answers differently with eager attention")
        most = min(length, max(6, _KEPT // (len(chosen) * (anatomy.heads + 1) * length)))

        def strongest(weights: Tensor) -> tuple[np.ndarray, np.ndarray]:
            best = torch.cat([weights, weights.mean(0, keepdim=True)]).topk(most)
            return best.indices.cpu().numpy().astype(np.uint16), best.values.cpu().numpy()

        progress.report("Reading attention", 0, None)
        keys, kept = (
            Raster(hand_over(np.stack(own))) for own in zip(*_watch(anatomy, chosen, read.ids, strongest), strict=True)
        )
        previous, induction, duplicate = np.mean([_jobs(anatomy, chosen, rng) for _ in range(_DRAWS)], 0)
    tokens = tuple(spell_text(handle, read.ids))
    return Attention(tokens, tuple(chosen), keys, kept, previous, induction, duplicate, int(seed), handle.name)


def _chosen(anatomy: Anatomy, layers: Any) -> list[int]:
    if layers is None:
        return list(anatomy.attentions)
    listed = layers if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    chosen = sorted({whole_number("A layer", layer, 0, len(anatomy.blocks) - 1) for layer in listed})
    if not chosen or not anatomy.attentions.keys() >= set(chosen):
        raise InputError(f"Choose among the layers that have attention: {', '.join(map(str, anatomy.attentions))}.")
    return chosen


def _watch(anatomy: Anatomy, layers: list[int], ids: np.ndarray, reduce: Callable[[Tensor], Any]) -> list[Any]:
    """Reduce each layer's (heads, tokens, tokens) weights as they pass, so that only one layer's are ever held."""
    found = []

    def look(layer: int, module: Any, args: Any, output: Any) -> None:
        weights = maps(output, len(ids))
        anatomy.insist(weights is not None, f"layer {layer} gave no attention weights for this prompt")
        assert weights is not None
        weights = weights[0].float()
        sound = (weights.sum(-1) - 1).abs().max() <= anatomy.tolerance and weights.min() >= 0
        anatomy.insist(sound, f"the attention weights of layer {layer} do not sum to one")
        anatomy.insist(not weights.triu(1).any(), f"layer {layer} attends to later tokens")
        found.append(reduce(weights))

    with eager(anatomy.model), ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(anatomy.attentions[layer].module.register_forward_hook(partial(look, layer)))
        anatomy.model.run(ids[None])
    return found


def _jobs(anatomy: Anatomy, layers: list[int], rng: np.random.Generator) -> np.ndarray:
    """(3, layers, heads). On random tokens said twice, the mean attention to the token before and, in the repeat, to
    the one after the earlier copy and to that copy."""
    reader = anatomy.model.tokenizer
    common = np.setdiff1d(np.arange(len(reader) // 50, len(reader) * 2 // 5), list(reader.added_tokens_decoder))
    period = min(_PERIOD, (anatomy.model.window - 1) // 2, len(common))
    start = [] if reader.bos_token_id is None else [reader.bos_token_id]
    ids = np.array(start + 2 * rng.choice(common, period, replace=False).tolist())

    def scores(weights: Tensor) -> np.ndarray:
        previous = weights.diagonal(-1, 1, 2)[:, 1:].mean(1)  # but not to the first token, where idle heads rest
        copies = [weights.diagonal(-back, 1, 2)[:, -period:].mean(1) for back in (period - 1, period)]
        return torch.stack([previous, *copies]).cpu().numpy()

    return np.stack(_watch(anatomy, layers, ids, scores), 1)
