"""A shallow tree that copies any model of tables, measured on rows that it never saw."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from unmask.core.answer import Answer
from unmask.core.calls import call
from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.core.predictor import Predictor
from unmask.glassbox.tracing import trees
from unmask.glassbox.tracing.arithmetic import format_number, input_names
from unmask.glassbox.tracing.result import Depth, Fidelity
from unmask.inputs.table.matching import match_table
from unmask.numerics.intervals import wilson_interval
from unmask.report.steps import Step
from unmask.report.words import count, percent

_MIN_ROWS, _MAX_ROWS, _HELD_OUT = 30, 20_000, 0.3
_CATEGORIES, _COMPARED = 30, 6
_SHUFFLED, _ROUNDING = 2048, 1e-6


def fit_surrogate(
    model: Model, batch: Any, background: Any, answer: Answer, targeted: bool, depth: int, rng: np.random.Generator
) -> dict[str, Any]:
    if np.ndim(batch) != 2:
        raise InputError("A surrogate tree needs rows of a table. For any other input, use unmask.explain.")
    row, rows = (data.detach().cpu().numpy() if hasattr(data, "detach") else data for data in (batch, background))
    table, others, _ = match_table(model, row, rows)
    table = table.take(np.r_[rng.permutation(others)[:_MAX_ROWS], others])  # the traced row stays last
    held_out, fitted, distinct = _split(table, rng)
    classifies = answer.readout.kind != "raw"
    truth, labels = _answers(model, table, batch, answer, targeted)
    features, matrix, origins = _encode(table)

    kind, seed = DecisionTreeClassifier if classifies else DecisionTreeRegressor, int(rng.integers(2**31))

    def fit_tree(max_depth: int) -> Any:
        return kind(max_depth=max_depth, min_samples_leaf=2, random_state=seed).fit(matrix[fitted], truth[fitted])

    # A column that the model ignores can stand in for one that it uses, so each in the tree gets a permutation test.
    tested: set[int] = set()
    sample = fitted[:_SHUFFLED]
    while untested := set(origins[fit_tree(depth).feature_importances_ > 0].tolist()) - tested:
        for column in sorted(untested):
            shuffled = table.iloc[sample].copy()
            shuffled.isetitem(column, table.iloc[rng.permutation(sample), column].array)
            changes = _answers(model, shuffled, batch, answer, targeted)[0] - truth[sample]
            if np.abs(changes).max() <= _ROUNDING * np.ptp(truth):
                matrix[:, origins == column] = 0
        tested |= untested
    candidates = [fit_tree(max_depth) for max_depth in range(1, max(depth, _COMPARED) + 1)]
    scores = [trees.agreement(truth[held_out], tree.predict(matrix[held_out]), classifies) for tree in candidates]
    depths = [Depth(index + 1, *trees.size(tree.tree_), scores[index]) for index, tree in enumerate(candidates)]

    surrogate = candidates[depth - 1]
    leaf, steps, rule = trees.decision_path(surrogate.tree_, features, matrix[-1])
    guesses, prediction = surrogate.predict(matrix[held_out]), surrogate.predict(matrix[-1:])[0]
    tree_answer = labels[prediction] if classifies else float(prediction)
    in_leaf = truth[held_out][surrogate.apply(matrix[held_out]) == leaf]
    detail = f"It covers {count(len(in_leaf), 'held-out row')}."
    if len(in_leaf) and classifies:
        detail += f" The model gives this answer for {percent(np.mean(in_leaf == prediction))} of them."
    elif len(in_leaf):
        detail += f" On them it misses the model by {format_number(np.abs(in_leaf - prediction).mean())} on average."
    steps.append(Step("The rule", detail, f"IF {rule} THEN {tree_answer if classifies else format_number(prediction)}"))

    if classifies:
        interval = wilson_interval(scores[depth - 1] * distinct, distinct)[1:]
        baseline = np.bincount(truth[held_out]).max() / len(held_out)
    else:
        draws = (rng.integers(len(held_out), size=distinct) for _ in range(200))
        resampled = [trees.agreement(truth[held_out][draw], guesses[draw], False) for draw in draws]
        interval, baseline = tuple(np.quantile(resampled, [0.025, 0.975])), 0.0
    fidelity = Fidelity(scores[depth - 1], interval, len(held_out), baseline, tree_answer)
    fields = {"form": "surrogate", "steps": steps, "depths": depths, "fidelity": fidelity}
    return fields | ({"prediction": labels[truth[-1]]} if classifies else {})


def _split(table: pd.DataFrame, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
    """Held-out rows, rows to fit, and how many of the first are distinct. Copies of a row stay together."""
    groups, distinct = pd.factorize(pd.util.hash_pandas_object(table.iloc[:-1], index=False))
    if len(distinct) < _MIN_ROWS:
        raise InputError(
            f"The background has {count(len(distinct), 'distinct row')}, too few to fit a surrogate tree and "
            f"measure it. Pass at least {_MIN_ROWS}."
        )
    apart = round(_HELD_OUT * len(distinct))
    held = rng.permutation(len(distinct))[groups] < apart
    return np.flatnonzero(held), np.flatnonzero(~held), apart


def _answers(
    model: Model, table: pd.DataFrame, like: Any, answer: Answer, targeted: bool
) -> tuple[np.ndarray, tuple[Any, ...]]:
    """The model's number for each row, or the position of its class among the labels that come with it."""

    def batch(start: int) -> Any:
        rows = table.iloc[start : start + 2048].reset_index(drop=True).copy()
        if isinstance(like, pd.DataFrame):
            return rows
        return like.new_tensor(rows.to_numpy()) if hasattr(like, "new_tensor") else rows.to_numpy(copy=True)

    starts, readout = range(0, len(table), 2048), answer.readout
    if model.decide and readout.kind != "raw" and not answer.multi_label:
        decided = np.concatenate([np.ravel(call(model, model.decide, batch(start))) for start in starts])
        chosen = pd.Index(answer.labels).get_indexer(pd.Index(decided))
    else:
        outputs = np.vstack([Predictor(model).outputs(rows, len(rows), answer) for rows in map(batch, starts)])
        if not np.isfinite(outputs).all():
            raise ModelError(f"{model.name} returned NaN or infinity for some background rows. Leave those out.")
        if readout.kind == "raw":
            return readout(outputs), ()
        if answer.multi_label:
            return readout.wins(outputs).astype(int), (f"not {answer.target}", answer.target)
        chosen = np.argmax([replace(readout, index=index).wins(outputs) for index in range(len(answer.labels))], axis=0)
    if targeted and len(answer.labels) > 2:
        return (chosen == readout.index).astype(int), (f"not {answer.target}", answer.target)
    return chosen, answer.labels


def _encode(table: pd.DataFrame) -> tuple[list[trees.Feature], np.ndarray, np.ndarray]:
    """Numbers as they are, and an indicator for each common category; and each feature's column in the table."""
    features, columns, origins, largest = [], [], [], 1e30
    for position, title in enumerate(input_names(table, table.shape[1])):
        column = table.iloc[:, position]
        if column.dtype.kind in "fiu":
            features.append(trees.Feature(title, fill=np.nan if column.hasnans else None))
            origins.append(position)
            columns.append(column.to_numpy(float, na_value=np.nan).clip(-largest, largest))
            continue
        texts = column.astype(str).where(column.notna(), "missing")
        for category in texts.value_counts().index[:_CATEGORIES]:
            features.append(trees.Feature(title, category, fill=float(category == "missing")))
            origins.append(position)
            columns.append((texts == category).to_numpy(float))
    return features, np.column_stack(columns), np.array(origins)
