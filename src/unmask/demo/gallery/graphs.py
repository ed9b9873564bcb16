"""A report on a graph network that looks for one kind of bond in made-up molecules."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GraphConv, global_add_pool

import unmask
from unmask.demo.gallery.example import Example
from unmask.demo.gallery.training import fit, seeded

_ATOMS, _KINDS, _WIDTH = 12, 3, 16


def molecule(rng: np.random.Generator) -> Any:
    """A random tree. It is toxic if an atom of kind 1 is bonded to one of kind 2."""
    kinds = torch.tensor(rng.choice(_KINDS, _ATOMS, p=[0.6, 0.2, 0.2]))
    bonds = torch.tensor([(atom, rng.integers(max(0, atom - 3), atom)) for atom in range(1, _ATOMS)]).T
    toxic = (kinds[bonds].prod(0) == 2).any().long()
    return Data(x=torch.eye(_KINDS)[kinds], edge_index=torch.cat([bonds, bonds.flip(0)], 1), y=toxic[None])


class MoleculeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GraphConv(size, _WIDTH) for size in (_KINDS, _WIDTH))
        self.head = nn.Linear(_WIDTH, 2)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor, batch: torch.Tensor | None = None) -> torch.Tensor:
        for layer in self.layers:
            x = layer(x, edge_index).relu()
        return self.head(global_add_pool(x, batch))


def examples() -> Iterator[Example]:
    rng = np.random.default_rng(0)
    training = Batch.from_data_list([molecule(rng) for _ in range(150)])
    with seeded():
        network = MoleculeNet()
    fit(
        network,
        lambda: nn.functional.cross_entropy(network(training.x, training.edge_index, training.batch), training.y),
        60,
    )
    toxic = next(graph for graph in iter(lambda: molecule(rng), None) if graph.y)
    explanation = unmask.explain(unmask.wrap(network, labels=["harmless", "toxic"], output="logits"), toxic)
    yield Example("graph", "Which bonds make it toxic?", "explain", explanation)
