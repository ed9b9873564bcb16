"""Language models: what comes next, why it said that, and whether to believe it."""

from importlib import import_module
from typing import Any

# Each function and its module, which loads on first use. No module shares a function's name: it would hide it.
_HOMES = {
    "inspect": "inspection",
    "tokens": "vocabulary",
    "neighbours": "vocabulary",
    "attention": "attending",
    "lens": "layers",
    "next_tokens": "prediction",
    "generate": "prediction",
    "heads": "circuits",
    "patch": "patching",
    "sources": "citing",
    "consistency": "agreement",
    "memorized": "memory",
    "diff": "tuning",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unmask.llm' has no attribute {name!r}")
    return getattr(import_module(f"unmask.llm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
