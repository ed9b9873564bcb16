"""Measure how well an explanation predicts the real model on subsets that it was not fitted on."""

from collections.abc import Sequence

import numpy as np

from unmask.core.question import Question
from unmask.methods.shapley.compiled import compile_question
from unmask.numerics.agreement import Agreement, additive_bound, additive_ceiling, agreement
from unmask.numerics.pair_terms import Pair, predict
from unmask.numerics.subsets import all_subsets, distinct_subsets
from unmask.workflows.check.result import Check
from unmask.workflows.check.verdict import GOOD_SCORE, Measurements, judge

_ALL_UP_TO = 6  # parts
_KEPT_SHARES = np.array([0.2, 0.4, 0.6, 0.8])
_FEWEST, _FIRST, _MOST_IF_SLOW, _MOST = 12, 32, 128, 1024  # subsets
_BRIEF = 16  # subsets at a time, up to _FIRST
_CURVE_STEPS = 8
_FEWEST_REFERENCES, _MOST_REFERENCES = 16, 512
_MOST_CELLS = 2**25


def run_check(
    question: Question,
    values: np.ndarray,
    base: float | None,
    rng: np.random.Generator,
    pairs: Sequence[Pair] = (),
    compiled: bool = False,
) -> Check:
    """Test values, and any pairs with them. `base` is given for values that should add up to the output.

    `compiled` lets the model's trees or terms score the subsets, once they have matched the model on others.
    """
    residual = None if base is None else float(base + values.sum() - question.output)
    measured, calls = Measurements(question.size, question.references, question.output, residual), 0
    if question.references:
        with question.predictor.checking() as budget:
            if compiled:
                compile_question(question)
            measured = _measure(question, measured, values, pairs, rng)
        calls = budget.spent
    verdict, reason = judge(measured, question.parts.unit)
    found = measured.agreement
    return Check(
        verdict=verdict,
        reason=reason,
        score=found.score if found else None,
        interval=found.interval if found else None,
        random=float(found.shuffled.mean()) if found else None,
        random_high=float(np.quantile(found.shuffled, 0.95)) if found else None,
        ceiling=measured.ceiling if found else None,
        gap=measured.gap,
        curves=measured.curves,
        predicted=measured.predicted,
        observed=measured.observed,
        residual=residual,
        scale=question.answer.readout.scale,
        calls=calls,
        notes=measured.notes,
        pairs=len(pairs),
    )


