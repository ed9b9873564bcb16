"""Columns that are computed from others, such as totals, differences and ratios: declared, or noticed in the data."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.errors import InputError, listing
from unmask.core.schema import fold_name

_MOST_COLUMNS = 200  # of numbers, among which sums are sought
_MOST_OPERANDS = {1: 64, 2: 64, 3: 20}  # the same for functions of one, two and three columns
_FEWEST_ROWS, _SAMPLE = 20, 500
_FEWEST_VALUES = 12  # in a column, to believe a formula that holds only after rounding
_MOST_DECIMALS, _TOLERANCE = 7, 1e-6
_LEAST_WEIGHTS = 1e-3, 1e-6  # of a standardised term: above the noise of rounding, then as small as a flag's
_DECLARED_SHARE = 0.9  # of the data's rows, on which a declared formula must hold
_EXPECTED_BREAKS = 20  # how often an unrelated column would break a pattern, to believe in one that is never broken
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


@dataclass(frozen=True)
class Formula:
    """The column at `place` is `compute(rows)`, rounded to the data's decimals if it has few."""

    place: int
    text: str
    compute: Callable[[pd.DataFrame], Any]
    decimals: int | None
    #: The places of the columns that it reads. Unknown for a declared formula.
    sources: tuple[int, ...] = ()

    def __call__(self, rows: pd.DataFrame) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = _floats(pd.Series(self.compute(rows)))
            return values if self.decimals is None else values.round(self.decimals)

    def holds(self, rows: pd.DataFrame) -> np.ndarray:
        """Whether it gives the column's value, for each row that has one and lacks no source."""
        with np.errstate(all="ignore"):
            values, computed = _floats(rows.iloc[:, self.place]), _floats(pd.Series(self.compute(rows)))
            gaps = rows.iloc[:, list(self.sources)].isna().any(axis=1) if self.sources else ~np.isfinite(computed)
            return _matches(computed, values, self.decimals)[np.isfinite(values) & ~np.asarray(gaps)]


def _floats(column: Any) -> np.ndarray:
    return column.to_numpy(float, na_value=np.nan)


def _matches(computed: np.ndarray, values: np.ndarray, decimals: int | None) -> np.ndarray:
    size = np.abs(values[np.isfinite(values)]).mean() if decimals is None and np.isfinite(values).any() else 0
    rounding = 0 if decimals is None else 0.5 * 10.0**-decimals
    return np.abs(computed - values) <= rounding + _TOLERANCE * (np.abs(values) + size)


def _decimals(column: pd.Series) -> int | None:
    """The fewest decimals that the column's values need; None if they are not rounded."""
    if column.dtype.kind != "f":
        return 0
    values, tolerance = _floats(column), 1e-7 if getattr(column.dtype, "itemsize", 8) < 8 else 1e-13
    values = values[np.isfinite(values)]
    exact = (d for d in range(_MOST_DECIMALS) if (np.abs(values.round(d) - values) <= tolerance * np.abs(values)).all())
    return next(exact, None)


def declared_formulas(
    table: pd.DataFrame, size: int, numeric: dict[int, int], declared: Mapping[Any, Any]
) -> dict[int, Formula]:
    """The user's formulas by part, tested on the `size` rows of data. `numeric` gives each number's place."""
    if not isinstance(declared, Mapping):
        raise InputError(f'derived is a dict such as {{"total": "rent + bills"}}, or False, not {declared!r:.80}.')
    parts = {fold_name(table.columns[place]): part for part, place in numeric.items()}
    parts |= {table.columns[place]: part for part, place in numeric.items()}
    formulas = {}
    for name, given in declared.items():
        if (part := parts.get(name, parts.get(fold_name(name)))) is None:
            raise InputError(
                f"derived names {listing([name])}, which is no single column of numbers that the model reads. Those "
                f"are {listing(table.columns[list(numeric.values())], 20)}. Categories move together through parts."
            )
        text = given if isinstance(given, str) else "a function of the row"
        compute = partial(pd.DataFrame.eval, expr=given) if isinstance(given, str) else given
        formula = Formula(numeric[part], text, compute, _decimals(table.iloc[:size, numeric[part]]))
        try:
            holds = formula.holds(table.iloc[:size].copy())
        except Exception as error:
            raise InputError(
                f"The formula for {listing([name])} failed ({type(error).__name__}: {error!s:.200}). Give a function "
                "from a DataFrame to the column, or an expression with `backticks` around names that have spaces. "
                "Its columns must be in both the data and the row."
            ) from error
        if not len(holds) or holds.mean() < _DECLARED_SHARE:
            raise InputError(
                f"{listing([name])} equals {text} in only {holds.sum():,} of the data's {size:,} rows. "
                "Correct the formula."
            )
        formulas[part] = formula
    return formulas


