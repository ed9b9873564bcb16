"""Parts, the code graph and rewriting, against Python's own parser and graphs worked out line by line."""

import ast
import io
import tokenize
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unmask import Code, InputError

pytest.importorskip("tree_sitter")

PIECES = [
    *("if", "else", "for", "do", "while", "switch", "case 1:", "goto a;", "a:", "break;", "try", "def f(x):", "int"),
    *"(){}[];,=*&<'\"\\#",
    *("x", "y", "é", "名", "😀", "\ud800", "/*", "*/", "//", "#define A ", " ", "\t", "\n", "\r\n", "\r", "\0"),
]
PYTHON = '''
import os.path as p
LIMIT = 3  # a comment

class Box:
    size = 2
    def grow(self, by, times=1):
        return self.size + by * times

def total(items, start):
    """Adds up."""
    out, id = start, 0
    for index, item in enumerate(items):
        if item > LIMIT:
            out += Box().grow(item, times=index)

        elif item < 0:
            out -= sum([n * n for n in (1, \\
                2)])
    text = f"{out:>{LIMIT}} ( , )"
    return text, id, p.basename("a/b")

print(total([1, 5, -2, 9], 4))
'''


def texts(code, unit):
    return [code.source[start:end] for start, end in code.spans(unit)]


def links(source, language, kind):
    built = Code(source, language).code_graph
    pairs = [(built.nodes[a], built.nodes[b]) for a, b, link_kind in built.links if link_kind == kind]
    return {(a.line, b.line) if kind == 1 else (a.text, a.line, b.line) for a, b in pairs if a.type != "file"}


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.sampled_from(["c", "cpp", "python"]))
def test_every_character_of_any_fragment_is_in_one_part(source, language):
    code = Code(source, language)
    for unit in ("token", "statement", "line"):
        spans = code.spans(unit)
        assert all(a < b for a, b in spans) and all(b <= c for (_, b), (c, _) in pairwise(spans))
        assert "".join("".join(texts(code, unit)).split()) == "".join(source.split())
    built = code.code_graph
    assert (built.links[:, 2] == 0).sum() == len(built.nodes) - 1
    assert code.renamed().reformatted().without_comments().language == language


def test_python_tokens_are_those_of_python():
    source = PYTHON.replace('f"', '"').replace("\\\n", "") + "naïve = '名😀' # é\n"
    wanted = [token.string for token in tokenize.generate_tokens(io.StringIO(source).readline) if token.string.strip()]
    assert Code(source, "python").tokens() == Code(source.replace("\n", "\r\n"), "py").tokens() == wanted


def test_statements_follow_the_syntax_and_not_the_lines():
    source = "void f(int n) { a(); b(1,\n 2);\nfor (int i = 0; i < n; i++)\n{ g(); } if (n) h(); else if (m) {k();} }"
    assert texts(Code(source, "c"), "statement") == [
        *("void f(int n) {", "a();", "b(1,\n 2);", "for (int i = 0; i < n; i++)\n{", "g();", "}"),
        *("if (n)", "h();", "else if (m) {", "k();", "}", "}"),
    ]


def test_a_slice_without_semicolons_is_cut_at_its_lines():
    source = (
        "void f()\nwchar_t * data ;\nif ( on )\ndata [ 0 ] = L '\\0'\nwmemset ( a , 1 - 1\nwcsncat ( data , a , 9 );"
    )
    assert texts(Code(source, "c"), "statement") == source.splitlines()


def test_control_flow_and_definitions_in_c():
    source = """int f(int n) {
    int x = 0;
    for (int i = 0;
         i < n;
         i++) {
        if (i == 2)
            continue;
        else if (i == 3)
            break;
        x = i;
    }
    { int x = 5;
      g(x); }
    return x;
    dead(x);
}"""
    wanted = {(1, 2), (2, 3), (3, 3), (3, 4), (4, 6), (4, 12), (6, 7), (6, 8), (7, 5), (8, 9), (8, 10), (9, 12)}
    assert links(source, "c", 1) == wanted | {(10, 5), (5, 4), (12, 13), (13, 14)}
    loop = {("i", start, use) for start in (3, 5) for use in (4, 5, 6, 8, 10)} - {("i", 5, 5)}
    assert links(source, "c", 2) == loop | {("n", 1, 4), ("x", 12, 13), ("x", 2, 14), ("x", 10, 14)}


def test_switch_goto_do_and_writes_through_a_pointer():
    source = """void f(char *p, int k) {
    switch (k) {
    case 1: p = a();
    case 2: p[0] = 1; break;
    default: goto out;
    }
    do use(p);
    while (more());
out: end(p);
}"""
    flow = {(1, 2), (2, 3), (2, 4), (2, 5), (3, 4), (4, 7), (5, 9), (7, 8), (8, 7), (8, 9)}
    assert {(a, b) for a, b in links(source, "cpp", 1) if a != b} == flow
    reached = {("p", start, use) for start in (1, 3, 4) for use in (4, 7, 9)} - {("p", 4, 4)}
    assert links(source, "cpp", 2) == reached | {("k", 1, 2)}


def test_control_flow_and_definitions_in_python():
    source = """def f(a, b=1):
    if a:
        b = 2
    elif b:
        return b
    else:
        b += 1
    while a:
        a = a.next
    try:
        c = g(b=b)
    except E as c:
        pass
    return c
"""
    flow = {(1, 2), (2, 3), (2, 4), (4, 5), (4, 7), (3, 8), (7, 8), (8, 9), (9, 8), (8, 10), (10, 11), (10, 12)}
    assert links(source, "python", 1) == flow | {(11, 12), (11, 14), (12, 13), (13, 14)}
    a = {("a", 1, 2), ("a", 1, 8), ("a", 1, 9), ("a", 9, 8), ("a", 9, 9)}
    b = {("b", 1, 4), ("b", 1, 5), ("b", 1, 7), ("b", 3, 11), ("b", 7, 11)}
    assert links(source, "python", 2) == a | b | {("c", 11, 14), ("c", 12, 14)}


