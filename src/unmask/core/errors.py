"""The errors that users meet. Each message names the cause and the fix."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any


class UnmaskError(ValueError):
    """Something that the user can put right. The command line prints it and exits with 2."""

    #: From `explain_many`: the result for the inputs before the one that failed, if there were any.
    partial: Any = None


class InputError(UnmaskError):
    """An input, file or argument that cannot be used."""


class UnknownCategoryError(InputError):
    """A value that matches none of the categories that the model knows for its column."""

    column: Any = None
    #: All such values of that column, if the model fails on them.
    values: Sequence[Any] = ()


class ModelError(UnmaskError):
    """A model that cannot be loaded, that failed, or whose output cannot be used."""


class BudgetError(InputError):
    """A method needs more model calls than it may make, or fewer parts than it was given."""

    needed: float = float("inf")


class MissingPackageError(UnmaskError, ImportError):
    """An optional package is not installed."""


def require(module: str, extra: str | None = None) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        fix = f'pip install ".[{extra}]" in a clone of unmask' if extra else f"pip install {module}"
        raise MissingPackageError(f"This needs {error.name}, which is not installed. Run: {fix}") from error


def listing(items: Iterable[object], most: int = 8, width: int = 60) -> str:
    """Quote a few items for a message."""
    shown = [repr(str(item)[:width]) for item in items]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
