"""Find a model's blocks, heads and MLPs by tracing one forward pass. No family is known by name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from unmask.core.errors import ModelError
from unmask.llm.internals.hooks import HookPoint, ModuleCall, eager_attention, hooked, trace_calls
from unmask.models.huggingface.causal_lm import LanguageModel

_PROBE = 7  # tokens; no model has heads of this width, so nothing else has the shape of attention weights


@dataclass(frozen=True)
class BlockWrites:
    """How a block writes to the residual stream: it adds `scales` times the attention's and the MLP's output."""

    #: The heads' projection, then whatever acts on its output before that is added.
    path: tuple[Module, ...]
    mlp: Module
    scales: tuple[float, float]


def has_weight_matrix(module: Module) -> bool:
    return any(weight.ndim == 2 for weight in module.parameters())


class Architecture:
    """Where a model's blocks, heads and MLPs are. Each is located on first use, inside the model's session."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.probe = (np.linspace(0.1, 0.4, _PROBE) * len(model.tokenizer)).astype(int)
        with eager_attention(model):
            self._calls, self.eager_logits = trace_calls(model, self.probe)
        called = {call.module for call in self._calls}
        lists = [
            module
            for module in model.module.modules()
            if isinstance(module, ModuleList) and module and called >= set(module)
        ]
        stack = max(
            lists, key=lambda modules: sum(weight.numel() for weight in modules.parameters()), default=ModuleList()
        )
        self.blocks: list[Module] = list(stack)
        self._block_calls = [call for call in self._calls if any(call.module is block for block in self.blocks)]
        in_turn = [call.module for call in self._block_calls] == self.blocks and len(set(stack)) == len(stack)
        self.require(self.blocks and in_turn, "it has no list of blocks that each run once, in turn")
        last = self._block_calls[-1].output
        self.require(last is not None and len(last) == _PROBE, "its blocks do not give one vector a token")
        assert last is not None
        #: The relative error that rounding explains.
        self.tolerance = max(1e-3, 6 * torch.finfo(last.dtype).eps)

    def require(self, condition: object, failure: str) -> None:
        """Refuse the view with a ModelError unless the condition holds."""
        if not condition:
            raise ModelError(
                f"This view of {self.model.name} cannot be verified, so it is not shown: {failure}. "
                "tokens, next_tokens, generate and sources need no view of the inside."
            )

    def is_close(self, one: Tensor | None, other: Tensor | None) -> bool:
        if one is None or other is None or one.shape != other.shape:
            return False
        one, other = one.cpu().double(), other.cpu().double()
        return bool((one - other).norm() <= self.tolerance * other.norm())

    @cached_property
    def residual_stream(self) -> list[HookPoint]:
        """The residual stream: before the first block, and after each."""
        ends = [self._block_calls[0].input, *(call.output for call in self._block_calls)]
        joined = all(self.is_close(call.input, end) for call, end in zip(self._block_calls, ends, strict=False))
        self.require(joined, "a block reads something other than what the one before it wrote")
        return [HookPoint(self.blocks[0], is_input=True), *map(HookPoint, self.blocks)]

    def unembed(self, states: Tensor) -> Tensor:
        """The logits of (rows, width) states. The model's own last steps do it, in a pass over one token."""
        with hooked([(self.residual_stream[-1], lambda residual: states[:, None].to(residual))]):
            try:
                logits = self.model.run(self.probe[None, :1]).logits
            except ModelError:  # some models insist on as many rows as they were given
                logits = self.model.run(np.tile(self.probe[:1], (len(states), 1))).logits
        self.require(len(logits) == len(states), "its last steps do not treat each position alone")
        return logits[:, 0].float()

    @cached_property
    def final_modules(self) -> list[Module]:
        """What follows the last block: a norm, perhaps a projection, and the unembedding."""
        after = [call for call in self._calls if call.began > self._block_calls[-1].ended]
        return [
            call.module for call in after if not any(other.contains(call) for other in after) and _changes_input(call)
        ]

    @cached_property
    def attentions(self) -> dict[int, ModuleCall]:
        """By layer, the innermost call that returns attention weights. A layer of another kind has none."""
        inside = ([call for call in self._calls if block.contains(call) and call.heads] for block in self._block_calls)
        by_layer = {layer: calls[0] for layer, calls in enumerate(inside) if calls}
        self.require(by_layer, "none of its blocks returns attention weights")
        self.require(len({call.heads for call in by_layer.values()}) == 1, "its layers differ in their number of heads")
        return by_layer

    @property
    def heads(self) -> int:
        return next(iter(self.attentions.values())).heads

    @cached_property
    def block_writes(self) -> list[BlockWrites]:
        self.require(len(self.attentions) == len(self.blocks), "some of its blocks have no attention heads")
        return [self._block_writes(layer, block) for layer, block in enumerate(self._block_calls)]

    def _block_writes(self, layer: int, block: ModuleCall) -> BlockWrites:
        attention = self.attentions[layer]
        assert block.output is not None and block.input is not None
        calls = [call for call in self._calls if block.contains(call)]
        calls = [call for call in calls if call.output is not None and call.output.shape == block.output.shape]
        path = [call for call in calls if attention.contains(call) and has_weight_matrix(call.module)][-1:]
        divisible = path and path[0].input is not None and path[0].input.shape[1] % self.heads == 0
        self.require(divisible, f"the heads of layer {layer} have no output projection")
        for call in calls:
            follows = call.began > path[-1].ended and not has_weight_matrix(call.module) and _changes_input(call)
            if follows and call.input is not None and torch.equal(call.input, path[-1].output):  # type: ignore[arg-type]
                path.append(call)
        block_update = (block.output.double() - block.input.double()).flatten()
        fits = []
        for call in calls:
            if not (attention.contains(call) or call is attention or call in path) and _changes_input(call):
                writes = torch.stack([writer.output.double().flatten() for writer in (path[-1], call)], 1)  # type: ignore[union-attr]
                scales = torch.linalg.pinv(writes) @ block_update
                fits.append((float((writes @ scales - block_update).norm()), call, scales))
        # Of those that only rounding tells apart, the last: where an MLP writes nothing, every module fits.
        least = min((fit[0] for fit in fits), default=0)
        residual_error, mlp, scales = next(
            (fit for fit in fits[::-1] if fit[0] <= 1.1 * least), (np.inf, block, block_update)
        )
        additive = residual_error <= self.tolerance * float(block.output.double().norm())
        self.require(additive, f"layer {layer} does not simply add an attention's and an MLP's output to the stream")
        return BlockWrites(tuple(call.module for call in path), mlp.module, (float(scales[0]), float(scales[1])))


def _changes_input(call: ModuleCall) -> bool:
    """False for an identity, such as dropout in eval mode."""
    return call.output is not None and (call.input is None or not torch.equal(call.input, call.output))
