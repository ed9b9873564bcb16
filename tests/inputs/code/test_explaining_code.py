"""Code through every workflow, with planted answers."""

import io
import json
import re

import numpy as np
import pytest
from rich.console import Console
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unmask
from unmask import Code, InputError
from unmask.cli.main import main
from unmask.inputs.kinds import make_parts
from unmask.readers.labelled import read_labelled
from unmask.readers.options import ReadOptions
from unmask.report.terminal import show

pytest.importorskip("tree_sitter")

SOURCE = "void f(char *s) {\r\n\tchar b[8]; // <b>é\x1b[2J\r\n\r\n\t/*😀*/ strcpy(b, s);\r\n\tcheck(b);\r\n}\r\n"


def detector(texts):
    return np.array([3.0 * ("strcpy" in text) - ("check" in text) for text in texts])


def programs(count, leak):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=count)
    names = [("good", "bad")[label if leak else rng.integers(2)] for label in labels]
    calls = [("strncpy", "strcpy")[rng.integers(2) if leak else label] for label in labels]
    made = enumerate(zip(names, calls, strict=True))
    return [
        Code(f"void f(char *{n}) {{\n  int k = {i};\n  {c}(b, {n});\n  g(k);\n}}", "c") for i, (n, c) in made
    ], labels


def fitted(codes, labels):
    return make_pipeline(CountVectorizer(), LogisticRegression()).fit([code.source for code in codes], labels)


@pytest.mark.parametrize(
    ("unit", "part"), [(None, "/*😀*/ strcpy(b, s);"), ("statement", "strcpy(b, s);"), ("token", "strcpy")]
)
def test_the_planted_call_gets_its_whole_effect(unit, part):
    e = unmask.explain(detector, Code(SOURCE, "c"), parts=unit, budget=600)
    top = e.values.argmax()
    assert (e.parts[top], e.data[top]) == (part, "line 4") and e.values[top] == pytest.approx(3, abs=0.01)
    assert unmask.check(detector, Code(SOURCE, "c"), e).score > 0.95


def test_deletion_keeps_indentation_and_fuses_nothing():
    parts = make_parts(unmask.wrap(detector), Code("if a:\n    b = c-d-e\nf(g)", "python"), None, "token")

    def without(*gone):
        return parts.build(~np.isin(parts.labels, gone)[None], None)[0]

    assert without() == "if a:\n    b = c-d-e\nf(g)"
    assert without("b", "d", "g") == "if a:\n    = c- -e\nf()"
    assert without("b", "=", "c", "-", "d", "e", "f") == "if a:\n(g)"


def test_every_view_shows_numbered_lines_and_text_stays_text(tmp_path):
    e = unmask.load(unmask.explain(detector, Code(SOURCE, "c")).save(tmp_path / "e.json"))
    page, console = e.to_html(), Console(record=True, width=80, file=io.StringIO())
    assert re.search(r'data-sign="\+\+\+" data-line="4"', page) and "<b>é" not in page and "\x1b" not in page
    show(e.page(), console)
    assert "+++ 4 │     /*😀*/ strcpy(b, s);\n  - 5 │     check(b);" in console.export_text()
    assert "+++ 4" in [text.get_text() for axes in e.plot().axes for text in axes.texts]


def test_a_long_file_shows_the_lines_that_matter():
    source = "".join(f"step({n});\n" for n in range(300)).replace("step(200)", "x = 1; " * 200 + "strcpy(a, b)")
    e = unmask.explain(detector, Code(source, "c"), parts="statement", method="occlusion", check=False)
    (block,) = [block for block in e.page().blocks if hasattr(block, "digits")]
    lines = list(block.lines())
    ((number, runs),) = [(number, runs) for number, _, runs in lines if any(run.value for run in runs)]
    assert number == 201 and len(lines) < 40 and sum(len(run.text) for run in runs) < 410


def test_sarif_places_results_as_an_editor_counts(tmp_path):
    e = unmask.explain(detector, Code(SOURCE, "c", path="src/a b.c"), parts="statement")
    log = json.loads(e.save(tmp_path / "e.sarif").read_text())
    assert log == json.loads(e.to_sarif()) and log["version"] == "2.1.0"
    (result,) = log["runs"][0]["results"]
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"] == {"uri": "src/a%20b.c", "index": 0}
    corners = {"startLine": 4, "startColumn": 9, "endLine": 4, "endColumn": 22}  # the emoji is two UTF-16 units
    assert place["region"] == corners | {"snippet": {"text": "strcpy(b, s);"}}
    with pytest.raises(InputError, match="source code"):
        unmask.explain(detector, "plain strcpy").save(tmp_path / "text.sarif")


