"""What a model knows about the table that it was trained on, and how other tables are matched to that."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal
from unicodedata import normalize

import numpy as np

from unmask.core.errors import InputError, UnknownCategoryError, listing

Kind = Literal["number", "category", "text"]
#: In the `attrs` of a frame that was read from a file which stores its columns' types.
TYPED = "unmask.typed"


@dataclass(frozen=True)
class Column:
    """One column that a model reads. What the model does not reveal stays None."""

    name: Hashable
    kind: Kind | None = None
    #: Every value that the model knows, in its own spelling and type. Never holds NaN.
    categories: tuple[Any, ...] | None = None
    #: The model wants pandas' categorical dtype, with `categories` in their order where they are known.
    categorical: bool = False
    #: In place of `categories`, where the model may have cut their bytes at the wrong places: the pieces that it kept.
    garbled: tuple[bytes, ...] = ()
    #: A value other than NaN that the model reads as missing, such as an imputer's -999.
    missing: Any = None
    #: In training, a missing value was None and not NaN. A file does not tell the two apart.
    trained_on_none: bool = False
    #: The model has no answer for a new category: XGBoost fails on it, or silently takes it for another one.
    closed: bool = False
    #: No answer depends on this column, though the model must get it.
    unused: bool = False


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads, in its order."""

    columns: tuple[Column, ...]
    #: False for a model fitted on an array: its columns are named 0, 1, ... and are matched by position.
    named: bool = True
    #: Where the model ignores some columns of its training table: all of them, for rows that come without names.
    trained_on: tuple[Hashable, ...] = ()
    #: The categories of each categorical column in turn, where the model does not say which columns those are.
    unplaced: tuple[tuple[Any, ...], ...] = ()
    #: The model is known to read a cell that a sparse matrix does not store as missing, not as zero.
    gaps_are_missing: bool = False
    #: The model may read a number as missing, and neither it nor the user has said which.
    marker_unknown: bool = False
    #: The library stores names with "_" for spaces or punctuation, so the user's spelling is the true one.
    mangled: bool = False

    @property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    def spelt_as(self, given: Iterable[Hashable]) -> "Schema":
        """The schema with each mangled name replaced by the one of the `given` names that it was made from."""
        if not (self.mangled and self.named):
            return self
        given = list(given)
        sources: dict[Hashable, Hashable] = {
            re.sub(pattern, "_", str(name)): name for pattern in (r"\W", r"\W+", r"\s") for name in given
        }
        sources |= dict(zip(given, given, strict=True))
        return replace(self, columns=tuple(replace(c, name=sources.get(c.name, c.name)) for c in self.columns))


def fold(text: object) -> str:
    """Normalise a name or category for matching: no letter case, no stray spaces."""
    return " ".join(normalize("NFKC", str(text)).casefold().split())


def fold_name(name: object) -> str:
    """As `fold`, and ignoring word separators: LightGBM stores "a b" as "a_b", and ONNX does so with "a-b"."""
    return fold(re.sub(r"_|(?<=[^\W_])[-.](?=[^\W_])", " ", str(name)))


def free_name(name: object, taken: Iterable[object]) -> str:
    """A name for one of the user's columns beside ours. SQL engines ignore letter case."""
    text, used = str(name), {str(other).casefold() for other in taken}
    while text.casefold() in used:
        text = f"input_{text}"
    return text


def match_names(wanted: Sequence[Hashable], given: Sequence[Hashable], where: str, fix: str = "") -> list[int]:
    """Find the position in `given` of each wanted column: the same name, else the same but for spelling.

    `fix` is the advice for a missing one, if it is the user who wants the columns and not the model.
    """
    exact, loose = defaultdict(list), defaultdict(list)
    claimed = set(wanted)
    for position, name in enumerate(given):
        exact[name].append(position)
        if name not in claimed:
            loose[fold_name(name)].append(position)
    candidates = [exact.get(name) or loose.get(fold_name(name), []) for name in wanted]
    if missing := [name for name, places in zip(wanted, candidates, strict=True) if not places]:
        noun = "columns" if len(missing) > 1 else "column"
        raise InputError(
            f"{where} lacks the {noun} {listing(missing)}{'' if fix else ', which the model needs'}. "
            f"It has {listing(given, 20)}. {fix or 'Add or rename what is missing.'}"
        )
    uses = Counter(places[0] for places in candidates)
    for name, places in zip(wanted, candidates, strict=True):
        if len(places) > 1 or uses[places[0]] > 1:
            raise InputError(f"{where} has a duplicate or ambiguous column {listing([name])}. Rename one.")
    return [places[0] for places in candidates]


def match_categories(values: Iterable[Any], categories: Sequence[Any]) -> dict[Any, Any]:
    """Map each distinct value to the one known category that it spells. Values that match none are left out."""
    exact = {category: category for category in categories}
    loose = defaultdict(list)
    for category in categories:
        loose[fold_category(category)].append(category)
    matches = {}
    for value in values:
        if value in exact:
            matches[value] = exact[value]
        elif len(close := loose.get(fold_category(value), [])) == 1:
            matches[value] = close[0]
    return matches


def is_respelling(old: Any, new: Any) -> bool:
    """Whether one text became another, as opposed to the number or truth value that it spells."""
    return isinstance(old, str) and isinstance(new, str) and old != new


def fold_category(value: Any) -> str:
    """As `fold`, and with a whole number in its shortest form. Spreadsheets and pandas turn 007 into 7, or 7.0."""
    text = fold(int(value) if isinstance(value, float) and value.is_integer() else value)
    return shortest_code(text)


def shortest_code(text: str) -> str:
    return re.sub(r"^0*(\d+)(?:\.0{1,2}|,0)?$", r"\1", text)


def unknown_category(
    column: Column, value: object, where: str, suggest: bool = True, rejected: bool = False
) -> UnknownCategoryError:
    """The error for a value that matches none of a column's categories, and on which the model fails if `rejected`.

    To `suggest` a category takes a pass over them.
    """
    hint = ""
    if suggest:
        known = [str(category) for category in column.categories or ()]
        close = get_close_matches(str(value).strip()[:200], known[:10_000], n=1)
        hint = f"Did you mean {close[0]!r}? " if close else f"It knows {listing(known)}. "
    option = "use --allow-unseen or unmask.wrap(model, allow_unseen=True)"
    advice = f"To pass it on as it is, {option}."
    if rejected:
        advice = "Correct or leave out such rows" + (f"; to pass it as missing, {option}." if column.closed else ".")
    error = UnknownCategoryError(
        f"{where} has {listing([value])} in column {listing([column.name])}, a category that the model never "
        f"saw{' and cannot take' if rejected else ''}. {hint}{advice}"
    )
    error.column = column
    return error


def one_number_type(table: Any) -> bool:
    """Whether this is a DataFrame of floats of one width, so that an array holds it without conversion."""
    kinds = set(table.dtypes.to_numpy()) if hasattr(table, "columns") else ()
    return kinds in ({np.dtype("float32")}, {np.dtype("float64")})
