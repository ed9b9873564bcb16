"""Small graphs, and networks of the usual kinds and signatures."""

import pytest

import unmask

torch = pytest.importorskip("torch")
gnn = pytest.importorskip("torch_geometric.nn")
Data = pytest.importorskip("torch_geometric.data").Data
nn = torch.nn

PAIRS = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (4, 5), (5, 6), (1, 7)]
LAYERS = {
    "gcn": lambda a, b, bias: gnn.GCNConv(a, b, bias=bias),
    "gin": lambda a, b, bias: gnn.GINConv(nn.Sequential(nn.Linear(a, b, bias), nn.ReLU(), nn.Linear(b, b, bias))),
    "sage": lambda a, b, bias: gnn.SAGEConv(a, b, bias=bias),
    "gat": lambda a, b, bias: gnn.GATConv(a, b // 2, heads=2, bias=bias),
    "gated": lambda a, b, bias: gnn.GatedGraphConv(b, 1, bias=bias),
}


def seeded(make, *arguments, **named):
    with torch.random.fork_rng([]):
        torch.manual_seed(1)
        return make(*arguments, **named).double()


def graph(pairs=PAIRS, size=9, **fields):
    """By default node 8 has no edges."""
    ends = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).T
    x = torch.rand(size, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return Data(**{"x": x, "edge_index": torch.cat([ends, ends.flip(0)], 1)} | fields)


class Net(nn.Module):
    def __init__(self, kind="gcn", pool=gnn.global_add_pool, bias=True, outputs=2):
        super().__init__()
        self.convs = nn.ModuleList(LAYERS[kind](size, 8, bias) for size in (3, 8))
        self.head, self.pool = nn.Linear(8, outputs, bias), pool

    def forward(self, x, edge_index, batch=None):
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.head(self.pool(x, batch) if self.pool else x)


def log_odds(model, data, target, node=0):
    logits = model(data.x, data.edge_index)[node]
    return (logits[target] - logits[1 - target]).item()


def without(data, pair):
    ends = data.edge_index.sort(0).values.T
    return data.edge_subgraph((ends != torch.tensor(sorted(pair))).any(1))


def explain_classes(model, *arguments, **options):
    return unmask.explain(unmask.wrap(model, output="logits"), *arguments, **options)


class Meeting(nn.Module):
    """Answers class 1 where a node with feature 0 hears from one with feature 1."""

    def __init__(self):
        super().__init__()
        self.conv, self.head = gnn.GraphConv(3, 1), nn.Linear(1, 2)
        self.conv.lin_root.weight.data, self.conv.lin_rel.weight.data = torch.eye(3)[:1] - 1, torch.eye(3)[1:2]
        self.conv.lin_rel.bias.data.zero_()
        self.head.weight.data, self.head.bias.data = torch.tensor([[0.0], [4]]), torch.tensor([1.0, 0])

    def forward(self, x, edge_index, batch):
        return self.head(gnn.global_add_pool(self.conv(x, edge_index).relu(), batch))


def meeting_graph(first=3, second=4):
    types = torch.full((9,), 2).index_put((torch.tensor([first, second]),), torch.arange(2))
    return graph(x=torch.eye(3)[types], node_type=types, type_names=["<N>", "O", "C"])
