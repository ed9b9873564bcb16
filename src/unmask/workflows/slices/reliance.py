"""What a model leans on in each slice: how far its output moves when a part is removed."""

import numpy as np

from unmask.inputs.dataset import Removal
from unmask.workflows.evaluation.evaluation import Evaluation
from unmask.workflows.slices.result import Reliance

_KEPT, _FEWEST, _MOST, _LOOKED_AT = 4, 8, 300, 2000
_WORK = 3e12  # multiply-adds


def measure_reliance(
    evaluation: Evaluation, slices: list[np.ndarray], rng: np.random.Generator
) -> list[tuple[Reliance, ...]]:
    """For each slice's rows, the parts that move the output most. Each part takes one batch for all the slices."""
    if not slices:
        return []
    data = evaluation.data
    removals = [data.removals(rows) for rows in slices]
    every = {name: removal for own in removals for name, removal in own.items()}
    calls = min(data.max_calls / 4, _WORK / max(data.cost(evaluation.model), 1))
    each = int(np.clip(calls / max(len(every) + sum(map(len, removals)), 1), _FEWEST, _MOST))
    overall, *samples = (rng.permutation(rows)[:_LOOKED_AT] for rows in (np.arange(data.size), *slices))
    found: list[list[Reliance]] = [[] for _ in slices]
    for name, removal in every.items():
        having = [i for i, own in enumerate(removals) if name in own]
        usual, *changes = _changes(evaluation, removal, [overall, *(samples[i] for i in having)], each, rng)
        for i, change in zip(having, changes, strict=True):
            found[i] += [Reliance(name, change, usual)] if change > 1e-6 * evaluation.answers.scores.std() else []
    return [tuple(sorted(own, key=lambda reliance: -reliance.here)[:_KEPT]) for own in found]


def _changes(
    evaluation: Evaluation, removal: Removal, samples: list[np.ndarray], most: int, rng: np.random.Generator
) -> list[float]:
    """The mean change in each sample, in which a row without the part counts as no change."""
    carriers = [sample[removal.carried(sample)] for sample in samples]
    rows = np.concatenate([own[:most] for own in carriers])
    donors = rng.integers(evaluation.size, size=len(rows))
    changed = evaluation.scorer.predict(removal.remove, rows, donors, own_rule=False)
    sizes = np.abs(changed.scores - evaluation.answers.scores[rows]).max(axis=1)
    pieces = np.split(sizes, np.cumsum([len(own[:most]) for own in carriers])[:-1])
    return [
        float(piece.mean() * len(own) / len(sample)) if len(own) else 0.0
        for piece, own, sample in zip(pieces, carriers, samples, strict=True)
    ]
