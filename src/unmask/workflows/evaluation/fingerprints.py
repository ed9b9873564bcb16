"""SHA-256 digests of files, models and data."""

import hashlib
import inspect
import json
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from unmask.core.model import Model
from unmask.readers.files import readable
from unmask.workflows.evaluation.evaluation import Evaluation

_DECIMALS = 5  # of probabilities, or of predictions over their largest: another processor may change the rest


def fingerprints(model: Any, evaluation: Evaluation) -> dict[str, str]:
    """Of the model, if it has weights or a file; of its answers; and of the data. `model` is as the user gave it."""
    data, scores = evaluation.data, evaluation.answers.ranking
    answers = np.r_[(scores / (np.abs(scores).max() or 1)).ravel(), np.abs(scores).max()]
    found = {
        "model": _of_model(model),
        "answers": _of(answers.round(_DECIMALS) + 0.0, evaluation.answers.choices.astype(int)),
        "inputs": _of(*(_of_items(data.take(rows)) for rows in _batches(0, data.size, data.batch_size))),
        "labels": _of(evaluation.truth[: data.size].astype(float)),
    }
    if len(data) > data.size:
        batches = _batches(data.size, len(data), data.batch_size)
        found["training data"] = _of(*(_of_items(data.take(rows)) for rows in batches), evaluation.truth[data.size :])
    return {name: value for name, value in found.items() if value}


def _batches(start: int, stop: int, size: int) -> list[np.ndarray]:
    return [np.arange(first, min(first + size, stop)) for first in range(start, stop, size)]


def _of(*pieces: str | np.ndarray) -> str:
    total = hashlib.sha256()
    for piece in pieces:
        total.update(json.dumps(piece).encode() if isinstance(piece, str) else piece.tobytes())
    return total.hexdigest()


def _of_items(items: Any) -> str:
    if isinstance(items, pd.DataFrame):
        return _of(*map(str, items.columns), pd.util.hash_pandas_object(items, index=False).to_numpy())
    return _of(*(item if isinstance(item, np.ndarray) else str(item) for item in items))


def _of_model(model: Any) -> str | None:
    """A function has none: what it reads from elsewhere would not show in it."""
    if isinstance(model, str | Path) and Path(model).expanduser().is_file():
        return digest(Path(model).expanduser())
    inner = getattr(model, "inner", model) if isinstance(model, Model) else model
    if (weights := model_digest("", [inner, *getattr(inner, "__dict__", {}).values()])) != _of():
        return weights
    inner = getattr(inner, "estimator", None) if isinstance(inner, Model) else getattr(inner, "__self__", inner)
    if inner is None or isinstance(inner, str) or callable(inner):
        return None
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        return _of(joblib.hash(pickle.loads(pickle.dumps(inner)), "sha1"))  # as it would be after saving and loading
    return None


def digest(path: Path) -> str:
    with readable(path, streamed=True), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_digest(name: str, raw_model: Any) -> str:
    """Hash a model's file. For a name, hash the user's source files, and any weights and vocabulary."""
    if (path := Path(name).expanduser()).is_file():
        return digest(path)
    total = hashlib.sha256()
    if modules := user_modules(name):
        total.update(name.partition(":")[2].encode())
    for module in modules:
        total.update(digest(Path(str(module.__file__))).encode())
    torch = sys.modules.get("torch")
    for piece in raw_model if isinstance(raw_model, tuple | list) else [raw_model]:
        if torch and isinstance(piece, torch.nn.Module):
            for weights in piece.state_dict().values():
                if type(weights) is torch.Tensor and not (weights.is_quantized or weights.is_meta):
                    total.update(weights.cpu().to_dense().reshape(-1).contiguous().view(torch.uint8).numpy())
        elif hasattr(piece, "get_vocab"):
            total.update(json.dumps(piece.get_vocab(), sort_keys=True).encode())
    return total.hexdigest()


def user_modules(name: str) -> list[ModuleType]:
    """For module:attribute, that module and those in its folder that it uses."""
    first = sys.modules.get(name.partition(":")[0].removesuffix(".py")) if ":" in name else None
    if first is None or not getattr(first, "__file__", None):
        return []
    folder, modules = Path(str(first.__file__)).parent, [first]
    for module in modules:
        for value in list(vars(module).values()):
            used = inspect.getmodule(value) or inspect.getmodule(type(value))
            if used is None or used in modules or used.__name__.partition(".")[0] == "unmask":
                continue
            path = Path(getattr(used, "__file__", None) or "")
            if path.is_relative_to(folder) and "site-packages" not in path.relative_to(folder).parts:
                modules.append(used)
    return modules
