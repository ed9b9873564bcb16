"""The steps of scikit-learn's trees, linear models and perceptrons."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.linear_model import GammaRegressor, Perceptron, PoissonRegressor, TweedieRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree

from unmask.core.answer import Answer
from unmask.glassbox.tracing import arithmetic, origins, trees
from unmask.glassbox.tracing.arithmetic import Untraceable, figure, verify
from unmask.glassbox.tracing.result import MOST_SHOWN, Layer
from unmask.models.sklearn.estimator import Estimator
from unmask.models.sklearn.pipeline import fitted_estimator, last_step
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


def follow(handle: Estimator, batch: Any, answer: Answer) -> dict[str, Any]:
    last = last_step(handle.estimator)
    if isinstance(last, BaseDecisionTree):
        method: Any = _tree
    elif isinstance(last, MLPClassifier | MLPRegressor):
        method = _network
    elif hasattr(last, "decision_function_shape") and len(getattr(last, "classes_", ())) > 2:
        raise Untraceable("it takes a vote between each pair of classes")
    elif hasattr(last, "coef_") and hasattr(last, "intercept_"):
        method = _linear
    else:
        raise Untraceable(OTHER_KIND)
    given = batch.to_numpy() if handle.schema and not handle.schema.named and hasattr(batch, "columns") else batch
    names, values, stages = _prepare(handle.estimator, given, batch)
    columns, below = origins.features_of(stages, batch, names) if method is _tree else (names, origins.AS_PREPARED)
    fields = method(last, columns, values, answer, lambda head: getattr(handle.estimator, head)(given))
    first = Step(
        "Prepare the input", f"It passes through {series([type(own).__name__ for own in stages] or [''])}. {below}"
    )
    return fields | {"steps": [first] * bool(stages) + fields["steps"]}


def _prepare(estimator: Any, given: Any, batch: Any) -> tuple[list[str], np.ndarray, list[Any]]:
    """The names and values that the last step of a pipeline gets, and the steps before it."""
    names: Any = arithmetic.input_names(batch, batch.shape[1]) if hasattr(batch, "columns") else None
    stages = []
    while isinstance(estimator, Pipeline):
        for _, stage in estimator.steps[:-1]:
            if hasattr(stage, "transform"):
                given = stage.transform(given)
                stages.append(stage)
                try:
                    names = stage.get_feature_names_out(None if hasattr(stage, "feature_names_in_") else names)
                except (AttributeError, ValueError):
                    names = None
        estimator = fitted_estimator(estimator[-1])
    values = np.asarray(given.toarray() if hasattr(given, "toarray") else given, dtype=float).ravel()
    if names is None or len(set(names)) != len(values):
        names = arithmetic.numbered("feature " if stages else "x", len(values))
    bare = [str(own).partition("__")[2] for own in names]  # without the name of a ColumnTransformer's branch
    branched = any(hasattr(stage, "transformers_") for stage in stages)
    return bare if branched and all(bare) and len(set(bare)) == len(bare) else list(map(str, names)), values, stages


def _tree(
    last: Any, features: list[trees.Feature], values: np.ndarray, answer: Answer, ask: Callable[[str], Any]
) -> dict[str, Any]:
    tree, classifies, index = last.tree_, hasattr(last, "classes_"), answer.readout.index
    if classifies and last.n_outputs_ > 1:
        raise Untraceable("it gives several classes at once")
    leaf, steps, rule = trees.walk(tree, features, values)
    held = tree.value[leaf].ravel()
    if classifies:
        error = verify(held / held.sum(), ask("predict_proba"), 1e-9)
        then = f"{last.classes_[held.argmax()]} ({percent(held.max() / held.sum())})"
    else:
        error, then = verify(held, ask("predict"), 0), figure(held[index])
    steps.append(Step("The rule", "All the conditions of the path together.", f"IF {rule} THEN {then}"))
    answers = tree.value[:, 0].argmax(axis=1) if classifies else tree.value[:, index, 0]
    return {"form": "tree", "steps": steps, "error": error, "depths": trees.readability(tree, answers, classifies)}


def _linear(
    last: Any, names: list[str], values: np.ndarray, answer: Answer, ask: Callable[[str], Any]
) -> dict[str, Any]:
    weights = np.atleast_2d(last.coef_.toarray() if hasattr(last.coef_, "toarray") else last.coef_).astype(float)
    if weights.shape[1] != len(values) or np.size(last.intercept_) not in (1, len(weights)):
        raise Untraceable(OTHER_KIND)
    biases = np.broadcast_to(np.ravel(last.intercept_), len(weights)).astype(float)
    sums, scores = weights @ values + biases, hasattr(last, "decision_function")
    logged = isinstance(last, PoissonRegressor | GammaRegressor) or (
        isinstance(last, TweedieRegressor) and (last.link == "log" or (last.link == "auto" and last.power > 0))
    )
    results = np.exp(sums) if logged else sums
    size = (1 + (np.abs(weights) @ np.abs(values)).max()) * (results.max() if logged else 1)
    error = verify(results, ask("decision_function" if scores else "predict"), _ROUNDING * size)
    row, outputs = min(answer.readout.index, len(sums) - 1), arithmetic.output_names(answer.labels, len(sums))
    steps = list(arithmetic.term_steps(names, weights[row], values, biases[row]))
    meaning = f"The score of {name(outputs[row])}." * bool(answer.labels)
    steps.append(Step("Sum", meaning, figure(sums[row])))
    steps += [Step("Take the exponential", outcome=figure(results[row]))] * bool(logged)
    if answer.labels and len(sums) > 1:
        others = [own for own in np.argsort(-sums, kind="stable") if own != row][:MOST_SHOWN]
        scores_of = ", ".join(f"{outputs[own]}: {figure(sums[own])}" for own in others)
        steps.append(Step("Score the other classes", "In the same way, with their own weights.", scores_of))
    steps += arithmetic.decision(answer, outputs)
    fields = {"form": "linear", "steps": steps, "error": error, "intercept": biases[row]}
    if isinstance(last, Perceptron):
        fields["layers"] = Layer(tuple(names), values), Layer(tuple(outputs), sums, weights, biases, sums)
    return fields | {"terms": dict(zip(names, (weights[row] * values).tolist(), strict=True))}


def _network(
    last: Any, names: list[str], values: np.ndarray, answer: Answer, ask: Callable[[str], Any]
) -> dict[str, Any]:
    arithmetic.insist_small(sum(own.size for own in last.coefs_))
    layers = [Layer(tuple(names), values)]
    for index, (weights, biases) in enumerate(zip(last.coefs_, last.intercepts_, strict=True), 1):
        final, sums = index == len(last.coefs_), layers[-1].values @ weights + biases
        activation = last.out_activation_ if final else last.activation
        own = arithmetic.output_names(answer.labels, len(sums)) if final else arithmetic.numbered("neuron ", len(sums))
        shown = activation * (activation != "identity")
        layers.append(Layer(tuple(own), _ACTIVATIONS[activation](sums), weights.T, biases, sums, shown))
    observed = np.ravel(ask("predict_proba" if isinstance(last, MLPClassifier) else "predict"))
    error = verify(layers[-1].values, observed[-len(sums) :], _ROUNDING * arithmetic.magnitude(layers))
    steps = [*arithmetic.neuron_steps(tuple(layers)), *arithmetic.decision(answer, layers[-1].names)]
    return {"form": "network", "steps": steps, "error": error, "layers": layers}
