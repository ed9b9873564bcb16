import numpy as np
import pytest

import unmask

torch = pytest.importorskip("torch")


class Formula(torch.nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula, self.batches = formula, []
        self.register_buffer("one", torch.ones((), dtype=torch.float64))

    def forward(self, x):
        self.batches.append(len(x))
        return self.formula(x * self.one)


@pytest.fixture
def cubes(device):
    return Formula(lambda x: (x**3).sum(dim=1)).to(device)


X = np.array([1.0, -2.0, 0.5, 3.0])


def test_gradient_is_the_derivative(cubes):
    assert unmask.explain(cubes, X, method="gradient").values == pytest.approx(3 * X**2)


def test_gradient_x_input(cubes):
    assert unmask.explain(cubes, X, method="gradient_x_input").values == pytest.approx(3 * X**3)


def test_smoothgrad_is_the_mean_derivative_under_noise(cubes):
    e = unmask.explain(cubes, X, method=unmask.SmoothGrad(samples=4000, noise=0.2))
    assert (np.abs(e.values - 3 * (X**2 + (0.2 * np.ptp(X)) ** 2)) < 4 * e.errors).all()
    assert e.errors.max() < 0.4


def test_integrated_gradients_against_a_background(cubes):
    background = np.array([[0, 1, 1, 0], [2, 0, -1, 1.0]])
    e = unmask.explain(cubes, X, background, method="integrated_gradients")
    assert e.values == pytest.approx(X**3 - (background**3).mean(axis=0))


def test_a_steep_path_gets_steps_until_its_total_closes(device):
    steep = Formula(lambda x: torch.sigmoid(400 * (x.sum(dim=1) - 0.9))).to(device)
    e = unmask.explain(steep, X, method="integrated_gradients")
    assert e.settings["converged"]
    assert e.values == pytest.approx(X / X.sum(), rel=0.01)


def test_an_integral_that_cannot_close_says_so_and_fails_the_check(device):
    step = Formula(lambda x: (x.sum(dim=1) > 0.9) + 0.01 * x[:, 0]).to(device)
    e = unmask.explain(step, X, method="integrated_gradients")
    assert "not converged" in e.summary()
    assert e.check.verdict == "unfaithful"


def test_large_inputs_go_through_in_small_batches(device):
    model = Formula(lambda x: torch.tanh(x).sum(dim=(1, 2))).to(device)
    unmask.explain(model, np.ones((4, 300_000)), method=unmask.SmoothGrad(samples=12), parts=0, check=False)
    assert max(model.batches) <= 3


@pytest.mark.parametrize("scale", ["log-odds", "probability", "margin"])
def test_the_integral_closes_on_every_scale(device, scale):
    model = Formula(lambda x: torch.stack([x[:, 0] * x[:, 3], x[:, 1].sin(), x[:, 2]], dim=1)).to(device)
    e = unmask.explain(model, X, method="integrated_gradients", scale=scale, target=1)
    assert e.values.sum() == pytest.approx(e.output - e.base, rel=0.01)
