"""Which sentences or documents of a context led to an answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unmask.core.attribution import Method
from unmask.core.errors import InputError
from unmask.inputs.text.messages import reply_message
from unmask.llm.client import Connection, is_function, refuse_address
from unmask.llm.trust.judge.loading import open_judge
from unmask.llm.trust.judge.markup import as_prose
from unmask.llm.trust.sources.agents.fields import EMPTY
from unmask.llm.trust.sources.agents.opening import from_context, from_messages, is_transcript
from unmask.llm.trust.sources.agents.transcript import Transcript
from unmask.llm.trust.sources.claims import ACTIONS, RETRIEVED, Claim, Origin, is_cut_off
from unmask.llm.trust.sources.positions import with_every_document
from unmask.llm.trust.sources.remote.conversation import of_transcript, question_about_context
from unmask.llm.trust.sources.remote.tracer import Tracer
from unmask.llm.trust.sources.request import Request, join_context
from unmask.llm.trust.sources.result import Sources
from unmask.llm.trust.sources.statements import statements
from unmask.llm.trust.sources.support import Support, SupportFinder

_REASONING_NOTE = (
    "Earlier turns hold blocks of reasoning, which cannot be edited and may repeat a removed part. So a claim without "
    "a source counts as not tested. To test it, pass the transcript without those blocks."
)


def sources(
    model: Any,
    context: str | Sequence[Any] | Mapping[str, Any],
    question: str | None = None,
    answer: Any = None,
    select: str | None = None,
    parts: str | Sequence[str] | None = None,
    template: str | None = None,
    method: str | Method = "auto",
    budget: int | None = None,
    exclude: Iterable[str] = (),
    seed: int = 0,
    check: bool = True,
    judge: Any = None,
    *,
    tools: Sequence[Any] | None = None,
    documents: Sequence[str] = (),
    fixed: str | int | Sequence[str | int] = (),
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
        context: A text, or a list of documents, which are joined with blank lines. Or chat messages, which
            need no question.
        answer: A text or the assistant's message. By default a transcript's last turn, or the model's own answer.
        select: A stretch of the answer, or the name of a tool call's argument, to explain that alone.
        parts: "sentence" (the default for a text), "document" (for a list), "line" or "word"; for a transcript also
            "message" (its default) or "tool". Or a list of texts that stand in the context.
        tools: Their definitions, in OpenAI's or Anthropic's format.
        documents: The retrieved passages that stand inside a transcript's messages.
        fixed: What is never removed: kinds of passage such as "system", positions of messages or documents, or texts.
        template: The prompt's wording, with {context} and {question}. A chat template is applied on top.
        judge: What says whether a passage supports a claim: an entailment model's name or a function. False for none.
        server: An OpenAI-compatible address. There, and for a function, `budget` is a hard cap on requests.
        cache: A folder that keeps the replies, or False. By default they are kept only so that a stopped run resumes.
        cache_key: A name for a function and all that decides its answers. Without one, its replies are not cached.
        temperature: For a server; by default its own.
        length: For a server, the most tokens of an answer; by default its own limit.
    """
    settings: tuple[Any, ...] = (select, template, method, budget, exclude, seed, check)
    transcript, answer = None, answer if isinstance(answer, str | None) else reply_message(answer)
    positions: list[int | None] = []  # of the passages in a list of documents
    if is_transcript(context):
        if template is not None:
            raise InputError("A template words a context and a question. A transcript is sent as it is.")
        transcript, answer = from_messages(context, question, answer, tools, parts, documents, fixed)
        request = Request("", None, "message", transcript.question or EMPTY, answer, *settings)
    else:
        if documents:
            raise InputError("documents names passages inside a transcript. Here, pass them as the context.")
        unit, spans = (parts, None) if isinstance(parts, str | None) else (None, parts)
        request = Request(*join_context(context, unit), question or "", answer, *settings)
        if tools or spans is not None or fixed not in ((), []) or isinstance(answer, Mapping):
            transcript = from_context(request, tools, spans, fixed)
        if request.documents and spans is None:
            positions = (
                transcript.positions if transcript else [i for i, (a, b) in enumerate(request.documents) if a < b]
            )
    connection = Connection(server, api_key, timeout, concurrency, cache, cache_key)
    refuse_address(model)
    if server is not None or is_function(model):
        conversation = of_transcript(transcript, server is not None) if transcript else question_about_context(request)
        result = _ask(
            Tracer(model, conversation, request, connection, temperature, length, positions), judge, transcript
        )
    elif temperature is not None or length is not None:
        raise InputError("temperature and length are for a server. A local model's answer is its greedy one.")
    else:
        result = _run_locally(model, transcript, request, judge)
    if transcript:  # only a function is sent blocks of reasoning
        result = _with_untested(result, transcript.has_reasoning and server is None and is_function(model))
    return with_every_document(result, request, positions) if positions else result


