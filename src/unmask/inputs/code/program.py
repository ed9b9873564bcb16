"""A piece of source code, as users hand it over."""

import os
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from unmask.core.errors import InputError, listing
from unmask.inputs.code import graph, languages, rewriting, syntax, units
from unmask.inputs.code.graph import CodeGraph
from unmask.inputs.text import splitting
from unmask.inputs.text.parts import MAX_CHARACTERS

UNITS = ("token", "statement", "line")
_parsed = lru_cache(maxsize=4)(syntax.parse)  # a tree is a hundred times its source, so a data set cannot keep them


@dataclass(frozen=True, repr=False)
class Code:
    """Source code in "c", "cpp" or "python". It need not compile.

    `path` names its file in reports. `features` turns the list of the code graph's nodes into a graph model's `x`.
    """

    source: str
    language: str
    _: KW_ONLY
    path: str | os.PathLike[str] | None = None
    features: Callable[[list[graph.CodeNode]], Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, str):
            raise InputError(f"Code takes the source as a str, not a {type(self.source).__name__}. See Code.read.")
        if len(self.source) > MAX_CHARACTERS:
            raise InputError(f"The code has over {MAX_CHARACTERS:,} characters. Explain one function at a time.")
        if self.features is not None and not callable(self.features):
            raise InputError("features is a function from the list of a graph's nodes to a row of numbers for each.")
        object.__setattr__(self, "language", languages.canonical_name(self.language))
        object.__setattr__(self, "path", None if self.path is None else os.fspath(self.path))

    @classmethod
    def read(
        cls, path: str | os.PathLike[str], language: str | None = None, encoding: str = "utf-8", features: Any = None
    ) -> "Code":
        """The code in a file, with its line ends as they are. The file's suffix tells the language."""
        may_be_cpp = language is None and Path(path).suffix in (".h", ".H", ".C")
        if (language := language or languages.language_of(Path(path))) is None:
            raise InputError(f"The name of {path} does not tell its language. Name one: c, cpp or python.")
        try:
            with Path(path).expanduser().open(encoding=encoding, newline="") as file:
                source = file.read(MAX_CHARACTERS + 2).removeprefix("\ufeff")
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the name and the folder.") from error
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f"{path} is not {encoding} text. Name its encoding, such as cp1252 (--encoding)."
            ) from error
        if "\0" in source:
            raise InputError(f"{path} is not {encoding} text (it holds a NUL character). Name its encoding.")
        if may_be_cpp and languages.looks_like_cpp(source):
            language = "cpp"
        return cls(source, language, path=path, features=features)

    def syntax(self) -> list[syntax.Node]:
        return _parsed(self.source, self.language)

    def spans(self, unit: str = "line") -> splitting.Spans:
        """The character range of each "token", "statement" or "line". Blank lines have none."""
        if not isinstance(unit, str) or unit not in UNITS:
            raise InputError(f"The parts of code are one of {listing(UNITS)}, not {listing([unit])}.")
        if unit == "line":
            return splitting.lines(self.source.replace("\ufeff", " ", self.source.startswith("\ufeff")))
        if unit == "statement":
            return units.statements(self.source, self.syntax())
        return [(start, end) for start, end, _ in units.tokens(self.source, self.syntax())]

    def tokens(self) -> list[str]:
        """A comment or a string is one token."""
        return [self.source[start:end] for start, end in self.spans("token")]

    def line_of(self, positions: Any) -> np.ndarray:
        """The lines, counted from 1, that these character positions are on."""
        return np.searchsorted(self._line_starts, positions, side="right")

    @cached_property
    def _line_starts(self) -> np.ndarray:
        return np.array([0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.source))])

    @property
    def code_graph(self) -> CodeGraph:
        """The nodes and links of `graph()`, as plain arrays."""
        return graph.build(self.source, self.syntax(), self.language, self.line_of)

    def nodes(self) -> list[graph.CodeNode]:
        """The nodes of `graph()`, in its order."""
        return self.code_graph.nodes

    def graph(self) -> Any:
        """The code graph as a PyG `Data`: the same one to train on as is explained."""
        return graph.as_data(self.code_graph, self.features)

    def renamed(self) -> "Code":
        """The same program, with its own variables and functions called var1, func1 and so on."""
        return replace(self, source=rewriting.renamed(self.source, self.syntax(), self.language))

    def without_comments(self) -> "Code":
        return replace(self, source=rewriting.without_comments(self.source, self.syntax()))

    def reformatted(self) -> "Code":
        """The same tokens, with other indentation and spacing."""
        return replace(self, source=rewriting.reformatted(self.source, self.syntax(), self.language))

    def __repr__(self) -> str:
        where = f" from {self.path!a}" if self.path else ""
        return f"<Code in {self.language}{where}: {len(self.source):,} characters>"
