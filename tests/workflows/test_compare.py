import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unmask
from unmask.workflows.compare import scores
from unmask.workflows.compare.result import CRITERIA

RNG = np.random.default_rng(0)
WEIGHTS = np.r_[3, -3, 2, -2, 1, np.zeros(7)]
TABLE = pd.DataFrame(RNG.normal(size=(300, 12))).add_prefix("c")
LABELS = TABLE @ WEIGHTS > 0
MODEL = LogisticRegression().fit(TABLE, LABELS)
WORDS = np.array([f"word{i}" for i in range(14)])
TEXTS = [" ".join(RNG.permutation([*RNG.choice(WORDS, 10, replace=False), ("bad", "good")[i % 2]])) for i in range(60)]
READER = make_pipeline(CountVectorizer(), LogisticRegression(C=100)).fit(TEXTS, np.arange(60) % 2)


def red_corner(images):
    redness = np.array([np.asarray(image, float)[:8, :8, 0].mean() / 255 for image in images])
    return np.column_stack([1 - redness, redness])


def cases():
    def exact(model, x, target, background=None, **options):
        return unmask.explain(model, x, background, target, "shapley", check=False, **options).values

    pictures = [Image.new("RGB", (24, 24), (255 * (i % 2 == 0), 0, 0)) for i in range(10)]
    for i, picture in enumerate(pictures):
        picture.paste((255 * (i % 2), 0, 9 * i), (0, 0, 8, 8))
    seer, arrays = unmask.wrap(red_corner, output="probability"), TABLE.to_numpy()[:40].reshape(-1, 3, 4)
    summed = unmask.wrap(lambda batch: batch.reshape(-1, 12) @ WEIGHTS[:, None], output="logits")
    yield pytest.param(MODEL, TABLE, {}, lambda x, target: exact(MODEL, x, target, TABLE[:30]), id="table")
    yield pytest.param(READER, TEXTS, {}, lambda x, target: exact(READER, x, target), id="text")
    yield pytest.param(summed, arrays, {}, lambda x, target: exact(summed, x, target), id="array")
    yield pytest.param(seer, pictures, {"parts": (3, 3)}, lambda x: 1.0 * (np.arange(9) == 0), id="image")


@pytest.mark.parametrize(("model", "inputs", "options", "truth"), list(cases()))
def test_every_faithfulness_score_ranks_truth_above_random_above_reversed(model, inputs, options, truth):
    def reverse(x, target):
        return -(truth(x) if "parts" in options else truth(x, target))

    result = unmask.compare(model, inputs, {"truth": truth, "reversed": reverse}, count=12, **options)
    scored = pd.concat([result.table, result.tests], axis=1).loc[["truth", "random", "reversed"]]
    assert scored.descriptive_accuracy.diff().max() < 0 and result.recommended == ("truth",)
    for better in (-scored.deduction, scored.augmentation, scored.synthetic):
        assert better.is_monotonic_decreasing and better.iloc[0] > better.iloc[2]
    assert scored.robustness["truth"] > scored.robustness["random"]
    assert scored.stability["truth"] == 0 < scored.stability["random"]
    assert result.agreement[0, 1] == pytest.approx(-1)


def test_the_default_field_the_table_and_the_saved_form(tmp_path):
    result = unmask.compare(MODEL, TABLE, background=TABLE[:5], labels=LABELS, count=8, budget=600)
    searches = ["coarse_to_fine", "prefix_occlusion"]
    assert list(result.table.index) == ["shapley", "occlusion", "lime", "lemna", *searches, "random"]
    assert tuple(result.table.columns) == CRITERIA and result.table.notna().all(axis=None)
    assert {"shapley", "occlusion"} <= set(result.recommended) and "tie" in result.summary()
    frame = result.to_frame().dropna()
    assert ((frame.low <= frame.score) & (frame.score <= frame.high)).all()
    assert "not a torch network" in result.summary()
    assert unmask.load(result.save(tmp_path / "c.json")).to_html() == result.to_html() and result.plot().axes


