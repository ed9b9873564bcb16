"""Influence in a torch network: conjugate gradients, EK-FAC or TracIn."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.models.torch.network import Network
from unmask.models.torch.replica import Replica
from unmask.models.wrap import wrap
from unmask.numerics.conjugate_gradients import conjugate_gradients
from unmask.report.words import number, percent
from unmask.workflows.influence.estimate import Estimate, Request, limit_scores
from unmask.workflows.influence.examples import Examples, as_numpy
from unmask.workflows.influence.factor_cache import digest, remembered
from unmask.workflows.influence.network import ekfac
from unmask.workflows.influence.network.checkpoints import load_into, with_rates
from unmask.workflows.influence.network.example_gradients import ExampleGradients, learning
from unmask.workflows.influence.network.forward import Fed, Feeder, network_of
from unmask.workflows.influence.network.layer_gradients import Trace

SMALL = 2000  # weights, up to which the whole curvature is kept
_SMALL_WORK = 3e11  # multiply-adds that keeping it may take
_DAMPING, _WHOLE_DAMPING = 0.1, 0.01  # of the mean curvature
_QUERY_ELEMENTS = 2**28
_MOST_FACTORS = 2**32  # numbers
_TOLERANCE, _ITERATIONS = 1e-3, 100
_MEASURED = 64  # texts on which a language model's scores are held against the most that they can be

Directions = dict[str, torch.Tensor]


class Tracer:
    """Scores are g(test)' P g(train), where P is the identity until `fit` has found the inverse curvature."""

    def __init__(self, gradients: ExampleGradients, train: Examples, request: Request, iterate: bool = False) -> None:
        self.gradients, self.feeder, self.train, self.request = gradients, gradients.feeder, train, request
        self._iterate, self._weights = iterate, request.weights_for(train.size)
        self._factors: dict[str, ekfac.Factor] = {}
        self._damping = 0.0
        #: The most directions that the true curvature can have: the free outputs of all training examples.
        self._rank = 0
        #: The first texts' scores on themselves, and their loss had every token been guessed blindly.
        self._claimed = self._blind = 0.0
        self.residual = 0.0

    def _weight(self, rows: slice, fed: Fed) -> Any:
        return 1.0 if self._weights is None else torch.from_numpy(self._weights[rows]).to(fed.scores)[fed.owners, None]

    def _curvature(self, stage: str) -> Iterator[tuple[slice, Iterator[tuple[str, Trace]]]]:
        rng = np.random.default_rng([self.request.seed, *stage.encode()])
        for rows, fed, puller in self.gradients.over(self.train, stage):
            for root in self.feeder.loss.roots(fed.scores.detach(), rng, self._iterate):
                yield rows, puller(root * self._weight(rows, fed) ** 0.5)

    def fit(self, identify: Callable[[], dict[str, str]], share: float) -> None:
        sizes = [
            g * (o * i + sum(w * w for w in (o, i) if w <= ekfac.WIDEST)) for g, o, i in self.gradients.shapes.values()
        ]
        if sum(sizes) > _MOST_FACTORS:
            raise InputError(
                f"The factors of {self.feeder.model.name} would take {4 * sum(sizes) / 2**30:.0f} GiB; the limit is "
                f"16. Pick some layers with layers= or --layer, such as {list(self.gradients.shapes)[-1]!r}."
            )

        def fit() -> dict[str, np.ndarray]:
            return ekfac.to_arrays(ekfac.fit(lambda s: (own for _, all_ in self._curvature(s) for own in all_)))

        self._factors = ekfac.from_arrays(remembered(self.request.factors, identify, fit), self.feeder.network.device)
        given = self.request.damping
        if given is not None and self.train.size is None:
            sum(1 for _ in self.train.batches(self.gradients.batch_size))
        # One damping for all layers, as weight decay is: a layer that hardly bears on the loss then counts for little.
        usual = share * float(np.mean([float(own.spectrum.mean()) for own in self._factors.values()] or 0))
        self._damping = (usual if given is None else given * (self.train.size or 1)) + 1e-30

    def _inflation(self) -> float:
        """How many times over the factors count the training examples' leverage, which adds up to the rank at most.

        With more weights than examples they spread the curvature thinly over too many directions, and every score is
        too large by about this much.
        """
        spectra = (own.spectrum for own in self._factors.values())
        return max(1.0, sum(float((own / (own + self._damping)).sum()) for own in spectra) / max(self._rank, 1))

    def overshoot(self) -> float:
        """How many times over a language model's first-order scores exceed what leaving a text out can cost.

        An unlikely token has a full slope and hardly any curvature, so with few texts the step runs far past the range
        in which the loss is quadratic. Yet a model that never saw a text does no worse on it than a blind guess.
        """
        return max(1.0, self._claimed / self._inflation() / self._blind) if self._blind else 1.0

    def _solve(self, directions: Directions) -> Directions:
        """Conjugate gradients on the true Gauss-Newton matrix, with the factors as the preconditioner."""
        shapes = {name: own.shape[1:] for name, own in directions.items()}

        def apart(flat: torch.Tensor) -> Directions:
            parts = flat.split([own.numel() for own in shapes.values()], 1)
            return {name: own.reshape(-1, *shapes[name]) for name, own in zip(shapes, parts, strict=True)}

        def joined(parts: Directions) -> torch.Tensor:
            return torch.cat([parts[name].flatten(1) for name in shapes], 1)

        def times(flat: torch.Tensor) -> torch.Tensor:
            parts = apart(flat)
            product = {name: self._damping * own for name, own in parts.items()}
            for _, pulled in self._curvature("Solving by conjugate gradients"):
                if traces := [(name, own) for name, own in pulled if name in parts]:
                    dots = torch.stack([own.dots(parts[name]) for name, own in traces]).sum(0)
                    for name, own in traces:
                        product[name] += own.sums(dots)
            return joined(product)

        def ease(flat: torch.Tensor) -> torch.Tensor:
            return joined({name: self._factors[name].solve(own, self._damping) for name, own in apart(flat).items()})

        solution, left = conjugate_gradients(times, ease, joined(directions), _TOLERANCE, _ITERATIONS)
        self.residual = max(self.residual, left)
        return apart(solution)

    def _queries(self, test: Examples) -> Iterator[Directions]:
        """As many at a time as fit in memory."""
        room = max(1, _QUERY_ELEMENTS // self.gradients.covered // (8 if self._iterate else 1))
        waiting: list[tuple[int, Directions]] = []

        def flush() -> Directions:
            like = {name: own for _, each in waiting for name, own in each.items()}
            gathered = {
                name: torch.cat(
                    [each.pop(name) if name in each else own.new_zeros(n, *own.shape[1:]) for n, each in waiting]
                )
                for name, own in like.items()
            }
            waiting.clear()
            return self._solve(gathered) if self._iterate else gathered

        for _, fed, puller in self.gradients.over(test, "Reading the test examples", room):
            found = {}
            for name, trace in puller(self.feeder.loss.slope(fed.scores.detach(), fed.targets)):
                if self._iterate or not self._factors:
                    found[name] = trace.gradients()
                elif name in self._factors:
                    found[name] = self._factors[name].solve(trace, self._damping)
            if not found or not len(fed.owners.unique()) == fed.size:
                raise InputError("A test example has no loss to trace. A text needs at least two tokens.")
            if sum(n for n, _ in waiting) + fed.size > room:
                yield flush()
            waiting.append((fed.size, found))
        yield flush()

    def _sweep(self, directions: Directions, own: bool) -> tuple[np.ndarray, np.ndarray]:
        scores, selves, self._rank = [], [], 0
        unmeasured = self.feeder.writes and bool(self._factors) and not self._blind
        asked = len(next(iter(directions.values()), ()))
        for rows, fed, puller in self.gradients.over(self.train, "Scoring the training examples"):
            slope = self.feeder.loss.slope(fed.scores.detach(), fed.targets)
            self._rank += slope.numel() - len(slope) * (self.feeder.loss.kind == "softmax")
            dots, norms = slope.new_zeros(asked, fed.size), slope.new_zeros(fed.size)
            measured = max(0, _MEASURED - rows.start) * unmeasured
            for name, trace in puller(slope):
                if name in directions:
                    dots += trace.dots(directions[name])
                if (own or measured) and (name in self._factors or not self._factors):
                    norms += self._factors[name].own(trace, self._damping) if self._factors else trace.norms()
            weights = 1.0 if self._weights is None else self._weights[rows]
            scores.append(as_numpy(dots) * weights)
            selves.append(as_numpy(norms) * weights)
            if measured:
                self._claimed += float(selves[-1][:measured].sum())
                self._blind += int((fed.owners < measured).sum()) * np.log(slope.shape[1])
        return np.hstack(scores), np.concatenate(selves)

    def scores(self, test: Examples | None) -> tuple[np.ndarray, np.ndarray]:
        chunks = self._queries(test) if test else iter([{}])
        found = [self._sweep(own, self.request.own and not place) for place, own in enumerate(chunks)]
        scores, selves = np.vstack([own for own, _ in found]).astype(float), found[0][1].astype(float)
        inflation, overshoot = self._inflation(), self.overshoot()
        return scores / overshoot / (1 if self._iterate else inflation), selves / overshoot / inflation


@torch.no_grad()
def _evaluate(feeder: Feeder, examples: Examples, size: int) -> tuple[np.ndarray, Any]:
    losses, answers = [], []
    for fed in map(feeder, examples.batches(size)):
        losses.append(as_numpy(feeder.losses(fed)))
        answers += [] if feeder.writes else [feeder.answers(fed)]
    return np.concatenate(losses).astype(float), tuple(map(np.concatenate, zip(*answers, strict=True))) or None


def _tracin(feeder: Feeder, train: Examples, test: Examples | None, request: Request, flat: bool) -> tuple[Any, Any]:
    pairs, total = with_rates(request.checkpoints), (0.0, 0.0)
    module = Replica(feeder.network.module, writable=True).module
    for place, (source, rate) in enumerate(pairs):
        load_into(module, source, place)
        gradients = ExampleGradients(feeder.on(Network(module)), train, request.layers, request.batch_size, flat)
        scores, own = Tracer(gradients, train, request).scores(test)
        total = (total[0] + rate * scores, total[1] + rate * own)
    return total


def trace_network(model: Model, network: Network, train: Examples, test: Examples | None, request: Request) -> Estimate:
    limit_scores(test.size if test else 0, train.size)
    feeder = Feeder(model, network, train)
    weights = sum(own.numel() for own in learning(network.module, request.layers).values())
    work = weights**2 * (train.size or 10_000) * min(len(feeder.classes) or 1, 16)
    small = weights <= SMALL and not feeder.writes
    method = request.method
    if method == "auto":
        method = "tracin" if request.checkpoints else "cg" if small and work <= _SMALL_WORK else "ekfac"
    flat = small and method != "ekfac"
    gradients = ExampleGradients(feeder, train, request.layers, request.batch_size, flat)
    settings: dict[str, Any] = {"weights": gradients.covered, "batch size": gradients.batch_size}
    notes, doubt = feeder.notes, ""
    test_losses, test_answers = _evaluate(feeder, test, gradients.batch_size) if test else (np.zeros(0), None)
    if method == "tracin":
        scores, selves = _tracin(feeder, train, test, request, flat)
        settings["checkpoints"] = len(request.checkpoints)
    else:

        def identify() -> dict[str, str]:
            state = (as_numpy(own) for own in network.module.state_dict().values() if torch.is_tensor(own))
            given = request.weights_for(train.size)
            return {
                "model": digest(state, [type(own).__name__ for own in network.module.modules()], feeder.loss),
                "training set": digest([] if given is None else [given], train.digest()),
                "method or choice of layers": digest(
                    [], method, gradients.shapes, list(learning(network.module, request.layers))
                ),
            }

        tracer = Tracer(gradients, train, request, iterate=method == "cg")
        tracer.fit(identify, _WHOLE_DAMPING if flat else _DAMPING)
        scores, selves = tracer.scores(test)
        share = _WHOLE_DAMPING if flat else _DAMPING
        settings["damping"] = request.damping or f"{share:g} of the mean curvature"
        if (overshoot := tracer.overshoot()) > 1:
            notes.append(
                f"All scores were divided by {number(overshoot)}, so that the texts are worth no more than guessing "
                "their tokens blindly would cost. The order is unchanged, and the sizes may still be too large."
            )
        if tracer.residual > 10 * _TOLERANCE:
            doubt = "Conjugate gradients did not converge. Raise damping, or use the method ekfac."
    if not (np.isfinite(scores).all() and np.isfinite(selves).all()):
        raise ModelError(f"The gradients of {model.name} are NaN or infinite. Run it in float32, or raise damping.")
    if gradients.covered < 0.95 * gradients.total:
        others = ", fused experts and the output layer" if feeder.writes else " and torch's MultiheadAttention"
        notes.append(
            f"The scores follow the linear and convolutional layers, {percent(gradients.covered / gradients.total)} of "
            f"the weights. Embeddings, norms, recurrent layers{others} are held fixed."
        )
    if request.layers or gradients.total < sum(own.numel() for own in network.module.parameters()):
        notes.append(f"Only the {'chosen layers' if request.layers else 'weights that are not frozen'} count.")
    train_losses, train_answers = (
        _evaluate(feeder, train, gradients.batch_size) if request.own or not feeder.writes else (np.zeros(0), None)
    )

    def losses_of(other: Any) -> np.ndarray:
        if test is None or (again := network_of(wrap(other))) is None:
            raise InputError("retrain must return the newly trained torch module.")
        if again.module is network.module:
            raise InputError("retrain returned the model that is being explained. It must build and train a new one.")
        with again.session():
            return _evaluate(feeder.on(again), test, gradients.batch_size)[0]

    one_chance = bool(feeder.classes)
    return Estimate(
        method,
        feeder.loss.name,
        scores,
        test_losses,
        train_losses,
        selves if request.own else None,
        test_answers,
        train_answers,
        feeder.classes,
        losses_of,
        one_chance=one_chance,
        doubt=doubt,
        notes=list(dict.fromkeys(notes)),
        settings=settings,
    )
