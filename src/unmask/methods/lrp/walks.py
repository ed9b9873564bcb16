"""GNN-LRP (Schnake et al. 2021): the relevance of walks through a graph, of subgraphs, and of edges and nodes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution
from unmask.core.calls import call
from unmask.core.errors import InputError
from unmask.core.question import Question
from unmask.methods.graph.common import graph_parts
from unmask.methods.lrp.rules import Rules
from unmask.methods.settings import at_least

_COPIES, _ITEMS = 32, 2**14  # copies of the graph that the search extends walks in, and their nodes and edges
_LEAST_ALPHA = 0.01
_PRUNED = "The search dropped unpromising walks early, so it may have missed a strong one. A larger width keeps more."
_NO_WALKS = (
    "The network mixes nodes other than by their senders' messages, for example in a norm over the graph, so its "
    "relevance does not follow walks."
)


@dataclass(frozen=True)
class GNNLRP:
    """Share the output among the walks that the messages took. A walk has a node for the input and one for each layer.

    A part's value is the relevance that lies at it, or crosses it, as a mean over the layers.
    """

    #: The first layer's, which falls evenly to zero in the last; or one for each move of a walk.
    gamma: float | Sequence[float] = 3.0
    #: How many of the strongest walks to give.
    walks: int = 10
    #: The most unfinished walks that the search keeps at each layer. The relevances that it gives are always exact.
    width: int = 1024
    #: Sets of nodes, for each of which to give the relevance of the walks that stay inside it.
    subgraphs: Sequence[Collection[int]] = ()
    #: Above zero, a walk that only touches a subgraph counts too, times this for each of its places outside.
    alpha: float = 0.0

    def __post_init__(self) -> None:
        at_least(self, walks=0, width=1)
        if not (np.isfinite(self.gamma).all() and np.ndim(self.gamma) <= 1 and (np.asarray(self.gamma) >= 0).all()):
            raise InputError(f"GNNLRP's gamma is a number of 0 or more, or one for each layer, not {self.gamma!r}.")
        if self.alpha and not _LEAST_ALPHA <= self.alpha <= 1:
            raise InputError(f"GNNLRP's alpha is 0, or lies between {_LEAST_ALPHA} and 1. It is not {self.alpha!r}.")
        try:
            sets = tuple(tuple(sorted({node.__index__() for node in nodes})) for nodes in self.subgraphs)
        except (TypeError, AttributeError):
            raise InputError("GNNLRP's subgraphs are lists of node numbers, such as [[0, 1, 2], [5, 6]].") from None
        object.__setattr__(self, "subgraphs", sets)

    def __call__(self, question: Question, rng: np.random.Generator) -> Attribution:
        graph_parts(question, "gnn_lrp")
        question.budget.need(3)  # one call counts the layers, and one is left for the base
        return call(question.model, self._explain, question)

    def _gammas(self, steps: int) -> list[float]:
        if not np.ndim(self.gamma):
            return np.linspace(self.gamma, 0, max(steps, 1)).tolist()
        if np.size(self.gamma) != steps:
            raise InputError(f"A walk has {steps} moves in this network, so it takes {steps} gammas or just one.")
        return np.ravel(self.gamma).tolist()

    def _explain(self, question: Question) -> Attribution:
        from unmask.methods.lrp.message_passing import GraphRelevance, step_depths
        from unmask.methods.lrp.propagation import graph_relevance, initial_relevance, report_conservation
        from unmask.methods.lrp.walk_search import WalkSearch

        parts: Any = question.parts
        graph = parts.graph
        if not graph.steps:
            raise InputError(f'{question.model.name} runs no MessagePassing layer to follow. Use "lrp" or "shapley".')
        if outside := [node for nodes in self.subgraphs for node in nodes if not 0 <= node < parts.whole_size]:
            raise InputError(f"A subgraph names node {outside[0]}, but the graph has {parts.whole_size:,} nodes.")
        depths = step_depths(question)
        gammas = self._gammas(max(depths, default=0) + 1)
        copies = min(_COPIES, _ITEMS // (graph.size + graph.edges.shape[1]), question.budget.left - 1)
        copies = max(copies, 1) if self.walks and graph.batched else 1
        rules = Rules("gamma", 0, 0, None, "cp")
        weights, total = initial_relevance(question, rules)
        with GraphRelevance(question, rules, [gammas[depth] for depth in depths], copies, depths=depths) as flow:
            values, arrived = graph_relevance(question, flow, weights, along_walks=True)
            rules.used = {"gammas": tuple(gammas)}
            attribution = report_conservation(question, rules, flow.tracer, total, arrived, Attribution(values))
            fields: dict[str, Any] = {}
            if self.subgraphs:
                relevances = [
                    flow.within(weights, np.isin(graph.ids, list(nodes)), self.alpha) for nodes in self.subgraphs
                ]
                fields["subgraphs"] = list(zip(self.subgraphs, relevances, strict=True))
            search = WalkSearch(flow, max(self.width, self.walks))
            walks = search.top(weights, self.walks) if self.walks else None
        notes, settings = attribution.notes, attribution.settings
        if walks is not None:
            fields["walks"] = list(zip(graph.ids[walks[0]], walks[1], strict=True))
            settings = settings | {"every walk searched": search.complete}
            if not search.complete:
                notes += (_PRUNED,)
        elif self.walks:
            notes += (_NO_WALKS,)
        return replace(attribution, fields=fields, notes=notes, settings=settings)
