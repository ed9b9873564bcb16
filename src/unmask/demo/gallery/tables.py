"""Reports on the demo's loan model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import unmask
from unmask.demo import loans
from unmask.demo.gallery.example import Example


def two_faced(rows: pd.DataFrame) -> np.ndarray:
    """Favours home owners, but only on rows that look real: an explainer's noise gives incomes that are not round."""
    return np.where(rows["Yearly income"] % 1000 == 0, rows["Housing"] == "owns", rows["Purpose"] == "car") * 1.0


def examples() -> Iterator[Example]:
    table, decisions = loans.history(1500)
    model, row, background = unmask.wrap(loans.train(table, decisions)), loans.APPLICANT, table.head(100)

    explanation = unmask.explain(model, row, background=background)
    yield Example("table", "Why was this loan declined?", "explain", explanation)
    check = unmask.check(model, row, np.roll(explanation.values, 1), background=background)
    yield Example("check", "Is another tool's explanation faithful?", "check", check)
    many = unmask.explain_many(model, table.tail(300), background=background, target="approved")
    yield Example("many-rows", "What drives the model overall?", "explain_many", many)
    columns = ["Yearly income", "Housing", ("Yearly income", "Missed payments")]
    stated: dict[str, Any] = {"Missed payments": "decreasing"}
    effects = unmask.effects(model, table.tail(500), columns, target="approved", monotone=stated)
    yield Example("effects", "How does the answer follow each column?", "effects", effects)
    counterfactuals = unmask.counterfactuals(model, row, data=table, target="approved", fixed=["Missed payments"])
    yield Example("counterfactuals", "What would change the answer?", "counterfactuals", counterfactuals)
    reasons = unmask.reasons(
        model, table.tail(300), table.head(300), "declined", wording=loans.WORDING, barred="Housing"
    )
    yield Example("reasons", "What is each declined applicant told?", "reasons", reasons)
    advice = unmask.counterfactuals_many(model, table.tail(30), table, "approved", count=1, fixed=["Missed payments"])
    yield Example("many-counterfactuals", "What would change each declined loan?", "counterfactuals_many", advice)
    labelled, train = loans.history(1000, seed=1), (table, decisions)
    challenger = loans.train(table.head(400), decisions[:400])
    review = unmask.review(
        model, *labelled, train, "Housing", challenger, favourable="approved", title="Loan model review"
    )
    yield Example("review", "Is the model fit to ship?", "review", review)
    yield Example("performance", "How well does it do?", "performance", review.performance)
    yield Example("fairness", "How does it treat each group?", "fairness", review.fairness)
    yield Example("challenge", "Is a new model better?", "challenge", review.challenger)
    yield Example("importance", "Which columns does the model need?", "importance", review.importance)
    poorer = table.tail(700).assign(**{"Yearly income": lambda rows: (0.8 * rows["Yearly income"]).round(-3)})
    yield Example("drift", "Why are fewer loans approved now?", "drift", unmask.drift(model, table.head(800), poorer))
    fooling = unmask.fooling(two_faced, table.dropna().head(400))
    yield Example("fooling", "Does a model hide a column from LIME?", "fooling", fooling)
