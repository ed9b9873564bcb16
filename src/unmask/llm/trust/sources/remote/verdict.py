"""Read an experiment: each claim's confirmed sources, and a Check made of the trials."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from unmask.llm.trust.sources.claims import Variant
from unmask.llm.trust.sources.remote.experiment import Experiment, Trial
from unmask.report.words import series
from unmask.workflows.check.result import Check

_RARE = 0.1  # a claim that is made less often cannot be traced
_ENOUGH_TO_REFUTE = 10  # replies
_MAY_BE_MISSED = 0.3  # parts
_EXCEPTIONS = 0.1  # of the replies, to a rule of one part
_QUOTED = 3


@dataclass(frozen=True)
class Finding:
    """What the experiment shows of one claim."""

    values: np.ndarray
    errors: np.ndarray
    #: The parts of the likeliest rule, strongest first, and the trial of each.
    trials: dict[int, Trial]
    #: Those of them that can each stand in for the others.
    alternatives: tuple[int, ...]
    #: Why there are no such parts, if there are none.
    without_rule: Literal["not repeated", "independent", "diffuse", "unsettled"] | None
    #: Whether the replies suggest that more parts decide.
    is_partial: bool = False
    variant: Variant | None = None

    @classmethod
    def of(cls, experiment: Experiment, claim: int) -> "Finding":
        posterior, survived = experiment.posteriors[claim], experiment.survived[:, claim]
        (values, errors), rule = posterior.effects(), posterior.best
        trials = {part: experiment.trial(claim, part) for part in sorted(rule.parts, key=lambda part: -values[part])}
        if trials:
            # A steady model's exceptions to the rule are no chance: other parts caused them.
            allowed = _EXCEPTIONS if len(rule.parts) == 1 else 0
            misfits = np.mean(rule.holds(experiment.masks) != survived) > allowed and experiment.is_steady(claim)
            is_partial = bool(misfits or posterior.missed > _MAY_BE_MISSED)
            return cls(values, errors, trials, rule.alternatives, None, is_partial)
        if survived.mean() < _RARE:
            return cls(values, errors, trials, (), "not repeated")
        if posterior.diffuse:
            return cls(values, errors, trials, (), "diffuse")
        is_independent = posterior.weights[0] > 0.8 and not posterior.may_hide_override
        return cls(values, errors, trials, (), "independent" if is_independent else "unsettled")

    def with_trials(self, trials: dict[int, Trial]) -> "Finding":
        """With trials of further parts, whose rates of survival then give their values."""
        if not trials:
            return self
        values, errors = self.values.copy(), self.errors.copy()
        for part, trial in trials.items():
            if trial.confirmed:
                counts = np.array([trial.kept, trial.removed])
                values[part] = -np.diff(counts[:, 0] / counts[:, 1]).item()
                rates = (counts[:, 0] + 1) / (counts[:, 1] + 2)  # Agresti and Caffo 2000
                errors[part] = np.sqrt(np.sum(rates * (1 - rates) / (counts[:, 1] + 2)))
        ranked = dict(sorted((self.trials | trials).items(), key=lambda item: -values[item[0]]))
        return replace(self, values=values, errors=errors, trials=ranked, without_rule=None)

    @property
    def sources(self) -> list[int]:
        return [part for part, trial in self.trials.items() if trial.confirmed]

    @property
    def tested(self) -> bool:
        """Whether to have no source would be a finding, and not a want of evidence."""
        return bool(self.sources) or (self.without_rule == "independent" and not self.may_differ_without)

    @property
    def may_differ_without(self) -> set[int]:
        """The parts without which it is reworded in a way that may change its meaning."""
        return set(self.variant.removed) if self.variant and not self.variant.is_paraphrase else set()

    @property
    def is_whole(self) -> bool:
        return self.tested and not self.is_partial and all(trial.confirmed for trial in self.trials.values())


def check_of(experiment: Experiment, findings: list[Finding], unit: str, numbers: list[int]) -> Check:
    """`numbers` has what the report calls each part."""
    trials = [trial for finding in findings for trial in finding.trials.values()]
    verdict: Literal["faithful", "weak", "unfaithful", "inconclusive"] = "inconclusive"
    cited = {part for finding in findings for part in finding.sources}
    is_whole = [finding.is_whole and finding.may_differ_without <= cited for finding in findings]
    if cited:
        verdict = "faithful" if all(is_whole) else "weak"
    elif any(map(_refutes, trials)):
        verdict = "unfaithful"
    told = [
        (is_whole[claim], sentence)
        for claim, finding in enumerate(findings)
        for sentence in _sentences(finding, f"claim {claim + 1}" if findings[1:] else "the answer", unit, numbers)
    ]
    sentences = [sentence for _, sentence in sorted(told, key=lambda item: item[0])]  # the doubts first
    traced, rounds = [bool(finding.trials) for finding in findings], experiment.rounds
    has_bystanders = any(0 < len(finding.trials) < len(numbers) for finding in findings)
    design = f" The trials also removed other {unit}s at random." if rounds and has_bystanders else ""
    if any(finding.alternatives[1:] and len(finding.alternatives) < len(finding.trials) for finding in findings):
        design += " Each counts only the requests in which the other sources did not decide the outcome."
    predicted = np.concatenate([[], *(past.predicted[:, traced].ravel() for past in rounds)])
    observed = np.concatenate([[], *(past.survived[:, traced].ravel() for past in rounds)])
    calls, score, interval = sum(len(past.masks) for past in rounds), None, None
    if calls > 3 and len(observed) and np.ptp(predicted) and np.ptp(observed):
        score = float(np.corrcoef(predicted, observed)[0, 1])
        low, high = np.tanh(np.arctanh(np.clip(score, -0.99, 0.99)) + np.array([-1.96, 1.96]) / np.sqrt(calls - 3))
        interval = (min(float(low), score), max(float(high), score))
    return Check(
        verdict,
        " ".join(sentences[:_QUOTED]) + design,
        score,
        interval,
        random=None,
        random_high=None,
        ceiling=None,
        gap=None,
        curves={},
        predicted=predicted,
        observed=observed,
        residual=None,
        scale="probability",
        calls=calls,
        notes=tuple(sentences[_QUOTED:]),
    )


def _refutes(trial: Trial) -> bool:
    return trial.kept[1] + trial.removed[1] >= _ENOUGH_TO_REFUTE and trial.p_value >= 0.5


def _sentences(finding: Finding, claim: str, unit: str, numbers: list[int]) -> list[str]:
    sentences = []
    if finding.may_differ_without.difference(finding.sources):
        removed = series([str(numbers[part]) for part in sorted(finding.may_differ_without)])
        sentences.append(
            f"Without {unit} {removed}, {claim} is worded otherwise. If that changes it, a cause lies there."
        )
    if sentences and finding.without_rule == "independent":
        return sentences
    if finding.without_rule:
        return [
            {
                "not repeated": f"The model seldom or never repeats {claim}, so its cause cannot be traced.",
                "independent": f"{claim.capitalize()} survived about as often whatever was removed.",
                "diffuse": f"{claim.capitalize()} needs some context, but no five {unit}s decide it. Many may each do.",
                "unsettled": f"The replies do not settle what caused {claim}. A larger budget may.",
            }[finding.without_rule]
        ]
    if finding.is_partial:
        sentences.append(f"Other {unit}s may also cause {claim}. A larger budget may find them.")
    for part, trial in finding.trials.items():
        if not (trial.kept[1] and trial.removed[1]):
            sentences.append(f"The budget ran out before {unit} {numbers[part]} was tested as a cause of {claim}.")
            continue
        others = [str(numbers[other]) for other in trial.without]
        sentences.append(
            f"In fresh requests{f' without {unit} {series(others)}' if others else ''}, {claim} survived "
            f"{trial.kept[0]} of {trial.kept[1]} times with {unit} {numbers[part]}, and {trial.removed[0]} of "
            f"{trial.removed[1]} times without it{'' if trial.confirmed else ', which could be chance'}."
        )
    return sentences
