"""Edge AUC, faithfulness, agreement between seeds and speed on graphs, beside PyG's GNNExplainer and PGExplainer.

Usage: graph_explainers.py [inputs a model, 12] [folder that keeps the trained weights]

The three models that the default was chosen on are left out.
The inputs are held-out graphs with a motif (mutagens, for the molecules) or house nodes, which the model gets right.
AUC is taken among the undirected edges within the model's reach, as a mean over inputs. PGExplainer learns from other
inputs than those scored: once from inputs that were selected for having the motif, as in its paper, and once from
unselected ones, which is all that a user without the ground truth has. It gets the better of two settings.
"""

import sys
import warnings
from collections import defaultdict
from copy import deepcopy
from time import process_time

import numpy as np
import pandas as pd
import torch
from common import header, show
from graph_models import DATA, KINDS, trained
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer, PGExplainer
from torch_geometric.utils import k_hop_subgraph

import unmask

TRAINING_INPUTS, EPOCHS, SUBSETS = 20, 15, 512
CHOSEN_ON = [("BA-Shapes", "GCN"), ("BA-2motifs", "GraphConv"), ("Mutagenicity", "GIN")]


def inputs_of(name, graphs, model):
    with torch.no_grad():
        if name == "BA-Shapes":
            right = model(graphs[0].x, graphs[0].edge_index).argmax(1) == graphs[0].y
            return [unmask.Node(graphs[0], node) for node in range(300, 700, 7) if right[node]]
        held = [
            graph for graph in graphs[len(graphs) * 4 // 5 :] if graph.edge_truth.any() and not graph.edge_truth.all()
        ]
        held = [graph for graph in held if name != "Mutagenicity" or graph.y == 0]
        return [graph for graph in held if model(graph.x, graph.edge_index).argmax() == graph.y]


def truth(x, edges):
    """For a node, only its own house counts."""
    data, node = (x.data, x.index) if isinstance(x, unmask.Node) else (x, None)
    true = {tuple(pair) for pair in data.edge_index[:, data.edge_truth].T.tolist()}
    return [tuple(pair) in true and (node is None or pair[0] // 5 == node // 5) for pair in edges.tolist()]


class Peer:
    """One of PyG's explainers. A node gets its neighbourhood, which gives the same answer sooner."""

    def __init__(self, model, algorithm):
        model = deepcopy(model)  # GNNExplainer leaves a parameter behind, which cuts off PGExplainer's gradient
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


def top_five_overlap(first, second):
    return np.isin(*(np.argsort(-values, kind="stable")[:5] for values in (first, second))).mean()


def measured(explain, inputs):
    """The results, and the mean processor time of one."""
    start = process_time()
    return [explain(x) for x in inputs], (process_time() - start) / len(inputs)


def independent_score(model, x, explanations):
    """The check's score on fresh subsets, by calling the model: of the first with its pairs, then of each without."""
    e, rng = explanations[0], np.random.default_rng(1)
    data, place = x, 0
    if isinstance(x, unmask.Node):
        nodes, edges, place, inside = k_hop_subgraph(x.index, 4, x.data.edge_index, relabel_nodes=True)
        data, ends = Data(x=x.data.x[nodes], edge_index=edges), x.data.edge_index[:, inside]
    else:
        ends = x.edge_index
    owners = {tuple(pair): part for part, pair in enumerate(e.edges.tolist())}
    owners = [owners.get(tuple(sorted(pair)), -1) for pair in ends.T.tolist()]
    size = len(e.parts)
    kept = np.round(np.array([0.2, 0.4, 0.6, 0.8]) * size).repeat(SUBSETS // 4)
    masks = rng.random((SUBSETS, size)).argsort(1) < kept[:, None]
    present = torch.from_numpy(np.column_stack([masks, np.ones(SUBSETS, bool)])[:, owners])
    batch = Batch.from_data_list([Data(x=data.x, edge_index=data.edge_index[:, row]) for row in present])
    with torch.no_grad():
        logits = model(batch.x, batch.edge_index, batch.batch).double()
    logits = logits if model.pooled else logits[batch.ptr[:-1] + place]
    observed = (logits[:, e.target] - logits[:, np.arange(logits.shape[1]) != e.target].logsumexp(1)).numpy()

    def within_sizes(scores):
        return (scores.reshape(4, -1) - scores.reshape(4, -1).mean(1, keepdims=True)).ravel()

    def score(predicted):
        both = (predicted, observed), (within_sizes(predicted), within_sizes(observed))
        return np.nan_to_num(min(np.corrcoef(*pair)[0, 1] for pair in both))

    terms = sum(value * (masks[:, i] - 0.5) * (masks[:, j] - 0.5) for i, j, value in e.pairs)
    return [score(masks @ e.values + terms), *(score(masks @ other.values) for other in explanations)]


def pg_explainers(model, inputs):
    """With PyG's settings, and with those of Holdijk et al. for BA-2motifs."""
    learners = PGExplainer(EPOCHS), PGExplainer(EPOCHS, 0.005, edge_size=0.03, edge_ent=0.01, temp=[5.0, 1.0])
    return [Peer(model, learner).learn(inputs) for learner in learners]


def quality(model, scored, with_motif, unselected):
    torch.manual_seed(0)
    classifier = unmask.wrap(model, output="logits")
    ours, our_seconds = measured(lambda x: unmask.explain(classifier, x), scored)
    masking, cases = Peer(model, GNNExplainer()), [(x, e.edges) for x, e in zip(scored, ours, strict=True)]
    masks, peer_seconds = measured(lambda case: masking(*case), cases)
    paths = [unmask.explain(classifier, x, method="integrated_gradients", check=False) for x in scored]
    truths = [truth(*case) for case in cases]

    def auc(scores):
        """The mean, and its standard error."""
        each = pd.Series([roc_auc_score(*pair) for pair in zip(truths, scores, strict=True) if not all(pair[0])])
        return each.mean(), each.sem()

    aucs = {
        "sensitivity": auc([e.sensitivity for e in ours]),
        "values, size": auc([np.abs(e.values) for e in ours]),
        "values, signed": auc([e.values for e in ours]),
        "IG, size": auc([np.abs(e.values) for e in paths]),
        "gnn_explainer": auc(
            [unmask.explain(classifier, x, method="gnn_explainer", check=False).values for x in scored]
        ),
        "PyG GNNE": auc(masks),
    }
    for name, inputs in ("PyG PGE, motifs", with_motif), ("PyG PGE, any", unselected):
        aucs[name] = max(auc([learner(*case) for case in cases]) for learner in pg_explainers(model, inputs))
    scores = np.mean([independent_score(model, x, both) for x, *both in zip(scored, ours, paths, strict=True)], 0)
    others = dict(zip(("with pairs", "values", "IG"), scores, strict=True))
    again = [unmask.explain(classifier, x, seed=1, check=False) for x in scored]
    others["top 5"] = np.mean(
        [top_five_overlap(a.sensitivity, b.sensitivity) for a, b in zip(ours, again, strict=True)]
    )
    others["faithful"] = np.mean([e.check.verdict == "faithful" for e in ours])
    others["small sufficient set"] = np.mean([2 * len(e.sufficient or e.parts) <= len(e.parts) for e in ours])
    others |= {"inputs": len(scored), "seconds": our_seconds, "GNNE's": peer_seconds}
    return *pd.DataFrame(aucs).to_dict("records"), others


def main(count=12, folder=None):
    header(f"Graph explainers, {count} inputs a model", "torch", "torch_geometric")
    warnings.simplefilter("ignore")
    tables = {
        title: {} for title in ("AUC", "Its standard error", "Accuracy, scores, agreement of seeds and CPU seconds")
    }
    for name, make in DATA.items():
        graphs = make()
        for kind in (kind for kind in KINDS[name] if (name, kind) not in CHOSEN_ON):
            model, accuracy = trained(name, kind, graphs, folder)
            inputs = inputs_of(name, graphs, model)
            unmask.explain(model, inputs[0])  # imports
            if model.pooled:
                training = inputs[:TRAINING_INPUTS], graphs[:TRAINING_INPUTS]
            else:  # a node's neighbourhood has hundreds of edges
                training = inputs[: TRAINING_INPUTS // 4], [unmask.Node(graphs[0], node) for node in range(0, 440, 88)]
            aucs, errors, others = quality(model, inputs[TRAINING_INPUTS:][-int(count) :], *training)
            for rows, row in zip(tables.values(), (aucs, errors, {"accuracy": accuracy} | others), strict=True):
                rows[name, kind] = row
            print(name, kind, "done", file=sys.stderr)
    for title, rows in tables.items():
        print(title)
        show(table := pd.DataFrame(rows).T)
        if title != "Its standard error":
            show(table.groupby(level=0, sort=False).mean())


if __name__ == "__main__":
    main(*sys.argv[1:])
