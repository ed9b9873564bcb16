"""Every method on graphs, and the workflows and pages that use them."""

import numpy as np
import pytest
from graph_zoo import (
    LAYERS,
    PAIRS,
    Meeting,
    Net,
    explain_classes,
    gnn,
    graph,
    log_odds,
    meeting_graph,
    nn,
    seeded,
    torch,
    without,
)

import unmask
from unmask.inputs.graph.parts import GraphParts
from unmask.methods.registry import METHODS

SUITED = [name for name in METHODS if name != "masked_cam"]
QUICK = {
    "gnn_explainer": unmask.GNNExplainer(3, 20, 0.1, edge_entropy=0, features=False),
    "pg_explainer": unmask.PGExplainer(60, rate=0.02, edge_size=0.1),
}


@pytest.mark.parametrize("method", SUITED)
def test_the_planted_edge_and_group_come_first_and_nothing_is_left_behind(method, tmp_path):
    model, data, state = seeded(Meeting), meeting_graph(), torch.get_rng_state()
    e = explain_classes(model, data, method=QUICK.get(method, method), budget=200)
    assert e.method == method and e.calls <= 200
    assert e.values[4] == pytest.approx(e.values.max()) and e.values[4] > np.median(e.values)
    assert e.parts[4] == "<N> 3 – O 4" and "<N>" not in e.to_html()
    assert unmask.load(e.save(tmp_path / "e.json")).to_json() == e.to_json()
    groups = np.array([0, 0, 1, 2, 2, 3, -1, 0, -1])
    assert (
        explain_classes(model, data, method=QUICK.get(method, method), parts=groups, check=False).values.argmax() == 2
    )
    hooks = [value for layer in model.modules() for key, value in vars(layer).items() if key.endswith("hooks")]
    assert model.training and not any(hooks) and all(parameter.grad is None for parameter in model.parameters())
    assert torch.equal(state, torch.get_rng_state()) and torch.equal(data.x, meeting_graph().x)
    with pytest.raises(unmask.InputError, match="budget of at least"):
        explain_classes(model, data, method=method, budget=1)


@pytest.mark.parametrize("kind", LAYERS)
def test_every_method_explains_a_node_of_every_kind_of_network(kind):
    model, node = unmask.wrap(seeded(Net, kind, None)), unmask.Node(graph(), 3)
    quicker = {"gnn_explainer": unmask.GNNExplainer(2, 2), "pg_explainer": unmask.PGExplainer(2), "lemna": "lime"}
    for method in SUITED:
        e = explain_classes(model, node, method=quicker.get(method, method), budget=40, check=False)
        assert len(e.values) == 5 and (e.values.any() or method in ("grad_cam", "guided_backprop")), method


@pytest.mark.parametrize("method", ["integrated_gradients", "gnn_lrp", "cam"])
def test_gradients_are_taken_at_embeddings(method):
    class Tokens(Net):
        def __init__(self):
            super().__init__("gated")
            self.table = nn.Embedding(9, 3)

        def forward(self, x, edge_index, batch):
            return super().forward(self.table(x).mean(1), edge_index, batch)

    model, ids = seeded(Tokens), torch.arange(18).view(9, 2) % 7
    floats = graph(x=model.table(ids).mean(1).detach())
    expected = explain_classes(seeded(Net, "gated"), floats, method=method, parts="node", check=False).values
    actual = explain_classes(model, graph(x=ids), method=method, parts="node", check=False).values
    assert actual == pytest.approx(expected)


def test_cam_adds_up_to_the_output():
    e = unmask.explain(seeded(Net, "sage", gnn.global_mean_pool, bias=False), graph(), method="cam", parts="node")
    assert e.values.sum() == pytest.approx(e.output) and len(e.notes) == 1


@pytest.mark.parametrize("kind", LAYERS)
def test_the_path_of_integrated_gradients_starts_from_a_graph_without_edges(kind):
    model, ring = seeded(Net, kind), graph([(node, (node + 1) % 12) for node in range(12)] + [(0, 5)], 12)
    e = explain_classes(model, ring, method="integrated_gradients", check=False)
    assert e.base == pytest.approx(log_odds(model, graph([], 12), e.target), abs=1e-4)
    assert e.base + e.values.sum() == pytest.approx(e.output, abs=0.02 * np.abs(e.values).sum())


def test_restarts_report_their_spread():
    e = explain_classes(seeded(Meeting), meeting_graph(), method=unmask.GNNExplainer(4, 30, 0.1), check=False)
    assert 0 < e.errors[4] < 0.05 and e.settings["spread between restarts"] == pytest.approx(2 * e.errors.mean())
    assert e.features[1] > 0.5 > e.features[2]


@pytest.mark.parametrize("kind", ["gcn", "gin"])
def test_gnn_explainer_gives_nothing_to_a_message_that_cannot_reach_the_node(kind):
    """No mask moves from its start near 1, so an edge's value counts the directions that are heard."""
    method, node = unmask.GNNExplainer(1, 2, rate=0), unmask.Node(graph(), 5)
    e = explain_classes(seeded(Net, kind, None), node, method=method, check=False)
    assert e.edges.tolist() == [[3, 4], [4, 5], [5, 6]] and e.values == pytest.approx([0.5, 1, 1], abs=0.03)


