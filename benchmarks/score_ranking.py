"""Every faithfulness score, on linear models, whose true values are known: truth, random values and reversed truth."""

import warnings

import numpy as np
import pandas as pd
from common import adult, coded, digits, header, show, sst2
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import unmask

INPUTS = 30


def rows():
    table, labels = adult()
    table = pd.DataFrame(scale(coded(table)), columns=table.columns)
    model, background = LogisticRegression().fit(table, labels), table[:100]
    inputs = table[100:].groupby(model.predict(table[100:])).head(INPUTS // 2)
    return model, inputs, {"background": background}, lambda x: model.coef_[0] * (x - background.mean()).to_numpy()[0]


def texts():
    model = make_pipeline(CountVectorizer(), LogisticRegression(max_iter=500)).fit(*sst2("train"))
    inputs = [" ".join(model[0].build_analyzer()(text)) for text in sst2()[0]]
    inputs = [text for text in inputs if text.count(" ") > 10][:INPUTS]
    return model, inputs, {}, lambda x: model[0].transform(x.split()) @ model[1].coef_[0]


def pictures():
    pixels, labels = digits()
    pixels, labels = pixels[np.isin(labels, (3, 8))], labels[np.isin(labels, (3, 8))]
    fitted = LogisticRegression(max_iter=500).fit(pixels.reshape(-1, 784), labels)
    model = unmask.wrap(lambda batch: fitted.predict_proba(batch.reshape(-1, 784)), output="probability")
    tiles = np.kron(np.arange(49).reshape(7, 7), np.ones((4, 4), int))
    return model, pixels[:INPUTS], {"parts": tiles}, lambda x: np.bincount(tiles.ravel(), fitted.coef_[0] * x.ravel())


def race(model, inputs, options, weights):
    def truth(x, target):
        return weights(x) * (1 if target else -1)

    methods = {"truth": truth, "reversed": lambda x, target: -truth(x, target)}
    result = unmask.compare(model, inputs, methods, **options)
    scores = result.tests[["augmentation", "synthetic"]].assign(
        **{"1 - deduction": 1 - result.tests.deduction, "descriptive accuracy": result.table.descriptive_accuracy}
    )
    rng = np.random.default_rng(0)
    for name, method in (methods | {"random": lambda x, target: rng.permutation(truth(x, target))}).items():
        checks = []
        for example in range(10):
            x = inputs.iloc[[example]] if isinstance(inputs, pd.DataFrame) else inputs[example]
            target = unmask.explain(model, x, method="occlusion", check=False, **options).target
            checks.append(unmask.check(model, x, method(x, target), **options))
        scores.loc[name, ["check's score", "check's gap"]] = np.mean([(c.score, c.gap) for c in checks], axis=0)
    scores = scores.loc[["truth", "random", "reversed"]].T
    show(scores.assign(**{"in order": (scores.truth > scores.random) & (scores.random > scores["reversed"])}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Scores of known answers", "scikit-learn")
    for title, case in {"Adult": rows, "SST-2": texts, "MNIST, 3 against 8": pictures}.items():
        print(f"## {title}\n")
        race(*case())
