import json
import warnings

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import unmask
from unmask.cli.main import main
from unmask.core.errors import InputError
from unmask.llm import scaling_law

TRUTH = {"E": 1.69, "A": 406.4, "B": 410.7, "alpha": 0.34, "beta": 0.28}
SIZES, AMOUNTS = np.geomspace(1e7, 1e10, 5), np.geomspace(1e8, 1e12, 5)
N, D = (grid.ravel() for grid in np.meshgrid(SIZES, AMOUNTS))


def losses(parameters, tokens, noise=0.0):
    exact = 1.69 + 406.4 / parameters**0.34 + 410.7 / tokens**0.28
    return exact * np.exp(np.random.default_rng(0).normal(0, noise, np.shape(exact)))


@pytest.fixture(scope="module")
def exact():
    return scaling_law(N, D, losses(N, D))


def test_a_planted_law_and_its_published_split_are_found(exact):
    assert exact.constants == pytest.approx(TRUTH, rel=1e-4)
    assert exact.unidentified == ()
    assert exact.predict(7e10, 1.4e12) == pytest.approx(1.9366, abs=1e-4)
    split = exact.best_split(5.76e23)
    assert (split.parameters, split.tokens_per_parameter) == pytest.approx((32.2e9, 92.6), rel=2e-3)
    searched = minimize_scalar(lambda x: losses(np.exp(x), 1e21 / 6 / np.exp(x)), bounds=(10, 30))
    assert exact.best_split(1e21).parameters == pytest.approx(np.exp(searched.x), rel=1e-3)


def test_intervals_hold_the_truth_despite_a_diverged_run(tmp_path):
    loss = losses(N, D, 0.003)
    loss[12] *= 1.2
    law = scaling_law(N, D, loss)
    assert all(low < TRUTH[name] < high < 4 * TRUTH[name] for name, (low, high) in law.intervals.items())
    assert "1 run, led by 12 (" in law.summary()
    assert unmask.load(law.save(tmp_path / "law.json")).best_split() == law.best_split()


def test_units_change_only_the_scales(exact):
    other = scaling_law(N / 1e9, D / 1e9, losses(N, D) * 100).constants
    assert (other["alpha"], other["beta"], other["E"]) == pytest.approx((0.34, 0.28, 169), rel=1e-4)


@pytest.mark.parametrize("noise", [0, 0.002])
@pytest.mark.parametrize(
    ("parameters", "tokens", "loose", "firm"),
    [
        (np.full(12, 1e9), np.geomspace(1e8, 1e12, 12), {"E", "A", "alpha"}, {"B", "beta"}),
        (np.geomspace(1e7, 1e10, 12), np.full(12, 1e11), {"E", "B", "beta"}, {"A", "alpha"}),
        (np.repeat([1e8, 1e9], 5), np.tile(AMOUNTS, 2), {"E", "A", "alpha"}, {"B", "beta"}),
        (np.geomspace(1e7, 1e10, 12), np.geomspace(2e8, 2e11, 12), {"A", "B", "alpha", "beta"}, set()),
    ],
    ids=["one size", "one amount", "two sizes", "a fixed ratio"],
)
def test_what_a_design_cannot_tell_is_named(parameters, tokens, loose, firm, noise, tmp_path):
    law = scaling_law(parameters, tokens, losses(parameters, tokens, noise))
    assert loose <= set(law.unidentified) <= set(TRUTH) - firm
    assert all(law.intervals[name] == (0, np.inf) for name in loose)
    assert "cannot identify" in unmask.load(law.save(tmp_path / "law.json")).summary()
    with pytest.raises(InputError, match="cannot tell the best split"):
        law.best_split(1e23)


