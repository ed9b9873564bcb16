"""Relevance on its way back through a graph network, with a gate on every message.

One traced forward pass serves any number of backward passes. Relevance is linear in each gate, so closing gates picks
out walks and subgraphs. What is not a message between two nodes, such as a loop, a root weight, a skip connection or a
recurrent cell's memory, stays at its node for that step.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core.errors import ModelError
from unmask.core.graph import Step, Variants
from unmask.core.protocols import GraphModel, capability
from unmask.core.question import Question
from unmask.methods.graph.common import to_numpy
from unmask.methods.lrp.custom_gradients import depends_on_input, safe_divide, with_backward
from unmask.methods.lrp.rules import Rules
from unmask.methods.lrp.tracer import Tracer
from unmask.methods.operation_hooks import fold_graph, on_gradient


@dataclass(frozen=True)
class MessageStep:
    """The messages of one step that go from one node to another. They lie alike in each copy of the graph."""

    tensor: Tensor
    axis: int
    #: (copies, messages) places along that axis.
    places: Tensor
    senders: np.ndarray
    receivers: np.ndarray
    #: (messages, width), as they were sent.
    values: Tensor
    #: How many steps lie before it. Steps that run side by side, as for each relation, are one move of a walk.
    depth: int

    def rows(self, like: Tensor) -> Tensor:
        """(copies, messages, width) from a tensor of the messages' shape."""
        return like.movedim(self.axis, 0)[self.places].reshape(*self.places.shape, self.values.shape[1])

    def filled(self, like: Tensor, places: Tensor, rows: Tensor) -> Tensor:
        moved = like.movedim(self.axis, 0).clone()
        moved[places] = rows.view(*places.shape, *moved.shape[1:])
        return moved.movedim(0, self.axis)


def _depths(sent: Sequence[Tensor]) -> list[int]:
    """For each step's messages, the longest chain of earlier steps that they were computed from."""
    chains: dict[Any, int] = {None: 0}  # for each of autograd's nodes, the steps up to it and with it
    depths: list[int] = []
    for messages in sent:
        depths.append(fold_graph(messages.grad_fn, chains, lambda lengths: max(lengths, default=0)))
        if messages.grad_fn is not None:
            chains[messages.grad_fn] += 1
    return depths


def step_depths(question: Question) -> list[int]:
    """The depth of each step. It takes a pass of its own, since the traced one needs the gammas beforehand."""
    parts: Any = question.parts
    if parts.graph.steps == 1:
        return [0]
    question.predictor.charge(1)
    passing = capability(question.model, GraphModel).message_passing([Variants.whole(parts.graph)])
    sent: list[Tensor] = []

    def record(_: Step, messages: Tensor) -> Tensor:
        sent.append(messages.clone())
        return sent[-1]

    features = passing.features.requires_grad_()
    with torch.enable_grad(), passing.messages(record):
        passing(features)
    return _depths(sent)


