"""Character ranges of the tokens and statements of a program. Every character but white space is in one of each."""

import re

from unmask.inputs.code.syntax import Node
from unmask.inputs.text import splitting
from unmask.inputs.text.splitting import Spans

_STATEMENT = re.compile(
    r"\w+_(statement|definition)|(else|elif|except|except_group|finally|catch|case)_clause|for_range_loop|block"
    r"|(field_|alias_|using_|template_|friend_|static_assert_)?declaration|decorator"
    r"|preproc_(include|def|function_def|call|if|ifdef|else|elif|elifdef)"
)
_UNPARSED = ("preproc_arg", "ERROR")  # leaves that hold many tokens


def is_statement(node: Node) -> bool:
    in_heading = node.field == "initializer" or node.inside("condition_clause", "init_statement")
    return node.named and not in_heading and node.kind != "init_statement" and bool(_STATEMENT.fullmatch(node.kind))


def tokens(source: str, nodes: list[Node]) -> list[tuple[int, int, Node]]:
    """Each token's range and its node. What the parser skipped is cut into words, which belong to the root."""
    ranges: list[tuple[int, int, Node]] = []

    def add_words(start: int, end: int, node: Node) -> None:
        ranges.extend((start + a, start + b, node) for a, b in splitting.words(source[start:end]))

    done = int(source.startswith("\ufeff"))
    for node in nodes[1:]:
        if node.children:
            continue
        if source[done : node.start].strip():
            add_words(done, node.start, nodes[0])
        start, done = max(node.start, done), node.end
        if node.kind in _UNPARSED:
            add_words(start, done, node)
        elif text := source[start:done].lstrip():
            ranges.append((done - len(text), done - len(text) + len(text.rstrip()), node))
    add_words(done, len(source), nodes[0])
    return ranges


def statements(source: str, nodes: list[Node]) -> Spans:
    """Simple statements, headings such as `if (x) {`, closing braces and comments. Broken ones end with their line."""
    owners = {nodes[0]: nodes[0]}
    for node in nodes[1:]:
        owners[node] = node if is_statement(node) or node.kind == "comment" else owners[node.parent or node]
    spans: Spans = []
    last, last_text = None, ""
    for start, end, node in tokens(source, nodes):
        owner, text = owners[node], source[start:end]
        same_line = bool(spans) and not re.search("[\r\n]", source[spans[-1][1] : start])
        if text == "\\" and owner is nodes[0] and last is not None and same_line:
            owner, joins = last, True  # it continues the line
        elif last is not None and node.kind == "{" and owner.kind == "compound_statement":
            joins = last is owners[owner.parent or owner] and last.kind != "compound_statement"
        elif owner is last:
            loose = owner is nodes[0] or any(child.broken and not is_statement(child) for child in owner.children[:50])
            loose |= owner.broken and not any(map(is_statement, owner.children[:50]))
            joins = (same_line and last_text != ";") if loose else True
        else:
            joins = same_line and (text == ";" or last_text == "else") and last_text not in (";", "{")
        if joins:
            spans[-1] = (spans[-1][0], end)
        else:
            spans.append((start, end))
        last, last_text = owner, text
    return spans
