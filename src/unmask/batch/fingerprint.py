"""Fingerprints of a model, files and settings, which tell whether a job can be resumed."""

import hashlib
import inspect
import json
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from unmask.batch.plan import Plan
from unmask.batch.request import Request
from unmask.batch.screening import make_retrier, predict
from unmask.core.model import Model
from unmask.readers.files import readable

#: The entries of a job's record that are computed, and whose values would mean nothing in a message.
DERIVED = (
    "the data",
    "the background",
    "the model",
    "the model's classes",
    "the result's columns",
    "the size of a part",
    "the list of reasons",
    "wording",
)
_ROUNDING = 1e-5  # of the largest answer: what another processor may change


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
                if isinstance(weights, torch.Tensor) and not weights.is_quantized:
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


def sample_outputs(model: Model, plan: Plan) -> list[float] | None:
    """The model's answers for the sample, which show a change that no file does. None if they are random."""
    retry = make_retrier(model, plan.sample, plan.background)
    predict_sample = partial(predict, model, plan.sample, plan.background)
    with model.session():
        once, again = (retry(predict_sample)[:, :10].ravel().tolist() for _ in range(2))
    return once if same_outputs(once, again) else None


def same_outputs(first: list[float] | None, second: list[float] | None) -> bool:
    """Whether two lists agree. One may be a part of the other: a sample lacks the rows that failed at the time."""
    if first is None or second is None:
        return first == second
    tolerance = _ROUNDING * np.abs(first).max()
    fewer, more = (first, second) if len(first) == len(second) else sorted((sorted(first), sorted(second)), key=len)
    remaining = iter(more)
    return all(any(abs(answer - other) <= tolerance for other in remaining) for answer in fewer)


def settings(request: Request) -> dict[str, Any]:
    """The user's settings, by the names of their options."""
    loading = {name: value for name, value in asdict(request.loading).items() if not name.startswith("trust_")}
    batching = {"column": request.column, "keep": request.keep, "rows_per_part": request.rows_per_part}
    values = batching | request.arguments | loading | asdict(request.reading)
    return {name.replace("_", "-"): value for name, value in values.items()}
