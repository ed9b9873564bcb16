"""Find the segments in which a value is high. Each half of the inputs tests the rules that the other half found."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from unmask.core import progress
from unmask.numerics.intervals import Estimate, mean_interval, wilson_interval
from unmask.workflows.evaluation.evaluation import Evaluation
from unmask.workflows.evaluation.groups import grouped, read_groups
from unmask.workflows.slices.beam import Beam, Rule, Surprise
from unmask.workflows.slices.conditions import Conditions

#: The chance of reporting any segment where the values have nothing to do with the attributes.
RISK = 0.02
_ROUNDS, _LEAST, _LEAST_SHARE, _MAX_SEARCHED = 8, 5, 0.002, 50_000
_WORTH_TESTING, _CLOSE, _NEW, _REPEAT = -2.0, 4.0, 3.0, 0.5


@dataclass(frozen=True, eq=False)
class Segment:
    description: str
    #: Positions among the inputs.
    rows: np.ndarray
    #: Over all its rows, and over all the others.
    mean: float
    rest: float
    #: The mean, with a 95% interval, on those of its rows that took no part in finding it.
    held_out: Estimate
    #: Of the test on those rows, corrected for the number of rules tested.
    p_value: float


def find_segments(
    evaluation: Evaluation, values: np.ndarray, rng: np.random.Generator, metadata: Any = None
) -> tuple[Segment, ...]:
    """The confirmed segments, highest mean first. `values` has a finite number for each input."""
    values, size = np.asarray(values, float), evaluation.size
    given = read_groups(metadata, evaluation.inputs, size, "metadata")
    if size < 4 * _LEAST or np.ptp(values) == 0:
        return ()
    least = max(_LEAST, int(_LEAST_SHARE * min(size / 2, _MAX_SEARCHED)))
    conditions = Conditions(_attributes(evaluation, given), *evaluation.data.words(), 2 * least)
    by_column, scaled = conditions.members.tocsc(), _scaled(values)
    order = rng.permutation(size)
    order = order[np.argsort(values[order], kind="stable")]  # both halves get their share of the high values
    confirmed = []
    for half, (searched, tested) in enumerate([(order[::2], order[1::2]), (order[1::2], order[::2])]):
        progress.report("Searching for slices", half, 2)
        rules = _search(Beam(conditions, np.sort(rng.permutation(searched)[:_MAX_SEARCHED]), scaled, least))
        for rule in rules:
            inside = conditions.holds(rule, by_column)
            p_value = 2 * len(rules) * _p_value(values, inside, searched, tested)
            held_out, rest = values[tested[inside[tested]]], values[~inside].mean()
            if p_value <= RISK and min(held_out.mean(), mean := values[inside].mean()) > rest:
                figures = float(mean), float(rest), _interval(held_out, values, rng), p_value
                segment = Segment(conditions.describe(rule), np.flatnonzero(inside), *figures)
                confirmed.append((segment, inside, conditions.costs[[*rule]].sum()))
    return _not_covered(sorted(_distinct(confirmed, scaled), key=lambda segment: -segment.mean), scaled)


def _attributes(evaluation: Evaluation, given: pd.DataFrame) -> pd.DataFrame:
    own = evaluation.data.attributes()
    if evaluation.data.sliced_by_class and evaluation.labelled and evaluation.task in ("binary", "multiclass"):
        own["the true class"] = pd.Series(evaluation.classes, dtype=object)[evaluation.truth[: len(own)]].to_numpy()
    given = given.convert_dtypes()  # numbers with None among them
    texts: list[str] = given.select_dtypes("string").columns.tolist()
    for name in texts:
        given[name] = pd.Series(grouped(given[name])).mask(given[name].isna())
    return pd.concat([own, given.rename(columns=lambda name: f"{name} (metadata)" if name in own else name)], axis=1)


def _scaled(values: np.ndarray) -> np.ndarray:
    """In [0, 1], with the highest cut down, so that one outlier makes no segment."""
    above = values - values.min()
    return np.minimum(above / np.quantile(above[above > 0], 0.99, method="lower"), 1)


def _search(beam: Beam) -> list[Rule]:
    rules: list[Rule] = []
    for _ in range(_ROUNDS):
        found = beam.next_rules()
        enough = max([_WORTH_TESTING, *(worth - _CLOSE for worth in found.values())])
        if not (new := [rule for rule, worth in found.items() if worth >= enough and rule not in rules]):
            break
        rules += new
    return rules


def _p_value(values: np.ndarray, inside: np.ndarray, searched: np.ndarray, tested: np.ndarray) -> float:
    """Fisher's exact test for too many values over a threshold, which the searched rows choose."""
    thresholds = np.unique(np.quantile(values, [0, 0.5, 0.75, 0.9, 0.97], method="lower"))

    def tails(rows: np.ndarray) -> np.ndarray:
        over = values[rows, None] > thresholds
        return hypergeom.sf(over[inside[rows]].sum(axis=0) - 1, len(rows), over.sum(axis=0), inside[rows].sum())

    return float(tails(tested)[tails(searched).argmin()])


def _interval(sample: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> Estimate:
    return wilson_interval(sample.sum(), len(sample)) if np.isin(values, (0, 1)).all() else mean_interval(sample, rng)


def _distinct(confirmed: list[tuple[Segment, np.ndarray, float]], scaled: np.ndarray) -> list[Segment]:
    """Keep the most surprising in turn, while it is still a surprise given those kept, and shares few of their rows."""
    surprise, kept = Surprise(scaled), []
    while confirmed:
        segment, inside, _ = max(confirmed, key=lambda found: surprise.of(found[1]) - found[2])
        kept.append(segment)
        surprise.expect(inside)
        confirmed = [
            (other, rows, cost)
            for other, rows, cost in confirmed
            if (rows & inside).sum() < _REPEAT * (rows | inside).sum() and surprise.of(rows) > _NEW + cost / 2
        ]
    return kept


def _not_covered(segments: list[Segment], scaled: np.ndarray) -> tuple[Segment, ...]:
    """Leave out a segment that is high only where it overlaps the worse ones before it."""
    covered, kept = np.zeros(len(scaled), bool), list[Segment]()
    for segment in segments:
        new = scaled[segment.rows[~covered[segment.rows]]]
        if not kept or (new - scaled.mean()).sum() > 2 * scaled.std() * np.sqrt(len(new)):
            kept.append(segment)
            covered[segment.rows] = True
    return tuple(kept)
