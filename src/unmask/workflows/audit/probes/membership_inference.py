"""How well the model's confidence tells training inputs from others (the loss attack of Yeom et al. 2018)."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from unmask.numerics.intervals import Estimate, auc_with_variance, difference, normal_interval
from unmask.report.words import percent
from unmask.workflows.audit.case import Case, effect_fields, grade
from unmask.workflows.audit.probes.baseline import fit_and_score, linear_model
from unmask.workflows.audit.result import Evidence, Finding
from unmask.workflows.evaluation.evaluation import NotRun

_FEWEST, _MOST, _NOTABLE = 20, 5000, 0.53


def privacy(case: Case) -> tuple[list[Finding], str]:
    if not len(case.train.rows):
        raise NotRun("It needs the training data (train= or --train).")
    members, others = case.rng.permutation(case.train.rows)[: min(case.allowance, _MOST)], case.scored
    member_fit, other_fit = (
        _negative_loss(case, members, case.answers_for(members).scores),
        _negative_loss(case, others, case.answers.scores),
    )
    if (auc := _attack(case, members, member_fit, other_fit)) is None:
        raise NotRun(f"It takes at least {_FEWEST} training {case.unit}s of classes that the inputs have too.")
    summary = (
        f"Of a training {case.unit} and another with a like label, the model fits the training one better "
        f"{percent(auc.value)} of the time, with a tie counting half. Chance is 50%."
    )
    lower_bound = auc.low
    if lower_bound >= _NOTABLE and (control := _control(case)) and control.value > 0.5:
        clear = control.low > 0.5
        lower_bound = 0.5 + (difference(auc, control).low if clear else auc.low - control.value)
        summary += " But the inputs are harder than the training data: a" if clear else " A"
        summary += f" simple model that saw neither {case.unit} gets {percent(control.value)}. Only the excess counts."
    if lower_bound < _NOTABLE:
        return [], summary
    examples = [
        case.example(
            members[i], f"Fitted better than {percent(np.mean(other_fit < member_fit[i]))} of the other {case.unit}s"
        )
        for i in np.argsort(-member_fit, kind="stable")[:2]
    ]
    advice = "If being in the training data is private, regularise more"
    advice += ", or give out answers without their scores." if case.has_probabilities else "."
    signal = "confidence reveals" if case.has_probabilities else "errors reveal"
    finding = Finding(
        kind="privacy",
        subject="training data",
        level=grade(lower_bound, 0.75, 0.6),
        **effect_fields(auc),
        measure="area under the attack's ROC curve",
        headline=f"The model's {signal} something of which {case.unit}s it was trained on",
        text=summary,
        advice=advice,
        evidence=(Evidence("Training input told apart", *auc),),
        examples=tuple(examples),
    )
    return [finding], summary


def _negative_loss(case: Case, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """How well each row is fitted: its class's probability, or minus the mean error of its number or its labels."""
    truth = case.truth[rows]
    if case.multi_label:
        return -np.abs(scores - truth).mean(axis=1)
    return -np.abs(scores[:, 0] - truth) if case.regression else scores[np.arange(len(rows)), truth]


def _attack(case: Case, members: np.ndarray, member_fit: np.ndarray, other_fit: np.ndarray) -> Estimate | None:
    """The AUC for telling `members` from the scored rows by their fit; None if too few share a class."""
    aucs = []  # class by class, or a different mix of easy and hard classes would pass for memory
    for group in range(len(case.names)):
        trained, fresh = member_fit[case.groups[members] == group], other_fit[case.groups[case.scored] == group]
        if min(len(trained), len(fresh)) >= 2:
            aucs.append((len(trained), *auc_with_variance(trained, fresh)))
    if sum(size for size, _, _ in aucs) < _FEWEST:
        return None
    sizes, values, variances = np.transpose(aucs)
    weights = sizes / sizes.sum()
    return Estimate(*np.clip(normal_interval(weights @ values, np.sqrt(weights**2 @ variances)), 0, 1).tolist())


def _control(case: Case) -> Estimate | None:
    """The same attack on the better of two models that saw neither set. It succeeds only if training data is easier."""
    fitted, members = case.train.search[:_MOST], case.train.confirm[:_MOST]
    features = case.data.features(np.r_[fitted, members, case.scored])[0]
    forest = RandomForestRegressor if case.regression else RandomForestClassifier
    attacks = []
    for learner in linear_model(case), forest(30, max_depth=8, min_samples_leaf=5, max_features=0.5, random_state=0):
        scores = fit_and_score(case, learner, features[: len(fitted)], case.truth[fitted], features[len(fitted) :])
        member_fit, other_fit = np.split(_negative_loss(case, np.r_[members, case.scored], scores), [len(members)])
        attacks.append(_attack(case, members, member_fit, other_fit))
    return max(filter(None, attacks), key=lambda attack: attack.value, default=None)
