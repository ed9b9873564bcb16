"""Shapley values of a table's rows, against a background that depends on the data alone."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from unmask.core.protocols import is_structured
from unmask.core.question import Question
from unmask.core.structure import StructureError
from unmask.core.threads import thread_count
from unmask.inputs.table.parts import TableParts
from unmask.methods.shapley.structural import Solver, solve
from unmask.workflows.evaluation.evaluation import Evaluation
from unmask.workflows.evaluation.mixing import marginal_gains, table_of

BACKGROUND_ROWS = 64
_TERMS = 2e7  # rows times leaves, for exact values
_COMPILED_ROWS, _FEWEST_ROWS = 100, 8


class Attributions(NamedTuple):
    #: The first of the rows that were asked for: all of them, unless that would take too long.
    rows: np.ndarray
    #: (rows, parts). A row's values add up to its score, less the background's mean.
    values: np.ndarray
    #: (rows, parts) standard errors; None where the values are exact.
    errors: np.ndarray | None
    #: For each row, the position of the class or label that is explained; 0 for a regressor.
    targets: np.ndarray
    scale: str
    parts: tuple[str, ...]


class _Route(NamedTuple):
    #: From rows to their values and any errors.
    solve: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | None]]
    scale: str
    most_rows: int


def shapley_values(
    evaluation: Evaluation,
    rows: np.ndarray,
    targets: np.ndarray | int | None = None,
    scale: Literal["auto", "output"] = "auto",
    members: dict[str, list[int]] | None = None,
) -> Attributions:
    """The values of the first of `rows`, as many as take about a second. No row is worked out twice.

    Args:
        rows: Positions in the evaluation's data. Put those that matter first, or shuffle them.
        targets: By default the positive of two classes, and otherwise each row's likeliest.
        scale: "auto" is the one on which trees or terms add up exactly, such as log-odds. "output" is that of
            `Answers.ranking`, on which two models can be compared.
        members: Each part's columns, if not the table's own parts.
    """
    members = members or table_of(evaluation).parts
    key = ("shapley", scale, repr(members))
    if key not in evaluation.cache:
        evaluation.cache[key] = _Attributor(evaluation, scale, members)
    if targets is None:
        targets = evaluation.positive if evaluation.task == "binary" else evaluation.answers_for(rows).ranking.argmax(1)
    attributor: _Attributor = evaluation.cache[key]
    return attributor(rows, np.broadcast_to(targets, len(rows)))


def background_of(evaluation: Evaluation) -> np.ndarray:
    """The positions of the background among the inputs."""
    return np.sort(np.random.default_rng(0).permutation(evaluation.size)[:BACKGROUND_ROWS])


class _Attributor:
    def __init__(self, evaluation: Evaluation, scale: str, members: dict[str, list[int]]) -> None:
        self._evaluation, self._table, self._scale, self._members = evaluation, table_of(evaluation), scale, members
        self._background = background_of(evaluation)
        self._structured = is_structured(evaluation.model) and not self._table.reads_index
        self._routes: dict[int, _Route] = {}
        self._known: dict[tuple[int, int], tuple[np.ndarray, np.ndarray | None]] = {}

    def __call__(self, rows: np.ndarray, targets: np.ndarray) -> Attributions:
        if self._structured:
            with suppress(StructureError):
                return self._attributions(rows, targets, self._from_structure)
            self._structured, self._routes, self._known = False, {}, {}
        return self._attributions(rows, targets, self._from_predictions)

    def _attributions(self, rows: np.ndarray, targets: np.ndarray, plan: Callable[[int], _Route]) -> Attributions:
        def route(target: int) -> _Route:
            if target not in self._routes:
                self._routes[target] = plan(target)
            return self._routes[target]

        first = route(int(targets[0]) if len(rows) else 0)
        rows, targets = rows[: first.most_rows], np.array(targets[: first.most_rows])
        keys = list(zip(rows.tolist(), targets.tolist(), strict=True))
        new = np.array([key for key in dict.fromkeys(keys) if key not in self._known], int).reshape(-1, 2)
        for target in np.unique(new[:, 1]).tolist():
            chosen = new[new[:, 1] == target, 0]
            values, errors = route(target).solve(chosen)
            for i, row in enumerate(chosen.tolist()):
                self._known[row, target] = values[i], None if errors is None else errors[i]
        found = [self._known[key] for key in keys]
        values = np.reshape([pair[0] for pair in found], (len(rows), len(self._members)))
        errors = np.array([pair[1] for pair in found]) if found and found[0][1] is not None else None
        return Attributions(rows, values, errors, targets, first.scale, tuple(self._members))

    @property
    def _output_scale(self) -> str:
        readout = self._evaluation.scorer.answer.readout
        return "margin" if readout.kind == "margin" else readout.scale

    def _from_structure(self, target: int) -> _Route:
        evaluation, table = self._evaluation, self._table
        parts = TableParts(table.take(np.r_[self._background, 0]), self._members, (), None, True)
        labels = evaluation.scorer.answer.labels
        scale = "auto" if self._scale == "auto" else self._output_scale
        question = Question(evaluation.model, parts, labels[target] if labels else None, scale, one_of_many=True)
        solver = solve(question, np.random.default_rng(0), thread_count())

        def estimates(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
            def scores() -> np.ndarray:
                return question.read(evaluation.predictor.outputs(table.take(rows), len(rows), question.answer))

            return solver.estimates(table.take(rows), scores)[:2]

        most = int(_TERMS / max(solver.terms, 1)) if isinstance(solver, Solver) else _COMPILED_ROWS
        return _Route(estimates, question.answer.readout.scale, max(most, _FEWEST_ROWS))

    def _from_predictions(self, target: int) -> _Route:
        """Each background row turns into the row in one order of the parts, and in its reverse."""
        evaluation, table, background = self._evaluation, self._table, self._background
        members = list(self._members.values())
        ranks = np.random.default_rng(0).permuted(np.tile(np.arange(len(members)), (len(background), 1)), axis=1)
        ranks, donors = np.vstack([ranks, len(members) - 1 - ranks]), np.tile(background, 2)

        def mix(*arguments: np.ndarray) -> np.ndarray:
            return evaluation.scorer.predict(partial(table.mix, members), *arguments, own_rule=False).ranking[
                :, [target]
            ]

        def estimates(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rows, others = np.repeat(chosen, len(donors)), np.tile(donors, len(chosen))
            ends = np.stack([evaluation.answers_for(end).ranking[:, [target]] for end in (others, rows)])
            if table.reads_index:  # which is held fixed
                ends[0] = mix(rows, others, np.zeros((len(rows), len(members)), bool))
            orders = np.tile(ranks, (len(chosen), 1))
            gains = marginal_gains(mix, rows, others, table.differs(members, rows, others), orders, ends)
            forwards, backwards = gains.reshape(len(chosen), 2, len(background), -1).swapaxes(0, 1)
            # Taking the two orders for independent overstates the error, as their errors mostly cancel.
            errors = np.sqrt(np.square(forwards - backwards).sum(axis=1)) / len(donors)
            return (forwards + backwards).mean(axis=1) / 2, errors

        most = evaluation.affordable_calls // (len(donors) * len(members))
        return _Route(estimates, self._output_scale, max(most, _FEWEST_ROWS))
