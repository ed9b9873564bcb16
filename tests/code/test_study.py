"""The case study keeps its data's leaks out."""

import re
from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "vulnerability_study")
    return import_module


def test_normalising_hides_names_and_keeps_lines(study):
    normalise = study("normalising").Normaliser({"strcpy", "badSink", "data"})
    source = 'static void good(char *data) { /* FIX:\n */\n strcpy(data, "// safe"); badSink(data[10], "%d", NULL); }'
    assert normalise(source) == ' void FUN1(char *VAR1) { \n\n strcpy(VAR1, "STR"); FUN2(VAR1[10], "%s", NULL); }'


def test_no_family_text_or_telling_name_crosses_the_split(study, shared):
    train, test, _, _ = study("corpora").juliet(shared, 600)
    assert not set(train.group) & set(test.group) and not set(train.key) & set(test.key) and len(test) > 50
    assert not any(re.search(r"bad|good|cwe|flaw|\bstatic\b", code, re.I) for code in [*train.code, *test.code])
    assert all(
        code.split("\n")[line - 1].strip() for code, lines in test[["code", "flaw_lines"]].values for line in lines
    )
