"""Parts are really deleted, whatever the model's signature, and a node's neighbourhood answers as the graph does."""

import numpy as np
import pytest
from graph_zoo import LAYERS, PAIRS, Data, Net, explain_classes, gnn, graph, log_odds, nn, seeded, torch, without

import unmask
from unmask.models.pyg import receptive_field


def falls(model, x, **options):
    return explain_classes(model, x, method="occlusion", check=False, **options)


@pytest.mark.parametrize("kind", LAYERS)
def test_edges_nodes_and_groups_are_deleted(kind):
    model, data = seeded(Net, kind, gnn.global_mean_pool), graph()
    e = falls(model, data)
    assert e.edges.tolist() == [sorted(pair) for pair in PAIRS]
    assert e.output - e.values == pytest.approx([log_odds(model, without(data, pair), e.target) for pair in PAIRS])
    for groups in np.arange(9), np.array([4, 4, -1, 2, 2, 2, 7, -1, 7]):
        e = falls(model, data, parts="node" if groups[0] == 0 else groups)
        rests = [data.subgraph(torch.tensor(groups != group)) for group in np.unique(groups[groups >= 0])]
        assert e.output - e.values == pytest.approx([log_odds(model, rest, e.target) for rest in rests])


@pytest.mark.parametrize("whole_up_to", [0, 1000])
@pytest.mark.parametrize("kind", LAYERS)
def test_a_neighbourhood_answers_as_the_whole_graph(kind, whole_up_to, monkeypatch):
    monkeypatch.setattr(receptive_field, "WHOLE_UP_TO", whole_up_to)
    model, data = seeded(Net, kind, None), graph()
    e = falls(model, unmask.Node(data, 5))
    assert e.edges.tolist() == [[3, 4], [4, 5], [5, 6]]
    assert e.output == pytest.approx(log_odds(model, data, e.target, 5))
    assert e.output - e.values == pytest.approx([log_odds(model, without(data, edge), e.target, 5) for edge in e.edges])


@pytest.mark.parametrize("whole_up_to", [0, 1000])
def test_a_norm_over_the_graph_needs_the_whole_graph(whole_up_to, monkeypatch):
    class Centred(Net):
        def forward(self, x, edge_index):
            return super().forward(x - x.mean(0), edge_index)

    monkeypatch.setattr(receptive_field, "WHOLE_UP_TO", whole_up_to)
    model, data = seeded(Centred, "sage", None), graph()
    e = falls(model, unmask.Node(data, 5), parts="node")
    assert len(e.parts) == 8 and "whole graph" in e.notes[0]
    assert e.output - e.values[-1] == pytest.approx(log_odds(model, data.subgraph(torch.arange(8)), e.target, 5))


class TakesData(Net):
    def forward(self, data):
        assert data.num_graphs == len(data.y)
        return super().forward(data.x, data.edge_index, data.batch)


class PoolsAlone(Net):
    def forward(self, features, edges):
        return super().forward(features, edges)[0]


@pytest.mark.parametrize("method", ["shapley", "integrated_gradients", "gnn_lrp", "grad_cam"])
def test_signatures_make_no_difference(method):
    data, plain = graph(PAIRS[:4], 5, y=torch.tensor([1])), seeded(Net)
    wanted = explain_classes(plain, data, method=method, parts="node", check=False)
    models = [seeded(TakesData), seeded(PoolsAlone)]
    if method == "shapley":
        models.append(unmask.wrap(lambda batch: plain(batch.x, batch.edge_index, batch.batch), output="logits"))
    for model in models:
        found = explain_classes(model, data, method=method, parts="node", check=False)
        assert found.values == pytest.approx(wanted.values) and found.base == pytest.approx(wanted.base)


