"""How loss falls with a model's size and its data, and which constants of that law the runs can tell.

Intervals come from the bootstrap, as in Besiroglu et al. 2024. A bootstrap stays near the first fit where the cost is
flat, so each of E, alpha and beta is also held on a grid while the rest are refitted (Raue et al. 2009).
"""

from typing import Any

import numpy as np
from scipy.special import fdtri

from unmask.core import progress
from unmask.core.arguments import seed_of, whole_number
from unmask.core.errors import InputError
from unmask.llm.scaling.result import NAMES, ScalingLaw, check_units, checked_budget
from unmask.numerics.power_law import LOWER_BOUNDS, UPPER_BOUNDS, Runs

MIN_RUNS, MAX_RUNS = 6, 20_000
_NOISE = 1e-4  # no loss is taken to be known more closely, as a share of itself
_E, _ALPHA, _BETA = 0, 3, 4


def scaling_law(
    parameters: Any, tokens: Any, loss: Any, *, compute: float | None = None, drop_highest: int = 0, seed: int = 0
) -> ScalingLaw:
    """Fit loss = E + A / parameters^alpha + B / tokens^beta to training runs, with one value of each for a run.

    `compute` is a budget in FLOP whose best split the page shows; by default ten times the largest run's.
    `drop_highest` leaves out that many runs of highest loss.
    """
    columns = [_column(*named) for named in (("parameters", parameters), ("tokens", tokens), ("loss", loss))]
    if len(set(sizes := [len(column) for column in columns])) > 1:
        raise InputError(f"parameters, tokens and loss have the lengths {sizes}. Give one of each for every run.")
    kept = sizes[0] - whole_number("drop_highest", drop_highest, 0, sizes[0])
    if not MIN_RUNS <= kept <= MAX_RUNS:
        raise InputError(
            f"There are {kept:,} runs to fit. The law has five constants: give {MIN_RUNS} to {MAX_RUNS:,}."
        )
    rng = np.random.default_rng(seed_of(seed))
    rows = np.sort(np.argsort(columns[2], kind="stable")[:kept])
    table = np.array(columns)[:, rows]
    budget = 60 * (table[0] * table[1]).max() if compute is None else checked_budget(compute)
    check_units(table[0], table[1], budget)
    centres = np.log(table).mean(1)
    runs = Runs(*(np.log(table) - centres[:, None]))

    progress.report("Fitting", 0, None)
    best, plausible, max_cost = _fit_and_profile(runs)
    draws = _bootstrap(runs, best, rng)
    unidentified = _unidentified(plausible, draws)
    plausible = np.vstack([plausible, _fits_near_bootstrap(runs, best, draws, max_cost)])
    best, plausible, draws = (_constants(fits, centres) for fits in (best[None], plausible, draws))
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    ends = zip(NAMES, np.minimum(low, plausible.min(0)), np.maximum(high, plausible.max(0)), strict=True)
    return ScalingLaw(
        constants=dict(zip(NAMES, best[0], strict=True)),
        intervals={name: (0.0, np.inf) if name in unidentified else (low, high) for name, low, high in ends},
        unidentified=tuple(name for name in NAMES if name in unidentified),
        draws=draws,
        rivals=plausible,
        parameters=table[0],
        tokens=table[1],
        loss=table[2],
        rows=rows,
        dropped=sizes[0] - kept,
        compute=budget,
        seed=seed,
    )


