"""Results built from numbers, so that showing and saving are tested without a model."""

import re

import numpy as np

from unmask.workflows.check.result import Check
from unmask.workflows.explain.result import Explanation
from unmask.workflows.explain_many.corpus import Corpus
from unmask.workflows.explain_many.partial_dependence import PartialDependence
from unmask.workflows.explain_many.result import Explanations

MARKUP = '</style></script><img src=x onerror="alert(1)">[/bold] $\\x$ \x1b[2J\u202e\ud83d'
REASONS = {
    "faithful": "When parts were removed at random, the model's answers moved as these reasons predict.",
    "weak": "The reasons predict some of the model's behaviour, but miss much of it.",
    "unfaithful": "The reasons predict the model's answers no better than shuffled ones.",
    "inconclusive": "There are too few parts to tell good reasons from shuffled ones.",
}


def check(verdict="faithful", **changes):
    rng = np.random.default_rng(0)
    score = {"faithful": 0.94, "weak": 0.55}.get(verdict, -0.08)
    predicted, steps = rng.normal(size=96), np.linspace(0, 1, 9)
    fields = {
        "verdict": verdict,
        "reason": REASONS[verdict],
        "score": score,
        "interval": (score - 0.05, score + 0.03),
        "random": 0.01,
        "random_high": 0.41,
        "ceiling": 0.97,
        "gap": 1.8,
        "curves": {
            "removed": np.arange(9),
            "most_first": 2 - 3 * steps - 2 * np.sin(np.pi * steps),
            "least_first": 2 - 3 * steps + 2 * np.sin(np.pi * steps),
        },
        "predicted": predicted,
        "observed": score * predicted + np.sqrt(1 - score**2) * rng.normal(size=96),
        "residual": 0.0,
        "scale": "log-odds",
        "calls": 112,
    }
    return Check(**fields | changes)


def explanation(values, **changes):
    values = np.asarray(values, dtype=float)
    base = changes.get("base", -1.0)
    fields = {
        "parts": tuple(f"part{index}" for index in range(len(values))),
        "values": values,
        "errors": np.zeros(len(values)),
        "base": base,
        "output": base + values.sum(),
        "target": "yes",
        "prediction": "yes",
        "probabilities": (("yes", 0.88), ("no", 0.12)),
        "scale": "log-odds",
        "method": "shapley",
        "exact": False,
        "calls": 2048,
        "seed": 0,
        "additive": True,
        "unit": "column",
        "removal": "replaced with its values in 100 background rows",
        "model": "Pipeline(HistGradientBoostingClassifier)",
        "settings": {"budget": 2048},
        "check": check(),
    }
    return Explanation(**fields | changes)


def table(**changes):
    row = {
        "age": 52,
        "education": "Masters",
        "marital status": "Married-civ-spouse",
        "occupation": None,
        "hours per week": 32.5,
        "capital gain": 0,
        "union member": True,
        "country": "Côte d'Ivoire",
        "workclass": "Private",
        "sex": "Female",
    }
    fields = {
        "parts": tuple(row),
        "data": tuple(row.values()),
        "errors": np.full(10, 0.03),
        "tried": ({"method": "shapley", "calls": 2048, "verdict": "faithful", "score": 0.94},),
    }
    return explanation([0.9, 1.3, 1.9, -0.35, -0.6, -0.2, 0.05, 0.01, 0.03, -0.04], **fields | changes)


def text(words="What a great movie... if you have no taste.\nI paid $5 and want $4 back.", **changes):
    seen = changes["unseen"][0] if "unseen" in changes else len(words)
    spans = tuple(match.span() for match in re.finditer(r"\S+", words[:seen]))
    fields = {
        "parts": tuple(words[start:end] for start, end in spans),
        "text": words,
        "spans": spans,
        "unit": "word",
        "removal": "deleted from the text",
    }
    values = np.random.default_rng(1).normal(size=len(spans)) ** 3
    return explanation(**{"values": values} | fields | changes)


def regression(values=(41200.0, -18350.0, 9100.0, -420.0), **changes):
    fields = {"target": None, "prediction": None, "probabilities": (), "scale": "raw", "base": 206000.0}
    return explanation(values, **fields | {"check": check(scale="raw")} | changes)


def tensor(shape=(60, 4), **changes):
    values = np.random.default_rng(2).normal(size=shape).ravel() ** 3
    fields = {
        "parts": tuple(str(list(index)) for index in np.ndindex(shape)),
        "shape": shape,
        "unit": "element",
    }
    return regression(values, **fields | {"base": 0.0} | changes)


def marked_up():
    """Markup of every kind in every field that holds users' text."""
    return text(
        f"{MARKUP} fine",
        **dict.fromkeys(("target", "prediction", "model", "unit", "removal", "method", "scale"), MARKUP),
        probabilities=((MARKUP, 0.5), ("b", 0.3), ("c", 0.2)),
        settings={MARKUP: MARKUP},
        tried=({"method": MARKUP},),
        notes=(MARKUP,),
        check=check(reason=MARKUP, notes=(MARKUP,), scale=MARKUP),
    )


def many(inputs=400, **changes):
    """Four columns with planted effects: a rising number with holes, a category, a peak, and noise with an outlier."""
    rng = np.random.default_rng(3)
    data = np.column_stack([rng.normal(50, 10, inputs), rng.integers(3, size=inputs), *rng.random((2, inputs))])
    values = np.column_stack(
        [(data[:, 0] - 50) / 4, data[:, 1] * 2 - 2, 1 - 4 * abs(data[:, 2] - 0.5), rng.normal(0, 0.1, inputs)]
    )
    data[5::20, 0], values[5::20, 0], data[-1, 3] = np.nan, 0.5, 1e9
    grids = np.linspace(30, 70, 11), np.arange(3.0), np.linspace(0, 1, 11)
    effects = (grids[0] - 50) / 4, grids[1] * 2 - 2, 1 - 4 * abs(grids[2] - 0.5)
    curves = [PartialDependence(i, 1, grids[i], np.add.outer(np.arange(20), effects[i])) for i in range(3)]
    values = changes.get("values", values)
    fields = {
        "parts": ("age", "job", "dose", "noise"),
        "values": values,
        "errors": None,
        "base": np.zeros(inputs),
        "output": np.sum(values, axis=-1),
        "labels": ("no", "yes"),
        "targets": np.ones(inputs, dtype=int),
        "predictions": np.ones(inputs, dtype=int),
        "scale": "log-odds",
        "method": "shapley",
        "exact": True,
        "calls": inputs,
        "seed": 0,
        "additive": True,
        "unit": "column",
        "removal": "filled in from the background rows",
        "model": "XGBClassifier",
        "data": data,
        "categories": (None, ("clerk", "cook", "pilot"), None, None),
        "pairs": ((0, 1, 0.25),),
        "pair_rows": min(inputs, 200),
        "checked": (0,),
        "checks": (check(),),
        "dependence": tuple(curves),
        "check": check(),
    }
    return Explanations(**fields | changes)


def corpus(texts, effects, **changes):
    """Each word has the effect that its lower-case form is given."""
    items = [
        text(sentence, values=[effects.get(word.lower(), 0) for word in sentence.split()], **changes)
        for sentence in texts
    ]
    return Corpus(tuple(items), check())
