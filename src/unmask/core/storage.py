"""The saved form of results: strict, versioned JSON. Reading it runs no code."""

import base64
import dataclasses
import json
import math
import os
import re
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.core.fields import RASTER_TYPES
from unmask.core.index import RowIndex

VERSION = 1
SUFFIXES = (".html", ".json", ".png", ".svg")
SARIF = ".sarif"
MAX_BYTES = 2**31
MAX_RASTER_BYTES = 2**30  # of all the pictures in a file, unpacked

#: The only classes that a file can name, each with its module.
_KINDS = {
    "Explanation": "unmask.workflows.explain.result",
    "Check": "unmask.workflows.check.result",
    "Explanations": "unmask.workflows.explain_many.result",
    "Corpus": "unmask.workflows.explain_many.corpus",
    "Visualization": "unmask.workflows.visualize.result",
    "Comparison": "unmask.workflows.compare.result",
    "Manipulation": "unmask.workflows.manipulate.result",
    "Fooling": "unmask.workflows.fooling.result",
    "Review": "unmask.workflows.review.result",
    "Performance": "unmask.workflows.performance.result",
    "Fairness": "unmask.workflows.fairness.result",
    "Challenge": "unmask.workflows.challenger.result",
    "Audit": "unmask.workflows.audit.result",
    "Slices": "unmask.workflows.slices.result",
    "Counterfactuals": "unmask.workflows.counterfactuals.result",
    "Reasons": "unmask.workflows.reasons.result",
    "Effects": "unmask.workflows.effects.result",
    "ManyCounterfactuals": "unmask.workflows.counterfactuals.many",
    "Influence": "unmask.workflows.influence.result",
    "Importance": "unmask.workflows.importance.result",
    "Drift": "unmask.workflows.drift.result",
    "Trace": "unmask.glassbox.tracing.result",
    "Reply": "unmask.glassbox.eliza.result",
    "Integral": "unmask.glassbox.integration.result",
    "Provenance": "unmask.glassbox.ngrams.provenance",
    "Continuations": "unmask.glassbox.ngrams.counts",
    "Coverage": "unmask.glassbox.ngrams.counts",
    "ScalingLaw": "unmask.llm.scaling.result",
    "Consistency": "unmask.llm.trust.consistency.result",
    "Memorization": "unmask.llm.trust.memorized.result",
    "Difference": "unmask.llm.trust.diff.result",
    "Sources": "unmask.llm.trust.sources.result",
    "SourcesLog": "unmask.llm.trust.sources_many.result",
    "Tokenization": "unmask.llm.internals.tokens.result",
    "Neighbours": "unmask.llm.internals.tokens.result",
    "Attention": "unmask.llm.internals.attention.result",
    "Lens": "unmask.llm.internals.lens.result",
    "NextTokens": "unmask.llm.internals.generate.next_tokens",
    "Generation": "unmask.llm.internals.generate.result",
    "Heads": "unmask.llm.internals.heads.result",
    "Patching": "unmask.llm.internals.patch.result",
    "MeanLens": "unmask.llm.internals.lens.mean",
    "MeanHeads": "unmask.llm.internals.heads.mean",
    "MeanPatching": "unmask.llm.internals.patch.mean",
    "Inspection": "unmask.llm.internals.inspect.result",
}
# JSON would read two lone surrogates that happen to meet as one character, and so move every later span.
_SURROGATE_JOINT = re.compile("(?<=[\ud800-\udbff])(?=[\udc00-\udfff])")


def check_destination(path: str | os.PathLike[str], of_code: bool = False, extra: tuple[str, ...] = ()) -> Path:
    """Refuse a path that a result cannot be saved to. Cheap, so call it before long work."""
    file = Path(path).expanduser()
    suffixes = (*extra, *SUFFIXES, SARIF) if of_code else (*extra, *SUFFIXES)
    if file.suffix.lower() not in suffixes:
        why = " SARIF holds only explanations of source code." if file.suffix.lower() == SARIF else ""
        raise InputError(f"Cannot save to {str(file)!r}.{why} End the name with one of {', '.join(suffixes)}.")
    try:
        folder = file.resolve().parent
        if not folder.is_dir():
            problem = f"the folder {str(folder)!r} does not exist. Create it, or choose another"
        elif file.exists() and not file.is_file():
            problem = "it is a folder or a device, not a file. Choose another name"
        elif not os.access(folder, os.W_OK) or (file.exists() and not os.access(file, os.W_OK)):
            problem = "you have no permission to write there. Choose another place"
        else:
            return file
    except (OSError, ValueError, RuntimeError) as error:
        problem = f"{getattr(error, 'strerror', error)}. Choose another name"
    raise InputError(f"Cannot save to {str(file)!r}: {problem}.")


