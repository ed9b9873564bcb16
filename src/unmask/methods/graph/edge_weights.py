"""Test whether a model treats an edge of weight zero as deleted. Only then do its gradients describe deletion."""

from typing import Any

import numpy as np

from unmask.core.calls import call
from unmask.core.errors import ModelError
from unmask.core.graph import Variants
from unmask.core.protocols import GraphModel, capability
from unmask.core.question import Question
from unmask.methods.graph.common import to_numpy

_KEPT = (0.0, 0.4, 0.7)  # the share of the edges in each trial
_NEGLIGIBLE = 0.02  # of how far the trials move the score
TRIAL_CALLS = 2 * len(_KEPT)


def require_zero_weight_equals_deletion(question: Question) -> None:
    """Raise a ModelError if it does not, as where a model counts degrees itself or takes a maximum of messages."""
    import torch

    parts: Any = question.parts
    network: Any = capability(question.model, GraphModel)
    draws = np.random.default_rng(0).random((len(_KEPT), question.size))  # the outcome must not depend on the seed
    deleted = parts.build(draws < np.array(_KEPT)[:, None], np.zeros(len(_KEPT), int))
    strengths = np.r_[deleted.edges.ravel(), np.ones(deleted.edges.sum())]

    def both() -> np.ndarray:
        dtype = network.dtype or torch.get_default_dtype()
        with torch.no_grad():
            passing = network.message_passing([Variants.whole(parts.graph, len(_KEPT)), deleted])
            return to_numpy(passing(strengths=torch.as_tensor(strengths, dtype=dtype, device=network.device)))

    question.predictor.charge(TRIAL_CALLS)
    weighted, expected = question.read(call(network, both)).reshape(2, -1)
    scores = np.r_[expected, question.output]
    if np.abs(weighted - expected).max() > _NEGLIGIBLE * np.ptp(scores) + 1e-5 * np.abs(scores).max():
        raise ModelError(
            f"{question.model.name} does not treat an edge of weight zero as deleted, so its gradients cannot stand in "
            'for deletion. Use "shapley", or a larger budget.'
        )
