"""DistilBERT on SST-2: the default, check included, against shap's text explainer; LRP against Captum.

Times are processor time on one thread. Where the processor has bfloat16 units, the peers use them too.

Usage: text_default.py [sentences, default 20]. LRP and Captum get half as many.
"""

import re
import sys
import warnings
from functools import partial
from time import process_time

import numpy as np
import pandas as pd
import shap
import torch
from captum.attr import LayerIntegratedGradients
from common import SENTIMENT_MODEL, has_bfloat16, header, in_time, show, sst2
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import unmask

SENTENCES = int(sys.argv[1]) if sys.argv[1:] else 20


class Sentiment:
    """The model, and the calls that score it."""

    def __init__(self):
        self.network = AutoModelForSequenceClassification.from_pretrained(SENTIMENT_MODEL)
        self.tokenizer = AutoTokenizer.from_pretrained(SENTIMENT_MODEL)

    def log_odds(self, texts):
        with torch.no_grad():
            logits = self.network(**self.tokenizer(list(texts), padding=True, return_tensors="pt")).logits
        return (logits.float() - logits.flip(1)).numpy()

    def deletion_gap(self, text, spans, values):
        """The mean distance, in probability, between deleting the least and the most supportive tenths first."""
        words = list(re.finditer(r"\S+", text))
        owners = np.searchsorted([word.end() for word in words], [start for start, _ in spans], side="right")
        ranks = np.argsort(np.argsort(-np.bincount(np.minimum(owners, len(words) - 1), values, len(words))))
        steps = np.linspace(0, len(words), 11).round()[:, None]
        masks = np.vstack([ranks >= steps, ranks < len(words) - steps])
        texts = [" ".join(w[0] for w, kept in zip(words, mask, strict=True) if kept) for mask in masks]
        odds = np.stack([self.log_odds(pair) for pair in zip(texts[:11], texts[11:], strict=True)], 1).reshape(22, 2)
        most_first, least_first = (1 / (1 + np.exp(-odds[:, odds[0].argmax()]))).reshape(2, -1)
        return np.mean(least_first - most_first)


def sentences(count):
    texts = sst2()[0]
    return [texts[i] for i in np.random.default_rng(0).choice(len(texts), count, replace=False)]


def by_shap(model, text):
    """shap on a batched function, which is faster than on a pipeline, and in log-odds, which is more faithful."""
    result = shap.Explainer(model.log_odds, shap.maskers.Text(model.tokenizer))([text], batch_size=50, silent=True)[0]
    ends = np.cumsum([len(piece) for piece in result.data])
    spans = [(end - len(piece.lstrip()), end) for end, piece in zip(ends, result.data, strict=True)]
    return spans, result.values[:, (result.base_values + result.values.sum(axis=0)).argmax()], None


def by_captum(model, text):
    """Its default 50 steps in one batch, from [MASK] tokens."""
    tokens = model.tokenizer(text, return_tensors="pt", return_offsets_mapping=True)
    ids, target = tokens.input_ids, int(model.log_odds([text]).argmax())
    blank = ids.clone()
    blank[:, 1:-1] = model.tokenizer.mask_token_id

    def log_odds(ids):
        logits = model.network(ids).logits
        return logits - logits.flip(1)

    scores = LayerIntegratedGradients(log_odds, model.network.get_input_embeddings()).attribute(ids, blank, target)
    return tokens.offset_mapping[0, 1:-1].tolist(), scores[0, 1:-1].sum(-1).numpy(), None


def by_unmask(model, text, **options):
    e = unmask.explain((model.network, model.tokenizer), text, **options)
    return e.spans, e.values, e.check and e.check.verdict == "faithful"


def at_its_quickest(name, peer):
    if has_bfloat16():
        return {f"{name}, bfloat16": torch.autocast("cpu", torch.bfloat16)(peer)}
    return {f"{name}, float32": peer}


def compare_tools(model, tools, texts, seconds):
    """The first tool is the yardstick."""
    for tool in tools.values():
        tool(model, "it warms up .")
    rows = []
    for text in in_time(texts, seconds):
        for name, tool in tools.items():
            start = process_time()
            spans, values, passed = tool(model, text)
            row = {"text": text, "tool": name, "seconds": process_time() - start, "called faithful": passed}
            rows.append(row | {"deletion gap": model.deletion_gap(text, spans, values)})
    rows = pd.DataFrame(rows).astype({"called faithful": float})
    gaps = rows.pivot(index="text", columns="tool", values="deletion gap")
    table = rows.groupby("tool", sort=False).mean(numeric_only=True)
    table["its standard error"] = gaps.sem()
    table["that of its difference from unmask's"] = gaps.sub(gaps[table.index[0]], axis=0).sem()
    table["times unmask's seconds"] = table["seconds"] / table["seconds"].iloc[0]
    print(f"## {len(gaps)} sentences of {np.mean([len(text.split()) for text in gaps.index]):.0f} words on average\n")
    show(table)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    header("DistilBERT on SST-2", "shap", "captum", "torch", "transformers")
    model, texts, lrp = Sentiment(), sentences(SENTENCES), partial(by_unmask, method="lrp")
    compare_tools(model, {"unmask, with its check": by_unmask} | at_its_quickest("shap", by_shap), texts, 150)
    tools = {"unmask's lrp, with its check": lrp, "without it": partial(lrp, check=False)}
    compare_tools(
        model, tools | at_its_quickest("Captum's integrated gradients", by_captum), texts[: -(-SENTENCES // 2)], 35
    )
