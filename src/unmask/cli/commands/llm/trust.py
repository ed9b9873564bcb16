"""`unmask llm consistency`, `memorized` and `diff`: whether to believe a language model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.cli.commands.llm.options import MODEL_HELP, Model, PromptFile, PromptText, Run, read_prompt
from unmask.core.errors import InputError


@dataclass(frozen=True)
class Texts(options.ReadingTexts):
    files: Annotated[
        list[Path] | None, Argument(help="Text files, each one text; or tables, with a text in each row.")
    ] = None
    text: Annotated[list[str] | None, Option("--text", metavar="TEXT", help="A text itself. Repeatable.")] = None
    lines: Annotated[bool, Option("--lines", help="Each line of a text file is a text.")] = False

    def read(self) -> list[str]:
        if not self.files and not self.text:
            raise InputError("There are no texts. Give a FILE, or --text.")
        return [*(self.text or ()), *(text for file in self.files or () for text in self._of(file))]

    def _of(self, file: Path) -> list[str]:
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
        str | None, Option(metavar="MODEL", help="An entailment model or module:function that groups the answers.")
    ] = None,
    temperature: Annotated[float, Option(metavar="T", help="Lower ones make answers agree more.")] = 1.0,
    length: Annotated[int | None, Option(min=1, metavar="N", help="The longest answer.")] = None,
    no_chat: Annotated[bool, Option("--no-chat", help="Continue the prompt as it stands.")] = False,
    server: Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server's address.")] = None,
    key_env: Annotated[
        str | None, Option(metavar="NAME", help="The environment variable whose key to send to the server.")
    ] = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="How long to wait for the server.")] = 60.0,
    encoding: options.Encoding = "utf-8",
    seed: options.Seed = 0,
    *,
    run: Run,
) -> None:
    """Ask many times and in other words, and see whether the answers mean the same."""
    prompt = read_prompt(file, text, encoding)
    if key_env is not None and not os.environ.get(key_env):  # not quoted: it may be the key itself
        raise InputError("--key-env takes the name of an environment variable that holds the key, and it is not set.")

    def work() -> Any:
        return unmask.llm.consistency(
            model if server is not None or "://" in model else run.load(model),
            prompt,
            paraphrase,
            samples,
            judge=judge and run.load(judge),
            temperature=temperature,
            length=length,
            chat=False if no_chat else None,
            server=server,
            api_key=None if key_env is None else os.environ[key_env],
            timeout=timeout,
            seed=seed,
        )

    run.deliver(work, model, file, judge)


@options.grouped
def memorized(
    model: Model,
    texts: Texts,
    min_tokens: Annotated[int, Option(min=1, metavar="N", help="The telling tokens that a passage needs.")] = 20,
    corpus: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Training text in which to look each passage up. Repeatable.")
    ] = None,
    *,
    run: Run,
) -> None:
    """Find which texts the model completes word for word, and from how short a prefix."""

    def work() -> Any:
        given = texts.read()
        index = _index(corpus, texts) if corpus else None
        return unmask.llm.memorized(run.load(model), given, min_tokens, index)

    run.deliver(work, model, *texts.files or (), *corpus or ())


def _index(files: list[Path], texts: Texts) -> Any:
    """Tables are read with the options of the texts."""
    from unmask.cli.commands.glassbox.ngrams import Corpus
    from unmask.readers.table import is_table

    how = {own.name: getattr(texts, own.name) for own in fields(options.ReadingTexts)}
    return Corpus(files, **how if any(map(is_table, files)) else {"encoding": texts.encoding}).index()


@options.grouped
def diff(
    before: Model,
    after: Annotated[str, Argument(help="The tuned model, with the same tokenizer.")],
    texts: Texts,
    *,
    run: Run,
) -> None:
    """Show, token by token, what tuning changed between two models."""

    def work() -> Any:
        given = texts.read()
        return unmask.llm.diff(run.load(before), run.load(after), given)

    run.deliver(work, before, after, *texts.files or ())


COMMANDS: tuple[Callable[..., None], ...] = (consistency, memorized, diff)
