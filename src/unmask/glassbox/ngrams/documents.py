"""The documents of a corpus, and their names, from what `NGrams` is given."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from unmask.core.errors import InputError, listing

_READ = "Pass Path(name).read_text()."


def _names_a_file(text: str) -> bool:
    return len(text) < 4096 and "." in text and os.path.isfile(text)  # noqa: PTH113  (Path's raises on long names)


def documents_of(given: Any) -> tuple[list[str], list[str] | None]:
    if isinstance(given, bytes | bytearray) or hasattr(given, "columns") or not isinstance(given, Iterable):
        raise InputError(
            f"The corpus is a string, or a list or dict of strings, not a {type(given).__name__}. "
            "For a file, pass Path(name).read_text(); for a table, one column."
        )
    if hasattr(given, "read"):  # its lines would become documents, and no n-gram would cross them
        return documents_of(given.read())
    named = isinstance(given, Mapping)
    documents = [given] if isinstance(given, str) else list(given.values() if isinstance(given, Mapping) else given)
    for number, text in enumerate(documents):
        if isinstance(text, os.PathLike):
            raise InputError(f"Document {number} (counting from 0) is a path. {_READ}")
        if not isinstance(text, str):
            raise InputError(f"Document {number} (counting from 0) is a {type(text).__name__}, not a string. Drop it.")
    if documents and all(map(_names_a_file, documents)):
        raise InputError(f"The corpus holds the name of the file {listing(documents[:1])}, not its text. {_READ}")
    if named:
        return documents, [str(name) for name in given]
    return documents, [f"document {number}" for number in range(len(documents))] if len(documents) > 1 else None
