"""`sources` on SQuAD with the true answer, against leave-one-out with a shared cache, in processor time.

Usage: llm_sources.py [cases, default 240] [long contexts, default 5] [--quick, to leave out the check and Captum]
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

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONG = 30  # sentences
SEEN = 62  # the first cases, on which the default was chosen; they are left out


def load():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).to(device())
    return model, AutoTokenizer.from_pretrained(MODEL)


def cases():
    """Those with a choice to make: three sentences or more."""
    every = [json.loads(line) for line in data("squad/sample").read_text(encoding="utf-8").splitlines()]
    every = [case for case in every if len(sentences(case["context"])) >= 3]
    return [every[i] for i in np.random.default_rng(0).permutation(len(every))]


def pieces_of(case):
    return [case["context"][start:end] for start, end in sentences(case["context"])]


def seconds(work):
    start = process_time()
    return work(), process_time() - start


def compare(pair, case, pieces, truth):
    """Whether each method's top source is at `truth`, and its time."""
    row = {}
    for name, method in {"default": "auto", "leave one out": "occlusion"}.items():
        call = partial(unmask.llm.sources, pair, " ".join(pieces), case["question"], case["answer"])
        result, row["seconds", name] = seconds(partial(call, method=method, check=False))
        start, end = result.spans[result.values.argmax()]
        row["found", name] = start <= len(" ".join(pieces[:truth])) + len(pieces[truth]) // 2 < end
    return row


def answering(case):
    return sum(end <= case["answer_start"] for _, end in sentences(case["context"]))


def rotated(pair, case, rng):
    """Most answers of this sample are in the first sentence, so the paragraph is rotated to put them anywhere."""
    pieces = pieces_of(case)
    truth = rng.integers(len(pieces))
    return compare(pair, case, np.roll(pieces, truth - answering(case)).tolist(), truth)


def by_captum(pair, pieces, case):
    def prompt(*kept):
        content = f"Context: {' '.join(filter(None, kept))}\n\nQuestion: {case['question']}"
        messages = [{"role": "user", "content": content}]
        return pair[1].apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    attribution = LLMAttribution(FeatureAblation(pair[0]), pair[1])
    return attribution.attribute(TextTemplateInput(prompt, pieces), case["answer"], use_cached_outputs=False)


def race(pair, case, others, quick):
    """The case's paragraph, in the middle of others."""
    relevant = pieces_of(case)
    rest = [sentence for other in others for sentence in pieces_of(other)][: LONG - len(relevant)]
    pieces = rest[: len(rest) // 2] + relevant + rest[len(rest) // 2 :]
    row = compare(pair, case, pieces, len(rest) // 2 + answering(case))
    if not quick:
        checked = partial(unmask.llm.sources, pair, " ".join(pieces), case["question"], case["answer"])
        row["seconds", "default, checked"] = seconds(checked)[1]
        row["seconds", "Captum"] = seconds(partial(by_captum, pair, pieces, case))[1]
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header(f"Sources, {MODEL} on {device()}", "captum", "torch", "transformers")
    sizes = [int(argument) for argument in sys.argv[1:] if argument != "--quick"]
    count, long = (*sizes, *(240, 5)[len(sizes) :])
    pair, every, rng = load(), cases()[SEEN:], np.random.default_rng(1)
    unmask.llm.sources(pair, "It rained. It was cold.", "Did it rain?", "Yes", check=False)  # warms up
    if count:
        results = pd.DataFrame([rotated(pair, case, rng) for case in every[:count]])
        print(f"## The top sentence holds the answer, {len(results)} cases\n")
        show({"mean": results.mean(), "standard error": results.sem()})
    if long:
        print(f"## {LONG} sentences\n")
        show(pd.DataFrame([race(pair, every[i], every[-20 - i :], "--quick" in sys.argv) for i in range(long)]))
