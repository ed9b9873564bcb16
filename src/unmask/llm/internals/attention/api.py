"""Attention patterns, and scores for previous-token, induction and duplicate-token heads."""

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
from unmask.core.fields import Raster, seal
from unmask.llm.internals.architecture import Architecture
from unmask.llm.internals.attention.result import Attention
from unmask.llm.internals.hooks import attention_pattern, eager_attention
from unmask.llm.token_text import token_labels
from unmask.models.wrap import language_model
from unmask.report.interactive import MOST_LINKED

_MAX_WEIGHTS = 12_000_000  # weights in a result
_TRIALS, _PERIOD = 3, 50


def attention(model: Any, prompt: Any, layers: Iterable[int] | int | None = None, seed: int = 0) -> Attention:
    """The attention weights of every head, or of those in `layers`. `seed` draws the text that heads are tested on."""
    rng, lm = np.random.default_rng(seed_of(seed)), language_model(model)
    encoded = lm.prompt(prompt)
    if (length := len(encoded.ids)) > MOST_LINKED:
        raise InputError(f"The prompt has {length:,} tokens; attention is shown for {MOST_LINKED:,}. Shorten it.")
    with lm.session(), torch.no_grad():
        architecture = Architecture(lm)
        chosen = _select_layers(architecture, layers)
        probabilities = lm.run(architecture.probe[None]).logits[0, -1].float().softmax(-1)
        total_variation = (probabilities - architecture.eager_logits.float().softmax(-1)).abs().sum() / 2
        architecture.require(
            total_variation <= 0.05 + architecture.tolerance, "it answers differently with eager attention"
        )
        top_k = min(length, max(6, _MAX_WEIGHTS // (len(chosen) * (architecture.heads + 1) * length)))

        def top_weights(weights: Tensor) -> tuple[np.ndarray, np.ndarray]:
            best = torch.cat([weights, weights.mean(0, keepdim=True)]).topk(top_k)
            return best.indices.cpu().numpy().astype(np.uint16), best.values.cpu().numpy()

        progress.report("Reading attention", 0, None)
        keys, kept = (
            Raster(seal(np.stack(arrays)))
            for arrays in zip(*_read_patterns(architecture, chosen, encoded.ids, top_weights), strict=True)
        )
        previous, induction, duplicate = np.mean([_head_scores(architecture, chosen, rng) for _ in range(_TRIALS)], 0)
    tokens = tuple(token_labels(lm, encoded.ids))
    return Attention(tokens, tuple(chosen), keys, kept, previous, induction, duplicate, int(seed), lm.name)


def _select_layers(architecture: Architecture, layers: Any) -> list[int]:
    if layers is None:
        return list(architecture.attentions)
    listed = layers if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    chosen = sorted({whole_number("A layer", layer, 0, len(architecture.blocks) - 1) for layer in listed})
    if not chosen or not architecture.attentions.keys() >= set(chosen):
        raise InputError(
            f"Choose among the layers that have attention: {', '.join(map(str, architecture.attentions))}."
        )
    return chosen


def _read_patterns(
    architecture: Architecture, layers: list[int], ids: np.ndarray, reduce: Callable[[Tensor], Any]
) -> list[Any]:
    """Reduce each layer's (heads, tokens, tokens) weights as they pass, so that only one layer's are ever held."""
    reduced = []

    def hook(layer: int, module: Any, args: Any, output: Any) -> None:
        weights = attention_pattern(output, len(ids))
        architecture.require(weights is not None, f"layer {layer} gave no attention weights for this prompt")
        assert weights is not None
        weights = weights[0].float()
        normalized = (weights.sum(-1) - 1).abs().max() <= architecture.tolerance and weights.min() >= 0
        architecture.require(normalized, f"the attention weights of layer {layer} do not sum to one")
        architecture.require(not weights.triu(1).any(), f"layer {layer} attends to later tokens")
        reduced.append(reduce(weights))

    with eager_attention(architecture.model), ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(architecture.attentions[layer].module.register_forward_hook(partial(hook, layer)))
        architecture.model.run(ids[None])
    return reduced


def _head_scores(architecture: Architecture, layers: list[int], rng: np.random.Generator) -> np.ndarray:
    """(3, layers, heads). On random tokens repeated once, the mean attention to the token before and, in the repeat, to
    the one after the earlier copy and to that copy."""
    tokenizer = architecture.model.tokenizer
    common = np.setdiff1d(
        np.arange(len(tokenizer) // 50, len(tokenizer) * 2 // 5), list(tokenizer.added_tokens_decoder)
    )
    period = min(_PERIOD, (architecture.model.window - 1) // 2, len(common))
    start = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
    ids = np.array(start + 2 * rng.choice(common, period, replace=False).tolist())

    def scores(weights: Tensor) -> np.ndarray:
        previous = weights.diagonal(-1, 1, 2)[:, 1:].mean(1)  # but not to the first token, where idle heads rest
        copies = [weights.diagonal(-back, 1, 2)[:, -period:].mean(1) for back in (period - 1, period)]
        return torch.stack([previous, *copies]).cpu().numpy()

    return np.stack(_read_patterns(architecture, layers, ids, scores), 1)
