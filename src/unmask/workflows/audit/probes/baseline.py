"""A simple model that does as well as the audited one.

A cut-off trades one error for another, so classifiers are compared only where it cannot matter: by AUC, and by accuracy
once the simple model gives each answer as often as the audited one does.
"""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from unmask.numerics.intervals import Estimate, mean_interval, normal_interval, placements
from unmask.workflows.audit.case import Case, effect_fields
from unmask.workflows.audit.page import amount
from unmask.workflows.audit.result import Evidence, Finding
from unmask.workflows.evaluation.evaluation import NotRun
from unmask.workflows.influence.linear.estimator import linear_step

_FEWEST, _MOST_FITTED, _FOLDS = 50, 30_000, 4
_TIE, _DOUBT = 0.01, 0.05  # a baseline ties if it is this close, and surely no further behind than this
_WEAK_AUC = 0.6
_LINEAR = "a linear model"
_RISK = 0.05 / 4  # shared by two learners and two metrics
_SIMPLER = "Consider the simpler model. If the task should be hard, the data may be easier than the real thing."
_MISMATCH = "Check that the labels and inputs are in the form that the model was trained on."


def baseline(case: Case) -> tuple[list[Finding], str]:
    rows, truth = case.scored, case.truth[case.scored]
    if len(rows) < _FEWEST:
        raise NotRun(f"It takes at least {_FEWEST} {case.unit}s to compare two models.")
    if not case.regression and not len(_ranked_classes(truth)):
        raise NotRun(f"It takes at least two {case.unit}s in a class, and two outside it, to compare two models.")
    audited = case.row_scores(rows, case.answers.choices)
    if finding := _against_constant(case, truth, audited):
        return [finding], f"{finding.headline}. {finding.text}"
    trained = len(case.train.rows) >= _FEWEST
    baselines, features, width = _fit_baselines(case, trained)
    by_model = {name: case.row_scores(rows, _choices(case, scores)) for name, scores in baselines.items()}
    best = max(by_model, key=lambda name: by_model[name].mean())
    rival = f"{best} on {features}"
    metric, form = ("R²", "number") if case.regression else ("accuracy", "share")
    leads = {metric: mean_interval(by_model[best] - audited, case.rng, _RISK)}
    text = "Its" if case.regression else "When it is set to give each answer as often as the model does, its"
    text += f" {metric} is {amount(by_model[best].mean(), form)}, and the model's is {amount(audited.mean(), form)}."
    if case.has_probabilities:
        simple, model, leads["AUC"] = _compare_auc(truth, baselines[best], case.answers.scores)
        text += f" Its AUC is {simple:.3f}, and the model's is {model:.3f}"
        text += f", without the classes of one {case.unit}." if (np.bincount(truth) == 1).any() else "."
    fitted = "on the training data" if trained else "by cross-validation on the inputs"
    summary = f"Simple models were fitted {fitted}. The best is {rival}. {text}"
    if any(lead.value < -_TIE or lead.low < -_DOUBT for lead in leads.values()):
        return [], summary
    own = linear_step(case.scorer.model)
    if best == _LINEAR and own is not None and own.coef_.shape[-1] <= width and not any(map(_wins, leads.values())):
        return [], f"{summary} The model is itself linear, and has no more features."
    named = {"The model": audited} | {name.capitalize(): scores for name, scores in by_model.items()}
    evidence = tuple(case.performance_evidence(row_scores, f"{name}: {metric}") for name, row_scores in named.items())
    metric, lead = max(leads.items(), key=lambda pair: pair[1].low)
    return [_finding(case, rival, metric, lead, f"{text} It was fitted {fitted}.", evidence, False)], summary


def _against_constant(case: Case, truth: np.ndarray, audited: np.ndarray) -> Finding | None:
    """The finding for a model that shows no skill: an R² of at most 0, or an AUC that chance could give."""
    if case.regression:
        if audited.mean() > 0:
            return None
        constant = case.row_scores(case.scored, np.full(len(truth), truth.mean()))
        metric, lead = "R²", mean_interval(constant - audited, case.rng, _RISK)
        text = f"Its R² is 0, and the model's is {amount(audited.mean(), 'number')}."
        evidence = case.performance_evidence(audited, "The model: R²")
    else:
        _, auc, lead = _compare_auc(truth, np.zeros_like(case.answers.scores), case.answers.scores)
        if auc >= _WEAK_AUC or lead.high < 0 or audited.mean() > np.bincount(truth).max() / len(truth):
            return None
        metric, text = "AUC", f"Its AUC is 0.5, and the model's is {auc:.3f}."
        evidence = Evidence("The model: AUC", auc, max(0.5 - lead.high, 0), min(0.5 - lead.low, 1))
    return _finding(case, "a constant answer", metric, lead, text, (evidence,), True)


def _wins(lead: Estimate) -> bool:
    return lead.low > 0 and lead.value > _TIE


