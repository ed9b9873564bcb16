"""Training labels that the rest of the training data contradicts, by self-influence."""

import numpy as np

from unmask.core.errors import UnmaskError
from unmask.core.protocols import has_layers
from unmask.numerics.intervals import wilson_interval
from unmask.report.words import count, percent
from unmask.workflows.audit.case import Case, NotApplicable, effect_fields
from unmask.workflows.audit.result import Evidence, Finding
from unmask.workflows.evaluation.evaluation import NotRun
from unmask.workflows.influence.api import estimate_influence
from unmask.workflows.influence.estimate import Estimate, Request
from unmask.workflows.influence.examples import Examples
from unmask.workflows.influence.linear.estimator import linear_step

_MOST_ROWS, _WORK = 100_000, 1e11  # multiply-adds: a few seconds
_PASSES, _TRIALS = 4, 40  # model calls that a network takes for each example, and besides
_DOUBTED = 0.4  # of the chance that guessing gives a label
_OUTLYING = 4.0  # standard deviations of a regressor's errors
_NOTABLE = 0.01
_TOO_SLOW = "It would take too long for an audit. Run unmask.influence(model, train), or `unmask influence`."


def wrong_labels(case: Case) -> tuple[list[Finding], str]:
    data, model = case.data, case.scorer.model
    rows, last = np.arange(data.size, len(data)), linear_step(model)
    if case.multi_label and (case.truth.sum(axis=1) != 1).any():
        raise NotApplicable("It applies where each input has one label.")
    if not len(rows):
        raise NotRun("It needs the training data (train= or --train).")
    if last is None and not has_layers(model):
        raise NotRun(
            "It needs a linear scikit-learn model or a torch module. Fit one, and pass it to unmask.influence."
        )
    calls = _PASSES * len(rows) + _TRIALS if last is None else 0
    if last is None:
        work = calls * data.cost(model)
    else:
        sides = (np.prod(last.coef_.shape), len(rows) * np.prod(last.coef_.shape[:-1]))
        work = float(sides[1]) * float(min(sides)) ** 2 if min(sides) <= 5000 else 1e4 * float(sum(sides))
    if calls > case.allowance or len(rows) > _MOST_ROWS or work > _WORK:
        raise NotRun(_TOO_SLOW)
    (_, inputs), *others = data.batches(data.take(rows))
    if others or data.unit == "image":
        raise NotRun(_TOO_SLOW)
    truth = case.truth[rows]
    given = truth if case.regression or case.multi_label or not model.labels else np.array(model.labels, object)[truth]
    case.predictor.charge(calls)
    try:
        influence = estimate_influence(
            model, Examples((inputs, given), "training", model), None, Request(method="auto" if last else "ekfac")
        )
    except UnmaskError as error:
        raise NotRun(str(error)) from error
    if influence.doubt:
        raise NotRun(influence.doubt)
    losses = influence.train_losses + influence.self_influence
    if case.regression:
        doubted, verb = losses > _OUTLYING**2 * np.median(losses) / 0.455 + 1e-12 * truth.var(), "lie far from"
    else:
        doubted, verb = np.exp(-losses) < _doubted_below(influence, len(case.scorer.classes)), "are unlikely by"
    total = count(len(rows), "training label")
    summary = f"{doubted.sum():,} of {total} {verb} what the model would have learnt without them."
    rate = wilson_interval(doubted.sum(), len(rows))
    if rate.low < _NOTABLE:
        return [], summary
    worst = np.argsort(-losses, kind="stable")[: min(3, doubted.sum())]
    finding = Finding(
        kind="wrong labels",
        subject="training data",
        level="low",  # the data cannot tell a wrong label from an outcome that is hard to predict
        **effect_fields(rate),
        measure="share of the training labels",
        headline=f"{percent(rate.value)} of the training labels may be wrong",
        text=f"{summary} Where the outcome is partly chance, right labels do that too.",
        advice="Read the first of unmask.influence(model, train).suspects, and correct those that are wrong.",
        evidence=(Evidence("Contradicted by the rest", *rate),),
        examples=tuple(case.example(int(rows[row]), f"Labelled {case.describe(truth[row])}") for row in worst),
    )
    return [finding], summary


def _doubted_below(influence: Estimate, classes: int) -> float:
    """The likelihood under which a label is doubted: a fraction of what guessing gives it."""
    if influence.is_log_probability:
        return _DOUBTED / classes
    if influence.is_sigmoid_loss:  # each guesses 1 / classes, and a wrong class contradicts two of them
        return _DOUBTED**2 / classes * (1 - 1 / classes) ** (classes - 1)
    raise NotRun("The model gives no probabilities. unmask.influence(model, train) still ranks the labels.")
