"""GNN-LRP against every walk, listed and worked out by matrix algebra."""

from itertools import product

import numpy as np
import pytest
from graph_zoo import LAYERS, PAIRS, Net, explain_classes, gnn, graph, log_odds, nn, seeded, torch

import unmask

DATA = graph(PAIRS[:5], 5)


def explained(model, x=DATA, parts=None, **settings):
    return explain_classes(model, x, method=unmask.GNNLRP(**{"walks": 999} | settings), parts=parts, check=False)


def brute_force(model, target, gammas):
    """Schnake et al.'s rule for a GCN without biases."""
    adjacency = np.eye(5)
    adjacency[tuple(DATA.edge_index)] = 1
    adjacency /= np.sqrt(np.outer(adjacency.sum(0), adjacency.sum(0)))
    states, shares = DATA.x.numpy(), []
    for conv, gamma in zip(model.convs, gammas, strict=True):
        weights = conv.lin.weight.detach().numpy().T
        terms = np.einsum("jk,ja,ab->jakb", adjacency, states, weights + gamma * weights.clip(0))
        shares.append(terms / (terms.sum((0, 1)) + 1e-300))
        states = (adjacency @ states @ weights).clip(0)
    head = model.head.weight.detach().numpy()
    last = states * (head[target] - head[1 - target])
    walks = product(range(5), repeat=3)
    return {(i, j, k): (shares[0][i, :, j] @ shares[1][j, :, k] @ last[k]).sum() for i, j, k in walks}


@pytest.mark.parametrize("gammas", [(0, 0), (3, 0), (2, 1)])
@pytest.mark.parametrize("alpha", [0, 0.3])
def test_walks_subgraphs_and_nodes_equal_brute_force(gammas, alpha):
    model = seeded(Net, bias=False)
    e = explained(model, parts="node", gamma=gammas, subgraphs=[[0, 2, 3], range(5)], alpha=alpha)
    expected = brute_force(model, e.target, gammas)
    assert dict(e.walks) == pytest.approx({walk: value for walk, value in expected.items() if abs(value) > 1e-200})
    outside = {walk: sum(node in (1, 4) for node in walk) for walk in expected}
    soft = sum(value * alpha ** outside[walk] for walk, value in expected.items() if outside[walk] < 3)
    assert [value for _, value in e.subgraphs] == pytest.approx([soft, e.output])
    assert e.values == pytest.approx(
        [sum(v * walk.count(node) / 3 for walk, v in expected.items()) for node in range(5)]
    )


def test_the_top_walks_are_the_strongest_and_a_narrow_search_says_so():
    model = seeded(Net, bias=False)
    e = explained(model, walks=4)
    expected = brute_force(model, e.target, (3, 0))
    assert [walk for walk, _ in e.walks] == sorted(expected, key=lambda walk: -abs(expected[walk]))[:4]
    crossing = [
        sum(v * ({a, b} == {*w[:2]}) + v * ({a, b} == {*w[1:]}) for w, v in expected.items()) for a, b in e.edges
    ]
    assert e.values == pytest.approx(np.array(crossing) / 2)
    narrow = explained(model, walks=4, width=4)
    assert e.settings["every walk searched"] and not narrow.settings["every walk searched"]
    assert [value for _, value in narrow.walks] == pytest.approx([expected[walk] for walk, _ in narrow.walks])


@pytest.mark.parametrize("node", [None, 3])
@pytest.mark.parametrize("kind", LAYERS)
def test_walks_sum_to_the_output_and_follow_edges(kind, node):
    model = seeded(Net, kind, gnn.global_mean_pool if node is None else None, bias=False)
    e = explained(model, graph() if node is None else unmask.Node(graph(), node))
    assert sum(value for _, value in e.walks) == pytest.approx(log_odds(model, graph(), e.target, node or 0))
    assert not e.notes and e.settings["relevance lost"] == pytest.approx(0, abs=1e-9)
    moves = {frozenset(walk[at : at + 2]) for walk, _ in e.walks for at in (0, 1)}
    assert {move for move in moves if len(move) == 2} <= set(map(frozenset, PAIRS))
    assert node is None or {walk[-1] for walk, _ in e.walks} == {node}


@pytest.mark.parametrize("kind", ["gcn", "gin", "sage"])
def test_without_gamma_the_walks_from_a_node_are_its_gradient_times_input(kind):
    model = seeded(Net, kind)
    e, x = explained(model, gamma=0), DATA.x.clone().requires_grad_()
    logits = model(x, DATA.edge_index)[0]
    expected = (torch.autograd.grad(logits[e.target] - logits[1 - e.target], x)[0] * DATA.x).sum(1)
    assert np.bincount([walk[0] for walk, _ in e.walks], [v for _, v in e.walks], 5) == pytest.approx(expected.numpy())


@pytest.mark.parametrize("alpha", [0, 0.3])
def test_steps_that_run_side_by_side_are_one_move(alpha):
    """Relations that share their weights make the same network as one relation does, and so must get the same walks."""

    class Related(nn.Module):
        def __init__(self, relations):
            super().__init__()
            self.convs = nn.ModuleList(gnn.RGCNConv(size, 4, relations, aggr="add", bias=False) for size in (3, 4))

        def forward(self, x, edge_index, edge_type, batch):
            for conv in self.convs:
                x = conv(x, edge_index, edge_type % conv.num_relations).relu()
            return gnn.global_add_pool(x, batch)

    one, three, data = seeded(Related, 1), seeded(Related, 3), graph(PAIRS[:5], 5, edge_type=torch.arange(10) % 3)
    for first, second in zip(one.convs, three.convs, strict=True):
        second.root.data, second.weight.data = first.root.data, first.weight.data.repeat(3, 1, 1)
    for parts in "edge", "node":
        settings = {"gamma": [0, 0], "subgraphs": [[0, 2, 3]], "alpha": alpha}
        expected, actual = (explained(network, data, parts, **settings) for network in (one, three))
        assert dict(actual.walks) == pytest.approx(dict(expected.walks)) and len(actual.walks[0][0]) == 3
        assert actual.values == pytest.approx(expected.values) and dict(actual.subgraphs) == pytest.approx(
            dict(expected.subgraphs)
        )
    expected, actual = (
        explain_classes(network, data, method=unmask.LRP(rule="epsilon"), check=False) for network in (one, three)
    )
    assert actual.values == pytest.approx(expected.values, rel=1e-2)
    assert explained(three, data).settings["gammas"] == (3, 0)


def test_no_walks_are_made_up_where_nodes_mix_otherwise():
    class Centred(Net):
        def forward(self, x, edge_index):
            x = self.convs[0](x, edge_index).relu()
            return self.head(self.convs[1](x - x.mean(0), edge_index).sum(0))

    e = explained(seeded(Centred))
    assert e.walks is None and any("does not follow walks" in note for note in e.notes)


@pytest.mark.parametrize("settings", [{"gamma": -1}, {"gamma": [1]}, {"subgraphs": [1]}, {"subgraphs": [[5]]}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(unmask.InputError, match=r"gamma|subgraph"):
        explained(seeded(Net), **settings)
