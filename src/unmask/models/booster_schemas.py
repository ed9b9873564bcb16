"""The columns that XGBoost, LightGBM and CatBoost models know."""

import json
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from unmask.core.schema import Column, Schema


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
