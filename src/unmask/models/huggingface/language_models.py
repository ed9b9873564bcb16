"""Tell which networks are causal language models, by their class's name or by transformers' own mappings."""

from typing import Any

import torch

from unmask.core.calls import call
from unmask.core.errors import ModelError
from unmask.models.torch.network import Network

_PROBE = 6  # tokens


def writes_text(class_name: str, config: Any) -> bool:
    """Whether transformers lists the class as a decoder of text, which may read images too."""
    from transformers.models.auto import modeling_auto as auto

    mappings = auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    listed = any(class_name in mapping.values() for mapping in mappings)
    return listed and not getattr(config, "is_encoder_decoder", False)


def is_causal_lm(network: Network) -> bool:
    if _is_named_so(network):
        return True
    stock = [cls.__name__ for cls in type(network.base).__mro__ if cls.__module__.startswith("transformers.")]
    return any(writes_text(name, network.base.config) for name in stock)


def _is_named_so(network: Network) -> bool:
    return network.class_name_has("ForCausalLM") or network.class_name_has("LMHeadModel")


def require_causal(network: Network) -> None:
    """Refuse a model for images and text that needs its image, or whose tokens see later ones, as PaliGemma's may."""
    if _is_named_so(network):
        return
    advice = "Pass a function from a list of inputs to one answer's log-probability."
    ids = torch.arange(_PROBE).repeat(2, 1) + 3
    ids[1, -1] += 1
    with network.session():
        try:
            first, second = torch.from_numpy(call(network, network.predict, {"input_ids": ids}))[:, :-1]
        except ModelError as error:
            raise ModelError(f"{network.name} does not run on text alone. {advice}") from error
    rounding = max(1e-4, 4 * torch.finfo(network.dtype or torch.float32).eps)
    if (first - second).norm() > rounding * first.norm():
        raise ModelError(f"In {network.name}, each token of a prompt sees the later ones. {advice}")