def _column(name: str, column: Any) -> np.ndarray:
    try:
        values = np.asarray(column, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers, such as 1.3e9: {str(error)[:100]}.") from None
    if values.ndim != 1:
        raise InputError(f"{name} must hold one number for each run, but has the shape {values.shape}.")
    if len(wrong := np.flatnonzero(~((values >= 1e-12) & (values <= 1e24)))):
        raise InputError(
            f"{name} is {values[wrong[0]]:g} in run {wrong[0]} (counting from 0), but must be a positive number from "
            "1e-12 to 1e24. Fix that run or leave it out."
        )
    return values


def _fit_and_profile(runs: Runs) -> tuple[np.ndarray, np.ndarray, float]:
    """The best fit, all that were met that an F test at 5% does not reject, and the cost at which it does."""
    exponents = np.geomspace(0.05, 1.6, 6)
    fits, costs = runs.descend(runs.starts(np.repeat(exponents, 6), np.tile(exponents, 6)))
    alpha, beta = fits[costs.argmin(), 3:]
    grid, floors = (
        np.geomspace(LOWER_BOUNDS[_ALPHA], UPPER_BOUNDS[_ALPHA], 16),
        np.arange(10) / 10 * np.exp(runs.log_loss.min()),
    )
    starts, held = [], []
    for other in (alpha, beta, 0.05):
        same, flat = np.full(len(grid), other), np.full(len(floors), other)
        starts += [runs.starts(grid, same), runs.starts(same, grid), runs.starts(flat, flat, floors)]
        held += [_ALPHA] * len(grid) + [_BETA] * len(grid) + [_E] * len(floors)
    profiles, profile_costs = runs.descend(np.vstack(starts), fixed=np.eye(5, dtype=bool)[held])
    # Where D follows N, the two terms can change places.
    slope = np.clip(runs.y.std() / max(runs.x.std(), 1e-9), 0.1, 10)
    swapped = runs.starts(np.array([beta * slope]).clip(max=3), np.array([alpha / slope]).clip(max=3))
    last, last_costs = runs.descend(np.vstack([profiles[profile_costs.argmin()], swapped]))
    fits, costs = np.vstack([fits, profiles, last]), np.r_[costs, profile_costs, last_costs]
    dof = len(runs.x) - 5  # degrees of freedom
    max_cost = costs.min() + max(costs.min(), dof * _NOISE**2 / 2) * fdtri(1, dof, 0.95) / dof
    return fits[costs.argmin()], fits[costs <= max_cost], max_cost


def _bootstrap(runs: Runs, best: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size, draws = len(runs.x), []
    for done in range(0, total := 1000 if size <= 1000 else 300, 100):
        progress.report("Resampling the runs", done, total)
        weights = rng.multinomial(size, np.full(size, 1 / size), 100)
        draws.append(runs.descend(np.tile(best, (100, 1)), weights)[0])
    return np.vstack(draws)


def _fits_near_bootstrap(runs: Runs, best: np.ndarray, draws: np.ndarray, max_cost: float) -> np.ndarray:
    """Plausible fits around the ends of the bootstrap's intervals, which are too narrow when runs are few."""
    held, steps = np.repeat([_E, _ALPHA, _BETA], 12), np.tile(np.outer([-1, 1], np.geomspace(1.5, 8, 6)).ravel(), 3)
    # Each start moves one constant by some standard errors, and the others as they go with it in the draws.
    spread = np.cov(draws.T)[held] / (draws.std(0)[held, None] + 1e-12)
    starts = (best + steps[:, None] * spread).clip(LOWER_BOUNDS, UPPER_BOUNDS)
    fits, costs = runs.descend(starts, fixed=np.eye(5, dtype=bool)[held])
    return fits[costs <= max_cost]


def _unidentified(plausible: np.ndarray, draws: np.ndarray) -> set[str]:
    """The constants whose range reaches a bound, or that have a second answer apart from the first."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    least, most = np.minimum(low, plausible.min(0)), np.maximum(high, plausible.max(0))
    unidentified = (least <= LOWER_BOUNDS + 1e-9) | (most >= UPPER_BOUNDS)
    reach = 2 * (high - low) + 0.02
    unidentified |= (least < low - reach) | (most > high + reach)
    unidentified[1:3] |= unidentified[3:]  # A is its term's value at N = 1, which only alpha reaches from the runs
    return {name for name, flagged in zip(NAMES, unidentified, strict=True) if flagged}


def _constants(fits: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """In the runs' own units."""
    sizes = np.exp(fits[:, 1:3] + fits[:, 3:] * centres[:2] + centres[2])
    return np.column_stack([fits[:, 0] * np.exp(centres[2]), sizes, fits[:, 3:]])
