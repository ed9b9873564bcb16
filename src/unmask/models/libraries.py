"""Recognise the library that an object comes from, without importing any."""

from typing import Any


def library(model: Any) -> str | None:
    packages = [cls.__module__.partition(".")[0] for cls in type(model).__mro__]
    for name in ("xgboost", "lightgbm", "catboost", "torch", "keras", "jaxlib", "onnxruntime", "statsmodels"):
        if name in packages:
            return name
    return "sklearn" if packages[0] == "sklearn" else None


def is_from_transformers(value: Any) -> bool:
    """Whether its class is one of Hugging Face's own. A user's subclass is not."""
    return type(value).__module__.startswith("transformers.")


def without_adapter(module: Any) -> Any:
    """The model that PEFT wraps, whose class and arguments the wrapper hides; else the module itself."""
    return module.get_base_model() if hasattr(type(module), "get_base_model") else module


def is_sentence_model(value: Any) -> bool:
    """Whether it is one of sentence-transformers' whole models, or of a subclass."""
    ours = any(cls.__module__.startswith("sentence_transformers.") for cls in type(value).__mro__)
    return ours and (hasattr(value, "similarity") or hasattr(value, "rank"))


def pretrained_name(module: Any) -> str:
    """The last part of the name or path that a Hugging Face model was loaded from; empty if it has none."""
    return str(getattr(module, "name_or_path", "")).rstrip("/").rpartition("/")[2]
