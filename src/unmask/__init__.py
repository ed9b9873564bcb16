"""Explain any model's answer, and show how far the explanation can be trusted."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public names load on first use, so that `import unmask` costs nothing.
_HOMES = {
    "explain": "workflows.explain",
    "explain_many": "workflows.many",
    "check": "workflows.check",
    "visualize": "workflows.visualize",
    "deletion": "workflows.deletion",
    "compare": "workflows.comparing",
    "manipulate": "workflows.manipulating",
    "fooling": "workflows.two_faced",
    "audit": "workflows.auditing",
    "Comparison": "results.comparison",
    "Manipulation": "results.manipulation",
    "Fooling": "results.fooling",
    "Audit": "results.audit",
    "wrap": "models.wrap",
    "load": "results.storage",
    "Explanation": "results.explanation",
    "Explanations": "results.explanations",
    "Corpus": "results.corpus",
    "Visualization": "results.visualization",
    "Check": "results.check",
    "Shapley": "methods.shapley",
    "Lime": "methods.lime",
    "Lemna": "methods.lemna",
    "Occlusion": "methods.occlusion",
    "Gradient": "methods.gradient",
    "GradientXInput": "methods.gradient",
    "SmoothGrad": "methods.gradient",
    "IntegratedGradients": "methods.integrated_gradients",
    "LRP": "methods.lrp",
    "ExcitationBackprop": "methods.lrp",
    "GuidedBackprop": "methods.guided",
    "CAM": "methods.cam",
    "GradCAM": "methods.cam",
    "UnmaskError": "core.errors",
    "InputError": "core.errors",
    "ModelError": "core.errors",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "llm":
        return import_module("unmask.llm")
    if name not in _HOMES:
        raise AttributeError(f"module 'unmask' has no attribute {name!r}")
    return getattr(import_module(f"unmask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "llm"])
