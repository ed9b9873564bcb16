"""Language models: what comes next, why it said that, and whether to believe it."""

from unmask.core.lazy import on_first_use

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
    "scaling_law": "scaling",
}

__all__ = list(_HOMES)
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
