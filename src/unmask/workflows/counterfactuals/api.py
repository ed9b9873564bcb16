"""`counterfactuals`: the smallest changes to an input that change a model's answer."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.arguments import whole_number
from unmask.core.budget import Budget
from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.inputs.array.conversion import without_torch
from unmask.inputs.kinds import kind_of
from unmask.models.wrap import wrap_for
from unmask.workflows.counterfactuals.edits import PartEdits
from unmask.workflows.counterfactuals.goal import Goal
from unmask.workflows.counterfactuals.oracle import Oracle
from unmask.workflows.counterfactuals.proof.optimality import Proof
from unmask.workflows.counterfactuals.pruning import each_change_undone
from unmask.workflows.counterfactuals.result import Counterfactuals, Option
from unmask.workflows.counterfactuals.search_plan import SearchPlan
from unmask.workflows.counterfactuals.table import Limits, Table, listed
from unmask.workflows.questions import random_streams

MAX_COUNT, MAX_BUDGET = 100, 10_000_000
_FEWEST_CALLS, _MOST_CALLS = 400, 24_000
_MOST_CELLS = 2**27  # levels in all the candidates that are remembered
_BATCH_WORK, _CALL_WORK = 1e11, 1e8  # multiply-adds in a batch, and the worth of one call on a frame


def counterfactuals(
    model: Any,
    x: Any,
    data: Any = None,
    target: Any = None,
    count: int = 3,
    fixed: Iterable[Any] = (),
    ranges: Mapping[Any, Any] | None = None,
    increase_only: Iterable[Any] = (),
    *,
    decrease_only: Iterable[Any] = (),
    costs: Mapping[Any, float] | None = None,
    max_changes: int | None = None,
    confidence: float | None = None,
    plausible: bool = True,
    prove: bool | None = None,
    parts: Any = None,
    swaps: Mapping[str, Any] | None = None,
    fill: Any = None,
    budget: int | None = None,
    seed: int = 0,
) -> Counterfactuals:
    """Up to `count` different small changes to `x` that make the model answer `target`.

    `target` is a class (by default any other than the present one), or (low, high) for a predicted quantity.
    `confidence` is the least probability that the class must get. `budget` is the most inputs passed to the model.

    For a row, `data` holds real rows. `fixed`, `increase_only` and `decrease_only` list columns; `ranges` gives a
    column its (low, high) or its allowed categories, and `costs` a weight. `plausible` keeps answers near real rows.
    `prove=True` lets the solver for trees work much longer, and False skips every proof.

    For a text, `swaps` maps a word to those that may replace it; {} allows only removals. `parts` and `fill` are
    `explain`'s parts and background.
    """
    whole_number("count", count, 1, MAX_COUNT)
    if max_changes is not None:
        whole_number("max_changes", max_changes)
    if budget is not None:
        whole_number("budget", budget, 20 + 4 * count, MAX_BUDGET)
    rng, handle = random_streams(seed)[0], wrap_for(model, x)
    limits = Limits(listed(fixed), ranges, listed(increase_only), listed(decrease_only), costs)
    with handle.session():
        subject: Table | PartEdits
        kind = kind_of(handle, x)
        if kind.is_row(x, data, bool(limits.given())):
            if swaps or fill is not None:
                raise InputError("swaps and fill are for texts and images. For a row, use ranges.")
            subject = _table(handle, x, data, parts, limits, max_changes, rng)
            work = handle.cost(subject.original) + 2e4 * len(subject.names)
            if not subject.index_use.allows_repeats:
                work += _CALL_WORK
        else:
            if given := limits.given():
                raise InputError(f"Only a table's row has columns, so {listing(given)} cannot apply to this input.")
            subject = PartEdits(handle, kind.make_edits(handle, x, data, fill, parts, swaps), max_changes)
            work = handle.cost(subject.original) + subject.parts.cost
        space = subject.space
        space.batch = int(np.clip(_BATCH_WORK / work, 1, space.batch))
        if budget is None:
            budget = int(np.clip(8 * Budget.of(None, work).usual, _FEWEST_CALLS, _MOST_CALLS) * max(1, count / 6))
        budget = min(budget, max(_MOST_CELLS // len(space.origin), _FEWEST_CALLS + 4 * count))
        predictor = Predictor(handle, Budget.of(budget, work), "Searching")
        predictor.expect(budget)
        predictor.charge(subject.parts.calls if isinstance(subject, PartEdits) else subject.index_use.calls)
        goal = Goal(predictor, subject.original, target, confidence)
        plan = SearchPlan(subject, Oracle(space, goal, predictor, reserve=count), count, rng)
        rows, proof = plan.run(prove, plausible)
        checked = _confirm(subject, plan.oracle, rows if len(rows) else plan.oracle.miss[None])
    options = tuple(option for option, meets_goal in checked[: len(rows)] if meets_goal)
    notes = (*subject.notes, *goal.notes)
    if len(options) < len(rows):
        proof = Proof(obstacle="the model did not give the same answers when it was asked again")
        notes += ("Some changes did not hold when the model was asked again, and are left out. It may be random.",)
    return Counterfactuals(
        model=handle.name,
        answer=goal.before[0],
        value=goal.before[1],
        target=goal.wanted_label,
        span=None if goal.span is None else [end if np.isfinite(end) else None for end in goal.span],  # type: ignore[arg-type]
        confidence=confidence,
        options=options,
        miss=None if options else checked[0][0],
        proof=proof.route,
        obstacle=proof.obstacle,
        routes=tuple(plan.routes),
        calls=predictor.calls,
        budget=budget,
        seed=seed,
        notes=notes,
        kept_typical=plan.oracle.accept is not None,
        **subject.describe(),
    )


def _table(
    model: Model, x: Any, data: Any, groups: Any, limits: Limits, max_changes: Any, rng: np.random.Generator
) -> Table:
    def convert(frame: pd.DataFrame) -> Any:
        """A function that was handed a tensor is called with tensors."""
        return x.new_tensor(frame.to_numpy()) if hasattr(x, "new_tensor") and not model.schema else frame

    return Table(model, without_torch(x), without_torch(data), groups, limits, max_changes, convert, rng)


def _confirm(subject: Table | PartEdits, oracle: Oracle, rows: np.ndarray) -> list[tuple[Option, bool]]:
    """Each row as it will be shown, and whether the model confirms it. A network is asked about each input alone."""
    goal, options = oracle.goal, []
    step = 1 if goal.model.is_network else oracle.space.batch
    for batch in (rows[start : start + step] for start in range(0, len(rows), step)):
        outcomes = oracle.recall(batch) or zip(*goal.ask(subject.final(batch), len(batch), final=True), strict=True)
        for row, (outputs, chosen, met) in zip(batch, outcomes, strict=True):
            answer, value = goal.outcome(outputs, chosen) if np.isfinite(outputs).all() else (None, None)
            fewer = each_change_undone(oracle.space, row)
            needed = bool(met and oracle.knows(fewer).all() and not oracle(fewer, 0)[1].any())
            distance = float(oracle.space.distance(row))
            options.append((Option(answer, value, distance, needed, **subject.option(row)), bool(met)))
    return options
