"""A Client makes a job's requests of a server or a function. It owns the budget, concurrency and the cache."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from unmask.core import progress
from unmask.core.arguments import whole_number
from unmask.core.errors import BudgetError, InputError
from unmask.core.model import Model
from unmask.llm.awaiting import awaited
from unmask.llm.replies import Reply, read_returned
from unmask.llm.reply_cache import ReplyCache
from unmask.llm.server import Server

_CONCURRENCY, _MOST_THREADS = 8, 256

#: A request's JSON, without the model's name: "messages" or "prompt", and any of "tools", "seed" and other settings.
Body = dict[str, Any]


@dataclass(frozen=True)
class Connection:
    """How to reach a model that can only be called. The fields are the public arguments of the same names."""

    server: str | None = None
    api_key: str | None = None
    timeout: float = 60.0
    concurrency: int | None = None
    cache: bool | str | Path = True
    cache_key: str | None = None

    def __post_init__(self) -> None:
        if self.server is None and self.api_key is not None:
            raise InputError(
                "A key is for a server, and there is no default one. Give its address as server (--server)."
            )
        if not (isinstance(self.timeout, Real) and 0 < float(self.timeout) <= 86_400):
            raise InputError("timeout is a number of seconds, above 0 and at most a day.")
        if self.concurrency is not None:
            whole_number("concurrency", self.concurrency, 1, _MOST_THREADS)
        if not isinstance(self.cache, bool | str | Path) or self.cache == "":
            raise InputError("cache is a folder in which to keep the replies, or False to keep none.")
        if not isinstance(self.cache_key, str | None) or self.cache_key == "":
            raise InputError('cache_key is a text that names the model and its settings, such as "support-bot-3".')


def is_function(model: Any) -> bool:
    """Whether `model` is a function from a prompt to a reply, and not a network or a pipeline."""
    return callable(model) and not (isinstance(model, Model) or hasattr(model, "forward") or hasattr(model, "task"))


def refuse_address(model: Any) -> None:
    """It is not quoted, since it may hold a key."""
    if isinstance(model, str) and "://" in model:
        raise InputError("The model is an address. Give the model's name there, and the address as server (--server).")


def function_name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__).replace("<lambda>", "function")


class Client:
    """`limit` caps the requests that are sent, with those that fail. Replies from the cache are free."""

    def __init__(self, model: Any, connection: Connection, limit: int | None = None) -> None:
        self._model, self.limit = model, limit
        #: Requests that were sent, and replies that came from the cache.
        self.sent = self.reused = 0
        #: Whether the limit has left a request without a reply.
        self.exhausted = False
        self._lock, self._stopping, self._answered = threading.Lock(), threading.Event(), False
        self.server = None
        if connection.server is not None:
            self.server = Server(connection.server, connection.api_key, connection.timeout)
            if not isinstance(model, str) or not model.strip():
                raise InputError("With a server, the model is the name that the server knows it by.")
            self.name = self.server.redact(f"{model} at {self.server.origin}")
        else:
            self.name = function_name(model)
        # A function need not be safe to call from several threads.
        self._threads = connection.concurrency or (_CONCURRENCY if self.server else 1)
        self.cache = self._open_cache(connection)

    def _open_cache(self, connection: Connection) -> ReplyCache | None:
        folder = None if isinstance(connection.cache, bool) else connection.cache
        # Neither a function's name nor its code identifies it: its answers also depend on what it reads and calls.
        if not self.server and connection.cache_key is None:
            if folder is not None:
                raise InputError(
                    "Nothing tells one function from another, so its replies are cached only under a name of your "
                    "choice. Give cache_key (--cache-key), and change it whenever the function's answers may change."
                )
            return None
        source = [self.server.identity, self._model] if self.server else self.name
        with suppress(InputError) if folder is None else nullcontext():  # a run needs no writable home
            return ReplyCache(folder, [source, connection.cache_key]) if connection.cache else None
        return None

    @contextmanager
    def session(self) -> Iterator[None]:
        """The block inside which to ask. If it ends in an error, the replies so far stay in the cache."""
        with self.server.connected() if self.server else nullcontext():
            yield
        if self.cache and not self.exhausted:
            self.cache.finish()

    def ask(self, bodies: Sequence[Body], total: int | None = None) -> list[Reply | None]:
        """A reply to each request, or None where the limit was reached. `total` is the job's, for progress."""
        replies = [self.cache.get(body) if self.cache else None for body in bodies]
        waiting = [i for i, reply in enumerate(replies) if reply is None]
        self.reused += len(bodies) - len(waiting)

        def report() -> None:
            done, expected = self.sent + self.reused, total or self.limit
            progress.report("Asking the model", done, expected and max(done, expected))

        # The first goes alone: a wrong key then costs one request, and a rejected setting is rejected once.
        while waiting and (self._threads == 1 or not self._answered):
            report()
            i = waiting.pop(0)
            replies[i] = self._reply(bodies[i])
        pool = ThreadPoolExecutor(self._threads)
        try:
            futures = {pool.submit(self._reply, bodies[i]): i for i in waiting}
            for future in as_completed(futures):
                replies[futures[future]] = future.result()
                report()
        except BaseException:
            self._stopping.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)  # those under way are paid for, so they end and are cached
        report()
        return replies

    def _reply(self, body: Body) -> Reply | None:
        try:
            reply = self.server.ask({"model": self._model} | body, self._charge) if self.server else self._call(body)
        except _LimitError:
            self.exhausted = True
            return None
        self._answered |= "prompt_logprobs" not in body or bool(reply.logprobs)
        if self.cache:
            self.cache.put(body, reply)
        return reply

    def _charge(self, wait: float = 0.0) -> None:
        """Count a request that is about to be sent, after `wait` seconds."""
        with self._lock:
            if self.sent == self.limit:
                raise _LimitError
            self.sent += 1
        if self._stopping.wait(wait):
            raise _LimitError

    def _call(self, body: Body) -> Reply:
        self._charge()
        body = deepcopy(body)  # a function may append to its messages
        answer = awaited(self._model(body["messages"], **{"tools": body["tools"]} if "tools" in body else {}))
        return read_returned(answer, self.name)


class _LimitError(BudgetError):
    """No more requests may be sent."""
