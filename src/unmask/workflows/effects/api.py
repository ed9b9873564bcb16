"""`effects`: partial dependence, ICE and ALE of a table's columns, and tests of stated directions."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from unmask.core.answer import Answer
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError, listing
from unmask.core.schema import fold_name
from unmask.core.targets import target_position
from unmask.inputs.table.dataset import TableDataset
from unmask.inputs.table.derived.followers import Followers
from unmask.workflows.effects.ale import accumulated_effects, accumulated_interaction
from unmask.workflows.effects.association import predictability
from unmask.workflows.effects.dependence import partial_dependence
from unmask.workflows.effects.grids import Grid, make_grid
from unmask.workflows.effects.monotonicity import check_direction
from unmask.workflows.effects.result import Curve, Direction, Effects, Method, Monotonicity, Surface
from unmask.workflows.effects.sweeper import Setting, Sweeper
from unmask.workflows.evaluation.evaluation import Evaluation, NotRun, open_evaluation
from unmask.workflows.evaluation.mixing import table_of
from unmask.workflows.questions import random_streams

Kind = Literal["auto", "pdp", "ale"]
_BATCH_TEST = 200  # rows: enough to hold one of a small segment
_COLUMNS, _TARGETS = 6, 10  # that are chosen by default
_POINTS, _PAIR_POINTS, _TESTED_POINTS, _MOST_CELLS = 30, 12, 250, 10_000
_FEWEST_ROWS, _SCREENED_ROWS = 10, 300
_CALLS_A_ROW, _SMALL_JOB = 25, 60_000  # of all the curves together, where rows are sampled
_TIED = 0.4  # of a column's variance: if the others predict so much, partial dependence would leave the data
_DIRECTIONS: dict[Any, Direction | None] = {1: "increasing", -1: "decreasing", 0: None}  # as boosters take them
_DIRECTIONS |= {direction: direction for direction in get_args(Direction)}


def effects(
    model: Any,
    inputs: Any,
    columns: Any = None,
    kind: Kind = "auto",
    grid: Mapping[Any, Any] | None = None,
    scale: str = "auto",
    *,
    target: Any = None,
    monotone: Mapping[Any, Direction | int] | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> Effects:
    """Show how a model's output follows columns of a table.

    Args:
        columns: Names, and tuples of two names for pairs. By default those in `grid`, or else the six that matter most.
        kind: "pdp" is partial dependence, with single rows' curves (ICE). "ale" is accumulated local effects. "auto"
            takes ALE for a column that the others predict well.
        grid: For any of the columns, the values to try.
        scale: By default a classifier's probability, its margin if it has none, or a regressor's prediction.
        target: The class or label. By default the positive of two, and otherwise each, up to ten.
        monotone: Directions to test in every row, such as {"arrears": "increasing"}. 1, -1 and 0 work too.
        sample: How many rows to use. By default all, once `columns`, `kind`, `grid` or `monotone` is given.
    """
    rng, for_rows = random_streams(seed)
    with open_evaluation(model, inputs, None, rng) as evaluation:
        if sample is None and not (columns is None and kind == "auto" and grid is None and monotone is None):
            sample = evaluation.size
        return measure_effects(evaluation, for_rows, columns, kind, grid, scale, target, monotone, sample, True)


def measure_effects(
    evaluation: Evaluation,
    rng: np.random.Generator,
    columns: Any = None,
    kind: Kind = "auto",
    grid: Mapping[Any, Any] | None = None,
    scale: str = "auto",
    target: Any = None,
    monotone: Mapping[Any, Direction | int] | None = None,
    sample: int | None = None,
    examples: bool = False,
) -> Effects:
    """As `effects`, but without `sample` it takes as many rows as are quick."""
    table, calls = table_of(evaluation), evaluation.predictor.calls
    if kind not in get_args(Kind):
        raise InputError(f"kind is one of {listing(get_args(Kind))}, not {listing([kind])}.")
    given, stated = _by_part(table, grid, "grid", '{"age": [20, 40, 60]}'), read_directions(table, monotone)
    chosen = [(part,) for part in given] if columns is None else _read_columns(table, columns)
    if unused := set(given) - {part for parts in chosen for part in parts} - set(stated):
        raise InputError(f"The grid has {listing(table.names[part] for part in unused)}, which is not in `columns`.")
    sample = None if sample is None else whole_number("sample", sample)
    shuffled = rng.permutation(table.size)
    if not evaluation.known.any():
        evaluation.scorer.require_batch_independent(shuffled[:_BATCH_TEST])
    answer, targets = _read_output(evaluation, scale, target, shuffled)
    if stated and len(targets) > 1:
        raise InputError(f"Say whose direction is stated, with target= (--target): {listing(evaluation.classes)}.")
    chosen = chosen or [(part,) for part in _leading_columns(evaluation, targets, shuffled)]
    chosen += [(part,) for part in stated if (part,) not in chosen]
    budget = min(evaluation.affordable_calls, max(_CALLS_A_ROW * table.size, _SMALL_JOB))
    job = _Job(evaluation, Sweeper(evaluation, answer, targets), given, shuffled, sample, budget // len(chosen))
    tests = tuple(job.test(part, direction, budget // len(stated), examples) for part, direction in stated.items())
    curves = tuple(job.curve(parts[0], kind) for parts in chosen if len(parts) == 1)
    surfaces = tuple(job.surface(parts, "ale" if kind == "ale" else "pdp") for parts in chosen if len(parts) == 2)
    notes = [*evaluation.notes, *answer.notes]
    if target is None and 1 < len(targets) < len(evaluation.classes):
        notes.append(f"Of {len(evaluation.classes):,} classes, these are the {len(targets)} likeliest. Name any other.")
    return Effects(
        curves,
        surfaces,
        tests,
        tuple(evaluation.classes[position] for position in targets) if evaluation.classes else (),
        answer.readout.scale,
        evaluation.model.name,
        table.size,
        job.sweeper.estimator,
        evaluation.predictor.calls - calls,
        tuple(notes),
    )


class _Job:
    """Without a `sample`, each curve or map may take `calls` model calls, or the same time on the trees."""

    def __init__(
        self,
        evaluation: Evaluation,
        sweeper: Sweeper,
        given: dict[int, Any],
        shuffled: np.ndarray,
        sample: int | None,
        calls: int,
    ) -> None:
        self._evaluation, self.sweeper, self._given = evaluation, sweeper, given
        self._shuffled, self._sample, self._calls = shuffled, sample, calls

    def _grid(self, part: int, points: int, tails: float = 0.01) -> Grid:
        grid = make_grid(self.sweeper.table, self._evaluation.model, part, self._given.get(part), points, tails)
        if not len(grid):
            raise InputError(f"{listing([grid.name])} holds no finite value. Pass a grid for it.")
        return grid

    def _rows(self, setting: Setting, calls: int) -> np.ndarray:
        return self._shuffled[: self._sample or max(int(calls / setting.cost), _FEWEST_ROWS)]

    def curve(self, part: int, kind: Kind) -> Curve:
        grid = self._grid(part, _POINTS)
        tie = predictability(self.sweeper.table, part) if kind == "auto" else None
        if len(grid) > 1 and (kind == "ale" or (tie or 0) >= _TIED):
            grid, most = grid.rising(), self._sample or self._calls // 2
            means, errors, used = accumulated_effects(self.sweeper, grid, self._shuffled, most)
            return Curve(grid.axis(), "ale", means, errors, None, used, tie)
        rows = self._rows(setting := self.sweeper.setting(grid), self._calls)
        means, errors, ice = partial_dependence(setting, rows)
        return Curve(grid.axis(), "pdp", means, errors, ice if len(means) == 1 else None, len(rows), tie)

    def surface(self, parts: tuple[int, ...], method: Method) -> Surface:
        first, second = (self._grid(part, _PAIR_POINTS) for part in parts)
        if len(first) * len(second) > _MOST_CELLS:
            raise InputError(f"A pair's grids make at most {_MOST_CELLS:,} cells, not {len(first) * len(second):,}.")
        target = 0
        if method == "ale":
            first, second = (
                grid.rising() if grid.measure == "category" else grid.known().rising() for grid in (first, second)
            )
            if min(len(first), len(second)) < 2:
                raise InputError(f"ALE needs two values or more of each of {listing([first.name, second.name])}.")
            rows = self._shuffled[: self._sample or self._calls // 4]
            means = accumulated_interaction(self.sweeper, (first, second), rows)
        else:
            rows = self._rows(setting := self.sweeper.setting(first, second), self._calls)
            each = partial_dependence(setting, rows)[0]
            target = int(each.std(axis=1).argmax())
            means = each[target].reshape(len(first), len(second))
        down, across, counts = first.nearest(), second.nearest(), np.zeros(means.shape, int)
        inside = (down >= 0) & (across >= 0)
        np.add.at(counts, (down[inside], across[inside]), 1)
        return Surface((first.axis(), second.axis()), method, means, counts, len(rows), target)

    def test(self, part: int, direction: Direction, calls: int, examples: bool) -> Monotonicity:
        """Over the column's whole range, and in finer steps where the trees make those cheap."""
        grid = self._grid(part, _TESTED_POINTS, tails=0).known().rising()
        if not grid.ordered or len(grid) < 2:
            lack = "fewer than two values" if len(grid) < 2 else "no order of values"
            raise InputError(
                f"{listing([grid.name])} has {lack} for a direction to follow. List values from low to high: "
                f"grid={{{listing([grid.name])}: [...]}} (--grid)."
            )
        followers = Followers(self.sweeper.table, part)
        setting = self.sweeper.setting(grid, followers=followers)
        if setting.cost == setting.size and grid.measure != "category":
            grid = self._grid(part, 2 * _POINTS, tails=0).known().rising()
            setting = self.sweeper.setting(grid, followers=followers)
        return check_direction(self._evaluation, setting, grid, direction, self._rows(setting, calls), examples)


