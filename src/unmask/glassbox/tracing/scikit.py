"""The steps of scikit-learn's trees, linear models and perceptrons."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.linear_model import GammaRegressor, Perceptron, PoissonRegressor, TweedieRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.tree import BaseDecisionTree

from unmask.core.answer import Answer
from unmask.glassbox.tracing import arithmetic, origins, trees
from unmask.glassbox.tracing.arithmetic import Untraceable, format_number, verify
from unmask.glassbox.tracing.result import MOST_SHOWN, Layer
from unmask.models.sklearn.estimator import Estimator
from unmask.models.sklearn.pipeline import split_pipeline
from unmask.report.steps import Step
from unmask.report.words import name, percent, series

OTHER_KIND = "it is not a decision tree, a linear model or a network of dense layers"
_ROUNDING = 1e-5  # a model may work in float32
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": np.asarray,
    "relu": lambda sums: np.maximum(sums, 0),
    "tanh": np.tanh,
    "logistic": expit,
    "softmax": softmax,
    "exp": np.exp,
}


def trace_estimator(model: Estimator, batch: Any, answer: Answer) -> dict[str, Any]:
    stages, estimator = split_pipeline(model.estimator)
    if isinstance(estimator, BaseDecisionTree):
        method: Any = _tree
    elif isinstance(estimator, MLPClassifier | MLPRegressor):
        method = _network
    elif hasattr(estimator, "decision_function_shape") and len(getattr(estimator, "classes_", ())) > 2:
        raise Untraceable("it takes a vote between each pair of classes")
    elif hasattr(estimator, "coef_") and hasattr(estimator, "intercept_"):
        method = _linear
    else:
        raise Untraceable(OTHER_KIND)
    inputs = batch.to_numpy() if model.schema and not model.schema.named and hasattr(batch, "columns") else batch
    names, values = _transform(stages, inputs, batch)
    columns: list[Any]
    columns, note = origins.features_of(stages, batch, names)
    if method is not _tree:
        # A scaler leaves only a long sum's rounding error of a value at its centre, such as an imputed mean.
        noise = [64 * arithmetic.EPSILON * abs(column.shift / column.scale) for column in columns]
        columns, note, values = names, origins.AS_PREPARED, np.where(np.abs(values) < noise, 0.0, values)
    fields = method(estimator, columns, values, answer, lambda head: getattr(model.estimator, head)(inputs))
    if stages:
        passes = series([type(stage).__name__ for stage in stages])
        fields["steps"].insert(0, Step("Prepare the input", f"It passes through {passes}. {note}"))
    return fields


def _transform(stages: list[Any], inputs: Any, batch: Any) -> tuple[list[str], np.ndarray]:
    """The names and values of the columns that a Pipeline's final estimator gets."""
    names: Any = arithmetic.input_names(batch, batch.shape[1]) if hasattr(batch, "columns") else None
    for stage in stages:
        inputs = stage.transform(inputs)
        try:
            names = stage.get_feature_names_out(None if hasattr(stage, "feature_names_in_") else names)
        except (AttributeError, ValueError):
            names = None
    values = np.asarray(inputs.toarray() if hasattr(inputs, "toarray") else inputs, dtype=float).ravel()
    if names is None or len(set(names)) != len(values):
        names = arithmetic.numbered("feature " if stages else "x", len(values))
    bare = [str(column).partition("__")[2] for column in names]  # without the name of a ColumnTransformer's branch
    branched = any(hasattr(stage, "transformers_") for stage in stages)
    return bare if branched and all(bare) and len(set(bare)) == len(bare) else list(map(str, names)), values


def _tree(
    estimator: Any, features: list[trees.Feature], values: np.ndarray, answer: Answer, call_model: Callable[[str], Any]
) -> dict[str, Any]:
    tree, classifies, index = estimator.tree_, hasattr(estimator, "classes_"), answer.readout.index
    if classifies and estimator.n_outputs_ > 1:
        raise Untraceable("it gives several classes at once")
    leaf, steps, rule = trees.decision_path(tree, features, values)
    leaf_value = tree.value[leaf].ravel()
    if classifies:
        error = verify(leaf_value / leaf_value.sum(), call_model("predict_proba"), 1e-9)
        answers = replace(answer.readout, kind="probability").choices(tree.value[:, 0])
        answers[leaf] = answer.labels.index(answer.prediction)  # the model decides a tie with its cut-off
        then = f"{answer.prediction} ({percent(leaf_value[answers[leaf]])})"
    else:
        error, then = verify(leaf_value, call_model("predict"), 0), format_number(leaf_value[index])
        answers = tree.value[:, index, 0]
    steps.append(Step("The rule", "All the conditions of the path together.", f"IF {rule} THEN {then}"))
    if answer.cutoff:
        steps += arithmetic.decision_steps(answer, ())
    return {"form": "tree", "steps": steps, "error": error, "depths": trees.depth_tradeoff(tree, answers, classifies)}


