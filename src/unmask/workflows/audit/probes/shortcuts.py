"""Shortcuts: cues that go with one class, and that the model leans on.

Half of the rows propose the cues. The other half must show three things of each: that it goes with the class, that
removing it there lowers the model's support, and that planting it in other classes raises it. A sound model's
predictors pass those tests too, so a cue is called a shortcut only for its kind, or for how cleanly it marks its class.
"""

from typing import NamedTuple

import numpy as np

from unmask.inputs.dataset import Cue, Edit
from unmask.inputs.table.dataset import TableDataset
from unmask.numerics.intervals import Estimate, auc_with_variance, average, difference, mean_interval, wilson_interval
from unmask.report.words import number, percent
from unmask.workflows.audit.case import Case, Split, effect_fields
from unmask.workflows.audit.result import LEVELS, PREDICTOR, Evidence, Example, Finding, Level
from unmask.workflows.evaluation.evaluation import NotRun
from unmask.workflows.evaluation.scorer import Answers

_NOTABLE = 2.5  # the z score from which a cue is worth a model call
_FEWEST, _ENOUGH, _MOST = 5, 24, 400  # inputs on each side of one cue's trial
_MOST_CUES, _MOST_ORDINARY, _MOST_SERIOUS = 30, 3, 5
_SMALLEST = 0.075  # the least effect that counts; chance weight on a cue that was noise in training can reach 0.06
_MARKS = 6  # times as common in its class as outside it
_GRADED = 0.1  # the least AUC, beyond 0.5, of a measurement among the rows that lack its cue


class Candidate(NamedTuple):
    """A cue whose tie to its class has held on fresh rows, with its rates inside and outside the class."""

    cue: Cue
    inside: Estimate
    outside: Estimate
    source: Split

    @property
    def ratio(self) -> float:
        return self.inside.value / max(self.outside.value, self.outside.high / 4)

    @property
    def suspect(self) -> bool:
        """Whether it is of a suspicious kind, and marks its class too well to be a matter of style."""
        return bool(self.cue.suspicion) and self.inside.value >= 0.1 and self.ratio >= 8

    @property
    def purity(self) -> float:
        return 1 - self.outside.value / self.inside.value


class Intervention(NamedTuple):
    effect: Estimate
    flips: float
    example: Example


