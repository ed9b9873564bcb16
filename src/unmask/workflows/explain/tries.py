"""Carry out the steps that `methods/auto.py` chooses: run a method, find pairs, and check the result."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution, Method
from unmask.core.errors import BudgetError, InputError, ModelError
from unmask.core.parts import NEEDS_BACKGROUND
from unmask.core.protocols import compiled_of
from unmask.core.question import Question
from unmask.core.structure import StructureError
from unmask.methods.auto import Outcome, Problem, Step, next_step
from unmask.methods.background import sample_note
from unmask.methods.pairs import free_pairs, pairs_by_sampling
from unmask.methods.registry import METHODS, require_suitable_input
from unmask.methods.shapley.enumeration import enumeration_calls
from unmask.numerics.pair_terms import Pair
from unmask.workflows.check.faithfulness import run_check
from unmask.workflows.check.result import Check

_SLOW = 512  # a model that allows so few calls in the usual time
_GENEROUS = 4  # times the usual calls: so large a stated budget is not all spent on the first try


@dataclass(frozen=True)
class Try:
    name: str
    method: Method
    attribution: Attribution
    calls: int
    #: None if they were not looked for.
    pairs: tuple[Pair, ...] | None = None
    check: Check | None = None

    def record(self) -> dict[str, Any]:
        """Its entry in `Explanation.tried`."""
        record: dict[str, Any] = {"method": self.name, "calls": self.calls}
        if self.pairs:
            record["pairs"] = len(self.pairs)
        return record if self.check is None else record | {"verdict": self.check.verdict, "score": self.check.score}


class Tries:
    """`check_rng` is None for no check. Every try meets the same subsets in the check, and is fitted on none."""

    def __init__(
        self,
        question: Question,
        methods: list[tuple[str, Method]],
        rng: np.random.Generator,
        check_rng: np.random.Generator | None,
        with_pairs: bool,
    ) -> None:
        self._question, self._methods, self._with_pairs = question, dict(methods), with_pairs
        self._rng, self._check_rng = rng, check_rng
        self.records: list[dict[str, Any]] = []
        #: Why methods were passed over.
        self.notes: tuple[str, ...] = ()
        if not question.references:
            if "shapley" not in self._methods:
                raise InputError(NEEDS_BACKGROUND)
            self._methods = {"shapley": self._methods["shapley"]}

    def run(self, retry: bool, on_first: Callable[[Try], None]) -> Try:
        """The last try. Without `retry` the values are computed once, though pairs may still be added.

        `on_first` gets the first try before its check.
        """
        budget, problem = self._question.budget, self._problem()
        first = next_step(problem, ())
        assert first
        generous = retry and self._check_rng is not None and budget.left > _GENEROUS * budget.usual
        on_first(latest := self._attribute(first if generous or not budget.stated else replace(first, effort=None)))
        latest = self._checked(latest)
        outcomes: tuple[Outcome, ...] = ()
        while latest.check and (step := self._next(problem, outcomes := (*outcomes, self._outcome(latest)), retry)):
            try:
                revised = self._sample_pairs(latest) if step.action == "pairs" else self._attribute(step)
            except BudgetError:
                break
            unchanged = step.action == "pairs" and not revised.pairs
            latest = replace(revised, check=latest.check) if unchanged else self._checked(revised)
        return replace(latest, attribution=self._with_noise(latest.attribution))

    def _next(self, problem: Problem, outcomes: tuple[Outcome, ...], retry: bool) -> Step | None:
        if not retry:
            problem, outcomes = replace(problem, methods=()), (replace(outcomes[-1], sampling_error=0),)
        step = next_step(problem, outcomes)
        if step and step.action == "attribute" and self._question.budget.stated:
            return replace(step, effort=None)
        return step

    def _problem(self) -> Problem:
        question, budget, parts = self._question, self._question.budget, self._question.parts
        may_enumerate = budget.stated and "shapley" in self._methods and question.references <= budget.limit
        if may_enumerate and budget.left < enumeration_calls(parts) <= budget.left + budget.reserved:
            budget.reserved = budget.held = 0  # the check needs no calls once all subsets are known
        return Problem(
            methods=tuple(self._methods),
            parts=question.size,
            references=question.references,
            calls=budget.left if budget.stated else budget.usual,
            slow=not budget.stated and budget.usual <= _SLOW,
            always_sampled=question.size if parts.is_row else parts.always_sampled,
            gradient_method=parts.gradient_method,
            prefers_gradients=parts.prefers_gradients,
            structured=not isinstance(compiled_of(question.model), StructureError | None),
            first_method=parts.first_method,
        )

    def _outcome(self, latest: Try) -> Outcome:
        assert latest.check
        values, errors = latest.attribution.values, latest.attribution.errors
        sampled = latest.name in METHODS and METHODS[latest.name].samples
        return Outcome(
            method=latest.name,
            verdict=latest.check.verdict,
            score=latest.check.score,
            additive=latest.attribution.additive,
            sampling_error=0 if not sampled else 1 if errors is None else errors @ errors / (values @ values or 1),
            sought_pairs=latest.pairs is not None or not self._with_pairs,
            calls=latest.calls,
            calls_left=self._question.budget.left,
        )

    def _attribute(self, step: Step) -> Try:
        """The first method that works. The check's share of the budget goes to the method only if none does."""
        budget = self._question.budget
        try:
            return self._first_that_works(step)
        except BudgetError:
            if self.records or not budget.reserved:
                raise
        budget.reserved = budget.held = 0
        return self._first_that_works(step)

    def _first_that_works(self, step: Step) -> Try:
        question, refusals = self._question, []
        question.budget.effort = step.effort
        names = [name for name in step.methods if name in self._methods]
        for name in names:
            before, may_pass = question.budget.spent, name != names[-1]
            try:
                attribution = self._run_method(name)
            except BudgetError as refusal:
                refusals.append(refusal)
                continue
            except (InputError, ModelError) as error:
                if not (may_pass and METHODS[name].needs_gradients):
                    raise
                if not refusals:
                    self.notes += (f"{name} was passed over: {str(error).partition('. ')[0].rstrip('.')}.",)
                continue
            pairs = free_pairs(question, attribution, self._rng) if self._with_pairs else None
            return Try(name, self._methods[name], attribution, question.budget.spent - before, pairs)
        raise min(refusals, key=lambda refusal: refusal.needed)

    def _run_method(self, name: str) -> Attribution:
        """A method's validated values, with the base measured if the method did not."""
        question, low_precision_calls = self._question, self._question.low_precision_calls
        require_suitable_input(name, question.parts)
        attribution = self._methods[name](question, self._rng)
        attribution = replace(attribution, values=np.asarray(attribution.values, dtype=float))
        if attribution.values.shape != (question.size,) or not np.isfinite(attribution.values).all():
            raise ModelError(f"{name} did not give a finite number for each of the {question.size} parts.")
        if attribution.base is None:
            references = question.draw_references(min(question.budget.left, question.budget.usual // 4), self._rng)
            base = question.scores(np.zeros((1, question.size), dtype=bool), references)[0]
            notes = attribution.notes + sample_note(question, references, False)
            attribution = replace(attribution, base=base, notes=notes)
        if question.low_precision_calls > low_precision_calls:
            precision = {"precision": "bfloat16", "precision error": question.low_precision_error}
            attribution = replace(attribution, settings=attribution.settings | precision)
        return attribution

    def _sample_pairs(self, latest: Try) -> Try:
        budget = self._question.budget
        before = budget.spent
        pairs = pairs_by_sampling(self._question, latest.attribution.values, min(budget.left, budget.usual), self._rng)
        return replace(latest, pairs=pairs, calls=budget.spent - before)

    def _checked(self, latest: Try) -> Try:
        if self._check_rng is not None:
            attribution = latest.attribution
            base = attribution.base if attribution.additive else None
            rng, pairs = deepcopy(self._check_rng), latest.pairs or ()
            check = run_check(self._question, attribution.values, base, rng, pairs, attribution.structural)
            latest = replace(latest, check=check)
        self.records.append(latest.record())
        return latest

    def _with_noise(self, attribution: Attribution) -> Attribution:
        """Widen the errors by the model's own noise. The check has measured that, if there was one."""
        noise = self._question.measure_noise() if attribution.noise_gain else self._question.noise
        if noise is None or not noise.std:
            return attribution
        errors, note = attribution.errors, f"{noise.describe()}."
        if errors is not None:
            errors = np.hypot(errors, attribution.noise_gain * noise.std)
            note += " The margins of error allow for that."
        settings = attribution.settings | {"largest difference between repeats": noise.largest}
        return replace(attribution, errors=errors, exact=False, notes=(*attribution.notes, note), settings=settings)
