"""The default for a graph's edges, against enumeration and planted motifs."""

from itertools import combinations, permutations

import numpy as np
import pytest
from graph_zoo import PAIRS, Net, explain_classes, gnn, graph, log_odds, nn, seeded, torch

import unmask

MOTIF = (4, 5, 6)


class Relay(nn.Module):
    """Class 1 needs a message that passes nodes of types 0, 1, 2 and 3 in turn."""

    def __init__(self):
        super().__init__()
        self.conv, self.gain = gnn.SimpleConv(), nn.Parameter(torch.tensor(6.0))

    def forward(self, x, edge_index, batch):
        message = x[:, :1]
        for kind in (1, 2, 3):
            message = self.conv(message, edge_index) * x[:, kind : kind + 1]
        return nn.functional.pad(self.gain * gnn.global_add_pool(message, batch) - 3, (1, 0))


class Parity(Relay):
    """The output is 6 where the node of type 1 has exactly one of its two edges, and otherwise 0."""

    def forward(self, x, edge_index, batch):
        degrees = self.conv(torch.ones_like(x[:, :1]), edge_index) * x[:, 1:2]
        return self.gain * gnn.global_add_pool(degrees * (2 - degrees), batch)


def ring(size):
    """The edges at MOTIF join nodes of types 0 to 3."""
    types = torch.full((size,), 4)
    types[4:8] = torch.arange(4)
    return graph([(node, (node + 1) % size) for node in range(size)], size, x=torch.eye(5)[types])


def test_values_and_sensitivities_are_means_over_all_orders():
    model, pairs = seeded(Net, "gin"), PAIRS[:5]
    e = explain_classes(model, graph(pairs), check=False)
    subsets = [frozenset(kept) for count in range(6) for kept in combinations(range(5), count)]
    outputs = {kept: log_odds(model, graph([pairs[edge] for edge in kept]), e.target) for kept in subsets}
    effects = [
        np.diff([outputs[frozenset(order[:count])] for count in range(6)])[np.argsort(order)]
        for order in permutations(range(5))
    ]
    assert e.method == "graph_shapley" and e.exact
    assert e.values == pytest.approx(np.mean(effects, axis=0))
    assert e.sensitivity == pytest.approx(np.abs(effects).mean(axis=0))
    assert e.to_frame()["sensitivity"].tolist() == e.sensitivity.tolist()


def test_sampled_values_add_up_and_their_errors_cover_the_exact_ones():
    model, data = seeded(Net, "gin"), graph([*PAIRS, (2, 5), (0, 8), (6, 8), (4, 7)])
    exact, covered = explain_classes(model, data, method="shapley", budget=2**13, check=False), []
    for seed in range(10):
        e = explain_classes(model, data, seed=seed, check=False)
        assert not e.exact and e.base + e.values.sum() == pytest.approx(log_odds(model, data, e.target))
        covered.append(np.abs(e.values - exact.values) <= 1.96 * e.errors + 1e-9)
    assert exact.exact and 0.88 <= np.mean(covered) < 1


def test_enumeration_needs_a_budget_for_every_subset_and_for_the_trials():
    model, data = seeded(Net, "gin"), graph()
    for spare, exact in ((0, False), (8, True)):
        e = explain_classes(model, data, method="shapley", budget=2**8 + spare, check=False)
        assert len(e.parts) == 8 and e.exact == exact and e.calls <= 2**8 + spare


@pytest.mark.parametrize(("size", "by_gradients"), [(9, False), (30, False), (400, True)])
def test_a_planted_motif_is_the_sufficient_set(size, by_gradients):
    e = explain_classes(Relay(), ring(size))
    assert e.method == "graph_shapley" and any("Gradients stand in" in note for note in e.notes) == by_gradients
    assert tuple(np.flatnonzero(e.values)) == tuple(np.flatnonzero(e.sensitivity)) == MOTIF
    assert e.values[list(MOTIF)] == pytest.approx([2, 2, 2], abs=0.75)
    assert e.sufficient == MOTIF and len(e.necessary) == 1 and e.necessary[0] in MOTIF
    assert {(i, j) for i, j, value in e.pairs if value > 0} == set(combinations(MOTIF, 2)) and len(e.pairs) == 3
    assert e.check.verdict == "faithful"


def test_edges_whose_effects_cancel_have_no_value_but_a_sensitivity():
    e = unmask.explain(Parity(), ring(30))
    assert e.values == pytest.approx(np.zeros(30), abs=1e-6)
    assert e.sensitivity == pytest.approx(6 * np.isin(np.arange(30), (4, 5)))
    assert [(i, j, round(value, 3)) for i, j, value in e.pairs] == [(4, 5, -12)]
    assert "Sensitivity to each edge" in e.to_html()


@pytest.mark.parametrize(
    ("layer", "options", "method"),
    [
        (gnn.SGConv, {"K": 2}, "graph_shapley"),
        (lambda *_: gnn.APPNP(3, 0.1), {}, "graph_shapley"),
        (gnn.TransformerConv, {}, "graph_shapley"),
        (gnn.SAGEConv, {"aggr": gnn.MeanAggregation()}, "graph_shapley"),
        (gnn.SAGEConv, {"aggr": "max"}, "shapley"),
        (gnn.ChebConv, {"K": 2}, "shapley"),
        (gnn.GCNConv, {"improved": True}, "shapley"),
    ],
)
def test_gradients_stand_in_only_where_a_weight_of_zero_is_deletion(layer, options, method):
    model, data = seeded(Net), graph([*PAIRS, (2, 5)])
    model.convs, model.head = nn.ModuleList([seeded(layer, 3, 3, **options)]), seeded(nn.Linear, 3, 2)
    data.x = data.x * 2 - 1
    exact, e = (explain_classes(model, data, budget=budget, check=False) for budget in (600, 120))
    assert exact.method == "graph_shapley" and exact.exact
    assert e.method == method and e.base == pytest.approx(log_odds(model, graph([], x=data.x), e.target), abs=1e-4)
    assert any("weight zero" in note for note in e.notes) == (method == "shapley")
    assert np.linalg.norm(e.values - exact.values) < 0.5 * np.linalg.norm(exact.values)


@pytest.mark.parametrize("budget", [32, 33, 72, 104, 900, 1000])
def test_any_budget_is_kept(budget):
    e = explain_classes(Relay(), ring(30), method="graph_shapley", budget=budget, check=False)
    assert e.calls <= budget and e.values[list(MOTIF)].sum() == pytest.approx(6)
