"""Influence in a scikit-learn linear model, alone or at the end of a Pipeline."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unmask.core import progress
from unmask.core.calls import call
from unmask.core.decisions import decided_classes
from unmask.core.errors import InputError
from unmask.core.model import Model
from unmask.inputs.array.conversion import as_numpy
from unmask.inputs.table.matching import match_table
from unmask.models.function import Preprocessed, positional
from unmask.models.sklearn.estimator import Estimator
from unmask.models.sklearn.pipeline import split_pipeline
from unmask.models.sklearn.scales import thresholded
from unmask.models.wrap import wrap
from unmask.workflows.influence.estimate import Estimate, Request, check_score_count
from unmask.workflows.influence.examples import Examples
from unmask.workflows.influence.factor_cache import cached_factors, digest
from unmask.workflows.influence.linear.hessian import dense, is_sparse
from unmask.workflows.influence.linear.leave_one_out import LinearFit
from unmask.workflows.influence.linear.losses import LOGISTIC, SOFTMAX
from unmask.workflows.influence.linear.objective import has_known_objective, refitted, scores_of
from unmask.workflows.influence.targets import class_targets, numeric_targets

_MAX_SUBOPTIMALITY = 0.1  # of the squared distance between models fitted on two samples
_SLOW_REFIT = 2e6  # numbers in the training features, times outputs
_NOT_OPTIMAL = (
    "The model is not the best fit to this training data. Either it was trained on other data or with other "
    "sample weights, or its solver stopped early: scale the columns, raise max_iter, and fit it again."
)


def linear_step(model: Model) -> Any:
    """The model's last step, if its objective is known."""
    if isinstance(model, Preprocessed):
        return linear_step(model.inner)
    last = _steps(model.estimator)[1] if isinstance(model, Estimator) else None
    return last if has_known_objective(last) else None


def _steps(estimator: Any) -> tuple[list[Any], Any]:
    """As `split_pipeline`, but also inside a cut-off, which has no part in the training loss."""
    transformers, last = split_pipeline(estimator)
    if (inner := thresholded(last)) is None:
        return transformers, last
    more, last = _steps(inner)
    return transformers + more, last


def _matched(model: Any, inputs: Any, notes: list[str]) -> Any:
    inputs = as_numpy(inputs) if hasattr(inputs, "detach") else inputs
    if model.schema and isinstance(inputs, pd.DataFrame | np.ndarray):
        inputs, _, table_notes = match_table(wrap(model, allow_unseen=True), inputs, None)
        notes += table_notes
        inputs = inputs if model.schema.named else inputs.to_numpy()
    return inputs


def _features(model: Any, inputs: Any, notes: list[str]) -> Any:
    """What the last step reads."""
    inputs = _matched(model, inputs, notes)
    if isinstance(model, Preprocessed):
        return _features(model.inner, call(model, model.preprocess_batch, inputs), notes)
    transformers, last = _steps(model.estimator)
    inputs = positional(inputs)
    for transformer in transformers:
        inputs = call(model, transformer.transform, inputs)
    call(model, last.predict, inputs)  # the model's own complaint about gaps or a wrong width
    return sparse.csr_matrix(inputs, dtype=float) if is_sparse(inputs) else np.asarray(inputs, float)


def estimate_linear(model: Model, train: Examples, test: Examples | None, request: Request) -> Estimate:
    last, notes = linear_step(model), list[str]()
    classes = tuple(model.labels or ()) if hasattr(last, "classes_") else ()

    def read(examples: Examples) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
        """The features, targets, scores and answers of all examples. Without labels, the answers are the targets."""
        inputs, labels = examples.all()
        features = _features(model, inputs, notes)
        scores = scores_of(last, features)
        if classes:
            answers = decided_classes(model, positional(_matched(model, inputs, [])), classes)
            return features, answers if labels is None else class_targets(labels, classes, model), scores, answers
        if labels is None:
            raise InputError("A regressor's loss needs the true values. Pass test=(inputs, values).")
        return features, numeric_targets(labels, scores.shape[1]), scores, scores

    progress.report("Reading the training data", 0, None)
    features, truth, scores, answers = known = read(train)
    test_features, test_truth, test_scores, test_answers = read(test) if test else (item[:1] for item in known)
    check_score_count(len(test_truth), len(truth))
    weights = request.weights_for(len(truth))
    progress.report("Inverting the curvature", 0, None)
    fit = LinearFit(last, features, truth, weights)

    def identify() -> dict[str, str]:
        parameters = [dense(last.coef_), np.asarray(last.intercept_)]
        cells = features.data if is_sparse(features) else features
        return {
            "model": digest(parameters, fit.objective.ridge),
            "training set": digest([cells, truth, *([] if weights is None else [weights])]),
        }

    rng = np.random.default_rng(request.seed)
    leverage = cached_factors(request.factors, identify, lambda: {"leverage": fit.hessian.leverage(rng)})["leverage"]
    left_out, suboptimality = fit.leave_one_out(leverage)
    is_optimal = suboptimality <= _MAX_SUBOPTIMALITY
    losses, targets = fit.family.loss(scores, fit.targets), fit.targets_of(test_truth)
    labels = last.classes_[truth] if classes else truth[:, 0] if np.ndim(last.coef_) == 1 else truth

    def refit(rows: np.ndarray) -> np.ndarray:
        if classes and len(np.unique(truth[rows])) < len(classes):
            return np.full(len(test_truth), np.nan)
        retrained = refitted(last, features[rows], labels[rows], None if weights is None else weights[rows])
        return fit.family.loss(scores_of(retrained, test_features), targets)

    def losses_of(other: Any) -> np.ndarray:
        if test is None or linear_step(handle := wrap(other)) is None:
            raise InputError("retrain must return a fitted model of the same kind as the one that is explained.")
        return fit.family.loss(scores_of(linear_step(handle), _features(handle, test.all().inputs, [])), targets)

    if not isinstance(model, Estimator) or _steps(model.estimator)[0]:
        notes.append("The preprocessing is held as it was fitted: only the last step learns without an example.")
    if fit.objective.fixes_zeros:
        notes.append("Coefficients that are zero are held at zero, though leaving an example out could free one.")
    if not fit.hessian.exact:
        notes.append("The model is too large to factorise, so each example's leverage was estimated by sampling.")
    tests = len(test_truth) if test else 0
    return Estimate(
        "exact",
        fit.family.name,
        fit.effects(test_features, test_truth) if test else np.zeros((0, len(truth))),
        fit.family.loss(test_scores, targets)[:tests],
        losses,
        np.maximum(fit.family.loss(left_out, fit.targets) - losses, 0) if request.self_influence else None,
        (test_truth, test_answers),
        (truth, answers),
        classes,
        losses_of,
        refit,
        slow_refits=features.size * scores.shape[1] > _SLOW_REFIT,
        exact=fit.hessian.exact and not fit.objective.fixes_zeros and is_optimal,
        is_log_probability=fit.family is SOFTMAX or (fit.family is LOGISTIC and scores.shape[1] == 1),
        is_sigmoid_loss=fit.family is LOGISTIC,
        doubt="" if is_optimal else _NOT_OPTIMAL,
        notes=list(dict.fromkeys(notes)),
        settings={"weights": int(fit.hessian.penalty.size)},
    )
