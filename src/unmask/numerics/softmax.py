"""Softmax at a temperature."""

import numpy as np


def log_softmax(logits: np.ndarray, temperature: float) -> np.ndarray:
    """At temperature 0, its limit."""
    scaled = (logits.astype(float) - logits.max()) / max(temperature, 1e-9)
    return scaled - np.log(np.exp(scaled).sum())
