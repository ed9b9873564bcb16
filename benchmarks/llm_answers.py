"""How often `llm.sources_many` passes a false answer, or faults a true one, on answers such as a chat model writes.

llm_answers.jsonl holds ten invented knowledge bases. Each has six questions, with a true answer and the same answer
with one error. A model wrote and labelled them without seeing unmask. An answer has the status of its worst claim.
The baseline is the same entailment model, used plainly: a sentence passes if some passage most likely entails it.
"""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from common import header, show
from transformers import pipeline

import unmask
from unmask.llm.trust.judge.loading import DEFAULT_MODEL

WORST_FIRST = ("contradicted", "no source", "unclear", "supported")

if __name__ == "__main__":
    header(f"Whole answers, judged by {DEFAULT_MODEL}", "torch", "transformers")
    bases = map(json.loads, Path(__file__).with_suffix(".jsonl").read_text(encoding="utf-8").splitlines())
    log = [
        {"id": kind, "question": case["question"], "passages": base["passages"], "answer": case[key]}
        for base in bases
        for case in base["cases"]
        for kind, key in (("true", "true"), (f"false: {case['kind']}", "false"))
    ]
    classifier, tallies = pipeline("text-classification", DEFAULT_MODEL, dtype="float32"), defaultdict(Counter)

    def is_entailed(sentence, passages):
        return any(classifier({"text": text, "text_pair": sentence})["label"] == "entailment" for text in passages)

    for answer in unmask.llm.sources_many(None, log, cache=False).answers:
        claims = [claim for claim in answer.claims if claim.act == "statement"]
        status = min((claim.status for claim in claims), key=WORST_FIRST.index, default="supported")
        tallies[answer.id][status] += 1
        tallies[answer.id]["baseline passes"] += all(is_entailed(claim.text, answer.passages) for claim in claims)
        print(answer.id, status, answer.question, [(c.text, c.status) for c in claims], sep="|", file=sys.stderr)
    show(
        {"answers": kind} | {column: tally[column] for column in (*WORST_FIRST[::-1], "baseline passes")}
        for kind, tally in sorted(tallies.items())
    )
