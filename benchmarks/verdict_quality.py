"""How often explanations of networks are truly faithful, and how often their verdicts, sets and reasons are right.

Each input is explained with the defaults and with `budget=400`. The true score comes from 512 subsets drawn here and
put to the network directly. A named reason's true Shapley value is the mean of 32 stratified marginal contributions.
For the pretrained networks these passes are in bfloat16, where the processor has it; answers are always in float32.

Usage: verdict_quality.py [SEED, default 1] [FAMILY=COUNT ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
import torch
from common import SENTIMENT_MODEL, digits, has_bfloat16, header, held_out_photos, in_time, share, show, sst2
from PIL import Image
from torch import nn

import unmask
from unmask.inputs.kinds import make_parts
from unmask.workflows.questions import handle_for

SUBSETS, CONTRIBUTIONS, LINE, MARGIN = 512, 32, 0.7, 0.03
#: Each family's inputs, and its most seconds.
SIZES = {"distilbert": (16, 200), "resnet": (12, 130), "minilm": (12, 50), "lstm": (40, 25), "digits": (40, 25)}


def train(network, inputs, labels, epochs):
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for rows in torch.cat([torch.randperm(len(labels)) for _ in range(epochs)]).split(64):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(inputs[rows]), torch.as_tensor(labels)[rows]).backward()
        optimizer.step()
    return network.eval()


def sentences(count, rng):
    return rng.choice([text for text in sst2()[0] if len(text.split()) >= 8], count, replace=False).tolist()


def in_length_order(logits_of):
    def logits(texts):
        order = np.argsort([len(text) for text in texts])
        batches = np.array_split(order, 1 + len(order) // 32)
        return torch.cat([logits_of([texts[i] for i in batch]) for batch in batches])[np.argsort(order)]

    return logits


class Recurrent(nn.Module):
    def __init__(self, words):
        super().__init__()
        self.embedding, self.lstm, self.head = nn.Embedding(words, 32), nn.LSTM(32, 48), nn.Linear(48, 2)

    def forward(self, ids):
        last = (ids > 0).sum(1).clamp(min=1) - 1
        return self.head(self.lstm(self.embedding(ids.T[: last.max() + 1]))[0][last, range(len(ids))])


def lstm(count, rng):
    texts, labels = (column[:8000] for column in sst2("train"))
    common = pd.Series(" ".join(texts).split()).value_counts().index[:4000]
    numbers = {word: number for number, word in enumerate(common, 2)}

    def encode(texts):
        rows = [[numbers.get(word, 1) for word in text.split()][:60] for text in texts]
        return torch.tensor([row + [0] * (60 - len(row)) for row in rows])

    network = train(Recurrent(len(numbers) + 2), encode(texts), labels, 4)
    logits = torch.no_grad()(lambda texts: network(encode(texts)))
    return unmask.wrap(logits, output="logits"), logits, sentences(count, rng), {}


def transformer(network, tokenizer, count, rng):
    logits = in_length_order(lambda texts: network(**tokenizer(texts, padding=True, return_tensors="pt")).logits)
    return (network, tokenizer), logits, sentences(count, rng), {}


def distilbert(count, rng):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    network = AutoModelForSequenceClassification.from_pretrained(SENTIMENT_MODEL)
    return transformer(network, AutoTokenizer.from_pretrained(SENTIMENT_MODEL), count, rng)


def minilm(count, rng):
    """MiniLM, with a linear head fitted to SST-2."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name, (texts, labels) = "sentence-transformers/all-MiniLM-L6-v2", sst2("train")
    network, tokenizer = AutoModelForSequenceClassification.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        pool = in_length_order(lambda texts: network.bert(**tokenizer(texts, padding=True, return_tensors="pt"))[1])
        features = pool(texts[:1000])
    train(network.classifier, features, labels[:1000], 200)
    return transformer(network, tokenizer, count, rng)


