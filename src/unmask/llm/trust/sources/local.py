"""Trace an answer to its sources with a model whose weights are at hand."""

from dataclasses import fields, replace
from functools import cache
from itertools import chain, pairwise
from os.path import commonprefix
from typing import Any

import numpy as np
import regex

from unmask.core.attribution import Method
from unmask.core.errors import InputError
from unmask.core.parts import Parts
from unmask.core.question import Question
from unmask.core.tokens import Prompt
from unmask.inputs.text import splitting
from unmask.inputs.text.prompt_parts import PromptParts
from unmask.llm.trust.sources.agents.calls import call_spans
from unmask.llm.trust.sources.citations import CitationTest
from unmask.llm.trust.sources.claims import ACTIONS, Citation, Claim, act_of, claim_spans
from unmask.llm.trust.sources.isolation import ISOLATION, Isolation
from unmask.llm.trust.sources.passes import Passes
from unmask.llm.trust.sources.redundancy import RedundancySearch
from unmask.llm.trust.sources.request import Request
from unmask.llm.trust.sources.result import Piece, Sources
from unmask.llm.trust.sources.tipping import TippingSearch
from unmask.methods.registry import METHODS, candidates
from unmask.models.huggingface import reasoning
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.huggingface.continuation import Continuation
from unmask.models.wrap import language_model
from unmask.workflows.explain.api import answer as explained
from unmask.workflows.questions import random_streams

_FEW_SOURCES = 3  # whose exact Shapley values take hardly more passes than to leave each out
_CITATION_CALLS = 8  # of a stated budget
_MOST_CLAUSES = 6  # a longer answer is split into sentences only
_LONGEST_ANSWER = 256  # tokens that the model writes when no answer is given
_OPENING = 6  # tokens, enough for any marker that opens reasoning
_CLAUSE_END = regex.compile(r"(?<=\S{2};|\S+\s\S+\s\S+,)(?=\s+\W*\w)|(?<=；)(?=\W*\w)")


def trace(model: Any, request: Request) -> Sources:
    """What caused the answer and each of its claims. Their support is not judged here."""
    lm, text = language_model(model), request.text
    indent = len(text) - len(text.lstrip())
    with lm.session():
        prompt = _prompt(lm, request)
        answer_tokens, has_reasoning, notes = read_answer(lm, prompt, request.answer)
        if has_reasoning and prompt.chat:
            prompt = _prompt(lm, request, skip_reasoning=True)
        spans = request.spans and [(a - indent, b - indent) for a, b in request.spans]
        result = trace_prompt(lm, PromptParts(prompt, None, request.unit, spans), answer_tokens, request)
    shift = indent - prompt.free[0][0]
    return replace(
        result,
        text=text,
        spans=tuple((a + shift, b + shift) for a, b in result.spans or ()),
        prediction=result.target if request.answer is None else result.prediction,
        notes=(*result.notes, *notes),
    )


