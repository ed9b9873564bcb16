"""Explain one answer."""

from collections.abc import Iterable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import numpy as np

from unmask.core.attribution import Attribution, Method
from unmask.core.errors import BudgetError, InputError, ModelError
from unmask.core.model import Label
from unmask.core.parts import NEEDS_BACKGROUND
from unmask.core.question import Question
from unmask.methods.background import sample_note
from unmask.methods.table import METHODS, candidates
from unmask.results.check import Check
from unmask.results.explanation import Explanation
from unmask.workflows.asking import asking, run_check, streams

_SECOND_EFFORT = 3
_ROOM = 0.1  # a second try must stand to gain this much score
_NOISY = 0.05  # or, for a sampler, this share of the values' squares must be sampling error


def explain(
    model: Any,
    x: Any,
    background: Any = None,
    target: Label | None = None,
    method: str | Method = "auto",
    scale: str = "auto",
    parts: Any = None,
    budget: int | None = None,
    exclude: Iterable[str] = (),
    seed: int = 0,
    check: bool = True,
) -> Explanation:
    """Say how much each part of `x` moved the model's answer, and test that against the model.

    Args:
        model: A fitted model, a function from a batch to scores, a name or file, or a handle from `wrap`.
        x: A row of a table, a text, or an array.
        background: What a removed part is replaced with. For a table, rows of real data.
        target: The class or output to explain; by default the predicted one.
        method: "auto", a method's name, or a configured method such as `unmask.Lime(samples=2000)`.
        scale: "auto", "log-odds", "margin", "probability" or "raw".
        parts: Groups of columns; "token", "word", "sentence" or "line"; an array's axes or segments.
        budget: The most inputs that the method may pass to the model.
        exclude: Names of methods that "auto" may not choose.
        seed: The same seed gives the same result.
        check: Whether to test the explanation. That takes model calls of its own.
    """
    method_rng, check_rng = streams(seed)
    with asking(model, x, background, target, scale, parts, budget) as question:
        options = candidates(method, exclude, question.model)
        return answer(question, options, seed, method_rng, check_rng if check else None, retry=method == "auto")


def answer(
    question: Question,
    options: list[tuple[str, Method]],
    seed: int,
    rng: np.random.Generator,
    check: np.random.Generator | None,
    retry: bool = False,
) -> Explanation:
    """Run the first method that fits the budget, and check it if given random numbers for that."""
    if not question.references and not (options := [option for option in options if option[0] == "shapley"]):
        raise InputError(NEEDS_BACKGROUND)
    if retry and check:
        question.budget.effort = 1
    runs = [_first_that_fits(options, question, rng, check)]
    if retry and check and (second := _second_try(runs[0], options, question, rng, check)):
        runs.append(second)
    return _result(question, runs, int(seed))


@dataclass(frozen=True)
class _Run:
    name: str
    method: Method
    attribution: Attribution
    calls: int
    check: Check | None


def _first_that_fits(
    options: list[tuple[str, Method]], question: Question, rng: np.random.Generator, check: np.random.Generator | None
) -> _Run:
    refusals = []
    for name, method in options:
        before = question.budget.spent
        try:
            attribution = _complete(method(question, rng), name, question, rng)
        except BudgetError as refusal:
            refusals.append(refusal)
            continue
        base = attribution.base if attribution.additive else None
        tested = run_check(question, attribution.values, base, check) if check else None
        return _Run(name, method, attribution, question.budget.spent - before, tested)
    raise min(refusals, key=lambda refusal: refusal.needed)


def _complete(attribution: Attribution, name: str, question: Question, rng: np.random.Generator) -> Attribution:
    """Vet a method's values, and measure the base if it did not."""
    values = np.asarray(attribution.values, dtype=float)
    if values.shape != (question.size,) or not np.isfinite(values).all():
        raise ModelError(f"{name} did not give a finite number for each of the {question.size} parts.")
    if attribution.base is not None:
        return replace(attribution, values=values)
    references = question.draw_references(min(question.budget.left, question.budget.usual // 4), rng)
    base = question.scores(np.zeros((1, question.size), dtype=bool), references)[0]
    return replace(
        attribution, values=values, base=base, notes=attribution.notes + sample_note(question, references, False)
    )


def _second_try(
    first: _Run,
    options: list[tuple[str, Method]],
    question: Question,
    rng: np.random.Generator,
    check: np.random.Generator,
) -> _Run | None:
    """Spend more only on an explanation that fell short, and only where more could help."""
    tested, attribution = first.check, first.attribution
    if tested is None or tested.verdict == "faithful" or tested.score is None:
        return None
    if METHODS[first.name].samples:
        errors = attribution.errors
        if errors is not None and errors @ errors <= _NOISY * (attribution.values @ attribution.values):
            return None
        if question.budget.left < 1.5 * first.calls:
            return None
        options = [(first.name, first.method)]
    elif tested.ceiling is not None and tested.ceiling < tested.score + _ROOM:
        return None
    else:
        options = [(name, method) for name, method in options if METHODS[name].samples]
    question.budget.effort = None if question.budget.stated else _SECOND_EFFORT
    try:
        return _first_that_fits(options, question, rng, check) if options else None
    except BudgetError:
        return None


def _result(question: Question, runs: list[_Run], seed: int) -> Explanation:
    # The last run is the one shown, whatever it scored: choosing by the check would flatter the verdict.
    run, answer, parts = runs[-1], question.answer, question.parts
    attribution = run.attribution
    configured = dict(vars(run.method)) if is_dataclass(run.method) else {}
    settings = {
        key: value for key, value in configured.items() if isinstance(value, str | int | float) and value is not False
    }
    settings |= attribution.settings | {"budget": question.budget.limit}
    if question.references > 1:
        settings["background rows"] = question.references
    if question.rough_error is not None:
        settings |= {"precision": "bfloat16", "precision error": question.rough_error}
    tried = tuple(
        {"method": each.name, "calls": each.calls}
        | ({"verdict": each.check.verdict, "score": each.check.score} if each.check else {})
        for each in runs
    )
    return Explanation(
        parts=parts.labels,
        values=attribution.values,
        errors=attribution.errors,
        base=float(attribution.base or 0),
        output=question.output,
        target=answer.target,
        scale=answer.readout.scale,
        method=run.name,
        exact=attribution.exact,
        calls=question.budget.spent,
        seed=seed,
        additive=attribution.additive,
        unit=parts.unit,
        removal=parts.removal,
        model=question.model.name,
        prediction=answer.prediction,
        probabilities=answer.probabilities,
        settings=settings,
        tried=tried,
        notes=parts.notes + answer.notes + attribution.notes,
        interactions=attribution.interactions,
        check=run.check,
        **parts.describe(),
        **parts.place(attribution.values, attribution.elements),
    )