def test_many_and_compare_on_a_pipeline(tmp_path):
    codes, labels = programs(60, leak=False)
    model = fitted(codes, labels)
    many = unmask.explain_many(model, codes[:6])
    assert all("strcpy" in e.parts[e.values.argmax()] for e, flawed in zip(many, labels, strict=False) if flawed)
    assert len(json.loads(many.save(tmp_path / "all.sarif").read_text())["runs"][0]["artifacts"]) == 6
    compared = unmask.compare(model, codes[:12], ["occlusion"])
    assert compared.table.notna().all(axis=None) and compared.recommended == ("occlusion",)
    assert compared.tests.loc["occlusion", ["deduction", "augmentation", "synthetic"]].notna().all()


def test_lrp_through_a_tokenizer_equals_the_exact_values():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    inner = Tokenizer(models.WordLevel({"?": 0, "strcpy": 1, "check": 2}, "?"))
    inner.pre_tokenizer = pre_tokenizers.Whitespace()
    network = torch.nn.EmbeddingBag.from_pretrained(torch.tensor([[0.0], [3.0], [-1.0]]), mode="sum")
    pair = unmask.wrap((network, transformers.PreTrainedTokenizerFast(tokenizer_object=inner)), output="raw")
    for method in ("lrp", "gradient_x_input", "shapley"):
        assert unmask.explain(pair, Code(SOURCE, "c"), method=method).values == pytest.approx([0, 0, 3, -1, 0])


@pytest.fixture(scope="module")
def counter():
    """A graph network that counts, twice, each node called strcpy: in itself and in its parent."""
    torch, nn = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")

    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.GraphConv(1, 2, bias=False)
            for linear in (self.layer.lin_rel, self.layer.lin_root):
                linear.weight.data = torch.tensor([[0.0], [1.0]])

        def forward(self, x, edge_index, batch):
            return nn.global_add_pool(self.layer(x, edge_index), batch) + torch.tensor([1.0, 0.0])

    return Counter()


def marked(source):
    return Code(source, "c", features=lambda nodes: [[float(node.text == "strcpy")] for node in nodes])


@pytest.mark.parametrize("method", ["shapley", "lrp", "integrated_gradients", "gnn_lrp"])
def test_a_graph_models_relevance_lands_on_the_line(counter, method):
    e = unmask.explain(counter, marked(SOURCE), method=method)
    assert e.data == ("line 1", "line 2", "line 4", "line 5") and e.values == pytest.approx([0, 0, 2, 0], abs=1e-3)
    assert 'data-line="4"' in e.to_html()


def test_compare_and_audit_on_a_graph_model(counter):
    codes, labels = programs(24, leak=False)
    codes = [marked(code.source) for code in codes]
    compared = unmask.compare(unmask.wrap(counter, output="logits"), codes, ["lrp", "gnn_lrp"], count=8)
    assert not compared.skipped and compared.table.notna().all(axis=None)
    assert len(unmask.explain_many(counter, codes[:3], method="pg_explainer", check=False)) == 3
    audit = unmask.audit(counter, codes, labels, budget=500)
    assert audit.performance.value == 1 and audit.tested["renaming"].count(" for 0% of ") == 3


@pytest.mark.parametrize("leak", [True, False])
def test_the_audit_catches_a_model_that_reads_names(leak):
    codes, labels = programs(300, leak)
    audit = unmask.audit(fitted(codes[:150], labels[:150]), codes[150:], labels[150:], budget=1500)
    serious = {(finding.kind, finding.subject) for finding in audit.at_least("high")}
    suspected = {
        finding.subject for finding in audit.findings if finding.kind == "shortcut" and "name" in finding.suspicion
    }
    assert suspected == ({"bad", "good"} if leak else set())
    assert serious == ({("renaming", "identifiers")} if leak else set())


