"""Class activation maps of a graph network (Pope et al. 2019): its nodes' last states, weighed by their gradients."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unmask.core.attribution import Attribution
from unmask.core.errors import InputError, ModelError
from unmask.core.graph import Variants
from unmask.core.protocols import GraphModel, NeuralNetwork, capability
from unmask.core.question import Question
from unmask.methods.graph.shared import numbers
from unmask.methods.operation_hooks import Operation, after_each_operation

_UNEVEN = "The network does not end by averaging over nodes, so each node's state is weighed by its own gradient."


class _Pools:
    """Finds the operations that sum nodes up for good. What is handed back to the nodes, as in a norm, is no pool."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.found: dict[int, tuple[Tensor, Tensor]] = {}
        self._after: dict[Any, frozenset[int]] = {}

    def _by_node(self, tensor: Tensor) -> bool:
        return tensor.grad_fn is not None and tensor.ndim > 1 and len(tensor) == self._size

    def see(self, operation: Operation) -> None:
        output, inputs = operation.outputs[0], operation.inputs
        past = frozenset().union(*(self._after.get(own.grad_fn, ()) for own in inputs))
        states = [own for own in inputs if self._by_node(own) and own is not output]
        if self._by_node(output):
            self.found = {key: pair for key, pair in self.found.items() if key not in past}
            past = frozenset()
        elif states and output.numel() == states[-1][0].numel() and operation.name != "index_select":
            self.found[key := len(self._after)] = states[-1], output
            past |= {key}
        self._after[output.grad_fn] = past


def node_map(question: Question, layer: Any, linear: bool) -> Attribution:
    parts: Any = question.parts
    graph, name = parts.graph, "cam" if linear else "grad_cam"
    if parts.columns:
        raise InputError(f'{name} scores nodes, not features. Use "integrated_gradients" or "shapley".')
    question.predictor.charge(1)
    passing, pools, taken = (
        capability(question.model, GraphModel).message_passing([Variants.whole(graph)]),
        _Pools(graph.size),
        [],
    )
    x = passing.features.requires_grad_()
    with torch.enable_grad(), ExitStack() as stack:
        if layer is not None:
            stack.enter_context(
                capability(question.model, NeuralNetwork)
                .layer(layer)
                .register_forward_hook(lambda *own: taken.append(own[2]))
            )
        for own in passing.layers if layer is None else ():
            hook = own.register_forward_pre_hook(lambda _, a, k: taken.append([*a, *k.values()][0]), with_kwargs=True)
            stack.enter_context(hook)
        with after_each_operation(pools.see)(x):
            outputs = passing(x)
        if not outputs.requires_grad:
            raise ModelError('No gradient reaches the nodes: the model detaches them. Use "shapley".')
        score = (outputs * outputs.new_tensor(question.answer.readout.slope(numbers(outputs)))).sum()

    def gradient(of: Tensor, by: Tensor, weights: Tensor | None = None) -> Tensor:
        return torch.autograd.grad(of, by, weights, retain_graph=True, materialize_grads=True)[0]

    if layer is None and graph.focus is None and pools.found and graph.size > 1:
        where = "the nodes' states that are pooled"
        maps = [(states, gradient(pooled, states, gradient(score, pooled))) for states, pooled in pools.found.values()]
    else:  # after its last layer, a node's answer rests on that node alone
        where = "the input of the last message passing" if layer is None else str(layer)[:60]
        usable = [own for own in taken if isinstance(own, Tensor) and own.requires_grad and len(own) == graph.size]
        if layer is not None and not usable:
            raise InputError("That layer's output does not have a row for each node. Choose another, or none.")
        maps = [(own, gradient(score, own)) for own in (usable or [x])[-1:]]
    scores, even = np.zeros(graph.size), True
    for states, slopes in ([numbers(own).reshape(graph.size, -1) for own in pair] for pair in maps):
        weights = slopes.mean(axis=0)
        even &= bool(np.abs(slopes - weights).max() <= 0.02 * np.abs(slopes).max())
        scores += (states * (slopes if linear else weights)).sum(axis=1)
    notes = (_UNEVEN,) * (linear and not even)
    if not linear and not (scores := np.maximum(scores, 0)).any():
        notes = ("Grad-CAM shows only evidence for the target, and found none in this layer.",)
    notes += ("The method scores nodes, so each edge gets an even share of its ends' scores.",) * parts.by_edge
    return Attribution(parts.from_nodes(scores), settings={"layer": where}, notes=notes)
