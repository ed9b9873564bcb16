"""Tell a model file's format, so that no library is handed another's file."""

import re
from pathlib import Path
from typing import Literal

from unmask.core.errors import ModelError

Format = Literal["skops", "ONNX", "CatBoost", "CatBoost JSON", "LightGBM", "XGBoost", "torch", "Keras", "pickle"]

KINDS = (
    "A model is a Hugging Face name or folder, a file (.skops, .onnx, XGBoost's .json or .ubj, LightGBM's .txt, "
    "CatBoost's .cbm or .json, .keras, a pickle), or module:attribute."
)
_BY_SUFFIX: dict[str, Format] = {
    ".skops": "skops",
    ".onnx": "ONNX",
    ".pt": "torch",
    ".pth": "torch",
    ".keras": "Keras",
    ".h5": "Keras",
}
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
_IN_A_MODULE = "Load it in a Python module of your own, and name that as module:attribute."
_REFUSED = {
    ".safetensors": "holds weights without a network. For a Hugging Face model, name its folder.",
    ".py": "is a Python module. Name the model in it too, as module:attribute.",
    **dict.fromkeys((".gguf", ".tflite"), f"is in a format that unmask does not load. {_IN_A_MODULE}"),
    **dict.fromkeys(
        (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl"),
        "is a table, not a kind of model file. The model comes first, then the data.",
    ),
}
#: A name that ends so is a file's, and is not looked for on the Hugging Face Hub.
SUFFIXES = (*_BY_SUFFIX, *_PICKLES, *_REFUSED, ".json", ".ubj", ".txt", ".cbm")
#: Other JSON files that are mistaken for models, by a key that they have.
_OTHER_JSON = {
    b'"format": "unmask"': "is a saved result, not a model. Read it with unmask.load.",
    b'"model_type"': "holds the settings of a Hugging Face model. Name its folder.",
    b'"nodeid"': "is a dump of XGBoost's trees, which cannot be loaded. Save the model with save_model.",
}


def detect_format(path: Path) -> Format:
    """The format, from the file's first bytes or else its suffix. Raises ModelError for a file that is no model."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise ModelError(f"{path.name!r} is empty. Save or download the model again.")
    if start.startswith(b"version https://git-lfs"):
        raise ModelError(f"{path.name!r} is a Git LFS pointer, not the model itself. Fetch it with `git lfs pull`.")
    if suffix in _REFUSED:
        raise ModelError(f"{path.name!r} {_REFUSED[suffix]}")
    if start.startswith(b"CBM1"):
        return "CatBoost"
    if re.match(rb"tree\r?\n", start):
        return "LightGBM"
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if re.match(rb"\s*[{\[]", start):
        if found := _json_format(path):
            return found
    elif suffix in _PICKLES or re.match(rb"\x80[\x02-\x05]", start):
        return "pickle"
    raise ModelError(f"{path.name!r} is not a kind of model file that unmask knows. {KINDS}")


def _json_format(path: Path) -> Format | None:
    content = path.read_bytes()
    if re.search(rb'"learner"\s*:|\x07learner\{', content) and b"gradient_booster" in content:
        return "XGBoost"
    for key, what in _OTHER_JSON.items():
        if key in content:
            raise ModelError(f"{path.name!r} {what}")
    return "CatBoost JSON" if b'"features_info"' in content else None
