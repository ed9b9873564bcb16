"""Recurrent layers arrive as single calls. Here they are opened up, with their gates as constants (Arras 2017).

The layer's own kernel gives every hidden state, and from those all the gates follow at once. What is left is linear,
and alike for every kind of cell:

    state[t] = keep[t] * state[t - 1] + feed[t] * (U x[t]) + loop[t] * (W hidden[t - 1])
    hidden[t] = show[t] * state[t]
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from unmask.methods.lrp.calls import Call, ratio, stand_in, steer
from unmask.methods.operation_hooks import tensors_in

State = list[Tensor]  # the hidden state, and for an LSTM the cell


class _Gates(NamedTuple):
    keep: Tensor
    feed: Tensor
    loop: Tensor
    show: Tensor


@dataclass(frozen=True)
class _Cell:
    kind: str
    epsilon: float
    feeding: Tensor
    looping: Tensor
    fed_bias: Tensor | None = None
    looped_bias: Tensor | None = None
    projection: Tensor | None = None

    def run(self, x: Tensor, first: State, hidden: Tensor, active: Tensor) -> tuple[Tensor, State]:
        """Stand-ins for `hidden` and for the last state. Time comes first, and `active` marks the real steps."""
        edges = active.int().diff(dim=0, prepend=(none := torch.zeros_like(active[:1])), append=none)
        starts, ends = edges[:-1] > 0, edges[1:] < 0
        with torch.no_grad():
            keep, feed, loop, show = self._gates(x, first, hidden, starts, active)
        size = keep.shape[-1]
        signal = slice(0, size) if self.kind.startswith("rnn") else slice(2 * size, 3 * size)
        looping = self.looping[signal]
        arriving = active * feed * linear(x, self.feeding[signal])
        arriving = arriving + starts * (keep * first[-1] + loop * linear(first[0], looping))
        looping = looping if self.projection is None else looping @ self.projection

        def back_through_time(gradient: Tensor) -> list[Tensor | None]:
            steps = (total := gradient.clone()).unbind()
            for now, before, kept, looped, shown in reversed(
                [*zip(steps[1:], steps, keep[1:], loop[1:], show, strict=False)]
            ):
                before.addcmul_(kept, now).addcmul_(shown, (looped * now) @ looping)
            return [total]

        states = steer(arriving, back_through_time, arriving)
        shown = show * states if self.projection is None else linear(show * states, self.projection)
        return shown, [(ends * own).sum(0) for own in (shown, states)[: len(first)]]

    def _gates(self, x: Tensor, first: State, hidden: Tensor, starts: Tensor, active: Tensor) -> _Gates:
        fed = linear(x, self.feeding, self.fed_bias)
        looped = linear(first[0].where(starts, hidden.roll(1, 0)), self.looping, self.looped_bias)
        total = fed + looped
        if self.kind == "lstm":
            (take, keep, _, show), signal = total.sigmoid().chunk(4, -1), total.chunk(4, -1)[2]
            steps = (cells := active * (take * signal.tanh() + starts * keep * first[1])).unbind()
            for now, before, kept in zip(steps[1:], steps, keep[1:], strict=False):
                now.addcmul_(kept, before)
            return _Gates(keep, feed := take * self._slope(signal), feed, show * self._slope(cells))
        if self.kind == "gru":
            reset, keep, _ = total.sigmoid().chunk(3, -1)
            feed = (1 - keep) * self._slope(fed.chunk(3, -1)[2] + reset * looped.chunk(3, -1)[2])
            return _Gates(keep, feed, feed * reset, torch.ones_like(keep))
        return _Gates(torch.zeros_like(total), feed := self._slope(total), feed, torch.ones_like(total))

    def _slope(self, z: Tensor) -> Tensor:
        """What lets relevance through the activation unchanged, less what epsilon absorbs."""
        return ratio((z.relu() if self.kind == "rnn_relu" else z.tanh()).abs(), z.abs() + self.epsilon)


def one_step(call: Call, epsilon: float) -> Any:
    (x, state, feeding, looping), values = call.args[:4], tensors_in(call.value())
    cell = _Cell(call.name.removesuffix("_cell"), epsilon, feeding, looping, call.get(4, "b_ih"), call.get(5, "b_hh"))
    last = cell.run(x[None], tensors_in(state), values[0][None], x.new_ones(1, 1, 1, dtype=torch.bool))[1]
    results = tuple(map(stand_in, values, last))
    return results if cell.kind == "lstm" else results[0]


def all_steps(call: Call, epsilon: float) -> tuple[Tensor, ...]:
    """Layer by layer, since the kernel returns only the last one's hidden states."""
    packed = not isinstance(call.args[3], bool)
    x, (state, weights, biased, layers, _, _, both_ways) = call.args[0], call.args[1 + packed : 8 + packed]
    ways, each, lasts = 1 + both_ways, len(weights) // layers, []
    steps = _Steps(call.args[1].to(x.device) if packed else None, not packed and call.args[8])
    for layer in range(layers):
        first = [own[layer * ways : (layer + 1) * ways] for own in tensors_in(state)]
        own_weights = weights[layer * each : (layer + 1) * each]
        alone = call.put(0, "input", x).put(1 + packed, "hx", first if call.name == "lstm" else first[0])
        output, *last = alone.put(2 + packed, "params", own_weights).put(4 + packed, "num_layers", 1).value()
        (laid, active), halves, ends = steps.laid_out(x), [], []
        for way, hidden in enumerate(steps.laid_out(output)[0].chunk(ways, -1)):
            used, turn = own_weights[way * each // ways : (way + 1) * each // ways], [0] * way
            cell = _Cell(call.name, epsilon, *(used if biased else (*used[:2], None, None, *used[2:])))
            shown, end = cell.run(laid.flip(turn), [own[way] for own in first], hidden.flip(turn), active.flip(turn))
            halves.append(shown.flip(turn))
            ends.append(end)
        x = stand_in(output, steps.gathered(torch.cat(halves, -1), active))
        lasts.append([*map(stand_in, last, map(torch.stack, zip(*ends, strict=True)))])
    return x, *map(torch.cat, zip(*lasts, strict=True))


@dataclass(frozen=True)
class _Steps:
    """Between a layer's own layout and (time, batch, width)."""

    #: For a packed batch, the rows at each step.
    sizes: Tensor | None
    batch_first: bool

    def laid_out(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.sizes is None:
            x = x.transpose(0, 1) if self.batch_first else x
            return x, x.new_ones(len(x), 1, 1, dtype=torch.bool)
        active = torch.arange(int(self.sizes[0]), device=x.device) < self.sizes[:, None]
        return x.new_zeros(*active.shape, x.shape[1]).index_put((active,), x), active[..., None]

    def gathered(self, laid: Tensor, active: Tensor) -> Tensor:
        if self.sizes is None:
            return laid.transpose(0, 1) if self.batch_first else laid
        return laid[active[..., 0]]
