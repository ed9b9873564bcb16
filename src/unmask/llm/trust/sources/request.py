"""What `sources` was asked, validated once for every way of reaching a model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from string import Formatter
from typing import Any

import regex

from unmask.core.attribution import Method
from unmask.core.errors import InputError, listing
from unmask.inputs.text import splitting
from unmask.llm.trust.sources.agents.calls import argument_span
from unmask.readers.answer_log import passage_text

_TEMPLATE = "Context: {context}\n\nQuestion: {question}"
_PARTS = ("document", "sentence", "line", "word", "token")


@dataclass(frozen=True)
class Request:
    """The arguments of `sources`, with the context as one text."""

    text: str
    #: Each document's character range in `text`, which is empty for a blank one. None if it is to be split by `unit`.
    documents: splitting.Spans | None
    unit: str
    question: str
    #: A text, or the assistant's message.
    answer: Any = None
    select: str | None = None
    template: str | None = None
    method: str | Method = "auto"
    budget: int | None = None
    exclude: Iterable[str] = ()
    seed: int = 0
    check: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.select, str | None):
            raise InputError(f"select is a stretch of the answer, as text, not {str(self.select)[:60]}.")
        if not isinstance(self.question, str) or not self.question.strip():
            raise InputError("The question is empty. Give the question that was asked about the context.")
        pieces = _pieces(self.template) if isinstance(self.template, str) and self.template else []
        fields = [field for _, field in pieces]
        if self.template and (fields.count("context") != 1 or "question" not in fields):
            raise InputError("The template must hold {context} once, and {question}.")

    @property
    def spans(self) -> splitting.Spans | None:
        """The documents that are not blank."""
        return self.documents and [(start, end) for start, end in self.documents if start < end]

    def around_context(self, chat: bool = True) -> tuple[str, str]:
        """The prompt's text before and after the context."""
        template = self.template or (_TEMPLATE if chat else _TEMPLATE + "\nAnswer:")
        sides = [""]
        for text, field in _pieces(template):
            sides[-1] += text + (self.question if field == "question" else "")
            sides += [""] if field == "context" else []
        before, after = sides
        return before, after

    def selected_span(self, answer: str) -> tuple[int, int]:
        """The character range of the answer to explain: a stretch, or the value of an argument that is named."""
        if self.select is None:
            return 0, len(answer)
        if argument := argument_span(answer, self.select):
            return argument
        if not (stretch := self.select.strip()) or (start := answer.find(stretch)) < 0:
            raise InputError(f"{self.select[:60]!r} is not a part of the answer, which is {answer[:200]!r}.")
        whole_words = regex.search(rf"(?<!\w){regex.escape(stretch)}(?!\w)", answer)  # not the "ten" in "often"
        return whole_words.span() if whole_words else (start, start + len(stretch))


def _pieces(template: str) -> list[tuple[str, str | None]]:
    """Each literal text and the field after it, as `str.format` reads them. If that would fail, braces are text."""
    with suppress(ValueError):
        parsed = [(text, field) for text, field, _, _ in Formatter().parse(template)]
        if all(field in ("context", "question", None) for _, field in parsed):
            return parsed
    split = regex.split(r"\{(context|question)\}", template)
    return list(zip(split[::2], [*split[1::2], None], strict=True))


def join_context(context: Any, parts: Any) -> tuple[str, splitting.Spans | None, str]:
    """A Request's `text`, `documents` and `unit`."""
    if isinstance(context, Mapping) or hasattr(context, "columns"):  # these would give their keys
        raise InputError(f"The context is a text or a list of texts, not a {type(context).__name__}. Pass its texts.")
    documents = [context] if isinstance(context, str) else list(context) if isinstance(context, Iterable) else [context]
    documents = [passage_text(document) for document in documents]
    if not all(isinstance(document, str) for document in documents):
        raise InputError("The context is a text, or a list of texts or of objects with text, page_content or content.")
    if not (text := "\n\n".join(documents)).strip():
        raise InputError("The context is empty, so there are no sources. Use unmask.explain for a prompt alone.")
    parts = parts or ("sentence" if isinstance(context, str) else "document")
    if parts not in _PARTS:
        raise InputError(f"parts is one of {listing(_PARTS)}, not {parts!r}.")
    if parts != "document":
        return text, None, parts
    spans, at = [], 0
    for document in documents:
        end = at + len(document.rstrip())
        spans.append((end - len(document.strip()), end))
        at += len(document) + 2
    return text, spans, parts
