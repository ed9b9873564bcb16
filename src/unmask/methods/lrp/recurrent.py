"""Recurrent layers arrive as single calls. Here they run step by step, with their gates as constants (Arras 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from unmask.methods.lrp.calls import Call, ratio, scaled, stand_in
from unmask.methods.watching import tensors_in

State = tuple[Tensor, ...]  # the hidden state, and for an LSTM the cell


@dataclass(frozen=True)
class _Cell:
    kind: str
    epsilon: float
    weight: Tensor
    bias: Tensor | None
    projection: Tensor | None = None

    def _tanh(self, z: Tensor) -> Tensor:
        fixed = z.detach()
        return self._damped(z) * ratio(fixed.tanh(), fixed)

    def _damped(self, z: Tensor) -> Tensor:
        return scaled(z, z.detach().abs() / (z.detach().abs() + self.epsilon)) if self.epsilon else z

    def step(self, fed: Tensor, state: State) -> State:
        """`fed` is the input after its own weights."""
        looped, size = linear(state[0], self.weight, self.bias), len(self.weight)
        if self.kind == "lstm":
            total = fed + looped
            take, keep, _, show = total.detach().sigmoid().chunk(4, -1)
            cell = torch.addcmul(keep * state[1], take, self._tanh(total[..., size // 2 : 3 * size // 4]))
            hidden = show * self._tanh(cell)
            return hidden if self.projection is None else linear(hidden, self.projection), cell
        if self.kind == "gru":
            reset, keep, _ = (fed.detach() + looped.detach()).sigmoid().chunk(3, -1)
            new = self._tanh(torch.addcmul(fed[..., 2 * size // 3 :], reset, looped[..., 2 * size // 3 :]))
            return (torch.lerp(new, state[0], keep),)
        return (self._tanh(fed + looped) if self.kind == "rnn_tanh" else self._damped(fed + looped).relu(),)

    def run(self, fed: Sequence[Tensor], state: State) -> tuple[list[Tensor], State]:
        """In a packed batch, a step may have fewer rows than the state; the others wait."""
        outputs = []
        for step in fed:
            if len(step) == len(state[0]):
                state = new = self.step(step, state)
            else:
                new = self.step(step, tuple(own[: len(step)] for own in state))
                state = tuple(torch.cat([own, old[len(step) :]]) for own, old in zip(new, state, strict=True))
            outputs.append(new[0])
        return outputs, state


def one_step(call: Call, epsilon: float) -> Any:
    (x, state, feeding, looping), fed_bias, looped_bias = call.args[:4], call.get(4, "b_ih"), call.get(5, "b_hh")
    cell = _Cell(call.name.removesuffix("_cell"), epsilon, looping, looped_bias)
    steps = cell.step(linear(x, feeding, fed_bias), tuple(tensors_in(state)))
    results = tuple(map(stand_in, tensors_in(call.value()), steps))
    return results if cell.kind == "lstm" else results[0]


def all_steps(call: Call, epsilon: float) -> tuple[Tensor, ...]:
    packed = not isinstance(call.args[3], bool)
    x, (first, weights, biased, layers, _, _, both_ways) = call.args[0], call.args[1 + packed : 8 + packed]
    batch_first, ways = not packed and call.args[8], 1 + both_ways
    x = x.transpose(0, 1) if batch_first else x
    sizes = call.args[1].tolist() if packed else [x.shape[1]] * len(x)
    rows, each, last = x.reshape(sum(sizes), -1), len(weights) // (layers * ways), []
    for layer in range(layers):
        halves = []
        for way, order in enumerate((1, -1)[:ways]):
            place = layer * ways + way
            feeding, looping, *rest = weights[place * each : (place + 1) * each]
            fed_bias, looped_bias, *projection = rest if biased else (None, None, *rest)
            fed = linear(rows, feeding, fed_bias).split(sizes)[::order]
            cell = _Cell(call.name, epsilon, looping, looped_bias, *projection)
            outputs, state = cell.run(fed, tuple(own[place] for own in tensors_in(first)))
            halves.append(torch.cat(outputs[::order]))
            last.append(state)
        rows = torch.cat(halves, -1)
    output = rows.view(*x.shape[:-1], -1)
    steps = output.transpose(0, 1) if batch_first else output, *map(torch.stack, zip(*last, strict=True))
    return tuple(map(stand_in, call.value(), steps))
