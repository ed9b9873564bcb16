"""Trace an answer to its sources with a model whose weights are at hand."""

from dataclasses import fields, replace
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import numpy as np
import regex

from unmask.core.errors import InputError
from unmask.core.question import Question
from unmask.core.tokens import Prompt
from unmask.inputs.text import splitting
from unmask.inputs.text.prompt_parts import PromptParts
from unmask.llm.trust.sources.citations import CitationTest
from unmask.llm.trust.sources.claims import Citation, Claim, claim_spans
from unmask.llm.trust.sources.redundancy import RedundancySearch
from unmask.llm.trust.sources.request import Request
from unmask.llm.trust.sources.result import Piece, Sources
from unmask.methods.registry import METHODS, candidates
from unmask.models.huggingface import reasoning
from unmask.models.huggingface.causal_lm import LanguageModel
from unmask.models.huggingface.continuation import LONGEST_ANSWER, Continuation
from unmask.models.wrap import language_model
from unmask.workflows.explain.api import answer as explained
from unmask.workflows.questions import random_streams

_FEW_SOURCES = 3  # whose exact Shapley values take hardly more passes than to leave each out
_CITATION_CALLS = 8  # of a stated budget
_MOST_CLAUSES = 6  # a longer answer is split into sentences only
_OPENING = 6  # tokens, enough for any marker that opens reasoning
_CLAUSE_END = regex.compile(r"(?<=\S{2};|\S+\s\S+\s\S+,)(?=\s)|(?<=；)")


def trace(model: Any, request: Request) -> Sources:
    """What caused the answer and each of its claims. Their support is not judged here."""
    answer, select, method, budget, seed = request.answer, request.select, request.method, request.budget, request.seed
    text, spans, parts, question, check = request.text, request.spans, request.unit, request.question, request.check
    lm, (rng, check_rng) = language_model(model), random_streams(seed)
    options, indent = candidates(method, request.exclude, lm), len(text) - len(text.lstrip())
    if method == "auto":  # a gradient passes over the tokens that the model is sure of, which are the copied ones
        options = [(name, option) for name, option in options if not METHODS[name].needs_gradients]
    with lm.session():
        prompt = _prompt(lm, request)
        answer_tokens, has_reasoning = _answer(lm, prompt, answer)
        if has_reasoning and prompt.chat:
            prompt = _prompt(lm, request, skip_reasoning=True)
        prompt_parts = PromptParts(prompt, None, parts, spans and [(a - indent, b - indent) for a, b in spans])
        continuation = Continuation(lm, prompt, answer_tokens, None)
        answer_text, token_spans = _token_spans(lm, prompt, continuation.answer)
        selected = request.selected_span(answer_text)
        scored = slice(None) if select is None else _token_slice(*selected, token_spans)
        answer_question = Question(continuation.for_tokens(scored), prompt_parts, budget=budget)
        if answer_question.size > _FEW_SOURCES:
            prompt_parts.first_method = "prefix_occlusion"
        redundancy, calls = RedundancySearch(select or answer_text), answer_question.budget
        with calls.set_aside(_CITATION_CALLS):
            explanation = explained(
                answer_question,
                redundancy.wrap_methods(options),
                seed,
                rng,
                check_rng if check else None,
                method == "auto",
                in_depth=True,
                confirm_reasons=False,
            )
        citations, pieces = CitationTest(answer_question, continuation, answer_text, token_spans), []
        for start, end in _clause_spans(answer_text) if select is None and budget is None else ():
            clause = Question(continuation.for_tokens(_token_slice(start, end, token_spans)), prompt_parts)
            clause.low_precision_error = answer_question.low_precision_error  # the same passes serve again
            values = dict(options)[explanation.method](clause, random_streams(seed)[0]).values
            pieces.append(Piece(start, end, values, citations.find(start, end, values)))
        cited = (
            _merge_citations(pieces, explanation.values) if pieces else citations.find(*selected, explanation.values)
        )
        claims = []
        for start, end in claim_spans(answer_text, *selected):
            own = [piece for piece in pieces if piece.start < end and start < piece.end]
            values = sum((piece.values for piece in own), 0 * explanation.values) if own else explanation.values
            found = _merge_citations(own, values) if own else cited
            claims.append(Claim.cited(answer_text, start, end, values, found))
    shift = indent - prompt.free[0][0]
    result_fields = {field.name: getattr(explanation, field.name) for field in fields(explanation)}
    result_fields |= {"text": text, "spans": [(a + shift, b + shift) for a, b in explanation.spans or ()]}
    if answer is None and len(token_spans) >= LONGEST_ANSWER:
        result_fields["notes"] += (f"Only the first {len(token_spans)} tokens of the answer are explained.",)
    if answer is None:
        result_fields["prediction"] = explanation.target
    if has_reasoning:
        result_fields["notes"] += (
            "The model reasons first. Its answer is scored without that, which would repeat the sources.",
        )
    result_fields |= {"question": question, "answer": answer_text, "calls": calls.spent, "claims": claims}
    if cited is None:
        result_fields["notes"] += ("The budget left too few calls to test the sources by removal.",)
    else:
        result_fields["confirmed"] = tuple(citation.source for citation in cited)
    return Sources(**result_fields, pieces=tuple(pieces), redundant=tuple(redundancy.pairs), citations=cited)


def _merge_citations(pieces: list[Piece], values: np.ndarray) -> tuple[Citation, ...]:
    """The pieces' citations as the whole answer's: one for each source, the strongest first."""
    words: dict[int, tuple[str, ...]] = {}
    for piece in pieces:
        for citation in piece.citations or ():
            words[citation.source] = words.get(citation.source, ()) + citation.words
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


def _answer(lm: LanguageModel, prompt: Prompt, given: Any) -> tuple[Any, bool]:
    """The given answer or the model's greedy one, without reasoning; and whether the model reasons first."""
    if given is not None:
        start = reasoning.answer_start(given) if isinstance(given, str) else 0
        if start and start == len(given):
            raise InputError("The answer holds only reasoning. Give the text that follows it.")
        if start or reasoning.left_open(prompt.text):
            return given[start:], True
        may_reason = reasoning.is_marked(str(lm.tokenizer.chat_template))
        return given, may_reason and reasoning.is_opened(lm.decode(lm.generate_answer(prompt.ids, _OPENING)))
    # A model that has not been tuned to stop would go on to ask the next question itself.
    ids, start = reasoning.greedy_reply(
        lm, prompt, LONGEST_ANSWER, lambda text: not prompt.chat and "\n" in text.lstrip()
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


def _clause_spans(answer_text: str) -> splitting.Spans:
    """The character ranges of an answer's clauses, if it has several. Each has a letter, so "1." joins its item."""
    ends = {end for _, end in splitting.sentences(answer_text, line_breaks=True)}
    clauses = ends | {match.start() for match in _CLAUSE_END.finditer(answer_text)}
    edges = [0]
    for end in sorted(clauses if len(clauses) <= _MOST_CLAUSES else ends):
        if regex.search(r"\p{L}", answer_text[edges[-1] : end]) and regex.search(r"\w", answer_text[end:]):
            edges.append(end)
    return list(pairwise([*edges, len(answer_text)])) if edges[1:] else []