def _with_untested(result: Sources, has_reasoning: bool) -> Sources:
    """A claim without a source is not tested if text that was never removed may have caused it."""
    has_fixed_evidence = bool(set(result.origins[len(result.parts) :]) & set(RETRIEVED))
    claims = tuple(
        replace(claim, tested=False)
        if not claim.sources and (has_reasoning or (has_fixed_evidence and claim.act in ACTIONS))
        else claim
        for claim in result.claims
    )
    return replace(result, claims=claims, notes=(*result.notes, _REASONING_NOTE) if has_reasoning else result.notes)


def _run_locally(model: Any, transcript: Transcript | None, request: Request, judge: Any) -> Sources:
    from unmask.llm.trust.sources import local  # needs torch
    from unmask.llm.trust.sources.agents import local as local_agent

    finder = None if judge is False else SupportFinder(judge)
    result = local_agent.trace(model, transcript, request) if transcript else local.trace(model, request)
    return result if finder is None else _judged(result, finder, transcript)


def _ask(tracer: Tracer, judge: Any, transcript: Transcript | None) -> Sources:
    """Trace and judge within one budget. A judge that costs no requests also compares the sampled replies."""
    finder = None if judge is False else SupportFinder(judge, tracer.ask, tracer.client.name)
    judges_itself = isinstance(judge, str) and judge == "self"
    free_judge = open_judge(judge) if finder and finder.name and not judges_itself else None
    tracer.state_cost()
    with tracer.client.session():
        result = tracer.trace(free_judge, judges_itself)
        return tracer.with_cost(result if finder is None else _judged(result, finder, transcript))


def _judged(result: Sources, finder: SupportFinder, transcript: Transcript | None) -> Sources:
    """Add to each claim whether the passages support it."""
    contiguous = result.unit != "document" and not result.origins
    passages = transcript.evidence if transcript else result.passages
    claims = judged_claims(result.answer, result.claims, passages, result.origins, result.question, finder, contiguous)
    return replace(result, claims=claims, judge=finder.name or None, notes=result.notes + finder.notes)


def judged_claims(
    answer: str,
    claims: Sequence[Claim],
    passages: Sequence[str],
    origins: Sequence[Origin],
    question: str,
    finder: SupportFinder,
    contiguous: bool,
) -> tuple[Claim, ...]:
    """Judge the statements and refusals. An empty passage is no evidence.

    Where anything was retrieved, the user's words alone settle nothing: they may be the very claim to check.
    """
    has_retrieved = not set(origins).isdisjoint(RETRIEVED)
    users = {i for i, origin in enumerate(origins) if origin == "user" and has_retrieved}
    evidence = [i for i, text in enumerate(passages) if as_prose(text).strip()]
    stated = {
        claim: statement._replace(causes=[evidence.index(part) for part in claim.sources if part in evidence])
        for claim, statement in zip(claims, statements(claims, answer), strict=True)
        if claim.act in ("statement", "refusal") and not is_cut_off(answer, claim)
    }
    found = [Support("no source")] * len(stated)
    if evidence and stated:
        found = finder.find(list(stated.values()), [passages[i] for i in evidence], question, contiguous)
    judged = {}
    for claim, support in zip(stated, found, strict=True):
        supporting = tuple(evidence[i] for i in support.supporting)
        judged[claim] = replace(
            claim,
            status="unclear" if supporting and users.issuperset(supporting) else support.status,
            supporting=supporting,
            contradicting=tuple(evidence[i] for i in support.contradicting),
            undecided=tuple(evidence[i] for i in support.undecided),
        )
    return tuple(judged.get(claim, claim) for claim in claims)
