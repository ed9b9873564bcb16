"""What every result can do: show itself and save itself."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import singledispatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unmask.core import storage
from unmask.core.errors import InputError
from unmask.core.fields import Record
from unmask.report.blocks import AUDIENCES, Audience, Page, Prose, Verdict
from unmask.report.files import atomic_write
from unmask.report.words import flat, label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(Record, ABC):
    """A frozen record. A subclass declares its fields, its page and `to_frame`, and is listed in `storage`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if notes := getattr(self, "notes", ()):
            object.__setattr__(self, "notes", tuple(dict.fromkeys(notes)))

    def _require(self, condition: Any, rule: str) -> None:
        if not condition:
            raise InputError(f"{type(self).__name__} is inconsistent: {rule}.")

    def _require_shape(self, shape: tuple[int, ...], *fields: str) -> None:
        for field in fields:
            array = getattr(self, field)
            valid = array.shape == shape and array.size and np.isfinite(array).all()
            self._require(valid, f"{field} must hold finite numbers in the shape {shape}")

    def page(self) -> Page:
        """The result as blocks, from which every view is drawn. Override it, or register with `page_of`."""
        return page_of(self)

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """The result's main figures as a table."""

    def summary(self, audience: Audience = "plain") -> str:
        """The result in sentences; for experts, with its numbers and settings."""
        page = self.page()
        stop = "" if page.title.endswith((".", "?", "!")) else "."
        paragraphs = [f"{page.title}{stop} {page.subtitle}".strip()]
        for block in page.view(_check_audience(audience)):
            if not (lines := block.sentences()):
                continue
            if isinstance(block, Prose | Verdict):
                paragraphs.append(" ".join(lines))
            elif audience == "expert":
                paragraphs.append("\n  ".join([f"{block.title}:", *lines]))
        return flat("\n\n".join(paragraphs))

    def plot(self, audience: Audience = "expert") -> "Figure":
        """A matplotlib figure. It needs no display, and pyplot does not know of it."""
        from unmask.report.figure import figure

        return figure(self.page(), _check_audience(audience))

    def to_json(self) -> str:
        """The text that `save` writes to a .json file, and `unmask.load` reads."""
        return storage.dumps(self)

    def to_html(self) -> str:
        """The self-contained page that `save` writes to an .html file."""
        from unmask.report.html import document

        return document(self.page())

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .html, .json, .png or .svg file, or .sarif for source code, whole or not at all. Return its path."""
        items = () if isinstance(self, Mapping) else getattr(self, "items", ())
        file = storage.check_destination(
            path, of_code=all(getattr(item, "language", None) for item in items or (self,))
        )
        form = file.suffix.lower()[1:]
        try:
            with atomic_write(file) as temporary:
                if form in ("png", "svg"):
                    self.plot().savefig(temporary, format=form, dpi=180, metadata={"Source": "unmask"})
                elif form == "sarif":
                    temporary.write_text(sarif_of(self) + "\n", encoding="utf-8")
                else:
                    text = self.to_html() if form == "html" else self.to_json()
                    temporary.write_text(text + "\n", encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot save to {str(file)!r}: {error.strerror or error}. Try another place.") from error
        return file

    def _repr_html_(self) -> str:
        from unmask.report.html import fragment

        return fragment(self.page())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {label(flat(self.page().title), 120)}>"

    def __str__(self) -> str:
        return self.summary()

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go through the constructor, so they are frozen too."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return _rebuild, (type(self), fields)


@singledispatch
def page_of(result: Result) -> Page:
    """A result's page, for those that have it in a file of its own. Their package imports that file."""
    raise NotImplementedError(f"{type(result).__name__} has no page.")


@singledispatch
def sarif_of(result: Result) -> str:
    """A result as a SARIF log, for those that explain source code."""
    raise InputError("SARIF holds only explanations of source code.")


def data_frame(*args: Any, **options: Any) -> "pd.DataFrame":
    """A DataFrame. pandas is imported only here, so that loading and showing a result stay quick."""
    import pandas as pd

    return pd.DataFrame(*args, **options)


def _rebuild(kind: type[Result], fields: dict[str, Any]) -> Result:
    return kind(**fields)


def _check_audience(audience: Audience) -> Audience:
    if audience not in AUDIENCES:
        raise InputError(f"audience must be 'plain' or 'expert', not {audience!r}.")
    return audience
