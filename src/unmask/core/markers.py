"""The ways in which people write that a value is missing."""

_SIGNS = {"", "?", "-", "--", "–", "—", "."}
_WORDS = {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"}
MARKERS = frozenset(_SIGNS | _WORDS)


class MarkedMissing(float):
    """A NaN that remembers the marker in its file, which the model may yet know as a category."""

    marker: str


def marked_missing(marker: str) -> MarkedMissing:
    cell = MarkedMissing("nan")
    cell.marker = marker
    return cell


def is_missing(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in MARKERS