def trace_prompt(
    lm: LanguageModel,
    parts: Parts,
    answer: Any,
    request: Request,
    without_user: str | None = None,
    calls_at: int | None = None,
) -> Sources:
    """The sources among a prompt's parts, inside the model's session.

    `without_user` is the prompt without the user's words. `calls_at` is where the answer's tool calls start.
    """
    assert parts.prompt
    continuation = Continuation(lm, parts.prompt, answer, None)
    text, token_spans = _token_spans(lm, parts.prompt, continuation.answer)
    selected = request.selected_span(text)
    calls = call_spans(text) or ([] if calls_at is None else [(calls_at, len(text))])
    calls = [(max(a, selected[0]), min(b, selected[1])) for a, b in calls if a < selected[1] and selected[0] < b]
    edges = [selected[0], *(edge for call in calls for edge in call), selected[1]]
    sentences = sorted(
        calls + [s for a, b in zip(edges[::2], edges[1::2], strict=True) for s in claim_spans(text, a, b)]
    )
    clauses = (_clause_spans(text, sentences) if request.select is None and not calls else []) or [selected]
    scored = slice(None) if request.select is None else _token_slice(*selected, token_spans)
    continuation = continuation.for_tokens(scored)
    question = Question(continuation, parts, budget=request.budget)
    passes, budget, (rng, check_rng) = Passes(question, continuation), question.budget, random_streams(request.seed)
    isolation = Isolation(passes, [_token_slice(*clause, token_spans) for clause in clauses])
    redundancy, parts.brief_check = RedundancySearch(request.select or text), budget.is_slow
    with budget.set_aside(_CITATION_CALLS):
        methods = _methods(lm, request, question, isolation)
        explanation = explained(
            question,
            redundancy.wrap_methods(list(methods.items())),
            request.seed,
            rng,
            check_rng if request.check else None,
            request.method == "auto",
            in_depth=not parts.brief_check,
            confirm_reasons=False,
        )
    test, tipping = CitationTest(passes, text, token_spans), TippingSearch(lm, passes)

    @cache
    def traced(start: int, end: int) -> tuple[np.ndarray | None, tuple[Citation, ...] | None]:
        """The values and the confirmed sources of these characters."""
        tokens = _token_slice(start, end, token_spans)
        if text[start:end].strip() == text[slice(*selected)].strip():
            values = explanation.values
        elif explanation.method == ISOLATION:
            values = isolation.values(tokens)
        elif not budget.stated:
            stretch = Question(continuation.for_tokens(tokens), parts)
            stretch.low_precision_error = question.low_precision_error  # the same passes serve again
            values = methods[explanation.method](stretch, random_streams(request.seed)[0]).values
        else:  # the whole answer's leading sources can be confirmed, but others cannot be ruled out
            return None, test.find(start, end, explanation.values) or None
        return values, test.find(start, end, values)

    def cited(start: int, end: int) -> tuple[np.ndarray | None, tuple[Citation, ...] | None]:
        """As `traced`, for a sentence: the sum of its clauses."""
        inside: list[Any] = [traced(a, b) for a, b in clauses if a < end and start < b and clauses[1:]] or [
            traced(start, end)
        ]
        values = None if inside[0][0] is None else np.sum([own for own, _ in inside], axis=0)
        return values, _merge_citations([own for _, own in inside], explanation.values if values is None else values)

    def claim_of(span: tuple[int, int], earlier: list[Claim]) -> Claim:
        values, citations = cited(*span)
        if citations == () and values is not None:
            if (repeated := _repeated_values(text[slice(*span)], earlier)) is not None:
                tokens = continuation.answer[_token_slice(*span, token_spans)]
                citations = _cited_as_opening(lm, question, tokens, repeated)
            citations = None if not citations and test.is_borderline(*span, values) else citations
        act = "tool call" if span in calls else act_of(text, *span, request.question)
        claim = tipping.with_variant(Claim.cited(text, *span, act, values, citations), _token_slice(*span, token_spans))
        is_tested = without_user and claim.sources and claim.act in ACTIONS
        return replace(claim, without_user=test.survives(claim, str(without_user))) if is_tested else claim

    claims: list[Claim] = []
    for sentence in sentences:
        claims.append(claim_of(sentence, claims))
    found = [(clause, *traced(*clause)) for clause in clauses]
    pieces = tuple(Piece(*span, values, own) for span, values, own in found if values is not None and clauses[1:])
    citations = _merge_citations([own for _, _, own in found], explanation.values)
    result: dict[str, Any] = {field.name: getattr(explanation, field.name) for field in fields(explanation)} | {
        "calls": budget.spent
    }
    if citations is None:
        result["notes"] += ("The budget left too few calls to test the sources by removal.",)
    else:
        result["confirmed"] = tuple(citation.source for citation in citations)
        result["notes"] += ("A source makes a claim much likelier. Any other passage may still tip a close choice.",)
    return Sources(
        **result,
        question=request.question,
        answer=text,
        pieces=pieces,
        redundant=() if citations == () else tuple(redundancy.pairs),
        citations=citations,
        claims=tuple(claims),
    )


def _repeated_values(sentence: str, earlier: list[Claim]) -> np.ndarray | None:
    """The values of an earlier claim, if the sentence repeats words that a source caused in it."""
    words = set(regex.findall(r"\w{4,}|\d+", sentence))
    repeated = (c for c in earlier if not words.isdisjoint(regex.findall(r"\w+", " ".join(chain(*c.words)))))
    return next((claim.values for claim in repeated), None)


def _cited_as_opening(
    lm: LanguageModel, question: Question, tokens: np.ndarray, values: np.ndarray
) -> tuple[Citation, ...] | None:
    """The sources of some tokens as an answer of their own. In their place, they could be copied from the answer."""
    assert question.parts.prompt
    if question.budget.left < 1:
        return None
    question.predictor.charge(1)
    continuation = Continuation(lm, question.parts.prompt, tokens, None)
    alone = Question(continuation, question.parts)
    alone.predictor.budget = question.budget
    text, token_spans = _token_spans(lm, question.parts.prompt, continuation.answer)
    return CitationTest(Passes(alone, continuation), text, token_spans).find(0, len(text), values)


def _methods(lm: LanguageModel, request: Request, question: Question, isolation: Isolation) -> dict[str, Method]:
    """The methods that may run. For "auto", this also sets the one that comes first."""
    if request.method == ISOLATION:
        return {ISOLATION: isolation}
    methods = dict(candidates(request.method, request.exclude, lm))
    if request.method != "auto":
        return methods
    # A gradient passes over the tokens that the model is sure of, which are the copied ones.
    methods = {name: method for name, method in methods.items() if not METHODS[name].needs_gradients}
    if question.size > _FEW_SOURCES:
        if request.check:
            question.budget.reserve_for_check(1)
        # A transcript's parts mean little alone: a tool's result needs the request that it answers.
        isolates = request.unit not in ("word", "token", "message") and question.size + 3 <= question.budget.left
        question.parts.first_method = ISOLATION if isolates else "prefix_occlusion"
        methods |= {ISOLATION: isolation} if isolates else {}
    return methods


