"""A syntax tree as flat lists in source order, so that nothing needs recursion."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unmask.core.errors import InputError, require
from unmask.inputs.code.languages import grammar

MAX_DEPTH = 2000
_MAX_INDENTS = 200  # Python itself stops at 100
_WHOLE = {"string_literal", "raw_string_literal", "char_literal", "string_content", "comment"}
_BEFORE_COMMENT = re.compile(r"""(?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|[^"'/]|/(?!/))*+(?=//)""", re.S)


@dataclass(slots=True, eq=False)
class Node:
    kind: str
    #: Its role in its parent, such as "condition".
    field: str | None
    #: False for keywords and punctuation.
    named: bool
    #: Whether the parser had to repair something inside it.
    broken: bool
    #: Character positions in the source.
    start: int
    end: int
    parent: "Node | None"
    children: list["Node"]

    def child(self, field: str) -> "Node | None":
        return next((child for child in self.children if child.field == field), None)

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def inside(self, *kinds: str) -> bool:
        return self.parent is not None and self.parent.kind in kinds

    def __repr__(self) -> str:
        return f"<{self.kind} {self.start}:{self.end}>"


def parse(source: str, language: str) -> list[Node]:
    """Every node, parents first. A comment or a plain string is one leaf. What a repair made up is left out."""
    if language == "python" and len(set(re.findall(r"^[ \t\f]+(?=\S)", source.expandtabs(), re.M))) > _MAX_INDENTS:
        raise InputError(f"The code has over {_MAX_INDENTS} depths of indentation. Explain a smaller part of it.")
    # Both replacements keep each character's position. The grammars know no lone carriage return.
    data = re.sub(r"\r(?!\n)", "\n", source).encode("utf-8", "replace")
    starts = (np.frombuffer(data, np.uint8) & 0xC0) != 0x80
    position = range(len(data) + 1) if data.isascii() else np.r_[0, np.cumsum(starts)].tolist()
    cursor = require("tree_sitter", "code").Parser(grammar(language)).parse(data).walk()
    nodes: list[Node] = []
    path: list[Node] = []
    while True:
        parsed, parent = cursor.node, path[-1] if path else None
        start, end = position[parsed.start_byte], position[parsed.end_byte]
        node = Node(parsed.type, cursor.field_name, parsed.is_named, parsed.has_error, start, end, parent, [])
        if start < end or parent is None:
            nodes.append(node)
            if parent is not None:
                parent.children.append(node)
            if node.kind == "preproc_arg" and parent and (match := _BEFORE_COMMENT.match(source, start, end)):
                # The grammar takes a // comment for a part of the macro's text.
                comment = Node("comment", None, True, False, match.end(), end, parent, [])
                node.end = start + len(match[0].rstrip())
                nodes[-1:] = parent.children[-1:] = [node, comment] if node.end > start else [comment]
            is_plain_string = node.kind == "string" and all(part.type != "interpolation" for part in parsed.children)
            if node.kind not in _WHOLE and not is_plain_string and cursor.goto_first_child():
                path.append(node)
                if len(path) > MAX_DEPTH:
                    raise InputError(f"The code is nested over {MAX_DEPTH:,} deep. Explain a smaller part of it.")
                continue
        while not cursor.goto_next_sibling():
            if not cursor.goto_parent():
                return nodes
            path.pop()
