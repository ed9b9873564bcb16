"""Measure how well an explanation's values predict the real model on perturbations that are new to it."""

from dataclasses import dataclass

import numpy as np

from unmask.core.noise import Noise
from unmask.core.question import Question
from unmask.numerics.agreement import Agreement, additive_ceiling, agreement
from unmask.numerics.subsets import distinct_subsets

FEWEST_PARTS = 4  # three parts have six orders, too few for any of them to beat chance
_KEPT_SHARES = np.array([0.2, 0.4, 0.6, 0.8])
_CURVE_STEPS = 8
_MOST_REFERENCES = 512


@dataclass(frozen=True)
class Measurements:
    parts: int
    noise: Noise
    #: base + sum(values) - output, for values that should add up.
    residual: float | None
    #: The size and the range of the model's answers, against which rounding is told from a real difference.
    magnitude: float
    spread: float
    predicted: np.ndarray
    observed: np.ndarray
    curves: dict[str, np.ndarray]
    gap: float
    #: Whether the curves lie further apart than those of a random order would.
    apart: bool
    #: None where there are too few parts, or the output does not move.
    agreement: Agreement | None
    ceiling: float | None
    calls: int
    notes: tuple[str, ...]


def measure(question: Question, values: np.ndarray, base: float | None, rng: np.random.Generator) -> Measurements:
    """`base` is given for values that should add up. The random subsets never depend on the values."""
    size = question.size
    with question.predictor.off_budget() as budget:
        count = max(32, min(budget.usual // 8, max(4 * size, 128), 512, 2**25 // size))
        references = question.draw_references(min(max(budget.usual // (2 * count), 16), _MOST_REFERENCES), rng)
        masks, notes = _fresh_masks(question, count, rng)
        steps = _CURVE_STEPS if budget.usual > 2 * count else len(_KEPT_SHARES) + 1
        removed = np.unique(np.linspace(0, size, steps + 1).round().astype(int))
        ranks = np.argsort(np.argsort(-values, kind="stable"))  # 0 is the most supportive part
        deletions = np.vstack([ranks >= removed[:, None], ranks < size - removed[:, None]])
        question.predictor.expect((len(masks) + len(deletions)) * len(references), "Checking")
        was_low_precision, fresh = question.low_precision_error is not None, masks[~question.asked(masks)]
        scores = question.scores(np.vstack([masks, deletions]), references, was_low_precision or base is None)
        noise = question.measure_noise()

    observed, (most_first, least_first) = scores[: len(masks)], scores[len(masks) :].reshape(2, -1)
    magnitude = float(np.abs(scores).max())
    moves = len(masks) > 0 and np.ptp(observed) > 1e-6 * magnitude
    known = (masks, observed)
    if question.low_precision_error is not None and not was_low_precision:
        notes += (f"The check ran in bfloat16, which was off by {question.low_precision_error:.1%} in a spot check.",)
    if len(references) < question.references:
        notes += (f"The check used a random {len(references):,} of the {question.references:,} background rows.",)
    elif len((history := question.history())[0]) > len(masks):
        known = history
    question.forget(fresh)
    return Measurements(
        parts=size,
        noise=noise,
        residual=None if base is None else float(base + values.sum() - question.output),
        magnitude=magnitude,
        spread=float(np.ptp(scores)),
        predicted=masks @ values,
        observed=observed,
        curves={"removed": removed, "most_first": most_first, "least_first": least_first},
        gap=float(np.trapezoid(least_first - most_first, removed) / size),
        apart=bool(moves) and _apart(size - masks.sum(axis=1), observed, removed, least_first - most_first),
        agreement=agreement(masks, observed, values, rng) if moves and size >= FEWEST_PARTS else None,
        ceiling=additive_ceiling(*known, np.unique(masks.sum(axis=1))) if moves else None,
        calls=budget.spent,
        notes=notes,
    )


def _apart(lacking: np.ndarray, observed: np.ndarray, removed: np.ndarray, distances: np.ndarray) -> bool:
    """In a random order each point of a curve is a random subset, so their spread gives the chance level.

    A one-sided test at 5%, which takes the worst case: that a curve's points all stray together.
    """
    counts = np.unique(lacking)
    spread = np.mean([observed[lacking == count].std() for count in counts])
    return bool(np.interp(counts, removed, distances).mean() > 1.645 * np.sqrt(2) * spread)


def _fresh_masks(question: Question, count: int, rng: np.random.Generator) -> tuple[np.ndarray, tuple[str, ...]]:
    """Subsets of a few fixed sizes. Those that a method has been shown are used only when no others are left."""
    size = question.size
    if size < 2:
        return np.zeros((0, size), dtype=bool), ()
    sizes = np.unique(np.clip(np.round(_KEPT_SHARES * size), 1, size - 1)).astype(int)
    each, blocks = count // len(sizes), []
    for kept in sizes.tolist():
        pool = distinct_subsets(size, kept, each * (8 if size < 64 else 1), rng)
        seen = question.asked(pool)
        blocks.append(pool[np.argsort(seen, kind="stable")[: max(min(each, int((~seen).sum())), 6)]])
    masks = np.vstack(blocks)
    reused = int(question.asked(masks).sum())
    note = f"So few subsets exist that {reused} of the check's {len(masks)} had been put to the model before."
    return masks, (note,) * (reused > 0)
