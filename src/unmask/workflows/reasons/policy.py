"""Settle all that rows share, so that a row's reasons depend on no other row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unmask.core.arguments import seed_of, whole_number
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label, Model
from unmask.core.predictor import Predictor
from unmask.core.read_answer import read_answer
from unmask.inputs.table.parts import TableRows
from unmask.workflows.contrast import other_decision_rows
from unmask.workflows.counterfactuals.unread import unread_columns
from unmask.workflows.reasons.advice import advice_limits
from unmask.workflows.reasons.catalogue import Catalogue
from unmask.workflows.reasons.wording import Entry

MAX_COUNT = 100
_FEW_REFERENCES = 20


@dataclass(frozen=True)
class Options:
    """The arguments of `reasons`, with the wording read."""

    adverse: Label | None
    count: int
    wording: list[Entry]
    barred: list[Any]
    parts: Any
    scale: str
    advice: bool | Mapping[str, Any]
    budget: int | None
    seed: int


@dataclass(frozen=True)
class Policy:
    #: The fields of a Reasons that are the same for any rows.
    fields: dict[str, Any]
    count: int
    budget: int | None
    groups: dict[str, list[Any]]
    #: The background, matched to the model, and the positions of its rows that got another decision.
    background: pd.DataFrame
    references: np.ndarray
    #: The background's other columns, for the advice.
    unread: pd.DataFrame
    #: The arguments for `counterfactuals`, or None for no advice.
    advice: dict[str, Any] | None
    notes: tuple[str, ...]


def make_policy(model: Model, rows: Any, background: Any, unread: Iterable[Any], options: Options) -> Policy:
    """`rows` only show what the columns are. `unread` are names that the model may not read."""
    count, seed = whole_number("count", options.count, 1, MAX_COUNT), seed_of(options.seed)
    if options.budget is not None:
        whole_number("budget", options.budget)
    matched, index = TableRows(model, rows, background, "column"), getattr(background, "index", None)
    background, extra = matched.background, unread_columns(background, matched.frame.columns)
    if matched.index_use.index is not None and isinstance(index, pd.Index):
        background = background.set_axis(index)
    predictor = Predictor(model)
    answer = predictor.answer(background.iloc[:1], None, options.scale, classes=True)
    if answer.readout.kind == "raw":
        raise ModelError(
            f"{model.name} gives a number, not a decision. If that is a probability, state its cut-off with "
            "unmask.wrap(model, threshold=0.2) or --threshold. Otherwise pass a function that returns one."
        )
    if answer.multi_label:
        raise ModelError(
            f"{model.name} decides on several labels at once. Pass a function that returns the probability of one, "
            "with its cut-off: unmask.wrap(function, threshold=0.5)."
        )
    if options.adverse is None:
        raise InputError(
            f"Say which decision is the adverse one, with adverse= or --adverse: {listing(answer.labels)}."
        )
    # Of three classes, one's margin can rise while its probability falls, because another's rises more.
    by_probability = options.scale == "auto" and len(answer.labels) > 2 and answer.probabilities
    scale = "probability" if by_probability else options.scale
    # Inside a cut-off or a sigmoid calibration lie the model's own log-odds, on which the values can be exact.
    inner = model.inner_scale is not None and model.inner_scale.name == "log-odds"
    answer = read_answer(model, background.iloc[:1], options.adverse, scale, classes=True, inner=inner)
    others = other_decision_rows(predictor, answer, background, answer.target)
    if not len(others):
        raise InputError(
            f"The model answers {listing([answer.target])} for all {len(background):,} background rows, so there is "
            "no other decision to compare with. Add rows that got one, or check which class is adverse."
        )

    trained_on = model.schema.trained_on if model.schema else ()
    unread = [*unread, *trained_on]
    catalogue = Catalogue(background, matched.frame, unread, extra, options.parts, options.wording, options.barred)
    if all(reason.barred for reason in catalogue.reasons):
        raise InputError("Every column is barred, so no reason could be given. Bar fewer.")
    notes = [*matched.notes, *catalogue.notes]  # the rows are later matched to this background, as it is by then
    if len(others) < _FEW_REFERENCES:
        notes.append(
            f"Only {len(others)} of the background rows got another decision, so the reasons depend on those few. "
            "Pass a larger background."
        )
    fields = {
        "model": model.name,
        "labels": answer.labels,
        "adverse": answer.target,
        "cutoff": answer.cutoff,
        "scale": answer.readout.scale,
        "catalogue": catalogue.reasons,
        "references": len(others),
        "background_rows": len(background),
        "seed": seed,
    }
    barred = [column for reason in catalogue.reasons if reason.barred for column in catalogue.groups[reason.text]]
    advice = advice_limits(options.advice, [*barred, *catalogue.unread_barred])
    return Policy(fields, count, options.budget, catalogue.groups, background, others, extra, advice, tuple(notes))
