"""XGBoost, LightGBM and CatBoost: the columns that they know, and their native boosters as Models."""

import json
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from unmask.core.errors import require
from unmask.core.model import Model
from unmask.core.schema import Column, Schema
from unmask.core.structure import Structure


class Booster(Model):
    booster: Any
    #: How many rounds predict, where that is not for the booster to say.
    rounds: int | None = None

    def lay_open(self) -> Structure | None:
        from unmask.models.structure import lay_open

        return lay_open(self, self.booster, self.rounds)


def library(model: Any) -> str | None:
    """The library that a model's class comes from, told without importing any."""
    packages = [cls.__module__.partition(".")[0] for cls in type(model).__mro__]
    for name in ("xgboost", "lightgbm", "catboost", "torch", "onnxruntime", "statsmodels"):
        if name in packages:
            return name
    return "sklearn" if packages[0] == "sklearn" else None


def booster_schema(model: Any) -> Schema | None:
    match library(model):
        case "xgboost":
            schema = _xgboost_schema(model.get_booster() if hasattr(model, "get_booster") else model)
            if (marker := getattr(model, "missing", None)) is None or np.isnan(marker):
                return schema
            return replace(schema, columns=tuple(replace(column, missing=marker) for column in schema.columns))
        case "lightgbm":
            return _lightgbm_schema(getattr(model, "booster_", model))
        case "catboost":
            return _catboost_schema(model)
    return None


def _schema(names: list[str], unnamed: list[str], special: dict[int, dict[str, Any]]) -> Schema:
    named = names != unnamed
    columns = (Column(name if named else i, **special.get(i, {"kind": "number"})) for i, name in enumerate(names))
    return Schema(tuple(columns), named)


def _xgboost_schema(booster: Any) -> Schema:
    unnamed = [str(i) for i in range(booster.num_features())]
    names, special = booster.feature_names or unnamed, {}
    if "c" in (types := booster.feature_types or ()):
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        stored = trees.get("gbtree", trees)["model"].get("cats", {}).get("enc", [])
        for i in (i for i, kind in enumerate(types) if kind == "c"):
            special[i] = {"categorical": names != unnamed} | (_xgboost_categories(stored[i]) if stored else {})
    return replace(_schema(names, unnamed, special), gaps_are_missing=True)


