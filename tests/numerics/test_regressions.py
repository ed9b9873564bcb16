import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from unmask.numerics.fused_lasso import fused_lasso
from unmask.numerics.regression_mixture import fit_mixture
from unmask.numerics.ridge import ridge


def problem(seed, samples=60, size=5):
    rng = np.random.default_rng(seed)
    features = rng.integers(0, 2, (samples, size)).astype(float)
    return features, features @ rng.normal(size=size) + rng.normal(0, 0.3, samples), rng.uniform(0.5, 2, samples)


def test_one_component_with_no_bound_is_least_squares():
    features, targets, _ = problem(0)
    mixture = fit_mixture(features, targets, np.ones((60, 1)), np.inf)
    expected = np.linalg.lstsq(np.c_[features, np.ones(60)], targets)[0]
    assert [*mixture.coefficients[0], mixture.intercepts[0]] == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 100), st.floats(0, 3))
def test_the_fused_lasso_is_as_good_as_a_general_solver(seed, bound):
    features, targets, weights = problem(seed)

    def loss(coefficients, intercept):
        return weights @ (targets - features @ coefficients - intercept) ** 2

    def unpack(v):  # the first coefficient, the intercept, then the steps up and the steps down
        return v[0] + np.r_[0, np.cumsum(v[2:6] - v[6:])], v[1]

    limits = {"bounds": [(None, None)] * 2 + [(0, None)] * 8}
    limits["constraints"] = {"type": "ineq", "fun": lambda v: bound - v[2:].sum()}
    best = minimize(lambda v: loss(*unpack(v)), np.zeros(10), method="SLSQP", **limits).fun
    coefficients, intercept = fused_lasso(features, targets, weights, bound)
    assert np.abs(np.diff(coefficients)).sum() <= bound + 1e-9
    assert loss(coefficients, intercept) <= best * (1 + 1e-4)


@pytest.mark.parametrize("bound", [np.inf, 2.0])
def test_the_likelihood_of_a_mixture_never_falls(bound):
    (first, a, _), (second, b, _) = problem(1, 200), problem(2, 200)
    start = np.random.default_rng(0).dirichlet([1, 1], 400)
    likelihoods = fit_mixture(np.vstack([first, second]), np.r_[a, b], start, bound).likelihoods
    assert np.diff(likelihoods).min() > -1e-3
    assert likelihoods[-1] > likelihoods[0] + 50


def test_ridge_reports_the_fit_on_samples_that_it_left_out():
    features, targets, weights = problem(3)
    misses = []
    for i in range(60):
        rest = np.arange(60) != i
        slopes = ridge(features[rest], targets[rest, None], weights[rest], 0.1).coefficients[:, 0]
        residuals = targets - features @ slopes
        misses.append(residuals[i] - np.average(residuals[rest], weights=weights[rest]))
    total = weights @ (targets - np.average(targets, weights=weights)) ** 2
    assert ridge(features, targets[:, None], weights, 0.1).r2 == pytest.approx(1 - weights @ np.square(misses) / total)
