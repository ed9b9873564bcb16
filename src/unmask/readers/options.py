"""What a user can say about a file where the file itself leaves room for doubt."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

from unmask.core.errors import InputError, listing


@dataclass(frozen=True)
class ReadOptions:
    """None means that the file and the model determine it."""

    encoding: str = "utf-8"
    separator: str | None = None
    quotes: bool = True
    header: bool | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    #: Keep spaces, missing markers and date spellings in text whose categories the model does not reveal.
    verbatim: bool = False
    ignore: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is {listing([self.decimal])}. Use '.' or ','.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"--separator is {listing([self.separator])}. Use one character, or 'tab'.")
        if self.date_format is not None and "%" not in self.date_format:
            raise InputError(f"--date-format is {listing([self.date_format])}. Use codes such as %d/%m/%Y.")

    def ignoring(self, *columns: str | None) -> "ReadOptions":
        """A copy that also ignores these columns."""
        return replace(self, ignore=(*self.ignore, *filter(None, columns)))


def split_names(values: Iterable[str] | None, columns: Iterable[Hashable] = ()) -> list[str]:
    """The names in a repeatable option. Commas separate them, unless the whole value names one of the `columns`."""
    from unmask.core.schema import fold_name

    whole = set(map(fold_name, columns))
    listed = ([value] if fold_name(value) in whole else map(str.strip, value.split(",")) for value in values or ())
    return [name for names in listed for name in names]
