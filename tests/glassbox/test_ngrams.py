import gzip
import json
from collections import Counter
from unicodedata import normalize

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unmask
from unmask.cli.main import main
from unmask.core.errors import InputError
from unmask.glassbox import NGrams
from unmask.glassbox.ngrams import index
from unmask.report.blocks import Plot
from unmask.report.plot_layout import PlotLayout

TALE = "the cat sat on the mat.\nthe cat ate the rat,\nand the dog sat on the cat."
# Letters of one to four bytes that share their first ones, and words that are each other's openings.
PIECES = {"letter": ["a", "\0", " ", "é", "è", "中", "😀", "\ud800"], "word": ["a", "ab", "é", ",", "中", "\1", "it's"]}


@st.composite
def cases(draw):
    """A unit, documents and a query as tuples of units, and how to join those into a text."""
    unit = draw(st.sampled_from(list(PIECES)))
    pieces = st.sampled_from(draw(st.lists(st.sampled_from(PIECES[unit]), min_size=1, max_size=3)))
    run = st.lists(pieces, min_size=1, max_size=25).map(tuple)
    documents = [draw(run), *draw(st.lists(run | st.just(()), max_size=3))]
    gap = draw(st.sampled_from([" ", "\n  "])) if unit == "word" else ""
    return NGrams(dict(enumerate(map(gap.join, documents))), unit), documents, draw(run), gap.join


def grams(documents, n):
    return Counter(document[at : at + n] for document in documents for at in range(len(document) - n + 1))


@given(cases(), st.integers(1, 4))
def test_counts_and_places_equal_a_scan(case, n):
    model, documents, query, join = case
    phrase, places = query[:n], model.find(join(query[:n]), 1000)
    assert len(model) == sum(map(len, documents))
    assert model.count(join(phrase)) == grams(documents, len(phrase))[phrase] == len(set(places))
    for place in places:
        text = join(documents[place.document])
        assert text[place.start : place.end] == join(phrase)
        assert place.line == 1 + text.count("\n", 0, place.start)


@given(cases(), st.none() | st.integers(1, 4))
def test_next_units_follow_the_longest_ending(case, n):
    model, documents, query, join = case
    size = max(k for k in range(min(len(query) + 1, n or 99)) if not k or grams(documents, k)[query[-k:]])
    ended = grams([(*document, "") for document in documents] if size else documents, size + 1)
    expected = {gram[-1]: times for gram, times in ended.items() if gram[:-1] == query[len(query) - size :]}
    result = model.next_units(join(query), n)
    assert (result.n, dict(zip(result.units, result.counts, strict=True))) == (size + 1, expected)
    assert result.probabilities == pytest.approx(result.counts / sum(expected.values()))


@given(cases(), st.integers(1, 5))
def test_provenance_equals_a_scan(case, least):
    model, documents, query, join = case
    held = {gram for n in range(1, 26) for gram in grams(documents, n)}
    matches = [(a, b) for b in range(len(query) + 1) for a in range(b) if query[a:b] in held]
    copied = {at for a, b in matches if b - a >= least for at in range(a, b)}
    result, spans = model.provenance(join(query), least), model.spans(join(query))
    assert result.copied == len(copied) / len(query)
    assert result.longest == max((b - a for a, b in matches), default=0)
    assert {at for at, (a, b) in enumerate(spans) if any(s <= a and b <= e for s, e in result.spans)} == copied
    for copy, passage in zip(result.copies, result.passages, strict=True):
        source = copy.sources[0]
        assert join(documents[source.document])[source.start : source.end] == passage
    assert not copied or max(copy.length for copy in result.copies) == result.longest


@given(cases())
def test_coverage_equals_a_scan(case):
    model, documents, query, join = case
    internal, other = model.coverage(max_n=6), model.coverage(join(query), 6)
    tables = [table for n in range(1, 7) if (table := grams(documents, n))]
    assert internal.distinct.tolist() == list(map(len, tables))
    assert internal.shares.tolist() == [sum(c for c in table.values() if c > 1) / table.total() for table in tables]
    asked = [(grams([query], n), grams(documents, n)) for n in range(1, min(6, len(query)) + 1)]
    assert other.shares.tolist() == [sum(c for g, c in a.items() if g in b) / a.total() for a, b in asked]


