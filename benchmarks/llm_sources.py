"""`sources` on SQuAD with the true answer: against leave-one-out for accuracy, and against Captum for speed.

Usage: llm_sources.py [cases, default 240] [long contexts, default 5]
"""

import json
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import torch
from captum.attr import FeatureAblation, LLMAttribution, TextTemplateInput
from common import data, device, header, show, timed
from transformers import AutoModelForCausalLM, AutoTokenizer

import unmask
from unmask.inputs.text.splitting import sentences

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONG = 30  # sentences
SEEN = 36  # the first cases, on which the default was chosen


def load():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).to(device())
    return model, AutoTokenizer.from_pretrained(MODEL)


def cases():
    """Those with a choice to make: three sentences or more."""
    every = [json.loads(line) for line in data("squad/sample").read_text(encoding="utf-8").splitlines()]
    every = [case for case in every if len(sentences(case["context"])) >= 3]
    return [every[i] for i in np.random.default_rng(0).permutation(len(every))]


def finds(pair, case, **options):
    result = unmask.llm.sources(pair, case["context"], case["question"], case["answer"], check=False, **options)
    start, end = result.spans[result.values.argmax()]
    return start <= case["answer_start"] < end


def by_captum(pair, pieces, case):
    def prompt(*kept):
        content = f"Context: {' '.join(filter(None, kept))}\n\nQuestion: {case['question']}"
        messages = [{"role": "user", "content": content}]
        return pair[1].apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    attribution = LLMAttribution(FeatureAblation(pair[0]), pair[1])
    return attribution.attribute(TextTemplateInput(prompt, pieces), case["answer"], use_cached_outputs=False)


def race(pair, case, others):
    """The case's paragraph, in the middle of others."""
    relevant, *rest = ([c["context"][a:b] for a, b in sentences(c["context"])] for c in (case, *others))
    rest = [sentence for paragraph in rest for sentence in paragraph][: LONG - len(relevant)]
    pieces = rest[: len(rest) // 2] + relevant + rest[len(rest) // 2 :]
    ours = partial(unmask.llm.sources, pair, " ".join(pieces), case["question"], case["answer"])
    checked, seconds = timed(ours)
    row = {"Captum": timed(partial(by_captum, pair, pieces, case))[1], "unmask": seconds}
    row |= {
        "unmask, no check": timed(partial(ours, check=False))[1],
        "answer's tokens": len(checked.settings["answer ids"]),
    }
    return row | {"called faithful": float(checked.check.verdict == "faithful")}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header(f"Sources, {MODEL} on {device()}", "captum", "torch", "transformers")
    count, long = (*map(int, sys.argv[1:]), *(240, 5)[len(sys.argv) - 1 :])
    pair, every = load(), cases()
    if count:
        methods = {"default": "auto", "leave one out": "occlusion"}
        hits = pd.DataFrame({name: [finds(pair, c, method=m) for c in every[:count]] for name, m in methods.items()})
        print(f"## The top sentence holds the answer, {len(hits)} cases\n")
        show({"share": hits.mean(), "standard error": hits.sem(), "share of the fresh cases": hits[SEEN:].mean()})
    if long:
        print(f"## Seconds for {LONG} sentences\n")
        finds(pair, every[0])  # warms up
        show(pd.DataFrame([race(pair, every[i], every[-20 - i :]) for i in range(long)]))
