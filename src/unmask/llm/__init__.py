"""Language models: what comes next, why it said that, and whether to believe it."""

from unmask.core.lazy import on_first_use

# Each function and its module, which loads on first use. A module here with a function's name would hide it.
_HOMES = {
    "inspect": "internals.inspect.api",
    "tokens": "internals.tokens.api",
    "neighbours": "internals.tokens.api",
    "attention": "internals.attention.api",
    "lens": "internals.lens.api",
    "next_tokens": "internals.generate.api",
    "generate": "internals.generate.api",
    "heads": "internals.heads.api",
    "patch": "internals.patch.api",
    "sources": "trust.sources.api",
    "sources_many": "trust.sources_many.api",
    "consistency": "trust.consistency.api",
    "memorized": "trust.memorized.api",
    "diff": "trust.diff.api",
    "scaling_law": "scaling.api",
}

__all__ = list(_HOMES)
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
