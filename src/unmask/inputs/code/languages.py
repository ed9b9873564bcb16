"""The languages that unmask parses, and how users and file names spell them."""

import re
from functools import cache
from pathlib import PurePath
from typing import Any

from unmask.core.errors import InputError, listing, require

NAMES = {"c": "c", "cpp": "cpp", "c++": "cpp", "cxx": "cpp", "python": "python", "py": "python"}
SUFFIXES = (
    dict.fromkeys((".c", ".h"), "c")
    | dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".hh", ".hpp", ".hxx"), "cpp")
    | dict.fromkeys((".py", ".pyi", ".pyw"), "python")
)
_ONLY_CPP = re.compile(
    r"^[ \t]*(template\s*<|(using\s+)?namespace\s+[\w:]+\s*[{;]"
    r"|class\s++[\w ]++\s*+(\{|:\s*(public|private|protected)\b))",
    re.M,
)


def canonical_name(language: Any) -> str:
    if not isinstance(language, str) or language.strip().lower() not in NAMES:
        raise InputError(f'The language is "c", "cpp" or "python", not {listing([language])}.')
    return NAMES[language.strip().lower()]


def language_of(path: str | PurePath) -> str | None:
    return SUFFIXES.get(PurePath(path).suffix.lower())


def looks_like_cpp(source: str) -> bool:
    """For files such as x.h and x.C, which may be in either language."""
    return bool(_ONLY_CPP.search(source))


@cache
def grammar(language: str) -> Any:
    return require("tree_sitter", "code").Language(require(f"tree_sitter_{language}", "code").language())
