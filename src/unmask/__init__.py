"""Explain any model's answer, and show how far the explanation can be trusted."""

from unmask.core.lazy import on_first_use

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
    "counterfactuals": "workflows.altering",
    "influence": "workflows.tracing_back",
    "Counterfactuals": "results.counterfactuals",
    "Influence": "results.influence",
    "Comparison": "results.comparison",
    "Manipulation": "results.manipulation",
    "Fooling": "results.fooling",
    "Audit": "results.audit",
    "Code": "parts.code",
    "Node": "parts.graph",
    "GNNExplainer": "methods.graph.gnn_explainer",
    "PGExplainer": "methods.graph.pg_explainer",
    "GNNLRP": "methods.lrp.walks",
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
__getattr__, __dir__ = on_first_use(__name__, _HOMES | {"llm": "llm", "glassbox": "glassbox"})
