"""Open a file within the limits, with errors that name the fix."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO

from unmask.core.errors import InputError, listing

MAX_BYTES = 2 * 2**30  # after decompression
MAX_CELLS = 100_000_000
MAX_COLUMNS = 50_000
MAX_CHARACTERS = 16_000_000  # in one line, cell or text
MAX_FILES = 2_000_000  # in a folder

_IMAGES = ".jpg .jpeg .jfif .png .webp .avif .heic .tif .tiff .gif .bmp .ppm .pgm .jp2".split()  # noqa: SIM905
_PROSE = (".txt", ".text", ".md", ".markdown", ".rst", ".tex", ".html", ".htm", ".eml")
_DOCUMENTS = (".doc", ".docx", ".odt", ".rtf", ".pages", ".numbers", ".pdf")
_ENCODINGS = {"cp1252": "Western Windows files", "utf-16": "Excel's 'Unicode Text'"}
#: The first bytes of files that no encoding would make readable.
_BINARY = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or end a workbook's name with .xlsx",
    b"\xd0\xcf\x11\xe0": "an old Office file. End a workbook's name with .xls, or export plain text",
    b"PAR1": "a Parquet file. End its name with .parquet",
    b"\x1f\x8b": "compressed with gzip. End its name with .gz",
    b"\x93NUMPY": "a NumPy array. Save it as CSV or Parquet",
    b"ARROW1": "an Arrow file. Save it as Parquet",
    b"SQLite format": "a database. Export the table as CSV",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a pickle. Save the data as CSV or Parquet"),
}


def format_of(path: Path) -> str:
    """The suffix that says what a file holds: ".csv" for "DATA.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_prose(path: Path) -> bool:
    return format_of(path) in _PROSE


def is_image_file(path: Path) -> bool:
    return format_of(path) in _IMAGES


def resolve_cell_path(table: Path, cell: str) -> Path:
    """The file that a table's cell names, also where the table was written on Windows."""
    return table.parent / cell.strip().replace("\\", "/")


def check_size(path: Path, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Save only those that the model reads.")
    if size > MAX_BYTES or rows * columns > MAX_CELLS:
        limit = f"{MAX_BYTES / 2**30:g} GiB of data" if size > MAX_BYTES else f"{MAX_CELLS:,} cells"
        raise InputError(f"{path} holds more than {limit}, the most that unmask reads. Save a sample of its rows.")


@contextmanager
def readable(path: Path, streamed: bool = False) -> Iterator[None]:
    """Turn the ways in which opening or unpacking a file fails into messages. A streamed file may be of any size."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        size = path.stat().st_size
        check_size(path, 0 if streamed else size)
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Save or download it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}. Check the file.") from error


@contextmanager
def open_text(
    path: Path, encoding: str, newline: str | None = "", streamed: bool = False, errors: str = "strict"
) -> Iterator[IO[str]]:
    try:
        "".encode(encoding)
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except (LookupError, UnicodeError):
        raise InputError(f"--encoding {listing([encoding])} is unknown. Try utf-8, cp1252 or utf-16.") from None
    packed = path.suffix.lower() == ".gz"
    with readable(path, streamed):
        if format_of(path) in _DOCUMENTS:
            raise InputError(f"{path} is a formatted document. Export it as plain text, or a table as CSV.")
        if packed and path.is_file() and not streamed:
            _check_unpacked_size(path)
        try:
            with (gzip.open if packed else open)(path, "rt", encoding=codec, errors=errors, newline=newline) as file:
                yield file
        except UnicodeError as error:
            raise _not_text(path, encoding) from error


def lines_of(file: IO[str], path: Path, encoding: str, streamed: bool = False) -> Iterator[str]:
    size = 0
    while line := file.readline(MAX_CHARACTERS + 1):
        size += len(line)
        if size > MAX_BYTES and not streamed:  # a pipe has no size to check beforehand
            check_size(path, size)
        if len(line) > MAX_CHARACTERS:
            raise InputError(f"{path} has a line of more than {MAX_CHARACTERS:,} characters. Save a row a line.")
        if "\0" in line:
            raise _not_text(path, encoding, " (it holds a NUL character)")
        yield line


def read_text(path: Path, encoding: str) -> str:
    """The whole text of a file, without the blank space that editors leave at its end."""
    with open_text(path, encoding, newline=None) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} has more than {MAX_CHARACTERS:,} characters. Save the part to explain.")
    if "\0" in text:
        raise _not_text(path, encoding, " (it holds a NUL character)")
    if not text.strip():
        raise InputError(f"{path} is empty. Save its text, or name another file.")
    return text.rstrip()


def read_lines(path: Path, encoding: str) -> list[str]:
    """A text for each line that is not blank. Unlike `str.splitlines`, only line ends end one."""
    return [line.rstrip() for line in read_text(path, encoding).split("\n") if line.strip()]


def files_in(folder: Path) -> list[Path]:
    """The files at any depth, in order, without hidden ones. Links to folders are followed at the top only."""
    try:
        nested = (path for entry in folder.iterdir() for path in (entry.rglob("*") if entry.is_dir() else [entry]))
        paths = list(islice(nested, MAX_FILES + 1))
        if len(paths) > MAX_FILES:
            raise InputError(f"{folder} holds more than {MAX_FILES:,} files. Name a folder with a sample of them.")
        return sorted(path for path in paths if not _is_hidden(path.relative_to(folder)) and path.is_file())
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check the folder.") from error


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _check_unpacked_size(path: Path) -> None:
    with gzip.open(path) as file:  # the size in the trailer wraps at 4 GiB, so it cannot be trusted
        while file.read(2**22):
            check_size(path, file.tell())


def _not_text(path: Path, encoding: str, why: str = "") -> InputError:
    if path.is_file():
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            start = file.read(16)
        for signature, what in _BINARY.items():
            if start.startswith(signature):
                return InputError(f"{path} is not text, but {what}.")
    hints = (f"--encoding {name} for {use}" for name, use in _ENCODINGS.items() if name != codecs.lookup(encoding).name)
    return InputError(
        f"{path} is not {encoding} text{why}. Save it as UTF-8. Data may have another encoding: {', '.join(hints)}."
    )
