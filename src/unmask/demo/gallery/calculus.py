"""The one glass box that needs SymPy."""

from collections.abc import Iterator

from unmask import glassbox
from unmask.demo.gallery.example import Example


def examples() -> Iterator[Example]:
    yield Example("integral", "Which rules solved it?", "glassbox.integrate", glassbox.integrate("x^2 e^x"))
