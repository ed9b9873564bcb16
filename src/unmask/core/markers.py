"""The ways in which people write that a value is missing."""

_SIGNS = {"", "?", "-", "--", "–", "—", "."}
_WORDS = {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"}
MARKERS = frozenset(_SIGNS | _WORDS)


def is_missing(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in MARKERS
