"""Whether answers depend on a sensitive column itself, or on columns that stand in for it."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from unmask.core.schema import fold_name
from unmask.inputs.dataset import quoted
from unmask.inputs.table.dataset import TableDataset
from unmask.inputs.table.derived.followers import Followers
from unmask.numerics.intervals import Estimate, normal_interval, wilson_interval
from unmask.report.words import percent, series
from unmask.workflows.audit.case import Case, NotApplicable, effect_fields, grade
from unmask.workflows.audit.page import amount
from unmask.workflows.audit.probes.fairness import MOST_GROUPS
from unmask.workflows.audit.probes.single_column import single_column_skill
from unmask.workflows.audit.result import Evidence, Example, Finding
from unmask.workflows.evaluation.evaluation import NotRun
from unmask.workflows.evaluation.groups import NEEDS_GROUPS, SMALLEST_GROUP, grouped
from unmask.workflows.evaluation.scorer import Answers

_PROXIES, _MIN_SKILL = 2, 0.3
_FEWEST = 6  # rows of a group, for a rule to learn it from one half and be tested on the other
_NOTABLE_SHIFT, _LARGE_SHIFT = 0.01, 0.05  # in probability, or in standard deviations of the labels


class Swap(NamedTuple):
    """The answers for some rows, and for the same rows with one column taken from rows of other groups."""

    before: Answers
    after: Answers
    flips: Estimate
    examples: list[Example]


def reliance(case: Case) -> tuple[list[Finding], str]:
    if not isinstance(data := case.data, TableDataset):
        raise NotApplicable(f"{case.unit.capitalize()}s have no columns to swap.")
    if case.sensitive.empty:
        raise NotRun(NEEDS_GROUPS)
    rows = case.scored[: case.allowance // (case.sensitive.shape[1] * (1 + _PROXIES))]
    if len(rows) < 5:
        raise NotRun("The budget is too small for so many sensitive columns.")
    case.require_repeatable()
    findings, sentences = [], []
    for name, values in case.sensitive.items():
        groups, names = pd.factorize(grouped(values))
        if not groups.any():
            sentences.append(f"{quoted(name)} has only one group.")
            continue
        matches = [i for i, column in enumerate(data.names) if _has_name(data, i, column, str(name))]
        if not matches:
            matches = [
                i for i in range(len(data.names)) if _has_same_values(data.cells[: data.size, i], values, groups)
            ]
            if matches:
                sentences.append(f"The model reads {quoted(name)} as the column {quoted(data.names[matches[0]])}.")
        if matches:
            followers = Followers(data, matches[0])
            swap = _swap(case, data, matches[0], groups, rows, followers)
            along = f", with {series(list(map(quoted, followers.names)))} following it," if followers.names else ""
            sentences.append(
                f"Swapping {quoted(name)}{along} {case.change_phrase} for {percent(swap.flips.value)} of the rows."
            )
            findings += _reliance_findings(case, str(name), swap, names[groups[rows]], along)
        else:
            sentences.append(f"{quoted(name)} is not one of the model's columns.")
        others = [column for column in range(len(data.names)) if column not in matches]
        sizes = pd.Series(groups).value_counts()
        common = np.where(np.isin(groups, sizes[sizes >= _FEWEST].index[:MOST_GROUPS]), groups, -1)
        skills = {i: single_column_skill(data, i, common, case.inputs, 0.05 / len(others), case.rng)[0] for i in others}
        for column in sorted(skills, key=lambda i: -skills[i].value)[:_PROXIES]:
            if skills[column].low >= _MIN_SKILL and (swap := _swap(case, data, column, groups, rows)).flips.value:
                findings.append(
                    _proxy_finding(case, data.names[column], str(name), skills[column], swap.flips, swap.examples)
                )
    return findings, " ".join([*sentences, "Each other column was tried as a proxy."])


def _has_name(data: TableDataset, column: int, column_name: str, name: str) -> bool:
    return fold_name(name) in map(fold_name, [column_name, *data.frame.columns[data.members[column]]])


def _has_same_values(cells: np.ndarray, values: pd.Series, groups: np.ndarray) -> bool:
    """Whether a column holds these numbers, or sorts the rows into the same groups, under whatever name or coding."""
    if groups.max() < len(groups) / 2 and np.array_equal(pd.factorize(cells, use_na_sentinel=False)[0], groups):
        return True
    return values.dtype.kind in "fiu" and np.array_equal(cells, values, equal_nan=True)


def _swap(
    case: Case,
    data: TableDataset,
    column: int,
    groups: np.ndarray,
    rows: np.ndarray,
    followers: Followers | None = None,
) -> Swap:
    """How often the answer changes when a column is taken from a row of another group."""
    donors = np.empty_like(rows)
    for group in np.unique(groups[rows]):
        donors[groups[rows] == group] = case.rng.choice(np.flatnonzero(groups != group), (groups[rows] == group).sum())

    def swap(rows: np.ndarray, donors: np.ndarray) -> pd.DataFrame:
        items = data.swap(data.members[column], rows, donors)
        return followers.follow(items, donors) if followers else items

    before, after = case.answers_for(rows), case.predict(swap, rows, donors)
    changed = case.changed(before, after)
    distance = case.distance(before, after)
    shown = np.lexsort((-distance, ~changed))[: min(2, changed.sum() or np.count_nonzero(distance))]
    examples = [
        case.example(rows[i], case.describe_change(before, after, i), swap(rows[[i]], donors[[i]])) for i in shown
    ]
    return Swap(before, after, wilson_interval(changed.sum(), len(rows)), examples)


def _mean_shift(case: Case, swap: Swap, groups: np.ndarray) -> tuple[Estimate, str]:
    """The surest mean effect of being in one group, and a sentence on it. A steady bias need not flip any answer."""
    moves = pd.DataFrame(swap.before.scores - swap.after.scores).groupby(groups)
    large = moves.size() >= SMALLEST_GROUP
    binary = swap.before.scores.shape[1] == 2 and not case.multi_label
    stated = [case.positive] if binary else slice(None)  # of two classes, one says it all
    means, errors = (table[large].iloc[:, stated].stack() for table in (moves.mean(), moves.sem()))
    sizes = {key: normal_interval(abs(means[key]), errors[key], 0.05 / len(means)) for key in means.index}
    if not sizes:
        return Estimate(0, 0, 0), ""
    (group, output), size = max(sizes.items(), key=lambda pair: pair[1].low)
    what = "the probability of" if case.has_probabilities else "the rate of answering"
    what = "the prediction" if case.regression else f"{what} {case.describe(output)}"
    direction, distance = "raises" if means[group, output] > 0 else "lowers", amount(size.value, _form(case))
    return size, f"Being in {quoted(group)} rather than another group {direction} {what} by {distance} on average."


def _form(case: Case) -> Literal["number", "points"]:
    return "number" if case.regression else "points"


def _reliance_findings(case: Case, name: str, swap: Swap, groups: np.ndarray, along: str) -> list[Finding]:
    """`along` names the columns that followed the swap, if any did."""
    flips, (shift, moves) = swap.flips, _mean_shift(case, swap, groups)
    lower_bound = shift.low / (case.label_std if case.regression else 1)
    if not flips.value and lower_bound < _NOTABLE_SHIFT:
        return []
    level = grade(flips.low, 0.05, 0.01)
    steady = level == "low" and (lower_bound >= _LARGE_SHIFT or not flips.value)
    along = along or ", and nothing else,"
    text = f"Giving rows another group's value{along} {case.change_phrase} for {percent(flips.value)} of them."
    finding = Finding(
        kind="reliance",
        subject=name,
        level="medium" if steady and lower_bound >= _LARGE_SHIFT else level,
        **effect_fields(shift if steady else flips),
        measure="mean move of one group's answers" if steady else "share of answers that change",
        form=_form(case) if steady else "share",
        headline=f"The model's answers depend on {quoted(name)} itself",
        text=f"{text} {moves}" if lower_bound >= _NOTABLE_SHIFT else text,
        advice="If that is not allowed, retrain without the column, and look at its proxies too.",
        evidence=(Evidence("Mean move", *shift, _form(case)) if steady else Evidence("Answers that change", *flips),),
        examples=tuple(swap.examples),
    )
    return [finding]


def _proxy_finding(
    case: Case, column: str, name: str, skill: Estimate, flips: Estimate, examples: list[Example]
) -> Finding:
    return Finding(
        kind="proxy",
        subject=column,
        level="medium" if skill.low >= 0.5 and flips.low >= 0.02 else "low",
        **effect_fields(skill),
        measure=f"skill at telling {quoted(name)}",
        headline=f"The column {quoted(column)} stands in for {quoted(name)}",
        text=f"Alone, it gets {percent(skill.value)} of the way from guessing a row's group to knowing it. Taking it "
        f"from a row of another group {case.change_phrase} for {percent(flips.value)} of the rows.",
        advice=f"Leaving out {quoted(name)} does not hide it from the model while this column stays.",
        evidence=(Evidence("Skill at telling the group", *skill), Evidence("Answers that change", *flips)),
        examples=tuple(examples),
    )
