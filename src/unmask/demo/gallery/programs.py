"""A report on a model that flags unbounded copies in C."""

from collections.abc import Iterator
from itertools import product

import unmask
from unmask.demo.gallery.example import Example
from unmask.demo.gallery.texts import train

_FUNCTION = """int greet(const char *{name}) {{
    char line[{size}];
    if ({name} == NULL)
        return -1;
    {copy};
    puts(line);
    return 0;
}}
"""
_COPIES = {
    "strcpy(line, {name})": "vulnerable",
    'sprintf(line, "%s", {name})': "vulnerable",
    "strlcpy(line, {name}, sizeof line)": "safe",
    'snprintf(line, sizeof line, "%s", {name})': "safe",
    "line[0] = {name}[0], line[1] = 0": "safe",
    "line[0] = 0": "safe",
}


def function(copy: str, name: str, size: int) -> str:
    return _FUNCTION.format(copy=copy.format(name=name), name=name, size=size)


def examples() -> Iterator[Example]:
    cases = list(product(_COPIES, ("user", "title", "path", "host"), (16, 32, 64)))
    model = train([function(*case) for case in cases], [_COPIES[copy] for copy, _, _ in cases])
    code = unmask.Code(function("strcpy(line, {name})", "visitor", 24), "c", path="greet.c")
    yield Example("code", "Which line looks vulnerable?", "explain", unmask.explain(model, code))