def _linear(
    estimator: Any, names: list[str], values: np.ndarray, answer: Answer, call_model: Callable[[str], Any]
) -> dict[str, Any]:
    coef = estimator.coef_
    weights = np.atleast_2d(coef.toarray() if hasattr(coef, "toarray") else coef).astype(float)
    if weights.shape[1] != len(values) or np.size(estimator.intercept_) not in (1, len(weights)):
        raise Untraceable(OTHER_KIND)
    biases = np.broadcast_to(np.ravel(estimator.intercept_), len(weights)).astype(float)
    sums, scores = arithmetic.add_up(weights, values, biases), hasattr(estimator, "decision_function")
    log_link = isinstance(estimator, PoissonRegressor | GammaRegressor) or (
        isinstance(estimator, TweedieRegressor)
        and (estimator.link == "log" or (estimator.link == "auto" and estimator.power > 0))
    )
    results = np.exp(sums) if log_link else sums
    size = (1 + (np.abs(weights) @ np.abs(values)).max()) * (results.max() if log_link else 1)
    error = verify(results, call_model("decision_function" if scores else "predict"), _ROUNDING * size)
    row, outputs = min(answer.readout.index, len(sums) - 1), arithmetic.output_names(answer, len(sums))
    steps = list(arithmetic.term_steps(names, weights[row], values, biases[row]))
    meaning = f"The score of {name(outputs[row])}." if answer.labels else ""
    steps.append(Step("Sum", meaning, format_number(sums[row])))
    if log_link:
        steps.append(Step("Take the exponential", outcome=format_number(results[row])))
    if answer.labels and len(sums) > 1:
        others = [i for i in np.argsort(-sums, kind="stable") if i != row][:MOST_SHOWN]
        others_are = "outputs" if answer.readout.kind == "raw" else "classes"
        scores_of = ", ".join(f"{outputs[i]}: {format_number(sums[i])}" for i in others)
        steps.append(Step(f"Score the other {others_are}", "In the same way, with their own weights.", scores_of))
    steps += arithmetic.decision_steps(answer, outputs)
    fields = {"form": "linear", "steps": steps, "error": error, "intercept": biases[row]}
    fields["scored"] = outputs[row] if answer.labels else ""
    if isinstance(estimator, Perceptron):
        fields["layers"] = Layer(tuple(names), values), Layer(tuple(outputs), sums, weights, biases, sums)
    return fields | {"terms": dict(zip(names, (weights[row] * values).tolist(), strict=True))}


def _network(
    estimator: Any, names: list[str], values: np.ndarray, answer: Answer, call_model: Callable[[str], Any]
) -> dict[str, Any]:
    arithmetic.check_size(sum(weights.size for weights in estimator.coefs_))
    layers = [Layer(tuple(names), values)]
    for index, (weights, biases) in enumerate(zip(estimator.coefs_, estimator.intercepts_, strict=True), 1):
        final, sums = index == len(estimator.coefs_), arithmetic.add_up(weights.T, layers[-1].values, biases)
        activation = estimator.out_activation_ if final else estimator.activation
        neurons = arithmetic.output_names(answer, len(sums)) if final else arithmetic.numbered("neuron ", len(sums))
        shown = "" if activation == "identity" else activation
        layers.append(Layer(tuple(neurons), _ACTIVATIONS[activation](sums), weights.T, biases, sums, shown))
    observed = np.ravel(call_model("predict_proba" if isinstance(estimator, MLPClassifier) else "predict"))
    error = verify(layers[-1].values, observed[-len(sums) :], _ROUNDING * arithmetic.rounding_scale(layers))
    steps = [*arithmetic.neuron_steps(tuple(layers)), *arithmetic.decision_steps(answer, layers[-1].names)]
    return {"form": "network", "steps": steps, "error": error, "layers": layers}
