"""A HeteroData and a link, against enumeration on the user's own call."""

import numpy as np
import pytest
import torch
from oracles import brute_shapley
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GAE, GCNConv, SAGEConv, to_hetero

import unmask

generator = torch.Generator().manual_seed(0)
RATES, RATED = ("user", "rates", "movie"), ("movie", "rated by", "user")
#: User 1 and movie 2 lie in one component, of the first four edges.
EDGES = torch.tensor([[1, 1, 2, 2, 0, 3], [1, 2, 2, 3, 0, 4]])
FEATURES = torch.randn(9, 3, generator=generator)


def seeded(module):
    for weight in module.parameters():
        torch.nn.init.normal_(weight, generator=generator)
    return module.eval()


def typed(kept=slice(None)):
    data = HeteroData(user={"x": FEATURES[:4], "id": torch.arange(4)}, movie={"x": FEATURES[4:]})
    data[RATES].edge_index, data[RATED].edge_index = EDGES[:, kept], EDGES[:, kept].flip(0)
    return data


def flat(kept=slice(None)):
    edges = EDGES[:, kept] + torch.tensor([[0], [4]])
    return Data(FEATURES, torch.hstack([edges, edges.flip(0)]))


class Sage(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = SAGEConv(3, 3), SAGEConv(3, 2)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).tanh(), edge_index)


class Recommender(torch.nn.Module):
    """It finds users by their numbers."""

    def __init__(self):
        super().__init__()
        self.users, self.encoder = torch.nn.Embedding(4, 3), to_hetero(Sage(), typed().metadata())

    def forward(self, x_dict, edge_index_dict, edge_label_index):
        z = self.encoder(x_dict | {"user": self.users.weight}, edge_index_dict)
        return (z["user"][edge_label_index[0]] * z["movie"][edge_label_index[1]]).sum(-1)


class Normalised(torch.nn.Module):
    """Its answer for one graph changes when others are in the batch."""

    def forward(self, x_dict, edge_index_dict):
        scores = NODES(x_dict, edge_index_dict)["movie"]
        return {"movie": scores / (1 + edge_index_dict[RATES].shape[1])}


with torch.random.fork_rng():
    NODES, LINKS, AUTOENCODER = (
        seeded(to_hetero(Sage(), typed().metadata())),
        seeded(Recommender()),
        seeded(GAE(GCNConv(3, 1))),
    )
CASES = {
    "node": (
        NODES,
        typed,
        unmask.Node(typed(), ("movie", 2)),
        lambda d: NODES(d.x_dict, d.edge_index_dict)["movie"][2, 1],
    ),
    "typed link": (
        LINKS,
        typed,
        unmask.Link(typed(), ("user", 1), ("movie", 3)),
        lambda d: LINKS(d.x_dict, d.edge_index_dict, torch.tensor([[1], [3]])),
    ),
    "link": (
        AUTOENCODER,
        flat,
        unmask.Link(flat(), 1, 7),
        lambda d: AUTOENCODER.decode(AUTOENCODER.encode(d.x, d.edge_index), torch.tensor([[1], [7]])),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_edges_get_the_values_of_enumeration(name, tmp_path):
    model, make, x, own_call = CASES[name]
    e = unmask.explain(model, x, target=1 if name == "node" else None)
    expected = brute_shapley(lambda masks: [own_call(make(torch.tensor(mask))).item() for mask in masks], 6)
    names = [f"user {u} – movie {m}" if make is typed else f"{u}–{m + 4}" for u, m in EDGES.T.tolist()]
    assert set(e.parts) <= set(names[:4])
    found = dict(zip(e.parts, e.values, strict=True))
    assert [found.get(name, 0) for name in names] == pytest.approx(expected, abs=1e-4 * np.abs(expected).max())
    assert e.output == pytest.approx(own_call(make()).item(), rel=1e-4)
    assert ("movie 2" if name == "node" else "the link from") in unmask.load(e.save(tmp_path / "e.json")).page().title


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (unmask.Node(typed(), 2), "as \\(type, index\\)"),
        (unmask.Node(typed(), ("movie", 5)), "no movie 5"),
        (unmask.Link(typed(), ("user", 1), ("movie", 3)), "no score for the one link"),
    ],
)
def test_what_does_not_fit_says_what_to_pass(x, cause):
    with pytest.raises(unmask.UnmaskError, match=cause):
        unmask.explain(NODES, x)


def test_variants_of_a_typed_graph_share_a_forward_pass():
    passes = []
    with NODES.register_forward_hook(lambda _, inputs, __: passes.append(len(inputs[0]["movie"]))):
        unmask.explain(NODES, unmask.Node(typed(), ("movie", 2)), target=1)
    assert max(passes) > 2 * len(typed()["movie"].x)


def test_a_model_that_mixes_the_graphs_of_a_batch_gets_one_at_a_time():
    model, connected = Normalised(), typed(slice(4))
    e = unmask.explain(model, unmask.Node(connected, ("movie", 2)), target=1)
    graphs = lambda masks: (typed(np.flatnonzero(mask)) for mask in masks)  # noqa: E731
    expected = brute_shapley(lambda m: [model(d.x_dict, d.edge_index_dict)["movie"][2, 1].item() for d in graphs(m)], 4)
    assert sorted(e.values) == pytest.approx(sorted(expected), abs=1e-4)
