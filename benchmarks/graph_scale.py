"""Seconds to explain and check one node of a large sparse graph. Usage: graph_scale.py [undirected edges, 1000000]"""

import sys
from time import process_time

import torch
from common import header, show
from graph_models import LAYERS, Net
from torch_geometric.data import Data

import unmask


def main(edges=1_000_000):
    header("One node of a large graph", "torch", "torch_geometric")
    torch.manual_seed(0)
    size, rows = int(edges) // 3, {}
    pairs = torch.randint(size, (2, int(edges)))
    data = Data(x=torch.randn(size, 32), edge_index=torch.cat([pairs, pairs.flip(0)], 1))
    for kind in LAYERS:
        model = Net(kind, 32, 4, pooled=False).eval()
        unmask.explain(model, unmask.Node(data.subgraph(torch.arange(100)), 0))  # imports
        start = process_time()
        with torch.no_grad():
            whole = model(data.x, data.edge_index).softmax(1)
        forward = process_time() - start
        for node in (0, 1):
            start = process_time()
            e = unmask.explain(unmask.wrap(model, output="logits"), unmask.Node(data, node))
            rows[kind, node] = {
                "CPU seconds": process_time() - start,
                "one pass over the whole graph": forward,
                "edges explained": len(e.parts),
                "method": e.method,
                "verdict": e.check.verdict,
                "probability off by": abs(dict(e.probabilities)[e.target] - whole[node, e.target].item()),
            }
    show(rows, turned=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