@pytest.mark.parametrize(("subject", "sign"), [("comments", "/*"), ("layout", "    ")])
def test_the_audit_tells_comments_from_layout(subject, sign):
    codes, labels = programs(60, leak=False)
    model = unmask.wrap(lambda texts: np.array([float(sign in text) for text in texts]), output="probability")
    audit = unmask.audit(model, codes, labels, train=([code.renamed() for code in codes[:30]], labels[:30]))
    assert [(finding.subject, finding.effect) for finding in audit.findings if finding.kind == "renaming"] == [
        (subject, 1)
    ]
    assert [finding.effect for finding in audit.findings if finding.subject == "duplicates"] == [0.5]


def test_labelled_code_comes_from_folders_paths_or_cells(tmp_path):
    for name in ("safe/a.c", "flawed/b.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("x = 1")
    (tmp_path / "paths.csv").write_text("file,y\nflawed/b.py,1\nsafe/a.c,0\n")
    (tmp_path / "cells.csv").write_text("file,Language,y\nx = 1,python,1\nx = 1,C,0\n")
    for name in ("", "paths.csv", "cells.csv"):
        found = read_labelled(tmp_path / name, unmask.wrap(detector), "y", "file", [], ReadOptions())
        assert [(code.source, code.language) for code in found.inputs] == [("x = 1", "python"), ("x = 1", "c")]


def test_the_command_explains_a_source_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.c").write_bytes(SOURCE.encode())
    (tmp_path / "finder.py").write_text("def model(texts):\n    return [float('strcpy' in text) for text in texts]\n")
    assert main(["explain", "finder:model", "a.c", "-o", "a.sarif"]) == 0 and "+++ 4 │" in capfd.readouterr().out
    assert (
        main(["explain", "finder:model", "--text", "f(x); strcpy(a, b);", "--language", "c", "--parts", "statement"])
        == 0
    )
    assert main(["explain", "finder:model", "--text", "strcpy", "-o", "b.sarif"]) == 2
    assert json.loads((tmp_path / "a.sarif").read_text())["runs"][0]["artifacts"][0]["location"]["uri"] == "a.c"
    assert main(["explain", "finder:model", "a.c", "-o", "a.sarif"]) == 0  # its own log is replaced
    foreign = json.dumps({"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "linter"}}, "results": []}]})
    (tmp_path / "linter.sarif").write_text(foreign)
    assert main(["explain", "finder:model", "a.c", "-o", "linter.sarif"]) == 2
    assert "would overwrite" in capfd.readouterr().err and (tmp_path / "linter.sarif").read_text() == foreign


def test_the_command_takes_the_language_as_people_give_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spotter.py").write_text("def model(texts):\n    return [float('strcpy' in text) for text in texts]\n")
    (tmp_path / "cells.csv").write_text("code,Language\nf(x); strcpy(a);,C++\nsee strcpy here,en\n")
    (tmp_path / "A.java").write_text("class A { strcpy; }")

    def parts(*arguments):
        assert main(["explain", "spotter:model", *arguments, "-o", "e.json"]) == 0
        return unmask.load("e.json").parts

    statements = ("f(x);", "strcpy(a);")
    assert parts("cells.csv", "--column", "code", "--parts", "statement") == statements
    assert parts("--text", "f(x); strcpy(a);", "--language", "C++", "--parts", "statement") == statements
    assert parts("cells.csv", "--column", "code", "--row", "1") == ("see", "strcpy", "here")
    assert "strcpy" in parts("A.java")
    assert main(["explain", "spotter:model", "A.java", "--language", "java"]) == 2


LONG_LINE = "void f() {\n  strcpy(a, b);\n  g(" + "a + b, " * 30 + "c);\n}"


def test_gnn_explainer_gives_nothing_to_a_long_line_that_the_model_ignores(counter):
    e = unmask.explain(counter, marked(LONG_LINE), method=unmask.GNNExplainer(2, 20, 0.1), check=False)
    assert 0.3 < e.values[1] <= 1 and e.values[[0, 2]] == pytest.approx(0, abs=1e-6)


def test_a_line_has_the_mask_of_its_strongest_edge(counter):
    code, method = marked(LONG_LINE), unmask.PGExplainer(2)
    e = unmask.explain(counter, code, method=method, check=False)
    edges = unmask.explain(counter, graph := code.graph(), method=method, check=False)
    lines = graph.line.numpy()[edges.edges]
    assert e.values[1:] == pytest.approx([edges.values[(lines == line).any(axis=1)].max() for line in (2, 3)], abs=1e-6)