def check_references(question: Question, rng: np.random.Generator) -> np.ndarray:
    """The background rows that the check compares with: as many as its time and its budget allow."""
    budget, everything = question.budget, np.arange(question.references)
    most = int(np.clip(budget.usual // 256, _FEWEST_REFERENCES, _MOST_REFERENCES))
    known = question.references <= most and not question.price(np.eye(2, question.size, dtype=bool), everything)
    return question.draw_references(most if known else min(most, budget.left // (2 * _FIRST)), rng)


def _measure(
    question: Question, measured: Measurements, values: np.ndarray, pairs: Sequence[Pair], rng: np.random.Generator
) -> Measurements:
    references, was_low_precision = check_references(question, rng), question.low_precision_error is not None
    fitted = question.history()[0]
    low_precision = was_low_precision or measured.residual is None or len(fitted) < _FEWEST  # else reuse its scores
    subsets = _Subsets(question, references, low_precision, rng)
    first = _BRIEF if question.parts.brief_check else _FIRST if question.budget.usual < 4096 else 2 * _FIRST
    found = subsets.draw(first, values, pairs)
    curves = _curves(question, values, references, low_precision)
    noise = question.measure_noise()
    while found and (more := subsets.wanted(found)):
        count = len(subsets.masks)
        found = subsets.draw(more, values, pairs)
        if len(subsets.masks) == count:
            break

    notes = subsets.notes()
    if question.low_precision_error is not None and not was_low_precision:
        notes += (f"The check ran in bfloat16, which was off by {question.low_precision_error:.1%} in a spot check.",)
    ceiling = None
    if found and subsets.complete:
        ceiling = additive_bound(*subsets.table())
    elif found:
        known = question.history() if len(references) == question.references and len(fitted) else subsets.table()
        ceiling = additive_ceiling(*known, np.unique(subsets.masks.sum(axis=1)))
    question.forget(subsets.masks[subsets.fresh])
    question.check_subsets = subsets.table()
    return measured.with_evidence(
        masks=subsets.masks,
        predicted=predict(subsets.masks, values, pairs),
        observed=subsets.scores,
        curves=curves,
        noise=noise,
        agreement=found,
        ceiling=ceiling,
        has_pairs=bool(pairs),
        short_of_calls=subsets.short_of_calls,
        few_references=len(references) < min(question.references, _FEWEST_REFERENCES),
        notes=notes,
    )


class _Subsets:
    """The subsets that the explanation is tested on. They never depend on its values."""

    def __init__(
        self, question: Question, references: np.ndarray, low_precision: bool, rng: np.random.Generator
    ) -> None:
        self._question, self._references, self._low_precision, self._rng = question, references, low_precision, rng
        size = question.size
        self._sizes = np.unique(np.clip(np.round(_KEPT_SHARES * size), 1, max(size - 1, 1))).astype(int).tolist()
        most = int(np.clip(question.budget.usual // len(references), _MOST_IF_SLOW, _MOST))
        self._most = min(_FIRST if question.parts.brief_check else most, _MOST_CELLS // size)
        self.complete = size <= _ALL_UP_TO and self._affords(all_subsets(size))
        self.short_of_calls = False
        self.masks, self.scores, self.fresh = np.zeros((0, size), dtype=bool), np.zeros(0), np.zeros(0, dtype=bool)

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        return self.masks, self.scores

    def _affords(self, masks: np.ndarray) -> bool:
        left = self._question.budget.left
        return len(masks) * len(self._references) <= left or self._question.price(masks, self._references) <= left

    def wanted(self, found: Agreement) -> int:
        """How many more to draw: none once the interval is clear of the lines between verdicts."""
        low, high = found.interval
        slow = self._most <= _MOST_IF_SLOW
        straddles = low < GOOD_SCORE <= high or (low <= 0 < high and not slow)
        more = _FIRST if slow else len(self.masks)
        return max(0, min(more, self._most - len(self.masks))) if straddles and not self.complete else 0

    def draw(self, count: int, values: np.ndarray, pairs: Sequence[Pair]) -> Agreement | None:
        """Score more subsets, and return the agreement on all; None if there is none to measure."""
        question = self._question
        masks = all_subsets(question.size) if self.complete else self._random(count)
        if not self._affords(masks):
            masks, self.short_of_calls = masks[: question.budget.left // len(self._references)], True
        if len(self.masks) + len(masks) >= _FEWEST or not self.short_of_calls:
            question.predictor.expect(len(masks) * len(self._references), "Checking")
            self.fresh = np.r_[self.fresh, ~question.asked(masks)]
            self.scores = np.r_[self.scores, question.scores(masks, self._references, self._low_precision)]
            self.masks = np.vstack([self.masks, masks])
        if question.size < 2 or not len(self.masks) or np.ptp(self.scores) <= 1e-9 * np.abs(self.scores).max():
            return None
        return agreement(self.masks, self.scores, values, self._rng, pairs, self.complete)

    def _random(self, count: int) -> np.ndarray:
        """Equally many of each size, in turn. Subsets that are known already come only when no others are left."""
        question, each = self._question, max(1, count // len(self._sizes))
        blocks = []
        for kept in self._sizes:
            pool = distinct_subsets(question.size, kept, each * (8 if question.size < 64 else 1), self._rng)
            order = np.argsort(question.asked(pool), kind="stable")
            blocks.append(pool[np.resize(order, each)])
        return np.stack(blocks, axis=1).reshape(-1, question.size)

    def notes(self) -> tuple[str, ...]:
        question, notes = self._question, []
        if self.complete:
            notes.append(f"The check used all {len(self.masks):,} subsets.")
        elif reused := int((~self.fresh).sum()):
            notes.append(f"So few subsets exist that {reused:,} of the check's {len(self.masks):,} were known already.")
        if len(self._references) < question.references:
            notes.append(
                f"The check used a random {len(self._references):,} of the {question.references:,} background rows."
            )
        return tuple(notes)


def _curves(
    question: Question, values: np.ndarray, references: np.ndarray, low_precision: bool
) -> dict[str, np.ndarray]:
    """The output as the most, or the least, supportive parts are removed first. Empty if it cannot be afforded."""
    size = question.size
    steps = _CURVE_STEPS if question.budget.usual > 256 and not question.budget.stated else len(_KEPT_SHARES) + 1
    steps = 2 if question.parts.brief_check else steps
    removed = np.unique(np.linspace(0, size, steps + 1).round().astype(int))
    ranks = np.argsort(np.argsort(-values, kind="stable"))  # 0 is the most supportive part
    masks = np.vstack([ranks >= removed[:, None], ranks < size - removed[:, None]])
    if question.budget.stated and question.price(masks, references) > question.budget.left:
        return {}
    most_first, least_first = question.scores(masks, references, low_precision).reshape(2, -1)
    return {"removed": removed, "most_first": most_first, "least_first": least_first}
