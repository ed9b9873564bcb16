import io
import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unmask
from unmask.cli.main import main
from unmask.core.errors import InputError
from unmask.glassbox import Eliza
from unmask.glassbox.eliza.matching import decompose, memory_index
from unmask.glassbox.eliza.script import Pattern

fuzz = settings(max_examples=200, deadline=None, derandomize=True)
NONE = "(NONE ((0) (GO ON)))"


def test_the_published_dialogue(shared):
    eliza = Eliza(shared / "eliza" / "doctor_1966.txt")
    turns = [json.loads(line) for line in (shared / "eliza" / "dialogue_1966.jsonl").read_text().splitlines()]
    assert len(turns) == 15
    assert [eliza.reply(turn["user"]).text for turn in turns] == [turn["eliza"] for turn in turns]


def test_the_hash():
    assert [memory_index(word) for word in ("HERE", "KIDS", "TIME", "PURPOSE")] == [3, 1, 0, 1]


def test_ranks_clauses_turns_and_jumps():
    eliza = Eliza(f"(HI) (A ((0) (A1 1) (NEWKEY))) (B = C 2 ((0 C 1 0) (PRE (3 3) (=A))) (=D)) (D ((0) (DEE))) {NONE}")
    remarks = ["x, a b y but z", "a d", "a b", "none"]
    assert [eliza.reply(text).text for text in remarks] == ["A1 Y Y", "DEE", "DEE", "GO ON"]


def test_a_memory_returns_on_the_fourth_count():
    eliza = Eliza()
    first = eliza.reply("Well, my model is slow.")
    assert (first.keyword, first.text) == ("MY", "WHAT IS YOUR MODEL MEANT TO DO?")
    assert eliza.reply("hm").keyword == "NONE"
    third = eliza.reply("hm")
    assert (third.text, third.memory) == (first.memory[0], ())


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ("(A ((0) (B)", "never closed"),
        ("(A ((0) (B))))", "outside any list"),
        ("(A ((0) (B 2)))", "part 2"),
        ("(A (=B))", "not a keyword"),
        ("(A (((/T)) (B)))", "no word has that tag"),
        ("(A ((0)))", "pattern and its replies"),
        ("(MEMORY A (0 = B))", "four lists"),
        (NONE, "already has"),
    ],
)
def test_a_malformed_script_names_its_line(rule, problem):
    with pytest.raises(InputError, match=f"line 4: .*{problem}"):
        Eliza(f"(HI) ; a comment (\n{NONE}\n\n{rule}")


@pytest.mark.parametrize("rule", ["(A (=A))", "(A ((0) (PRE (1 1) (=A))))"])
def test_a_script_that_loops_is_stopped(rule):
    with pytest.raises(InputError, match="circles"):
        Eliza(f"(HI) {rule} {NONE}").reply("a")


ATOMS = st.sampled_from(
    ["A", "B", "0", "1", "9", "=", "*", "/T", "DLIST", "PRE", "NEWKEY", "MEMORY", "(0)", "(=A)", "²"]
)
LISTS = st.recursive(ATOMS, lambda inner: st.lists(inner, max_size=4).map(lambda items: f"({' '.join(items)})"))


@fuzz
@given(st.one_of(st.text(), LISTS, LISTS.map("(A {})".format), LISTS.map("(A ((0 A 0) {}))".format)))
def test_any_script_works_or_is_refused_with_a_line(rules):
    try:
        assert Eliza(f"(HI)\n{NONE}\n{rules}").reply("b a b").steps
    except InputError as error:
        assert "line " in str(error) or "circles" in str(error)


@fuzz
@given(st.lists(st.sampled_from([0, 1, 2, "A", "B"]), min_size=1, max_size=4), st.text("AB", max_size=5))
def test_patterns_match_like_a_search_of_every_split(elements, words):
    def splits():
        for cuts in itertools.combinations_with_replacement(range(len(words) + 1), len(elements) - 1):
            parts = [words[start:end] for start, end in itertools.pairwise((0, *cuts, len(words)))]
            if all(element in (0, len(part), part) for element, part in zip(elements, parts, strict=True)):
                yield list(map(list, parts))

    pattern = Pattern(tuple(element if isinstance(element, int) else frozenset(element) for element in elements), "")
    assert decompose(pattern, words, {}) == next(splits(), None)


def test_a_reply_saves_and_keeps_text_as_text(tmp_path):
    reply = Eliza().reply("my <script>\x1b[31m broke")
    assert "<SCRIPT>" not in reply.to_html() and "\x1b" not in reply.to_html() + reply.summary("expert")
    assert unmask.load(reply.save(tmp_path / "reply.json")).steps == reply.steps


def test_the_chat(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("I’m stuck\n\nquit\nhello\n"))
    assert main(["glassbox", "eliza"]) == 0
    shown = capsys.readouterr().out
    assert "Pattern" in shown and shown.endswith("JUST BEFORE YOU FELT STUCK?\n")
