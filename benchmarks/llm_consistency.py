"""How well semantic entropy spots a model's wrong answers, beside the answer's plain probability.

The answer is the greedy sequel to a fact's prompt, up to the end of its sentence. It is right if it holds the true
object as whole words. A ParaRel fact is asked in up to three of its relation's wordings that end in the object.
"""

import argparse
import json
import re

import numpy as np
import pandas as pd
import torch
from common import data, device, header, in_time, show
from sklearn.metrics import roc_auc_score

import unmask
from unmask.inputs.text.splitting import first_sentence
from unmask.models.wrap import language_model


def known_facts(count, rng):
    facts = json.loads(data("known_facts/known").read_text())
    return [([facts[i]["prompt"]], facts[i]["attribute"]) for i in rng.permutation(len(facts))[:count]]


def pararel(count, rng):
    facts, patterns = (pd.read_json(data(f"pararel/{name}"), lines=True) for name in ("facts", "patterns"))
    patterns["opening"] = patterns["pattern"].str.extract(r"^(.*\[X\].*?) *\[Y\] *\.?$")
    wordings = patterns.dropna(subset="opening").groupby("relation")["opening"].unique()
    facts = facts[facts["relation"].isin(wordings.index[wordings.map(len) > 1])].sample(count, random_state=rng)
    return [
        ([wording.replace("[X]", fact.sub_label) for wording in wordings[fact.relation][:3]], fact.obj_label)
        for fact in facts.itertuples()
    ]


def measure(model, prompts, truth, samples, tokens, seed):
    """Whether the greedy answer is wrong, and scores that should be high if it is."""
    ids = model.prompt(prompts[0]).ids
    with model.session(), torch.no_grad():
        answer = model.generate_answer(ids, tokens, lambda text: bool(first_sentence(text)))
        if not len(answer):
            return None
        logits = model.run(np.r_[ids, answer[:-1]][None], len(answer)).logits[0]
    surprise = -logits.log_softmax(-1).cpu().numpy()[np.arange(len(answer)), answer]
    text = model.decode(answer, ids)
    each = -(-samples // len(prompts))
    result = unmask.llm.consistency(model, prompts[0], prompts[1:], each, length=tokens, chat=False, seed=seed)
    return {
        "wrong": not re.search(rf"(?i)\b{re.escape(truth)}\b", first_sentence(text) or text),
        "semantic entropy": result.entropy,
        "answer's probability": surprise.sum(),
        "the same, per token": surprise.mean(),
        "first token's probability": surprise[0],
    }


def aurocs(table, rng):
    wrong = table.pop("wrong").to_numpy()
    if len(set(wrong)) < 2:
        raise SystemExit("The answers are all right or all wrong. Use more facts.")
    draws = [rows for rows in rng.integers(len(wrong), size=(500, len(wrong))) if len(set(wrong[rows])) == 2]
    again = pd.DataFrame({k: [roc_auc_score(wrong[r], s.to_numpy()[r]) for r in draws] for k, s in table.items()})
    for name, scores in table.items():
        gap = again["semantic entropy"] - again[name]
        yield {
            "score": name,
            "AUROC": roc_auc_score(wrong, scores),
            "95% interval": "{:.2f} to {:.2f}".format(*again[name].quantile([0.025, 0.975])),
            "entropy's lead": "{:+.2f} to {:+.2f}".format(*gap.quantile([0.025, 0.975])),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=25, help="from each data set")
    parser.add_argument("--pararel", action="store_true", help="also facts from ParaRel")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--samples", type=int, default=8, help="for each fact, shared among its wordings")
    parser.add_argument("--tokens", type=int, default=6, help="the longest answer")
    arguments = parser.parse_args()
    header(f"Spotting wrong answers of {arguments.model}, from {arguments.samples} samples", "torch", "transformers")
    model = language_model(arguments.model)
    model.module.to(device())
    for facts in (known_facts, pararel) if arguments.pararel else (known_facts,):
        rng = np.random.default_rng(0)
        chosen = enumerate(in_time(facts(arguments.facts, rng), 190))
        rows = [measure(model, *fact, arguments.samples, arguments.tokens, seed) for seed, fact in chosen]
        table = pd.DataFrame(filter(None, rows))
        print(f"## {facts.__name__}: {len(table)} facts, {table['wrong'].sum()} answered wrongly\n")
        show(list(aurocs(table, rng)), 2)
