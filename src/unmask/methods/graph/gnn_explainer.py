"""GNNExplainer (Ying et al. 2019), with all its restarts in one batch."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.graph import Variants
from unmask.core.model import call
from unmask.core.question import Question
from unmask.methods.graph.shared import MASK_NOTE, descend, entropy, graph_parts, loss_slope, numbers, undirected
from unmask.methods.settings import at_least

_RESTARTS, _STEPS, _FEWEST_STEPS = 8, 100, 10
_ITEMS = 2**18  # nodes and edges of all restarts together, above which there are fewer by default
_TOP = 5


@dataclass(frozen=True)
class GNNExplainer:
    """Learn small, crisp masks on the edges and on the features that keep the model's answer.

    The values are the mean over the restarts, and their errors show how far the restarts differ.
    """

    #: By default 8 restarts of 100 steps, or what a stated budget allows.
    restarts: int | None = None
    steps: int | None = None
    rate: float = 0.01
    #: Penalties: on the sum of the edges' masks, the mean of the features', and the mean entropy of each.
    edge_size: float = 0.005
    edge_entropy: float = 1.0
    feature_size: float = 1.0
    feature_entropy: float = 0.1
    #: Whether to mask features along with the edges.
    features: bool = True

    def __post_init__(self) -> None:
        at_least(self, restarts=1, steps=1, rate=0, edge_size=0, edge_entropy=0, feature_size=0, feature_entropy=0)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        parts, budget = graph_parts(question, "gnn_explainer"), question.budget
        budget.need((self.restarts or 2) * (self.steps or _FEWEST_STEPS) + 1)  # one call is left for the base
        room = min(_ITEMS // (parts.graph.size + parts.graph.edges.shape[1]), budget.left // (self.steps or _STEPS))
        restarts = self.restarts or int(np.clip(room - (room * _STEPS == budget.left), 2, _RESTARTS))
        steps = self.steps or min(_STEPS, (budget.left - 1) // restarts)
        question.expect(restarts * steps)
        each, features = call(question.model, self._learn, question, rng, restarts, steps)
        settings: dict[str, Any] = {"restarts": restarts, "steps": steps}
        notes, errors = [MASK_NOTE], None
        if not parts.by_edge and not parts.columns and parts.graph.edges.size:
            notes = [
                f"The values are learnt masks of edges, from 0 to 1, shared between the {parts.unit}s at the ends."
            ]
        if restarts > 1:
            spread, tops = each.std(axis=0, ddof=1), np.argsort(-each, axis=1, kind="stable")[:, :_TOP]
            shared = float(np.mean([np.isin(first, second).mean() for first, second in combinations(tops, 2)]))
            errors = spread / np.sqrt(restarts)
            settings |= {"spread between restarts": float(spread.mean()), "top five shared by restarts": shared}
            if shared < 0.8:
                notes.append(f"Two restarts share only {shared:.0%} of their five strongest {parts.unit}s on average.")
        return Attribution(each.mean(axis=0), errors, settings=settings, notes=tuple(notes), fields=features)

    def _learn(
        self, question: Question, rng: np.random.Generator, restarts: int, steps: int
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Each restart's values, and the Explanation's field of features."""
        import torch

        parts: Any = question.parts
        graph, passing = parts.graph, question.model.passing([Variants.whole(parts.graph, restarts)])
        owners, edges = undirected(graph) if not parts.columns else (np.zeros(0, int), 0)
        by_node = not edges and not parts.columns  # without edges, the mask lies on the nodes
        x = passing.features.view(restarts, graph.size, -1)
        masked = self.features or not edges

        def start(shape: tuple[int, ...], spread: float) -> Any:
            return x.new_tensor(spread * rng.standard_normal((restarts, *shape))).requires_grad_()

        on_edges = start((edges,), np.sqrt(2 / graph.size))
        on_features = start((graph.size, 1) if by_node else (1, x.shape[2]), 0.1)
        optimiser, owned = torch.optim.Adam([on_edges, on_features], self.rate), torch.as_tensor(owners).to(x.device)
        for _ in range(steps):
            question.charge(restarts)
            with torch.enable_grad():
                strengths, shares, penalty = None, on_features.sigmoid(), x.new_zeros(())
                if edges:
                    strengths = torch.cat([on_edges.sigmoid(), x.new_ones(restarts, 1)], 1)[:, owned].flatten()
                    penalty = self.edge_size * strengths.sum() + self.edge_entropy * entropy(on_edges).sum() / edges
                if masked:
                    costs = self.feature_size * shares + self.feature_entropy * entropy(on_features)
                    penalty = penalty + restarts * costs.mean()
                outputs = passing((x * shares).flatten(0, 1) if masked else None, strengths)
                descend(
                    optimiser, outputs, loss_slope(question.answer.readout, numbers(outputs), question.output), penalty
                )
        masks, shares = numbers(on_edges.sigmoid()), numbers(on_features.sigmoid()).reshape(restarts, -1)
        if by_node:
            return np.array([parts.from_nodes(own) for own in shares]), {}
        fields = {"features": shares.mean(axis=0)} if masked else {}
        if parts.columns:
            return shares[:, : parts.columns], fields
        return np.array([parts.from_edges(halves(own, owners)) for own in masks]), fields


def halves(masks: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """From a number for each undirected edge to an even share of it for each direction."""
    return np.r_[masks / np.bincount(owners + 1)[1:], 0][owners]
