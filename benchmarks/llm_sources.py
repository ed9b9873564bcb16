"""The default call of `sources` on 30 SQuAD sentences, with its check and its judge, against Captum, which has neither.

Both get the model in bfloat16, as it is published, or in float32 on a processor without units for that. Times are
processor time. Captum's hardly depends on the answer, so it gets only the longer one.

Usage: llm_sources.py [contexts, default 1]
"""

import json
import sys
import warnings
from time import process_time

import numpy as np
import torch
from captum.attr import FeatureAblation, LLMAttribution, TextTemplateInput
from common import data, device, has_bfloat16, header, show
from transformers import AutoModelForCausalLM, AutoTokenizer

import unmask
from unmask.inputs.text.splitting import sentences

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DTYPE = torch.bfloat16 if has_bfloat16() else torch.float32
LONG = 30  # sentences
SEEN = 62  # the first cases, on which the default was chosen; they are left out


def load():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=DTYPE).to(device())
    return model, AutoTokenizer.from_pretrained(MODEL)


def cases():
    """Those with a choice to make: three sentences or more."""
    every = [json.loads(line) for line in data("squad/sample").read_text(encoding="utf-8").splitlines()]
    every = [case for case in every if len(sentences(case["context"])) >= 3]
    return [every[i] for i in np.random.default_rng(0).permutation(len(every))[SEEN:]]


def pieces_of(case):
    return [case["context"][start:end] for start, end in sentences(case["context"])]


def answering(case):
    return sum(end <= case["answer_start"] for _, end in sentences(case["context"]))


def seconds(work):
    start = process_time()
    return work(), process_time() - start


def by_captum(pair, pieces, question, answer):
    """At its quickest: one pass for each sentence, whatever the answer's length. Its default takes one a token."""

    def prompt(*kept):
        content = f"Context: {' '.join(filter(None, kept))}\n\nQuestion: {question}"
        messages = [{"role": "user", "content": content}]
        return pair[1].apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    attribution = LLMAttribution(FeatureAblation(pair[0]), pair[1])
    return attribution.attribute(TextTemplateInput(prompt, pieces), answer, forward_in_tokens=False)


def long_context(some):
    """Sentences of up to 30 words from several paragraphs, a question, and answers of two lengths."""
    pieces = [piece for case in some for piece in pieces_of(case) if len(piece.split()) <= 30][:LONG]
    asked = next(case for case in some[2:] if pieces_of(case)[answering(case)] in pieces)
    claims = [" ".join(piece.split()[:15]).rstrip(".,;") + "." for piece in pieces[2::6]]
    answers = {"five claims": " ".join(claims), "one claim": claims[2]}
    return pieces, asked["question"], answers


def race(pair, pieces, question, answer, captum):
    passes = []
    with pair[0].register_forward_hook(lambda _, arguments, output: passes.append(len(output.logits))):
        result, taken = seconds(lambda: unmask.llm.sources(pair, " ".join(pieces), question, answer))
    row = {"claims": len(result.claims), "answer's tokens": len(pair[1](answer).input_ids), "passes": sum(passes)}
    row |= {"of the check": result.check.calls, "score": result.check.score, "judge": result.judge, "seconds": taken}
    if captum:
        row["Captum's seconds"] = seconds(lambda: by_captum(pair, pieces, question, answer))[1]
        row["times as fast"] = row["Captum's seconds"] / taken
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header(f"Sources, {MODEL} on {device()} in {DTYPE}, processor time", "captum", "torch", "transformers")
    pair, every, count = load(), cases(), int(sys.argv[1]) if sys.argv[1:] else 1
    unmask.llm.sources(pair, "It rained. It was cold.", "Did it rain?", "It rained.")  # warms up, and loads the judge
    for start in range(0, 12 * count, 12):
        pieces, question, answers = long_context(every[start : start + 12])
        print(f"## {len(pieces)} sentences, {len(pair[1](' '.join(pieces)).input_ids)} tokens\n")
        for kind, text in answers.items():
            show([race(pair, pieces, question, text, kind == "five claims")])