class GraphRelevance:
    """One traced forward pass of a graph network, from which relevance can be propagated any number of times.

    `gammas` gives each step its own gamma, and none to what follows the last. Unless it is `gated`, it gives only the
    relevance at the input, which a model that rewires its graph has too.
    """

    def __init__(
        self,
        question: Question,
        rules: Rules,
        gammas: Sequence[float] = (),
        copies: int = 1,
        gated: bool = True,
        depths: Sequence[int] = (),
    ) -> None:
        parts: Any = question.parts
        self.size, self.copies, self._rules, self._gammas = parts.graph.size, copies, rules, [*gammas, 0.0]
        question.predictor.charge(copies)
        passing = capability(question.model, GraphModel).message_passing([Variants.whole(parts.graph, copies)])
        self._leaf = passing.features.requires_grad_()
        self.tracer = Tracer(rules, embedded=True)
        self._sent: list[tuple[Step, Tensor, Tensor]] = []
        self._gate: Callable[[int, Tensor], Tensor | None] = lambda step, gradient: None
        self._sizes: list[Tensor] = []
        self._hooks = ExitStack()
        with torch.enable_grad(), ExitStack() as stack:
            stack.enter_context(passing.messages(self._record))
            if gammas:
                self._schedule_gammas(passing, stack)
            with self.tracer.watching(x := self._leaf.clone()):
                self.outputs = passing(x)[...]
        if not self.outputs.requires_grad:
            raise ModelError('No gradient reaches the nodes: the model detaches them. Use "shapley".')
        self._edges = parts.graph.edges
        self.steps: list[MessageStep] = []
        if gated:
            depths = depths or _depths([sent for _, sent, _ in self._sent])
            self.steps = [self._message_step(*sent, depth) for sent, depth in zip(self._sent, depths, strict=True)]
        #: The moves in a walk.
        self.length = max((messages.depth + 1 for messages in self.steps), default=0)

    def __enter__(self) -> "GraphRelevance":
        return self

    def __exit__(self, *error: object) -> None:
        self._hooks.close()  # autograd's graph refers to this object, and must not be kept alive by it

    def _record(self, step: Step, sent: Tensor) -> Tensor:
        sent, number = sent.clone(), len(self._sent)
        if depends_on_input(sent):
            self._hooks.callback(on_gradient(sent, lambda gradient: self._gate(number, gradient)).remove)
        self._sent.append((step, sent, sent.detach().clone()))
        return sent

    def _keys(self, ends: np.ndarray) -> np.ndarray:
        return ends.min(axis=0) * self.size + ends.max(axis=0)

    def _message_step(self, step: Step, sent: Tensor, value: Tensor, depth: int) -> MessageStep:
        senders, receivers = step.ends.cpu().numpy()
        crossing = np.flatnonzero((senders != receivers) & depends_on_input(sent))
        ends = np.array([senders, receivers])[:, crossing]
        apart = (ends[0] // self.size != ends[1] // self.size).any() or len(crossing) % self.copies
        if apart or not np.isin(self._keys(ends % self.size), self._keys(self._edges)).all():
            raise ModelError(
                'The model rewires the graph between its layers, so no walk can be followed. Use "shapley".'
            )
        places = crossing[np.argsort(senders[crossing] // self.size, kind="stable")].reshape(self.copies, -1)
        rows, value = torch.from_numpy(places).to(sent.device), value.movedim(step.axis, 0)
        values = value[rows[0]].reshape(places.shape[1], value.shape[1:].numel())
        return MessageStep(sent, step.axis, rows, senders[places[0]], receivers[places[0]], values, depth)

    def _schedule_gammas(self, passing: Any, stack: ExitStack) -> None:
        def enter(*_: Any) -> None:
            self._rules.gamma = self._gammas[min(len(self._sent), len(self._gammas) - 1)]

        def leave(*_: Any) -> None:
            if len(self._sent) >= len(self._gammas) - 1:
                self._rules.gamma = 0

        enter()
        for layer in passing.layers:
            stack.enter_context(layer.register_forward_pre_hook(enter))
            stack.enter_context(layer.register_propagate_forward_pre_hook(enter))
            stack.enter_context(layer.register_forward_hook(leave))
        for layer in passing.convolutions:
            stack.enter_context(layer.lin.register_forward_pre_hook(self._disable_gamma))
            stack.enter_context(layer.lin.register_forward_hook(self._record_sizes))
            stack.enter_context(layer.register_propagate_forward_pre_hook(self._send_sizes))
            stack.enter_context(layer.register_propagate_forward_hook(self._apply_gamma))

    # A convolution's weights and its sum over neighbours are one layer to the gamma rule. So the sizes of its terms
    # travel along with the messages, and the rule is applied where they arrive.

    def _disable_gamma(self, *_: Any) -> None:
        self._rules.gamma = 0

    def _record_sizes(self, linear: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        self._sizes.append(torch.nn.functional.linear(inputs[0] * inputs[0].detach().sign(), linear.weight.abs()))

    def _send_sizes(self, layer: Any, inputs: tuple[Any, Any, dict[str, Any]]) -> tuple[Any, Any, dict[str, Any]]:
        return *inputs[:2], inputs[2] | {"x": torch.cat([inputs[2]["x"], self._sizes.pop()], -1)}

    def _apply_gamma(self, layer: Any, inputs: Any, both: Tensor) -> Tensor:
        sums, sizes = both.chunk(2, -1)
        with torch.no_grad():
            bias = sums.new_zeros(()) if layer.bias is None else layer.bias
            z, sized = sums + bias, self._rules.gamma / (2 + self._rules.gamma)
            share = safe_divide(z.abs(), z.abs() + sized * (sizes + bias.abs()))
            sided, value = sized * z.sign() * share, sums.clone()
        return self.tracer.mark_as_signal(
            with_backward(value, lambda gradient: [gradient * share, gradient * sided], sums, sizes)
        )

    def back(
        self, start: Tensor, seed: Tensor, gates: Callable[[int, MessageStep], Tensor | float | None]
    ) -> tuple[Tensor, dict[int, Tensor]]:
        """Each input number's relevance, (copies, nodes, features), and the gradient at each step before its gate.

        A step's gate is a factor for its messages, or None to leave them be.
        """
        arrived: dict[int, Tensor] = {}

        def gate(step: int, gradient: Tensor) -> Tensor | None:
            if not self.steps or self.steps[step].tensor is start:
                return None
            messages = self.steps[step]
            arrived[step] = messages.rows(gradient)
            factor = gates(step, messages)
            return None if factor is None else messages.filled(gradient, messages.places, arrived[step] * factor)

        self._gate = gate
        (gradient,) = torch.autograd.grad(start, self._leaf, seed, retain_graph=True, materialize_grads=True)
        return (gradient * self._leaf.detach()).view(self.copies, self.size, -1), arrived

    def seeded(self, weights: np.ndarray) -> Callable[..., tuple[Tensor, dict[int, Tensor]]]:
        """`back`, from the first copy's outputs with these weights."""
        seed = torch.zeros_like(self.outputs)
        seed[:1] = seed.new_tensor(weights)
        return partial(self.back, self.outputs, seed)

    def totals(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The relevance at the input, and what crosses each edge and lies at each node as a mean over the steps."""
        inputs, arrived = self.seeded(weights)(lambda *_: None)
        relevance, length = to_numpy(inputs[0]), self.length
        keys = self._keys(self._edges)
        order, crossing, held = np.argsort(keys), np.zeros(len(keys)), relevance.sum(axis=1)
        for step, gradient in arrived.items():
            messages = self.steps[step]
            passed = to_numpy((gradient[0] * messages.values).sum(1))
            moved = np.bincount(messages.receivers, passed, self.size) - np.bincount(
                messages.senders, passed, self.size
            )
            held = held + moved * (length - messages.depth) / (length + 1)
            at = order[
                np.searchsorted(keys, self._keys(np.array([messages.senders, messages.receivers])), sorter=order)
            ]
            crossing += np.bincount(at, passed, len(keys)) / length
        return relevance, crossing, held

    def within(self, weights: np.ndarray, inside: np.ndarray, alpha: float) -> float:
        """The relevance of the walks that touch these nodes, times alpha for each place outside (Xiong et al. 2022)."""
        length, back = self.length, self.seeded(weights)

        def staying(nodes: np.ndarray) -> float:
            inputs = back(
                lambda _, messages: messages.values.new_tensor(nodes[messages.senders] & nodes[messages.receivers])[
                    :, None
                ]
            )[0]
            return float(to_numpy(inputs[0])[nodes].sum())

        if not alpha:
            return staying(inside)
        weight = np.where(inside, 1, alpha)

        def gates(_: int, messages: MessageStep) -> Tensor:  # a move changes the worth of every place that follows
            return messages.values.new_tensor(
                (weight[messages.receivers] / weight[messages.senders]) ** (length - messages.depth)
            )[:, None]

        weighed = to_numpy(back(gates)[0][0]).sum(axis=1) @ weight ** (length + 1)
        return float(weighed - alpha ** (length + 1) * staying(~inside))
