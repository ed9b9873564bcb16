"""Changes too small to matter that change the answer all the same. They are random, not a search for the worst."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unmask.numerics.intervals import Estimate, wilson_interval
from unmask.report.words import percent
from unmask.workflows.audit.case import Case, NotRun, grade, sized
from unmask.workflows.audit.result import Evidence, Example, Finding

_MOST, _NOTABLE = 3000, 0.02


def fragility(case: Case) -> tuple[list[Finding], str]:
    if not (nudges := case.data.perturbations(case.rng)):
        raise NotRun(case.data.no_perturbation_reason)
    case.require_repeatable()
    rows = case.scored[: min(case.allowance // len(nudges), _MOST)]
    tried = {name: _flips(case, name, nudge, rows, 0.05 / len(nudges)) for name, nudge in nudges.items()}
    worst = max(tried, key=lambda name: tried[name][0].value)
    rate, examples = tried[worst]
    looked = f"{worst.capitalize()} {case.change} for {percent(rate.value)} of {len(rows):,} {case.unit}s."
    if rate.low < _NOTABLE:
        return [], looked
    finding = Finding(
        kind="fragility",
        subject=worst,
        level=grade(rate.low, 0.25, 0.1),
        **sized(rate),
        measure="share of answers that change",
        headline=f"{worst.capitalize()} can change the answer",
        text=looked,
        advice="Some inputs are always close calls. If many are, train with such changes, or regularise more.",
        evidence=tuple(Evidence(name.capitalize(), *own) for name, (own, _) in tried.items()),
        examples=tuple(examples),
    )
    return [finding], looked


def _flips(
    case: Case, name: str, nudge: Callable[[np.ndarray], Any], rows: np.ndarray, risk: float
) -> tuple[Estimate, list[Example]]:
    flips, shown = 0, list[tuple[float, Example]]()
    for start in range(0, len(rows), case.data.batch_size):
        own = rows[start : start + case.data.batch_size]
        items = nudge(own)
        before, after = case.answers_for(own), case.ask(lambda _, items=items: items.copy(), own)
        changed, distance = case.changed(before, after), case.distance(before, after)
        flips += int(changed.sum())
        for i in np.argsort(-distance * changed, kind="stable")[: min(2, changed.sum())]:
            shown.append(
                (distance[i], case.example(own[i], case.moved(before, after, i), items[i : i + 1], f"after {name}"))
            )
        shown = sorted(shown, key=lambda pair: -pair[0])[:2]
    return wilson_interval(flips, len(rows), risk), [example for _, example in shown]
