"""`review`: one document on where a model fails, what drives it, what changed, and whether a challenger is better."""

import datetime
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label
from unmask.workflows.audit.api import measure_audit
from unmask.workflows.challenger.api import measure_challenge, notes_on_both, open_challenger
from unmask.workflows.drift.api import measure_drift, without_respelling
from unmask.workflows.effects.api import measure_effects
from unmask.workflows.effects.result import Direction
from unmask.workflows.evaluation.evaluation import NotRun, open_evaluation
from unmask.workflows.evaluation.fingerprints import fingerprints
from unmask.workflows.evaluation.groups import read_groups
from unmask.workflows.explain_many.sequential import attach_partial
from unmask.workflows.fairness.api import favourable_position, measure_fairness
from unmask.workflows.importance.api import measure_importance
from unmask.workflows.performance.api import measure_performance
from unmask.workflows.questions import random_streams
from unmask.workflows.review.result import SECTIONS, Review
from unmask.workflows.slices.api import measure_slices


def review(
    model: Any,
    inputs: Any,
    labels: Any,
    train: tuple[Any, Any] | None = None,
    sensitive: Any = None,
    challenger: Any = None,
    *,
    challenger_inputs: Any = None,
    favourable: Label | None = None,
    monotone: Mapping[Any, Direction | int] | None = None,
    metadata: Any = None,
    title: str = "Model review",
    author: str = "",
    examples: bool = False,
    skip: Iterable[str] = (),
    seed: int = 0,
) -> Review:
    """Review a classifier or regressor on labelled inputs, best ones that it was not trained on.

    Args:
        inputs: A table, texts, Code, images or their paths.
        train: The training data, as (inputs, labels), for drift, overfitting, copies and privacy.
        sensitive: Columns of `inputs`, or each input's group, for fairness.
        challenger: Another model of the same inputs and labels.
        challenger_inputs: The same inputs, in the same order, where the challenger needs them in another form.
        favourable: The class that people want, for the adverse-impact ratio.
        monotone: For columns, the direction that the output must keep: "increasing" or 1, "decreasing" or -1.
        metadata: Further columns to find slices by, with a value for each input.
        examples: Whether the document may hold raw inputs, such as the worst errors.
        skip: Names of sections to leave out.
    """
    rng = random_streams(seed)[0]
    skipped = dict.fromkeys([skip] if isinstance(skip, str) else skip, "It was left out on request.")
    if unknown := set(skipped) - set(SECTIONS):
        raise InputError(f"A review has no section {listing(sorted(unknown))}. It has {listing(SECTIONS)}.")
    if labels is None:
        raise InputError("A review needs the right answer for each input. Without labels, use effects or drift.")
    with ExitStack() as stack:
        first = stack.enter_context(open_evaluation(model, inputs, labels, rng, train))
        groups = read_groups(sensitive, first.inputs, first.size)
        metadata = read_groups(metadata, first.inputs, first.size, "metadata")
        if favourable is not None:
            favourable_position(first, favourable)
        second = (
            None
            if challenger is None
            else stack.enter_context(open_challenger(first, challenger, challenger_inputs, rng))
        )
        if second is None:
            skipped.setdefault("challenger", "No challenger was given (challenger= or --challenger).")
        if train is None:
            skipped.setdefault("drift", "No training data was given to compare with (train= or --train).")
        sections: dict[str, Callable[..., Any]] = {
            "performance": lambda rng: measure_performance(first, rng),
            "importance": lambda rng: measure_importance(first, rng, seed=seed),
            "effects": lambda rng: measure_effects(first, rng, monotone=monotone, examples=examples),
            "slices": lambda rng: measure_slices(first, rng, metadata=metadata, examples=examples),
            "drift": lambda rng: measure_drift(without_respelling(first, rng), rng),
            "fairness": lambda _: measure_fairness(first, groups, favourable),
            "challenger": lambda rng: second and measure_challenge(first, second, rng, metadata, examples),
            "audit": lambda rng: measure_audit(first, rng, groups, examples=examples),
        }
        digests = fingerprints(model, first)
        if second:
            digests |= {
                f"challenger's {k}": v for k, v in fingerprints(challenger, second).items() if k in ("model", "answers")
            }
        result = Review(
            title=str(title),
            author=str(author),
            date=datetime.date.today().isoformat(),
            model=first.model.name,
            unit=first.unit,
            size=first.size,
            fingerprints=digests,
            seed=int(seed),
            skipped=dict.fromkeys(SECTIONS, "The review stopped before it.") | skipped,
        )
        for name in sorted(
            sections.keys() - skipped.keys(), key=lambda name: (name != "effects", list(SECTIONS).index(name))
        ):
            others = {key: reason for key, reason in result.skipped.items() if key != name}
            try:
                section = sections[name](random_streams(seed)[1])  # the stream that it has as a call of its own
                result = replace(result, skipped=others, **{name: section})
            except NotRun as reason:
                result = replace(result, skipped=result.skipped | {name: str(reason)})
            except ModelError as error:
                result = replace(result, skipped=result.skipped | {name: str(error)}, failed=(*result.failed, name))
            except KeyboardInterrupt as interrupt:
                attach_partial(interrupt, result)
                raise
    return replace(result, notes=tuple(notes_on_both(first.notes, second.notes if second else ())))
