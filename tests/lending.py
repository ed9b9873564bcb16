"""A lender's rows and models, with answers that can be worked out by hand."""

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 5)).round(2), columns=["debt", "arrears", "income", "savings", "age"])
X["home"] = rng.choice(["own", "rent"], len(X))
WEIGHTS = pd.Series({"debt": 1.5, "arrears": 1.0, "income": -0.8, "savings": -0.5, "age": -1.2, "home": 0.7})
ROWS, BACKGROUND = X[:24], X[24:74]
WORDING = {
    "debt": {"reason": "Debt too high", "code": "01"},
    "arrears": {"reason": "=Arrears, past or présent", "code": "002"},
    "income": {"reason": "Too few means", "code": "1E5"},
    "savings": {"reason": "Too few means", "code": "1E5"},
}


def terms(rows):
    """Each column's part in the log-odds of a decline."""
    return rows[WEIGHTS.index].assign(home=rows["home"] == "rent").astype(float) * WEIGHTS


def risk(rows):
    return 1 / (1 + np.exp(2 - terms(rows).sum(axis=1).to_numpy()))


Y = np.where(rng.random(len(X)) < risk(X), "decline", "approve")


def pipeline(estimator=None):
    encode = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    return make_pipeline(encode, estimator or GradientBoostingClassifier(n_estimators=12, random_state=0))


TREES = pipeline().fit(X, Y)
CALIBRATED = FixedThresholdClassifier(CalibratedClassifierCV(pipeline(), cv=2), threshold=0.2).fit(X, Y)
