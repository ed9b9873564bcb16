"""The options of commands that can ask a model on a server."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from unmask.cli.commands.llm.options import LLMOptions
from unmask.core.errors import InputError


@dataclass(frozen=True)
class ServerOptions:
    server: Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server's address.")] = None
    key_env: Annotated[
        str | None, Option(metavar="NAME", help="The environment variable whose key to send to the server.")
    ] = None
    timeout: Annotated[float, Option(metavar="SECONDS", help="How long to wait for the server.")] = 60.0
    concurrency: Annotated[int | None, Option(metavar="N", help="Requests at a time. Default: 8 to a server.")] = None
    cache: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep the replies here. Default: only until the run has ended.")
    ] = None
    no_cache: Annotated[bool, Option("--no-cache", help="Write no replies to disk.")] = False

    def arguments(self) -> dict[str, Any]:
        if self.key_env is not None and not os.environ.get(self.key_env):  # not quoted: it may be the key itself
            raise InputError(
                "--key-env takes the name of an environment variable that holds the key, and it is not set."
            )
        if self.cache and self.no_cache:
            raise InputError("Give --cache or --no-cache, not both.")
        return {
            "server": self.server,
            "api_key": self.key_env and os.environ[self.key_env],
            "timeout": self.timeout,
            "concurrency": self.concurrency,
            "cache": self.cache or not self.no_cache,
        }

    def model(self, name: str, run: LLMOptions) -> Any:
        """A server's model stays a name. So does an address, which the library refuses without quoting it."""
        return name if self.server is not None or "://" in name else run.load(name)
