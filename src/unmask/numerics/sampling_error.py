"""Standard errors of means over a sample."""

import numpy as np
from scipy.special import stdtrit


def widen(errors: np.ndarray, freedom: int) -> np.ndarray:
    """Scale errors from a small sample so that 1.96 of them is still a 95% interval."""
    return errors * stdtrit(max(freedom, 1), 0.975) / 1.959964


def error_of_mean(rows: np.ndarray, population: int) -> np.ndarray:
    """The standard error of the mean of rows drawn without replacement. Zero if they are the whole population."""
    if len(rows) == population:
        return np.zeros(rows.shape[1])
    return widen(np.sqrt(rows.var(axis=0, ddof=1) * (1 / len(rows) - 1 / population)), len(rows) - 1)