@pytest.mark.parametrize("unit", ["word", "letter"])
def test_where_the_corpus_is_cut_for_reading_changes_nothing(unit, monkeypatch):
    text = "it's né\n\n   中文 rock'n'roll, 'tis " * 9
    whole = NGrams(text, unit)
    monkeypatch.setattr(index, "_CHUNK", 2)
    cut = NGrams(text, unit)
    assert len(cut) == len(whole)
    assert cut.find("rock'n'roll,") == whole.find("rock'n'roll,") != ()


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.75), (0.5, 0.9), (0, 1), (1e9, 0.5)])
def test_sampling_follows_the_tempered_counts(temperature, share):
    model = NGrams("aaab", "letter")
    assert model.next_units(temperature=temperature).probability("a") == pytest.approx(share)
    written = model.generate(length=1000, n=1, temperature=temperature).text
    assert written.count("a") / 1000 == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize("seed", range(4))
def test_written_words_are_those_drawn_and_every_ngram_is_in_the_corpus(seed):
    model = NGrams((TALE + " a' 'b a'b ") * 2)
    for n in (1, 2, 3):
        written = model.generate(length=40, n=n, seed=seed)
        assert [written.text[a:b] for a, b in model.spans(written.text)] == [s.unit for s in written.steps if s.unit]
        assert written.length < n or model.provenance(written.text, n).copied == 1
        assert written.text == model.generate(length=40, n=n, seed=seed).text


def test_a_long_context_copies_to_the_end_with_the_line_breaks():
    written = NGrams(TALE).generate("the cat ate", n=9)
    assert written.text == " the rat,\nand the dog sat on the cat."
    assert (written.new, written.steps[-1].unit) == (0, "")
    assert "Nothing was written" in NGrams(TALE).generate("on the cat.", n=9).summary()


def test_a_text_shorter_than_a_span_is_not_called_new():
    assert NGrams(TALE).provenance("the dog sat").copied == 1
    assert NGrams(TALE).provenance("the dog ate").copied == 0


