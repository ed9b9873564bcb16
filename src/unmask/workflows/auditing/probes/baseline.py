"""A simple model that does as well as the audited one."""

import warnings
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from unmask.numerics.intervals import mean, separation
from unmask.results.audit import Finding
from unmask.results.audit_page import amount
from unmask.workflows.auditing.case import Case, NotRun, sized

_FEWEST, _MOST_FITTED, _FOLDS = 50, 30_000, 4
_TIE, _DOUBT = 0.01, 0.05  # a baseline ties if it is this close, and surely no further behind than this


def baseline(case: Case) -> tuple[list[Finding], str]:
    rows, truth = case.scored, case.truth[case.scored]
    if len(rows) < _FEWEST:
        raise NotRun(f"It takes at least {_FEWEST} {case.unit}s to compare two models.")
    trained = len(case.train.rows) >= _FEWEST
    spare = case.train.rows if trained else np.setdiff1d(case.inputs.rows, rows)
    spare = case.rng.permutation(spare)[:_MOST_FITTED]
    features, described = case.data.features(np.r_[rows, spare])
    linear = Ridge() if case.regression else LogisticRegression(max_iter=200, tol=1e-3)
    tree = (DecisionTreeRegressor if case.regression else DecisionTreeClassifier)(max_depth=3, random_state=0)
    learners = {f"a linear model on {described}": linear, f"a tree of depth 3 on {described}": tree}
    rivals = {name: _predict(case, own, features, spare, 1 if trained else _FOLDS) for name, own in learners.items()}
    own = case.merit(rows, case.answers.choices)
    ranking = _ranking(case, truth, case.answers.scores)
    constant = np.full(len(rows), truth.mean() if case.regression else np.bincount(truth).argmax())
    merits = {name: case.merit(rows, choices) for name, (choices, _) in rivals.items()}
    best = max(merits, key=lambda name: merits[name].mean())
    merits["a constant answer"] = case.merit(rows, constant)
    useless = own.mean() <= merits["a constant answer"].mean() and ranking < 0.6
    best = "a constant answer" if useless else best
    lead = mean(merits[best] - own, case.rng, 0.05 / len(merits))
    metric, form = ("R²", "number") if case.regression else ("accuracy", "share")
    fitted = "on the training data" if trained else "by cross-validation on the inputs"
    scores = f"Its {metric} is {amount(merits[best].mean(), form)}, and the model's is {amount(own.mean(), form)}."
    looked = f"Simple models were fitted {fitted}. The best is {best}. {scores}"
    if not useless:
        # Where one class is rare, equal accuracy hides a better ranking, and a model may give some up to find it.
        if lead.value < -_TIE or lead.low < -_DOUBT or _ranking(case, truth, rivals[best][1]) < ranking - _TIE:
            return [], looked
        if not case.regression and (theirs := _recall(truth, merits[best])) < (ours := _recall(truth, own)) - _DOUBT:
            return [], f"{looked} But its mean recall is {amount(theirs, form)}, against {amount(ours, form)}."
    advice = "Consider the simpler model. If the task should be hard, the data may be easier than the real thing."
    named = {"The model": own} | {name.partition(" on ")[0].capitalize(): merit for name, merit in merits.items()}
    finding = Finding(
        kind="baseline",
        subject=best,
        level="medium" if useless or lead.low > 0.03 else "low",
        **sized(lead),
        measure=f"its lead in {metric}",
        form="number" if case.regression else "points",
        headline=f"{best.capitalize()} does {'better than' if lead.low > 0 else 'as well as'} the model",
        text=scores + f" It was fitted {fitted}." * (not useless),
        advice="Check that the labels and inputs are in the form that the model was trained on." if useless else advice,
        evidence=tuple(case.score(merit, name) for name, merit in named.items()),
    )
    return [finding], looked


def _predict(case: Case, learner: Any, features: Any, spare: np.ndarray, folds: int) -> tuple[np.ndarray, np.ndarray]:
    """Choices and scores for the scored rows, which come first in `features`, each from a fit that left it out."""
    count, truth = len(case.scored), case.truth[np.r_[case.scored, spare]]
    choices, scores = np.empty(count, truth.dtype), np.zeros_like(case.answers.scores)
    for fold in range(folds):
        held = np.arange(fold, count, folds)
        fit = np.setdiff1d(np.arange(len(truth)), held)[-_MOST_FITTED:]
        own = learner if case.regression or np.ptp(truth[fit]) else DummyClassifier()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a rough fit is still a fair baseline
            warnings.filterwarnings("ignore", "The number of unique classes")
            choices[held] = own.fit(features[fit], truth[fit]).predict(features[held])
        if not case.regression:
            scores[np.ix_(held, own.classes_)] = own.predict_proba(features[held])
    return choices, scores


def _recall(truth: np.ndarray, right: np.ndarray) -> float:
    return float(np.mean([right[truth == own].mean() for own in np.unique(truth)]))


def _ranking(case: Case, truth: np.ndarray, scores: np.ndarray) -> float:
    """The mean over the classes of the area under the ROC curve. A regressor has none, and gets that of chance."""
    classes = [] if case.regression else [i for i in case.present if 2 <= (truth == i).sum() <= len(truth) - 2]
    return float(np.mean([separation(scores[truth == i, i], scores[truth != i, i])[0] for i in classes] or 0.5))
