"""Read off a fitted scikit-learn model the objective that it minimised, and fit it again."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import linear_model as lm
from sklearn.svm import LinearSVC

from unmask.core.errors import ModelError
from unmask.core.threads import ignoring_warnings
from unmask.workflows.influence.linear.losses import HINGE, LOGISTIC, SOFTMAX, SQUARED, Family

_RIDGES = (lm.Ridge, lm.RidgeCV, lm.RidgeClassifier, lm.RidgeClassifierCV)
_LOGISTIC = (lm.LogisticRegression, lm.LogisticRegressionCV)
_NETS = (lm.Lasso, lm.ElasticNet, lm.LassoCV, lm.ElasticNetCV)


@dataclass(frozen=True)
class Objective:
    """The sum of weighted losses, plus ridge / 2 times the squares and lasso times the sizes of the coefficients."""

    family: Family
    ridge: Any = 0.0
    lasso: float = 0.0
    #: The penalties grow with the total weight, as they do beside a mean loss.
    per_example: bool = False
    #: liblinear penalises the intercept, as the coefficient of a column that holds this number.
    constant: float | None = None
    #: Coefficients at zero are held there.
    fixes_zeros: bool = False


def has_known_objective(last: Any) -> bool:
    hinge = type(last) is LinearSVC and last.loss == "squared_hinge" and last.multi_class == "ovr"
    return hinge or isinstance(last, (lm.LinearRegression, *_RIDGES, *_LOGISTIC)) or type(last) in _NETS


def _parameter(last: Any, name: str) -> Any:
    """A setting, or the value that cross-validation chose for it."""
    return getattr(last, f"{name}_", getattr(last, name, None))


def _logistic_terms(last: Any) -> tuple[float, float]:
    """C, and the share of the penalty that is L1."""
    penalty = getattr(last, "penalty", "deprecated")
    if hasattr(last, "alpha_") or (hasattr(last, "alpha") and getattr(last, "C", "deprecated") == "deprecated"):
        alpha = float(np.ravel(_parameter(last, "alpha"))[0])  # from scikit-learn 1.10
        strength = 1 / alpha if alpha else np.inf
    else:
        strength = float(np.ravel(_parameter(last, "C"))[0])
    share = {"l1": 1.0, "l2": 0.0}.get(penalty, np.ravel(_parameter(last, "l1_ratio"))[0])
    return np.inf if penalty is None else strength, float(share or 0)


def objective_of(last: Any) -> Objective:
    positive = bool(getattr(last, "positive", False))
    if isinstance(last, lm.LinearRegression):
        return Objective(SQUARED, fixes_zeros=positive)
    if isinstance(last, _RIDGES):
        if getattr(getattr(last, "_label_binarizer", None), "y_type_", "").startswith("multilabel"):
            raise ModelError("This classifier gives several labels to an input. Fit a Ridge on the 0/1 columns.")
        return Objective(SQUARED, 2 * np.asarray(_parameter(last, "alpha"), float), fixes_zeros=positive)
    if isinstance(last, _NETS):
        alpha, share = 2 * _parameter(last, "alpha"), _parameter(last, "l1_ratio")
        share = 1.0 if share is None else share
        return Objective(SQUARED, alpha * (1 - share), alpha * share, True, fixes_zeros=positive or share > 0)
    strength, share = _logistic_terms(last)
    liblinear = isinstance(last, LinearSVC) or last.solver == "liblinear"
    one_vs_rest = len(last.coef_) == 1 or liblinear or getattr(last, "multi_class", "") == "ovr"
    family = HINGE if isinstance(last, LinearSVC) else LOGISTIC if one_vs_rest else SOFTMAX
    scaling = getattr(last, "intercept_scaling", "deprecated")  # its default from scikit-learn 1.10
    constant = None if not liblinear else 1.0 if scaling == "deprecated" else float(scaling)
    return Objective(family, (1 - share) / strength, share / strength, constant=constant, fixes_zeros=share > 0)


def scores_of(last: Any, features: Any) -> np.ndarray:
    """(rows, outputs), from the model's own call."""
    if hasattr(last, "feature_names_in_") and isinstance(features, np.ndarray):
        features = pd.DataFrame(features, columns=last.feature_names_in_, copy=False)
    scores = last.decision_function(features) if hasattr(last, "decision_function") else last.predict(features)
    return np.asarray(scores, float).reshape(features.shape[0], -1)


def refitted(last: Any, features: Any, labels: np.ndarray, weights: np.ndarray | None) -> Any:
    """A copy with the same objective, solved tightly: the default tolerance is coarser than one row's effect."""
    if isinstance(last, _LOGISTIC):
        strength, share = _logistic_terms(last)
        second_order = "newton-cholesky" if last.coef_.size <= 600 else "newton-cg"
        solver = last.solver if share or last.solver == "liblinear" else second_order
        known = lm.LogisticRegression().get_params()
        penalty = {"alpha": 1 / strength, "C": known.get("C")} if "alpha" in known else {"C": strength}
        penalty = {name: value for name, value in penalty.items() if name in known}
        model = _with_parameters_of(last, lm.LogisticRegression, solver=solver, warm_start=True, verbose=0, **penalty)
        if known.get("penalty") == "l2":  # before scikit-learn 1.8
            model.set_params(l1_ratio=share if model.penalty == "elasticnet" else None)
        else:
            model.set_params(l1_ratio=share)
        model.coef_, model.intercept_ = last.coef_.astype(float), np.array(last.intercept_, float)
    elif isinstance(last, _RIDGES):
        kind = lm.RidgeClassifier if hasattr(last, "classes_") else lm.Ridge
        model = _with_parameters_of(last, kind, alpha=_parameter(last, "alpha"))
    elif isinstance(last, _NETS):
        share = _parameter(last, "l1_ratio")
        settings = {
            "alpha": _parameter(last, "alpha"),
            "l1_ratio": 1.0 if share is None else share,
            "precompute": False,
        }
        model = _with_parameters_of(last, lm.ElasticNet, **settings)
    else:
        model = deepcopy(last)
    tight = {"tol": 1e-6 if getattr(model, "solver", "") == "saga" else 1e-9, "max_iter": 2000, "random_state": 0}
    tight |= {"copy_X": True}
    if isinstance(model, lm.LinearRegression | lm.Ridge | lm.RidgeClassifier):
        del tight["max_iter"]
    model.set_params(**{name: value for name, value in tight.items() if name in model.get_params()})
    with ignoring_warnings():  # mostly of a tolerance that it does not reach
        return model.fit(features, labels, sample_weight=weights)


def _with_parameters_of(last: Any, kind: Any, **settings: Any) -> Any:
    parameters = last.get_params()
    return kind(**{name: parameters[name] for name in kind().get_params() if name in parameters} | settings)