def dumps(result: Any) -> str:
    envelope = {"format": "unmask", "version": VERSION, "kind": type(result).__name__}
    return json.dumps(envelope | _encode(result), allow_nan=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that `save` wrote as JSON."""
    file = Path(path).expanduser()
    where = repr(str(file))
    try:
        saved = _Parser(where).read(file)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {where}: {error.strerror}. Check the path.") from error
    except RecursionError:
        raise InputError(f"{where} is nested too deeply to be an unmask result.") from None
    except (ValueError, TypeError, OverflowError, zlib.error) as error:
        raise InputError(f"{where} is damaged or is not JSON ({error}). Only .json results load.") from error
    if not isinstance(saved, dict) or saved.pop("format", None) != "unmask":
        raise InputError(f"{where} is JSON, but not an unmask result. Write one with save('name.json').")
    version, kind = saved.pop("version", None), saved.pop("kind", None)
    if type(version) is not int or version < 1 or not isinstance(kind, str):
        raise InputError(f"{where} is damaged: it does not state its version and kind. Save the result again.")
    if version > VERSION:
        raise InputError(f"{where} has format version {version}, newer than {VERSION}. Upgrade unmask.")
    if kind not in _KINDS:
        raise InputError(f"{where} holds an unknown kind of result, {listing([kind])}. Upgrade unmask.")
    try:
        return getattr(import_module(_KINDS[kind]), kind)(**saved)
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        detail = ascii(str(error).replace(".__init__()", "").rstrip("."))[1:-1][:300]
        raise InputError(f"{where} is damaged: {detail}. Save the result again.") from error


def _encode(value: Any) -> Any:
    if isinstance(value, str):
        pieces = [value] if value.isascii() else _SURROGATE_JOINT.split(value)
        return value if len(pieces) == 1 else {"$text": pieces}
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {f"${key}" if key.startswith("$") else key: _encode(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.name in RASTER_TYPES:
        packed = zlib.compress(value.astype(value.dtype.newbyteorder("<")).tobytes())
        return {"$raster": [value.dtype.name, value.shape, base64.b64encode(packed).decode()]}
    if isinstance(value, np.ndarray):
        return value.tolist() if np.isfinite(value).all() else _encode(value.tolist())
    if isinstance(value, RowIndex):
        return _encode(value.to_saved())
    if dataclasses.is_dataclass(value):
        return {field.name: _encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return value


class _Parser:
    """Pictures are unpacked last, once the size of all of them is known to be within the limit."""

    def __init__(self, where: str) -> None:
        self._where, self._bytes_left = where, MAX_RASTER_BYTES
        self._packed: list[tuple[np.ndarray, str]] = []

    def read(self, file: Path) -> Any:
        size = file.stat().st_size
        with file.open("rb") as opened:  # a pipe states no size
            text = b"" if size > MAX_BYTES else opened.read((size if file.is_file() else MAX_BYTES) + 1)
        if max(size, len(text)) > MAX_BYTES:
            raise InputError(f"{self._where} has more than {MAX_BYTES >> 30} GiB. Save fewer inputs to a file.")
        saved = json.loads(text, object_hook=self._decode, parse_constant=_refuse)
        for array, packed in self._packed:
            stream = zlib.decompressobj()
            data = stream.decompress(base64.b64decode(packed), array.nbytes + 1)
            if not stream.eof or len(data) != array.nbytes:
                raise ValueError("a picture is not of the size that it states")
            array[...] = np.frombuffer(data, array.dtype.newbyteorder("<")).reshape(array.shape)
        return saved

    def _decode(self, saved: dict[str, Any]) -> Any:
        if saved.keys() == {"$float"} and saved["$float"] in ("nan", "inf", "-inf"):
            return float(saved["$float"])
        if saved.keys() == {"$text"}:
            return "".join(saved["$text"])
        if saved.keys() == {"$raster"}:
            return self._reserve(*saved["$raster"])
        return {key.removeprefix("$"): item for key, item in saved.items()}

    def _reserve(self, kind: str, shape: list[int], packed: str) -> np.ndarray:
        if kind not in RASTER_TYPES or len(shape) > 8 or not all(type(size) is int and size >= 0 for size in shape):
            raise ValueError("a picture is of an unknown type or shape")
        self._bytes_left -= math.prod(shape) * np.dtype(kind).itemsize
        if self._bytes_left < 0:
            raise InputError(
                f"{self._where} has more than {MAX_RASTER_BYTES >> 30} GiB of pictures. Save fewer inputs to a file."
            )
        self._packed.append((array := np.empty(shape, kind), packed))
        return array


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
