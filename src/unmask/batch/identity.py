"""Tell by their content whether a model, a file or settings are those that a job began with."""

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

from unmask.batch.explainer import Plan
from unmask.batch.request import Request
from unmask.batch.screening import answers, retrier
from unmask.core.model import Model
from unmask.readers.files import readable

_ROUNDING = 1e-5  # of the largest answer: what another processor may change


def digest(path: Path) -> str:
    with readable(path, streamed=True), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_digest(name: str, opened: Any) -> str:
    """A file's bytes. For a name, what it led to: the user's source files, and any weights and vocabulary."""
    if (path := Path(name).expanduser()).is_file():
        return digest(path)
    total = hashlib.sha256()
    if modules := own_modules(name):
        total.update(name.partition(":")[2].encode())
    for module in modules:
        total.update(digest(Path(str(module.__file__))).encode())
    torch = sys.modules.get("torch")
    for piece in opened if isinstance(opened, tuple | list) else [opened]:
        if torch and isinstance(piece, torch.nn.Module):
            for weights in piece.state_dict().values():
                if isinstance(weights, torch.Tensor) and not weights.is_quantized:
                    total.update(weights.cpu().to_dense().reshape(-1).contiguous().view(torch.uint8).numpy())
        elif hasattr(piece, "get_vocab"):
            total.update(json.dumps(piece.get_vocab(), sort_keys=True).encode())
    return total.hexdigest()


def own_modules(name: str) -> list[ModuleType]:
    """For module:attribute, that module and those in its folder that it uses."""
    first = sys.modules.get(name.partition(":")[0].removesuffix(".py")) if ":" in name else None
    if first is None or not getattr(first, "__file__", None):
        return []
    folder, found = Path(str(first.__file__)).parent, [first]
    for module in found:
        for value in list(vars(module).values()):
            used = inspect.getmodule(value) or inspect.getmodule(type(value))
            if used is None or used in found or used.__name__.partition(".")[0] == "unmask":
                continue
            path = Path(getattr(used, "__file__", None) or "")
            if path.is_relative_to(folder) and "site-packages" not in path.relative_to(folder).parts:
                found.append(used)
    return found


def behaviour(model: Model, plan: Plan) -> list[float] | None:
    """The model's answers for the sample, which show a change that no file does. None if they are random."""
    retry, ask = retrier(model, plan.sample, plan.background), partial(answers, model, plan.sample, plan.background)
    with model.session():
        once, again = (retry(ask)[:, :10].ravel().tolist() for _ in range(2))
    return once if same_behaviour(once, again) else None


def same_behaviour(ours: list[float] | None, theirs: list[float] | None) -> bool:
    """A sample lacks the rows that the model failed on at the time, so one list may be a part of the other."""
    if ours is None or theirs is None:
        return ours == theirs
    tolerance = _ROUNDING * np.abs(ours).max()
    fewer, more = (ours, theirs) if len(ours) == len(theirs) else sorted((sorted(ours), sorted(theirs)), key=len)
    remaining = iter(more)
    return all(any(abs(answer - other) <= tolerance for other in remaining) for answer in fewer)


def settings(request: Request) -> dict[str, Any]:
    """By the name that a message gives each."""
    loading = {name: value for name, value in asdict(request.loading).items() if not name.startswith("trust_")}
    own = {"column": request.column, "keep": request.keep, "rows_per_part": request.rows_per_part}
    given = own | request.arguments | loading | asdict(request.reading)
    return {name.replace("_", "-"): value for name, value in given.items()}


def settled(plan: Plan) -> dict[str, Any]:
    """What the job worked out for itself, and another machine's libraries might work out otherwise."""
    return {
        "the model's classes": plan.columns.labels,
        "the result's columns": [plan.columns.parts, plan.columns.exact, plan.job["scale"]],
        "the size of a part": plan.rows_per_part,
    }
