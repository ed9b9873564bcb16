"""The strongest walks, found from their ends backwards without listing them all (after Xiong et al. 2023).

A tail is a walk's last few moves, with the gradient that they leave at their first message. Once all gates are closed
the nodes no longer affect one another, so one backward pass extends a tail at every node of every copy of the graph.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unmask.methods.graph.common import to_numpy
from unmask.methods.lrp.message_passing import GraphRelevance

_AT_ONE_NODE = 8  # of the width, at most one in so many tails start at the same node


class _Tails(NamedTuple):
    paths: np.ndarray  # (tails, steps + 1), which stay at their first node until their first move
    messages: np.ndarray
    gradients: Tensor
    #: The relevance of their neurons, in size, so that none cancels another.
    magnitude: np.ndarray

    def select(self, rows: np.ndarray) -> "_Tails":
        return _Tails(self.paths[rows], self.messages[rows], self.gradients[rows], self.magnitude[rows])

    def joined(self, other: "_Tails") -> "_Tails":
        return _Tails(
            np.concatenate([self.paths, other.paths]),
            np.concatenate([self.messages, other.messages]),
            torch.cat([self.gradients, other.gradients]),
            np.concatenate([self.magnitude, other.magnitude]),
        )


class WalkSearch:
    def __init__(self, flow: GraphRelevance, width: int) -> None:
        self._flow, self._width = flow, width
        self._waiting: dict[int, _Tails] = {}
        self._walks: list[tuple[np.ndarray, np.ndarray]] = []
        #: Whether no tail was dropped, so that the top walks are sure to be the strongest.
        self.complete = True

    def top(self, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Paths and their relevances. None for a network whose nodes mix other than by their senders' messages."""
        flow = self._flow
        owners = np.full((flow.copies, flow.size), -1)
        owners[0] = np.arange(flow.size)
        self._collect(np.repeat(owners[:1].T, flow.length + 1, axis=1), owners, *flow.seeded(weights)(lambda *_: 0.0))
        for step in reversed(range(len(flow.steps))):
            if (tails := self._waiting.pop(step, None)) is None or not len(tails.paths):
                continue
            if self._leaks(step, tails.select(np.zeros(1, int))):
                return None
            order = np.argsort(tails.paths[:, 0], kind="stable")
            starts, turns = tails.paths[order, 0], np.empty(len(order), int)
            turns[order] = np.arange(len(order)) - np.searchsorted(starts, starts)
            most = -(-max(self._width // _AT_ONE_NODE, 1) // flow.copies)
            self.complete &= bool(turns.max() < most * flow.copies)
            for turn in range(min(turns.max() // flow.copies + 1, most)):
                rows = np.flatnonzero(turns // flow.copies == turn)
                batch = tails.select(rows)
                owners[:] = -1
                owners[turns[rows] % flow.copies, batch.paths[:, 0]] = np.arange(len(rows))
                self._collect(batch.paths, owners, *self._extend(step, batch, turns[rows] % flow.copies))
        # Parallel edges give the same path more than once.
        paths, same = np.unique(np.vstack([walks for walks, _ in self._walks]), axis=0, return_inverse=True)
        relevances = np.bincount(same.ravel(), np.concatenate([values for _, values in self._walks]))
        best = np.argsort(-np.abs(relevances), kind="stable")[: min(count, np.count_nonzero(relevances))]
        return paths[best], relevances[best]

    def _extend(self, step: int, tails: _Tails, copies: np.ndarray) -> tuple[Tensor, dict[int, Tensor]]:
        message_step = self._flow.steps[step]
        seed = message_step.filled(
            torch.zeros_like(message_step.tensor), message_step.places[copies, tails.messages], tails.gradients
        )
        return self._flow.back(message_step.tensor, seed, lambda *_: 0.0)

    def _leaks(self, step: int, tail: _Tails) -> bool:
        inputs, arrived = self._extend(step, tail, np.zeros(1, int))
        start, steps = tail.paths[0, 0], self._flow.steps
        elsewhere = np.abs(np.delete(to_numpy(inputs[0]), start, axis=0)).sum()
        for earlier, gradient in arrived.items():
            passed = to_numpy((gradient[0] * steps[earlier].values).abs().sum(1))
            elsewhere += passed[steps[earlier].receivers != start].sum()
        return bool(elsewhere > 1e-4 * tail.magnitude[0])

    def _collect(self, paths: np.ndarray, owners: np.ndarray, inputs: Tensor, arrived: dict[int, Tensor]) -> None:
        """`owners` says which path starts at each node of each copy. Each ends there, or came from a neighbour."""
        taken = owners >= 0
        self._walks.append((paths[owners[taken]], to_numpy(inputs.sum(2))[taken]))
        for step, gradient in arrived.items():
            message_step = self._flow.steps[step]
            magnitude = to_numpy((gradient * message_step.values).abs().sum(2))
            copies, messages = np.nonzero(taken[:, message_step.receivers] & (magnitude > 0))
            longer = paths[owners[copies, message_step.receivers[messages]]]
            longer[:, : message_step.depth + 1] = message_step.senders[messages, None]
            tails = _Tails(longer, messages, gradient[copies, messages], magnitude[copies, messages])
            if (others := self._waiting.get(step)) is not None:
                tails = others.joined(tails)
            self.complete &= len(tails.paths) <= self._width
            self._waiting[step] = tails.select(np.argsort(-tails.magnitude, kind="stable")[: self._width])