def small_cnn(count, rng):
    pixels, labels = digits()
    layers = [nn.Conv2d(1, 8, 5, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(400, 10)]
    network = train(nn.Sequential(*layers), torch.tensor(pixels[:8000, None]), labels[:8000], 3)
    images = [Image.fromarray(np.uint8(255 * pixels[i])) for i in 8000 + rng.choice(2000, count, replace=False)]
    model = unmask.wrap((network, lambda image: np.float32(image.convert("L"))[None] / 255), output="logits")
    return model, lambda batch: network(torch.tensor(np.asarray(batch))), images, {"parts": (4, 4)}


def resnet(count, rng):
    """ResNet-18 on 128-pixel photos in up to 16 regions."""
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    network = AutoModelForImageClassification.from_pretrained("microsoft/resnet-18")
    processor = AutoImageProcessor.from_pretrained("microsoft/resnet-18", size={"shortest_edge": 128})
    photos = [Image.open(path) for path in rng.permutation(held_out_photos())[:count]]
    return (
        (network, processor),
        lambda batch: network(torch.tensor(np.asarray(batch))).logits,
        photos,
        {"parts": (4, 4)},
    )


FAMILIES = {"lstm": lstm, "digits": small_cnn, "minilm": minilm, "distilbert": distilbert, "resnet": resnet}


def true_score(masks, odds, e):
    predicted = masks @ e.values + sum(value * (masks[:, i] - 0.5) * (masks[:, j] - 0.5) for i, j, value in e.pairs)
    table = pd.DataFrame({"predicted": predicted, "observed": odds})
    within_sizes = table - table.groupby(masks.sum(axis=1)).transform("mean")
    return min(table.corr().iloc[0, 1], within_sizes.corr().iloc[0, 1])


def measure(model, logits_of, x, options, rng):
    parts = make_parts(handle_for(model, x), x, None, options.get("parts"))
    size = len(parts.labels)

    @torch.no_grad()
    def logits(masks):
        batches = np.array_split(masks, 1 + len(masks) // (512 if isinstance(x, str) else 16))
        return torch.cat([logits_of(parts.build(batch, np.zeros(len(batch), int))) for batch in batches]).double()

    answer = int(logits(np.ones((1, size), dtype=bool)).argmax())

    def log_odds(masks):
        with torch.autocast("cpu", torch.bfloat16, isinstance(model, tuple) and has_bfloat16()):
            table = logits(masks)
        return (table[:, answer] - table[:, torch.arange(table.shape[1]) != answer].logsumexp(1)).numpy()

    def shapley_value(part):
        others = rng.random((CONTRIBUTIONS, size - 1)).argsort(axis=1).argsort(axis=1)
        kept = others < ((np.arange(CONTRIBUTIONS) + 0.5) / CONTRIBUTIONS * size).astype(int)[:, None]
        return np.mean(log_odds(np.insert(kept, part, True, axis=1)) - log_odds(np.insert(kept, part, False, axis=1)))

    sizes = np.resize(np.round(np.array([0.2, 0.4, 0.6, 0.8]) * size), SUBSETS)
    masks = rng.random((SUBSETS, size)).argsort(axis=1) < sizes[:, None]
    odds, truths = log_odds(masks), {}
    for budget in (None, 400):
        e = unmask.explain(model, x, budget=budget, **options)
        score, called = true_score(masks, odds, e), e.check.verdict == "faithful"
        low, high = e.check.interval or (-1, 1)
        named = (e.confirmed or ())[:6]
        truths |= {part: shapley_value(part) for part in named if part not in truths}
        small = e.sufficient is not None and 2 * len(e.sufficient) <= size
        small = small and int(logits(np.isin(np.arange(size), e.sufficient)[None]).argmax()) == answer
        yield {
            "budget": budget or "default",
            "calls": e.calls + e.check.calls,
            "truly faithful": score >= LINE,
            "verdict agrees": called == (score >= LINE) if abs(score - LINE) > MARGIN else np.nan,
            "and where it is no close call": called == (score >= LINE) if not low < LINE <= high else np.nan,
            "true score in the interval": low <= score <= high,
            "faithful or small set": called or small,
            "and no default answer": called or (small and not e.default_answer),
            "reasons": len(named),
            "wrong sign": sum(truths[part] * e.values[part] < 0 for part in named),
        }


def summary(runs):
    shares = {
        name: share(flags) for name, flags in runs.drop(columns=["budget", "calls", "reasons", "wrong sign"]).items()
    }
    wrong = np.arange(runs["reasons"].sum()) < runs["wrong sign"].sum()
    return {"mean calls": round(runs["calls"].mean()), **shares, "reasons of the wrong sign": share(wrong)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header("Faithfulness, verdicts, sets and reasons", "torch", "transformers")
    seed, counts = int(sys.argv[1]) if sys.argv[1:] else 1, dict(argument.split("=") for argument in sys.argv[2:])
    for family in counts or SIZES:
        count, seconds = SIZES[family]
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        model, logits_of, inputs, options = FAMILIES[family](int(counts.get(family, count)), rng)
        table = pd.DataFrame(
            [row for x in in_time(inputs, seconds) for row in measure(model, logits_of, x, options, rng)]
        )
        print(f"## {family}, {len(table) // 2} inputs; shares with their 95% intervals\n")
        show({budget: summary(runs) for budget, runs in table.groupby("budget", sort=False)})
