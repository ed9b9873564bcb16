from copy import deepcopy

import numpy as np
import pytest

import unmask
from unmask.core.errors import InputError

torch = pytest.importorskip("torch")
nn, data = torch.nn, torch.utils.data


class TimeFirst(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.head = nn.Linear(8, 4), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.inner(x.flatten(1, 2).transpose(0, 1)).tanh().mean(0))


NETWORKS = {
    "mlp": lambda: nn.Sequential(nn.Flatten(), nn.Linear(128, 4), nn.ReLU(inplace=True), nn.Linear(4, 3)),
    "norm": lambda: nn.Sequential(nn.Flatten(), nn.Linear(128, 4), nn.BatchNorm1d(4), nn.Linear(4, 3)),
    "convolution": lambda: nn.Sequential(
        nn.Conv2d(2, 4, 3, padding="same", dilation=2, padding_mode="reflect", groups=2),
        nn.Tanh(),
        nn.Conv2d(4, 2, (3, 2), stride=2, bias=False),
        nn.Flatten(),
        nn.Linear(24, 3),
    ),
    "time first": TimeFirst,
}


def case(name, device="cpu"):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return NETWORKS[name]().to(device), torch.randn(14, 2, 8, 8).to(device), (torch.arange(14) % 3).to(device)


def flat(value, weights):
    return torch.cat([part.ravel() for part in torch.autograd.grad(value, weights, retain_graph=True)]).double().cpu()


def gradients(model, x, y):
    losses = nn.functional.cross_entropy(logits := model.eval()(x), y, reduction="none")
    return torch.stack([flat(loss, list(model.parameters())) for loss in losses]), logits


def close(actual, expected, tolerance=2e-3):
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(np.asarray(expected)).max())


@pytest.mark.parametrize("name", ["mlp", "convolution", "time first"])
def test_heavily_damped_ekfac_is_the_gradient_product(name, device):
    model, x, y = case(name, device)
    result = unmask.influence(model, (x, y), (x[:2], y[:2]), "ekfac", damping=1e5, self_influence=True)
    g = gradients(model, x, y)[0]
    close(result.scores * 14e5, g[:2] @ g.T)
    close(result.self_influence * 14e5, (g * g).sum(1))


@pytest.mark.parametrize(("name", "small"), [("mlp", 2000), ("norm", 2000), ("convolution", 0)])
def test_conjugate_gradients_solve_the_gauss_newton_system(name, small, monkeypatch):
    monkeypatch.setattr("unmask.workflows.influence.network.estimator.SMALL", small)
    model, x, y = case(name)
    result = unmask.influence(model, (x, y), (x[:2], y[:2]), "cg", damping=0.05)
    g, logits = gradients(model, x, y)
    hessian = 14 * 0.05 * torch.eye(g.shape[1]).double()
    for row in logits:
        p, jacobian = row.detach().softmax(0).double(), torch.stack([flat(z, list(model.parameters())) for z in row])
        hessian += jacobian.T @ (p.diag() - p.outer(p)) @ jacobian
    close(result.scores, g[:2] @ torch.linalg.solve(hessian, g.T), 5e-3)


def test_tracin_adds_up_checkpoints(tmp_path):
    model, x, y = case("mlp")
    early = deepcopy(model)
    early[1].weight.data *= 0.5
    torch.save(early.state_dict(), tmp_path / "early.pt")
    result = unmask.influence(model, (x, y), (x[:2], y[:2]), checkpoints=[(tmp_path / "early.pt", 0.3), model])
    first, last = (gradients(network, x, y)[0] for network in (early, model))
    close(result.scores, 0.3 * first[:2] @ first.T + last[:2] @ last.T)
    with pytest.raises(InputError, match="does not fit"):
        unmask.influence(model, (x, y), checkpoints=[{}])