def read_directions(table: TableDataset, monotone: Any) -> dict[int, Direction]:
    stated = _by_part(table, monotone, "monotone", '{"arrears": "increasing"}')
    for part, value in stated.items():
        if not isinstance(value, str | Real) or isinstance(value, bool) or value not in _DIRECTIONS:
            raise InputError(
                'A direction is "increasing" or 1, "decreasing" or -1, or 0 for none. '
                f"{listing([table.names[part]])} has {value!r}."
            )
    return {part: direction for part, value in stated.items() if (direction := _DIRECTIONS[value])}


def _by_part(table: TableDataset, given: Any, argument: str, example: str) -> dict[int, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{argument} maps columns to values, as in {example}.")
    return {_find_part(table, column): value for column, value in (given or {}).items()}


def _read_columns(table: TableDataset, columns: Any) -> list[tuple[int, ...]]:
    listed = list(columns) if np.iterable(columns) and not isinstance(columns, str) else [columns]
    chosen = [
        tuple(_find_part(table, name) for name in (item if isinstance(item, tuple | list) else [item]))
        for item in listed
    ]
    if not chosen or any(len(parts) not in (1, 2) or len(set(parts)) < len(parts) for parts in chosen):
        raise InputError('columns lists names and pairs of different names, as in ["age", ("age", "income")].')
    return list(dict.fromkeys(chosen))


def _find_part(table: TableDataset, column: Any) -> int:
    """By its name; in a table without names, by its position. A one-hot column stands for its whole group."""
    names = {name: part for part, name in enumerate(table.names)}
    names = {table.frame.columns[place]: part for part, places in enumerate(table.members) for place in places} | names
    exact = [part for name, part in names.items() if np.isscalar(column) and name == column]
    if len(found := exact or list({part for name, part in names.items() if fold_name(name) == fold_name(column)})) == 1:
        return found[0]
    raise InputError(f"The model reads no column {listing([column])}. It reads {listing(table.names, 20)}.")


def _read_output(evaluation: Evaluation, scale: str, target: Any, shuffled: np.ndarray) -> tuple[Answer, list[int]]:
    """How to read the model's outputs, and the positions of the classes to follow."""
    answer, table, classes = evaluation.scorer.answer, evaluation.data, evaluation.classes
    if scale == "auto" and answer.readout.kind == "margin":
        scale = "margin"
    if scale not in ("auto", answer.readout.scale):
        answer = evaluation.predictor.answer(next(table.batches(table.take(shuffled[:1])))[1], None, scale)
    if target is not None and not classes:
        raise InputError(f"{evaluation.model.name} predicts one number, so there is no target to choose.")
    if target is not None:
        return answer, [target_position(target, classes, evaluation.model)]
    if evaluation.task in ("binary", "regression"):
        return answer, [evaluation.positive if classes else 0]
    if len(classes) <= _TARGETS:
        return answer, list(range(len(classes)))
    means = evaluation.answers_for(shuffled[:_SCREENED_ROWS]).scores.mean(axis=0)
    return answer, sorted(np.argsort(-means, kind="stable")[:_TARGETS].tolist())


def _leading_columns(evaluation: Evaluation, targets: list[int], shuffled: np.ndarray) -> list[int]:
    """Those that move the output most when they are taken from another row. Names and the like have no curve."""
    table = table_of(evaluation)
    distinct = np.array([len(known or ()) for known in table.categories])
    parts = np.flatnonzero(table.ordered | (distinct <= max(table.size / 2, _POINTS)))
    count = int(np.clip(evaluation.affordable_calls // (4 * max(len(parts), 1)), _FEWEST_ROWS, _SCREENED_ROWS))
    rows, donors = shuffled[:count], np.roll(shuffled, 1)[:count]

    def swapped(rows: np.ndarray, donors: np.ndarray, parts: np.ndarray) -> Any:
        return table.mix(table.members, rows, donors, parts[:, None] != np.arange(len(table.members)))

    each = np.tile(rows, len(parts)), np.tile(donors, len(parts)), parts.repeat(len(rows))
    own = evaluation.answers_for(rows).ranking
    changes = evaluation.scorer.predict(swapped, *each, own_rule=False).ranking.reshape(len(parts), *own.shape) - own
    sizes = np.abs(changes[:, :, targets]).mean(axis=(1, 2))
    order = np.argsort(-sizes, kind="stable")[:_COLUMNS]
    if not len(order):
        raise NotRun("No column holds numbers, dates or categories that repeat.")
    return parts[order[: max(1, np.sum(sizes > 1e-9 * sizes.max()))]].tolist()
