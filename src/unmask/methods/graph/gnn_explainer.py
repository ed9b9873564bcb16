"""GNNExplainer (Ying et al. 2019), with all its restarts in one batch."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.graph import Variants
from unmask.core.protocols import GraphModel, capability
from unmask.core.question import Question
from unmask.methods.graph.common import (
    descend,
    directed,
    entropy,
    graph_parts,
    loss_slope,
    mask_note,
    shared_evenly,
    to_numpy,
    undirected,
)
from unmask.methods.settings import at_least

_RESTARTS, _STEPS, _FEWEST_STEPS = 8, 100, 10
_ITEMS = 2**18  # nodes and edges of all restarts together, above which there are fewer by default
_TOP = 5
_NOISE = 0.03  # in the first logits
#: The edges' first logits run from this down to 0 over the restarts. With every message halved, a model often gives
#: another answer, and the edges that win the old one back need not be those that it rested on.
_NEARLY_WHOLE = 4.0


@dataclass(frozen=True)
class GNNExplainer:
    """Learn small masks on the edges and on the features that keep the model's answer.

    The values are the mean over the restarts, and their errors show how far the restarts differ.
    """

    #: By default 8 restarts of 100 steps, or what a stated budget allows.
    restarts: int | None = None
    steps: int | None = None
    rate: float = 0.05
    #: Penalties: on the sum of the edges' masks, the mean of the features', and the mean entropy of each.
    #: A penalty on the edges' entropy holds each mask on the side where it started.
    edge_size: float = 0.005
    edge_entropy: float = 0.0
    feature_size: float = 1.0
    feature_entropy: float = 0.1
    #: Whether to learn a mask on the features too. It gets a copy of the graph to itself, since edges that are chosen
    #: for halved features are not those that the real ones need.
    features: bool = True

    def __post_init__(self) -> None:
        at_least(self, restarts=1, steps=1, rate=0, edge_size=0, edge_entropy=0, feature_size=0, feature_entropy=0)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        parts, budget = graph_parts(question, "gnn_explainer"), question.budget
        spare = int(self.features and not parts.columns and directed(parts.graph)[1] > 0)
        budget.need(((self.restarts or 2) + spare) * (self.steps or _FEWEST_STEPS) + 1)  # one call is left for the base
        affordable = _ITEMS // (parts.graph.size + parts.graph.edges.shape[1])
        affordable = min(affordable, (budget.left - 1) // (self.steps or _STEPS)) - spare
        restarts = self.restarts or int(np.clip(affordable, 2, _RESTARTS))
        steps = self.steps or min(_STEPS, (budget.left - 1) // (restarts + spare))
        question.predictor.expect((restarts + spare) * steps)
        values, features = call(question.model, self._learn, question, rng, restarts, steps, spare)
        settings: dict[str, Any] = {"restarts": restarts, "steps": steps}
        notes, errors = [mask_note(parts)], None
        if restarts > 1:
            spread, tops = values.std(axis=0, ddof=1), np.argsort(-values, axis=1, kind="stable")[:, :_TOP]
            shared = float(np.mean([np.isin(first, second).mean() for first, second in combinations(tops, 2)]))
            errors = spread / np.sqrt(restarts)
            settings |= {"spread between restarts": float(spread.mean()), "top five shared by restarts": shared}
            if shared < 0.8:
                notes.append(f"Two restarts share only {shared:.0%} of their five strongest {parts.unit}s on average.")
        return Attribution(values.mean(axis=0), errors, settings=settings, notes=tuple(notes), fields=features)

    def _learn(
        self, question: Question, rng: np.random.Generator, restarts: int, steps: int, spare: int
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Each restart's values, and the Explanation's field of features, which a `spare` copy of the graph learns."""
        import torch

        parts: Any = question.parts
        graph = parts.graph
        passing = capability(question.model, GraphModel).message_passing([Variants.whole(graph, restarts + spare)])
        owners, edges = directed(graph) if not parts.columns else (np.zeros(0, int), 0)
        by_node = not edges and not parts.columns  # without edges, the mask lies on the nodes
        x = passing.features.view(restarts + spare, graph.size, -1)
        masked = spare if edges else restarts  # the last copies have masks on their features

        def initial_logits(*shape: int, around: Any = 0) -> Any:
            return x.new_tensor(around + _NOISE * rng.standard_normal(shape)).requires_grad_()

        edge_logits = initial_logits(restarts, edges, around=np.linspace(_NEARLY_WHOLE, 0, restarts)[:, None])
        feature_logits = initial_logits(masked, graph.size, 1) if by_node else initial_logits(masked, 1, x.shape[2])
        # A control: the same masks under the penalties alone. Every line or node has an edge that merely fell slowly.
        control_logits = edge_logits.detach()[: 0 if parts.by_edge else restarts].clone().requires_grad_()
        optimiser = torch.optim.Adam([edge_logits, feature_logits, control_logits], self.rate)
        mask_of_edge = torch.as_tensor(owners).to(x.device)
        has_gradient = torch.zeros(edges, dtype=torch.bool, device=x.device)

        def record_gradient(gradient: Any) -> None:
            has_gradient.logical_or_(gradient.any(0))

        for _ in range(steps):
            question.predictor.charge(restarts + spare)
            with torch.enable_grad():
                features, strengths, feature_masks, penalty = None, None, feature_logits.sigmoid(), x.new_zeros(())
                if edges:
                    (masks := edge_logits.sigmoid()).register_hook(record_gradient)
                    strengths = torch.nn.functional.pad(masks, (0, 1, 0, spare), value=1)[:, mask_of_edge].flatten()
                    for logits in (edge_logits, control_logits):
                        costs = self.edge_size * logits.sigmoid() + self.edge_entropy / edges * entropy(logits)
                        penalty = penalty + costs.sum()
                if masked:
                    features = torch.cat([x[:-masked], x[-masked:] * feature_masks]).flatten(0, 1)
                    costs = self.feature_size * feature_masks + self.feature_entropy * entropy(feature_logits)
                    penalty = penalty + masked * costs.mean()
                outputs = passing(features, strengths, mute=True)
                slope = loss_slope(question.answer.readout, to_numpy(outputs), question.output)
                descend(optimiser, outputs, slope, penalty)
        feature_masks = to_numpy(feature_logits.sigmoid().flatten(1))
        if by_node:
            return np.array([parts.from_nodes(mask) for mask in feature_masks]), {}
        fields = {"features": feature_masks.mean(axis=0)} if masked else {}
        if parts.columns:
            return feature_masks[:, : parts.columns], fields
        # Only the penalties move the mask of a message that never reaches the answer, so it says nothing.
        masks, pairs = to_numpy(edge_logits.sigmoid() * has_gradient), undirected(graph)[0]
        if len(floor := to_numpy(control_logits.sigmoid())):
            masks = (masks - floor).clip(0) / (1 - floor).clip(1e-6)
        directions = np.bincount(pairs + 1, shared_evenly(np.ones(edges), owners))[pairs + 1].clip(1)
        return np.array([parts.from_masks(shared_evenly(mask, owners) / directions) for mask in masks]), fields
