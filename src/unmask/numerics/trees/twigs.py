"""Cut shallow trees into twigs: nodes, each with all below it, through which one byte tells a row's way.

The byte has a bit for each slot that the row fails on the path to the twig, then a bit for each test inside the twig,
set if the row goes right.
"""

from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.nodes import Nodes, levels

BITS = 8
NODE, SIDE, BIT, SLOT = range(4)


class Twigs(NamedTuple):
    node: np.ndarray
    #: (twigs, most, 4): the tests that set a twig's bits, those on the path first. A test has a NODE, the SIDE that
    #: sets nothing, a BIT, and the SLOT of the node's player.
    tests: np.ndarray
    above: np.ndarray  # tests on the path
    length: np.ndarray  # tests in all
    players: np.ndarray  # (twigs, BITS) by slot; -1 for a slot that is not used

    def pick(self, chosen: slice | np.ndarray) -> "Twigs":
        return Twigs(*(field[chosen] for field in self))


def find_twigs(nodes: Nodes, roots: np.ndarray, owners: np.ndarray) -> tuple[Twigs, np.ndarray]:
    """The twigs of the trees that consist of twigs, in order, and the roots of the other trees."""
    sizes, rows = np.zeros(len(nodes.column) + 1, np.int32), levels(nodes, roots)
    for level in reversed(rows):  # the tests at and below each node
        sizes[level] = sizes[nodes.children[level]].sum(axis=1) + (nodes.children[level, 0] >= 0)
    deep = sizes[roots] > 4 * 2**BITS
    trees = np.flatnonzero(~deep)
    depth = len(levels(nodes, roots[trees]))
    zeros = np.zeros(len(trees), np.int32)
    tests, players = np.zeros((len(trees), depth + BITS, 4), np.int32), np.full((len(trees), BITS), -1, np.int32)
    front, found = Twigs(roots[trees], tests, zeros, zeros.copy(), players), []

    for level in range(depth):
        slots = (front.players >= 0).sum(axis=1)
        fits = slots + sizes[front.node] <= BITS
        found.append((trees[fits], front.pick(fits)))
        known = (front.players == owners[nodes.column[front.node].clip(0)][:, None]).any(axis=1)
        deep[trees[~fits & ~known & (slots == BITS)]] = True
        parents = np.repeat(np.flatnonzero(~fits & ~deep[trees]), 2)
        front, trees, sides = front.pick(parents), trees[parents], np.arange(len(parents)) % 2
        slots = _add_tests(nodes, owners, front, np.arange(len(parents)), front.node)
        front.tests[:, level, SIDE], front.tests[:, level, BIT] = sides, slots
        front = front._replace(node=nodes.children[front.node, sides], above=front.above + 1)

    trees = np.concatenate([some for some, _ in found])
    twigs = Twigs(*map(np.concatenate, zip(*(some for _, some in found), strict=True)))
    order = np.lexsort((twigs.node, trees))
    twigs = twigs.pick(order[~deep[trees[order]]])
    _add_insides(nodes, owners, twigs)
    return twigs, roots[deep]


def _add_tests(nodes: Nodes, owners: np.ndarray, twigs: Twigs, chosen: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Append a node's test to each chosen twig, and return the slots of their players."""
    players, player = twigs.players[chosen], owners[nodes.column[tested]]
    slots = ((players == player[:, None]) | (players < 0)).argmax(axis=1)
    twigs.players[chosen, slots] = player
    twigs.tests[chosen, twigs.length[chosen], NODE] = tested
    twigs.tests[chosen, twigs.length[chosen], SLOT] = slots
    twigs.length[chosen] += 1
    return slots


def _add_insides(nodes: Nodes, owners: np.ndarray, twigs: Twigs) -> None:
    first_bits = (twigs.players >= 0).sum(axis=1)

    def add(chosen: np.ndarray, candidates: np.ndarray) -> None:
        inner = nodes.children[candidates, 0] >= 0
        chosen, place = chosen[inner], twigs.length[chosen[inner]]
        twigs.tests[chosen, place, BIT] = first_bits[chosen] + place - twigs.above[chosen]
        _add_tests(nodes, owners, twigs, chosen, candidates[inner])

    add(np.arange(len(twigs.node)), twigs.node)
    for step in range(BITS):  # breadth first: the list of tests is its own queue
        chosen = np.flatnonzero(twigs.above + step < twigs.length)
        for side in (0, 1):
            add(chosen, nodes.children[twigs.tests[chosen, twigs.above[chosen] + step, NODE], side])
