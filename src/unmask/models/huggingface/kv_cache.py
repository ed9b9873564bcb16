"""When a language model's cache gives what a pass over the whole text would."""

from copy import copy
from typing import Any

_KEYS_ALONE = {"DynamicLayer", "DynamicSlidingWindowLayer"}


def _layer_types(cache: Any) -> set[str]:
    return {type(layer).__name__ for layer in getattr(cache, "layers", ())}


def is_recurrent(cache: Any) -> bool:
    """Whether it holds more than keys and values. Such a state is made to be carried on by one token at a time."""
    return not _layer_types(cache) <= _KEYS_ALONE


def is_whole(cache: Any) -> bool:
    """Whether it holds every position. A sliding window or a recurrent state cannot be wound back."""
    return _layer_types(cache) == {"DynamicLayer"}


def cropped(cache: Any, length: int) -> Any:
    short = copy(cache)
    short.layers = [copy(layer) for layer in cache.layers]
    for layer in short.layers:
        layer.keys, layer.values = layer.keys[..., :length, :], layer.values[..., :length, :]
    return short


def same_positions(config: Any, *lengths: int) -> bool:
    """LongRoPE encodes every position anew once a text passes a certain length, so that older keys no longer fit."""
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    if rope.get("rope_type", rope.get("type")) != "longrope":
        return True
    edge = rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
    return len({length > edge for length in lengths}) == 1