def _merge_citations(found: list[tuple[Citation, ...] | None], values: np.ndarray) -> tuple[Citation, ...] | None:
    """Those of several stretches as one for each source, the strongest first. None if an absence was not tested."""
    words: dict[int, tuple[str, ...]] = {}
    for citations in found:
        for citation in citations or ():
            words[citation.source] = words.get(citation.source, ()) + citation.words
    if not words and None in found:
        return None
    return tuple(Citation(source, words[source]) for source in sorted(words, key=lambda source: -values[source]))


def _prompt(lm: LanguageModel, request: Request, skip_reasoning: bool = False) -> Prompt:
    (before, after), context = request.around_context(lm.has_chat), request.text.strip()
    content = before + context + after
    messages = [{"role": "user", "content": content}]
    if skip_reasoning:  # what the template puts before the text of a finished answer
        begun = lm.prompt([*messages, {"role": "assistant", "content": "x"}])
        prompt = replace(lm.encode(begun.text[: begun.free[-1][0]], True), free=begun.free[:1])
    else:
        prompt = lm.prompt(messages if lm.has_chat else content, room=1)
    start = prompt.free[0][0] + len(before.lstrip()) if prompt.chat else len(before)
    return replace(prompt, free=((start, start + len(context)),))


def read_answer(lm: LanguageModel, prompt: Prompt, given: Any) -> tuple[Any, bool, list[str]]:
    """The answer to explain, whether the model reasons first, and notes on both."""
    (answer, has_reasoning), notes = _answer(lm, prompt, given), []
    if given is None and len(answer) >= _LONGEST_ANSWER:
        notes.append(f"Only the first {len(answer)} tokens of the answer are explained.")
    if has_reasoning:
        notes.append("The model reasons first. Its answer is scored without that, which would repeat the sources.")
    return answer, has_reasoning, notes


def _answer(lm: LanguageModel, prompt: Prompt, given: Any) -> tuple[Any, bool]:
    """The given answer or the model's greedy one, without reasoning; and whether the model reasons first."""
    if given is not None:
        answer = reasoning.answer_of(given) if isinstance(given, str) else given
        has_reasoning = isinstance(given, str) and answer != given
        if has_reasoning and not answer:
            raise InputError("The answer holds only reasoning. Give the text that follows it.")
        if has_reasoning or reasoning.left_open(prompt.text):
            return answer, True
        may_reason = reasoning.is_marked(str(lm.tokenizer.chat_template))
        return given, may_reason and reasoning.is_opened(lm.decode(lm.generate_answer(prompt.ids, _OPENING)))
    # A model that has not been tuned to stop would go on to ask the next question itself.
    ids, start = reasoning.greedy_reply(
        lm, prompt, _LONGEST_ANSWER, lambda text: not prompt.chat and "\n" in text.lstrip()
    )
    ids = ids[start:]
    while len(ids) and not lm.decode(ids[-1:]).strip():
        ids = ids[:-1]
    if not len(ids):
        raise InputError(f"{lm.name} gives an empty answer, so there is nothing to explain. Give one.")
    return ids, start > 0


def _token_spans(lm: LanguageModel, prompt: Prompt, answer: np.ndarray) -> tuple[str, np.ndarray]:
    """The answer's text, and each token's span in it. Several can share a character, each with some of its bytes."""
    texts = [lm.decode(answer[: i + 1], prompt.ids) for i in range(len(answer))]
    ends = np.maximum.accumulate([len(commonprefix([text, texts[-1]])) for text in texts])  # noqa: RUF071 (of texts)
    incomplete = [not texts[-1].startswith(text) for text in texts]
    return texts[-1], np.c_[np.r_[0, ends[:-1]], ends + incomplete]


def _token_slice(start: int, end: int, token_spans: np.ndarray) -> slice:
    """The tokens that write these characters."""
    return slice(int((token_spans[:, 1] <= start).sum()), int((token_spans[:, 0] < end).sum()))


def _clause_spans(answer: str, sentences: splitting.Spans) -> splitting.Spans:
    """The character ranges of an answer's clauses, if it has several. Together they cover it."""
    ends = {end for _, end in sentences[:-1]}
    clauses = ends | {match.start() for match in _CLAUSE_END.finditer(answer)}
    edges = sorted(clauses if len(clauses) < _MOST_CLAUSES else ends)
    return list(pairwise([0, *edges, len(answer)])) if edges else []
