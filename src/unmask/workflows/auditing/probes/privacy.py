"""How well the model's confidence tells training inputs from others (the loss attack of Yeom et al. 2018)."""

import numpy as np

from unmask.numerics.intervals import Estimate, around, separation
from unmask.report.words import percent
from unmask.results.audit import Evidence, Finding
from unmask.workflows.auditing.answers import Answers
from unmask.workflows.auditing.case import Case, NotRun, grade, sized

_FEWEST, _MOST, _NOTABLE = 20, 5000, 0.53


def privacy(case: Case) -> tuple[list[Finding], str]:
    if not len(case.train.rows):
        raise NotRun("It needs the training data (train= or --train).")
    members, others = case.rng.permutation(case.train.rows)[: min(case.allowance, _MOST)], case.scored
    answers = case.answers_for(members)
    inside, outside = _fit(case, members, answers), _fit(case, others, case.answers)
    # Class by class, or a different mix of easy and hard classes would pass for memory.
    areas = []
    for group in range(len(case.names)):
        own, theirs = inside[case.groups[members] == group], outside[case.groups[others] == group]
        if min(len(own), len(theirs)) >= 2:
            areas.append((len(own), *separation(own, theirs)))
    if sum(size for size, _, _ in areas) < _FEWEST:
        raise NotRun(f"It takes at least {_FEWEST} training {case.unit}s of classes that the inputs have too.")
    sizes, values, variances = np.transpose(areas)
    weights = sizes / sizes.sum()
    area = Estimate(*np.clip(around(weights @ values, np.sqrt(weights**2 @ variances)), 0, 1).tolist())
    looked = (
        f"Of a training {case.unit} and another with a like label, the model fits the training one better "
        f"{percent(area.value)} of the time, with a tie counting half. Chance is 50%."
    )
    if area.low < _NOTABLE:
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
        level=grade(area.low, 0.75, 0.6),
        **sized(area),
        measure="area under the attack's ROC curve",
        headline=f"The model's {telling} something of which {case.unit}s it was trained on",
        text=f"{looked} Inputs from another source than the training data would show the same.",
        advice=advice,
        evidence=(Evidence("Training input told apart", *area),),
        examples=tuple(examples),
    )
    return [finding], looked


def _fit(case: Case, rows: np.ndarray, answers: Answers) -> np.ndarray:
    truth = case.truth[rows]
    return -np.abs(answers.choices - truth) if case.regression else answers.scores[np.arange(len(rows)), truth]
