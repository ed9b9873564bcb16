"""A new kind of input is one folder: `new_kinds/tags`, here made to look as if it stood in `unmask/inputs`."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import unmask
from unmask import inputs
from unmask.inputs.kinds import all_kinds

WEIGHTS = {"promo": 6.0, "urgent": 1.0, "family": -0.5, "work": 0.0, "travel": 0.0, "news": 0.0}
MAIL = frozenset({"promo", "urgent", "family", "work"})


def spam(sets):
    probability = expit([sum(WEIGHTS[tag] for tag in tags) - 3 for tags in sets])
    return np.column_stack([1 - probability, probability])


def mailbox(size):
    rng = np.random.default_rng(0)
    return [frozenset({"work", *(tag for tag in WEIGHTS if rng.random() < 0.5)}) for _ in range(size)]


@pytest.fixture(autouse=True)
def tags_folder(monkeypatch):
    monkeypatch.setattr(inputs, "__path__", [*inputs.__path__, str(Path(__file__).with_name("new_kinds"))])
    all_kinds.cache_clear()
    yield
    all_kinds.cache_clear()


def test_it_is_explained():
    explanation = unmask.explain(spam, MAIL, scale="log-odds")
    assert dict(zip(explanation.parts, explanation.values, strict=True)) == pytest.approx(
        {tag: WEIGHTS[tag] for tag in MAIL}
    )
    assert "promo" in explanation.summary()


def test_many_are_explained_and_methods_compared():
    sets = mailbox(6)
    many = unmask.explain_many(spam, sets, scale="log-odds", target=1)
    for tags, explanation in zip(sets, many, strict=True):
        assert explanation.values == pytest.approx([WEIGHTS[tag] for tag in sorted(tags)], abs=1e-9)
    comparison = unmask.compare(spam, sets, ["shapley", "occlusion"])
    assert comparison.methods[:2] == ("shapley", "occlusion") and "stability" not in comparison.missing


def test_it_gets_counterfactuals():
    result = unmask.counterfactuals(spam, MAIL, count=1)
    assert [change.part for change in result.options[0].changes] == ["promo"]
    assert result.options[0].value == pytest.approx(spam([MAIL - {"promo"}])[0, 0])
    assert "promo" in result.summary()


def test_it_is_audited():
    sets = mailbox(300)
    result = unmask.audit(spam, sets, [int("promo" in tags) for tags in sets])
    assert [finding.subject for finding in result.findings if finding.kind == "shortcut"] == ["promo"]
