"""The strongest walks, found from their ends backwards without listing them all (after Xiong et al. 2023).

A tail is a walk's last few moves, with the gradient that they leave at their first message. Once all gates are closed
the nodes no longer affect one another, so one backward pass extends a tail at every node of every copy of the graph.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unmask.methods.graph.shared import numbers
from unmask.methods.lrp.message_passing import Flow

_AT_ONE_NODE = 8  # of the width, at most one in so many tails start at the same node


class _Tails(NamedTuple):
    paths: np.ndarray  # (tails, steps + 1), which stay at their first node until their first move
    messages: np.ndarray
    gradients: Tensor
    #: The relevance of their neurons, in size, so that none cancels another.
    promise: np.ndarray

    def only(self, rows: np.ndarray) -> "_Tails":
        return _Tails(self.paths[rows], self.messages[rows], self.gradients[rows], self.promise[rows])


class WalkSearch:
    def __init__(self, flow: Flow, width: int) -> None:
        self._flow, self._width = flow, width
        self._waiting: dict[int, _Tails] = {}
        self._found: list[tuple[np.ndarray, np.ndarray]] = []
        #: Whether no tail was dropped, so that the top walks are sure to be the strongest.
        self.complete = True

    def top(self, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Paths and their relevances. None for a network whose nodes mix other than by their senders' messages."""
        flow = self._flow
        owners = np.full((flow.copies, flow.size), -1)
        owners[0] = np.arange(flow.size)
        self._collect(np.repeat(owners[:1].T, flow.length + 1, axis=1), owners, *flow.seeded(weights)(lambda *_: 0.0))
        for step in reversed(range(len(flow.rounds))):
            if (tails := self._waiting.pop(step, None)) is None or not len(tails.paths):
                continue
            if self._leaks(step, tails.only(np.zeros(1, int))):
                return None
            order = np.argsort(tails.paths[:, 0], kind="stable")
            starts, turns = tails.paths[order, 0], np.empty(len(order), int)
            turns[order] = np.arange(len(order)) - np.searchsorted(starts, starts)
            most = -(-max(self._width // _AT_ONE_NODE, 1) // flow.copies)
            self.complete &= bool(turns.max() < most * flow.copies)
            for turn in range(min(turns.max() // flow.copies + 1, most)):
                own = tails.only(rows := np.flatnonzero(turns // flow.copies == turn))
                owners[:] = -1
                owners[turns[rows] % flow.copies, own.paths[:, 0]] = np.arange(len(rows))
                self._collect(own.paths, owners, *self._extend(step, own, turns[rows] % flow.copies))
        paths, same = np.unique(np.vstack([own for own, _ in self._found]), axis=0, return_inverse=True)
        relevances = np.bincount(same.ravel(), np.concatenate([own for _, own in self._found]))  # of parallel edges
        best = np.argsort(-np.abs(relevances), kind="stable")[: min(count, np.count_nonzero(relevances))]
        return paths[best], relevances[best]

    def _extend(self, step: int, tails: _Tails, copies: np.ndarray) -> tuple[Tensor, dict[int, Tensor]]:
        own = self._flow.rounds[step]
        seed = own.filled(torch.zeros_like(own.tensor), own.places[copies, tails.messages], tails.gradients)
        return self._flow.back(own.tensor, seed, lambda *_: 0.0)

    def _leaks(self, step: int, tail: _Tails) -> bool:
        inputs, arrived = self._extend(step, tail, np.zeros(1, int))
        start, rounds = tail.paths[0, 0], self._flow.rounds
        elsewhere = np.abs(np.delete(numbers(inputs[0]), start, axis=0)).sum()
        for earlier, gradient in arrived.items():
            passed = numbers((gradient[0] * rounds[earlier].values).abs().sum(1))
            elsewhere += passed[rounds[earlier].receivers != start].sum()
        return bool(elsewhere > 1e-4 * tail.promise[0])

    def _collect(self, paths: np.ndarray, owners: np.ndarray, inputs: Tensor, arrived: dict[int, Tensor]) -> None:
        """`owners` says which path starts at each node of each copy. Each ends there, or came from a neighbour."""
        taken = owners >= 0
        self._found.append((paths[owners[taken]], numbers(inputs.sum(2))[taken]))
        for step, gradient in arrived.items():
            own = self._flow.rounds[step]
            promise = numbers((gradient * own.values).abs().sum(2))
            copies, messages = np.nonzero(taken[:, own.receivers] & (promise > 0))
            longer = paths[owners[copies, own.receivers[messages]]]
            longer[:, : own.depth + 1] = own.senders[messages, None]
            tails = _Tails(longer, messages, gradient[copies, messages], promise[copies, messages])
            if (others := self._waiting.get(step)) is not None:
                joins = np.concatenate, np.concatenate, torch.cat, np.concatenate
                tails = _Tails(*(join(pair) for join, *pair in zip(joins, others, tails, strict=True)))  # type: ignore[operator]
            self.complete &= len(tails.paths) <= self._width
            self._waiting[step] = tails.only(np.argsort(-tails.promise, kind="stable")[: self._width])
