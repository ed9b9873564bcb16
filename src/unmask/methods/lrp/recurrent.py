"""Recurrent layers arrive as single calls. Here they are unrolled, with their gates as constants (Arras 2017).

The layer's own kernel gives every hidden state, and from those all the gates follow at once. What is left is linear,
and alike for every kind of cell:

    state[t] = keep[t] * state[t - 1] + feed[t] * (U x[t]) + loop[t] * (W hidden[t - 1])
    hidden[t] = expose[t] * state[t]
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from unmask.methods.lrp.custom_gradients import safe_divide, with_backward, with_gradient_of
from unmask.methods.operation_hooks import Call, tensors_in

State = list[Tensor]  # the hidden state, and for an LSTM the cell


class _Gates(NamedTuple):
    keep: Tensor
    feed: Tensor
    loop: Tensor
    expose: Tensor


@dataclass(frozen=True)
class _Cell:
    kind: str
    epsilon: float
    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    projection: Tensor | None = None

    def run(self, x: Tensor, first: State, hidden: Tensor, active: Tensor) -> tuple[Tensor, State]:
        """Stand-ins for `hidden` and for the last state. Time comes first, and `active` marks the real steps."""
        inactive = torch.zeros_like(active[:1])
        edges = active.int().diff(dim=0, prepend=inactive, append=inactive)
        starts, ends = edges[:-1] > 0, edges[1:] < 0
        with torch.no_grad():
            keep, feed, loop, expose = self._gates(x, first, hidden, starts, active)
        size = keep.shape[-1]
        signal = slice(0, size) if self.kind.startswith("rnn") else slice(2 * size, 3 * size)
        weight_hh = self.weight_hh[signal]
        arriving = active * feed * linear(x, self.weight_ih[signal])
        arriving = arriving + starts * (keep * first[-1] + loop * linear(first[0], weight_hh))
        weight_hh = weight_hh if self.projection is None else weight_hh @ self.projection

        def back_through_time(gradient: Tensor) -> list[Tensor | None]:
            total = gradient.clone()
            steps = total.unbind()
            for now, before, kept, looped, shown in reversed(
                [*zip(steps[1:], steps, keep[1:], loop[1:], expose, strict=False)]
            ):
                before.addcmul_(kept, now).addcmul_(shown, (looped * now) @ weight_hh)
            return [total]

        states = with_backward(arriving, back_through_time, arriving)
        shown = expose * states if self.projection is None else linear(expose * states, self.projection)
        return shown, [(ends * values).sum(0) for values in (shown, states)[: len(first)]]

    def _gates(self, x: Tensor, first: State, hidden: Tensor, starts: Tensor, active: Tensor) -> _Gates:
        fed = linear(x, self.weight_ih, self.bias_ih)
        looped = linear(first[0].where(starts, hidden.roll(1, 0)), self.weight_hh, self.bias_hh)
        total = fed + looped
        if self.kind == "lstm":
            (take, keep, _, expose), signal = total.sigmoid().chunk(4, -1), total.chunk(4, -1)[2]
            cells = active * (take * signal.tanh() + starts * keep * first[1])
            steps = cells.unbind()
            for now, before, kept in zip(steps[1:], steps, keep[1:], strict=False):
                now.addcmul_(kept, before)
            feed = take * self._slope(signal)
            return _Gates(keep, feed, feed, expose * self._slope(cells))
        if self.kind == "gru":
            reset, keep, _ = total.sigmoid().chunk(3, -1)
            feed = (1 - keep) * self._slope(fed.chunk(3, -1)[2] + reset * looped.chunk(3, -1)[2])
            return _Gates(keep, feed, feed * reset, torch.ones_like(keep))
        feed = self._slope(total)
        return _Gates(torch.zeros_like(total), feed, feed, torch.ones_like(total))

    def _slope(self, z: Tensor) -> Tensor:
        """What lets relevance through the activation unchanged, less what epsilon absorbs."""
        return safe_divide((z.relu() if self.kind == "rnn_relu" else z.tanh()).abs(), z.abs() + self.epsilon)


def one_step(call: Call, epsilon: float) -> Any:
    (x, state, weight_ih, weight_hh), values = call.args[:4], tensors_in(call.value())
    cell = _Cell(
        call.name.removesuffix("_cell"), epsilon, weight_ih, weight_hh, call.get(4, "b_ih"), call.get(5, "b_hh")
    )
    last = cell.run(x[None], tensors_in(state), values[0][None], x.new_ones(1, 1, 1, dtype=torch.bool))[1]
    results = tuple(map(with_gradient_of, values, last))
    return results if cell.kind == "lstm" else results[0]


def all_steps(call: Call, epsilon: float) -> tuple[Tensor, ...]:
    """Layer by layer, since the kernel returns only the last one's hidden states."""
    packed = not isinstance(call.args[3], bool)
    x, (state, weights, biased, layers, _, _, bidirectional) = call.args[0], call.args[1 + packed : 8 + packed]
    directions, per_layer, lasts = 1 + bidirectional, len(weights) // layers, []
    steps = _SequenceLayout(call.args[1].to(x.device) if packed else None, not packed and call.args[8])
    for layer in range(layers):
        first = [tensor[layer * directions : (layer + 1) * directions] for tensor in tensors_in(state)]
        layer_weights = weights[layer * per_layer : (layer + 1) * per_layer]
        alone = call.put(0, "input", x).put(1 + packed, "hx", first if call.name == "lstm" else first[0])
        output, *last = alone.put(2 + packed, "params", layer_weights).put(4 + packed, "num_layers", 1).value()
        (padded, active), halves, ends = steps.pad(x), [], []
        for direction, hidden in enumerate(steps.pad(output)[0].chunk(directions, -1)):
            used, flip = (
                layer_weights[direction * per_layer // directions : (direction + 1) * per_layer // directions],
                [0] if direction else [],
            )
            cell = _Cell(call.name, epsilon, *(used if biased else (*used[:2], None, None, *used[2:])))
            outputs, end = cell.run(
                padded.flip(flip), [tensor[direction] for tensor in first], hidden.flip(flip), active.flip(flip)
            )
            halves.append(outputs.flip(flip))
            ends.append(end)
        x = with_gradient_of(output, steps.unpad(torch.cat(halves, -1), active))
        lasts.append([*map(with_gradient_of, last, map(torch.stack, zip(*ends, strict=True)))])
    return x, *map(torch.cat, zip(*lasts, strict=True))


@dataclass(frozen=True)
class _SequenceLayout:
    """Between a layer's own layout and (time, batch, width)."""

    #: For a packed batch, the rows at each step.
    sizes: Tensor | None
    batch_first: bool

    def pad(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.sizes is None:
            x = x.transpose(0, 1) if self.batch_first else x
            return x, x.new_ones(len(x), 1, 1, dtype=torch.bool)
        active = torch.arange(int(self.sizes[0]), device=x.device) < self.sizes[:, None]
        return x.new_zeros(*active.shape, x.shape[1]).index_put((active,), x), active[..., None]

    def unpad(self, laid: Tensor, active: Tensor) -> Tensor:
        if self.sizes is None:
            return laid.transpose(0, 1) if self.batch_first else laid
        return laid[active[..., 0]]
