"""Which sentences or documents of a context led to an answer."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from unmask.core.attribution import Method
from unmask.llm.trust.sources.request import Request, join_context
from unmask.llm.trust.sources.result import Sources
from unmask.llm.trust.sources.support import SupportFinder


def sources(
    model: Any,
    context: str | Sequence[str],
    question: str,
    answer: str | None = None,
    select: str | None = None,
    parts: str | None = None,
    template: str | None = None,
    method: str | Method = "auto",
    budget: int | None = None,
    exclude: Iterable[str] = (),
    seed: int = 0,
    check: bool = True,
    judge: Any = None,
) -> Sources:
    """Say how much each source in `context` led to the answer. `method` to `check` are as for `explain`.

    Args:
        context: A text, or a list of documents, which are joined with blank lines.
        answer: By default the model's own greedy one.
        select: A stretch of the answer, to explain that alone.
        parts: "sentence" (the default for a text), "document" (for a list), "line" or "word".
        template: The prompt's wording, with {context} and {question}. A chat template is applied on top.
        judge: What says whether a passage supports a claim: an entailment model's name or a function. False for none.
    """
    from unmask.llm.trust.sources import local  # needs torch

    request = Request(
        *join_context(context, parts), question, answer, select, template, method, budget, exclude, seed, check
    )
    finder = None if judge is False else SupportFinder(judge)
    result = local.trace(model, request)
    return result if finder is None else _judged(result, finder)


def _judged(result: Sources, finder: SupportFinder) -> Sources:
    """Add to each claim whether the passages support it."""
    texts, causes = [claim.text for claim in result.claims], [claim.sources for claim in result.claims]
    found = finder.find(texts, result.parts, result.question, causes, contiguous=result.unit != "document")
    claims = tuple(replace(claim, **asdict(support)) for claim, support in zip(result.claims, found, strict=True))
    return replace(result, claims=claims, judge=finder.name or None, notes=result.notes + finder.notes)
