"""Run the first method that serves, check it, and try once more if that could help."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution, Method
from unmask.core.errors import BudgetError, InputError, ModelError
from unmask.core.parts import NEEDS_BACKGROUND
from unmask.core.question import Question
from unmask.inputs.graph.parts import GraphParts
from unmask.methods.background import sample_note
from unmask.methods.graph.edge_weights import TRIAL_CALLS, zero_weight_equals_deletion
from unmask.methods.registry import METHODS
from unmask.workflows.check.result import Check
from unmask.workflows.questions import run_check

Options = list[tuple[str, Method]]
#: Whether a second try is allowed; or, from the base, whether it would be worth a long wait.
Retry = bool | Callable[[float], bool]

_FEW = 256  # subsets; to ask about them all costs little more than a check
_SECOND_EFFORT = 3
_ROOM = 0.1  # a second try must stand to gain this much score
_COSTLY, _POOR = 512, 0.5  # on a model that allows so few calls, only so low a score is worth a second wait
_NOISY = 0.05  # for a sampler, this share of the values' squares must be sampling error
_EACH = 8  # subsets a part; with fewer, a sampler's values are too noisy to replace any that beat chance


@dataclass(frozen=True)
class Run:
    name: str
    method: Method
    attribution: Attribution
    calls: int
    check: Check | None


class Attempts:
    """`check` is random numbers for the check, or None for no check. Every try meets the same subsets."""

    def __init__(self, question: Question, rng: np.random.Generator, check: np.random.Generator | None) -> None:
        self._question, self._rng, self._check = question, rng, check
        #: A record of each method that ran, in order.
        self.tried: list[dict[str, Any]] = []
        #: Why methods were passed over, in sentences.
        self.notes: tuple[str, ...] = ()

    def best(self, options: Options, retry: Retry) -> Run:
        """The last run is the one shown, whatever it scored: choosing by the check would flatter the verdict."""
        question, retry = self._question, retry if self._check else False
        if not question.references and not (options := [option for option in options if option[0] == "shapley"]):
            raise InputError(NEEDS_BACKGROUND)
        subsets = question.references * 2 ** min(question.size, 64)
        exact = subsets <= _FEW and question.budget.affords(subsets) and "shapley" in dict(options)
        if len(options) > 1 and (exact or question.parts.is_row or (question.references > 1 and not retry)):
            options = [option for option in options if not METHODS[option[0]].from_zero]
        if isinstance(question.parts, GraphParts):
            options = self._for_graph(options, question.parts.by_edge and not exact)
        if retry:
            question.budget.effort = 1
        first = self._first_that_serves(options)
        if callable(retry) and not question.budget.stated and question.budget.usual <= _COSTLY:
            retry = retry(first.attribution.base or 0)
        return (self._second_try(first, options) if retry else None) or first

    def _for_graph(self, options: Options, may_fade: bool) -> Options:
        """Gradients serve for edges that fade as if they were deleted. Only deletion tells what a node does."""
        question, order = self._question, ["shapley", "integrated_gradients"]
        affordable = question.budget.left >= TRIAL_CALLS + 4 * question.size + 2  # the least that shapley takes
        tested = may_fade and set(order) <= dict(options).keys() and affordable
        if tested and not zero_weight_equals_deletion(question):
            self.notes += ("integrated_gradients was passed over: in this model, to fade an edge is not to delete it.",)
        elif may_fade:
            order.reverse()
        return sorted(options, key=lambda option: order.index(option[0]) if option[0] in order else len(order))

    def _first_that_serves(self, options: Options) -> Run:
        question, refusals = self._question, []
        for name, method in options:
            before, low_precision_before, may_pass = (
                question.budget.spent,
                question.low_precision_calls,
                name != options[-1][0],
            )
            try:
                attribution = self._complete(method(question, self._rng), name)
            except BudgetError as refusal:
                refusals.append(refusal)
                continue
            except (InputError, ModelError) as error:
                if not (may_pass and METHODS[name].needs_gradients):
                    raise
                if not refusals:
                    self.notes += (f"{name} was passed over: {str(error).partition('. ')[0].rstrip('.')}.",)
                continue
            record = {"method": name, "calls": (calls := question.budget.spent - before)}
            self.tried.append(record)
            if may_pass and not attribution.sound:
                self.notes += (f"{name} was passed over. {' '.join(attribution.notes)}",)
                continue
            if question.low_precision_calls > low_precision_before:
                precision = {"precision": "bfloat16", "precision error": question.low_precision_error}
                attribution = replace(attribution, settings=attribution.settings | precision)
            tested, base = None, attribution.base if attribution.additive else None
            if self._check:
                tested = run_check(question, attribution.values, base, deepcopy(self._check))
                record |= {"verdict": tested.verdict, "score": tested.score}
            return Run(name, method, self._with_noise(attribution), calls, tested)
        raise min(refusals, key=lambda refusal: refusal.needed)

    def _with_noise(self, attribution: Attribution) -> Attribution:
        """Widen the errors by the model's own noise. The check has measured that, if there was one."""
        noise = self._question.measure_noise() if attribution.noise_gain else self._question.noise
        if noise is None or not noise.std:
            return attribution
        errors = (
            None if attribution.errors is None else np.hypot(attribution.errors, attribution.noise_gain * noise.std)
        )
        note = f"{noise.describe()}."
        if errors is not None:
            note += " The margins of error allow for that."
        settings = attribution.settings | {"largest difference between repeats": noise.largest}
        return replace(attribution, errors=errors, exact=False, notes=(*attribution.notes, note), settings=settings)

    def _complete(self, attribution: Attribution, name: str) -> Attribution:
        """Vet a method's values, and measure the base if it did not."""
        question, values = self._question, np.asarray(attribution.values, dtype=float)
        if values.shape != (question.size,) or not np.isfinite(values).all():
            raise ModelError(f"{name} did not give a finite number for each of the {question.size} parts.")
        if attribution.base is not None:
            return replace(attribution, values=values)
        references = question.draw_references(min(question.budget.left, question.budget.usual // 4), self._rng)
        base = question.scores(np.zeros((1, question.size), dtype=bool), references)[0]
        notes = attribution.notes + sample_note(question, references, False)
        return replace(attribution, values=values, base=base, notes=notes)

    def _has_room(self, tested: Check) -> bool:
        budget, score = self._question.budget, tested.score or 0
        if tested.ceiling is not None and tested.ceiling < score + _ROOM:
            return False
        return budget.stated or budget.usual > _COSTLY or score < _POOR

    def _second_try(self, first: Run, options: Options) -> Run | None:
        """Spend more only on an explanation that fell short, and only where more could help."""
        tested, attribution, budget = first.check, first.attribution, self._question.budget
        if tested is None or tested.verdict == "faithful":
            return None
        # Sampled values of edges gain little on those that beat chance, and their order changes with the seed.
        settled = tested.verdict == "weak" or (tested.ceiling or 0) < _POOR
        sampled = METHODS[first.name].samples
        on_edges = self._question.model.input_kind == "graph" and not (sampled or budget.stated)
        if on_edges and settled:
            return None
        effort, size = _SECOND_EFFORT, self._question.size
        room = budget.left if budget.stated else _SECOND_EFFORT * budget.usual
        least = min(_EACH * size, 2 ** min(size, 64))
        thin = room < least and tested.verdict != "unfaithful"
        if sampled:
            errors = attribution.errors
            if errors is not None and errors @ errors <= _NOISY * (attribution.values @ attribution.values):
                return None
            if tested.score is None or budget.left < 1.5 * first.calls:
                return None
            options = [(first.name, first.method)]
        elif thin or (tested.verdict == "weak" and not self._has_room(tested)):
            return None
        else:
            later = options[[name for name, _ in options].index(first.name) + 1 :]
            options, effort = [option for option in later if METHODS[option[0]].samples][:1], 1
            if tested.verdict == "unfaithful":
                options += [option for option in later if option[0] == "integrated_gradients"]
            elif budget.usual < least:
                effort = _SECOND_EFFORT
        limit, budget.effort = budget.limit, None if budget.stated else effort
        if not budget.stated and tested.verdict != "unfaithful":  # what beats chance is not worth a long wait
            budget.limit = budget.spent + (_SECOND_EFFORT * budget.usual if sampled else max(budget.usual, least))
        if on_edges:  # a graph is so cheap that the fit, and not the model, would take the time
            budget.limit = min(budget.limit, budget.spent + max(_FEW, least))
        try:
            return self._first_that_serves(options) if options else None
        except BudgetError:
            return None
        finally:
            budget.limit = limit
