"""Influence against real retraining: `python influence.py [leave-one-out|datamodel|labels] [size]`.

Size 1 is a short run on one core; a larger one scales the training set and the number of retrainings.
"""

import sys
import tempfile
import warnings
from copy import deepcopy
from functools import partial
from time import process_time

import numpy as np
from common import digits, german_credit, header, show, sst2, timed
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask

QUERIES = 100


def pipelines(size):
    """Name, an unfitted Pipeline, inputs and labels."""
    encode = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    yield "German credit", make_pipeline(encode, LogisticRegression(max_iter=1000)), *german_credit()
    texts, labels = sst2("train")
    count = 3000 * size
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10, max_iter=1000))
    yield "SST-2", model, np.array(texts[:count], object), labels[:count]
    pixels, labels = digits()
    model = make_pipeline(PCA(30, random_state=0), LogisticRegression(max_iter=1000))
    yield "MNIST", model, pixels[: 1500 * size].reshape(-1, 784).astype(float), labels[: 1500 * size]


def leave_one_out(size):
    """Random training examples are left out in turn. The last step is refitted to convergence."""
    rows = {}
    for name, model, x, y in pipelines(size):
        y, queries = np.asarray(y), 50
        model.fit(x[queries:], y[queries:])
        train, test = (x[queries:], y[queries:]), (x[:queries], y[:queries])
        result, seconds = timed(lambda: unmask.influence(model, train, test, check=False))  # noqa: B023
        features = model[:-1].transform(x)
        tight = deepcopy(model[-1]).set_params(solver="newton-cg", tol=1e-9, warm_start=True)
        everything = np.arange(queries, len(y))
        tight.fit(features[everything], y[everything])
        dropped = np.random.default_rng(0).choice(len(everything), 40 * size, replace=False)
        losses = []
        for keep in (everything, *(np.delete(everything, row) for row in dropped)):
            again = deepcopy(tight).fit(features[keep], y[keep])
            losses.append(-again.predict_log_proba(features[:queries])[np.arange(queries), y[:queries]])
        real, predicted = (np.array(losses[1:]) - losses[0]).T, result.scores[:, dropped]
        each = [np.corrcoef(actual, estimate)[0, 1] for actual, estimate in zip(real, predicted, strict=True)]
        rows[name] = {"mean correlation": np.mean(each), "worst test example": min(each), "seconds": seconds}
        rows[name] |= {"training": len(everything), "left out": len(dropped), "queries": queries}
    show(rows, 5, turned=True)


def trained(x, y, seed, epochs=20):
    import torch
    from torch import nn

    torch.manual_seed(seed)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    optimiser = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=1e-4)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(100):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimiser.step()
    return model.eval()


def margins(logits, y):
    return logits.gather(1, y[:, None])[:, 0] - logits.scatter(1, y[:, None], -np.inf).logsumexp(1)


def kronfluence(model, train, test, damping):
    import torch
    from kronfluence import Analyzer, FactorArguments, ScoreArguments, Task, prepare_model
    from torch.utils.data import TensorDataset

    class Digits(Task):
        def compute_train_loss(self, batch, model, sample=False):
            logits = model(batch[0])
            labels = torch.multinomial(logits.detach().softmax(1), 1)[:, 0] if sample else batch[1]
            return torch.nn.functional.cross_entropy(logits, labels, reduction="sum")

        def compute_measurement(self, batch, model):
            return -margins(model(batch[0]), batch[1]).sum()

    with tempfile.TemporaryDirectory() as folder:
        prepared, data = prepare_model(deepcopy(model), Digits()), TensorDataset(*train)
        analyzer = Analyzer("digits", prepared, Digits(), cpu=True, disable_tqdm=True, output_dir=folder)
        analyzer.fit_all_factors("f", data, per_device_batch_size=500, factor_args=FactorArguments())
        analyzer.compute_pairwise_scores(
            "s", "f", TensorDataset(*test), data, QUERIES, 500, score_args=ScoreArguments(damping_factor=damping)
        )
        return analyzer.load_pairwise_scores("s")["all_modules"].numpy()


def datamodel(size):
    """The linear datamodeling score over models retrained on random halves."""
    import torch

    x, y = map(torch.tensor, digits())
    count = min(2000 * size, 9000)
    train, test = (x[:count], y[:count]), (x[-QUERIES:], y[-QUERIES:])
    model = trained(*train, 0)
    halves = np.random.default_rng(0).random((60 * size, count)) < 0.5
    real = []
    for seed, half in enumerate(halves):
        real.append(margins(trained(train[0][half], train[1][half], seed + 1)(test[0]), test[1]).detach().numpy())
    print(f"{count} training digits, {QUERIES} queries, {len(halves)} retrainings\n")
    candidates = {"unmask": lambda train: unmask.influence(model, train, test).scores}
    for damping in (1e-8, 1e-4, 1e-3, 1e-2, None):
        candidates[f"kronfluence, damping {damping}"] = partial(kronfluence, model, test=test, damping=damping)
    for work in list(candidates.values())[:2]:
        work((x[:200], y[:200]))  # imports
    rows = {}
    for name, work in candidates.items():
        start = process_time()
        scores, seconds = timed(partial(work, train))
        processor = process_time() - start
        each = [
            spearmanr(estimate, actual)[0]
            for estimate, actual in zip(scores @ halves.T, np.transpose(real), strict=True)
        ]
        error = np.std(each) / len(each) ** 0.5
        rows[name] = {"LDS": np.mean(each), "error": error, "seconds": seconds, "CPU": processor}
    show(rows, turned=True)


def flipped(y):
    rng = np.random.default_rng(0)
    wrong, classes = rng.permutation(len(y)) < len(y) // 10, y.max() + 1
    return np.where(wrong, (y + rng.integers(1, classes, len(y))) % classes, y), wrong


def labels(size):
    """The share of flipped labels among the top 20% of suspects, and among the top 20% by each of its two terms."""
    import torch

    rows = {}

    def measure(name, model, x, y, wrong):
        result = unmask.influence(model, (x, y))
        ranks = {"suspects": result.suspicion, "self-influence": result.self_influence, "loss": result.train_losses}
        rows[name] = {
            key: wrong[np.argsort(-scores)[: len(y) // 5]].sum() / wrong.sum() for key, scores in ranks.items()
        } | {"flipped": wrong.sum()}

    for name, model, x, y in pipelines(size):
        y, wrong = flipped(np.asarray(y))
        measure(f"{name}, logistic", clone(model).fit(x, y), x, y, wrong)
    x, y = (array[: 2000 * size] for array in digits())
    y, wrong = flipped(y)
    for epochs in (20, 80):
        measure(f"MNIST, MLP, {epochs} epochs", trained(torch.tensor(x), torch.tensor(y), 0, epochs), x, y, wrong)
    show(rows, turned=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"leave-one-out": leave_one_out, "datamodel": datamodel, "labels": labels}
    for part in [argument for argument in sys.argv[1:] if argument in parts] or parts:
        header(f"Influence: {part}", "scikit-learn", "torch", *["kronfluence"] * (part == "datamodel"))
        parts[part](next((int(argument) for argument in sys.argv[1:] if argument.isdecimal()), 1))