def test_a_loss_that_rises_identifies_no_exponent():
    assert {"alpha", "beta"} <= set(scaling_law(N, D, 1 / losses(N, D)).unidentified)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((N, D, [2.0] * 24), {}, "lengths"),
        ((N[:5], D[:5], [2.0] * 5), {}, "5 runs"),
        ((N, D, [2.0] * 24 + [np.nan]), {}, "run 24"),
        ((-N, D, [2.0] * 25), {}, "positive"),
        ((["1B"] * 25, D, [2.0] * 25), {}, "numbers"),
        ((N, D, [2.0] * 25), {"compute": 0}, "FLOP"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(InputError, match=message):
        scaling_law(*arguments, **options)


def test_the_command_finds_its_columns_or_asks(tmp_path, capsys):
    rows = "".join(f"{n};{d};{loss};9\n".replace(".", ",") for n, d, loss in zip(N, D, losses(N, D), strict=True))
    (file := tmp_path / "runs.csv").write_text("N_params;Tokens;val_loss;train_loss\n" + rows)
    assert main(["llm", "scaling-law", str(file)]) == 2
    assert "--loss one of 'val_loss', 'train_loss'" in capsys.readouterr().err
    assert not main(["llm", "scaling-law", str(file), "--loss", "val loss", "--json"])
    assert json.loads(capsys.readouterr().out)["constants"] == pytest.approx(TRUTH, rel=1e-4)
    file.write_text(file.read_text() + "1;1;;9\n")
    assert main(["llm", "scaling-law", str(file), "--loss", "val loss"]) == 2
    assert "Line 27" in capsys.readouterr().err


def test_epochs_fit_is_reproduced(shared, capsys):
    folder = shared / "chinchilla"
    assert not main(["llm", "scaling-law", str(folder / "svg_extracted_data.csv"), "--drop-highest", "5", "--json"])
    law, reported = json.loads(capsys.readouterr().out), json.loads((folder / "reported_fits.json").read_text())
    for name in TRUTH:
        assert law["constants"][name] == pytest.approx(reported["epoch_grid_search"][name], rel=2e-3)
        ends = reported["epoch_headline"]["interval_95"][name]
        assert law["intervals"][name] == pytest.approx(ends, rel=0.2 if name in "AB" else 0.03)


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Params (M);Tokens [billions];val/loss", lambda n, d: f"{n / 1e6};{d / 1e9}"),
        ("#params;Tokens (D);Val. Loss", lambda n, d: f"{n / 1e9 if n > 1e9 else n / 1e6}{'MB'[n > 1e9]};{d / 1e12} T"),
        ("n_params_b;tokens;loss", lambda n, d: f"{n / 1e9};{d}"),
    ],
)
def test_counts_may_have_units(tmp_path, capsys, header, cell):
    rows = (f"{cell(n, d)};{losses(n, d)}".replace(".", ",") for n, d in zip(N.tolist(), D.tolist(), strict=True))
    (file := tmp_path / "runs.csv").write_text("\n".join([header, *rows]))
    assert not main(["llm", "scaling-law", str(file), "--json"])
    assert json.loads(capsys.readouterr().out)["constants"] == pytest.approx(TRUTH, rel=1e-4)


def test_a_real_budget_is_not_split_by_counts_in_millions():
    with pytest.raises(InputError, match="millions or billions"):
        scaling_law(N / 1e6, D, losses(N, D), compute=1e23)
    with pytest.raises(InputError, match="millions or billions"):
        scaling_law(N / 1e6, D / 1e9, losses(N, D)).best_split(1e22)


def test_the_figure_holds_the_intervals_and_the_split(exact):
    assert {"95% interval", "tokens per parameter"} <= {text.get_text() for a in exact.plot().axes for text in a.texts}


def test_a_prediction_that_the_runs_do_not_determine_warns():
    sizes, tokens = np.repeat([1e8, 2e8], 6), np.tile(np.geomspace(1e9, 1e11, 6), 2)
    law = unmask.llm.scaling_law(sizes, tokens, 1.7 + 400 / sizes**0.34 + 410 / tokens**0.28)
    with warnings.catch_warnings(action="error"):
        law.predict(sizes, tokens)
    with pytest.warns(UserWarning, match="do not identify"):
        law.predict(1e12, 1e11)
