"""Run attention and recurrent layers as plain operations, in this thread alone."""

from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_RECURRENT = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


class Unfused(TorchFunctionMode):
    """Fused kernels have no second derivative, and torch's switches for them hold for the whole process."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is functional.scaled_dot_product_attention:
            return _attention(*args, **kwargs)
        if function is functional.multi_head_attention_forward:
            kwargs = kwargs | {"need_weights": True}  # which no fused kernel gives
        if function in _RECURRENT:
            packed = isinstance(args[1], Tensor) and not args[1].is_floating_point()
            forms = getattr(torch.ops.aten, function.__name__)
            function = decomposition_table[forms.data if packed else forms.input]
        return function(*args, **kwargs)


def _attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, *args: Any, **kwargs: Any) -> Tensor:
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = query.new_zeros(attn_mask.shape).masked_fill(~attn_mask, -torch.inf)
    return torch.ops.aten._scaled_dot_product_attention_math(query, key, value, attn_mask, *args, **kwargs)[0]
