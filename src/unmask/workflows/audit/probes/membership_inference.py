"""How well the model's confidence tells training inputs from others (the loss attack of Yeom et al. 2018)."""

import numpy as np

from unmask.numerics.intervals import Estimate, auc_with_variance, difference, normal_interval
from unmask.report.words import percent
from unmask.workflows.audit.case import Case, NotRun, grade, sized
from unmask.workflows.audit.probes.baseline import fit_and_score, linear_model
from unmask.workflows.audit.result import Evidence, Finding

_FEWEST, _MOST, _NOTABLE = 20, 5000, 0.53


def privacy(case: Case) -> tuple[list[Finding], str]:
    if not len(case.train.rows):
        raise NotRun("It needs the training data (train= or --train).")
    members, others = case.rng.permutation(case.train.rows)[: min(case.allowance, _MOST)], case.scored
    inside, outside = _fit(case, members, case.answers_for(members).scores), _fit(case, others, case.answers.scores)
    if (area := _attack(case, members, inside, outside)) is None:
        raise NotRun(f"It takes at least {_FEWEST} training {case.unit}s of classes that the inputs have too.")
    looked = (
        f"Of a training {case.unit} and another with a like label, the model fits the training one better "
        f"{percent(area.value)} of the time, with a tie counting half. Chance is 50%."
    )
    sure = area.low
    if sure >= _NOTABLE and (control := _control(case)) and control.low > 0.5:
        sure = 0.5 + difference(area, control).low
        looked += (
            f" But the inputs are harder than the training data: a linear model that saw neither {case.unit} gets "
            f"{percent(control.value)}. Only the excess counts."
        )
    if sure < _NOTABLE:
        return [], looked
    examples = [
        case.example(
            members[i], f"Fitted better than {percent(np.mean(outside < inside[i]))} of the other {case.unit}s"
        )
        for i in np.argsort(-inside, kind="stable")[:2]
    ]
    advice = "If being in the training data is private, regularise more"
    advice += ", or give out answers without their scores." if case.has_probabilities else "."
    telling = "confidence reveals" if case.has_probabilities else "errors reveal"
    finding = Finding(
        kind="privacy",
        subject="training data",
        level=grade(sure, 0.75, 0.6),
        **sized(area),
        measure="area under the attack's ROC curve",
        headline=f"The model's {telling} something of which {case.unit}s it was trained on",
        text=looked,
        advice=advice,
        evidence=(Evidence("Training input told apart", *area),),
        examples=tuple(examples),
    )
    return [finding], looked


def _fit(case: Case, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
    truth = case.truth[rows]
    return -np.abs(scores[:, 0] - truth) if case.regression else scores[np.arange(len(rows)), truth]


def _attack(case: Case, members: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> Estimate | None:
    """The AUC for telling `members` from the scored rows by their fit; None if too few share a class."""
    areas = []  # class by class, or a different mix of easy and hard classes would pass for memory
    for group in range(len(case.names)):
        trained, fresh = inside[case.groups[members] == group], outside[case.groups[case.scored] == group]
        if min(len(trained), len(fresh)) >= 2:
            areas.append((len(trained), *auc_with_variance(trained, fresh)))
    if sum(size for size, _, _ in areas) < _FEWEST:
        return None
    sizes, values, variances = np.transpose(areas)
    weights = sizes / sizes.sum()
    return Estimate(*np.clip(normal_interval(weights @ values, np.sqrt(weights**2 @ variances)), 0, 1).tolist())


def _control(case: Case) -> Estimate | None:
    """The same attack on a linear model that saw neither set. It succeeds only if the training data is easier."""
    fitted, members = case.train.search[:_MOST], case.train.confirm[:_MOST]
    features = case.data.features(np.r_[fitted, members, case.scored])[0]
    scores = fit_and_score(
        case, linear_model(case), features[: len(fitted)], case.truth[fitted], features[len(fitted) :]
    )
    inside, outside = np.split(_fit(case, np.r_[members, case.scored], scores), [len(members)])
    return _attack(case, members, inside, outside)
