"""Weight on tokens that are equally common in all classes, and so cannot tell them apart."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unmask.inputs.dataset import quoted
from unmask.inputs.text.dataset import MEANINGFUL, TextDataset
from unmask.numerics.intervals import Estimate, mean_interval, normal_interval, wilson_interval
from unmask.report.words import percent, series
from unmask.workflows.audit.case import Case, NotApplicable, effect_fields, grade
from unmask.workflows.audit.result import Evidence, Finding
from unmask.workflows.evaluation.evaluation import NotRun
from unmask.workflows.evaluation.scorer import Answers

_COMMON, _EVEN, _SCREENED, _CONFIRMED = 20, 0.2, 4, 3


def neutral_tokens(case: Case) -> tuple[list[Finding], str]:
    if not isinstance(data := case.data, TextDataset):
        raise NotApplicable("It applies to texts.")
    if not (tokens := _evenly_spread_tokens(case, data)):
        raise NotRun(f"No token is in {_COMMON} or more texts and equally common in all classes.")
    case.require_repeatable()
    calls = case.allowance // 6  # three steps, each of which may ask about a text as it is and as changed

    def containing(token: str, rows: np.ndarray) -> np.ndarray:
        return rows[data.has(frozenset([token]), rows)]

    per_token = int(np.clip(calls // len(tokens), _SCREENED, 12))
    pairs = [
        (token, row)
        for token in tokens[: max(calls // per_token, 1)]
        for row in containing(token, case.inputs.search)[:per_token]
    ]
    if not pairs:
        raise NotRun("The tokens that are equally common in all classes are too rare in the inputs.")
    names, sampled_rows = zip(*pairs, strict=True)
    screened = (
        pd.Series(case.distance(*_deleted(case, data, np.array(sampled_rows), names))).groupby(list(names)).mean()
    )
    chosen = screened.nlargest(_CONFIRMED).index.tolist()
    effects, examples = {}, {}
    for token in chosen:
        if len(rows := containing(token, case.inputs.confirm)[: calls // _CONFIRMED]) >= 3:
            before, after = _deleted(case, data, rows, [token] * len(rows))
            effects[token] = mean_interval(moves := case.distance(before, after), case.rng, 0.05 / len(chosen))
            best = int(moves.argmax())
            changed = data.without(frozenset([token]), rows[[best]])
            examples[token] = case.example(rows[best], case.describe_change(before, after, best), changed)
    weight, usage = _weight(case, data, set(tokens), calls)
    summary = (
        f"{len(tokens):,} tokens are about equally common in all classes. They are {percent(usage.value)} of a text's "
        f"tokens, and carry {percent(weight.value)} of the effect of deleting one."
    )
    ranked = sorted(effects, key=lambda token: -effects[token].low)
    heavy = [token for token in ranked if effects[token].low >= 0.05]
    if not heavy and weight.low > max(usage.high, 0.25):
        heavy = [token for token in ranked if effects[token].low >= 0.01]
    if not heavy:
        return [], summary
    top = effects[heavy[0]]
    finding = Finding(
        kind="neutral tokens",
        subject=", ".join(heavy),
        level=grade(top.low, 0.4, 0.2),
        **effect_fields(top),
        measure="mean change when it is deleted",
        form="points",
        headline=f"The model puts weight on {series([quoted(token) for token in heavy])}, common in all classes alike",
        text=f"Deleting {quoted(heavy[0])} moves the answer by {100 * top.value:.0f} points on average. {summary}",
        advice="Such a token can matter through its neighbours. If these cannot, the model has fitted noise.",
        evidence=(
            *(Evidence(f"Deleting {quoted(token)}", *effects[token], "points") for token in heavy),
            Evidence("All such tokens: share of weight", *weight),
            Evidence("All such tokens: share of text", *usage),
        ),
        examples=tuple(examples[token] for token in heavy[:2]),
    )
    return [finding], summary


def _evenly_spread_tokens(case: Case, data: TextDataset) -> list[str]:
    """Commonest first. The labels alone choose them, so any rows can measure the model's weight on them."""
    rows = np.r_[case.inputs.rows, case.train.rows]
    present, tokens = data.presence(rows)
    uses = present.getnnz(axis=0)
    common = np.array([i for i in np.argsort(-uses, kind="stable") if uses[i] >= _COMMON], int)
    by_row, even = present[:, common].tocsr(), np.ones(len(common), bool)
    truth, groups = case.truth[rows], case.groups[rows]
    classes = [*truth.T, *~truth.T] if case.multi_label else (groups == group for group in np.unique(groups))
    for in_class in (members for members in classes if members.sum() >= _COMMON):
        even &= np.abs(by_row[in_class].getnnz(axis=0) / (uses[common] * in_class.mean()) - 1) <= _EVEN
    return [token for token in tokens[common[even]] if token and token not in MEANINGFUL and "n't" not in token]


def _deleted(case: Case, data: TextDataset, rows: np.ndarray, tokens: Sequence[str]) -> tuple[Answers, Answers]:
    def make(places: np.ndarray) -> list[str]:
        return [data.without(frozenset([tokens[i]]), rows[[i]])[0] for i in places]

    return case.answers_for(rows), case.predict(make, np.arange(len(rows)))


def _weight(case: Case, data: TextDataset, tokens: set[str], calls: int) -> tuple[Estimate, Estimate]:
    """Delete a random token from each of many texts: the neutral ones' share of the effect, and of the deletions."""
    rows = np.resize([row for row in case.scored.tolist() if data.tokens(row)] or [0], min(2 * calls, 1000))
    drawn = [str(case.rng.choice(sorted(set(data.tokens(row))) or [""])) for row in rows.tolist()]
    moves, is_neutral = (
        case.distance(*_deleted(case, data, rows, drawn)),
        np.array([token in tokens for token in drawn]),
    )
    total = moves.sum() or 1
    weight = moves[is_neutral].sum() / total
    error = np.linalg.norm(moves * (is_neutral - weight)) / total  # of a ratio, by the delta method
    return Estimate(*np.clip(normal_interval(weight, error), 0, 1).tolist()), wilson_interval(
        is_neutral.sum(), len(is_neutral)
    )
