"""Influence in a scikit-learn linear model, alone or at the end of a Pipeline."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from unmask.core import progress
from unmask.core.calls import call
from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.inputs.table.matching import match_table
from unmask.models.function import Preprocessed, positional
from unmask.models.sklearn.estimator import Estimator
from unmask.models.sklearn.pipeline import fitted_estimator, last_step
from unmask.models.wrap import wrap
from unmask.workflows.influence.estimate import Estimate, Request, limit_scores
from unmask.workflows.influence.examples import Batch, Examples, as_numpy, numbers, positions
from unmask.workflows.influence.factor_cache import digest, remembered
from unmask.workflows.influence.linear.hessian import dense, is_sparse
from unmask.workflows.influence.linear.leave_one_out import LinearFit
from unmask.workflows.influence.linear.losses import SOFTMAX
from unmask.workflows.influence.linear.objective import is_readable, refitted, scores_of

_ADRIFT = 0.1  # of the squared distance between models fitted on two samples
_HEAVY = 2e6  # numbers in the training features, times outputs


def linear_step(model: Model) -> Any:
    """The model's last step, if its objective is known."""
    if isinstance(model, Preprocessed):
        return linear_step(model.inner)
    last = last_step(model.estimator) if isinstance(model, Estimator) else None
    return last if is_readable(last) else None


def _features(model: Any, inputs: Any, notes: list[str]) -> Any:
    """What the last step reads."""
    inputs = as_numpy(inputs) if hasattr(inputs, "detach") else inputs
    if model.schema and isinstance(inputs, pd.DataFrame | np.ndarray):
        inputs, _, said = match_table(wrap(model, allow_unseen=True), inputs, None)
        notes += said
        inputs = inputs if model.schema.named else inputs.to_numpy()
    if isinstance(model, Preprocessed):
        return _features(model.inner, call(model, model.preprocess_batch, inputs), notes)
    step, inputs = fitted_estimator(model.estimator), positional(inputs)
    while isinstance(step, Pipeline):
        for _, own in step.steps[:-1]:
            inputs = call(model, own.transform, inputs) if hasattr(own, "transform") else inputs
        step = fitted_estimator(step[-1])
    call(model, step.predict, inputs)  # the model's own complaint about gaps or a wrong width
    return sparse.csr_matrix(inputs, dtype=float) if is_sparse(inputs) else np.asarray(inputs, float)


def trace_linear(model: Model, train: Examples, test: Examples | None, request: Request) -> Estimate:
    last, notes = linear_step(model), list[str]()
    classes = tuple(model.labels or ()) if hasattr(last, "classes_") else ()

    def answers(scores: np.ndarray) -> np.ndarray:
        return scores if not classes else scores.argmax(axis=1) if scores.shape[1] > 1 else 1 * (scores[:, 0] > 0)

    def read(batch: Batch) -> tuple[Any, np.ndarray, np.ndarray]:
        features = _features(model, batch.inputs, notes)
        scores = scores_of(last, features)
        if batch.labels is None:
            if not classes:
                raise InputError("A regressor's loss needs the true values. Pass test=(inputs, values).")
            return features, answers(scores), scores
        truth = positions(batch.labels, classes, model) if classes else numbers(batch.labels, scores.shape[1])
        return features, truth, scores

    progress.report("Reading the training data", 0, None)
    features, truth, scores = read(train.whole or train.first(2**40))
    queries, wanted, given = read(test.whole or test.first(2**40)) if test else (features[:1], truth[:1], scores[:1])
    limit_scores(len(wanted), len(truth))
    weights = request.weights_for(len(truth))
    progress.report("Inverting the curvature", 0, None)
    fit = LinearFit(last, features, truth, weights)

    def identify() -> dict[str, str]:
        own = [dense(last.coef_), np.asarray(last.intercept_)]
        cells = features.data if is_sparse(features) else features
        return {
            "model": digest(own, fit.objective.ridge),
            "training set": digest([cells, truth, *([] if weights is None else [weights])]),
        }

    rng = np.random.default_rng(request.seed)
    leverage = remembered(request.factors, identify, lambda: {"leverage": fit.curvature.leverage(rng)})["leverage"]
    left_out, adrift = fit.settle(leverage)
    losses, targets = fit.family.loss(scores, fit.targets), fit.targets_of(wanted)
    labels = last.classes_[truth] if classes else truth[:, 0] if np.ndim(last.coef_) == 1 else truth

    def refit(rows: np.ndarray) -> np.ndarray:
        if classes and len(np.unique(truth[rows])) < len(classes):
            return np.full(len(wanted), np.nan)
        again = refitted(last, features[rows], labels[rows], None if weights is None else weights[rows])
        return fit.family.loss(scores_of(again, queries), targets)

    def losses_of(other: Any) -> np.ndarray:
        if test is None or linear_step(handle := wrap(other)) is None:
            raise InputError("retrain must return a fitted model of the same kind as the one that is explained.")
        inputs = (test.whole or test.first(2**40)).inputs
        return fit.family.loss(scores_of(linear_step(handle), _features(handle, inputs, [])), targets)

    if last is not getattr(model, "estimator", None):
        notes.append("The preprocessing is held as it was fitted: only the last step learns without an example.")
    if fit.objective.pins:
        notes.append("Coefficients that are zero are held at zero, though leaving an example out could free one.")
    if not fit.curvature.exact:
        notes.append("The model is too large to factorise, so each example's leverage was estimated by sampling.")
    doubt = (
        "The model is not the best fit to this training data. Either it was trained on other data or with other "
        "sample weights, or its solver stopped early: scale the columns, raise max_iter, and fit it again."
    )
    asked = len(wanted) if test else 0
    return Estimate(
        "exact",
        fit.family.name,
        fit.effects(queries, wanted) if test else np.zeros((0, len(truth))),
        fit.family.loss(given, targets)[:asked],
        losses,
        np.maximum(fit.family.loss(left_out, fit.targets) - losses, 0) if request.own else None,
        (wanted, answers(given)),
        (truth, answers(scores)),
        classes,
        losses_of,
        refit,
        heavy=features.size * scores.shape[1] > _HEAVY,
        exact=fit.curvature.exact and not fit.objective.pins and adrift <= _ADRIFT,
        one_chance=fit.family is SOFTMAX or (fit.family.name == "log loss" and scores.shape[1] == 1),
        doubt=doubt * bool(adrift > _ADRIFT),
        notes=list(dict.fromkeys(notes)),
        settings={"weights": int(fit.curvature.penalty.size)},
    )
