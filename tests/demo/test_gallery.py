"""The demo's gallery, and through it what every kind of result promises."""

import copy
import dataclasses
import json
import random
import re
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch
from rich.console import Console

import unmask
from unmask.cli.main import main
from unmask.core.storage import _KINDS
from unmask.demo import gallery
from unmask.report.terminal import show

every_kind = pytest.mark.parametrize("kind", _KINDS)


def random_state():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002


def links(folder):
    return re.findall(r'<a href="\./([^"]+)"', (folder / "index.html").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo") / "new" / "gallery"


@pytest.fixture(scope="module")
def results(folder):
    for section in gallery.SECTIONS:  # some libraries draw random numbers as they are imported
        import_module(f"{gallery.__name__}.{section.module}")
    before = random_state()
    _, examples = gallery.write(folder)
    assert random_state() == before
    return {example.name: example.result for example in examples}


def of_kind(results, kind):
    matching = [result for result in results.values() if type(result).__name__ == kind]
    assert matching, f"Add a {kind} to the gallery."
    return matching


def same(a, b):
    if type(a) is not type(b):
        return False
    if dataclasses.is_dataclass(a):
        return all(same(getattr(a, field.name), getattr(b, field.name)) for field in dataclasses.fields(a))
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b, equal_nan=True) and (a.dtype == b.dtype or not a.size)
    if isinstance(a, dict):
        return same(tuple(a.items()), tuple(b.items()))
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return a == b or (a != a and b != b)


def test_the_index_links_every_page(results, folder):
    assert links(folder) == [f"{name}.html" for name in results]
    assert {file.name for file in folder.iterdir()} == {"index.html", *links(folder)}
    assert {type(result).__name__ for result in results.values()} == set(_KINDS)
    assert "Left out" not in (folder / "index.html").read_text(encoding="utf-8")


@every_kind
def test_it_shows_in_both_views(results, kind):
    for result in of_kind(results, kind):
        for audience in ("plain", "expert"):
            console = Console(width=80)
            with console.capture() as printed:
                show(result.page(), console, audience)
            assert result.page().view(audience) and printed.get().strip() and result.summary(audience)
        assert str(result) == result.summary() and "<h1>" in result._repr_html_()
        assert repr(result).startswith(f"<{kind}") and len(repr(result)) < 200


@every_kind
def test_it_gives_a_table_and_a_figure(results, kind):
    result = of_kind(results, kind)[0]
    assert isinstance(frame := result.to_frame(), pd.DataFrame) and not frame.empty
    assert result.plot().axes


@every_kind
def test_it_is_frozen_and_loads_back_equal(results, kind, tmp_path):
    for result in of_kind(results, kind):
        names = [field.name for field in dataclasses.fields(result)]
        assert not {"format", "version", "kind"} & set(names), "such a field would overwrite the JSON's envelope"
        assert json.loads(result.to_json())["kind"] == kind
        loaded = unmask.load(result.save(tmp_path / "result.json"))
        assert same(loaded, result) and same(copy.deepcopy(result), result)
        assert loaded.to_html() == result.to_html()
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(result, names[0], None)


def test_the_pages_find_what_was_planted(results):
    def strongest(name):
        return results[name].parts[results[name].values.argmax()]

    assert strongest("table") == "Missed payments" and strongest("text") in ("superb", "sharp", "lovely")
    assert "strcpy" in strongest("code") and "Ada" in strongest("sources")
    assert (results["image"].target, results["graph"].target) == ("boat", "toxic")
    assert results["check"].verdict == "unfaithful" and results["fooling"].hidden == ("Housing",)
    assert "fanzone24" in results["audit"].findings[0].subject
    assert list(results["memorized"].memorized) == [True, False]


def test_the_command_names_what_is_left_out(monkeypatch, tmp_path, capsys):
    sections = [section for section in gallery.SECTIONS if section.extra in ("code", "graph")]
    monkeypatch.setattr(gallery, "SECTIONS", sections)
    monkeypatch.setattr(gallery, "find_spec", lambda name: name != "torch_geometric")
    assert main(["demo", "--gallery", str(tmp_path)]) == 0
    out, err = capsys.readouterr()
    assert links(tmp_path) == ["code.html"] and "index.html" in err
    for text in (out, (tmp_path / "index.html").read_text(encoding="utf-8")):
        assert "Graphs" in text and ".[graph]" in text and ".[code]" not in text


@pytest.mark.parametrize(("more", "message"), [([], "Cannot make the folder"), (["--json"], "does not go with")])
def test_bad_requests_are_refused(tmp_path, capsys, more, message):
    (tmp_path / "file").write_text("mine")
    assert main(["demo", "--gallery", str(tmp_path / "file"), *more]) == 2
    assert message in capsys.readouterr().err and (tmp_path / "file").read_text() == "mine"
