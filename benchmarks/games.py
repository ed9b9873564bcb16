"""Real models as games over masks, each with its exact Shapley values from a source other than unmask."""

from dataclasses import dataclass
from math import comb

import numpy as np
import shap
from common import SENTIMENT_MODEL, adult, bank_marketing, coded, german_credit, sst2
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from xgboost import XGBClassifier


@dataclass
class Game:
    family: str
    play: object
    exact: np.ndarray


def enumerated(family, play, size):
    """Ask for every subset once; the game is then a look-up."""
    numbers = np.arange(2**size)
    masks = (numbers[:, None] >> np.arange(size) & 1).astype(bool)
    payoffs, kept = np.asarray(play(masks), dtype=float), masks.sum(axis=1)
    weights = np.array([1 / (size * comb(size - 1, k)) for k in range(size)])
    without = [numbers[~masks[:, i]] for i in range(size)]
    exact = [weights[kept[rest]] @ (payoffs[rest + 2**i] - payoffs[rest]) for i, rest in enumerate(without)]
    return Game(family, lambda masks: payoffs[np.asarray(masks, dtype=int) @ 2 ** np.arange(size)], np.array(exact))


def against(predict, x, others, columns=slice(None)):
    """The mean prediction when the masked-out `columns` are filled from `others`."""

    def play(masks):
        kept = np.ones((len(masks), 1, len(x)), dtype=bool)
        kept[:, 0, columns] = masks
        return predict(np.where(kept, x, others).reshape(-1, len(x))).reshape(len(masks), -1).mean(axis=1, dtype=float)

    return play


def margin(model):
    return (lambda rows: model.predict(rows, output_margin=True)) if isinstance(model, XGBClassifier) else model.predict


def tree_game(family, model, x, others, columns=slice(None)):
    exact = shap.TreeExplainer(model, others).shap_values(x[None])[0][columns]
    return Game(family, against(margin(model), x, others, columns), exact)


def table_games(count, rng):
    digits, labels = datasets.load_digits(return_X_y=True)
    sets = {
        "boosted, adult": (coded(adult()[0]), adult()[1], XGBClassifier()),
        "forest, German credit": (coded(german_credit()[0]), german_credit()[1], RandomForestRegressor(random_state=0)),
        "boosted, breast cancer": (*datasets.load_breast_cancer(return_X_y=True), XGBClassifier()),
        "boosted, digits": (digits[:, np.argsort(-digits.std(axis=0))[:60]], labels % 2, XGBClassifier()),
    }
    for family, (rows, labels, model) in sets.items():
        rows = (rows + rng.normal(0, 1e-3, rows.shape)).astype(np.float32)  # no ties with a threshold, for the oracle
        model.fit(rows, labels)
        for _ in range(count):
            picked = rows[rng.choice(len(rows), 5, replace=False)]
            yield tree_game(family, model, picked[0], picked[1:])
    table, labels = bank_marketing()
    rows = scale(coded(table))
    network = MLPClassifier((64, 32), max_iter=100, random_state=0).fit(rows, labels)
    for _ in range(count):
        picked = rows[rng.choice(len(rows), 3, replace=False)]
        play = against(lambda batch: network.predict_proba(batch)[:, 1], picked[0], picked[1:])
        yield enumerated("network, bank marketing", play, rows.shape[1])


def transformer_games(count):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    network = AutoModelForSequenceClassification.from_pretrained(SENTIMENT_MODEL)
    tokenizer = AutoTokenizer.from_pretrained(SENTIMENT_MODEL)

    def log_odds(words, masks):
        scores, order = np.empty(len(masks)), np.argsort(masks.sum(axis=1))
        for rows in np.array_split(order, 32):
            batch = tokenizer([" ".join(words[masks[row]]) for row in rows], padding=True, return_tensors="pt")
            with torch.no_grad():
                scores[rows] = network(**batch).logits.diff()[:, 0].numpy()
        return scores

    for words in [np.array(text.split()) for text in sst2()[0] if len(text.split()) == 12][:count]:
        yield enumerated("DistilBERT, SST-2", lambda masks, words=words: log_odds(words, masks), 12)


def word_games(count):
    texts, labels = sst2("train")
    bag = CountVectorizer(binary=True, min_df=10, token_pattern=r"\S+", dtype=np.float32).fit(texts)
    model = XGBClassifier(max_depth=8).fit(bag.transform(texts).toarray(), labels)
    rows = bag.transform(sst2()[0]).toarray()
    for x in rows[rows.sum(axis=1) >= 26][:count]:
        yield tree_game("boosted words, SST-2", model, x, np.zeros((1, len(x)), np.float32), np.flatnonzero(x))


def near_additive(count, rng):
    """Linear terms of mixed signs and sizes, with products of pairs that carry about a tenth of the variance."""
    for _ in range(count):
        size = rng.integers(12, 61)
        weights = rng.standard_t(3, size) + rng.choice([0, 1])
        pairs = np.triu(rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.2), 1)
        pairs *= 2 * np.sqrt(0.1 * weights @ weights / np.sum(pairs**2))

        def play(masks, weights=weights, pairs=pairs):
            return masks @ weights + np.sum((masks - 0.5) @ pairs * (masks - 0.5), axis=1)

        yield Game("near-additive", play, weights)
