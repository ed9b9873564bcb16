"""Three graph data sets whose true edges are known, and three small trained models for each."""

import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from common import data
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data

HOUSE = [(0, 1), (1, 2), (2, 3), (3, 0), (4, 0), (4, 1)]
CYCLE = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0)]
ATOMS = ["C", "O", "Cl", "H", "N", "F", "Br", "S", "P", "I", "Na", "K", "Li", "Ca"]
LAYERS = {
    "GCN": gnn.GCNConv,
    "GIN": lambda a, b: gnn.GINConv(nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Linear(b, b))),
    "GraphConv": gnn.GraphConv,
    "SAGE": gnn.SAGEConv,
}
#: A mean over neighbours sees nothing where all features are alike, so SAGE gets only the molecules.
KINDS = {
    "BA-Shapes": ("GCN", "GIN", "GraphConv"),
    "BA-2motifs": ("GCN", "GIN", "GraphConv"),
    "Mutagenicity": ("GCN", "GIN", "SAGE"),
}


class Net(nn.Module):
    def __init__(self, kind, features, classes, pooled, width=32):
        super().__init__()
        self.convs = nn.ModuleList(LAYERS[kind](size, width) for size in (features, width, width))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in range(3))
        self.head, self.pooled = nn.Linear(width * (2 if pooled else 1), classes), pooled

    def forward(self, x, edge_index, batch=None):
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x, edge_index)).relu()
        if self.pooled:
            x = torch.cat([gnn.global_mean_pool(x, batch), gnn.global_max_pool(x, batch)], 1)
        return self.head(x)


def _graph(plain, true, size, y):
    pairs = torch.tensor(plain + true).T
    truth = torch.arange(pairs.shape[1]) >= len(plain)
    edges = torch.cat([pairs, pairs.flip(0)], 1)
    return Data(x=torch.ones(size, 10), edge_index=edges, edge_truth=truth.repeat(2), y=torch.tensor(y))


def ba_shapes():
    rng, plain, true = np.random.default_rng(0), list(nx.barabasi_albert_graph(300, 5, seed=0).edges), []
    for start in range(300, 700, 5):
        true += [(start + a, start + b) for a, b in HOUSE]
        plain.append((int(rng.integers(300)), start))
    plain += [(int(rng.integers(300)), int(rng.integers(300, 700))) for _ in range(20)]
    return [_graph(sorted(set(plain)), true, 700, [0] * 300 + [1, 1, 2, 2, 3] * 80)]


def ba_2motifs():
    rng, graphs = np.random.default_rng(0), []
    for index in range(1000):
        plain = [*nx.barabasi_albert_graph(20, 1, seed=index).edges, (int(rng.integers(20)), 20)]
        graphs.append(_graph(plain, [(20 + a, 20 + b) for a, b in (CYCLE, HOUSE)[index % 2]], 25, [index % 2]))
    return graphs


def mutagenicity():
    def read(name):
        return torch.from_numpy(np.loadtxt(data(f"mutagenicity/Mutagenicity_{name}"), dtype=int, delimiter=","))

    edges, owners, atoms, truth = read("A").T - 1, read("graph_indicator") - 1, read("node_labels"), read("edge_gt")
    sizes, counts = owners.bincount().tolist(), owners[edges[0]].bincount().tolist()
    order, starts = owners[edges[0]].argsort(stable=True), np.cumsum([0, *sizes])
    graphs = [
        Data(x=torch.eye(14)[atom_types], edge_index=edges[:, rows] - int(start), edge_truth=truth[rows] > 0, y=y[None])
        for atom_types, rows, start, y in zip(atoms.split(sizes), order.split(counts), starts, read("graph_labels"))  # noqa: B905
    ]
    for graph in graphs:
        graph.node_type, graph.type_names = graph.x.argmax(1), ATOMS
    return [graphs[index] for index in np.random.default_rng(0).permutation(len(graphs))]


DATA = {"BA-Shapes": ba_shapes, "BA-2motifs": ba_2motifs, "Mutagenicity": mutagenicity}


def trained(name, kind, graphs, folder=None):
    """The model, and its accuracy on the fifth of the data that was held out. `folder` keeps the weights."""
    torch.manual_seed(KINDS[name].index(kind))
    pooled, cut = len(graphs) > 1, len(graphs) * 4 // 5
    model = Net(kind, graphs[0].num_features, 2 if pooled else 4, pooled)
    test = Batch.from_data_list(graphs[cut:])
    held = slice(None) if pooled else torch.rand(700) < 0.2
    file = folder and Path(folder) / f"{name}-{kind}.npz"
    if file and file.exists():
        model.load_state_dict({key: torch.from_numpy(value) for key, value in np.load(file).items()})
    else:
        batches = [Batch.from_data_list(graphs[at : min(at + 64, cut)]) for at in range(0, cut, 64)] or [test]
        steps = 800 if name == "Mutagenicity" else 500
        optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=1e-4)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for step in range(steps):
            batch, rows = batches[step % len(batches)], slice(None) if pooled else ~held
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(batch.x, batch.edge_index, batch.batch)[rows], batch.y[rows]).backward()
            optimiser.step()
            schedule.step()
        if file:
            np.savez(file, **{key: value.numpy() for key, value in model.state_dict().items()})
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        right = model.eval()(test.x, test.edge_index, test.batch).argmax(1) == test.y
    return model, right[held].float().mean().item()