def test_results_save_and_load_and_text_stays_text(tmp_path):
    model = NGrams({"<b>name": TALE + " <script>x\x1b"}, "letter")
    results = model.provenance("<script>x\x1b"), model.next_units("z<script>"), model.coverage(), model.generate()
    for result in results:
        assert unmask.load(result.save(tmp_path / "a.json")).summary("expert") == result.summary("expert")
        assert not any(markup in result.to_html() for markup in ("<script>", "<b>name", "\x1b"))
        assert len(result.to_frame().columns) > 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NGrams(" \n"), "no words"),
        (lambda: NGrams([]), "no words"),
        (lambda: NGrams(b"a"), "not a bytes"),
        (lambda: NGrams(["a", np.nan]), "Document 1"),
        (lambda: NGrams(TALE.split()), "single words"),
        (lambda: NGrams(["Well,", "it's", "self-made."]), "single words"),
        (lambda: NGrams(list(TALE), "letter"), "single letters"),
        (lambda: NGrams(TALE).next_units("the").probability("cat sat"), "not one word"),
        (lambda: NGrams(TALE, "letter").next_units("the").probability(" c"), "not one letter"),
        (lambda: NGrams("a", "token"), "'word' or 'letter'"),
        (lambda: NGrams("a").count(" "), "no words"),
        (lambda: NGrams("a").count(["a"]), "one string"),
        (lambda: NGrams("a").next_units("a", 0), "n must"),
        (lambda: NGrams("a").generate(temperature=np.nan), "temperature"),
        (lambda: NGrams("a").provenance("a" * 2_000_001), "limit"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_the_commands(tmp_path, capsys):
    (file := tmp_path / "tale.txt.gz").write_bytes(gzip.compress(TALE.replace("\n", "\r\n").encode()))
    (table := tmp_path / "rows.csv").write_text("id,body\n1,the cat sat\n2,sat the cat\n")

    def run(*arguments):
        assert not main(["glassbox", *map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    assert run("count", file, "--text", "the cat")[0]["count"] == 3
    assert run("count", table, "--column", "body", "--text", "sat sat")[0]["count"] == 0
    assert run("next", file, "--text", "sat", "-n", 2)["units"] == ["on"]
    assert run("generate", file, "--text", "the dog", "--length", 2)["text"] == " sat on"
    assert run("coverage", file, "--text", "the cat flew")["seen"] == [2, 1, 0]
    assert (
        run("provenance", file, "--text", "the rat,\nand", "--unit", "letter")["copies"][0]["sources"][0]["line"] == 2
    )
    assert main(["glassbox", "provenance", str(file)]) == main(["glassbox", "coverage", str(table)]) == 2
    assert "--column" in capsys.readouterr().err


def test_memorized_looks_its_passages_up(tmp_path):
    pytest.importorskip("transformers")
    from tiny_language_models import tiny

    (model, reader), text = tiny(), "Quick zebras vex John, who hid my jade box"
    import torch

    ids, optimiser = torch.tensor([reader(text).input_ids]), torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimiser.step()
    corpus = NGrams({"book": f"{TALE}\n{text}\n{text}"})
    result = unmask.llm.memorized((model, reader), [text, "the cat ate the rat", "no such words"], 8, corpus)
    assert [(recall.memorized, recall.occurrences) for recall in result] == [(True, 2), (False, 1), (False, 0)]
    assert "book, line 4" in unmask.load(result.save(tmp_path / "a.json")).summary("expert")
    with pytest.raises(InputError, match="NGrams"):
        unmask.llm.memorized((model, reader), text, corpus=TALE)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_copy_is_found_however_its_accents_quotes_and_lines_were_saved(end):
    typed = '"Hélène didn\'t go," がく said of the café'
    saved = normalize("NFD", "“Hélène didn’t go,” がく said of the café")
    text = "\ufeff" + f"filler{end}" * 999 + saved + end
    corpus = NGrams(text)
    result = corpus.provenance(typed)
    source = result.copies[0].sources[0]
    assert (result.copied, source.line, text[source.start : source.end]) == (1, 1000, saved)
    assert corpus.next_units("Hélène").probability("didn’t") == 1 and len(corpus) == 999 + 12


def test_the_name_of_a_file_is_not_taken_for_its_text(tmp_path):
    (file := tmp_path / "tale.txt").write_text(TALE)
    for corpus in (str(file), [str(file)], [file]):
        with pytest.raises(InputError, match="read_text"):
            NGrams(corpus)


def test_the_figure_of_a_provenance_marks_the_copy_and_names_its_source():
    result = NGrams({"tale": TALE}).provenance("They say the cat ate the rat, sadly", 4)
    axes = next(panel for panel in result.plot().axes if panel.patches)
    assert [text.get_text() for text in axes.texts] == ["They say ", "the cat ate the rat,", " sadly"]
    assert [(patch.get_x(), patch.get_width()) for patch in axes.patches] == [(9, 20)]
    assert "tale, line 2" in [text.get_text() for axes in result.plot().axes for text in axes.texts]
    assert "weak ones" not in str(result)


def test_the_figure_of_a_long_text_wraps_it_and_keeps_the_copy():
    result = NGrams(TALE).provenance("new\n" * 150 + "x" * 300 + " word" * 90 + " " + TALE + "\nnew" * 100)
    axes = next(panel for panel in result.plot().axes if panel.patches)
    assert all(text.get_position()[0] + len(text.get_text()) <= axes.get_xlim()[1] for text in axes.texts)
    assert len(axes.patches) == 3 and "more lines" in axes.texts[0].get_text() and axes.get_ylim()[0] < 45


def test_a_copy_is_found_in_a_script_without_spaces():
    copied = "วันนี้อากาศดีมากเราไปเที่ยวทะเล"
    provenance = unmask.glassbox.NGrams("เขาบอกว่า" + copied + "กันเถอะ").provenance("ฉันคิด" + copied + "ได้")
    assert provenance.passages == (copied,)


def test_a_tie_for_the_next_word_is_stated():
    assert "tied with 1 other" in unmask.glassbox.NGrams("a b a c").next_units("a").summary()


def test_short_documents_are_not_taken_for_the_pieces_of_one_text():
    assert NGrams(["emma", "ava"], "letter").count("a") == 3
    assert NGrams(["今天下雨", "明天下雪"]).count("天下") == 2
    assert NGrams({1: "yes", 2: "yes"}).count("yes") == NGrams(["yes", "yes sir"]).count("yes") == 2


def test_the_space_around_a_word_does_not_change_its_probability():
    after = NGrams("the cat saw the dog").next_units("the")
    assert after.probability(" cat") == after.probability("cat") == 0.5


def test_a_percent_axis_runs_from_0_to_100():
    text = "the cat sat on the mat by the door"
    model = unmask.glassbox.NGrams([text, text])
    for result in model.coverage(max_n=3), model.provenance(text):
        (plot,) = (block for block in result.page().blocks if isinstance(block, Plot))
        assert [label for _, label in PlotLayout(plot).y_ticks] == ["0", "50", "100"]
