"""Which sentences or documents of a context led to an answer."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from unmask.core.attribution import Method
from unmask.core.errors import InputError
from unmask.llm.client import Connection, is_function, refuse_address
from unmask.llm.trust.judge.loading import open_judge
from unmask.llm.trust.sources.remote.conversation import question_about_context
from unmask.llm.trust.sources.remote.tracer import Tracer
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
    *,
    server: str | None = None,
    api_key: str | None = None,
    timeout: float = 60.0,
    concurrency: int | None = None,
    cache: bool | str | Path = True,
    cache_key: str | None = None,
    temperature: float | None = None,
    length: int | None = None,
) -> Sources:
    """Say how much each source in `context` led to the answer. `method` to `check` are as for `explain`.

    Args:
        model: A causal language model, a function from messages to text, or the name of a model at `server`.
        context: A text, or a list of documents, which are joined with blank lines.
        answer: By default the model's own greedy one.
        select: A stretch of the answer, to explain that alone.
        parts: "sentence" (the default for a text), "document" (for a list), "line" or "word".
        template: The prompt's wording, with {context} and {question}. A chat template is applied on top.
        judge: What says whether a passage supports a claim: an entailment model's name or a function. False for none.
        server: An OpenAI-compatible address. There, and for a function, `budget` is a hard cap on requests.
        cache: A folder that keeps the replies, or False. By default they are kept only so that a stopped run resumes.
        cache_key: A name for a function and all that decides its answers. Without one, its replies are not cached.
        temperature, length: For a server; by default its own.
    """
    request = Request(
        *join_context(context, parts), question, answer, select, template, method, budget, exclude, seed, check
    )
    connection = Connection(server, api_key, timeout, concurrency, cache, cache_key)
    refuse_address(model)
    if server is not None or is_function(model):
        return _ask(Tracer(model, question_about_context(request), request, connection, temperature, length), judge)
    if temperature is not None or length is not None:
        raise InputError("temperature and length are for a server. A local model's answer is its greedy one.")
    from unmask.llm.trust.sources import local  # needs torch

    finder = None if judge is False else SupportFinder(judge)
    result = local.trace(model, request)
    return result if finder is None else _judged(result, finder)


def _ask(tracer: Tracer, judge: Any) -> Sources:
    """Trace and judge within one budget. A judge that costs no requests also compares the sampled replies."""
    finder = None if judge is False else SupportFinder(judge, tracer.ask, tracer.client.name)
    judges_itself = isinstance(judge, str) and judge == "self"
    free_judge = open_judge(judge) if finder and finder.name and not judges_itself else None
    tracer.state_cost()
    with tracer.client.session():
        result = tracer.trace(free_judge, judges_itself)
        return tracer.with_cost(result if finder is None else _judged(result, finder))


def _judged(result: Sources, finder: SupportFinder) -> Sources:
    """Add to each claim whether the passages support it."""
    texts, causes = [claim.text for claim in result.claims], [claim.sources for claim in result.claims]
    found = finder.find(texts, result.parts, result.question, causes, contiguous=result.unit != "document")
    claims = tuple(replace(claim, **asdict(support)) for claim, support in zip(result.claims, found, strict=True))
    return replace(result, claims=claims, judge=finder.name or None, notes=result.notes + finder.notes)
