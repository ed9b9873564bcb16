"""Tell a model that is failing from a row that it rejects."""

import socket
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from unmask.core.errors import ModelError

T = TypeVar("T")

PAUSES = (0.5, 1.5, 4.0)  # seconds before each retry
_MAX_UNREACHABLE = 3  # rows in succession


class Outage(Exception):
    """The model fails whatever it is given. It is no UnmaskError, so that nothing takes it for a row's fault."""


class Retrier:
    """Runs the work for one row after another, and retries it when the model fails."""

    def __init__(self, name: str, probe: Callable[[], object] = lambda: None) -> None:
        """`probe` asks the model about an input that it is known to answer."""
        self._name, self._probe, self._unreachable = name, probe, 0

    def __call__(self, work: Callable[[], T]) -> T:
        """Return what `work` does. Raise ModelError if the model fails on this row alone, and Outage if on any."""
        pauses, rejections = list(PAUSES), list[ModelError]()
        while True:
            try:
                result = work()
            except ModelError as error:
                down = self._is_down()
                if not down and not _is_connection_error(error):
                    rejections.append(error)
                    if len(rejections) == 2:
                        raise rejections[0] from rejections[0].__cause__
                elif pauses:
                    sleep(pauses.pop(0))
                else:
                    raise self._give_up(error, down) from error
            else:
                self._unreachable = 0
                return result

    def _is_down(self) -> bool:
        try:
            self._probe()
        except ModelError:
            return True
        return False

    def _give_up(self, error: ModelError, down: bool) -> Exception:
        self._unreachable += 1
        cause = f"{type(error.__cause__).__name__}: {error.__cause__}" if error.__cause__ else str(error)
        detail = f"in {len(PAUSES) + 1} tries ({cause[:600]})"
        if down or self._unreachable >= _MAX_UNREACHABLE:
            return Outage(f"{self._name} is failing: it gave no answer {detail}.")
        return ModelError(f"{self._name} gave no answer for this row {detail}.")


def _is_connection_error(error: BaseException | None) -> bool:
    """HTTP clients raise their own types, on top of one of Python's."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False
