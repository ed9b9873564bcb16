"""A torch module's gradients: in its input, or in the embeddings of its token ids."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import count
from typing import Any

import numpy as np
import torch

from unmask.core.errors import ModelError
from unmask.core.protocols import ForwardContext, OutputGradient
from unmask.models.torch.hooks import forward_hooks
from unmask.models.torch.unfused import Unfused

Forward = Callable[[Any], torch.Tensor]
#: From logits, and whether a method modifies the backward pass, to a model's outputs.
Head = Callable[[torch.Tensor, bool], torch.Tensor]


def halving_on_oom(run: Callable[[slice], list[np.ndarray]], start: int, stop: int) -> list[np.ndarray]:
    """Run on rows start to stop. If memory runs out, run on each half and join the results."""
    try:
        return run(slice(start, stop))
    except (MemoryError, RuntimeError) as error:
        exhausted = isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)
        if not exhausted or stop - start == 1:
            raise
    middle = (start + stop) // 2
    halves = zip(halving_on_oom(run, start, middle), halving_on_oom(run, middle, stop), strict=True)
    return [np.concatenate(pair) for pair in halves]


def _numpy(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.promote_types(tensor.dtype, torch.float32)).numpy()


def _gradient(outputs: torch.Tensor, leaf: torch.Tensor, output_gradient: torch.Tensor) -> torch.Tensor | None:
    try:
        return torch.autograd.grad(outputs, leaf, output_gradient, allow_unused=True)[0]
    except RuntimeError as error:
        if "torch.utils.checkpoint" not in str(error) or ".grad()" not in str(error):
            raise
        raise ModelError(
            "The model's reentrant checkpointing allows no gradient without changing those of its weights. "
            'Call checkpoint(..., use_reentrant=False), or use a method such as "shapley".'
        ) from error


class InputFunction:
    """A network as a differentiable function of its input. Implements core.protocols.Differentiable."""

    embedded = False
    spans: np.ndarray | None = None
    baseline: tuple[np.ndarray, str] | None = None

    def __init__(self, forward: Forward, to_tensor: Forward, original: torch.Tensor) -> None:
        self._forward, self._to_tensor, self._original = forward, to_tensor, original
        self.point = _numpy(original)[0]

    @torch.no_grad()
    def to_points(self, batch: Any) -> np.ndarray:
        return _numpy(self._to_tensor(batch))

    def feeding(self, points: torch.Tensor) -> AbstractContextManager[torch.Tensor]:
        """The network's input for a pass at `points`, which must run within the block."""
        return nullcontext(points)

    def _run(self, points: torch.Tensor) -> torch.Tensor:
        with self.feeding(points) as given:
            return self._forward(given)

    def _apply_head(self, outputs: torch.Tensor, modified_backward: bool) -> torch.Tensor:
        """What follows the network, outside any method's forward context."""
        return outputs

    def backward(
        self, points: np.ndarray, output_gradient: OutputGradient, context: ForwardContext | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        def run(rows: slice) -> list[np.ndarray]:
            leaf = self._original.new_tensor(points[rows]).requires_grad_()
            copy = leaf.clone()  # which the model may overwrite
            with context(copy) if context else nullcontext():
                outputs = self._run(copy)[...]  # one more operation, so that the context sees whatever made it
            outputs = self._apply_head(outputs, context is not None).reshape(len(leaf), -1)
            values = _numpy(outputs).astype(float)
            gradient = None
            if outputs.requires_grad:
                gradient = _gradient(outputs, leaf, outputs.new_tensor(output_gradient(values)))
            if gradient is None:
                raise ModelError(
                    "No gradient reaches the input: the model detaches it or runs under no_grad. "
                    'Use a method that needs no gradients, such as "shapley".'
                )
            return [values, _numpy(gradient)]

        with torch.enable_grad():
            outputs, gradients = halving_on_oom(run, 0, len(points))
        return outputs, gradients

    def backward_with_hessian(
        self, points: np.ndarray, output_gradient: OutputGradient, context: ForwardContext
    ) -> tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """As `backward`, and a single-use function that gives the Hessian-vector product at each point."""
        leaf = self._original.new_tensor(points).requires_grad_()
        with torch.enable_grad(), Unfused():
            with context(copy := leaf.clone()):
                outputs = self._run(copy).reshape(len(leaf), -1)
            values = _numpy(outputs).astype(float)
            (gradient,) = torch.autograd.grad(
                outputs, leaf, outputs.new_tensor(output_gradient(values)), create_graph=True
            )

        def hessian_times(directions: np.ndarray) -> np.ndarray:
            if not gradient.requires_grad:
                return np.zeros_like(points)
            return _numpy(torch.autograd.grad(gradient, leaf, leaf.new_tensor(directions), materialize_grads=True)[0])

        return values, _numpy(gradient), hessian_times


def _reads_tokens(indices: torch.Tensor, rows: int, same_table: bool) -> bool:
    """Whether a look-up differs between texts. Positions and segments may too, but they only rise, padding apart."""
    axes = [axis for axis, length in enumerate(indices.shape[:2]) if length == rows]
    if indices.ndim < 2 or not axes or not indices.diff(dim=axes[0]).any():
        return False
    return same_table or any((row[row > row.min()].diff() < 0).any() for row in indices.unbind(axes[0]))


class EmbeddingFunction(InputFunction):
    """The ids stay as they are, so that masks and positions do too, and their embeddings are replaced by hooks.

    `one_at_a_time` is for a model that takes no batch, such as a decoder without a padding token. `is_token_table`
    says that the one table given looks up the ids; otherwise a trial run finds those that do.
    """

    embedded = True

    def __init__(
        self,
        forward: Forward,
        to_tensor: Forward,
        ids: torch.Tensor,
        tables: list[torch.nn.Embedding],
        one_at_a_time: bool,
        is_token_table: bool,
    ) -> None:
        self._ids, self._tables, self._one_at_a_time = ids, tables, one_at_a_time
        looked_up: list[tuple[torch.nn.Module, torch.Tensor]] = []
        # Three unlike rows tell the ids from positions, and the batch axis from the others.
        probe = ids if one_at_a_time or is_token_table else torch.cat([ids, ids.flip(-1), ids.roll(1, -1)])
        if len(probe) > 1 and (probe == ids).all():
            probe[1] = ids[0] == 0
        if is_token_table:
            looked_up.append((tables[0], ids))
        else:
            with torch.no_grad(), self._hooked(lambda table, indices, _: looked_up.append((table, indices))):
                forward(probe)
        #: For each look-up of the ids, by its order in the forward pass: the table, and whether time comes first.
        self._id_lookups = {
            order: (table, not torch.equal(indices, probe))
            for order, (table, indices) in enumerate(looked_up)
            if torch.equal(indices, probe) or torch.equal(indices, probe.transpose(0, min(1, probe.ndim - 1)))
        }
        if not self._id_lookups:
            raise ModelError(
                "The input holds whole numbers, but no nn.Embedding looks them up as they are, so there is "
                'nothing to take a gradient in. Pass floats, or use a method such as "shapley".'
            )
        used = [table for table, _ in self._id_lookups.values()]
        others = [
            (indices, table in used)
            for order, (table, indices) in enumerate(looked_up)
            if order not in self._id_lookups
        ]
        if len(probe) > 1 and any(_reads_tokens(indices, len(probe), same) for indices, same in others):
            raise ModelError(
                "The model also looks its ids up in another order, in pieces or in pairs, which a gradient would "
                'leave out. Use a method that needs none, such as "shapley".'
            )
        embeddings = self._embed(ids)
        self._widths = [embedding.shape[-1] for embedding in embeddings]
        super().__init__(forward, to_tensor, torch.cat(embeddings, dim=-1))

    def _hooked(self, hook: Callable[[Any, torch.Tensor, torch.Tensor], Any]) -> AbstractContextManager[None]:
        def adapted(table: Any, arguments: Any, keywords: Any, output: torch.Tensor) -> torch.Tensor | None:
            indices = next(iter([*arguments, *keywords.values()]))
            return hook(table, indices if isinstance(indices, torch.Tensor) else torch.empty(0), output)

        return forward_hooks(self._tables, adapted, with_kwargs=True)

    def _embed(self, ids: torch.Tensor) -> list[torch.Tensor]:
        with torch.no_grad():
            return [table(ids) for table, _ in self._id_lookups.values()]

    def to_points(self, batch: Any) -> np.ndarray:
        return _numpy(torch.cat(self._embed(self._to_tensor(batch)), dim=-1))

    def _run(self, points: torch.Tensor) -> torch.Tensor:
        if self._one_at_a_time and len(points) > 1:
            return torch.cat([self._run(point) for point in points.split(1)])
        return super()._run(points)

    @contextmanager
    def feeding(self, points: torch.Tensor) -> Iterator[torch.Tensor]:
        pieces = dict(zip(self._id_lookups, points.split(self._widths, -1), strict=True))
        orders = count()
        ids = self._ids.repeat_interleave(len(points), dim=0)

        def swap(table: Any, indices: torch.Tensor, output: torch.Tensor) -> torch.Tensor | None:
            if (order := next(orders)) not in pieces:
                return None
            time_first = self._id_lookups[order][1] or not torch.equal(indices, ids)
            return (pieces[order].transpose(0, 1) if time_first else pieces[order]).contiguous().clone()

        with self._hooked(swap):
            yield ids


class PromptFunction(InputFunction):
    """The embeddings of a prompt, in a model that may read on past it. `head` turns logits into outputs.

    With `first_lookup_only`, later look-ups stay as they are: a decoder may use the same table for the answer.
    """

    embedded = True

    def __init__(
        self, forward: Forward, table: torch.nn.Module, ids: torch.Tensor, head: Head, first_lookup_only: bool = False
    ) -> None:
        self._table, self._ids, self._head, self._first_lookup_only = table, ids, head, first_lookup_only
        with torch.no_grad():
            super().__init__(forward, lambda batch: table(ids.new_tensor(batch)), table(ids))

    def _apply_head(self, outputs: torch.Tensor, modified_backward: bool) -> torch.Tensor:
        return self._head(outputs, modified_backward)

    def _run(self, points: torch.Tensor) -> torch.Tensor:
        def swap(table: Any, arguments: Any, output: torch.Tensor) -> torch.Tensor:
            if self._first_lookup_only:
                hook.remove()
            return torch.cat([points, output[:, points.shape[1] :]], 1)

        with self._table.register_forward_hook(swap) as hook:
            return self._forward(self._ids.repeat(len(points), 1))


class EncoderDecoderFunction(PromptFunction):
    """An encoder-decoder that classifies, such as BART, also hands the text to its decoder, one place later."""

    def __init__(self, forward: Forward, tables: list[torch.nn.Module], ids: torch.Tensor) -> None:
        super().__init__(forward, tables[0], ids, lambda outputs, _: outputs)
        self._tables = set(tables)

    def _run(self, points: torch.Tensor) -> torch.Tensor:
        ids, original = self._ids.repeat(len(points), 1), self._original.expand_as(points)

        def swap(table: Any, arguments: Any, output: torch.Tensor) -> torch.Tensor:
            if torch.equal(output, original):
                return points
            if torch.equal(output[:, 1:], original[:, :-1]):
                return torch.cat([output[:, :1], points[:, :-1]], 1)
            raise ModelError(
                "The model's encoder and decoder embed the text differently, so there is no one input to take a "
                'gradient in. Use a method that needs none, such as "shapley".'
            )

        with forward_hooks(self._tables, swap):
            return self._forward(ids)
