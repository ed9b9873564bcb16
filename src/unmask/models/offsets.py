"""A booster or linear model whose margin gets a column of the table added: an offset, or the log of an exposure."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from unmask.core.errors import InputError, ModelError, listing
from unmask.core.model import Model
from unmask.core.protocols import Structured
from unmask.core.schema import Column, fold_name
from unmask.core.structure import Compiled, Extracted, Formula, Structure, StructureError, Sum
from unmask.models.boosters import Booster, XGBoostBooster
from unmask.models.libraries import library
from unmask.models.links import LOG
from unmask.models.sklearn.estimator import Estimator
from unmask.models.sklearn.pipeline import last_step
from unmask.models.structure.sums import side_by_side
from unmask.models.thresholds import set_threshold
from unmask.numerics.additive import Additive
from unmask.numerics.stacked import Stacked

_BOOSTERS = ("xgboost", "lightgbm", "catboost")


class WithOffset(Model, Structured):
    """XGBoost gets the offset as `base_margin`, which takes the place of its intercept. Others have it added."""

    def __init__(self, model: Model, column: Hashable, is_exposure: bool) -> None:
        self._model, self._column, self._is_exposure = model, column, is_exposure
        self._what = "exposure" if is_exposure else "offset"
        self._library = _require_single_margin(model, self._what)
        if is_exposure and model.inner_scale != LOG:
            raise ModelError(
                f"An exposure multiplies the prediction of a model with a log link, which {model.name} lacks. "
                "To add a column to its margin, name that as the offset."
            )
        assert model.schema
        self.name, self.notes, self.runs_user_code = model.name, model.notes, model.runs_user_code
        self.output, self.labels, self.allow_unseen = model.output, model.labels, model.allow_unseen
        self.settings, self.quantities = {self._what: str(column)}, model.quantities
        self._link: Callable[[np.ndarray], np.ndarray] = np.asarray
        if model.margins:
            self._link, self.inner_scale = np.exp if model.inner_scale else expit, model.inner_scale
            self.margins = self._margins
        self._link_checked = self._library == "xgboost"

        schema = model.schema
        self._width = len(schema.columns)
        read = [fold_name(name) for name in schema.names] if schema.named else []
        self._place = read.index(fold_name(column)) if fold_name(column) in read else self._width
        self.schema = schema
        if self._place == self._width:
            added = Column(column if schema.named else self._width, "number")
            self.schema = replace(schema, columns=(*schema.columns, added))
        if model.threshold is not None:
            set_threshold(self, model.stated_threshold, model.positive)

    def _features(self, batch: pd.DataFrame) -> pd.DataFrame:
        return batch.iloc[:, : self._width]

    def _offsets(self, batch: pd.DataFrame) -> np.ndarray:
        if (name := batch.columns[self._place]) != self._place and fold_name(name) != fold_name(self._column):
            raise InputError(
                f"{self.name} reads its columns by position, so the {self._what} {listing([self._column])} must be "
                f"the last one, where the rows have {listing([name])}."
            )
        cells = batch.iloc[:, self._place].to_numpy(float, na_value=np.nan)
        if not (usable := np.isfinite(cells) & ((cells > 0) | (not self._is_exposure))).all():
            raise InputError(
                f"The {self._what} {listing([self._column])} must be a number{' above 0' * self._is_exposure} in "
                f"every row, but one has {cells[usable.argmin()]:g}. Leave out such rows, from the background too."
            )
        return np.log(cells) if self._is_exposure else cells

    def _xgboost(self, batch: pd.DataFrame, margin: bool) -> np.ndarray:
        model, features, offsets = self._model, self._features(batch), self._offsets(batch)
        if isinstance(model, XGBoostBooster):
            return model.run(features, margin, offsets)
        assert isinstance(model, Estimator)
        if model.output == "probability" and not margin:
            return model.run("predict_proba", features, base_margin=offsets)[:, 1]
        return model.run("predict", features, output_margin=margin, base_margin=offsets)

    def _margins(self, batch: pd.DataFrame) -> np.ndarray:
        if self._library == "xgboost":
            return self._xgboost(batch, True)
        model, features = self._model, self._features(batch)
        margins = np.asarray((model.margins or model.predict)(features), dtype=float).reshape(len(batch), -1)
        if margins.shape[1] > 1:
            raise ModelError(f"{self.name} has several outputs, so it takes no single {self._what}.")
        if not self._link_checked:
            own = np.reshape(model.predict(features), (len(batch), -1))[:, -1:]
            if not np.allclose(self._link(margins), own, rtol=1e-4):
                raise ModelError(
                    f"{self.name} has no identity, log or logit link. Pass a function that adds the offset."
                )
            self._link_checked = True
        return margins[:, 0] + self._offsets(batch)

    def predict(self, batch: Any) -> np.ndarray:
        """A classifier gives its second class's probability."""
        return self._xgboost(batch, False) if self._library == "xgboost" else self._link(self._margins(batch))

    def extract(self) -> Extracted | None:
        assert isinstance(self._model, Structured)
        if not isinstance(extracted := self._model.extracted, Extracted):
            if extracted is None:
                return None
            raise extracted
        if extracted.structure is None:
            raise StructureError("it has no identity, log or logit link")
        parts = partial(self._parts, extracted.structure)

        @cache
        def total(weight: float) -> Sum:
            pieces = parts(weight)
            return side_by_side(pieces, Stacked([(piece.terms, len(piece.sources)) for piece in pieces]))

        def margins(values: np.ndarray) -> np.ndarray:
            return values.sum(axis=1, keepdims=True)

        def formulas() -> list[Formula] | None:
            own, offset = extracted.formulas(), Formula(self._place, ((np.log, None),) if self._is_exposure else ())
            return None if own is None else [*own, offset]

        return Extracted(
            lambda weights: total(weights.item()),
            lambda: Compiled(tuple(parts(1.0)), lambda values: self._link(margins(values)), self.margins and margins),
            formulas,
        )

    def _parts(self, structure: Structure, weight: float) -> list[Sum]:
        """The model's own sum, and the offset."""
        own = structure(np.array([weight]))
        intercept = 0.0 if self._library == "xgboost" else own.intercept
        sources = [frozenset([self._place])]
        return [
            replace(own, intercept=intercept, encode=lambda rows: own.encode(self._features(rows))),
            Sum(self._what, Additive(1), 0.0, lambda rows: weight * self._offsets(rows)[None], sources, own.precision),
        ]


def _require_single_margin(model: Model, what: str) -> str | None:
    """The library of the final estimator."""
    final = last_step(model.estimator) if isinstance(model, Estimator) else getattr(model, "booster", None)
    known = isinstance(model, Booster) or library(final) in _BOOSTERS or hasattr(final, "coef_")
    known |= type(final).__name__.startswith(("GradientBoosting", "HistGradientBoosting"))
    if not (known and model.schema):
        raise ModelError(
            f"An {what} is for a booster or a linear model, alone or at the end of a Pipeline. For {model.name}, pass "
            "a function that makes your own call."
        )
    binary = model.output == "probability" and model.margins and len(model.labels or ()) <= 2
    if not (binary or model.output == "raw"):
        raise ModelError(
            f"An {what} is for a regressor or a binary classifier with probabilities, unlike {model.name}."
        )
    return library(final)
