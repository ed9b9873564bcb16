"""Counterfactuals beside dice-ml's, on the same models, rows and limits.

    python counterfactual_quality.py [QUERIES] [SECONDS] [MODELS] [METHODS, of random,genetic,kdtree]

Each of DiCE's queries is stopped after SECONDS of processor time, and then counts as not found and as that long.
Times are processor times, and leave out what each tool does once for a model: DiCE's explainer, and unmask's reading of
the trees. unmask works out the data's statistics in every call, and DiCE once.

Distance is the sum of |change| / MAD, with 1 for a changed category; a MAD of zero is replaced with the mean absolute
deviation, and in "by DiCE's rule" with 1. An answer survives if it still gets the target with up
to a tenth of a MAD of noise on each changed number.
"""

import contextlib
import io
import signal
import sys
import warnings
from functools import partial
from time import process_time

import dice_ml
import numpy as np
import pandas as pd
from common import adult, german_credit, header, show
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unmask

COUNT, NOISE = 3, 0.1
SETS = {
    "adult": (adult, 1, ["race", "sex", "native-country"]),
    "german_credit": (german_credit, 0, ["personal_status", "foreign_worker"]),
}
MODELS = {
    "forest": lambda: RandomForestClassifier(random_state=0),
    "boosting": lambda: GradientBoostingClassifier(random_state=0),
    "linear": lambda: LogisticRegression(max_iter=1000),
}


class Late(BaseException):
    """Not an Exception, so that DiCE cannot catch it."""


def on_timeout(*_):
    raise Late


def by_dice(explainer, seconds, target, free, ranges, row, **settings):
    signal.signal(signal.SIGPROF, on_timeout)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            generated = explainer.generate_counterfactuals(
                row, COUNT, desired_class=target, features_to_vary=free, permitted_range=ranges, **settings
            ).cf_examples_list[0]
    except Late:
        return None
    except Exception as error:
        if "No counterfactuals found" not in str(error):
            print(f"DiCE failed: {error!r}"[:200], file=sys.stderr)
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return generated.final_cfs_df if generated.final_cfs_df_sparse is None else generated.final_cfs_df_sparse


def by_unmask(model, train, target, fixed, _, row, **settings):
    return unmask.counterfactuals(model, row, train, target, COUNT, fixed, increase_only=["age"], **settings).inputs


def judge(model, train, numbers, target, fixed, ranges, row, answers):
    if answers is None or answers.empty:
        return {"found": 0}
    answers, present = answers[row.columns].astype(dict.fromkeys(numbers, float)), row.iloc[0]
    changed, moves = answers != present, (answers[numbers] - present[numbers].astype(float)).abs()
    deviations = (train[numbers] - train[numbers].median()).abs()
    mad, others = deviations.median(), changed.drop(columns=numbers).sum(axis=1)
    within = ~changed[fixed].any(axis=1) & answers["age"].between(*ranges["age"])
    scale = mad.where(mad > 0, deviations.mean())
    noise = np.random.default_rng(0).uniform(-NOISE, NOISE, (50 * len(answers), len(numbers))) * scale.to_numpy()
    near = pd.concat([answers] * 50)
    near[numbers] += noise * np.tile(changed[numbers], (50, 1))
    return {
        "found": 1,
        "answers": len(answers),
        "valid": np.mean((model.predict(answers) == target) & within),
        "survives": np.mean(model.predict(near) == target),
        "distance": ((moves / scale).sum(axis=1) + others).mean(),
        "by DiCE's rule": ((moves / mad.where(mad > 0, 1)).sum(axis=1) + others).mean(),
        "columns": changed.sum(axis=1).mean(),
    }


def main(queries=16, seconds=3.0, models="forest,boosting,linear", methods="random,genetic"):
    warnings.simplefilter("ignore")
    header(f"Counterfactuals: {queries} rows, {COUNT} answers each, DiCE stopped at {seconds} s", "dice-ml", "scipy")
    print("Distances are in MADs. A MAD of 0 is the mean absolute deviation in 'distance', and 1 by DiCE's rule.\n")
    for name, (load, target, fixed) in SETS.items():
        table, labels = load()
        numbers = [column for column in table if table[column].dtype.kind in "if"]
        table = table.astype({column: object for column in table if column not in numbers})
        order = np.random.default_rng(0).permutation(len(table))
        cut = min(len(table) * 4 // 5, 8000)
        train, known, test = table.iloc[order[:cut]], labels.iloc[order[:cut]], table.iloc[order[cut:]][:1000]
        data = dice_ml.Data(dataframe=train.assign(label=known), continuous_features=numbers, outcome_name="label")
        free = [column for column in table if column not in fixed]
        for kind in models.split(","):
            encode = make_column_transformer(
                (StandardScaler(), numbers), remainder=OneHotEncoder(handle_unknown="ignore")
            )
            model = make_pipeline(encode, MODELS[kind]()).fit(train, known)
            rows, records = test[model.predict(test) != target][: int(queries)], []
            handle = unmask.wrap(model)
            rivals = {"unmask": partial(by_unmask, handle, train, target, fixed)}
            rivals["unmask, robust=False"] = partial(rivals["unmask"], robust=False)
            rivals["unmask"]({}, rows[:1])  # loads the compiled kernels
            for method in methods.split(","):
                explainer = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), method=method)
                settings = {"random_seed": 0} if method == "random" else {}
                rivals[f"dice {method}"] = partial(by_dice, explainer, float(seconds), target, free, **settings)
            start = process_time()
            many = unmask.counterfactuals_many(handle, rows, train, target, COUNT, fixed, increase_only=["age"])
            together = {"rival": "unmask, all rows at once", "seconds": (process_time() - start) / len(rows)}
            for place in range(len(rows)):
                row = rows.iloc[[place]]
                ranges = {"age": [int(row["age"].iloc[0]), int(table["age"].max())]}
                records.append(together | judge(model, train, numbers, target, fixed, ranges, row, many[place].inputs))
                for rival, ask in rivals.items():
                    start = process_time()
                    answers = ask(ranges, row.copy())
                    record = {"rival": rival, "seconds": process_time() - start}
                    records.append(record | judge(model, train, numbers, target, fixed, ranges, row, answers))
            print(f"## {name}, {kind}: means over {len(rows)} rows\n")
            results = pd.DataFrame(records).groupby("rival", sort=False)
            spread = results[["distance", "by DiCE's rule", "columns", "seconds"]].agg(["median", "sem"])
            show(results.mean(), 4)
            show(spread.rename(columns={"sem": "standard error"}), 4)


if __name__ == "__main__":
    main(*sys.argv[1:])
