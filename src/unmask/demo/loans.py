"""The demo's made-up loan applications, and a model of the decisions."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

#: A good income and a steady job, but missed payments and a large loan.
APPLICANT = {
    "Yearly income": 74_000,
    "Loan amount": 31_000,
    "Missed payments": 3,
    "Savings": 2_500,
    "Employment": "permanent",
    "Years in job": np.nan,
    "Housing": "rents",
    "Purpose": "car",
}

#: The lender's own wording and codes. Columns with the same wording are one reason.
WORDING = {
    "R01": {"reason": "Income in relation to the amount requested", "columns": ["Yearly income", "Loan amount"]},
    "R02": {"reason": "Record of missed payments", "columns": ["Missed payments"]},
    "R03": {"reason": "Amount of savings", "columns": ["Savings"]},
    "R04": {"reason": "Kind or length of employment", "columns": ["Employment", "Years in job"]},
    "R05": {"reason": "Purpose of the loan", "columns": ["Purpose"]},
}

# What each category adds to the log-odds of approval.
_EFFECTS = {
    "Employment": {"permanent": 0.7, "self-employed": -0.1, "temporary": -0.7},
    "Housing": {"owns": 0.5, "rents": -0.3, "with family": -0.1},
    "Purpose": {"car": 0.0, "education": 0.1, "home repairs": 0.1, "holiday": -0.3},
}


def history(count: int = 3000, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Past applications, and whether each was approved."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "Yearly income": rng.lognormal(10.8, 0.4, count).round(-3).astype(int),
            "Loan amount": rng.lognormal(9.6, 0.55, count).round(-2).astype(int),
            "Missed payments": rng.poisson(0.7, count),
            "Savings": rng.lognormal(8.7, 1.0, count).round(-2).astype(int),
            "Years in job": np.where(rng.random(count) < 0.1, np.nan, rng.poisson(5, count)),
            **{name: rng.choice(list(effects), count) for name, effects in _EFFECTS.items()},
        }
    )[list(APPLICANT)]
    log_odds = (
        2.0
        - 2.2 * np.log(table["Loan amount"] / table["Yearly income"] / 0.3)
        - 1.3 * table["Missed payments"]
        + 0.5 * np.log1p(table["Savings"] / 6000)
        + 0.08 * (table["Years in job"].fillna(5) - 5)
        + sum(table[name].map(effects) for name, effects in _EFFECTS.items())
    )
    return table, np.where(log_odds > rng.logistic(size=count), "approved", "declined")


def train(applicants: pd.DataFrame, decisions: np.ndarray) -> Pipeline:
    encode = ColumnTransformer([("categories", OneHotEncoder(), list(_EFFECTS))], remainder=SimpleImputer())
    return make_pipeline(encode, GradientBoostingClassifier(max_depth=2, random_state=0)).fit(applicants, decisions)
