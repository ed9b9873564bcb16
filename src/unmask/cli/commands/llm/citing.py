"""Commands."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
