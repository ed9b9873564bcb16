"""A whole review of Adult with a challenger, against the two models' own prediction time, and at ten times the rows.

Also compares each figure that scikit-learn or Fairlearn gives too. Usage: review_speed.py. Run it on one thread.
"""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from common import adult, header, show, timed
from fairlearn import metrics as fl
from sklearn import metrics as sk

import unmask


def largest_difference(review, truth, model, table):
    given, chances = model.predict(table), model.predict_proba(table)[:, 1].astype(float)
    theirs = {"auc": sk.roc_auc_score, "brier": sk.brier_score_loss, "log_loss": sk.log_loss}
    gaps = [review.performance[name] - metric(truth, chances) for name, metric in theirs.items()]
    theirs = {
        "accuracy": sk.accuracy_score,
        "precision": sk.precision_score,
        "recall": sk.recall_score,
        "f1": sk.f1_score,
    }
    gaps += [review.performance[name] - metric(truth, given) for name, metric in theirs.items()]
    rates = {name: getattr(fl, name) for name in ("selection_rate", "false_positive_rate", "false_negative_rate")}
    groups = fl.MetricFrame(metrics=rates, y_true=truth, y_pred=given, sensitive_features=table.race).by_group
    ours = review.fairness.to_frame().query("column == 'race'").set_index("group").loc[groups.index, groups.columns]
    return max(*np.abs(gaps), np.abs(ours.to_numpy() - groups.to_numpy()).max())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("A whole review (s)", "lightgbm", "xgboost", "scikit-learn", "fairlearn")
    table, rich = adult()
    table, rich = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category")), np.asarray(rich, int)
    train = table[::2], rich[::2]
    model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(*train)
    challenger = xgboost.XGBClassifier(n_jobs=1, enable_categorical=True).fit(*train)
    unmask.review(model, table[:500], rich[:500], train, "sex", challenger)  # compiles the kernels
    figures = {}
    for copies in (1, 10):
        rows, truth = pd.concat([table] * copies, ignore_index=True), np.tile(rich, copies)
        predicting = sum(timed(lambda m=m, rows=rows: m.predict_proba(rows), 3)[1] for m in (model, challenger))
        review, seconds = timed(lambda r=rows, t=truth: unmask.review(model, r, t, train, ["sex", "race"], challenger))
        figures[f"{len(rows):,} rows"] = {"predicting": predicting, "review": seconds, "ratio": seconds / predicting}
        if copies == 1:
            print(f"Largest difference from the peers' figures: {largest_difference(review, truth, model, rows):.1e}\n")
    show(figures)
