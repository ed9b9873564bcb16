"""Reaching definitions: for each use of a variable, the places that may have given it its value."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from heapq import heappop, heappush

from unmask.core.errors import InputError
from unmask.inputs.code.control_flow import Flow
from unmask.inputs.code.names import Mention
from unmask.inputs.code.syntax import Node

MAX_BITS = 2_500_000_000  # each step of a function keeps a bit for each of its definitions


def definitions_to_uses(flow: Flow, mentions: Iterable[Mention]) -> Iterator[tuple[Node, Node]]:
    steps: dict[Node, list[Node]] = defaultdict(list)
    for step in flow.successors:
        steps[flow.function_of[step]].append(step)
    within: dict[Node, list[Mention]] = defaultdict(list)
    for mention in mentions:
        within[flow.function_of[flow.step_of[mention.node]]].append(mention)
    for function, own in within.items():
        yield from _in_function(flow, steps[function], own)


def _in_function(flow: Flow, steps: list[Node], mentions: list[Mention]) -> Iterator[tuple[Node, Node]]:
    """A set of definitions is the bits of an integer."""
    if len(steps) * sum(own.role != "read" for own in mentions) > MAX_BITS:
        raise InputError(f"A function's statements times its definitions exceed {MAX_BITS:,}. Explain a part of it.")
    definitions: list[Node] = []
    of_variable: dict[Hashable, int] = defaultdict(int)
    events: dict[Node, list[tuple[int, int, Mention]]] = defaultdict(list)  # when, and which definition; -1 is a use
    for own in mentions:
        if own.role in ("read", "update", "touch"):
            events[flow.step_of[own.node]].append((own.node.start, -1, own))
        if own.role != "read":
            events[flow.step_of[own.node]].append((own.at, len(definitions), own))
            of_variable[own.variable] |= 1 << len(definitions)
            definitions.append(own.node)
    for listed in events.values():
        listed.sort(key=lambda event: (event[0], -event[1]))

    def run(step: Node, live: int, uses: list[tuple[Mention, int]]) -> int:
        for _, number, own in events.get(step, ()):
            if number < 0:
                uses.append((own, live & of_variable[own.variable]))
            else:
                live = (live if own.role == "touch" else live & ~of_variable[own.variable]) | 1 << number
        return live

    places = {step: place for place, step in enumerate(steps)}
    arriving, waiting, queued = dict.fromkeys(steps, 0), list(range(len(steps))), set(steps)
    while waiting:
        queued.remove(step := steps[heappop(waiting)])
        leaving = run(step, arriving[step], [])
        for following in flow.successors[step]:
            if leaving & ~arriving[following]:
                arriving[following] |= leaving
                if following not in queued:
                    queued.add(following)
                    heappush(waiting, places[following])
    for step in steps:
        uses: list[tuple[Mention, int]] = []
        run(step, arriving[step], uses)
        for use, reaching in uses:
            while reaching:
                number = reaching.bit_length() - 1
                reaching ^= 1 << number
                if definitions[number] is not use.node:
                    yield definitions[number], use.node
