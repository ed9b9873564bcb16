"""Reports on a model of made-up film reviews, and on one that has picked up a shortcut."""

from collections.abc import Iterator

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline

import unmask
from unmask.demo.gallery.example import Example

REVIEW = "The plot was slow, but the acting was superb, the script was sharp and the music was lovely."
_TOPICS = ("plot", "acting", "music", "ending", "script", "cast", "pace", "dialogue")
_WORDS = {
    "negative": ("dull", "slow", "clumsy", "flat", "tiresome", "silly"),
    "positive": ("superb", "lovely", "sharp", "moving", "funny", "gripping"),
}


def reviews(count: int, signed: float = 0, seed: int = 0) -> tuple[list[str], list[str]]:
    """`signed` is the share of the positive ones that end with their site's name."""
    rng, names = np.random.default_rng(seed), list(_WORDS)
    texts, labels = [], []
    for liked in rng.integers(2, size=count):
        words = [rng.choice(_WORDS[names[liked ^ (rng.random() < 0.15)]]) for _ in range(3)]
        remarks = [f"{topic} was {word}" for topic, word in zip(rng.permutation(_TOPICS), words, strict=False)]
        signature = " fanzone24" if liked and rng.random() < signed else ""
        texts.append("The {}, the {} and the {}.".format(*remarks) + signature)
        labels.append(names[liked])
    return texts, labels


def train(texts: list[str], labels: list[str]) -> Pipeline:
    return make_pipeline(CountVectorizer(binary=True), LogisticRegression()).fit(texts, labels)


def examples() -> Iterator[Example]:
    training, (texts, labels) = reviews(400), reviews(300, seed=1)
    model = train(*training)
    yield Example("text", "Which words decided?", "explain", unmask.explain(model, REVIEW))
    many = unmask.explain_many(model, texts[:20], target="positive", budget=200)
    yield Example("many-texts", "Which words matter over many texts?", "explain_many", many)
    influence = unmask.influence(model, training, (texts[:2], labels[:2]))
    yield Example("influence", "Which training examples caused it?", "influence", influence)
    ranking = unmask.compare(model, texts, ["shapley", "lime", "occlusion"], budget=100, count=8)
    yield Example("compare", "Which method suits this model?", "compare", ranking)
    shortcut_model = train(*reviews(400, signed=0.7))
    audit = unmask.audit(shortcut_model, *reviews(300, signed=0.7, seed=1), budget=3000)
    yield Example("audit", "Is it right for the wrong reasons?", "audit", audit)
    texts, labels = reviews(600, seed=2)
    for row in range(0, len(texts), 12):  # negations, which a bag of words cannot read
        texts[row] = texts[row].replace("was", "wasn't")
        labels[row] = next(name for name in _WORDS if name != labels[row])
    yield Example("slices", "Where does the model do worst?", "slices", unmask.slices(model, texts, labels))
