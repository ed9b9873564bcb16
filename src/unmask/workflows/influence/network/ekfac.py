"""EK-FAC (George et al. 2018; Grosse et al. 2023): a layer's curvature, diagonal in a product of two bases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from unmask.core import progress
from unmask.core.errors import ModelError
from unmask.workflows.influence.network.layer_gradients import Trace

WIDEST = 8192  # a wider side keeps its own axes for a basis

#: One pass over the training set, under the name of a stage: traces of slopes drawn from the model's own answers.
Pass = Callable[[str], Iterator[tuple[str, Trace]]]


def _turn(rows: torch.Tensor, basis: torch.Tensor, back: bool = False) -> torch.Tensor:
    """(examples, groups, rows, width) in a (groups, width, width) basis. An empty basis leaves them as they are."""
    if not basis.numel():
        return rows
    basis = basis.mT if back else basis
    return rows @ basis[0] if len(basis) == 1 else torch.einsum("bgtw,gwv->bgtv", rows, basis)


@dataclass
class Factor:
    inward: torch.Tensor
    outward: torch.Tensor
    #: (groups, out, in): the curvature of the summed loss along each pair of basis vectors.
    spectrum: torch.Tensor

    def _turned(self, gradients: torch.Tensor, back: bool = False) -> torch.Tensor:
        return _turn(_turn(gradients, self.inward, back).mT, self.outward, back).mT

    def rotated(self, trace: Trace) -> torch.Tensor:
        """Each example's gradient in the basis, by whichever order of products is cheaper."""
        if trace.inputs.shape[2] > min(trace.shape[1:]):
            return self._turned(trace.gradients())
        return _turn(trace.slopes, self.outward).mT @ _turn(trace.inputs, self.inward)

    def _squares(self, trace: Trace) -> tuple[torch.Tensor, torch.Tensor]:
        return _turn(trace.slopes, self.outward)[:, 0, 0] ** 2, _turn(trace.inputs, self.inward)[:, 0, 0] ** 2

    def add(self, trace: Trace) -> None:
        if trace.simple:
            slopes, inputs = self._squares(trace)
            self.spectrum[0] += slopes.T @ inputs
        else:
            self.spectrum += sum(self.rotated(own).square().sum(0) for own in trace.pieces())

    def solve(self, gradients: torch.Tensor | Trace, damping: float) -> torch.Tensor:
        rotated = self.rotated(gradients) if isinstance(gradients, Trace) else self._turned(gradients)
        return self._turned(rotated / (self.spectrum + damping), back=True)

    def own(self, trace: Trace, damping: float) -> torch.Tensor:
        """Each gradient times the inverse curvature times itself."""
        inverse = 1 / (self.spectrum + damping)
        if trace.simple:
            slopes, inputs = self._squares(trace)
            return ((slopes @ inverse[0]) * inputs).sum(1)
        return torch.cat([(self.rotated(own).square() * inverse).sum((1, 2, 3)) for own in trace.pieces()])


def _covariance(rows: torch.Tensor) -> torch.Tensor:
    rows = rows.transpose(0, 1).flatten(1, 2)
    return rows.mT @ rows if rows.shape[2] <= WIDEST else rows.new_empty(0)


def _basis(covariance: torch.Tensor, name: str) -> torch.Tensor:
    if not covariance.isfinite().all():
        raise ModelError(f"Layer {name!r} has gradients that are NaN or infinite. Run the model in float32.")
    if not covariance.numel():
        return covariance
    scaled = covariance / covariance.amax((1, 2), keepdim=True).clamp(min=1e-30)
    scaled.diagonal(dim1=1, dim2=2).add_(1e-7)  # dead units leave rows of zeros, on which the solver can stall
    try:
        if (basis := torch.linalg.eigh(scaled)[1]).isfinite().all():
            return basis
    except RuntimeError:
        pass
    return torch.linalg.eigh(scaled.cpu().double())[1].to(covariance)


def fit(traces: Pass) -> dict[str, Factor]:
    """Two passes: one for the bases, and one for the curvature along them."""
    sums: dict[str, list[torch.Tensor]] = {}
    for name, trace in traces("Fitting the curvature, pass 1 of 2"):
        live = trace.slopes.ne(0).any(3, keepdim=True)  # padding has no gradient, and must not shape the basis
        new = [_covariance(trace.inputs * live), _covariance(trace.slopes)]
        if name in sums:
            for total, own in zip(sums[name], new, strict=False):
                total += own
        else:
            sums[name] = [*new, trace.inputs.new_zeros(trace.shape)]
    factors = {}
    for done, name in enumerate(names := list(sums)):
        progress.report("Decomposing the layers", done, len(names))
        inputs, slopes, spectrum = sums.pop(name)
        factors[name] = Factor(_basis(inputs, name), _basis(slopes, name), spectrum)
    for name, trace in traces("Fitting the curvature, pass 2 of 2"):
        if name in factors:
            factors[name].add(trace)
    return factors


def to_arrays(factors: dict[str, Factor]) -> dict[str, np.ndarray]:
    return {
        f"{part}:{name}": own.cpu().numpy() for name, factor in factors.items() for part, own in vars(factor).items()
    }


def from_arrays(arrays: dict[str, np.ndarray], device: torch.device) -> dict[str, Factor]:
    parts: dict[str, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        part, _, name = key.partition(":")
        parts.setdefault(name, {})[part] = torch.from_numpy(array).to(device)
    return {name: Factor(**own) for name, own in parts.items()}
