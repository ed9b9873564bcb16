"""Score training examples by their gradients, through the inverse curvature or without it."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError
from unmask.inputs.array.conversion import as_numpy
from unmask.numerics.conjugate_gradients import conjugate_gradients
from unmask.workflows.influence.estimate import Request
from unmask.workflows.influence.examples import Examples
from unmask.workflows.influence.factor_cache import cached_factors
from unmask.workflows.influence.network import ekfac
from unmask.workflows.influence.network.example_gradients import ExampleGradients
from unmask.workflows.influence.network.forward import Outputs
from unmask.workflows.influence.network.layer_gradients import LayerGradients

_QUERY_ELEMENTS = 2**28
_MOST_FACTORS = 2**32  # numbers
TOLERANCE, _ITERATIONS = 1e-3, 100
_MEASURED = 64  # texts on which a language model's scores are held against the most that they can be

Directions = dict[str, torch.Tensor]


class Scorer:
    """Scores are g(test)' P g(train), where P is the identity until `fit` has found the inverse curvature."""

    def __init__(self, gradients: ExampleGradients, train: Examples, request: Request, iterate: bool = False) -> None:
        self.gradients, self.forward, self.train, self.request = gradients, gradients.forward, train, request
        self._iterate, self._weights = iterate, request.weights_for(train.size)
        self._factors: dict[str, ekfac.Factor] = {}
        self._damping = 0.0
        #: The most directions that the true curvature can have: the free outputs of all training examples.
        self._rank = 0
        #: The first texts' scores on themselves, and their loss under a uniform guess of each token.
        self._self_influence = self._uniform_loss = 0.0
        self.residual = 0.0

    def _weight(self, rows: slice, outputs: Outputs) -> Any:
        if self._weights is None:
            return 1.0
        return torch.from_numpy(self._weights[rows]).to(outputs.scores)[outputs.examples, None]

    def _curvature(self, stage: str) -> Iterator[Iterator[tuple[str, LayerGradients]]]:
        """One pass over the training set: gradients whose outer products add up to the Gauss-Newton matrix."""
        rng = np.random.default_rng([self.request.seed, *stage.encode()])
        for rows, outputs, backward in self.gradients.over(self.train, stage):
            for root in self.forward.loss.hessian_roots(outputs.scores.detach(), rng, self._iterate):
                yield backward(root * self._weight(rows, outputs) ** 0.5)

    def fit(self, identify: Callable[[], dict[str, str]], share: float) -> None:
        sizes = [
            g * (o * i + sum(w * w for w in (o, i) if w <= ekfac.WIDEST)) for g, o, i in self.gradients.shapes.values()
        ]
        if sum(sizes) > _MOST_FACTORS:
            raise InputError(
                f"The factors of {self.forward.model.name} would take {4 * sum(sizes) / 2**30:.0f} GiB; the limit is "
                f"16. Pick some layers with layers= or --layer, such as {list(self.gradients.shapes)[-1]!r}."
            )

        def one_pass(stage: str) -> Iterator[tuple[str, LayerGradients]]:
            return chain.from_iterable(self._curvature(stage))

        def fit() -> dict[str, np.ndarray]:
            return ekfac.to_arrays(ekfac.fit(one_pass))

        arrays = cached_factors(self.request.factors, identify, fit)
        self._factors = ekfac.from_arrays(arrays, self.forward.network.device)
        given = self.request.damping
        if given is not None and self.train.size is None:
            sum(1 for _ in self.train.batches(self.gradients.batch_size))  # a stream's size is known after one pass
        # One damping for all layers, as weight decay is: a layer that hardly bears on the loss then counts for little.
        usual = share * float(np.mean([float(factor.spectrum.mean()) for factor in self._factors.values()] or 0))
        self._damping = (usual if given is None else given * (self.train.size or 1)) + 1e-30

    def _inflation(self) -> float:
        """How many times over the factors count the training examples' leverage, which adds up to the rank at most.

        With more weights than examples they spread the curvature thinly over too many directions, and every score is
        too large by about this much.
        """
        spectra = (factor.spectrum for factor in self._factors.values())
        leverage = sum(float((spectrum / (spectrum + self._damping)).sum()) for spectrum in spectra)
        return max(1.0, leverage / max(self._rank, 1))

    def overshoot(self) -> float:
        """How many times over a language model's first-order scores exceed what leaving a text out can cost.

        An unlikely token has a full gradient and hardly any curvature, so with few texts the step leaves the range
        in which the loss is quadratic. Yet a model that never saw a text does no worse on it than a blind guess.
        """
        return max(1.0, self._self_influence / self._inflation() / self._uniform_loss) if self._uniform_loss else 1.0

    def _solve(self, directions: Directions) -> Directions:
        """Conjugate gradients on the true Gauss-Newton matrix, with the factors as the preconditioner."""
        shapes = {name: part.shape[1:] for name, part in directions.items()}

        def unflatten(flat: torch.Tensor) -> Directions:
            parts = flat.split([shape.numel() for shape in shapes.values()], 1)
            return {name: part.reshape(-1, *shapes[name]) for name, part in zip(shapes, parts, strict=True)}

        def flatten(parts: Directions) -> torch.Tensor:
            return torch.cat([parts[name].flatten(1) for name in shapes], 1)

        def times(flat: torch.Tensor) -> torch.Tensor:
            parts = unflatten(flat)
            product = {name: self._damping * part for name, part in parts.items()}
            for batch in self._curvature("Solving by conjugate gradients"):
                if layers := [(name, grads) for name, grads in batch if name in parts]:
                    dots = torch.stack([grads.dots(parts[name]) for name, grads in layers]).sum(0)
                    for name, grads in layers:
                        product[name] += grads.sums(dots)
            return flatten(product)

        def precondition(flat: torch.Tensor) -> torch.Tensor:
            return flatten(
                {name: self._factors[name].solve(part, self._damping) for name, part in unflatten(flat).items()}
            )

        solution, residual = conjugate_gradients(times, precondition, flatten(directions), TOLERANCE, _ITERATIONS)
        self.residual = max(self.residual, residual)
        return unflatten(solution)

    def _queries(self, test: Examples) -> Iterator[Directions]:
        """P g(test) for as many test examples at a time as fit in memory."""
        capacity = max(1, _QUERY_ELEMENTS // self.gradients.covered // (8 if self._iterate else 1))
        waiting: list[tuple[int, Directions]] = []

        def flush() -> Directions:
            gathered = {}
            for name, like in {name: part for _, batch in waiting for name, part in batch.items()}.items():
                parts = [
                    batch.pop(name) if name in batch else like.new_zeros(n, *like.shape[1:]) for n, batch in waiting
                ]
                gathered[name] = torch.cat(parts)
            waiting.clear()
            return self._solve(gathered) if self._iterate else gathered

        for _, outputs, backward in self.gradients.over(test, "Reading the test examples", capacity):
            directions = {}
            for name, grads in backward(self.forward.loss.gradient(outputs.scores.detach(), outputs.targets)):
                if self._iterate or not self._factors:
                    directions[name] = grads.gradients()
                elif name in self._factors:
                    directions[name] = self._factors[name].solve(grads, self._damping)
            if not directions or len(outputs.examples.unique()) != outputs.size:
                raise InputError("A test example has no loss to trace. A text needs at least two tokens.")
            if sum(n for n, _ in waiting) + outputs.size > capacity:
                yield flush()
            waiting.append((outputs.size, directions))
        yield flush()

    def _sweep(self, directions: Directions, self_influence: bool) -> tuple[np.ndarray, np.ndarray]:
        """One pass over the training set: (directions, train) scores, and self-influence if it is asked for."""
        scores, self_scores, self._rank = [], [], 0
        unmeasured = self.forward.is_causal_lm and bool(self._factors) and not self._uniform_loss
        asked = len(next(iter(directions.values()), ()))
        for rows, outputs, backward in self.gradients.over(self.train, "Scoring the training examples"):
            score_gradient = self.forward.loss.gradient(outputs.scores.detach(), outputs.targets)
            self._rank += score_gradient.numel() - (len(score_gradient) if self.forward.loss.kind == "softmax" else 0)
            dots, norms = score_gradient.new_zeros(asked, outputs.size), score_gradient.new_zeros(outputs.size)
            measured = max(0, _MEASURED - rows.start) if unmeasured else 0
            for name, grads in backward(score_gradient):
                if name in directions:
                    dots += grads.dots(directions[name])
                if not (self_influence or measured):
                    continue
                if not self._factors:
                    norms += grads.norms()
                elif name in self._factors:
                    norms += self._factors[name].self_influence(grads, self._damping)
            weights = 1.0 if self._weights is None else self._weights[rows]
            scores.append(as_numpy(dots) * weights)
            self_scores.append(as_numpy(norms) * weights)
            if measured:
                self._self_influence += float(self_scores[-1][:measured].sum())
                self._uniform_loss += int((outputs.examples < measured).sum()) * np.log(score_gradient.shape[1])
        return np.hstack(scores), np.concatenate(self_scores)

    def scores(self, test: Examples | None) -> tuple[np.ndarray, np.ndarray]:
        chunks = self._queries(test) if test else iter([{}])
        sweeps = [self._sweep(chunk, self.request.self_influence and i == 0) for i, chunk in enumerate(chunks)]
        scores, self_scores = np.vstack([rows for rows, _ in sweeps]).astype(float), sweeps[0][1].astype(float)
        inflation, overshoot = self._inflation(), self.overshoot()
        return scores / overshoot / (1 if self._iterate else inflation), self_scores / overshoot / inflation
