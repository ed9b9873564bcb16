"""Keep fitted factors in a file of plain arrays, tied to the model and the data that they came from."""

import hashlib
import json
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core.errors import InputError
from unmask.report.files import atomic_write

Arrays = dict[str, np.ndarray]
_VERSION = 1


def digest(arrays: Iterable[np.ndarray], *settings: Any) -> str:
    hasher = hashlib.sha256(ascii(settings).encode())
    for array in arrays:
        hasher.update(str(array.shape).encode() + array.tobytes())
    return hasher.hexdigest()


def cached_factors(path: Any, identify: Callable[[], dict[str, str]], fit: Callable[[], Arrays]) -> Arrays:
    """Load the factors if the file exists; otherwise fit them and write it."""
    if path is None:
        return fit()
    file, identity = Path(path).expanduser(), {"version of unmask": str(_VERSION)} | identify()
    if file.exists():
        return _load(file, identity)
    try:
        with atomic_write(file) as temporary:  # opened first, so that a bad path fails before the long work
            arrays = fit()
            contents: dict[str, Any] = {"identity": np.array(json.dumps(identity)), **arrays}
            with temporary.open("wb") as opened:
                np.savez(opened, **contents)
    except OSError as error:
        raise InputError(f"Cannot save the factors to {str(file)!r}: {error.strerror}. Try another place.") from error
    return arrays


def _load(file: Path, identity: dict[str, str]) -> Arrays:
    try:
        with file.open("rb") as opened, np.load(opened, allow_pickle=False) as saved:
            saved_identity = dict(json.loads(str(saved["identity"])))
            differing = [what for what, value in identity.items() if saved_identity.get(what) != value]
            arrays = {} if differing else {name: saved[name] for name in saved.files if name != "identity"}
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{str(file)!r} is damaged, or holds no factors. Give the name of a new file.") from error
    if differing:
        raise InputError(f"{str(file)!r} holds the factors of another {differing[0]}. Give the name of a new file.")
    return arrays
