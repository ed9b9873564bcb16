"""Several inputs, a time series and a node of a HeteroData, against Captum's Shapley sampling on the same parts.

Both are scored on new random subsets by the user's own call. Times are processor time; ours includes the check.
"""

import warnings
from time import process_time

import numpy as np
import pandas as pd
import torch
from captum.attr import ShapleyValueSampling
from common import header, show
from torch import nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import GraphSAGE, to_hetero

import unmask


class Recommender(nn.Module):
    def __init__(self, ids, dense):
        super().__init__()
        self.table = nn.Embedding(1000, 16)
        self.head = nn.Sequential(nn.Linear(16 * ids + dense, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, ids, dense):
        return self.head(torch.cat([self.table(ids).flatten(1), dense], 1))


class Forecaster(nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.lstm, self.head = nn.LSTM(columns, 32), nn.Linear(32, 1)

    def forward(self, steps_first):
        return self.head(self.lstm(steps_first)[0][-1])


def several(size):
    net, ids, dense = Recommender(size, size).eval(), torch.randint(1, 1000, (size,)), torch.randn(size)
    return net, (ids, dense), lambda _, kept: net(ids * kept[:, :size].long(), dense * kept[:, size:])[:, 0]


def window(steps):
    net, values = Forecaster(4).eval(), torch.randn(steps, 4)
    frame = pd.DataFrame(values.numpy(), pd.date_range("2026-01-01", periods=steps))
    return net, unmask.Window(frame), lambda _, kept: net((values * kept.view(-1, steps, 4)).transpose(0, 1))[:, 0]


def typed_node(users):
    data, edges = HeteroData(), torch.randint(users, (2, 3 * users))
    data["user"].x, data["item"].x = torch.randn(2, users, 8)
    data["user", "buys", "item"].edge_index, data["item", "sold", "user"].edge_index = edges, edges.flip(0)
    net = to_hetero(GraphSAGE(8, 16, 2, 1), data.metadata()).eval()

    def call(e, kept):
        owners = {tuple(ends): part for part, ends in enumerate(e.edges.tolist())}
        parts = torch.tensor([owners.get((user, users + item), -1) for user, item in edges.T.tolist()])
        masks = torch.column_stack([kept, torch.ones(len(kept))])[:, parts].bool()
        graphs = (data.edge_subgraph(dict.fromkeys(data.edge_types, mask)) for mask in masks)
        return torch.cat([net(graph.x_dict, graph.edge_index_dict)["user"][edges[0, 0]] for graph in graphs])

    return net, unmask.Node(data, ("user", int(edges[0, 0]))), call


def compare(net, x, call):
    start = process_time()
    e = unmask.explain(net, x)
    ours, size = process_time() - start, len(e.parts)
    sampler = ShapleyValueSampling(lambda kept: call(e, kept))
    theirs = sampler.attribute(torch.ones(1, size), n_samples=25, perturbations_per_eval=size)[0].numpy()
    seconds = process_time() - start - ours
    subsets = (torch.rand(200, size) < 0.5).float()
    with torch.no_grad():
        outputs = call(e, subsets).numpy()
    scores = [np.corrcoef(subsets.numpy() @ values, outputs)[0, 1] for values in (e.values, theirs)]
    return {"parts": size, "unmask, s": ours, "Captum, s": seconds, "unmask, r": scores[0], "Captum, r": scores[1]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Structured inputs, on networks with random weights", "torch", "captum")
    torch.manual_seed(0)
    compare(*several(3))  # imports and compiles
    sizes = {several: (8, 100), window: (24, 200), typed_node: (100, 3000)}
    show({f"{make.__name__} {size}": compare(*make(size)) for make in sizes for size in sizes[make]}, turned=True)
