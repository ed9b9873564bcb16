"""Changes too small to matter that change the answer all the same. They are random, not a search for the worst."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unmask.numerics.intervals import Estimate, wilson_interval
from unmask.report.words import percent
from unmask.workflows.audit.case import Case, NotApplicable, effect_fields, grade
from unmask.workflows.audit.result import Evidence, Example, Finding
from unmask.workflows.evaluation.evaluation import NotRun

_MOST, _NOTABLE = 3000, 0.02


def fragility(case: Case) -> tuple[list[Finding], str]:
    if not (perturbations := case.data.perturbations(case.rng)):
        raise (NotRun if case.unit == "row" else NotApplicable)(case.data.no_perturbation_reason)
    case.require_repeatable()
    rows = case.scored[: min(case.allowance // len(perturbations), _MOST)]
    outcomes = {
        name: _flips(case, name, perturb, rows, 0.05 / len(perturbations)) for name, perturb in perturbations.items()
    }
    worst = max(outcomes, key=lambda name: outcomes[name][0].value)
    rate, examples = outcomes[worst]
    summary = f"{worst.capitalize()} {case.change_phrase} for {percent(rate.value)} of {len(rows):,} {case.unit}s."
    if rate.low < _NOTABLE:
        return [], summary
    finding = Finding(
        kind="fragility",
        subject=worst,
        level=grade(rate.low, 0.25, 0.1),
        **effect_fields(rate),
        measure="share of answers that change",
        headline=f"{worst.capitalize()} can change the answer",
        text=summary,
        advice="Some inputs are always close calls. If many are, train with such changes, or regularise more.",
        evidence=tuple(Evidence(name.capitalize(), *estimate) for name, (estimate, _) in outcomes.items()),
        examples=tuple(examples),
    )
    return [finding], summary


def _flips(
    case: Case, name: str, perturb: Callable[[np.ndarray], Any], rows: np.ndarray, risk: float
) -> tuple[Estimate, list[Example]]:
    """The share of answers that one perturbation changes, and the two that it moves most."""
    flips, shown = 0, list[tuple[float, Example]]()
    for start in range(0, len(rows), case.data.batch_size):
        batch = rows[start : start + case.data.batch_size]
        items = perturb(batch)
        before, after = case.answers_for(batch), case.predict(lambda _, items=items: items.copy(), batch)
        changed, distance = case.changed(before, after), case.distance(before, after)
        flips += int(changed.sum())
        for i in np.argsort(-distance * changed, kind="stable")[: min(2, changed.sum())]:
            shown.append(
                (
                    distance[i],
                    case.example(batch[i], case.describe_change(before, after, i), items[i : i + 1], f"after {name}"),
                )
            )
        shown = sorted(shown, key=lambda pair: -pair[0])[:2]
    return wilson_interval(flips, len(rows), risk), [example for _, example in shown]
