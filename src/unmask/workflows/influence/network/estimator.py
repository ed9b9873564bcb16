"""Influence in a torch network: conjugate gradients, EK-FAC or TracIn."""

from typing import Any

import numpy as np
import torch

from unmask.core.errors import InputError, ModelError
from unmask.core.model import Model
from unmask.inputs.array.conversion import as_numpy
from unmask.models.torch.network import Network
from unmask.models.torch.replica import Replica
from unmask.models.wrap import wrap
from unmask.report.words import number, percent
from unmask.workflows.influence.estimate import Estimate, Request, check_score_count
from unmask.workflows.influence.examples import Examples
from unmask.workflows.influence.factor_cache import digest
from unmask.workflows.influence.network.checkpoints import load_checkpoint, with_learning_rates
from unmask.workflows.influence.network.example_gradients import ExampleGradients, trainable_weights
from unmask.workflows.influence.network.forward import ForwardPass, network_of
from unmask.workflows.influence.network.scorer import TOLERANCE, Scorer

SMALL = 2000  # weights, up to which the whole curvature is kept
_SMALL_WORK = 3e11  # multiply-adds that keeping it may take
_DAMPING, _WHOLE_DAMPING = 0.1, 0.01  # of the mean curvature


@torch.no_grad()
def _evaluate(forward: ForwardPass, examples: Examples, size: int) -> tuple[np.ndarray, Any]:
    losses, answers = [], []
    for outputs in map(forward, examples.batches(size)):
        losses.append(as_numpy(forward.losses(outputs)))
        if not forward.is_causal_lm:
            answers.append(forward.answers(outputs))
    return np.concatenate(losses).astype(float), tuple(map(np.concatenate, zip(*answers, strict=True))) or None


def _tracin(
    forward: ForwardPass, train: Examples, test: Examples | None, request: Request, flat: bool
) -> tuple[Any, Any]:
    """The scores and the self-influence, summed over the checkpoints."""
    checkpoints = with_learning_rates(request.checkpoints)
    module = Replica(forward.network.module, writable=True).module
    scores: Any = 0.0
    self_scores: Any = 0.0
    for position, (source, rate) in enumerate(checkpoints):
        load_checkpoint(module, source, position)
        gradients = ExampleGradients(forward.on(Network(module)), train, request.layers, request.batch_size, flat)
        products, norms = Scorer(gradients, train, request).scores(test)
        scores, self_scores = scores + rate * products, self_scores + rate * norms
    return scores, self_scores


def _identity(
    gradients: ExampleGradients, module: torch.nn.Module, train: Examples, request: Request, method: str
) -> dict[str, str]:
    """Digests of all that the fitted factors depend on."""
    state = (as_numpy(value) for value in module.state_dict().values() if torch.is_tensor(value))
    weights = request.weights_for(train.size)
    layers = list(trainable_weights(module, request.layers))
    return {
        "model": digest(state, [type(layer).__name__ for layer in module.modules()], gradients.forward.loss),
        "training set": digest([] if weights is None else [weights], train.digest()),
        "method or choice of layers": digest([], method, gradients.shapes, layers),
    }


def estimate_network(
    model: Model, network: Network, train: Examples, test: Examples | None, request: Request
) -> Estimate:
    check_score_count(test.size if test else 0, train.size)
    forward = ForwardPass(model, network, train)
    weights = sum(weight.numel() for weight in trainable_weights(network.module, request.layers).values())
    work = weights**2 * (train.size or 10_000) * min(len(forward.classes) or 1, 16)
    small = weights <= SMALL and not forward.is_causal_lm
    method = request.method
    if method == "auto":
        method = "tracin" if request.checkpoints else "cg" if small and work <= _SMALL_WORK else "ekfac"
    flat = small and method != "ekfac"
    gradients = ExampleGradients(forward, train, request.layers, request.batch_size, flat)
    settings: dict[str, Any] = {"weights": gradients.covered, "batch size": gradients.batch_size}
    notes, doubt = forward.notes, ""
    test_losses, test_answers = _evaluate(forward, test, gradients.batch_size) if test else (np.zeros(0), None)
    if method == "tracin":
        scores, self_scores = _tracin(forward, train, test, request, flat)
        settings["checkpoints"] = len(request.checkpoints)
    else:
        share = _WHOLE_DAMPING if flat else _DAMPING
        scorer = Scorer(gradients, train, request, iterate=method == "cg")
        scorer.fit(lambda: _identity(gradients, network.module, train, request, method), share)
        scores, self_scores = scorer.scores(test)
        settings["damping"] = request.damping or f"{share:g} of the mean curvature"
        if (overshoot := scorer.overshoot()) > 1:
            notes.append(
                f"All scores were divided by {number(overshoot)}, so that the texts are worth no more than guessing "
                "their tokens blindly would cost. The order is unchanged, and the sizes may still be too large."
            )
        if scorer.residual > 10 * TOLERANCE:
            doubt = "Conjugate gradients did not converge. Raise damping, or use the method ekfac."
    if not (np.isfinite(scores).all() and np.isfinite(self_scores).all()):
        raise ModelError(f"The gradients of {model.name} are NaN or infinite. Run it in float32, or raise damping.")
    if gradients.covered < 0.95 * gradients.total:
        others = ", fused experts and the output layer" if forward.is_causal_lm else " and torch's MultiheadAttention"
        notes.append(
            f"The scores follow the linear and convolutional layers, {percent(gradients.covered / gradients.total)} of "
            f"the weights. Embeddings, norms, recurrent layers{others} are held fixed."
        )
    if request.layers or gradients.total < sum(weight.numel() for weight in network.module.parameters()):
        notes.append(f"Only the {'chosen layers' if request.layers else 'weights that are not frozen'} count.")
    train_losses, train_answers = np.zeros(0), None
    if request.self_influence or not forward.is_causal_lm:
        train_losses, train_answers = _evaluate(forward, train, gradients.batch_size)

    def losses_of(other: Any) -> np.ndarray:
        if test is None or (retrained := network_of(wrap(other))) is None:
            raise InputError("retrain must return the newly trained torch module.")
        if retrained.module is network.module:
            raise InputError("retrain returned the model that is being explained. It must build and train a new one.")
        with retrained.session():
            return _evaluate(forward.on(retrained), test, gradients.batch_size)[0]

    return Estimate(
        method,
        forward.loss.name,
        scores,
        test_losses,
        train_losses,
        self_scores if request.self_influence else None,
        test_answers,
        train_answers,
        forward.classes,
        losses_of,
        is_log_probability=bool(forward.classes) and not forward.one_hot,
        is_sigmoid_loss=forward.loss.kind == "sigmoid",
        doubt=doubt,
        notes=list(dict.fromkeys(notes)),
        settings=settings,
    )
