"""Reaching definitions: for each use of a variable, the places that may have given it its value."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from heapq import heappop, heappush

from unmask.core.errors import InputError
from unmask.inputs.code.control_flow import ControlFlow
from unmask.inputs.code.names import Mention
from unmask.inputs.code.syntax import Node

_USE = -1
MAX_BITS = 2_500_000_000  # each step of a function keeps a bit for each of its definitions


def definitions_to_uses(flow: ControlFlow, mentions: Iterable[Mention]) -> Iterator[tuple[Node, Node]]:
    steps: dict[Node, list[Node]] = defaultdict(list)
    for step in flow.successors:
        steps[flow.function_of[step]].append(step)
    within: dict[Node, list[Mention]] = defaultdict(list)
    for mention in mentions:
        within[flow.function_of[flow.step_of[mention.node]]].append(mention)
    for function, in_function in within.items():
        yield from _in_function(flow, steps[function], in_function)


class _Transfer:
    """What each step of one function does to the live definitions. A set of definitions is the bits of an integer."""

    def __init__(self, flow: ControlFlow, mentions: list[Mention]) -> None:
        self.definitions: list[Node] = []
        self._of_variable: dict[Hashable, int] = defaultdict(int)
        #: For each step, in the order in which they happen: (position, the definition's number or _USE, mention).
        self._events: dict[Node, list[tuple[int, int, Mention]]] = defaultdict(list)
        for mention in mentions:
            events = self._events[flow.step_of[mention.node]]
            if mention.role in ("read", "update", "touch"):
                events.append((mention.node.start, _USE, mention))
            if mention.role != "read":
                events.append((mention.at, len(self.definitions), mention))
                self._of_variable[mention.variable] |= 1 << len(self.definitions)
                self.definitions.append(mention.node)
        for events in self._events.values():
            events.sort(key=lambda event: (event[0], -event[1]))

    def apply(self, step: Node, live: int) -> tuple[int, list[tuple[Mention, int]]]:
        """The definitions that are live after a step, and each of its uses with the definitions that reach it."""
        uses = []
        for _, number, mention in self._events.get(step, ()):
            if number == _USE:
                uses.append((mention, live & self._of_variable[mention.variable]))
                continue
            if mention.role != "touch":
                live &= ~self._of_variable[mention.variable]
            live |= 1 << number
        return live, uses


def _live_on_entry(flow: ControlFlow, steps: list[Node], transfer: _Transfer) -> dict[Node, int]:
    """The fixed point of the data-flow equations, by a worklist in source order."""
    positions = {step: position for position, step in enumerate(steps)}
    live = dict.fromkeys(steps, 0)
    worklist, queued = list(range(len(steps))), set(steps)
    while worklist:
        step = steps[heappop(worklist)]
        queued.remove(step)
        leaving, _ = transfer.apply(step, live[step])
        for successor in flow.successors[step]:
            if leaving & ~live[successor]:
                live[successor] |= leaving
                if successor not in queued:
                    queued.add(successor)
                    heappush(worklist, positions[successor])
    return live


def _in_function(flow: ControlFlow, steps: list[Node], mentions: list[Mention]) -> Iterator[tuple[Node, Node]]:
    if len(steps) * sum(mention.role != "read" for mention in mentions) > MAX_BITS:
        raise InputError(f"A function's statements times its definitions exceed {MAX_BITS:,}. Explain a part of it.")
    transfer = _Transfer(flow, mentions)
    for step, live in _live_on_entry(flow, steps, transfer).items():
        for use, reaching in transfer.apply(step, live)[1]:
            while reaching:
                number = reaching.bit_length() - 1
                reaching ^= 1 << number
                if transfer.definitions[number] is not use.node:
                    yield transfer.definitions[number], use.node
