"""A scaling law: its constants, its predictions, and the best split of a compute budget."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from unmask.core.errors import InputError
from unmask.core.result import Result, data_frame
from unmask.report.words import series

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("E", "A", "B", "alpha", "beta")
_SLIGHT = 0.01  # of a loss


def checked_budget(compute: Any) -> float:
    if isinstance(compute, bool) or not isinstance(compute, Real) or not 1 <= float(compute) <= 1e60:
        raise InputError(f"compute is a number of FLOP from 1 to 1e60, such as 5.76e23, not {str(compute)[:60]}.")
    return float(compute)


def check_units(parameters: np.ndarray, tokens: np.ndarray, budget: float) -> None:
    """Counts in millions or billions give a sound fit, but a budget in real FLOP is then split wrongly."""
    if min(parameters.max(), tokens.max()) < 1e6 and budget > 1e5 * 6 * (parameters * tokens).max():
        raise InputError(
            f"The runs reach {parameters.max():,.6g} parameters and {tokens.max():,.6g} tokens, far too few for a "
            f"budget of {budget:.3g} FLOP. If they are counted in millions or billions, write them in full."
        )


@dataclass(frozen=True)
class Split:
    """The size and data that give the lowest loss for `compute` = 6 * parameters * tokens."""

    compute: float
    parameters: float
    tokens: float
    tokens_per_parameter: float
    loss: float
    #: At 95%, for each of the last four.
    intervals: dict[str, tuple[float, float]]


@dataclass(frozen=True, eq=False, repr=False)
class ScalingLaw(Result):
    """loss = E + A / parameters^alpha + B / tokens^beta."""

    constants: dict[str, float]
    #: At 95%: a pair for each constant. From 0 to infinity for those in `unidentified`, whose values mean nothing.
    intervals: dict[str, Any]
    unidentified: tuple[str, ...]
    #: (fits, 5): the constants of each bootstrap sample, and other constants that fit the runs about as well.
    draws: np.ndarray
    rivals: np.ndarray
    #: The runs that were fitted, and their positions among those given.
    parameters: np.ndarray
    tokens: np.ndarray
    loss: np.ndarray
    rows: np.ndarray
    dropped: int
    #: The budget that the page splits, in FLOP.
    compute: float
    seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(tuple(self.constants) == tuple(self.intervals) == NAMES, "a constant is missing")
        self._require(
            all(np.shape(interval) == (2,) for interval in self.intervals.values()), "an interval needs two ends"
        )
        self._require_shape((len(self.rows),), "parameters", "tokens", "loss", "rows")
        self._require_shape((len(self.draws), 5), "draws")
        self._require_shape((len(self.rivals), 5), "rivals")
        self._require(min(self.parameters.min(), self.tokens.min(), self.loss.min()) > 0, "runs must be positive")

    @property
    def splits(self) -> bool:
        """Whether the runs can tell the best split of a budget. E plays no part in it."""
        return not set(self.unidentified) - {"E"}

    def predict(self, parameters: Any, tokens: Any) -> Any:
        """The loss by the best fit. Warns where a constant is unidentified and equally good fits disagree."""
        try:
            sizes, data = np.broadcast_arrays(np.asarray(parameters, dtype=float), np.asarray(tokens, dtype=float))
        except (TypeError, ValueError) as error:
            raise InputError(f"parameters and tokens must be numbers of one shape: {str(error)[:100]}.") from None
        if not ((sizes > 0) & (data > 0)).all():
            raise InputError("parameters and tokens must be above 0.")
        best = loss_of(self.constants.values(), sizes, data)
        if self.unidentified:
            gap = max(np.abs(loss_of(rival, sizes, data) / best - 1).max(initial=0) for rival in self.rivals)
            misses = loss_of(self.constants.values(), self.parameters, self.tokens) / self.loss - 1
            if gap > max(np.abs(misses).max(), _SLIGHT):
                warnings.warn(
                    f"The runs do not identify {series(self.unidentified)}: constants that fit them as well predict "
                    f"a loss that differs by up to {gap:.0%} here.",
                    stacklevel=2,
                )
        return best

    def best_split(self, compute: float | None = None) -> Split:
        """Refused where the runs cannot tell it."""
        budget = self.compute if compute is None else checked_budget(compute)
        check_units(self.parameters, self.tokens, budget)
        if not self.splits:
            raise InputError(
                f"The runs do not identify {series(self.unidentified)}, so they cannot tell the best split. "
                "Add runs that vary the size and the tokens apart from each other."
            )
        best = _split(np.array([list(self.constants.values())]), budget)[:, 0]
        low, high = np.quantile(_split(self.draws, budget), [0.025, 0.975], axis=1)
        others = _split(self.rivals, budget)
        ends = zip(np.minimum(low, others.min(1)).tolist(), np.maximum(high, others.max(1)).tolist(), strict=True)
        names = ("parameters", "tokens", "tokens_per_parameter", "loss")
        values = dict(zip(names, best.tolist(), strict=True))
        return Split(budget, **values, intervals=dict(zip(names, ends, strict=True)))

    def to_frame(self) -> "pd.DataFrame":
        """A row for each constant."""
        low, high = zip(*self.intervals.values(), strict=True)
        values, known = list(self.constants.values()), [name not in self.unidentified for name in NAMES]
        return data_frame({"constant": NAMES, "value": values, "low": low, "high": high, "identified": known})


def loss_of(constants: Any, parameters: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    floor, a, b, alpha, beta = constants
    return floor + a * parameters**-alpha + b * tokens**-beta


def _split(fits: np.ndarray, compute: float) -> np.ndarray:
    """(4, fits). Neither a model nor its data can be smaller than one."""
    _, a, b, alpha, beta = fits.T
    log_product = np.log(compute / 6)
    logs = (np.log(alpha * a) - np.log(beta * b) + beta * log_product) / (alpha + beta)
    parameters = np.exp(logs.clip(0, max(log_product, 0)))
    tokens = compute / 6 / parameters
    return np.array([parameters, tokens, tokens / parameters, loss_of(fits.T, parameters, tokens)])
