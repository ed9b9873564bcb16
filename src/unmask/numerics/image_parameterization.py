"""An input parameterised for feature visualisation, and the random warps applied to it (Olah et al. 2017).

Plain gradient ascent on pixels finds adversarial noise. Steps that favour low frequencies, taken on an image that is
warped anew each time, find what the model responds to.
"""

import numpy as np
from scipy import fft, sparse
from scipy.special import expit

_RATE, _PLAIN_RATE = 0.05, 0.15
# A wave's strength falls with its frequency, from this many waves across the picture on.
_FALL, _BROADEST, _CONTRAST = 1.5, 4, 1.5
_CHROMA = 0.3  # in photos, hue varies less than brightness does
_ROTATION, _ZOOM, _SHIFT = np.radians(10), 0.3, 0.06


class ParameterizedImage:
    """Values in [0, 1], optimised by Adam. A smooth image is (channels, height, width), held as a spectrum."""

    def __init__(self, shape: tuple[int, ...], smooth: bool, rng: np.random.Generator) -> None:
        self._smooth, self._steps = smooth, 0
        self._weights = 0.01 * rng.standard_normal(shape)
        self._mean, self._square = np.zeros((2, *shape))
        if smooth:
            channels, height, width = shape
            frequency = np.hypot(np.arange(height)[:, None] / height, np.arange(width) / width) / 2
            gain = np.maximum(frequency, _BROADEST / max(height, width)) ** -_FALL
            self._gain = _CONTRAST * gain / np.sqrt(np.mean(gain**2))
            # Adam steps alike along every axis, so brightness and hue need axes of their own.
            self._mix = fft.idct(np.diag([1] + [_CHROMA] * (channels - 1)), axis=0, norm="ortho") * channels**0.5
        self.values = self._render()

    def _render(self) -> np.ndarray:
        if not self._smooth:
            return expit(self._weights)
        return expit(np.tensordot(self._mix, fft.idctn(self._gain * self._weights, axes=(1, 2), norm="ortho"), 1))

    def ascend(self, gradient: np.ndarray, progress: float) -> None:
        """Step along a gradient in `values`. The steps shrink as `progress` nears 1."""
        gradient = gradient * self.values * (1 - self.values)
        if self._smooth:
            gradient = self._gain * fft.dctn(np.tensordot(self._mix.T, gradient, 1), axes=(1, 2), norm="ortho")
        if not (size := np.linalg.norm(gradient)):
            return
        self._steps += 1
        self._mean += 0.1 * (gradient / size - self._mean)
        self._square += 0.01 * ((gradient / size) ** 2 - self._square)
        step = self._mean / (1 - 0.9**self._steps) / (np.sqrt(self._square / (1 - 0.99**self._steps)) + 1e-12)
        self._weights += (_RATE if self._smooth else _PLAIN_RATE) * min(1, 4 * (1 - progress)) * step
        self.values = self._render()


def random_warp(height: int, width: int, rng: np.random.Generator) -> sparse.csr_array:
    """A slight rotation, zoom and shift, as a matrix on the flattened pixels. Its transpose carries gradients back."""
    angle, zoom = rng.uniform(-_ROTATION, _ROTATION), np.exp(rng.uniform(-_ZOOM, _ZOOM))
    last = np.array([[height - 1], [width - 1]])
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    positions = zoom * rotation @ (np.indices((height, width)).reshape(2, -1) - last / 2)
    positions += last * (0.5 + rng.uniform(-_SHIFT, _SHIFT, (2, 1)))
    positions = np.clip(last - np.abs(last - np.abs(positions)), 0, last)  # mirrored at the edges
    corner = np.minimum(positions.astype(int), last - 1)
    down, right = positions - corner
    weights = np.stack([(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right], axis=1)
    sources = (corner[0] * width + corner[1])[:, None] + [0, 1, width, width + 1]
    starts = np.arange(0, weights.size + 1, 4)
    return sparse.csr_array((weights.ravel(), sources.ravel(), starts), shape=(height * width,) * 2)
