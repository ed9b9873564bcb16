import numpy as np
import pandas as pd
import pytest
from oracles import Counted, bumpy, play
from sklearn.ensemble import RandomForestClassifier

import unmask

WEIGHTS = np.random.default_rng(0).normal(size=16)


def near_additive(rows):
    return rows @ WEIGHTS + 0.3 * rows[:, 0] * rows[:, 1]


def check(model, values, **options):
    return unmask.check(model, np.ones(len(values)), values, np.zeros(len(values)), **options)


def test_true_values_pass_and_beat_chance():
    result = check(near_additive, WEIGHTS)
    assert result.verdict == "faithful"
    assert result.random_high < result.interval[0] <= result.score <= result.interval[1]
    assert abs(result.random) < 0.15 and result.gap > 0


@pytest.mark.parametrize("shift", [0, 5])
def test_shuffled_values_fail_also_when_all_have_one_sign(shift):
    weights, rng = WEIGHTS + shift, np.random.default_rng(1)
    verdicts = [check(lambda rows: rows @ weights, rng.permutation(weights), seed=i).verdict for i in range(60)]
    assert verdicts.count("faithful") <= 3


def test_reversed_values_are_unfaithful():
    result = check(near_additive, -WEIGHTS)
    assert result.verdict == "unfaithful" and "opposite" in result.reason and result.gap < 0


@pytest.mark.parametrize("values", [np.zeros(16), np.ones(16), WEIGHTS + 10])
def test_values_with_no_information_or_the_wrong_signs_fail(values):
    assert check(near_additive, values).verdict != "faithful"


def test_an_all_negative_explanation_can_pass():
    weights = -np.abs(WEIGHTS)
    assert check(lambda rows: rows @ weights, weights).verdict == "faithful"


def test_values_that_should_add_up_are_held_to_it():
    result = check(near_additive, 2 * WEIGHTS, base=0.0)
    assert result.verdict == "unfaithful" and "add up" in result.reason
    assert result.residual == pytest.approx(WEIGHTS.sum() - 0.3)


def test_the_check_asks_about_subsets_that_the_method_never_saw():
    model = Counted(bumpy(14))
    e = play(model, 14, method="shapley", budget=3000)
    fresh = set(model.rows[e.calls :]) - set(model.rows[: e.calls])
    assert len(fresh) >= len(e.check.observed) >= 64


def test_one_set_of_subsets_serves_every_explanation():
    first, second = check(near_additive, WEIGHTS), check(near_additive, WEIGHTS[::-1])
    assert first.observed.tolist() == second.observed.tolist()


@pytest.mark.parametrize("size", [2, 12])
def test_exclusive_or_is_named(size):
    def either(rows):
        return 1.0 * (rows[:, 0] != rows[:, 1])

    e = play(either, size)
    assert e.check.verdict == "faithful" and e.pairs == ((0, 1, pytest.approx(-2, abs=0.2)),)
    alone = check(either, e.values)
    assert alone.verdict != "faithful" and "No additive explanation" in alone.reason
    assert unmask.check(either, np.ones(size), e, np.zeros(size)).verdict == "faithful"


@pytest.mark.parametrize("size", [2, 3, 6])
def test_few_parts_are_judged_on_all_their_subsets(size):
    weights = WEIGHTS[:size]
    right, wrong = (check(lambda rows: rows @ weights, values) for values in (weights, -weights))
    assert (right.verdict, wrong.verdict) == ("faithful", "unfaithful")
    assert len(right.observed) == 2**size and right.interval == pytest.approx((1, 1))


def test_more_subsets_are_drawn_only_near_the_line():
    weights, error = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 2)))[0].T

    def subsets(values):
        return np.median([len(check(lambda rows: rows @ weights, values, seed=seed).observed) for seed in range(5)])

    assert subsets(weights + error) >= 4 * subsets(weights + 0.1 * error)  # true scores of 0.71 and 0.995


@pytest.mark.parametrize("seed", range(12))
def test_a_verdict_short_of_faithful_has_a_next_step_and_weak_has_a_positive_score(seed):
    result = check(bumpy(16), np.random.default_rng(seed).normal(size=16), seed=seed)
    assert result.verdict != "faithful" and "Try " in result.reason
    assert result.verdict != "weak" or result.score > 0


