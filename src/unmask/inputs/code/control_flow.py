"""Control flow: which statement can run right after which. Conditions are not evaluated, and calls not followed."""

from typing import NamedTuple

from unmask.inputs.code.syntax import Node
from unmask.inputs.code.units import is_statement

_BLOCKS = {"compound_statement", "block", "else_clause"}
_BRANCHES = {"if_statement", "elif_clause", "preproc_if", "preproc_ifdef", "preproc_elif", "preproc_elifdef"}
_LOOPS = {"while_statement", "for_statement", "for_range_loop"}
_HANDLERS = {"catch_clause", "except_clause", "except_group_clause"}
_ENDS = {"return_statement", "co_return_statement", "throw_statement", "raise_statement"}


class _Context(NamedTuple):
    """Where control goes after a statement, on break and on continue, if its test fails, and on an exception."""

    after: Node | None = None
    broken: Node | None = None
    continued: Node | None = None
    otherwise: Node | None = None
    handlers: tuple[Node, ...] = ()


class ControlFlow:
    """A step is a statement, or a piece of a C loop's heading that runs at a time of its own."""

    def __init__(self, source: str, nodes: list[Node]) -> None:
        self._source, root = source, nodes[0]
        #: The step that each node is part of, and the function (or the root) that each step is part of.
        self.step_of, self.function_of = {root: root}, {root: root}
        self._inner: dict[Node, list[Node]] = {root: []}
        self._labels: dict[tuple[Node, str], Node] = {}
        for node in nodes[1:]:
            self.step_of[node] = outer = self.step_of[node.parent or root]
            in_heading = node.field in ("initializer", "condition", "update")
            if is_statement(node) or (in_heading and node.inside("for_statement", "do_statement")):
                self.step_of[node], self._inner[node] = node, []
                apart = node.kind == "function_definition" or node.inside("lambda_expression")
                self.function_of[node] = node if apart else self.function_of[outer]
                if not apart:
                    self._inner[outer].append(node)
                if node.kind == "labeled_statement":
                    self._labels[self._label(node)] = node
        self._contexts: dict[Node, _Context] = {}
        ahead = {step: self._follow(step, self._contexts.get(step, _Context())) for step in self._inner}
        #: The steps that can follow each step. Blocks only pass control on, so they are left out.
        self.successors = {
            step: list(dict.fromkeys(filter(None, (_past_blocks(successor, ahead) for successor in following))))
            for step, following in ahead.items()
            if step.kind not in _BLOCKS
        }

    def _label(self, step: Node) -> tuple[Node, str]:
        name = step.child("label") or step
        return self.function_of[step], self._source[name.start : name.end]

    def _chain(self, steps: list[Node], context: _Context, after: Node | None) -> Node | None:
        """Let these run in turn, and return the first."""
        for step in reversed(steps):
            self._contexts[step], after = context._replace(after=after, otherwise=after), step
        return after

    def _follow(self, step: Node, context: _Context) -> list[Node | None]:
        kind, inner, after = step.kind, self._inner[step], context.after
        if kind in _ENDS:
            return [*context.handlers]
        if kind in ("break_statement", "continue_statement"):
            return [context.broken if kind == "break_statement" else context.continued]
        if kind == "goto_statement":
            return [self._labels.get(self._label(step))]
        if kind in _BRANCHES:
            otherwise = context.otherwise
            for child in reversed([child for child in inner if child.field == "alternative"]):
                self._contexts[child], otherwise = context._replace(otherwise=otherwise), child
            return [self._chain([child for child in inner if child.field != "alternative"], context, after), otherwise]
        if kind in _LOOPS or kind == "do_statement":
            return self._loop(step, context)
        if kind in ("switch_statement", "match_statement") and inner:
            return self._switch(step, inner[-1], context)
        if kind == "try_statement":
            handlers = tuple(child for child in inner if child.kind in _HANDLERS)
            last = self._chain([child for child in inner if child.kind == "finally_clause"], context, after)
            for handler in handlers:
                self._chain([handler], context, last)
            no_exception = self._chain([child for child in inner if child.kind == "else_clause"], context, last)
            body = [child for child in inner if child.field == "body"]
            return [self._chain(body, context._replace(handlers=handlers or context.handlers), no_exception), *handlers]
        return [self._chain(inner, context, after), *(() if kind in _BLOCKS else context.handlers)]

    def _loop(self, step: Node, context: _Context) -> list[Node | None]:
        named = {child.field: child for child in self._inner[step]}
        body, test, update, first = map(named.get, ("body", "condition", "update", "initializer"))
        done = self._chain([named["alternative"]] if "alternative" in named else [], context, context.after)
        in_pieces = step.kind == "do_statement" or (step.kind == "for_statement" and step.child("right") is None)
        head = (test or body) if in_pieces else step
        again = self._chain([update] if update else [], context, head)
        inside = self._chain([body] if body else [], context._replace(broken=context.after, continued=again), again)
        if not in_pieces:
            return [inside, done]
        if test:  # its second way on is given as that of an exception is
            self._contexts[test] = context._replace(after=inside, handlers=(done,) if done else ())
        return [inside if step.kind == "do_statement" else self._chain([first] if first else [], context, head)]

    def _switch(self, step: Node, body: Node, context: _Context) -> list[Node | None]:
        cases = [case for case in self._inner[body] if case.kind in ("case_statement", "case_clause")]
        if step.kind == "switch_statement":
            self._chain([body], context._replace(broken=context.after), context.after)
            return [*cases, None if any(case.child("value") is None for case in cases) else context.after]
        self._inner[body] = []  # in Python, one case does not fall into the next
        for case in cases:
            self._chain([case], context, context.after)
        return [*cases, context.after]


def _past_blocks(step: Node | None, ahead: dict[Node, list[Node | None]]) -> Node | None:
    passed: set[Node] = set()
    while step is not None and step.kind in _BLOCKS and step not in passed:
        passed.add(step)
        step = ahead[step][0]
    target = None if step in passed else step  # an empty endless loop
    for block in passed:
        ahead[block] = [target]
    return target
