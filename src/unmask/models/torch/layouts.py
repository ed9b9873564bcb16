"""Ways to give a batch to a module that does not take it along the first axis."""

from collections.abc import Callable

import torch

from unmask.core.errors import UnmaskError

Run = Callable[[torch.Tensor], torch.Tensor]
Layout = Callable[[Run, torch.Tensor], torch.Tensor]


def batch_first(run: Run, batch: torch.Tensor) -> torch.Tensor:
    return run(batch)


def sequence_first(run: Run, batch: torch.Tensor) -> torch.Tensor:
    """As (steps, batch, ...). An input may come with that axis already, as (steps, 1, ...)."""
    if batch.ndim < 2:
        raise ValueError("A sequence needs an axis of steps.")
    return run(
        (batch.squeeze(2) if batch.ndim > 3 or (not batch.is_floating_point() and batch.ndim > 2) else batch).transpose(
            0, 1
        )
    )


def batches_of_one(run: Run, batch: torch.Tensor) -> torch.Tensor:
    return torch.stack([_scores(run(item[None]), 0) for item in batch])


def unbatched(run: Run, batch: torch.Tensor) -> torch.Tensor:
    return torch.stack([_scores(run(item), len(item) if item.ndim > 1 else 0) for item in batch])


def _scores(output: torch.Tensor, rows: int) -> torch.Tensor:
    """An answer for each of an input's `rows` shows that the input was a batch itself."""
    if output.squeeze().ndim > 1 or output.numel() == rows > 1:
        raise ValueError("These are no scores of one input.")
    return output.reshape(-1)


def find_layout(run: Run, item: torch.Tensor) -> Layout | None:
    """The quickest layout in which two inputs together get the answers that each gets alone."""
    pair = torch.stack([item, item.flip(0)])
    for layout in (batch_first, sequence_first, batches_of_one, unbatched):
        try:
            together, *alone = (layout(run, batch) for batch in (pair, pair[:1], pair[1:]))
            fits = len(together) == 2 and together.squeeze().ndim <= 2 and all(len(one) == 1 for one in alone)
            if fits and torch.allclose(together, torch.cat(alone), 1e-3, 1e-5):
                return layout
        except UnmaskError:
            raise
        except (RuntimeError, ValueError, IndexError, AssertionError, TypeError):
            continue
    return None
