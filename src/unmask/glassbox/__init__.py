"""Glass boxes: systems whose every step can be shown."""

from unmask.core.lazy import on_first_use

_HOMES = {"trace": "tracing.api", "Eliza": "eliza.api", "integrate": "integration.api", "NGrams": "ngrams.api"}

__all__ = list(_HOMES)
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
