"""What the commands that follow one prompt share: where it comes from, and where the result goes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import unmask
from unmask.cli import options
from unmask.core import progress
from unmask.core.errors import InputError


@dataclass(frozen=True)
class Prompting:
    model: Annotated[str, Argument(help="A causal language model: a Hugging Face name or folder, or module:attribute.")]
    file: Annotated[Path | None, Argument(help="A text file that holds the prompt.")] = None
    text: Annotated[str | None, Option("--text", metavar="TEXT", help="The prompt, in place of a file.")] = None
    chat: Annotated[bool, Option("--chat", help="Send the prompt as a user's message, in the chat template.")] = False
    system: Annotated[str | None, Option(metavar="TEXT", help="A system message. Implies --chat.")] = None
    outputs: options.Outputs = None
    as_json: options.Json = False
    expert: options.Expert = False
    encoding: options.Encoding = "utf-8"
    trust_remote_code: options.TrustRemoteCode = False

    def posed(self, text: str) -> Any:
        if not self.chat and self.system is None:
            return text
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        return [*system, {"role": "user", "content": text}]

    def run(self, function: str, *arguments: Any) -> None:
        """Call a function of `unmask.llm` with the model, the prompt and these arguments."""
        if (self.file is None) == (self.text is None):
            raise InputError('Give one prompt: either --text "..." or a text file.')

        from unmask.cli.output import check_outputs, deliver
        from unmask.cli.reading.files import read_text
        from unmask.cli.working import working

        prompt = self.posed(self.text or "" if self.file is None else read_text(self.file, self.encoding))
        check_outputs(self.outputs or [], [self.model, self.file])
        with working():
            progress.report("Loading the model", 0, None)
            handle = unmask.wrap(self.model, trust_remote_code=self.trust_remote_code)
            result = getattr(unmask.llm, function)(handle, prompt, *arguments)
        deliver(result, self.outputs or [], self.as_json, self.expert)
