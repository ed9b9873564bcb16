"""What each mention of a variable does to it."""

from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

from unmask.inputs.code.syntax import Node

#: "update" reads and then replaces the value; "touch" reads it and may change a part of it.
Role = Literal["read", "declare", "write", "update", "touch"]

_SCOPES = {"compound_statement", "for_statement", "for_range_loop", "function_definition", "catch_clause"}
_WRAPPERS = ("reference_declarator", "parenthesized_declarator", "structured_binding_declarator", "variadic_declarator")
_PATTERNS = ("pattern_list", "tuple_pattern", "list_pattern", "list_splat_pattern", "dictionary_splat_pattern")
_PIECES = ("subscript_expression", "field_expression", "pointer_expression", "subscript", "attribute")
_ASSIGNMENTS = ("assignment_expression", "assignment", "augmented_assignment", "for_statement", "named_expression")


class Mention(NamedTuple):
    node: Node
    name: str
    #: Equal for mentions of one variable within a function.
    variable: Hashable
    role: Role
    #: The position in the source at which a new value takes effect.
    at: int
    #: The declaration, assignment or parameter list that does it.
    by: Node


def mentions(source: str, nodes: list[Node], language: str) -> Iterator[Mention]:
    declared: set[tuple[Node, str]] = set()
    scopes: dict[Node, tuple[Node, ...]] = {}  # innermost first; nodes in one scope share the tuple
    for node in nodes:
        outer = scopes[node.parent] if node.parent else (node,)
        scopes[node] = (node, *outer) if node.kind in _SCOPES and language != "python" else outer
        if node.kind != "identifier" or not _is_variable(node):
            continue
        name, (role, by, at) = source[node.start : node.end], _role(node)
        if role == "declare":
            declared.add((outer[0], name))
        scope = next((candidate for candidate in outer if (candidate, name) in declared), nodes[0])
        yield Mention(node, name, (scope, name), role, at, by)


def _is_variable(node: Node) -> bool:
    keyword = node.field == "name" and node.inside("keyword_argument", "qualified_identifier")
    dotted = node.parent is not None and node.inside("dotted_name") and node.parent.children[0] is not node
    return not (keyword or dotted or node.field == "attribute")


def _role(node: Node) -> tuple[Role, Node, int]:
    top, at = node, node.end
    while top.parent and (top.field == "declarator" or top.inside(*_WRAPPERS)):
        top = top.parent
        at = top.end if top.kind == "init_declarator" else at
    if top is not node:
        return "declare", top, at
    while top.parent and top.inside(*_PATTERNS):
        top = top.parent
    if (parent := top.parent) is None:
        return "read", node, at
    titled = top.field == "name" and top.inside("default_parameter", "typed_default_parameter", "function_definition")
    if titled or top.inside("parameters", "lambda_parameters", "typed_parameter", "as_pattern_target"):
        return "declare", parent, at
    if top.field == "left" and parent.kind == "for_in_clause":
        return "declare", parent, (parent.parent or parent).start
    if top.inside("dotted_name", "aliased_import") or (top.field == "name" and parent.kind == "class_definition"):
        imported = any(ancestor.kind.startswith("import") for ancestor in (parent.parent or parent, parent))
        return "declare" if imported or top.field == "name" else "read", parent, at
    while top.parent and (
        top.inside("parenthesized_expression")
        or (top.inside(*_PIECES) and top.field in ("argument", "value", "object"))
    ):
        top = top.parent
        if top.children[0].kind == "&" and top.inside("argument_list"):
            return "touch", top, (top.parent or top).end
    parent, whole = top.parent or top, top is node or top.kind in _PATTERNS
    if parent.kind == "update_expression" or (top.field in ("left", "name") and parent.kind in _ASSIGNMENTS):
        operator = parent.child("operator")
        return "touch" if not whole else "update" if operator and operator.kind != "=" else "write", parent, parent.end
    return "read", node, at
