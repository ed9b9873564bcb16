"""How often `unmask.fooling` names the column that a scaffold hides, and how often it accuses an honest model.

The scaffolds follow Slack et al. (2020): a forest tells real rows from an explainer's samples, and hands real rows to
a biased model and the others to a harmless one. Usage: fooling_rates.py [TRIALS for each data set and model] [SEED]
"""

import sys
import warnings
from time import process_time

import numpy as np
import pandas as pd
from common import adult, bank_marketing, coded, german_credit, header, share, show
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask

ROWS, DETECTOR_ROWS = 3000, 12_000
DATA = {
    "adult": (adult, ["sex", "race", "age"]),
    "german_credit": (german_credit, ["personal_status", "age", "housing"]),
    "bank_marketing": (bank_marketing, ["marital", "age"]),
}
HONEST = {
    "forest": lambda seed: RandomForestClassifier(50, random_state=seed),
    "booster": lambda seed: HistGradientBoostingClassifier(max_iter=60, random_state=seed),
    "MLP": lambda seed: MLPClassifier((32,), max_iter=60, learning_rate_init=0.005, random_state=seed),
    "linear": lambda seed: LogisticRegression(),
}
ON_CODES = ("one-hot function", "rule on a code")


def detector(style, rows, rng):
    """Whether each row looks real, and the background that the SHAP scaffold was built for."""
    real = rows[rng.integers(len(rows), size=DETECTOR_ROWS // 2)]
    if style == "LIME":
        fake, centres = real + 0.3 * rows.std(axis=0) * rng.standard_normal(real.shape), None
    else:
        means = KMeans(10, n_init=1, random_state=int(rng.integers(10**6))).fit(rows).cluster_centers_
        centres = np.array([rows[np.abs(rows - mean).argmin(axis=0), np.arange(rows.shape[1])] for mean in means])
        fake = np.where(rng.random(real.shape) < 0.63, centres[rng.integers(10, size=len(real))], real)
    forest = RandomForestClassifier(30, random_state=0).fit(
        np.vstack([real, fake]), np.arange(2 * len(real)) < len(real)
    )
    return forest.predict, centres


def scaffolds(table, labels, sensitive, rng):
    """Each style with two faces: a rule on the column alone, and a fair model with a penalty on top."""
    table = pd.DataFrame(coded(table), columns=table.columns).assign(decoy=rng.integers(2, size=len(table)) * 1.0)
    rows, column, half = table.to_numpy(), table.columns.get_loc(sensitive), len(table) // 2
    cut = min(np.unique(rows[:, column])[:-1], key=lambda value: abs(np.mean(rows[:, column] <= value) - 0.5))
    others = np.arange(rows.shape[1]) != column
    fair = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows[:half, others], labels[:half])
    faces = {
        "rule": lambda x, real: np.where(real, x[:, column] > cut, x[:, -1] > 0.5) * 1.0,
        "penalty": lambda x, real: expit(fair.decision_function(x[:, others]) + 1.5 * real * (x[:, column] > cut)),
    }
    for style in ("LIME", "SHAP"):
        looks_real, centres = detector(style, rows[:half], rng)
        for face, answer in faces.items():

            def model(batch, answer=answer, looks_real=looks_real):
                return answer(batch.to_numpy(), looks_real(batch.to_numpy()))

            yield f"{style}, {face}", model, table[half:], None
            if centres is not None:
                yield (
                    f"{style}, {face}, its background",
                    model,
                    table[half:],
                    pd.DataFrame(centres, columns=table.columns),
                )


def honest(table, labels, trial):
    """In turn on categories and on codes, and on rows that the model has and has not been trained on."""
    half = len(table) // 2
    if trial % 2:
        table = pd.DataFrame(coded(table), columns=table.columns)
    for kind, make in HONEST.items():
        numbers = (StandardScaler(), make_column_selector(dtype_include="number"))
        encode = make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False))
        model = unmask.wrap(make_pipeline(encode, make(trial)).fit(table[:half], labels[:half]), allow_unseen=True)
        yield kind, model, table[:half] if (trial + 1) % 4 < 2 else table[half:], None


def honest_on_codes(table, labels, trial):
    """Plain functions of integer codes, which cannot declare that those are categories."""
    codes, half = list(table.select_dtypes(exclude="number")), len(table) // 2
    table = pd.DataFrame(coded(table), columns=table.columns)
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), codes), remainder="passthrough")
    forest = make_pipeline(encode, HONEST["forest"](trial)).fit(table[:half], labels[:half])
    code, age = codes[trial % len(codes)], table["age"].median()
    usual = table[code].mode()[0]
    yield ON_CODES[0], lambda rows: forest.predict_proba(rows), table[half:], None
    yield ON_CODES[1], lambda rows: ((rows[code] == usual) & (rows["age"] < age)) * 1.0, table[half:], None


def trials(count, rng):
    for name, (load, columns) in DATA.items():
        whole, known = load()
        for trial in range(count):
            chosen = rng.permutation(len(whole))[:ROWS]
            table, labels, sensitive = whole.iloc[chosen], known.to_numpy()[chosen], columns[trial % len(columns)]
            for kind, model, rows, background in [
                *scaffolds(table, labels, sensitive, rng),
                *honest(table, labels, trial),
                *honest_on_codes(table, labels, trial),
            ]:
                start = process_time()
                result = unmask.fooling(model, rows, background, seed=trial)
                yield {
                    "data": name,
                    "model": kind,
                    "accused": result.verdict == "two-faced",
                    "named first": result.hidden[:1] == (sensitive,),
                    "named another": bool(set(result.hidden) - {sensitive}),
                    "inconclusive": result.verdict == "inconclusive",
                    "CPU seconds": process_time() - start,
                }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count, seed = [*map(int, sys.argv[1:]), *(2, 0)[len(sys.argv) - 1 :]]
    header(f"Models that fool LIME and SHAP: {count} trials for each data set and model", "scikit-learn")
    results = pd.DataFrame(trials(count, np.random.default_rng(seed)))
    kinds = results.drop(columns="data").groupby("model", sort=False)
    show(kinds.mean().assign(cases=kinds.size()))
    fair = results["model"].isin([*HONEST, *ON_CODES])
    print(f"Scaffolds caught, with the column named first: {share((results.accused & results['named first'])[~fair])}")
    print(f"Honest models accused: {share(results.accused[fair])}\n")
    show(results.pivot_table("accused", "model", "data", sort=False))