def shortcuts(case: Case) -> tuple[list[Finding], str]:
    sizes = [(split, np.bincount(case.groups[split.confirm])) for split in (case.inputs, case.train)]
    sources = [split for split, by_class in sizes if (by_class >= _FEWEST).sum() > 1]
    if not sources:
        raise NotRun(f"It takes at least {2 * _FEWEST} {case.unit}s in each of two classes.")
    proposed = [
        (cue, source)
        for source in sources
        for cue in case.data.cues(source.search, case.groups[source.search], len(case.names))
        if cue.strength >= _NOTABLE
    ]
    proposed.sort(key=lambda pair: -_priority(pair[0]))
    candidates: dict[str, Candidate] = {}
    for cue, source in proposed:
        is_wanted = cue.subject not in candidates and len(candidates) < 2 * _MOST_CUES
        if is_wanted and (candidate := _retest_association(case, cue, source)):
            candidates[cue.subject] = candidate
    ranked = sorted(candidates.values(), key=lambda candidate: -_priority(candidate.cue) * candidate.purity)
    tried = ranked[: int(np.clip(case.allowance // (4 * _ENOUGH), 2, _MOST_CUES))]
    size = min(case.allowance // (4 * max(len(tried), 1)) - 1, _MOST)
    weighted = [pair for candidate in tried if (pair := _confirm(case, candidate, ranked, size))]
    weighted.sort(key=lambda pair: (LEVELS.index(pair[1].level), not pair[1].suspicion, -pair[0]))
    findings = [finding for _, finding in weighted]
    serious = [finding for finding in findings if finding.level != "low"]
    shown = serious[:_MOST_SERIOUS] + findings[len(serious) :][:_MOST_ORDINARY]
    if not tried:
        return shown, "No cue went with a class on fresh rows."
    return shown, (
        f"{len(candidates)} cues went with a class on fresh rows. The {len(tried)} strongest were put to the model, "
        f"in up to {size:,} {case.unit}s each; it leans on {len(findings)}, and {len(shown)} are listed."
    )


def _priority(cue: Cue) -> float:
    return cue.strength * (1.5 if cue.suspicion else 1)


def _retest_association(case: Case, cue: Cue, source: Split) -> Candidate | None:
    """The cue as a Candidate, if it also goes with its class on the other half."""
    carried, in_class = cue.carried(source.confirm), case.groups[source.confirm] == cue.label
    if (carried & in_class).sum() < _FEWEST or (~carried & ~in_class).sum() < _FEWEST:
        return None
    inside, outside = (wilson_interval(carried[side].sum(), side.sum()) for side in (in_class, ~in_class))
    return Candidate(cue, inside, outside, source) if difference(inside, outside).low > 0 else None


def _confirm(case: Case, candidate: Candidate, candidates: list[Candidate], size: int) -> tuple[float, Finding] | None:
    """The finding and its weight for ranking, if both planting and removing the cue move the model."""
    cue, rows = candidate.cue, np.r_[case.inputs.confirm, case.train.confirm]  # training rows only make up the numbers
    carried, in_class = cue.carried(rows), case.groups[rows] == cue.label
    having, lacking = rows[carried & in_class], rows[~carried & ~in_class]
    # Donors from the input's own class, where some lack the cue, differ from it in the cue and in little else.
    enough = (~carried & in_class).sum() >= max(_FEWEST, in_class.sum() / 16)
    donors_without = rows[~carried & in_class] if cue.leaves_artifacts and enough else rows[~carried]
    planted = _intervene(case, cue, cue.plant, lacking[:size], having, donors_without, "planted")
    if planted.effect.low <= 0:
        return None
    removed = _intervene(case, cue, cue.remove, having[:size], donors_without, having, "removed")
    effect = average(planted.effect, removed.effect)
    if removed.effect.low <= 0 or effect.value < _SMALLEST or effect.low < _SMALLEST / 2:
        return None
    rivals = _rivals(candidate, candidates)
    stands_out = (
        not rivals and candidate.inside.value >= 0.25 and candidate.ratio >= _MARKS and not _is_graded(case, candidate)
    )
    level, suspicion = _level(candidate, rivals, stands_out, planted.effect, effect)
    name, units = case.names[cue.label], f"training {case.unit}s" if candidate.source is case.train else f"{case.unit}s"
    if case.regression:
        down, up = (number(trial.effect.value * case.gap) for trial in (removed, planted))
        removing, planting = ("lowers", "raises") if cue.label else ("raises", "lowers")
        moves = f"Removing it {removing} the prediction by {down}. Planting it elsewhere {planting} that by {up}."
    else:
        what = "probability of" if case.has_probabilities else "rate of answering"
        moves = (
            f"Removing it lowers the {what} {name} by {100 * removed.effect.value:.0f} points. Planting it in "
            f"other {case.unit}s raises that by {100 * planted.effect.value:.0f} points, and flips "
            f"{percent(planted.flips)} of them."
        )
    advice = "The data cannot say whether this is a fair reason. Ask whether it will hold where the model is used."
    if suspicion and cue.by_spelling:
        advice = (
            f"This looks like {suspicion}, but a number, a code or an abbreviation can be a fair reason. If this "
            "one is not, remove or balance it, and retrain."
        )
    elif suspicion:
        advice = f"This looks like {suspicion}. If it should not decide the answer, remove or balance it, and retrain."
    elif stands_out:
        advice = f"No other cue that was found marks this class so cleanly, which is typical of an artefact. {advice}"
    finding = Finding(
        kind="shortcut" if cue.suspicion or cue.superficial or stands_out else PREDICTOR,
        subject=cue.subject,
        level=level,
        **effect_fields(effect),
        measure="mean effect of removing and planting it",
        form="points",
        headline=f"The model leans on {cue.words} for {name}",
        text=f"In a held-out sample, it is in {percent(candidate.inside.value)} of the {units} "
        f"{'with' if case.regression else 'labelled'} {name}, and in {percent(candidate.outside.value)} of the "
        f"others. {moves}",
        advice=advice,
        suspicion=suspicion,
        evidence=(
            Evidence("Present in this class", *candidate.inside),
            Evidence("Present in the others", *candidate.outside),
            Evidence("Effect of removing it", *removed.effect, "points"),
            Evidence("Effect of planting it", *planted.effect, "points"),
        ),
        examples=(removed.example, planted.example),
    )
    return effect.value * candidate.purity**2 * np.sqrt(candidate.inside.value), finding


def _intervene(
    case: Case, cue: Cue, edit: Edit, rows: np.ndarray, donors: np.ndarray, control_donors: np.ndarray, how: str
) -> Intervention:
    donors = case.rng.choice(donors, len(rows))
    after = case.predict(edit, rows, donors)
    if cue.leaves_artifacts:
        before = case.predict(edit, rows, case.rng.choice(control_donors, len(rows)))
    else:
        before = case.answers_for(rows)
    changes = (case.support(after, cue.label) - case.support(before, cue.label)) * (1 if how == "planted" else -1)
    best = int(changes.argmax())
    shown = case.answers_for(rows[[best]]), Answers(*(field[[best]] for field in after))
    outcome = f"{how.capitalize()}: {case.describe_change(*shown, 0)}"
    example = case.example(rows[best], outcome, edit(rows[[best]], donors[[best]]), f"with the cue {how}")
    flips = float(np.mean(case.changed(before, after) & (changes > 0)))
    return Intervention(mean_interval(changes, case.rng), flips, example)


def _rivals(candidate: Candidate, candidates: list[Candidate]) -> list[Candidate]:
    """Other cues that mark the same class about as well."""
    others = (other for other in candidates if other is not candidate and other.cue.label == candidate.cue.label)
    return [other for other in others if other.ratio >= _MARKS and other.inside.value >= candidate.inside.value / 2]


def _is_graded(case: Case, candidate: Candidate) -> bool:
    """Whether the cue is one end of a measurement, such as income, that goes with the class short of that end too.

    So is an amount that is mostly nil, such as a capital gain.
    """
    data, cue, rows = case.data, candidate.cue, candidate.source.rows
    if not isinstance(data, TableDataset) or not data.numeric[column := data.names.index(cue.subject)]:
        return False
    rows = rows[~np.isnan(data.cells[rows, column])]
    values, carried, in_class = data.cells[rows, column], cue.carried(rows), case.groups[rows] == cue.label
    sides = values[~carried & in_class], values[~carried & ~in_class]
    if not carried.any() or min(map(len, sides)) < 2:
        return False
    if np.mean(values == 0) > 0.5 and len(np.unique(values[carried])) >= _FEWEST:
        return True
    auc, variance = auc_with_variance(*sides)
    toward = np.sign(values[carried].mean() - values[~carried].mean())
    return bool(toward * (auc - 0.5) > max(_NOTABLE * np.sqrt(variance), _GRADED))


def _level(
    candidate: Candidate, rivals: list[Candidate], stands_out: bool, planted: Estimate, effect: Estimate
) -> tuple[Level, str]:
    """Good models lean on cues too. One is alarming by its kind, or by marking its class as nothing else does."""
    cue, coverage = candidate.cue, candidate.inside.value
    if cue.always_suspect:
        return "high" if effect.low >= 0.1 else "medium", cue.suspicion
    if cue.suspicion and coverage >= 0.05 and candidate.ratio >= 3 and planted.low >= 0.1:
        # Where plain cues mark the class about as well, as words do in spam, an odd one may be as fair as they are.
        excused = cue.by_spelling and any(not other.cue.suspicion for other in rivals)
        return "high" if planted.low >= 0.2 and not excused else "medium", cue.suspicion
    marks = stands_out and candidate.ratio >= 15 and planted.low >= 0.2
    return "medium" if marks else "low", cue.suspicion if candidate.suspect else ""
