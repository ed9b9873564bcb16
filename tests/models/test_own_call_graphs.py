"""Graph models that find nodes or edges by number, against the user's own call."""

import numpy as np
import pytest
import torch
from models.oracles import shapley

import unmask

pyg = pytest.importorskip("torch_geometric")
EDGES = torch.tensor([[1, 2, 3, 4, 1], [3, 4, 5, 5, 2]])  # node 0 has none
SIZE = 6


class Net(torch.nn.Module):
    """`read` gives the answer from the nodes' states and the graph."""

    def __init__(self, read, table=False):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            self.conv, self.read = pyg.nn.GCNConv(3, 4), read
            self.table = torch.nn.Embedding(SIZE, 3) if table else None

    def forward(self, data):
        x = data.x if self.table is None else data.x + self.table(torch.arange(len(data.x)))
        return self.read(self.conv(x, data.edge_index).tanh(), data)


def graph(**fields):
    x = torch.randn(SIZE, 3, generator=torch.Generator().manual_seed(0))
    return pyg.data.Data(x, torch.cat([EDGES, EDGES.flip(0)], 1), **fields)


MODELS = {
    "link": (Net(lambda z, g: z[g.edge_label_index].prod(0).sum(1)), {"edge_label_index": torch.tensor([[3], [4]])}),
    "root": (Net(lambda z, g: z[g.root_n_id].sum(1)), {"root_n_id": torch.tensor([3])}),
    "int": (Net(lambda z, g: z[g.query].sum()[None]), {"query": 4}),
    "constant": (Net(lambda z, g: z[2].sum()[None]), {}),
    "table": (Net(lambda z, g: z.sum()[None], table=True), {}),
}


@pytest.mark.parametrize("parts", ["node", "edge"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_removal_leaves_every_number_as_it_was(kind, parts):
    model, data = MODELS[kind][0], graph(**MODELS[kind][1])

    def payoff(mask):
        other, kept = data.clone(), torch.tensor(mask)
        other.x = data.x * kept[:, None] if parts == "node" else data.x
        other.edge_index = data.edge_index[:, kept[data.edge_index].all(0) if parts == "node" else kept.repeat(2)]
        return model(other).item()

    (e,) = unmask.explain_many(model, [data], parts=parts, check=False)
    assert e.output == pytest.approx(model(data).item(), abs=1e-5)
    e = unmask.explain(model, data, parts=parts, check=False)
    np.testing.assert_allclose(e.values, shapley(lambda masks: list(map(payoff, masks)), len(e.parts)), atol=1e-5)
    assert ("finds nodes by their numbers" in e.removal) == (parts == "node")


def test_a_model_that_reads_no_numbers_has_its_nodes_deleted():
    model, data = Net(lambda z, g: pyg.nn.global_mean_pool(z, g.batch).sum(1)), graph(root_n_id=torch.tensor([3]))
    e = unmask.explain(model, data, parts="node", method="occlusion", check=False)
    without = [model(data.subgraph(torch.arange(SIZE) != node)).item() for node in range(SIZE)]
    np.testing.assert_allclose(e.output - e.values, without, atol=1e-5)


@pytest.mark.parametrize("node", [1, 5])
def test_a_nodes_answer_is_that_on_the_whole_graph(node):
    data = graph(root_n_id=torch.tensor([4]))
    for model in Net(lambda z, g: z.sum(1), table=True), Net(lambda z, g: z @ z[g.root_n_id[0]]):
        e = unmask.explain(model, unmask.Node(data, node), parts="node", method="occlusion", check=False)
        assert e.output == pytest.approx(model(data)[node].item(), abs=1e-5)


def test_a_far_node_that_a_large_graphs_stand_in_lacks_still_counts(monkeypatch):
    monkeypatch.setattr("unmask.models.pyg.receptive_field.WHOLE_UP_TO", 0)
    monkeypatch.setattr("unmask.models.pyg.receptive_field._FAR_NODES", 1)
    data = graph()
    data.x = torch.cat([data.x, torch.full((1, 3), 50.0)])
    model = Net(lambda z, g: z.sum(1) + (g.x.max() > 10))
    e = unmask.explain(model, unmask.Node(data, 3), method="occlusion", check=False)
    assert e.output == pytest.approx(model(data)[3].item(), abs=1e-5)


def test_edges_that_are_found_by_number_are_not_deleted():
    model, data = Net(lambda z, g: z[g.edge_index[:, g.e_id]].prod(0).sum(1)), graph(e_id=torch.tensor([2]))
    with pytest.raises(unmask.ModelError, match="finds edges by their place"):
        unmask.explain(model, data)
    e = unmask.explain(model, data, parts="feature", check=False)
    assert e.output == pytest.approx(model(data).item(), abs=1e-5)
