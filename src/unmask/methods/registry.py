"""The table of methods. It drives `auto`, the error for an unsuitable method, and the contract tests."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from unmask.core.attribution import Method
from unmask.core.errors import InputError, listing
from unmask.core.model import Model
from unmask.core.parts import Parts
from unmask.core.protocols import has_gradients, has_layers
from unmask.core.several import Several
from unmask.methods.cam import CAM, GradCAM
from unmask.methods.coarse_to_fine import CoarseToFine
from unmask.methods.gradient import Gradient, GradientXInput, SmoothGrad
from unmask.methods.graph.gnn_explainer import GNNExplainer
from unmask.methods.graph.pg_explainer import PGExplainer
from unmask.methods.graph.shapley import GraphShapley
from unmask.methods.guided_backprop import GuidedBackprop
from unmask.methods.integrated_gradients import IntegratedGradients
from unmask.methods.lemna import Lemna
from unmask.methods.lime import Lime
from unmask.methods.lrp import LRP, ExcitationBackprop
from unmask.methods.lrp.walks import GNNLRP
from unmask.methods.masked_cam import MaskedCAM
from unmask.methods.occlusion import Occlusion
from unmask.methods.prefix_occlusion import PrefixOcclusion
from unmask.methods.shapley import Shapley


@dataclass(frozen=True)
class MethodSpec:
    make: Callable[[], Method]
    needs_gradients: bool = False
    needs_layers: bool = False
    #: Whether more calls give better values, so that `auto` may run it again with more.
    samples: bool = False
    #: It runs on the rules of LRP, which are patented, so only a user who names it gets it.
    by_name_only: bool = False
    needs_graphs: bool = False
    needs_one_input: bool = False
    #: Whether a value claims what its part does to the output. A sensitivity or a learnt mask does not.
    gives_effects: bool = True

    def suits(self, model: Model) -> bool:
        return (
            (has_gradients(model) or not self.needs_gradients)
            and (has_layers(model) or not self.needs_layers)
            and (model.input_kind == "graph" or not self.needs_graphs)
        )


#: In the order in which `auto` falls back on them.
METHODS = {
    "shapley": MethodSpec(Shapley, samples=True),
    "integrated_gradients": MethodSpec(IntegratedGradients, needs_gradients=True),
    "occlusion": MethodSpec(Occlusion),
    "lime": MethodSpec(Lime, samples=True),
    "gradient_x_input": MethodSpec(GradientXInput, needs_gradients=True),
    "lemna": MethodSpec(Lemna, samples=True),
    "coarse_to_fine": MethodSpec(CoarseToFine, samples=True),
    "prefix_occlusion": MethodSpec(PrefixOcclusion),
    "smoothgrad": MethodSpec(SmoothGrad, needs_gradients=True, gives_effects=False),
    "gradient": MethodSpec(Gradient, needs_gradients=True, gives_effects=False),
    "masked_cam": MethodSpec(MaskedCAM, needs_gradients=True, needs_layers=True, needs_one_input=True),
    "grad_cam": MethodSpec(GradCAM, needs_gradients=True, needs_layers=True, needs_one_input=True),
    "cam": MethodSpec(CAM, needs_gradients=True, needs_layers=True, needs_one_input=True),
    "guided_backprop": MethodSpec(GuidedBackprop, needs_gradients=True, needs_layers=True),
    "graph_shapley": MethodSpec(GraphShapley, needs_gradients=True, needs_graphs=True),
    "gnn_explainer": MethodSpec(GNNExplainer, needs_gradients=True, gives_effects=False, needs_graphs=True),
    "pg_explainer": MethodSpec(PGExplainer, needs_gradients=True, gives_effects=False, needs_graphs=True),
    "lrp": MethodSpec(LRP, needs_gradients=True, needs_layers=True, by_name_only=True),
    "excitation_backprop": MethodSpec(ExcitationBackprop, needs_gradients=True, needs_layers=True, by_name_only=True),
    "gnn_lrp": MethodSpec(GNNLRP, needs_gradients=True, needs_graphs=True, by_name_only=True),
}


def require_suitable_input(name: str, parts: Parts) -> None:
    """What `candidates` cannot tell from the model alone."""
    if name in METHODS and METHODS[name].needs_one_input and isinstance(parts.original(), Several):
        raise InputError(f'{name} covers one input, not several. Use "integrated_gradients".')


def candidates(method: str | Method, exclude: Iterable[str] | str, model: Model) -> list[tuple[str, Method]]:
    """The named methods that may answer a request, best first."""
    excluded = [exclude] if isinstance(exclude, str) else list(exclude)
    for name in [*excluded, *([method] if isinstance(method, str) and method != "auto" else [])]:
        if name not in METHODS:
            raise InputError(f"There is no method {name!r}. Choose from {listing(['auto', *METHODS], 30)}.")
    suitable = [name for name, spec in METHODS.items() if spec.suits(model)]
    if method == "auto":
        automatic = [name for name in suitable if not METHODS[name].by_name_only]
        if chosen := [(name, METHODS[name].make()) for name in automatic if name not in excluded]:
            return chosen
        raise InputError(f"Every method that suits {model.name} is excluded: {listing(automatic, 30)}.")
    if isinstance(method, str):
        name, method = method, METHODS[method].make()
    elif isinstance(method, type) or not callable(method):
        raise InputError(f"A method is a name or a configured object, such as unmask.Lime(), not {method!r}.")
    else:
        class_name = getattr(method, "__name__", type(method).__name__)
        name = next((name for name, spec in METHODS.items() if spec.make is type(method)), class_name)
    if name in METHODS and METHODS[name].needs_graphs and model.input_kind != "graph":
        raise InputError(f"{name} is for graph networks. For {model.name}, use one of {listing(suitable, 30)}.")
    if name in METHODS and name not in suitable and has_gradients(model):
        raise InputError(
            f"{name} needs the layers of a torch module, and {model.name} has only gradients. "
            f"Use one of {listing(suitable, 30)}."
        )
    if name in METHODS and name not in suitable:
        raise InputError(
            f"{name} needs gradients, which {model.name} does not offer. Pass the network itself or jax.jit(function), "
            f"or use one of {listing(suitable, 30)}."
        )
    return [(name, method)]
