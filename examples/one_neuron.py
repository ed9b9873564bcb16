"""From one neuron to a hidden layer: why the price of a flat can need an AND.

A flat costs 2 for each square metre, and 6 more if it has both two baths and a balcony. One neuron can only add up
its inputs, so it cannot learn "both". One hidden unit can.
Needs torch. Usage: python examples/one_neuron.py [FOLDER for the three reports]
"""

import sys
from pathlib import Path

import pandas as pd
import torch
from rich.console import Console
from torch import nn

import unmask
from unmask.report.terminal import show

FLATS = pd.DataFrame(
    [(20, 1, 0), (30, 0, 1), (60, 1, 1), (100, 1, 1)], columns=["size", "two baths", "balcony"], dtype=float
)
X, PRICES = torch.tensor(FLATS.to_numpy()), torch.tensor([40.0, 60.0, 126.0, 206.0]).double()
UNITS = torch.tensor([100.0, 1.0, 1.0]).double()  # descent needs inputs of like size


def descend(network, steps=2000):
    """Gradient descent on the squared error. Training uses hundreds of square metres; the result takes plain ones."""
    optimiser = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.9)
    for _ in range(steps):
        optimiser.zero_grad()
        nn.functional.mse_loss(network(X / UNITS)[:, 0], PRICES / 10).backward()
        optimiser.step()
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    with torch.no_grad():
        layers[0].weight /= UNITS
        layers[-1].weight *= 10
    return network


def one_neuron():
    """Price = weights x inputs. With a bias, four numbers would fit any four flats, and so teach nothing."""
    network = nn.Linear(3, 1, bias=False).double()
    nn.init.zeros_(network.weight)
    return descend(network)


def hidden_layer():
    """One hidden unit sees the size, and one the two extras. The weights of the other wires stay at zero.

    It starts from price = 2 x size, plus a unit that merely adds up the extras. Descent turns that into an AND.
    """
    network = nn.Sequential(nn.Linear(3, 2), nn.ReLU(), nn.Linear(2, 1, bias=False)).double()
    wires, biased = torch.tensor([[1.0, 0, 0], [0, 1, 1]]), torch.tensor([0.0, 1])
    with torch.no_grad():
        network[0].weight.copy_(torch.tensor([[4.0, 0, 0], [0, 0.5, 0.5]]))
        network[0].bias.zero_()
        network[2].weight.copy_(torch.tensor([[5.0, 0.5]]))
    network[0].weight.register_hook(lambda gradient: gradient * wires)
    network[0].bias.register_hook(lambda gradient: gradient * biased)
    return descend(network)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    networks = {"one neuron": one_neuron(), "hidden layer": hidden_layer()}
    table = FLATS.assign(price=PRICES.numpy(), **{"2 x size": 2 * FLATS["size"]})
    for name, network in networks.items():
        table[name] = network(X).detach().numpy()[:, 0]
    print(f"Price = 2 x size misses two flats by 6. No weighted sum of the inputs fits all four.\n\n{table.round(2)}\n")

    flat, bare = FLATS.iloc[[2]], FLATS.assign(**{"two baths": 0.0, "balcony": 0.0})
    pairs = {}
    for name, network in networks.items():
        traced = unmask.glassbox.trace(network, flat)
        traced.save(folder / f"{name.replace(' ', '_')}.html")
        print(f"--- The third flat, by the {name} ---")
        show(traced.page(), Console())
        explained = unmask.explain(network, flat, background=bare, method=unmask.Shapley(interactions=True))
        pairs[name] = 2 * explained.interactions[1, 2]  # the matrix holds half on each side of the diagonal
        print(f"\nTwo baths and a balcony together add {pairs[name]:z.2f} more than they do apart.\n")
    explained.save(folder / "interactions.html")
    print(f"Against flats with no extras, the interaction values find the AND. The reports are in {folder}.")
    return table, pairs


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "one_neuron"))