@pytest.mark.parametrize(
    ("model", "size", "cause"),
    [(lambda rows: rows.sum(axis=1), 1, "With one"), (lambda rows: np.ones(len(rows)), 12, "does not move")],
)
def test_nothing_to_test_is_inconclusive(model, size, cause):
    result = play(model, size).check
    assert result.verdict == "inconclusive" and cause in result.reason


def test_a_model_that_changes_its_mind_is_inconclusive():
    rng = np.random.default_rng(0)
    assert check(lambda rows: rows @ WEIGHTS + rng.normal(size=len(rows)), WEIGHTS).verdict == "inconclusive"


@pytest.fixture(scope="module")
def forest():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)), columns=list("abcdef"))
    return RandomForestClassifier(20, random_state=0).fit(table, table @ [3, -2, 1, 1, 0, 0] > 0), table


def test_values_from_shap_are_taken_as_they_come(forest):
    model, table = forest
    theirs = pytest.importorskip("shap").TreeExplainer(model, table[:50])(table[60:61])[0]
    assert unmask.check(model, table[60:61], theirs, table[:50]).verdict == "faithful"


def test_values_are_matched_by_name(forest):
    model, table = forest
    e = unmask.explain(model, table[60:61], table[:50])
    backwards = pd.Series(e.values, e.parts)[::-1]
    assert unmask.check(model, table[60:61], backwards, table[:50]).score == pytest.approx(e.check.score, abs=0.05)


@pytest.mark.parametrize(("values", "cause"), [(np.ones(5), "5 values for 16 parts"), (np.full(16, np.nan), "NaN")])
def test_unusable_values_are_refused(values, cause):
    with pytest.raises(unmask.InputError, match=cause):
        unmask.check(near_additive, np.ones(16), values, np.zeros(16))


def test_a_model_whose_inputs_affect_their_batch_mates_is_inconclusive():
    def centred(rows):
        return (rows - rows.mean(axis=0)) @ np.arange(1.0, 9)

    result = unmask.check(centred, np.arange(1.0, 9), np.arange(1.0, 9))
    assert result.verdict == "inconclusive" and "batch" in result.reason


def test_a_good_order_with_misleading_sizes_is_weak_and_not_unfaithful():
    weights = np.linspace(1, 10, 40) ** 2
    values = weights.copy()
    values[-1] = 1e6
    verdicts = [unmask.check(lambda rows: rows @ weights, np.ones(40), own) for own in (values, -values)]
    assert [result.verdict for result in verdicts] == ["weak", "unfaithful"]
    shuffled = (np.random.default_rng(seed).permutation(weights) for seed in range(40))
    called = [unmask.check(lambda rows: rows @ weights, np.ones(40), own).reason for own in shuffled]
    assert sum("trust their order" in reason for reason in called) <= 2


def test_shaps_base_for_each_class_is_taken_as_it_comes(forest):
    model, table = forest
    theirs = pytest.importorskip("shap").TreeExplainer(model, table[:50])(table[60:61])[0]
    for target in model.classes_:
        tested = unmask.check(model, table[60:61], theirs, table[:50], target, base=theirs.base_values)
        assert tested.residual == pytest.approx(0, abs=1e-6)
    with pytest.raises(unmask.InputError, match="one for each class"):
        unmask.check(model, table[60:61], theirs, table[:50], base=np.zeros(7))


def test_a_verdict_is_a_close_call_just_where_the_interval_holds_the_threshold():
    noise = np.random.default_rng(1).normal(size=16)
    results = [check(near_additive, WEIGHTS + size * noise) for size in np.linspace(0, 2.5, 40)]
    is_close = [result.interval[0] < 0.7 <= result.interval[1] for result in results]
    assert ["close call" in result.reason for result in results] == is_close and any(is_close)


@pytest.mark.parametrize("table", [[0, 1, 1, 1], [1, -4.6, -8.5, 7.5], [0, 3, 1, 9]])
def test_with_all_subsets_the_ceiling_is_the_best_score_of_any_values(table):
    def model(rows):
        return np.array(table, float)[(rows @ [1, 2]).astype(int)]

    checks = [check(model, [np.cos(angle), np.sin(angle)]) for angle in np.linspace(0, 2 * np.pi, 48, endpoint=False)]
    assert max(found.score for found in checks) == pytest.approx(checks[0].ceiling, abs=0.01)