def test_gnn_explainer_finds_an_edge_that_is_silent_at_half_strength():
    model = seeded(Meeting)
    model.conv.lin_rel.bias.data -= 0.7
    e = explain_classes(model, meeting_graph(), method="gnn_explainer", check=False)
    assert e.target == 1 and e.values[4] > 0.2 and np.count_nonzero(e.values) == 1


def test_the_mask_on_features_leaves_that_on_edges_alone():
    model, methods = seeded(Net), [unmask.GNNExplainer(2, 20, 0.1, features=features) for features in (True, False)]
    both, edges = (explain_classes(model, graph(), method=method, check=False) for method in methods)
    assert both.values == pytest.approx(edges.values) and both.calls == edges.calls + 20


def test_pg_explainer_learns_once_and_ignores_the_numbering():
    graphs = [meeting_graph(*pair) for pair in PAIRS]
    turned = graphs[0].subgraph(torch.arange(9).flip(0))
    many = unmask.explain_many(
        unmask.wrap(seeded(Meeting), output="logits"), [*graphs, turned], method=QUICK["pg_explainer"], check=False
    )
    assert [values.argmax() for values in many.values[:8]] == list(range(8))
    assert many[8].values == pytest.approx(many[0].values) and many[1].calls < 10 < many[0].calls


def test_many_graphs_are_summed_up_by_kind():
    batch = pytest.importorskip("torch_geometric.data").Batch.from_data_list([meeting_graph(*pair) for pair in PAIRS])
    many = unmask.explain_many(unmask.wrap(seeded(Meeting), output="logits"), batch)
    assert many.importance().index[0] == "<N> – O" and "&lt;N&gt; – O" in many.to_html()


def test_check_takes_masks_over_the_whole_graph_and_can_fail():
    model, data = seeded(gnn.GraphConv, 3, 1), graph([*PAIRS, (2, 5), (2, 6), (2, 8)])
    data.x = (data.x - 0.5) * 10
    node = unmask.Node(data, 2)
    e = explain_classes(model, node, method="shapley")
    whole = dict(zip(map(tuple, e.edges.tolist()), e.values / 2, strict=True))
    mask = torch.tensor([whole.get(tuple(sorted(pair)), 9.0) for pair in data.edge_index.T.tolist()])
    assert unmask.check(model, node, e).verdict == "faithful"
    assert unmask.check(model, node, graph(edge_mask=mask)).score == pytest.approx(unmask.check(model, node, e).score)
    assert unmask.check(model, node, -mask).verdict == "unfaithful"


def test_compare_drops_edges_and_contrasts_types():
    model, graphs = (
        seeded(Meeting),
        [meeting_graph(3, 4), meeting_graph(0, 1), meeting_graph(4, 3), meeting_graph(1, 2)],
    )
    for example in graphs[2:]:
        example.type_names = ["S", "P", "C"]
    table = unmask.compare(model, graphs, ["gradient"], labels=[0, 0, 1, 1]).table
    assert table.loc["gradient", "contrastivity"] == 1
    assert table.loc["gradient", "descriptive_accuracy"] > table.loc["random", "descriptive_accuracy"]
    parts = GraphParts(unmask.wrap(model), graphs[0], None, None)
    x, fewer, kept = parts.drop_edges(np.random.default_rng(0))
    (gone,) = set(range(8)) - set(kept)
    assert torch.equal(x.edge_index, without(graphs[0], PAIRS[gone]).edge_index)
    assert fewer.labels == tuple(parts.labels[position] for position in kept)


def test_the_page_and_the_plot_draw_the_graph_and_its_walks():
    e = explain_classes(seeded(Meeting), meeting_graph(), method="gnn_lrp")
    page = e.to_html()
    assert page.count("<circle") == 9 and "O 4 → &lt;N&gt; 3" in page and ":hover" in page
    assert max(len(axes.patches) for axes in e.plot().axes) == 9
    assert e.to_frame().loc[4, ["source", "target"]].tolist() == [3, 4]


@pytest.mark.parametrize("kind", ["gcn", "gat", "gin"])
def test_loops_parallel_edges_and_turned_edges_fade_too(kind):
    class Turning(Net):
        def forward(self, x, edge_index, batch=None):
            return super().forward(x, edge_index.flip(0), batch)

    model, data = seeded(Turning, kind), graph(edge_index=torch.tensor([*PAIRS, (3, 3), (0, 1)]).T)
    e = explain_classes(model, data, method="integrated_gradients", check=False)
    assert len(e.parts) == 9 and e.base == pytest.approx(log_odds(model, graph([]), e.target), abs=1e-4)
    assert e.base + e.values.sum() == pytest.approx(e.output, abs=0.02 * np.abs(e.values).sum())


def test_an_isolated_node_among_many():
    many = unmask.explain_many(seeded(Net, "gcn", None), [unmask.Node(graph(), node) for node in (2, 8)])
    assert [e.unit for e in many] == ["edge", "feature"] and "only its own features" in many.to_html()


@pytest.mark.parametrize("budget", [40, 100, 400])
def test_a_budget_covers_the_trials_that_calibrate_a_graph_model(budget):
    seen = []

    class Counting(Net):
        def forward(self, x, edge_index, batch=None):
            seen.append(1 if batch is None else int(batch.max()) + 1)
            return super().forward(x, edge_index, batch)

    e = explain_classes(seeded(Counting, "gcn"), graph(), budget=budget)
    assert sum(seen) == e.calls + e.check.calls <= budget
