"""Group sequences of tokens into batches by their length."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from unmask.models.torch.differentiable import halving_on_oom

_TOKENS = 2048
_PADDED_TOKENS = 4096
_MAX_PADDING = 48  # tokens of padding that cost about as much as starting another batch


def equal_length_batches(lengths: dict[int, int], most: int = _TOKENS) -> Iterator[list[int]]:
    """From the length at each position, batches of at most `most` positions that need no padding."""
    by_length = defaultdict(list)
    for position, length in lengths.items():
        by_length[length].append(position)
    for length, positions in by_length.items():
        size = max(1, min(most, _TOKENS // length))
        yield from (positions[start : start + size] for start in range(0, len(positions), size))


def similar_length_batches(lengths: np.ndarray, may_pad: bool, one_at_a_time: bool) -> Iterator[list[int]]:
    """Batches of positions in `lengths` that need little padding, or none."""
    batch: list[int] = []
    for position in np.argsort(lengths, kind="stable").tolist():
        padding = len(batch) * lengths[position] - lengths[batch].sum()
        full = (len(batch) + 1) * lengths[position] > _PADDED_TOKENS or one_at_a_time
        if batch and (full or padding > (_MAX_PADDING if may_pad else 0)):
            yield batch
            batch = []
        batch.append(position)
    yield batch


def run_batches(
    run: Callable[[np.ndarray], np.ndarray], rows: Sequence[np.ndarray] | np.ndarray, batches: list[list[int]]
) -> np.ndarray:
    """`run` on each batch of rows, stacked. The outputs come in the order of `rows`."""

    def run_slice(batch: list[int], part: slice) -> list[np.ndarray]:
        return [run(np.array([rows[position] for position in batch[part]]))]

    outputs = [halving_on_oom(partial(run_slice, batch), 0, len(batch))[0] for batch in batches]
    return np.concatenate(outputs)[np.argsort(np.concatenate(batches))]
