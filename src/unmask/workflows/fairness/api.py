"""`fairness`: every group's size, rates, errors and adverse-impact ratio."""

from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.model import Label
from unmask.inputs.labels import class_positions
from unmask.numerics import metrics
from unmask.numerics.intervals import rate_ratio
from unmask.report.words import flat, quote
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun, open_evaluation
from unmask.workflows.evaluation.groups import (
    NEEDS_GROUPS,
    SMALLEST_GROUP,
    grouped,
    merged_spellings,
    ranked,
    read_groups,
)
from unmask.workflows.evaluation.metrics import Measured, measure, statistics
from unmask.workflows.fairness.result import Fairness, Group
from unmask.workflows.questions import random_streams

MOST_GROUPS = 500
_KEPT = ("auc", "accuracy", "precision", "hamming_loss", "rmse", "mae", "bias")


def fairness(
    model: Any, inputs: Any, labels: Any, sensitive: Any, favourable: Label | None = None, seed: int = 0
) -> Fairness:
    """Give each group's size, rates and errors, at the model's own cut-off.

    `sensitive` names columns of `inputs`, or gives each input's group. `favourable` is the class that people want.
    Without it, a binary classifier's adverse-impact ratios are given for both classes.
    """
    with open_evaluation(model, inputs, labels, random_streams(seed)[0]) as evaluation:
        return measure_fairness(evaluation, read_groups(sensitive, evaluation.inputs, evaluation.size), favourable)


def measure_fairness(evaluation: Evaluation, sensitive: pd.DataFrame, favourable: Label | None = None) -> Fairness:
    if sensitive.empty:
        raise NotRun(NEEDS_GROUPS)
    outcome = evaluation.positive if evaluation.task == "binary" else None
    if favourable is not None:
        outcome = favourable_position(evaluation, favourable)

    def compare(column: str, names: np.ndarray, ranks: pd.Series | None) -> list[Group]:
        members: dict[Any, Any] = pd.Series(names).groupby(names).indices
        if len(members) > MOST_GROUPS:
            raise NotRun(
                f"{flat(quote(column))} has {len(members):,} groups; the limit is {MOST_GROUPS}. Merge the small ones."
            )
        ordered = sorted(members.items(), key=lambda g: -len(g[1]) if ranks is None else ranks.iloc[g[1][0]])
        found = [_group_metrics(evaluation, rows, outcome) for _, rows in ordered]
        if outcome is not None:
            sizes = np.array([len(rows) for _, rows in ordered])
            chosen = np.array([of_group["selection_rate"].value for of_group in found]) * sizes
            _add_ratios(found, "adverse_impact_ratio", chosen.round(), sizes)
            if favourable is None:
                _add_ratios(found, "other_outcome_ratio", sizes - chosen.round(), sizes)
        return [Group(column, str(n), len(rows), m) for (n, rows), m in zip(ordered, found, strict=True)]

    groups, notes = list[Group](), tuple[str, ...]()
    for column, values in sensitive.items():
        names, ranks = grouped(values), ranked(values)
        notes += merged_spellings(values, names)
        groups += (found := compare(str(column), names, ranks))
        # Quartiles can hide one value that fails, above all if the numbers are codes.
        if len(found) < values.nunique() < MOST_GROUPS and values.dtype.kind in "iuf" and not any(map(_fails, found)):
            each = compare(f"{column}, by value", grouped(values, quartiles=False), ranks)
            groups += each if any(map(_fails, each)) else []
    return Fairness(
        model=evaluation.model.name,
        unit=evaluation.unit,
        size=evaluation.size,
        groups=tuple(groups),
        outcome=None if outcome is None else evaluation.classes[outcome],
        other_outcome=evaluation.classes[1 - outcome] if outcome is not None and favourable is None else None,
        cutoff=evaluation.cutoff,
        notes=(*evaluation.notes, *notes),
    )


def _fails(group: Group) -> bool:
    return group.size >= SMALLEST_GROUP and any(map(group.fails, ("adverse_impact_ratio", "other_outcome_ratio")))


def favourable_position(evaluation: Evaluation, favourable: Label) -> int:
    if not (places := class_positions([favourable], evaluation.classes, evaluation.model)[0]):
        known = f"Its classes are {listing(evaluation.classes)}." if evaluation.classes else "It predicts a number."
        raise InputError(f"favourable is {favourable!r}, which is no class of the model's. {known}")
    return places[favourable]


def _group_metrics(evaluation: Evaluation, rows: np.ndarray, outcome: int | None) -> dict[str, Measured]:
    truth, choices = evaluation.truth[rows], evaluation.answers.choices[rows]
    found: dict[str, Any] = {name: s for name, s in statistics(evaluation, rows).items() if name in _KEPT}
    if evaluation.task == "regression":
        found |= {"mean_label": metrics.mean(truth), "mean_prediction": metrics.mean(choices)}
    if outcome is not None:
        actual, given = (marks[:, outcome] if marks.ndim > 1 else marks == outcome for marks in (truth, choices))
        found |= {
            "base_rate": metrics.share(actual),
            "selection_rate": metrics.share(given),
            "precision": metrics.share(actual, given),
            "false_positive_rate": metrics.share(given, ~actual),
            "false_negative_rate": metrics.share(~given, actual),
        }
    return measure({name: statistic for name, statistic in found.items() if statistic})


def _add_ratios(found: list[dict[str, Measured]], name: str, chosen: np.ndarray, sizes: np.ndarray) -> None:
    """Each group's rate over the best group's. A tiny group sets the mark only where all are tiny."""
    best = int(np.argmax(chosen / sizes * (sizes >= min(SMALLEST_GROUP, sizes.max()))))
    for place, of_group in enumerate(found if chosen[best] else ()):
        risk = 0.05 / max(len(found) - 1, 1)
        ratio = (1, 1, 1) if place == best else rate_ratio(chosen[place], sizes[place], chosen[best], sizes[best], risk)
        of_group[name] = Measured(*ratio)
