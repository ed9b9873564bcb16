"""EK-FAC (George et al. 2018; Grosse et al. 2023): a layer's curvature, diagonal in a product of two bases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from unmask.core import progress
from unmask.core.errors import ModelError
from unmask.workflows.influence.network.layer_gradients import LayerGradients

WIDEST = 8192  # a wider side keeps its own axes for a basis

#: One pass over the training set, under the name of a stage: gradients of losses drawn from the model's own answers.
Pass = Callable[[str], Iterator[tuple[str, LayerGradients]]]


def _rotate(rows: torch.Tensor, basis: torch.Tensor, back: bool = False) -> torch.Tensor:
    """(examples, groups, rows, width) in a (groups, width, width) basis. An empty basis leaves them as they are."""
    if not basis.numel():
        return rows
    basis = basis.mT if back else basis
    return rows @ basis[0] if len(basis) == 1 else torch.einsum("bgtw,gwv->bgtv", rows, basis)


@dataclass
class Factor:
    #: The eigenvectors of the covariances of the layer's inputs, and of its output gradients.
    inward: torch.Tensor
    outward: torch.Tensor
    #: (groups, out, in): the curvature of the summed loss along each pair of basis vectors.
    spectrum: torch.Tensor

    def _rotate_both(self, gradients: torch.Tensor, back: bool = False) -> torch.Tensor:
        return _rotate(_rotate(gradients, self.inward, back).mT, self.outward, back).mT

    def rotated(self, grads: LayerGradients) -> torch.Tensor:
        """Each example's gradient in the basis, by whichever order of products is cheaper."""
        if grads.inputs.shape[2] > min(grads.shape[1:]):
            return self._rotate_both(grads.gradients())
        return _rotate(grads.deltas, self.outward).mT @ _rotate(grads.inputs, self.inward)

    def _squares(self, grads: LayerGradients) -> tuple[torch.Tensor, torch.Tensor]:
        return _rotate(grads.deltas, self.outward)[:, 0, 0] ** 2, _rotate(grads.inputs, self.inward)[:, 0, 0] ** 2

    def add(self, grads: LayerGradients) -> None:
        if grads.is_rank_one:
            deltas, inputs = self._squares(grads)
            self.spectrum[0] += deltas.T @ inputs
        else:
            self.spectrum += sum(self.rotated(piece).square().sum(0) for piece in grads.pieces())

    def solve(self, gradients: torch.Tensor | LayerGradients, damping: float) -> torch.Tensor:
        rotated = self.rotated(gradients) if isinstance(gradients, LayerGradients) else self._rotate_both(gradients)
        return self._rotate_both(rotated / (self.spectrum + damping), back=True)

    def self_influence(self, grads: LayerGradients, damping: float) -> torch.Tensor:
        """Each gradient times the inverse curvature times itself."""
        inverse = 1 / (self.spectrum + damping)
        if grads.is_rank_one:
            deltas, inputs = self._squares(grads)
            return ((deltas @ inverse[0]) * inputs).sum(1)
        return torch.cat([(self.rotated(piece).square() * inverse).sum((1, 2, 3)) for piece in grads.pieces()])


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


def fit(passes: Pass) -> dict[str, Factor]:
    """Two passes: one for the bases, and one for the curvature along them."""
    sums: dict[str, list[torch.Tensor]] = {}
    for name, grads in passes("Fitting the curvature, pass 1 of 2"):
        unpadded = grads.deltas.ne(0).any(3, keepdim=True)  # padding has no gradient, and must not shape the basis
        new = [_covariance(grads.inputs * unpadded), _covariance(grads.deltas)]
        if name in sums:
            for total, covariance in zip(sums[name], new, strict=False):
                total += covariance
        else:
            sums[name] = [*new, grads.inputs.new_zeros(grads.shape)]
    factors = {}
    for done, name in enumerate(names := list(sums)):
        progress.report("Decomposing the layers", done, len(names))
        inputs, deltas, spectrum = sums.pop(name)
        factors[name] = Factor(_basis(inputs, name), _basis(deltas, name), spectrum)
    for name, grads in passes("Fitting the curvature, pass 2 of 2"):
        if name in factors:
            factors[name].add(grads)
    return factors


def to_arrays(factors: dict[str, Factor]) -> dict[str, np.ndarray]:
    return {
        f"{part}:{name}": tensor.cpu().numpy()
        for name, factor in factors.items()
        for part, tensor in vars(factor).items()
    }


def from_arrays(arrays: dict[str, np.ndarray], device: torch.device) -> dict[str, Factor]:
    parts: dict[str, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        part, _, name = key.partition(":")
        parts.setdefault(name, {})[part] = torch.from_numpy(array).to(device)
    return {name: Factor(**fields) for name, fields in parts.items()}
