"""Replies on disk: a file each, readable by its owner alone, and named by a hash of all that decides the reply."""

import hashlib
import json
import os
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from unmask.core.errors import InputError
from unmask.llm.replies import Reply, ToolCall

_LIFETIME = 86_400  # seconds, in the default folder


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "unmask", "replies")


class ReplyCache:
    """A folder that the user names keeps every reply.

    The default folder keeps only those of stopped runs, and for a day, since a model can change behind its name.
    """

    def __init__(self, folder: str | Path | None, identity: Any) -> None:
        self._folder = Path(default_folder() if folder is None else folder)
        self._temporary, self._identity = folder is None, identity
        self._used: set[Path] = set()
        try:
            self._folder = self._folder.expanduser()
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Replies cannot be cached in {self._folder} ({error}). Give another folder as cache "
                "(--cache), or cache=False (--no-cache)."
            ) from error
        for path in self._folder.iterdir() if self._temporary else ():
            with suppress(FileNotFoundError):  # another run was first
                if time.time() - path.stat().st_mtime > _LIFETIME:
                    path.unlink()

    def get(self, request: Any) -> Reply | None:
        try:
            fields = json.loads(self._path(request).read_bytes())
            fields["tool_calls"] = tuple(ToolCall(**call) for call in fields["tool_calls"])
            return Reply(**fields | {"logprobs": tuple(map(tuple, fields["logprobs"]))})
        except (OSError, ValueError, LookupError, TypeError):  # absent or damaged
            return None

    def put(self, request: Any, reply: Reply) -> None:
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:  # its mode is 600
            json.dump(asdict(reply), file)
        Path(file.name).replace(self._path(request))

    def finish(self) -> None:
        """The run has its result."""
        for path in self._used if self._temporary else ():
            path.unlink(missing_ok=True)

    def _path(self, request: Any) -> Path:
        path = self._folder / f"{hashlib.sha256(json.dumps([self._identity, request]).encode()).hexdigest()}.json"
        self._used.add(path)
        return path