def test_a_regressor_says_what_cannot_be_computed():
    result = unmask.compare(lambda rows: rows.to_numpy() @ WEIGHTS, TABLE[:12], ["occlusion"])
    assert result.table.contrastivity.isna().all() and "none can be contrasted" in result.summary()
    assert result.recommended == ("occlusion",)


def test_no_method_lives_off_the_model_calls_of_another():
    seen = []

    def model(rows):
        seen.append(len(rows))
        return rows @ WEIGHTS

    def calls(*methods):
        seen.clear()
        unmask.compare(model, TABLE.to_numpy()[:2], methods)
        return sum(size for size in seen if size >= 12)

    assert calls("occlusion", "occlusion") == 2 * calls("occlusion") > 0


def test_values_that_ignore_the_weights_fail_the_randomisation_test_and_the_weights_come_back(device):
    torch = pytest.importorskip("torch")
    from architectures import build

    network, x = build("CNN", device, biased=True)
    before = {name: weight.clone() for name, weight in network.state_dict().items()}
    methods = {"gradient_x_input": "gradient_x_input", "edges": lambda x: x.diff(append=x[..., :1]).abs(), "cam": "cam"}
    result = unmask.compare(network, [x, -x, x.flip(1), x.flip(2)], methods)
    assert result.blind == ("edges",) and result.tests.randomisation["edges"] == pytest.approx(1)
    assert "ends by averaging" in result.skipped["cam"] and "Do not trust edges" in result.summary()
    assert all(torch.equal(weight, before[name]) for name, weight in network.state_dict().items())


def test_the_criteria_at_their_known_values():
    assert (
        scores.sparsity(np.eye(8)[0]) == 1 - 1 / 8 and scores.sparsity(np.ones(8)) == scores.sparsity(np.zeros(8)) == 0
    )
    assert scores.contrastivity([["a"], ["a"], ["b"], ["b"]], [0, 0, 1, 1], RNG) == (1, 1, 1)
    assert scores.contrastivity([["a", "b"]] * 4, [0, 0, 1, 1], RNG) == (0, 0, 0)


def test_useless_methods_are_seldom_recommended():
    def noise(seed):
        return {f"noise {i}": lambda x, rng=np.random.default_rng([seed, i]): rng.normal(size=12) for i in range(3)}  # noqa: B008

    arrays = TABLE.to_numpy()
    chosen = [unmask.compare(lambda x: x @ WEIGHTS, arrays, noise(s), count=8, seed=s).recommended for s in range(20)]
    assert sum(map(bool, chosen)) <= 2


def test_the_deletion_curve_of_a_sum():
    curve = unmask.deletion(lambda rows: rows.sum(axis=1), np.arange(1.0, 6), [1, 5, 4, 3, 2], step=2)
    assert curve.tolist() == [15, 10, 1, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methods": ["lrp"]}, "needs gradients"),
        ({"methods": []}, "no methods"),
        ({"methods": [lambda x: [1, 2]]}, "2 values for 12 parts"),
        ({"methods": [lambda x: 1 / 0]}, "Your function failed"),
        ({"labels": [1]}, "labels must be one value for each"),
        ({"count": 0}, "count"),
    ],
)
def test_bad_arguments_are_named(options, cause):
    with pytest.raises(unmask.InputError, match=cause):
        unmask.compare(MODEL, TABLE[:4], **options)


def test_a_rate_of_all_or_none_is_still_in_doubt():
    assert scores.rate([1.0] * 6) == pytest.approx((1, 0.6097, 1), abs=1e-4)


def test_a_rare_class_is_drawn_so_that_classes_can_be_contrasted():
    labels = np.isin(np.arange(300), [5, 170])
    scored = unmask.compare(MODEL, TABLE, ["occlusion"], labels=labels, count=6)
    assert {5, 170} < set(scored.inputs) and len(set(scored.inputs)) == 6 and "contrastivity" not in scored.missing


def test_a_network_without_an_output_kind_is_told_how_to_name_it():
    torch = pytest.importorskip("torch")
    rows = TABLE[:6].to_numpy(dtype="float32")
    assert 'output="logits"' in unmask.compare(torch.nn.Linear(rows.shape[1], 2), rows, ["occlusion"]).summary()
