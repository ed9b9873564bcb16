"""What the methods for graphs share."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from unmask.core.errors import InputError, ModelError
from unmask.core.graph import Graph
from unmask.core.question import Question
from unmask.core.readout import Readout

_MIN_GRADIENT = 1e-12  # however sure the model is, its gradients must not round to zero


def graph_parts(question: Question, method: str) -> Any:
    if question.model.input_kind != "graph":
        raise InputError(f"{method} explains graph networks, and {question.model.name} does not read graphs.")
    return question.parts


def mask_note(parts: Any) -> str:
    if parts.by_edge or parts.columns or not parts.graph.edges.size:
        return "The values are a learnt mask from 0 to 1: how much of each part is needed to keep the answer."
    return f"The values are learnt masks of edges, from 0 to 1. Each {parts.unit} has that of its strongest edge."


def undirected(graph: Graph) -> tuple[np.ndarray, int]:
    """For each edge, a number that it shares with its reverse, or -1 at the rim; and how many numbers there are."""
    return _number_edges(graph, graph.edges.min(axis=0) * graph.size + graph.edges.max(axis=0))


def directed(graph: Graph) -> tuple[np.ndarray, int]:
    """The same, but only parallel edges share a number."""
    return _number_edges(graph, graph.edges[0] * graph.size + graph.edges[1])


def _number_edges(graph: Graph, keys: np.ndarray) -> tuple[np.ndarray, int]:
    inner = np.ones(len(keys), dtype=bool) if graph.rim_edges is None else ~graph.rim_edges
    owners = np.full(len(keys), -1)
    distinct, owners[inner] = np.unique(keys[inner], return_inverse=True)
    return owners, len(distinct)


def shared_evenly(masks: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """From a number for each owner to an even share of it for each of its edges."""
    return np.r_[masks / np.bincount(owners + 1)[1:], 0][owners]


def loss_slope(readout: Readout, outputs: np.ndarray, wanted: float) -> np.ndarray:
    """The derivative in the outputs of -log p(target) or, for a quantity, of its squared distance from `wanted`."""
    if readout.kind in ("raw", "margin"):
        return 2 * (readout(outputs) - wanted)[:, None] * readout.gradient(outputs)
    odds = replace(readout, scale="log-odds")
    return -np.maximum(expit(-odds(outputs)), _MIN_GRADIENT)[:, None] * odds.gradient(outputs)


def entropy(logits: Any) -> Any:
    """The binary entropy of masks with these logits."""
    from torch.nn.functional import softplus

    return softplus(logits) - logits * logits.sigmoid()


def descend(optimiser: Any, outputs: Any, slope: np.ndarray, penalty: Any) -> None:
    """One step down the loss. The model's own weights get no gradient."""
    import torch

    if not outputs.requires_grad:
        raise ModelError('No gradient reaches the graph: the model detaches it or runs under no_grad. Use "shapley".')
    learnt = optimiser.param_groups[0]["params"]
    loss = (outputs * outputs.new_tensor(slope)).sum() + penalty
    for parameter, gradient in zip(learnt, torch.autograd.grad(loss, learnt, materialize_grads=True), strict=True):
        parameter.grad = gradient
    optimiser.step()


def to_numpy(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()