def _xgboost_categories(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields of a Column."""
    mended = "utf8_bytes" in stored  # since XGBoost 3.5
    known = stored["utf8_bytes" if mended else "values"]
    if "offsets" in stored:
        text = bytes(byte % 256 for byte in known)
        pieces = tuple(text[start:end] for start, end in pairwise(stored["offsets"]))
        known = [piece.decode(errors="ignore") for piece in pieces]
        if not text.isascii() and not (mended and "".join(known).encode() == text):
            return {"garbled": pieces}
    return {"kind": "category", "categories": tuple(known)} if known else {}


def _lightgbm_schema(booster: Any) -> Schema:
    names, stored = booster.feature_name(), booster.pandas_categorical or []
    declared = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or []
    positions = sorted(i if isinstance(i, int) else names.index(i) for i in declared if isinstance(declared, list))
    special: dict[int, dict[str, Any]] = {}
    placed = len(positions) == len(stored) and _codes_fit(booster, positions, stored)
    if placed:
        for i, categories in zip(positions, stored, strict=True):
            special[i] = {"kind": "category", "categories": tuple(categories), "categorical": True}
    elif stored:  # the lists are stored without their columns, so the user's data must tell which those are
        special = {i: {} for i in range(len(names))}
    schema = _schema(names, [f"Column_{i}" for i in range(len(names))], special)
    return replace(schema, mangled=True, unplaced=() if placed else tuple(map(tuple, stored)))


def _codes_fit(booster: Any, positions: list[int], lists: list[list[Any]]) -> bool:
    """The lists are those of pandas' categorical columns, which need not be the ones declared as categorical."""
    if not lists:
        return True
    seen, names = booster.dump_model(num_iteration=1)["feature_infos"], booster.feature_name()
    codes = (seen.get(names[i], {}).get("values") or [-1] for i in positions)
    return all(max(own) < len(known) for own, known in zip(codes, lists, strict=True))


def _catboost_schema(model: Any) -> Schema:
    special: dict[int, dict[str, Any]] = {i: {"kind": "category"} for i in model.get_cat_feature_indices()}
    special |= {i: {"kind": "text"} for i in model.get_text_feature_indices()}
    special |= {i: {} for i in model.get_embedding_feature_indices()}
    return _schema(model.feature_names_, [str(i) for i in range(len(model.feature_names_))], special)


class XGBoostBooster(Booster):
    name = "XGBoost"

    def __init__(self, booster: Any) -> None:
        # The scikit-learn classes mark the files that they save. They stop at the best round.
        saved_by = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
        self.booster, self.schema = booster, _xgboost_schema(booster)
        learner = json.loads(booster.save_config())["learner"]
        # Rounds are not sliced off, because a slice forgets the categories.
        self.rounds = booster.num_boosted_rounds()
        best = int(booster.attr("best_iteration") or self.rounds) + 1
        if best < self.rounds and learner["gradient_booster"]["name"] != "gblinear":
            if saved_by:
                self.rounds = best
            else:
                self.notes = (
                    f"All {self.rounds:,} rounds of this model's training count here, as in its own predictions, "
                    f"though it did best after {best:,}.",
                )
        objective = learner["objective"]["name"]
        if saved_by == "regressor":
            self.output, self._by_margin = "raw", False
            return
        if objective == "binary:logistic" and int(learner["learner_model_param"]["num_target"]) > 1:
            self.output, self._by_margin = "multi-label", True
            return
        self._by_margin = objective in ("multi:softmax", "binary:logitraw", "binary:hinge")
        self.output = "margin" if objective == "binary:hinge" else "logits" if self._by_margin else "raw"
        if objective == "binary:logitraw" and saved_by:  # XGBClassifier holds even a raw score against 0.5
            self.decide = lambda batch: (self._predict(batch, True) > 0.5).astype(int)
        if objective in ("binary:logistic", "multi:softprob"):
            self.output = "probability"
        if objective in ("binary:logistic", "multi:softprob", "multi:softmax"):
            self.margins = lambda batch: self._predict(batch, True)

    def _predict(self, batch: Any, margin: bool) -> Any:
        named = self.schema and self.schema.named
        matrix = require("xgboost").DMatrix(batch if named else np.asarray(batch), enable_categorical=True)
        return self.booster.predict(matrix, output_margin=margin, iteration_range=(0, self.rounds))

    def predict(self, batch: Any) -> Any:
        return self._predict(batch, self._by_margin)


class LightGBMBooster(Booster):
    name = "LightGBM"

    def __init__(self, booster: Any) -> None:
        self.booster, self.schema = booster, _lightgbm_schema(booster)
        objective = booster.dump_model(num_iteration=1).get("objective", "").partition(" ")[0]
        self.output = "raw"
        if objective in ("binary", "multiclass", "multiclassova", "cross_entropy"):
            self.output = "probability"
            self.margins = lambda batch: booster.predict(batch, raw_score=True)
        if objective == "multiclassova":
            self.one_vs_all, self.decide = True, lambda batch: booster.predict(batch).argmax(axis=1)

    def predict(self, batch: Any) -> Any:
        return self.booster.predict(batch)


def is_one_vs_all(model: Any) -> bool:
    if library(model) == "lightgbm":
        return getattr(model, "objective_", None) in ("multiclassova", "multiclass_ova", "ova", "ovr")
    return library(model) == "catboost" and _catboost_loss(model) == "MultiClassOneVsAll"


def _catboost_loss(model: Any) -> str:
    return str(model.get_all_params().get("loss_function", "")).partition(":")[0]


class CatBoostBooster(Booster):
    """CatBoost's general class. One that was `saved` to a file predicts as the regressor that wrote it would."""

    name = "CatBoost"

    def __init__(self, booster: Any, saved: bool = False) -> None:
        self.booster, self.schema = booster, _catboost_schema(booster)
        self.output, self._kind, loss = "raw", "RawFormulaVal", _catboost_loss(booster)
        if loss in ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll", "Focal"):
            self.output, self._kind, self.one_vs_all = "probability", "Probability", is_one_vs_all(booster)
            self.labels = tuple(np.asarray(booster.classes_).tolist()) or None
            self.margins = lambda batch: booster.predict(batch, prediction_type="RawFormulaVal")
            self.decide = lambda batch: booster.predict(batch, prediction_type="Class")
        elif loss in ("MultiLogloss", "MultiCrossEntropy"):
            self.output = "multi-label"
        elif saved:
            self._kind = {"Poisson": "Exponent", "Tweedie": "Exponent", "RMSEWithUncertainty": loss}.get(
                loss, self._kind
            )

    def predict(self, batch: Any) -> Any:
        return self.booster.predict(batch, prediction_type=self._kind)
