"""Explain any model's answer, and show how far the explanation can be trusted."""

from unmask.core.lazy import on_first_use

__version__ = "0.1.0"

# Public names load on first use, so that `import unmask` costs nothing.
_HOMES = {
    "explain": "workflows.explain.api",
    "explain_many": "workflows.explain_many.api",
    "Explainer": "workflows.explainer.api",
    "check": "workflows.check.api",
    "visualize": "workflows.visualize.api",
    "deletion": "workflows.check.deletion",
    "compare": "workflows.compare.api",
    "manipulate": "workflows.manipulate.api",
    "fooling": "workflows.fooling.api",
    "audit": "workflows.audit.api",
    "counterfactuals": "workflows.counterfactuals.api",
    "influence": "workflows.influence.api",
    "reasons": "workflows.reasons.api",
    "Reasons": "workflows.reasons.result",
    "Counterfactuals": "workflows.counterfactuals.result",
    "Influence": "workflows.influence.result",
    "Comparison": "workflows.compare.result",
    "Manipulation": "workflows.manipulate.result",
    "Fooling": "workflows.fooling.result",
    "Audit": "workflows.audit.result",
    "Code": "inputs.code",
    "Node": "inputs.graph.parts",
    "GNNExplainer": "methods.graph.gnn_explainer",
    "PGExplainer": "methods.graph.pg_explainer",
    "GraphShapley": "methods.graph.shapley",
    "GNNLRP": "methods.lrp.walks",
    "wrap": "models.wrap",
    "load": "core.storage",
    "Explanation": "workflows.explain.result",
    "Explanations": "workflows.explain_many.result",
    "Corpus": "workflows.explain_many.corpus",
    "Visualization": "workflows.visualize.result",
    "Check": "workflows.check.result",
    "Shapley": "methods.shapley",
    "CoarseToFine": "methods.coarse_to_fine",
    "Lime": "methods.lime",
    "Lemna": "methods.lemna",
    "Occlusion": "methods.occlusion",
    "PrefixOcclusion": "methods.prefix_occlusion",
    "Gradient": "methods.gradient",
    "GradientXInput": "methods.gradient",
    "SmoothGrad": "methods.gradient",
    "IntegratedGradients": "methods.integrated_gradients",
    "LRP": "methods.lrp",
    "ExcitationBackprop": "methods.lrp",
    "GuidedBackprop": "methods.guided_backprop",
    "CAM": "methods.cam",
    "GradCAM": "methods.cam",
    "MaskedCAM": "methods.masked_cam",
    "UnmaskError": "core.errors",
    "InputError": "core.errors",
    "ModelError": "core.errors",
}

__all__ = list(_HOMES)
__getattr__, __dir__ = on_first_use(__name__, _HOMES | {"llm": "llm", "glassbox": "glassbox"})
