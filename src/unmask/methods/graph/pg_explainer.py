"""PGExplainer (Luo et al. 2020): a small network learns, from many graphs, which edges keep the model's answers."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError
from unmask.core.graph import Graph, Variants
from unmask.core.protocols import GraphModel, capability
from unmask.core.question import Question
from unmask.core.read_answer import read_answer
from unmask.methods.graph.common import (
    descend,
    entropy,
    graph_parts,
    loss_slope,
    mask_note,
    shared_evenly,
    to_numpy,
    undirected,
)
from unmask.methods.settings import at_least

_HIDDEN = 64
_WIDEST = 256  # of the nodes' own features, if they are to join the embeddings
_ITEMS = 2**16  # nodes and edges that it learns from
_FEWEST_EPOCHS, _EPOCHS = 10, 100
_ALONE = "pg_explainer learnt from this input alone. Pass other graphs or nodes as the background."


@dataclass(frozen=True)
class PGExplainer:
    """Score each edge from the model's own embeddings of its ends.

    It learns from the graphs or nodes that are passed as the background. In `explain_many` it learns once, by default
    from the inputs.
    """

    #: Steps, each on all the examples in one batch. By default 100, or what a stated budget allows.
    epochs: int | None = None
    #: The most graphs or nodes to learn from; more are sampled.
    examples: int = 64
    rate: float = 0.003
    #: Penalties on the sum of a graph's masks, and on their mean entropy.
    edge_size: float = 0.01
    edge_entropy: float = 0.01
    #: Of the random masks, at the first epoch and at the last.
    first_temperature: float = 5.0
    last_temperature: float = 1.0

    def __post_init__(self) -> None:
        at_least(self, epochs=1, examples=1, rate=0, edge_size=0, edge_entropy=0)
        at_least(self, first_temperature=0.01, last_temperature=0.01)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        parts = graph_parts(question, "pg_explainer")
        owners, edges = undirected(parts.graph)
        if parts.columns or not edges:
            lacking = "cannot score features" if edges else "this input has none"
            raise InputError(f'pg_explainer scores edges, and {lacking}. Use "gnn_explainer" or "shapley".')
        memory = {} if parts.peers is None or parts.peers.memory is None else parts.peers.memory
        if self not in memory:
            memory[self] = call(question.model, self._learn, question, rng)
        scorer, settings = memory[self]
        question.predictor.charge(1)
        masks = to_numpy(scorer(call(question.model, _embedded_edges, question, parts.graph)).sigmoid())
        notes = (mask_note(parts), _ALONE) if parts.peers is None else (mask_note(parts),)
        return Attribution(parts.from_masks(shared_evenly(masks, owners)), settings=settings, notes=notes)

    def _examples(self, question: Question, rng: np.random.Generator) -> list[Graph]:
        parts: Any = question.parts
        items, graphs, total = [] if parts.peers is None else parts.peers.items, [], 0
        most = min(self.examples, (question.budget.left - 2) // ((self.epochs or _EPOCHS // 2) + 2))
        for index in rng.permutation(len(items))[: max(most, 1)].tolist():
            graph = parts.read_other(items[index])
            if undirected(graph)[1]:
                graphs.append(graph)
            total += graph.size + graph.edges.shape[1]
            if total > _ITEMS:
                break
        return graphs or [parts.graph]

    def _learn(self, question: Question, rng: np.random.Generator) -> tuple["_Scorer", dict[str, Any]]:
        import torch

        model, explained = question.model, question.answer
        question.budget.need((self.epochs or _FEWEST_EPOCHS) + 4)  # two calls are left, for this input and the base
        graphs = self._examples(question, rng)
        epochs = self.epochs or min(_EPOCHS, (question.budget.left - 2) // len(graphs) - 2)
        question.predictor.expect((epochs + 2) * len(graphs), "Learning")
        question.predictor.charge(2 * len(graphs))
        # Each example's own class is the one to keep.
        target = (
            explained.target if explained.prediction is None or graphs == [question.parts.original().graph] else None
        )
        answers = [read_answer(model, Variants.whole(graph), target, explained.readout.scale) for graph in graphs]
        wanted = [float(answer.readout(answer.outputs)[0]) for answer in answers]
        embedded = [_embedded_edges(question, graph) for graph in graphs]
        edges, starts = torch.cat(embedded), np.cumsum([0, *map(len, embedded)])
        owners = [undirected(graph)[0] for graph in graphs]
        owners = [np.where(local < 0, -1, local + start) for local, start in zip(owners, starts, strict=False)]
        mask_of_edge = torch.as_tensor(np.concatenate(owners)).to(edges.device)
        shares = edges.new_tensor(np.repeat(1 / np.diff(starts), np.diff(starts)))
        scorer = _Scorer(edges, rng)
        passing = capability(model, GraphModel).message_passing([Variants.whole(graph) for graph in graphs])
        optimiser = torch.optim.Adam(scorer.weights, self.rate)
        for temperature in np.geomspace(self.first_temperature, self.last_temperature, epochs).tolist():
            question.predictor.charge(len(graphs))
            with torch.enable_grad():
                logits = (scorer(edges) + edges.new_tensor(rng.logistic(size=len(edges)))) / temperature
                strengths = torch.cat([logits.sigmoid(), logits.new_ones(1)])[mask_of_edge]
                outputs = passing(strengths=strengths, mute=True)
                rows = zip(answers, to_numpy(outputs), wanted, strict=True)
                slope = np.vstack([loss_slope(answer.readout, row[None], score) for answer, row, score in rows])
                penalty = self.edge_size * strengths.sum() + self.edge_entropy * (shares * entropy(logits)).sum()
                descend(optimiser, outputs, slope, penalty)
        return scorer, {"epochs": epochs, "examples": len(graphs)}


class _Scorer:
    """One hidden layer, from (edges, 2 directions, embeddings) to a logit an edge. Its inputs are standardised."""

    def __init__(self, edges: Any, rng: np.random.Generator) -> None:
        self._mean, self._spread = edges.mean((0, 1)), edges.std((0, 1), correction=0)
        self._spread += 0.01 * self._spread.mean() + 1e-6
        width = edges.shape[2]
        shapes = ((width, _HIDDEN), width), ((_HIDDEN,), width), ((_HIDDEN,), _HIDDEN), ((), _HIDDEN)
        self.weights = [
            edges.new_tensor(rng.uniform(-1, 1, shape) / fan**0.5).requires_grad_() for shape, fan in shapes
        ]

    def __call__(self, edges: Any) -> Any:
        first, bias, second, offset = self.weights
        return ((((edges - self._mean) / self._spread) @ first + bias).relu() @ second).mean(1) + offset


def _embedded_edges(question: Question, graph: Graph) -> Any:
    """(undirected edges, 2 directions, width): the ends' embeddings, and that of the explained node if there is one."""
    import torch

    passing, layer_outputs = capability(question.model, GraphModel).message_passing([Variants.whole(graph)]), []

    def take(layer: Any, inputs: Any, output: Any) -> None:
        first = output[0] if isinstance(output, tuple) else output
        if isinstance(first, torch.Tensor) and len(first) == graph.size:
            layer_outputs.append(first.reshape(graph.size, -1).clone())

    with torch.no_grad(), ExitStack() as stack:
        for layer in passing.layers:
            stack.enter_context(layer.register_forward_hook(take))
        passing()
    if not layer_outputs:
        raise ModelError(f'No MessagePassing layer of {question.model.name} gives node embeddings. Use "shapley".')
    with suppress(ModelError):  # a network without features to take gradients in
        if passing.features.shape[1] <= _WIDEST:
            layer_outputs.append(passing.features)
    states, owners = torch.cat(layer_outputs, 1), undirected(graph)[0]
    numbered, first = np.unique(owners, return_index=True)
    ends = states[torch.as_tensor(graph.edges[:, first[numbered >= 0]].T)]  # (edges, 2, width)
    focus = [] if graph.focus is None else [states[graph.focus].expand_as(ends)]
    return torch.cat([ends, ends.flip(1), *focus], 2)