def test_every_form_of_data_agrees_and_the_model_is_untouched(tmp_path):
    model, x, y = case("norm")
    before, state, file = deepcopy(model.state_dict()), torch.get_rng_state(), tmp_path / "f.npz"

    class Stream(data.IterableDataset):
        def __iter__(self):
            return zip(x, y, strict=True)

    def scores(train, **options):
        return unmask.influence(model, train, (x[:2], y[:2]), "ekfac", **options).scores

    expected, stored = scores((x, y), factors=file), data.TensorDataset(x, y)
    for train in (stored, data.DataLoader(stored, 4, shuffle=True), Stream(), (x.numpy(), y.tolist())):
        close(scores(train, batch_size=3), expected, 1e-2)
    np.testing.assert_array_equal(scores((x, y), factors=file, seed=1), expected)
    assert model.training and torch.equal(state, torch.get_rng_state())
    assert all(torch.equal(weight, before[name]) for name, weight in model.state_dict().items())
    assert all(weight.grad is None for weight in model.parameters())
    assert not any(layer._forward_hooks for layer in model.modules())
    model[1].bias.data += 1
    with pytest.raises(InputError, match="another model"):
        scores((x, y), factors=file)


@pytest.mark.parametrize("family", ["GPT2", "OPT"])
def test_language_models(family):
    from tiny_language_models import tiny

    model, tokenizer = tiny(family)
    texts = ["The cat sat on the mat.", "John gave Mary a bottle of milk.", "Who sat?"]
    result = unmask.influence((model, tokenizer), texts, "The cat sat.", damping=1e7)
    layers = [layer for layer in model.base_model.modules() if type(layer).__name__ in ("Linear", "Conv1D")]
    rows = []
    for text in ["The cat sat.", *texts]:
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        rows.append(flat(model(ids, labels=ids).loss * (ids.shape[1] - 1), [p for m in layers for p in m.parameters()]))
    close(result.scores[0] * 3e7, torch.stack(rows[1:]) @ rows[0])


def test_the_check_passes_real_retraining_and_fails_a_wrong_one():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3)).astype(np.float32)
    y = 1 * (x[:, 0] + rng.normal(size=300) > 0)

    def retrain(keep, sign=1):
        fitted, layer = LogisticRegression(C=1e4, tol=1e-9).fit(x[keep], y[keep]), nn.Linear(3, 1)
        layer.weight.data, layer.bias.data = (
            sign * torch.tensor(weights).float() for weights in (fitted.coef_, fitted.intercept_)
        )
        return layer

    model, test = retrain(np.arange(300)), (x[:3], y[:3])
    assert unmask.influence(model, (x, y), test, retrain=retrain).check.verdict == "faithful"
    assert unmask.influence(model, (x, y), test, retrain=lambda keep: retrain(keep, -1)).check.verdict == "unfaithful"


def test_ekfac_is_not_inflated_by_having_more_weights_than_examples():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(30, 60), nn.Tanh(), nn.Linear(60, 60), nn.Tanh(), nn.Linear(60, 2))
        x, y = torch.randn(20, 30), torch.arange(20) % 2
    result = unmask.influence(model, (x, y), (x[:3], y[:3]), "ekfac", self_influence=True)
    # The mean leverage is 1, and a score on itself is leverage times the slope squared over the curvature.
    chance = model(x).softmax(1)[torch.arange(20), y].detach().numpy()
    assert np.mean(result.self_influence * chance / (1 - chance)) == pytest.approx(1, 0.01)
    close(result.scores.diagonal(), result.self_influence[:3])
    summary = result.summary()
    assert (
        f"example {result.helpful(0)[0]} (labelled 0) helped most" in summary
        and f"examples {result.suspects[0]}, " in summary
    )


