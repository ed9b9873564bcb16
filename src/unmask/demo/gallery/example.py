"""One page of the gallery."""

from dataclasses import dataclass

from unmask.core.result import Result


@dataclass(frozen=True)
class Example:
    #: The page's file name, without the suffix.
    name: str
    question: str
    #: The function that answers it.
    call: str
    result: Result
