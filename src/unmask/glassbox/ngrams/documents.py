"""The documents of a corpus, and their names, from what `NGrams` is given."""

from collections.abc import Iterable, Mapping
from typing import Any

from unmask.core.errors import InputError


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
        if not isinstance(text, str):
            raise InputError(f"Document {number} (counting from 0) is a {type(text).__name__}, not a string. Drop it.")
    if named:
        return documents, [str(name) for name in given]
    return documents, [f"document {number}" for number in range(len(documents))] if len(documents) > 1 else None
