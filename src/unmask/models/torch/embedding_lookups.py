"""Make unusual look-ups of token ids pass through a plain nn.Embedding, where gradients are taken."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


class EmbeddingLookups:
    """`forward`, for a model that pads the ids before it looks them up, as Longformer does, or that bags them."""

    def __init__(self, forward: Callable[[Any], Tensor], tables: list[nn.Embedding], bags: list[nn.EmbeddingBag]):
        self._forward, self._model_tables = forward, tables
        self._bags = {bag: nn.Embedding.from_pretrained(bag.weight.detach()) for bag in bags}
        #: The model's tables, and one that stands in for each bag.
        self.tables: list[nn.Embedding] = [*tables, *self._bags.values()]

    def __call__(self, ids: Tensor) -> Tensor:
        """These hooks are the last to be added, so any others see the ids without their padding."""
        tails: list[Tensor] = []

        def trim(table: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...] | None:
            given, length = arguments[0] if arguments else None, ids.shape[-1]
            longer = isinstance(given, Tensor) and given.ndim == ids.ndim == 2 and given.shape[1] > length
            if not (longer and torch.equal(arguments[0][:, :length], ids)):
                return None
            tails.append(table.forward(arguments[0][:, length:]))
            return ids, *arguments[1:]

        def restore(table: Any, arguments: Any, output: Tensor) -> Tensor | None:
            return torch.cat([output, tails.pop()], 1) if tails else None

        with ExitStack() as stack:
            for table in self._model_tables:
                stack.enter_context(table.register_forward_pre_hook(trim))
                stack.enter_context(table.register_forward_hook(restore))
            for bag in self._bags:
                stack.enter_context(bag.register_forward_hook(partial(self._unbagged, ids), with_kwargs=True))
            return self._forward(ids)

    def _unbagged(self, ids: Tensor, bag: Any, arguments: Any, keywords: Any, output: Tensor) -> Tensor | None:
        """Look each token up by itself, and bag those rows."""
        given = dict(zip(("input", "offsets", "per_sample_weights"), arguments, strict=False)) | keywords
        if not torch.equal((indices := given.pop("input")).flatten(), ids.flatten()):
            return None
        rows = nn.functional.pad(self._bags[bag](ids).flatten(0, -2), (0, 0, 0, 1))  # the added row is for padding
        places = torch.arange(ids.numel(), device=ids.device).view(indices.shape)
        if bag.padding_idx is not None:
            places, given["padding_idx"] = places.masked_fill(indices == bag.padding_idx, ids.numel()), ids.numel()
        return nn.functional.embedding_bag(
            places, rows, mode=bag.mode, include_last_offset=bag.include_last_offset, **given
        )
