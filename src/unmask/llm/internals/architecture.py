"""Find a model's blocks, heads and MLPs by watching one pass. No family is known by name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from unmask.core.errors import ModelError
from unmask.llm.internals.hooks import Call, Site, eager, tapped, trace
from unmask.models.huggingface.causal_lm import LanguageModel

_PROBE = 7  # tokens; no model has heads of this width, so nothing else has the shape of attention weights


@dataclass(frozen=True)
class Branches:
    """How a block writes to the residual stream: it adds `scales` times the attention's and the MLP's output."""

    #: The heads' projection, then whatever acts on its output before that is added.
    path: tuple[Module, ...]
    mlp: Module
    scales: tuple[float, float]


def is_linear(module: Module) -> bool:
    return any(weight.ndim == 2 for weight in module.parameters())


class Anatomy:
    """Make and use it inside the model's session. Each part is looked for when it is first needed."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.probe = (np.linspace(0.1, 0.4, _PROBE) * len(model.tokenizer)).astype(int)
        with eager(model):
            self._calls, self.eager_logits = trace(model, self.probe)
        called = {call.module for call in self._calls}
        lists = [own for own in model.module.modules() if isinstance(own, ModuleList) and own and called >= set(own)]
        stack = max(lists, key=lambda own: sum(weight.numel() for weight in own.parameters()), default=ModuleList())
        self.blocks: list[Module] = list(stack)
        self._passes = [call for call in self._calls if any(call.module is block for block in self.blocks)]
        in_turn = [call.module for call in self._passes] == self.blocks and len(set(stack)) == len(stack)
        self.insist(self.blocks and in_turn, "it has no list of blocks that each run once, in turn")
        last = self._passes[-1].given
        self.insist(last is not None and len(last) == _PROBE, "its blocks do not give one vector a token")
        assert last is not None
        #: The relative error that rounding explains.
        self.tolerance = max(1e-3, 6 * torch.finfo(last.dtype).eps)

    def insist(self, condition: object, failure: str) -> None:
        if not condition:
            raise ModelError(
                f"This view of {self.model.name} cannot be verified, so it is not shown: {failure}. "
                "tokens, next_tokens, generate and sources need no view of the inside."
            )

    def same(self, one: Tensor | None, other: Tensor | None) -> bool:
        if one is None or other is None or one.shape != other.shape:
            return False
        one, other = one.cpu().double(), other.cpu().double()
        return bool((one - other).norm() <= self.tolerance * other.norm())

    @cached_property
    def stream(self) -> list[Site]:
        """The residual stream: before the first block, and after each."""
        ends = [self._passes[0].taken, *(call.given for call in self._passes)]
        joined = all(self.same(call.taken, end) for call, end in zip(self._passes, ends, strict=False))
        self.insist(joined, "a block reads something other than what the one before it wrote")
        return [Site(self.blocks[0], entering=True), *map(Site, self.blocks)]

    def unembed(self, states: Tensor) -> Tensor:
        """The logits of (rows, width) states. The model's own last steps do it, in a pass over one token."""
        with tapped([(self.stream[-1], lambda own: states[:, None].to(own))]):
            try:
                logits = self.model.run(self.probe[None, :1]).logits
            except ModelError:  # some models insist on as many rows as they were given
                logits = self.model.run(np.tile(self.probe[:1], (len(states), 1))).logits
        self.insist(len(logits) == len(states), "its last steps do not treat each position alone")
        return logits[:, 0].float()

    @cached_property
    def tail(self) -> list[Module]:
        """What follows the last block: a norm, perhaps a projection, and the unembedding."""
        after = [call for call in self._calls if call.began > self._passes[-1].ended]
        return [call.module for call in after if not any(other.holds(call) for other in after) and _acts(call)]

    @cached_property
    def attentions(self) -> dict[int, Call]:
        """By layer, the innermost call that returns attention weights. A layer of another kind has none."""
        inside = ([call for call in self._calls if own.holds(call) and call.heads] for own in self._passes)
        found = {layer: calls[0] for layer, calls in enumerate(inside) if calls}
        self.insist(found, "none of its blocks returns attention weights")
        self.insist(len({call.heads for call in found.values()}) == 1, "its layers differ in their number of heads")
        return found

    @property
    def heads(self) -> int:
        return next(iter(self.attentions.values())).heads

    @cached_property
    def branches(self) -> list[Branches]:
        self.insist(len(self.attentions) == len(self.blocks), "some of its blocks have no attention heads")
        return [self._branches(layer, block) for layer, block in enumerate(self._passes)]

    def _branches(self, layer: int, block: Call) -> Branches:
        attention = self.attentions[layer]
        assert block.given is not None and block.taken is not None
        calls = [own for own in self._calls if block.holds(own) and own.given is not None]
        calls = [own for own in calls if own.given is not None and own.given.shape == block.given.shape]
        path = [own for own in calls if attention.holds(own) and is_linear(own.module)][-1:]
        whole = path and path[0].taken is not None and path[0].taken.shape[1] % self.heads == 0
        self.insist(whole, f"the heads of layer {layer} have no output projection")
        for call in calls:
            follows = call.began > path[-1].ended and not is_linear(call.module) and _acts(call)
            if follows and call.taken is not None and torch.equal(call.taken, path[-1].given):  # type: ignore[arg-type]
                path.append(call)
        added = (block.given.double() - block.taken.double()).flatten()
        fits = []
        for call in calls:
            if not (attention.holds(call) or call is attention or call in path) and _acts(call):
                writes = torch.stack([own.given.double().flatten() for own in (path[-1], call)], 1)  # type: ignore[union-attr]
                scales = torch.linalg.pinv(writes) @ added
                fits.append((float((writes @ scales - added).norm()), call, scales))
        # Of those that only rounding tells apart, the last: where an MLP writes nothing, every module fits.
        least = min((fit[0] for fit in fits), default=0)
        miss, mlp, scales = next((fit for fit in fits[::-1] if fit[0] <= 1.1 * least), (np.inf, block, added))
        adds = miss <= self.tolerance * float(block.given.double().norm())
        self.insist(adds, f"layer {layer} does not simply add an attention's and an MLP's output to the stream")
        return Branches(tuple(call.module for call in path), mlp.module, (float(scales[0]), float(scales[1])))


def _acts(call: Call) -> bool:
    """Dropout, at rest, does not."""
    return call.given is not None and (call.taken is None or not torch.equal(call.taken, call.given))
