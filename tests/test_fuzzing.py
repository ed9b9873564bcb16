"""Whatever our parsers are given, they return something usable or an UnmaskError.

Formulas, ELIZA's scripts and source code are fuzzed beside their other tests.
"""

import json
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest
import records
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import unmask
from unmask.cli.commands.counterfactuals import ConstraintOptions
from unmask.cli.options import ExplainOptions, parse_regions
from unmask.core.schema import Column, Schema
from unmask.readers.options import ReadOptions
from unmask.readers.table import read_table
from unmask.readers.texts import read_texts, text_at


def pieces(*choices, most=12):
    return st.lists(st.sampled_from(choices) | st.text(max_size=1), max_size=most).map("".join)


CELLS = pieces(
    *"01.,-+/:eE()%$€'TZ²٣ ",
    *("12", "2024", "999", "inf", "NA", "TRUE", "Jan", "PM", "UTC", "+01:00", "1e999", "01/02/2024"),
    *("9" * 30, "2024-02-29", "0001-01-01", " 23:59"),
    most=5,
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | CELLS | st.sampled_from([0, -1, 10**12, 10**400, 1e308]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "A", "b", ""]), inner),
    max_leaves=4,
)
SCHEMAS = st.sampled_from(
    [
        None,
        Schema((Column("a"),)),
        Schema((Column("a", "number"), Column("b", "text"))),
        Schema((Column("a", "category"),)),
        Schema((Column("a", "category", ("1", "NA", 12)),)),
    ]
)
OPTIONS = st.builds(
    ReadOptions, header=st.sampled_from([None, None, True, False]), decimal=st.sampled_from([None, None, ","])
)
thorough = settings(max_examples=100)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing")


def read_or_refuse(file, content, schema, options):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with suppress(unmask.InputError):
        table = read_table(file, schema, options)
        assert len(table.frame) == len(table.grid.lines) > 0
        assert schema is None or table.frame.shape[1] == len(schema.columns)
    with suppress(unmask.InputError):
        assert text_at(*read_texts(file, None, options), 0).strip()


@thorough
@given(pieces(*'ab1,;\t|"# \r\n\ufeff', "a,b\n", "1,2\n", "Total", "sep=;\n", most=25), SCHEMAS, OPTIONS)
def test_any_layout_of_delimited_text(folder, text, schema, options):
    read_or_refuse(folder / "a.csv", text, schema, options)


@thorough
@given(st.lists(CELLS, min_size=1, max_size=3), SCHEMAS, OPTIONS)
def test_any_spelling_of_cells(folder, cells, schema, options):
    read_or_refuse(folder / "a.csv", pd.DataFrame({"a": cells, "b": "x"}).to_csv(index=False), schema, options)


@thorough
@given(st.lists(st.fixed_dictionaries({"a": VALUES, "b": CELLS}) | VALUES, max_size=3), st.booleans(), SCHEMAS)
def test_any_json_records(folder, rows, listed, schema):
    text = json.dumps(rows) if listed else "\n".join(map(json.dumps, rows))
    read_or_refuse(folder / "a.json", text, schema, ReadOptions())


@given(
    st.sampled_from([b"", b"PK\x03\x04", b"PAR1", b"\x1f\x8b\x08", b"\xd0\xcf\x11\xe0"]),
    st.binary(max_size=40),
    st.sampled_from(["csv", "csv.gz", "jsonl", "xlsx", "parquet"]),
)
def test_any_bytes_under_any_name(folder, start, rest, suffix):
    read_or_refuse(folder / f"a.{suffix}", start + rest + start, None, ReadOptions())


@given(pieces(*"a=:,x-.1 ²", "nan", "2024-01-01"))
def test_any_option(text):
    with suppress(unmask.InputError):
        assert all(map(all, ExplainOptions(groups=[text]).arguments()["parts"].values()))
    with suppress(unmask.InputError):
        assert all(len(span) == 2 for span in ConstraintOptions(ranges=[text]).arguments()["ranges"].values())
    with suppress(unmask.InputError):
        assert np.size(parse_regions(text, True)) <= 2


ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3)).round(2), columns=["a", "b", "c"])
LABELS = (ROWS.a + ROWS.b * ROWS.c > 0).astype(int)
LINEAR = LogisticRegression().fit(ROWS, LABELS)


def brightness(images):
    return [np.asarray(image)[:4].mean() for image in images]


def picture():
    pixels = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8)
    return unmask.explain(brightness, Image.fromarray(pixels), parts=(2, 2))


RESULTS = {
    "text": records.text,
    "tensor": records.tensor,
    "picture": picture,
    "many": lambda: records.many(6),
    "comparison": lambda: unmask.compare(LINEAR, ROWS, ["occlusion"], ROWS[:4], count=3),
    "audit": lambda: unmask.audit(LINEAR, ROWS, LABELS, budget=500),
    "counterfactuals": lambda: unmask.counterfactuals(LINEAR, ROWS[:1], ROWS, count=1, prove=False),
    "influence": lambda: unmask.influence(LINEAR, (ROWS, LABELS), ROWS[:1], check=False),
    "fooling": lambda: unmask.fooling(LINEAR, ROWS),
    "trace": lambda: unmask.glassbox.trace(DecisionTreeClassifier(random_state=0).fit(ROWS, LABELS), ROWS[:1]),
    "reply": lambda: unmask.glassbox.Eliza().reply("My code is stuck"),
}


@cache
def saved(kind):
    return RESULTS[kind]().to_json()


@pytest.mark.parametrize("kind", RESULTS)
@settings(max_examples=25)
@given(data=st.data())
def test_a_saved_result_changed_at_any_depth_is_refused_or_can_be_shown(folder, kind, data):
    holder = result = json.loads(saved(kind))
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 3))):
            break
        holder = holder[key]
    if data.draw(st.booleans()):
        del holder[key]
    else:
        holder[key] = data.draw(st.sampled_from([0, -1, 99, 10**12, [], "", None]) | VALUES)
    (file := folder / "result.json").write_text(json.dumps(result))
    try:
        loaded = unmask.load(file)
    except unmask.InputError:
        return
    assert "<h1>" in loaded.to_html() and loaded.summary("expert")


@given(st.sampled_from(["uint8", "float32", "object", 1]), VALUES, st.sampled_from(["", "eJxjAAAAAQAB", "é", 1]))
def test_any_packed_picture(folder, kind, shape, packed):
    (file := folder / "picture.json").write_text(json.dumps({"$raster": [kind, shape, packed]}))
    with pytest.raises(unmask.InputError):
        unmask.load(file)
