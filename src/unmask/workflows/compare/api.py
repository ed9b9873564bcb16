"""Score explanation methods on one model and its inputs (Ganz et al. 2021; Warnecke et al. 2020)."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Label
from unmask.inputs.collection import InputCollection, unbatch
from unmask.inputs.labels import one_per_input
from unmask.models.wrap import with_foil
from unmask.workflows.compare import scores
from unmask.workflows.compare.candidates import entrants, untold
from unmask.workflows.compare.result import CRITERIA, RANDOM, TESTS, Comparison
from unmask.workflows.compare.trials import SHARES, Trials
from unmask.workflows.questions import handle_for, random_streams


def compare(
    model: Any,
    inputs: Any,
    methods: Iterable[Any] | Mapping[str, Any] | None = None,
    background: Any = None,
    labels: Any = None,
    target: Label | None = None,
    scale: str = "auto",
    parts: Any = None,
    budget: int | None = None,
    count: int = 30,
    seed: int = 0,
    exclude: Iterable[str] = (),
    foil: Any = None,
) -> Comparison:
    """Run methods on the same inputs, and score them beside random values. Other arguments are as for `explain`.

    Args:
        methods: Names, configured methods or your own functions, in a list or in a dict by name. By default all that
            suit the model. A function takes `(x)` or `(model, x)`, and `target` if it has such a parameter, and
            returns values as `unmask.check` takes them.
        labels: The inputs' true classes, by which contrastivity groups them; by default the predicted ones.
        count: The most inputs to use; more are sampled.
        exclude: Names of methods to leave out of the default ones.
    """
    inputs = unbatch(inputs)
    handle, (rng, _) = handle_for(with_foil(model, foil), inputs), random_streams(seed)
    whole_number("count", count)
    with handle.session():
        given = InputCollection(handle, inputs, background, parts, rng)
        labels = None if labels is None else one_per_input(labels, inputs, len(given), "labels")
        field = entrants(methods, exclude, handle, model)
        drawn = rng.choice(len(given), min(count, len(given)), replace=False)
        chosen = np.sort(drawn if labels is None else _with_two_classes(drawn, labels, rng)).tolist()
        trials = Trials(handle, given, chosen, target, scale, budget, int(seed))
        classes = trials.predictions if labels is None else labels.iloc[chosen].tolist()
        records, skipped = {}, {}
        for done, (name, entrant) in enumerate(field.items()):
            progress.report(f"Scoring {name}", done, len(field))
            try:
                with progress.listening(None):
                    records[name] = trials.run(name, entrant)
            except (InputError, ModelError) as error:
                if name == RANDOM or len(field) == 2:
                    raise
                skipped[name] = str(error)
    if len(records) == 1:
        raise InputError("No method could run. " + " ".join(f"{name}: {why}" for name, why in skipped.items()))

    estimates = {}
    for column in (*CRITERIA, *TESTS):
        estimate = scores.rate if column in scores.RATES else scores.mean
        estimates[column] = np.array([estimate(record.measured.get(column, [])) for record in records.values()])
    missing = dict(trials.missing)
    if (why := scores.no_contrast(classes)) is None:
        estimates["contrastivity"] = np.array([scores.contrast(own.leaders, classes, rng) for own in records.values()])
    else:
        missing["contrastivity"] = why
    sampled = (f"A random {len(chosen):,} of the {len(given):,} inputs were used.",) * (len(chosen) < len(given))
    if set(chosen) != set(drawn):
        sampled += ("The draw lacked a second class, so two inputs of one were put in.",)
    if target is None and len(set(trials.predictions)) > 1 and (own := untold(field)):
        sampled += (
            f"Each input was judged on its predicted class, which {listing(own)} was not told. If it always explains "
            "one class, as shap does for a binary booster, its scores are too low: pass that class as target.",
        )
    return Comparison(
        methods=tuple(records),
        estimates=estimates,
        missing=missing,
        skipped=skipped,
        accuracies=np.array([own.measured["descriptive_accuracy"] for own in records.values()]),
        shares=np.r_[0, SHARES],
        curves=np.array([np.mean(own.curves, axis=0) for own in records.values()]),
        measure=trials.measure,
        agreement=scores.agreement([own.values for own in records.values()]),
        examples=tuple(own.example for own in records.values()),
        inputs=tuple(chosen),
        seed=int(seed),
        notes=sampled + given.notes,
    )


def _with_two_classes(drawn: np.ndarray, labels: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """A small draw misses a rare class, and then nothing can be contrasted."""
    kinds = pd.factorize(labels)[0]
    if len(drawn) < 4 or np.count_nonzero(np.bincount(kinds[drawn]) > 1) != 1:
        return drawn
    usual, sizes = np.bincount(kinds[drawn]).argmax(), np.bincount(kinds)
    sizes[usual] = 0
    if sizes.max() < 2:
        return drawn
    rare = rng.choice(np.flatnonzero(kinds == sizes.argmax()), 2, replace=False)
    rest = drawn[kinds[drawn] != sizes.argmax()]
    return np.r_[rare, rest[np.argsort(kinds[rest] != usual, kind="stable")]][: len(drawn)]