@pytest.mark.parametrize("field", ["edge_weight", "edge_attr"])
def test_an_edge_takes_its_attributes_along(field):
    model = seeded(gnn.GCNConv, 3, 1) if field == "edge_weight" else seeded(gnn.GATConv, 3, 1, edge_dim=1)
    data = graph(**{field: torch.linspace(0.1, 3, 16, dtype=torch.float64)})
    e = unmask.explain(model, unmask.Node(data, 2), method="occlusion", check=False)
    rests = [without(data, pair) for pair in e.edges]
    wanted = [model(rest.x, rest.edge_index, rest[field])[2].item() for rest in rests]
    assert len(wanted) == 3 and e.output - e.values == pytest.approx(wanted)


def test_keyword_arguments_get_the_fields_that_the_model_can_take():
    class Passes(Net):
        def forward(self, x, edge_index, **others):
            return self.convs[0](x, edge_index, **others)[:, :2]

    model, weights = seeded(Passes), torch.linspace(0.1, 3, 16, dtype=torch.float64)
    data = graph(edge_weight=weights, edge_attr=torch.ones(16, 2))
    e = falls(model, unmask.Node(data, 2), target=1)
    assert e.output == pytest.approx(model(data.x, data.edge_index, edge_weight=weights)[2].diff().item())
    assert "edge_attr, so it ran without" in e.notes[0]


def test_attributes_that_a_ready_made_model_has_no_weights_for_are_left_out():
    model, data = seeded(gnn.GAT, 3, 4, 2, 2, v2=True), graph(edge_attr=torch.ones(16, 2))
    e = falls(model, unmask.Node(data, 2))
    assert e.output == pytest.approx(log_odds(model, data, e.target, 2)) and "edge_attr" in e.notes[0]


@pytest.mark.parametrize("whole_up_to", [0, 1000])
@pytest.mark.parametrize("size", [3, 9])
def test_a_model_that_also_sends_against_the_edges(size, whole_up_to, monkeypatch):
    monkeypatch.setattr(receptive_field, "WHOLE_UP_TO", whole_up_to)
    model = seeded(lambda: gnn.DirGNNConv(gnn.SAGEConv(3, 2)))
    ring = graph([], size, edge_index=torch.stack([torch.arange(size), torch.arange(size).roll(-1)]))
    e = falls(model, unmask.Node(ring, 1))
    assert e.edges.tolist() == [[0, 1], [1, 2]] and e.output == pytest.approx(log_odds(model, ring, e.target, 1))
    assert e.output - e.values == pytest.approx([log_odds(model, without(ring, edge), e.target, 1) for edge in e.edges])


def test_weights_that_the_model_does_not_get_are_pointed_out():
    model, weights = seeded(gnn.GCNConv, 3, 2), torch.arange(16).double()
    assert "data.edge_weight = data.edge_attr" in falls(model, unmask.Node(graph(edge_attr=weights), 2)).notes[0]
    assert "ran without" not in str(falls(model, unmask.Node(graph(edge_weight=weights, edge_attr=weights), 2)).notes)


def test_networkx_weights_belong_to_the_edges_even_if_there_are_as_many_nodes():
    class Weighed(Net):
        def forward(self, data):
            return self.head(gnn.global_add_pool(self.convs[0](data.x, data.edge_index, data.weight), data.batch))

    model, data = seeded(Weighed), graph(PAIRS[:2], 4, weight=torch.arange(4).double())
    e, rest = falls(model, data), graph(PAIRS[1:2], 4, weight=data.weight[1::2])
    assert e.output - e.values[0] == pytest.approx(model(rest)[0].diff().item() * (2 * e.target - 1))


def test_counterfactuals_refuse_a_graph():
    with pytest.raises(unmask.InputError, match="reads graphs"):
        unmask.counterfactuals(seeded(Net), graph())