def _finding(
    case: Case, name: str, metric: str, lead: Estimate, text: str, evidence: tuple[Evidence, ...], constant: bool
) -> Finding:
    compared = "better than" if _wins(lead) else "about as well as"
    return Finding(
        kind="baseline",
        subject=name,
        level="medium" if constant or lead.low > 0.03 else "low",
        **effect_fields(lead),
        measure=f"its lead in {metric}",
        form="number" if case.regression else "points",
        headline=f"{name.capitalize()} does {compared} the model{case.for_label}",
        text=text,
        advice=_MISMATCH if constant else _SIMPLER,
        evidence=evidence,
    )


def _fit_baselines(case: Case, trained: bool) -> tuple[dict[str, np.ndarray], str, int]:
    """Each simple model's scores for the scored rows, and their features in words and in number."""
    spare = case.train.rows if trained else np.setdiff1d(case.inputs.rows, case.scored)
    spare = case.rng.permutation(spare)[:_MOST_FITTED]
    features, described = case.data.features(np.r_[case.scored, spare])
    tree = (DecisionTreeRegressor if case.regression else DecisionTreeClassifier)(max_depth=3, random_state=0)
    learners = {_LINEAR: linear_model(case), "a tree of depth 3": tree}
    folds = 1 if trained else _FOLDS
    scores = {name: _held_out_scores(case, learner, features, spare, folds) for name, learner in learners.items()}
    return scores, described, features.shape[1]


def _held_out_scores(case: Case, learner: Any, features: Any, spare: np.ndarray, folds: int) -> np.ndarray:
    """Scores for the scored rows, which come first in `features`, each from a fit that left it out."""
    count, truth = len(case.scored), case.truth[np.r_[case.scored, spare]]
    scores = np.zeros_like(case.answers.scores)
    for fold in range(folds):
        held = np.arange(fold, count, folds)
        fit = np.setdiff1d(np.arange(len(truth)), held)[-_MOST_FITTED:]
        scores[held] = fit_and_score(case, learner, features[fit], truth[fit], features[held])
    return scores


def linear_model(case: Case) -> Any:
    return Ridge() if case.regression else LogisticRegression(max_iter=10_000, tol=1e-3)


def fit_and_score(case: Case, learner: Any, features: Any, truth: np.ndarray, held_out: Any) -> np.ndarray:
    """The learner's scores for `held_out`, in the form of the audited model's."""
    if case.regression:
        return np.asarray(learner.fit(features, truth).predict(held_out))[:, None]
    if case.multi_label:
        labels = enumerate(truth.T.astype(int))
        return np.column_stack(
            [fit_and_score(case.of_label(i), learner, features, y, held_out)[:, 1] for i, y in labels]
        )
    scores = np.zeros((held_out.shape[0], case.answers.scores.shape[1]))
    kept = np.flatnonzero(np.bincount(truth)[truth] > 1)  # scikit-learn warns of many classes with one example
    if len(np.unique(truth[kept])) > 1:
        learner.fit(features[kept], truth[kept])
        scores[:, learner.classes_] = learner.predict_proba(held_out)
    return scores


def _choices(case: Case, scores: np.ndarray) -> np.ndarray:
    """A simple model's answers. Each class, rarest first, takes as many rows as the audited model gave it."""
    if case.regression:
        return scores[:, 0]
    counts = np.bincount(case.answers.choices)
    choices, free, remaining = np.empty(len(scores), int), np.arange(len(scores)), scores.sum(axis=1)
    for label in np.argsort(counts, kind="stable"):
        shares = scores[free, label] / np.maximum(remaining[free], 1e-12)
        taken, free = np.split(free[np.argsort(-shares, kind="stable")], [counts[label]])
        choices[taken], remaining = label, remaining - scores[:, label]
    return choices


def _ranked_classes(truth: np.ndarray) -> np.ndarray:
    """The classes with enough rows on both sides for an AUC and its variance."""
    counts = np.bincount(truth)
    return np.flatnonzero((counts >= 2) & (counts <= len(truth) - 2))


def _compare_auc(truth: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[float, float, Estimate]:
    """Two models' mean one-against-rest AUCs, and the lead of the first with DeLong's paired interval."""
    classes, areas, influence = _ranked_classes(truth), np.zeros(2), np.zeros((2, len(truth)))
    for label in classes:
        inside = truth == label
        for model, scores in enumerate((first[:, label], second[:, label])):
            wins, losses = placements(scores[inside], scores[~inside]), placements(scores[~inside], scores[inside])
            areas[model] += wins.mean() / len(classes)
            influence[model, inside] += (wins - wins.mean()) / len(wins)
            influence[model, ~inside] -= (losses - losses.mean()) / len(losses)
    error = float(np.linalg.norm(influence[0] - influence[1])) / len(classes)
    return areas[0], areas[1], normal_interval(areas[0] - areas[1], error, _RISK)
