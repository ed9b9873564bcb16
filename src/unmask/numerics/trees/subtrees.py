"""Split shallow trees into subtrees so small that one byte, the outcome, describes a row's path through each.

The outcome has a bit for each slot that the row fails on the path to the subtree, then a bit for each test inside
the subtree, set if the row goes right.
"""

from typing import NamedTuple

import numpy as np

from unmask.numerics.trees.nodes import Nodes, levels

BITS = 8
NODE, SIDE, BIT, SLOT = range(4)


class Subtrees(NamedTuple):
    node: np.ndarray
    #: (subtrees, most, 4): the tests that set a subtree's bits, those on the path first. A test has a NODE, the
    #: SIDE that sets nothing, a BIT, and the SLOT of the node's player.
    tests: np.ndarray
    above: np.ndarray  # tests on the path
    length: np.ndarray  # tests in all
    players: np.ndarray  # (subtrees, BITS) by slot; -1 for a slot that is not used

    def pick(self, chosen: slice | np.ndarray) -> "Subtrees":
        return Subtrees(*(field[chosen] for field in self))

    def sizes(self) -> np.ndarray:
        """How many outcomes each one has."""
        return 2 << self.tests[:, :, BIT].max(axis=1).astype(np.int64)


def find_subtrees(nodes: Nodes, roots: np.ndarray, owners: np.ndarray) -> tuple[Subtrees, np.ndarray]:
    """The subtrees of the trees that can be split, in order, and the roots of the trees that are too deep."""
    sizes, rows = np.zeros(len(nodes.column) + 1, np.int32), levels(nodes, roots)
    for level in reversed(rows):  # the tests at and below each node
        sizes[level] = sizes[nodes.children[level]].sum(axis=1) + (nodes.children[level, 0] >= 0)
    deep = sizes[roots] > 4 * 2**BITS
    trees = np.flatnonzero(~deep)
    depth = len(levels(nodes, roots[trees]))
    zeros = np.zeros(len(trees), np.int32)
    tests, players = np.zeros((len(trees), depth + BITS, 4), np.int32), np.full((len(trees), BITS), -1, np.int32)
    front = Subtrees(roots[trees], tests, zeros, zeros.copy(), players)
    finished_trees, finished = [], []

    for level in range(depth):
        slots = (front.players >= 0).sum(axis=1)
        fits = slots + sizes[front.node] <= BITS
        finished_trees.append(trees[fits])
        finished.append(front.pick(fits))
        known = (front.players == owners[nodes.column[front.node].clip(0)][:, None]).any(axis=1)
        deep[trees[~fits & ~known & (slots == BITS)]] = True
        parents = np.repeat(np.flatnonzero(~fits & ~deep[trees]), 2)
        front, trees, sides = front.pick(parents), trees[parents], np.arange(len(parents)) % 2
        slots = _add_tests(nodes, owners, front, np.arange(len(parents)), front.node)
        front.tests[:, level, SIDE], front.tests[:, level, BIT] = sides, slots
        front = front._replace(node=nodes.children[front.node, sides], above=front.above + 1)

    trees = np.concatenate(finished_trees)
    subtrees = Subtrees(*map(np.concatenate, zip(*finished, strict=True)))
    order = np.lexsort((subtrees.node, trees))
    subtrees = subtrees.pick(order[~deep[trees[order]]])
    _add_inner_tests(nodes, owners, subtrees)
    return subtrees, roots[deep]


def _add_tests(
    nodes: Nodes, owners: np.ndarray, subtrees: Subtrees, chosen: np.ndarray, tested: np.ndarray
) -> np.ndarray:
    """Append a node's test to each chosen subtree, and return the slots of their players."""
    players, player = subtrees.players[chosen], owners[nodes.column[tested]]
    slots = ((players == player[:, None]) | (players < 0)).argmax(axis=1)
    subtrees.players[chosen, slots] = player
    subtrees.tests[chosen, subtrees.length[chosen], NODE] = tested
    subtrees.tests[chosen, subtrees.length[chosen], SLOT] = slots
    subtrees.length[chosen] += 1
    return slots


def _add_inner_tests(nodes: Nodes, owners: np.ndarray, subtrees: Subtrees) -> None:
    first_bits = (subtrees.players >= 0).sum(axis=1)

    def add(chosen: np.ndarray, candidates: np.ndarray) -> None:
        inner = nodes.children[candidates, 0] >= 0
        chosen, place = chosen[inner], subtrees.length[chosen[inner]]
        subtrees.tests[chosen, place, BIT] = first_bits[chosen] + place - subtrees.above[chosen]
        _add_tests(nodes, owners, subtrees, chosen, candidates[inner])

    add(np.arange(len(subtrees.node)), subtrees.node)
    for step in range(BITS):  # breadth first: the list of tests is its own queue
        chosen = np.flatnonzero(subtrees.above + step < subtrees.length)
        for side in (0, 1):
            add(chosen, nodes.children[subtrees.tests[chosen, subtrees.above[chosen] + step, NODE], side])


def as_trees(nodes: Nodes, leaves: np.ndarray, subtrees: Subtrees) -> tuple[Nodes, np.ndarray, np.ndarray]:
    """Nodes, roots and leaves of a tree for each subtree, which reads an outcome: column 8 b + s is bit b, for slot s.

    A row that leaves the path gets zero. Place 0 is a tree's root, and the children of test t are at 2t + 1 and 2t + 2.
    """
    tests, count = subtrees.tests[:, : max(1, subtrees.length.max())], len(subtrees.node)
    order, tested = np.arange(tests.shape[1]), tests[:, :, NODE]
    below = nodes.children[tested[:, :, None], tests[:, :, SIDE, None] ^ np.arange(2)].reshape(count, -1)
    original = np.column_stack([np.where(subtrees.length > 0, tested[:, 0], subtrees.node), below])
    matches = original[:, :, None] == np.where(order < subtrees.length[:, None], tested, -1)[:, None]
    test, roots = matches.argmax(axis=2), np.arange(count, dtype=np.int32) * original.shape[1]
    inner = np.take_along_axis(matches, test[:, :, None], axis=2)
    children = np.where(inner, (roots[:, None] + 2 * test)[:, :, None] + [1, 2], -1).reshape(-1, 2).astype(np.int32)
    column = np.take_along_axis(BITS * tests[:, :, BIT] + tests[:, :, SLOT], test, axis=1).ravel()
    values, size = leaves[original], original.size
    values[:, 2::2][order < subtrees.above[:, None]] = 0
    splits = np.zeros(size), np.zeros(size, bool), np.zeros((size, 2), np.int64), np.zeros(0, bool)
    return Nodes(children, column, *splits, nodes.cover[original].ravel()), roots, values.ravel()
