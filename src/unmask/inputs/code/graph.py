"""The code graph: syntax nodes, joined by syntax, control flow, and definitions to uses."""

import re
from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from unmask.core.errors import InputError, require
from unmask.inputs.code.control_flow import ControlFlow
from unmask.inputs.code.names import mentions
from unmask.inputs.code.reaching_definitions import definitions_to_uses
from unmask.inputs.code.syntax import Node

MAX_LINKS = 2_000_000
#: A node has the first type whose pattern fits its kind. Models are trained on these positions, so they never change.
_TYPES = {
    "file": "translation_unit|module",
    "function": "function_definition|lambda.*",
    "class": "(class|struct|union|enum)_(definition|specifier)",
    "block": "compound_statement|block|.*declaration_list",
    "parameter": ".*parameter.*",
    "declaration": ".*declaration|type_definition",
    "initialiser": "init_declarator|initializer_.*",
    "array declarator": ".*array_declarator",
    "pointer declarator": ".*(pointer|reference)_declarator",
    "declarator": ".*declarator",
    "branch": "(if|switch|match|case)_statement|(else|elif|case|if)_clause|conditional_expression",
    "loop": "(for|while|do)_statement|for_range_loop|for_in_clause",
    "jump": "(break|continue|goto|labeled)_statement",
    "return": "(co_)?return_statement|yield",
    "exception": "(try|throw|raise|assert)_statement|(catch|except|except_group|finally)_clause",
    "directive": "preproc.*|import.*|decorator",
    "statement": ".*_statement",
    "call": "call|(call|new|delete)_expression",
    "arguments": "argument_list|keyword_argument",
    "assignment": ".*assignment.*|update_expression|named_expression",
    "operation": "(binary|unary|boolean|comparison|not)_(expression|operator)",
    "subscript": "subscript.*|slice",
    "member": "field_expression|attribute|field_identifier",
    "pointer": "pointer_expression",
    "cast or size": "(cast|sizeof|alignof|offsetof)_expression",
    "type": ".*type.*|storage_class_specifier",
    "name": ".*identifier|dotted_name",
    "number": "number_literal|integer|float",
    "string": ".*string.*|char_literal",
    "constant": "true|false|null|none|nullptr",
    "unparsed": "ERROR",
    "other": ".*",
}
TYPE_NAMES = tuple(_TYPES)
EDGE_NAMES = ("syntax", "control flow", "definition to use")
_BUCKETS = 96
_BRACKETS = frozenset("()[]{},;:")


class CodeNode(NamedTuple):
    """What a function for node features is told of each node."""

    #: One of the 32 types that all languages share, and tree-sitter's own, finer name.
    type: str
    kind: str
    #: A leaf's source. For another node, its own operators and keywords, such as "<=" or "while".
    text: str
    line: int
    start: int
    end: int


class CodeGraph(NamedTuple):
    nodes: list[CodeNode]
    #: For each node, the position in the source that it is charged to: its operator, or else its start.
    anchors: np.ndarray
    links: np.ndarray  # (links, 3): from, to, and a position in EDGE_NAMES


@cache
def type_of(kind: str) -> str:
    return next(name for name, pattern in _TYPES.items() if re.fullmatch(pattern, kind, re.S))


def build(source: str, syntax: list[Node], language: str, line_of: Callable[[Any], np.ndarray]) -> CodeGraph:
    """`line_of` maps character positions to line numbers."""
    kept = [syntax[0], *(node for node in syntax[1:] if node.named and node.kind != "comment")]
    places = {node: place for place, node in enumerate(kept)}
    flow = ControlFlow(source, syntax)
    data = list(islice(definitions_to_uses(flow, mentions(source, syntax, language)), MAX_LINKS + 1))
    if len(data) > MAX_LINKS:
        raise InputError(f"The code has over {MAX_LINKS:,} links from definitions to uses. Explain a part of it.")
    tree = [(next(ancestor for ancestor in node.ancestors() if ancestor in places), node) for node in kept[1:]]
    control = [
        (step, successor)
        for step, following in flow.successors.items()
        for successor in following
        if successor is not step
    ]
    links = [
        (places[a], places[b], kind)
        for kind, pairs in enumerate((tree, control, data))
        for a, b in pairs
        if a in places and b in places
    ]
    anchors = np.array([(node.child("operator") or node).start for node in kept])
    nodes = [
        CodeNode(type_of(node.kind), node.kind, _text(source, node), line, node.start, node.end)
        for node, line in zip(kept, line_of(anchors).tolist(), strict=True)
    ]
    return CodeGraph(nodes, anchors, np.array(links, dtype=np.int64).reshape(-1, 3))


def _text(source: str, node: Node) -> str:
    if not node.children:
        return source[node.start : node.end].strip() if node.parent else ""
    return " ".join(child.kind for child in node.children if not child.named and child.kind not in _BRACKETS)


def usual_features(nodes: list[CodeNode]) -> np.ndarray:
    """(nodes, 128): a one for the type, and two that the text hashes to."""
    features = np.zeros((len(nodes), len(TYPE_NAMES) + _BUCKETS), np.float32)
    for row, node in zip(features, nodes, strict=True):
        row[TYPE_NAMES.index(node.type)] = 1
        if node.text:
            second, first = divmod(crc32(node.text.encode("utf-8", "replace")), _BUCKETS)
            row[len(TYPE_NAMES) + first] = row[len(TYPE_NAMES) + second % _BUCKETS] = 1
    return features


def as_data(graph: CodeGraph, features: Any) -> Any:
    """A PyG `Data`. Each link is there in both directions; the reversed ones have edge types 3 to 5."""
    torch, kinds = require("torch", "graph"), graph.links[:, 2]
    make, nodes = require("torch_geometric.data", "graph").Data, graph.nodes
    given = (features or usual_features)(nodes)
    try:
        x = given if isinstance(given, torch.Tensor) else torch.tensor(np.asarray(given))
    except (TypeError, ValueError) as error:
        raise InputError(f"features must return an array of numbers, not {str(given)[:60]!r}.") from error
    if x.shape[:1] != (len(nodes),):
        raise InputError(f"features must return a row for each of the {len(nodes):,} nodes, not {tuple(x.shape)}.")
    return make(
        x=x.float() if x.dtype == torch.float64 and x is not given else x,
        edge_index=torch.from_numpy(np.vstack([graph.links[:, :2], graph.links[:, 1::-1]]).T.copy()),
        edge_type=torch.from_numpy(np.r_[kinds, kinds + len(EDGE_NAMES)]),
        node_type=torch.tensor([TYPE_NAMES.index(node.type) for node in nodes]),
        line=torch.tensor([node.line for node in nodes]),
        type_names=TYPE_NAMES,
    )
