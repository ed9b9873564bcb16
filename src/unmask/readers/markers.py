"""The ways in which people write that a value is missing."""

MARKERS = frozenset(
    [
        "",
        "?",
        "-",
        "--",
        "–",
        "—",
        ".",
        "na",
        "n/a",
        "n.a.",
        "#n/a",
        "<na>",
        "nan",
        "nat",
        "null",
        "none",
        "\\n",
    ]
)


def is_marker(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in MARKERS
