"""Hand a listener an explanation as it takes shape: first the bare answer, then the values before their check."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from unmask.workflows.explain.result import Explanation

#: At the stage "answer", every value is zero.
Stage = Literal["answer", "values"]
Listener = Callable[[Stage, Explanation], None]

listener: ContextVar[Listener | None] = ContextVar("unmask_drafts", default=None)


@contextmanager
def listening(on_draft: Listener) -> Iterator[None]:
    token = listener.set(on_draft)
    try:
        yield
    finally:
        listener.reset(token)
