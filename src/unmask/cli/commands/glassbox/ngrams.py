"""`unmask glassbox count`, `next`, `generate`, `coverage` and `provenance`: n-grams over a corpus of files."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from unmask.cli import options
from unmask.core.errors import InputError

Order = Annotated[int | None, Option("-n", "--order", min=1, metavar="N", help="Read N - 1 units of context at most.")]
Temperature = Annotated[float, Option(metavar="T", help="0 takes the commonest unit; higher ones spread the choice.")]
Text = Annotated[str | None, Option("--text", metavar="TEXT", help="The text to look for.")]
TextFile = Annotated[Path | None, Option("--file", metavar="FILE", help="A file that holds it, in place of --text.")]


@dataclass(frozen=True)
class CorpusOptions(options.TextColumnOptions):
    corpus: Annotated[list[Path], Argument(help="Text files, plain or .gz, each a document; or tables, with --column.")]
    unit: Annotated[Literal["word", "letter"], Option(help="What is counted.")] = "word"

    def index(self) -> Any:
        from unmask.glassbox.ngrams.api import NGrams
        from unmask.glassbox.ngrams.index import check_size

        documents: dict[str, str] = {}
        size = 0
        for file in dict.fromkeys(self.corpus):
            if self.column:
                read = {f"{file} row {row}": text for row, text in enumerate(self.rows(file))}
            else:
                read = {str(file): self._read_document(file, size)}
            size += sum(map(len, read.values()))
            check_size(size)
            documents |= read
        return NGrams(documents, self.unit)

    def _read_document(self, file: Path, size_so_far: int) -> str:
        from unmask.glassbox.ngrams.index import MAX_BYTES, check_size
        from unmask.readers.files import open_text
        from unmask.readers.table import is_table

        if is_table(file):
            raise InputError(f"{file} is a table. Name the column that holds its texts with --column.")
        with open_text(file, self.encoding, newline=None) as opened:
            check_size(size_so_far + file.stat().st_size)
            text = "".join(islice(iter(lambda: opened.read(2**22), ""), MAX_BYTES // 2**22 + 1))
        if "\0" in text:
            raise InputError(f"{file} is not {self.encoding} text: it holds a NUL character. Try --encoding utf-16.")
        return text

    def text(self, text: str | None, file: Path | None) -> str:
        from unmask.readers.files import read_text

        if (text is None) == (file is None):
            raise InputError('Give one text: either --text "..." or --file FILE.')
        return text or "" if file is None else read_text(file, self.encoding)


@options.grouped
def count(
    source: CorpusOptions,
    text: Annotated[list[str], Option("--text", metavar="TEXT", help="A phrase. Repeatable.")],
    as_json: options.Json = False,
) -> None:
    """Count phrases in a corpus, and say where they first occur."""
    from unmask.cli.progress import working
    from unmask.report import words

    with working():
        index = source.index()
        hits = [(phrase, index.count(phrase), index.find(phrase, 3)) for phrase in text]
    if as_json:
        records = [{"phrase": phrase, "count": n, "places": list(map(asdict, places))} for phrase, n, places in hits]
        print(json.dumps(records))
        return
    for phrase, times, places in hits:
        print(f"{words.label(phrase)}: {words.count(times, 'time')}")
        for place in places:
            print(f"  {words.label(place, 200)}")


@options.grouped
def next_(
    source: CorpusOptions,
    output: options.OutputOptions,
    text: Annotated[str, Option("--text", metavar="TEXT", help="The context.")] = "",
    n: Order = None,
    temperature: Temperature = 1.0,
) -> None:
    """Show what follows a context in a corpus, with probabilities."""
    with output.working(*source.corpus):
        result = source.index().next_units(text, n, temperature)
    output.deliver(result)


@options.grouped
def generate(
    source: CorpusOptions,
    output: options.OutputOptions,
    text: Annotated[str, Option("--text", metavar="TEXT", help="A prompt to continue.")] = "",
    length: Annotated[int, Option(min=1, metavar="N", help="The most units to write.")] = 100,
    n: Order = None,
    temperature: Temperature = 1.0,
    seed: options.Seed = 0,
) -> None:
    """Write text from a corpus's n-grams, and mark what it copies. By default n is 3 for words, 6 for letters."""
    with output.working(*source.corpus):
        result = source.index().generate(text, length, n, temperature, seed)
    output.deliver(result)


@options.grouped
def coverage(
    source: CorpusOptions,
    output: options.OutputOptions,
    text: Text = None,
    file: TextFile = None,
    max_n: Annotated[int | None, Option(min=1, metavar="N", help="Default: 10 words or 20 letters.")] = None,
) -> None:
    """Show how a corpus's cover of a text, or of itself, collapses as n grows."""
    query = None if text is None and file is None else source.text(text, file)
    with output.working(*source.corpus, file):
        result = source.index().coverage(query, max_n)
    output.deliver(result)


@options.grouped
def provenance(
    source: CorpusOptions,
    output: options.OutputOptions,
    text: Text = None,
    file: TextFile = None,
    min_length: Annotated[
        int | None, Option(min=1, metavar="N", help="The units that a span needs. Default: 8 words or 40 letters.")
    ] = None,
) -> None:
    """Mark the spans of a text that are copied from a corpus, and say from where."""
    query = source.text(text, file)
    with output.working(*source.corpus, file):
        result = source.index().provenance(query, min_length)
    output.deliver(result)


next_.__name__ = "next"  # the command's name, which would hide the built-in
COMMANDS: tuple[Callable[..., None], ...] = (count, next_, generate, coverage, provenance)
