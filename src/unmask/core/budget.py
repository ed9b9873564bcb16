"""How many inputs one call may pass to the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from unmask.core.arguments import whole_number
from unmask.core.errors import BudgetError

_WORK = 1.3e11  # multiply-adds: about a second on a laptop
_FEWEST, _MOST, _MOST_OF_MANY = 32, 2**18, 2**14
_CHECK_SHARE, _FEWEST_CHECKED, _FULL_CHECK = 0.4, 24, 400
_PATIENCE = 64  # without a stated budget, refuse work that is this many times the usual


@dataclass
class Budget:
    """A hard limit on calls, and the smaller number that keeps a call interactive."""

    limit: int
    usual: int
    #: Whether the user set the limit.
    stated: bool
    #: Times the usual that a sampler should spend now; None for all that is left.
    effort: int | None
    spent: int = 0
    #: Calls that checks have made, and that are set aside for them. Only a stated limit covers these.
    checked: int = 0
    reserved: int = 0
    #: The part of `reserved` that is kept for confirming reasons and sets, once the verdict is in.
    held: int = 0

    @classmethod
    def of(cls, limit: int | None, cost: float, one_of_many: bool = False) -> "Budget":
        usual = int(np.clip(_WORK / max(cost, 1), _FEWEST, _MOST_OF_MANY if one_of_many else _MOST))
        if limit is None:
            return cls(_PATIENCE * usual, usual, stated=False, effort=1)
        return cls(whole_number("The budget, a number of model calls,", limit), usual, stated=True, effort=None)

    @property
    def left(self) -> int:
        return self.limit - self.spent - (max(self.checked + self.held, self.reserved) if self.stated else 0)

    @property
    def is_slow(self) -> bool:
        """Whether even the fewest calls that are ever planned take longer than usual."""
        return self.usual <= _FEWEST

    def reserve_for_check(self, references: int, in_depth: bool = False) -> None:
        """Set aside a share of a stated limit, but no more than a full check takes."""
        share = max(int(_CHECK_SHARE * self.limit), min(_FEWEST_CHECKED, self.limit // 2))
        self.reserved = min(share, _FULL_CHECK * min(references, 64)) if self.stated else 0
        self.held = self.reserved // 3 if in_depth else 0

    @contextmanager
    def set_aside(self, most: int) -> Iterator[None]:
        """Keep up to `most` calls of a stated limit, and no more than a quarter, for the work after this block."""
        calls = min(most, self.left // 4) if self.stated else 0
        self.spent += calls
        yield
        self.spent -= calls
        self.reserved = self.held = 0

    def affords(self, calls: float) -> bool:
        """Whether an exact answer at this price is worth having."""
        return calls <= self.left and (self.stated or calls <= self.usual * (self.effort or 1))

    def need(self, calls: int) -> None:
        if calls > self.left:
            needed = self.spent + self.checked * self.stated + calls
            error = BudgetError(
                f"This needs a budget of at least {needed:,} model calls, and has {self.limit:,}. "
                "Raise the budget, or use fewer and larger parts."
            )
            error.needed = needed
            raise error

    def plan(self, least: int, enough: int, wanted: int = 0) -> int:
        """Calls for a sampler that cannot work with under `least`, and gains little beyond `enough`.

        `wanted` calls are worth more than the usual wait, unless the model is slow.
        """
        self.need(least)
        if self.effort is None:
            return self.left
        return min(self.left, self.effort * max(2 * least, min(enough, self.usual), 0 if self.is_slow else wanted))
