"""`sources` on SQuAD: its top sentence against leave-one-out's, and its passes and processor time against Captum's.

Usage: llm_sources.py [cases, default 152] [long contexts, default 1] [judge, default none]
"""

import json
import sys
import warnings
from functools import partial
from time import process_time

import numpy as np
import pandas as pd
import torch
from captum.attr import FeatureAblation, LLMAttribution, TextTemplateInput
from common import data, device, header, show
from transformers import AutoModelForCausalLM, AutoTokenizer

import unmask
from unmask.inputs.text.splitting import sentences
from unmask.llm.trust.sources.support import SupportFinder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONG = 30  # sentences
SEEN = 62  # the first cases, on which the default was chosen; they are left out


def load(dtype=torch.float32):
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype).to(device())
    return model, AutoTokenizer.from_pretrained(MODEL)


def cases():
    """Those with a choice to make: three sentences or more."""
    every = [json.loads(line) for line in data("squad/sample").read_text(encoding="utf-8").splitlines()]
    every = [case for case in every if len(sentences(case["context"])) >= 3]
    return [every[i] for i in np.random.default_rng(0).permutation(len(every))]


def pieces_of(case):
    return [case["context"][start:end] for start, end in sentences(case["context"])]


def answering(case):
    return sum(end <= case["answer_start"] for _, end in sentences(case["context"]))


def seconds(work):
    start = process_time()
    return work(), process_time() - start


def top_sentences(pair, case, rng):
    """Most answers of this sample are in the first sentence, so the paragraph is rotated to put them anywhere."""
    pieces, row = pieces_of(case), {}
    truth = rng.integers(len(pieces))
    pieces = np.roll(pieces, truth - answering(case)).tolist()
    call = partial(unmask.llm.sources, pair, " ".join(pieces), case["question"], case["answer"], check=False)
    for name, method in {"default": "auto", "leave one out": "occlusion"}.items():
        result, row["seconds", name] = seconds(partial(call, method=method, judge=False))
        start, end = result.spans[result.values.argmax()]
        row["holds the answer", name] = case["answer"] in result.text[start:end]
        row["is the annotated one", name] = start <= len(" ".join(pieces[:truth])) + len(pieces[truth]) // 2 < end
    return row


def by_captum(pair, pieces, question, answer):
    """At its quickest: one pass for each sentence, whatever the answer's length. Its default takes one a token."""

    def prompt(*kept):
        content = f"Context: {' '.join(filter(None, kept))}\n\nQuestion: {question}"
        messages = [{"role": "user", "content": content}]
        return pair[1].apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    attribution = LLMAttribution(FeatureAblation(pair[0]), pair[1])
    return attribution.attribute(TextTemplateInput(prompt, pieces), answer, forward_in_tokens=False)


def long_context(some):
    """Sentences of up to 30 words from several paragraphs, a question, and answers of three lengths."""
    pieces = [piece for case in some for piece in pieces_of(case) if len(piece.split()) <= 30][:LONG]
    asked = next(case for case in some[2:] if pieces_of(case)[answering(case)] in pieces)
    claims = [" ".join(piece.split()[:15]).rstrip(".,;") + "." for piece in pieces[2::6]]
    answers = {"a few words": asked["answer"], "one claim": claims[2], "five claims": " ".join(claims)}
    return pieces, asked["question"], answers


def race(pair, pieces, question, answer, judge, captum=True):
    passes = []
    call = partial(unmask.llm.sources, pair, " ".join(pieces), question, answer)
    with pair[0].register_forward_hook(lambda _, arguments, output: passes.append(len(output.logits))):
        result, taken = seconds(partial(call, judge=False))
    row = {"claims": len(result.claims), "passes": sum(passes), "of the check": result.check.calls}
    row |= {"score": result.check.score, "seconds": taken}
    if judge:
        claims, causes = zip(*((claim.text, claim.sources) for claim in result.claims), strict=True)
        judging = partial(SupportFinder(judge).find, claims, result.parts, question, causes, contiguous=True)
        row["with the judge"] = taken + seconds(judging)[1]
    if captum:
        row["Captum"] = seconds(partial(by_captum, pair, pieces, question, answer))[1]
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header(f"Sources, {MODEL} on {device()}", "captum", "torch", "transformers")
    count, long, judge = (*sys.argv[1:], *("152", "1", "")[len(sys.argv) - 1 :])
    pair, every, rng = load(), cases()[SEEN:], np.random.default_rng(1)
    unmask.llm.sources(pair, "It rained. It was cold.", "Did it rain?", "Yes", judge=judge or False)  # warms up
    if int(count):
        stored = load(torch.bfloat16)  # as it is published
        results = pd.DataFrame([top_sentences(stored, case, rng) for case in every[: int(count)]])
        print(f"## The top sentence, {len(results)} cases\n")
        show({"mean": results.mean(), "standard error": results.sem()})
    for start in range(0, 12 * int(long), 12):
        pieces, question, answers = long_context(every[start : start + 12])
        print(f"## {LONG} sentences, checked\n")
        show(pd.DataFrame({kind: race(pair, pieces, question, text, judge) for kind, text in answers.items()}).T)
