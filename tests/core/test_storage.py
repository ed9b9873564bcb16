import base64
import dataclasses
import io
import json
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
import records
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from unmask.core.errors import InputError
from unmask.core.storage import _KINDS, check_destination, load
from unmask.report.terminal import show
from unmask.report.words import flat

#: Results that release 0.1.0 saved. They are never written again.
RELEASED = sorted(Path(__file__).with_name("version-1").glob("*.json"))
VERSION_1 = Path(__file__).with_name("version-1") / "minimal.json"

texts = st.text(st.characters(exclude_categories=()) | st.sampled_from("\ud83d\ude00$"), max_size=6)
labels = texts | st.integers() | st.floats() | st.booleans()
keys = texts | st.sampled_from(["$float", "$text", "$$float"])
anything = st.recursive(labels | st.none(), lambda x: st.lists(x) | st.dictionaries(keys, x), max_leaves=5)
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def exactly(value):
    """A form that tells 1 from 1.0 from True, and a tuple from a list."""
    if dataclasses.is_dataclass(value):
        return type(value), {name: exactly(field) for name, field in vars(value).items()}
    if isinstance(value, dict):
        return {key: exactly(item) for key, item in value.items()}
    return (value.dtype, repr(value.tolist())) if isinstance(value, np.ndarray) else repr(value)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("storage") / "e.json"


@quick
@given(
    st.lists(st.tuples(texts, st.floats(-1e100, 1e100), labels | st.none()), min_size=1, max_size=4),
    labels,
    st.dictionaries(keys, anything, max_size=3),
)
def test_saving_needs_no_pickle_and_round_trips_exactly(file, rows, target, options):
    parts, values, data = zip(*rows, strict=True)
    fields = {"parts": parts, "data": data, "target": target, "probabilities": [(target, 0.5)]}
    result = records.explanation(values, settings=options, errors=[np.inf] * len(rows), **fields)
    assert exactly(load(result.save(file))) == exactly(result)
    json.loads(file.read_text("ascii"), parse_constant=pytest.fail)


@pytest.mark.parametrize("build", [records.text, records.tensor, records.check, records.marked_up])
def test_every_kind_round_trips(file, build):
    assert exactly(load(build().save(file))) == exactly(build())


def without_new_fields(saved, released):
    if isinstance(saved, dict) and isinstance(released, dict):
        return {key: without_new_fields(saved[key], released[key]) for key in released}
    if isinstance(saved, list) and isinstance(released, list):
        return [without_new_fields(*pair) for pair in zip(saved, released, strict=True)]
    return saved


def test_every_released_kind_has_a_file():
    kinds = {json.loads(path.read_text())["kind"] for path in RELEASED}
    assert len(kinds) == 32
    assert kinds <= set(_KINDS)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_file_opens_whole_and_shows(path):
    released, result = json.loads(path.read_text()), load(path)
    assert type(result).__name__ == released["kind"]
    kept = without_new_fields(json.loads(result.to_json()), released)
    assert unpacked(kept) == unpacked(released)
    assert "<h1>" in result.to_html()
    for audience in ("plain", "expert"):
        console = Console(file=io.StringIO(), width=100)
        show(result.page(), console, audience)
        assert flat(result.page().title).split()[0] in console.file.getvalue()
    assert len(result.to_frame().columns)


def unpacked(saved):
    """JSON text with its pictures decompressed, since zlib's builds pack the same bytes differently."""

    def unpack(record):
        if "$raster" not in record:
            return record
        dtype, shape, data = record["$raster"]
        return [dtype, shape, zlib.decompress(base64.b64decode(data)).hex()]

    return json.dumps(json.loads(json.dumps(saved), object_hook=unpack))


def test_version_1_opens():
    e = load(VERSION_1)
    assert (e.parts, e.values.tolist(), e.spans) == (("très", "bon"), [0.5, 1.25], ((0, 4), (5, 8)))
    assert (e.target, e.check.verdict, e.check.interval) == (1, "weak", (0.5, 0.75))
    assert e.settings == {"budget": 64, "limit": np.inf, "sizes": (1, 2)}
    assert "class 1" in e.summary()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (VERSION_1.read_bytes()[:200], "damaged"),
        (pickle.dumps({"a": 1}), "not JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"format": "unmask", "base": NaN}', "NaN"),
        (b'{"cells": []}', "not an unmask result"),
        (b"[1]", "not an unmask result"),
    ],
    ids=["empty", "cut", "pickle", "deep", "nan", "foreign", "list"],
)
def test_other_files_are_refused(file, content, message):
    file.write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(file)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer.*Upgrade"),
        ({"version": "1"}, "version"),
        ({"kind": "os.system"}, "unknown kind"),
        ({"values": [1.0]}, "one number a part"),
        ({"values": ["1", "2"]}, "values"),
        ({"errors": [-1, 0]}, "negative"),
        ({"spans": [[0, 4], [5, 99]]}, "lie in the text"),
        ({"shape": [-1, -2]}, "shape"),
        ({"parts": "ab"}, "parts"),
        ({"check": {"verdict": "faithful"}}, "missing"),
        ({"settings": {"a": json.loads("[" * 50 + "]" * 50)}}, "nested too deeply"),
        ({"surprise": 1}, "surprise"),
    ],
)
def test_inconsistent_files_are_refused(file, change, message):
    file.write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load(file)


@settings(quick, max_examples=200)
@given(st.data(), anything)
def test_a_file_with_any_field_changed_is_refused_or_can_be_shown(file, data, value):
    saved = json.loads(VERSION_1.read_text())
    holder = data.draw(st.sampled_from([saved, saved["check"]]))
    holder[data.draw(st.sampled_from(list(holder)))] = value
    file.write_text(json.dumps(saved))
    try:
        result = load(file)
    except InputError:
        return
    assert "<h1>" in result.to_html()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.json"):
        load(tmp_path / "gone.json")


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.HTML", b"<!doctype"), ("a.Json", b"{"), ("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml")],
)
def test_the_suffix_picks_the_format_in_any_letter_case(tmp_path, name, start):
    records.regression(check=None).save(str(tmp_path / name))
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.pdf", r"\.html, \.json"),
        ("no/a.html", "does not exist"),
        ("taken.html", "folder"),
        ("a" * 300 + ".html", "too long"),
    ],
    ids=["suffix", "no folder", "a folder", "long"],
)
def test_a_bad_destination_is_refused(tmp_path, name, message):
    (tmp_path / "taken.html").mkdir()
    for attempt in (check_destination, records.table().save):
        with pytest.raises(InputError, match=message):
            attempt(tmp_path / name)