def test_a_layer_that_hardly_bears_on_the_loss_hardly_counts():
    class Forked(nn.Module):
        def __init__(self, main, side):
            super().__init__()
            self.main, self.side = main, side

        def forward(self, x):
            return self.main(x) + 1e-4 * self.side(x.flip(1).square())

    main, x, y = case("mlp")
    model = Forked(main, deepcopy(main))
    both, alone = (unmask.influence(model, (x, y), (x[:2], y[:2]), "ekfac", layers=layers) for layers in (None, "main"))
    assert np.corrcoef(both.scores.ravel(), alone.scores.ravel())[0, 1] > 0.995


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("loss", [nn.functional.mse_loss, nn.functional.binary_cross_entropy_with_logits])
def test_labels_of_0_and_1_get_the_loss_that_the_network_was_trained_on(loss, width):
    x = torch.randn(300, 2, generator=torch.Generator().manual_seed(0))
    x = x[x[:, 0].argsort()]
    y, net = (x[:, :width] + x.flip(1)[:, :width] / 2 > 0.5).float(), nn.Linear(2, width)
    optimizer = torch.optim.Adam([nn.init.zeros_(weight) for weight in net.parameters()], 0.05)
    for _ in range(60):
        optimizer.zero_grad()
        loss(net(x), y).backward()
        optimizer.step()
    result = unmask.influence(net, (x, y), (x[::50], y[::50]))
    own = loss(net(x[::50]), y[::50], reduction="none").sum(1).detach()
    np.testing.assert_allclose(result.test_losses, own, atol=1e-5)


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize(
    ("output", "loss"), [(None, nn.functional.binary_cross_entropy), ("raw", nn.functional.mse_loss)]
)
def test_a_sigmoid_for_each_class_has_a_loss_for_each_class(output, loss, one_hot):
    model, x, y = case("mlp")
    model.append(nn.Sigmoid())
    targets = nn.functional.one_hot(y).float()
    labels = targets if one_hot else y
    result = unmask.influence(unmask.wrap(model, output=output), (x, labels), (x[:2], labels[:2]), "ekfac", damping=1e5)
    own = loss(model(x), targets, reduction="none").sum(1)
    g = torch.stack([flat(value, list(model.parameters())) for value in own])
    close(result.test_losses, own[:2].detach())
    close(result.scores * 14e5, g[:2] @ g.T)
    if not (one_hot and output):
        assert f"The model answers {model(x)[0].argmax()}" in result.summary()


@pytest.mark.parametrize("noise", [0, 0.15])
@pytest.mark.parametrize("classes", [2, 4])
def test_an_audit_finds_wrong_labels_behind_a_sigmoid_for_each_class(classes, noise):
    rng = np.random.default_rng(0)
    right = rng.integers(classes, size=400)
    x = torch.tensor(5 * np.eye(4)[right] + rng.normal(size=(400, 4)), dtype=torch.float32)
    wrong = rng.random(400) < noise
    y = torch.tensor(np.where(wrong, (right + rng.integers(1, classes, 400)) % classes, right))
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, classes), nn.Sigmoid())
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(150):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy(model(x), torch.eye(classes)[y]).backward()
        optimizer.step()
    audit = unmask.audit(model, x[:100].numpy(), y[:100], train=(x.numpy(), y))
    findings = [finding for finding in audit.findings if finding.kind == "wrong labels"]
    assert "of 400 training labels are unlikely" in audit.summary("expert") and len(findings) == bool(noise)
    contradicted = (model(x).argmax(1) != y).float().mean().item()
    for finding in findings:
        assert contradicted / 2 < finding.effect <= contradicted
        assert all(wrong[example.row] for example in finding.examples)


def test_the_report_names_an_assumed_loss_and_its_advice_changes_it():
    model, x, y = case("mlp")
    model.extend([nn.Linear(3, 1), nn.Sigmoid()])
    y = (y > 0).float()[:, None]
    assumed, told = (unmask.influence(unmask.wrap(model, output=kind), (x, y), (x, y)) for kind in (None, "raw"))
    assert "log loss" in assumed.summary() and 'output="raw"' in assumed.summary() and not told.notes
    close(assumed.test_losses, nn.functional.binary_cross_entropy(model(x), y, reduction="none")[:, 0].detach())
    close(told.test_losses, (model(x) - y).square()[:, 0].detach())
