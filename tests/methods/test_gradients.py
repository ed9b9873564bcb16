import numpy as np
import pytest

import unmask

torch = pytest.importorskip("torch")


class Formula(torch.nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula
        self.register_buffer("one", torch.ones((), dtype=torch.float64))

    def forward(self, x):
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
    model, batches = Formula(lambda x: torch.tanh(x).sum(dim=(1, 2))).to(device), []
    model.register_forward_pre_hook(lambda _, given: batches.append(len(given[0])))
    unmask.explain(model, np.ones((4, 300_000)), method=unmask.SmoothGrad(samples=12), parts=0, check=False)
    assert max(batches) <= 3


@pytest.mark.parametrize("scale", ["log-odds", "probability", "margin"])
def test_the_integral_closes_on_every_scale(device, scale):
    model = Formula(lambda x: torch.stack([x[:, 0] * x[:, 3], x[:, 1].sin(), x[:, 2]], dim=1)).to(device)
    e = unmask.explain(model, X, method="integrated_gradients", scale=scale, target=1)
    assert e.values.sum() == pytest.approx(e.output - e.base, rel=0.01)


SHIFTS = torch.tensor([0.0, 5, 2, 7])
UNREACHABLE = {
    "looked up": lambda x: SHIFTS.to(x)[x[:, 3].long()],
    "rounded": lambda x: x[:, 3].round(),
    "compared": lambda x: 4.0 * (x[:, 3] > 2),
    "detached": lambda x: x[:, 3].detach(),
}


@pytest.mark.parametrize("method", ["gradient", "gradient_x_input", "smoothgrad", "integrated_gradients"])
@pytest.mark.parametrize("kind", UNREACHABLE)
def test_a_column_that_no_gradient_reaches_is_named_and_a_resting_or_unused_one_is_not(kind, method, device):
    model = Formula(lambda x: x[:, 0] + (x[:, 1] + 1).relu() + UNREACHABLE[kind](x)).to(device)
    with pytest.raises(unmask.ModelError, match=r"depends on 'x\[3\]', which no gradient reaches"):
        unmask.explain(model, X, method=method)


def test_a_resting_relu_has_its_true_gradient_of_zero(device):
    model = Formula(lambda x: x[:, 0] + (x[:, 1] + 1).relu()).to(device)
    assert unmask.explain(model, X, method="gradient").values.tolist() == [1, 0, 0, 0]


def test_auto_credits_a_column_that_no_gradient_reaches_even_if_it_matters_little(device):
    model = Formula(lambda x: x[:, 1:].sum(1) + 0.01 * (x[:, 0] > 0.5)).to(device)
    assert unmask.explain(model, np.ones(10)).values == pytest.approx([0.01] + [1] * 9)


def test_ids_that_a_second_table_reads_in_pairs_get_no_partial_gradient_but_positions_do_no_harm():
    class TwoTables(torch.nn.Module):
        def __init__(self, derive):
            super().__init__()
            self.words, self.other, self.derive = torch.nn.Embedding(9, 1), torch.nn.Embedding(9, 1), derive

        def forward(self, ids):
            return (self.words(ids) + self.other(self.derive(ids))).sum(1)

    ids = np.array([4, 8, 2, 5, 0, 0])
    with pytest.raises(unmask.ModelError, match="in pairs"):
        unmask.explain(TwoTables(lambda ids: (3 * ids + ids.roll(1, 1)) % 9), ids, method="gradient")
    model = TwoTables(lambda ids: (ids > 0).cumsum(1) * (ids > 0))
    actual = unmask.explain(model, ids, method="gradient_x_input").values
    assert actual == pytest.approx(model.words.weight[ids, 0].tolist())