def find_formulas(table: pd.DataFrame, size: int, numeric: dict[int, int], fixed: set[int]) -> dict[int, Formula]:
    """Sums with whole weights, ratios, products, logs, roots and thresholds that hold in every row. Sources come first.

    Of the columns that one equation ties, the derived one is not `fixed`, has over two values, has the most decimals,
    and comes last.
    """
    if not 2 <= len(numeric) <= _MOST_COLUMNS:
        return {}
    data = table.iloc[:size]
    series = {part: data.iloc[:, place] for part, place in numeric.items()}
    values = np.column_stack([_floats(column) for column in series.values()])
    usable = np.isfinite(values).mean(axis=0) > 0.5
    values = values[np.isfinite(values[:, usable]).all(axis=1)]
    values = values[:: len(values) // _SAMPLE + 1]
    sample = {part: cells for part, cells, ok in zip(series, values.T, usable, strict=True) if ok}
    counts = {part: np.unique(cells, return_counts=True)[1] for part, cells in sample.items()}
    fewest = 2 if len(values) >= _FEWEST_ROWS + len(sample) else 3  # flags give way where rows are scarce
    sample = {part: cells for part, cells in sample.items() if len(counts[part]) >= fewest}
    if len(sample) < 2 or len(values) < _FEWEST_ROWS + len(sample):
        return {}
    decimals = {part: _decimals(series[part]) for part in sample}
    rounding = {part: decimals[part] for part in sample if len(counts[part]) > _FEWEST_VALUES}
    flags = {part for part in sample if len(counts[part]) == 2}
    rare = {part for part in flags if 2 * counts[part].min() < _EXPECTED_BREAKS}
    order = sorted(sample, key=lambda p: (p not in fixed, p not in flags, decimals[p] is None, decimals[p] or 0, p))
    formulas: dict[int, Formula] = {}
    sources: dict[int, list[int]] = {}
    candidates = (*_sums(sample, order, rounding), *_functions(sample, order, rounding, flags))
    movable = {part: _floats(series[part]) for part in sample if part not in flags | fixed}
    candidates += tuple(_thresholds({part: _floats(series[part]) for part in sorted(flags - rare)}, movable))
    parts = [candidate[0] for candidate in candidates]
    for candidate in sorted(candidates, key=lambda one: (parts.index(one[0]), _fill(sample, one) is not None)):
        (part, inputs, template, function), fill = candidate, _fill(sample, candidate)
        places = [numeric[source] for source in inputs]
        text = template.format(*(f"x{name}" if isinstance(name, int) else name for name in table.columns[places]))
        if fill is not None:  # as a ratio is set to 0 where its divisor is 0
            function, text = partial(_filled, function, fill), f"{text} (else {fill:g})"
        formula = Formula(numeric[part], text, partial(_apply, function, places), decimals[part], tuple(places))
        tied = {part, *inputs}
        if part in formulas or part in rare or any(tied == {other, *used} for other, used in sources.items()):
            continue
        if is_acyclic(sources | {part: inputs}) and replace(formula, decimals=rounding.get(part)).holds(data).all():
            formulas[part], sources[part] = formula, inputs
    return {part: formulas[part] for part in TopologicalSorter(sources).static_order() if part in formulas}


def recodings(data: pd.DataFrame, places: list[int]) -> Iterator[tuple[Any, Any]]:
    """Among the columns at `places`, the pairs that each fix the other's value, as a category and its code do."""
    sample, seen = data.iloc[:: len(data) // _SAMPLE + 1], dict[bytes, Any]()
    for place in places[:_MOST_COLUMNS]:
        codes, values = pd.factorize(sample.iloc[:, place])
        if 2 < len(values) <= len(sample) / 10:
            name = data.columns[place]
            if (first := seen.setdefault(codes.tobytes(), name)) != name:
                yield first, name


def dependents(data: pd.DataFrame, sources: list[int], others: list[int]) -> dict[int, int]:
    """Of the columns at `others`, each that one of `sources` determines by any rule, as age does an age band."""
    if not (sources and others):
        return {}
    sample = data.iloc[:: len(data) // _SAMPLE + 1]
    codes = np.column_stack([_ranks(column) for _, column in sample.items()])
    codes = np.unique(codes, axis=0)  # a repeated row is no evidence
    unlike = np.array([1 - ((np.bincount(codes[:, i] + 1) / len(codes)) ** 2).sum() for i in others])
    numeric, found = np.array([dtype.kind in "fiub" for dtype in sample.dtypes]), dict[int, int]()
    for source in sources[:_MOST_COLUMNS]:
        rows = codes[np.argsort(codes[:, source], kind="stable")]
        rows = rows[rows[:, source] >= 0]
        tied, steps = np.diff(rows[:, source]) == 0, np.diff(rows[:, others], axis=0)
        monotone = numeric[source] & numeric[others] & ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0))
        evidence = unlike * np.where(monotone, len(steps), tied.sum())
        determined = ~steps[tied].any(axis=0) & (evidence >= _EXPECTED_BREAKS)
        found |= dict.fromkeys(np.array(others)[determined].tolist(), source)
    return found


def computed_from(data: pd.DataFrame, given: set[int]) -> dict[int, tuple[int, ...]]:
    """The other columns that follow from the `given` ones alone, by a formula or any rule, each with its sources."""
    numeric = {place: place for place, dtype in enumerate(data.dtypes) if dtype.kind in "fiu"}
    found: dict[int, tuple[int, ...]] = {}
    for place, formula in find_formulas(data, len(data), numeric, given).items():
        if place not in given and given.union(found).issuperset(formula.sources):
            found[place] = formula.sources
    sources = sorted(given.union(found))
    others = [place for place in range(data.shape[1]) if place not in sources]
    return found | {place: (source,) for place, source in dependents(data, sources, others).items()}


def _ranks(column: pd.Series) -> np.ndarray:
    """A code for each value, in their order if they are numbers. A missing one is -1."""
    return pd.factorize(column, sort=column.dtype.kind in "fiub")[0]


_Candidate = tuple[int, list[int], str, Callable[..., Any]]


def _apply(function: Callable[..., Any], places: list[int], rows: pd.DataFrame) -> Any:
    return function(*(_floats(rows.iloc[:, place]) for place in places))


def _fill(sample: dict[int, np.ndarray], candidate: _Candidate) -> float | None:
    """The column's value in the first row where the candidate has none, if there is such a row."""
    part, inputs, _, function = candidate
    with np.errstate(all="ignore"):
        return next(iter(sample[part][~np.isfinite(function(*(sample[source] for source in inputs)))]), None)


def _filled(function: Callable[..., Any], fill: float, *columns: np.ndarray) -> Any:
    """With `fill` where the function has no value, though no source is missing."""
    values = function(*columns)
    return np.where(np.isfinite(values) | np.isnan(columns).any(axis=0), values, fill)


def is_acyclic(sources: Mapping[int, Iterable[int]]) -> bool:
    try:
        TopologicalSorter(sources).prepare()
    except CycleError:
        return False
    return True


def _sums(sample: dict[int, np.ndarray], order: list[int], rounding: dict[int, Any]) -> Iterator[_Candidate]:
    """Each column that is a sum of earlier ones, with whole weights or their inverses, and perhaps a constant."""
    values = np.column_stack([sample[part] for part in order])
    means, scales = values.mean(axis=0), values.std(axis=0)
    centred = (values - means) / scales / np.sqrt(len(values))
    gram, independent = centred.T @ centred, [0]
    if np.linalg.eigvalsh(gram)[0] > _TOLERANCE:
        return
    for column in range(1, len(order)):
        fitted = np.linalg.solve(gram[np.ix_(independent, independent)], gram[independent, column])
        left = 1 - fitted @ gram[independent, column]
        for least in _LEAST_WEIGHTS if left <= _TOLERANCE else ():
            used, weights = np.array(independent)[np.abs(fitted) > least], fitted[np.abs(fitted) > least]
            weights = weights * scales[column] / scales[used]
            sizes = np.abs(weights)
            weights = np.sign(weights) * np.where(sizes > 0.75, sizes.round(), 1 / np.maximum((1 / sizes).round(), 1))
            constant = float(np.round(means[column] - weights @ means[used]))
            if _matches(values[:, used] @ weights + constant, values[:, column], rounding.get(order[column])).all():
                terms = [f"{'-' if w < 0 else '+'} {_term(abs(w))}" for w in weights]
                terms += [f"{'-' if constant < 0 else '+'} {abs(constant):g}"] if constant else []
                template = " ".join(terms).removeprefix("+ ")
                yield order[column], [order[i] for i in used], template, partial(_weighted_sum, weights, constant)
                break
        else:
            independent += [column] if left > _TOLERANCE**2 else []


def _thresholds(flags: dict[int, np.ndarray], columns: dict[int, np.ndarray]) -> Iterator[_Candidate]:
    """Each two-valued column that says whether one of `columns` lies above a threshold."""
    sources, values = list(columns), np.array(list(columns.values()))
    for part, flag in flags.items() if columns else ():
        levels = np.nanmin(flag), np.nanmax(flag)
        sides = [values[:, flag == level] for level in levels]
        for below, above in ((0, 1), (1, 0)):
            tops, bottoms = np.fmax.reduce(sides[below], axis=1), np.fmin.reduce(sides[above], axis=1)
            for i in np.flatnonzero(tops < bottoms).tolist():
                template = f"{{}} >= {bottoms[i]:.12g}" if above else f"{{}} <= {tops[i]:.12g}"
                template += "" if levels == (0, 1) else f" ({levels[1]:g}, else {levels[0]:g})"
                yield part, [sources[i]], template, partial(_step, tops[i], bottoms[i], levels[below], levels[above])


def _step(top: float, bottom: float, below: float, above: float, column: np.ndarray) -> np.ndarray:
    """No value between `top` and `bottom`, where the data does not show the threshold."""
    return np.select([column <= top, column >= bottom], [below, above], np.nan)


def _term(weight: float) -> str:
    return "{}" if weight == 1 else f"{weight:g} * {{}}" if weight > 1 else f"{{}} / {1 / weight:g}"


def _weighted_sum(weights: np.ndarray, constant: float, *columns: np.ndarray) -> np.ndarray:
    return weights @ np.array(columns) + constant


def _functions(
    sample: dict[int, np.ndarray], order: list[int], rounding: dict[int, Any], flags: set[int]
) -> Iterator[_Candidate]:
    """Each column that is one of `_FUNCTIONS` of others. The likeliest to be derived come first.

    Only those in `rounding` may be rounded. Where there are too many columns, `flags` are left out first.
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
                        matches = _matches(computed, sample[part][tried], rounding.get(part))
                    matches |= tried is not typical and ~np.isfinite(computed)
                    operands = operands[:, matches.all(axis=-1)]
            for inputs in np.array(parts)[operands.T].tolist():
                if part not in inputs:
                    yield part, inputs, template, _FUNCTIONS[template]
