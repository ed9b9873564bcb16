"""`unmask llm consistency`, `memorized` and `diff`: whether to believe a language model."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.llm.options import MODEL_HELP, LLMOptions, Model, PromptFile, PromptText, read_prompt
from unmask.cli.commands.llm.server_options import ServerOptions
from unmask.core.errors import InputError


@dataclass(frozen=True)
class TextsOptions(options.TextColumnOptions):
    files: Annotated[
        list[Path] | None, Argument(help="Text files, each one text; or tables, with a text in each row.")
    ] = None
    text: Annotated[list[str] | None, Option("--text", metavar="TEXT", help="A text itself. Repeatable.")] = None
    lines: Annotated[bool, Option("--lines", help="Each line of a text file is a text.")] = False

    def read(self) -> list[str]:
        if not self.files and not self.text:
            raise InputError("There are no texts. Give a FILE, or --text.")
        return [*(self.text or ()), *(text for file in self.files or () for text in self._read_file(file))]

    def _read_file(self, file: Path) -> list[str]:
        from unmask.readers.files import read_lines, read_text
        from unmask.readers.table import is_table

        if is_table(file) or self.column or self.separator:
            return self.rows(file)
        return read_lines(file, self.encoding) if self.lines else [read_text(file, self.encoding)]


@options.grouped
def consistency(
    model: Annotated[str, Argument(help=f"{MODEL_HELP} With --server, the model's name there.")],
    file: PromptFile = None,
    text: PromptText = None,
    paraphrase: Annotated[list[str] | None, Option(metavar="TEXT", help="Another wording. Repeatable.")] = None,
    samples: Annotated[int, Option(min=1, metavar="N", help="Answers to each wording.")] = 10,
    judge: Annotated[
        str | None,
        Option(metavar="MODEL", help="What groups the answers: an entailment model, module:function, self or none."),
    ] = None,
    temperature: Annotated[float, Option(metavar="T", help="Lower ones make answers agree more.")] = 1.0,
    length: Annotated[int | None, Option(min=1, metavar="N", help="The longest answer.")] = None,
    no_chat: Annotated[bool, Option("--no-chat", help="Continue the prompt as it stands.")] = False,
    encoding: options.Encoding = "utf-8",
    seed: options.Seed = 0,
    *,
    remote: ServerOptions,
    run: LLMOptions,
) -> None:
    """Ask many times and in other words, and see whether the answers mean the same."""
    prompt = read_prompt(file, text, encoding)
    connection = remote.arguments()
    with run.working(model, file, judge):
        result = unmask.llm.consistency(
            remote.model(model, run),
            prompt,
            paraphrase,
            samples,
            judge=run.load_judge(judge),
            temperature=temperature,
            length=length,
            chat=False if no_chat else None,
            seed=seed,
            **connection,
        )
    run.deliver(result)


@options.grouped
def memorized(
    model: Model,
    texts: TextsOptions,
    min_tokens: Annotated[int, Option(min=1, metavar="N", help="The informative tokens that a passage needs.")] = 20,
    corpus: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Training text in which to look each passage up. Repeatable.")
    ] = None,
    *,
    run: LLMOptions,
) -> None:
    """Find which texts the model completes word for word, and from how short a prefix."""
    with run.working(model, *texts.files or (), *corpus or ()):
        inputs = texts.read()
        index = _index(corpus, texts) if corpus else None
        result = unmask.llm.memorized(run.load(model), inputs, min_tokens, index)
    run.deliver(result)


def _index(files: list[Path], texts: TextsOptions) -> Any:
    """Index the corpus. Its tables are read with the options of the texts."""
    from unmask.cli.commands.glassbox.ngrams import CorpusOptions
    from unmask.readers.table import is_table

    table_options = {field.name: getattr(texts, field.name) for field in fields(options.TextColumnOptions)}
    return CorpusOptions(files, **table_options if any(map(is_table, files)) else {"encoding": texts.encoding}).index()


@options.grouped
def diff(
    before: Model,
    after: Annotated[str, Argument(help="The tuned model, with the same tokenizer.")],
    texts: TextsOptions,
    *,
    run: LLMOptions,
) -> None:
    """Show, token by token, what tuning changed between two models."""
    with run.working(before, after, *texts.files or ()):
        inputs = texts.read()
        result = unmask.llm.diff(run.load(before), run.load(after), inputs)
    run.deliver(result)


COMMANDS: tuple[Callable[..., None], ...] = (consistency, memorized, diff)
