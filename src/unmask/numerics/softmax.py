"""Softmax at a temperature."""

import numpy as np
from scipy import special


def log_softmax(logits: np.ndarray, temperature: float) -> np.ndarray:
    """Log-probabilities. Temperature 0 gives the limit."""
    return special.log_softmax((logits.astype(float) - logits.max()) / max(temperature, 1e-9))
