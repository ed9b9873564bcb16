"""The columns that XGBoost, LightGBM and CatBoost models know."""

import json
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from unmask.core.errors import require
from unmask.core.schema import Column, Schema
from unmask.models.libraries import library


def booster_schema(model: Any, missing: float | None = None) -> Schema | None:
    match library(model):
        case "xgboost":
            schema = _xgboost_schema(model.get_booster() if hasattr(model, "get_booster") else model)
            if (marker := getattr(model, "missing", missing)) is None or np.isnan(marker):
                return replace(schema, marker_unknown=marker is None)
            return replace(schema, columns=tuple(replace(column, missing=marker) for column in schema.columns))
        case "lightgbm":
            return _lightgbm_schema(getattr(model, "booster_", model))
        case "catboost":
            return _catboost_schema(model)
    return None


def _schema(names: list[str], default_names: list[str], overrides: dict[int, dict[str, Any]]) -> Schema:
    named = names != default_names
    columns = (Column(name if named else i, **overrides.get(i, {"kind": "number"})) for i, name in enumerate(names))
    return Schema(tuple(columns), named)


def _xgboost_schema(booster: Any) -> Schema:
    default_names = [str(i) for i in range(booster.num_features())]
    names, overrides = booster.feature_names or default_names, {}
    if "c" in (types := booster.feature_types or ()):
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        stored = trees.get("gbtree", trees)["model"].get("cats", {}).get("enc", [])
        for i in (i for i, kind in enumerate(types) if kind == "c"):
            coded = names != default_names
            overrides[i] = {"categorical": coded, "closed": coded} | (_xgboost_categories(stored[i]) if stored else {})
    return replace(_schema(names, default_names, overrides), gaps_are_missing=True)


def _xgboost_categories(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields of a Column."""
    has_utf8 = "utf8_bytes" in stored  # since XGBoost 3.5
    known = stored["utf8_bytes" if has_utf8 else "values"]
    if "offsets" in stored:
        text = bytes(byte % 256 for byte in known)
        pieces = tuple(text[start:end] for start, end in pairwise(stored["offsets"]))
        known = [piece.decode(errors="ignore") for piece in pieces]
        if not text.isascii() and not (has_utf8 and "".join(known).encode() == text):
            return {"garbled": pieces}
    return {"kind": "category", "categories": tuple(known)} if known else {}


def _lightgbm_schema(booster: Any) -> Schema:
    names, stored = booster.feature_name(), booster.pandas_categorical or []
    declared = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or []
    positions = sorted(i if isinstance(i, int) else names.index(i) for i in declared if isinstance(declared, list))
    overrides: dict[int, dict[str, Any]] = {}
    placed = len(positions) == len(stored) and _codes_fit(booster, positions, stored)
    if placed:
        for i, categories in zip(positions, stored, strict=True):
            overrides[i] = {"kind": "category", "categories": tuple(categories), "categorical": True}
    elif stored:  # the lists are stored without their columns, so the user's data must tell which those are
        overrides = {i: {} for i in range(len(names))}
    schema = _schema(names, [f"Column_{i}" for i in range(len(names))], overrides)
    return replace(schema, mangled=True, unplaced=() if placed else tuple(map(tuple, stored)))


def _codes_fit(booster: Any, positions: list[int], lists: list[list[Any]]) -> bool:
    """The lists are those of pandas' categorical columns, which need not be the ones declared as categorical."""
    if not lists:
        return True
    seen, names = booster.dump_model(num_iteration=1)["feature_infos"], booster.feature_name()
    codes = (seen.get(names[i], {}).get("values") or [-1] for i in positions)
    return all(max(used) < len(known) for used, known in zip(codes, lists, strict=True))


def _catboost_schema(model: Any) -> Schema:
    overrides: dict[int, dict[str, Any]] = {i: {"kind": "category"} for i in model.get_cat_feature_indices()}
    with suppress(require("catboost").CatBoostError):  # a model without leaf weights has no importances
        importances = model.get_feature_importance(type="PredictionValuesChange") if overrides else ()
        overrides = {i: fields | {"unused": not importances[i]} for i, fields in overrides.items()}
    overrides |= {i: {"kind": "text"} for i in model.get_text_feature_indices()}
    overrides |= {i: {} for i in model.get_embedding_feature_indices()}
    return _schema(model.feature_names_, [str(i) for i in range(len(model.feature_names_))], overrides)
