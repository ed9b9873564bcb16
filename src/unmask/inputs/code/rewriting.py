"""Changes to a program's text that leave what it does as it is."""

import builtins
import re
from collections.abc import Iterable
from itertools import count, filterfalse, pairwise

from unmask.inputs.code.names import Mention, mentions
from unmask.inputs.code.syntax import Node
from unmask.inputs.code.units import tokens

_FIXED = {"main", "wmain", "self", "cls", "_"}
_IMPLICIT = ("begin", "end", "swap")  # functions that C++ calls without naming them
_VERBATIM = ("preproc_arg", "attribute_specifier", "attribute_declaration")
_REFLECTION = re.compile(r"\b(?:locals|vars)\(\)")
_CLASSES = ("class_definition", "field_declaration_list")
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\r?\n|[^\n])*", re.M)


def _edited(source: str, edits: Iterable[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, text in edits:
        pieces += [source[done:start], text]
        done = end
    return "".join(pieces) + source[done:]


def declared_names(source: str, nodes: list[Node], language: str) -> dict[str, bool]:
    """The names that the code itself gives and that can safely change, each with whether it is a function's."""
    fixed = _FIXED | (set(dir(builtins)) if language == "python" else set())
    for node in nodes:
        if _fixes_names(source, node):
            fixed |= set(re.findall(r"\w+", source[node.start : node.end]))
    names: dict[str, bool] = {}
    all_mentions, declared = list(mentions(source, nodes, language)), set()
    for mention in all_mentions:
        if mention.role == "declare" or (mention.role == "write" and language == "python"):
            declared.add(mention.variable)
            if _is_shared(source, mention):
                fixed.add(mention.name)
            names.setdefault(mention.name, mention.by.kind == "function_definition")
    # A local may share its name with a global or a member that is declared elsewhere.
    fixed |= {
        mention.name for mention in all_mentions if mention.variable not in declared and not names.get(mention.name)
    }
    fixed |= {name for name in _IMPLICIT if names.get(name)}
    return {name: function for name, function in names.items() if name not in fixed and not name.startswith("__")}


def _fixes_names(source: str, node: Node) -> bool:
    """Whether the words in it mean something other than a variable, or reach variables by their spelling."""
    parent = node.parent or node
    if node.kind == "type_identifier":  # without a declarator, `sizeof(x)` and `Box b(x)` only seem to name a type
        return node.field == "declarator" or (node.field == "type" and parent.child("declarator") is not None)
    if node.kind == "identifier":
        keyword = node.field == "name" and node.inside("keyword_argument", "qualified_identifier", "preproc_ifdef")
        return keyword or node.inside("keyword_pattern", "preproc_defined")
    if node.kind == "interpolation":  # f"{x=}" writes the name out
        return any(child.kind == "=" for child in node.children)
    if node.kind in ("assignment", "augmented_assignment"):
        return source.startswith("__all__", node.start)
    if node.kind == "function_definition":
        return bool(_REFLECTION.search(source, node.start, node.end))
    return node.kind in _VERBATIM or node.kind.startswith("import")


def _is_shared(source: str, mention: Mention) -> bool:
    """Whether it is a member of a class, or only announces something that is defined elsewhere."""
    around = (
        ancestor for ancestor in mention.by.ancestors() if ancestor.kind in (*_CLASSES, "function_definition", "lambda")
    )
    member = next(around, mention.node).kind in _CLASSES
    prototype = mention.node.inside("function_declarator") and mention.by.kind != "function_definition"
    external = any(source[child.start : child.end] == "extern" for child in mention.by.children[:3])
    return member or prototype or external or mention.by.kind == "class_definition"


def renamed(source: str, nodes: list[Node], language: str) -> str:
    names = declared_names(source, nodes, language)
    taken = set(re.findall(r"\w+", source)) - names.keys()
    fresh = [filterfalse(taken.__contains__, map(f"{stem}{{}}".format, count(1))) for stem in ("var", "func")]
    new = {name: next(fresh[function]) for name, function in names.items()}
    places = {mention.node for mention in mentions(source, nodes, language)}
    # Without the declarations of a whole program, `sizeof(x)` and `(x) - 1` can be taken to name a type.
    places |= {node for node in nodes if node.kind == "type_identifier" and node.field != "name"}
    spelt = ((node, source[node.start : node.end]) for node in nodes if node in places)
    return _edited(source, ((node.start, node.end, new[name]) for node, name in spelt if name in new))


def without_comments(source: str, nodes: list[Node]) -> str:
    """A comment leaves its line breaks behind, so lines keep their numbers."""
    directives = [match.span() for match in _DIRECTIVE.finditer(source)] if nodes[0].kind != "module" else []

    def blank(node: Node) -> str:
        breaks = re.findall(r"\r\n?|\n", source[node.start : node.end])
        continued = breaks and source[node.start : node.start + 2] == "/*"
        if continued and any(start < node.start < end for start, end in directives):
            return "".join(f" \\{line_break}" for line_break in breaks)
        return "".join(breaks) or (" " if source[node.end : node.end + 1].strip() else "")

    return _edited(source, ((node.start, node.end, blank(node)) for node in nodes if node.kind == "comment"))


def reformatted(source: str, nodes: list[Node], language: str) -> str:
    """Indentation doubles, blank lines go, and the spaces inside brackets and after commas come or go."""
    frozen = bytearray(len(source))
    spans = [(node.start, node.end) for node in nodes if node.kind == "string"]
    for start, end in spans if language == "python" else (match.span() for match in _DIRECTIVE.finditer(source)):
        frozen[start:end] = b"\1" * (end - start)
    edits = []
    for (start, end, _), (next_start, next_end, following) in pairwise(tokens(source, nodes)):
        left, gap, right = source[start:end], source[end:next_start], source[next_start:next_end]
        if left.rstrip().endswith("\\") or (frozen[end - 1] and frozen[next_start] and not gap.strip(" \t")):
            continue
        if match := re.search(r"(\r\n?|\n)([^\r\n]*)\Z", gap):
            if not (frozen[end] and frozen[next_start] and language == "python"):
                edits.append((end, next_start, match[1] + 2 * match[2]))
        elif (left in ("(", "[", ",") or right in (")", "]")) and following.kind != "comment":
            edits.append((end, next_start, "" if gap else " "))
    if language == "python" and (indent := re.match(r"(?:\s*[\r\n])?([ \t]*)", source)):
        edits.insert(0, (indent.end(), indent.end(), indent[1]))  # a method, cut from its class
    return _edited(source, edits)