@pytest.mark.parametrize("change", [Code.renamed, Code.reformatted, Code.without_comments])
def test_a_rewritten_program_prints_the_same(change, capsys):
    changed = change(Code(PYTHON, "python")).source
    exec(PYTHON, {})
    wanted = capsys.readouterr().out
    exec(changed, {})
    assert capsys.readouterr().out == wanted and changed != PYTHON
    assert (ast.dump(ast.parse(changed)) == ast.dump(ast.parse(PYTHON))) == (change is not Code.renamed)


def test_renaming_c_spares_what_others_depend_on():
    source = """#define TWICE (used * 2)
extern int shared; int helper(int);
int bad(struct s *p, int used) { int var1, len = p->len; return helper(sizeof(len)) + shared + TWICE + var1; }"""
    assert Code(source, "c").renamed().source.splitlines() == [
        *source.splitlines()[:2],
        "int func1(struct s *var1, int used) { int var2, var3 = var1->len; "
        "return helper(sizeof(var3)) + shared + TWICE + var2; }",
    ]


def test_a_local_that_shares_its_name_with_a_member_stays():
    source = "struct A { int n; void set(int n, int k) { m = n + k; } int get() { return n; } };"
    assert Code(source, "cpp").renamed().source == source.replace("k", "var1")


def test_limits_and_bad_arguments(tmp_path):
    assert len(Code("int x = " + "(" * 1500 + "1" + ")" * 1500 + ";", "c").nodes()) > 1500
    (tmp_path / "a.c").write_bytes(b"int \xe9;")
    for words, attempt in {
        "nested": lambda: Code("int x = " + "(" * 5000 + "1" + ")" * 5000 + ";", "c").tokens(),
        "indentation": lambda: Code("".join(" " * n + "if x:\n" for n in range(900)), "python").tokens(),
        "characters": lambda: Code("x" * 1_000_001, "c"),
        "language is": lambda: Code("x", "rust"),
        "as a str": lambda: Code(b"x", "c"),
        "parts of code": lambda: Code("x", "c").spans("word"),
        "encoding": lambda: Code.read(tmp_path / "a.c"),
        "cannot be read": lambda: Code.read(tmp_path / "b.c"),
    }.items():
        with pytest.raises(InputError, match=words):
            attempt()


def test_the_graph_takes_the_users_features():
    pytest.importorskip("torch_geometric")
    code = Code("int f(int n) {\r\n  return n <= 2;\r\n}", "c", features=lambda nodes: [[len(n.text)] for n in nodes])
    data, nodes = code.graph(), code.nodes()
    assert data.validate() and data.is_undirected() and data.x.ravel().tolist() == [len(n.text) for n in nodes]
    assert [(n.type, n.line) for n in nodes if n.text == "<="] == [("operation", 2)]
    assert Code(code.source, "c").graph().x.shape == (len(nodes), 128)
    with pytest.raises(InputError, match="a row for each"):
        Code("x;", "c", features=lambda nodes: np.zeros((1, 2))).graph()


@pytest.mark.parametrize(
    ("language", "source", "kept"),
    [
        ("c", "int f(int n) { node *node = get(n); return node->size; }", "node *node"),
        ("c", "int f(int unused) { int n __attribute__((unused)); return 0; }", "((unused))"),
        ("c", "int f(int DEBUG) {\n#ifdef DEBUG\nreturn 1;\n#endif\n}", "#ifdef DEBUG"),
        ("cpp", "int *begin(V &v) { return v.data; }", "*begin("),
        ("python", "def f(p, x):\n    match p:\n        case Point(x=0): return x", "Point(x=0)"),
        ("python", "def f(n, m):\n    return f'{n=}'", "{n=}"),
        ("python", "def g(m): pass\ndef f(n):\n    return '%(n)s' % locals()", "(n):"),
        ("python", "__all__ = ['f']\ndef f(n): pass", "def f("),
    ],
)
def test_renaming_keeps_names_that_behaviour_hangs_on(language, source, kept):
    renamed = Code(source, language).renamed().source
    assert kept in renamed and renamed != source


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_macro_is_one_statement_and_its_comment_a_comment(end):
    lines = ["#define N 8 // FLAW: too small", '#define URL "http://a"', "#define TWICE(a) \\", "  (a + a)", ""]
    code = Code(end.join(lines), "c")
    statements = [code.source[a:b] for a, b in code.spans("statement")]
    assert statements == ["#define N 8", "// FLAW: too small", lines[1], end.join(lines[2:4])]
    assert code.without_comments().source == code.source.replace("// FLAW: too small", "")
    assert not any("FLAW" in node.text for node in code.nodes())


@pytest.mark.parametrize(
    ("name", "source", "encoding", "language"),
    [
        ("a.py", "# -*- coding: latin-1 -*-\r\ngröße = 1\r\n", "latin-1", "python"),
        ("a.c", "int a; // größe\r\n", "utf-16", "c"),
        ("a.h", "class Box : public Base {\n};\n", "utf-8-sig", "cpp"),
        ("a.h", "/* The\n class of a device */\nstruct class *of(int namespace);\n", "utf-8", "c"),
    ],
)
def test_a_file_is_read_in_the_named_encoding_and_its_own_language(tmp_path, name, source, encoding, language):
    (tmp_path / name).write_bytes(source.encode(encoding))
    code = Code.read(tmp_path / name, encoding=encoding.removesuffix("-sig"))
    assert (code.source, code.language) == (source, language)
