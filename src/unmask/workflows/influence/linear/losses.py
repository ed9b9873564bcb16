"""The losses of linear models, as functions of their scores. The last axis runs over a model's outputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax

Formula = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Family:
    name: str
    loss: Formula
    gradient: Formula
    #: (examples, outputs, outputs): S such that S S' is the loss's second derivative.
    hessian_root: Formula


def _diagonal(curvatures: np.ndarray) -> np.ndarray:
    return np.sqrt(curvatures)[:, :, None] * np.eye(curvatures.shape[1])


def _softmax_root(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    p = softmax(z, axis=1)
    return (np.eye(p.shape[1]) - p[:, :, None]) * np.sqrt(p)[:, None, :]


SQUARED = Family(
    "squared error",
    lambda z, y: ((z - y) ** 2).sum(-1),
    lambda z, y: 2 * (z - y),
    lambda z, y: _diagonal(np.full(z.shape, 2.0)),
)
#: Its targets are -1 and 1, as are the hinge's.
LOGISTIC = Family(
    "log loss",
    lambda z, y: np.logaddexp(0, -y * z).sum(-1),
    lambda z, y: -y * expit(-y * z),
    lambda z, y: _diagonal(expit(z) * expit(-z)),
)
SOFTMAX = Family(
    "log loss",
    lambda z, y: logsumexp(z - (z * y).sum(-1, keepdims=True), axis=-1),
    lambda z, y: softmax(z, axis=1) - y,
    _softmax_root,
)
HINGE = Family(
    "squared hinge loss",
    lambda z, y: (np.maximum(1 - y * z, 0) ** 2).sum(-1),
    lambda z, y: -2 * y * np.maximum(1 - y * z, 0),
    lambda z, y: _diagonal(2.0 * (y * z < 1)),
)