def test_relations_do_not_widen_the_neighbourhood():
    model, data = seeded(gnn.RGCNConv, 3, 1, 3), graph(edge_type=torch.arange(16) % 3)
    e = unmask.explain(model, unmask.Node(data, 2), method="occlusion", check=False)
    rests = [without(data, pair) for pair in ([1, 2], [0, 2], [2, 3])]
    assert e.output - e.values == pytest.approx([model(o.x, o.edge_index, o.edge_type)[2].item() for o in rests])


def test_a_cache_is_set_aside_and_put_back():
    model, data = seeded(Net, "gcn", None), graph()
    wanted = falls(model, unmask.Node(data, 2)).values
    model.convs[0].cached = True
    model(data.x, data.edge_index)
    cache = model.convs[0]._cached_edge_index
    assert falls(model, unmask.Node(data, 2)).values == pytest.approx(wanted)
    assert model.convs[0].cached and model.convs[0]._cached_edge_index is cache


def test_inputs_without_edges_get_a_true_answer():
    model, data = seeded(Net, "gcn", None), graph()
    e = explain_classes(model, unmask.Node(data, 8))
    assert e.unit == "feature" and "only its own features" in e.notes[0]
    assert e.base == pytest.approx(log_odds(model, graph(x=torch.zeros(9, 3).double()), e.target, 8))
    model, data = seeded(Net, bias=False), graph([], 5)
    e = explain_classes(model, data)
    assert e.unit == "node"
    assert e.values == pytest.approx([log_odds(model, data.subgraph(torch.tensor([i])), e.target) for i in range(5)])


def test_a_layer_without_message_passing_falls_back_to_deletion():
    class Own(nn.Module):
        def forward(self, data):
            return torch.zeros_like(data.x).index_add(0, data.edge_index[1], data.x[data.edge_index[0]])[:, 0]

    star = graph([*((0, leaf) for leaf in range(1, 11)), (10, 11)], 12)
    e = explain_classes(Own(), unmask.Node(star, 0), budget=300)
    assert e.method == "shapley" and e.values == pytest.approx(star.x[1:11, 0].numpy(), abs=1e-4)
    with pytest.raises(unmask.ModelError, match="no MessagePassing"):
        explain_classes(Own(), unmask.Node(star, 0), method="gnn_explainer")


def test_a_model_with_an_embedding_for_each_node():
    class Table(Net):
        def __init__(self):
            super().__init__("sage", None)
            self.table = nn.Parameter(torch.randn(9, 3))

        def forward(self, edge_index):
            return super().forward(self.table, edge_index)

    model, data = seeded(Table), graph()
    e = falls(model, unmask.Node(data, 5), target=1)
    assert e.output == pytest.approx(model(data.edge_index)[5].diff().item())
    assert np.flatnonzero(np.abs(e.values) > 1e-12).tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("pool", "x", "options", "message"),
    [
        (None, graph(), {}, "unmask.Node"),
        (gnn.global_add_pool, unmask.Node(graph(), 2), {}, "pass the Data itself"),
        (None, unmask.Node(graph(), 9), {}, "no node 9"),
        (gnn.global_add_pool, graph([(0, 9)]), {}, "names nodes 0 to 9"),
        (gnn.global_add_pool, Data(x=torch.zeros(0, 3)), {}, "no nodes"),
        (gnn.global_add_pool, graph(batch=torch.arange(9)), {}, "several graphs"),
        (gnn.global_add_pool, np.ones(3), {}, "reads graphs"),
        (gnn.global_add_pool, graph(), {"parts": "word"}, '"edge", "node"'),
        (gnn.global_add_pool, graph(), {"parts": np.zeros(4, int)}, "as many whole numbers"),
        (gnn.global_add_pool, graph(), {"background": np.zeros(3)}, "needs no background"),
        (gnn.global_add_pool, graph(node_type=torch.arange(9), type_names=["a"]), {}, "type_names"),
    ],
)
def test_bad_input_is_named(pool, x, options, message):
    with pytest.raises(unmask.UnmaskError, match=message):
        explain_classes(seeded(Net, "gcn", pool), x, **options)
