"""What the commands share: where a model and a prompt come from, and where the result goes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core import progress
from unmask.core.errors import InputError

MODEL_HELP = "A causal language model: a Hugging Face name or folder, or module:attribute."
Model = Annotated[str, Argument(help=MODEL_HELP)]
PromptFile = Annotated[Path | None, Argument(help="A text file that holds the prompt.")]
PromptText = Annotated[str | None, Option("--text", metavar="TEXT", help="The prompt, in place of a file.")]


def read_prompt(file: Path | None, text: str | None, encoding: str) -> str:
    if (file is None) == (text is None):
        raise InputError('Give one prompt: either --text "..." or a text file.')

    from unmask.readers.files import read_text

    return text or "" if file is None else read_text(file, encoding)


@dataclass(frozen=True)
class LLMOptions(options.OutputOptions):
    trust_remote_code: options.TrustRemoteCode = False

    def load(self, model: str) -> Any:
        from unmask.models.loading import open_model

        if os.path.isfile(model):  # noqa: PTH113  (never raises)
            raise InputError(
                f"{model} is a single file. Name the model's folder, its Hugging Face name, or module:attribute."
            )
        progress.report("Loading the model", 0, None)
        return open_model(model, False, self.trust_remote_code)

    def load_judge(self, judge: str | None) -> Any:
        if judge is None or judge == "self":
            return judge
        return False if judge == "none" else self.load(judge)


@dataclass(frozen=True, kw_only=True)
class PromptOptions(LLMOptions):
    model: Model
    file: PromptFile = None
    text: PromptText = None
    chat: Annotated[bool, Option("--chat", help="Send the prompt as a user's message, in the chat template.")] = False
    system: Annotated[str | None, Option(metavar="TEXT", help="A system message. Implies --chat.")] = None
    encoding: options.Encoding = "utf-8"

    def as_prompt(self, text: str) -> Any:
        """The text itself, or chat messages."""
        if not self.chat and self.system is None:
            return text
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        return [*system, {"role": "user", "content": text}]

    def run(self, function: str, *arguments: Any) -> None:
        """Call a function of `unmask.llm` with the model, the prompt and these arguments."""
        prompt = self.as_prompt(read_prompt(self.file, self.text, self.encoding))
        with self.working(self.model, self.file):
            model = self.load(self.model)  # first, for its message if torch is missing
            result = getattr(unmask.llm, function)(model, prompt, *arguments)
        self.deliver(result)


@dataclass(frozen=True, kw_only=True)
class PromptSetOptions(PromptOptions):
    prompts: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Many prompts, for means: one a line, or a table with the column prompt and, in place of the options "
            "of those names, answer, foil and corrupted.",
        ),
    ] = None

    def run_set(self, function: str, texts: dict[str, str | None], required: set[str], **settings: Any) -> None:
        """Call a function of `unmask.llm` with one prompt or many. A column of --prompts may give each of `texts`."""
        given: dict[str, Any] = dict(texts)
        notes: list[str] = []
        with self.working(self.model, self.file, self.prompts):
            if self.prompts is None:
                given["prompt"] = read_prompt(self.file, self.text, self.encoding)
            elif self.file is not None or self.text is not None:
                raise InputError("Give --prompts or one prompt, not both.")
            else:
                from unmask.readers.prompts import read_prompts

                columns, notes = read_prompts(self.prompts, texts, self.encoding)
                if twice := next((name for name in columns if texts.get(name) is not None), None):
                    raise InputError(f"{self.prompts} has a column {twice!r}. Leave out --{twice}, or that column.")
                given |= columns
            if missing := next((name for name in texts if name in required and given[name] is None), None):
                raise InputError(f"Give --{missing}, or --prompts with a table that has the column {missing!r}.")
            for name in given.keys() & {"prompt", "corrupted"}:
                text = given[name]
                given[name] = self.as_prompt(text) if isinstance(text, str) else list(map(self.as_prompt, text))
            model = self.load(self.model)
            result = getattr(unmask.llm, function)(model, given.pop("prompt"), **given, **settings)
        self.deliver(result, notes)
