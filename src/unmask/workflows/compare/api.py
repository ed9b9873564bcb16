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
from unmask.models.wrap import with_shared_foil
from unmask.workflows.compare import scores
from unmask.workflows.compare.candidates import Candidate, resolve_candidates
from unmask.workflows.compare.evaluator import SHARES, Evaluator, Measurements
from unmask.workflows.compare.result import CRITERIA, RANDOM, TESTS, Comparison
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
    handle, (rng, _) = handle_for(with_shared_foil(model, foil, target), inputs), random_streams(seed)
    whole_number("count", count)
    with handle.session():
        collection = InputCollection(handle, inputs, background, parts, rng)
        labels = None if labels is None else one_per_input(labels, inputs, len(collection), "labels")
        candidates = resolve_candidates(methods, exclude, handle, model)
        drawn = rng.choice(len(collection), min(count, len(collection)), replace=False)
        chosen = np.sort(drawn if labels is None else _with_two_classes(drawn, labels, rng)).tolist()
        evaluator = Evaluator(handle, collection, chosen, target, scale, budget, int(seed))
        classes = evaluator.predictions if labels is None else labels.iloc[chosen].tolist()
        by_method, skipped = _evaluate_all(evaluator, candidates)

    runs = list(by_method.values())
    estimates = {}
    for column in (*CRITERIA, *TESTS):
        estimate = scores.rate if column in scores.RATES else scores.mean
        estimates[column] = np.array([estimate(run.scores.get(column, [])) for run in runs])
    missing = dict(evaluator.missing)
    if reason := scores.why_no_contrastivity(classes):
        missing["contrastivity"] = reason
    else:
        estimates["contrastivity"] = np.array([scores.contrastivity(run.top_parts, classes, rng) for run in runs])
    notes = []
    if len(chosen) < len(collection):
        notes.append(f"A random {len(chosen):,} of the {len(collection):,} inputs were used.")
    if set(chosen) != set(drawn):
        notes.append("The draw lacked two inputs each of two classes, so some were exchanged.")
    untargeted = [name for name, candidate in candidates.items() if candidate.ignores_target]
    if target is None and len(set(evaluator.predictions)) > 1 and untargeted:
        notes.append(
            f"Each input was judged on its predicted class, which was not passed to {listing(untargeted)}. If it "
            "always explains one class, as shap does for a binary booster, its scores are too low: pass that class as "
            "target."
        )
    return Comparison(
        methods=tuple(by_method),
        estimates=estimates,
        missing=missing,
        skipped=skipped,
        accuracies=np.array([run.scores["descriptive_accuracy"] for run in runs]),
        shares=np.r_[0, SHARES],
        curves=np.array([np.mean(run.curves, axis=0) for run in runs]),
        measure=evaluator.measure,
        agreement=scores.agreement([run.values for run in runs]),
        examples=tuple(run.example for run in runs),
        inputs=tuple(chosen),
        seed=int(seed),
        notes=(*notes, *collection.notes),
    )


def _evaluate_all(
    evaluator: Evaluator, candidates: dict[str, Candidate]
) -> tuple[dict[str, Measurements], dict[str, str]]:
    """The measurements of each method that ran, and the error of each that did not."""
    by_method, skipped = {}, {}
    for done, (name, candidate) in enumerate(candidates.items()):
        progress.report(f"Scoring {name}", done, len(candidates))
        try:
            with progress.listening(None):
                by_method[name] = evaluator.evaluate(name, candidate)
        except (InputError, ModelError) as error:
            if name == RANDOM or len(candidates) == 2:
                raise
            skipped[name] = str(error)
    if len(by_method) == 1:
        raise InputError("No method could run. " + " ".join(f"{name}: {why}" for name, why in skipped.items()))
    return by_method, skipped


def _with_two_classes(drawn: np.ndarray, labels: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """`drawn`, with two inputs of a second class put in if it lacks them: contrastivity needs those."""
    codes = pd.factorize(labels)[0]
    if len(drawn) < 4 or np.count_nonzero(np.bincount(codes[drawn]) > 1) != 1:
        return drawn
    commonest, sizes = np.bincount(codes[drawn]).argmax(), np.bincount(codes)
    sizes[commonest] = 0
    if sizes.max() < 2:
        return drawn
    rare = rng.choice(np.flatnonzero(codes == sizes.argmax()), 2, replace=False)
    rest = drawn[codes[drawn] != sizes.argmax()]
    return np.r_[rare, rest[np.argsort(codes[rest] != commonest, kind="stable")]][: len(drawn)]
