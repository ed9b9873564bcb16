"""Propose the formulas that fit a sample of rows: sums, steps, flags and simple functions."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from unmask.inputs.table.derived.formula import TOLERANCE, matches
from unmask.inputs.table.derived.special_cases import FEWEST_CASES

_MOST_OPERANDS = {1: 64, 2: 64, 3: 20}  # the columns among which functions of one, two and three are sought
_MOST_STEPS, _ROWS_A_STEP, _ENOUGH_OFF_STEP = 30, 5, 10  # the last: rows that are not on the commonest step
_SCREENED = 100  # rows of each value
_RISK = 1e-5  # that any pair of unrelated columns shows a step with fewer such rows
_LEAST_WEIGHTS = 1e-3, 1e-6  # of a standardised term: above the noise of rounding, then as small as a flag's
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "log({})": np.log,
    "log1p({})": np.log1p,
    "log10({})": np.log10,
    "sqrt({})": np.sqrt,
    "{} / {}": np.divide,
    "100 * {} / {}": lambda a, b: 100 * a / b,
    "{} * {}": np.multiply,
    "{} / {} / {}": lambda a, b, c: a / b / c,
    "{} * {} / {}": lambda a, b, c: a * b / c,
}
#: The derived part, its sources, the text with {} for each source, and the function of their columns.
Candidate = tuple[int, list[int], str, Callable[..., Any]]


def sums(sample: dict[int, np.ndarray], order: list[int], rounding: dict[int, Any]) -> Iterator[Candidate]:
    """Each column that is a sum of earlier ones, with whole weights or their inverses, and perhaps a constant."""
    values = np.column_stack([sample[part] for part in order])
    means, scales = values.mean(axis=0), values.std(axis=0)
    centred = (values - means) / scales / np.sqrt(len(values))
    gram, independent = centred.T @ centred, [0]
    if np.linalg.eigvalsh(gram)[0] > TOLERANCE:
        return
    for column in range(1, len(order)):
        fitted = np.linalg.solve(gram[np.ix_(independent, independent)], gram[independent, column])
        left = 1 - fitted @ gram[independent, column]
        for least in _LEAST_WEIGHTS if left <= TOLERANCE else ():
            used, weights = np.array(independent)[np.abs(fitted) > least], fitted[np.abs(fitted) > least]
            weights = weights * scales[column] / scales[used]
            sizes = np.abs(weights)
            weights = np.sign(weights) * np.where(sizes > 0.75, sizes.round(), 1 / np.maximum((1 / sizes).round(), 1))
            constant = float(np.round(means[column] - weights @ means[used]))
            if matches(values[:, used] @ weights + constant, values[:, column], rounding.get(order[column])).all():
                terms = [f"{'-' if w < 0 else '+'} {_term(abs(w))}" for w in weights]
                terms += [f"{'-' if constant < 0 else '+'} {abs(constant):g}"] if constant else []
                template = " ".join(terms).removeprefix("+ ")
                yield order[column], [order[i] for i in used], template, partial(_weighted_sum, weights, constant)
                break
        else:
            independent += [column] if left > TOLERANCE**2 else []


def _term(weight: float) -> str:
    return "{}" if weight == 1 else f"{weight:g} * {{}}" if weight > 1 else f"{{}} / {1 / weight:g}"


def _weighted_sum(weights: np.ndarray, constant: float, *columns: np.ndarray) -> np.ndarray:
    return weights @ np.array(columns) + constant


def steps(columns: dict[int, np.ndarray], sources: list[int], categories: set[int]) -> Iterator[Candidate]:
    """Each column whose every value has a range of one of `sources` to itself: a flag for a threshold, or a band."""
    table = pd.DataFrame(columns)
    values, distinct = table[sources].to_numpy(), cache(lambda: ~table.duplicated().to_numpy())
    for part, cells in columns.items() if sources else ():
        if not 2 <= len(levels := pd.unique(cells[~np.isnan(cells)])) <= _MOST_STEPS:
            continue
        groups = (np.flatnonzero(cells == level) for level in levels)
        samples = [values[rows[:: len(rows) // _SCREENED + 1]] for rows in groups]  # a rare value keeps all its rows
        lows, highs = (np.sort([end.reduce(sample) for sample in samples], axis=0) for end in (np.fmin, np.fmax))
        for source in np.array(sources)[~(highs[:-1] >= lows[1:]).any(axis=0)].tolist():
            ranges = pd.Series(columns[source]).groupby(cells).agg(["min", "max", "count"]).dropna().sort_values("min")
            levels, (bottoms, tops, sizes) = ranges.index.to_numpy(), ranges.to_numpy(float).T
            if (tops[:-1] >= bottoms[1:]).any() or (tops == bottoms).all():  # the second is a recoding
                continue
            if len(levels) < 2 or sizes.sum() < _ROWS_A_STEP * len(levels):
                continue
            if sizes.sum() - sizes.max() < _ENOUGH_OFF_STEP:  # then a repeated row is no evidence
                counts = pd.Series(cells[distinct() & ~np.isnan(columns[source])]).value_counts().to_numpy()
                if _chance_of_steps(counts) * len(columns) * len(sources) > _RISK:
                    continue
            template = "a band of {}"
            if len(levels) == 2 and part not in categories:
                template = f"{{}} >= {bottoms[1]:.12g}" if levels[0] < levels[1] else f"{{}} <= {tops[0]:.12g}"
                template += "" if set(levels) == {0, 1} else f" ({levels.max():g}, else {levels.min():g})"
            yield part, [source], template, partial(_step, bottoms, tops, levels)


def _chance_of_steps(counts: np.ndarray) -> float:
    """The chance that rows in a random order have each value in one run, if the values have these counts."""
    return float(np.exp(gammaln(len(counts) + 1) + gammaln(counts + 1).sum() - gammaln(counts.sum() + 1)))


def _step(bottoms: np.ndarray, tops: np.ndarray, levels: np.ndarray, column: np.ndarray) -> np.ndarray:
    """No value between one step's top and the next one's bottom, where the data does not show the threshold."""
    step = np.searchsorted(tops[:-1], column)
    return np.where(column >= np.r_[-np.inf, bottoms[1:]][step], levels[step], np.nan)


def missing_flags(columns: dict[int, np.ndarray]) -> Iterator[Candidate]:
    """Each 0/1 column that says whether another is missing, or whether it is not."""
    for source, gaps in ((source, np.isnan(cells)) for source, cells in columns.items()):
        if FEWEST_CASES <= gaps.sum() <= len(gaps) - FEWEST_CASES:
            for part, cells in columns.items():
                if (cells == gaps).all():
                    yield part, [source], "{} is missing", np.isnan
                elif (cells == ~gaps).all():
                    yield part, [source], "{} is not missing", np.isfinite


def functions(
    sample: dict[int, np.ndarray], order: list[int], rounding: dict[int, Any], flags: set[int], caps: dict[int, Any]
) -> Iterator[Candidate]:
    """Each column that is one of `_FUNCTIONS` of others. The likeliest to be derived come first.

    Only those in `rounding` may be rounded, and those in `caps` capped. Of too many columns, `flags` go first.
    """
    parts = sorted(order, key=flags.__contains__)
    values, choices = np.array([sample[part] for part in parts]), {}
    for template in _FUNCTIONS:
        count, above = template.count("{}"), template.split("/")[0].count("{}")
        if len(parts) - len(flags) <= _MOST_OPERANDS[count]:
            operands = np.indices([min(len(parts), _MOST_OPERANDS[count])] * count).reshape(count, -1)
            cancels = (operands[:above, None] == operands[above:]).any(axis=(0, 1))
            choices[template] = operands[:, ~cancels]
    for part in sorted(order, key=rounding.__contains__)[::-1] if choices else ():
        rows = np.argsort(-np.abs(sample[part]), kind="stable")
        # The largest of the rarest values: neither a zero, which rules out few products, nor a fill.
        _, first, times = np.unique(sample[part][rows], return_index=True, return_counts=True)
        typical = rows[[min(zip(sample[part][rows[first]] == 0, times, first, strict=True))[2]]]
        for template, operands in choices.items():
            if parts.index(part) >= _MOST_OPERANDS[len(operands)]:
                continue
            for tried in (typical, rows[:: len(rows) // 8], rows):
                if operands.size:
                    with np.errstate(all="ignore"):
                        computed = _FUNCTIONS[template](*values[:, tried].take(operands, axis=0))
                        capped = np.clip(computed, *caps[part]) if part in caps else computed
                        fits = matches(capped, sample[part][tried], rounding.get(part))
                    fits |= tried is not typical and ~np.isfinite(computed)
                    operands = operands[:, fits.all(axis=-1)]
            for inputs in np.array(parts)[operands.T].tolist():
                if part not in inputs:
                    yield part, inputs, template, _FUNCTIONS[template]
