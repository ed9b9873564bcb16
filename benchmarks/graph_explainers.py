"""Edge AUC, agreement between seeds and speed on graphs, beside PyG's GNNExplainer and PGExplainer.

Usage: graph_explainers.py [inputs a model, 20] [graphs to time, 100] [folder that keeps the trained weights]

The inputs are held-out graphs with a motif (mutagens, for the molecules) or house nodes, which the model gets right.
AUC is taken among the undirected edges within the model's reach: as a mean over inputs, and pooled over all. unmask's
values have a sign, and an edge that speaks against the answer is not an edge without effect, so the AUC is given for
both size and signed value.
"""

import sys
import warnings
from collections import defaultdict
from itertools import combinations
from time import process_time

import numpy as np
import pandas as pd
import torch
from common import header, show
from graph_models import DATA, KINDS, trained
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer, PGExplainer
from torch_geometric.utils import k_hop_subgraph

import unmask

SEEDS, SEEDED, TRAINING_GRAPHS, EPOCHS = 3, 3, 20, 15


def inputs_of(name, graphs, model, count):
    with torch.no_grad():
        if name == "BA-Shapes":
            right = model(graphs[0].x, graphs[0].edge_index).argmax(1) == graphs[0].y
            return [unmask.Node(graphs[0], node) for node in range(300, 700, 7) if right[node]][:count]
        held = [
            graph for graph in graphs[len(graphs) * 4 // 5 :] if graph.edge_truth.any() and not graph.edge_truth.all()
        ]
        held = [graph for graph in held if name != "Mutagenicity" or graph.y == 0]
        return [graph for graph in held[: 3 * count] if model(graph.x, graph.edge_index).argmax() == graph.y][:count]


def truth(x, edges):
    """For a node, only its own house counts."""
    data, node = (x.data, x.index) if isinstance(x, unmask.Node) else (x, None)
    true = {tuple(pair) for pair in data.edge_index[:, data.edge_truth].T.tolist()}
    return [tuple(pair) in true and (node is None or pair[0] // 5 == node // 5) for pair in edges.tolist()]


class Peer:
    """One of PyG's explainers. A node gets its neighbourhood, which gives the same answer sooner."""

    def __init__(self, model, algorithm):
        self.model, self.learns = model, isinstance(algorithm, PGExplainer)
        level = "graph" if model.pooled else "node"
        config = {"mode": "multiclass_classification", "task_level": level, "return_type": "raw"}
        kind = "phenomenon" if self.learns else "model"
        self.explainer = Explainer(model, algorithm, kind, config, edge_mask_type="object")

    def posed(self, x):
        data, nodes, named = x, None, {}
        if isinstance(x, unmask.Node):
            nodes, edges, place, _ = k_hop_subgraph(x.index, 4, x.data.edge_index, relabel_nodes=True)
            data, named = Data(x=x.data.x[nodes], edge_index=edges), {"index": int(place)}
        if self.learns:
            named["target"] = self.model(data.x, data.edge_index).argmax(1)
        return data, nodes, named

    def learn(self, inputs):
        posed = [self.posed(x) for x in inputs]
        for epoch in range(EPOCHS):
            for data, _, named in posed:
                self.explainer.algorithm.train(epoch, self.model, data.x, data.edge_index, **named)
        return self

    def __call__(self, x, edges):
        data, nodes, named = self.posed(x)
        mask, sums = self.explainer(data.x, data.edge_index, **named).edge_mask, defaultdict(float)
        pairs = (data.edge_index if nodes is None else nodes[data.edge_index]).sort(0).values.T.tolist()
        for pair, value in zip(pairs, mask.tolist(), strict=True):
            sums[tuple(pair)] += value
        return np.array([sums[tuple(pair)] for pair in edges.tolist()])


def top_five_overlap(runs):
    tops = [np.argsort(-values, kind="stable")[:5] for values in runs]
    return np.mean([np.isin(first, second).mean() for first, second in combinations(tops, 2)])


def quality(model, inputs, count):
    shown = inputs[:count]
    ours = [unmask.explain(model, x) for x in shown]
    torch.manual_seed(0)
    masking = Peer(model, GNNExplainer())
    # PGExplainer gets the better of PyG's settings and those of Holdijk et al. for BA-2motifs.
    learners = PGExplainer(EPOCHS), PGExplainer(EPOCHS, 0.005, edge_size=0.03, edge_ent=0.01, temp=[5.0, 1.0])
    learners = [
        Peer(model, learner).learn(inputs[: TRAINING_GRAPHS if model.pooled else TRAINING_GRAPHS // 4])
        for learner in learners
    ]
    values = {
        "auto, size": [np.abs(e.values) for e in ours],
        "auto, signed": [e.values for e in ours],
        "gnn_lrp, size": [
            abs(unmask.explain(model, x, method=unmask.GNNLRP(walks=0), check=False).values) for x in shown
        ],
        "gnn_explainer": [unmask.explain(model, x, method="gnn_explainer", check=False).values for x in shown],
        "PyG GNNE": [masking(x, e.edges) for x, e in zip(shown, ours, strict=True)],
        "PyG PGE": [learners[0](x, e.edges) for x, e in zip(shown, ours, strict=True)],
        "tuned": [learners[1](x, e.edges) for x, e in zip(shown, ours, strict=True)],
    }
    truths = [truth(x, e.edges) for x, e in zip(shown, ours, strict=True)]
    means, pooled = {}, {}
    for name, each in values.items():
        means[name] = np.mean([roc_auc_score(*pair) for pair in zip(truths, each, strict=True) if not all(pair[0])])
        pooled[name] = roc_auc_score(np.concatenate(truths), np.concatenate(each))
    for aucs in means, pooled:
        aucs["PyG PGE"] = max(aucs["PyG PGE"], aucs.pop("tuned"))
    row = {}
    row["check"] = np.mean([e.check.score or 0 for e in ours])
    again = [[unmask.explain(model, x, seed=seed).values for seed in range(1, SEEDS)] for x in shown]
    row["top 5, auto"] = np.mean([top_five_overlap([e.values, *others]) for e, others in zip(ours, again, strict=True)])
    firsts = zip(shown[:SEEDED], ours, values["PyG GNNE"], strict=False)
    return (
        means,
        pooled,
        row | {"top 5, GNNE": np.mean([top_five_overlap([first, masking(x, e.edges)]) for x, e, first in firsts])},
    )


def speed(model, graphs):
    """In turns, so that a busy machine slows both alike."""
    peer, seconds = Peer(model, GNNExplainer()).explainer, np.zeros(2)
    for graph in graphs:
        for side, work in enumerate((lambda x: unmask.explain(model, x), lambda x: peer(x.x, x.edge_index))):
            start = process_time()
            work(graph)
            seconds[side] += process_time() - start
    return {
        "graphs": len(graphs),
        "auto with check": seconds[0],
        "PyG GNNE": seconds[1],
        "ratio": seconds[1] / seconds[0],
    }


def main(count=20, timed=100, folder=None):
    header("Graph explainers", "torch", "torch_geometric")
    warnings.simplefilter("ignore")
    tables = {"AUC, mean over inputs": {}, "AUC, pooled": {}, "Accuracy, check score and top five across seeds": {}}
    for name, make in DATA.items():
        graphs = make()
        for kind in KINDS[name]:
            model, accuracy = trained(name, kind, graphs, folder)
            # A node's neighbourhood has hundreds of edges.
            scored = int(count) if model.pooled else max(2, int(count) * 3 // 4)
            inputs = inputs_of(name, graphs, model, max(scored, TRAINING_GRAPHS))
            means, pooled, others = quality(model, inputs, scored)
            for rows, row in zip(tables.values(), (means, pooled, {"accuracy": accuracy} | others), strict=True):
                rows[name, kind] = row
            print(name, kind, "done", file=sys.stderr)
    for title, rows in tables.items():
        print(title)
        show(table := pd.DataFrame(rows).T)
        show(table.groupby(level=0, sort=False).mean())
    print("CPU seconds on molecules")
    each = np.array_split(np.arange(int(timed)), 3)
    models = {kind: trained(name, kind, graphs, folder)[0] for kind in KINDS[name]}
    show(
        {
            kind: speed(model, [graphs[-1 - i] for i in examples])
            for (kind, model), examples in zip(models.items(), each, strict=True)
        },
        turned=True,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
