"""The check: train again without the top examples, and compare the real change with the predicted one."""

from collections.abc import Callable

import numpy as np

from unmask.core import progress
from unmask.workflows.influence.estimate import Estimate
from unmask.workflows.influence.result import Retraining, Trial

_TEST_EXAMPLES = 3
_SHARE = 0.02  # of a network's training set: fewer examples vanish in the noise of training
_FACTOR = 2.5  # by which a real change may differ from the predicted one


def _predicted_change(estimate: Estimate, test: int, rows: np.ndarray) -> float:
    """Effects add up in the log-odds, not in the log loss, which cannot fall below zero."""
    scores, loss = estimate.scores[test, rows], max(estimate.test_losses[test], 1e-30)
    steep = estimate.method != "exact" and scores.sum() > 0  # a network's first-order rise is not extrapolated
    if not estimate.is_log_probability or estimate.method == "tracin" or steep:
        return float(scores.sum())

    def log_odds(value: np.ndarray) -> np.ndarray:
        return value + np.log(-np.expm1(-np.maximum(value, 1e-30)))

    start = log_odds(np.array(loss))
    shifts = log_odds(loss + scores) - start if estimate.method == "exact" else scores / -np.expm1(-loss)
    return float(np.logaddexp(0, start + shifts.sum()) - loss)


def check(
    estimate: Estimate, refit: Callable[[np.ndarray], np.ndarray], top: int, rng: np.random.Generator
) -> Retraining:
    size, linear = estimate.scores.shape[1], estimate.method == "exact"
    group = max(1, min(top if linear else max(top, int(_SHARE * size)), size // 10))
    plans: list[tuple[int, str, np.ndarray]] = []
    for test in range(min(len(estimate.scores), 1 if estimate.slow_refits else _TEST_EXAMPLES)):
        for side, sign in (("helped", 1), ("hurt", -1)):
            signed = sign * estimate.scores[test]
            ranked = np.argsort(-signed, kind="stable")[: min(group, int((signed > 0).sum()))]
            # Together, examples that hurt a squared loss can push the error through zero and out the other side.
            sizes = (
                {len(ranked)} if not linear else {1, len(ranked)} if sign > 0 or estimate.is_log_probability else {1}
            )
            plans += [(test, side, ranked[:length]) for length in sorted(sizes) if len(ranked)]
    drops = [np.zeros(0, int), rng.choice(size, group, replace=False), *(rows for _, _, rows in plans)]
    losses = []
    for done, rows in enumerate(drops):
        progress.report("Retraining", done, len(drops))
        losses.append(refit(np.delete(np.arange(size), rows)))
    base, control = losses[:2]
    trials = tuple(
        Trial(test, side, tuple(rows.tolist()), _predicted_change(estimate, test, rows), after[test] - base[test])  # type: ignore[arg-type]
        for (test, side, rows), after in zip(plans, losses[2:], strict=True)
        if np.isfinite(after[test] - base[test])
    )
    noise = np.nan_to_num(control - base)[: max((trial.test for trial in trials), default=0) + 1]
    return Retraining(*_verdict(trials, noise, estimate.method), trials, noise, len(drops))


def _verdict(trials: tuple[Trial, ...], noise: np.ndarray, method: str) -> tuple[str, str]:
    trials = tuple(trial for trial in trials if max(abs(trial.predicted), abs(trial.real)) > 1e-12)
    if not trials:
        return "inconclusive", "No removal was predicted to move the loss, and none did."
    predicted, real = np.array([(trial.predicted, trial.real) for trial in trials]).T
    # A linear model's refit has no randomness, so a random removal is an effect like any other.
    clear = np.abs(real) > np.abs(noise[[trial.test for trial in trials]]) * (method != "exact")
    right = np.sign(predicted) == np.sign(real)
    sized = right & (np.abs(real) < _FACTOR * np.abs(predicted)) & (np.abs(predicted) < _FACTOR * np.abs(real))
    reason = f"The loss moved the predicted way in {right.sum()} of {len(trials)} retrainings without the top examples"
    if method == "tracin":  # its scores are not in units of the loss
        sized = right
    else:
        reason += f", and by about the predicted amount in {sized.sum()}"
    if clear.mean() < 0.5:
        return "inconclusive", f"{reason}. But it mostly moved no more than without random examples."
    if (sized & clear).mean() >= 0.8:
        return "faithful", f"{reason}."
    if right.mean() >= 0.8:
        return "weak", f"{reason}. Trust which side an example is on more than the size of its effect."
    return "unfaithful", f"{reason}."
