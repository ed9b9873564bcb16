"""The documents of a corpus, and their names, from what `NGrams` is given."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from unmask.core.errors import InputError, listing
from unmask.glassbox.ngrams.units import Letters

_READ = "Pass Path(name).read_text()."


def _names_a_file(text: str) -> bool:
    return len(text) < 4096 and "." in text and os.path.isfile(text)  # noqa: PTH113  (Path's raises on long names)


def read_documents(corpus: Any, unit: Letters) -> tuple[list[str], list[str] | None]:
    if isinstance(corpus, bytes | bytearray) or hasattr(corpus, "columns") or not isinstance(corpus, Iterable):
        raise InputError(
            f"The corpus is a string, or a list or dict of strings, not a {type(corpus).__name__}. "
            "For a file, pass Path(name).read_text(); for a table, one column."
        )
    if hasattr(corpus, "read"):  # its lines would become documents, and no n-gram would cross them
        return read_documents(corpus.read(), unit)
    named = isinstance(corpus, Mapping)
    documents = (
        [corpus] if isinstance(corpus, str) else list(corpus.values() if isinstance(corpus, Mapping) else corpus)
    )
    for number, text in enumerate(documents):
        if isinstance(text, os.PathLike):
            raise InputError(f"Document {number} (counting from 0) is a path. {_READ}")
        if not isinstance(text, str):
            raise InputError(f"Document {number} (counting from 0) is a {type(text).__name__}, not a string. Drop it.")
    if documents and all(map(_names_a_file, documents)):
        raise InputError(f"The corpus holds the name of the file {listing(documents[:1])}, not its text. {_READ}")
    if named:
        return documents, [str(name) for name in corpus]
    if len(documents) > 1 and unit.are_tokens(documents):
        raise InputError(
            f"Each item of a list is a document, and these are single {unit.name}s, so no phrase would be found. "
            "Pass the text as one string. If they are documents, pass a dict of them."
        )
    return documents, [f"document {number}" for number in range(len(documents))] if len(documents) > 1 else None
