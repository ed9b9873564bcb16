"""The settings that many inputs share, and the check on a sample of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unmask.core.attribution import Method
from unmask.core.cutoff import Cutoff
from unmask.core.index import RowIndex
from unmask.core.model import Label, Model
from unmask.core.parts import Parts
from unmask.core.protocols import Generative
from unmask.core.quantity import Quantity
from unmask.core.question import Question
from unmask.core.read_answer import is_regressor
from unmask.workflows.check.result import Check
from unmask.workflows.explain.api import answer
from unmask.workflows.explain.result import Explanation

CHECKED = 10


@dataclass
class Job:
    model: Model
    options: list[tuple[str, Method]]
    target: Label | None
    scale: str
    budget: int | None
    seed: int
    check: bool
    #: The model's classes or outputs, once the first input has shown them.
    labels: tuple[Label, ...] | None = None
    #: Likewise its cut-off, and what a regressor's target is.
    cutoff: Cutoff | None = None
    quantity: Quantity | None = None
    index: RowIndex | None = None
    #: Times the usual calls that a sampler spends, where no budget is stated.
    effort: int = 1

    def index_of_first(self, count: int) -> RowIndex | None:
        """The labels of the inputs that are done, which after an error are not all."""
        return None if self.index is None else RowIndex(self.index.to_pandas()[:count])

    def ask(self, parts: Parts, target: Label | None = None) -> Question:
        """The Question for one input. The first one fixes the target for all."""
        question = Question(self.model, parts, self.target if target is None else target, self.scale, self.budget, True)
        if self.budget is None:
            question.budget.effort = self.effort
        if self.check:
            question.budget.reserve_for_check(question.references)
        if self.labels is not None or isinstance(self.model, Generative):
            return question
        first = question.answer
        self.labels, self.cutoff, self.quantity = first.labels, first.cutoff, first.quantity
        if self.target is None and first.labels:
            if is_regressor(self.model):
                self.target = first.target
            elif first.multi_label:
                self.target = first.labels[0]
            elif first.prediction is not None and len(first.labels) == 2:
                self.target = first.labels[1]
            if self.target is not None:
                again = self.ask(parts)
                again.budget.spent += first.calls
                return again
        return question

    def explain(self, question: Question, row: int, check: bool = False) -> Explanation:
        """Explain the input of this number, with random numbers of its own."""
        method_rng, check_rng = self.streams(row)
        return answer(question, self.options, self.seed, method_rng, check_rng if check else None)

    def streams(self, row: int) -> list[np.random.Generator]:
        """For the method and for the check. An input's numbers do not depend on the other inputs."""
        return np.random.default_rng([self.seed, row]).spawn(2)

    def sample(self, count: int, most: int) -> np.ndarray:
        return np.sort(np.random.default_rng(self.seed).choice(count, min(count, most), replace=False))

    def to_check(self, count: int) -> list[int]:
        return self.sample(count, CHECKED).tolist() if self.check else []

    def overall(self, checks: Sequence[Check]) -> Check | None:
        """The check with the median score, and a verdict on all: it takes four in five to be called faithful."""
        if not checks:
            return None
        counts = Counter(check.verdict for check in checks)
        tested = [check for check in checks if check.verdict != "inconclusive"]
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
        reason = (
            f"{len(checks)} of the inputs {'was' if len(checks) == 1 else 'were'} tested against the model: {tally}."
        )
        calls = sum(check.calls for check in checks)
        if 2 * len(tested) < len(checks):
            typical = next(check for check in checks if check.verdict == "inconclusive")
            return replace(typical, reason=f"{reason} {typical.reason}", calls=calls)
        typical = sorted(tested, key=lambda check: -1 if check.score is None else check.score)[(len(tested) - 1) // 2]
        if counts["faithful"] >= 0.8 * len(tested):
            return replace(typical, verdict="faithful", reason=reason, calls=calls)
        return replace(
            typical,
            verdict="weak" if 2 * counts["unfaithful"] < len(tested) else "unfaithful",
            reason=reason,
            calls=calls,
        )
