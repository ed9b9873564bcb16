"""Class activation maps of a graph network (Pope et al. 2019): its nodes' last states, weighed by their gradients."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core.attribution import Attribution
from unmask.core.errors import InputError, ModelError
from unmask.core.graph import Graph, Variants
from unmask.core.protocols import GraphModel, NeuralNetwork, capability
from unmask.core.question import Question
from unmask.methods.graph.common import to_numpy
from unmask.methods.operation_hooks import Operation, after_each_operation

_UNEVEN = "The network does not end by averaging over nodes, so each node's state is weighed by its own gradient."
#: Each pooling operation's node states and result.
_Pools = dict[int, tuple[Tensor, Tensor]]


class _PoolFinder:
    """Finds the readout's pooling operations. A sum that is handed back to the nodes, as in a norm, is not one."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.pools: _Pools = {}
        self._ancestries: dict[Any, frozenset[int]] = {}

    def _by_node(self, tensor: Tensor) -> bool:
        return tensor.grad_fn is not None and tensor.ndim > 1 and len(tensor) == self._size

    def observe(self, operation: Operation) -> None:
        output, inputs = operation.outputs[0], operation.inputs
        ancestry = frozenset().union(*(self._ancestries.get(tensor.grad_fn, ()) for tensor in inputs))
        states = [tensor for tensor in inputs if self._by_node(tensor) and tensor is not output]
        if self._by_node(output):
            self.pools = {key: pair for key, pair in self.pools.items() if key not in ancestry}
            ancestry = frozenset()
        elif states and output.numel() == states[-1][0].numel() and operation.name != "index_select":
            key = len(self._ancestries)
            self.pools[key] = states[-1], output
            ancestry |= {key}
        self._ancestries[output.grad_fn] = ancestry


def _forward(question: Question, graph: Graph, layer: Any) -> tuple[Tensor, Tensor, _Pools, list[Any]]:
    """The score, the features, the readout's pools, and the layer's outputs or else each message passing's input."""
    question.predictor.charge(1)
    passing = capability(question.model, GraphModel).message_passing([Variants.whole(graph)])
    finder = _PoolFinder(graph.size)
    candidates: list[Any] = []

    def take_input(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        candidates.append([*args, *kwargs.values()][0])

    x = passing.features.requires_grad_()
    with torch.enable_grad(), ExitStack() as stack:
        if layer is None:
            for module in passing.layers:
                stack.enter_context(module.register_forward_pre_hook(take_input, with_kwargs=True))
        else:
            module = capability(question.model, NeuralNetwork).layer(layer)
            stack.enter_context(module.register_forward_hook(lambda _, inputs, output: candidates.append(output)))
        with after_each_operation(finder.observe)(x):
            outputs = passing(x)
        if not outputs.requires_grad:
            raise ModelError('No gradient reaches the nodes: the model detaches them. Use "shapley".')
        score = (outputs * outputs.new_tensor(question.answer.readout.gradient(to_numpy(outputs)))).sum()
    return score, x, finder.pools, candidates


def node_map(question: Question, layer: Any, linear: bool) -> Attribution:
    parts: Any = question.parts
    graph, name = parts.graph, "cam" if linear else "grad_cam"
    if parts.columns:
        raise InputError(f'{name} scores nodes, not features. Use "integrated_gradients" or "shapley".')
    score, x, pools, candidates = _forward(question, graph, layer)

    def gradient(of: Tensor, by: Tensor, weights: Tensor | None = None) -> Tensor:
        return torch.autograd.grad(of, by, weights, retain_graph=True, materialize_grads=True)[0]

    if layer is None and graph.focus is None and pools and graph.size > 1:
        where = "the nodes' states that are pooled"
        maps = [(states, gradient(pooled, states, gradient(score, pooled))) for states, pooled in pools.values()]
    else:  # after its last layer, a node's answer rests on that node alone
        where = "the input of the last message passing" if layer is None else str(layer)[:60]
        usable = [
            tensor
            for tensor in candidates
            if isinstance(tensor, Tensor) and tensor.requires_grad and len(tensor) == graph.size
        ]
        if layer is not None and not usable:
            raise InputError("That layer's output does not have a row for each node. Choose another, or none.")
        maps = [(tensor, gradient(score, tensor)) for tensor in (usable or [x])[-1:]]
    scores, even = np.zeros(graph.size), True
    for states, gradients in ([to_numpy(tensor).reshape(graph.size, -1) for tensor in pair] for pair in maps):
        weights = gradients.mean(axis=0)
        even &= bool(np.abs(gradients - weights).max() <= 0.02 * np.abs(gradients).max())
        scores += (states * (gradients if linear else weights)).sum(axis=1)
    notes = [_UNEVEN] if linear and not even else []
    if not linear:
        scores = np.maximum(scores, 0)
        if not scores.any():
            notes.append("Grad-CAM shows only evidence for the target, and found none in this layer.")
    if parts.by_edge:
        notes.append("The method scores nodes, so each edge gets an even share of its ends' scores.")
    return Attribution(parts.from_nodes(scores), settings={"layer": where}, notes=tuple(notes))
